/* The path of a short message: one that fits a cache line, within a host, on an engine that is live.
 *
 * It writes the same records at the same ticks as the general path, which takes over for anything unusual and
 * in a replay. Its budget is 70 instructions to send and 120 to take, and no call but in the tail, so that
 * nothing has to be saved on the stack. */
#include "engine/progress.h"

enum {
    SHORT_BODY_BYTES = KEEL_LINE_BYTES - sizeof(struct keel_record),
    SHORT_BYTES = SHORT_BODY_BYTES - sizeof(struct keel_envelope),
};

_Static_assert((int)SHORT_BYTES <= (int)KEEL_MOST_SHORT_COPY_BYTES, "a short payload is copied with no call");

__attribute__((noinline)) static bool ring(struct keel_engine *engine, struct keel_bell *bell)
{
    keel_arena_ring(engine->log.shelf.arena, bell);
    return true;
}

bool keel_engine_send_now(struct keel_engine *engine, int peer, struct keel_envelope envelope,
                          const struct keel_data *data)
{
    struct keel_peer *receiver = &engine->peers[peer];
    struct keel_stream *channel = &engine->log.streams[peer];
    struct keel_record *frame = (struct keel_record *)channel->at;
    const size_t bytes = data->bytes;
    if (KEEL_UNLIKELY(bytes > SHORT_BYTES || data->layout ||
                      (engine->unsettled | receiver->stalled | receiver->far) || channel->at == channel->end))
        return keel_engine_send_whole(engine, peer, envelope, data);
    keel_journal_tick(&engine->journal);
    memcpy(frame->body, &envelope, sizeof envelope);
    keel_copy_short(frame->body + sizeof envelope, data->base, bytes);
    keel_stream_append(channel, sizeof envelope + bytes, KEEL_LINE_BYTES, KEEL_FRAME_WHOLE,
                       (uint32_t)engine->journal.tick);
    keel_log_note_write(&engine->log, channel, KEEL_LINE_BYTES);
    receiver->frames_written++;
    keel_journal_count_record(&engine->journal);
    return KEEL_LIKELY(!keel_bell_has_sleeper(receiver->bell)) || ring(engine, receiver->bell);
}

__attribute__((noinline)) static bool call_back(struct keel_request *receive)
{
    receive->on_done(receive);
    return true;
}

/* The oldest receive, if it takes this frame whole. */
KEEL_INLINE struct keel_request *receive_for(const struct keel_matcher *matcher,
                                             const struct keel_record *frame)
{
    const size_t bytes = (size_t)frame->size - sizeof(struct keel_envelope);
    if (KEEL_UNLIKELY(frame->kind != KEEL_FRAME_WHOLE || bytes > SHORT_BYTES))
        return NULL;
    struct keel_envelope envelope;
    memcpy(&envelope, frame->body, sizeof envelope);
    struct keel_request *receive = keel_match_oldest_receive(matcher, envelope);
    return receive && bytes <= receive->data.bytes && !receive->data.layout ? receive : NULL;
}

KEEL_INLINE bool take(struct keel_engine *engine, struct keel_peer *sender, const struct keel_record *frame)
{
    const int rank = sender->in.owner;
    struct keel_request *receive = receive_for(&engine->matcher, frame);
    if (KEEL_UNLIKELY(!receive))
        return keel_engine_take_next(engine, rank);
    keel_engine_expect_answer(engine, rank);
    if (KEEL_UNLIKELY(!keel_journal_note_if_room(&engine->journal, KEEL_INPUT_TAKE, rank)))
        return keel_engine_take_next(engine, rank);
    const size_t bytes = (size_t)frame->size - sizeof receive->envelope;
    keel_copy_short(receive->data.base, frame->body + sizeof receive->envelope, bytes);
    memcpy(&receive->envelope, frame->body, sizeof receive->envelope);
    keel_cursor_advance(&sender->in, KEEL_LINE_BYTES);
    sender->frames_taken++;
    keel_list_remove(&receive->link);
    receive->state = 0;
    receive->message_bytes = receive->offset = bytes;
    receive->peer = rank;
    receive->done = true;
    return !receive->on_done || call_back(receive);
}

bool keel_engine_progress(struct keel_engine *engine, bool waiting)
{
    if (KEEL_UNLIKELY((engine->unsettled | engine->wire.online | engine->log.out_of_memory) ||
                      !keel_list_empty(&engine->stalled) || keel_engine_has_new_callers(engine)))
        return keel_engine_progress_in_general(engine, waiting);
    int at = engine->next_polled;
    for (int left = engine->polled_count; left > 0; left--) {
        struct keel_peer *sender = &engine->peers[engine->polled[at]];
        const struct keel_record *frame = sender->in.at;
        at = at + 1 == engine->polled_count ? 0 : at + 1;
        if (KEEL_UNLIKELY(!frame))
            return keel_engine_progress_in_general(engine, waiting);
        if (atomic_load_explicit(&frame->mark, memory_order_acquire) != sender->in.mark)
            continue;
        if (KEEL_UNLIKELY(frame->kind == KEEL_RECORD_SEAL))
            return keel_engine_progress_in_general(engine, waiting);
        engine->next_polled = at;
        return take(engine, sender, frame);
    }
    return false;
}
