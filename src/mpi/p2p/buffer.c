#include "mpi/p2p/buffer.h"

#include <stdlib.h>

#include "mpi/bodies.h"
#include "mpi/env/model.h"
#include "mpi/p2p/transfer.h"

struct keel_send_buffer {
    char *base; /* may be MPI_BUFFER_AUTOMATIC */
    size_t bytes;
    uint64_t parcels_made;
    struct keel_link parcels; /* in the order of their offsets */
    struct keel_link flushes;
};

/* A message on its way out. Only its data is in the program's buffer, so it needs none of the
 * MPI_BSEND_OVERHEAD; with an automatic buffer, the data follows the parcel. */
struct parcel {
    struct keel_request request;
    struct keel_link link;
    struct keel_send_buffer *buffer;
    uint64_t number;
    size_t offset, bytes;
    char own[];
};

/* Waits for the parcels that were there when it began. */
struct flush {
    struct keel_link link;
    struct keel_task *task;
    uint64_t end;
    size_t left;
};

struct keel_send_buffer *keel_process_buffer;
static size_t parcels_in_flight;

static struct parcel *parcel_of(struct keel_link *link)
{
    return KEEL_CONTAINER_OF(link, struct parcel, link);
}

static void on_sent(struct keel_request *request)
{
    struct parcel *parcel = KEEL_CONTAINER_OF(request, struct parcel, request);
    keel_list_remove(&parcel->link);
    parcels_in_flight--;
    KEEL_LIST_EACH(link, &parcel->buffer->flushes) {
        struct flush *flush = KEEL_CONTAINER_OF(link, struct flush, link);
        if (parcel->number < flush->end && --flush->left == 0) {
            keel_list_remove(link);
            keel_task_complete(flush->task);
            free(flush);
        }
    }
    free(parcel);
}

/* A place for a new parcel. */
struct gap {
    struct keel_send_buffer *buffer;
    size_t bytes, offset;
    struct keel_link *before;
};

static bool fits_before(struct gap *gap, struct keel_link *link)
{
    struct keel_link *head = &gap->buffer->parcels;
    gap->before = link;
    gap->offset =
        link->previous == head ? 0 : parcel_of(link->previous)->offset + parcel_of(link->previous)->bytes;
    return (link == head ? gap->buffer->bytes : parcel_of(link)->offset) - gap->offset >= gap->bytes;
}

/* After the last parcel, or else the first gap that is wide enough. */
static bool find_gap(void *argument)
{
    struct gap *gap = argument;
    if (fits_before(gap, &gap->buffer->parcels))
        return true;
    KEEL_LIST_EACH(link, &gap->buffer->parcels)
        if (fits_before(gap, link))
            return true;
    return false;
}

static void post_parcel(struct keel_call *call, struct keel_send_buffer *buffer, const struct keel_route *to,
                        const struct keel_data *data)
{
    bool automatic = buffer->base == MPI_BUFFER_AUTOMATIC;
    struct gap gap = {.buffer = buffer, .bytes = data->bytes, .before = &buffer->parcels};
    if (!automatic && !find_gap(&gap) && !keel_rank_test(find_gap, &gap)) {
        keel_call_fail(call, MPI_ERR_BUFFER, "the attached buffer, of %zu bytes, has no room for %zu more",
                       buffer->bytes, data->bytes);
        return;
    }
    if (keel_send_at_once(to, data, KEEL_SEND_STANDARD))
        return;

    struct parcel *parcel = malloc(sizeof *parcel + (automatic ? data->bytes : 0));
    if (!parcel) {
        keel_call_fail(call, MPI_ERR_NO_MEM, "no memory to buffer %zu bytes", data->bytes);
        return;
    }
    *parcel = (struct parcel){.request.on_done = on_sent,
                              .buffer = buffer,
                              .number = buffer->parcels_made++,
                              .offset = gap.offset,
                              .bytes = data->bytes};
    keel_list_append(gap.before, &parcel->link);
    parcels_in_flight++;
    struct keel_data copy = keel_data_bytes(automatic ? parcel->own : buffer->base + gap.offset, data->bytes);
    keel_data_pack(data, 0, copy.base, copy.bytes);
    if (keel_send_post(&parcel->request, to, &copy, KEEL_SEND_STANDARD) == KEEL_POST_DONE)
        on_sent(&parcel->request);
}

