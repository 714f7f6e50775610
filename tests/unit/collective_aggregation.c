/* Aggregators against a simple model, with all ranks making progress in a seeded order. */
#include <fenv.h>

#include "collective/aggregation/protocol.h"
#include "world.h"

enum { MOST_MEMBERS = 17, MOST_AGGREGATORS = 5, UNTOUCHED = 0x55 };

/* In doubles: the longest short operand, and one that takes each lane round more than once. */
enum { LONGEST_SHORT = KEEL_SHORT_OPERAND_BYTES / sizeof(double), LONG = 40001 };

static const struct keel_quotas plenty = {.groups = 100, .operations = 100, .payload_bytes = KEEL_GIB};

static struct {
    struct world world;
    int ranks, aggregator_count;
    uint64_t seed, contexts;
    struct keel_aggregator *aggregators[MOST_AGGREGATORS];
    struct keel_aggregation aggregation;
    struct keel_site sites[MOST_MEMBERS];
    struct keel_plan_cache caches[MOST_MEMBERS];
} job;

/* Members [0, split) are one side, and any others the second. */
struct group {
    int size, split;
    int ranks[MOST_MEMBERS];
    struct keel_team teams[MOST_MEMBERS];
};

struct call {
    struct group *group;
    enum keel_collective_kind kind;
    int root; /* among all members */
    size_t count;
    bool in_place, persistent;
    enum keel_operation operation;

    uint64_t seed;
    struct keel_reduction reduction;
    double *send[MOST_MEMBERS], *recv[MOST_MEMBERS];
    struct keel_plan *plans[MOST_MEMBERS];
};

static void begin_job(int ranks, int aggregators, struct keel_quotas quotas)
{
    job.ranks = ranks;
    job.aggregator_count = aggregators;
    world_init(&job.world, ranks + aggregators, KEEL_LOG_LEAST_BYTES);
    keel_aggregation_init(&job.aggregation, ranks, aggregators);
    for (int rank = 0; rank < ranks; rank++)
        job.sites[rank] = (struct keel_site){.provider_count = 1, .providers = {&job.aggregation.provider}};
    for (int i = 0; i < aggregators; i++)
        assert_non_null(job.aggregators[i] =
                            keel_aggregator_create(&job.world.engines[ranks + i], ranks + i, quotas));
}

/* Once all groups have left, every quota must be whole again. */
static void end_job(void)
{
    world_run(&job.world);
    for (int i = 0; i < job.aggregator_count; i++) {
        const struct keel_quotas usage = keel_aggregator_usage(job.aggregators[i]);
        assert_int_equal(usage.groups + usage.operations + usage.payload_bytes, 0);
        keel_aggregator_destroy(job.aggregators[i]);
    }
    for (int rank = 0; rank < job.ranks; rank++)
        keel_plan_cache_clear(&job.caches[rank]);
    world_fini(&job.world);
}

/* The members are the job's ranks in a shuffled order. */
static void form(struct group *group, int split, bool offloaded)
{
    *group = (struct group){.size = job.ranks, .split = split};
    for (int i = 0; i < group->size; i++) {
        const int other = (int)draw(&job.seed, (uint64_t)i + 1);
        group->ranks[i] = group->ranks[other];
        group->ranks[other] = i;
    }
    const struct keel_members sides[] = {{.size = split, .table = group->ranks},
                                         {.size = group->size - split, .table = group->ranks + split}};
    job.contexts++;
    for (int i = 0; i < group->size; i++)
        group->teams[i] = (struct keel_team){.engine = &job.world.engines[group->ranks[i]],
                                             .cache = &job.caches[group->ranks[i]],
                                             .site = offloaded ? &job.sites[group->ranks[i]] : NULL,
                                             .context = job.contexts,
                                             .rank = i < split ? i : i - split,
                                             .local = sides[i >= split],
                                             .remote = sides[i < split]};
}

static void leave(struct group *group)
{
    for (int i = 0; i < group->size; i++)
        keel_team_leave(&group->teams[i]);
}

/* Their magnitudes differ so much that a sum shows its bracketing. */
static double value(const struct call *call, int member, size_t index)
{
    const uint64_t bits = keel_scramble(call->seed + ((uint64_t)member << 40) + index);
    return (double)(int32_t)bits / (double)(1 + (bits >> 44));
}

static double operate(const struct call *call, double left, double right)
{
    return call->operation == KEEL_SUM ? left + right : call->operation == KEEL_REPLACE ? left : right;
}

