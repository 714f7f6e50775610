/* Plans apart from their algorithms: barriers, many at once, the cache, and sizes that do not match. */
#include "collective/plan.h"
#include "world.h"

enum { RANKS = 17 };

static struct world world;
static struct keel_team teams[RANKS];
static struct keel_plan_cache caches[RANKS];

static const int hosts[RANKS] = {0, 0, 0, 1, 2, 2, 2, 2, 2, 3, 3, 0, 0, 4, 4, 4, 4};
static struct keel_site together, crowded = {.crowded = true}, spread = {.hosts = hosts};
static struct keel_site *site; /* of the teams that are formed next */

static int use_site(void **state)
{
    site = *state;
    return 0;
}

#define ON(where, test)                                  \
    {                                                    \
#test " " #where, test, use_site, NULL, &(where) \
    }
#define EVERYWHERE(test) ON(together, test), ON(crowded, test), ON(spread, test)

static void leave_teams(void)
{
    for (int rank = 0; rank < RANKS; rank++)
        keel_team_leave(&teams[rank]);
}

static int set_up(void **state)
{
    (void)state;
    world_init(&world, RANKS, 64 * KEEL_MIB);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    for (int rank = 0; rank < RANKS; rank++)
        keel_plan_cache_clear(&caches[rank]);
    leave_teams();
    world_fini(&world);
    return 0;
}

/* Of the first `size` ranks, and with a second side the `other_size` after them. */
static void form_teams(int size, int other_size)
{
    static uint64_t context;
    const struct keel_members sides[2] = {{size, 0, 1, NULL}, {other_size, size, 1, NULL}};
    context++;
    leave_teams();
    for (int rank = 0; rank < size + other_size; rank++)
        teams[rank] = (struct keel_team){.engine = &world.engines[rank],
                                         .cache = &caches[rank],
                                         .site = site,
                                         .context = context,
                                         .rank = rank - sides[rank >= size].first,
                                         .local = sides[rank >= size],
                                         .remote = sides[rank < size]};
}

static struct keel_plan *begin(int rank, struct keel_collective collective)
{
    struct keel_plan *plan = keel_plan_make(&teams[rank], &collective);
    assert_non_null(plan);
    keel_plan_start(plan, NULL, NULL);
    return plan;
}

static void finish(struct keel_plan *plan)
{
    assert_true(keel_plan_done(plan));
    assert_null(keel_plan_mismatch(plan));
    keel_plan_release(plan);
}

static void hold_barrier(int size, int other_size, int late)
{
    struct keel_plan *plans[RANKS];
    form_teams(size, other_size);
    for (int rank = 0; rank < size + other_size; rank++)
        plans[rank] = rank == late ? NULL : begin(rank, keel_barrier());
    world_run(&world);
    for (int rank = 0; rank < size + other_size; rank++)
        if (rank != late && (!other_size || (rank < size) != (late < size)))
            assert_false(keel_plan_done(plans[rank]));
    plans[late] = begin(late, keel_barrier());
    world_run(&world);
    for (int rank = 0; rank < size + other_size; rank++)
        finish(plans[rank]);
}

static void nobody_leaves_a_barrier_before_the_last_comes(void **state)
{
    (void)state;
    for (int count = 1; count <= RANKS; count++) {
        for (int late = 0; late < count; late++) {
            hold_barrier(count, 0, late);
            hold_barrier(count - count / 3, count / 3, late);
        }
    }
}

static void add(const void *state, void *out, const void *left, const void *right, size_t count)
{
    (void)state;
    for (size_t i = 0; i < count; i++)
        ((int *)out)[i] = ((const int *)left)[i] + ((const int *)right)[i];
}

static const struct keel_combiner sum = {add, NULL, sizeof(int), false};

