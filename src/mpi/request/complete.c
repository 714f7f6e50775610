/* Waits, tests and looks at statuses, for one request, and for all, any or some of many. */
#include <stdio.h>

#include "mpi/bodies.h"
#include "mpi/core/status.h"
#include "mpi/env/witness.h"
#include "mpi/error/code.h"
#include "mpi/p2p/transfer.h"
#include "mpi/request/pool.h"

enum manner {
    WAIT,
    TEST,
    LOOK, /* a test that leaves the requests as they are */
};

/* Handles are looked up afresh each time, since a program that gives one twice, or to two threads, makes
 * it go stale in the middle of a call. */
struct requests {
    MPI_Request *handles;
    int count;
    int next;                        /* all: the first not yet looked up. Any, some: the first that is done */
    const struct keel_task *awaited; /* all: the one before `next`, or NULL */
    uint64_t seen;                   /* keel_completions at the last scan */
};

static inline bool is_pending(const struct keel_task *task)
{
    return task && task->active && !task->request.done;
}

static inline bool is_done(const struct keel_task *task)
{
    return task && task->active && task->request.done;
}

static inline void fill_empty(MPI_Status *status)
{
    keel_status_fill(status, MPI_ANY_SOURCE, MPI_ANY_TAG, 0);
}

static void fill_idle(MPI_Status *status)
{
    fill_empty(status);
    if (status != MPI_STATUS_IGNORE)
        status->MPI_ERROR = MPI_SUCCESS;
}

/* Tells the program about a request that is not pending, and unless it only looks, ends it. */
KEEL_INLINE void conclude(struct keel_call *call, MPI_Request *handle, MPI_Status *status, enum manner manner)
{
    if (*handle == KEEL_REQUEST_DONE) {
        fill_empty(status);
        if (manner != LOOK)
            *handle = MPI_REQUEST_NULL;
        return;
    }
    struct keel_task *task = keel_task_find(*handle);
    if (!is_done(task)) {
        fill_idle(status);
        return;
    }
    if (KEEL_LIKELY(task->ops == &keel_recv_ops && manner != LOOK && keel_recv_is_plain(task))) {
        keel_recv_report(call, &task->request, status);
        *handle = MPI_REQUEST_NULL;
        keel_task_discard(task);
        return;
    }
    if (task->ops->report)
        task->ops->report(call, task, status);
    else
        fill_empty(status);
    if (!keel_call_ok(call))
        keel_call_blame(call, task->subject);
    if (manner == LOOK)
        return;

    if (task->ops->start) {
        task->active = false;
        return;
    }
    *handle = MPI_REQUEST_NULL;
    if (!task->freed)
        keel_call_adopt(call, keel_task_destroy(task));
}

static inline MPI_Status *status_at(MPI_Status *statuses, int index)
{
    return statuses == MPI_STATUSES_IGNORE ? MPI_STATUS_IGNORE : &statuses[index];
}

__attribute__((cold)) static void fail_in_status(struct keel_call *call, int code, int index)
{
    const char *text = keel_code_text(code);
    keel_call_fail(call, MPI_ERR_IN_STATUS, "request %d failed: %s", index,
                   text ? text : "its callback gave an error");
}

/* MPI_ERROR is set even if all goes well, since MPICH does so and programs read it. */
KEEL_INLINE void conclude_one_of(struct keel_call *call, MPI_Request *handles, int index, MPI_Status *status,
                                 enum manner manner)
{
    int earlier = call->err;
    call->err = MPI_SUCCESS;
    conclude(call, &handles[index], status, manner);
    int code = call->err;
    call->err = earlier;
    if (status != MPI_STATUS_IGNORE)
        status->MPI_ERROR = code;
    if (KEEL_UNLIKELY(code != MPI_SUCCESS))
        fail_in_status(call, code, index);
}

/* Each request is looked up once, however many inputs the wait takes. */
static bool all_settled(void *argument)
{
    struct requests *requests = argument;
    if (is_pending(requests->awaited))
        return false;
    for (int next = requests->next; next < requests->count; next++) {
        const struct keel_task *task = keel_task_find(requests->handles[next]);
        if (is_pending(task)) {
            requests->next = next + 1;
            requests->awaited = task;
            return false;
        }
    }
    requests->next = requests->count;
    return true;
}

