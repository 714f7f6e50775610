#include "job/net/heartbeat.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/bits.h"
#include "base/clock.h"
#include "job/net/listener.h"

enum { BEATS_IN_A_TIMEOUT = 10 };

#define DIAL_SECONDS 8.0

struct beat {
    uint64_t host, sent_ns;
};

/* An event loop that gets a thread once its watchers are set up. */
struct worker {
    struct ev_loop *loop;
    ev_async stop;
    pthread_t thread;
    bool running;
};

static void on_stop(struct ev_loop *loop, ev_async *watcher, int events)
{
    (void)watcher, (void)events;
    ev_break(loop, EVBREAK_ALL);
}

static void *work(void *loop)
{
    ev_run(loop, 0);
    return NULL;
}

static enum keel_status fail_to_start(int error, struct keel_error *why)
{
    return keel_fail(why, KEEL_ERR_SYSTEM, "cannot set up heartbeats: %s", strerror(error));
}

static enum keel_status worker_init(struct worker *worker, struct keel_error *why)
{
    worker->loop = ev_loop_new(EVFLAG_NOENV);
    if (!worker->loop)
        return fail_to_start(errno, why);
    ev_async_init(&worker->stop, on_stop);
    ev_async_start(worker->loop, &worker->stop);
    return KEEL_OK;
}

static enum keel_status worker_start(struct worker *worker, struct keel_error *why)
{
    sigset_t all, old;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    const int error = pthread_create(&worker->thread, NULL, work, worker->loop);
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    worker->running = !error;
    return error ? fail_to_start(error, why) : KEEL_OK;
}

static void worker_stop(struct worker *worker)
{
    if (!worker->running)
        return;
    ev_async_send(worker->loop, &worker->stop);
    pthread_join(worker->thread, NULL);
}

static void worker_fini(struct worker *worker)
{
    if (worker->loop)
        ev_loop_destroy(worker->loop);
}

struct watched {
    struct keel_channel *channel; /* a caller's, and not by the host's number */
    _Atomic uint64_t answered_ns; /* stored before the answer is sent */
    atomic_bool shunned;
};

struct keel_watch {
    struct worker worker;
    struct keel_listener *listener;
    int count, callers;
    struct watched hosts[];
};

static void on_beat(void *context, struct keel_channel *channel, const char *bytes, size_t size)
{
    struct keel_watch *watch = context;
    struct beat beat;
    if (size != sizeof beat)
        return;
    memcpy(&beat, bytes, sizeof beat);
    if (beat.host >= (uint64_t)watch->count || atomic_load(&watch->hosts[beat.host].shunned))
        return;
    atomic_store(&watch->hosts[beat.host].answered_ns, keel_now_ns());
    keel_channel_send(channel, &beat, sizeof beat);
}

/* The silence that follows says it all. */
static void on_closed(void *context, struct keel_channel *channel, const char *cause)
{
    (void)context, (void)channel, (void)cause;
}

/* An agent may open several connections, to different addresses, and use one. Only that one is kept. */
static void on_first_beat(void *context, struct keel_channel *channel, const char *bytes, size_t size)
{
    struct keel_watch *watch = context;
    if (watch->callers == watch->count) {
        keel_channel_destroy(channel);
        return;
    }
    watch->hosts[watch->callers++].channel = channel;
    keel_channel_rehook(
        channel, (struct keel_channel_hooks){.context = watch, .message = on_beat, .closed = on_closed});
    on_beat(watch, channel, bytes, size);
}

static void on_caller(void *context, struct keel_channel *channel)
{
    keel_channel_rehook(channel, (struct keel_channel_hooks){.context = context,
                                                             .message = on_first_beat,
                                                             .closed = keel_channel_discard});
}

enum keel_status keel_watch_create(const struct keel_key *key, const char *interface, int hosts,
                                   struct keel_watch **made, struct keel_error *why)
{
    struct keel_watch *watch = calloc(1, sizeof *watch + (size_t)hosts * sizeof *watch->hosts);
    if (!watch)
        return fail_to_start(ENOMEM, why);
    watch->count = hosts;
    enum keel_status status = worker_init(&watch->worker, why);
    if (!status)
        status =
            keel_listener_create(watch->worker.loop, key, interface, on_caller, watch, &watch->listener, why);
    if (!status)
        status = worker_start(&watch->worker, why);
    if (status)
        keel_watch_destroy(watch);
    else
        *made = watch;
    return status;
}

void keel_watch_destroy(struct keel_watch *watch)
{
    if (!watch)
        return;
    worker_stop(&watch->worker);
    for (int caller = 0; caller < watch->callers; caller++)
        keel_channel_destroy(watch->hosts[caller].channel);
    keel_listener_destroy(watch->listener);
    worker_fini(&watch->worker);
    free(watch);
}

