/* What all kinds of topology share. */
#include "mpi/topology/topology.h"

#include "mpi/bodies.h"

struct keel_topology *keel_topology_create(struct keel_call *call, int kind, size_t numbers)
{
    struct keel_topology *topology = keel_call_alloc(call, 1, sizeof *topology + numbers * sizeof(int));
    if (topology) {
        topology->references = 1;
        topology->kind = kind;
    }
    return topology;
}

void keel_topology_give(struct keel_call *call, struct keel_comm *comm, struct keel_topology *topology,
                        MPI_Comm *handle)
{
    if (comm)
        comm->topology = topology;
    else
        keel_topology_release(topology);
    if (keel_call_ok(call))
        *handle = keel_comm_handle(comm);
    else if (comm)
        keel_object_free(&comm->subject.object);
}

bool keel_arg_new_comm(struct keel_call *call, MPI_Comm *handle, const char *argument)
{
    if (handle)
        *handle = MPI_COMM_NULL;
    return keel_arg_pointer(call, handle, argument);
}

struct keel_comm *keel_comm_of_first(struct keel_call *call, int size)
{
    struct keel_comm *parent = call->comm;
    if (size == parent->size)
        return keel_comm_clone(call, parent);
    return keel_comm_divide(call, parent, parent->rank < size ? 0 : MPI_UNDEFINED, 0);
}

const struct keel_topology *keel_arg_topology(struct keel_call *call, int kind)
{
    if (!keel_call_ok(call))
        return NULL;
    const struct keel_topology *topology = call->comm->topology;
    if (topology && (kind == MPI_UNDEFINED || kind == topology->kind))
        return topology;
    keel_call_fail(call, MPI_ERR_TOPOLOGY, "comm has no %stopology",
                   kind == MPI_CART         ? "Cartesian "
                   : kind == MPI_GRAPH      ? "graph "
                   : kind == MPI_DIST_GRAPH ? "distributed graph "
                                            : "");
    return NULL;
}

bool keel_arg_not_negative(struct keel_call *call, int value, const char *argument)
{
    if (value < 0)
        keel_call_fail(call, MPI_ERR_ARG, "%s is negative (%d)", argument, value);
    return keel_call_ok(call);
}

bool keel_arg_member(struct keel_call *call, int rank, const char *argument)
{
    if (keel_call_ok(call) && (rank < 0 || rank >= call->comm->size))
        keel_call_fail(call, MPI_ERR_RANK, "%s is %d, but the communicator's ranks are 0 to %d", argument,
                       rank, call->comm->size - 1);
    return keel_call_ok(call);
}

void keel_give_numbers(struct keel_call *call, int *to, int room, const int *from, int count,
                       const char *argument)
{
    int given = room < count ? room : count;
    if (given > 0 && keel_arg_pointer(call, to, argument))
        memcpy(to, from, (size_t)given * sizeof *to);
}

int keel_mpi_topo_test(MPI_Comm comm, int *status)
{
    struct keel_call call = keel_query_on_comm("MPI_Topo_test", comm);
    if (call.comm && keel_arg_pointer(&call, status, "status"))
        *status = call.comm->topology ? call.comm->topology->kind : MPI_UNDEFINED;
    return keel_call_end(&call);
}
