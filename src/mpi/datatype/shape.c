#include "mpi/datatype/shape.h"

#include <stdlib.h>

/* By the standard, bounds that were set on one member of a structure hide those of all members without.
 * MPICH lets only MPI_LB and MPI_UB themselves do that, and programs built for it rely on its extents. */
#ifdef KEEL_ABI_MPICH
static const bool set_bounds_prevail = false;
#else
static const bool set_bounds_prevail = true;
#endif

/* One bound of a type in the making. A higher source overrides a lower one. */
struct bound {
    enum source { UNSET, FROM_DATA, FROM_MARKER } source;
    MPI_Count value;
};

struct builder {
    struct keel_call *call;
    const struct keel_recipe *recipe;
    const struct keel_shape *parts;
    struct bound lb, ub;
    uint8_t alignment;
    bool has_natural_bounds; /* in some part */
};

static MPI_Count overflowed(struct builder *builder)
{
    keel_call_fail(builder->call, MPI_ERR_ARG, "the size or a bound of the datatype does not fit in 63 bits");
    return 0;
}

static MPI_Count times(struct builder *builder, MPI_Count a, MPI_Count b)
{
    return __builtin_mul_overflow(a, b, &a) ? overflowed(builder) : a;
}

static MPI_Count plus(struct builder *builder, MPI_Count a, MPI_Count b)
{
    return __builtin_add_overflow(a, b, &a) ? overflowed(builder) : a;
}

static MPI_Count number(const struct builder *builder, int argument, MPI_Count index)
{
    return keel_recipe_number(builder->recipe, argument, index);
}

static void offer(struct bound *bound, enum source source, MPI_Count value, bool lower)
{
    bool beyond = lower ? value < bound->value : value > bound->value;
    if (source > bound->source || (source == bound->source && source != UNSET && beyond))
        *bound = (struct bound){source, value};
}

/* How much a part counts for the bound that `marker` marks. */
static enum source source_of(const struct keel_shape *part, enum keel_bounds marker)
{
    if (part->bounds == KEEL_BOUNDS_LB || part->bounds == KEEL_BOUNDS_UB)
        return part->bounds == marker ? FROM_MARKER : UNSET;
    return part->bounds == KEEL_BOUNDS_SET && set_bounds_prevail ? FROM_MARKER : FROM_DATA;
}

/* Widens the bounds to hold `count` elements of `part` at `place`. */
static struct keel_block include(struct builder *builder, const struct keel_shape *part, MPI_Count place,
                                 MPI_Count count)
{
    if (count > 0) {
        MPI_Count extent = part->layout->extent;
        MPI_Count first = plus(builder, place, part->lb);
        MPI_Count last = plus(builder, first, times(builder, count - 1, extent));
        offer(&builder->lb, source_of(part, KEEL_BOUNDS_LB), extent < 0 ? last : first, true);
        offer(&builder->ub, source_of(part, KEEL_BOUNDS_UB), plus(builder, extent < 0 ? first : last, extent),
              false);
        builder->has_natural_bounds |= part->bounds == KEEL_BOUNDS_NATURAL;
        builder->alignment = (uint8_t)keel_max(builder->alignment, part->alignment);
    }
    return (struct keel_block){.place = place, .count = (size_t)count, .layout = part->layout};
}

static void mark(struct builder *builder, MPI_Count lb, MPI_Count extent)
{
    builder->lb = (struct bound){FROM_MARKER, lb};
    builder->ub = (struct bound){FROM_MARKER, plus(builder, lb, extent)};
    builder->alignment = builder->parts->alignment;
}

static bool has_natural_extent(const struct builder *builder)
{
    return builder->ub.source == UNSET || (builder->ub.source == FROM_DATA && builder->has_natural_bounds);
}

/* Only a structure is padded to its alignment. */
static MPI_Count extent_of(struct builder *builder)
{
    MPI_Count extent = plus(builder, builder->ub.value, times(builder, builder->lb.value, -1));
    MPI_Count excess = extent % builder->alignment;
    if (builder->recipe->combiner == MPI_COMBINER_STRUCT && has_natural_extent(builder) && excess > 0)
        return plus(builder, extent, builder->alignment - excess);
    return extent;
}

