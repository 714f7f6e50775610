/* The engine's state, and what its files call in each other. Bindings use engine/engine.h instead. */
#ifndef KEEL_ENGINE_STATE_H
#define KEEL_ENGINE_STATE_H

#include "base/prefetch.h"
#include "engine/engine.h"
#include "engine/fan.h"
#include "engine/frame.h"
#include "engine/match.h"
#include "engine/wire.h"
#include "log/journal.h"

/* Bits of a request's `state`. It is done when none but SENDS is left. */
enum {
    KEEL_REQUEST_SENDS = 1,
    KEEL_REQUEST_QUEUED = 2,     /* a send with frames to write */
    KEEL_REQUEST_UNANSWERED = 4, /* a send that waits for MATCHED or CANCELLED */
    KEEL_REQUEST_CANCELLING = 8, /* ... and has sent CANCEL */
    KEEL_REQUEST_POSTED = 16,    /* a receive that waits for a match */
};

/* Both channels with one other rank. */
struct keel_peer {
    struct keel_cursor in;
    uint64_t frames_taken, frames_written; /* see keel_engine_balance */
    /* The message whose pieces are arriving, and where they go: to one of these, or nowhere if cancelled. */
    size_t inflow_left;
    struct keel_request *inflow_receive;
    struct keel_message *inflow_message;
    struct keel_link accepted; /* receives that have matched an offer, in order */
    bool polled;

    bool stalled;             /* a frame had no room; nothing is written until KEEL_INPUT_RESUME */
    struct keel_link notices; /* small frames, which go before... */
    struct keel_link sends;   /* ... the frames of these requests */
    struct keel_link stalled_link;
    struct keel_bell *bell;

    bool far; /* on another host; then `in` is only a place in the peer's stream, and is never pinned */
    struct keel_line line;
};

/* Sends that wait for an answer are found by number, which is the same in a replay; an address may not be. */
struct keel_tickets {
    struct keel_ticket {
        struct keel_request *send;
        uint32_t next_free;
    } * slots;
    uint32_t count, free;
    uint32_t last_offer; /* the ticket of the latest offer, until it is answered; else 0 */
};

struct keel_engine {
    struct keel_log log;
    struct keel_journal journal;
    struct keel_peer *peers;
    struct keel_matcher matcher;
    struct keel_link finished; /* requests whose callbacks are due */
    struct keel_link stalled;  /* peers */
    struct keel_tickets tickets;
    struct keel_link fans;
    struct keel_link spare_messages;
    size_t roomy_messages; /* spare or in use */

    /* The channels that come in. Their order is not deterministic, and only steers live polling. */
    int *polled;
    int polled_count, next_polled;
    uint32_t calls_seen;

    struct keel_wire wire;

    bool unsettled; /* replaying or broken, or either has just changed: see keel_engine_settle */
    struct keel_error failure;
    struct keel_record *repeat; /* where a replay builds a frame, to compare it with the logged one */
};

/* Stops the engine for good, unless it has stopped already. */
#define KEEL_ENGINE_BREAK(engine, ...) \
    ((engine)->unsettled = true,       \
     (void)((engine)->failure.status || keel_fail(&(engine)->failure, __VA_ARGS__)))

/* send.c */
bool keel_engine_send_whole(struct keel_engine *engine, int peer, struct keel_envelope envelope,
                            const struct keel_data *data); /* keel_engine_send_now, in any case */
bool keel_engine_may_resume(struct keel_engine *engine, int rank);
void keel_engine_resume(struct keel_engine *engine, int rank);
void keel_engine_notify(struct keel_engine *engine, int rank, enum keel_frame_kind kind, uint64_t ticket);
void keel_engine_take_answer(struct keel_engine *engine, int rank, enum keel_frame_kind kind,
                             uint64_t ticket);
enum keel_post keel_engine_cancel_send(struct keel_engine *engine, struct keel_request *send);
void keel_engine_drop_notices(struct keel_peer *peer);

/* receive.c */
void keel_engine_take(struct keel_engine *engine, int rank, const void *frame); /* at any alignment */

/* replay.c */
void keel_engine_replay_tick(struct keel_engine *engine);
struct keel_record *keel_engine_repeat_open(struct keel_engine *engine, int rank);
void keel_engine_repeat_close(struct keel_engine *engine, int rank, size_t body_bytes,
                              enum keel_frame_kind kind);
bool keel_engine_recall(struct keel_engine *engine, bool waiting, struct keel_input *input);

/* progress.c */
void keel_engine_find_callers(struct keel_engine *engine);
bool keel_engine_progress_in_general(struct keel_engine *engine, bool waiting);
bool keel_engine_take_next(struct keel_engine *engine, int rank); /* the frame that is there, while live */

static inline bool keel_engine_has_new_callers(const struct keel_engine *engine)
{
    return atomic_load_explicit(&engine->log.bell->calls, memory_order_relaxed) != engine->calls_seen;
}

/* A short frame is often answered at once. The peer holds the line that the answer goes in, and getting it
 * back takes longer than all that the rank does in between. */
static inline void keel_engine_expect_answer(const struct keel_engine *engine, int rank)
{
    keel_prefetch_for_writing(engine->log.streams[rank].at);
}

static inline void keel_engine_tick(struct keel_engine *engine)
{
    if (KEEL_UNLIKELY(engine->journal.replaying))
        keel_engine_replay_tick(engine);
    else
        keel_journal_tick(&engine->journal);
}

/* Completes a request whose post returned KEEL_POST_STARTED. One with a callback is not done until that is
 * called, so that an earlier callback cannot take it for finished and free it. */
static inline void keel_engine_finish(struct keel_engine *engine, struct keel_request *request)
{
    if (request->on_done)
        keel_list_append(&engine->finished, &request->link);
    else
        request->done = true;
}

#endif
