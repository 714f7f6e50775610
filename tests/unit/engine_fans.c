/* Long sends of one buffer to several ranks: logged once, and for all else as if each had its own copy. */
#include "log/archive.h"
#include "world.h"

enum { RANKS = 6, BYTES = 700001 };

#define LOG_BYTES (64 * KEEL_MIB)

static struct world world;
static char out[BYTES], in[RANKS][BYTES];
static enum keel_send_mode mode;
static size_t bytes;
static struct keel_request sends[RANKS], receives[RANKS];

static void fill(uint64_t seed)
{
    for (size_t at = 0; at < BYTES; at++)
        out[at] = (char)draw(&seed, 256);
}

static void begin(uint64_t log_limit_bytes, bool logging)
{
    world_init(&world, RANKS, log_limit_bytes);
    keel_keeper_set_logging(&world.keeper, logging);
    fill(1);
    mode = KEEL_SEND_STANDARD;
    bytes = BYTES;
}

static void post_send(int to)
{
    const struct keel_data data = keel_data_bytes(out, bytes);
    keel_engine_send(&world.engines[0], &sends[to], to, (struct keel_envelope){0}, &data, mode);
}

static void post_receive(int rank)
{
    const struct keel_data data = keel_data_bytes(memset(in[rank], 0, BYTES), BYTES);
    keel_engine_recv(&world.engines[rank], &receives[rank], (struct keel_envelope){0}, &data);
}

static void post_all(void)
{
    for (int rank = 1; rank < RANKS; rank++) {
        post_send(rank);
        post_receive(rank);
    }
}

static void check(int rank)
{
    assert_true(sends[rank].done && receives[rank].done);
    assert_memory_equal(in[rank], out, bytes);
}

static void check_all(void)
{
    for (int rank = 1; rank < RANKS; rank++)
        check(rank);
}

static void spread(void)
{
    post_all();
    world_run(&world);
    check_all();
}

static void assert_copies_held(size_t copies)
{
    const uint64_t held = keel_keeper_usage(&world.keeper, 0).held_bytes;
    assert_in_range(held, copies * BYTES, copies * BYTES + copies * BYTES / 4);
}

static void restart(int rank)
{
    keel_engine_fini(&world.engines[rank]);
    world_start(&world, rank);
}

static void catch_up(int rank)
{
    while (world.engines[rank].journal.replaying)
        world_step(&world, rank);
}

static void replay_all(void)
{
    for (int rank = 0; rank < RANKS; rank++) {
        restart(rank);
        if (rank)
            post_receive(rank);
        for (int to = 1; !rank && to < RANKS; to++)
            post_send(to);
        catch_up(rank);
    }
    check_all();
}

static void five_sends_take_the_memory_of_one_and_replay(void **state)
{
    (void)state;
    begin(LOG_BYTES, true);
    spread();
    assert_copies_held(1);
    assert_int_equal(world.engines[0].peers[2].frames_written, world.engines[2].peers[0].frames_taken);
    replay_all();
    fill(2);
    spread(); /* into other slots than those that the first still needs */
    assert_copies_held(2);
    world_fini(&world);
}

static void a_replay_with_other_bytes_diverges_at_an_alias_too(void **state)
{
    (void)state;
    begin(LOG_BYTES, true);
    spread();
    restart(0);
    for (int to = 1; to < RANKS; to++)
        post_send(to);
    while (!sends[1].done)
        world_step(&world, 0);
    out[BYTES / 2]++;
    keel_engine_begin(&world.engines[0]);
    keel_engine_progress(&world.engines[0], false);
    assert_non_null(strstr(world.engines[0].failure.text, "a message to rank 2 differs"));
    world_fini(&world);
}

static void a_late_receiver_holds_up_no_other(void **state)
{
    (void)state;
    begin(LOG_BYTES, true);
    for (int rank = 1; rank < RANKS; rank++)
        post_send(rank);
    for (int rank = RANKS - 1; rank; rank--) {
        post_receive(rank);
        world_run(&world);
        check(rank);
    }
    assert_copies_held(1);
    world_fini(&world);
}

static void a_send_that_is_posted_later_has_the_later_bytes(void **state)
{
    (void)state;
    begin(LOG_BYTES, true);
    post_send(1);
    post_send(2);
    post_receive(1);
    world_run(&world);
    check(1);
    fill(2);
    post_send(3);
    post_receive(3);
    world_run(&world);
    check(3);
    assert_int_equal(keel_engine_cancel(&world.engines[0], &sends[2]), KEEL_POST_STARTED);
    world_run(&world);
    assert_true(sends[2].cancelled && keel_list_empty(&world.engines[0].fans));
    world_fini(&world);
}