/* Of `count` members from `first` on. The first half of the leaves has as many of the pairs as it can. */
static double reduced(const struct call *call, int first, int count,
                      size_t index) /* NOLINT(misc-no-recursion) */
{
    if (count == 1)
        return value(call, first, index);
    const int leaves = 1 << (31 - __builtin_clz((unsigned)count));
    const int left = (int)keel_min(leaves, count - leaves / 2);
    return operate(call, reduced(call, first, left, index), reduced(call, first + left, count - left, index));
}

static bool are_partners(const struct group *group, int one, int other)
{
    return group->split == group->size || (one < group->split) != (other < group->split);
}

static bool gets_result(const struct call *call, int member)
{
    if (call->kind == KEEL_BCAST)
        return member == call->root || are_partners(call->group, member, call->root);
    return call->kind == KEEL_ALLREDUCE || (call->kind == KEEL_REDUCE && member == call->root);
}

static double expected(const struct call *call, int member, size_t index)
{
    const struct group *group = call->group;
    if (call->kind == KEEL_BCAST)
        return value(call, call->root, index);
    return are_partners(group, member, 0) ? reduced(call, 0, group->split, index)
                                          : reduced(call, group->split, group->size - group->split, index);
}

static void fill(struct call *call)
{
    call->seed = keel_scramble(++job.seed);
    for (int i = 0; i < call->group->size; i++) {
        memset(call->recv[i], UNTOUCHED, (call->count + 1) * sizeof(double));
        const bool in_recv =
            call->kind == KEEL_BCAST ? i == call->root : call->in_place && gets_result(call, i);
        for (size_t index = 0; index < call->count; index++)
            (in_recv ? call->recv : call->send)[i][index] = value(call, i, index);
    }
}

static struct keel_collective describe(struct call *call, int member)
{
    const struct group *group = call->group;
    const size_t bytes = call->count * sizeof(double);
    struct keel_collective collective = {.kind = call->kind};
    const bool rooted = call->kind == KEEL_BCAST || call->kind == KEEL_REDUCE;
    const bool served = !rooted || are_partners(group, member, call->root);
    if (rooted)
        collective.root = served                 ? group->teams[call->root].rank
                          : member == call->root ? KEEL_ROOT_HERE
                                                 : KEEL_ROOT_BESIDE;
    if (gets_result(call, member))
        collective.recv.first = keel_data_bytes(call->recv[member], bytes);
    if (call->kind == KEEL_BARRIER || call->kind == KEEL_BCAST || collective.root == KEEL_ROOT_BESIDE)
        return collective;
    collective.combiner = keel_combiner_of(&call->reduction);
    collective.flags = call->in_place && gets_result(call, member) ? KEEL_IN_PLACE : 0;
    if (served)
        collective.send.first = keel_data_bytes((collective.flags ? call->recv : call->send)[member], bytes);
    return collective;
}

static void make(struct call *call)
{
    assert_true(keel_reduction_init(&call->reduction, call->operation, KEEL_DOUBLE));
    for (int i = 0; i < call->group->size; i++) {
        assert_non_null(call->send[i] = malloc((call->count + 1) * sizeof(double)));
        assert_non_null(call->recv[i] = malloc((call->count + 1) * sizeof(double)));
        const struct keel_collective collective = describe(call, i);
        call->plans[i] = (call->persistent ? keel_plan_make_persistent
                                           : keel_plan_make)(&call->group->teams[i], &collective);
        assert_non_null(call->plans[i]);
    }
    fill(call);
}

static void stir(int steps)
{
    while (steps--)
        world_step(&job.world, (int)draw(&job.seed, (uint64_t)job.world.ranks));
}

static void start(struct call *call)
{
    for (int i = 0; i < call->group->size; i++) {
        for (int early = 0; call->kind == KEEL_BARRIER && early < i; early++)
            assert_false(keel_plan_done(call->plans[early]));
        keel_plan_start(call->plans[i], NULL, NULL);
        stir((int)draw(&job.seed, 20));
    }
}

