#include "job/net/channel.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/bits.h"
#include "base/clock.h"
#include "job/buffer.h"

enum {
    CHALLENGE_BYTES = 32,
    TAG_BYTES = crypto_aead_chacha20poly1305_ietf_ABYTES,
    SEALED_LENGTH_BYTES = sizeof(uint32_t) + TAG_BYTES,
    READ_BYTES = 256 * 1024,
    STRANGER_READ_BYTES = 256, /* until the other side has shown the key, it gets no more memory than this */
};

enum stage { WANT_CHALLENGE, WANT_LENGTH, WANT_MESSAGE };

struct direction {
    unsigned char key[crypto_aead_chacha20poly1305_ietf_KEYBYTES];
    uint64_t count;
};

struct keel_channel {
    struct ev_loop *loop;
    ev_io reader, writer;
    struct keel_channel_hooks hooks;
    struct keel_key key;
    enum keel_channel_role role;
    unsigned char challenges[2][CHALLENGE_BYTES]; /* by role */
    struct direction in, out;

    struct keel_buffer input, output;
    size_t written; /* of `output` */
    enum stage stage;
    size_t wanted_bytes;
    bool opened; /* the first message each way is empty, and only proves the key */
    bool in_hook, destroyed;
    const char *failure; /* found outside the event loop, and yet to be reported */
};

enum keel_status keel_key_make(struct keel_key *key, struct keel_error *why)
{
    if (sodium_init() < 0)
        return keel_fail(why, KEEL_ERR_SYSTEM, "libsodium cannot start");
    randombytes_buf(key->bytes, sizeof key->bytes);
    return KEEL_OK;
}

void keel_key_write(const struct keel_key *key, char text[KEEL_KEY_TEXT_BYTES])
{
    sodium_bin2hex(text, KEEL_KEY_TEXT_BYTES, key->bytes, sizeof key->bytes);
}

bool keel_key_read(struct keel_key *key, const char *text)
{
    size_t size = 0;
    return sodium_init() >= 0 &&
           !sodium_hex2bin(key->bytes, sizeof key->bytes, text, strlen(text), NULL, &size, NULL) &&
           size == sizeof key->bytes;
}

struct nonce {
    unsigned char bytes[crypto_aead_chacha20poly1305_ietf_NPUBBYTES];
};

static struct nonce next_nonce(struct direction *direction)
{
    struct nonce nonce = {0};
    const uint64_t count = htole64(direction->count++);
    memcpy(nonce.bytes, &count, sizeof count);
    return nonce;
}

static void derive(const struct keel_channel *channel, struct direction *direction,
                   enum keel_channel_role sender)
{
    unsigned char facts[1 + sizeof channel->challenges] = {(unsigned char)sender};
    memcpy(facts + 1, channel->challenges, sizeof channel->challenges);
    crypto_generichash(direction->key, sizeof direction->key, facts, sizeof facts, channel->key.bytes,
                       sizeof channel->key.bytes);
}

static void seal(struct keel_channel *channel, const void *bytes, size_t size)
{
    unsigned char *to = (unsigned char *)keel_buffer_extend(&channel->output, size + TAG_BYTES);
    if (to)
        crypto_aead_chacha20poly1305_ietf_encrypt(to, NULL, bytes, size, NULL, 0, NULL,
                                                  next_nonce(&channel->out).bytes, channel->out.key);
    else
        channel->failure = "no memory for its messages";
}

/* In place. */
static bool unseal(struct keel_channel *channel, char *bytes, size_t size)
{
    return !crypto_aead_chacha20poly1305_ietf_decrypt((unsigned char *)bytes, NULL, NULL,
                                                      (unsigned char *)bytes, size, NULL, 0,
                                                      next_nonce(&channel->in).bytes, channel->in.key);
}

int keel_channel_fd(const struct keel_channel *channel)
{
    return channel->reader.fd;
}

size_t keel_channel_queued(const struct keel_channel *channel)
{
    return channel->output.size - channel->written;
}

bool keel_channel_is_dead(const struct keel_channel *channel, uint64_t patience_ns)
{
    enum { LEAST_ATTEMPTS = 3 };
    struct tcp_info tcp;
    socklen_t bytes = sizeof tcp;
    return !getsockopt(keel_channel_fd(channel), IPPROTO_TCP, TCP_INFO, &tcp, &bytes) &&
           keel_max(tcp.tcpi_retransmits, tcp.tcpi_probes) >= LEAST_ATTEMPTS &&
           tcp.tcpi_last_ack_recv * KEEL_MS > patience_ns;
}

static void write_some(struct keel_channel *channel)
{
    while (keel_channel_queued(channel) && !channel->failure) {
        const ssize_t sent = send(keel_channel_fd(channel), channel->output.bytes + channel->written,
                                  keel_channel_queued(channel), MSG_NOSIGNAL);
        if (sent >= 0)
            channel->written += (size_t)sent;
        else if (errno == EAGAIN)
            break;
        else if (errno != EINTR)
            channel->failure = strerrordesc_np(errno);
    }
    if (channel->written >= keel_channel_queued(channel)) {
        keel_buffer_drop_front(&channel->output, channel->written);
        channel->written = 0;
    }
}

void keel_channel_send(struct keel_channel *channel, const void *bytes, size_t size)
{
    const uint32_t length = htole32((uint32_t)size);
    if (size > KEEL_CHANNEL_MAX_MESSAGE && !channel->failure)
        channel->failure = "a message is too long";
    if (!channel->failure) {
        seal(channel, &length, sizeof length);
        seal(channel, bytes, size);
        write_some(channel);
    }
    if (!ev_is_active(&channel->reader))
        return;
    if (keel_channel_queued(channel) || channel->hooks.drained)
        ev_io_start(channel->loop, &channel->writer);
    if (channel->failure)
        ev_feed_event(channel->loop, &channel->reader, EV_READ);
}

