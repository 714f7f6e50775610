/* Synchronisation: fences, post and start, locks and flushes. */
#include "mpi/bodies.h"
#include "mpi/window/window.h"

enum { EVERYONE = -100 }; /* in place of a target */

static bool require(struct keel_call *call, bool holds, const char *otherwise)
{
    if (!holds)
        keel_call_fail(call, MPI_ERR_RMA_SYNC, "%s", otherwise);
    return keel_call_ok(call);
}

static bool arg_assertion(struct keel_call *call, int assertion, int allowed)
{
    if (assertion & ~allowed)
        keel_call_fail(call, MPI_ERR_ASSERT, "assert (%d) has bits that this call does not take", assertion);
    return keel_call_ok(call);
}

static bool is_passive(const struct keel_window *window)
{
    return window->locks || window->locked_all;
}

/* Whether an access epoch may begin. Locks on different targets do not exclude each other. */
static bool may_begin(struct keel_call *call, const struct keel_window *window, bool beside_locks)
{
    return require(call, !window->started, "an epoch of MPI_Win_start is open on win") &&
           require(call, !window->locked_all, "an epoch of MPI_Win_lock_all is open on win") &&
           require(call, beside_locks || !window->locks, "an epoch of MPI_Win_lock is open on win");
}

static bool end_fence_epoch(struct keel_call *call, struct keel_window *window)
{
    if (require(call, !window->fence_in_use, "operations on win wait for MPI_Win_fence"))
        window->fenced = false;
    return keel_call_ok(call);
}

static bool is_not_exposed(struct keel_call *call, const struct keel_window *window)
{
    return require(call, !window->exposed, "an epoch of MPI_Win_post is open on win");
}

bool keel_epoch_all_closed(struct keel_call *call, const struct keel_window *window)
{
    return may_begin(call, window, false) && is_not_exposed(call, window) &&
           require(call, !window->fence_in_use, "operations on win wait for MPI_Win_fence");
}

bool keel_epoch_admits(struct keel_call *call, struct keel_window *window, int target)
{
    if (target == MPI_PROC_NULL)
        return true;
    struct keel_window_peer *peer = &window->peers[target];
    if (peer->lock == KEEL_LOCK_PROMISED) {
        peer->lock = KEEL_LOCK_ASKED;
        keel_origin_signal(call, window, target, KEEL_ORDER_LOCK_SHARED, false);
    }
    window->fence_in_use |= window->fenced;
    if (!window->fenced && !peer->lock && !peer->accessed)
        keel_call_fail(call, MPI_ERR_RMA_SYNC, "no access epoch to target_rank %d is open on win", target);
    return keel_call_ok(call);
}

static bool is_zero(void *count)
{
    return !*(const size_t *)count;
}

/* Waits until the orders to the target, or to EVERYONE, are complete here. */
static void await(struct keel_call *call, struct keel_window *window, int target)
{
    size_t *pending = target == EVERYONE ? &window->pending : &window->peers[target].pending;
    if (*pending)
        keel_rank_wait(is_zero, pending);
    else
        keel_rank_test(NULL, NULL); /* a program may spin on such calls while it is a target itself */
    atomic_thread_fence(memory_order_seq_cst); /* for the program's own loads and stores in a shared window */
    if (window->strayed_at)
        keel_call_fail(call, MPI_ERR_RMA_RANGE,
                       "an operation reached memory that rank %d has not attached to win",
                       window->strayed_at - 1);
    window->strayed_at = 0;
}

void keel_epoch_drain(struct keel_call *call, struct keel_window *window)
{
    await(call, window, EVERYONE);
}

static void confirm(struct keel_call *call, struct keel_window *window, int target)
{
    if (window->peers[target].unconfirmed)
        keel_origin_signal(call, window, target, KEEL_ORDER_FLUSH, true);
}

static void confirm_all(struct keel_call *call, struct keel_window *window)
{
    for (int target = 0; target < window->comm->size; target++)
        confirm(call, window, target);
}

int keel_mpi_win_fence(int assert, MPI_Win win)
{
    struct keel_window *window;
    struct keel_call call = keel_call_on_window("MPI_Win_fence", win, &window);
    if (!arg_assertion(&call, assert,
                       MPI_MODE_NOSTORE | MPI_MODE_NOPUT | MPI_MODE_NOPRECEDE | MPI_MODE_NOSUCCEED) ||
        !may_begin(&call, window, false) || !is_not_exposed(&call, window))
        return keel_call_end(&call);
    /* The others wait in the barrier whatever went wrong here. */
    struct keel_call own = call;
    confirm_all(&own, window);
    await(&own, window, EVERYONE);
    keel_team_run(&call, &window->comm->team, keel_barrier());
    keel_call_adopt(&call, own.err);
    window->fenced = !(assert &MPI_MODE_NOSUCCEED);
    window->fence_in_use = false;
    return keel_call_end(&call);
}

