/* Collective operations. A description becomes a plan; a started plan advances from the engine's
 * callbacks. Nothing here blocks, and there is no global state.
 *
 * All members make their plans on a team in the same order, from descriptions that agree in kind, root
 * and packed sizes. Any number may run at once. The blocking form is make, start, wait for
 * keel_plan_done, release; the persistent form starts one plan again and again. */
#ifndef KEEL_COLLECTIVE_COLLECTIVE_H
#define KEEL_COLLECTIVE_COLLECTIVE_H

#include "collective/team.h"
#include "datatype/reduce.h"

enum keel_collective_kind {
    KEEL_BARRIER,
    KEEL_BCAST,     /* `recv` is the buffer, on the root too */
    KEEL_GATHER,    /* `recv` has a block for each partner */
    KEEL_SCATTER,   /* `send` has */
    KEEL_ALLGATHER, /* `recv` has */
    KEEL_ALLTOALL,  /* both have */
    KEEL_REDUCE,
    KEEL_ALLREDUCE,
    KEEL_REDUCE_SCATTER, /* `send.first` is the whole operand; `send.each`, if set, gives only the sizes
                            of the local members' shares, which are otherwise equal */
    KEEL_SCAN,
    KEEL_EXSCAN,
    KEEL_NEIGHBOUR_EXCHANGE, /* `send` has a block for each destination, `recv` for each source */
};

enum keel_collective_flag {
    /* Block sizes may differ, and only the two ends of a block need know its size. */
    KEEL_IRREGULAR = 1,
    /* Gather, allgather: this member's own block is in `recv` already. Scatter: it stays in `send`.
     * Alltoall: `send` is ignored and `recv` serves as both. Reductions: `send` is `recv`'s memory. */
    KEEL_IN_PLACE = 2,
    /* Keel's own, not the program's: it is neither offered to providers nor counted. */
    KEEL_INTERNAL = 4,
};

/* Roots on the root's side of a two-sided team. The other side gives the root's index. */
enum { KEEL_ROOT_HERE = -1, KEEL_ROOT_BESIDE = -2 };

/* One buffer (`first`), or a block for each of several members: each[i] if there is such a table, else
 * `first` moved on by i * stride bytes. The table is read only while the plan is made. */
struct keel_blocks {
    struct keel_data first;
    ptrdiff_t stride;
    const struct keel_data *each;
};

static inline struct keel_data keel_block(const struct keel_blocks *blocks, int index)
{
    if (blocks->each)
        return blocks->each[index];
    struct keel_data block = blocks->first;
    block.base = keel_displace(block.base, index * blocks->stride);
    return block;
}

/* An associative operation on packed elements. Operands are always combined in the order of the ranks,
 * and bracketed in a way that depends on the team's size alone, so it need not commute. */
struct keel_combiner {
    /* out[i] = left[i] o right[i]. `out` is one of the operands, or overlaps neither. */
    void (*apply)(const void *state, void *out, const void *left, const void *right, size_t count);
    const void *state; /* borrowed until the plan is released */
    size_t element_bytes;
    bool loose; /* the operands may be read-only, and at any alignment */
};

static inline struct keel_combiner keel_combiner_of(const struct keel_reduction *reduction)
{
    return (struct keel_combiner){keel_reduction_apply, reduction, reduction->element_bytes,
                                  reduction->kernel != NULL};
}

/* Indices in the team; a negative one is nobody. Read only while the plan is made. */
struct keel_neighbours {
    int sources, destinations;
    const int *source, *destination;
    bool paired; /* a grid: what is sent as block 2k arrives as block 2k + 1, and the reverse */
};

/* Made with an initialiser: what a kind does not use, on this member, stays zero. */
struct keel_collective {
    uint16_t kind;  /* enum keel_collective_kind */
    uint16_t flags; /* enum keel_collective_flag */
    int32_t root;
    struct keel_blocks send, recv;
    struct keel_combiner combiner;
    const struct keel_neighbours *neighbours;
};

/* The first message of a run whose size was not what this member's description implies. */
struct keel_mismatch {
    int member; /* its sender, on its own side of the team */
    size_t bytes, expected_bytes;
};

/* Runs inside keel_engine_progress. It may make, start and release plans, this one too, but not wait. */
typedef void keel_plan_fn(struct keel_plan *plan, void *argument);

/* Both return NULL if memory ran out. Buffers and layouts are borrowed until the plan is released.
 * A plan from the first is started once. Persistent plans may be started any number of times, and
 * members may start different ones in different orders. */
struct keel_plan *keel_plan_make(struct keel_team *team, const struct keel_collective *collective);
struct keel_plan *keel_plan_make_persistent(struct keel_team *team, const struct keel_collective *collective);

/* `on_done` may be NULL, and is called only if this returns KEEL_POST_STARTED. */
enum keel_post keel_plan_start(struct keel_plan *plan, keel_plan_fn *on_done, void *argument);

/* Whether the plan is not running. It takes `void *` so as to be a wait's condition. */
bool keel_plan_done(void *plan);

/* NULL if the last run went well. */
const struct keel_mismatch *keel_plan_mismatch(const struct keel_plan *plan);

/* The plan must not be running. */
void keel_plan_release(struct keel_plan *plan);

/* Descriptions for plain bytes. */

static inline struct keel_collective keel_barrier(void)
{
    return (struct keel_collective){.kind = KEEL_BARRIER};
}

static inline struct keel_collective keel_bcast(void *buffer, size_t bytes, int root)
{
    return (struct keel_collective){
        .kind = KEEL_BCAST, .root = root, .recv.first = keel_data_bytes(buffer, bytes)};
}

/* `all` gets `bytes` from each partner. */
static inline struct keel_collective keel_allgather(const void *mine, void *all, size_t bytes)
{
    return (struct keel_collective){
        .kind = KEEL_ALLGATHER,
        .send.first = keel_data_bytes(mine, bytes),
        .recv = {.first = keel_data_bytes(all, bytes), .stride = (ptrdiff_t)bytes}};
}

/* `result` may be `mine`. On a two-sided team, each side gets the other's result. */
static inline struct keel_collective keel_allreduce(const void *mine, void *result, size_t count,
                                                    struct keel_combiner combiner)
{
    size_t bytes = count * combiner.element_bytes;
    return (struct keel_collective){.kind = KEEL_ALLREDUCE,
                                    .flags = mine == result ? KEEL_IN_PLACE : 0,
                                    .send.first = keel_data_bytes(mine, bytes),
                                    .recv.first = keel_data_bytes(result, bytes),
                                    .combiner = combiner};
}

#endif
