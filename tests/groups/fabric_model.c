/* The provider's collectives against the model. usage: fabric_model [KIND VICTIM MARKER] */
#include "model.h"
#include "rig.h"

_Static_assert((int)GATHER == FI_GATHER && (int)BXOR == FI_BXOR && (int)C80 == FI_LONG_DOUBLE_COMPLEX,
               "the model counts as libfabric does");

static struct rig rig;
static struct fid_mc *groups[GROUPS];

static bool binding_has(enum op op, enum type type)
{
    return model_defines(op, type);
}

static ssize_t start(struct trial *t)
{
    const fi_addr_t group = fi_mc_addr(groups[t->group]), root = (fi_addr_t)model_member(t->group, t->root);
    const enum fi_datatype type = (enum fi_datatype)t->type;
    const enum fi_op op = (enum fi_op)t->op;
#define BUFFERS rig.ep, t->send, t->count, NULL, t->recv, NULL, group
    switch (t->kind) {
    case BROADCAST:
        return fi_broadcast(rig.ep, t->recv, t->count, NULL, group, root, type, 0, t);
    case ALLTOALL:
        return fi_alltoall(BUFFERS, type, 0, t);
    case ALLREDUCE:
        return fi_allreduce(BUFFERS, type, op, 0, t);
    case ALLGATHER:
        return fi_allgather(BUFFERS, type, 0, t);
    case REDUCE_SCATTER:
        return fi_reduce_scatter(BUFFERS, type, op, 0, t);
    case REDUCE:
        return fi_reduce(BUFFERS, root, type, op, 0, t);
    case SCATTER:
        return fi_scatter(BUFFERS, root, type, 0, t);
    case GATHER:
        return fi_gather(BUFFERS, root, type, 0, t);
    default:
        return fi_barrier(rig.ep, group, t);
    }
}

static void binding_start(struct trial *trial)
{
    OK(start(trial));
}

/* In turn it polls, waits for a while, and waits. */
static void binding_progress(void)
{
    static const int timeouts_ms[] = {0, 1, -1};
    static unsigned calls;
    struct fi_cq_msg_entry entries[4];
    const ssize_t count = fi_cq_sread(rig.cq, entries, 4, NULL, timeouts_ms[calls++ % 3]);
    CHECK(count > 0 || count == -FI_EAGAIN);
    for (ssize_t i = 0; i < count; i++) {
        struct trial *trial = entries[i].op_context;
        CHECK(entries[i].flags == FI_COLLECTIVE && !trial->done);
        trial->done = true;
    }
}

/* Whatever the query says of a collective, a type and an operation, the call does. */
static void check_queries(void)
{
    enum { TYPES_TRIED = 22, OPS_TRIED = 13, MOST_BYTES = 32 };
    char *send = calloc((size_t)rig.ranks, MOST_BYTES), *recv = calloc((size_t)rig.ranks, MOST_BYTES);
    for (int i = 0; i < KINDS * TYPES_TRIED * OPS_TRIED; i++) {
        const int kind = i % KINDS, type = i / KINDS % TYPES_TRIED, op = i / KINDS / TYPES_TRIED;
        const bool reduces = kind == ALLREDUCE || kind == REDUCE || kind == REDUCE_SCATTER;
        if (!reduces && op > 0)
            continue;
        struct fi_collective_attr attr = {.op = op == OPS_TRIED - 1 ? FI_NOOP : (enum fi_op)op,
                                          .datatype =
                                              type == TYPES_TRIED - 1 ? FI_VOID : (enum fi_datatype)type};
        const int answer = fi_query_collective(rig.domain, (enum fi_collective_op)kind, &attr, 0);
        if (type < TYPES)
            CHECK_EQ(answer, !reduces || (op < OPS && model_defines(op, type)) ? 0 : -FI_EOPNOTSUPP);
        if (attr.datatype == FI_VOID)
            CHECK_EQ(answer, kind == BARRIER ? 0 : -FI_EOPNOTSUPP);
        if (!answer && kind != BARRIER && type < TYPES)
            CHECK(attr.datatype_attr.size == model_types[type].bytes &&
                  attr.datatype_attr.count >= INT32_MAX && attr.max_members == (size_t)rig.ranks);
        struct trial trial = {.kind = kind,
                              .type = (enum type)attr.datatype,
                              .op = (enum op)attr.op,
                              .count = 1,
                              .send = send,
                              .recv = recv};
        CHECK_EQ(start(&trial), answer);
        while (!answer && !trial.done)
            binding_progress();
    }
    free(send);
    free(recv);
}

int main(int argc, char **argv)
{
    rig = rig_open(FI_COLLECTIVE);
    model_rank = rig.rank;
    model_ranks = rig.ranks;
    struct fid_av_set *half = rig_set(&rig, 0, 0, 0);
    for (int i = 0; i < model_size(HALF); i++)
        OK(fi_av_set_insert(half, (fi_addr_t)model_member(HALF, i)));
    groups[WORLD] = rig_join_all(&rig);
    groups[HALF] = rig_join(&rig, fi_mc_addr(groups[WORLD]), half);

    model_run(argc, argv);
    if (argc == 1 && rig.ranks <= 3)
        check_queries();

    OK(fi_close(&groups[WORLD]->fid));
    OK(fi_close(&half->fid));
    OK(fi_close(&groups[HALF]->fid));
    rig_close(&rig);
    return 0;
}
