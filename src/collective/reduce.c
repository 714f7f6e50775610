/* Reduce, allreduce and reduce-scatter. Every algorithm here brackets the operands as tree.h says. */
#include "base/bits.h"
#include "collective/algorithms.h"

#define LEAST_HALVED_BYTES (8 * KEEL_KIB)
#define LEAST_SHARE_BYTES (8 * KEEL_KIB)
#define MOST_SWAPPED_BYTES (64 * KEEL_KIB)
#define MOST_STAR_BYTES (256 * KEEL_KIB) /* of all operands together */

/* A node of the tree: members [first, middle) with [middle, end). */
struct node {
    int first, middle, end;
};

static struct node pair_node(int leaf)
{
    return (struct node){2 * leaf, 2 * leaf + 1, 2 * leaf + 2};
}

/* The one above `leaf` whose halves have `span` leaves each. */
static struct node inner_node(struct keel_tree tree, int leaf, int span)
{
    int first = leaf & ~(2 * span - 1);
    return (struct node){keel_tree_member(tree, first), keel_tree_member(tree, first + span),
                         keel_tree_member(tree, first + 2 * span)};
}

/* What this member has combined so far. */
struct partial {
    const char *value; /* the member's own operand at first, then `out` */
    char *out;
    char *spare;
    size_t bytes;
};

static void absorb(struct keel_plan *plan, struct partial *partial, int peer, bool is_sent)
{
    keel_plan_absorb(plan, peer, keel_data_bytes(partial->out, partial->bytes), partial->value,
                     partial->spare, is_sent);
    partial->value = partial->out;
}

static void send_value(struct keel_plan *plan, const struct partial *partial, int peer)
{
    keel_plan_send(plan, peer, keel_data_bytes(partial->value, partial->bytes));
}

/* In a team of one, nothing has moved the value. */
static void settle(struct keel_plan *plan, const struct partial *partial)
{
    keel_plan_stage(plan, partial->out, keel_data_bytes(partial->value, partial->bytes));
}

static int holder(int first, int end, int root)
{
    return first <= root && root < end ? root : first;
}

/* Says whether this member holds the node's value. */
static bool climb(struct keel_plan *plan, struct partial *partial, struct node node, int root)
{
    if (holder(node.first, node.end, root) != plan->rank) {
        send_value(plan, partial, holder(node.first, node.end, root));
        return false;
    }
    absorb(plan, partial,
           plan->rank < node.middle ? holder(node.middle, node.end, root)
                                    : holder(node.first, node.middle, root),
           false);
    return true;
}

static void reduce_up_tree(struct keel_plan *plan, struct partial *partial, int root)
{
    struct keel_tree tree = keel_tree_of(plan->size);
    int leaf = keel_tree_leaf(tree, plan->rank);
    if (leaf < tree.pairs && !climb(plan, partial, pair_node(leaf), root))
        return;
    for (int span = 1; span < tree.leaves; span *= 2)
        if (!climb(plan, partial, inner_node(tree, leaf, span), root))
            return;
    settle(plan, partial);
}

static void double_among_leaves(struct keel_plan *plan, struct partial *partial, struct keel_tree tree,
                                int leaf)
{
    for (int span = 1; span < tree.leaves; span *= 2) {
        int peer = keel_tree_member(tree, leaf ^ span);
        send_value(plan, partial, peer);
        absorb(plan, partial, peer, true);
    }
    settle(plan, partial);
}

/* Where in the whole a leaf works after so many halvings. */
struct part {
    size_t at, bytes;
};

static struct part part_after(const struct keel_plan *plan, size_t whole_bytes, int leaf, int halvings)
{
    const size_t element_bytes = plan->collective.combiner.element_bytes;
    struct part part = {0, whole_bytes};
    for (int round = 0; round < halvings; round++) {
        const size_t lower_bytes = part.bytes / element_bytes / 2 * element_bytes;
        part = leaf >> round & 1 ? (struct part){part.at + lower_bytes, part.bytes - lower_bytes}
                                 : (struct part){part.at, lower_bytes};
    }
    return part;
}

