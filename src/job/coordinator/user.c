/* What the user does to a job from outside: signals, and the kills of a drill. */
#include <signal.h>

#include "base/clock.h"
#include "job/coordinator/coordinator.h"
#include "job/units.h"

/* How soon to try again to kill a rank that is between two processes. */
#define RETRY_DRILL_NS KEEL_MS

static const int taken_signals[KEEL_TAKEN_SIGNALS] = {SIGINT,  SIGTERM, SIGHUP,  SIGQUIT,
                                                      SIGUSR1, SIGUSR2, SIGTSTP, SIGALRM};

static void on_signal(struct ev_loop *loop, ev_signal *watcher, int events)
{
    (void)loop, (void)events;
    struct keel_coordinator *job = watcher->data;
    const int number = watcher->signum;
    if (number == SIGUSR1 || number == SIGUSR2) {
        keel_give_order(job, KEEL_ORDER_SIGNAL, KEEL_ALL_RANKS, (uint64_t)number);
    } else if (number == SIGTSTP && job->fleet) {
        keel_console_say(&job->console, "a job on several hosts cannot be paused, as they would give it up; "
                                        "use keel suspend");
    } else if (number == SIGTSTP) {
        keel_give_order(job, KEEL_ORDER_SIGNAL, KEEL_ALL_RANKS, SIGSTOP);
        raise(SIGSTOP);
        keel_give_order(job, KEEL_ORDER_SIGNAL, KEEL_ALL_RANKS, SIGCONT);
    } else if (!job->begun) {
        job->early_signal = number;
    } else {
        const bool evicted = number == SIGTERM && job->store && keel_store_info(job->store)->named;
        keel_steps_submit(job,
                          (struct keel_event){.kind = evicted ? KEEL_EVENT_EVICTED : KEEL_EVENT_INTERRUPTED,
                                              .signal = number});
    }
}

static void on_drill(struct ev_loop *loop, ev_timer *watcher, int events)
{
    (void)events;
    struct keel_coordinator *job = watcher->data;
    const uint64_t now_ns = keel_now_ns() - job->began_ns;
    uint64_t next_ns = KEEL_NEVER;
    for (size_t i = 0; i < job->settings.drill_count; i++) {
        struct keel_drill *drill = &job->settings.drills[i];
        if (drill->at_ns <= now_ns && job->begun && job->recovery.phase == KEEL_JOB_RUNNING &&
            job->crew->kill(job, drill->rank))
            drill->at_ns = KEEL_NEVER;
        next_ns = keel_min(next_ns, keel_max(drill->at_ns, now_ns + RETRY_DRILL_NS));
    }
    if (next_ns != KEEL_NEVER) {
        ev_timer_set(watcher, (double)(next_ns - now_ns) / KEEL_SECOND, 0);
        ev_timer_start(loop, watcher);
    }
}

void keel_user_listen(struct keel_coordinator *job)
{
    keel_handle_stream_signals(SIG_IGN);
    for (int i = 0; i < KEEL_TAKEN_SIGNALS; i++) {
        struct sigaction old;
        ev_signal_init(&job->signals[i], on_signal, taken_signals[i]);
        job->signals[i].data = job;
        /* A batch system's SIGTERM to every process is to be seen before the deaths that it causes. */
        ev_set_priority(&job->signals[i], EV_MAXPRI);
        const bool nohup =
            taken_signals[i] == SIGHUP && !sigaction(SIGHUP, NULL, &old) && old.sa_handler == SIG_IGN;
        if (!nohup)
            ev_signal_start(job->loop, &job->signals[i]);
    }
    /* The caller's mask is inherited, and would hide the user's signals and the ranks' ends. */
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    ev_timer_init(&job->drill_timer, on_drill, 0, 0);
    job->drill_timer.data = job;
    ev_timer_start(job->loop, &job->drill_timer);
}

void keel_user_close(struct keel_coordinator *job)
{
    /* Only a wait for a slow reader is to be cut short; closing the store is not. */
    const bool waits = keel_console_is_waiting(&job->console);
    for (int i = 0; i < KEEL_TAKEN_SIGNALS; i++) {
        const bool taken = ev_is_active(&job->signals[i]);
        sigset_t one;
        sigemptyset(&one);
        sigaddset(&one, taken_signals[i]);
        if (taken && !waits)
            sigprocmask(SIG_BLOCK, &one, NULL);
        ev_signal_stop(job->loop, &job->signals[i]);
    }
    ev_timer_stop(job->loop, &job->drill_timer);
    for (size_t i = 0; i < job->settings.drill_count && job->any_started; i++) {
        const struct keel_drill *drill = &job->settings.drills[i];
        if (drill->at_ns != KEEL_NEVER)
            keel_console_say(&job->console, "the job ended before the kill of rank %d at %s", drill->rank,
                             keel_time_phrase(drill->at_ns).text);
    }
}
