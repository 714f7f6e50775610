/* Drives the recovery protocol: events to it, one at a time, and its actions to whoever does them. */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "job/coordinator/coordinator.h"
#include "job/memory.h"

struct pending_event {
    struct keel_event event;
    char text[KEEL_ERROR_TEXT_BYTES];
};

static void perform(struct keel_coordinator *job, const struct keel_action *action)
{
    keel_news_action(job, action);
    keel_progress_action(job, action);
    switch (action->kind) {
    case KEEL_ACTION_START:
        keel_restart_all(job, action);
        break;
    case KEEL_ACTION_REPLAY:
        keel_restart_rank(job, action->rank);
        break;
    case KEEL_ACTION_SIGNAL:
        keel_give_order(job, KEEL_ORDER_SIGNAL, KEEL_ALL_RANKS, (uint64_t)action->signal);
        break;
    case KEEL_ACTION_KILL:
        keel_give_order(job, KEEL_ORDER_KILL, KEEL_ALL_RANKS, 0);
        break;
    case KEEL_ACTION_RELEASE:
        keel_give_order(job, KEEL_ORDER_RELEASE, KEEL_ALL_RANKS, 0);
        break;
    case KEEL_ACTION_STOP:
        keel_give_order(job, KEEL_ORDER_STOP, KEEL_ALL_RANKS, 0);
        break;
    case KEEL_ACTION_SAVE:
        keel_checkpoint_save(job);
        break;
    case KEEL_ACTION_COMMIT:
        keel_checkpoint_commit(job);
        break;
    case KEEL_ACTION_TRIM:
        keel_checkpoint_trim(job, action);
        break;
    case KEEL_ACTION_ABANDON:
        keel_checkpoint_abandon(job, action);
        break;
    case KEEL_ACTION_GO_ON:
        keel_give_order(job, KEEL_ORDER_GO_ON, KEEL_ALL_RANKS, 0);
        break;
    case KEEL_ACTION_READ_LOGS:
        if (job->recovery.logging)
            keel_give_order(job, KEEL_ORDER_READ_LOGS, KEEL_ALL_RANKS, 0);
        break;
    case KEEL_ACTION_ARM:
        keel_give_order(job, KEEL_ORDER_ARM, action->rank, action->bytes);
        break;
    case KEEL_ACTION_SPILL:
        keel_give_order(job, KEEL_ORDER_SPILL, action->rank, 0);
        break;
    case KEEL_ACTION_END_LOGGING:
        keel_give_order(job, KEEL_ORDER_SET_LOGGING, KEEL_ALL_RANKS, false);
        break;
    default:
        break;
    }
}

static void step(struct keel_coordinator *job, struct keel_event event)
{
    const struct keel_recovery *recovery = &job->recovery;
    struct keel_actions actions;
    struct keel_error why;
    if (event.kind == KEEL_EVENT_KILLED && recovery->phase == KEEL_JOB_RUNNING && recovery->covered &&
        !keel_undo_may_replay(job->undo, event.rank, &why))
        event.text = why.text;
    if (event.kind == KEEL_EVENT_CAUGHT_UP && job->undo && recovery->phase == KEEL_JOB_RUNNING)
        keel_undo_caught_up(job->undo, event.rank);
    keel_deadlock_hear(job, &event);
    event.now_ns = keel_now_ns() - job->began_ns;
    keel_recovery_step(&job->recovery, &event, &actions);
    for (int i = 0; i < actions.count; i++)
        perform(job, &actions.items[i]);
}

static void put_off(struct keel_coordinator *job, struct keel_event event)
{
    struct pending_event pending = {.event = event};
    snprintf(pending.text, sizeof pending.text, "%s", event.text ? event.text : "");
    /* The protocol cannot do without an event. */
    memcpy(keel_needed(keel_buffer_extend(&job->pending, sizeof pending)), &pending, sizeof pending);
}

void keel_steps_submit(struct keel_coordinator *job, struct keel_event event)
{
    if (job->stepping) {
        put_off(job, event);
        return;
    }
    job->stepping = true;
    step(job, event);
    for (size_t next = 0; next < job->pending.size; next += sizeof(struct pending_event)) {
        struct pending_event pending;
        memcpy(&pending, job->pending.bytes + next, sizeof pending);
        pending.event.text = pending.event.text ? pending.text : NULL;
        step(job, pending.event);
    }
    job->pending.size = 0;
    job->stepping = false;
}

