/* Where the bytes of one element lie, relative to its address, and in which order they are packed.
 *
 * A layout is a sequence of blocks. A block is plain bytes, or whole elements of another layout, one
 * extent apart. Layouts know nothing of the types of values, never change once made, and take memory in
 * proportion to their description. References are counted without atomics: the caller serialises. */
#ifndef KEEL_DATATYPE_LAYOUT_H
#define KEEL_DATATYPE_LAYOUT_H

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "datatype/data.h"

/* Bounds every recursion. Only nesting that cannot be folded away counts. */
enum { KEEL_LAYOUT_MAX_DEPTH = 1024 };

struct keel_layout {
    size_t size;                /* packed bytes of one element */
    ptrdiff_t extent;           /* from one element to the next; may be zero or negative */
    ptrdiff_t true_lb, true_ub; /* of its lowest byte, and past its highest; both 0 if it has none */
    size_t references;          /* 0 in a constant, which is never freed */
    unsigned depth;             /* 0 if all blocks are plain bytes */

    /* The blocks, none of them empty. Each table is NULL if the values beside it say the same. */
    size_t count;
    const ptrdiff_t *places;
    ptrdiff_t first, stride;
    const size_t *starts; /* count + 1 packed offsets */
    size_t block_bytes;
    const struct keel_layout *const *children;
    const struct keel_layout *child;

    /* If set, this is no layout and has nothing else: a receive hands its bytes to this, piece by piece. */
    void (*sink)(void *base, size_t offset, const void *in, size_t bytes);
};

/* `count` elements of `layout`, or `count` plain bytes if that is NULL, the first at `place`. */
struct keel_block {
    ptrdiff_t place;
    size_t count;
    const struct keel_layout *layout;
};

/* Each makes a layout with one reference. They fail with KEEL_ERR_ARGUMENT if a size or a bound does
 * not fit in 63 bits, and with KEEL_ERR_UNSUPPORTED beyond KEEL_LAYOUT_MAX_DEPTH. */
enum keel_status keel_layout_repeat(struct keel_block block, size_t count, ptrdiff_t stride, ptrdiff_t extent,
                                    const struct keel_layout **made, struct keel_error *why);
enum keel_status keel_layout_list(const struct keel_block *blocks, size_t count, ptrdiff_t extent,
                                  const struct keel_layout **made, struct keel_error *why);

/* Both accept NULL. */
static inline const struct keel_layout *keel_layout_retain(const struct keel_layout *layout)
{
    if (layout && layout->references)
        ((struct keel_layout *)layout)->references++;
    return layout;
}

void keel_layout_release(const struct keel_layout *layout);

/* Whether `count` elements are a single run of bytes, which then begins at true_lb. */
static inline bool keel_layout_is_run(const struct keel_layout *layout, size_t count)
{
    return layout->count == 0 || (layout->count == 1 && !layout->child &&
                                  (count <= 1 || layout->extent == (ptrdiff_t)layout->size));
}

/* `base` may be NULL, when the places in a layout are addresses. */
static inline void *keel_displace(const void *base, ptrdiff_t bytes)
{
    return (void *)((uintptr_t)base + (uintptr_t)bytes); // NOLINT(performance-no-int-to-ptr)
}

/* `count` elements at `base`, as plain bytes where they are. The packed size must fit. */
static inline struct keel_data keel_layout_data(const struct keel_layout *layout, const void *base,
                                                size_t count)
{
    if (keel_layout_is_run(layout, count))
        return keel_data_bytes(keel_displace(base, layout->true_lb), count * layout->size);
    return (struct keel_data){.base = (void *)base, .layout = layout, .bytes = count * layout->size};
}

/* The true bounds of `count` elements, both 0 if they have no bytes. False if they do not fit. */
bool keel_layout_span(const struct keel_layout *layout, size_t count, ptrdiff_t *low, ptrdiff_t *high);

/* Returns whether the walk is to go on. */
typedef bool keel_run_fn(void *argument, ptrdiff_t place, size_t bytes);

/* Visits packed bytes [offset, offset + bytes) of consecutive elements in packing order, in the longest
 * possible runs. False if `visit` ended the walk. */
bool keel_layout_walk(const struct keel_layout *layout, size_t offset, size_t bytes, keel_run_fn *visit,
                      void *argument);

/* A layout as bytes, for a process of the same byte order. They hold no address and no padding, so the
 * same constructions give the same bytes. The caller frees `*encoded`. */
enum keel_status keel_layout_encode(const struct keel_layout *layout, void **encoded, size_t *bytes,
                                    struct keel_error *why);

/* Trusts nothing in `encoded`, which need not be aligned: KEEL_ERR_CORRUPT, or a sound layout. */
enum keel_status keel_layout_decode(const void *encoded, size_t bytes, const struct keel_layout **made,
                                    struct keel_error *why);

#endif