static void send_buffered(struct keel_call *call, const struct keel_comm *comm, const struct keel_route *to,
                          const struct keel_data *data)
{
    if (!keel_call_ok(call) || to->peer == KEEL_NOBODY)
        return;
    struct keel_send_buffer *buffer = comm->buffer;
    if (!buffer && comm->local->session)
        buffer = comm->local->session->buffer;
    if (!buffer)
        buffer = keel_process_buffer;
    if (buffer)
        post_parcel(call, buffer, to, data);
    else
        keel_call_fail(call, MPI_ERR_BUFFER, "no buffer is attached; call MPI_Buffer_attach first");
}

int keel_mpi_bsend(const void *buf, MPI_Count count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm)
{
    struct keel_call call = keel_call_on_comm("MPI_Bsend", comm);
    struct keel_data data = keel_arg_data(&call, buf, count, datatype);
    struct keel_route to = keel_arg_dest(&call, dest, tag, "tag");
    send_buffered(&call, call.comm, &to, &data);
    return keel_call_end(&call);
}

int keel_mpi_ibsend(const void *buf, MPI_Count count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm,
                    MPI_Request *request)
{
    struct keel_call call = keel_call_on_comm("MPI_Ibsend", comm);
    struct keel_data data = keel_arg_data(&call, buf, count, datatype);
    struct keel_route to = keel_arg_dest(&call, dest, tag, "tag");
    if (keel_arg_pointer(&call, request, "request")) {
        send_buffered(&call, call.comm, &to, &data);
        *request = keel_call_ok(&call) ? KEEL_REQUEST_DONE : MPI_REQUEST_NULL;
    }
    return keel_call_end(&call);
}

static void start(struct keel_call *call, struct keel_task *task)
{
    send_buffered(call, (struct keel_comm *)task->subject, &task->route, &task->data);
    keel_request_skip(&task->request);
}

int keel_mpi_bsend_init(const void *buf, MPI_Count count, MPI_Datatype datatype, int dest, int tag,
                        MPI_Comm comm, MPI_Request *request)
{
    static const struct keel_task_ops ops = {
        .start = start, .cancel = keel_transfer_cancel, .destroy = keel_transfer_destroy};
    struct keel_call call = keel_call_on_comm("MPI_Bsend_init", comm);
    struct keel_data data = keel_arg_data(&call, buf, count, datatype);
    struct keel_route to = keel_arg_dest(&call, dest, tag, "tag");
    keel_transfer_prepare(&call, &ops, &data, &to, request);
    return keel_call_end(&call);
}

static bool is_empty(void *buffer)
{
    return keel_list_empty(&((struct keel_send_buffer *)buffer)->parcels);
}

void keel_buffer_detach(struct keel_send_buffer **place)
{
    struct keel_send_buffer *buffer = *place;
    *place = NULL;
    if (buffer)
        keel_rank_wait(is_empty, buffer);
    free(buffer);
}

static bool all_empty(void *unused)
{
    (void)unused;
    return parcels_in_flight == 0;
}

void keel_buffers_drain(void)
{
    keel_rank_wait(all_empty, NULL);
}

/* Where the buffer of a call's communicator or session is attached, or else the process's. */
static struct keel_send_buffer **place_of(const struct keel_call *call)
{
    if (call->comm)
        return &call->comm->buffer;
    return call->subject ? &keel_call_session(call)->buffer : &keel_process_buffer;
}

static int attach(struct keel_call call, void *base, MPI_Count size)
{
    bool automatic = base == MPI_BUFFER_AUTOMATIC;
    if (!automatic && size < 0)
        keel_call_fail(&call, MPI_ERR_ARG, "size is negative (%lld)", (long long)size);
    else if (!base && size > 0)
        keel_call_fail(&call, MPI_ERR_BUFFER, "buffer is a null pointer");
    else if (*place_of(&call))
        keel_call_fail(&call, MPI_ERR_BUFFER, "a buffer is attached already");

    struct keel_send_buffer *buffer = keel_call_ok(&call) ? keel_call_alloc(&call, 1, sizeof *buffer) : NULL;
    if (buffer) {
        *buffer = (struct keel_send_buffer){.base = base, .bytes = automatic ? 0 : (size_t)size};
        keel_list_init(&buffer->parcels);
        keel_list_init(&buffer->flushes);
        *place_of(&call) = buffer;
    }
    return keel_call_end(&call);
}

