/* Packing and unpacking. A range is cut, at each level, into a ragged start, whole parts and a ragged
 * end; the time goes into the whole parts, whose loops are compiled once for each common size. */
#include "base/bits.h"
#include "base/prefetch.h"
#include "datatype/blocks.h"

#define SPECIALISED static inline __attribute__((always_inline))

enum {
    /* Elements with this few runs are moved run by run, a batch that fits the nearest cache at a time. */
    FEW_RUNS = 8,
    BATCH_BYTES = 8192,
    LONGEST_SHORT_RUN = 64,
    /* See move_strided. */
    FAR_BYTES = 32 * 1024,
    GROUP_BYTES = 512,
    GROUPS_AHEAD = 4,
};

struct mover {
    char *packed; /* the next packed byte */
    bool packing;
};

/* Copies from `piece` to twice `piece` bytes, as two pieces that may overlap. */
SPECIALISED void copy_ends(char *to, const char *from, size_t bytes, size_t piece)
{
    memcpy(to, from, piece);
    memcpy(to + bytes - piece, from + bytes - piece, piece);
}

/* Spares short runs the call. `bytes` is not 0. */
SPECIALISED void copy(char *to, const char *from, size_t bytes)
{
    if (bytes <= 16) {
        if (bytes >= 8)
            copy_ends(to, from, bytes, 8);
        else if (bytes >= 4)
            copy_ends(to, from, bytes, 4);
        else if (bytes >= 2)
            copy_ends(to, from, bytes, 2);
        else
            *to = *from;
    } else if (bytes <= 32) {
        copy_ends(to, from, bytes, 16);
    } else if (bytes <= LONGEST_SHORT_RUN) {
        copy_ends(to, from, bytes, 32);
    } else {
        memcpy(to, from, bytes);
    }
}

SPECIALISED void move_run(bool packing, char *packed, char *spread, size_t bytes)
{
    char *to = packing ? packed : spread;
    const char *from = packing ? spread : packed;
    if (__builtin_constant_p(bytes))
        memcpy(to, from, bytes);
    else
        copy(to, from, bytes);
}

/* Calls `loop` with its last argument, a size, as a constant if it is a common one. */
#define BY_SIZE(loop, bytes, ...) \
    switch (bytes) {              \
    case 1:                       \
        loop(__VA_ARGS__, 1);     \
        break;                    \
    case 2:                       \
        loop(__VA_ARGS__, 2);     \
        break;                    \
    case 4:                       \
        loop(__VA_ARGS__, 4);     \
        break;                    \
    case 8:                       \
        loop(__VA_ARGS__, 8);     \
        break;                    \
    case 12:                      \
        loop(__VA_ARGS__, 12);    \
        break;                    \
    case 16:                      \
        loop(__VA_ARGS__, 16);    \
        break;                    \
    case 24:                      \
        loop(__VA_ARGS__, 24);    \
        break;                    \
    case 32:                      \
        loop(__VA_ARGS__, 32);    \
        break;                    \
    default:                      \
        loop(__VA_ARGS__, bytes); \
    }

SPECIALISED void strided_loop(char *to, ptrdiff_t to_step, char *from, ptrdiff_t from_step, size_t count,
                              size_t bytes)
{
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++) {
        move_run(true, to, from, bytes);
        to = keel_displace(to, to_step);
        from = keel_displace(from, from_step);
    }
}

static void copy_strided(char *to, ptrdiff_t to_step, char *from, ptrdiff_t from_step, size_t count,
                         size_t bytes)
{
    BY_SIZE(strided_loop, bytes, to, to_step, from, from_step, count)
}

static void move_strided_now(struct mover at, size_t packed_step, char *spread, ptrdiff_t step, size_t count,
                             size_t bytes)
{
    if (at.packing)
        copy_strided(at.packed, (ptrdiff_t)packed_step, spread, step, count, bytes);
    else
        copy_strided(spread, step, at.packed, (ptrdiff_t)packed_step, count, bytes);
}

static inline void fetch(const char *start, size_t bytes, bool for_writing)
{
    for (size_t at = 0; at < bytes; at += KEEL_LINE_BYTES) {
        if (for_writing)
            keel_prefetch_for_writing(start + at);
        else
            __builtin_prefetch(start + at);
    }
}

/* Runs that reach far are seldom in the cache, and the processor fetches ahead only within a page. So they
 * are moved a few at a time, while those some way on are fetched, and the log that they are packed into. */
