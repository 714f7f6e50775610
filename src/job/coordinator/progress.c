#include "job/coordinator/progress.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "job/coordinator/coordinator.h"
#include "job/units.h"

#define REDRAW_NS (200 * KEEL_MS) /* what is over sooner is never drawn */
#define LONG_NS (2 * KEEL_SECOND)

enum { BAR_WIDTH = 20 };

struct view {
    char text[160];
    double share; /* done, from 0 to 1 */
};

static enum keel_activity activity_of(const struct keel_recovery *recovery)
{
    if (recovery->phase != KEEL_JOB_RUNNING)
        return KEEL_NO_ACTIVITY;
    if (recovery->count[KEEL_RANK_RESTORING])
        return KEEL_RESTORING;
    if (recovery->count[KEEL_RANK_REPLAYING])
        return KEEL_REPLAYING;
    /* The first round also waits for the ranks to reach MPI_Init, which is the program's time. */
    if (recovery->round != KEEL_ROUND_NONE && !recovery->count[KEEL_RANK_STARTING])
        return KEEL_CHECKPOINTING;
    return KEEL_NO_ACTIVITY;
}

/* An estimate never fills the bar. */
static double estimate(uint64_t elapsed_ns, uint64_t expected_ns)
{
    const double most = 0.95;
    if (!expected_ns)
        return 0;
    return elapsed_ns < expected_ns ? most * (double)elapsed_ns / (double)expected_ns : most;
}

static struct view view_checkpoint(const struct keel_recovery *recovery, uint64_t elapsed_ns)
{
    const int ranks = recovery->config.ranks;
    const bool stopping = recovery->round == KEEL_ROUND_STOPPING;
    const int done = stopping ? recovery->stopped : ranks - recovery->saving;
    const double counted = (double)done / ranks, guessed = estimate(elapsed_ns, recovery->cost_ns);
    struct view view = {.share = stopping ? 0 : counted > guessed ? counted : guessed};
    snprintf(view.text, sizeof view.text, "checkpoint %" PRIu64 ": %d of %d ranks %s%s",
             recovery->checkpoint + 1, done, ranks, stopping ? "stopped" : "saved",
             !stopping && done == ranks ? ", committing" : "");
    return view;
}

static struct view view_restore(const struct keel_recovery *recovery)
{
    const int ranks = recovery->config.ranks, done = ranks - recovery->count[KEEL_RANK_RESTORING];
    struct view view = {.share = (double)done / ranks};
    snprintf(view.text, sizeof view.text, "restoring checkpoint %" PRIu64 ": %d of %d ranks",
             recovery->checkpoint, done, ranks);
    return view;
}

/* The rank that died last has the most to do again. It waits for nobody, so it seldom needs all that time. */
static struct view view_replay(const struct keel_recovery *recovery, uint64_t now_ns)
{
    const int count = recovery->count[KEEL_RANK_REPLAYING];
    uint64_t died_ns = 0;
    int last = 0;
    for (int rank = 0; rank < recovery->config.ranks; rank++)
        if (recovery->ranks[rank].state == KEEL_RANK_REPLAYING && recovery->ranks[rank].died_ns >= died_ns) {
            died_ns = recovery->ranks[rank].died_ns;
            last = rank;
        }
    const uint64_t lost_ns = died_ns - keel_min(died_ns, recovery->committed_ns);
    struct view view = {.share = estimate(now_ns - died_ns, lost_ns + recovery->cost_ns)};
    snprintf(view.text, sizeof view.text,
             count == 1 ? "replaying rank %d: %s of work" : "replaying %d ranks: %s of work",
             count == 1 ? last : count, keel_time_phrase(lost_ns).text);
    return view;
}

static uint64_t job_time_ns(const struct keel_coordinator *job)
{
    return keel_now_ns() - job->began_ns;
}

static void draw(struct keel_coordinator *job)
{
    const struct keel_recovery *recovery = &job->recovery;
    const enum keel_activity activity = job->progress.activity;
    const uint64_t now_ns = job_time_ns(job), elapsed_ns = now_ns - job->progress.since_ns;
    const struct view view = activity == KEEL_CHECKPOINTING ? view_checkpoint(recovery, elapsed_ns)
                             : activity == KEEL_RESTORING   ? view_restore(recovery)
                                                            : view_replay(recovery, now_ns);
    char line[sizeof view.text + 64];
    snprintf(line, sizeof line, "keel: %s [%-*.*s] %s", view.text, BAR_WIDTH, (int)(view.share * BAR_WIDTH),
             "####################", keel_time_phrase(elapsed_ns).text);
    keel_console_show_status(&job->console, line);
}

static void on_redraw(struct ev_loop *loop, ev_timer *watcher, int events)
{
    (void)loop, (void)events;
    struct keel_coordinator *job = watcher->data;
    if (activity_of(&job->recovery) == job->progress.activity)
        draw(job);
}

static void begin(struct keel_coordinator *job, enum keel_activity activity)
{
    struct keel_progress_line *progress = &job->progress;
    progress->activity = activity;
    progress->since_ns = job_time_ns(job);
    ev_timer_stop(job->loop, &progress->redraw);
    keel_console_erase_status(&job->console);
    if (activity == KEEL_NO_ACTIVITY || !job->console.live)
        return;
    ev_now_update(job->loop);
    ev_timer_init(&progress->redraw, on_redraw, 0, (double)REDRAW_NS / KEEL_SECOND);
    progress->redraw.data = job;
    ev_timer_again(job->loop, &progress->redraw);
}

static enum keel_voice voice_for(uint64_t duration_ns)
{
    return duration_ns >= LONG_NS ? KEEL_VOICE_NORMAL : KEEL_VOICE_VERBOSE;
}

void keel_progress_look(struct keel_coordinator *job)
{
    const struct keel_recovery *recovery = &job->recovery;
    const enum keel_activity activity = activity_of(recovery);
    if (activity == job->progress.activity)
        return;
    const uint64_t elapsed_ns = job_time_ns(job) - job->progress.since_ns;
    if (job->progress.activity == KEEL_RESTORING && recovery->phase <= KEEL_JOB_EXITING &&
        recovery->phase != KEEL_JOB_ROLLING_BACK)
        keel_console_tell(&job->console, voice_for(elapsed_ns), "restoring checkpoint %" PRIu64 " took %s",
                          recovery->checkpoint, keel_time_phrase(elapsed_ns).text);
    begin(job, activity);
}

void keel_progress_action(struct keel_coordinator *job, const struct keel_action *action)
{
    /* A commit holds up the loop, for long if the store is synced. */
    if (action->kind == KEEL_ACTION_COMMIT && job->progress.activity == KEEL_CHECKPOINTING &&
        job_time_ns(job) - job->progress.since_ns >= REDRAW_NS / 2)
        draw(job);
    if (action->kind != KEEL_ACTION_TRIM)
        return;
    keel_console_tell(&job->console, voice_for(action->duration_ns), "checkpoint %" PRIu64 " took %s, for %s",
                      job->recovery.checkpoint, keel_time_phrase(action->duration_ns).text,
                      keel_size_phrase(action->bytes).text);
    begin(job, KEEL_NO_ACTIVITY);
}
