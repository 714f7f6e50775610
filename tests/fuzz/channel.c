/* The encrypted stream that carries notes. A part whose first byte is even is sent as a message by a peer
 * that has the key; any other is put into the stream as it is. Only the former may arrive, whole and in
 * order. */
#include <sys/socket.h>
#include <unistd.h>

#include "fuzz.h"
#include "job/net/channel.h"

enum { TURNS = 4 };

struct end {
    struct keel_channel *channel;
    bool opened, closed;
    struct keel_buffer received;
};

static void on_opened(void *context, struct keel_channel *channel)
{
    ((struct end *)context)->opened = true;
}

static void on_message(void *context, struct keel_channel *channel, const char *bytes, size_t size)
{
    keel_buffer_put_bytes(&((struct end *)context)->received, bytes, size);
}

static void on_closed(void *context, struct keel_channel *channel, const char *cause)
{
    REQUIRE(*cause);
    ((struct end *)context)->closed = true;
}

static void settle(void)
{
    for (int turn = 0; turn < TURNS; turn++)
        ev_run(EV_DEFAULT, EVRUN_NOWAIT);
}

bool fuzz_one(const char *bytes, size_t size)
{
    struct keel_reader input = {.bytes = bytes, .size = size};
    struct keel_buffer sent = {0};
    struct end ends[2] = {0};
    struct keel_key key;
    int fds[2];
    REQUIRE(!keel_key_make(&key, NULL) && !socketpair(AF_UNIX, SOCK_STREAM, 0, fds));
    for (int i = 0; i < 2; i++)
        ends[i].channel = keel_channel_create(
            EV_DEFAULT, fds[i], &key, i,
            (struct keel_channel_hooks){
                .context = &ends[i], .opened = on_opened, .message = on_message, .closed = on_closed});
    for (struct fuzz_part part = {0}; fuzz_next_part(&input, &part); settle()) {
        if (part.size && *part.bytes % 2) {
            send(fds[0], part.bytes, part.size, MSG_NOSIGNAL);
        } else if (ends[0].opened && !ends[0].closed) {
            keel_channel_send(ends[0].channel, part.bytes, part.size);
            keel_buffer_put_bytes(&sent, part.bytes, part.size);
        }
    }
    const struct keel_buffer *received = &ends[1].received;
    REQUIRE(received->size <= sent.size &&
            (!received->size || !memcmp(received->bytes, sent.bytes, received->size)));
    const bool all_arrived = sent.size && received->size == sent.size && !ends[1].closed;
    for (int i = 0; i < 2; i++) {
        keel_channel_destroy(ends[i].channel);
        keel_buffer_free(&ends[i].received);
    }
    keel_buffer_free(&sent);
    return all_arrived;
}

void fuzz_make_seeds(void)
{
    struct keel_buffer seed = {0};
    for (size_t size = 0; size < 9; size += 3)
        fuzz_put_part(&seed, "bytes to send", size, NULL, 0);
    fuzz_seed(&seed);
}
