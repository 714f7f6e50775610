/* An outpost from its call to the coordinator to its end. */
#include "job/outpost/outpost.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "job/hosts/identity.h"
#include "job/net/listener.h"
#include "job/outpost/internal.h"

#define DIAL_SECONDS 8.0
#define USAGE_SECONDS ((double)KEEL_USAGE_INTERVAL_NS / KEEL_SECOND)
enum { MOST_BACKLOG_BYTES = 1 << 20 };

/* A batch system may send the last two to every process. They are meant for the ranks. */
static const int taken_signals[] = {SIGTERM, SIGHUP, SIGINT, SIGUSR1, SIGUSR2};

static void leave(struct keel_outpost *outpost, const char *cause)
{
    if (!outpost->leaving)
        outpost->leaving = cause;
}

static void on_note(void *context, struct keel_note note, struct keel_reader *body)
{
    struct keel_outpost *outpost = context;
    if (outpost->leaving)
        return;
    if (note.kind == KEEL_NOTE_FINISH) {
        outpost->patient = note.number;
        leave(outpost, "the job has no more use for it");
    } else if (note.kind == KEEL_NOTE_SETUP) {
        keel_outpost_set_up(outpost, body);
    } else if (outpost->agent) {
        keel_outpost_hear(outpost, note, body);
    }
}

static void on_broken(void *context, const char *cause)
{
    leave(context, cause);
}

static void on_lease_ending(struct ev_loop *loop, ev_async *watcher, int events)
{
    (void)loop, (void)events;
    leave(watcher->data, "its heartbeats got no answer");
}

static void on_signal(struct ev_loop *loop, ev_signal *watcher, int events)
{
    (void)loop, (void)events;
    if (watcher->signum != SIGUSR1 && watcher->signum != SIGUSR2)
        leave(watcher->data, "its agent was told to end by a signal");
}

static void on_usage_due(struct ev_loop *loop, ev_timer *watcher, int events)
{
    (void)loop, (void)events;
    struct keel_outpost *outpost = watcher->data;
    if (!outpost->lease || !outpost->courier.channel)
        return;
    /* A firewall may forget one connection and keep the heartbeats'. */
    if (keel_channel_is_dead(outpost->courier.channel, 2 * outpost->setup.timeout_ns)) {
        keel_courier_close(&outpost->courier);
        leave(outpost, "its connection carries nothing");
    } else {
        keel_outpost_tell_usage(outpost);
    }
}

static void pace_output(struct keel_outpost *outpost)
{
    const bool paused =
        outpost->output_paused || keel_courier_backlog(&outpost->courier) > MOST_BACKLOG_BYTES;
    if (outpost->agent)
        keel_agent_obey(outpost->agent,
                        (struct keel_order){.kind = KEEL_ORDER_PAUSE_OUTPUT, .value = paused});
}

/* Closing a socket with something unread would reset it, and might take the last notes with it. */
static void say_goodbye(struct keel_outpost *outpost, ev_timer *waker)
{
    keel_courier_send_text(&outpost->courier, (struct keel_note){.kind = KEEL_NOTE_GOODBYE},
                           outpost->leaving);
    ev_now_update(outpost->loop);
    ev_timer_stop(outpost->loop, waker);
    ev_timer_set(waker, (double)outpost->setup.timeout_ns / KEEL_SECOND, 0);
    ev_timer_start(outpost->loop, waker);
    while (outpost->courier.channel && ev_is_active(waker))
        ev_run(outpost->loop, EVRUN_ONCE);
    keel_courier_close(&outpost->courier);
}

static void serve(struct keel_outpost *outpost, struct keel_channel *channel)
{
    ev_signal signals[KEEL_COUNT_OF(taken_signals)];
    ev_timer usage;
    keel_handle_stream_signals(SIG_IGN);
    for (size_t i = 0; i < KEEL_COUNT_OF(signals); i++) {
        ev_signal_init(&signals[i], on_signal, taken_signals[i]);
        signals[i].data = outpost;
        ev_signal_start(outpost->loop, &signals[i]);
    }
    /* The launcher's mask is inherited, and would hide the ranks' ends. */
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    ev_timer_init(&usage, on_usage_due, USAGE_SECONDS, USAGE_SECONDS);
    ev_async_init(&outpost->lease_ending, on_lease_ending);
    usage.data = outpost->lease_ending.data = outpost;
    ev_timer_start(outpost->loop, &usage);
    ev_async_start(outpost->loop, &outpost->lease_ending);

    keel_channel_interface(channel, outpost->interface);
    keel_courier_open(&outpost->courier, channel,
                      (struct keel_courier_hooks){.context = outpost, .note = on_note, .broken = on_broken});
    keel_courier_send(&outpost->courier,
                      (struct keel_note){.kind = KEEL_NOTE_HELLO, .number = (uint64_t)outpost->host}, NULL,
                      0);
    while (!outpost->leaving) {
        pace_output(outpost);
        ev_run(outpost->loop, EVRUN_ONCE);
    }
    keel_outpost_take_down(outpost);
    say_goodbye(outpost, &usage);
    keel_lease_destroy(outpost->lease);
    keel_relay_close(outpost->relay);
    for (size_t i = 0; i < KEEL_COUNT_OF(signals); i++)
        ev_signal_stop(outpost->loop, &signals[i]);
}

static enum keel_status check_build(const char *wanted, struct keel_error *why)
{
    char own[KEEL_BUILD_NAME_BYTES];
    const enum keel_status status = keel_build_name(own, why);
    if (status || !strcmp(own, wanted))
        return status;
    return keel_fail(why, KEEL_ERR_UNSUPPORTED,
                     "another version of Keel is installed there, %s and not %s; every host needs the same",
                     own, wanted);
}

static enum keel_status read_key(struct keel_key *key, struct keel_error *why)
{
    char text[KEEL_KEY_TEXT_BYTES] = "";
    size_t size = 0;
    for (ssize_t got;
         size < sizeof text - 1 && (got = read(STDIN_FILENO, text + size, sizeof text - 1 - size)) > 0;)
        size += (size_t)got;
    const bool found = keel_key_read(key, text);
    explicit_bzero(text, sizeof text);
    return found ? KEEL_OK
                 : keel_fail(why, KEEL_ERR_ARGUMENT,
                             "the job's key did not arrive; the launcher must pass standard input on");
}

enum keel_status keel_outpost_run(const char *build, const char *contact, int host, struct keel_error *why)
{
    struct keel_outpost outpost = {.host = host, .spill_fd = -1, .inlet = {.read_end = -1, .write_end = -1}};
    struct keel_channel *channel;
    enum keel_status status = check_build(build, why);
    if (!status)
        status = read_key(&outpost.key, why);
    if (status)
        return status;
    outpost.loop = ev_loop_new(EVFLAG_NOENV);
    if (!outpost.loop)
        return keel_fail(why, KEEL_ERR_SYSTEM, "cannot make an event loop: %s", strerror(errno));
    status = keel_dial(outpost.loop, contact, &outpost.key, DIAL_SECONDS, &channel, why);
    if (!status)
        serve(&outpost, channel);
    ev_loop_destroy(outpost.loop);
    return status;
}
