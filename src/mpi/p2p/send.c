/* Sends in the standard, ready and synchronous modes. A ready send is a standard one. */
#include "mpi/bodies.h"
#include "mpi/p2p/transfer.h"

static void report(struct keel_call *call, struct keel_task *task, MPI_Status *status)
{
    (void)call;
    keel_status_fill(status, MPI_ANY_SOURCE, MPI_ANY_TAG, 0);
    if (task->request.cancelled && status != MPI_STATUS_IGNORE)
        keel_status_set_hidden(status, 0, true);
}

static inline void start(struct keel_task *task, enum keel_send_mode mode)
{
    if (keel_send_at_once(&task->route, &task->data, mode))
        keel_request_skip(&task->request);
    else
        keel_send_post(&task->request, &task->route, &task->data, mode);
}

static void start_standard(struct keel_call *call, struct keel_task *task)
{
    (void)call;
    start(task, KEEL_SEND_STANDARD);
}

static void start_synchronous(struct keel_call *call, struct keel_task *task)
{
    (void)call;
    start(task, KEEL_SEND_SYNCHRONOUS);
}

#define SEND_OPS(on_start)                                                     \
    {                                                                          \
        .start = (on_start), .report = report, .cancel = keel_transfer_cancel, \
        .destroy = keel_transfer_destroy                                       \
    }

static const struct keel_task_ops send_ops = SEND_OPS(NULL);
static const struct keel_task_ops persistent_ops[] = {
    [KEEL_SEND_STANDARD] = SEND_OPS(start_standard),
    [KEEL_SEND_SYNCHRONOUS] = SEND_OPS(start_synchronous),
};

__attribute__((noinline)) static int send_and_wait(const char *name, enum keel_send_mode mode,
                                                   const void *buf, MPI_Count count, MPI_Datatype datatype,
                                                   int dest, int tag, MPI_Comm comm)
{
    struct keel_call call = keel_call_on_comm(name, comm);
    struct keel_data data = keel_arg_data(&call, buf, count, datatype);
    struct keel_route to = keel_arg_dest(&call, dest, tag, "tag");
    if (keel_call_ok(&call) && !keel_send_at_once(&to, &data, mode)) {
        struct keel_request request;
        request.on_done = NULL;
        keel_send_post(&request, &to, &data, mode);
        keel_transfer_wait(&request, &data);
    }
    return keel_call_end(&call);
}

__attribute__((noinline)) static int begin_send(const char *name, enum keel_send_mode mode, const void *buf,
                                                MPI_Count count, MPI_Datatype datatype, int dest, int tag,
                                                MPI_Comm comm, MPI_Request *request)
{
    struct keel_call call = keel_call_on_comm(name, comm);
    struct keel_data data = keel_arg_data(&call, buf, count, datatype);
    struct keel_route to = keel_arg_dest(&call, dest, tag, "tag");
    if (!keel_arg_pointer(&call, request, "request"))
        return keel_call_end(&call);

    if (keel_send_at_once(&to, &data, mode)) {
        *request = KEEL_REQUEST_DONE;
    } else {
        struct keel_task *task = keel_transfer_create(&call, &send_ops, &data, request);
        if (task)
            keel_send_post(&task->request, &to, &data, mode);
    }
    return keel_call_end(&call);
}

static int prepare_send(const char *name, enum keel_send_mode mode, const void *buf, MPI_Count count,
                        MPI_Datatype datatype, int dest, int tag, MPI_Comm comm, MPI_Request *request)
{
    struct keel_call call = keel_call_on_comm(name, comm);
    struct keel_data data = keel_arg_data(&call, buf, count, datatype);
    struct keel_route to = keel_arg_dest(&call, dest, tag, "tag");
    keel_transfer_prepare(&call, &persistent_ops[mode], &data, &to, request);
    return keel_call_end(&call);
}

/* The whole of a standard send that is short, and whose arguments need no closer look. False, with nothing
 * done, for any other. It takes half the instructions of a call with a frame. */
KEEL_INLINE bool send_plainly(const char *name, const void *buf, MPI_Count count, MPI_Datatype datatype,
                              int dest, int tag, MPI_Comm handle)
{
    const struct keel_comm *comm = keel_comm_find(handle);
    const struct keel_type *type = keel_plain_type(buf, count, datatype);
    if (KEEL_UNLIKELY(!comm || !type || tag < 0 || (unsigned)dest >= (unsigned)comm->partners.size))
        return false;
    const struct keel_data data = keel_data_bytes(buf, (size_t)count * type->size);
    const struct keel_envelope envelope = {comm->context, comm->rank, tag};
    const int peer = keel_member(&comm->partners, dest);
    keel_call_enter(name);
    const bool sent = keel_engine_send_now(keel_self.engine, peer, envelope, &data);
    keel_gate_leave();
    return sent;
}

int keel_mpi_send(const void *buf, MPI_Count count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm)
{
    if (send_plainly("MPI_Send", buf, count, datatype, dest, tag, comm))
        return MPI_SUCCESS;
    return send_and_wait("MPI_Send", KEEL_SEND_STANDARD, buf, count, datatype, dest, tag, comm);
}

int keel_mpi_rsend(const void *buf, MPI_Count count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm)
{
    return send_and_wait("MPI_Rsend", KEEL_SEND_STANDARD, buf, count, datatype, dest, tag, comm);
}

int keel_mpi_ssend(const void *buf, MPI_Count count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm)
{
    return send_and_wait("MPI_Ssend", KEEL_SEND_SYNCHRONOUS, buf, count, datatype, dest, tag, comm);
}

int keel_mpi_isend(const void *buf, MPI_Count count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm,
                   MPI_Request *request)
{
    if (KEEL_LIKELY(request) && send_plainly("MPI_Isend", buf, count, datatype, dest, tag, comm)) {
        *request = KEEL_REQUEST_DONE;
        return MPI_SUCCESS;
    }
    return begin_send("MPI_Isend", KEEL_SEND_STANDARD, buf, count, datatype, dest, tag, comm, request);
}

int keel_mpi_irsend(const void *buf, MPI_Count count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm,
                    MPI_Request *request)
{
    return begin_send("MPI_Irsend", KEEL_SEND_STANDARD, buf, count, datatype, dest, tag, comm, request);
}

int keel_mpi_issend(const void *buf, MPI_Count count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm,
                    MPI_Request *request)
{
    return begin_send("MPI_Issend", KEEL_SEND_SYNCHRONOUS, buf, count, datatype, dest, tag, comm, request);
}

int keel_mpi_send_init(const void *buf, MPI_Count count, MPI_Datatype datatype, int dest, int tag,
                       MPI_Comm comm, MPI_Request *request)
{
    return prepare_send("MPI_Send_init", KEEL_SEND_STANDARD, buf, count, datatype, dest, tag, comm, request);
}

int keel_mpi_rsend_init(const void *buf, MPI_Count count, MPI_Datatype datatype, int dest, int tag,
                        MPI_Comm comm, MPI_Request *request)
{
    return prepare_send("MPI_Rsend_init", KEEL_SEND_STANDARD, buf, count, datatype, dest, tag, comm, request);
}

int keel_mpi_ssend_init(const void *buf, MPI_Count count, MPI_Datatype datatype, int dest, int tag,
                        MPI_Comm comm, MPI_Request *request)
{
    return prepare_send("MPI_Ssend_init", KEEL_SEND_SYNCHRONOUS, buf, count, datatype, dest, tag, comm,
                        request);
}