static void the_memory_is_free_when_the_last_channel_is_spilt(void **state)
{
    (void)state;
    bool replaying[RANKS] = {[RANKS - 1] = true};
    uint64_t moved;
    begin(LOG_BYTES, true);
    spread();
    assert_int_equal(keel_keeper_spill(&world.keeper, 0, replaying, UINT64_MAX, &moved, NULL), KEEL_OK);
    restart(0);
    for (int to = 1; to < RANKS; to++)
        post_send(to);
    catch_up(0);
    assert_copies_held(1);
    replaying[RANKS - 1] = false;
    assert_int_equal(keel_keeper_spill(&world.keeper, 0, replaying, UINT64_MAX, &moved, NULL), KEEL_OK);
    assert_in_range(keel_keeper_usage(&world.keeper, 0).held_bytes, 0, KEEL_LARGE_SLOT_BYTES);
    assert_in_range(keel_keeper_usage(&world.keeper, 0).spilt_bytes, BYTES, BYTES + BYTES / 100);
    replay_all();
    world_fini(&world);
}

static void spill(uint64_t most_bytes, const bool *replaying)
{
    uint64_t moved;
    assert_int_equal(keel_keeper_spill(&world.keeper, 0, replaying, most_bytes, &moved, NULL), KEEL_OK);
}

static void a_few_slices_of_spill_free_memory(void **state)
{
    (void)state;
    begin(LOG_BYTES, true);
    for (int round = 0; round < 4; round++)
        spread();
    const uint64_t held = keel_keeper_usage(&world.keeper, 0).held_bytes;
    for (int slice = 0; slice < RANKS; slice++)
        spill(2 * KEEL_LARGE_SLOT_BYTES, (bool[RANKS]){0});
    assert_true(keel_keeper_usage(&world.keeper, 0).held_bytes <= held - KEEL_LARGE_SLOT_BYTES);
    world_fini(&world);
}

static void a_damaged_label_of_an_alias_is_a_missing_segment(void **state)
{
    (void)state;
    begin(LOG_BYTES, true);
    spread();
    spill(UINT64_MAX, (bool[RANKS]){0});
    struct keel_spilt *label =
        (struct keel_spilt *)(world.spill + keel_arena_head(&world.arena, 0, 2)->last_spilt);
    assert_true(label->original);
    label->stamp++;
    restart(2);
    post_receive(2);
    while (keel_engine_settle(&world.engines[2]) == KEEL_ENGINE_REPLAYING) {
        keel_engine_begin(&world.engines[2]);
        keel_engine_progress(&world.engines[2], false);
    }
    assert_non_null(strstr(world.engines[2].failure.text, "a part of the logs is missing"));
    world_fini(&world);
}

static void slow_readers_do_not_starve_a_log_that_has_room(void **state)
{
    (void)state;
    begin(3 * KEEL_MIB / 2, true);
    keel_keeper_arm(&world.keeper, 0, UINT64_MAX);
    spread();
    assert_int_equal(world.alarms, 0);
    world_fini(&world);
}

static void memory_that_may_change_is_not_shared(void **state)
{
    (void)state;
    begin(LOG_BYTES, true);
    mode = KEEL_SEND_CHANGING;
    spread();
    assert_copies_held(RANKS - 1);
    world_fini(&world);
}

static void sharing_ends_with_the_small_slots(void **state)
{
    (void)state;
    enum { ROUNDS = 20 };
    begin(LOG_BYTES, true);
    mode = KEEL_SEND_SPREAD;
    bytes = KEEL_LEAST_SHARED_BYTES;
    spread();
    struct keel_pool *small = &world.engines[0].log.pools[KEEL_SLOT_SMALL];
    small->fresh = small->limit = world.engines[0].log.ledger->backed[KEEL_SLOT_SMALL];
    for (int round = 0; round < ROUNDS; round++)
        spread();
    assert_in_range(keel_keeper_usage(&world.keeper, 0).held_bytes, 0, 2 * bytes * ROUNDS * (RANKS - 1));
    world_fini(&world);
}

static void any_log_carries_them_without_cover(void **state)
{
    (void)state;
    for (uint64_t limit = KEEL_LOG_LEAST_BYTES; limit <= LOG_BYTES; limit *= 4) {
        begin(limit, false);
        for (uint64_t round = 0; round < 12; round++) {
            fill(round);
            spread();
        }
        assert_in_range(keel_keeper_usage(&world.keeper, 0).peak_bytes, 0, 6 * KEEL_MIB);
        world_fini(&world);
    }
}

static struct {
    char bytes[RANKS * BYTES];
    size_t size;
} file;

