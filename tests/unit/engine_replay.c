/* Ranks run a racy program from a seed, and are restarted at random. Every message carries a digest of all
 * that its sender has seen, so a replay that took any other turn would not repeat its frames. */
#include "base/clock.h"
#include "network.h"
#include "variants.h"
#include "world.h"

enum { RANKS = 4, MESSAGES = 60, SLOTS = 3, MOST_BYTES = 200 * 1024 };

struct program {
    uint64_t digest, calls;
    int sent, received, receives_posted;
    struct keel_request sends[SLOTS], receives[SLOTS];
    bool sending[SLOTS], receiving[SLOTS];
    uint64_t out[SLOTS][MOST_BYTES / 8], in[SLOTS][MOST_BYTES / 8];
};

/* Each host has a world with an engine for every rank, and uses those of its own. */
static struct world worlds[RANKS];
static int hosts;
static const struct variant *variant; /* what carries packets between hosts; NULL for `network` */
static struct network network;
static struct program programs[RANKS];
static bool replaying[RANKS];

static struct world *world_of(int rank)
{
    return &worlds[rank % hosts];
}

static struct keel_engine *engine_of(int rank)
{
    return &world_of(rank)->engines[rank];
}

static uint64_t fast_clock(void)
{
    static uint64_t now_ns;
    return now_ns += variant ? KEEL_MS : 10 * KEEL_MS;
}

static struct keel_transport *open_transport(int rank)
{
    if (!variant)
        return &network_open(&network)->transport;
    const struct keel_arena *arena = &world_of(rank)->arena;
    return variant_open(variant, (struct keel_transport_options){.rank = rank,
                                                                 .ranks = RANKS,
                                                                 .log = keel_arena_segment(arena, rank, 0),
                                                                 .log_bytes = arena->segments_bytes});
}

static void go_online(int rank)
{
    char address[KEEL_ADDRESS_MAX_BYTES];
    struct keel_transport *transport = open_transport(rank);
    const size_t bytes = transport->ops->address(transport, address);
    keel_wire_connect(engine_of(rank), transport, fast_clock);
    for (int host = 0; host < hosts; host++)
        if (host != rank % hosts)
            keel_keeper_publish(&worlds[host].keeper, rank, address, bytes);
}

static void see(struct program *program, uint64_t value)
{
    program->digest = keel_scramble(program->digest ^ value);
}

static void post_send(int rank, int slot)
{
    static const size_t scales[] = {8, 100, 5000, 40000, MOST_BYTES - 8};
    struct program *program = &programs[rank];
    uint64_t seed = program->digest;
    const size_t words = 1 + draw(&seed, scales[draw(&seed, KEEL_COUNT_OF(scales))] / 8);
    for (size_t i = 0; i < words; i++)
        program->out[slot][i] = program->digest + i;
    const struct keel_data data = keel_data_bytes(program->out[slot], words * 8);
    keel_engine_send(engine_of(rank), &program->sends[slot], (rank + program->sent++) % RANKS,
                     (struct keel_envelope){.source = rank}, &data,
                     draw(&seed, 4) ? KEEL_SEND_STANDARD : KEEL_SEND_SYNCHRONOUS);
    program->sending[slot] = true;
}

static void check_receive(struct program *program, int slot)
{
    const struct keel_request *receive = &program->receives[slot];
    size_t wrong = 0;
    for (size_t i = 0; i < receive->message_bytes / 8; i++)
        wrong += program->in[slot][i] != program->in[slot][0] + i;
    assert_int_equal(wrong, 0);
    see(program, program->in[slot][0] + (uint64_t)receive->peer + program->calls);
    program->receiving[slot] = false;
    program->received++;
}

