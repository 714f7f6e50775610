/* Collectives on a two-sided team: data crosses to the other side. Blocks go straight to their
 * receivers; whatever is combined or shared passes through each side's first member, its leader. */
#include <assert.h>

#include "collective/algorithms.h"

enum { LEADER = 0 };

static void swap_between_leaders(struct keel_plan *plan, struct keel_data ours, struct keel_data theirs)
{
    keel_plan_fence(plan);
    if (plan->rank != LEADER)
        return;
    keel_plan_send(plan, keel_plan_remote(plan, LEADER), ours);
    keel_plan_recv(plan, keel_plan_remote(plan, LEADER), theirs);
    keel_plan_fence(plan);
}

/* Returns this side's result, which only the leader has. */
static struct keel_data reduce_to_leader(struct keel_plan *plan)
{
    size_t bytes = plan->collective.send.first.bytes;
    char *out = plan->rank == LEADER ? keel_plan_scratch(plan, bytes) : NULL;
    keel_plan_reduce_to(plan, LEADER, out, keel_plan_operand(plan), bytes);
    keel_plan_fence(plan);
    return keel_data_bytes(out, bytes);
}

/* With no data, this is the barrier. */
static void allreduce(struct keel_plan *plan)
{
    swap_between_leaders(plan, reduce_to_leader(plan), plan->collective.recv.first);
    keel_plan_bcast_from(plan, LEADER, plan->collective.recv.first);
}

static void reduce_scatter(struct keel_plan *plan)
{
    struct keel_data result = plan->collective.recv.first;
    struct keel_data ours = reduce_to_leader(plan);
    if (plan->rank != LEADER) {
        keel_plan_recv(plan, LEADER, result);
        return;
    }
    char *theirs = keel_plan_scratch(plan, ours.bytes);
    swap_between_leaders(plan, ours, keel_data_bytes(theirs, ours.bytes));
    size_t offset = result.bytes;
    for (int member = 1; member < plan->size; member++) {
        keel_plan_send(plan, member, keel_data_bytes(theirs + offset, keel_plan_share_bytes(plan, member)));
        keel_plan_pace(plan, member);
        offset += keel_plan_share_bytes(plan, member);
    }
    keel_plan_copy(plan, result, keel_data_bytes(theirs, result.bytes));
}

static void be_the_root(struct keel_plan *plan)
{
    const struct keel_collective *collective = &plan->collective;
    if (collective->kind == KEEL_BCAST)
        keel_plan_send(plan, keel_plan_remote(plan, LEADER), collective->recv.first);
    else if (collective->kind == KEEL_REDUCE)
        keel_plan_recv(plan, keel_plan_remote(plan, LEADER), collective->recv.first);
    else if (collective->kind == KEEL_GATHER)
        keel_plan_collect_blocks(plan);
    else
        keel_plan_deal_blocks(plan);
}

static void face_the_root(struct keel_plan *plan)
{
    const struct keel_collective *collective = &plan->collective;
    int root = keel_plan_remote(plan, collective->root);
    if (collective->kind == KEEL_BCAST) {
        if (plan->rank == LEADER)
            keel_plan_recv(plan, root, collective->recv.first);
        keel_plan_fence(plan);
        keel_plan_bcast_from(plan, LEADER, collective->recv.first);
    } else if (collective->kind == KEEL_REDUCE) {
        struct keel_data ours = reduce_to_leader(plan);
        if (plan->rank == LEADER)
            keel_plan_send(plan, root, ours);
    } else if (collective->kind == KEEL_GATHER) {
        keel_plan_send(plan, root, collective->send.first);
    } else {
        keel_plan_recv(plan, root, collective->recv.first);
    }
}

void keel_plan_two_sided(struct keel_plan *plan)
{
    const struct keel_collective *collective = &plan->collective;
    switch ((enum keel_collective_kind)collective->kind) {
    case KEEL_BARRIER:
    case KEEL_ALLREDUCE:
        allreduce(plan);
        break;
    case KEEL_REDUCE_SCATTER:
        reduce_scatter(plan);
        break;
    case KEEL_ALLGATHER:
    case KEEL_ALLTOALL:
        keel_plan_exchange_blocks(plan, &collective->send, &collective->recv);
        break;
    case KEEL_BCAST:
    case KEEL_REDUCE:
    case KEEL_GATHER:
    case KEEL_SCATTER:
        if (collective->root == KEEL_ROOT_HERE)
            be_the_root(plan);
        else if (collective->root != KEEL_ROOT_BESIDE)
            face_the_root(plan);
        break;
    case KEEL_SCAN:
    case KEEL_EXSCAN:
    case KEEL_NEIGHBOUR_EXCHANGE:
        assert(!"this collective needs a one-sided team");
    }
}
