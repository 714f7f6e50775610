/* Inside a log: its slots. Handing them to streams, and taking them back. */
#ifndef KEEL_LOG_SLOTS_H
#define KEEL_LOG_SLOTS_H

#include "log/log.h"

/* Whether the stream may have a slot of this size now. It may free others, and get memory. */
bool keel_slots_provide(struct keel_log *log, int stream, enum keel_slot_size size);
uint32_t keel_slots_take_provided(struct keel_log *log, enum keel_slot_size size);

/* Both of those; KEEL_NO_SLOT if the first says no. */
uint32_t keel_slots_take(struct keel_log *log, int stream, enum keel_slot_size size);

/* A slot that was taken has become a segment of the stream. */
void keel_slots_hold(struct keel_log *log, int stream, uint32_t slot);

/* Whether only unread aliases keep the stream from a large slot. */
bool keel_slots_await_readers(const struct keel_log *log, int stream);

/* Whether all of this size that the log may have are held. It may free some. */
bool keel_slots_are_used_up(struct keel_log *log, enum keel_slot_size size);

/* Free the segments that nobody needs. They return whether some that were read must still be kept. */
bool keel_slots_reclaim(struct keel_log *log, int stream);
bool keel_slots_reclaim_all(struct keel_log *log);

/* After a replay: works all out again from the table of slots and each stream's `kept` and `opened`, and
 * finds the streams' oldest and newest slots. */
void keel_slots_recount(struct keel_log *log);

static inline struct keel_stream_head *keel_log_head(const struct keel_log *log, int stream)
{
    return keel_arena_head(log->shelf.arena, log->rank, stream);
}

static inline struct keel_slot *keel_log_slot(const struct keel_log *log, uint32_t slot)
{
    return keel_arena_slot(log->shelf.arena, log->rank, slot);
}

static inline bool keel_log_is_channel(const struct keel_log *log, int stream)
{
    return stream < log->shelf.arena->ranks;
}

static inline bool keel_log_is_read_by_neighbour(const struct keel_log *log, int stream)
{
    return keel_log_is_channel(log, stream) && stream != log->rank &&
           !keel_arena_bell(log->shelf.arena, stream)->far;
}

#endif
