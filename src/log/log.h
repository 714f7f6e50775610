/* A rank's own log: appending records to its streams, and going over them again after a restart. */
#ifndef KEEL_LOG_LOG_H
#define KEEL_LOG_LOG_H

#include "base/error.h"
#include "log/cooling.h"
#include "log/cursor.h"

struct keel_stream {
    char *at, *end;        /* the free part of the open segment; both NULL if none is open */
    uint64_t mark;         /* of the next record */
    uint64_t opened, kept; /* segments before `kept` have been given back to a pool */
    uint32_t oldest_slot, newest_slot;
    uint64_t opened_at;        /* the log's `openings` when this stream last opened a segment */
    uint64_t shared_end;       /* the ordinal after the last original or alias, or 0 */
    uint32_t unread_aliases;   /* or more */
    uint64_t sampled_read;     /* the credit when `distance` was last changed */
    uint8_t distance;          /* of the reader; see forecast.h */
    struct keel_cursor repeat; /* between keel_log_rewind and keel_log_reopen: the next record to repeat */
};

/* The slots of one size. */
struct keel_pool {
    uint32_t free;  /* a stack, linked through keel_slot.next, so that the warmest is reused first */
    uint32_t fresh; /* how many have ever been handed out */
    uint32_t limit; /* lowered if the host's memory runs out */
};

/* What is worth fetching and has not been fetched: a span, and then more from a large slot on. */
struct keel_cold {
    const char *at, *end;
    size_t more_bytes;
    uint32_t slot;
};

struct keel_log {
    struct keel_stream *streams;
    struct keel_ledger *ledger;
    struct keel_bell *bell;
    struct keel_shelf shelf;
    int rank;

    struct keel_pool pools[KEEL_SLOT_SIZES];
    struct keel_cooling cooling; /* without logging, on their way to the pool */
    int *used_streams;
    int used_stream_count;
    uint32_t channel_large_slots, unread_aliases; /* of all streams */
    uint64_t held_bytes, openings, seals;
    const struct keel_stream *last_channel; /* that was written to, or NULL */
    size_t last_stride;                     /* of that record */
    size_t recent_bytes;                    /* written to channels since keel_forecast_writes */
    struct keel_cold cold;
    bool out_of_memory; /* the host cannot give the few segments without which no log works */

    void (*alarm)(void *context); /* see keel_keeper_arm */
    void *context;
};

/* The log starts rewound. Nothing after this allocates, so all of it may run while a process is restored. */
enum keel_status keel_log_init(struct keel_log *log, const struct keel_arena *arena, int rank,
                               void (*alarm)(void *context), void *context, struct keel_error *why);
void keel_log_fini(struct keel_log *log);

/* In a restored process: points each stream's `repeat` at the place that it had in the image. */
void keel_log_rewind(struct keel_log *log);

/* Makes the log writable where the `repeat` cursors stand, which must be at their streams' ends. It
 * finishes whatever an earlier incarnation died in the middle of. */
void keel_log_reopen(struct keel_log *log);

/* Before a checkpoint: tells the keeper where the journals stand. */
void keel_log_pause(struct keel_log *log);

/* For an idle moment: gets memory ready that a growing log is about to need. */
void keel_log_prepare(struct keel_log *log);

bool keel_log_next_segment(struct keel_log *log, int stream, size_t stride);

/* A large segment whose frames other channels may get too: see alias.h. All zeros names none. It means
 * nothing after keel_log_rewind. */
struct keel_original {
    uint64_t identity;
    uint32_t slot;
};

/* If the first succeeds, the next frames of the channel begin a large segment. The second seals that, after
 * one frame or more, all with one stamp, that have fitted into it. */
bool keel_log_begin_original(struct keel_log *log, int channel);
struct keel_original keel_log_end_original(struct keel_log *log, int channel);

/* The second appends the original's frames to a channel on this host, right after the first has said yes. */
bool keel_log_may_alias(struct keel_log *log, int channel, struct keel_original original);
void keel_log_alias(struct keel_log *log, int channel, struct keel_original original, uint32_t stamp);

static inline bool keel_log_logging(const struct keel_log *log)
{
    return atomic_load_explicit(&log->bell->logging, memory_order_relaxed);
}

/* Whether one can be taken with no more memory. */
static inline bool keel_log_has_slot(const struct keel_log *log, enum keel_slot_size size)
{
    const struct keel_pool *pool = &log->pools[size];
    return pool->free != KEEL_NO_SLOT ||
           pool->fresh < atomic_load_explicit(&log->ledger->backed[size], memory_order_relaxed);
}

/* Room for a record, or NULL if the writer must wait for the reader or the keeper. Nobody sees the
 * record before keel_log_commit, and a reservation may be dropped. */
static inline struct keel_record *keel_log_reserve(struct keel_log *log, int stream, size_t body_bytes,
                                                   size_t unit)
{
    struct keel_stream *to = &log->streams[stream];
    const size_t stride = keel_record_stride(body_bytes, unit);
    if (KEEL_UNLIKELY((size_t)(to->end - to->at) < stride) && !keel_log_next_segment(log, stream, stride))
        return NULL;
    return (struct keel_record *)to->at;
}

/* Publishes the record at the stream's end, which has room for it. */
static inline void keel_stream_append(struct keel_stream *to, size_t body_bytes, size_t stride, uint16_t kind,
                                      uint32_t stamp)
{
    struct keel_record *record = (struct keel_record *)to->at;
    const uint64_t mark = to->mark;
    record->size = (uint16_t)body_bytes;
    record->kind = kind;
    record->stamp = stamp;
    atomic_store_explicit(&record->mark, mark, memory_order_release);
    to->at = (char *)record + stride;
    to->mark = mark + stride;
}

/* For keel_forecast_writes. */
static inline void keel_log_note_write(struct keel_log *log, const struct keel_stream *channel, size_t stride)
{
    log->last_channel = channel;
    log->last_stride = stride;
    log->recent_bytes += stride;
}

static inline void keel_log_commit(struct keel_log *log, int stream, size_t body_bytes, size_t unit,
                                   uint16_t kind, uint32_t stamp)
{
    const size_t stride = keel_record_stride(body_bytes, unit);
    keel_stream_append(&log->streams[stream], body_bytes, stride, kind, stamp);
    if (unit == KEEL_CHANNEL_UNIT && kind != KEEL_RECORD_SEAL)
        keel_log_note_write(log, &log->streams[stream], stride);
}

#endif
