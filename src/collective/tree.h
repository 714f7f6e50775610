/* How every reduction brackets its operands, whatever the algorithm, the root, the size and the hosts.
 *
 * The first members pair up until a power of two of *leaves* is left, and those are combined as a balanced
 * tree; for six members, ((01)(23))(45). The lower ranks are always the left operand. So the value of members
 * [first, end), if that is a node, is that of [first, middle) combined with that of [middle, end). */
#ifndef KEEL_COLLECTIVE_TREE_H
#define KEEL_COLLECTIVE_TREE_H

struct keel_tree {
    int leaves, pairs;
};

static inline struct keel_tree keel_tree_of(int members)
{
    int leaves = 1;
    while (leaves <= members / 2)
        leaves *= 2;
    return (struct keel_tree){.leaves = leaves, .pairs = members - leaves};
}

/* The first member of a leaf; after the last leaf, the number of members. */
static inline int keel_tree_member(struct keel_tree tree, int leaf)
{
    return leaf < tree.pairs ? 2 * leaf : leaf + tree.pairs;
}

static inline int keel_tree_leaf(struct keel_tree tree, int member)
{
    return member < 2 * tree.pairs ? member / 2 : member - tree.pairs;
}

/* Where the node of members [first, end) divides. It has at least two, and the top one has them all. */
static inline int keel_tree_middle(struct keel_tree tree, int first, int end)
{
    if (end - first == 2)
        return first + 1;
    return keel_tree_member(tree, (keel_tree_leaf(tree, first) + keel_tree_leaf(tree, end)) / 2);
}

#endif
