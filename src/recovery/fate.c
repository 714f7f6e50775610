/* What follows from a rank's end: replay, rollback or the end of the job, whichever comes first and is safe.
 */
#include <signal.h>
#include <stdio.h>

#include "base/signals.h"
#include "recovery/internal.h"

enum {
    MOST_FRUITLESS_DEATHS = 5,
    /* Each rollback makes new frames, so a death that repeats at one place never looks fruitless. */
    MOST_ROLLBACKS_TO_ONE_CHECKPOINT = 25,
};

/* A replay gets this long, and so many times what the work and the image took the first time. */
#define REPLAY_GRACE_NS (30 * KEEL_SECOND)
enum { MOST_REPLAY_SLOWDOWN = 10 };

static bool is_recoverable(int signal)
{
    return signal == SIGKILL || signal == SIGTERM || signal == SIGHUP || signal == SIGBUS;
}

/* The program's own fault, unlike a signal that somebody has sent. */
static bool is_crash(int signal)
{
    return signal == SIGSEGV || signal == SIGABRT || signal == SIGFPE || signal == SIGILL ||
           signal == SIGTRAP || signal == SIGSYS;
}

/* Only the low byte reaches the shell, and a failure must not look like a success. */
static int failure_status(int status)
{
    return status & 0xff ? status & 0xff : 1;
}

static void give_up(struct keel_recovery *recovery, int rank, const char *what, enum keel_outcome outcome,
                    int status)
{
    recovery->culprit = rank;
    keel_recovery_tell(recovery, KEEL_ACTION_SAY, rank, "%s; ending the job", what);
    keel_recovery_end(recovery, outcome, status);
}

static void roll_back(struct keel_recovery *recovery, int rank, const char *what, const char *reason)
{
    if (++recovery->rollbacks_since_commit > MOST_ROLLBACKS_TO_ONE_CHECKPOINT) {
        keel_recovery_tell(recovery, KEEL_ACTION_SAY, rank,
                           "%s, after %d rollbacks with no checkpoint in between; ending the job", what,
                           MOST_ROLLBACKS_TO_ONE_CHECKPOINT);
        keel_recovery_end(recovery, KEEL_OUTCOME_STOPPED, 1);
        return;
    }
    recovery->rollbacks++;
    recovery->phase = KEEL_JOB_ROLLING_BACK;
    keel_recovery_act(recovery, KEEL_ACTION_KILL, KEEL_ALL_RANKS);
    keel_round_abandon(recovery, KEEL_ALL_RANKS, "");
    keel_recovery_tell(recovery, KEEL_ACTION_ROLLBACK, rank, "%s: %s", what, reason);
}

void keel_fate_diverged(struct keel_recovery *recovery, int rank, const char *how)
{
    if (recovery->ranks[rank].state == KEEL_RANK_REPLAYING) {
        roll_back(recovery, rank, "diverged in its replay", how);
        return;
    }
    /* With nothing to replay, another rollback would meet the same fault. */
    keel_recovery_tell(recovery, KEEL_ACTION_SAY, rank, "cannot go on from the checkpoint: %s", how);
    keel_recovery_end(recovery, KEEL_OUTCOME_STOPPED, 1);
}

void keel_fate_host_lost(struct keel_recovery *recovery, const struct keel_event *event)
{
    const char *const what = "was lost with its host";
    if (recovery->config.protection == KEEL_PROTECT_NONE) {
        keel_recovery_tell(recovery, KEEL_ACTION_SAY, event->rank,
                           "%s: %s; ending the job, which has --protect none", what, event->text);
        keel_recovery_end(recovery, KEEL_OUTCOME_ENDED, 1);
    } else if (recovery->evicted) {
        keel_recovery_end(recovery, KEEL_OUTCOME_SUSPENDED, KEEL_SUSPENDED_STATUS);
    } else {
        roll_back(recovery, event->rank, what, event->text);
    }
}

uint64_t keel_fate_deadline(const struct keel_recovery *recovery)
{
    uint64_t due_ns = KEEL_NEVER;
    for (int rank = 0; recovery->count[KEEL_RANK_REPLAYING] && rank < recovery->config.ranks; rank++)
        if (recovery->ranks[rank].state == KEEL_RANK_REPLAYING)
            due_ns = keel_min(due_ns, recovery->ranks[rank].replay_due_ns);
    return due_ns;
}

/* A replay that has taken another turn may never call Keel again, and so never find out. */
void keel_fate_advance(struct keel_recovery *recovery)
{
    if (recovery->now_ns < keel_fate_deadline(recovery))
        return;
    const struct keel_recovery_rank *late = recovery->ranks;
    while (late->state != KEEL_RANK_REPLAYING || recovery->now_ns < late->replay_due_ns)
        late++;
    keel_fate_diverged(recovery, (int)(late - recovery->ranks), "it takes far longer than the first time");
}

