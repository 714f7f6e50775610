/* Making and freeing windows. */
#include <limits.h>
#include <stdlib.h>

#include "base/page.h"
#include "mpi/bodies.h"
#include "mpi/error/handler.h"
#include "mpi/info/info.h"
#include "mpi/window/window.h"

static void destroy(struct keel_object *object)
{
    struct keel_window *window = (struct keel_window *)object;
    if (window->comm)
        keel_object_free(&window->comm->subject.object);
    if (window->hints)
        keel_object_free(&window->hints->object);
    keel_subject_use(&window->subject, NULL);
    free(window->allocated);
    free(window->shares);
    free(window->peers);
    free(window->regions);
    free(window);
}

static void larger(const void *state, void *out, const void *left, const void *right, size_t count)
{
    (void)state, (void)count;
    *(uint64_t *)out = keel_max(*(const uint64_t *)left, *(const uint64_t *)right);
}

static uint64_t largest(struct keel_call *call, struct keel_window *window, uint64_t value)
{
    const struct keel_combiner combiner = {.apply = larger, .element_bytes = sizeof value};
    keel_team_run(call, &window->comm->team, keel_allreduce(&value, &value, 1, combiner));
    return value;
}

/* Makes one member's lack of memory every member's error. `why` is NULL if this one has none. */
static bool agree_on_memory(struct keel_call *call, struct keel_window *window, const char *why)
{
    const uint64_t failed = largest(call, window, why ? 1 + (uint64_t)window->comm->rank : 0);
    if (why)
        keel_call_fail(call, MPI_ERR_NO_MEM, "%s", why);
    else if (failed)
        keel_call_fail(call, MPI_ERR_NO_MEM, "rank %d has no memory for the window", (int)failed - 1);
    return keel_call_ok(call);
}

/* Zeroed, since a get of memory that was never written must send the same bytes in a replay. */
static void allocate(struct keel_call *call, struct keel_window *window, const struct keel_info *hints)
{
    const char *wanted = keel_info_find(hints, "mpi_minimum_memory_alignment");
    size_t alignment = wanted ? strtoul(wanted, NULL, 10) : 0;
    if (alignment < KEEL_LINE_BYTES || alignment > KEEL_GIB || alignment & (alignment - 1))
        alignment = KEEL_LINE_BYTES;
    window->allocated = calloc(1, (size_t)window->bytes + alignment);
    window->base = window->allocated;
    if (window->base)
        window->base += -(uintptr_t)window->base & (alignment - 1);
    agree_on_memory(call, window, window->base ? NULL : "size is more memory than this rank can get");
}

static void unshare(struct keel_window *window, bool reserved)
{
    if (window->mapped)
        keel_shared_unmap(window->mapped);
    if (reserved)
        keel_shared_release(window->mapped_key, window->mapped_bytes);
    window->mapped = NULL;
}

static void share(struct keel_call *call, struct keel_window *window, const struct keel_info *hints)
{
    struct keel_comm *comm = window->comm;
    for (int member = 0; member < comm->size; member++)
        if (keel_rank_host(keel_member(&comm->partners, member)) != keel_rank_host(keel_self.rank)) {
            keel_call_fail(call, MPI_ERR_RMA_SHARED,
                           "comm spans several hosts; split it by MPI_COMM_TYPE_SHARED");
            return;
        }
    const char *apart = keel_info_find(hints, "alloc_shared_noncontig");
    const uint64_t unit = largest(call, window, apart && !strcmp(apart, "true") ? KEEL_PAGE_BYTES : 1);
    for (int member = 0; member < comm->size; member++)
        if (__builtin_add_overflow(window->mapped_bytes,
                                   keel_round_up((uint64_t)window->shares[member].bytes, unit),
                                   &window->mapped_bytes))
            window->mapped_bytes = UINT64_MAX;

    struct keel_error why = {0};
    const bool reserved =
        comm->rank == 0 && !keel_shared_reserve(window->mapped_bytes, &window->mapped_key, &why);
    if (agree_on_memory(call, window, why.status ? why.text : NULL)) {
        keel_team_run(call, &comm->team, keel_bcast(&window->mapped_key, sizeof window->mapped_key, 0));
        keel_shared_map(window->mapped_key, window->mapped_bytes, &window->mapped, &why);
        agree_on_memory(call, window, why.status ? why.text : NULL);
    }
    if (!keel_call_ok(call)) {
        unshare(window, reserved);
        return;
    }
    char *part = window->mapped;
    for (int member = 0; member < comm->size; member++) {
        /* A part that stands apart and is empty has no address. */
        window->peers[member].base = unit > 1 && !window->shares[member].bytes ? NULL : part;
        part += keel_round_up((uint64_t)window->shares[member].bytes, unit);
    }
    window->base = window->peers[comm->rank].base;
}