/* One round of the program: it posts what it can, tests, and looks at what has completed. */
static enum keel_engine_state run_round(int rank)
{
    struct program *program = &programs[rank];
    struct keel_engine *engine = engine_of(rank);
    const int slot = (int)(program->calls++ % SLOTS);
    if (!program->sending[slot] && program->sent < MESSAGES)
        post_send(rank, slot);
    if (!program->receiving[slot] && program->receives_posted < MESSAGES) {
        const struct keel_data data = keel_data_bytes(program->in[slot], MOST_BYTES);
        keel_engine_recv(engine, &program->receives[slot], (struct keel_envelope){.source = KEEL_ANY}, &data);
        program->receiving[slot] = true;
        program->receives_posted++;
    }
    keel_engine_begin(engine);
    for (int inputs = 0; inputs < 4 && keel_engine_progress(engine, false); inputs++)
        continue;
    if (program->sending[slot] && program->sends[slot].done) {
        program->sending[slot] = false;
        see(program, program->calls);
    }
    if (program->receiving[slot] && program->receives[slot].done)
        check_receive(program, slot);
    const enum keel_engine_state state = keel_engine_settle(engine);
    replaying[rank] = state != KEEL_ENGINE_LIVE;
    if (hosts > 1 && !replaying[rank] && !engine->wire.online)
        go_online(rank);
    return state;
}

static void start(int rank)
{
    memset(&programs[rank], 0, offsetof(struct program, out));
    programs[rank].digest = (uint64_t)rank + 1;
}

static void restart(int rank)
{
    struct keel_engine *engine = engine_of(rank);
    keel_engine_fini(engine);
    start(rank);
    world_start(world_of(rank), rank);
    replaying[rank] = engine->journal.replaying;
}

static void start_world(uint64_t log_limit_bytes, int host_count)
{
    hosts = host_count;
    network.flight_count = 0;
    for (int host = 0; host < hosts; host++) {
        int places[RANKS];
        for (int rank = 0; rank < RANKS; rank++)
            places[rank] = rank % hosts;
        world_init(&worlds[host], RANKS, log_limit_bytes);
        keel_keeper_place(&worlds[host].keeper, places, host, 12345);
        keel_keeper_set_logging(&worlds[host].keeper, true);
    }
    for (int rank = 0; rank < RANKS; rank++)
        restart(rank);
}

static void end_world(void)
{
    for (int host = 0; host < hosts; host++)
        world_fini(&worlds[host]);
}

static void spill_if_starved(int rank, uint64_t *seed)
{
    struct keel_keeper *keeper = &world_of(rank)->keeper;
    bool replaying_here[RANKS];
    uint64_t moved;
    for (int other = 0; other < RANKS; other++)
        replaying_here[other] = replaying[other] && world_of(other) == world_of(rank);
    if (keel_keeper_usage(keeper, rank).starved || !draw(seed, 50))
        assert_int_equal(keel_keeper_spill(keeper, rank, replaying_here, 300 * KEEL_KIB, &moved, NULL),
                         KEEL_OK);
}

static bool finished(void)
{
    for (int rank = 0; rank < RANKS; rank++)
        if (replaying[rank] || programs[rank].received < MESSAGES)
            return false;
    return true;
}

static void storm(uint64_t seed, uint64_t log_limit_bytes, int host_count)
{
    start_world(log_limit_bytes, host_count);
    struct milestone {
        uint64_t calls, digest;
    } furthest[RANKS] = {{0}};
    const int most_deaths = variant && !variant_survives_readers(variant) ? 0 : 8;
int deaths = 0;
    for (int step = 0; !finished(); step++) {
        assert_true(step < 1000000);
        const int rank = (int)draw(&seed, RANKS);
        for (uint64_t rounds = 1 + draw(&seed, draw(&seed, 8) ? 3 : 60); rounds > 0; rounds--) {
            if (run_round(rank) == KEEL_ENGINE_BROKEN)
                fail_msg("rank %d: %s", rank, engine_of(rank)->failure.text);
            if (programs[rank].calls == furthest[rank].calls)
                assert_int_equal(programs[rank].digest, furthest[rank].digest);
            if (programs[rank].calls > furthest[rank].calls)
                furthest[rank] = (struct milestone){programs[rank].calls, programs[rank].digest};
        }
        spill_if_starved(rank, &seed);
        if (deaths < most_deaths && !draw(&seed, 25)) {
            restart(rank);
            deaths++;
        }
    }
    assert_true(deaths > 0 || !most_deaths);
    end_world();
}

