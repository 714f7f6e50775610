/* The engine: ordered, matched messages between the ranks of a job.
 *
 * It is a deterministic function of the calls made on it and of its inputs, which it journals, so
 * whatever is built on it replays by construction, as long as that is deterministic too: no clock, no
 * pid and no uninitialised byte may steer it or reach a message. It keeps no global state and never
 * blocks. One thread uses it at a time. A rank may send to itself. */
#ifndef KEEL_ENGINE_ENGINE_H
#define KEEL_ENGINE_ENGINE_H

#include "engine/request.h"

struct keel_engine;

enum keel_post {
    KEEL_POST_DONE,    /* complete already; `on_done` is not called */
    KEEL_POST_STARTED, /* completes in a later keel_engine_progress */
};

enum keel_send_mode {
    KEEL_SEND_STANDARD,    /* complete once logged; a long message waits for its receive first */
    KEEL_SEND_SYNCHRONOUS, /* complete once logged and matched */
    KEEL_SEND_READY,       /* complete once logged; the receive has been posted, so no length waits for it */
    /* As STANDARD, for data that goes to several ranks at once. It waits for its receive from a shorter
     * length on, since only such messages are logged once for all (fan.h). */
    KEEL_SEND_SPREAD,
    KEEL_SEND_CHANGING, /* as STANDARD, from memory that inputs may change before it completes */
};

/* `peer` is a rank of the job. Messages from one rank to another are matched in the order posted. */
enum keel_post keel_engine_send(struct keel_engine *engine, struct keel_request *request, int peer,
                                struct keel_envelope envelope, const struct keel_data *data,
                                enum keel_send_mode mode);

/* A standard send that needs no request, if the message is short and nothing is in its way.
 * Returns false, having sent nothing, otherwise. */
bool keel_engine_send_now(struct keel_engine *engine, int peer, struct keel_envelope envelope,
                          const struct keel_data *data);

/* Bytes that `data` has no room for are dropped. */
enum keel_post keel_engine_recv(struct keel_engine *engine, struct keel_request *request,
                                struct keel_envelope pattern, const struct keel_data *data);

/* The message that a receive with this pattern would get now, or NULL. It makes no progress, and the
 * result is valid until the next call on the engine. */
struct keel_message *keel_engine_probe(struct keel_engine *engine, struct keel_envelope pattern);

/* Hides a probed message from all matching. It stays valid until keel_engine_recv_claimed. */
void keel_engine_claim(struct keel_engine *engine, struct keel_message *message);
enum keel_post keel_engine_recv_claimed(struct keel_engine *engine, struct keel_request *request,
                                        struct keel_message *message, const struct keel_data *data);

/* Tries to withdraw a request that is not done. Either way it completes, at once or later as the
 * result says, and its `cancelled` tells whether it was withdrawn. */
enum keel_post keel_engine_cancel(struct keel_engine *engine, struct keel_request *request);

#endif
