/* Probes, and the receives of messages that a probe has matched. */
#include <stdlib.h>

#include "mpi/bodies.h"
#include "mpi/env/witness.h"
#include "mpi/p2p/transfer.h"

struct search {
    struct keel_envelope pattern;
    struct keel_message *found;
};

/* What an MPI_Message names. */
struct match {
    struct keel_message *message;
    struct keel_comm *comm; /* a reference */
    uint32_t handle;
};

static bool has_arrived(void *argument)
{
    struct search *search = argument;
    search->found = keel_engine_probe(keel_self.engine, search->pattern);
    return search->found != NULL;
}

bool keel_probe_explain(struct keel_grievance *grievance, keel_ready_fn *ready, void *argument)
{
    if (ready == has_arrived)
        keel_grievance_add_pattern(grievance, ((const struct search *)argument)->pattern);
    return ready == has_arrived;
}

static void claim(struct keel_call *call, struct keel_message *message, MPI_Message *handle)
{
    struct match *match = keel_call_alloc(call, 1, sizeof *match);
    uint32_t bits = match ? keel_call_add_handle(call, KEEL_KIND_MESSAGE, match) : 0;
    if (!bits) {
        free(match);
        return;
    }
    *match = (struct match){message, call->comm, bits};
    keel_comm_retain(call->comm);
    keel_engine_claim(keel_self.engine, message);
    *handle = KEEL_HANDLE(MPI_Message, bits);
}

/* It waits if `flag` is NULL, and claims the message if `handle` is not. */
static int probe_and_end(struct keel_call *call, int source, int tag, int *flag, MPI_Message *handle,
                         MPI_Status *status)
{
    struct keel_route from = keel_arg_source(call, source, tag, "tag");
    if (!keel_arg_status_out(call, status))
        return keel_call_end(call);
    if (from.peer == KEEL_NOBODY) {
        keel_status_fill(status, MPI_PROC_NULL, MPI_ANY_TAG, 0);
        if (flag)
            *flag = true;
        if (handle)
            *handle = MPI_MESSAGE_NO_PROC;
        return keel_call_end(call);
    }

    struct search search = {.pattern = from.envelope};
    struct keel_comm *comm = call->comm;
    keel_comm_retain(comm);
    if (flag)
        *flag = keel_rank_test(has_arrived, &search);
    else
        keel_rank_wait(has_arrived, &search);
    if (!flag || *flag) {
        keel_status_fill(status, search.found->envelope.source, search.found->envelope.tag,
                         search.found->bytes);
        if (handle)
            claim(call, search.found, handle);
    } else if (handle) {
        *handle = MPI_MESSAGE_NULL;
    }
    if (!keel_call_ok(call))
        keel_call_blame(call, &comm->subject);
    keel_comm_release(comm);
    return keel_call_end(call);
}

int keel_mpi_probe(int source, int tag, MPI_Comm comm, MPI_Status *status)
{
    struct keel_call call = keel_call_on_comm("MPI_Probe", comm);
    return probe_and_end(&call, source, tag, NULL, NULL, status);
}

int keel_mpi_iprobe(int source, int tag, MPI_Comm comm, int *flag, MPI_Status *status)
{
    struct keel_call call = keel_call_on_comm("MPI_Iprobe", comm);
    keel_arg_pointer(&call, flag, "flag");
    return probe_and_end(&call, source, tag, flag, NULL, status);
}

int keel_mpi_mprobe(int source, int tag, MPI_Comm comm, MPI_Message *message, MPI_Status *status)
{
    struct keel_call call = keel_call_on_comm("MPI_Mprobe", comm);
    keel_arg_pointer(&call, message, "message");
    return probe_and_end(&call, source, tag, NULL, message, status);
}

int keel_mpi_improbe(int source, int tag, MPI_Comm comm, int *flag, MPI_Message *message, MPI_Status *status)
{
    struct keel_call call = keel_call_on_comm("MPI_Improbe", comm);
    keel_arg_pointer(&call, flag, "flag");
    keel_arg_pointer(&call, message, "message");
    return probe_and_end(&call, source, tag, flag, message, status);
}

/* NULL for MPI_MESSAGE_NO_PROC. Otherwise the call is from now on one on the message's communicator. */
static struct match *arg_match(struct keel_call *call, const MPI_Message *handle)
{
    if (!keel_arg_pointer(call, handle, "message") || *handle == MPI_MESSAGE_NO_PROC)
        return NULL;
    struct match *match = keel_arg_object(call, KEEL_KIND_MESSAGE, KEEL_BITS(*handle), "message");
    if (match) {
        call->comm = match->comm;
        call->subject = &match->comm->subject;
    }
    return match;
}

static void post_matched(struct keel_request *request, struct match *match, const struct keel_data *data,
                         MPI_Message *handle)
{
    *handle = MPI_MESSAGE_NULL;
    if (match) {
        keel_handle_remove(match->handle);
        keel_engine_recv_claimed(keel_self.engine, request, match->message, data);
    } else {
        keel_request_skip(request);
    }
}

static void match_destroy(struct match *match)
{
    if (match)
        keel_comm_release(match->comm);
    free(match);
}

int keel_mpi_mrecv(void *buf, MPI_Count count, MPI_Datatype datatype, MPI_Message *message,
                   MPI_Status *status)
{
    struct keel_call call = keel_call_begin("MPI_Mrecv");
    struct match *match = arg_match(&call, message);
    struct keel_data data = keel_arg_data(&call, buf, count, datatype);
    if (!keel_arg_status_out(&call, status))
        return keel_call_end(&call);

    struct keel_request request = {0};
    post_matched(&request, match, &data, message);
    if (match)
        keel_recv_finish(&call, &request, &data, status);
    else
        keel_recv_report(&call, &request, status);
    match_destroy(match);
    return keel_call_end(&call);
}

int keel_mpi_imrecv(void *buf, MPI_Count count, MPI_Datatype datatype, MPI_Message *message,
                    MPI_Request *request)
{
    struct keel_call call = keel_call_begin("MPI_Imrecv");
    struct match *match = arg_match(&call, message);
    struct keel_data data = keel_arg_data(&call, buf, count, datatype);
    if (!keel_arg_pointer(&call, request, "request"))
        return keel_call_end(&call);

    struct keel_task *task = keel_transfer_create(&call, &keel_recv_ops, &data, request);
    if (task) {
        post_matched(&task->request, match, &data, message);
        match_destroy(match);
    }
    return keel_call_end(&call);
}
