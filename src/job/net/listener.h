/* How agents and their coordinator find each other: it listens on a TCP port, and they call. */
#ifndef KEEL_JOB_NET_LISTENER_H
#define KEEL_JOB_NET_LISTENER_H

#include <net/if.h>

#include "job/net/channel.h"

struct keel_listener;

/* The callee now owns the channel, which has opened, and gives it hooks with keel_channel_rehook. */
typedef void keel_caller_fn(void *context, struct keel_channel *channel);

/* Listens on a port of the kernel's choice: on the network device `interface`, or on all if that is NULL.
 * Callers without the key never reach `on_caller`; few are kept at a time, and none for long. */
enum keel_status keel_listener_create(struct ev_loop *loop, const struct keel_key *key, const char *interface,
                                      keel_caller_fn *on_caller, void *context,
                                      struct keel_listener **listener, struct keel_error *why);
void keel_listener_destroy(struct keel_listener *listener); /* may be NULL */

/* The port and this host's IPv4 addresses, as one word that needs no quoting: "PORT,ADDRESS,ADDRESS". */
const char *keel_listener_contact(const struct keel_listener *listener);

/* Calls the addresses of a contact until one shows the key: first those on this host's own networks, then
 * the others, then loopback. It runs the event loop meanwhile. The channel comes with no hooks, so give it
 * some before running the loop again; the callee must not speak first. */
enum keel_status keel_dial(struct ev_loop *loop, const char *contact, const struct keel_key *key,
                           double timeout_seconds, struct keel_channel **channel, struct keel_error *why);

/* The network device that the channel's own end is on, or "" if that cannot be told. */
void keel_channel_interface(const struct keel_channel *channel, char name[IF_NAMESIZE]);

#endif
