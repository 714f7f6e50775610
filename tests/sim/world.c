/* One job, from its seed to its end. */
#include "world.h"

#include <inttypes.h>
#include <sys/mman.h>

#include "history.h"
#include "program.h"

#define PATIENCE_NS (120 * KEEL_SECOND)
#define ARENAS_BYTES (512 * KEEL_GIB)
enum { FEW_RANKS = 32, PATIENCE_TURNS_PER_RANK = 1 << 16, TEXTS_BYTES = 1 << 20 };

struct world world;

static char *arenas, texts[TEXTS_BYTES];
static size_t arenas_used, texts_used;

const char *world_keep(const char *text)
{
    const size_t bytes = strlen(text) + 1;
    if (texts_used + bytes > sizeof texts)
        texts_used = 0;
    texts_used += bytes;
    return memcpy(texts + texts_used - bytes, text, bytes);
}

static bool is_large(void)
{
    return world.scenario.ranks > FEW_RANKS;
}

/* Each arena of a job lies in a new place. Packets in flight may still point into the old ones. */
char *world_arena_memory(const struct keel_arena *arena)
{
    char *base = arenas + arenas_used;
    arenas_used += keel_round_up(arena->bytes, KEEL_HUGE_PAGE_BYTES);
    if (arenas_used > ARENAS_BYTES)
        sim_give_up("the job has used too many arenas");
    if (!is_large())
        memset(base, 0, (size_t)((char *)keel_arena_ledger(arena, arena->ranks) - arena->base));
    return base;
}

#define PICK(...) ((const uint64_t[]){__VA_ARGS__}[draw(sizeof((const uint64_t[]){__VA_ARGS__}) / 8)])

static struct scenario choose_scenario(int ranks)
{
    struct scenario it = {.ranks = (int)PICK(1, 2, 2, 2, 2, 3, 3, 3, 3, 3, 4, 4, 4, 5, 6, 8)};
    it.ranks = ranks ? ranks : one_in(200) ? 9 + (int)draw(16) : it.ranks;
    it.members =
        it.ranks - (it.ranks > 2 && one_in(3) ? 1 + (int)draw(keel_min((uint64_t)it.ranks / 2, 4)) : 0);
    it.quotas = (struct keel_quotas){PICK(0, 8, 8, 8), PICK(1, 8, 8), KEEL_KIB * PICK(16, 1 << 20, 1 << 20)};
    it.direct_path = (enum keel_direct_path)PICK(KEEL_DIRECT_AUTO, KEEL_DIRECT_FRAMES, KEEL_DIRECT_CMA,
                                                 KEEL_DIRECT_CMA, KEEL_DIRECT_RDMA);
    it.crowded = one_in(2);
    it.fleet = one_in(2);
    it.hosts = it.fleet ? 2 + (int)draw(MOST_HOSTS - 1) : 1;
    it.wrapped = one_in(10);
    it.reuses_addresses = one_in(2);
    it.protection = one_in(50)   ? KEEL_PROTECT_NONE
                    : one_in(16) ? KEEL_PROTECT_CHECKPOINT
                                 : KEEL_PROTECT_REPLAY;
    it.log_limit_bytes = KEEL_LOG_LEAST_BYTES * PICK(1, 1, 1, 1, 1, 1, 2, 4);
    it.spill_limit_bytes = KEEL_KIB * PICK(0, 16, 256, 1 << 20, 1 << 20, 1 << 20);
    it.slice_bytes = KEEL_KIB * PICK(1, 256, 8192);
    it.interval_ns = KEEL_US * PICK(0, 0, 0, 300, 2000, 1000000);
    it.magnification = PICK(1, 64, 512);
    it.growth_ns = KEEL_US * PICK(0, 10, 3000);
    it.link_ns = KEEL_US * PICK(1, 5, 30);
    it.network_ns = KEEL_US * PICK(1, 5, 50);
    it.disk_ns = KEEL_US * PICK(1, 20, 200);
    it.restart_ns = KEEL_US * PICK(1, 20, 200, 2000);
    it.turn_bits = (unsigned)PICK(7, 9, 11, 11);
    it.faults = (unsigned)PICK(0, 1, 1, 2, 2, 3, 3, 4, 6, 10);
    it.break_odds = (unsigned)PICK(0, 0, 100, 10);
    it.loss_odds = (unsigned)PICK(0, 0, 100, 10);
    it.refusal_odds = (unsigned)PICK(0, 20, 3);
    it.disk_odds = (unsigned)PICK(0, 0, 0, 40, 6);
    it.memory_odds = one_in(30) ? 4 : 0;
    it.heavy = it.ranks <= FEW_RANKS && one_in(6);
    if (it.heavy && one_in(2)) {
        it.log_limit_bytes = KEEL_LOG_LEAST_BYTES;
        it.interval_ns = KEEL_SECOND; /* so that no checkpoint comes to the logs' help */
        it.faults += 3;
    }
    return it;
}

