/* Makes layouts, in the simplest form that has the same bytes in the same order. */
#include <stdlib.h>

#include "base/bits.h"
#include "datatype/blocks.h"

/* In a list, a block of at most this many runs is replaced by the runs. */
enum { MOST_INLINED_RUNS = 4 };

/* Blocks on their way into a layout. */
struct draft {
    struct keel_block *blocks;
    size_t count;
};

static enum keel_status too_large(struct keel_error *why)
{
    return keel_fail(why, KEEL_ERR_ARGUMENT, "the size or a bound of the datatype does not fit in 63 bits");
}

static enum keel_status no_memory(struct keel_error *why)
{
    return keel_fail(why, KEEL_ERR_NO_MEMORY, "no memory is left for the datatype's description");
}

/* Widens [*low, *high) to hold `count` copies of itself, `step` apart. `count` is not 0. */
static bool stretch(ptrdiff_t *low, ptrdiff_t *high, size_t count, ptrdiff_t step)
{
    ptrdiff_t reach;
    if (__builtin_mul_overflow(count - 1, step, &reach))
        return false;
    ptrdiff_t *bound = reach < 0 ? low : high;
    return !__builtin_add_overflow(*bound, reach, bound) && !__builtin_sub_overflow(*high, *low, &reach);
}

bool keel_layout_span(const struct keel_layout *layout, size_t count, ptrdiff_t *low, ptrdiff_t *high)
{
    *low = count ? layout->true_lb : 0;
    *high = count ? layout->true_ub : 0;
    return count == 0 || layout->size == 0 || stretch(low, high, count, layout->extent);
}

static bool is_empty(struct keel_block block)
{
    return block.count == 0 || (block.layout && block.layout->size == 0);
}

static size_t packed_bytes(struct keel_block block)
{
    return block.layout ? block.count * block.layout->size : block.count;
}

/* Adds `count` copies of a block, `stride` apart, to the size and the bounds in `sum`. */
static bool measure(struct keel_layout *sum, struct keel_block block, size_t count, ptrdiff_t stride)
{
    if (count == 0 || is_empty(block))
        return true;
    ptrdiff_t bytes;
    if (__builtin_mul_overflow(block.count, block.layout ? block.layout->size : 1, &bytes))
        return false;
    ptrdiff_t low = 0;
    ptrdiff_t high = bytes;
    if ((block.layout && !keel_layout_span(block.layout, block.count, &low, &high)) ||
        __builtin_add_overflow(low, block.place, &low) || __builtin_add_overflow(high, block.place, &high) ||
        !stretch(&low, &high, count, stride) || __builtin_mul_overflow(bytes, count, &bytes) ||
        __builtin_add_overflow(bytes, sum->size, &bytes))
        return false;
    if (sum->size == 0 || low < sum->true_lb)
        sum->true_lb = low;
    if (sum->size == 0 || high > sum->true_ub)
        sum->true_ub = high;
    sum->size = (size_t)bytes;
    return !__builtin_sub_overflow(sum->true_ub, sum->true_lb, &bytes);
}

/* Every layout holds its own first byte at a place that fits, but not so the origins of its children. */
static bool moved(struct keel_block *block, ptrdiff_t by)
{
    return !__builtin_add_overflow(block->place, by, &block->place);
}

/* Looks through layouts that add nothing to a block. */
static struct keel_block simplify(struct keel_block block)
{
    while (block.layout) {
        if (keel_layout_is_run(block.layout, block.count))
            return (struct keel_block){block.place + block.layout->true_lb, packed_bytes(block), NULL};
        if (block.count > 1 || block.layout->count > 1)
            break;
        struct keel_block inner = keel_block_at(block.layout, 0);
        if (!moved(&inner, block.place))
            break;
        block = inner;
    }
    return block;
}

/* The number of references to children that a layout holds. */
static size_t child_slots(const struct keel_layout *layout)
{
    return layout->children ? layout->count : 1;
}

