#include "job/coordinator/progress.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "job/coordinator/coordinator.h"
#include "job/resources.h"
#include "job/units.h"

#define REDRAW_NS (200 * KEEL_MS) /* what is over sooner is never drawn */
#define LONG_NS (2 * KEEL_SECOND)

#define UNKNOWN (-1.0)
#define MOST_GUESSED 0.95 /* a guess never fills the bar */

enum { BAR_WIDTH = 20 };

struct view {
    char text[160];
    double share; /* done, from 0 to 1; negative if that is unknown */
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

static double share_by_time(uint64_t elapsed_ns, uint64_t expected_ns)
{
    return elapsed_ns < expected_ns ? MOST_GUESSED * (double)elapsed_ns / (double)expected_ns : UNKNOWN;
}

static double share_by_bytes(uint64_t done, uint64_t expected)
{
    return MOST_GUESSED * (double)keel_min(done, expected) / (double)expected;
}

/* The sum over the ranks of a number in /proc/PID/FILE. The kernel counts what a rank reads and writes, so
 * its image need not. 0 for a job on several hosts. */
static uint64_t ask_kernel(const struct keel_coordinator *job, const char *file, const char *key)
{
    uint64_t sum = 0;
    for (int rank = 0; job->agent && rank < job->recovery.config.ranks; rank++) {
        char path[64];
        snprintf(path, sizeof path, "/proc/%d/%s", job->crew->describe(job, rank).pid, file);
        const uint64_t number = keel_resources_read_number(path, key);
        sum += number == UINT64_MAX ? 0 : number;
    }
    return sum;
}

static double share_saved(const struct keel_coordinator *job, uint64_t elapsed_ns)
{
    const uint64_t written = ask_kernel(job, "io", "wchar:"),
                   memory = ask_kernel(job, "status", "RssAnon:") * KEEL_KIB;
    if (written > job->progress.written_bytes && memory)
        return share_by_bytes(written - job->progress.written_bytes, memory);
    return share_by_time(elapsed_ns, job->recovery.cost_ns);
}

static struct view view_checkpoint(const struct keel_coordinator *job, uint64_t elapsed_ns)
{
    const struct keel_recovery *recovery = &job->recovery;
    const int ranks = recovery->config.ranks;
    const bool stopping = recovery->round == KEEL_ROUND_STOPPING, saved = !stopping && !recovery->saving;
    struct view view = {.share = stopping ? 0 : saved ? 1 : share_saved(job, elapsed_ns)};
    if (saved)
        snprintf(view.text, sizeof view.text, "checkpoint %" PRIu64 ": committing", recovery->checkpoint + 1);
    else
        snprintf(view.text, sizeof view.text, "checkpoint %" PRIu64 ": %d of %d ranks %s",
                 recovery->checkpoint + 1, stopping ? recovery->stopped : ranks - recovery->saving, ranks,
                 stopping ? "stopped" : "saved");
    return view;
}

static struct view view_restore(const struct keel_coordinator *job)
{
    const struct keel_recovery *recovery = &job->recovery;
    const int ranks = recovery->config.ranks, done = ranks - recovery->count[KEEL_RANK_RESTORING];
    const uint64_t read = ask_kernel(job, "io", "rchar:"), bytes = keel_store_info(job->store)->bytes;
    struct view view = {.share = read && bytes ? share_by_bytes(read, bytes)
                                 : done        ? (double)done / ranks
                                               : UNKNOWN};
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
    struct view view = {.share = share_by_time(now_ns - died_ns, lost_ns + recovery->cost_ns)};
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
    const struct view view = activity == KEEL_CHECKPOINTING ? view_checkpoint(job, elapsed_ns)
                             : activity == KEEL_RESTORING   ? view_restore(job)
                                                            : view_replay(recovery, now_ns);
    char bar[BAR_WIDTH + 1] = "", line[sizeof view.text + 64];
    for (int i = 0; i < BAR_WIDTH; i++)
        bar[i] = i + 1 <= view.share * BAR_WIDTH ? '#' : ' ';
    if (view.share < 0)
        bar[elapsed_ns / REDRAW_NS % BAR_WIDTH] = '#';
    snprintf(line, sizeof line, "keel: %s [%s] %s", view.text, bar, keel_time_phrase(elapsed_ns).text);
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
    if (action->kind == KEEL_ACTION_SAVE && job->console.live)
        job->progress.written_bytes = ask_kernel(job, "io", "wchar:");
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
