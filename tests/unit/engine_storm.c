/* Whole jobs in one process, from a seed: ranks on several hosts run a racy program through deaths,
 * checkpoints, spills, losses of cover, rollbacks that move them, and a bad network.
 *
 *     unit-engine_storm [SEEDS] */
#include "base/clock.h"
#include "heap.h"
#include "network.h"
#include "racer.h"
#include "world.h"

enum { MOST_FAULTS = 10, FRAMES_BYTES = 16 << 20 };

struct process {
    struct keel_arena arena; /* a copy of its host's view */
    struct keel_engine engine;
    struct program program;
    struct heap heap;
};

static struct rank {
    struct process process, image;
    char frames[FRAMES_BYTES];
    size_t frames_bytes;
    struct endpoint *endpoint; /* in its heap */
    uint64_t furthest_calls, furthest_digest;
} ranks[RANKS];

static struct world hosts[RANKS]; /* for their arenas, keepers and spills */
static int places[RANKS];
static bool replaying[RANKS], covered;
static struct network network;
static uint64_t seed, log_limit_bytes;
static unsigned seeds = 60;
static struct {
    unsigned replays, checkpoints, rollbacks, spills, losses_of_cover;
} seen;

static struct keel_keeper *keeper_of(int rank)
{
    return &hosts[places[rank]].keeper;
}

static void copy_process(struct process *to, const struct process *from)
{
    memcpy(to, from, offsetof(struct process, heap.bytes) + from->heap.used);
}

static uint64_t fast_clock(void)
{
    static uint64_t now_ns;
    return now_ns += 10 * KEEL_MS;
}

static void go_online(int rank)
{
    struct keel_engine *engine = &ranks[rank].process.engine;
    if (engine->wire.transport)
        keel_wire_disconnect(engine);
    struct endpoint *endpoint = ranks[rank].endpoint = network_open(&network);
    keel_wire_connect(engine, &endpoint->transport, fast_clock);
    for (int host = 0; host < RANKS; host++)
        if (host != places[rank])
            keel_keeper_publish(&hosts[host].keeper, rank, &endpoint->address, sizeof endpoint->address);
}

static void run(int rank)
{
    struct rank *it = &ranks[rank];
    struct process *process = &it->process;
    current_heap = &process->heap;
    const enum keel_engine_state state = run_round(&process->program, &process->engine);
    replaying[rank] = state != KEEL_ENGINE_LIVE;
    if (!replaying[rank] && !process->engine.wire.online)
        go_online(rank);
    current_heap = NULL;
    if (state == KEEL_ENGINE_BROKEN)
        fail_msg("seed %u, rank %d: %s", (unsigned)(seed >> 32), rank, process->engine.failure.text);
    if (process->program.calls == it->furthest_calls)
        assert_int_equal(process->program.digest, it->furthest_digest);
    if (process->program.calls > it->furthest_calls) {
        it->furthest_calls = process->program.calls;
        it->furthest_digest = process->program.digest;
    }
}

static void set_logging(bool logging)
{
    covered = logging;
    for (int host = 0; host < RANKS; host++)
        keel_keeper_set_logging(&hosts[host].keeper, logging);
}

static void make_hosts(void)
{
    const uint64_t host_count = 1 + draw(&seed, RANKS), password = draw(&seed, UINT64_MAX);
    for (int rank = 0; rank < RANKS; rank++)
        places[rank] = (int)draw(&seed, host_count);
    network.flight_count = 0;
    for (int host = 0; host < RANKS; host++) {
        world_init(&hosts[host], RANKS, log_limit_bytes);
        keel_keeper_place(&hosts[host].keeper, places, host, password);
    }
    set_logging(true);
}

static void drop_hosts(void)
{
    for (int host = 0; host < RANKS; host++)
        world_fini(&hosts[host]);
}

static enum keel_status write_frames(void *context, uint64_t offset, const void *bytes, size_t size,
                                     struct keel_error *why)
{
    (void)why;
    struct rank *it = context;
    assert_true(offset == it->frames_bytes && offset + size <= FRAMES_BYTES);
    memcpy(it->frames + offset, bytes, size);
    it->frames_bytes += size;
    return KEEL_OK;
}

static void checkpoint(void)
{
    for (int rank = 0; rank < RANKS; rank++)
        keel_engine_pause(&ranks[rank].process.engine);
    for (int rank = 0; rank < RANKS; rank++) {
        copy_process(&ranks[rank].image, &ranks[rank].process);
        ranks[rank].frames_bytes = 0;
        assert_int_equal(
            keel_keeper_save(keeper_of(rank), rank, (struct keel_sink){write_frames, &ranks[rank]}, NULL),
            KEEL_OK);
    }
    for (int host = 0; host < RANKS; host++)
        keel_keeper_trim(&hosts[host].keeper);
    set_logging(true);
    seen.checkpoints++;
}

