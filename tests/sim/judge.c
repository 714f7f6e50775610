/* Holds the protocol's decisions against what has really happened. It keeps its own account, and believes
 * nothing that struct keel_recovery says about why. */
#include <signal.h>

#include "world.h"

enum { DEATHS_TO_GIVE_UP = 5 };

struct excuses excuses;

static struct {
    bool first_tried; /* the checkpoint in MPI_Init is over */
    bool uncovered;   /* and the user has been told */
    bool ever_uncovered, said_why, suspension_wanted, evicted, anything_died, hopeless;
    bool spill_failed[MOST_RANKS], replaying[MOST_RANKS];
    int deaths[MOST_RANKS];
} account;

void judge_reset(void)
{
    excuses = (struct excuses){0};
}

static void begin(void)
{
    account.ever_uncovered = account.said_why = account.suspension_wanted = account.evicted = false;
    account.anything_died = account.hopeless = false;
    memset(account.deaths, 0, (size_t)world.scenario.ranks * sizeof *account.deaths);
}

void judge_event(const struct keel_event *event)
{
    if (event->kind == KEEL_EVENT_BEGIN)
        begin();
    if (event->kind == KEEL_EVENT_SPILT && event->text)
        account.spill_failed[event->rank] = true;
    if (event->kind == KEEL_EVENT_KILLED && !event->by_keel)
        account.hopeless |= ++account.deaths[event->rank] >= DEATHS_TO_GIVE_UP;
    if (event->kind == KEEL_EVENT_CAUGHT_UP)
        account.replaying[event->rank] = false;
    account.anything_died |= event->kind == KEEL_EVENT_KILLED || event->kind == KEEL_EVENT_HOST_LOST;
    account.suspension_wanted |= event->kind == KEEL_EVENT_SUSPEND_WANTED;
    account.evicted |= event->kind == KEEL_EVENT_EVICTED;
}

/* After a commit, or when all start: logging is off only for a reason. */
static void renew_cover(bool logging)
{
    bool possible = world.scenario.protection == KEEL_PROTECT_REPLAY;
    EACH_SEAT(seat) {
        possible &= !world.store.checkpoint || !seat->images[world.store.set].sharing;
        account.spill_failed[seat->rank] = account.replaying[seat->rank] = false;
    }
    if (possible && !logging)
        sim_fail(PROMISE_LEAST_LOSS, "the cover does not come back with a checkpoint, although it could");
    account.uncovered = !logging;
    account.ever_uncovered |= !logging;
}

static void judge_loss_of_cover(const struct keel_event *cause, const struct keel_action *action)
{
    const bool full = cause->log.starved && account.spill_failed[action->rank];
    if (cause->kind == KEEL_EVENT_BEGIN && account.uncovered)
        return; /* only news of what renew_cover has just judged */
    if (!full && cause->kind != KEEL_EVENT_UNCOVERED && !(cause->kind == KEEL_EVENT_STOPPED && cause->text))
        sim_fail(PROMISE_LEAST_LOSS, "the cover is given up without need: rank %d: %s", action->rank,
                 action->text);
    world.tally.full_logs += full;
    account.uncovered = account.ever_uncovered = true;
}

static void judge_rollback(const struct keel_event *cause, const struct keel_action *action)
{
    const struct seat *seat = &world.seats[action->rank];
    const bool killed = cause->kind == KEEL_EVENT_KILLED;
    const bool unsafe = killed && (account.uncovered || !account.first_tried || cause->text);
    /* A program that crashes may do so before its replay has found out that it is over. */
    const bool diverged = seat->replayed_wildly || (killed && cause->signal == SIGSEGV) ||
                          (cause->kind == KEEL_EVENT_ABORTED && excuses.short_of_memory);
    if (cause->kind != KEEL_EVENT_HOST_LOST && !unsafe && !diverged)
        sim_fail(PROMISE_LEAST_LOSS, "all ranks go back, although a replay was safe: rank %d %s",
                 action->rank, action->text);
    world.tally.rollbacks++;
    world.tally.divergences += cause->kind == KEEL_EVENT_DIVERGED;
}

static bool may_end_so(const struct keel_recovery *recovery)
{
    switch (recovery->outcome) {
    case KEEL_OUTCOME_COMPLETED:
        return !recovery->status;
    case KEEL_OUTCOME_SUSPENDED:
        return account.suspension_wanted || account.evicted;
    case KEEL_OUTCOME_STOPPED:
        return account.said_why && (account.hopeless || excuses.short_of_memory);
    default:
        return account.evicted ||
               (recovery->status && account.said_why &&
                (excuses.crashed || excuses.short_of_memory ||
                 (account.anything_died && world.scenario.protection == KEEL_PROTECT_NONE)));
    }
}

static void judge_end(void)
{
    const struct keel_recovery *recovery = &world.coordinator.recovery;
    EACH_SEAT(seat)
        if (seat->alive)
            sim_fail(PROMISE_ENDS, "the job ends, and leaves rank %d running", seat->rank);
    if (!may_end_so(recovery))
        sim_fail(PROMISE_LEAST_LOSS, "the job ends with status %d, with no need or without saying why",
                 recovery->status);
    const double cover = keel_recovery_cover(recovery);
    if (cover < 0 || cover > 1 || (!account.ever_uncovered && cover != 1))
        sim_fail(PROMISE_BOUNDED, "the cover is given as %g", cover);
}

void judge_action(const struct keel_event *cause, const struct keel_action *action)
{
    switch (action->kind) {
    case KEEL_ACTION_START:
    case KEEL_ACTION_TRIM:
        account.first_tried = world.store.checkpoint > 0;
        world.tally.checkpoints += action->kind == KEEL_ACTION_TRIM;
        renew_cover(action->logging);
        break;
    case KEEL_ACTION_ABANDON:
        account.first_tried |= *action->text != '\0';
        world.tally.failed_checkpoints++;
        break;
    case KEEL_ACTION_COVER_LOST:
        judge_loss_of_cover(cause, action);
        break;
    case KEEL_ACTION_END_LOGGING:
        if (!account.uncovered)
            sim_fail(PROMISE_BOUNDED, "logging ends, and nobody is told");
        if (memchr(account.replaying, true, (size_t)world.scenario.ranks))
            sim_fail(PROMISE_RIGHT, "the logs may be reused while a rank replays from them");
        break;
    case KEEL_ACTION_REPLAY:
        account.replaying[action->rank] = true;
        world.tally.replays++;
        break;
    case KEEL_ACTION_ROLLBACK:
        judge_rollback(cause, action);
        break;
    case KEEL_ACTION_SAY:
        account.said_why = true;
        break;
    case KEEL_ACTION_FINISH:
        judge_end();
        break;
    default:
        break;
    }
}

void judge_stuck(const char *how)
{
    enum { MOST_NAMED = 24 };
    EACH_SEAT(seat)
        if (seat->rank < MOST_NAMED)
            TRACE("rank %d on host %d: %s%s", seat->rank, world.coordinator.places[seat->rank],
                  seat->alive ? seat->doing : "dead", seat->process->caught_up ? "" : ", not caught up");
    sim_fail(PROMISE_ENDS, "%s", how);
}
