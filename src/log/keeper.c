#include "log/keeper.h"

#include <string.h>

#include "log/inspect.h"

/* Offset 0 means "none", so nothing is put there. */
enum { SPILL_START = sizeof(struct keel_spilt) };

void keel_keeper_init(struct keel_keeper *keeper, struct keel_arena *arena, struct keel_sink spill,
                      uint64_t spill_limit_bytes)
{
    keeper->arena = arena;
    keeper->spill = spill;
    keeper->spill_limit_bytes = spill_limit_bytes;
    keeper->spill_end = SPILL_START;
}

static void wake(const struct keel_keeper *keeper, int rank)
{
    atomic_thread_fence(memory_order_seq_cst);
    keel_arena_ring(keeper->arena, keel_arena_bell(keeper->arena, rank));
}

/* The rank says again that it is starved if what was just done is not enough. */
static void relieve(const struct keel_keeper *keeper, int rank)
{
    atomic_store(&keel_arena_ledger(keeper->arena, rank)->starved, false);
    wake(keeper, rank);
}

static bool is_far(const struct keel_keeper *keeper, int rank)
{
    return keel_arena_bell(keeper->arena, rank)->far;
}

void keel_keeper_place(struct keel_keeper *keeper, const int *hosts, int here, uint64_t password)
{
    keel_arena_shape(keeper->arena)->password = password;
    for (int rank = 0; rank < keeper->arena->ranks; rank++) {
        keel_arena_bell(keeper->arena, rank)->host = hosts[rank];
        keel_arena_bell(keeper->arena, rank)->far = hosts[rank] != here;
    }
}

void keel_keeper_publish(struct keel_keeper *keeper, int rank, const void *address, size_t bytes)
{
    struct keel_whereabouts *entry = keel_arena_whereabouts(keeper->arena, rank);
    atomic_fetch_add(&entry->version, 1);
    entry->bytes = keel_min(bytes, sizeof entry->address);
    memcpy(entry->address, address, entry->bytes);
    atomic_fetch_add(&entry->version, 1);
    for (int near = 0; near < keeper->arena->ranks; near++)
        if (!is_far(keeper, near)) {
            atomic_fetch_add(&keel_arena_bell(keeper->arena, near)->moves, 1);
            wake(keeper, near);
        }
}

void keel_keeper_set_logging(struct keel_keeper *keeper, bool logging)
{
    for (int rank = 0; rank < keeper->arena->ranks; rank++) {
        if (is_far(keeper, rank))
            continue;
        atomic_store(&keel_arena_bell(keeper->arena, rank)->logging, logging);
        relieve(keeper, rank);
    }
}

void keel_keeper_arm(struct keel_keeper *keeper, int rank, uint64_t alarm_bytes)
{
    atomic_store(&keel_arena_ledger(keeper->arena, rank)->alarm_bytes, keel_max(alarm_bytes, 1));
    wake(keeper, rank);
}

void keel_keeper_call(struct keel_keeper *keeper, int rank, uint32_t attention)
{
    atomic_store(&keel_arena_bell(keeper->arena, rank)->attention, attention);
    wake(keeper, rank);
}

static bool is_held(const struct keel_arena *arena, int rank, uint32_t slot)
{
    const uint64_t identity =
        atomic_load_explicit(&keel_arena_slot(arena, rank, slot)->identity, memory_order_relaxed);
    const int stream = keel_identity_stream(identity);
    if (stream < 0 || stream >= keel_arena_streams(arena))
        return false;
    const struct keel_stream_head *head = keel_arena_head(arena, rank, stream);
    const bool logging = atomic_load_explicit(&keel_arena_bell(arena, rank)->logging, memory_order_relaxed);
    return keel_identity_ordinal(identity) >=
           atomic_load_explicit(logging ? &head->released : &head->read, memory_order_relaxed);
}

/* An original that its own channel has given up is shared out among its aliases. Until the rank has noticed
 * a release, it counts too many holders, and this is too little; it has noticed before any alarm. */
static uint64_t held_bytes(const struct keel_arena *arena, int rank, uint32_t slot)
{
    const enum keel_slot_size size = keel_arena_slot_size(arena, slot);
    if (!is_held(arena, rank, slot))
        return 0;
    if (size != KEEL_SLOT_ALIAS)
        return keel_slot_bytes(size);
    const uint32_t original = keel_arena_slot(arena, rank, slot)->original;
    if (original >= arena->slots[KEEL_SLOT_LARGE] || is_held(arena, rank, original))
        return 0;
    const uint64_t holders = keel_max(atomic_load(&keel_arena_slot(arena, rank, original)->holders), 1);
    return (KEEL_LARGE_SLOT_BYTES + holders - 1) / holders;
}