void keel_steps_fail(struct keel_coordinator *job, int rank, int status, const char *text)
{
    keel_steps_submit(
        job, (struct keel_event){.kind = KEEL_EVENT_FAILED, .rank = rank, .status = status, .text = text});
}

static void on_deadline(struct ev_loop *loop, ev_timer *watcher, int events)
{
    (void)loop, (void)events;
    keel_steps_submit(watcher->data, (struct keel_event){.kind = KEEL_EVENT_TICK});
}

static void check_streams(struct keel_coordinator *job)
{
    const int error = job->console.of[KEEL_STDOUT]->error;
    char text[KEEL_ERROR_TEXT_BYTES];
    if (job->output_paused != keel_console_is_full(&job->console)) {
        job->output_paused = !job->output_paused;
        keel_give_order(job, KEEL_ORDER_PAUSE_OUTPUT, KEEL_ALL_RANKS, job->output_paused);
    }
    if (job->recovery.phase >= KEEL_JOB_KILLING)
        return;
    if (keel_console_is_far_behind(&job->console) != job->recovery.backlog)
        keel_steps_submit(job,
                          (struct keel_event){.kind = KEEL_EVENT_BACKLOG, .status = !job->recovery.backlog});
    if (error == EPIPE) {
        /* The reader has had enough, as head does: end as any other command in a pipeline would. */
        keel_steps_submit(
            job, (struct keel_event){.kind = KEEL_EVENT_FAILED, .status = 128 + SIGPIPE, .signal = SIGPIPE});
    } else if (error) {
        snprintf(text, sizeof text, "cannot write to standard output: %s", strerror(error));
        keel_steps_fail(job, KEEL_ALL_RANKS, 1, text);
    } else if (job->input.error.status) {
        keel_steps_fail(job, KEEL_ALL_RANKS, 1, job->input.error.text);
    }
}

static void before_sleep(struct ev_loop *loop, ev_prepare *watcher, int events)
{
    (void)events;
    struct keel_coordinator *job = watcher->data;
    check_streams(job);
    keel_exposure_note_changes(job);
    keel_progress_look(job);
    const uint64_t due_ns = keel_recovery_deadline(&job->recovery);
    ev_timer_stop(loop, &job->deadline);
    if (job->recovery.phase == KEEL_JOB_OVER) {
        ev_break(loop, EVBREAK_ONE);
    } else if (due_ns != KEEL_NEVER) {
        ev_now_update(loop);
        const uint64_t now_ns = keel_now_ns() - job->began_ns;
        ev_timer_set(&job->deadline, (double)(due_ns - keel_min(due_ns, now_ns)) / KEEL_SECOND, 0);
        ev_timer_start(loop, &job->deadline);
    }
}

void keel_steps_begin(struct keel_coordinator *job)
{
    job->begun = true;
    ev_init(&job->deadline, on_deadline);
    ev_prepare_init(&job->before_sleep, before_sleep);
    job->deadline.data = job->before_sleep.data = job;
    ev_prepare_start(job->loop, &job->before_sleep);
    keel_exposure_begin(job);
    keel_steps_submit(job, (struct keel_event){.kind = KEEL_EVENT_BEGIN});
}

/* Whether this may be the last chance to see how the ranks have used files since the checkpoint. */
static bool ends_interval(const struct keel_recovery *recovery, const struct keel_event *event)
{
    const int last = recovery->config.ranks - 1;
    return event->kind == KEEL_EVENT_KILLED ||
           (event->kind == KEEL_EVENT_STOPPED && recovery->stopped == last) ||
           (event->kind == KEEL_EVENT_PARKED && recovery->count[KEEL_RANK_PARKED] == last);
}

void keel_steps_hear(struct keel_coordinator *job, const struct keel_event *event)
{
    if (event->kind == KEEL_EVENT_PARKED && event->text)
        keel_offloads_hear(job, event->rank, event->text);
    if (ends_interval(&job->recovery, event))
        keel_exposure_look(job);
    keel_steps_submit(job, *event);
}