static struct keel_data data_of(const char *whole, struct part part)
{
    return keel_data_bytes(whole + part.at, part.bytes);
}

/* Undoes `rounds` halvings. On one host it undoes several at a time, since a part is then logged once. */
static void gather_parts(struct keel_plan *plan, const struct partial *whole, struct keel_tree tree, int leaf,
                         int rounds)
{
    enum { ROUNDS_AT_ONCE = 3 };
    for (int step; rounds; rounds -= step) {
        step = (int)keel_min(rounds, keel_plan_is_on_one_host(plan) ? ROUNDS_AT_ONCE : 1);
        const struct keel_data own = data_of(whole->out, part_after(plan, whole->bytes, leaf, rounds));
        const int partners = (1 << step) - 1;
        for (int turn = 1; turn <= partners; turn++) {
            const int other = leaf ^ turn << (rounds - step), peer = keel_tree_member(tree, other);
            keel_plan_spread(plan, peer, own, partners);
            keel_plan_recv(plan, peer, data_of(whole->out, part_after(plan, whole->bytes, other, rounds)));
        }
        keel_plan_fence(plan);
    }
}

/* Reduce-scatter by halving what each leaf works on, then allgather by the same way back. */
static void halve_among_leaves(struct keel_plan *plan, const struct partial *whole, struct keel_tree tree,
                               int leaf)
{
    const char *value = whole->value;
    int round = 0;
    for (; 1 << round < tree.leaves; round++, value = whole->out) {
        const int other = leaf ^ 1 << round, peer = keel_tree_member(tree, other);
        const struct part kept = part_after(plan, whole->bytes, leaf, round + 1);
        keel_plan_send(plan, peer, data_of(value, part_after(plan, whole->bytes, other, round + 1)));
        keel_plan_absorb(plan, peer, data_of(whole->out, kept), value + kept.at, whole->spare, false);
    }
    gather_parts(plan, whole, tree, leaf, round);
}

/* The second member of a pair hands its operand to the first, and sits out until the result is known. */
static void allreduce_among_leaves(struct keel_plan *plan, struct partial *partial)
{
    struct keel_tree tree = keel_tree_of(plan->size);
    int leaf = keel_tree_leaf(tree, plan->rank);
    struct keel_data result = keel_data_bytes(partial->out, partial->bytes);
    if (plan->rank != keel_tree_member(tree, leaf)) {
        send_value(plan, partial, plan->rank - 1);
        keel_plan_fence(plan);
        keel_plan_recv(plan, plan->rank - 1, result);
        return;
    }
    if (leaf < tree.pairs)
        absorb(plan, partial, plan->rank + 1, false);
    if (tree.leaves > 2 && partial->bytes >= LEAST_HALVED_BYTES)
        halve_among_leaves(plan, partial, tree, leaf);
    else
        double_among_leaves(plan, partial, tree, leaf);
    if (leaf < tree.pairs)
        keel_plan_send(plan, plan->rank + 1, result);
}

static void reduce_by_tree(struct keel_plan *plan, int root, char *out, const char *in, size_t bytes)
{
    struct partial partial = {.value = in, .out = out, .bytes = bytes};
    partial.spare = keel_plan_scratch(plan, plan->size > 1 ? bytes : 0);
    if (root == KEEL_EVERYONE) {
        allreduce_among_leaves(plan, &partial);
        return;
    }
    if (root != plan->rank)
        partial.out = keel_plan_scratch(plan, bytes);
    reduce_up_tree(plan, &partial, root);
}

/* All send to the first member, who sends each the result. */
void keel_plan_allreduce_by_star(struct keel_plan *plan, char *out, const char *in, size_t bytes)
{
    const struct keel_data result = keel_data_bytes(out, bytes);
    if (plan->rank) {
        keel_plan_send(plan, 0, keel_data_bytes(in, bytes));
        keel_plan_fence(plan);
        keel_plan_recv(plan, 0, result);
        return;
    }
    const struct keel_operands operands = {in, keel_plan_scratch(plan, (size_t)plan->size * bytes), bytes};
    for (int member = 1; member < plan->size; member++)
        keel_plan_recv(plan, member, keel_data_bytes(keel_operand_slot(operands, member), bytes));
    keel_plan_fence(plan);
    keel_plan_combine_all(plan, operands, result);
    for (int member = 1; member < plan->size; member++)
        keel_plan_send(plan, member, result);
}

