/* What the coordinator does about ranks that have stalled. */
#include "job/coordinator/coordinator.h"
#include "rank/link.h"

static void say_line(void *console, const char *line)
{
    keel_console_say(console, "  %s", line);
}

static void declare(struct keel_coordinator *job)
{
    const bool ends = job->settings.on_deadlock == KEEL_DEADLOCK_END;
    job->deadlock_declared = true;
    keel_console_say(&job->console,
                     "the program is deadlocked: every rank waits, and no message is on its way");
    json_t *waits = keel_deadlock_explain(&job->stalls, say_line, &job->console);
    keel_news_event(job, "deadlock", json_pack("{so*}", "waits", waits));
    if (ends)
        keel_steps_submit(
            job, (struct keel_event){.kind = KEEL_EVENT_FAILED,
                                     .rank = KEEL_ALL_RANKS,
                                     .status = KEEL_DEADLOCK_STATUS,
                                     .signal = SIGKILL,
                                     .text = "ending the job; --deadlock warn would keep it for a debugger"});
}

/* A rank between two processes has no report, so there is no verdict during a recovery. */
void keel_deadlock_hear(struct keel_coordinator *job, const struct keel_event *event)
{
    job->stalls.ranks = job->settings.ranks;
    job->stalls.aggregators = job->settings.aggregators;
    if (event->kind == KEEL_EVENT_KILLED || event->kind == KEEL_EVENT_EXITED ||
        event->kind == KEEL_EVENT_MOVED)
        keel_stalls_forget(&job->stalls, event->rank);
    if (event->kind != KEEL_EVENT_STALLED || job->settings.on_deadlock == KEEL_DEADLOCK_IGNORE)
        return;
    keel_stalls_note(&job->stalls, event->rank, event->bytes, event->text ? event->text : "");
    if (keel_stalls_are_deadlock(&job->stalls) && job->recovery.phase == KEEL_JOB_RUNNING &&
        !job->deadlock_declared)
        declare(job);
}
