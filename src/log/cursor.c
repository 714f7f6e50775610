#include "log/cursor.h"

#include "log/alias.h"
#include "log/inspect.h"

void keel_cursor_init(struct keel_cursor *cursor, int owner, int stream, bool credits)
{
    *cursor = (struct keel_cursor){.mark = keel_segment_key(stream, 0),
                                   .slot = KEEL_NO_SLOT,
                                   .owner = owner,
                                   .stream = stream,
                                   .credits = credits};
}

void keel_cursor_unpin(struct keel_cursor *cursor)
{
    cursor->at = NULL;
    cursor->mark -= cursor->bias;
    cursor->bias = cursor->spilt = 0;
}

void keel_cursor_seek(struct keel_cursor *cursor, uint64_t ordinal, size_t offset)
{
    keel_cursor_unpin(cursor);
    cursor->ordinal = ordinal;
    cursor->mark = keel_segment_key(cursor->stream, ordinal) + offset;
}

size_t keel_cursor_offset(const struct keel_cursor *cursor)
{
    return cursor->mark - cursor->bias - keel_segment_key(cursor->stream, cursor->ordinal);
}

uint32_t keel_cursor_stamp(const struct keel_cursor *cursor)
{
    return cursor->bias ? cursor->stamp : cursor->at->stamp;
}

static const char *enter_alias(struct keel_cursor *cursor, const char *original, uint32_t stamp)
{
    if (original) {
        cursor->bias = keel_record_header(original).mark - keel_segment_key(cursor->stream, cursor->ordinal);
        cursor->mark += cursor->bias;
        cursor->stamp = stamp;
    }
    return original;
}

/* NULL if there can be none at this offset. */
static const struct keel_spilt *label_at(const struct keel_shelf *shelf, uint64_t at)
{
    const bool fits = at && at % sizeof(struct keel_spilt) == 0 && at < shelf->spill_bytes &&
                      shelf->spill_bytes - at >= sizeof(struct keel_spilt);
    return fits ? (const struct keel_spilt *)(shelf->spill + at) : NULL;
}

/* The bytes after a label, which are read from an offset on. A segment that the disk has changed counts as
 * missing, which means a rollback. */
static const char *intact_segment(const struct keel_shelf *shelf, const struct keel_spilt *label, size_t from)
{
    const char *segment = (const char *)(label + 1);
    const bool intact = label->used_bytes <= (size_t)(shelf->spill + shelf->spill_bytes - segment) &&
                        label->checksum == keel_spilt_checksum(segment, label->used_bytes) &&
                        keel_inspect_stretch(shelf->arena, segment, keel_identity_stream(label->identity),
                                             keel_identity_ordinal(label->identity), from,
                                             label->used_bytes) == KEEL_STRETCH_SEALED;
    return intact ? segment : NULL;
}

static const char *enter_spilt(struct keel_cursor *cursor, const struct keel_shelf *shelf,
                               const struct keel_spilt *label)
{
    const size_t offset = keel_cursor_offset(cursor);
    if (!label->original)
        return intact_segment(shelf, label, offset);
    const struct keel_spilt *original = label_at(shelf, label->original);
    if (!original || label->checksum != keel_spilt_alias_checksum(label))
        return NULL;
    return enter_alias(cursor, intact_segment(shelf, original, offset), (uint32_t)label->stamp);
}

static const char *find_spilt(struct keel_cursor *cursor, const struct keel_shelf *shelf, uint64_t first)
{
    const uint64_t identity = keel_segment_identity(cursor->stream, cursor->ordinal);
    uint64_t at = cursor->spilt ? cursor->spilt : first;
    for (const struct keel_spilt *label; (label = label_at(shelf, at));
         at = label->next > at ? label->next : 0) {
        if (label->identity == identity) {
            cursor->spilt = at;
            return enter_spilt(cursor, shelf, label);
        }
    }
    return NULL;
}

static const char *find_in_memory(struct keel_cursor *cursor, const struct keel_arena *arena)
{
    cursor->slot = keel_arena_find(arena, cursor->owner, cursor->stream, cursor->ordinal, cursor->slot);
    if (cursor->slot == KEEL_NO_SLOT)
        return NULL;
    if (keel_arena_slot_size(arena, cursor->slot) != KEEL_SLOT_ALIAS)
        return keel_arena_segment(arena, cursor->owner, cursor->slot);
    return enter_alias(cursor, keel_alias_original(arena, cursor->owner, cursor->slot),
                       keel_arena_slot(arena, cursor->owner, cursor->slot)->stamp);
}

bool keel_cursor_pin(struct keel_cursor *cursor, struct keel_shelf *shelf)
{
    if (cursor->at)
        return true;
    const struct keel_arena *arena = shelf->arena;
    const struct keel_stream_head *head = keel_arena_head(arena, cursor->owner, cursor->stream);
    if (cursor->ordinal >= atomic_load_explicit(&head->opened, memory_order_acquire))
        return false;

    const char *segment = NULL;
    if (cursor->ordinal < atomic_load_explicit(&head->released, memory_order_acquire)) {
        cursor->slot = KEEL_NO_SLOT;
        segment = find_spilt(cursor, shelf, head->first_spilt);
    } else {
        segment = find_in_memory(cursor, arena);
    }
    if (!segment) {
        shelf->missing = true;
        return false;
    }
    cursor->at = (const struct keel_record *)(segment + keel_cursor_offset(cursor));
    return true;
}

/* A replay passes segments that were credited before; the credit never goes back. */
void keel_cursor_credit(const struct keel_cursor *cursor, const struct keel_arena *arena)
{
    struct keel_stream_head *head = keel_arena_head(arena, cursor->owner, cursor->stream);
    if (cursor->credits && cursor->ordinal > atomic_load_explicit(&head->read, memory_order_relaxed)) {
        atomic_store_explicit(&head->read, cursor->ordinal, memory_order_release);
        keel_arena_ring(arena, keel_arena_bell(arena, cursor->owner));
    }
}

/* The slot's hint is read before the credit lets the writer reuse it. If there is none yet, the slot itself
 * is the best. */
static void leave_segment(struct keel_cursor *cursor, const struct keel_arena *arena)
{
    if (cursor->slot != KEEL_NO_SLOT) {
        const uint32_t next = atomic_load_explicit(&keel_arena_slot(arena, cursor->owner, cursor->slot)->next,
                                                   memory_order_relaxed);
        cursor->slot = next != KEEL_NO_SLOT ? next : cursor->slot;
    }
    cursor->at = NULL;
    cursor->bias = 0;
    cursor->mark = keel_segment_key(cursor->stream, ++cursor->ordinal);
    keel_cursor_credit(cursor, arena);
}

const struct keel_record *keel_cursor_cross(struct keel_cursor *cursor, struct keel_shelf *shelf)
{
    while (keel_cursor_pin(cursor, shelf)) {
        if (atomic_load_explicit(&cursor->at->mark, memory_order_acquire) != cursor->mark)
            return NULL;
        if (cursor->at->kind != KEEL_RECORD_SEAL)
            return cursor->at;
        leave_segment(cursor, shelf->arena);
    }
    return NULL;
}
