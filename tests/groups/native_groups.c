/* The groups and collectives of keel.h. usage: native_groups [edges | KIND VICTIM MARKER] */
#include <keel.h>

#include "model.h"

#define OK(call) CHECK_EQ(call, KEEL_SUCCESS)
#define REFUSED(call, text) (CHECK_EQ(call, KEEL_E_ARGUMENT), CHECK(strstr(keel_last_error(), text)))

_Static_assert((int)C64 == KEEL_TYPE_DOUBLE_COMPLEX, "the model counts types as keel.h does");

static keel_group groups[GROUPS] = {[WORLD] = KEEL_GROUP_ALL};

static const keel_reduce_op ops[OPS] = {
    [MIN] = KEEL_OP_MIN,      [MAX] = KEEL_OP_MAX,    [SUM] = KEEL_OP_SUM,     [PROD] = KEEL_OP_PRODUCT,
    [BAND] = KEEL_OP_BIT_AND, [BOR] = KEEL_OP_BIT_OR, [BXOR] = KEEL_OP_BIT_XOR};

static bool binding_has(enum op op, enum type type)
{
    return model_defines(op, type) && type <= C64 && op != LOR && op != LAND && op != LXOR;
}

static void complete(const keel_ack *ack, void *context)
{
    struct trial *trial = context;
    CHECK(ack->result == KEEL_SUCCESS && ack->end == KEEL_AT_DESTINATION && ack->peer == -1 && !trial->done);
    trial->done = true;
}

static keel_result start(struct trial *t)
{
    const keel_group group = groups[t->group];
    const keel_value_type type = (keel_value_type)t->type;
    const size_t bytes = t->count * model_types[t->type].bytes;
    switch (t->kind) {
    case BROADCAST:
        return keel_group_broadcast(group, t->recv, bytes, t->root, complete, t);
    case ALLTOALL:
        return keel_group_alltoall(group, t->send, t->recv, bytes, complete, t);
    case ALLGATHER:
        return keel_group_allgather(group, t->send, t->recv, bytes, complete, t);
    case SCATTER:
        return keel_group_scatter(group, t->send, t->recv, bytes, t->root, complete, t);
    case GATHER:
        return keel_group_gather(group, t->send, t->recv, bytes, t->root, complete, t);
    case ALLREDUCE:
        return keel_group_allreduce(group, t->send, t->recv, t->count, type, ops[t->op], complete, t);
    case REDUCE_SCATTER:
        return keel_group_reduce_scatter(group, t->send, t->recv, t->count, type, ops[t->op], complete, t);
    case REDUCE:
        return keel_group_reduce(group, t->send, t->recv, t->count, type, ops[t->op], t->root, complete, t);
    default:
        return keel_group_barrier(group, complete, t);
    }
}

static void binding_start(struct trial *trial)
{
    OK(start(trial));
    CHECK(!trial->done);
}

static void binding_progress(void)
{
    static unsigned calls;
    CHECK((calls++ % 2 ? keel_wait() : keel_progress()) >= 0);
}

static keel_result sum(keel_group group, int64_t *values, size_t count, keel_ack_fn *ack, void *context)
{
    return keel_group_allreduce(group, values, values, count, KEEL_TYPE_INT64, KEEL_OP_SUM, ack, context);
}

static void bad_arguments(void)
{
    keel_group group;
    int64_t values[4] = {1};
    const int me = model_rank;
    REFUSED(keel_group_create((int[]){me, me}, 2, &group), "twice");
    REFUSED(keel_group_create((int[]){me, model_ranks}, 2, &group), "the job has ranks");
    REFUSED(keel_group_create((int[]){!me}, 1, &group), "not among");
    REFUSED(keel_group_create(&me, 0, &group), "one rank or more");
    REFUSED(keel_group_free(KEEL_GROUP_ALL), "keel_group_create");
    REFUSED(keel_group_size(0), "keel_group_create");
    REFUSED(keel_group_member(KEEL_GROUP_ALL, model_ranks), "no member");
    REFUSED(keel_group_broadcast(KEEL_GROUP_ALL, values, 1, -1, NULL, NULL), "root");
    REFUSED(keel_group_alltoall(KEEL_GROUP_ALL, values, values + 1, 8, NULL, NULL), "overlap");
    REFUSED(sum(KEEL_GROUP_ALL, NULL, 1, NULL, NULL), "NULL");
    REFUSED(sum(KEEL_GROUP_ALL, values, SIZE_MAX / 8 + 2, NULL, NULL), "count");
#define REDUCE_AS(type, op) keel_group_allreduce(KEEL_GROUP_ALL, values, values, 1, type, op, NULL, NULL)
    REFUSED(REDUCE_AS(KEEL_TYPE_DOUBLE, KEEL_OP_BIT_OR), "integers");
    REFUSED(REDUCE_AS(KEEL_TYPE_FLOAT_COMPLEX, KEEL_OP_MAX), "complex");
    REFUSED(REDUCE_AS((keel_value_type)-1, KEEL_OP_SUM), "unknown");

    /* None of those has taken a place in the order, and keel_drain waits for one with no acknowledgement. */
    OK(sum(KEEL_GROUP_ALL, values, 1, NULL, NULL));
    OK(keel_drain());
    CHECK_EQ(values[0], model_ranks);
}

