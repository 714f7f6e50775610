/* Finds out when the ranks' use of files has come to rule out a replay, so that the cover reflects it and a
 * checkpoint ends it. Ranks read files without a word, so it takes looking. */
#include "base/clock.h"
#include "job/coordinator/coordinator.h"

#define BUSY_PAUSE_NS (20 * KEEL_MS)  /* between looks, once a file has been changed */
#define IDLE_PAUSE_NS (500 * KEEL_MS) /* before that, only a rank that could not ask can have news */

static void look_again(struct keel_coordinator *job, uint64_t pause_ns)
{
    job->exposure.timer.repeat = (double)pause_ns / KEEL_SECOND;
    ev_timer_again(job->loop, &job->exposure.timer);
}

void keel_exposure_look(struct keel_coordinator *job)
{
    const struct keel_recovery *recovery = &job->recovery;
    if (recovery->phase != KEEL_JOB_RUNNING || !recovery->counting || !keel_recovery_is_covered(recovery))
        return;
    struct keel_error why;
    const uint64_t began_ns = keel_now_ns();
    if (keel_undo_exposed(job->undo, &why))
        keel_steps_submit(job, (struct keel_event){.kind = KEEL_EVENT_EXPOSED,
                                                   .since_ns = job->exposure.clear_ns - job->began_ns,
                                                   .text = why.text});
    job->exposure.clear_ns = began_ns;
    job->exposure.cost_ns = keel_now_ns() - began_ns;
}

static void on_timer(struct ev_loop *loop, ev_timer *watcher, int events)
{
    (void)loop, (void)events;
    struct keel_coordinator *job = watcher->data;
    job->exposure.cost_ns = 0;
    keel_exposure_look(job);
    job->exposure.busy = keel_undo_has_changes(job->undo);
    look_again(job, job->exposure.busy
                        ? keel_max(BUSY_PAUSE_NS, KEEL_UNDO_SEARCH_SHARE * job->exposure.cost_ns)
                        : IDLE_PAUSE_NS);
}

void keel_exposure_note_changes(struct keel_coordinator *job)
{
    if (!ev_is_active(&job->exposure.timer) || job->exposure.busy || !keel_undo_has_changes(job->undo))
        return;
    job->exposure.busy = true;
    job->exposure.clear_ns = keel_now_ns();
    look_again(job, BUSY_PAUSE_NS);
}

void keel_exposure_begin(struct keel_coordinator *job)
{
    ev_init(&job->exposure.timer, on_timer);
    job->exposure.timer.data = job;
    job->exposure.clear_ns = keel_now_ns();
    if (job->settings.protection == KEEL_PROTECT_REPLAY)
        look_again(job, IDLE_PAUSE_NS);
}
