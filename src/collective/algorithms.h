/* The algorithms. Each function writes this member's steps for `plan->collective`, and chooses how by
 * the team's size, its placement and the packed bytes alone, which all members agree on. */
#ifndef KEEL_COLLECTIVE_ALGORITHMS_H
#define KEEL_COLLECTIVE_ALGORITHMS_H

#include "collective/circle.h"
#include "collective/tree.h"

/* In a team of up to this size, a message to every other member costs less than rounds of relaying. */
enum { KEEL_SMALL_TEAM = 8 };

typedef void keel_algorithm_fn(struct keel_plan *plan);

keel_algorithm_fn keel_plan_barrier, keel_plan_bcast;
keel_algorithm_fn keel_plan_gather, keel_plan_scatter;
keel_algorithm_fn keel_plan_allgather;
keel_algorithm_fn keel_plan_alltoall, keel_plan_neighbour_exchange;
keel_algorithm_fn keel_plan_reduce, keel_plan_allreduce, keel_plan_reduce_scatter;
keel_algorithm_fn keel_plan_scan, keel_plan_exscan;
keel_algorithm_fn keel_plan_two_sided; /* every kind that such a team has */

/* Parts that algorithms share. They involve the local side only, unless they say otherwise. */

void keel_plan_bcast_from(struct keel_plan *plan, int root, struct keel_data data);

/* `root` is a place in the circle. */
void keel_plan_bcast_binomial(struct keel_plan *plan, struct keel_circle circle, int root,
                              struct keel_data data);

/* Allreduces of short, packed operands, for clustered and for crowded teams. `out` may be `in`. */
void keel_plan_allreduce_by_clusters(struct keel_plan *plan, char *out, const char *in, size_t bytes);
void keel_plan_allreduce_by_star(struct keel_plan *plan, char *out, const char *in, size_t bytes);

enum { KEEL_EVERYONE = -1 }; /* as the root of these two */

/* Reduce the members' `in` to the root's `out`, which may be the same. Both are packed. */
void keel_plan_reduce_to(struct keel_plan *plan, int root, char *out, const char *in, size_t bytes);
void keel_plan_reduce_by_shares(struct keel_plan *plan, int root, char *out, const char *in, size_t bytes);

/* The first half of that, with the shares of the plan's reduce-scatter: this member's goes to `out`. */
void keel_plan_reduce_shares(struct keel_plan *plan, char *out, const char *in, size_t bytes);

/* One from every member: this one's at `own`, and the others' in their slots. */
struct keel_operands {
    const char *own;
    char *slots;
    size_t slot_bytes;
};

static inline char *keel_operand_slot(struct keel_operands operands, int member)
{
    return operands.slots + (size_t)member * operands.slot_bytes;
}

/* Combines those of two members or more, and spoils the slots. */
void keel_plan_combine_all(struct keel_plan *plan, struct keel_operands operands, struct keel_data result);

/* The root's part in a gather or scatter with a message for each partner, on either sort of team. */
void keel_plan_collect_blocks(struct keel_plan *plan);
void keel_plan_deal_blocks(struct keel_plan *plan);

/* Sends a block of `send` to each other partner and receives one of `recv`, on either sort of team. */
void keel_plan_exchange_blocks(struct keel_plan *plan, const struct keel_blocks *send,
                               const struct keel_blocks *recv);

/* Then data that a member sends to several others at once is logged once. */
static inline bool keel_plan_is_on_one_host(const struct keel_plan *plan)
{
    return plan->placement <= KEEL_CROWDED && !plan->remote_size;
}

/* Where ranks share cores, a wait costs a turn of all the others, so the fewest rounds win. */
static inline bool keel_plan_is_crowded(const struct keel_plan *plan)
{
    return plan->placement == KEEL_CROWDED && plan->size > 2;
}

/* A reduction's operand, packed. */
static inline char *keel_plan_operand(struct keel_plan *plan)
{
    char *operand = keel_plan_staging(plan, plan->collective.send.first);
    keel_plan_stage(plan, operand, plan->collective.send.first);
    return operand;
}

/* The size of a local member's share of a reduce-scatter. */
static inline size_t keel_plan_share_bytes(const struct keel_plan *plan, int member)
{
    const struct keel_blocks *operand = &plan->collective.send;
    return operand->each ? operand->each[member].bytes : operand->first.bytes / (size_t)plan->size;
}

/* In a binomial tree of `size` places with place 0 on top, a place's parent is this far before it, and
 * its children follow it at each lower power of two. */
static inline int keel_binomial_span(int place, int size)
{
    int span = 1;
    while (span < size && !(place & span))
        span *= 2;
    return span;
}

#endif
