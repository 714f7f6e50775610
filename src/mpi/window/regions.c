/* The memory attached to dynamic windows. */
#include <stdlib.h>

#include "datatype/layout.h"
#include "mpi/bodies.h"
#include "mpi/window/window.h"

/* How many regions start at or before the address. */
static size_t regions_up_to(const struct keel_window *window, uintptr_t address)
{
    size_t low = 0, high = window->region_count;
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (window->regions[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* The end of the last region with any memory that starts at or before the address, or 0. Empty regions are
 * listed only so that they can be detached, and may lie inside others. */
static uintptr_t end_of_last(const struct keel_window *window, uintptr_t address)
{
    size_t count = regions_up_to(window, address);
    while (count && window->regions[count - 1].start == window->regions[count - 1].end)
        count--;
    return count ? window->regions[count - 1].end : 0;
}

struct probe {
    const struct keel_window *window;
    uintptr_t base;
};

/* A run may go on from one region into the next. */
static bool run_is_attached(void *argument, ptrdiff_t place, size_t bytes)
{
    const struct probe *probe = argument;
    uintptr_t at = probe->base + (uintptr_t)place;
    while (bytes) {
        const uintptr_t end = end_of_last(probe->window, at);
        if (end <= at)
            return false;
        bytes -= keel_min(bytes, end - at);
        at = end;
    }
    return true;
}

bool keel_regions_hold(const struct keel_window *window, const struct keel_data *data)
{
    struct probe probe = {window, (uintptr_t)data->base};
    return data->layout ? keel_layout_walk(data->layout, 0, data->bytes, run_is_attached, &probe)
                        : run_is_attached(&probe, 0, data->bytes);
}

static bool is_dynamic(struct keel_call *call, const struct keel_window *window)
{
    if (keel_call_ok(call) && window->flavor != MPI_WIN_FLAVOR_DYNAMIC)
        keel_call_fail(call, MPI_ERR_RMA_FLAVOR, "win was not made by MPI_Win_create_dynamic");
    return keel_call_ok(call);
}

static void attach(struct keel_call *call, struct keel_window *window, struct keel_region region)
{
    if (region.start < region.end && end_of_last(window, region.end - 1) > region.start) {
        keel_call_fail(call, MPI_ERR_RMA_ATTACH, "base and size overlap memory that is attached already");
        return;
    }
    if (window->region_count == window->region_room) {
        struct keel_region *regions =
            realloc(window->regions, (2 * window->region_room + 4) * sizeof *regions);
        if (!regions) {
            keel_call_fail(call, MPI_ERR_RMA_ATTACH, "no memory to attach more");
            return;
        }
        window->regions = regions;
        window->region_room = 2 * window->region_room + 4;
    }
    const size_t at = regions_up_to(window, region.start);
    memmove(&window->regions[at + 1], &window->regions[at], (window->region_count++ - at) * sizeof region);
    window->regions[at] = region;
}

int keel_mpi_win_attach(MPI_Win win, void *base, MPI_Aint size)
{
    struct keel_window *window;
    struct keel_call call = keel_call_on_window("MPI_Win_attach", win, &window);
    if (size < 0)
        keel_call_fail(&call, MPI_ERR_SIZE, "size is negative (%lld)", (long long)size);
    if (is_dynamic(&call, window))
        attach(&call, window, (struct keel_region){(uintptr_t)base, (uintptr_t)base + (uintptr_t)size});
    return keel_call_end(&call);
}

int keel_mpi_win_detach(MPI_Win win, const void *base)
{
    struct keel_window *window;
    struct keel_call call = keel_call_on_window("MPI_Win_detach", win, &window);
    if (!is_dynamic(&call, window))
        return keel_call_end(&call);
    const size_t after = regions_up_to(window, (uintptr_t)base);
    if (after && window->regions[after - 1].start == (uintptr_t)base)
        memmove(&window->regions[after - 1], &window->regions[after],
                (window->region_count-- - after) * sizeof *window->regions);
    else
        keel_call_fail(&call, MPI_ERR_ARG, "base (%p) is not the start of attached memory", base);
    return keel_call_end(&call);
}
