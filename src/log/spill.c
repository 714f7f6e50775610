/* The keeper's writing of the spill: for each stream a chain of labels, each with its segment's bytes. */
#include "log/inspect.h"
#include "log/keeper.h"

/* Offset 0 means "none", so nothing is put there. */
enum { SPILL_START = sizeof(struct keel_spilt) };

void keel_keeper_empty_spill(struct keel_keeper *keeper)
{
    if (keeper->spill_end != SPILL_START)
        memset(keeper->originals, 0, sizeof keeper->originals);
    keeper->spill_end = SPILL_START;
}

static enum keel_status write_spill(const struct keel_keeper *keeper, uint64_t offset, const void *bytes,
                                    size_t size, struct keel_error *why)
{
    return size ? keeper->spill.write(keeper->spill.context, offset, bytes, size, why) : KEEL_OK;
}

/* Of the stream's oldest segment that is not released. */
static struct keel_spilt next_label(const struct keel_keeper *keeper, int rank, int stream)
{
    const struct keel_stream_head *head = keel_arena_head(keeper->arena, rank, stream);
    return (struct keel_spilt){.identity = keel_segment_identity(stream, atomic_load(&head->released)),
                               .trimmed_offset = head->first_spilt ? 0 : head->trimmed_offset};
}

/* Nothing refers to the copy until it is whole. */
static enum keel_status append(struct keel_keeper *keeper, int rank, const struct keel_spilt *label,
                               const char *segment, struct keel_error *why)
{
    struct keel_ledger *ledger = keel_arena_ledger(keeper->arena, rank);
    struct keel_stream_head *head =
        keel_arena_head(keeper->arena, rank, keel_identity_stream(label->identity));
    const uint64_t at = keeper->spill_end;
    const size_t total = sizeof *label + keel_round_up(label->used_bytes, sizeof *label);
    if (ledger->spilt_bytes + total > keeper->spill_limit_bytes)
        return keel_fail(why, KEEL_ERR_NO_SPACE, "the spill of rank %d is at its limit; raise --spill-limit",
                         rank);

    enum keel_status status = write_spill(keeper, at, label, sizeof *label, why);
    if (!status)
        status = write_spill(keeper, at + sizeof *label, segment, label->used_bytes, why);
    if (!status && head->first_spilt)
        status =
            write_spill(keeper, head->last_spilt + offsetof(struct keel_spilt, next), &at, sizeof at, why);
    if (status)
        return status;

    if (!head->first_spilt)
        head->first_spilt = at;
    head->last_spilt = at;
    keeper->spill_end += total;
    ledger->spilt_bytes += total;
    atomic_store_explicit(&head->released, keel_identity_ordinal(label->identity) + 1, memory_order_release);
    return KEEL_OK;
}

enum keel_status keel_keeper_shelve(struct keel_keeper *keeper, int rank, int stream, const char *segment,
                                    size_t used, struct keel_error *why)
{
    struct keel_spilt label = next_label(keeper, rank, stream);
    label.used_bytes = used;
    label.checksum = keel_spilt_checksum(segment, used);
    return append(keeper, rank, &label, segment, why);
}

static enum keel_status fail_missing(int rank, struct keel_error *why)
{
    return keel_fail(why, KEEL_ERR_CORRUPT, "a segment is missing from the log of rank %d", rank);
}

/* Whichever of an original and its aliases comes first brings the bytes, and the others refer to that. */
static enum keel_status spill_slot(struct keel_keeper *keeper, int rank, int stream, uint32_t slot,
                                   uint64_t *moved_bytes, struct keel_error *why)
{
    const struct keel_arena *arena = keeper->arena;
    const struct keel_slot *entry = keel_arena_slot(arena, rank, slot);
    const bool is_alias = keel_arena_slot_size(arena, slot) == KEEL_SLOT_ALIAS;
    if (is_alias && !keel_alias_original(arena, rank, slot))
        return fail_missing(rank, why);
    const uint32_t memory = is_alias ? entry->original : slot;
    const struct keel_spilt_original made = {atomic_load(&keel_arena_slot(arena, rank, memory)->identity),
                                             keeper->spill_end, rank};
    struct keel_spilt_original *noted =
        &keeper->originals[(keel_scramble((uint64_t)rank) + memory) % KEEL_NOTED_ORIGINALS];
    enum keel_status status;
    if (noted->identity == made.identity && noted->rank == rank) {
        struct keel_spilt label = next_label(keeper, rank, stream);
        label.original = noted->at;
        label.stamp =
            is_alias ? entry->stamp : keel_record_header(keel_arena_segment(arena, rank, slot)).stamp;
        label.checksum = keel_spilt_alias_checksum(&label);
        status = append(keeper, rank, &label, NULL, why);
        *moved_bytes += status ? 0 : sizeof label;
        return status;
    }
    const char *segment = keel_alias_unfold(arena, rank, slot, &keeper->unfolded);
    status = segment ? keel_keeper_shelve(keeper, rank, stream, segment, entry->used_bytes, why)
                     : fail_missing(rank, why);
    if (status)
        return status;
    *moved_bytes += keel_slot_bytes(keel_arena_slot_size(arena, memory));
    if (memory < arena->slots[KEEL_SLOT_LARGE])
        *noted = made;
    return KEEL_OK;
}

static enum keel_status spill_stream(struct keel_keeper *keeper, int rank, int stream, uint64_t most_bytes,
                                     uint64_t *moved_bytes, struct keel_error *why)
{
    const struct keel_arena *arena = keeper->arena;
    const struct keel_stream_head *head = keel_arena_head(arena, rank, stream);
    const uint64_t read = atomic_load_explicit(&head->read, memory_order_acquire);
    enum keel_status status = KEEL_OK;
    uint32_t hint = KEEL_NO_SLOT;
    for (uint64_t ordinal = atomic_load(&head->released);
         ordinal < read && *moved_bytes < most_bytes && !status; ordinal++) {
        const uint32_t slot = keel_arena_find(arena, rank, stream, ordinal, hint);
        if (slot == KEEL_NO_SLOT)
            return fail_missing(rank, why);
        hint = atomic_load(&keel_arena_slot(arena, rank, slot)->next);
        status = spill_slot(keeper, rank, stream, slot, moved_bytes, why);
    }
    return status;
}

/* The streams take turns, since an original's memory is free only when all its channels have been spilt. */
enum keel_status keel_keeper_spill(struct keel_keeper *keeper, int rank, const bool *replaying,
                                   uint64_t most_bytes, uint64_t *moved_bytes, struct keel_error *why)
{
    const struct keel_arena *arena = keeper->arena;
    struct keel_ledger *ledger = keel_arena_ledger(arena, rank);
    const int streams = keel_arena_streams(arena);
    enum keel_status status = KEEL_OK;
    *moved_bytes = 0;
    if (replaying[rank] || !atomic_load(&keel_arena_bell(arena, rank)->logging))
        return KEEL_OK;
    for (int left = streams; left && *moved_bytes < most_bytes && !status; left--) {
        const int stream = (int)(ledger->spill_turns++ % (uint64_t)streams);
        if (stream >= arena->ranks || !replaying[stream])
            status = spill_stream(keeper, rank, stream, most_bytes, moved_bytes, why);
    }
    if (*moved_bytes)
        keel_keeper_relieve(keeper, rank);
    return status;
}