static void miss_absentee(struct keel_recovery *recovery)
{
    if (recovery->absentee >= 0 && recovery->any_joined)
        give_up(recovery, recovery->absentee,
                "exited without calling MPI_Init, in which other ranks wait for it", KEEL_OUTCOME_ENDED, 1);
}

void keel_fate_joined(struct keel_recovery *recovery, int rank)
{
    recovery->ranks[rank].joined = true;
    if (rank >= recovery->config.ranks - recovery->config.aggregators)
        return;
    recovery->any_joined = true;
    if (recovery->phase == KEEL_JOB_RUNNING)
        miss_absentee(recovery);
    else if (recovery->phase == KEEL_JOB_WINDING_UP && !recovery->interruption)
        keel_recovery_end(recovery, KEEL_OUTCOME_ENDED, recovery->status);
}

/* The program has come to its end, by exit or by parking. `state` is the rank's before that. */
static void judge_exit(struct keel_recovery *recovery, int rank, enum keel_rank_state state, int status)
{
    struct keel_recovery_rank *place = &recovery->ranks[rank];
    const bool early = place->joined && !place->may_exit;
    char what[96];
    snprintf(what, sizeof what, "exited with status %d%s", status,
             early ? " before MPI_Finalize or keel_finalize" : "");
    place->status = early ? failure_status(status) : status;
    if (recovery->phase != KEEL_JOB_RUNNING)
        return;
    if (state == KEEL_RANK_REPLAYING) {
        roll_back(recovery, rank, "diverged in its replay", "it exited before the end of its journal");
    } else if (state == KEEL_RANK_RESTORING) {
        keel_fate_diverged(recovery, rank, what);
    } else if (early || (status && !place->joined && recovery->any_joined)) {
        give_up(recovery, rank, what, KEEL_OUTCOME_ENDED, place->status);
    } else if (status && !place->joined) {
        /* The others may be about to do the same, with something to say first. */
        keel_recovery_tell(recovery, KEEL_ACTION_SAY, rank, "%s", what);
        keel_recovery_wind_up(recovery, status);
    } else if (status) {
        keel_recovery_tell(recovery, KEEL_ACTION_SAY, rank, "%s", what);
    } else if (!place->joined) {
        recovery->absentee = rank;
        miss_absentee(recovery);
    }
}

void keel_fate_parked(struct keel_recovery *recovery, const struct keel_event *event)
{
    const enum keel_rank_state state = recovery->ranks[event->rank].state;
    keel_recovery_set_state(recovery, event->rank, KEEL_RANK_PARKED);
    judge_exit(recovery, event->rank, state, event->status & 0xff);
}

void keel_fate_exited(struct keel_recovery *recovery, const struct keel_event *event)
{
    struct keel_recovery_rank *place = &recovery->ranks[event->rank];
    const enum keel_rank_state state = place->state;
    keel_recovery_set_state(recovery, event->rank, KEEL_RANK_GONE);
    keel_round_forget(recovery, event->rank);
    if (recovery->phase == KEEL_JOB_EXITING && place->may_exit)
        place->status = event->status; /* a wrapper has the last word */
    else
        judge_exit(recovery, event->rank, state, event->status);
    if (recovery->phase == KEEL_JOB_RUNNING && place->joined)
        keel_round_fail(recovery, event->rank, "it has exited");
}

void keel_fate_aborted(struct keel_recovery *recovery, const struct keel_event *event)
{
    const char *reason = event->text ? event->text : "no reason given";
    if (recovery->phase == KEEL_JOB_ROLLING_BACK || recovery->phase == KEEL_JOB_KILLING)
        return;
    if (recovery->phase == KEEL_JOB_RUNNING && recovery->ranks[event->rank].state == KEEL_RANK_REPLAYING) {
        keel_fate_diverged(recovery, event->rank, reason);
        return;
    }
    recovery->culprit = event->rank;
    keel_recovery_tell(recovery, KEEL_ACTION_SAY, event->rank, "aborted the job: %s", reason);
    keel_recovery_end(recovery, KEEL_OUTCOME_ENDED, failure_status(event->status));
}

static void note_progress(struct keel_recovery_rank *place, enum keel_rank_state state,
                          const struct keel_event *event)
{
    const bool ran = state != KEEL_RANK_STARTING && state != KEEL_RANK_RESTORING;
    if (ran && event->log.records != place->records)
        place->fruitless_deaths = 0;
    place->records = event->log.records;
}

