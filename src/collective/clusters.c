/* Allreduce of short operands in two levels: within each cluster, and between the clusters' first members.
 *
 * A cluster is seldom a node of the tree in tree.h. So what is combined, and passed on, for a range of
 * members is the value of each of its *parts*: the largest nodes that lie within it, at most two of each
 * height. */
#include "base/bits.h"
#include "collective/algorithms.h"

/* The values of the parts of members [first, end), side by side. */
struct parts {
    int first, end;
    char *values;
};

struct work {
    struct keel_plan *plan;
    struct keel_tree tree;
    size_t bytes; /* of one value */
    struct parts held;
    char *incoming, *spare; /* as large as `held.values` */
};

/* Where the part of [first, end) that begins at `first` ends. */
static int part_end(const struct work *work, int first, int end)
{
    int low = 0, high = work->plan->size;
    while (low < first || high > end) {
        int middle = keel_tree_middle(work->tree, low, high);
        *(first < middle ? &high : &low) = middle;
    }
    return high;
}

/* Of the values of the parts that lie before `member`. */
static size_t bytes_before(const struct work *work, struct parts parts, int member)
{
    size_t bytes = 0;
    for (int first = parts.first; first < member; first = part_end(work, first, parts.end))
        bytes += work->bytes;
    return bytes;
}

static struct keel_data data_of(const struct work *work, struct parts parts)
{
    return keel_data_bytes(parts.values, bytes_before(work, parts, parts.end));
}

/* Combines what two adjoining ranges hold of a node, in the place of its first part, and returns that. */
static char *evaluate(const struct work *work, const struct parts sides[2], int first,
                      int end) // NOLINT(misc-no-recursion)
{
    const struct parts side = sides[first >= sides[1].first];
    if (end <= side.end)
        return side.values + bytes_before(work, side, first);
    int middle = keel_tree_middle(work->tree, first, end);
    char *left = evaluate(work, sides, first, middle);
    keel_plan_combine(work->plan, left, left, evaluate(work, sides, middle, end), work->bytes);
    return left;
}

/* Receives the parts of members [first, end), who adjoin those held, and joins the two. */
static void absorb(struct work *work, int peer, int first, int end)
{
    const struct parts theirs = {first, end, work->incoming};
    const bool they_lead = first < work->held.first;
    const struct parts sides[2] = {they_lead ? theirs : work->held, they_lead ? work->held : theirs};
    const struct parts joined = {sides[0].first, sides[1].end, work->spare};
    keel_plan_recv(work->plan, peer, data_of(work, theirs));
    keel_plan_fence(work->plan);
    char *value = joined.values;
    for (first = joined.first; first < joined.end; first = end, value += work->bytes) {
        end = part_end(work, first, joined.end);
        keel_plan_copy(work->plan, keel_data_bytes(value, work->bytes),
                       keel_data_bytes(evaluate(work, sides, first, end), work->bytes));
    }
    work->spare = work->held.values;
    work->held = joined;
}

static void send_held(const struct work *work, int peer)
{
    keel_plan_send(work->plan, peer, data_of(work, work->held));
}

/* Up a binomial tree, whose every subtree is a range. */
static void gather_in_cluster(struct work *work, struct keel_circle cluster)
{
    const int rank = work->plan->rank;
    const int span = keel_binomial_span(cluster.place, cluster.size);
    for (int hop = 1; hop < span && cluster.place + hop < cluster.size; hop *= 2)
        absorb(work, rank + hop, rank + hop, (int)keel_min(rank + 2 * hop, cluster.first + cluster.size));
    if (cluster.place)
        send_held(work, rank - span);
}

/* Recursive doubling, for which the first clusters pair up. Leaves the result at `result`. */
static void double_among_clusters(struct work *work, struct keel_data result)
{
    const struct keel_placement *placement = &work->plan->team->placement;
    const int *firsts = placement->firsts, cluster = placement->cluster;
    const struct keel_tree tree = keel_tree_of(placement->clusters);
    const int leaf = keel_tree_leaf(tree, cluster);
    if (cluster != keel_tree_member(tree, leaf)) {
        send_held(work, firsts[cluster - 1]);
        keel_plan_recv(work->plan, firsts[cluster - 1], result);
        return;
    }
    if (leaf < tree.pairs)
        absorb(work, firsts[cluster + 1], firsts[cluster + 1], firsts[cluster + 2]);
    for (int span = 1; span < tree.leaves; span *= 2) {
        const int peer = firsts[keel_tree_member(tree, leaf ^ span)], their_leaves = (leaf ^ span) & -span;
        send_held(work, peer);
        absorb(work, peer, firsts[keel_tree_member(tree, their_leaves)],
               firsts[keel_tree_member(tree, their_leaves + span)]);
    }
    if (leaf < tree.pairs)
        send_held(work, firsts[cluster + 1]);
    keel_plan_copy(work->plan, result, data_of(work, work->held));
}

void keel_plan_allreduce_by_clusters(struct keel_plan *plan, char *out, const char *in, size_t bytes)
{
    const struct keel_circle cluster = keel_circle_of_cluster(plan);
    const struct keel_data result = keel_data_bytes(out, bytes);
    struct work work = {.plan = plan, .tree = keel_tree_of(plan->size), .bytes = bytes};
    const size_t room_bytes = 2 * ((size_t)__builtin_ctz((unsigned)work.tree.leaves) + 1) * bytes;
    char *room = keel_plan_scratch(plan, 3 * room_bytes);
    if (!room)
        return;
    work.held = (struct parts){plan->rank, plan->rank + 1, room};
    work.incoming = room + room_bytes;
    work.spare = room + 2 * room_bytes;
    keel_plan_copy(plan, data_of(&work, work.held), keel_data_bytes(in, bytes));
    gather_in_cluster(&work, cluster);
    if (!cluster.place)
        double_among_clusters(&work, result);
    keel_plan_fence(plan);
    keel_plan_bcast_binomial(plan, cluster, 0, result);
}