/* Two groups of the same ranks do not mix, though members use them in different orders and free them early.
 */
static void twins(void)
{
    if (model_rank > 1)
        return;
    keel_group twin[2];
    static int64_t values[2];
    struct trial trials[2] = {0};
    for (int i = 0; i < 2; i++)
        OK(keel_group_create((int[]){1, 0}, 2, &twin[i]));
    for (int turn = 0, i = model_rank; turn < 2; turn++, i = !i) {
        values[i] = i + 1;
        OK(sum(twin[i], &values[i], 1, complete, &trials[i]));
        OK(keel_group_free(twin[i]));
        REFUSED(keel_group_barrier(twin[i], NULL, NULL), "freed");
    }
    while (!trials[0].done || !trials[1].done)
        binding_progress();
    CHECK(values[0] == 2 && values[1] == 4);
}

static void note_result(const keel_ack *ack, void *result)
{
    *(keel_result *)result = ack->result;
}

static void sizes_that_differ(void)
{
    int64_t values[2] = {0};
    keel_result result = KEEL_SUCCESS;
    OK(sum(KEEL_GROUP_ALL, values, model_rank == 1 ? 2 : 1, note_result, &result));
    OK(keel_drain());
    CHECK_EQ(result, KEEL_E_MISMATCH);
}

static void sum_again(const keel_ack *ack, void *value)
{
    OK(ack->result);
    if (*(int64_t *)value < 1000)
        OK(sum(KEEL_GROUP_ALL, value, 1, sum_again, value));
}

/* keel_finalize waits for what callbacks start, and the next keel_init finds no group but that of all. */
static void lives(void)
{
    int64_t value = 1;
    OK(sum(KEEL_GROUP_ALL, &value, 1, sum_again, &value));
    OK(keel_finalize());
    CHECK_EQ(value, 2187);
    CHECK_EQ(keel_group_barrier(KEEL_GROUP_ALL, NULL, NULL), KEEL_E_STATE);
    OK(keel_init());
    REFUSED(keel_group_size(groups[HALF]), "freed");
    if (model_rank == 0)
        CHECK_EQ(keel_group_size(KEEL_GROUP_ALL), 3);
    OK(keel_finalize());
    OK(keel_init());
    OK(sum(KEEL_GROUP_ALL, &value, 1, NULL, NULL));
    OK(keel_drain());
    CHECK_EQ(value, 3 * 2187);
}

int main(int argc, char **argv)
{
    OK(keel_init());
    model_rank = keel_rank();
    model_ranks = keel_size();
    int *half = calloc((size_t)model_ranks, sizeof *half);
    for (int i = 0; i < model_size(HALF); i++)
        half[i] = model_member(HALF, i);
    OK(keel_group_create(half, model_size(HALF), &groups[HALF]));
    free(half);
    for (int group = 0; group < GROUPS; group++) {
        CHECK_EQ(keel_group_size(groups[group]), model_size(group));
        CHECK_EQ(keel_group_index(groups[group]), model_index(group));
        CHECK_EQ(keel_group_member(groups[group], 0), model_member(group, 0));
    }
    if (argc == 2) {
        CHECK_EQ(model_ranks, 3);
        bad_arguments();
        twins();
        sizes_that_differ();
        lives();
    } else {
        model_run(argc, argv);
    }
    OK(keel_finalize());
    return 0;
}
