/* Reduce, allreduce and reduce-scatter. Every algorithm here brackets the operands as tree.h says. */
#include "base/bits.h"
#include "collective/algorithms.h"
#include "collective/tree.h"

#define LEAST_HALVED_BYTES (8 * KEEL_KIB)
#define LEAST_PIECE_BYTES (8 * KEEL_KIB)
#define MOST_PIECE_BYTES (64 * KEEL_KIB)     /* the engine sends this much with no handshake */
#define CACHED_PIECES_BYTES (512 * KEEL_KIB) /* a piece from every member should fit a core's cache */

enum { EVERYONE = -1 }; /* as a root */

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

/* Receives a peer's value and combines it, on the side that the peer's rank says. */
static void absorb(struct keel_plan *plan, struct partial *partial, int peer)
{
    char *theirs = partial->value == partial->out ? partial->spare : partial->out;
    keel_plan_recv(plan, peer, keel_data_bytes(theirs, partial->bytes));
    keel_plan_fence(plan);
    if (peer < plan->rank)
        keel_plan_combine(plan, partial->out, theirs, partial->value, partial->bytes);
    else
        keel_plan_combine(plan, partial->out, partial->value, theirs, partial->bytes);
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
                                    : holder(node.first, node.middle, root));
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
        absorb(plan, partial, peer);
    }
    settle(plan, partial);
}

/* Reduce-scatter by halving what each leaf works on, then allgather by the same way back. */
static void halve_among_leaves(struct keel_plan *plan, struct partial partial, struct keel_tree tree,
                               int leaf)
{
    enum { MOST_ROUNDS = 31 };
    size_t element_bytes = plan->collective.combiner.element_bytes;
    struct keel_data kept[MOST_ROUNDS];
    struct keel_data given[MOST_ROUNDS];
    int round = 0;
    for (; 1 << round < tree.leaves; round++) {
        int peer = keel_tree_member(tree, leaf ^ 1 << round);
        size_t lower_bytes = partial.bytes / element_bytes / 2 * element_bytes;
        bool keeps_lower = plan->rank < peer;
        size_t kept_at = keeps_lower ? 0 : lower_bytes;
        size_t given_at = keeps_lower ? lower_bytes : 0;
        size_t kept_bytes = keeps_lower ? lower_bytes : partial.bytes - lower_bytes;
        kept[round] = keel_data_bytes(partial.out + kept_at, kept_bytes);
        given[round] = keel_data_bytes(partial.out + given_at, partial.bytes - kept_bytes);
        keel_plan_send(plan, peer, keel_data_bytes(partial.value + given_at, given[round].bytes));
        partial = (struct partial){partial.value + kept_at, partial.out + kept_at, partial.spare, kept_bytes};
        absorb(plan, &partial, peer);
    }
    while (round--) {
        int peer = keel_tree_member(tree, leaf ^ 1 << round);
        keel_plan_send(plan, peer, kept[round]);
        keel_plan_recv(plan, peer, given[round]);
        keel_plan_fence(plan);
    }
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
        absorb(plan, partial, plan->rank + 1);
    if (tree.leaves > 2 && partial->bytes >= LEAST_HALVED_BYTES)
        halve_among_leaves(plan, *partial, tree, leaf);
    else
        double_among_leaves(plan, partial, tree, leaf);
    if (leaf < tree.pairs)
        keel_plan_send(plan, plan->rank + 1, result);
}

/* For long operands: each member reduces one share, for which all others send it their part. That goes
 * a piece at a time, so that what was received, and then the result, are used while still in cache. */
struct shares {
    const char *operand;
    size_t *offsets; /* where each member's share begins, and at last where they all end */
    size_t piece_bytes;
    size_t longest_bytes;
    char *pieces;      /* room for one from each member */
    size_t done_bytes; /* of each share: where the current piece begins */
};

/* With `by_description`, they are a reduce-scatter's; else as even as whole elements allow. */
static bool shares_init(struct shares *shares, struct keel_plan *plan, const char *operand, size_t bytes,
                        bool by_description)
{
    size_t size = (size_t)plan->size;
    size_t element_bytes = plan->collective.combiner.element_bytes;
    size_t count = bytes / element_bytes;
    *shares = (struct shares){.operand = operand};
    shares->offsets = (size_t *)(void *)keel_plan_scratch(plan, (size + 1) * sizeof(size_t));
    if (!shares->offsets)
        return false;
    shares->offsets[0] = 0;
    for (size_t i = 0; i < size; i++) {
        size_t share_bytes = by_description ? keel_plan_share_bytes(plan, (int)i)
                                            : (count / size + (i < count % size)) * element_bytes;
        shares->offsets[i + 1] = shares->offsets[i] + share_bytes;
        shares->longest_bytes = keel_max(shares->longest_bytes, share_bytes);
    }
    size_t wanted_bytes = keel_min(keel_max(CACHED_PIECES_BYTES / size, LEAST_PIECE_BYTES), MOST_PIECE_BYTES);
    shares->piece_bytes =
        keel_max(keel_min(wanted_bytes, shares->longest_bytes) / element_bytes, 1) * element_bytes;
    shares->pieces = keel_plan_scratch(plan, size * shares->piece_bytes);
    return true;
}

/* The current piece of a member's share in `whole`, which is laid out like the operand. May be empty. */
static struct keel_data piece_of(const struct shares *shares, const char *whole, int member)
{
    size_t end = shares->offsets[member + 1];
    size_t begin = keel_min(shares->offsets[member] + shares->done_bytes, end);
    return keel_data_bytes(whole + begin, keel_min(shares->piece_bytes, end - begin));
}

