/* Generalised requests: tasks whose work is the program's own. */
#include <stdlib.h>

#include "mpi/bodies.h"
#include "mpi/core/status.h"
#include "mpi/request/task.h"

struct callbacks {
    MPI_Grequest_query_function *query;
    MPI_Grequest_free_function *free;
    MPI_Grequest_cancel_function *cancel;
    void *extra_state;
};

static void report(struct keel_call *call, struct keel_task *task, MPI_Status *status)
{
    const struct callbacks *callbacks = task->state;
    MPI_Status filled = {.MPI_SOURCE = MPI_ANY_SOURCE, .MPI_TAG = MPI_ANY_TAG};
    keel_callback_begin();
    int code = callbacks->query ? callbacks->query(callbacks->extra_state, &filled) : MPI_SUCCESS;
    keel_callback_end();
    keel_call_adopt(call, code);
    if (status != MPI_STATUS_IGNORE) {
        filled.MPI_ERROR = status->MPI_ERROR;
        *status = filled;
    }
}

static void cancel(struct keel_call *call, struct keel_task *task)
{
    const struct callbacks *callbacks = task->state;
    bool done = task->request.done;
    keel_callback_begin();
    int code = callbacks->cancel ? callbacks->cancel(callbacks->extra_state, done) : MPI_SUCCESS;
    keel_callback_end();
    keel_call_adopt(call, code);
}

/* Only the program completes such a task, so this never runs under the engine. */
static int destroy(struct keel_task *task)
{
    struct callbacks *callbacks = task->state;
    keel_callback_begin();
    int code = callbacks->free ? callbacks->free(callbacks->extra_state) : MPI_SUCCESS;
    keel_callback_end();
    free(callbacks);
    return code;
}

static const struct keel_task_ops general_ops = {
    .report = report, .cancel = cancel, .destroy = destroy, .lingers = true};

int keel_mpi_grequest_start(MPI_Grequest_query_function *query_fn, MPI_Grequest_free_function *free_fn,
                            MPI_Grequest_cancel_function *cancel_fn, void *extra_state, MPI_Request *request)
{
    struct keel_call call = keel_call_begin("MPI_Grequest_start");
    if (!keel_arg_pointer(&call, request, "request"))
        return keel_call_end(&call);

    struct callbacks *callbacks = keel_call_alloc(&call, 1, sizeof *callbacks);
    struct keel_task *task = callbacks ? keel_task_create(&call, &general_ops) : NULL;
    if (task) {
        *callbacks = (struct callbacks){query_fn, free_fn, cancel_fn, extra_state};
        task->state = callbacks;
        keel_stall_count_own_requests(1);
        *request = keel_task_handle(task);
    } else {
        free(callbacks);
    }
    return keel_call_end(&call);
}

/* A copy of the handle is still good here after MPI_Request_free. */
int keel_mpi_grequest_complete(MPI_Request request)
{
    struct keel_call call = keel_call_begin("MPI_Grequest_complete");
    struct keel_task *task = keel_arg_object(&call, KEEL_KIND_REQUEST, KEEL_BITS(request), "request");
    if (task && (task->ops != &general_ops || task->request.done))
        keel_call_fail(&call, MPI_ERR_REQUEST, "request is not a generalised request that is pending");
    if (task && keel_call_ok(&call)) {
        keel_stall_count_own_requests(-1);
        keel_call_adopt(&call, keel_task_complete(task));
    }
    return keel_call_end(&call);
}
