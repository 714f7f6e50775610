/* Visits the contiguous runs of a layout. */
#include "base/bits.h"
#include "datatype/blocks.h"

struct walk {
    keel_run_fn *visit;
    void *argument;
    size_t place, bytes; /* the run so far. Places wrap, since only their sums need fit. */
};

static bool flush(struct walk *walk)
{
    return walk->bytes == 0 || walk->visit(walk->argument, (ptrdiff_t)walk->place, walk->bytes);
}

static bool add_run(struct walk *walk, size_t place, size_t bytes)
{
    if (place != walk->place + walk->bytes) {
        if (!flush(walk))
            return false;
        walk->place = place;
        walk->bytes = 0;
    }
    walk->bytes += bytes;
    return true;
}

static bool walk_range(struct walk *walk, const struct keel_layout *layout, size_t base, size_t offset,
                       size_t bytes)
{
    if (!layout)
        return add_run(walk, base + offset, bytes);
    if (keel_layout_is_run(layout, SIZE_MAX))
        return add_run(walk, base + (size_t)layout->true_lb + offset, bytes);

    base += offset / layout->size * (size_t)layout->extent;
    size_t index = keel_block_find(layout, offset % layout->size);
    size_t skipped = offset % layout->size - keel_block_start(layout, index);
    while (bytes > 0) {
        size_t now = keel_min(bytes, keel_block_bytes(layout, index) - skipped);
        size_t place = base + (size_t)keel_block_place(layout, index);
        if (!walk_range(walk, keel_block_child(layout, index), place, skipped, now))
            return false;
        bytes -= now;
        skipped = 0;
        if (++index == layout->count) {
            index = 0;
            base += (size_t)layout->extent;
        }
    }
    return true;
}

bool keel_layout_walk(const struct keel_layout *layout, size_t offset, size_t bytes, keel_run_fn *visit,
                      void *argument)
{
    struct walk walk = {.visit = visit, .argument = argument};
    return bytes == 0 || (walk_range(&walk, layout, 0, offset, bytes) && flush(&walk));
}
