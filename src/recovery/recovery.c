/* The course of a job as a whole, and the dispatch of events. */
#include <assert.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "recovery/internal.h"

#define WIND_UP_NS (3 * KEEL_SECOND)

enum keel_status keel_recovery_init(struct keel_recovery *recovery, const struct keel_recovery_config *config,
                                    struct keel_error *why)
{
    *recovery = (struct keel_recovery){
        .config = *config,
        .ranks = calloc((size_t)config->ranks, sizeof *recovery->ranks),
        .count[KEEL_RANK_GONE] = config->ranks,
        .culprit = KEEL_ALL_RANKS,
        .wind_up_ns = KEEL_NEVER,
        .checkpoint = config->checkpoint,
        .first_tried = config->checkpoint > 0,
        .checkpoint_coverable = !config->checkpoint || config->coverable,
    };
    if (!recovery->ranks)
        return keel_fail(why, KEEL_ERR_NO_MEMORY, "too little memory for %d ranks", config->ranks);
    return KEEL_OK;
}

void keel_recovery_fini(struct keel_recovery *recovery)
{
    free(recovery->ranks);
    recovery->ranks = NULL;
}

struct keel_action *keel_recovery_act(struct keel_recovery *recovery, enum keel_action_kind kind, int rank)
{
    assert(recovery->actions->count < KEEL_MOST_ACTIONS);
    struct keel_action *action = &recovery->actions->items[recovery->actions->count++];
    *action = (struct keel_action){.kind = kind, .rank = rank};
    return action;
}

void keel_recovery_tell(struct keel_recovery *recovery, enum keel_action_kind kind, int rank,
                        const char *format, ...)
{
    struct keel_action *action = keel_recovery_act(recovery, kind, rank);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(action->text, sizeof action->text, format, arguments);
    va_end(arguments);
}

void keel_recovery_set_state(struct keel_recovery *recovery, int rank, enum keel_rank_state state)
{
    recovery->count[recovery->ranks[rank].state]--;
    recovery->count[state]++;
    recovery->ranks[rank].state = state;
}

static void start_all(struct keel_recovery *recovery)
{
    const bool from_images = recovery->checkpoint > 0;
    for (int rank = 0; rank < recovery->config.ranks; rank++) {
        struct keel_recovery_rank *place = &recovery->ranks[rank];
        keel_recovery_set_state(recovery, rank, from_images ? KEEL_RANK_RESTORING : KEEL_RANK_STARTING);
        place->joined = from_images;
        place->may_exit = false;
        place->status = 0;
    }
    recovery->phase = KEEL_JOB_RUNNING;
    recovery->any_joined = recovery->first_tried = from_images;
    recovery->counting |= from_images;
    recovery->absentee = -1;
    recovery->move_wanted = false;
    keel_round_reset(recovery);
    keel_cover_renew(recovery);
    struct keel_action *start = keel_recovery_act(recovery, KEEL_ACTION_START, KEEL_ALL_RANKS);
    start->logging = recovery->logging;
    start->stop_now = recovery->round == KEEL_ROUND_STOPPING;
    keel_recovery_act(recovery, KEEL_ACTION_READ_LOGS, KEEL_ALL_RANKS);
}

static void begin(struct keel_recovery *recovery)
{
    recovery->committed_ns = recovery->now_ns;
    start_all(recovery);
    if (recovery->config.protection == KEEL_PROTECT_REPLAY && !recovery->covered)
        keel_recovery_tell(recovery, KEEL_ACTION_COVER_LOST, KEEL_ALL_RANKS,
                           "the job had none when it took the checkpoint that it goes on from");
}

/* All ranks have died for a rollback. Their new logs may bring the cover back. */
static void start_again(struct keel_recovery *recovery)
{
    const bool was_covered = keel_recovery_is_covered(recovery);
    start_all(recovery);
    if (recovery->covered && !was_covered)
        keel_recovery_act(recovery, KEEL_ACTION_COVER_REGAINED, KEEL_ALL_RANKS);
}

static void settle(struct keel_recovery *recovery, enum keel_outcome outcome, int status)
{
    if (recovery->phase != KEEL_JOB_WINDING_UP) {
        recovery->outcome = outcome;
        recovery->status = status;
    }
    recovery->counting = false;
}

void keel_recovery_end(struct keel_recovery *recovery, enum keel_outcome outcome, int status)
{
    if (recovery->phase >= KEEL_JOB_KILLING)
        return;
    settle(recovery, outcome, status);
    recovery->phase = KEEL_JOB_KILLING;
    keel_recovery_act(recovery, KEEL_ACTION_KILL, KEEL_ALL_RANKS);
    keel_round_abandon(recovery, KEEL_ALL_RANKS, "");
}

void keel_recovery_wind_up(struct keel_recovery *recovery, int status)
{
    settle(recovery, KEEL_OUTCOME_ENDED, status);
    recovery->phase = KEEL_JOB_WINDING_UP;
    recovery->wind_up_ns = recovery->now_ns + WIND_UP_NS;
    keel_round_abandon(recovery, KEEL_ALL_RANKS, "");
}

