#include "mpi/io/view.h"

/* Accesses are right in any order, so the check need not walk the whole of a vast type. */
enum { MOST_CHECKED_RUNS = 1 << 20 };

struct order_check {
    ptrdiff_t least; /* that the next run may begin at */
    size_t runs;
    bool may_overlap, broken;
};

static bool check_run(void *argument, ptrdiff_t place, size_t bytes)
{
    struct order_check *check = argument;
    check->broken = place < check->least;
    check->least = check->may_overlap ? place : place + (ptrdiff_t)bytes;
    return !check->broken && ++check->runs < MOST_CHECKED_RUNS;
}

struct keel_type *keel_arg_view_type(struct keel_call *call, MPI_Datatype handle, bool writable,
                                     const char *argument)
{
    struct keel_type *type = keel_arg_committed_type(call, handle, argument);
    struct order_check check = {.may_overlap = !writable};
    if (type)
        keel_layout_walk(type->shape.layout, 0, type->size, check_run, &check);
    if (check.broken)
        keel_call_fail(
            call, MPI_ERR_IO,
            "%s has displacements that are negative, decrease, or overlap in a file that may be written",
            argument);
    return type;
}

struct keel_view keel_view_make(struct keel_call *call, MPI_Offset displacement, struct keel_type *etype,
                                struct keel_type *filetype, const struct keel_datarep *datarep)
{
    if (!keel_call_ok(call))
        return (struct keel_view){0};
    if (etype->size > 0 && filetype->size % etype->size != 0)
        keel_call_fail(call, MPI_ERR_TYPE, "filetype (%zu bytes) is not made of whole etypes (%zu bytes)",
                       filetype->size, etype->size);
    size_t etype_bytes = keel_datarep_size(call, datarep, etype);
    const struct keel_layout *layout = keel_datarep_layout(call, datarep, filetype);
    if (!layout)
        return (struct keel_view){0};
    return (struct keel_view){.displacement = displacement,
                              .etype = keel_type_retain(etype),
                              .filetype = keel_type_retain(filetype),
                              .datarep = datarep,
                              .etype_bytes = (MPI_Offset)keel_max(etype_bytes, 1),
                              .layout = layout};
}

void keel_view_fini(struct keel_view *view)
{
    keel_type_release(view->etype);
    keel_type_release(view->filetype);
    keel_layout_release(view->layout);
    *view = (struct keel_view){0};
}

/* Whether the places of all positions before `position + bytes` can be computed. */
static bool fits(const struct keel_view *view, MPI_Offset position, size_t bytes)
{
    MPI_Offset end;
    ptrdiff_t low;
    ptrdiff_t high;
    return !__builtin_add_overflow(position, bytes, &end) &&
           keel_layout_span(view->layout, (size_t)(end - 1) / view->layout->size + 1, &low, &high) &&
           !__builtin_add_overflow(high, view->displacement, &high);
}

static bool extend(void *argument, ptrdiff_t place, size_t bytes)
{
    struct keel_reach *reach = argument;
    int64_t end = place + (int64_t)bytes;
    if (reach->runs > 0 && place < reach->high)
        reach->ascending = false;
    if (reach->runs == 0 || place < reach->low)
        reach->low = place;
    if (reach->runs == 0 || end > reach->high)
        reach->high = end;
    reach->runs++;
    reach->bytes += (int64_t)bytes;
    return true;
}

struct keel_reach keel_view_reach(struct keel_call *call, const struct keel_view *view, MPI_Offset position,
                                  size_t bytes)
{
    struct keel_reach reach = {.ascending = true};
    if (!keel_call_ok(call) || bytes == 0 || view->layout->size == 0)
        return reach;
    if (!fits(view, position, bytes)) {
        keel_call_fail(call, MPI_ERR_ARG, "the offset and the count go beyond the largest possible file");
        return reach;
    }
    keel_layout_walk(view->layout, (size_t)position, bytes, extend, &reach);
    reach.low += view->displacement;
    reach.high += view->displacement;
    if (reach.low < 0)
        keel_call_fail(call, MPI_ERR_TYPE, "the view's filetype reaches before the start of the file");
    return reach;
}

MPI_Offset keel_view_position(struct keel_call *call, const struct keel_view *view, MPI_Offset offset)
{
    MPI_Offset position = 0;
    if (offset < 0)
        keel_call_fail(call, MPI_ERR_ARG, "offset is negative (%lld)", (long long)offset);
    else if (__builtin_mul_overflow(offset, view->etype_bytes, &position))
        keel_call_fail(call, MPI_ERR_ARG, "offset (%lld) is beyond the largest possible file",
                       (long long)offset);
    return keel_call_ok(call) ? position : 0;
}

MPI_Offset keel_view_place(struct keel_call *call, const struct keel_view *view, MPI_Offset position)
{
    return view->layout->size == 0 ? view->displacement : keel_view_reach(call, view, position, 1).low;
}

static bool begins_before(const struct keel_view *view, MPI_Offset offset, MPI_Offset place)
{
    MPI_Offset position = offset * view->etype_bytes;
    struct keel_reach reach = {0};
    if (!fits(view, position, 1))
        return false;
    keel_layout_walk(view->layout, (size_t)position, 1, extend, &reach);
    return reach.low + view->displacement < place;
}

/* A search, since the standard has the places of a view ascend. */
MPI_Offset keel_view_end(const struct keel_view *view, MPI_Offset file_bytes)
{
    MPI_Offset size = (MPI_Offset)view->layout->size;
    MPI_Offset low = 0;
    MPI_Offset high = (size > 0 && view->layout->extent > 0 ? INT64_MAX : size) / view->etype_bytes;
    while (low < high) {
        MPI_Offset middle = low + (high - low) / 2;
        if (begins_before(view, middle, file_bytes))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}
