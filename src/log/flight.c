/* The frames in flight at a checkpoint: saving what a log holds unread, and putting it into a new arena.
 *
 * The file is, for each stream that was ever used, a struct saved_stream, then for each of its unread
 * segments a struct saved_segment and those bytes. Segments keep their ordinals and offsets, so the places
 * that the ranks' images hold stay true. */
#include <string.h>

#include "log/inspect.h"
#include "log/keeper.h"

struct saved_stream {
    uint64_t stream, read, opened;
};

struct saved_segment {
    uint32_t size; /* KEEL_SLOT_LARGE, for an alias too, or KEEL_SLOT_SMALL */
    uint32_t from, to;
    uint32_t sealed;
};

/* Finds where the records that begin at `from` end. */
static struct saved_segment measure(const struct keel_arena *arena, const char *segment, uint32_t slot,
                                    int stream, uint64_t ordinal, uint32_t from)
{
    const bool small = keel_arena_slot_size(arena, slot) == KEEL_SLOT_SMALL;
    const uint64_t key = keel_segment_key(stream, ordinal);
    struct saved_segment saved = {
        .size = small ? KEEL_SLOT_SMALL : KEEL_SLOT_LARGE, .from = from, .to = from};
    while (!saved.sealed && saved.to + KEEL_SEAL_BYTES <= keel_slot_bytes(saved.size)) {
        const struct keel_record *record = (const struct keel_record *)(segment + saved.to);
        if (atomic_load(&record->mark) != key + saved.to)
            break;
        saved.sealed = record->kind == KEEL_RECORD_SEAL;
        saved.to +=
            saved.sealed ? KEEL_SEAL_BYTES : keel_record_stride(record->size, keel_arena_unit(arena, stream));
    }
    return saved;
}

struct writer {
    struct keel_sink file;
    uint64_t offset;
    enum keel_status status;
    struct keel_error *why;
};

static void put(struct writer *out, const void *bytes, size_t size)
{
    if (!out->status && size)
        out->status = out->file.write(out->file.context, out->offset, bytes, size, out->why);
    out->offset += size;
}

static void save_stream(struct keel_keeper *keeper, int rank, int stream, struct writer *out)
{
    const struct keel_arena *arena = keeper->arena;
    const struct keel_stream_head *head = keel_arena_head(arena, rank, stream);
    const struct saved_stream saved = {(uint64_t)stream, atomic_load(&head->read),
                                       atomic_load(&head->opened)};
    if (!saved.opened)
        return;
    put(out, &saved, sizeof saved);
    uint32_t slot = KEEL_NO_SLOT;
    for (uint64_t ordinal = saved.read; ordinal < saved.opened && !out->status; ordinal++) {
        slot = keel_arena_find(arena, rank, stream, ordinal, slot);
        const char *segment =
            slot == KEEL_NO_SLOT ? NULL : keel_alias_unfold(arena, rank, slot, &keeper->unfolded);
        if (!segment) {
            out->status = keel_fail(out->why, KEEL_ERR_CORRUPT,
                                    "unread frames are missing from the log of rank %d", rank);
            return;
        }
        const struct saved_segment part =
            measure(arena, segment, slot, stream, ordinal, ordinal == saved.read ? head->read_offset : 0);
        put(out, &part, sizeof part);
        put(out, segment + part.from, part.to - part.from);
        slot = atomic_load(&keel_arena_slot(arena, rank, slot)->next);
    }
}

enum keel_status keel_keeper_save(struct keel_keeper *keeper, int rank, struct keel_sink file,
                                  struct keel_error *why)
{
    struct writer out = {.file = file, .why = why};
    for (int stream = 0; stream < keel_arena_streams(keeper->arena); stream++)
        save_stream(keeper, rank, stream, &out);
    return out.status;
}

struct loader {
    const struct keel_arena *arena;
    int rank;
    const char *at;
    size_t left;
    uint32_t taken[KEEL_SLOT_SIZES];
    struct keel_error *why;
};

