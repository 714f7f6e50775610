/* Partitioned communication.
 *
 * When its request is made, the sender greets the receiver with a context of the pair's own and the
 * shape of its partitions; greetings match in order, as the standard asks of the requests. In each round
 * every partition of the sender is then one message, tagged with its number. The receiver's partitions
 * are only a view of the same bytes. Data with gaps goes through a packed copy, since a partition of one
 * side may end in the middle of an element of the other. */
#include <stdlib.h>

#include "mpi/bodies.h"
#include "mpi/comm/make.h"
#include "mpi/p2p/transfer.h"
#include "mpi/request/pool.h"

struct greeting {
    uint64_t context, partitions, partition_bytes;
};

struct piece {
    struct keel_request request;
    struct pairing *pairing;
    bool posted; /* in this round */
};

struct pairing {
    struct keel_task *task; /* NULL once the request is freed; the greeting may still be on its way */
    struct keel_request hello;
    struct greeting greeting;
    int partitions;       /* this side's */
    struct piece *pieces; /* one for each of the sender's partitions */
    uint64_t pieces_left;
    char *packed; /* NULL if the data has no gap */
    bool starved; /* the receiver found no memory for its pieces */
};

static void pairing_destroy(struct pairing *pairing)
{
    free(pairing->pieces);
    free(pairing->packed);
    free(pairing);
}

/* Where a piece's bytes lie among the packed data, of which a receiver may have too little. */
static struct keel_data piece_data(const struct pairing *pairing, size_t index, size_t *offset)
{
    const struct keel_data *all = &pairing->task->data;
    *offset = keel_min(index * pairing->greeting.partition_bytes, all->bytes);
    char *base = pairing->packed ? pairing->packed : all->base;
    return keel_data_bytes(base + *offset, keel_min(pairing->greeting.partition_bytes, all->bytes - *offset));
}

static void begin_round(struct pairing *pairing)
{
    pairing->pieces_left = pairing->starved ? 0 : pairing->greeting.partitions;
    for (size_t i = 0; i < pairing->pieces_left; i++)
        pairing->pieces[i] = (struct piece){.pairing = pairing};
    if (pairing->pieces_left == 0)
        keel_task_complete(pairing->task);
}

static void on_piece_done(struct keel_request *request)
{
    struct pairing *pairing = KEEL_CONTAINER_OF(request, struct piece, request)->pairing;
    if (--pairing->pieces_left == 0)
        keel_task_complete(pairing->task);
}

static void on_piece_received(struct keel_request *request)
{
    struct piece *piece = KEEL_CONTAINER_OF(request, struct piece, request);
    struct pairing *pairing = piece->pairing;
    size_t offset;
    struct keel_data data = piece_data(pairing, (size_t)(piece - pairing->pieces), &offset);
    if (pairing->packed)
        keel_data_unpack(&pairing->task->data, offset, data.base, data.bytes);
    on_piece_done(request);
}

static void receive_round(struct pairing *pairing)
{
    if (!pairing->pieces)
        pairing->pieces = calloc(pairing->greeting.partitions + 1, sizeof *pairing->pieces);
    pairing->starved = !pairing->pieces;
    begin_round(pairing);
    for (size_t i = 0, offset; !pairing->starved && i < pairing->greeting.partitions; i++) {
        struct keel_request *request = &pairing->pieces[i].request;
        struct keel_data data = piece_data(pairing, i, &offset);
        struct keel_envelope pattern = {pairing->greeting.context, pairing->hello.envelope.source,
                                        (int32_t)i};
        request->on_done = on_piece_received;
        if (keel_engine_recv(keel_self.engine, request, pattern, &data) == KEEL_POST_DONE)
            on_piece_received(request);
    }
}

static void start_send(struct keel_call *call, struct keel_task *task)
{
    (void)call;
    begin_round(task->state);
}

static void start_recv(struct keel_call *call, struct keel_task *task)
{
    (void)call;
    struct pairing *pairing = task->state;
    if (pairing->hello.done)
        receive_round(pairing);
}

static void report_recv(struct keel_call *call, struct keel_task *task, MPI_Status *status)
{
    const struct pairing *pairing = task->state;
    struct keel_request whole = {.envelope = pairing->hello.envelope,
                                 .message_bytes =
                                     pairing->greeting.partitions * pairing->greeting.partition_bytes,
                                 .data = task->data};
    if (pairing->starved)
        keel_call_fail(call, MPI_ERR_NO_MEM, "no memory for the sender's partitions");
    keel_recv_report(call, &whole, status);
}

static int destroy(struct keel_task *task)
{
    struct pairing *pairing = task->state;
    pairing->task = NULL;
    if (pairing->hello.done)
        pairing_destroy(pairing);
    return keel_transfer_destroy(task);
}