static enum keel_status write_file(void *context, uint64_t offset, const void *some, size_t size,
                                   struct keel_error *why)
{
    (void)context, (void)why;
    assert_true(offset + size <= sizeof file.bytes);
    memcpy(file.bytes + offset, some, size);
    file.size = offset + size;
    return KEEL_OK;
}

/* The engines stay as they are, like images. */
static void roll_back(void)
{
    static char saved[RANKS][sizeof file.bytes];
    size_t sizes[RANKS];
    for (int rank = 0; rank < RANKS; rank++)
        keel_engine_pause(&world.engines[rank]);
    for (int rank = 0; rank < RANKS; rank++) {
        file.size = 0;
        assert_int_equal(keel_keeper_save(&world.keeper, rank, (struct keel_sink){write_file, NULL}, NULL),
                         KEEL_OK);
        memcpy(saved[rank], file.bytes, sizes[rank] = file.size);
    }
    assert_int_equal(madvise(world.arena.base, world.arena.bytes, MADV_DONTNEED), 0);
    keel_keeper_set_logging(&world.keeper, true);
    for (int rank = 0; rank < RANKS; rank++)
        assert_int_equal(keel_keeper_load(&world.keeper, rank, saved[rank], sizes[rank], NULL), KEEL_OK);
    for (int rank = 0; rank < RANKS; rank++) {
        keel_engine_rewind(&world.engines[rank], NULL, 0);
        assert_int_equal(keel_engine_settle(&world.engines[rank]), KEEL_ENGINE_LIVE);
    }
}

/* Some readers are then in the middle of an alias or an original, and one has not been answered yet. */
static void a_rollback_may_come_at_any_step(void **state)
{
    (void)state;
    for (int steps = 0; steps < 28; steps++) {
        begin(LOG_BYTES, true);
        for (int rank = 1; rank < RANKS; rank++)
            post_send(rank);
        for (int rank = 1; rank < RANKS - 1; rank++)
            post_receive(rank);
        for (int step = 0; step < steps * RANKS; step++)
            world_step(&world, step % RANKS);
        roll_back();
        post_receive(RANKS - 1);
        world_run(&world);
        check_all();
        world_fini(&world);
    }
}

static void a_rollback_has_room_for_all_that_is_unread(void **state)
{
    (void)state;
    begin(KEEL_LOG_LEAST_BYTES, true);
    post_all();
    for (int frames = 0; frames < 2; frames++) {
        for (int rank = 1; rank < RANKS; rank++)
            world_step(&world, rank);
        while (world_step(&world, 0))
            continue;
    }
    roll_back();
    keel_keeper_set_logging(&world.keeper, false);
    world_run(&world);
    check_all();
    world_fini(&world);
}

static void a_record_holds_each_channels_own_frames(void **state)
{
    (void)state;
    static struct world other;
    begin(LOG_BYTES, true);
    spread();
    spill(UINT64_MAX, (bool[RANKS]){[2] = true});
    const struct keel_sink sink = {write_file, NULL};
    const struct keel_shelf shelf = {&world.arena, world.spill, world.spill_bytes, false};
    assert_int_equal(keel_archive_write(&world.keeper, shelf, 0, sink, NULL), KEEL_OK);
    world_init(&other, RANKS, LOG_BYTES);
    assert_int_equal(keel_archive_load(&other.keeper, 0, KEEL_ALL_STREAMS, file.bytes, file.size, NULL),
                     KEEL_OK);
    assert_true(keel_keeper_usage(&other.keeper, 0).spilt_bytes > (uint64_t)(RANKS - 1) * BYTES);
    world_fini(&other);
    world_fini(&world);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(five_sends_take_the_memory_of_one_and_replay),
        cmocka_unit_test(a_replay_with_other_bytes_diverges_at_an_alias_too),
        cmocka_unit_test(a_late_receiver_holds_up_no_other),
        cmocka_unit_test(a_send_that_is_posted_later_has_the_later_bytes),
        cmocka_unit_test(the_memory_is_free_when_the_last_channel_is_spilt),
        cmocka_unit_test(a_few_slices_of_spill_free_memory),
        cmocka_unit_test(a_damaged_label_of_an_alias_is_a_missing_segment),
        cmocka_unit_test(slow_readers_do_not_starve_a_log_that_has_room),
        cmocka_unit_test(memory_that_may_change_is_not_shared),
        cmocka_unit_test(sharing_ends_with_the_small_slots),
        cmocka_unit_test(any_log_carries_them_without_cover),
        cmocka_unit_test(a_rollback_may_come_at_any_step),
        cmocka_unit_test(a_rollback_has_room_for_all_that_is_unread),
        cmocka_unit_test(a_record_holds_each_channels_own_frames),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
