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

/* Whether the arguments need no closer look. Such a call takes half the instructions. */
KEEL_INLINE bool is_plain(const struct keel_comm *comm, const struct keel_type *type, int source, int tag)
{
    return KEEL_LIKELY(comm && type && (tag >= 0 || tag == MPI_ANY_TAG) &&
                       ((unsigned)source < (unsigned)comm->partners.size || source == MPI_ANY_SOURCE));
}

KEEL_INLINE struct keel_call begin_plainly(const char *name, struct keel_comm *comm)
{
    keel_call_enter(name);
    return (struct keel_call){.name = name, .subject = &comm->subject, .comm = comm, .entered = true};
}

__attribute__((noinline)) static int recv_in_general(void *buf, MPI_Count count, MPI_Datatype datatype,
                                                     int source, int tag, MPI_Comm comm, MPI_Status *status)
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

int keel_mpi_recv(void *buf, MPI_Count count, MPI_Datatype datatype, int source, int tag, MPI_Comm comm,
                  MPI_Status *status)
{
    struct keel_comm *found = keel_comm_find(comm);
    const struct keel_type *type = keel_plain_type(buf, count, datatype);
    if (!is_plain(found, type, source, tag) || KEEL_UNLIKELY(!status && status != MPI_STATUS_IGNORE))
        return recv_in_general(buf, count, datatype, source, tag, comm, status);
    struct keel_call call = begin_plainly("MPI_Recv", found);
    struct keel_request request;
    keel_comm_retain(found);
    keel_rank_recv(&request, keel_pattern_of(found, source, tag), buf, (size_t)count * type->size);
    keel_recv_conclude(&call, &request, status);
    return keel_call_end(&call);
}

__attribute__((noinline)) static int irecv_in_general(void *buf, MPI_Count count, MPI_Datatype datatype,
                                                      int source, int tag, MPI_Comm comm,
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

int keel_mpi_irecv(void *buf, MPI_Count count, MPI_Datatype datatype, int source, int tag, MPI_Comm comm,
                   MPI_Request *request)
{
    struct keel_comm *found = keel_comm_find(comm);
    const struct keel_type *type = keel_plain_type(buf, count, datatype);
    if (!is_plain(found, type, source, tag) || KEEL_UNLIKELY(!request))
        return irecv_in_general(buf, count, datatype, source, tag, comm, request);
    struct keel_call call = begin_plainly("MPI_Irecv", found);
    const struct keel_data data = keel_data_bytes(buf, (size_t)count * type->size);
    struct keel_task *task = keel_transfer_create(&call, &keel_recv_ops, &data, request);
    if (KEEL_LIKELY(task))
        keel_engine_recv(keel_self.engine, &task->request, keel_pattern_of(found, source, tag), &task->data);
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