/* Whether one is done, or none is active. */
static bool any_settled(void *argument)
{
    struct requests *requests = argument;
    if (requests->seen == keel_completions)
        return false;
    bool pending = false;
    for (requests->next = 0; requests->next < requests->count; requests->next++) {
        struct keel_task *task = keel_task_find(requests->handles[requests->next]);
        if (is_done(task))
            return true;
        pending |= is_pending(task);
    }
    if (pending)
        requests->seen = keel_completions;
    return !pending;
}

bool keel_requests_explain(struct keel_grievance *grievance, keel_ready_fn *ready, void *argument)
{
    const struct requests *requests = argument;
    if (ready != all_settled && ready != any_settled)
        return false;
    for (int i = 0; i < requests->count; i++) {
        const struct keel_task *task = keel_task_find(requests->handles[i]);
        if (is_pending(task))
            keel_grievance_add_request(grievance, &task->request);
    }
    return true;
}

static inline bool settle(keel_ready_fn *settled, struct requests *requests, enum manner manner)
{
    if (manner != WAIT)
        return keel_rank_test(settled, requests);
    if (!settled(requests))
        keel_rank_wait(settled, requests);
    return true;
}

__attribute__((cold)) static void fail_element(struct keel_call *call, MPI_Request handle, int index)
{
    char argument[48];
    snprintf(argument, sizeof argument, "array_of_requests[%d]", index);
    keel_call_fail_handle(call, KEEL_KIND_REQUEST, KEEL_BITS(handle), argument);
}

static inline struct requests arg_requests(struct keel_call *call, int count, const MPI_Request *handles)
{
    if (!keel_arg_count(call, count, "count") || !keel_arg_array(call, handles, count, "array_of_requests"))
        return (struct requests){0};
    for (int i = 0; i < count; i++)
        if (KEEL_UNLIKELY(!keel_task_find(handles[i])))
            fail_element(call, handles[i], i);
    return (struct requests){.handles = (MPI_Request *)handles, .count = count, .seen = keel_completions - 1};
}

static inline bool arg_statuses(struct keel_call *call, const MPI_Status *statuses, int count)
{
    return statuses == MPI_STATUSES_IGNORE ? keel_call_ok(call)
                                           : keel_arg_array(call, statuses, count, "array_of_statuses");
}

static bool task_settled(void *task)
{
    return !is_pending(task);
}

KEEL_INLINE int complete_one(const char *name, MPI_Request *request, int *flag, MPI_Status *status,
                             enum manner manner)
{
    struct keel_call call = keel_call_begin(name);
    if (!keel_arg_pointer(&call, request, "request") || !keel_arg_pointer(&call, flag, "flag") ||
        !keel_arg_status_out(&call, status))
        return keel_call_end(&call);
    struct keel_task *task = keel_task_find(*request);
    if (KEEL_UNLIKELY(!task)) {
        keel_call_fail_handle(&call, KEEL_KIND_REQUEST, KEEL_BITS(*request), "request");
        return keel_call_end(&call);
    }

    if (manner == WAIT && is_pending(task))
        keel_rank_wait_request(&task->request);
    *flag = manner == WAIT || keel_rank_test(task_settled, task);
    if (*flag)
        conclude(&call, request, status, manner);
    return keel_call_end(&call);
}

KEEL_INLINE int complete_all(const char *name, int count, const MPI_Request *handles, int *flag,
                             MPI_Status *statuses, enum manner manner)
{
    struct keel_call call = keel_call_begin(name);
    struct requests requests = arg_requests(&call, count, handles);
    if (!keel_arg_pointer(&call, flag, "flag") || !arg_statuses(&call, statuses, count))
        return keel_call_end(&call);

    bool settled = settle(all_settled, &requests, manner);
    *flag = settled;
    for (int i = 0; settled && i < requests.count; i++)
        conclude_one_of(&call, requests.handles, i, status_at(statuses, i), manner);
    return keel_call_end(&call);
}

static int complete_any(const char *name, int count, const MPI_Request *handles, int *index, int *flag,
                        MPI_Status *status, enum manner manner)
{
    struct keel_call call = keel_call_begin(name);
    struct requests requests = arg_requests(&call, count, handles);
    if (!keel_arg_pointer(&call, index, "index") || !keel_arg_pointer(&call, flag, "flag") ||
        !keel_arg_status_out(&call, status))
        return keel_call_end(&call);

    *flag = settle(any_settled, &requests, manner);
    *index = *flag && requests.next < requests.count ? requests.next : MPI_UNDEFINED;
    if (*index != MPI_UNDEFINED)
        conclude(&call, &requests.handles[*index], status, manner);
    else if (*flag)
        fill_idle(status);
    return keel_call_end(&call);
}