static void persistent_plans_start_in_any_order_among_others(void **state)
{
    (void)state;
    enum { SIZE = 5, PLANS = 20 };
    int totals[SIZE][PLANS];
    int words[SIZE][PLANS];
    struct keel_plan *persistent[SIZE][PLANS];
    struct keel_plan *single[SIZE][PLANS];
    form_teams(SIZE, 0);
    for (int rank = 0; rank < SIZE; rank++) {
        for (int i = 0; i < PLANS; i++) {
            struct keel_collective total = keel_allreduce(&totals[rank][i], &totals[rank][i], 1, sum);
            persistent[rank][i] = keel_plan_make_persistent(&teams[rank], &total);
        }
    }
    for (int round = 1; round <= 3; round++) {
        for (int rank = 0; rank < SIZE; rank++) {
            for (int i = 0; i < PLANS; i++) {
                int chosen = (i + 7 * rank * round) % PLANS;
                totals[rank][chosen] = round * chosen;
                keel_plan_start(persistent[rank][chosen], NULL, NULL);
                words[rank][i] = 100 * rank + i;
                single[rank][i] = begin(rank, keel_bcast(&words[rank][i], sizeof(int), i % SIZE));
            }
        }
        world_run(&world);
        for (int i = 0; i < SIZE * PLANS; i++) {
            assert_int_equal(totals[i / PLANS][i % PLANS], SIZE * round * (i % PLANS));
            assert_int_equal(words[i / PLANS][i % PLANS], 100 * (i % PLANS % SIZE) + i % PLANS);
            finish(single[i / PLANS][i % PLANS]);
        }
    }
    for (int i = 0; i < SIZE * PLANS; i++)
        finish(persistent[i / PLANS][i % PLANS]);
}

static void a_cached_plan_serves_any_team_of_its_shape_and_no_other(void **state)
{
    (void)state;
    static const int sizes[] = {3, 3, 4, 3};
    const struct keel_plan *used[KEEL_COUNT_OF(sizes)];
    int totals[RANKS];
    for (size_t turn = 0; turn < KEEL_COUNT_OF(sizes); turn++) {
        struct keel_plan *plans[RANKS];
        form_teams(sizes[turn], 0);
        for (int rank = 0; rank < sizes[turn]; rank++) {
            totals[rank] = 1;
            plans[rank] = begin(rank, keel_allreduce(&totals[rank], &totals[rank], 1, sum));
            used[turn] = plans[0];
        }
        world_run(&world);
        for (int rank = 0; rank < sizes[turn]; rank++) {
            assert_int_equal(totals[rank], sizes[turn]);
            finish(plans[rank]);
        }
    }
    assert_ptr_equal(used[0], used[1]);
    assert_ptr_not_equal(used[0], used[2]);
    assert_ptr_equal(used[0], used[3]);
}

static int sends_between_hosts(const struct keel_plan *plan)
{
    int count = 0;
    for (const struct keel_step *step = plan->steps; step < plan->steps + plan->step_count; step++)
        count += step->kind == KEEL_STEP_SEND && site->hosts[step->peer] != site->hosts[plan->rank];
    return count;
}

/* With the same caches throughout, so a plan for one placing must not be taken for another's. */
static void only_one_rank_of_a_host_talks_to_other_hosts(void **state)
{
    (void)state;
    enum { HOSTS = 4, ROUNDS = 2 };
    static int blocks[RANKS], words[RANKS];
    static struct keel_site blocked = {.hosts = blocks};
    site = &blocked;
    for (int turn = 0; turn < 2; turn++) {
        for (int rank = 0; rank < RANKS; rank++)
            blocks[rank] = (rank + 2 * turn) / 5;
        form_teams(RANKS, 0);
        int counts[3] = {0};
        for (int rank = 0; rank < RANKS; rank++) {
            const struct keel_collective collectives[] = {keel_barrier(),
                                                          keel_allreduce(&words[rank], &words[rank], 1, sum),
                                                          keel_bcast(&words[rank], sizeof(int), 7)};
            for (size_t i = 0; i < KEEL_COUNT_OF(collectives); i++) {
                struct keel_plan *plan = keel_plan_make(&teams[rank], &collectives[i]);
                counts[i] += sends_between_hosts(plan);
                keel_plan_release(plan);
            }
        }
        assert_int_equal(counts[0], HOSTS * ROUNDS);
        assert_int_equal(counts[1], HOSTS * ROUNDS);
        assert_int_equal(counts[2], HOSTS - 1);
    }
}