static void check(const struct call *call)
{
    double untouched;
    memset(&untouched, UNTOUCHED, sizeof untouched);
    stir(200);
    world_run(&job.world);
    for (int i = 0; i < call->group->size; i++) {
        assert_true(keel_plan_done(call->plans[i]));
        assert_null(keel_plan_mismatch(call->plans[i]));
        /* Of a long result, each member checks another sample. */
        const size_t step = call->count > LONGEST_SHORT + 1 ? (size_t)call->group->size : 1;
        for (size_t index = (size_t)i % step; index < call->count; index += step)
            if (call->recv[i][index] != (gets_result(call, i) ? expected(call, i, index) : untouched))
                fail_msg("kind %d, %d members, %d aggregators: member %d is wrong at %zu of %zu", call->kind,
                         call->group->size, job.aggregator_count, i, index, call->count);
        assert_true(call->recv[i][call->count] == untouched);
    }
}

static void release(struct call *call)
{
    for (int i = 0; i < call->group->size; i++) {
        keel_plan_release(call->plans[i]);
        free(call->send[i]);
        free(call->recv[i]);
    }
}

static void run(struct call call)
{
    make(&call);
    start(&call);
    check(&call);
    release(&call);
}

static struct call sum(struct group *group, size_t count)
{
    return (struct call){.group = group, .kind = KEEL_ALLREDUCE, .count = count, .operation = KEEL_SUM};
}

/* How many runs got this verdict, which all members must agree on. */
static uint64_t tallied(enum keel_verdict verdict)
{
    const uint64_t runs = job.sites[0].tally.verdicts[KEEL_PROVIDER_AGGREGATORS][verdict];
    for (int rank = 0; rank < job.ranks; rank++)
        assert_int_equal(job.sites[rank].tally.verdicts[KEEL_PROVIDER_AGGREGATORS][verdict], runs);
    return runs;
}

/* Returns how many calls that was. */
static uint64_t run_every_kind(struct group *group)
{
    static const size_t counts[] = {0, 1, 7, LONGEST_SHORT, LONGEST_SHORT + 1, LONG};
    static const enum keel_collective_kind kinds[] = {KEEL_BCAST, KEEL_REDUCE, KEEL_ALLREDUCE};
    static const enum keel_operation operations[] = {KEEL_SUM, KEEL_SUM, KEEL_SUM, KEEL_REPLACE, KEEL_NO_OP};
    run((struct call){.group = group, .kind = KEEL_BARRIER});
    for (size_t i = 0; i < KEEL_COUNT_OF(counts) * KEEL_COUNT_OF(kinds); i++)
        run((struct call){.group = group,
                          .kind = kinds[i % KEEL_COUNT_OF(kinds)],
                          .root = (int)draw(&job.seed, (uint64_t)group->size),
                          .count = counts[i / KEEL_COUNT_OF(kinds)],
                          .in_place = group->split == group->size && draw(&job.seed, 2),
                          .operation = operations[draw(&job.seed, KEEL_COUNT_OF(operations))]});
    return 1 + KEEL_COUNT_OF(counts) * KEEL_COUNT_OF(kinds);
}

static void every_size_on_every_tree_fits_the_model(void **state)
{
    (void)state;
    static struct group group;
    for (int size = 1; size <= MOST_MEMBERS; size++) {
        for (int aggregators = 1; aggregators <= MOST_AGGREGATORS; aggregators++) {
            begin_job(size, aggregators, plenty);
            form(&group, size, true);
            const uint64_t calls = run_every_kind(&group);
            assert_int_equal(tallied(size == 1 ? KEEL_DECLINED_TEAM : KEEL_TAKEN), calls);
            leave(&group);
            end_job();
        }
    }
}

static void software_gives_the_same_bits(void **state)
{
    (void)state;
    static struct group group;
    for (int size = 1; size <= MOST_MEMBERS; size++) {
        begin_job(size, 1, plenty);
        form(&group, size, false);
        run(sum(&group, 100));
        run(sum(&group, LONG));
        end_job();
    }
}

static void two_sided_groups_fit_the_model(void **state)
{
    (void)state;
    static struct group group;
    for (int size = 2; size <= MOST_MEMBERS; size++) {
        begin_job(size, 1 + size % 3, plenty);
        form(&group, 1 + (int)draw(&job.seed, (uint64_t)size - 1), true);
        const uint64_t calls = run_every_kind(&group);
        assert_int_equal(tallied(KEEL_TAKEN), calls);
        leave(&group);
        end_job();
    }
}

/* Runs the job, but lets a member take all that comes for it while its channel to the aggregator is full. */
static void hold_up(int late)
{
    static const char ballast[KEEL_PIECE_BYTES];
    const struct keel_data data = keel_data_bytes(ballast, sizeof ballast);
    for (int step = 0; step < 1000; step++)
        if (step % job.world.ranks != late)
            world_step(&job.world, step % job.world.ranks);
    while (keel_engine_send_now(&job.world.engines[late], job.ranks,
                                (struct keel_envelope){.context = UINT64_MAX}, &data))
        continue;
    while (world_step(&job.world, late))
        continue;
    world_run(&job.world);
}

