/* Reading the blocks of a layout. Private to this layer. */
#ifndef KEEL_DATATYPE_BLOCKS_H
#define KEEL_DATATYPE_BLOCKS_H

#include "datatype/layout.h"

static inline ptrdiff_t keel_block_place(const struct keel_layout *layout, size_t index)
{
    return layout->places ? layout->places[index] : layout->first + (ptrdiff_t)index * layout->stride;
}

/* The packed offset of a block; `index` may be the number of blocks. */
static inline size_t keel_block_start(const struct keel_layout *layout, size_t index)
{
    return layout->starts ? layout->starts[index] : index * layout->block_bytes;
}

static inline size_t keel_block_bytes(const struct keel_layout *layout, size_t index)
{
    return layout->starts ? layout->starts[index + 1] - layout->starts[index] : layout->block_bytes;
}

static inline const struct keel_layout *keel_block_child(const struct keel_layout *layout, size_t index)
{
    return layout->children ? layout->children[index] : layout->child;
}

static inline struct keel_block keel_block_at(const struct keel_layout *layout, size_t index)
{
    const struct keel_layout *child = keel_block_child(layout, index);
    size_t bytes = keel_block_bytes(layout, index);
    return (struct keel_block){keel_block_place(layout, index), child ? bytes / child->size : bytes, child};
}

/* Whether the blocks are all alike and evenly spaced, so that there may be any number of them. */
static inline bool keel_blocks_regular(const struct keel_layout *layout)
{
    return !layout->places && !layout->starts && !layout->children;
}

/* The block that holds packed byte `offset` of an element. */
static inline size_t keel_block_find(const struct keel_layout *layout, size_t offset)
{
    if (!layout->starts)
        return offset / layout->block_bytes;
    size_t low = 0;
    size_t high = layout->count;
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        if (layout->starts[middle] <= offset)
            low = middle;
        else
            high = middle;
    }
    return low;
}

#endif
