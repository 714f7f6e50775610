/* The life of a task. */
#include "mpi/bodies.h"
#include "mpi/request/pool.h"

enum { TASKS_PER_SLAB = 64 };

static const struct keel_task_ops no_ops;
struct keel_task keel_no_task = {.ops = &no_ops};
struct keel_task keel_done_task = {.request.done = true, .ops = &no_ops, .active = true};

uint64_t keel_completions;

struct keel_task *keel_idle_tasks;
static size_t awaited_orphans;

static void on_request_done(struct keel_request *request)
{
    keel_task_complete(KEEL_CONTAINER_OF(request, struct keel_task, request));
}

bool keel_tasks_add_slab(struct keel_call *call)
{
    struct keel_task *slab = keel_call_alloc(call, TASKS_PER_SLAB, sizeof *slab);
    for (int i = TASKS_PER_SLAB - 1; slab && i >= 0; i--) {
        slab[i].request.on_done = on_request_done;
        keel_task_make_idle(&slab[i]);
    }
    return slab != NULL;
}

int keel_task_destroy(struct keel_task *task)
{
    task->freed = true; /* `destroy` may run the program's code, which must not find the task */
    int code = task->ops->destroy ? task->ops->destroy(task) : MPI_SUCCESS;
    keel_task_discard(task);
    return code;
}

int keel_task_complete(struct keel_task *task)
{
    task->request.done = true;
    keel_completions++;
    if (KEEL_LIKELY(!task->freed))
        return MPI_SUCCESS;
    awaited_orphans -= !task->ops->lingers;
    return keel_task_destroy(task);
}

int keel_task_abandon(struct keel_task *task)
{
    if (!task->active || task->request.done)
        return keel_task_destroy(task);
    task->freed = true;
    awaited_orphans += !task->ops->lingers;
    return MPI_SUCCESS;
}

static bool drained(void *unused)
{
    (void)unused;
    return awaited_orphans == 0;
}

void keel_tasks_drain(void)
{
    keel_rank_wait(drained, NULL);
}

struct keel_task *keel_arg_task(struct keel_call *call, MPI_Request handle, const char *argument)
{
    struct keel_task *task = keel_task_find(handle);
    if (KEEL_UNLIKELY(!task || task == &keel_no_task))
        keel_call_fail_handle(call, KEEL_KIND_REQUEST, KEEL_BITS(handle), argument);
    if (!keel_call_ok(call))
        return NULL;
    call->subject = task->subject;
    return task;
}

static struct keel_task *arg_task_at(struct keel_call *call, const MPI_Request *request)
{
    return keel_arg_pointer(call, request, "request") ? keel_arg_task(call, *request, "request") : NULL;
}

int keel_mpi_request_free(MPI_Request *request)
{
    struct keel_call call = keel_call_begin("MPI_Request_free");
    struct keel_task *task = arg_task_at(&call, request);
    if (task && task->active && !task->request.done && task->ops->collective) {
        keel_call_fail(&call, MPI_ERR_REQUEST, "request is active, and of a kind that must complete first");
    } else if (task) {
        *request = MPI_REQUEST_NULL;
        call.subject = NULL;
        if (task != &keel_done_task)
            keel_call_adopt(&call, keel_task_abandon(task));
    }
    return keel_call_end(&call);
}

int keel_mpi_cancel(MPI_Request *request)
{
    struct keel_call call = keel_call_begin("MPI_Cancel");
    struct keel_task *task = arg_task_at(&call, request);
    if (!task || task == &keel_done_task)
        return keel_call_end(&call);

    if (!task->active)
        keel_call_fail(&call, MPI_ERR_REQUEST, "request is not active");
    else if (!task->ops->cancel)
        keel_call_fail(&call, MPI_ERR_REQUEST, "request is of a kind that cannot be cancelled");
    else
        task->ops->cancel(&call, task);
    return keel_call_end(&call);
}

static void start(struct keel_call *call, MPI_Request handle, const char *argument)
{
    struct keel_task *task = keel_arg_task(call, handle, argument);
    if (!task)
        return;
    if (!task->ops->start || task->active) {
        keel_call_fail(call, MPI_ERR_REQUEST, "%s is %s", argument,
                       task->ops->start ? "active already" : "not persistent");
        return;
    }
    task->active = true;
    task->request.done = false;
    task->ops->start(call, task);
    task->active = keel_call_ok(call);
}

int keel_mpi_start(MPI_Request *request)
{
    struct keel_call call = keel_call_begin("MPI_Start");
    if (keel_arg_pointer(&call, request, "request"))
        start(&call, *request, "request");
    return keel_call_end(&call);
}

int keel_mpi_startall(int count, MPI_Request *array_of_requests)
{
    struct keel_call call = keel_call_begin("MPI_Startall");
    keel_arg_count(&call, count, "count");
    if (keel_arg_array(&call, array_of_requests, count, "array_of_requests"))
        for (int i = 0; i < count && keel_call_ok(&call); i++)
            start(&call, array_of_requests[i], "an element of array_of_requests");
    return keel_call_end(&call);
}