static void refuse(struct builder *builder, const struct keel_error *why)
{
    int error_class = why->status == KEEL_ERR_ARGUMENT ? MPI_ERR_ARG : MPI_ERR_TYPE;
    keel_call_fail(builder->call, why->status == KEEL_ERR_NO_MEMORY ? MPI_ERR_NO_MEM : error_class, "%s",
                   why->text);
}

/* These two give NULL once the call has failed. */

static const struct keel_layout *repeat(struct builder *builder, struct keel_block block, MPI_Count count,
                                        MPI_Count stride, MPI_Count extent)
{
    const struct keel_layout *layout = NULL;
    struct keel_error why;
    if (keel_call_ok(builder->call) &&
        keel_layout_repeat(block, (size_t)count, stride, extent, &layout, &why))
        refuse(builder, &why);
    return layout;
}

static const struct keel_layout *list(struct builder *builder, const struct keel_block *blocks, size_t count,
                                      MPI_Count extent)
{
    const struct keel_layout *layout = NULL;
    struct keel_error why;
    if (keel_call_ok(builder->call) && keel_layout_list(blocks, count, extent, &layout, &why))
        refuse(builder, &why);
    return layout;
}

static const struct keel_layout *build_vector(struct builder *builder, MPI_Count count, MPI_Count length,
                                              MPI_Count stride)
{
    struct keel_block block = include(builder, builder->parts, 0, count > 0 ? length : 0);
    if (count > 1)
        include(builder, builder->parts, times(builder, count - 1, stride), length);
    return repeat(builder, block, count, stride, extent_of(builder));
}

/* Arguments: a count, one length or a length for each block, and displacements in units of `unit`. */
static const struct keel_layout *build_indexed(struct builder *builder, MPI_Count unit)
{
    const struct keel_recipe *recipe = builder->recipe;
    MPI_Count count = number(builder, 0, 0);
    struct keel_block *blocks = keel_call_alloc(builder->call, (size_t)count, sizeof *blocks);
    if (!blocks)
        return NULL;
    for (MPI_Count i = 0; i < count; i++) {
        const struct keel_shape *part = &builder->parts[recipe->type_count == 1 ? 0 : i];
        MPI_Count length = number(builder, 1, recipe->arguments[1].length == 1 ? 0 : i);
        if (length > 0)
            blocks[i] = include(builder, part, times(builder, number(builder, 2, i), unit), length);
    }
    const struct keel_layout *layout = list(builder, blocks, (size_t)count, extent_of(builder));
    free(blocks);
    return layout;
}

/* What is taken of one dimension of an array: from `start` to `end`, `length` out of every `period`. */
struct slice {
    MPI_Count size, start, end, length, period;
};

/* Takes over the reference to `row`, the layout of one step along the dimension. */
static const struct keel_layout *build_dimension(struct builder *builder, const struct keel_layout *row,
                                                 struct slice slice)
{
    MPI_Count step = row->extent;
    MPI_Count reach = slice.end > slice.start ? slice.end - slice.start : 0;
    MPI_Count whole = reach > 0 && reach >= slice.length ? (reach - slice.length) / slice.period + 1 : 0;
    MPI_Count rest = reach - times(builder, whole, slice.period);
    struct keel_block block = {reach > 0 ? times(builder, slice.start, step) : 0, (size_t)slice.length, row};
    const struct keel_layout *body =
        repeat(builder, block, whole, whole > 1 ? times(builder, slice.period, step) : 0, 0);
    struct keel_block blocks[] = {
        {0, 1, body},
        {rest > 0 ? times(builder, slice.end - rest, step) : 0, rest > 0 ? (size_t)rest : 0, row},
    };
    const struct keel_layout *layout = list(builder, blocks, 2, times(builder, slice.size, step));
    keel_layout_release(body);
    keel_layout_release(row);
    return layout;
}

/* Arguments: ndims, sizes, subsizes, starts, order. */
static struct slice subarray_slice(struct builder *builder, MPI_Count dimension)
{
    MPI_Count size = number(builder, 1, dimension);
    MPI_Count length = number(builder, 2, dimension);
    MPI_Count start = number(builder, 3, dimension);
    return (struct slice){size, start, start + length, length, size};
}