/* Rank 8 passes the message on to ranks 9 to 15. */
static void a_broken_broadcast_fails_all_below_the_break(void **state)
{
    (void)state;
    enum { SIZE = 16, BYTES = 100000 };
    static char buffers[SIZE][BYTES];
    struct keel_plan *plans[SIZE];
    form_teams(SIZE, 0);
    for (int rank = 0; rank < SIZE; rank++)
        plans[rank] = begin(rank, keel_bcast(buffers[rank], rank == 8 ? 10 : BYTES, 0));
    world_run(&world);
    assert_int_equal(keel_plan_mismatch(plans[8])->member, 0);
    assert_int_equal(keel_plan_mismatch(plans[8])->bytes, BYTES);
    assert_int_equal(keel_plan_mismatch(plans[8])->expected_bytes, 10);
    for (int rank = 0; rank < SIZE; rank++) {
        assert_true(keel_plan_done(plans[rank]));
        assert_int_equal(keel_plan_mismatch(plans[rank]) != NULL, rank >= 8);
        keel_plan_release(plans[rank]);
    }
}

static uint64_t all_logs_bytes(void)
{
    uint64_t bytes = 0;
    for (int rank = 0; rank < RANKS; rank++) {
        assert_int_equal(keel_engine_settle(&world.engines[rank]), KEEL_ENGINE_LIVE);
        bytes += keel_keeper_usage(&world.keeper, rank).held_bytes;
    }
    return bytes;
}

/* A copy for each receiver would take 16 MiB in the broadcast, and as much in the allgather. */
static void what_goes_to_all_on_a_host_is_logged_once(void **state)
{
    (void)state;
    enum { BYTES = 1 << 20, BLOCK_BYTES = 60000 };
    static char buffers[RANKS][BYTES], block[BLOCK_BYTES];
    struct keel_plan *plans[RANKS];
    keel_keeper_trim(&world.keeper);
    keel_keeper_set_logging(&world.keeper, true);
    form_teams(RANKS, 0);
    for (int gathers = 0; gathers < 2; gathers++) {
        const uint64_t before = all_logs_bytes();
        for (int rank = 0; rank < RANKS; rank++)
            plans[rank] = begin(rank, gathers ? keel_allgather(block, buffers[rank], sizeof block)
                                              : keel_bcast(buffers[rank], BYTES, 3));
        world_run(&world);
        for (int rank = 0; rank < RANKS; rank++)
            finish(plans[rank]);
        assert_in_range(all_logs_bytes(), 0, before + (gathers ? 8 : 4) * KEEL_MIB);
    }
    keel_keeper_set_logging(&world.keeper, false);
}

static void a_wrong_count_fails_an_allreduce_everywhere_and_spoils_no_other(void **state)
{
    (void)state;
    for (int size = 2; size <= RANKS; size++) {
        int wrong[RANKS][3] = {{0}};
        int right[RANKS];
        struct keel_plan *plans[RANKS][2];
        form_teams(size, 0);
        for (int rank = 0; rank < size; rank++) {
            right[rank] = 1;
            plans[rank][0] =
                begin(rank, keel_allreduce(wrong[rank], wrong[rank], rank == size / 2 ? 3 : 2, sum));
            plans[rank][1] = begin(rank, keel_allreduce(&right[rank], &right[rank], 1, sum));
        }
        world_run(&world);
        for (int rank = 0; rank < size; rank++) {
            assert_true(keel_plan_done(plans[rank][0]));
            assert_non_null(keel_plan_mismatch(plans[rank][0]));
            keel_plan_release(plans[rank][0]);
            assert_int_equal(right[rank], size);
            finish(plans[rank][1]);
        }
    }
}

static void long_operands_of_different_sizes_fail_though_their_pieces_are_alike(void **state)
{
    (void)state;
    enum { SIZE = 4, COUNT = 140000, LONGER = 150000 };
    static int operands[SIZE][LONGER];
    struct keel_plan *plans[SIZE];
    form_teams(SIZE, 0);
    for (int rank = 0; rank < SIZE; rank++)
        plans[rank] = begin(rank, keel_allreduce(operands[rank], operands[rank], rank ? COUNT : LONGER, sum));
    world_run(&world);
    assert_int_equal(keel_plan_mismatch(plans[1])->bytes, sizeof operands[0]);
    for (int rank = 0; rank < SIZE; rank++) {
        assert_true(keel_plan_done(plans[rank]));
        assert_non_null(keel_plan_mismatch(plans[rank]));
        keel_plan_release(plans[rank]);
    }
}