static int window_rank_of(const struct keel_window *window, const struct keel_group *group, int index)
{
    return keel_group_find(window->comm->local, keel_member(&group->members, index));
}

/* NULL if the call has failed. */
static const struct keel_group *arg_partners(struct keel_call *call, const struct keel_window *window,
                                             MPI_Group handle)
{
    const struct keel_group *group = keel_arg_group(call, handle, "group");
    for (int i = 0; keel_call_ok(call) && i < group->members.size; i++)
        if (window_rank_of(window, group, i) == MPI_UNDEFINED)
            keel_call_fail(call, MPI_ERR_GROUP, "rank %d of group is not a member of win", i);
    return keel_call_ok(call) ? group : NULL;
}

int keel_mpi_win_post(MPI_Group group, int assert, MPI_Win win)
{
    struct keel_window *window;
    struct keel_call call = keel_call_on_window("MPI_Win_post", win, &window);
    arg_assertion(&call, assert, MPI_MODE_NOCHECK | MPI_MODE_NOSTORE | MPI_MODE_NOPUT);
    const struct keel_group *origins = arg_partners(&call, window, group);
    if (!origins || !is_not_exposed(&call, window))
        return keel_call_end(&call);
    window->exposed = true;
    window->completions_due += origins->members.size;
    for (int i = 0; i < origins->members.size; i++)
        keel_origin_signal(&call, window, window_rank_of(window, origins, i), KEEL_ORDER_POSTED, false);
    return keel_call_end(&call);
}

static bool has_posted(void *peer)
{
    return ((const struct keel_window_peer *)peer)->posts > 0;
}

int keel_mpi_win_start(MPI_Group group, int assert, MPI_Win win)
{
    struct keel_window *window;
    struct keel_call call = keel_call_on_window("MPI_Win_start", win, &window);
    arg_assertion(&call, assert, MPI_MODE_NOCHECK);
    const struct keel_group *targets = arg_partners(&call, window, group);
    if (!targets || !may_begin(&call, window, false) || !end_fence_epoch(&call, window))
        return keel_call_end(&call);
    window->started = true;
    for (int i = 0; i < targets->members.size; i++)
        window->peers[window_rank_of(window, targets, i)].accessed = true;
    for (int target = 0; target < window->comm->size; target++)
        if (window->peers[target].accessed) {
            keel_rank_wait(has_posted, &window->peers[target]);
            window->peers[target].posts--;
        }
    return keel_call_end(&call);
}

int keel_mpi_win_complete(MPI_Win win)
{
    struct keel_window *window;
    struct keel_call call = keel_call_on_window("MPI_Win_complete", win, &window);
    if (!keel_call_ok(&call) || !require(&call, window->started, "no epoch of MPI_Win_start is open on win"))
        return keel_call_end(&call);
    for (int target = 0; target < window->comm->size; target++) {
        struct keel_window_peer *peer = &window->peers[target];
        if (peer->accessed)
            keel_origin_signal(&call, window, target, KEEL_ORDER_COMPLETED,
                               peer->unconfirmed && window->flavor == MPI_WIN_FLAVOR_DYNAMIC);
        peer->accessed = peer->unconfirmed = false;
    }
    window->started = false;
    await(&call, window, EVERYONE);
    return keel_call_end(&call);
}

static bool all_completed(void *window)
{
    return ((const struct keel_window *)window)->completions_due <= 0;
}

static bool is_exposed(struct keel_call *call, const struct keel_window *window)
{
    return keel_call_ok(call) && require(call, window->exposed, "no epoch of MPI_Win_post is open on win");
}

int keel_mpi_win_wait(MPI_Win win)
{
    struct keel_window *window;
    struct keel_call call = keel_call_on_window("MPI_Win_wait", win, &window);
    if (is_exposed(&call, window)) {
        keel_rank_wait(all_completed, window);
        window->exposed = false;
    }
    return keel_call_end(&call);
}

int keel_mpi_win_test(MPI_Win win, int *flag)
{
    struct keel_window *window;
    struct keel_call call = keel_call_on_window("MPI_Win_test", win, &window);
    if (keel_arg_pointer(&call, flag, "flag") && is_exposed(&call, window)) {
        *flag = keel_rank_test(all_completed, window);
        window->exposed = !*flag;
    }
    return keel_call_end(&call);
}

static void lock(struct keel_call *call, struct keel_window *window, int target, enum keel_order_kind kind,
                 int assertion)
{
    window->peers[target].lock = assertion & MPI_MODE_NOCHECK ? KEEL_LOCK_WAIVED : KEEL_LOCK_ASKED;
    if (window->peers[target].lock == KEEL_LOCK_ASKED) {
        keel_origin_signal(call, window, target, kind, true);
        await(call, window, target);
    }
}

static void unlock(struct keel_call *call, struct keel_window *window, int target)
{
    const enum keel_lock held = window->peers[target].lock;
    window->peers[target].lock = KEEL_UNLOCKED;
    if (held == KEEL_LOCK_ASKED)
        keel_origin_signal(call, window, target, KEEL_ORDER_UNLOCK, true);
    else
        confirm(call, window, target);
}