static char *slot_of(const struct shares *shares, int member)
{
    return shares->pieces + (size_t)member * shares->piece_bytes;
}

/* The value of members [first, end) is in the last one's slot, but for this member's own operand. */
static const char *value_of(const struct keel_plan *plan, const struct shares *shares, int first, int end)
{
    if (first == plan->rank && end == first + 1)
        return piece_of(shares, shares->operand, plan->rank).base;
    return slot_of(shares, end - 1);
}

static void combine_node(struct keel_plan *plan, const struct shares *shares, struct node node,
                         struct keel_data result)
{
    bool is_top = node.end - node.first == plan->size;
    keel_plan_combine(plan, is_top ? result.base : slot_of(shares, node.end - 1),
                      value_of(plan, shares, node.first, node.middle),
                      value_of(plan, shares, node.middle, node.end), result.bytes);
}

/* Leaves the result for this member's current piece at `out`. The team has at least two members. */
static void reduce_piece(struct keel_plan *plan, const struct shares *shares, const char *out)
{
    struct keel_data result = keel_data_bytes(out, piece_of(shares, shares->operand, plan->rank).bytes);
    bool verifies = shares->done_bytes == 0 && shares->longest_bytes >= LEAST_PIECE_BYTES;
    if (verifies)
        keel_plan_announce_size(plan);
    for (int turn = 1; turn < plan->size; turn++) {
        int to = keel_plan_around(plan, turn);
        int from = keel_plan_around(plan, -turn);
        struct keel_data theirs = piece_of(shares, shares->operand, to);
        if (theirs.bytes)
            keel_plan_send(plan, to, theirs);
        if (result.bytes)
            keel_plan_recv(plan, from, keel_data_bytes(slot_of(shares, from), result.bytes));
        keel_plan_pace(plan, turn);
    }
    keel_plan_fence(plan);
    if (verifies)
        keel_plan_verify_size(plan);
    struct keel_tree tree = keel_tree_of(plan->size);
    for (int leaf = 0; leaf < tree.pairs; leaf++)
        combine_node(plan, shares, pair_node(leaf), result);
    for (int span = 1; span < tree.leaves; span *= 2)
        for (int leaf = 0; leaf < tree.leaves; leaf += 2 * span)
            combine_node(plan, shares, inner_node(tree, leaf, span), result);
}

/* Brings the results for the current pieces to the root, which may be EVERYONE. They travel while the
 * next pieces do. */
static void reduce_by_shares(struct keel_plan *plan, int root, char *out, const char *in, size_t bytes)
{
    struct shares shares;
    if (!shares_init(&shares, plan, in, bytes, false))
        return;
    bool gets_result = root == EVERYONE || root == plan->rank;
    char *passing = gets_result ? NULL : keel_plan_scratch(plan, shares.piece_bytes);
    for (; shares.done_bytes < shares.longest_bytes; shares.done_bytes += shares.piece_bytes) {
        struct keel_data result = piece_of(&shares, gets_result ? out : in, plan->rank);
        if (!gets_result)
            result.base = passing;
        reduce_piece(plan, &shares, result.base);
        for (int turn = 1; turn < plan->size; turn++) {
            int to = keel_plan_around(plan, turn);
            int from = keel_plan_around(plan, -turn);
            if (result.bytes && (root == EVERYONE || root == to))
                keel_plan_send(plan, to, result);
            if (gets_result && piece_of(&shares, out, from).bytes)
                keel_plan_recv(plan, from, piece_of(&shares, out, from));
            keel_plan_pace(plan, turn);
        }
    }
}

void keel_plan_reduce_to(struct keel_plan *plan, int root, char *out, const char *in, size_t bytes)
{
    size_t least_share_bytes = keel_max(LEAST_PIECE_BYTES, plan->collective.combiner.element_bytes);
    if (plan->size > 1 && bytes / (size_t)plan->size >= least_share_bytes) {
        reduce_by_shares(plan, root, out, in, bytes);
        return;
    }
    struct partial partial = {.value = in, .out = out, .bytes = bytes};
    partial.spare = keel_plan_scratch(plan, plan->size > 1 ? bytes : 0);
    if (root == EVERYONE) {
        allreduce_among_leaves(plan, &partial);
        return;
    }
    if (root != plan->rank)
        partial.out = keel_plan_scratch(plan, bytes);
    reduce_up_tree(plan, &partial, root);
}

static void reduce_for(struct keel_plan *plan, int root)
{
    struct keel_data result = plan->collective.recv.first;
    bool gets_result = root == EVERYONE || root == plan->rank;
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
    reduce_for(plan, EVERYONE);
}

static void reduce_scatter_by_allreduce(struct keel_plan *plan, const char *in, size_t bytes)
{
    struct keel_data result = plan->collective.recv.first;
    char *whole = keel_plan_scratch(plan, bytes);
    keel_plan_reduce_to(plan, EVERYONE, whole, in, bytes);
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
    struct shares shares;
    if (!shares_init(&shares, plan, in, bytes, true))
        return;
    /* In place, the result goes where the first members' shares still are. */
    char *out = keel_plan_has(plan, KEEL_IN_PLACE) ? keel_plan_scratch(plan, result.bytes)
                                                   : keel_plan_staging(plan, result);
    for (; shares.done_bytes < shares.longest_bytes; shares.done_bytes += shares.piece_bytes)
        reduce_piece(plan, &shares, out + keel_min(shares.done_bytes, result.bytes));
    keel_plan_unstage(plan, result, out);
}