/* Acts on the bytes that the stage wanted. Returns why the channel must close, or NULL. */
static const char *take(struct keel_channel *channel, char *bytes)
{
    const size_t size = channel->wanted_bytes;
    if (channel->stage == WANT_CHALLENGE) {
        memcpy(channel->challenges[!channel->role], bytes, CHALLENGE_BYTES);
        derive(channel, &channel->out, channel->role);
        derive(channel, &channel->in, !channel->role);
        keel_channel_send(channel, "", 0);
    } else if (!unseal(channel, bytes, size)) {
        return channel->opened ? "a message was damaged or forged"
                               : "the other side does not have this job's key";
    } else if (channel->stage == WANT_LENGTH) {
        uint32_t length;
        memcpy(&length, bytes, sizeof length);
        channel->stage = WANT_MESSAGE;
        channel->wanted_bytes = (size_t)le32toh(length) + TAG_BYTES;
        return le32toh(length) > KEEL_CHANNEL_MAX_MESSAGE ? "a message is too long" : NULL;
    } else if (channel->opened) {
        channel->hooks.message(channel->hooks.context, channel, bytes, size - TAG_BYTES);
    } else {
        channel->opened = true;
        if (channel->hooks.opened)
            channel->hooks.opened(channel->hooks.context, channel);
    }
    channel->stage = WANT_LENGTH;
    channel->wanted_bytes = SEALED_LENGTH_BYTES;
    return NULL;
}

/* What the other side said before a write to it failed is still delivered. */
static const char *read_some(struct keel_channel *channel)
{
    const size_t room = channel->opened ? READ_BYTES : STRANGER_READ_BYTES;
    char *to = keel_buffer_extend(&channel->input, room);
    if (!to)
        return "no memory for its messages";
    const ssize_t got = recv(keel_channel_fd(channel), to, room, 0);
    channel->input.size -= room - (got > 0 ? (size_t)got : 0);
    if (got < 0)
        return errno == EAGAIN || errno == EINTR ? channel->failure : strerrordesc_np(errno);

    const char *cause = got ? NULL : channel->failure ? channel->failure : "the connection was closed";
    size_t used = 0;
    while (!cause && !channel->destroyed && channel->input.size - used >= channel->wanted_bytes) {
        char *bytes = channel->input.bytes + used;
        used += channel->wanted_bytes;
        cause = take(channel, bytes);
    }
    keel_buffer_drop_front(&channel->input, used);
    if (!cause && channel->failure && !channel->destroyed)
        ev_feed_event(channel->loop, &channel->reader, EV_READ);
    return cause;
}

static void stop_watching(struct keel_channel *channel)
{
    ev_io_stop(channel->loop, &channel->reader);
    ev_io_stop(channel->loop, &channel->writer);
}

static void on_ready(struct ev_loop *loop, ev_io *watcher, int events)
{
    struct keel_channel *channel = watcher->data;
    const char *cause = NULL;
    channel->in_hook = true;
    if (events & EV_WRITE)
        write_some(channel);
    if (events & EV_READ || channel->failure) {
        cause = read_some(channel);
    } else if (!keel_channel_queued(channel)) {
        ev_io_stop(loop, &channel->writer);
        if (channel->opened && channel->hooks.drained)
            channel->hooks.drained(channel->hooks.context, channel);
    }
    if (cause && !channel->destroyed) {
        channel->failure = cause;
        stop_watching(channel);
        channel->hooks.closed(channel->hooks.context, channel, cause);
    }
    channel->in_hook = false;
    if (channel->destroyed)
        keel_channel_destroy(channel);
}

struct keel_channel *keel_channel_create(struct ev_loop *loop, int fd, const struct keel_key *key,
                                         enum keel_channel_role role, struct keel_channel_hooks hooks)
{
    struct keel_channel *channel = malloc(sizeof *channel);
    if (!channel) {
        close(fd);
        return NULL;
    }
    *channel = (struct keel_channel){
        .loop = loop, .hooks = hooks, .key = *key, .role = role, .wanted_bytes = CHALLENGE_BYTES};
    fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    ev_io_init(&channel->reader, on_ready, fd, EV_READ);
    ev_io_init(&channel->writer, on_ready, fd, EV_WRITE);
    channel->reader.data = channel->writer.data = channel;
    randombytes_buf(channel->challenges[role], CHALLENGE_BYTES);
    if (!keel_buffer_append(&channel->output, channel->challenges[role], CHALLENGE_BYTES)) {
        keel_channel_destroy(channel);
        return NULL;
    }
    ev_io_start(loop, &channel->reader);
    ev_io_start(loop, &channel->writer);
    return channel;
}

void keel_channel_rehook(struct keel_channel *channel, struct keel_channel_hooks hooks)
{
    channel->hooks = hooks;
}

void keel_channel_destroy(struct keel_channel *channel)
{
    if (!channel)
        return;
    stop_watching(channel);
    channel->destroyed = true;
    if (channel->in_hook)
        return;
    close(keel_channel_fd(channel));
    keel_buffer_free(&channel->input);
    keel_buffer_free(&channel->output);
    sodium_memzero(channel, sizeof *channel);
    free(channel);
}

void keel_channel_discard(void *context, struct keel_channel *channel, const char *cause)
{
    (void)context, (void)cause;
    keel_channel_destroy(channel);
}