/* A side's result does not wait for its own operand, which may be held up by a full channel. */
static void a_two_sided_result_does_not_overwrite_a_gapped_operand(void **state)
{
    (void)state;
    enum { MEMBERS = 3 };
    static struct group group;
    static double operands[MEMBERS][LONG][2], results[MEMBERS][LONG][2];
    const struct keel_layout *gapped;
    struct keel_reduction adding;
    assert_true(keel_reduction_init(&adding, KEEL_SUM, KEEL_DOUBLE));
    assert_int_equal(keel_layout_repeat((struct keel_block){.count = sizeof(double)}, 1, 0,
                                        sizeof operands[0][0], &gapped, NULL),
                     KEEL_OK);
    begin_job(MEMBERS, 1, plenty);
    form(&group, 1, true);
    run((struct call){.group = &group, .kind = KEEL_BARRIER});
    struct keel_plan *plans[MEMBERS];
    for (int i = 0; i < MEMBERS; i++) {
        for (size_t index = 0; index < LONG; index++)
            operands[i][index][0] = i + 1;
        const struct keel_collective call = {.kind = KEEL_ALLREDUCE,
                                             .send.first = keel_layout_data(gapped, operands[i], LONG),
                                             .recv.first = keel_layout_data(gapped, results[i], LONG),
                                             .combiner = keel_combiner_of(&adding)};
        assert_non_null(plans[i] = keel_plan_make(&group.teams[i], &call));
        keel_plan_start(plans[i], NULL, NULL);
    }
    hold_up(group.ranks[0]);
    for (int i = 0; i < MEMBERS; i++) {
        for (size_t index = 0; index < LONG; index++)
            assert_int_equal(results[i][index][0], i ? 1 : 2 + 3);
        keel_plan_release(plans[i]);
    }
    leave(&group);
    end_job();
    keel_layout_release(gapped);
}

/* The first `rounders` members round upwards while they start; the aggregators never do by themselves. */
static void run_rounding_upwards(struct call call, int rounders)
{
    make(&call);
    for (int i = 0; i < call.group->size; i++) {
        fesetround(i < rounders ? FE_UPWARD : FE_TONEAREST);
        keel_plan_start(call.plans[i], NULL, NULL);
    }
    fesetround(FE_TONEAREST);
    world_run(&job.world);
    assert_int_equal(fegetround(), FE_TONEAREST);
    for (size_t index = 0; index < call.count; index++) {
        volatile double values[4];
        for (int i = 0; i < 4; i++)
            values[i] = call.send[i][index];
        fesetround(rounders == call.group->size ? FE_UPWARD : FE_TONEAREST);
        values[0] = (values[0] + values[1]) + (values[2] + values[3]);
        fesetround(FE_TONEAREST);
        assert_true(call.recv[0][index] == values[0]);
    }
    release(&call);
}

static void aggregators_round_as_the_members_do(void **state)
{
    (void)state;
    static struct group group;
    for (int aggregators = 1; aggregators <= 3; aggregators++) {
        begin_job(4, aggregators, plenty);
        form(&group, 4, true);
        run(sum(&group, 1));
        run_rounding_upwards(sum(&group, 100), 4);
        run_rounding_upwards(sum(&group, LONG), 4);
        run_rounding_upwards(sum(&group, 100), 2);
        assert_int_equal(tallied(KEEL_TAKEN), 3);
        assert_int_equal(tallied(KEEL_DECLINED_OPERATION), 1);
        leave(&group);
        end_job();
    }
}

static void a_group_over_the_quota_is_left_to_software(void **state)
{
    (void)state;
    static struct group first, second, third;
    for (int aggregators = 1; aggregators <= MOST_AGGREGATORS; aggregators++) {
        begin_job(9, aggregators, (struct keel_quotas){1, 1, KEEL_GIB});
        form(&first, 9, true);
        second = third = first;
        for (int i = 0; i < 9; i++) {
            second.teams[i].context += 100;
            third.teams[i].context += 200;
        }
        run(sum(&first, 3));
        run(sum(&second, 3));
        leave(&first);
        run(sum(&second, LONG));
        run(sum(&third, LONG));
        assert_int_equal(tallied(KEEL_DECLINED_GROUP_QUOTA), 2);
        assert_int_equal(tallied(KEEL_TAKEN), 2);
        leave(&second);
        leave(&third);
        end_job();
    }
}

