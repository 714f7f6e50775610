/* The engine's two busiest calls, by the short path if that applies. They call others only in the tail, so
 * that nothing has to be saved on the stack. */
#include "engine/short.h"

__attribute__((noinline)) static bool ring(struct keel_engine *engine, struct keel_bell *bell)
{
    keel_arena_ring(engine->log.shelf.arena, bell);
    return true;
}

bool keel_engine_send_now(struct keel_engine *engine, int peer, struct keel_envelope envelope,
                          const struct keel_data *data)
{
    struct keel_bell *bell = engine->peers[peer].bell;
    if (KEEL_UNLIKELY(!keel_short_send(engine, peer, envelope, data)))
        return keel_engine_send_whole(engine, peer, envelope, data);
    return KEEL_LIKELY(!keel_bell_has_sleeper(bell)) || ring(engine, bell);
}

__attribute__((noinline)) static bool call_back(struct keel_request *receive)
{
    receive->on_done(receive);
    return true;
}

bool keel_engine_progress(struct keel_engine *engine, bool waiting)
{
    struct keel_peer *sender;
    struct keel_envelope envelope;
    size_t bytes;
    const enum keel_poll found = keel_short_poll(engine, &sender);
    if (found != KEEL_POLL_FRAME)
        return found == KEEL_POLL_UNUSUAL && keel_engine_progress_in_general(engine, waiting);
    struct keel_request *receive = keel_short_read(sender, &envelope, &bytes)
                                       ? keel_match_oldest_receive(&engine->matcher, envelope)
                                       : NULL;
    if (KEEL_UNLIKELY(!receive || bytes > receive->data.bytes || receive->data.layout ||
                      !keel_short_take(engine, sender, receive->data.base, bytes)))
        return keel_engine_take_next(engine, sender->in.owner);
    keel_list_remove(&receive->link);
    keel_short_complete(receive, sender, envelope, bytes);
    return !receive->on_done || call_back(receive);
}
