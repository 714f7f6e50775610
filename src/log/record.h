/* Records: what logs are made of.
 *
 * A rank's log holds streams: one channel to each rank, and two journals. A stream is a chain of segments,
 * numbered from 0 by their ordinal, and a segment is a run of records that ends with a seal. Where the
 * segments begin and end depends on memory and timing; the sequence of records does not. */
#ifndef KEEL_LOG_RECORD_H
#define KEEL_LOG_RECORD_H

#include <stdatomic.h>
#include <stdint.h>
#include <string.h>

#include "base/bits.h"

struct keel_record {
    /* The segment's key plus the record's offset. Stored last, with release, and loaded first, with
     * acquire: a record exists exactly when its mark is right, whatever the memory held before. */
    _Atomic uint64_t mark;
    uint16_t size; /* of the body */
    uint16_t kind; /* the writer's own, but for KEEL_RECORD_SEAL */
    uint32_t stamp;
    char body[];
};

enum {
    KEEL_RECORD_SEAL = 0,
    KEEL_RECORD_MAX_BODY = 32 * 1024,
    KEEL_SEAL_BYTES = KEEL_LINE_BYTES, /* kept free at the end of each segment */
    KEEL_CHANNEL_UNIT = KEEL_LINE_BYTES,
    KEEL_JOURNAL_UNIT = 8,
};

/* A copy of a record's header, for one that may not be aligned. */
struct keel_record_header {
    uint64_t mark;
    uint16_t size, kind;
    uint32_t stamp;
};

static inline struct keel_record_header keel_record_header(const void *record)
{
    struct keel_record_header header;
    memcpy(&header, record, sizeof header);
    return header;
}

static inline const char *keel_record_body(const void *record)
{
    return (const char *)record + sizeof(struct keel_record);
}

/* `unit` is the stream's alignment. */
static inline size_t keel_record_stride(size_t body_bytes, size_t unit)
{
    return keel_round_up(sizeof(struct keel_record) + body_bytes, unit);
}

/* Names one use of a segment. Never 0, and never repeated in one log: a rollback gets a new arena. */
static inline uint64_t keel_segment_identity(int stream, uint64_t ordinal)
{
    return (uint64_t)(stream + 1) << 43 | ordinal;
}

static inline int keel_identity_stream(uint64_t identity)
{
    return (int)(identity >> 43) - 1;
}

static inline uint64_t keel_identity_ordinal(uint64_t identity)
{
    return identity & (((uint64_t)1 << 43) - 1);
}

static inline uint64_t keel_segment_key(int stream, uint64_t ordinal)
{
    return keel_scramble(keel_segment_identity(stream, ordinal));
}

#endif