/* Each member starts all of the calls before the next starts any, and every other one in reverse order. */
static void run_together(struct group *group, size_t count)
{
    enum { CALLS = 6, ROUNDS = 2 };
    static struct call calls[CALLS];
    for (int c = 0; c < CALLS; c++) {
        calls[c] = sum(group, count);
        calls[c].persistent = true;
        make(&calls[c]);
    }
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < group->size; i++) {
            for (int c = 0; c < CALLS; c++)
                keel_plan_start(calls[i % 2 ? CALLS - 1 - c : c].plans[i], NULL, NULL);
            world_run(&job.world);
        }
        for (int c = 0; c < CALLS; c++) {
            check(&calls[c]);
            fill(&calls[c]);
        }
    }
    for (int c = 0; c < CALLS; c++)
        release(&calls[c]);
}

static void operations_over_the_quota_are_left_to_software(void **state)
{
    (void)state;
    static struct group group;
    for (int aggregators = 1; aggregators <= MOST_AGGREGATORS; aggregators++) {
        begin_job(8, aggregators, (struct keel_quotas){1, 4, KEEL_GIB});
        form(&group, 8, true);
        run(sum(&group, 1));
        run_together(&group, 5);
        run_together(&group, LONGEST_SHORT + 1);
        assert_int_equal(tallied(KEEL_TAKEN), 1 + 4 * 4);
        assert_int_equal(tallied(KEEL_DECLINED_OPERATION_QUOTA), 4 * 2);
        leave(&group);
        end_job();
    }
}

static void payload_over_the_quota_is_left_to_software(void **state)
{
    (void)state;
    static struct group group;
    for (int aggregators = 1; aggregators <= MOST_AGGREGATORS; aggregators++) {
        begin_job(11, aggregators, (struct keel_quotas){1, 1, KEEL_KIB});
        form(&group, 11, true);
        struct call in_place = sum(&group, LONG);
        in_place.in_place = true;
        run(in_place);
        run(sum(&group, LONGEST_SHORT));
        run(sum(&group, 2));
        assert_int_equal(tallied(KEEL_DECLINED_PAYLOAD_QUOTA), 2);
        assert_int_equal(tallied(KEEL_TAKEN), 1);
        leave(&group);
        end_job();
    }
}

static void members_that_disagree_get_software_s_error(void **state)
{
    (void)state;
    static struct group group;
    static const size_t odd_counts[] = {0, 3};
    for (size_t i = 0; i < 2 * KEEL_COUNT_OF(odd_counts); i++) {
        begin_job(4, 1 + (int)i % 2, plenty);
        form(&group, 4, true);
        struct call call = sum(&group, 4);
        make(&call);
        keel_plan_release(call.plans[3]);
        group.teams[3].single_plans--;
        call.count = odd_counts[i / 2];
        const struct keel_collective shorter = describe(&call, 3);
        assert_non_null(call.plans[3] = keel_plan_make(&group.teams[3], &shorter));
        start(&call);
        world_run(&job.world);
        assert_int_equal(tallied(KEEL_DECLINED_SIZE), 1);
        assert_non_null(keel_plan_mismatch(call.plans[3]));
        release(&call);
        leave(&group);
        end_job();
    }
}

static void a_group_may_leave_before_it_has_been_admitted(void **state)
{
    (void)state;
    static struct group group;
    begin_job(8, 3, plenty);
    form(&group, 8, true);
    static struct call call;
    call = sum(&group, 1);
    call.persistent = true;
    make(&call);
    release(&call);
    leave(&group);
    end_job();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_size_on_every_tree_fits_the_model),
        cmocka_unit_test(software_gives_the_same_bits),
        cmocka_unit_test(two_sided_groups_fit_the_model),
        cmocka_unit_test(a_two_sided_result_does_not_overwrite_a_gapped_operand),
        cmocka_unit_test(aggregators_round_as_the_members_do),
        cmocka_unit_test(a_group_over_the_quota_is_left_to_software),
        cmocka_unit_test(operations_over_the_quota_are_left_to_software),
        cmocka_unit_test(payload_over_the_quota_is_left_to_software),
        cmocka_unit_test(members_that_disagree_get_software_s_error),
        cmocka_unit_test(a_group_may_leave_before_it_has_been_admitted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