static void restore(int rank)
{
    struct rank *it = &ranks[rank];
    const struct world *host = &hosts[places[rank]];
    if (it->endpoint)
        network_lose(it->endpoint, -1);
    it->endpoint = NULL;
    copy_process(&it->process, &it->image);
    it->process.arena = host->arena;
    keel_engine_rewind(&it->process.engine, host->spill, host->spill_bytes);
    replaying[rank] = keel_engine_settle(&it->process.engine) != KEEL_ENGINE_LIVE;
}

static void roll_back(void)
{
    drop_hosts();
    make_hosts();
    for (int rank = 0; rank < RANKS; rank++)
        assert_int_equal(
            keel_keeper_load(keeper_of(rank), rank, ranks[rank].frames, ranks[rank].frames_bytes, NULL),
            KEEL_OK);
    for (int rank = 0; rank < RANKS; rank++) {
        restore(rank);
        ranks[rank].furthest_calls = 0;
        assert_false(replaying[rank]);
    }
    seen.rollbacks++;
}

static void spill(int rank)
{
    bool replaying_here[RANKS];
    uint64_t moved;
    for (int other = 0; other < RANKS; other++)
        replaying_here[other] = replaying[other] && places[other] == places[rank];
    assert_int_equal(keel_keeper_spill(keeper_of(rank), rank, replaying_here, 300 * KEEL_KIB, &moved, NULL),
                     KEEL_OK);
    seen.spills += moved > 0;
}

static bool any_replay(void)
{
    return memchr(replaying, true, sizeof replaying);
}

static void strike(int rank)
{
    const uint64_t fault = draw(&seed, 10);
    if (fault < 4 && covered) {
        restore(rank);
        seen.replays++;
    } else if (fault < 5) {
        roll_back();
    } else if (fault < 9 && !any_replay()) {
        checkpoint();
    } else if (!any_replay()) {
        set_logging(false);
        seen.losses_of_cover++;
    }
}

static void start_job(void)
{
    make_hosts();
    for (int rank = 0; rank < RANKS; rank++) {
        struct process *process = &ranks[rank].process;
        memset(&process->heap, 0, offsetof(struct heap, bytes));
        process->arena = hosts[places[rank]].arena;
        current_heap = &process->heap;
        assert_int_equal(
            keel_engine_init(&process->engine, &process->arena, rank, world_alarm, &hosts[0], NULL), KEEL_OK);
        current_heap = NULL;
        assert_int_equal(keel_engine_settle(&process->engine), KEEL_ENGINE_LIVE);
        start_program(&process->program, rank);
        ranks[rank].endpoint = NULL;
        ranks[rank].furthest_calls = 0;
        replaying[rank] = false;
    }
    checkpoint();
}

static bool finished(void)
{
    for (int rank = 0; rank < RANKS; rank++)
        if (ranks[rank].process.program.received < MESSAGES)
            return false;
    return !any_replay();
}

static void storm(void)
{
    log_limit_bytes = draw(&seed, 2) ? KEEL_LOG_LEAST_BYTES : 64 * KEEL_MIB;
    start_job();
    for (int step = 0, faults = 0; !finished(); step++) {
        if (step == 200000)
            fail_msg("seed %u is stuck", (unsigned)(seed >> 32));
        const int rank = (int)draw(&seed, RANKS);
        for (uint64_t rounds = 1 + draw(&seed, draw(&seed, 8) ? 3 : 60); rounds > 0; rounds--)
            run(rank);
        const struct keel_log_usage usage = keel_keeper_usage(keeper_of(rank), rank);
        assert_true(usage.peak_bytes < log_limit_bytes);
        if (usage.starved || !draw(&seed, 50))
            spill(rank);
        if (faults < MOST_FAULTS && !draw(&seed, 20)) {
            strike(rank);
            faults++;
        }
    }
    drop_hosts();
}

static void every_job_ends_and_every_replay_repeats(void **state)
{
    (void)state;
    for (uint64_t number = 0; number < seeds; number++) {
        network.seed = ~(seed = number << 32);
        storm();
    }
    assert_true(seen.replays && seen.checkpoints > seeds && seen.rollbacks && seen.spills &&
                seen.losses_of_cover && network.breaks && network.silent_losses);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_job_ends_and_every_replay_repeats)};
    if (argc > 1)
        seeds = (unsigned)strtoul(argv[1], NULL, 10);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
