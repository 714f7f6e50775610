/* Alltoall. */
#include "mpi/bodies.h"
#include "mpi/collective/order.h"

static int alltoall(const struct keel_form *form, MPI_Comm comm, const struct keel_buffer *send,
                    const struct keel_buffer *recv)
{
    struct keel_order order;
    if (!keel_order_begin(&order, form, comm, KEEL_ALLTOALL))
        return keel_order_end(&order);
    const struct keel_comm *on = order.call.comm;
    if (recv->shape != KEEL_BUFFER_EVEN)
        order.collective.flags |= KEEL_IRREGULAR;
    keel_order_blocks(&order, KEEL_RECV_SIDE, recv, on->partners.size);
    if (keel_order_in_place(&order, send->address))
        return keel_order_end(&order);
    keel_order_blocks(&order, KEEL_SEND_SIDE, send, on->partners.size);
    /* Programs do exchange between parts of one array, with tables that give their own block one place. */
    if (!on->remote && send->counts.values == recv->counts.values && keel_call_ok(&order.call))
        keel_order_check_apart(&order, keel_block(&order.collective.send, on->rank),
                               keel_block(&order.collective.recv, on->rank));
    return keel_order_end(&order);
}

int keel_mpi_alltoall(const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void *recvbuf,
                      MPI_Count recvcount, MPI_Datatype recvtype, MPI_Comm comm)
{
    return alltoall(KEEL_BLOCKING("MPI_Alltoall"), comm, KEEL_EVEN(sendbuf, sendcount, sendtype),
                    KEEL_EVEN(recvbuf, recvcount, recvtype));
}

int keel_mpi_ialltoall(const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void *recvbuf,
                       MPI_Count recvcount, MPI_Datatype recvtype, MPI_Comm comm, MPI_Request *request)
{
    return alltoall(KEEL_IMMEDIATE("MPI_Ialltoall", request), comm, KEEL_EVEN(sendbuf, sendcount, sendtype),
                    KEEL_EVEN(recvbuf, recvcount, recvtype));
}

int keel_mpi_alltoall_init(const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void *recvbuf,
                           MPI_Count recvcount, MPI_Datatype recvtype, MPI_Comm comm, MPI_Info info,
                           MPI_Request *request)
{
    return alltoall(KEEL_PERSISTENT("MPI_Alltoall_init", info, request), comm,
                    KEEL_EVEN(sendbuf, sendcount, sendtype), KEEL_EVEN(recvbuf, recvcount, recvtype));
}

int keel_mpi_alltoallv(const void *sendbuf, struct keel_numbers sendcounts, struct keel_numbers sdispls,
                       MPI_Datatype sendtype, void *recvbuf, struct keel_numbers recvcounts,
                       struct keel_numbers rdispls, MPI_Datatype recvtype, MPI_Comm comm)
{
    return alltoall(KEEL_BLOCKING("MPI_Alltoallv"), comm, KEEL_VARIED(sendbuf, sendcounts, sdispls, sendtype),
                    KEEL_VARIED(recvbuf, recvcounts, rdispls, recvtype));
}

int keel_mpi_ialltoallv(const void *sendbuf, struct keel_numbers sendcounts, struct keel_numbers sdispls,
                        MPI_Datatype sendtype, void *recvbuf, struct keel_numbers recvcounts,
                        struct keel_numbers rdispls, MPI_Datatype recvtype, MPI_Comm comm,
                        MPI_Request *request)
{
    return alltoall(KEEL_IMMEDIATE("MPI_Ialltoallv", request), comm,
                    KEEL_VARIED(sendbuf, sendcounts, sdispls, sendtype),
                    KEEL_VARIED(recvbuf, recvcounts, rdispls, recvtype));
}

int keel_mpi_alltoallv_init(const void *sendbuf, struct keel_numbers sendcounts, struct keel_numbers sdispls,
                            MPI_Datatype sendtype, void *recvbuf, struct keel_numbers recvcounts,
                            struct keel_numbers rdispls, MPI_Datatype recvtype, MPI_Comm comm, MPI_Info info,
                            MPI_Request *request)
{
    return alltoall(KEEL_PERSISTENT("MPI_Alltoallv_init", info, request), comm,
                    KEEL_VARIED(sendbuf, sendcounts, sdispls, sendtype),
                    KEEL_VARIED(recvbuf, recvcounts, rdispls, recvtype));
}

int keel_mpi_alltoallw(const void *sendbuf, struct keel_numbers sendcounts, struct keel_numbers sdispls,
                       const MPI_Datatype *sendtypes, void *recvbuf, struct keel_numbers recvcounts,
                       struct keel_numbers rdispls, const MPI_Datatype *recvtypes, MPI_Comm comm)
{
    return alltoall(KEEL_BLOCKING("MPI_Alltoallw"), comm, KEEL_TYPED(sendbuf, sendcounts, sdispls, sendtypes),
                    KEEL_TYPED(recvbuf, recvcounts, rdispls, recvtypes));
}

int keel_mpi_ialltoallw(const void *sendbuf, struct keel_numbers sendcounts, struct keel_numbers sdispls,
                        const MPI_Datatype *sendtypes, void *recvbuf, struct keel_numbers recvcounts,
                        struct keel_numbers rdispls, const MPI_Datatype *recvtypes, MPI_Comm comm,
                        MPI_Request *request)
{
    return alltoall(KEEL_IMMEDIATE("MPI_Ialltoallw", request), comm,
                    KEEL_TYPED(sendbuf, sendcounts, sdispls, sendtypes),
                    KEEL_TYPED(recvbuf, recvcounts, rdispls, recvtypes));
}

int keel_mpi_alltoallw_init(const void *sendbuf, struct keel_numbers sendcounts, struct keel_numbers sdispls,
                            const MPI_Datatype *sendtypes, void *recvbuf, struct keel_numbers recvcounts,
                            struct keel_numbers rdispls, const MPI_Datatype *recvtypes, MPI_Comm comm,
                            MPI_Info info, MPI_Request *request)
{
    return alltoall(KEEL_PERSISTENT("MPI_Alltoallw_init", info, request), comm,
                    KEEL_TYPED(sendbuf, sendcounts, sdispls, sendtypes),
                    KEEL_TYPED(recvbuf, recvcounts, rdispls, recvtypes));
}
