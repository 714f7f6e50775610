/* Control channels, on loopback and on socket pairs. */
#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "job/buffer.h"
#include "job/net/listener.h"
#include "unit.h"

struct side {
    struct keel_channel *channel;
    struct keel_buffer heard;
    int opened, messages;
    const char *cause;
};

static struct keel_key key;

static void on_opened(void *context, struct keel_channel *channel)
{
    (void)channel;
    ((struct side *)context)->opened++;
}

static void on_message(void *context, struct keel_channel *channel, const char *bytes, size_t size)
{
    (void)channel;
    keel_buffer_append(&((struct side *)context)->heard, bytes, size);
    ((struct side *)context)->messages++;
}

static void on_closed(void *context, struct keel_channel *channel, const char *cause)
{
    struct side *side = context;
    keel_channel_destroy(channel);
    side->channel = NULL;
    side->cause = cause;
}

static struct keel_channel_hooks hooks_of(struct side *side)
{
    return (struct keel_channel_hooks){
        .context = side, .opened = on_opened, .message = on_message, .closed = on_closed};
}

static void on_caller(void *context, struct keel_channel *channel)
{
    struct side *side = context;
    side->channel = channel;
    side->opened++;
    keel_channel_rehook(channel, hooks_of(side));
}

static int connect_as_stranger(const char *contact, const char *words)
{
    const struct sockaddr_in address = {.sin_family = AF_INET,
                                        .sin_port = htons((uint16_t)strtoul(contact, NULL, 10)),
                                        .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    const int fd = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(connect(fd, (const struct sockaddr *)&address, sizeof address), 0);
    assert_int_equal(write(fd, words, strlen(words)), strlen(words));
    return fd;
}

static void only_a_caller_with_the_key_gets_through(void **state)
{
    (void)state;
    enum { LONG_BYTES = 8 << 20 };
    struct side called = {0}, caller = {0};
    struct keel_listener *listener;
    struct keel_key other;
    struct keel_error why;
    char text[KEEL_KEY_TEXT_BYTES], interface[IF_NAMESIZE];
    assert_int_equal(keel_listener_create(EV_DEFAULT, &key, "lo", on_caller, &called, &listener, &why),
                     KEEL_OK);
    const char *contact = keel_listener_contact(listener);
    const int silent = connect_as_stranger(contact, "");
    const int noisy = connect_as_stranger(
        contact, "GET / HTTP/1.1\r\nHost: somewhere.example\r\nAccept: anything at all\r\n\r\n");

    keel_key_make(&other, &why);
    assert_int_equal(keel_dial(EV_DEFAULT, contact, &other, 60, &caller.channel, &why), KEEL_ERR_SYSTEM);
    assert_int_equal(called.opened, 0);

    keel_key_write(&key, text);
    assert_true(keel_key_read(&other, text));
    assert_int_equal(keel_dial(EV_DEFAULT, contact, &other, 60, &caller.channel, &why), KEEL_OK);
    keel_channel_rehook(caller.channel, hooks_of(&caller));
    keel_channel_interface(caller.channel, interface);
    assert_string_equal(interface, "lo");

    char *bytes = malloc(LONG_BYTES);
    uint64_t seed = 0;
    for (size_t i = 0; i < LONG_BYTES; i++)
        bytes[i] = (char)draw(&seed, 256);
    keel_channel_send(caller.channel, bytes, 5);
    keel_channel_send(caller.channel, bytes, 0);
    keel_channel_send(caller.channel, bytes + 5, LONG_BYTES - 5);
    while (called.messages < 3 && !called.cause)
        ev_run(EV_DEFAULT, EVRUN_ONCE);
    assert_true(called.heard.size == LONG_BYTES && !memcmp(called.heard.bytes, bytes, LONG_BYTES));

    keel_channel_destroy(caller.channel);
    while (!called.cause)
        ev_run(EV_DEFAULT, EVRUN_ONCE);
    assert_int_equal(called.opened, 1);
    keel_listener_destroy(listener);
    keel_buffer_free(&called.heard);
    free(bytes);
    close(silent);
    close(noisy);
}

/* Moves what has been written to one socket into another, and returns how much. */
static size_t relay(int from, int to, char *bytes, size_t room)
{
    const ssize_t got = recv(from, bytes, room, MSG_DONTWAIT);
    if (got > 0)
        assert_int_equal(write(to, bytes, (size_t)got), got);
    return got > 0 ? (size_t)got : 0;
}

static void the_wire_shows_nothing_and_takes_no_repeat(void **state)
{
    (void)state;
    struct side called = {0}, caller = {0};
    int near[2], far[2];
    char bytes[256];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, near), 0);
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, far), 0);
    caller.channel = keel_channel_create(EV_DEFAULT, near[0], &key, KEEL_CHANNEL_CALLER, hooks_of(&caller));
    called.channel = keel_channel_create(EV_DEFAULT, far[0], &key, KEEL_CHANNEL_CALLED, hooks_of(&called));
    while (!called.opened || !caller.opened) {
        ev_run(EV_DEFAULT, EVRUN_NOWAIT);
        relay(near[1], far[1], bytes, sizeof bytes);
        relay(far[1], near[1], bytes, sizeof bytes);
    }
    keel_channel_send(caller.channel, "a secret", 8);
    const size_t size = relay(near[1], far[1], bytes, sizeof bytes);
    assert_null(memmem(bytes, size, "secret", 6));
    assert_int_equal(write(far[1], bytes, size), size);
    while (!called.cause)
        ev_run(EV_DEFAULT, EVRUN_ONCE);
    assert_int_equal(called.messages, 1);
    assert_string_equal(called.cause, "a message was damaged or forged");
    keel_channel_destroy(caller.channel);
    keel_buffer_free(&called.heard);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(only_a_caller_with_the_key_gets_through),
                                       cmocka_unit_test(the_wire_shows_nothing_and_takes_no_repeat)};
    return keel_key_make(&key, NULL) || cmocka_run_group_tests(tests, NULL, NULL);
}