/* Takes over `layout`, which is complete but for its depth and its references. */
static enum keel_status publish(struct keel_layout *layout, const struct keel_layout **made,
                                struct keel_error *why)
{
    for (size_t i = 0; i < child_slots(layout); i++) {
        const struct keel_layout *child = keel_block_child(layout, i);
        if (child && child->depth >= layout->depth)
            layout->depth = child->depth + 1;
    }
    if (layout->depth > KEEL_LAYOUT_MAX_DEPTH) {
        free(layout);
        return keel_fail(why, KEEL_ERR_UNSUPPORTED,
                         "the datatype has gaps at more than %d levels of nesting; describe it with fewer",
                         KEEL_LAYOUT_MAX_DEPTH);
    }
    for (size_t i = 0; i < child_slots(layout); i++)
        keel_layout_retain(keel_block_child(layout, i));
    layout->references = 1;
    *made = layout;
    return KEEL_OK;
}

void keel_layout_release(const struct keel_layout *layout)
{
    struct keel_layout *owned = (struct keel_layout *)layout;
    if (!layout || layout->references == 0 || --owned->references > 0)
        return;
    for (size_t i = 0; i < child_slots(layout); i++)
        keel_layout_release(keel_block_child(layout, i));
    free(owned);
}

static bool continues(size_t count, ptrdiff_t step, ptrdiff_t stride)
{
    ptrdiff_t length;
    return !__builtin_mul_overflow(count, step, &length) && length == stride;
}

/* Rewrites `*count` copies of `*block` with one loop fewer, if it can. */
static bool fold(struct keel_block *block, size_t *count, ptrdiff_t *stride)
{
    const struct keel_layout *inner = block->layout;
    if (*count > 1 && continues(block->count, inner ? inner->extent : 1, *stride)) {
        block->count *= *count;
        *count = 1;
        return true;
    }
    if (!inner || !keel_blocks_regular(inner))
        return false;
    if (*count == 1 && block->count > 1 &&
        (inner->count == 1 || continues(inner->count, inner->stride, inner->extent))) {
        *count = block->count;
        *stride = inner->extent;
        block->count = 1;
    }
    if (block->count > 1 ||
        (*count > 1 && inner->count > 1 && !continues(inner->count, inner->stride, *stride)))
        return false;
    struct keel_block part = keel_block_at(inner, 0);
    if (!moved(&part, block->place))
        return false;
    *block = part;
    if (inner->count > 1)
        *stride = inner->stride;
    *count *= inner->count;
    return true;
}

static enum keel_status make_regular(struct keel_layout sum, struct keel_block block, size_t count,
                                     ptrdiff_t stride, const struct keel_layout **made,
                                     struct keel_error *why)
{
    struct keel_layout *layout = malloc(sizeof *layout);
    if (!layout)
        return no_memory(why);
    *layout = sum;
    if (sum.size > 0) {
        do
            block = simplify(block);
        while (fold(&block, &count, &stride));
        ptrdiff_t low = block.place;
        ptrdiff_t high = block.place;
        if (!stretch(&low, &high, count, stride)) {
            free(layout);
            return too_large(why);
        }
        layout->count = count;
        layout->first = block.place;
        layout->stride = count > 1 ? stride : 0;
        layout->block_bytes = packed_bytes(block);
        layout->child = block.layout;
    }
    return publish(layout, made, why);
}

enum keel_status keel_layout_repeat(struct keel_block block, size_t count, ptrdiff_t stride, ptrdiff_t extent,
                                    const struct keel_layout **made, struct keel_error *why)
{
    struct keel_layout sum = {.extent = extent};
    if (!measure(&sum, block, count, stride))
        return too_large(why);
    return make_regular(sum, block, count, stride, made, why);
}

/* How many blocks stand for `block` in a draft. They are written to `out`, unless that is NULL. */
static size_t expand(struct keel_block block, struct keel_block *out)
{
    if (is_empty(block))
        return 0;
    block = simplify(block);
    const struct keel_layout *inner = block.layout;
    if (!inner || inner->depth > 0 || block.count * inner->count > MOST_INLINED_RUNS) {
        if (out)
            *out = block;
        return 1;
    }
    for (size_t element = 0; out && element < block.count; element++) {
        for (size_t i = 0; i < inner->count; i++, out++) {
            *out = keel_block_at(inner, i);
            out->place += (ptrdiff_t)element * inner->extent;
            out->place += block.place;
        }
    }
    return block.count * inner->count;
}