static const struct keel_task_ops send_ops = {.start = start_send, .destroy = destroy, .collective = true};
static const struct keel_task_ops recv_ops = {
    .start = start_recv, .report = report_recv, .destroy = destroy, .collective = true};

static void on_greeted(struct keel_request *request)
{
    struct pairing *pairing = KEEL_CONTAINER_OF(request, struct pairing, hello);
    if (!pairing->task)
        pairing_destroy(pairing);
    else if (pairing->task->ops == &recv_ops && pairing->task->active)
        receive_round(pairing);
}

static struct keel_data arg_partitions(struct keel_call *call, const void *buf, int partitions,
                                       MPI_Count count, MPI_Datatype datatype)
{
    MPI_Count total = 0;
    if (partitions < 0)
        keel_call_fail(call, MPI_ERR_ARG, "partitions is negative (%d)", partitions);
    if (keel_arg_count(call, count, "count") && __builtin_mul_overflow(count, partitions, &total))
        keel_call_fail(call, MPI_ERR_COUNT, "partitions times count is too large");
    return keel_arg_data(call, buf, total, datatype);
}

/* With the task that it belongs to; or NULL and an error. */
static struct pairing *pairing_create(struct keel_call *call, const struct keel_task_ops *ops,
                                      const struct keel_data *data, int partitions, MPI_Request *request)
{
    struct pairing *pairing =
        keel_arg_pointer(call, request, "request") ? keel_call_alloc(call, 1, sizeof *pairing) : NULL;
    if (!pairing)
        return NULL;
    *pairing = (struct pairing){.hello.on_done = on_greeted, .partitions = partitions};
    if (data->layout)
        pairing->packed = keel_call_alloc(call, data->bytes, 1);
    if (ops == &send_ops)
        pairing->pieces = keel_call_alloc(call, (size_t)partitions, sizeof *pairing->pieces);
    pairing->task = keel_call_ok(call) ? keel_transfer_create(call, ops, data, request) : NULL;
    if (!pairing->task) {
        pairing_destroy(pairing);
        return NULL;
    }
    pairing->task->state = pairing;
    return pairing;
}

int keel_mpi_psend_init(const void *buf, int partitions, MPI_Count count, MPI_Datatype datatype, int dest,
                        int tag, MPI_Comm comm, MPI_Info info, MPI_Request *request)
{
    struct keel_call call = keel_call_on_comm("MPI_Psend_init", comm);
    struct keel_data data = arg_partitions(&call, buf, partitions, count, datatype);
    struct keel_route to = keel_arg_dest(&call, dest, tag, "tag");
    keel_arg_info(&call, info);
    struct pairing *pairing = pairing_create(&call, &send_ops, &data, partitions, request);
    if (!pairing)
        return keel_call_end(&call);

    pairing->greeting = (struct greeting){keel_context_mint(), (uint64_t)partitions,
                                          partitions ? data.bytes / (size_t)partitions : 0};
    pairing->task->route = to;
    struct keel_data greeting = keel_data_bytes(&pairing->greeting, sizeof pairing->greeting);
    to.envelope.context += KEEL_LANE_PARTITIONED;
    if (keel_send_at_once(&to, &greeting, KEEL_SEND_STANDARD))
        keel_request_skip(&pairing->hello);
    else
        keel_send_post(&pairing->hello, &to, &greeting, KEEL_SEND_STANDARD);
    return keel_call_end(&call);
}

int keel_mpi_precv_init(void *buf, int partitions, MPI_Count count, MPI_Datatype datatype, int dest, int tag,
                        MPI_Comm comm, MPI_Info info, MPI_Request *request)
{
    struct keel_call call = keel_call_on_comm("MPI_Precv_init", comm);
    struct keel_data data = arg_partitions(&call, buf, partitions, count, datatype);
    struct keel_route from = keel_arg_source(&call, dest, tag, "tag");
    if (dest == MPI_ANY_SOURCE)
        keel_call_fail(&call, MPI_ERR_RANK,
                       "source is MPI_ANY_SOURCE, which a partitioned receive cannot use");
    if (tag == MPI_ANY_TAG)
        keel_call_fail(&call, MPI_ERR_TAG, "tag is MPI_ANY_TAG, which a partitioned receive cannot use");
    keel_arg_info(&call, info);
    struct pairing *pairing = pairing_create(&call, &recv_ops, &data, partitions, request);
    if (pairing) {
        struct keel_data greeting = keel_data_bytes(&pairing->greeting, sizeof pairing->greeting);
        from.envelope.context += KEEL_LANE_PARTITIONED;
        keel_recv_post(&pairing->hello, &from, &greeting);
    }
    return keel_call_end(&call);
}

