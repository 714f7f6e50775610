/* Collectives between the neighbours of a topology. */
#include "mpi/bodies.h"
#include "mpi/collective/order.h"
#include "mpi/topology/topology.h"

enum sending { SAME_TO_ALL, BLOCK_FOR_EACH };

/* Without neighbours on a side, its buffer is not looked at. */
static int exchange(const struct keel_form *form, MPI_Comm comm, const struct keel_buffer *send,
                    const struct keel_buffer *recv, enum sending sending)
{
    struct keel_order order;
    keel_order_begin(&order, form, comm, KEEL_NEIGHBOUR_EXCHANGE);
    const struct keel_topology *topology = keel_arg_topology(&order.call, MPI_UNDEFINED);
    if (!topology)
        return keel_order_end(&order);
    const struct keel_neighbours *neighbours = &topology->neighbours;
    order.collective.neighbours = neighbours;
    if (neighbours->destinations && sending == SAME_TO_ALL)
        keel_order_block(&order, KEEL_SEND_SIDE, send);
    else if (neighbours->destinations)
        keel_order_blocks(&order, KEEL_SEND_SIDE, send, neighbours->destinations);
    if (neighbours->sources)
        keel_order_blocks(&order, KEEL_RECV_SIDE, recv, neighbours->sources);
    return keel_order_end(&order);
}

int keel_mpi_neighbor_allgather(const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype,
                                void *recvbuf, MPI_Count recvcount, MPI_Datatype recvtype, MPI_Comm comm)
{
    return exchange(KEEL_BLOCKING("MPI_Neighbor_allgather"), comm, KEEL_EVEN(sendbuf, sendcount, sendtype),
                    KEEL_EVEN(recvbuf, recvcount, recvtype), SAME_TO_ALL);
}

int keel_mpi_ineighbor_allgather(const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype,
                                 void *recvbuf, MPI_Count recvcount, MPI_Datatype recvtype, MPI_Comm comm,
                                 MPI_Request *request)
{
    return exchange(KEEL_IMMEDIATE("MPI_Ineighbor_allgather", request), comm,
                    KEEL_EVEN(sendbuf, sendcount, sendtype), KEEL_EVEN(recvbuf, recvcount, recvtype),
                    SAME_TO_ALL);
}

int keel_mpi_neighbor_allgather_init(const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype,
                                     void *recvbuf, MPI_Count recvcount, MPI_Datatype recvtype, MPI_Comm comm,
                                     MPI_Info info, MPI_Request *request)
{
    return exchange(KEEL_PERSISTENT("MPI_Neighbor_allgather_init", info, request), comm,
                    KEEL_EVEN(sendbuf, sendcount, sendtype), KEEL_EVEN(recvbuf, recvcount, recvtype),
                    SAME_TO_ALL);
}

int keel_mpi_neighbor_allgatherv(const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype,
                                 void *recvbuf, struct keel_numbers recvcounts, struct keel_numbers displs,
                                 MPI_Datatype recvtype, MPI_Comm comm)
{
    return exchange(KEEL_BLOCKING("MPI_Neighbor_allgatherv"), comm, KEEL_EVEN(sendbuf, sendcount, sendtype),
                    KEEL_VARIED(recvbuf, recvcounts, displs, recvtype), SAME_TO_ALL);
}

int keel_mpi_ineighbor_allgatherv(const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype,
                                  void *recvbuf, struct keel_numbers recvcounts, struct keel_numbers displs,
                                  MPI_Datatype recvtype, MPI_Comm comm, MPI_Request *request)
{
    return exchange(KEEL_IMMEDIATE("MPI_Ineighbor_allgatherv", request), comm,
                    KEEL_EVEN(sendbuf, sendcount, sendtype),
                    KEEL_VARIED(recvbuf, recvcounts, displs, recvtype), SAME_TO_ALL);
}

int keel_mpi_neighbor_allgatherv_init(const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype,
                                      void *recvbuf, struct keel_numbers recvcounts,
                                      struct keel_numbers displs, MPI_Datatype recvtype, MPI_Comm comm,
                                      MPI_Info info, MPI_Request *request)
{
    return exchange(KEEL_PERSISTENT("MPI_Neighbor_allgatherv_init", info, request), comm,
                    KEEL_EVEN(sendbuf, sendcount, sendtype),
                    KEEL_VARIED(recvbuf, recvcounts, displs, recvtype), SAME_TO_ALL);
}

int keel_mpi_neighbor_alltoall(const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void *recvbuf,
                               MPI_Count recvcount, MPI_Datatype recvtype, MPI_Comm comm)
{
    return exchange(KEEL_BLOCKING("MPI_Neighbor_alltoall"), comm, KEEL_EVEN(sendbuf, sendcount, sendtype),
                    KEEL_EVEN(recvbuf, recvcount, recvtype), BLOCK_FOR_EACH);
}

int keel_mpi_ineighbor_alltoall(const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype,
                                void *recvbuf, MPI_Count recvcount, MPI_Datatype recvtype, MPI_Comm comm,
                                MPI_Request *request)
{
    return exchange(KEEL_IMMEDIATE("MPI_Ineighbor_alltoall", request), comm,
                    KEEL_EVEN(sendbuf, sendcount, sendtype), KEEL_EVEN(recvbuf, recvcount, recvtype),
                    BLOCK_FOR_EACH);
}

