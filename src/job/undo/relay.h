/* Files on a host other than the coordinator's. The relay stands in for the coordinator there: it passes on
 * what concerns shared files, and keeps the undo records of the host's own. The other end is in undo.h.
 *
 * Both ends hand out opaque messages, of at most 16 KiB, to be carried whole and IN ORDER WITH ALL OTHER
 * MESSAGES between the agent and the coordinator: a death must not overtake what was handed out before it,
 * nor an order to start a rank or to let it go on. */
#ifndef KEEL_JOB_UNDO_RELAY_H
#define KEEL_JOB_UNDO_RELAY_H

#include <ev.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

struct keel_relay;

struct keel_relay_config {
    struct ev_loop *loop;
    int ranks;           /* of the whole job */
    const char *scratch; /* a folder of this host's, for the records of its own files */
    void *context;
    void (*send)(void *context, const void *bytes, size_t size); /* for keel_undo_from_host */
};

/* Before any rank starts here. Not for --protect none. Its lease has run out until it is first renewed. */
enum keel_status keel_relay_open(const struct keel_relay_config *config, struct keel_relay **relay,
                                 struct keel_error *why);

/* Once no rank is left here. `relay` may be NULL. */
void keel_relay_close(struct keel_relay *relay);

/* The value of KEEL_ENV_FILES for this host's ranks. The pointer stays valid, but the coordinator's first
 * message may change the text. */
const char *keel_relay_address(const struct keel_relay *relay);

/* A message from the coordinator's `to_host`, at any alignment. A failure means that this host's files could
 * not be put back: start no rank, and have the job stopped with that cause. */
enum keel_status keel_relay_take(struct keel_relay *relay, const void *bytes, size_t size,
                                 struct keel_error *why);

/* When a rank and its children are dead, before it is reported as KEEL_EVENT_KILLED. Not for an exit. */
void keel_relay_rank_died(struct keel_relay *relay, int rank);

/* When this host's ranks have stopped for a checkpoint, before the last image is reported as saved. A failure
 * fails the checkpoint. */
enum keel_status keel_relay_flush(struct keel_relay *relay, struct keel_error *why);

/* A process that is about to use a file after this time, on CLOCK_BOOTTIME, dies instead. It must come before
 * the coordinator can give the host up. Count it from when this agent SENT a heartbeat that has now been
 * answered: a host that thaws finds old answers in its socket. Any thread may call this. */
void keel_relay_renew(struct keel_relay *relay, uint64_t deadline_ns);

#endif