/* Arguments: size, rank, ndims, gsizes, distribs, dargs, psizes, order. The grid is always row-major. */
static struct slice darray_slice(struct builder *builder, MPI_Count dimension)
{
    MPI_Count size = number(builder, 3, dimension);
    MPI_Count distribution = number(builder, 4, dimension);
    MPI_Count length = number(builder, 5, dimension);
    MPI_Count processes = number(builder, 6, dimension);
    MPI_Count position = number(builder, 1, 0);
    for (MPI_Count later = dimension + 1; later < number(builder, 2, 0); later++)
        position /= number(builder, 6, later);

    if (distribution == MPI_DISTRIBUTE_NONE)
        length = size;
    else if (length == MPI_DISTRIBUTE_DFLT_DARG)
        length = distribution == MPI_DISTRIBUTE_CYCLIC ? 1 : (size - 1) / processes + 1;
    return (struct slice){size, times(builder, position % processes, length), size, length,
                          times(builder, processes, length)};
}

static const struct keel_layout *build_array(struct builder *builder, MPI_Count dimensions,
                                             struct slice (*slice_of)(struct builder *, MPI_Count))
{
    bool row_major = number(builder, builder->recipe->argument_count - 1, 0) == MPI_ORDER_C;
    const struct keel_layout *layout = keel_layout_retain(builder->parts->layout);
    for (MPI_Count i = 0; layout && i < dimensions; i++) {
        struct slice slice = slice_of(builder, row_major ? dimensions - 1 - i : i);
        layout = build_dimension(builder, layout, keel_call_ok(builder->call) ? slice : (struct slice){0});
    }
    if (layout)
        mark(builder, 0, layout->extent);
    return layout;
}

static const struct keel_layout *build(struct builder *builder)
{
    const struct keel_shape *old = builder->parts;
    switch (builder->recipe->combiner) {
    case MPI_COMBINER_CONTIGUOUS:
        return build_vector(builder, 1, number(builder, 0, 0), 0);
    case MPI_COMBINER_VECTOR:
        return build_vector(builder, number(builder, 0, 0), number(builder, 1, 0),
                            times(builder, number(builder, 2, 0), old->layout->extent));
    case MPI_COMBINER_HVECTOR:
        return build_vector(builder, number(builder, 0, 0), number(builder, 1, 0), number(builder, 2, 0));
    case MPI_COMBINER_INDEXED:
    case MPI_COMBINER_INDEXED_BLOCK:
        return build_indexed(builder, old->layout->extent);
    case MPI_COMBINER_HINDEXED:
    case MPI_COMBINER_HINDEXED_BLOCK:
    case MPI_COMBINER_STRUCT:
        return build_indexed(builder, 1);
    case MPI_COMBINER_SUBARRAY:
        return build_array(builder, number(builder, 0, 0), subarray_slice);
    case MPI_COMBINER_DARRAY:
        return build_array(builder, number(builder, 2, 0), darray_slice);
    case MPI_COMBINER_RESIZED:
        mark(builder, number(builder, 0, 0), number(builder, 1, 0));
        return repeat(builder, (struct keel_block){0, 1, old->layout}, 1, 0, number(builder, 1, 0));
    default: /* another name for its one part */
        include(builder, old, 0, 1);
        return keel_layout_retain(old->layout);
    }
}

struct keel_shape keel_shape_build(struct keel_call *call, const struct keel_recipe *recipe,
                                   const struct keel_shape *parts)
{
    struct builder builder = {.call = call, .recipe = recipe, .parts = parts, .alignment = 1};
    const struct keel_layout *layout = build(&builder);
    if (!keel_call_ok(call)) {
        keel_layout_release(layout);
        return (struct keel_shape){0};
    }
    return (struct keel_shape){.layout = layout,
                               .lb = builder.lb.value,
                               .alignment = builder.alignment,
                               .bounds =
                                   has_natural_extent(&builder) ? KEEL_BOUNDS_NATURAL : KEEL_BOUNDS_SET};
}
