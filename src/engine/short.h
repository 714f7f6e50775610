/* The path of a short message: one that fits a cache line, within a host, on an engine that is live.
 *
 * It writes the same records at the same ticks as the general path, which takes over for anything unusual and
 * in a replay. Its budget is 70 instructions to send and 120 to take, with no call. */
#ifndef KEEL_ENGINE_SHORT_H
#define KEEL_ENGINE_SHORT_H

#include "engine/progress.h"

enum { KEEL_SHORT_BYTES = KEEL_LINE_BYTES - sizeof(struct keel_record) - sizeof(struct keel_envelope) };

_Static_assert((int)KEEL_SHORT_BYTES <= (int)KEEL_MOST_SHORT_COPY_BYTES,
               "a short payload is copied with no call");

/* Returns false, having done nothing, if the path does not apply. Else the caller rings the peer's bell. */
KEEL_INLINE bool keel_short_send(struct keel_engine *engine, int peer, struct keel_envelope envelope,
                                 const struct keel_data *data)
{
    struct keel_peer *receiver = &engine->peers[peer];
    struct keel_stream *channel = &engine->log.streams[peer];
    struct keel_record *frame = (struct keel_record *)channel->at;
    const size_t bytes = data->bytes;
    if (KEEL_UNLIKELY(bytes > KEEL_SHORT_BYTES || data->layout ||
                      (engine->unsettled | receiver->stalled | receiver->far) || channel->at == channel->end))
        return false;
    keel_journal_tick(&engine->journal);
    memcpy(frame->body, &envelope, sizeof envelope);
    keel_copy_short(frame->body + sizeof envelope, data->base, bytes);
    keel_stream_append(channel, sizeof envelope + bytes, KEEL_LINE_BYTES, KEEL_FRAME_WHOLE,
                       (uint32_t)engine->journal.tick);
    keel_log_note_write(&engine->log, channel, KEEL_LINE_BYTES);
    receiver->frames_written++;
    keel_journal_count_record(&engine->journal);
    return true;
}

enum keel_poll {
    KEEL_POLL_EMPTY,
    KEEL_POLL_FRAME,
    KEEL_POLL_UNUSUAL, /* the general path must look */
};

/* Looks at each channel in turn. A frame stays where it is, and `*sender` has it next. */
KEEL_INLINE enum keel_poll keel_short_poll(struct keel_engine *engine, struct keel_peer **sender)
{
    if (KEEL_UNLIKELY((engine->unsettled | engine->wire.online | engine->log.out_of_memory) ||
                      !keel_list_empty(&engine->stalled) || keel_engine_has_new_callers(engine)))
        return KEEL_POLL_UNUSUAL;
    int at = engine->next_polled;
    for (int left = engine->polled_count; left > 0; left--) {
        struct keel_peer *peer = &engine->peers[engine->polled[at]];
        const struct keel_record *frame = peer->in.at;
        at = at + 1 == engine->polled_count ? 0 : at + 1;
        if (KEEL_UNLIKELY(!frame))
            return KEEL_POLL_UNUSUAL;
        if (atomic_load_explicit(&frame->mark, memory_order_acquire) != peer->in.mark)
            continue;
        if (KEEL_UNLIKELY(frame->kind == KEEL_RECORD_SEAL))
            return KEEL_POLL_UNUSUAL;
        engine->next_polled = at;
        *sender = peer;
        return KEEL_POLL_FRAME;
    }
    return KEEL_POLL_EMPTY;
}

/* Says whether the frame that was found is a short message, and if so which. */
KEEL_INLINE bool keel_short_read(const struct keel_peer *sender, struct keel_envelope *envelope,
                                 size_t *bytes)
{
    const struct keel_record *frame = sender->in.at;
    *bytes = (size_t)frame->size - sizeof *envelope;
    memcpy(envelope, frame->body, sizeof *envelope);
    return KEEL_LIKELY(frame->kind == KEEL_FRAME_WHOLE && *bytes <= KEEL_SHORT_BYTES);
}

/* Takes that message, as an input. False, with nothing done, if the journal's segment is full. */
KEEL_INLINE bool keel_short_take(struct keel_engine *engine, struct keel_peer *sender, void *to, size_t bytes)
{
    keel_engine_expect_answer(engine, sender->in.owner);
    if (KEEL_UNLIKELY(!keel_journal_note_if_room(&engine->journal, KEEL_INPUT_TAKE, sender->in.owner)))
        return false;
    keel_copy_short(to, sender->in.at->body + sizeof(struct keel_envelope), bytes);
    keel_cursor_advance(&sender->in, KEEL_LINE_BYTES);
    sender->frames_taken++;
    return true;
}

KEEL_INLINE void keel_short_complete(struct keel_request *receive, const struct keel_peer *sender,
                                     struct keel_envelope envelope, size_t bytes)
{
    receive->envelope = envelope;
    receive->state = 0;
    receive->message_bytes = receive->offset = bytes;
    receive->peer = sender->in.owner;
    receive->done = true;
}

#endif