static int detach(struct keel_call call, void *buffer_addr, MPI_Count *size)
{
    if (keel_arg_pointer(&call, buffer_addr, "buffer_addr") && keel_arg_pointer(&call, size, "size")) {
        const struct keel_send_buffer *buffer = *place_of(&call);
        *(void **)buffer_addr = buffer ? buffer->base : NULL;
        *size = buffer ? (MPI_Count)buffer->bytes : 0;
        keel_buffer_detach(place_of(&call));
    }
    return keel_call_end(&call);
}

/* NULL if there is nothing to wait for, or on an error. */
static struct keel_task *begin_flush(struct keel_call *call)
{
    static const struct keel_task_ops ops = {0};
    struct keel_send_buffer *buffer = *place_of(call);
    if (!keel_call_ok(call) || !buffer || is_empty(buffer))
        return NULL;
    struct flush *flush = keel_call_alloc(call, 1, sizeof *flush);
    struct keel_task *task = flush ? keel_task_create(call, &ops) : NULL;
    if (!task) {
        free(flush);
        return NULL;
    }
    *flush = (struct flush){.task = task, .end = buffer->parcels_made};
    KEEL_LIST_EACH(link, &buffer->parcels)
        flush->left++;
    keel_list_append(&buffer->flushes, &flush->link);
    return task;
}

static int flush_and_wait(struct keel_call call)
{
    struct keel_task *task = begin_flush(&call);
    if (task) {
        keel_rank_wait_request(&task->request);
        keel_task_abandon(task);
    }
    return keel_call_end(&call);
}

static int flush_later(struct keel_call call, MPI_Request *request)
{
    if (keel_arg_pointer(&call, request, "request")) {
        struct keel_task *task = begin_flush(&call);
        *request = task ? keel_task_handle(task) : KEEL_REQUEST_DONE;
    }
    return keel_call_end(&call);
}

int keel_mpi_buffer_attach(void *buffer, MPI_Count size)
{
    return attach(keel_call_begin("MPI_Buffer_attach"), buffer, size);
}

int keel_mpi_buffer_detach(void *buffer_addr, MPI_Count *size)
{
    return detach(keel_call_begin("MPI_Buffer_detach"), buffer_addr, size);
}

int keel_mpi_buffer_flush(void)
{
    return flush_and_wait(keel_call_begin("MPI_Buffer_flush"));
}

int keel_mpi_buffer_iflush(MPI_Request *request)
{
    return flush_later(keel_call_begin("MPI_Buffer_iflush"), request);
}

int keel_mpi_comm_attach_buffer(MPI_Comm comm, void *buffer, MPI_Count size)
{
    return attach(keel_call_on_comm("MPI_Comm_attach_buffer", comm), buffer, size);
}

int keel_mpi_comm_detach_buffer(MPI_Comm comm, void *buffer_addr, MPI_Count *size)
{
    return detach(keel_call_on_comm("MPI_Comm_detach_buffer", comm), buffer_addr, size);
}

int keel_mpi_comm_flush_buffer(MPI_Comm comm)
{
    return flush_and_wait(keel_call_on_comm("MPI_Comm_flush_buffer", comm));
}

int keel_mpi_comm_iflush_buffer(MPI_Comm comm, MPI_Request *request)
{
    return flush_later(keel_call_on_comm("MPI_Comm_iflush_buffer", comm), request);
}

int keel_mpi_session_attach_buffer(MPI_Session session, void *buffer, MPI_Count size)
{
    return attach(keel_call_on_session("MPI_Session_attach_buffer", session), buffer, size);
}

int keel_mpi_session_detach_buffer(MPI_Session session, void *buffer_addr, MPI_Count *size)
{
    return detach(keel_call_on_session("MPI_Session_detach_buffer", session), buffer_addr, size);
}

int keel_mpi_session_flush_buffer(MPI_Session session)
{
    return flush_and_wait(keel_call_on_session("MPI_Session_flush_buffer", session));
}

int keel_mpi_session_iflush_buffer(MPI_Session session, MPI_Request *request)
{
    return flush_later(keel_call_on_session("MPI_Session_iflush_buffer", session), request);
}
