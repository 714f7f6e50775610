/* Checkpoints: when to take one, and its round of stopping, saving and committing. */
#include "recovery/internal.h"

/* Pauses are to take a hundredth of the time, and a twentieth at most when the logs ask for them. */
enum { CLOCK_SHARE = 100, LOG_SHARE = 20 };
enum { NEW_FILES_FACTOR = 4 };

/* The first image is taken before the program has its data, so its cost promises too much. */
#define LEAST_INTERVAL_NS (2 * KEEL_SECOND)
#define LEAST_RETRY_NS KEEL_SECOND
#define STOP_PATIENCE_NS (5 * KEEL_SECOND)

static void schedule(struct keel_recovery *recovery)
{
    /* A job that is rolled back more often than it takes checkpoints would never get on. */
    const int halvings = recovery->rollbacks_since_commit;
    const uint64_t automatic_ns = keel_max(
        keel_max(LEAST_INTERVAL_NS, (CLOCK_SHARE - 1) * recovery->cost_ns) >> halvings, recovery->cost_ns);
    recovery->due_ns =
        recovery->now_ns + (recovery->config.interval_ns ? recovery->config.interval_ns : automatic_ns);
    recovery->affordable_ns = recovery->now_ns + (LOG_SHARE - 1) * recovery->cost_ns;
}

static void open_round(struct keel_recovery *recovery)
{
    for (int rank = 0; rank < recovery->config.ranks; rank++)
        recovery->ranks[rank].stopped = false;
    recovery->round = KEEL_ROUND_STOPPING;
    recovery->round_began_ns = recovery->now_ns;
    recovery->round_coverable = true;
    recovery->stopped = 0;
}

void keel_round_reset(struct keel_recovery *recovery)
{
    recovery->round = KEEL_ROUND_NONE;
    recovery->early_ns = 0;
    schedule(recovery);
    if (!recovery->first_tried && recovery->config.protection != KEEL_PROTECT_NONE)
        open_round(recovery);
}

static void go_on(struct keel_recovery *recovery)
{
    recovery->round = KEEL_ROUND_NONE;
    if (recovery->phase == KEEL_JOB_KILLING || recovery->phase == KEEL_JOB_ROLLING_BACK)
        return;
    keel_recovery_act(recovery, KEEL_ACTION_GO_ON, KEEL_ALL_RANKS);
    recovery->read_logs_ns = recovery->now_ns;
}

void keel_round_abandon(struct keel_recovery *recovery, int rank, const char *cause)
{
    if (recovery->round == KEEL_ROUND_NONE)
        return;
    keel_recovery_tell(recovery, KEEL_ACTION_ABANDON, rank, "%s", cause);
    go_on(recovery);
}

static void conclude(struct keel_recovery *recovery)
{
    recovery->first_tried = recovery->counting = true;
    recovery->checkpoint_wanted = recovery->suspend_wanted = recovery->move_wanted = false;
    schedule(recovery);
}

void keel_round_fail(struct keel_recovery *recovery, int rank, const char *cause)
{
    if (recovery->round == KEEL_ROUND_NONE)
        return;
    const uint64_t lost_ns = recovery->now_ns - recovery->round_began_ns;
    conclude(recovery);
    recovery->round_failed = true;
    recovery->logs_outgrow = false;
    recovery->affordable_ns = recovery->now_ns + keel_max(LEAST_RETRY_NS, (LOG_SHARE - 1) * lost_ns);
    if (!recovery->config.interval_ns)
        recovery->due_ns = keel_max(recovery->due_ns, recovery->affordable_ns);
    keel_round_abandon(recovery, rank, cause);
    if (recovery->evicted)
        keel_recovery_end(recovery, KEEL_OUTCOME_SUSPENDED, KEEL_SUSPENDED_STATUS);
}

void keel_round_stopped(struct keel_recovery *recovery, const struct keel_event *event)
{
    struct keel_recovery_rank *place = &recovery->ranks[event->rank];
    if (recovery->round != KEEL_ROUND_STOPPING || place->stopped)
        return;
    place->stopped = true;
    recovery->round_coverable &= !event->text;
    if (event->text)
        keel_cover_lose(recovery, event->rank, event->text);
    if (++recovery->stopped < recovery->config.ranks)
        return;
    /* Waiting for the slowest rank to reach MPI_Init is no cost of the checkpoint's. */
    if (!recovery->first_tried)
        recovery->round_began_ns = recovery->now_ns;
    for (int rank = 0; rank < recovery->config.ranks; rank++)
        recovery->ranks[rank].saving = true;
    recovery->saving = recovery->config.ranks;
    recovery->round = KEEL_ROUND_SAVING;
    keel_recovery_act(recovery, KEEL_ACTION_SAVE, KEEL_ALL_RANKS);
}

void keel_round_forget(struct keel_recovery *recovery, int rank)
{
    recovery->saving -= recovery->ranks[rank].saving;
    recovery->ranks[rank].saving = false;
}

void keel_round_saved(struct keel_recovery *recovery, const struct keel_event *event)
{
    if (!recovery->ranks[event->rank].saving)
        return;
    keel_round_forget(recovery, event->rank);
    if (recovery->round != KEEL_ROUND_SAVING)
        return;
    if (event->text) {
        keel_round_fail(recovery, event->rank, event->text);
        return;
    }
    recovery->ranks[event->rank].image_bytes = event->bytes;
    if (!recovery->saving)
        keel_recovery_act(recovery, KEEL_ACTION_COMMIT, KEEL_ALL_RANKS);
}