static void replay_repeats_everything_from_memory(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 25; seed++)
        storm(seed << 32, 64 * KEEL_MIB, 1);
}

static void replay_repeats_everything_from_the_spill(void **state)
{
    (void)state;
    for (uint64_t seed = 25; seed < 50; seed++)
        storm(seed << 32, KEEL_LOG_LEAST_BYTES, 1);
}

static void replay_repeats_everything_across_a_bad_network(void **state)
{
    (void)state;
    for (uint64_t seed = 50; seed < 110; seed++)
        storm(seed << 32, seed % 2 ? KEEL_LOG_LEAST_BYTES : 64 * KEEL_MIB, 2 + (int)(seed % 3));
    assert_true(network.breaks > 0 && network.silent_losses > 0);
}

static void replay_repeats_everything_across_a_transport(void **state)
{
    variant = *state;
    for (uint64_t seed = 110; seed < 113; seed++)
        storm(seed << 32, seed % 2 ? KEEL_LOG_LEAST_BYTES : 64 * KEEL_MIB, 2 + (int)(seed % 3));
}

static void another_message_is_divergence(void **state)
{
    (void)state;
    start_world(64 * KEEL_MIB, 1);
    for (int round = 0; round < 50 * RANKS; round++)
        run_round(round % RANKS);
    restart(1);
    for (int round = 0; round < 10; round++)
        assert_int_equal(run_round(1), KEEL_ENGINE_REPLAYING);
    programs[1].digest++;
    while (run_round(1) == KEEL_ENGINE_REPLAYING)
        continue;
    assert_int_equal(engine_of(1)->failure.status, KEEL_ERR_DIVERGED);
    end_world();
}

static void a_message_left_out_is_divergence(void **state)
{
    (void)state;
    start_world(64 * KEEL_MIB, 1);
    assert_true(keel_engine_send_now(engine_of(0), 1, (struct keel_envelope){0}, &KEEL_NO_DATA));
    restart(0);
    keel_engine_begin(engine_of(0));
    assert_int_equal(keel_engine_settle(engine_of(0)), KEEL_ENGINE_BROKEN);
    assert_non_null(strstr(engine_of(0)->failure.text, "did not repeat a message to rank 1"));
    end_world();
}

static void readings_come_back_at_their_ticks(void **state)
{
    (void)state;
    start_world(64 * KEEL_MIB, 1);
    struct keel_journal *journal = &engine_of(0)->journal;
    for (uint64_t value = 10; value < 13; value++) {
        assert_true(keel_journal_note_reading(journal, 3, &value, sizeof value));
        world_step(world_of(0), 0);
    }
    restart(0);
    uint64_t value = 0;
    assert_false(keel_journal_recall_reading(journal, 4, &value, sizeof value));
    assert_true(keel_journal_recall_reading(journal, 3, &value, sizeof value));
    assert_int_equal(value, 10);
    assert_false(keel_journal_recall_reading(journal, 3, &value, sizeof value));
    world_step(world_of(0), 0);
    world_step(world_of(0), 0); /* 11 is left unread */
    assert_true(keel_journal_recall_reading(journal, 3, &value, sizeof value));
    assert_int_equal(value, 12);
    end_world();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(replay_repeats_everything_from_memory),
        cmocka_unit_test(replay_repeats_everything_from_the_spill),
        cmocka_unit_test(replay_repeats_everything_across_a_bad_network),
        cmocka_unit_test(another_message_is_divergence),
        cmocka_unit_test(a_message_left_out_is_divergence),
        cmocka_unit_test(readings_come_back_at_their_ticks),
    };
    const struct CMUnitTest transport_tests[] = {cmocka_unit_test(replay_repeats_everything_across_a_transport)};
    return cmocka_run_group_tests(tests, NULL, NULL) +
           variants_run(transport_tests, KEEL_COUNT_OF(transport_tests));
}