static void move_strided(struct mover at, size_t packed_step, char *spread, ptrdiff_t step, size_t count,
                         size_t bytes)
{
    const size_t touched_bytes = keel_min((size_t)step, keel_round_up(bytes, KEEL_LINE_BYTES));
    if (step > 0 && bytes && bytes <= GROUP_BYTES && packed_step == bytes &&
        count * (size_t)step >= FAR_BYTES) {
        const size_t group = GROUP_BYTES / touched_bytes, ahead = GROUPS_AHEAD * group;
        for (; count > group; count -= group) {
            const char *later = keel_displace(spread, (ptrdiff_t)ahead * step);
            if (touched_bytes == (size_t)step)
                fetch(later, group * touched_bytes, !at.packing);
            else
                for (size_t i = 0; i < group; i++)
                    fetch(later + i * (size_t)step, bytes, !at.packing);
            if (at.packing)
                fetch(at.packed + ahead * packed_step, group * packed_step, true);
            move_strided_now(at, packed_step, spread, step, group, bytes);
            at.packed += group * packed_step;
            spread = keel_displace(spread, (ptrdiff_t)group * step);
        }
    }
    move_strided_now(at, packed_step, spread, step, count, bytes);
}

SPECIALISED void indexed_loop(bool packing, char *packed, char *base, const ptrdiff_t *places, size_t count,
                              size_t bytes)
{
#pragma GCC unroll 2
    for (size_t i = 0; i < count; i++)
        move_run(packing, packed + i * bytes, keel_displace(base, places[i]), bytes);
}

SPECIALISED void move_listed(bool packing, char *packed, const struct keel_layout *layout, char *base,
                             size_t first, size_t count)
{
    const ptrdiff_t *places = layout->places + first;
    if (!layout->starts) {
        BY_SIZE(indexed_loop, layout->block_bytes, packing, packed, base, places, count)
        return;
    }
    const size_t *starts = layout->starts + first;
    for (size_t i = 0; i < count; i++) {
        size_t bytes = starts[i + 1] - starts[i];
        move_run(packing, packed, keel_displace(base, places[i]), bytes);
        packed += bytes;
    }
}

static void move_elements(struct mover *mover, const struct keel_layout *layout, char *base, ptrdiff_t step,
                          size_t count);
static void move_range(struct mover *mover, const struct keel_layout *layout, char *base, size_t offset,
                       size_t bytes);

static void move_nested_blocks(struct mover *mover, const struct keel_layout *layout, char *base,
                               size_t first, size_t count)
{
    if (!layout->places && layout->block_bytes == layout->child->size) {
        char *start = keel_displace(base, keel_block_place(layout, first));
        move_elements(mover, layout->child, start, layout->stride, count);
        return;
    }
    for (size_t i = first; i < first + count; i++) {
        struct keel_block block = keel_block_at(layout, i);
        char *start = keel_displace(base, block.place);
        if (block.layout)
            move_elements(mover, block.layout, start, block.layout->extent, block.count);
        else
            move_range(mover, NULL, start, 0, block.count);
    }
}

/* Whole blocks of the element at `base`. */
static void move_blocks(struct mover *mover, const struct keel_layout *layout, char *base, size_t first,
                        size_t count)
{
    if (layout->depth > 0) {
        move_nested_blocks(mover, layout, base, first, count);
        return;
    }
    if (!layout->places)
        move_strided(*mover, layout->block_bytes, keel_displace(base, keel_block_place(layout, first)),
                     layout->stride, count, layout->block_bytes);
    else if (mover->packing)
        move_listed(true, mover->packed, layout, base, first, count);
    else
        move_listed(false, mover->packed, layout, base, first, count);
    mover->packed += keel_block_start(layout, first + count) - keel_block_start(layout, first);
}

/* Makes the loop over the elements the inner one. */
static void move_across(struct mover *mover, const struct keel_layout *layout, char *base, ptrdiff_t step,
                        size_t count)
{
    size_t reach = keel_max(layout->size, step < 0 ? -(size_t)step : (size_t)step);
    size_t batch = layout->count == 1 ? count : keel_max(BATCH_BYTES / reach, FEW_RUNS);
    for (size_t done = 0; done < count; done += batch) {
        size_t now = keel_min(batch, count - done);
        char *element = keel_displace(base, (ptrdiff_t)done * step);
        for (size_t i = 0; i < layout->count; i++) {
            struct mover column = {mover->packed + keel_block_start(layout, i), mover->packing};
            move_strided(column, layout->size, keel_displace(element, keel_block_place(layout, i)), step, now,
                         keel_block_bytes(layout, i));
        }
        mover->packed += now * layout->size;
    }
}

