/* Heartbeats, and the leases that follow from them. Each side has a thread and a connection for these alone,
 * so that no long write or transfer delays them.
 *
 * An agent sends the time, and the coordinator sends it back. The agent may then live until seven eighths of
 * the timeout after that time, when the kernel kills it, stopped or not, and its ranks with it. The
 * coordinator gives a host up a whole timeout after it last answered it. So the two need no common clock. */
#ifndef KEEL_JOB_NET_HEARTBEAT_H
#define KEEL_JOB_NET_HEARTBEAT_H

#include <stdint.h>

#include "job/net/channel.h"

/* The coordinator's side, for hosts numbered from 0. */

struct keel_watch;

enum keel_status keel_watch_create(const struct keel_key *key, const char *interface, int hosts,
                                   struct keel_watch **watch, struct keel_error *why);
void keel_watch_destroy(struct keel_watch *watch); /* may be NULL */

const char *keel_watch_contact(const struct keel_watch *watch);

/* The host has taken its lease: count its silence from now. */
void keel_watch_begin(struct keel_watch *watch, int host);

/* Answers the host no more, so that its lease runs out. */
void keel_watch_shun(struct keel_watch *watch, int host);

uint64_t keel_watch_silence_ns(const struct keel_watch *watch, int host);

/* The agent's side. */

struct keel_lease;

struct keel_lease_config {
    const char *contact;
    const struct keel_key *key;
    int host;
    uint64_t timeout_ns;
    /* These two run on the lease's thread. */
    void *context;
    void (*renewed)(void *context, uint64_t deadline_ns); /* on CLOCK_BOOTTIME */
    void (*ending)(void *context); /* an eighth of the timeout is left, for ending in good order */
};

/* Blocks while it calls the coordinator. */
enum keel_status keel_lease_create(const struct keel_lease_config *config, struct keel_lease **lease,
                                   struct keel_error *why);

/* Only once the ranks are dead. `lease` may be NULL. */
void keel_lease_destroy(struct keel_lease *lease);

#endif
