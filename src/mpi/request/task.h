/* Tasks: what an MPI_Request names. Every kind is waited for, tested, started and freed by the same code,
 * through a small table of operations.
 *
 * A non-blocking call makes a task, sets its work going, and gives it to the program; a persistent one
 * gives it at once, and `start` sets the work going. Whoever ends the work calls keel_task_complete. */
#ifndef KEEL_MPI_REQUEST_TASK_H
#define KEEL_MPI_REQUEST_TASK_H

#include "mpi/core/call.h"

struct keel_task;

/* Each may be NULL. */
struct keel_task_ops {
    /* Only persistent tasks have it. The task is active and not done. If the call fails, it becomes
     * inactive again. */
    void (*start)(struct keel_call *call, struct keel_task *task);

    /* Tells how a done task went: fills `status`, which may be MPI_STATUS_IGNORE, or fails the call. It
     * may run several times. Without it, the status is empty. */
    void (*report)(struct keel_call *call, struct keel_task *task, MPI_Status *status);

    /* The task is active, and may be done. Without it, MPI_Cancel is an error. */
    void (*cancel)(struct keel_call *call, struct keel_task *task);

    /* Gives up what `state` holds, once the work is over and the program has no handle any more. It runs
     * inside keel_task_complete if the program freed the request before that. Returns an error code. */
    int (*destroy)(struct keel_task *task);

    bool collective; /* or partitioned: freeing the request before it is done is an error */
    bool lingers;    /* once freed it may never complete, so finalisation does not wait for it */
};

/* Where a message goes, or which one is wanted. */
struct keel_route {
    struct keel_envelope envelope;
    int peer; /* of a send: a rank of the job; KEEL_NOBODY for MPI_PROC_NULL, in a receive too */
};

enum { KEEL_NOBODY = -1 };

struct keel_task {
    /* `request.done` says whether a task of any kind is complete. One that is a single send or receive
     * may post this request, leaving `on_done` alone, in place of calling keel_task_complete. */
    struct keel_request request;
    const struct keel_task_ops *ops;
    struct keel_subject *subject; /* a reference, or NULL: errors are raised on it */
    uint32_t handle;
    bool active;
    bool freed; /* by the program, before it was done */

    /* The kind's own, and not cleared. */
    void *state;
    struct keel_data data;
    struct keel_route route;
};

/* The pool, linked by `state`. */
extern struct keel_task *keel_idle_tasks;
bool keel_tasks_add_slab(struct keel_call *call) __attribute__((cold));

static inline void keel_task_make_idle(struct keel_task *task)
{
    task->state = keel_idle_tasks;
    keel_idle_tasks = task;
}

/* A task on call->subject, which is active and not done unless it is persistent. NULL and an error if
 * memory ran out. Tasks come from a pool. */
static inline struct keel_task *keel_task_create(struct keel_call *call, const struct keel_task_ops *ops)
{
    if (KEEL_UNLIKELY(!keel_idle_tasks) && !keel_tasks_add_slab(call))
        return NULL;
    struct keel_task *task = keel_idle_tasks;
    task->handle = keel_call_add_handle(call, KEEL_KIND_REQUEST, task);
    if (KEEL_UNLIKELY(!task->handle))
        return NULL;
    keel_idle_tasks = task->state;
    task->request.done = false;
    task->ops = ops;
    task->active = !ops->start;
    task->freed = false;
    task->subject = call->subject;
    if (task->subject)
        keel_retain(&task->subject->object);
    return task;
}

/* Takes back a task whose work never began, without running `destroy`. */
static inline void keel_task_discard(struct keel_task *task)
{
    keel_handle_remove(task->handle);
    keel_task_make_idle(task);
    if (task->subject)
        keel_release(&task->subject->object);
}

/* It may be called from the engine's callbacks, and may destroy the task: it then returns what
 * `destroy` did. */
int keel_task_complete(struct keel_task *task);

/* What MPI_Request_free does: the task goes now if it is done or inactive, and else when it completes.
 * Returns what `destroy` did, if that has run. */
int keel_task_abandon(struct keel_task *task);

static inline MPI_Request keel_task_handle(const struct keel_task *task)
{
    return KEEL_HANDLE(MPI_Request, task->handle);
}

/* A request for work that is over already, and has an empty status. It takes no memory. */
#define KEEL_REQUEST_DONE KEEL_HANDLE(MPI_Request, 0x6c000001)

#endif
