/* Reading one stream in order, in place, from memory or from the spill. */
#ifndef KEEL_LOG_CURSOR_H
#define KEEL_LOG_CURSOR_H

#include "log/arena.h"

/* Where a cursor may read. */
struct keel_shelf {
    const struct keel_arena *arena;
    const char *spill; /* the whole file while a replay lasts, else NULL */
    size_t spill_bytes;
    bool missing; /* a cursor has come to a segment that is nowhere */
};

struct keel_cursor {
    const struct keel_record *at; /* NULL until the segment has been found */
    uint64_t mark;                /* that the record there will have */
    uint64_t bias;                /* in an alias: what the original's key adds to the marks; else 0 */
    uint64_t ordinal;
    uint64_t spilt; /* offset of the last segment found in the spill, or 0 */
    uint32_t slot;  /* the segment's, or a hint at it while `at` is NULL */
    uint32_t stamp; /* in an alias: that of all its frames */
    int owner, stream;
    bool credits; /* this is the stream's one reader, not its writer looking back */
};

void keel_cursor_init(struct keel_cursor *cursor, int owner, int stream, bool credits);

/* Finds the cursor's place in memory. False if its segment has not been opened yet, or is missing. */
bool keel_cursor_pin(struct keel_cursor *cursor, struct keel_shelf *shelf);

/* Forgets where in memory the cursor's place is, and keeps the place. */
void keel_cursor_unpin(struct keel_cursor *cursor);

/* Moves to a place in the stream, without crediting. */
void keel_cursor_seek(struct keel_cursor *cursor, uint64_t ordinal, size_t offset);

/* Gives the segments before the cursor's back to their writer. */
void keel_cursor_credit(const struct keel_cursor *cursor, const struct keel_arena *arena);

size_t keel_cursor_offset(const struct keel_cursor *cursor);

/* That of the record that was just peeked at. In an alias, the record itself has another channel's. */
uint32_t keel_cursor_stamp(const struct keel_cursor *cursor);

const struct keel_record *keel_cursor_cross(struct keel_cursor *cursor, struct keel_shelf *shelf);

/* The next record, or NULL if there is none yet. It stays valid until the peek after keel_cursor_skip,
 * which may give its segment back to the writer. */
static inline const struct keel_record *keel_cursor_peek(struct keel_cursor *cursor, struct keel_shelf *shelf)
{
    const struct keel_record *record = cursor->at;
    if (KEEL_LIKELY(record)) {
        if (atomic_load_explicit(&record->mark, memory_order_acquire) != cursor->mark)
            return NULL;
        if (KEEL_LIKELY(record->kind != KEEL_RECORD_SEAL))
            return record;
    }
    return keel_cursor_cross(cursor, shelf);
}

static inline void keel_cursor_advance(struct keel_cursor *cursor, size_t stride)
{
    cursor->at = (const struct keel_record *)((const char *)cursor->at + stride);
    cursor->mark += stride;
}

/* Moves past the record that was just peeked at. */
static inline void keel_cursor_skip(struct keel_cursor *cursor, size_t unit)
{
    keel_cursor_advance(cursor, keel_record_stride(cursor->at->size, unit));
}

#endif