static bool arg_partition(struct keel_call *call, const struct pairing *pairing, int partition)
{
    if (partition < 0 || partition >= pairing->partitions)
        keel_call_fail(call, MPI_ERR_ARG, "partition is %d, and there are %d", partition,
                       pairing->partitions);
    return keel_call_ok(call);
}

static struct pairing *arg_sending(struct keel_call *call, MPI_Request request)
{
    struct keel_task *task = keel_arg_task(call, request, "request");
    if (task && (task->ops != &send_ops || !task->active))
        keel_call_fail(call, MPI_ERR_REQUEST, "request is not a partitioned send that is active");
    return task && keel_call_ok(call) ? task->state : NULL;
}

static void send_piece(struct keel_call *call, struct pairing *pairing, int partition)
{
    if (!arg_partition(call, pairing, partition))
        return;
    struct piece *piece = &pairing->pieces[partition];
    if (piece->posted) {
        keel_call_fail(call, MPI_ERR_ARG, "partition %d is ready already", partition);
        return;
    }
    piece->posted = true;
    piece->request.on_done = on_piece_done;

    size_t offset;
    struct keel_data data = piece_data(pairing, (size_t)partition, &offset);
    if (pairing->packed)
        keel_data_pack(&pairing->task->data, offset, data.base, data.bytes);
    struct keel_route to = pairing->task->route;
    to.envelope.context = pairing->greeting.context;
    to.envelope.tag = partition;
    if (keel_send_at_once(&to, &data, KEEL_SEND_STANDARD) ||
        keel_send_post(&piece->request, &to, &data, KEEL_SEND_STANDARD) == KEEL_POST_DONE)
        on_piece_done(&piece->request);
}

int keel_mpi_pready(int partition, MPI_Request request)
{
    struct keel_call call = keel_call_begin("MPI_Pready");
    struct pairing *pairing = arg_sending(&call, request);
    if (pairing)
        send_piece(&call, pairing, partition);
    return keel_call_end(&call);
}

int keel_mpi_pready_range(int partition_low, int partition_high, MPI_Request request)
{
    struct keel_call call = keel_call_begin("MPI_Pready_range");
    struct pairing *pairing = arg_sending(&call, request);
    if (pairing && arg_partition(&call, pairing, partition_low) &&
        arg_partition(&call, pairing, partition_high))
        for (int i = partition_low; i <= partition_high; i++)
            send_piece(&call, pairing, i);
    return keel_call_end(&call);
}

int keel_mpi_pready_list(int length, const int *array_of_partitions, MPI_Request request)
{
    struct keel_call call = keel_call_begin("MPI_Pready_list");
    struct pairing *pairing = arg_sending(&call, request);
    if (pairing && keel_arg_count(&call, length, "length") &&
        keel_arg_array(&call, array_of_partitions, length, "array_of_partitions"))
        for (int i = 0; i < length; i++)
            send_piece(&call, pairing, array_of_partitions[i]);
    return keel_call_end(&call);
}

/* The packed bytes of one of the receiver's partitions. */
struct span {
    const struct pairing *pairing;
    size_t begin, end;
};

static bool has_arrived(void *argument)
{
    const struct span *span = argument;
    const struct pairing *pairing = span->pairing;
    if (!pairing->task->active || pairing->task->request.done)
        return true;
    size_t unit = pairing->hello.done ? pairing->greeting.partition_bytes : 0;
    if (unit == 0)
        return false;
    for (size_t i = span->begin / unit; i < pairing->greeting.partitions && i * unit < span->end; i++)
        if (!pairing->pieces[i].request.done)
            return false;
    return true;
}

int keel_mpi_parrived(MPI_Request request, int partition, int *flag)
{
    struct keel_call call = keel_call_begin("MPI_Parrived");
    struct keel_task *task = request == MPI_REQUEST_NULL ? NULL : keel_arg_task(&call, request, "request");
    if (task && task->ops != &recv_ops)
        keel_call_fail(&call, MPI_ERR_REQUEST, "request is not a partitioned receive");
    if (!keel_arg_pointer(&call, flag, "flag"))
        return keel_call_end(&call);

    if (!task) {
        *flag = true;
    } else if (arg_partition(&call, task->state, partition)) {
        const struct pairing *pairing = task->state;
        size_t bytes = task->data.bytes / (size_t)pairing->partitions;
        struct span span = {pairing, (size_t)partition * bytes, ((size_t)partition + 1) * bytes};
        *flag = keel_rank_test(has_arrived, &span);
        if (pairing->starved)
            keel_call_fail(&call, MPI_ERR_NO_MEM, "no memory for the sender's partitions");
    }
    return keel_call_end(&call);
}
