/* One send or one receive: its arguments, its post and its outcome. All is inline, for this is the path
 * of a short message. */
#ifndef KEEL_MPI_P2P_TRANSFER_H
#define KEEL_MPI_P2P_TRANSFER_H

#include "mpi/comm/comm.h"
#include "mpi/core/status.h"
#include "mpi/datatype/type.h"
#include "mpi/request/task.h"

KEEL_INLINE struct keel_route keel_arg_dest(struct keel_call *call, int dest, int tag,
                                            const char *tag_argument)
{
    struct keel_route route = {.peer = KEEL_NOBODY};
    if (!keel_arg_tag(call, tag, tag_argument))
        return route;
    const struct keel_comm *comm = call->comm;
    route.envelope = (struct keel_envelope){comm->context, comm->rank, tag};
    if (dest != MPI_PROC_NULL && keel_arg_rank_in(call, &comm->partners, dest, "dest"))
        route.peer = keel_member(&comm->partners, dest);
    return route;
}

KEEL_INLINE struct keel_envelope keel_pattern_of(const struct keel_comm *comm, int source, int tag)
{
    return (struct keel_envelope){comm->context, source == MPI_ANY_SOURCE ? KEEL_ANY : source,
                                  tag == MPI_ANY_TAG ? KEEL_ANY : tag};
}

KEEL_INLINE struct keel_route keel_arg_source(struct keel_call *call, int source, int tag,
                                              const char *tag_argument)
{
    struct keel_route route = {.peer = KEEL_NOBODY};
    if (!keel_arg_tag(call, tag == MPI_ANY_TAG ? 0 : tag, tag_argument) || source == MPI_PROC_NULL)
        return route;
    const struct keel_comm *comm = call->comm;
    if (source != MPI_ANY_SOURCE)
        keel_arg_rank_in(call, &comm->partners, source, "source");
    return (struct keel_route){.envelope = keel_pattern_of(comm, source, tag)};
}

/* Whether the send is over without a request. */
KEEL_INLINE bool keel_send_at_once(const struct keel_route *to, const struct keel_data *data,
                                   enum keel_send_mode mode)
{
    return to->peer == KEEL_NOBODY || (mode == KEEL_SEND_STANDARD &&
                                       keel_engine_send_now(keel_self.engine, to->peer, to->envelope, data));
}

KEEL_INLINE enum keel_post keel_send_post(struct keel_request *request, const struct keel_route *to,
                                          const struct keel_data *data, enum keel_send_mode mode)
{
    return keel_engine_send(keel_self.engine, request, to->peer, to->envelope, data, mode);
}

/* Leaves a request as a receive from MPI_PROC_NULL does. */
static inline void keel_request_skip(struct keel_request *request)
{
    request->done = true;
    request->cancelled = false;
    request->envelope = (struct keel_envelope){.source = MPI_PROC_NULL, .tag = MPI_ANY_TAG};
    request->message_bytes = 0;
    request->data = KEEL_NO_DATA;
}

KEEL_INLINE enum keel_post keel_recv_post(struct keel_request *request, const struct keel_route *from,
                                          const struct keel_data *data)
{
    if (KEEL_LIKELY(from->peer != KEEL_NOBODY))
        return keel_engine_recv(keel_self.engine, request, from->envelope, data);
    keel_request_skip(request);
    return KEEL_POST_DONE;
}

/* For a receive that was cancelled or truncated. */
void keel_recv_report_unusual(struct keel_call *call, const struct keel_request *request, MPI_Status *status)
    __attribute__((cold));

/* Whether a done receive went well, and borrows nothing. */
KEEL_INLINE bool keel_recv_is_plain(const struct keel_task *task)
{
    const struct keel_request *request = &task->request;
    return !request->cancelled && request->message_bytes <= request->data.bytes && !task->data.layout;
}

KEEL_INLINE void keel_recv_report(struct keel_call *call, const struct keel_request *request,
                                  MPI_Status *status)
{
    if (KEEL_UNLIKELY(request->cancelled || request->message_bytes > request->data.bytes))
        keel_recv_report_unusual(call, request, status);
    else
        keel_status_fill(status, request->envelope.source, request->envelope.tag, request->message_bytes);
}

/* The wait of a blocking call, during which another thread may free the datatype. */
KEEL_INLINE void keel_transfer_wait(struct keel_request *request, const struct keel_data *data)
{
    if (request->done)
        return;
    keel_data_retain(data);
    keel_rank_wait_request(request);
    keel_data_release(data);
}

/* The end of a blocking receive that is done. It has retained call->comm, which another thread may free. */
KEEL_INLINE void keel_recv_conclude(struct keel_call *call, const struct keel_request *request,
                                    MPI_Status *status)
{
    struct keel_comm *comm = call->comm;
    keel_recv_report(call, request, status);
    if (!keel_call_ok(call))
        keel_call_blame(call, &comm->subject);
    keel_comm_release(comm);
}

KEEL_INLINE void keel_recv_finish(struct keel_call *call, struct keel_request *request,
                                  const struct keel_data *data, MPI_Status *status)
{
    keel_comm_retain(call->comm);
    keel_transfer_wait(request, data);
    keel_recv_conclude(call, request, status);
}

/* Operations of the tasks that are one send or one receive. */
void keel_transfer_cancel(struct keel_call *call, struct keel_task *task);
int keel_transfer_destroy(struct keel_task *task);
extern const struct keel_task_ops keel_recv_ops;

/* Such a task, given to the program; or NULL and an error. It keeps the datatype alive. */
KEEL_INLINE struct keel_task *keel_transfer_create(struct keel_call *call, const struct keel_task_ops *ops,
                                                   const struct keel_data *data, MPI_Request *request)
{
    struct keel_task *task = keel_task_create(call, ops);
    if (KEEL_UNLIKELY(!task))
        return NULL;
    task->data = *data;
    keel_data_retain(data);
    *request = keel_task_handle(task);
    return task;
}

/* A persistent one, once the arguments are found good. */
void keel_transfer_prepare(struct keel_call *call, const struct keel_task_ops *ops,
                           const struct keel_data *data, const struct keel_route *route,
                           MPI_Request *request);

#endif
