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

uint32_t keel_cursor_stamp(const struct keel_cursor *cursor, const struct keel_arena *arena)
{
    return cursor->slot != KEEL_NO_SLOT && keel_arena_slot_size(arena, cursor->slot) == KEEL_SLOT_ALIAS
               ? keel_arena_slot(arena, cursor->owner, cursor->slot)->stamp
               : cursor->at->stamp;
}

/* A segment that the disk has changed counts as missing, which means a rollback. */
static bool is_intact(const struct keel_cursor *cursor, const struct keel_shelf *shelf, uint64_t at)
{
    const struct keel_spilt *label = (const struct keel_spilt *)(shelf->spill + at);
    const char *segment = (const char *)(label + 1);
    return label->used_bytes <= shelf->spill_bytes - at - sizeof *label &&
           label->checksum == keel_spilt_checksum(segment, label->used_bytes) &&
           keel_inspect_stretch(shelf->arena, segment, cursor->stream, cursor->ordinal,
                                keel_cursor_offset(cursor), label->used_bytes) == KEEL_STRETCH_SEALED;
}

static const char *find_spilt(struct keel_cursor *cursor, const struct keel_shelf *shelf, uint64_t first)
{
    const uint64_t identity = keel_segment_identity(cursor->stream, cursor->ordinal);
    for (uint64_t at = cursor->spilt ? cursor->spilt : first;
         at && at % sizeof(struct keel_spilt) == 0 && at < shelf->spill_bytes &&
         shelf->spill_bytes - at > sizeof(struct keel_spilt);) {
        const struct keel_spilt *spilt = (const struct keel_spilt *)(shelf->spill + at);
        if (spilt->identity == identity) {
            cursor->spilt = at;
            return is_intact(cursor, shelf, at) ? (const char *)(spilt + 1) : NULL;
        }
        at = spilt->next > at ? spilt->next : 0;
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
    const char *original = keel_alias_original(arena, cursor->owner, cursor->slot);
    if (original) {
        cursor->bias = keel_record_header(original).mark - keel_segment_key(cursor->stream, cursor->ordinal);
        cursor->mark += cursor->bias;
    }
    return original;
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
