/* What is done to a job, and when. A fault comes after so many of the programs' calls, or lies in wait for
 * one of the protocol's decisions. Either way it falls between two turns, so at any point of any task. */
#include <signal.h>

#include "world.h"

#define HOST_TIMEOUT_NS (2 * KEEL_SECOND)
#define LONG_FREEZE_NS (6 * KEEL_SECOND) /* longer than a checkpoint waits for a rank to stop */
enum { MOST_MISHAPS = 8, MOST_LONG_FREEZES = 2 };

static struct {
    unsigned left, mishaps_left, long_freezes_left;
    uint64_t usual_gap, calls_to_next, turns_to_next;
    enum keel_action_kind ambush;
    bool lurking;
    int victim; /* or KEEL_ALL_RANKS for any */
} faults;

static void plan_next(void)
{
    static const enum keel_action_kind ambushes[] = {
        KEEL_ACTION_REPLAY, KEEL_ACTION_REPLAY, KEEL_ACTION_START,     KEEL_ACTION_STOP,
        KEEL_ACTION_SAVE,   KEEL_ACTION_COMMIT, KEEL_ACTION_TRIM,      KEEL_ACTION_SPILL,
        KEEL_ACTION_SPILL,  KEEL_ACTION_KILL,   KEEL_ACTION_RECOVERED, KEEL_ACTION_END_LOGGING,
        KEEL_ACTION_RELEASE};
    faults.calls_to_next = faults.left ? 1 + draw(2 * faults.usual_gap) : 0;
    faults.turns_to_next = 0;
    faults.lurking = faults.left && one_in(2);
    faults.ambush = ambushes[draw(KEEL_COUNT_OF(ambushes))];
}

void faults_reset(uint64_t expected_calls)
{
    faults.left = world.scenario.faults;
    faults.mishaps_left = MOST_MISHAPS;
    faults.long_freezes_left = MOST_LONG_FREEZES;
    faults.usual_gap = 1 + expected_calls / (faults.left + 1);
    plan_next();
}

bool faults_befall(unsigned odds)
{
    if (!faults.mishaps_left || !one_in(odds))
        return false;
    faults.mishaps_left--;
    return true;
}

void faults_note_call(void)
{
    if (!faults.calls_to_next || --faults.calls_to_next || faults.turns_to_next)
        return;
    faults.turns_to_next = 1;
    faults.victim = own_seat()->rank;
    sim_fuel = 1 + draw(60);
}

void faults_note_action(const struct keel_action *action)
{
    if (!faults.lurking || action->kind != faults.ambush || faults.turns_to_next)
        return;
    faults.turns_to_next = 1 + draw((uint64_t)2 << draw(6));
    faults.victim = one_in(3) ? KEEL_ALL_RANKS : action->rank;
}

static void kill_rank(struct seat *seat)
{
    const struct keel_recovery *recovery = &world.coordinator.recovery;
    if (!seat->alive)
        return;
    TRACE("FAULT: rank %d is killed (%s)", seat->rank, seat->doing);
    world.tally.kills++;
    world.tally.kills_in_replay += recovery->ranks[seat->rank].state == KEEL_RANK_REPLAYING;
    world.tally.kills_in_checkpoint += recovery->round != KEEL_ROUND_NONE;
    process_kill(seat, SIGKILL);
}

static void cut(struct host *host, uint64_t until_ns)
{
    host->cut_until_ns = keel_max(host->cut_until_ns, until_ns);
    host->orders.blocked_until_ns = host->reports.blocked_until_ns = host->cut_until_ns;
}

/* One that is only cut off works on until its lease runs out. */
static void lose_host(struct host *host, bool cut_off)
{
    int sound = 0;
    EACH_HOST(other)
        sound += other->cut_until_ns != KEEL_NEVER;
    if (sound < 2 || host->cut_until_ns == KEEL_NEVER)
        return;
    TRACE("FAULT: host %d %s", host->number, cut_off ? "is cut off" : "dies");
    world.tally.hosts_lost++;
    cut(host, KEEL_NEVER);
    if (!cut_off)
        agent_die(host);
    host->lost_ns = sim_now_ns + (one_in(4) ? HOST_TIMEOUT_NS : draw_delay(100 * KEEL_US));
    task_wake(&world.coordinator.task, host->lost_ns);
}

static void freeze(struct seat *seat)
{
    const bool for_long = faults.long_freezes_left && one_in(8);
    const uint64_t duration_ns = for_long ? LONG_FREEZE_NS : draw_delay(KEEL_MS);
    faults.long_freezes_left -= for_long;
    TRACE("FAULT: rank %d stands still for %.6f s", seat->rank, (double)duration_ns / KEEL_SECOND);
    task_freeze(&seat->task, duration_ns);
}

static void strike_host(struct host *host)
{
    const uint64_t kind = draw(8);
    if (kind < 5) {
        lose_host(host, kind < 2);
    } else if (kind < 7) {
        TRACE("FAULT: host %d is cut off for a while", host->number);
        cut(host, sim_now_ns + draw_delay(2 * KEEL_MS));
    } else if (world.scenario.protection != KEEL_PROTECT_NONE) {
        TRACE("keel evacuate host %d", host->number);
        host->evacuating = true;
        coordinator_request(KEEL_EVENT_MOVE_WANTED);
    }
}

static void strike_job(void)
{
    const uint64_t kind = draw(12);
    if (world.scenario.protection == KEEL_PROTECT_NONE)
        return;
    if (kind < 9) {
        coordinator_request(KEEL_EVENT_CHECKPOINT_WANTED);
    } else if (kind < 11) {
        coordinator_request(kind == 9 ? KEEL_EVENT_SUSPEND_WANTED : KEEL_EVENT_EVICTED);
    } else {
        TRACE("FAULT: the coordinator dies");
        world.coordinator.finished = true;
    }
}

static struct seat *any_seat(void)
{
    return &world.seats[draw((uint64_t)world.scenario.ranks)];
}

void faults_after_turn(struct task *task)
{
    if (!faults.turns_to_next || --faults.turns_to_next || world.coordinator.finished)
        return;
    struct seat *seat = faults.victim != KEEL_ALL_RANKS ? &world.seats[faults.victim]
                        : task->heap                    ? KEEL_CONTAINER_OF(task, struct seat, task)
                                                        : any_seat();
    const uint64_t kind = draw(20);
    if (kind < 2 && world.scenario.fleet) {
        strike_host(&world.hosts[world.coordinator.places[seat->rank]]);
    } else if (kind >= 2 && kind < 6) {
        strike_job();
    } else if (kind == 6) {
        freeze(seat);
    } else {
        kill_rank(seat);
        if (kind == 7)
            kill_rank(any_seat());
    }
    world.advanced_ns = sim_now_ns;
    faults.left--;
    plan_next();
}
