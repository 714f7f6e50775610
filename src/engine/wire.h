/* The wire: channels to ranks on other hosts, carried by a transport.
 *
 * A packet is a stretch of the sender's log, sent from where it lies, with its place in the stream. The
 * receiver takes frames straight from packets, in order of place, and drops what it has had before. It
 * credits segments as a reader on the same host would, so the sender can always go back to the last credit
 * and send everything again. That is its answer to a broken connection, and to a new incarnation at either
 * end. A loss that the transport does not report is found by asking (doubt.h). Nothing here is an input: only
 * taking a frame is. */
#ifndef KEEL_ENGINE_WIRE_H
#define KEEL_ENGINE_WIRE_H

#include "engine/doubt.h"
#include "log/journal.h"
#include "transport/transport.h"

struct keel_engine;

/* The wire's part of a far peer. */
struct keel_line {
    bool used; /* it is in the wire's `used` */
    struct keel_link among_used;
    uint64_t version;       /* of the whereabouts that the transport is connected to, or 0 */
    uint64_t retry_ns;      /* when to connect again after a break, or 0 */
    struct keel_cursor out; /* the next record to send */
    bool was_connected;
    bool credit_due;
    uint16_t flags_due;
    struct keel_doubt doubt;
    struct {
        bool open;
        uint32_t offset;
        uint64_t ordinal;
    } question; /* the peer's latest: has all before this place arrived? */

    struct keel_link packets; /* arrived and not used up, by place */
    bool ready;               /* it is in the wire's `ready` */
    struct keel_link among_ready;
};

struct keel_wire {
    struct keel_transport *transport; /* after a restore, the image's until keel_wire_disconnect */
    uint64_t (*now_ns)(void);
    bool online;
    bool backlog;   /* some line may have something to send */
    bool wrote;     /* a frame has been written since the owner last cleared this */
    uint64_t moved; /* counts packets sent and received */
    struct keel_link used, ready;
    uint32_t moves_seen;
    uint64_t seals_seen;
    uint64_t check_ns, checked_ns; /* when the period ends; the last keel_wire_check */
    uint64_t listened_ns;          /* that the bell does not show yet */
    bool drained;                  /* since that call, the transport has once had nothing to give */
    unsigned turns, looks;
};

/* For the engine's owner. The engine is live. It then owns the transport, and disconnecting closes that. */
void keel_wire_connect(struct keel_engine *engine, struct keel_transport *transport,
                       uint64_t (*now_ns)(void));
void keel_wire_disconnect(struct keel_engine *engine);

/* Sends and receives what it can, and applies nothing. */
void keel_wire_pump(struct keel_engine *engine);

/* Looks for quiet and silent lines, if that is due. Progress does so now and then; call it before a sleep
 * too. */
void keel_wire_check(struct keel_engine *engine);

/* Whether each peer has all that was sent to it, or has finished. */
bool keel_wire_delivered(struct keel_engine *engine);

/* For the engine. */
void keel_wire_init(struct keel_engine *engine);
void keel_wire_wrote(struct keel_engine *engine, int rank, bool more_follow);
bool keel_wire_find(struct keel_engine *engine, struct keel_input *input);
void keel_wire_take(struct keel_engine *engine, const struct keel_input *input);

#endif