static void interrupt(struct keel_recovery *recovery, int signal)
{
    if (recovery->interruption ||
        (recovery->phase != KEEL_JOB_RUNNING && recovery->phase != KEEL_JOB_EXITING)) {
        keel_recovery_end(recovery, KEEL_OUTCOME_ENDED, 128 + signal);
        return;
    }
    recovery->interruption = signal;
    keel_recovery_act(recovery, KEEL_ACTION_SIGNAL, KEEL_ALL_RANKS)->signal = signal;
    keel_recovery_wind_up(recovery, 128 + signal);
}

static void evict(struct keel_recovery *recovery, int signal)
{
    const int *count = recovery->count;
    if (recovery->phase == KEEL_JOB_KILLING)
        return;
    /* Before MPI_Init and after the last rank has parked, there is nothing to save. */
    if (recovery->phase >= KEEL_JOB_EXITING ||
        (!recovery->any_joined && recovery->phase == KEEL_JOB_RUNNING)) {
        interrupt(recovery, signal);
        return;
    }
    recovery->evicted = recovery->suspend_wanted = true;
    if (recovery->phase != KEEL_JOB_RUNNING ||
        count[KEEL_RANK_RUNNING] + count[KEEL_RANK_PARKED] < recovery->config.ranks)
        keel_recovery_end(recovery, KEEL_OUTCOME_SUSPENDED, KEEL_SUSPENDED_STATUS);
}

static void catch_up(struct keel_recovery *recovery, const struct keel_event *event)
{
    struct keel_recovery_rank *place = &recovery->ranks[event->rank];
    if (place->state == KEEL_RANK_REPLAYING) {
        keel_recovery_act(recovery, KEEL_ACTION_RECOVERED, event->rank)->duration_ns =
            recovery->now_ns - place->died_ns;
        recovery->read_logs_ns = recovery->now_ns;
    } else {
        place->records = event->log.records;
    }
    keel_recovery_set_state(recovery, event->rank, KEEL_RANK_RUNNING);
    recovery->counting |= recovery->config.protection == KEEL_PROTECT_NONE;
}

/* Events that matter only while the job runs. */
static void steer(struct keel_recovery *recovery, const struct keel_event *event)
{
    switch (event->kind) {
    case KEEL_EVENT_CAUGHT_UP:
        catch_up(recovery, event);
        break;
    case KEEL_EVENT_DIVERGED:
        keel_fate_diverged(recovery, event->rank, event->text ? event->text : "it gave no reason");
        break;
    case KEEL_EVENT_UNCOVERED:
        keel_cover_lose(recovery, event->rank, event->text ? event->text : "it gave no reason");
        break;
    case KEEL_EVENT_EXPOSED:
        keel_cover_expose(recovery, event);
        break;
    case KEEL_EVENT_STOPPED:
        keel_round_stopped(recovery, event);
        break;
    case KEEL_EVENT_SAVED:
        keel_round_saved(recovery, event);
        break;
    case KEEL_EVENT_HOST_LOST:
        keel_fate_host_lost(recovery, event);
        break;
    case KEEL_EVENT_MOVED:
        keel_recovery_set_state(recovery, event->rank, KEEL_RANK_RESTORING);
        break;
    case KEEL_EVENT_LOG:
    case KEEL_EVENT_SPILT:
        keel_cover_log(recovery, event);
        break;
    case KEEL_EVENT_COMMITTED:
        keel_round_committed(recovery, event->bytes);
        break;
    case KEEL_EVENT_CHECKPOINT_FAILED:
        keel_round_fail(recovery, event->rank, event->text);
        break;
    default:
        break;
    }
}

static void dispatch(struct keel_recovery *recovery, const struct keel_event *event)
{
    switch (event->kind) {
    case KEEL_EVENT_BEGIN:
        begin(recovery);
        break;
    case KEEL_EVENT_JOINED:
        keel_fate_joined(recovery, event->rank);
        break;
    case KEEL_EVENT_MAY_EXIT:
        recovery->ranks[event->rank].may_exit = event->status;
        break;
    case KEEL_EVENT_PARKED:
        keel_fate_parked(recovery, event);
        break;
    case KEEL_EVENT_ABORTED:
        keel_fate_aborted(recovery, event);
        break;
    case KEEL_EVENT_EXITED:
        keel_fate_exited(recovery, event);
        break;
    case KEEL_EVENT_KILLED:
        keel_fate_killed(recovery, event);
        break;
    case KEEL_EVENT_FAILED:
        if (event->text && recovery->phase < KEEL_JOB_KILLING)
            keel_recovery_tell(recovery, KEEL_ACTION_SAY, event->rank, "%s", event->text);
        keel_recovery_end(recovery, event->signal ? KEEL_OUTCOME_ENDED : KEEL_OUTCOME_STOPPED, event->status);
        break;
    case KEEL_EVENT_BACKLOG:
        recovery->backlog = event->status;
        break;
    case KEEL_EVENT_CHECKPOINT_WANTED:
        recovery->checkpoint_wanted = true;
        break;
    case KEEL_EVENT_SUSPEND_WANTED:
        recovery->suspend_wanted = true;
        break;
    case KEEL_EVENT_MOVE_WANTED:
        recovery->move_wanted = true;
        break;
    case KEEL_EVENT_EVICTED:
        evict(recovery, event->signal);
        break;
    case KEEL_EVENT_INTERRUPTED:
        interrupt(recovery, event->signal);
        break;
    default:
        if (recovery->phase == KEEL_JOB_RUNNING)
            steer(recovery, event);
    }
}

