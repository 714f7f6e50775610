/* Carrying out an order: at once, or as a request. */
#include "mpi/collective/order.h"

#include <stdlib.h>

#include "mpi/core/status.h"
#include "mpi/info/info.h"
#include "mpi/request/task.h"

const struct keel_collective keel_blank_collective;

void keel_order_fail_for_memory(struct keel_call *call)
{
    keel_call_fail(call, MPI_ERR_NO_MEM, "there is no memory for the collective's steps and scratch");
}

void keel_order_check_sizes(struct keel_call *call, const struct keel_plan *plan)
{
    const struct keel_mismatch *mismatch = keel_plan_mismatch(plan);
    if (KEEL_LIKELY(!mismatch))
        return;
    keel_call_fail(
        call, mismatch->bytes > mismatch->expected_bytes ? MPI_ERR_TRUNCATE : MPI_ERR_OTHER,
        "rank %d sent %zu bytes where %zu were expected: the ranks' counts or datatypes do not match",
        mismatch->member, mismatch->bytes, mismatch->expected_bytes);
}

static void run_now(struct keel_order *order)
{
    struct keel_plan *plan = keel_plan_make(&order->call.comm->team, &order->collective);
    if (KEEL_UNLIKELY(!plan)) {
        keel_order_fail_for_memory(&order->call);
        return;
    }
    if (keel_plan_start(plan, NULL, NULL) == KEEL_POST_STARTED)
        keel_rank_wait(keel_plan_done, plan);
    keel_order_check_sizes(&order->call, plan);
    keel_plan_release(plan);
}

/* A request's state: the plan, and references to what it borrows, which the program may free. */
struct pending {
    struct keel_plan *plan;
    struct keel_reducer reducer;
    size_t layout_count;
    const struct keel_layout *layouts[];
};

static void keep_layout(struct pending *pending, const struct keel_layout *layout)
{
    if (layout)
        pending->layouts[pending->layout_count++] = keel_layout_retain(layout);
}

static struct pending *pending_create(struct keel_order *order)
{
    size_t blocks = KEEL_SIDES + (size_t)order->tables[KEEL_SEND_SIDE].count +
                    (size_t)order->tables[KEEL_RECV_SIDE].count;
    struct pending *pending = keel_call_alloc(&order->call, 1, sizeof *pending + blocks * sizeof(void *));
    if (!pending)
        return NULL;
    keep_layout(pending, order->collective.send.first.layout);
    keep_layout(pending, order->collective.recv.first.layout);
    for (int side = 0; side < KEEL_SIDES; side++)
        for (int i = 0; i < order->tables[side].count; i++)
            keep_layout(pending, order->tables[side].blocks[i].layout);
    if (order->collective.combiner.apply) {
        pending->reducer = order->reducer;
        keel_reducer_retain(&pending->reducer);
        order->collective.combiner.state = &pending->reducer.reduction;
    }
    return pending;
}

static void pending_destroy(struct pending *pending)
{
    if (pending->plan)
        keel_plan_release(pending->plan);
    keel_reducer_release(&pending->reducer);
    for (size_t i = 0; i < pending->layout_count; i++)
        keel_layout_release(pending->layouts[i]);
    free(pending);
}

static void complete(struct keel_plan *plan, void *task)
{
    (void)plan;
    keel_task_complete(task);
}

static void start(struct keel_call *call, struct keel_task *task)
{
    (void)call;
    const struct pending *pending = task->state;
    if (keel_plan_start(pending->plan, complete, task) == KEEL_POST_DONE)
        keel_task_complete(task);
}

static void report(struct keel_call *call, struct keel_task *task, MPI_Status *status)
{
    const struct pending *pending = task->state;
    keel_status_fill(status, MPI_ANY_SOURCE, MPI_ANY_TAG, 0);
    keel_order_check_sizes(call, pending->plan);
}

static int destroy(struct keel_task *task)
{
    pending_destroy(task->state);
    return MPI_SUCCESS;
}

static const struct keel_task_ops immediate_ops = {.report = report, .destroy = destroy, .collective = true};
static const struct keel_task_ops persistent_ops = {
    .start = start, .report = report, .destroy = destroy, .collective = true};

static void make_request(struct keel_order *order)
{
    struct keel_call *call = &order->call;
    bool persistent = order->form->kind == KEEL_FORM_PERSISTENT;
    keel_arg_info(call, order->form->info);
    struct pending *pending =
        keel_arg_pointer(call, order->form->request, "request") ? pending_create(order) : NULL;
    if (!pending)
        return;
    pending->plan =
        (persistent ? keel_plan_make_persistent : keel_plan_make)(&call->comm->team, &order->collective);
    if (!pending->plan)
        keel_order_fail_for_memory(call);
    struct keel_task *task =
        pending->plan ? keel_task_create(call, persistent ? &persistent_ops : &immediate_ops) : NULL;
    if (!task) {
        pending_destroy(pending);
        return;
    }
    task->state = pending;
    *order->form->request = keel_task_handle(task);
    if (!persistent)
        start(call, task);
}

int keel_order_end(struct keel_order *order)
{
    if (keel_call_ok(&order->call)) {
        if (order->form->kind == KEEL_FORM_BLOCKING)
            run_now(order);
        else
            make_request(order);
    }
    for (int side = 0; side < KEEL_SIDES; side++)
        if (KEEL_UNLIKELY(order->tables[side].count > KEEL_SHORT_TABLE))
            free(order->tables[side].blocks);
    return keel_call_end(&order->call);
}