enum { ODD_BYTES = 7 }; /* which divides the size of no piece */

/* Each byte of the left element meets the opposite one of the right. */
static void cross(const void *state, void *out, const void *left, const void *right, size_t count)
{
    (void)state;
    for (size_t at = 0; at < count * ODD_BYTES; at += ODD_BYTES) {
        uint8_t element[ODD_BYTES];
        for (size_t i = 0; i < ODD_BYTES; i++)
            element[i] =
                (uint8_t)(((const uint8_t *)left)[at + i] - ((const uint8_t *)right)[at + ODD_BYTES - 1 - i]);
        memcpy((char *)out + at, element, ODD_BYTES);
    }
}

static void a_fold_takes_elements_that_straddle_pieces(void **state)
{
    (void)state;
    enum { COUNT = 30011, BYTES = COUNT * ODD_BYTES };
    static uint8_t operands[2][BYTES], expected[BYTES];
    const struct keel_combiner crossing = {.apply = cross, .element_bytes = ODD_BYTES, .loose = true};
    struct keel_plan *plans[2];
    for (size_t i = 0; i < sizeof operands; i++)
        operands[i % 2][i / 2] = (uint8_t)keel_scramble(i);
    cross(NULL, expected, operands[0], operands[1], COUNT);
    form_teams(2, 0);
    for (int rank = 0; rank < 2; rank++)
        plans[rank] = begin(rank, keel_allreduce(operands[rank], operands[rank], COUNT, crossing));
    world_run(&world);
    for (int rank = 0; rank < 2; rank++) {
        finish(plans[rank]);
        assert_memory_equal(operands[rank], expected, BYTES);
    }
}

/* Two ranks on a ring are each other's neighbours on both sides. */
static void paired_neighbours_get_what_was_sent_their_way(void **state)
{
    (void)state;
    for (int size = 1; size <= 3; size++) {
        int out[3][2] = {{0, 1}, {10, 11}, {20, 21}};
        int in[3][2];
        struct keel_plan *plans[3];
        form_teams(size, 0);
        for (int rank = 0; rank < size; rank++) {
            const int ring[2] = {(rank + size - 1) % size, (rank + 1) % size};
            plans[rank] = begin(
                rank,
                (struct keel_collective){.kind = KEEL_NEIGHBOUR_EXCHANGE,
                                         .send = {keel_data_bytes(out[rank], sizeof(int)), sizeof(int), NULL},
                                         .recv = {keel_data_bytes(in[rank], sizeof(int)), sizeof(int), NULL},
                                         .neighbours = &(struct keel_neighbours){2, 2, ring, ring, true}});
        }
        world_run(&world);
        for (int rank = 0; rank < size; rank++) {
            assert_int_equal(in[rank][0], out[(rank + size - 1) % size][1]);
            assert_int_equal(in[rank][1], out[(rank + 1) % size][0]);
            finish(plans[rank]);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        EVERYWHERE(nobody_leaves_a_barrier_before_the_last_comes),
        EVERYWHERE(persistent_plans_start_in_any_order_among_others),
        ON(together, a_cached_plan_serves_any_team_of_its_shape_and_no_other),
        ON(together, only_one_rank_of_a_host_talks_to_other_hosts),
        ON(together, a_broken_broadcast_fails_all_below_the_break),
        ON(together, what_goes_to_all_on_a_host_is_logged_once),
        EVERYWHERE(a_wrong_count_fails_an_allreduce_everywhere_and_spoils_no_other),
        ON(together, long_operands_of_different_sizes_fail_though_their_pieces_are_alike),
        ON(together, a_fold_takes_elements_that_straddle_pieces),
        EVERYWHERE(paired_neighbours_get_what_was_sent_their_way),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
