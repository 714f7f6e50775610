/* One storm for every transport: ranks run a racy program through engines, and are restarted at random, each
 * time with a new transport. On one host the transport is shared memory, which is the log itself. */
#include "base/clock.h"
#include "racer.h"
#include "variants.h"
#include "world.h"

enum { MOST_DEATHS = 8 };

static const struct variant *variant; /* NULL on one host */
static struct world worlds[RANKS];    /* by host; each uses the engines of its own ranks */
static int hosts;
static struct program programs[RANKS];
static bool replaying[RANKS];

static struct world *world_of(int rank)
{
    return &worlds[rank % hosts];
}

static void go_online(int rank)
{
    const struct keel_arena *arena = &world_of(rank)->arena;
    const struct keel_transport_options options = {.rank = rank,
                                                   .ranks = RANKS,
                                                   .log = keel_arena_segment(arena, rank, 0),
                                                   .log_bytes = arena->segments_bytes};
    struct keel_transport *transport = variant_open(variant, options);
    char address[KEEL_ADDRESS_MAX_BYTES];
    const size_t bytes = transport->ops->address(transport, address);
    keel_wire_connect(&world_of(rank)->engines[rank], transport, keel_now_ns);
    for (int host = 0; host < hosts; host++)
        if (host != rank % hosts)
            keel_keeper_publish(&worlds[host].keeper, rank, address, bytes);
}

static void run(int rank)
{
    struct keel_engine *engine = &world_of(rank)->engines[rank];
    const enum keel_engine_state state = run_round(&programs[rank], engine);
    if (state == KEEL_ENGINE_BROKEN)
        fail_msg("rank %d: %s", rank, engine->failure.text);
    replaying[rank] = state != KEEL_ENGINE_LIVE;
    if (variant && !replaying[rank] && !engine->wire.online)
        go_online(rank);
}

static void restart(int rank)
{
    keel_engine_fini(&world_of(rank)->engines[rank]);
    start_program(&programs[rank], rank);
    world_start(world_of(rank), rank);
    replaying[rank] = true;
}

static bool finished(void)
{
    for (int rank = 0; rank < RANKS; rank++)
        if (replaying[rank] || programs[rank].received < MESSAGES)
            return false;
    return true;
}

static void storm(uint64_t seed)
{
    int places[RANKS];
    for (int rank = 0; rank < RANKS; rank++)
        places[rank] = rank % hosts;
    for (int host = 0; host < hosts; host++) {
        world_init(&worlds[host], RANKS, 64 * KEEL_MIB);
        keel_keeper_place(&worlds[host].keeper, places, host, seed);
        keel_keeper_set_logging(&worlds[host].keeper, true);
    }
    for (int rank = 0; rank < RANKS; rank++)
        restart(rank);

    int deaths = variant && !variant_survives_readers(variant) ? MOST_DEATHS : 0;
    for (const uint64_t end_ns = keel_now_ns() + 60 * KEEL_SECOND; !finished();) {
        assert_true(keel_now_ns() < end_ns);
        const int rank = (int)draw(&seed, RANKS);
        for (uint64_t rounds = 1 + draw(&seed, draw(&seed, 8) ? 3 : 60); rounds > 0; rounds--)
            run(rank);
        if (deaths < MOST_DEATHS && !draw(&seed, 25)) {
            restart(rank);
            deaths++;
        }
    }
    assert_true(deaths > 0);
    for (int host = 0; host < hosts; host++)
        world_fini(&worlds[host]);
}

static uint64_t seeds = 2;

static void every_message_arrives_through_restarts(void **state)
{
    variant = *state;
    for (uint64_t seed = 1; seed <= seeds; seed++) {
        hosts = variant ? 2 + (int)(seed % 2) * 2 : 1;
        storm(seed << 32);
    }
}

/* An argument is the number of seeds. */
int main(int count, char **arguments)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_message_arrives_through_restarts)};
    if (count > 1)
        seeds = strtoul(arguments[1], NULL, 10);
    return cmocka_run_group_tests_name("shared memory", tests, NULL, NULL) +
           variants_run(tests, KEEL_COUNT_OF(tests));
}
