/* Receives. */
#include "mpi/bodies.h"
#include "mpi/p2p/transfer.h"

static void report(struct keel_call *call, struct keel_task *task, MPI_Status *status)
{
    keel_recv_report(call, &task->request, status);
}

static void start(struct keel_call *call, struct keel_task *task)
{
    (void)call;
    keel_recv_post(&task->request, &task->route, &task->data);
}

#define RECV_OPS(on_start)                                                     \
    {                                                                          \
        .start = (on_start), .report = report, .cancel = keel_transfer_cancel, \
        .destroy = keel_transfer_destroy, .lingers = true                      \
    }

const struct keel_task_ops keel_recv_ops = RECV_OPS(NULL);
static const struct keel_task_ops persistent_ops = RECV_OPS(start);

int keel_mpi_recv(void *buf, MPI_Count count, MPI_Datatype datatype, int source, int tag, MPI_Comm comm,
                  MPI_Status *status)
{
    struct keel_call call = keel_call_on_comm("MPI_Recv", comm);
    struct keel_data data = keel_arg_data(&call, buf, count, datatype);
    struct keel_route from = keel_arg_source(&call, source, tag, "tag");
    if (keel_arg_status_out(&call, status)) {
        struct keel_request request;
        request.on_done = NULL;
        keel_recv_post(&request, &from, &data);
        keel_recv_finish(&call, &request, &data, status);
    }
    return keel_call_end(&call);
}

int keel_mpi_irecv(void *buf, MPI_Count count, MPI_Datatype datatype, int source, int tag, MPI_Comm comm,
                   MPI_Request *request)
{
    struct keel_call call = keel_call_on_comm("MPI_Irecv", comm);
    struct keel_data data = keel_arg_data(&call, buf, count, datatype);
    struct keel_route from = keel_arg_source(&call, source, tag, "tag");
    if (keel_arg_pointer(&call, request, "request")) {
        struct keel_task *task = keel_transfer_create(&call, &keel_recv_ops, &data, request);
        if (task)
            keel_recv_post(&task->request, &from, &data);
    }
    return keel_call_end(&call);
}

int keel_mpi_recv_init(void *buf, MPI_Count count, MPI_Datatype datatype, int source, int tag, MPI_Comm comm,
                       MPI_Request *request)
{
    struct keel_call call = keel_call_on_comm("MPI_Recv_init", comm);
    struct keel_data data = keel_arg_data(&call, buf, count, datatype);
    struct keel_route from = keel_arg_source(&call, source, tag, "tag");
    keel_transfer_prepare(&call, &persistent_ops, &data, &from, request);
    return keel_call_end(&call);
}