const char *keel_watch_contact(const struct keel_watch *watch)
{
    return keel_listener_contact(watch->listener);
}

void keel_watch_begin(struct keel_watch *watch, int host)
{
    uint64_t never = 0;
    atomic_compare_exchange_strong(&watch->hosts[host].answered_ns, &never, keel_now_ns());
}

void keel_watch_shun(struct keel_watch *watch, int host)
{
    atomic_store(&watch->hosts[host].shunned, true);
}

uint64_t keel_watch_silence_ns(const struct keel_watch *watch, int host)
{
    const uint64_t answered_ns = atomic_load(&watch->hosts[host].answered_ns);
    return keel_now_ns() - answered_ns;
}

struct keel_lease {
    struct worker worker;
    struct keel_lease_config config;
    struct keel_channel *channel;
    ev_timer beat, ending;
    timer_t fuse;
    bool has_fuse;
};

/* Unlike the monotonic clock, this one counts the time for which a host was asleep. */
static uint64_t boot_time_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return keel_timespec_ns(now);
}

static void renew(struct keel_lease *lease, uint64_t from_ns)
{
    const uint64_t eighth_ns = lease->config.timeout_ns / 8, deadline_ns = from_ns + 7 * eighth_ns;
    timer_settime(lease->fuse, TIMER_ABSTIME, &(struct itimerspec){.it_value = keel_ns_timespec(deadline_ns)},
                  NULL);
    lease->config.renewed(lease->config.context, deadline_ns);
    const uint64_t ending_ns = deadline_ns - eighth_ns, now_ns = boot_time_ns();
    ev_now_update(lease->worker.loop);
    ev_timer_stop(lease->worker.loop, &lease->ending);
    ev_timer_set(&lease->ending, (double)(ending_ns - keel_min(ending_ns, now_ns)) / KEEL_SECOND, 0);
    ev_timer_start(lease->worker.loop, &lease->ending);
}

static void on_answer(void *context, struct keel_channel *channel, const char *bytes, size_t size)
{
    (void)channel;
    struct beat beat;
    if (size != sizeof beat)
        return;
    memcpy(&beat, bytes, sizeof beat);
    renew(context, beat.sent_ns);
}

static void on_time_to_beat(struct ev_loop *loop, ev_timer *watcher, int events)
{
    (void)loop, (void)events;
    struct keel_lease *lease = KEEL_CONTAINER_OF(watcher, struct keel_lease, beat);
    const struct beat beat = {.host = (uint64_t)lease->config.host, .sent_ns = boot_time_ns()};
    keel_channel_send(lease->channel, &beat, sizeof beat);
}

static void on_ending(struct ev_loop *loop, ev_timer *watcher, int events)
{
    (void)loop, (void)events;
    const struct keel_lease *lease = KEEL_CONTAINER_OF(watcher, struct keel_lease, ending);
    lease->config.ending(lease->config.context);
}

static enum keel_status take_lease(struct keel_lease *lease, struct keel_error *why)
{
    const struct keel_lease_config *config = &lease->config;
    struct sigevent death = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    const enum keel_status status =
        keel_dial(lease->worker.loop, config->contact, config->key, DIAL_SECONDS, &lease->channel, why);
    if (status)
        return status;
    keel_channel_rehook(lease->channel, (struct keel_channel_hooks){
                                            .context = lease, .message = on_answer, .closed = on_closed});
    lease->has_fuse = !timer_create(CLOCK_BOOTTIME, &death, &lease->fuse);
    if (!lease->has_fuse)
        return fail_to_start(errno, why);
    ev_init(&lease->ending, on_ending);
    ev_timer_init(&lease->beat, on_time_to_beat, 0,
                  (double)config->timeout_ns / KEEL_SECOND / BEATS_IN_A_TIMEOUT);
    ev_timer_start(lease->worker.loop, &lease->beat);
    /* The coordinator begins to count later than this. */
    renew(lease, boot_time_ns());
    return worker_start(&lease->worker, why);
}

enum keel_status keel_lease_create(const struct keel_lease_config *config, struct keel_lease **made,
                                   struct keel_error *why)
{
    struct keel_lease *lease = calloc(1, sizeof *lease);
    if (!lease)
        return fail_to_start(ENOMEM, why);
    lease->config = *config;
    enum keel_status status = worker_init(&lease->worker, why);
    if (!status)
        status = take_lease(lease, why);
    if (status)
        keel_lease_destroy(lease);
    else
        *made = lease;
    return status;
}

void keel_lease_destroy(struct keel_lease *lease)
{
    if (!lease)
        return;
    worker_stop(&lease->worker);
    if (lease->has_fuse)
        timer_delete(lease->fuse);
    keel_channel_destroy(lease->channel);
    worker_fini(&lease->worker);
    free(lease);
}
