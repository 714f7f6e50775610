/* Tasks as the calls that complete them see them. */
#ifndef KEEL_MPI_REQUEST_POOL_H
#define KEEL_MPI_REQUEST_POOL_H

#include "mpi/request/task.h"

/* What MPI_REQUEST_NULL and KEEL_REQUEST_DONE name: an inactive task, and a done one. They never change. */
extern struct keel_task keel_no_task, keel_done_task;

/* How many tasks have completed after their call returned. A wait for any of many tasks need look at them
 * only when it changes. */
extern uint64_t keel_completions;

/* NULL if the handle is bad. */
static inline struct keel_task *keel_task_find(MPI_Request handle)
{
    if (handle == KEEL_REQUEST_DONE)
        return &keel_done_task;
    if (handle == MPI_REQUEST_NULL)
        return &keel_no_task;
    struct keel_task *task = keel_handle_find(KEEL_KIND_REQUEST, KEEL_BITS(handle));
    return task && !task->freed ? task : NULL;
}

/* MPI_REQUEST_NULL is an error too. Later errors of the call are raised on the task's subject. */
struct keel_task *keel_arg_task(struct keel_call *call, MPI_Request handle, const char *argument);

/* Gives a task that is done or inactive back to the pool. Returns what `destroy` did. */
int keel_task_destroy(struct keel_task *task);

/* Waits for the tasks that the program freed before they were done. */
void keel_tasks_drain(void);

#endif