static void trace_scenario(const struct scenario *it)
{
    static const char *const protections[] = {"replay", "checkpoint", "none"};
    TRACE("seed %" PRIu64 ": -n %d --protect %s --log-limit %" PRIu64 "K --spill-limit %" PRIu64
          "K --checkpoint-every %" PRIu64 "us, on %d host%s, with %d aggregators",
          sim_seed, it->members, protections[it->protection], it->log_limit_bytes >> 10,
          it->spill_limit_bytes >> 10, it->interval_ns / KEEL_US, it->hosts, it->fleet ? "s" : "",
          it->ranks - it->members);
}

static void create_machines(void)
{
    arenas = sim_reserve(ARENAS_BYTES + KEEL_HUGE_PAGE_BYTES);
    arenas += -(uintptr_t)arenas % KEEL_HUGE_PAGE_BYTES;
    madvise(arenas, ARENAS_BYTES, MADV_NOHUGEPAGE);
    world.seats = (struct seat *)sim_reserve(MOST_RANKS * sizeof *world.seats);
    task_create(&world.coordinator.task, sim_reserve(STACK_BYTES));
    for (int host = 0; host < MOST_HOSTS; host++) {
        world.hosts[host].number = host;
        task_create(&world.hosts[host].task, sim_reserve(STACK_BYTES));
    }
}

static void renew_salt(void)
{
    const uint64_t key = keel_segment_key(0, 0);
    sim_salt = keel_scramble(sim_salt + 1);
    if (key == keel_segment_key(0, 0))
        sim_give_up("instrument.h no longer gives each job its own segment keys");
}

static void set_up(uint64_t seed, int ranks)
{
    if (!arenas)
        create_machines();
    sim_seed = seed;
    sim_chance = keel_scramble(seed + 1);
    sim_now_ns = world.advanced_ns = 0;
    renew_salt();
    world.scenario = choose_scenario(ranks);
    trace_scenario(&world.scenario);
    if (is_large())
        madvise(arenas, arenas_used, MADV_DONTNEED);
    arenas_used = 0;
    world.store = (struct store){0};
    EACH_SEAT(seat) {
        if (!seat->process)
            process_create(seat, (int)(seat - world.seats));
        seat->task.pace_ns = one_in(6) ? 8 * KEEL_US : KEEL_US;
    }
    history_reset();
    judge_reset();
    faults_reset(program_choose());
}

/* Until the coordinator has finished or died. */
static void run_once(void)
{
    const uint64_t most_turns = (uint64_t)world.scenario.ranks * PATIENCE_TURNS_PER_RANK;
    uint64_t advanced_ns = 0, turns = 0;
    tasks_reset(world.scenario.turn_bits);
    network_reset();
    coordinator_start();
    while (!world.coordinator.finished) {
        struct task *task = tasks_turn();
        if (!task)
            judge_stuck("nothing is left to happen");
        turns = advanced_ns == world.advanced_ns ? turns + 1 : 0;
        advanced_ns = world.advanced_ns;
        if (sim_now_ns - advanced_ns > PATIENCE_NS || turns > most_turns)
            judge_stuck("no rank gets on");
        faults_after_turn(task);
    }
    EACH_HOST(host)
        agent_die(host);
}

void world_run(uint64_t seed, int ranks)
{
    const struct keel_recovery *recovery = &world.coordinator.recovery;
    set_up(seed, ranks);
    run_once();
    while (recovery->phase != KEEL_JOB_OVER || recovery->outcome >= KEEL_OUTCOME_STOPPED) {
        TRACE("keel resume");
        world.tally.resumptions++;
        run_once();
    }
    if (recovery->outcome == KEEL_OUTCOME_COMPLETED)
        history_check();
    TRACE("the job has ended with status %d", recovery->status);
}
