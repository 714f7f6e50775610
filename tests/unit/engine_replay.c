/* Ranks run a racy program from a seed, and are restarted at random. Every message carries a digest of all
 * that its sender has seen, so a replay that took any other turn would not repeat its frames. */
#include "world.h"

enum { RANKS = 4, MESSAGES = 60, SLOTS = 3, MOST_BYTES = 200 * 1024 };

struct program {
    uint64_t digest, calls;
    int sent, received, receives_posted;
    struct keel_request sends[SLOTS], receives[SLOTS];
    bool sending[SLOTS], receiving[SLOTS];
    uint64_t out[SLOTS][MOST_BYTES / 8], in[SLOTS][MOST_BYTES / 8];
};

static struct world world;
static struct program programs[RANKS];
static bool replaying[RANKS];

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
    keel_engine_send(&world.engines[rank], &program->sends[slot], (rank + program->sent++) % RANKS,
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
    struct keel_engine *engine = &world.engines[rank];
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
    return state;
}

static void start(int rank)
{
    memset(&programs[rank], 0, offsetof(struct program, out));
    programs[rank].digest = (uint64_t)rank + 1;
}

static void restart(int rank)
{
    struct keel_engine *engine = &world.engines[rank];
    keel_engine_fini(engine);
    start(rank);
    world_start(&world, rank);
    replaying[rank] = engine->journal.replaying;
}

static void start_world(uint64_t log_limit_bytes)
{
    world_init(&world, RANKS, log_limit_bytes);
    keel_keeper_set_logging(&world.keeper, true);
    for (int rank = 0; rank < RANKS; rank++) {
        start(rank);
        replaying[rank] = false;
    }
}

static void spill_if_starved(int rank, uint64_t *seed)
{
    uint64_t moved;
    if (keel_keeper_usage(&world.keeper, rank).starved || !draw(seed, 50))
        assert_int_equal(keel_keeper_spill(&world.keeper, rank, replaying, 300 * KEEL_KIB, &moved, NULL),
                         KEEL_OK);
}

static bool finished(void)
{
    for (int rank = 0; rank < RANKS; rank++)
        if (replaying[rank] || programs[rank].received < MESSAGES)
            return false;
    return true;
}

static void storm(uint64_t seed, uint64_t log_limit_bytes)
{
    start_world(log_limit_bytes);
    struct milestone {
        uint64_t calls, digest;
    } furthest[RANKS] = {{0}};
    int deaths = 0;
    for (int step = 0; !finished(); step++) {
        assert_true(step < 1000000);
        const int rank = (int)draw(&seed, RANKS);
        for (uint64_t rounds = 1 + draw(&seed, draw(&seed, 8) ? 3 : 60); rounds > 0; rounds--) {
            if (run_round(rank) == KEEL_ENGINE_BROKEN)
                fail_msg("rank %d: %s", rank, world.engines[rank].failure.text);
            if (programs[rank].calls == furthest[rank].calls)
                assert_int_equal(programs[rank].digest, furthest[rank].digest);
            if (programs[rank].calls > furthest[rank].calls)
                furthest[rank] = (struct milestone){programs[rank].calls, programs[rank].digest};
        }
        spill_if_starved(rank, &seed);
        if (deaths < 8 && !draw(&seed, 25)) {
            restart(rank);
            deaths++;
        }
    }
    assert_true(deaths > 0);
    world_fini(&world);
}

static void replay_repeats_everything_from_memory(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 25; seed++)
        storm(seed << 32, 64 * KEEL_MIB);
}

static void replay_repeats_everything_from_the_spill(void **state)
{
    (void)state;
    for (uint64_t seed = 25; seed < 50; seed++)
        storm(seed << 32, KEEL_LOG_LEAST_BYTES);
}

static void another_message_is_divergence(void **state)
{
    (void)state;
    start_world(64 * KEEL_MIB);
    for (int round = 0; round < 50 * RANKS; round++)
        run_round(round % RANKS);
    restart(1);
    for (int round = 0; round < 10; round++)
        assert_int_equal(run_round(1), KEEL_ENGINE_REPLAYING);
    programs[1].digest++;
    while (run_round(1) == KEEL_ENGINE_REPLAYING)
        continue;
    assert_int_equal(world.engines[1].failure.status, KEEL_ERR_DIVERGED);
    world_fini(&world);
}

static void a_message_left_out_is_divergence(void **state)
{
    (void)state;
    start_world(64 * KEEL_MIB);
    assert_true(keel_engine_send_now(&world.engines[0], 1, (struct keel_envelope){0}, &KEEL_NO_DATA));
    restart(0);
    keel_engine_begin(&world.engines[0]);
    assert_int_equal(keel_engine_settle(&world.engines[0]), KEEL_ENGINE_BROKEN);
    assert_non_null(strstr(world.engines[0].failure.text, "did not repeat a message to rank 1"));
    world_fini(&world);
}

static void readings_come_back_at_their_ticks(void **state)
{
    (void)state;
    start_world(64 * KEEL_MIB);
    struct keel_journal *journal = &world.engines[0].journal;
    for (uint64_t value = 10; value < 13; value++) {
        assert_true(keel_journal_note_reading(journal, 3, &value, sizeof value));
        world_step(&world, 0);
    }
    restart(0);
    uint64_t value = 0;
    assert_false(keel_journal_recall_reading(journal, 4, &value, sizeof value));
    assert_true(keel_journal_recall_reading(journal, 3, &value, sizeof value));
    assert_int_equal(value, 10);
    assert_false(keel_journal_recall_reading(journal, 3, &value, sizeof value));
    world_step(&world, 0);
    world_step(&world, 0); /* 11 is left unread */
    assert_true(keel_journal_recall_reading(journal, 3, &value, sizeof value));
    assert_int_equal(value, 12);
    world_fini(&world);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(replay_repeats_everything_from_memory),
        cmocka_unit_test(replay_repeats_everything_from_the_spill),
        cmocka_unit_test(another_message_is_divergence),
        cmocka_unit_test(a_message_left_out_is_divergence),
        cmocka_unit_test(readings_come_back_at_their_ticks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