/* Between clusters the trees send less, since their lower levels stay within one. Two members send no less by
 * shares, and gain only in that the pieces of a long allreduce stay in cache. Members that share a
 * core keep nothing in cache, so they do better by halving, which combines straight from the log. */
static bool shares_pay(const struct keel_plan *plan, int root, size_t bytes)
{
    if (plan->size == 1 || keel_plan_is_clustered(plan) ||
        (keel_plan_is_crowded(plan) && root == KEEL_EVERYONE) ||
        (plan->size == 2 && (root != KEEL_EVERYONE || bytes <= MOST_SWAPPED_BYTES)))
        return false;
    return bytes / (size_t)plan->size >= keel_max(LEAST_SHARE_BYTES, plan->collective.combiner.element_bytes);
}

void keel_plan_reduce_to(struct keel_plan *plan, int root, char *out, const char *in, size_t bytes)
{
    if (root == KEEL_EVERYONE && keel_plan_is_clustered(plan) && bytes < LEAST_HALVED_BYTES)
        keel_plan_allreduce_by_clusters(plan, out, in, bytes);
    else if (root == KEEL_EVERYONE && keel_plan_is_crowded(plan) &&
             bytes <= MOST_STAR_BYTES / (size_t)plan->size)
        keel_plan_allreduce_by_star(plan, out, in, bytes);
    else if (shares_pay(plan, root, bytes))
        keel_plan_reduce_by_shares(plan, root, out, in, bytes);
    else
        reduce_by_tree(plan, root, out, in, bytes);
}

static void reduce_for(struct keel_plan *plan, int root)
{
    struct keel_data result = plan->collective.recv.first;
    bool gets_result = root == KEEL_EVERYONE || root == plan->rank;
    char *in = keel_plan_operand(plan);
    char *out = NULL;
    if (gets_result)
        out = keel_plan_has(plan, KEEL_IN_PLACE) ? in : keel_plan_staging(plan, result);
    keel_plan_reduce_to(plan, root, out, in, plan->collective.send.first.bytes);
    if (gets_result)
        keel_plan_unstage(plan, result, out);
}

void keel_plan_reduce(struct keel_plan *plan)
{
    reduce_for(plan, plan->collective.root);
}

void keel_plan_allreduce(struct keel_plan *plan)
{
    reduce_for(plan, KEEL_EVERYONE);
}

static void reduce_scatter_by_allreduce(struct keel_plan *plan, const char *in, size_t bytes)
{
    struct keel_data result = plan->collective.recv.first;
    char *whole = keel_plan_scratch(plan, bytes);
    keel_plan_reduce_to(plan, KEEL_EVERYONE, whole, in, bytes);
    for (int i = 0; i < plan->rank; i++)
        whole += keel_plan_share_bytes(plan, i);
    keel_plan_fence(plan);
    keel_plan_copy(plan, result, keel_data_bytes(whole, result.bytes));
}

void keel_plan_reduce_scatter(struct keel_plan *plan)
{
    struct keel_data result = plan->collective.recv.first;
    size_t bytes = plan->collective.send.first.bytes;
    const char *in = keel_plan_operand(plan);
    if (plan->size == 1 || !bytes || (plan->size > KEEL_SMALL_TEAM && bytes < LEAST_HALVED_BYTES)) {
        reduce_scatter_by_allreduce(plan, in, bytes);
        return;
    }
    /* In place, the result goes where the first members' shares still are. */
    char *out = keel_plan_has(plan, KEEL_IN_PLACE) ? keel_plan_scratch(plan, result.bytes)
                                                   : keel_plan_staging(plan, result);
    keel_plan_reduce_shares(plan, out, in, bytes);
    keel_plan_unstage(plan, result, out);
}