int keel_mpi_neighbor_alltoall_init(const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype,
                                    void *recvbuf, MPI_Count recvcount, MPI_Datatype recvtype, MPI_Comm comm,
                                    MPI_Info info, MPI_Request *request)
{
    return exchange(KEEL_PERSISTENT("MPI_Neighbor_alltoall_init", info, request), comm,
                    KEEL_EVEN(sendbuf, sendcount, sendtype), KEEL_EVEN(recvbuf, recvcount, recvtype),
                    BLOCK_FOR_EACH);
}

int keel_mpi_neighbor_alltoallv(const void *sendbuf, struct keel_numbers sendcounts,
                                struct keel_numbers sdispls, MPI_Datatype sendtype, void *recvbuf,
                                struct keel_numbers recvcounts, struct keel_numbers rdispls,
                                MPI_Datatype recvtype, MPI_Comm comm)
{
    return exchange(KEEL_BLOCKING("MPI_Neighbor_alltoallv"), comm,
                    KEEL_VARIED(sendbuf, sendcounts, sdispls, sendtype),
                    KEEL_VARIED(recvbuf, recvcounts, rdispls, recvtype), BLOCK_FOR_EACH);
}

int keel_mpi_ineighbor_alltoallv(const void *sendbuf, struct keel_numbers sendcounts,
                                 struct keel_numbers sdispls, MPI_Datatype sendtype, void *recvbuf,
                                 struct keel_numbers recvcounts, struct keel_numbers rdispls,
                                 MPI_Datatype recvtype, MPI_Comm comm, MPI_Request *request)
{
    return exchange(KEEL_IMMEDIATE("MPI_Ineighbor_alltoallv", request), comm,
                    KEEL_VARIED(sendbuf, sendcounts, sdispls, sendtype),
                    KEEL_VARIED(recvbuf, recvcounts, rdispls, recvtype), BLOCK_FOR_EACH);
}

int keel_mpi_neighbor_alltoallv_init(const void *sendbuf, struct keel_numbers sendcounts,
                                     struct keel_numbers sdispls, MPI_Datatype sendtype, void *recvbuf,
                                     struct keel_numbers recvcounts, struct keel_numbers rdispls,
                                     MPI_Datatype recvtype, MPI_Comm comm, MPI_Info info,
                                     MPI_Request *request)
{
    return exchange(KEEL_PERSISTENT("MPI_Neighbor_alltoallv_init", info, request), comm,
                    KEEL_VARIED(sendbuf, sendcounts, sdispls, sendtype),
                    KEEL_VARIED(recvbuf, recvcounts, rdispls, recvtype), BLOCK_FOR_EACH);
}

int keel_mpi_neighbor_alltoallw(const void *sendbuf, struct keel_numbers sendcounts, const MPI_Aint *sdispls,
                                const MPI_Datatype *sendtypes, void *recvbuf, struct keel_numbers recvcounts,
                                const MPI_Aint *rdispls, const MPI_Datatype *recvtypes, MPI_Comm comm)
{
    return exchange(KEEL_BLOCKING("MPI_Neighbor_alltoallw"), comm,
                    KEEL_TYPED(sendbuf, sendcounts, KEEL_NUMBERS(sdispls), sendtypes),
                    KEEL_TYPED(recvbuf, recvcounts, KEEL_NUMBERS(rdispls), recvtypes), BLOCK_FOR_EACH);
}

int keel_mpi_ineighbor_alltoallw(const void *sendbuf, struct keel_numbers sendcounts, const MPI_Aint *sdispls,
                                 const MPI_Datatype *sendtypes, void *recvbuf, struct keel_numbers recvcounts,
                                 const MPI_Aint *rdispls, const MPI_Datatype *recvtypes, MPI_Comm comm,
                                 MPI_Request *request)
{
    return exchange(KEEL_IMMEDIATE("MPI_Ineighbor_alltoallw", request), comm,
                    KEEL_TYPED(sendbuf, sendcounts, KEEL_NUMBERS(sdispls), sendtypes),
                    KEEL_TYPED(recvbuf, recvcounts, KEEL_NUMBERS(rdispls), recvtypes), BLOCK_FOR_EACH);
}

int keel_mpi_neighbor_alltoallw_init(const void *sendbuf, struct keel_numbers sendcounts,
                                     const MPI_Aint *sdispls, const MPI_Datatype *sendtypes, void *recvbuf,
                                     struct keel_numbers recvcounts, const MPI_Aint *rdispls,
                                     const MPI_Datatype *recvtypes, MPI_Comm comm, MPI_Info info,
                                     MPI_Request *request)
{
    return exchange(KEEL_PERSISTENT("MPI_Neighbor_alltoallw_init", info, request), comm,
                    KEEL_TYPED(sendbuf, sendcounts, KEEL_NUMBERS(sdispls), sendtypes),
                    KEEL_TYPED(recvbuf, recvcounts, KEEL_NUMBERS(rdispls), recvtypes), BLOCK_FOR_EACH);
}
