/* Allgather: pairwise in a small team; else Bruck's doubling for short blocks, and for long ones pairwise on
 * one host and a ring between several. */
#include "base/bits.h"
#include "collective/algorithms.h"

enum { MOST_DOUBLED_BLOCK_BYTES = 1024 }; /* on average */

/* Of the `count` blocks from the member `distance` places on. */
static size_t run_bytes(const struct keel_plan *plan, int distance, int count)
{
    size_t bytes = 0;
    for (int i = 0; i < count; i++)
        bytes += keel_block(&plan->collective.recv, keel_plan_around(plan, distance + i)).bytes;
    return bytes;
}

/* Each member holds a packed run of blocks that begins with its own, and doubles it in every round. */
static void allgather_doubling(struct keel_plan *plan, struct keel_data mine)
{
    const struct keel_blocks *all = &plan->collective.recv;
    char *run = keel_plan_scratch(plan, run_bytes(plan, 0, plan->size));
    size_t own_bytes = run_bytes(plan, 0, 1);
    keel_plan_copy(plan, keel_data_bytes(run, own_bytes), mine);
    for (int hop = 1; hop < plan->size; hop *= 2) {
        int count = (int)keel_min(hop, plan->size - hop);
        keel_plan_send(plan, keel_plan_around(plan, -hop), keel_data_bytes(run, run_bytes(plan, 0, count)));
        keel_plan_recv(plan, keel_plan_around(plan, hop),
                       keel_data_bytes(run + run_bytes(plan, 0, hop), run_bytes(plan, hop, count)));
        keel_plan_fence(plan);
    }
    run += own_bytes;
    for (int i = 1; i < plan->size; i++) {
        struct keel_data block = keel_block(all, keel_plan_around(plan, i));
        keel_plan_copy(plan, block, keel_data_bytes(run, block.bytes));
        run += block.bytes;
    }
}

static void allgather_ring(struct keel_plan *plan, struct keel_data mine)
{
    struct keel_data passed = mine;
    for (int turn = 1; turn < plan->size; turn++) {
        keel_plan_fence(plan);
        keel_plan_send(plan, keel_plan_around(plan, 1), passed);
        passed = keel_block(&plan->collective.recv, keel_plan_around(plan, -turn));
        keel_plan_recv(plan, keel_plan_around(plan, -1), passed);
    }
}

static void allgather_pairwise(struct keel_plan *plan, struct keel_data mine)
{
    const int sharers = keel_plan_is_on_one_host(plan) ? plan->size - 1 : 1;
    for (int turn = 1; turn < plan->size; turn++) {
        const int from = keel_plan_around(plan, -turn);
        keel_plan_spread(plan, keel_plan_around(plan, turn), mine, sharers);
        keel_plan_recv(plan, from, keel_block(&plan->collective.recv, from));
        keel_plan_pace(plan, turn - 1);
    }
}

void keel_plan_allgather(struct keel_plan *plan)
{
    const struct keel_blocks *all = &plan->collective.recv;
    bool in_place = keel_plan_has(plan, KEEL_IN_PLACE);
    struct keel_data mine = in_place ? keel_block(all, plan->rank) : plan->collective.send.first;
    if (plan->size > KEEL_SMALL_TEAM &&
        run_bytes(plan, 0, plan->size) <= (size_t)plan->size * MOST_DOUBLED_BLOCK_BYTES)
        allgather_doubling(plan, mine);
    else if (plan->size <= KEEL_SMALL_TEAM || keel_plan_is_on_one_host(plan))
        allgather_pairwise(plan, mine);
    else
        allgather_ring(plan, mine);
    if (!in_place)
        keel_plan_copy(plan, keel_block(all, plan->rank), mine);
}