static int complete_some(const char *name, int count, const MPI_Request *handles, int *outcount, int *indices,
                         MPI_Status *statuses, enum manner manner)
{
    struct keel_call call = keel_call_begin(name);
    struct requests requests = arg_requests(&call, count, handles);
    if (!keel_arg_pointer(&call, outcount, "outcount") ||
        !keel_arg_array(&call, indices, count, "array_of_indices") || !arg_statuses(&call, statuses, count))
        return keel_call_end(&call);

    /* It takes all that has arrived, so that a server is fair to its clients. */
    if (manner == WAIT)
        settle(any_settled, &requests, WAIT);
    struct requests rest = {.handles = requests.handles, .count = requests.count};
    keel_rank_test(all_settled, &rest);

    int done = 0;
    bool active = false;
    for (int i = 0; i < requests.count; i++) {
        struct keel_task *task = keel_task_find(requests.handles[i]);
        active |= task && task->active;
        if (is_done(task)) {
            indices[done] = i;
            conclude_one_of(&call, requests.handles, i, status_at(statuses, done++), manner);
        }
    }
    *outcount = active ? done : MPI_UNDEFINED;
    return keel_call_end(&call);
}

int keel_mpi_wait(MPI_Request *request, MPI_Status *status)
{
    int flag;
    return complete_one("MPI_Wait", request, &flag, status, WAIT);
}

int keel_mpi_test(MPI_Request *request, int *flag, MPI_Status *status)
{
    return complete_one("MPI_Test", request, flag, status, TEST);
}

int keel_mpi_request_get_status(MPI_Request request, int *flag, MPI_Status *status)
{
    return complete_one("MPI_Request_get_status", &request, flag, status, LOOK);
}

int keel_mpi_waitall(int count, MPI_Request *array_of_requests, MPI_Status *array_of_statuses)
{
    int flag;
    return complete_all("MPI_Waitall", count, array_of_requests, &flag, array_of_statuses, WAIT);
}

int keel_mpi_testall(int count, MPI_Request *array_of_requests, int *flag, MPI_Status *array_of_statuses)
{
    return complete_all("MPI_Testall", count, array_of_requests, flag, array_of_statuses, TEST);
}

int keel_mpi_request_get_status_all(int count, const MPI_Request *array_of_requests, int *flag,
                                    MPI_Status *array_of_statuses)
{
    return complete_all("MPI_Request_get_status_all", count, array_of_requests, flag, array_of_statuses,
                        LOOK);
}

int keel_mpi_waitany(int count, MPI_Request *array_of_requests, int *indx, MPI_Status *status)
{
    int flag;
    return complete_any("MPI_Waitany", count, array_of_requests, indx, &flag, status, WAIT);
}

int keel_mpi_testany(int count, MPI_Request *array_of_requests, int *indx, int *flag, MPI_Status *status)
{
    return complete_any("MPI_Testany", count, array_of_requests, indx, flag, status, TEST);
}

int keel_mpi_request_get_status_any(int count, const MPI_Request *array_of_requests, int *indx, int *flag,
                                    MPI_Status *status)
{
    return complete_any("MPI_Request_get_status_any", count, array_of_requests, indx, flag, status, LOOK);
}

int keel_mpi_waitsome(int incount, MPI_Request *array_of_requests, int *outcount, int *array_of_indices,
                      MPI_Status *array_of_statuses)
{
    return complete_some("MPI_Waitsome", incount, array_of_requests, outcount, array_of_indices,
                         array_of_statuses, WAIT);
}

int keel_mpi_testsome(int incount, MPI_Request *array_of_requests, int *outcount, int *array_of_indices,
                      MPI_Status *array_of_statuses)
{
    return complete_some("MPI_Testsome", incount, array_of_requests, outcount, array_of_indices,
                         array_of_statuses, TEST);
}

int keel_mpi_request_get_status_some(int incount, const MPI_Request *array_of_requests, int *outcount,
                                     int *array_of_indices, MPI_Status *array_of_statuses)
{
    return complete_some("MPI_Request_get_status_some", incount, array_of_requests, outcount,
                         array_of_indices, array_of_statuses, LOOK);
}