static void set_up(struct keel_call *call, struct keel_window *window, const struct keel_info *hints)
{
    const struct keel_window_share mine = {window->bytes, window->unit};
    keel_subject_use(&window->subject, &keel_errors_are_fatal);
    window->shares = keel_call_alloc(call, (size_t)call->comm->size, sizeof *window->shares);
    window->peers = keel_call_alloc(call, (size_t)call->comm->size, sizeof *window->peers);
    keel_window_take_hints(call, window, hints);
    if (!keel_call_ok(call) || !(window->comm = keel_comm_clone(call, call->comm)))
        return;
    keel_team_run(call, &window->comm->team, keel_allgather(&mine, window->shares, sizeof mine));
    /* A rank alone shares with nobody, and so keeps the cover. */
    if (window->flavor == MPI_WIN_FLAVOR_SHARED && window->comm->size > 1)
        share(call, window, hints);
    else if (window->flavor == MPI_WIN_FLAVOR_SHARED || window->flavor == MPI_WIN_FLAVOR_ALLOCATE)
        allocate(call, window, hints);
    window->peers[window->comm->rank].base = window->base;
}

struct wish {
    const char *name;
    int flavor;
    void *base;
    MPI_Aint bytes, unit;
    void *baseptr; /* where the base goes, if Keel allocates */
};

static int create(struct wish wish, MPI_Info info, MPI_Comm comm, MPI_Win *win)
{
    struct keel_call call = keel_call_on_comm(wish.name, comm);
    const bool allocates = wish.flavor == MPI_WIN_FLAVOR_ALLOCATE || wish.flavor == MPI_WIN_FLAVOR_SHARED;
    const struct keel_info *hints = keel_arg_info(&call, info);
    if (wish.bytes < 0)
        keel_call_fail(&call, MPI_ERR_SIZE, "size is negative (%lld)", (long long)wish.bytes);
    if (wish.unit <= 0 || wish.unit > INT_MAX)
        keel_call_fail(&call, MPI_ERR_DISP, "disp_unit (%lld) is not from 1 to %d", (long long)wish.unit,
                       INT_MAX);
    if (allocates)
        keel_arg_pointer(&call, wish.baseptr, "baseptr");
    else if (wish.bytes > 0)
        keel_arg_pointer(&call, wish.base, "base");
    if (!keel_arg_pointer(&call, win, "win") || !keel_arg_intracomm(&call))
        return keel_call_end(&call);

    struct keel_window *window = keel_object_create(&call, KEEL_KIND_WIN, sizeof *window, destroy);
    *win = MPI_WIN_NULL;
    if (!window)
        return keel_call_end(&call);
    window->base = wish.base;
    window->bytes = wish.bytes;
    window->unit = (int)wish.unit;
    window->flavor = wish.flavor;
    window->model = MPI_WIN_UNIFIED;
    set_up(&call, window, hints);
    if (keel_call_ok(&call)) {
        keel_target_open(window);
        *win = KEEL_HANDLE(MPI_Win, window->subject.object.handle);
        if (allocates)
            memcpy(wish.baseptr, &window->base, sizeof window->base);
    } else {
        keel_object_free(&window->subject.object);
    }
    return keel_call_end(&call);
}

int keel_mpi_win_create(void *base, MPI_Aint size, MPI_Aint disp_unit, MPI_Info info, MPI_Comm comm,
                        MPI_Win *win)
{
    return create((struct wish){"MPI_Win_create", MPI_WIN_FLAVOR_CREATE, base, size, disp_unit, NULL}, info,
                  comm, win);
}

int keel_mpi_win_allocate(MPI_Aint size, MPI_Aint disp_unit, MPI_Info info, MPI_Comm comm, void *baseptr,
                          MPI_Win *win)
{
    return create((struct wish){"MPI_Win_allocate", MPI_WIN_FLAVOR_ALLOCATE, NULL, size, disp_unit, baseptr},
                  info, comm, win);
}

int keel_mpi_win_allocate_shared(MPI_Aint size, MPI_Aint disp_unit, MPI_Info info, MPI_Comm comm,
                                 void *baseptr, MPI_Win *win)
{
    return create(
        (struct wish){"MPI_Win_allocate_shared", MPI_WIN_FLAVOR_SHARED, NULL, size, disp_unit, baseptr}, info,
        comm, win);
}

int keel_mpi_win_create_dynamic(MPI_Info info, MPI_Comm comm, MPI_Win *win)
{
    return create((struct wish){"MPI_Win_create_dynamic", MPI_WIN_FLAVOR_DYNAMIC, NULL, 0, 1, NULL}, info,
                  comm, win);
}

int keel_mpi_win_free(MPI_Win *win)
{
    struct keel_window *window;
    struct keel_call call = keel_call_on_window("MPI_Win_free", win ? *win : MPI_WIN_NULL, &window);
    if (keel_call_ok(&call) && keel_epoch_all_closed(&call, window))
        keel_attrs_clear(&call, &window->subject.object, &window->attrs);
    if (!keel_call_ok(&call) || !win)
        return keel_call_end(&call);

    keel_epoch_drain(&call, window);
    keel_team_run(&call, &window->comm->team, keel_barrier());
    if (!keel_call_ok(&call))
        return keel_call_end(&call);
    keel_target_close(window);
    unshare(window, window->mapped && window->comm->rank == 0);
    keel_object_free(&window->subject.object);
    *win = MPI_WIN_NULL;
    return keel_call_end(&call);
}
