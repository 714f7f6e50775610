/* What the log does for the sake of caches: resting read slots, storing past the cache for far readers, and
 * growing in long steps. */
#include "log/forecast.h"
#include "world.h"

enum { MESSAGE_BYTES = 60001, MESSAGES_PER_SEGMENT = 3 };

static struct world world;
static bool lines_are_slow;

static bool comes_slowly(void *context, const _Atomic uint64_t *word)
{
    (void)context, (void)word;
    return lines_are_slow;
}

static void begin(uint64_t log_limit_bytes)
{
    static const struct keel_arena_ops ops = {
        .back = world_back, .wake = world_wake, .comes_slowly = comes_slowly};
    world_init(&world, 2, log_limit_bytes);
    world.arena.ops = &ops;
    lines_are_slow = false;
}

static void pass_messages(int count, int receiver, size_t bytes)
{
    static char out[MESSAGE_BYTES], in[MESSAGE_BYTES];
    static uint64_t seed;
    const struct keel_data sent = keel_data_bytes(out, bytes), received = keel_data_bytes(in, bytes);
    for (int i = 0; i < count; i++) {
        struct keel_request sending = {0}, receiving = {0};
        for (size_t at = 0; at < bytes; at++)
            out[at] = (char)draw(&seed, 256);
        keel_engine_send(&world.engines[0], &sending, receiver, (struct keel_envelope){0}, &sent,
                         KEEL_SEND_STANDARD);
        keel_engine_recv(&world.engines[receiver], &receiving, (struct keel_envelope){0}, &received);
        world_run(&world);
        assert_true(sending.done && receiving.done);
        assert_memory_equal(in, out, bytes);
    }
}

static uint32_t slots_ever_used(void)
{
    return world.engines[0].log.pools[KEEL_SLOT_LARGE].fresh;
}

static void an_uncached_copy_is_exact_at_every_alignment(void **state)
{
    (void)state;
    enum { ROOM = 6 * KEEL_LINE_BYTES };
    alignas(KEEL_LINE_BYTES) char from[ROOM], to[ROOM], expected[ROOM];
    for (size_t at = 0; at < ROOM; at++)
        from[at] = (char)(at % 255 + 1);
    for (size_t offset = 0; offset <= KEEL_LINE_BYTES; offset++) {
        for (size_t bytes = 0; bytes < ROOM - 2 * KEEL_LINE_BYTES; bytes++) {
            memset(to, 0, ROOM);
            memset(expected, 0, ROOM);
            keel_copy_uncached(to + offset, from + bytes % 7, bytes);
            memcpy(expected + offset, from + bytes % 7, bytes);
            assert_memory_equal(to, expected, ROOM);
        }
    }
}

static void a_copy_to_cold_memory_is_exact_at_every_alignment(void **state)
{
    (void)state;
    enum { ROOM = 5 * KEEL_KIB };
    alignas(KEEL_LINE_BYTES) static char from[ROOM], to[ROOM], expected[ROOM];
    for (size_t at = 0; at < ROOM; at++)
        from[at] = (char)(at % 251 + 1);
    for (size_t offset = 0; offset <= KEEL_LINE_BYTES; offset += 4) {
        for (size_t bytes = 4090; bytes < 4500; bytes++) {
            memset(to, 0, ROOM);
            memset(expected, 0, ROOM);
            keel_copy_to_cold(to + offset, from + bytes % 7, bytes);
            memcpy(expected + offset, from + bytes % 7, bytes);
            assert_memory_equal(to, expected, ROOM);
        }
    }
}

static void a_bare_log_goes_round_a_few_mebibytes(void **state)
{
    (void)state;
    begin(64 * KEEL_MIB);
    pass_messages(200, 0, MESSAGE_BYTES);
    assert_in_range(slots_ever_used(), 1, 3); /* its own core reads those */
    pass_messages(200, 1, MESSAGE_BYTES);
    assert_in_range(slots_ever_used(), KEEL_COOLING_SLOTS + 1, KEEL_COOLING_SLOTS + 5);
    world_fini(&world);
}

