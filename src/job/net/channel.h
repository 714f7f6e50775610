/* Control channels: messages between the coordinator and an agent, over a stream socket, authenticated and
 * encrypted with the job's key.
 *
 * Each side opens with a random challenge. The key of each direction is a keyed hash of both challenges and
 * the sender's role, so nothing recorded from one connection means anything on another, or sent back. Each
 * message is then sealed with ChaCha20-Poly1305 under its number, its length apart from its bytes. */
#ifndef KEEL_JOB_NET_CHANNEL_H
#define KEEL_JOB_NET_CHANNEL_H

#include <ev.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

enum {
    KEEL_KEY_BYTES = 32,
    KEEL_KEY_TEXT_BYTES = 2 * KEEL_KEY_BYTES + 1,
    KEEL_CHANNEL_MAX_MESSAGE = 64 << 20
};

struct keel_key {
    unsigned char bytes[KEEL_KEY_BYTES];
};

enum keel_status keel_key_make(struct keel_key *key, struct keel_error *why);

/* As hexadecimal text, for an agent's standard input. A key never goes on a command line. */
void keel_key_write(const struct keel_key *key, char text[KEEL_KEY_TEXT_BYTES]);
bool keel_key_read(struct keel_key *key, const char *text);

struct keel_channel;

/* They run from the event loop, never from a channel function, and may send on or destroy any channel. */
struct keel_channel_hooks {
    void *context;
    /* The other side has shown that it has the key. Comes once, before any message. May be NULL. */
    void (*opened)(void *context, struct keel_channel *channel);
    /* `bytes` is valid during the call, at any alignment. */
    void (*message)(void *context, struct keel_channel *channel, const char *bytes, size_t size);
    /* All that was queued has gone to the kernel: time for the next piece of a long transfer. May be NULL. */
    void (*drained)(void *context, struct keel_channel *channel);
    /* The last call. The owner still destroys the channel. */
    void (*closed)(void *context, struct keel_channel *channel, const char *cause);
};

enum keel_channel_role { KEEL_CHANNEL_CALLER, KEEL_CHANNEL_CALLED };

/* Owns `fd`, a stream socket that may still be connecting, even if it fails. NULL means no memory. */
struct keel_channel *keel_channel_create(struct ev_loop *loop, int fd, const struct keel_key *key,
                                         enum keel_channel_role role, struct keel_channel_hooks hooks);

/* Drops what is still queued. `channel` may be NULL. */
void keel_channel_destroy(struct keel_channel *channel);

/* A `closed` hook that destroys the channel. */
void keel_channel_discard(void *context, struct keel_channel *channel, const char *cause);

void keel_channel_rehook(struct keel_channel *channel, struct keel_channel_hooks hooks);

/* Only once it has opened. Never blocks: what the socket does not take is queued without limit, so pace long
 * transfers by keel_channel_queued. A failure shows in `closed`. */
void keel_channel_send(struct keel_channel *channel, const void *bytes, size_t size);
size_t keel_channel_queued(const struct keel_channel *channel);

/* Whether the other side's kernel has acknowledged nothing for this long, although it has been sent something
 * again and again. One whose process merely does not read is not dead. */
bool keel_channel_is_dead(const struct keel_channel *channel, uint64_t patience_ns);

int keel_channel_fd(const struct keel_channel *channel);

#endif
