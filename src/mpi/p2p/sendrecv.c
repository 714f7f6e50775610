/* A send and a receive at once. When the send is short, it is only a receive. */
#include <stdlib.h>

#include "mpi/bodies.h"
#include "mpi/p2p/transfer.h"

struct exchange {
    struct keel_data out, in;
    struct keel_route to, from;
    bool replace; /* `out` is `in`, so it is sent from a copy */
};

/* An exchange whose send needs a request. */
struct pair {
    struct keel_request send, recv;
    struct keel_data out;   /* a reference */
    struct keel_task *task; /* NULL in a blocking call */
    char copy[];
};

/* The task takes the outcome of the receive, so it reports as one. */
static void settle(struct pair *pair)
{
    if (!pair->send.done || !pair->recv.done)
        return;
    struct keel_task *task = pair->task;
    task->request.cancelled = pair->recv.cancelled;
    task->request.envelope = pair->recv.envelope;
    task->request.message_bytes = pair->recv.message_bytes;
    task->request.data = pair->recv.data;
    keel_data_release(&pair->out);
    free(pair);
    keel_task_complete(task);
}

static void on_sent(struct keel_request *request)
{
    settle(KEEL_CONTAINER_OF(request, struct pair, send));
}

static void on_received(struct keel_request *request)
{
    settle(KEEL_CONTAINER_OF(request, struct pair, recv));
}

static struct pair *pair_create(struct keel_call *call, const struct exchange *exchange)
{
    size_t bytes = exchange->replace ? exchange->out.bytes : 0;
    struct pair *pair = malloc(sizeof *pair + bytes);
    if (!pair) {
        keel_call_fail(call, MPI_ERR_NO_MEM, "no memory for a copy of %zu bytes", bytes);
        return NULL;
    }
    *pair = (struct pair){.out = exchange->replace ? keel_data_bytes(pair->copy, bytes) : exchange->out};
    keel_data_pack(&exchange->out, 0, pair->copy, bytes);
    return pair;
}

static void exchange_long(struct keel_call *call, const struct exchange *exchange, MPI_Status *status)
{
    struct pair plain = {.out = exchange->out};
    struct pair *pair = exchange->replace ? pair_create(call, exchange) : &plain;
    if (!pair)
        return;
    keel_data_retain(&pair->out);
    keel_recv_post(&pair->recv, &exchange->from, &exchange->in);
    keel_send_post(&pair->send, &exchange->to, &pair->out, KEEL_SEND_STANDARD);
    keel_recv_finish(call, &pair->recv, &exchange->in, status);
    keel_rank_wait_request(&pair->send);
    keel_data_release(&pair->out);
    if (pair != &plain)
        free(pair);
}

KEEL_INLINE int exchange_and_end(struct keel_call *call, const struct exchange *exchange, MPI_Status *status)
{
    if (!keel_arg_status_out(call, status))
        return keel_call_end(call);
    if (keel_send_at_once(&exchange->to, &exchange->out, KEEL_SEND_STANDARD)) {
        struct keel_request request;
        request.on_done = NULL;
        keel_recv_post(&request, &exchange->from, &exchange->in);
        keel_recv_finish(call, &request, &exchange->in, status);
    } else {
        exchange_long(call, exchange, status);
    }
    return keel_call_end(call);
}

static void report(struct keel_call *call, struct keel_task *task, MPI_Status *status)
{
    keel_recv_report(call, &task->request, status);
}

static void begin_long(struct keel_call *call, const struct exchange *exchange, struct keel_task *task)
{
    struct pair *pair = pair_create(call, exchange);
    if (!pair)
        return;
    pair->task = task;
    pair->send.on_done = on_sent;
    pair->recv.on_done = on_received;
    keel_data_retain(&pair->out);
    keel_recv_post(&pair->recv, &exchange->from, &exchange->in);
    keel_send_post(&pair->send, &exchange->to, &pair->out, KEEL_SEND_STANDARD);
    settle(pair);
}

static int begin_and_end(struct keel_call *call, const struct exchange *exchange, MPI_Request *request)
{
    static const struct keel_task_ops ops = {.report = report, .destroy = keel_transfer_destroy};
    if (!keel_arg_pointer(call, request, "request"))
        return keel_call_end(call);
    struct keel_task *task = keel_transfer_create(call, &ops, &exchange->in, request);
    if (!task)
        return keel_call_end(call);

    if (keel_send_at_once(&exchange->to, &exchange->out, KEEL_SEND_STANDARD))
        keel_recv_post(&task->request, &exchange->from, &exchange->in);
    else
        begin_long(call, exchange, task);
    if (!keel_call_ok(call)) {
        keel_transfer_destroy(task);
        keel_task_discard(task);
        *request = MPI_REQUEST_NULL;
    }
    return keel_call_end(call);
}

KEEL_INLINE void arg_routes(struct keel_call *call, struct exchange *exchange, int dest, int sendtag,
                            int source, int recvtag)
{
    exchange->to = keel_arg_dest(call, dest, sendtag, "sendtag");
    exchange->from = keel_arg_source(call, source, recvtag, "recvtag");
}

int keel_mpi_sendrecv(const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, int dest, int sendtag,
                      void *recvbuf, MPI_Count recvcount, MPI_Datatype recvtype, int source, int recvtag,
                      MPI_Comm comm, MPI_Status *status)
{
    struct keel_call call = keel_call_on_comm("MPI_Sendrecv", comm);
    struct exchange exchange = {.out = keel_arg_send_data(&call, sendbuf, sendcount, sendtype)};
    exchange.in = keel_arg_recv_data(&call, recvbuf, recvcount, recvtype);
    arg_routes(&call, &exchange, dest, sendtag, source, recvtag);
    return exchange_and_end(&call, &exchange, status);
}

int keel_mpi_isendrecv(const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, int dest, int sendtag,
                       void *recvbuf, MPI_Count recvcount, MPI_Datatype recvtype, int source, int recvtag,
                       MPI_Comm comm, MPI_Request *request)
{
    struct keel_call call = keel_call_on_comm("MPI_Isendrecv", comm);
    struct exchange exchange = {.out = keel_arg_send_data(&call, sendbuf, sendcount, sendtype)};
    exchange.in = keel_arg_recv_data(&call, recvbuf, recvcount, recvtype);
    arg_routes(&call, &exchange, dest, sendtag, source, recvtag);
    return begin_and_end(&call, &exchange, request);
}

int keel_mpi_sendrecv_replace(void *buf, MPI_Count count, MPI_Datatype datatype, int dest, int sendtag,
                              int source, int recvtag, MPI_Comm comm, MPI_Status *status)
{
    struct keel_call call = keel_call_on_comm("MPI_Sendrecv_replace", comm);
    struct keel_data data = keel_arg_data(&call, buf, count, datatype);
    struct exchange exchange = {.out = data, .in = data, .replace = true};
    arg_routes(&call, &exchange, dest, sendtag, source, recvtag);
    return exchange_and_end(&call, &exchange, status);
}

int keel_mpi_isendrecv_replace(void *buf, MPI_Count count, MPI_Datatype datatype, int dest, int sendtag,
                               int source, int recvtag, MPI_Comm comm, MPI_Request *request)
{
    struct keel_call call = keel_call_on_comm("MPI_Isendrecv_replace", comm);
    struct keel_data data = keel_arg_data(&call, buf, count, datatype);
    struct exchange exchange = {.out = data, .in = data, .replace = true};
    arg_routes(&call, &exchange, dest, sendtag, source, recvtag);
    return begin_and_end(&call, &exchange, request);
}