static void a_small_log_does_not_wait_for_slots_to_cool(void **state)
{
    (void)state;
    begin(KEEL_LOG_LEAST_BYTES);
    pass_messages(200, 1, MESSAGE_BYTES);
    assert_true(slots_ever_used() < KEEL_COOLING_SLOTS);
    world_fini(&world);
}

static void the_way_of_storing_follows_the_reader_but_not_one_sample(void **state)
{
    (void)state;
    begin(64 * KEEL_MIB);
    const struct keel_stream *channel = &world.engines[0].log.streams[1];
    pass_messages(10 * MESSAGES_PER_SEGMENT, 1, MESSAGE_BYTES);
    lines_are_slow = true;
    pass_messages(MESSAGES_PER_SEGMENT, 1, MESSAGE_BYTES);
    assert_false(keel_forecast_uncached(channel, MESSAGE_BYTES));
    pass_messages(10 * MESSAGES_PER_SEGMENT, 1, MESSAGE_BYTES);
    assert_true(keel_forecast_uncached(channel, MESSAGE_BYTES));
    assert_false(keel_forecast_uncached(channel, KEEL_LEAST_UNCACHED_BYTES - 1));
    pass_messages(3, 1, KEEL_LEAST_UNCACHED_BYTES + 5); /* in one frame */
    lines_are_slow = false;
    pass_messages(10 * MESSAGES_PER_SEGMENT, 1, MESSAGE_BYTES);
    assert_false(keel_forecast_uncached(channel, MESSAGE_BYTES));
    world_fini(&world);
}

static uint64_t peak_bytes(int rank)
{
    return keel_keeper_usage(&world.keeper, rank).peak_bytes;
}

static void fill_both_logs(void)
{
    static char bytes[MESSAGE_BYTES];
    const struct keel_data data = keel_data_bytes(bytes, sizeof bytes);
    for (int rank = 0; rank < 2; rank++) {
        struct keel_request sending = {0}, receiving = {0};
        keel_engine_recv(&world.engines[!rank], &receiving, (struct keel_envelope){0}, &data);
        keel_engine_send(&world.engines[rank], &sending, !rank, (struct keel_envelope){0}, &data,
                         KEEL_SEND_STANDARD);
        world_run(&world);
    }
}

static void logs_grow_side_by_side_and_go_on_after_a_checkpoint(void **state)
{
    (void)state;
    begin(256 * KEEL_MIB);
    keel_keeper_set_logging(&world.keeper, true);
    while (peak_bytes(0) < 8 * KEEL_MIB)
        fill_both_logs();
    keel_keeper_arm(&world.keeper, 0, 15 * KEEL_MIB);
    keel_keeper_call(&world.keeper, 0, KEEL_ATTENTION_STOP);
    while (peak_bytes(0) < 10 * KEEL_MIB)
        pass_messages(1, 1, MESSAGE_BYTES);
    assert_in_range(peak_bytes(0), 10 * KEEL_MIB, 11 * KEEL_MIB);
    keel_log_prepare(&world.engines[1].log);
    assert_in_range(peak_bytes(1), 17 * KEEL_MIB, 19 * KEEL_MIB);
    keel_keeper_call(&world.keeper, 0, 0);
    pass_messages(MESSAGES_PER_SEGMENT, 1, MESSAGE_BYTES);
    assert_in_range(peak_bytes(0), 17 * KEEL_MIB, 19 * KEEL_MIB);
    world_fini(&world);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_uncached_copy_is_exact_at_every_alignment),
        cmocka_unit_test(a_copy_to_cold_memory_is_exact_at_every_alignment),
        cmocka_unit_test(a_bare_log_goes_round_a_few_mebibytes),
        cmocka_unit_test(a_small_log_does_not_wait_for_slots_to_cool),
        cmocka_unit_test(logs_grow_side_by_side_and_go_on_after_a_checkpoint),
        cmocka_unit_test(the_way_of_storing_follows_the_reader_but_not_one_sample),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
