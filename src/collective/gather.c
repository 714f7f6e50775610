/* Gather and scatter: a message for each member, or a binomial tree for short blocks in a large team. */
#include "base/bits.h"
#include "collective/algorithms.h"

enum { MOST_RELAYED_BLOCK_BYTES = 512 };

typedef void message_fn(struct keel_plan *plan, int peer, struct keel_data data);

static void message_each_partner(struct keel_plan *plan, message_fn *message,
                                 const struct keel_blocks *blocks)
{
    int partners = plan->remote_size ? plan->remote_size : plan->size;
    for (int i = 0; i < partners; i++) {
        if (plan->remote_size)
            message(plan, keel_plan_remote(plan, i), keel_block(blocks, i));
        else if (i != plan->rank)
            message(plan, i, keel_block(blocks, i));
        keel_plan_pace(plan, i);
    }
}

void keel_plan_collect_blocks(struct keel_plan *plan)
{
    message_each_partner(plan, keel_plan_recv, &plan->collective.recv);
}

void keel_plan_deal_blocks(struct keel_plan *plan)
{
    message_each_partner(plan, keel_plan_send, &plan->collective.send);
}

static bool is_relayed(const struct keel_plan *plan, size_t block_bytes)
{
    return plan->size > KEEL_SMALL_TEAM && !keel_plan_has(plan, KEEL_IRREGULAR) &&
           block_bytes <= MOST_RELAYED_BLOCK_BYTES;
}

/* This member and those below it in the tree, who follow it in the ring. */
struct subtree {
    int span, members;
    size_t block_bytes;
    char *blocks; /* packed, in the ring's order */
};

static struct subtree subtree_here(struct keel_plan *plan, size_t block_bytes)
{
    int place = keel_plan_around(plan, -plan->collective.root);
    struct subtree tree = {.span = keel_binomial_span(place, plan->size), .block_bytes = block_bytes};
    tree.members = (int)keel_min(tree.span, plan->size - place);
    tree.blocks = keel_plan_scratch(plan, (size_t)tree.members * block_bytes);
    return tree;
}

/* Up to `count` blocks from the `first` on. */
static struct keel_data blocks_of(const struct subtree *tree, int first, int count)
{
    return keel_data_bytes(tree->blocks + (size_t)first * tree->block_bytes,
                           keel_min(count, tree->members - first) * tree->block_bytes);
}

static void gather_binomial(struct keel_plan *plan, size_t block_bytes)
{
    const struct keel_collective *gather = &plan->collective;
    struct subtree tree = subtree_here(plan, block_bytes);
    for (int hop = 1; hop < tree.members; hop *= 2)
        keel_plan_recv(plan, keel_plan_around(plan, hop), blocks_of(&tree, hop, hop));
    keel_plan_fence(plan);
    if (plan->rank == gather->root) {
        for (int i = 1; i < tree.members; i++)
            keel_plan_copy(plan, keel_block(&gather->recv, keel_plan_around(plan, i)),
                           blocks_of(&tree, i, 1));
    } else {
        keel_plan_copy(plan, blocks_of(&tree, 0, 1), gather->send.first);
        keel_plan_send(plan, keel_plan_around(plan, -tree.span), blocks_of(&tree, 0, tree.members));
    }
}

static void scatter_binomial(struct keel_plan *plan, size_t block_bytes)
{
    const struct keel_collective *scatter = &plan->collective;
    struct subtree tree = subtree_here(plan, block_bytes);
    if (plan->rank == scatter->root) {
        for (int i = 1; i < tree.members; i++)
            keel_plan_copy(plan, blocks_of(&tree, i, 1),
                           keel_block(&scatter->send, keel_plan_around(plan, i)));
    } else {
        keel_plan_recv(plan, keel_plan_around(plan, -tree.span), blocks_of(&tree, 0, tree.members));
        keel_plan_fence(plan);
    }
    for (int hop = tree.span / 2; hop; hop /= 2)
        if (hop < tree.members)
            keel_plan_send(plan, keel_plan_around(plan, hop), blocks_of(&tree, hop, hop));
    if (plan->rank != scatter->root)
        keel_plan_copy(plan, scatter->recv.first, blocks_of(&tree, 0, 1));
}

void keel_plan_gather(struct keel_plan *plan)
{
    const struct keel_collective *gather = &plan->collective;
    bool is_root = plan->rank == gather->root;
    size_t block_bytes = is_root ? gather->recv.first.bytes : gather->send.first.bytes;
    if (is_relayed(plan, block_bytes))
        gather_binomial(plan, block_bytes);
    else if (is_root)
        keel_plan_collect_blocks(plan);
    else
        keel_plan_send(plan, gather->root, gather->send.first);
    if (is_root && !keel_plan_has(plan, KEEL_IN_PLACE))
        keel_plan_copy(plan, keel_block(&gather->recv, plan->rank), gather->send.first);
}

void keel_plan_scatter(struct keel_plan *plan)
{
    const struct keel_collective *scatter = &plan->collective;
    bool is_root = plan->rank == scatter->root;
    size_t block_bytes = is_root ? scatter->send.first.bytes : scatter->recv.first.bytes;
    if (is_relayed(plan, block_bytes))
        scatter_binomial(plan, block_bytes);
    else if (is_root)
        keel_plan_deal_blocks(plan);
    else
        keel_plan_recv(plan, scatter->root, scatter->recv.first);
    if (is_root && !keel_plan_has(plan, KEEL_IN_PLACE))
        keel_plan_copy(plan, scatter->recv.first, keel_block(&scatter->send, plan->rank));
}