static void move_elements(struct mover *mover, const struct keel_layout *layout, char *base, ptrdiff_t step,
                          size_t count)
{
    bool short_runs = layout->count == 1 || layout->size <= layout->count * LONGEST_SHORT_RUN;
    if (layout->depth == 0 && layout->count <= FEW_RUNS && count > layout->count && short_runs) {
        move_across(mover, layout, base, step, count);
        return;
    }
    for (size_t i = 0; i < count; i++, base = keel_displace(base, step))
        move_blocks(mover, layout, base, 0, layout->count);
}

static void move_within_block(struct mover *mover, const struct keel_layout *layout, char *base, size_t index,
                              size_t offset, size_t bytes)
{
    move_range(mover, keel_block_child(layout, index), keel_displace(base, keel_block_place(layout, index)),
               offset, bytes);
}

/* Packed bytes [offset, end) of the element at `base`. */
static void move_within_element(struct mover *mover, const struct keel_layout *layout, char *base,
                                size_t offset, size_t end)
{
    size_t first = keel_block_find(layout, offset);
    size_t last = end == layout->size ? layout->count : keel_block_find(layout, end);
    size_t skipped = offset - keel_block_start(layout, first);
    if (first == last) {
        move_within_block(mover, layout, base, first, skipped, end - offset);
        return;
    }
    if (skipped > 0) {
        move_within_block(mover, layout, base, first, skipped, keel_block_bytes(layout, first) - skipped);
        first++;
    }
    if (first < last)
        move_blocks(mover, layout, base, first, last - first);
    if (end > keel_block_start(layout, last))
        move_within_block(mover, layout, base, last, 0, end - keel_block_start(layout, last));
}

/* `layout` is NULL for plain bytes. `bytes` is not 0. */
static void move_range(struct mover *mover, const struct keel_layout *layout, char *base, size_t offset,
                       size_t bytes)
{
    if (!layout) {
        move_run(mover->packing, mover->packed, base + offset, bytes);
        mover->packed += bytes;
        return;
    }
    size_t element = offset / layout->size;
    size_t skipped = offset % layout->size;
    if (skipped > 0) {
        size_t now = keel_min(bytes, layout->size - skipped);
        char *ragged = keel_displace(base, (ptrdiff_t)element++ * layout->extent);
        move_within_element(mover, layout, ragged, skipped, skipped + now);
        bytes -= now;
    }
    size_t whole = bytes / layout->size;
    size_t rest = bytes % layout->size;
    if (whole > 0)
        move_elements(mover, layout, keel_displace(base, (ptrdiff_t)element * layout->extent), layout->extent,
                      whole);
    if (rest > 0)
        move_within_element(mover, layout, keel_displace(base, (ptrdiff_t)(element + whole) * layout->extent),
                            0, rest);
}

void keel_layout_pack(const struct keel_layout *layout, const void *base, size_t offset, void *out,
                      size_t bytes)
{
    if (bytes > 0)
        move_range(&(struct mover){.packed = out, .packing = true}, layout, (char *)base, offset, bytes);
}

void keel_layout_unpack(const struct keel_layout *layout, void *base, size_t offset, const void *in,
                        size_t bytes)
{
    if (layout->sink)
        layout->sink(base, offset, in, bytes);
    else if (bytes > 0)
        move_range(&(struct mover){.packed = (char *)in}, layout, base, offset, bytes);
}

static void copy_between_layouts(const struct keel_data *to, const struct keel_data *from, size_t bytes)
{
    _Alignas(KEEL_LINE_BYTES) char batch[BATCH_BYTES];
    for (size_t done = 0; done < bytes; done += sizeof batch) {
        size_t now = keel_min(sizeof batch, bytes - done);
        keel_layout_pack(from->layout, from->base, done, batch, now);
        keel_layout_unpack(to->layout, to->base, done, batch, now);
    }
}

void keel_data_copy(const struct keel_data *to, const struct keel_data *from)
{
    size_t bytes = keel_min(to->bytes, from->bytes);
    if (!to->layout)
        keel_data_pack(from, 0, to->base, bytes);
    else if (!from->layout)
        keel_data_unpack(to, 0, from->base, bytes);
    else
        copy_between_layouts(to, from, bytes);
}
