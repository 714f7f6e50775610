/* What a replay notices, and what it is served. */
#include "racer.h"
#include "world.h"

static struct world world;
static struct program programs[RANKS];

static enum keel_engine_state step(int rank)
{
    return run_round(&programs[rank], &world.engines[rank]);
}

static void restart(int rank)
{
    keel_engine_fini(&world.engines[rank]);
    start_program(&programs[rank], rank);
    world_start(&world, rank);
}

static void start_world(void)
{
    world_init(&world, RANKS, 64 * KEEL_MIB);
    keel_keeper_set_logging(&world.keeper, true);
    for (int rank = 0; rank < RANKS; rank++)
        start_program(&programs[rank], rank);
}

static void another_message_is_divergence(void **state)
{
    (void)state;
    start_world();
    for (int round = 0; round < 50 * RANKS; round++)
        step(round % RANKS);
    restart(1);
    for (int round = 0; round < 10; round++)
        assert_int_equal(step(1), KEEL_ENGINE_REPLAYING);
    programs[1].digest++;
    while (step(1) == KEEL_ENGINE_REPLAYING)
        continue;
    assert_int_equal(world.engines[1].failure.status, KEEL_ERR_DIVERGED);
    world_fini(&world);
}

static void a_journalled_frame_cannot_pass_for_a_record(void **state)
{
    (void)state;
    start_world();
    struct keel_journal *journal = &world.engines[0].journal;
    const struct keel_record_header frame = {.mark = keel_segment_key(0, 0) + KEEL_LINE_BYTES,
                                             .stamp = 0x12345678};
    assert_true(keel_journal_note(journal, &(struct keel_input){KEEL_INPUT_FETCH, 1, &frame}));
    const char *segment =
        keel_arena_segment(&world.arena, 0, journal->log->streams[journal->inputs].newest_slot);
    assert_non_null(memmem(segment, KEEL_KIB, &frame.stamp, sizeof frame.stamp));
    assert_null(memmem(segment, KEEL_KIB, &frame.mark, sizeof frame.mark));
    world_fini(&world);
}

static void a_message_left_out_is_divergence(void **state)
{
    (void)state;
    start_world();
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
    start_world();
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
        cmocka_unit_test(another_message_is_divergence),
        cmocka_unit_test(a_journalled_frame_cannot_pass_for_a_record),
        cmocka_unit_test(a_message_left_out_is_divergence),
        cmocka_unit_test(readings_come_back_at_their_ticks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
