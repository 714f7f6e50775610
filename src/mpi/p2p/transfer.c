#include "mpi/p2p/transfer.h"

void keel_recv_report_unusual(struct keel_call *call, const struct keel_request *request, MPI_Status *status)
{
    if (request->cancelled) {
        keel_status_fill(status, MPI_ANY_SOURCE, MPI_ANY_TAG, 0);
        if (status != MPI_STATUS_IGNORE)
            keel_status_set_hidden(status, 0, true);
        return;
    }
    keel_status_fill(status, request->envelope.source, request->envelope.tag, request->data.bytes);
    keel_call_fail(
        call, MPI_ERR_TRUNCATE,
        "the message from rank %d with tag %d has %zu bytes, but count and datatype make room for %zu",
        request->envelope.source, request->envelope.tag, request->message_bytes, request->data.bytes);
}

void keel_transfer_cancel(struct keel_call *call, struct keel_task *task)
{
    (void)call;
    if (!task->request.done && keel_engine_cancel(keel_self.engine, &task->request) == KEEL_POST_DONE)
        keel_task_complete(task);
}

int keel_transfer_destroy(struct keel_task *task)
{
    keel_data_release(&task->data);
    return MPI_SUCCESS;
}

void keel_transfer_prepare(struct keel_call *call, const struct keel_task_ops *ops,
                           const struct keel_data *data, const struct keel_route *route, MPI_Request *request)
{
    if (!keel_arg_pointer(call, request, "request"))
        return;
    struct keel_task *task = keel_transfer_create(call, ops, data, request);
    if (task)
        task->route = *route;
}
