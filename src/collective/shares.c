/* Reducing long operands: each member reduces one share, for which all others send it their part. That goes
 * a piece at a time, so that what was received, and then the result, are used while still in cache. */
#include "base/bits.h"
#include "collective/algorithms.h"

#define LEAST_PIECE_BYTES (8 * KEEL_KIB)
#define MOST_PIECE_BYTES (64 * KEEL_KIB)         /* the engine sends this much with no handshake */
#define CACHED_PIECES_BYTES (512 * KEEL_KIB)     /* a piece from every member should fit a core's cache */
#define MOST_CROWDED_PIECE_BYTES (16 * KEEL_KIB) /* since several members share that cache */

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
    if (keel_plan_is_crowded(plan))
        wanted_bytes = keel_min(wanted_bytes, MOST_CROWDED_PIECE_BYTES);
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

/* Returns where the node's value is: at `out` if that is given, else in the slot of its last member. */
static const char *combine_node(struct keel_plan *plan, struct keel_operands operands, int first,
                                int end, // NOLINT(misc-no-recursion)
                                struct keel_data out)
{
    if (end - first == 1)
        return first == plan->rank ? operands.own : keel_operand_slot(operands, first);
    const int middle = keel_tree_middle(keel_tree_of(plan->size), first, end);
    const struct keel_data inner = keel_data_bytes(NULL, out.bytes);
    const char *left = combine_node(plan, operands, first, middle, inner);
    const char *right = combine_node(plan, operands, middle, end, inner);
    char *value = out.base ? out.base : keel_operand_slot(operands, end - 1);
    keel_plan_combine(plan, value, left, right, out.bytes);
    return value;
}

void keel_plan_combine_all(struct keel_plan *plan, struct keel_operands operands, struct keel_data result)
{
    combine_node(plan, operands, 0, plan->size, result);
}

/* Leaves the result for this member's current piece at `out`. The team has at least two members. */
static void reduce_piece(struct keel_plan *plan, const struct shares *shares, const char *out)
{
    const struct keel_data own = piece_of(shares, shares->operand, plan->rank);
    const struct keel_data result = keel_data_bytes(out, own.bytes);
    const struct keel_operands operands = {own.base, shares->pieces, shares->piece_bytes};
    bool verifies = shares->done_bytes == 0 && shares->longest_bytes >= LEAST_PIECE_BYTES;
    if (verifies)
        keel_plan_announce_size(plan);
    for (int turn = 1; turn < plan->size; turn++) {
        int to = keel_plan_around(plan, turn);
        int from = keel_plan_around(plan, -turn);
        struct keel_data theirs = piece_of(shares, shares->operand, to);
        if (theirs.bytes)
            keel_plan_send(plan, to, theirs);
        if (result.bytes && plan->size == 2)
            keel_plan_absorb(plan, from, result, own.base, shares->pieces, false);
        else if (result.bytes)
            keel_plan_recv(plan, from, keel_data_bytes(keel_operand_slot(operands, from), result.bytes));
        keel_plan_pace(plan, turn);
    }
    keel_plan_fence(plan);
    if (verifies)
        keel_plan_verify_size(plan);
    if (plan->size > 2)
        keel_plan_combine_all(plan, operands, result);
}

/* The results for one round of pieces travel while the next pieces do. Two members write a result as its
 * operand arrives, which leaves them no `passing`, so their root is everyone. */
void keel_plan_reduce_by_shares(struct keel_plan *plan, int root, char *out, const char *in, size_t bytes)
{
    struct shares shares;
    if (!shares_init(&shares, plan, in, bytes, false))
        return;
    bool gets_result = root == KEEL_EVERYONE || root == plan->rank;
    char *passing = gets_result ? NULL : keel_plan_scratch(plan, shares.piece_bytes);
    for (; shares.done_bytes < shares.longest_bytes; shares.done_bytes += shares.piece_bytes) {
        struct keel_data result = piece_of(&shares, gets_result ? out : in, plan->rank);
        if (!gets_result)
            result.base = passing;
        reduce_piece(plan, &shares, result.base);
        for (int turn = 1; turn < plan->size; turn++) {
            int to = keel_plan_around(plan, turn);
            int from = keel_plan_around(plan, -turn);
            if (result.bytes && root == KEEL_EVERYONE && keel_plan_is_on_one_host(plan))
                keel_plan_spread(plan, to, result, plan->size - 1);
            else if (result.bytes && (root == KEEL_EVERYONE || root == to))
                keel_plan_send(plan, to, result);
            if (gets_result && piece_of(&shares, out, from).bytes)
                keel_plan_recv(plan, from, piece_of(&shares, out, from));
            keel_plan_pace(plan, turn);
        }
    }
}

void keel_plan_reduce_shares(struct keel_plan *plan, char *out, const char *in, size_t bytes)
{
    struct shares shares;
    if (!shares_init(&shares, plan, in, bytes, true))
        return;
    const size_t own_bytes = keel_plan_share_bytes(plan, plan->rank);
    for (; shares.done_bytes < shares.longest_bytes; shares.done_bytes += shares.piece_bytes)
        reduce_piece(plan, &shares, out + keel_min(shares.done_bytes, own_bytes));
}