/* The first failure in the order of ranks, so that it does not depend on timing. */
static int status_of_ranks(const struct keel_recovery *recovery)
{
    for (int rank = 0; rank < recovery->config.ranks - recovery->config.aggregators; rank++)
        if (recovery->ranks[rank].status)
            return recovery->ranks[rank].status;
    return 0;
}

static void release(struct keel_recovery *recovery)
{
    keel_round_abandon(recovery, KEEL_ALL_RANKS, "");
    recovery->outcome = recovery->phase == KEEL_JOB_RUNNING ? KEEL_OUTCOME_COMPLETED : KEEL_OUTCOME_ENDED;
    recovery->counting = false;
    recovery->phase = KEEL_JOB_EXITING;
    keel_recovery_act(recovery, KEEL_ACTION_RELEASE, KEEL_ALL_RANKS);
}

/* If the program never joins, aggregators wait for it in the first checkpoint, and not parked. */
static bool are_aggregators_deserted(const struct keel_recovery *recovery)
{
    int rank = 0;
    const int ranks = recovery->config.ranks - recovery->config.aggregators;
    if (!recovery->config.aggregators || recovery->any_joined)
        return false;
    while (rank < ranks && recovery->ranks[rank].state == KEEL_RANK_GONE)
        rank++;
    return rank == ranks;
}

/* Does what the state now calls for, whichever event led to it. */
static void advance(struct keel_recovery *recovery)
{
    const int left = recovery->config.ranks - recovery->count[KEEL_RANK_GONE];
    const bool all_done = left == recovery->count[KEEL_RANK_PARKED] || are_aggregators_deserted(recovery);
    if (recovery->now_ns >= recovery->wind_up_ns) {
        keel_recovery_end(recovery, KEEL_OUTCOME_ENDED, recovery->status);
    } else if (recovery->phase == KEEL_JOB_WINDING_UP && all_done) {
        /* A program that catches the signal chooses its own status. */
        if (recovery->interruption)
            release(recovery);
        else
            keel_recovery_end(recovery, KEEL_OUTCOME_ENDED, recovery->status);
    } else if (recovery->phase == KEEL_JOB_RUNNING && all_done) {
        release(recovery);
    } else if (recovery->phase == KEEL_JOB_RUNNING) {
        keel_round_advance(recovery);
        keel_cover_advance(recovery);
        keel_fate_advance(recovery);
    }
    if (left || recovery->phase == KEEL_JOB_OVER)
        return;
    if (recovery->phase == KEEL_JOB_ROLLING_BACK) {
        start_again(recovery);
        return;
    }
    if (recovery->phase == KEEL_JOB_EXITING)
        recovery->status = status_of_ranks(recovery);
    recovery->phase = KEEL_JOB_OVER;
    keel_recovery_act(recovery, KEEL_ACTION_FINISH, KEEL_ALL_RANKS);
}

void keel_recovery_step(struct keel_recovery *recovery, const struct keel_event *event,
                        struct keel_actions *actions)
{
    assert(event->now_ns >= recovery->now_ns);
    const uint64_t passed_ns = recovery->counting ? event->now_ns - recovery->now_ns : 0;
    recovery->counted_ns += passed_ns;
    recovery->covered_ns += keel_recovery_is_covered(recovery) ? passed_ns : 0;
    recovery->now_ns = event->now_ns;
    recovery->actions = actions;
    actions->count = 0;
    if (recovery->phase != KEEL_JOB_OVER) {
        dispatch(recovery, event);
        advance(recovery);
    }
    recovery->actions = NULL;
}

uint64_t keel_recovery_deadline(const struct keel_recovery *recovery)
{
    if (recovery->phase == KEEL_JOB_WINDING_UP || recovery->phase == KEEL_JOB_EXITING)
        return recovery->wind_up_ns;
    if (recovery->phase != KEEL_JOB_RUNNING)
        return KEEL_NEVER;
    return keel_min(keel_min(keel_round_deadline(recovery), keel_fate_deadline(recovery)),
                    recovery->read_logs_ns);
}

double keel_recovery_cover(const struct keel_recovery *recovery)
{
    return recovery->counted_ns ? (double)recovery->covered_ns / (double)recovery->counted_ns
                                : keel_recovery_is_covered(recovery);
}
