/* The counts by which a deadlock is told from a message on its way. */
#include "engine/census.h"
#include "world.h"

enum { RANKS = 3 };

static void post(struct world *world, int from, int to)
{
    assert_true(
        keel_engine_send_now(&world->engines[from], to, (struct keel_envelope){0, from, 0}, &KEEL_NO_DATA));
}

static uint64_t total(const struct world *world)
{
    uint64_t sum = 0;
    for (int rank = 0; rank < RANKS; rank++)
        sum += keel_engine_balance(&world->engines[rank]);
    return sum;
}

static void balances_cancel_once_every_frame_is_taken(void **state)
{
    (void)state;
    struct world world;
    world_init(&world, RANKS, KEEL_LOG_LEAST_BYTES);
    for (int from = 0; from < RANKS; from++) {
        for (int to = 0; to < RANKS; to++) {
            post(&world, from, to);
            assert_int_not_equal(total(&world), 0);
            world_run(&world);
            assert_int_equal(total(&world), 0);
        }
    }
    world_fini(&world);
}

/* Plain totals would cancel: rank 1's old count misses a frame that it took, and one that it wrote. */
static void an_old_balance_does_not_cancel_by_chance(void **state)
{
    (void)state;
    struct world world;
    world_init(&world, RANKS, KEEL_LOG_LEAST_BYTES);
    const uint64_t old = keel_engine_balance(&world.engines[1]);
    post(&world, 0, 1);
    post(&world, 1, 0);
    world_run(&world);
    assert_int_not_equal(
        keel_engine_balance(&world.engines[0]) + old + keel_engine_balance(&world.engines[2]), 0);
    world_fini(&world);
}

static void a_sender_that_waits_for_room_is_not_at_rest(void **state)
{
    (void)state;
    struct world world;
    world_init(&world, RANKS, KEEL_LOG_LEAST_BYTES);
    struct keel_engine *engine = &world.engines[0];
    struct keel_request request = {0};
    static char bytes[KEEL_PIECE_BYTES];
    const struct keel_data data = keel_data_bytes(bytes, sizeof bytes);
    while (keel_engine_send(engine, &request, 1, (struct keel_envelope){0}, &data, KEEL_SEND_STANDARD) ==
           KEEL_POST_DONE)
        assert_true(keel_engine_is_at_rest(engine));
    assert_false(keel_engine_is_at_rest(engine));
    world_run(&world);
    assert_true(keel_engine_is_at_rest(engine));
    world_fini(&world);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(balances_cancel_once_every_frame_is_taken),
        cmocka_unit_test(an_old_balance_does_not_cancel_by_chance),
        cmocka_unit_test(a_sender_that_waits_for_room_is_not_at_rest),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