int keel_mpi_win_lock(int lock_type, int rank, int assert, MPI_Win win)
{
    struct keel_window *window;
    struct keel_call call = keel_call_on_window("MPI_Win_lock", win, &window);
    if (lock_type != MPI_LOCK_SHARED && lock_type != MPI_LOCK_EXCLUSIVE)
        keel_call_fail(&call, MPI_ERR_LOCKTYPE,
                       "lock_type (%d) is neither MPI_LOCK_SHARED nor MPI_LOCK_EXCLUSIVE", lock_type);
    arg_assertion(&call, assert, MPI_MODE_NOCHECK);
    if (!keel_arg_target(&call, window, rank, "rank") || rank == MPI_PROC_NULL ||
        !may_begin(&call, window, true) ||
        !require(&call, !window->peers[rank].lock, "this rank has locked that one already") ||
        !end_fence_epoch(&call, window))
        return keel_call_end(&call);
    window->locks++;
    lock(&call, window, rank,
         lock_type == MPI_LOCK_SHARED ? KEEL_ORDER_LOCK_SHARED : KEEL_ORDER_LOCK_EXCLUSIVE, assert);
    return keel_call_end(&call);
}

int keel_mpi_win_unlock(int rank, MPI_Win win)
{
    struct keel_window *window;
    struct keel_call call = keel_call_on_window("MPI_Win_unlock", win, &window);
    if (!keel_arg_target(&call, window, rank, "rank") || rank == MPI_PROC_NULL ||
        !require(&call, window->locks && window->peers[rank].lock,
                 "no epoch of MPI_Win_lock to that rank is open on win"))
        return keel_call_end(&call);
    window->locks--;
    unlock(&call, window, rank);
    await(&call, window, rank);
    return keel_call_end(&call);
}

/* Only memory that the program can touch itself needs its lock at once. */
int keel_mpi_win_lock_all(int assert, MPI_Win win)
{
    struct keel_window *window;
    struct keel_call call = keel_call_on_window("MPI_Win_lock_all", win, &window);
    if (!arg_assertion(&call, assert, MPI_MODE_NOCHECK) || !may_begin(&call, window, false) ||
        !end_fence_epoch(&call, window))
        return keel_call_end(&call);
    window->locked_all = true;
    for (int target = 0; target < window->comm->size; target++)
        if (assert & MPI_MODE_NOCHECK || target == window->comm->rank || window->mapped)
            lock(&call, window, target, KEEL_ORDER_LOCK_SHARED, assert);
        else
            window->peers[target].lock = KEEL_LOCK_PROMISED;
    return keel_call_end(&call);
}

int keel_mpi_win_unlock_all(MPI_Win win)
{
    struct keel_window *window;
    struct keel_call call = keel_call_on_window("MPI_Win_unlock_all", win, &window);
    if (!keel_call_ok(&call) ||
        !require(&call, window->locked_all, "no epoch of MPI_Win_lock_all is open on win"))
        return keel_call_end(&call);
    window->locked_all = false;
    for (int target = 0; target < window->comm->size; target++)
        unlock(&call, window, target);
    await(&call, window, EVERYONE);
    return keel_call_end(&call);
}

/* `rank` is NULL for all. */
static int flush(const char *name, MPI_Win win, const int *rank, bool at_target)
{
    struct keel_window *window;
    struct keel_call call = keel_call_on_window(name, win, &window);
    if (!keel_call_ok(&call) ||
        (rank && (!keel_arg_target(&call, window, *rank, "rank") || *rank == MPI_PROC_NULL)) ||
        !require(&call, rank ? window->peers[*rank].lock : is_passive(window),
                 "no lock is held on that part of win"))
        return keel_call_end(&call);
    if (at_target && rank)
        confirm(&call, window, *rank);
    else if (at_target)
        confirm_all(&call, window);
    await(&call, window, rank ? *rank : EVERYONE);
    return keel_call_end(&call);
}

int keel_mpi_win_flush(int rank, MPI_Win win)
{
    return flush("MPI_Win_flush", win, &rank, true);
}

int keel_mpi_win_flush_local(int rank, MPI_Win win)
{
    return flush("MPI_Win_flush_local", win, &rank, false);
}

int keel_mpi_win_flush_all(MPI_Win win)
{
    return flush("MPI_Win_flush_all", win, NULL, true);
}

int keel_mpi_win_flush_local_all(MPI_Win win)
{
    return flush("MPI_Win_flush_local_all", win, NULL, false);
}

int keel_mpi_win_sync(MPI_Win win)
{
    struct keel_window *window;
    struct keel_call call = keel_call_on_window("MPI_Win_sync", win, &window);
    if (keel_call_ok(&call))
        keel_rank_test(NULL, NULL);
    atomic_thread_fence(memory_order_seq_cst);
    return keel_call_end(&call);
}