struct keel_log_usage keel_keeper_usage(const struct keel_keeper *keeper, int rank)
{
    const struct keel_arena *arena = keeper->arena;
    const struct keel_ledger *ledger = keel_arena_ledger(arena, rank);
    struct keel_log_usage usage = {.spilt_bytes = ledger->spilt_bytes,
                                   .growth_ns = atomic_load(&ledger->growth_ns),
                                   .records = atomic_load(&ledger->records),
                                   .starved = atomic_load(&ledger->starved)};
    for (enum keel_slot_size size = 0; size < KEEL_SLOT_SIZES; size++) {
        const uint32_t first = keel_arena_first_slot(arena, size),
                       backed = atomic_load(&ledger->backed[size]);
        usage.capacity_bytes += arena->slots[size] * keel_slot_bytes(size);
        usage.peak_bytes += backed * keel_slot_bytes(size);
        for (uint32_t slot = first; slot < first + backed; slot++)
            usage.held_bytes += held_bytes(arena, rank, slot);
    }
    return usage;
}

static enum keel_status write_spill(const struct keel_keeper *keeper, uint64_t offset, const void *bytes,
                                    size_t size, struct keel_error *why)
{
    return keeper->spill.write(keeper->spill.context, offset, bytes, size, why);
}

/* Nothing refers to the copy until it is whole. */
enum keel_status keel_keeper_shelve(struct keel_keeper *keeper, int rank, int stream, const char *segment,
                                    size_t used, struct keel_error *why)
{
    const struct keel_arena *arena = keeper->arena;
    struct keel_ledger *ledger = keel_arena_ledger(arena, rank);
    struct keel_stream_head *head = keel_arena_head(arena, rank, stream);
    const uint64_t ordinal = atomic_load(&head->released), at = keeper->spill_end;
    const struct keel_spilt label = {.identity = keel_segment_identity(stream, ordinal),
                                     .used_bytes = used,
                                     .trimmed_offset = head->first_spilt ? 0 : head->trimmed_offset,
                                     .checksum = keel_spilt_checksum(segment, used)};
    const size_t total = sizeof label + keel_round_up(used, sizeof label);
    if (ledger->spilt_bytes + total > keeper->spill_limit_bytes)
        return keel_fail(why, KEEL_ERR_NO_SPACE, "the spill of rank %d is at its limit; raise --spill-limit",
                         rank);

    enum keel_status status = write_spill(keeper, at, &label, sizeof label, why);
    if (!status)
        status = write_spill(keeper, at + sizeof label, segment, used, why);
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
    atomic_store_explicit(&head->released, ordinal + 1, memory_order_release);
    return KEEL_OK;
}

static enum keel_status spill_stream(struct keel_keeper *keeper, int rank, int stream, uint64_t most_bytes,
                                     uint64_t *moved_bytes, struct keel_error *why)
{
    const struct keel_arena *arena = keeper->arena;
    const struct keel_stream_head *head = keel_arena_head(arena, rank, stream);
    const uint64_t read = atomic_load_explicit(&head->read, memory_order_acquire);
    uint32_t hint = KEEL_NO_SLOT;
    for (uint64_t ordinal = atomic_load(&head->released); ordinal < read && *moved_bytes < most_bytes;
         ordinal++) {
        const uint32_t slot = keel_arena_find(arena, rank, stream, ordinal, hint);
        const char *segment =
            slot == KEEL_NO_SLOT ? NULL : keel_alias_unfold(arena, rank, slot, &keeper->unfolded);
        if (!segment)
            return keel_fail(why, KEEL_ERR_CORRUPT, "a segment is missing from the log of rank %d", rank);
        hint = atomic_load(&keel_arena_slot(arena, rank, slot)->next);
        const size_t used = keel_arena_slot(arena, rank, slot)->used_bytes;
        const enum keel_status status = keel_keeper_shelve(keeper, rank, stream, segment, used, why);
        if (status)
            return status;
        *moved_bytes += keel_max(keel_slot_bytes(keel_arena_slot_size(arena, slot)), used);
    }
    return KEEL_OK;
}

enum keel_status keel_keeper_spill(struct keel_keeper *keeper, int rank, const bool *replaying,
                                   uint64_t most_bytes, uint64_t *moved_bytes, struct keel_error *why)
{
    const struct keel_arena *arena = keeper->arena;
    enum keel_status status = KEEL_OK;
    *moved_bytes = 0;
    if (replaying[rank] || !atomic_load(&keel_arena_bell(arena, rank)->logging))
        return KEEL_OK;
    for (int stream = 0; stream < keel_arena_streams(arena) && !status; stream++)
        if (stream >= arena->ranks || !replaying[stream])
            status = spill_stream(keeper, rank, stream, most_bytes, moved_bytes, why);
    if (*moved_bytes)
        relieve(keeper, rank);
    return status;
}

void keel_keeper_trim(struct keel_keeper *keeper)
{
    const struct keel_arena *arena = keeper->arena;
    for (int rank = 0; rank < arena->ranks; rank++) {
        if (is_far(keeper, rank))
            continue;
        for (int stream = 0; stream < keel_arena_streams(arena); stream++) {
            struct keel_stream_head *head = keel_arena_head(arena, rank, stream);
            atomic_store(&head->released, atomic_load(&head->read));
            head->first_spilt = 0;
            head->trimmed_offset = head->read_offset;
        }
        keel_arena_ledger(arena, rank)->spilt_bytes = 0;
        atomic_store(&keel_arena_ledger(arena, rank)->starved, false);
    }
    keeper->spill_end = SPILL_START;
}