/* One slow checkpoint among equals is the machine's hiccup, and must not put off the next for long. */
static void learn_cost(struct keel_recovery *recovery, uint64_t cost_ns, uint64_t bytes)
{
    const bool alike = bytes <= recovery->bytes + recovery->bytes / 4;
    recovery->cost_ns = alike ? keel_min(cost_ns, 2 * recovery->cost_ns + KEEL_MS) : cost_ns;
    recovery->alike_in_a_row = alike ? recovery->alike_in_a_row + 1 : 0;
    recovery->bytes = bytes;
}

/* The first two of a size make the store's files, which costs several times as much as writing over them. */
uint64_t keel_round_usual_cost(const struct keel_recovery *recovery)
{
    return recovery->alike_in_a_row < 2 ? recovery->cost_ns / NEW_FILES_FACTOR : recovery->cost_ns;
}

void keel_round_committed(struct keel_recovery *recovery, uint64_t bytes)
{
    const uint64_t cost_ns = recovery->now_ns - recovery->round_began_ns;
    const bool suspend = recovery->suspend_wanted, move = recovery->move_wanted,
               was_covered = keel_recovery_is_covered(recovery);
    recovery->checkpoint++;
    recovery->committed_ns = recovery->now_ns;
    recovery->checkpoint_coverable = recovery->round_coverable;
    recovery->rollbacks_since_commit = 0;
    /* An aggregator that no group uses has no other progress to show. */
    for (int last = 1; last <= recovery->config.aggregators; last++)
        recovery->ranks[recovery->config.ranks - last].fruitless_deaths = 0;
    recovery->round = KEEL_ROUND_NONE;
    recovery->round_failed = false;
    learn_cost(recovery, cost_ns, bytes);
    recovery->early_ns += recovery->logs_outgrow ? keel_round_usual_cost(recovery) : 0;
    conclude(recovery);
    keel_cover_renew(recovery);

    struct keel_action *trim = keel_recovery_act(recovery, KEEL_ACTION_TRIM, KEEL_ALL_RANKS);
    trim->logging = recovery->logging;
    trim->bytes = bytes;
    trim->duration_ns = cost_ns;
    if (recovery->covered && !was_covered)
        keel_recovery_act(recovery, KEEL_ACTION_COVER_REGAINED, KEEL_ALL_RANKS);
    if (suspend) {
        keel_recovery_end(recovery, KEEL_OUTCOME_SUSPENDED, KEEL_SUSPENDED_STATUS);
    } else if (move) {
        /* No rank has gone past the checkpoint, so this rollback loses nothing. */
        recovery->phase = KEEL_JOB_ROLLING_BACK;
        keel_recovery_act(recovery, KEEL_ACTION_KILL, KEEL_ALL_RANKS);
    } else {
        go_on(recovery);
    }
}

/* When a checkpoint is worth taking to end an exposure. Each that has not helped for long doubles the wait,
 * so a program that shares files all the time soon pays no more than by the clock. */
static uint64_t shelter_ns(const struct keel_recovery *recovery)
{
    if (!recovery->exposed || recovery->config.interval_ns)
        return KEEL_NEVER;
    const uint64_t wait_ns = (LOG_SHARE - 1) * recovery->cost_ns << recovery->exposures_in_a_row;
    return keel_max(recovery->affordable_ns, recovery->renewed_ns + wait_ns);
}

uint64_t keel_round_deadline(const struct keel_recovery *recovery)
{
    if (!recovery->first_tried || recovery->round == KEEL_ROUND_SAVING)
        return KEEL_NEVER;
    if (recovery->round == KEEL_ROUND_STOPPING)
        return recovery->round_began_ns + STOP_PATIENCE_NS;
    /* A rank that still writes the image of an abandoned checkpoint has the next one's file open. */
    if (recovery->saving ||
        recovery->count[KEEL_RANK_RUNNING] + recovery->count[KEEL_RANK_PARKED] < recovery->config.ranks)
        return KEEL_NEVER;
    if (recovery->checkpoint_wanted || recovery->suspend_wanted || recovery->move_wanted)
        return 0;
    /* Each checkpoint empties the ranks' pipes into the coordinator's memory. */
    if (recovery->backlog)
        return KEEL_NEVER;
    if (recovery->logs_outgrow)
        return 0;
    const uint64_t pressed_ns = recovery->logs_press ? recovery->affordable_ns : shelter_ns(recovery);
    return keel_min(pressed_ns, recovery->due_ns);
}

/* A rank that has left without parking has no image to give, and whoever asks must not wait for one. */
static void refuse_if_one_has_left(struct keel_recovery *recovery)
{
    if (!recovery->count[KEEL_RANK_GONE] || !recovery->first_tried ||
        !(recovery->checkpoint_wanted || recovery->suspend_wanted || recovery->move_wanted))
        return;
    int gone = 0;
    while (recovery->ranks[gone].state != KEEL_RANK_GONE)
        gone++;
    recovery->checkpoint_wanted = recovery->suspend_wanted = recovery->move_wanted = false;
    keel_recovery_tell(recovery, KEEL_ACTION_ABANDON, gone, "it has exited");
}

void keel_round_advance(struct keel_recovery *recovery)
{
    refuse_if_one_has_left(recovery);
    if (recovery->now_ns < keel_round_deadline(recovery))
        return;
    if (recovery->round == KEEL_ROUND_NONE) {
        open_round(recovery);
        keel_recovery_act(recovery, KEEL_ACTION_STOP, KEEL_ALL_RANKS);
        return;
    }
    int late = 0;
    while (recovery->ranks[late].stopped)
        late++;
    keel_round_fail(recovery, late, "it does not stop; is it suspended, or in a debugger?");
}