/* Counts a death, and returns whether the rank has died too often to try again. */
static bool is_hopeless(struct keel_recovery_rank *place, enum keel_rank_state state,
                        const struct keel_event *event)
{
    note_progress(place, state, event);
    place->fruitless_deaths += !event->by_keel;
    return place->fruitless_deaths >= MOST_FRUITLESS_DEATHS;
}

static const char *obstacle_to_replay(const struct keel_recovery *recovery, const struct keel_event *event)
{
    if (!recovery->first_tried)
        return "the first checkpoint had not been taken";
    if (recovery->config.protection != KEEL_PROTECT_REPLAY)
        return "--protect checkpoint keeps no logs";
    if (!recovery->covered)
        return "the job had no cover";
    return event->text;
}

static void replay(struct keel_recovery *recovery, int rank, enum keel_rank_state state, const char *what)
{
    struct keel_recovery_rank *place = &recovery->ranks[rank];
    if (state != KEEL_RANK_REPLAYING)
        place->died_ns = recovery->now_ns;
    place->replay_due_ns =
        recovery->now_ns + REPLAY_GRACE_NS +
        MOST_REPLAY_SLOWDOWN * (recovery->now_ns - recovery->committed_ns + recovery->cost_ns);
    place->may_exit = false;
    place->status = 0;
    recovery->replays++;
    keel_recovery_set_state(recovery, rank, KEEL_RANK_REPLAYING);
    keel_round_abandon(recovery, KEEL_ALL_RANKS, "");
    keel_recovery_tell(recovery, KEEL_ACTION_REPLAY, rank, "%s", what);
    recovery->read_logs_ns = recovery->now_ns;
}

static void recover(struct keel_recovery *recovery, enum keel_rank_state state,
                    const struct keel_event *event, const char *what)
{
    const int rank = event->rank, status = 128 + event->signal;
    const char *obstacle = obstacle_to_replay(recovery, event);
    if (recovery->config.protection == KEEL_PROTECT_NONE) {
        keel_recovery_tell(recovery, KEEL_ACTION_SAY, rank, "%s; ending the job, which has --protect none",
                           what);
        keel_recovery_end(recovery, KEEL_OUTCOME_ENDED, status);
    } else if (recovery->evicted) {
        keel_recovery_end(recovery, KEEL_OUTCOME_SUSPENDED, KEEL_SUSPENDED_STATUS);
    } else if (is_hopeless(&recovery->ranks[rank], state, event)) {
        keel_recovery_tell(recovery, KEEL_ACTION_SAY, rank,
                           "%s, and has now died %d times in a row without progress; ending the job", what,
                           MOST_FRUITLESS_DEATHS);
        keel_recovery_end(recovery, KEEL_OUTCOME_STOPPED, status);
    } else if (obstacle) {
        roll_back(recovery, rank, what, obstacle);
    } else {
        replay(recovery, rank, state, what);
    }
}

void keel_fate_killed(struct keel_recovery *recovery, const struct keel_event *event)
{
    struct keel_recovery_rank *place = &recovery->ranks[event->rank];
    const enum keel_rank_state state = place->state;
    const bool recoverable = is_recoverable(event->signal);
    keel_recovery_set_state(recovery, event->rank, KEEL_RANK_GONE);
    keel_round_forget(recovery, event->rank);
    if (recovery->phase == KEEL_JOB_ROLLING_BACK)
        note_progress(place, state, event);
    if (recovery->phase != KEEL_JOB_RUNNING) {
        /* Once all have parked the result stands, unless it is a wrapper that crashes. */
        if (recovery->phase != KEEL_JOB_EXITING || !recoverable)
            place->status = 128 + event->signal;
        if (recovery->interruption)
            place->status = 128 + recovery->interruption;
        return;
    }
    char name[KEEL_SIGNAL_NAME_BYTES], what[2 * KEEL_SIGNAL_NAME_BYTES];
    keel_signal_name(event->signal, name);
    snprintf(what, sizeof what, "was killed by %s%s", name, event->by_keel ? " (--kill)" : "");
    keel_recovery_tell(recovery, KEEL_ACTION_DIED, event->rank, "%s", name);
    recovery->crashed = is_crash(event->signal) && state != KEEL_RANK_REPLAYING;
    if (recoverable)
        recover(recovery, state, event, what);
    else if (state == KEEL_RANK_REPLAYING)
        roll_back(recovery, event->rank, what, "it diverged in its replay");
    else
        give_up(recovery, event->rank, what, KEEL_OUTCOME_ENDED, 128 + event->signal);
}