static bool get(struct loader *in, void *bytes, size_t size)
{
    if (in->left < size)
        return false;
    memcpy(bytes, in->at, size);
    in->at += size;
    in->left -= size;
    return true;
}

static enum keel_status corrupt(const struct loader *in)
{
    return keel_fail(in->why, KEEL_ERR_CORRUPT, "the saved frames of rank %d are damaged", in->rank);
}

/* `slot` comes in as that of the stream's previous segment, if any. */
static enum keel_status load_segment(struct loader *in, int stream, uint64_t ordinal, uint32_t *slot)
{
    const struct keel_arena *arena = in->arena;
    struct saved_segment part;
    if (!get(in, &part, sizeof part) || part.size > KEEL_SLOT_SMALL || part.from > part.to ||
        part.to > keel_slot_bytes(part.size) || in->taken[part.size] == arena->slots[part.size])
        return corrupt(in);
    if (in->taken[part.size] == atomic_load(&keel_arena_ledger(arena, in->rank)->backed[part.size]) &&
        !keel_arena_grow(arena, in->rank, part.size))
        return keel_fail(in->why, KEEL_ERR_NO_MEMORY, "no memory for the log of rank %d", in->rank);

    const uint32_t previous = *slot;
    if (previous == KEEL_NO_SLOT)
        keel_arena_head(arena, in->rank, stream)->read_offset = part.from;
    *slot = keel_arena_first_slot(arena, part.size) + in->taken[part.size]++;
    char *segment = keel_arena_segment(arena, in->rank, *slot);
    if (!get(in, segment + part.from, part.to - part.from) ||
        keel_inspect_stretch(arena, segment, stream, ordinal, part.from, part.to) !=
            (part.sealed ? KEEL_STRETCH_SEALED : KEEL_STRETCH_OPEN) ||
        (!part.sealed && part.to + KEEL_SEAL_BYTES > keel_slot_bytes(part.size)))
        return corrupt(in);
    keel_arena_slot(arena, in->rank, *slot)->used_bytes = part.to;
    keel_arena_head(arena, in->rank, stream)->told_bytes = part.sealed ? 0 : part.to; /* sent long ago */
    atomic_store(&keel_arena_slot(arena, in->rank, *slot)->identity, keel_segment_identity(stream, ordinal));
    if (previous != KEEL_NO_SLOT)
        atomic_store(&keel_arena_slot(arena, in->rank, previous)->next, *slot);
    return KEEL_OK;
}

static enum keel_status load_stream(struct loader *in)
{
    struct saved_stream saved;
    if (!get(in, &saved, sizeof saved) || saved.stream >= (uint64_t)keel_arena_streams(in->arena) ||
        saved.read > saved.opened || saved.opened != keel_identity_ordinal(saved.opened))
        return corrupt(in);
    const int stream = (int)saved.stream;
    uint32_t slot = KEEL_NO_SLOT;
    for (uint64_t ordinal = saved.read; ordinal < saved.opened; ordinal++) {
        const enum keel_status status = load_segment(in, stream, ordinal, &slot);
        if (status)
            return status;
    }
    struct keel_stream_head *head = keel_arena_head(in->arena, in->rank, stream);
    if (!head->first_spilt) /* else an archive has put older ones there */
        head->trimmed_offset = head->read_offset;
    atomic_store(&head->released, saved.read);
    atomic_store(&head->read, saved.read);
    atomic_store(&head->opened, saved.opened);
    atomic_store(&head->newest_slot, slot);
    if (stream < in->arena->ranks)
        keel_arena_announce(in->arena, in->rank, stream);
    return KEEL_OK;
}

enum keel_status keel_keeper_load(struct keel_keeper *keeper, int rank, const void *saved, size_t size,
                                  struct keel_error *why)
{
    struct loader in = {.arena = keeper->arena, .rank = rank, .at = saved, .left = size, .why = why};
    enum keel_status status = KEEL_OK;
    while (in.left && !status)
        status = load_stream(&in);
    return status;
}