static bool adjoin(struct keel_block left, struct keel_block right)
{
    return !left.layout && !right.layout && left.place + (ptrdiff_t)left.count == right.place;
}

/* Blocks of one size have the faster loop, which a few joins are not worth giving up. */
static void join_runs(struct draft *draft)
{
    struct keel_block *blocks = draft->blocks;
    size_t joins = 0;
    bool alike = true;
    for (size_t i = 1; i < draft->count; i++) {
        joins += adjoin(blocks[i - 1], blocks[i]);
        alike = alike && !blocks[i].layout && blocks[i].count == blocks[0].count;
    }
    if (alike && joins < draft->count / 2)
        return;
    size_t last = 0;
    for (size_t i = 1; i < draft->count; i++) {
        if (adjoin(blocks[last], blocks[i]))
            blocks[last].count += blocks[i].count;
        else
            blocks[++last] = blocks[i];
    }
    draft->count = last + 1;
}

/* Which tables a draft needs. */
struct variety {
    bool places, starts, children;
    ptrdiff_t stride;
};

static struct variety survey(struct draft draft)
{
    struct variety variety = {0};
    const struct keel_block *blocks = draft.blocks;
    for (size_t i = 1; i < draft.count; i++) {
        ptrdiff_t step;
        variety.places |= __builtin_sub_overflow(blocks[i].place, blocks[i - 1].place, &step);
        variety.places |= i > 1 && step != variety.stride;
        variety.stride = step;
        variety.starts |= packed_bytes(blocks[i]) != packed_bytes(blocks[0]);
        variety.children |= blocks[i].layout != blocks[0].layout;
    }
    /* The packing loops then have fewer cases. */
    variety.places |= variety.starts || variety.children;
    return variety;
}

static enum keel_status make_listed(struct keel_layout sum, struct draft draft,
                                    const struct keel_layout **made, struct keel_error *why)
{
    struct variety variety = survey(draft);
    if (!variety.places)
        return make_regular(sum, draft.blocks[0], draft.count, variety.stride, made, why);

    size_t tables = 1U + variety.starts + variety.children;
    struct keel_layout *layout = malloc(sizeof *layout + (tables * draft.count + 1) * sizeof(size_t));
    if (!layout)
        return no_memory(why);
    ptrdiff_t *places = (ptrdiff_t *)(layout + 1);
    size_t *starts = (size_t *)(places + draft.count);
    const struct keel_layout **children = (void *)(starts + (variety.starts ? draft.count + 1 : 0));
    starts[0] = 0;
    for (size_t i = 0; i < draft.count; i++) {
        places[i] = draft.blocks[i].place;
        if (variety.starts)
            starts[i + 1] = starts[i] + packed_bytes(draft.blocks[i]);
        if (variety.children)
            children[i] = draft.blocks[i].layout;
    }
    *layout = sum;
    layout->count = draft.count;
    layout->places = places;
    layout->starts = variety.starts ? starts : NULL;
    layout->block_bytes = variety.starts ? 0 : packed_bytes(draft.blocks[0]);
    layout->children = variety.children ? children : NULL;
    layout->child = variety.children ? NULL : draft.blocks[0].layout;
    return publish(layout, made, why);
}

enum keel_status keel_layout_list(const struct keel_block *blocks, size_t count, ptrdiff_t extent,
                                  const struct keel_layout **made, struct keel_error *why)
{
    struct keel_layout sum = {.extent = extent};
    size_t expanded = 0;
    for (size_t i = 0; i < count; i++) {
        if (!measure(&sum, blocks[i], 1, 0))
            return too_large(why);
        expanded += expand(blocks[i], NULL);
    }
    if (expanded == 0)
        return make_regular(sum, (struct keel_block){0}, 0, 0, made, why);

    struct draft draft = {.blocks = calloc(expanded, sizeof *draft.blocks)};
    if (!draft.blocks)
        return no_memory(why);
    for (size_t i = 0; i < count; i++)
        draft.count += expand(blocks[i], draft.blocks + draft.count);
    join_runs(&draft);
    enum keel_status status = make_listed(sum, draft, made, why);
    free(draft.blocks);
    return status;
}
