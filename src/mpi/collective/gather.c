/* Gather, scatter and allgather. */
#include "mpi/bodies.h"
#include "mpi/collective/order.h"

/* `single` is this rank's own block. On the `many_side`, `many` has a block for each partner. */
static void describe(struct keel_order *order, struct keel_role role, const struct keel_buffer *single,
                     const struct keel_buffer *many, enum keel_side many_side)
{
    struct keel_collective *collective = &order->collective;
    const struct keel_comm *comm = order->call.comm;
    if (many->shape != KEEL_BUFFER_EVEN)
        collective->flags |= KEEL_IRREGULAR;
    if (role.is_root)
        keel_order_blocks(order, many_side, many, comm->partners.size);
    if (!role.is_served || (role.is_root && keel_order_in_place(order, single->address)))
        return;
    keel_order_block(order, many_side == KEEL_RECV_SIDE ? KEEL_SEND_SIDE : KEEL_RECV_SIDE, single);
    if (role.is_root && !comm->remote && keel_call_ok(&order->call))
        keel_order_check_apart(order, keel_block(&collective->send, comm->rank),
                               keel_block(&collective->recv, comm->rank));
}

static int gather(const struct keel_form *form, MPI_Comm comm, const struct keel_buffer *send,
                  const struct keel_buffer *recv, int root)
{
    struct keel_order order;
    keel_order_begin(&order, form, comm, KEEL_GATHER);
    describe(&order, keel_order_root(&order, root), send, recv, KEEL_RECV_SIDE);
    return keel_order_end(&order);
}

static int scatter(const struct keel_form *form, MPI_Comm comm, const struct keel_buffer *send,
                   const struct keel_buffer *recv, int root)
{
    struct keel_order order;
    keel_order_begin(&order, form, comm, KEEL_SCATTER);
    describe(&order, keel_order_root(&order, root), recv, send, KEEL_SEND_SIDE);
    return keel_order_end(&order);
}

static int allgather(const struct keel_form *form, MPI_Comm comm, const struct keel_buffer *send,
                     const struct keel_buffer *recv)
{
    struct keel_order order;
    if (keel_order_begin(&order, form, comm, KEEL_ALLGATHER))
        describe(&order, (struct keel_role){.is_root = true, .is_served = true}, send, recv, KEEL_RECV_SIDE);
    return keel_order_end(&order);
}

int keel_mpi_gather(const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void *recvbuf,
                    MPI_Count recvcount, MPI_Datatype recvtype, int root, MPI_Comm comm)
{
    return gather(KEEL_BLOCKING("MPI_Gather"), comm, KEEL_EVEN(sendbuf, sendcount, sendtype),
                  KEEL_EVEN(recvbuf, recvcount, recvtype), root);
}

int keel_mpi_igather(const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void *recvbuf,
                     MPI_Count recvcount, MPI_Datatype recvtype, int root, MPI_Comm comm,
                     MPI_Request *request)
{
    return gather(KEEL_IMMEDIATE("MPI_Igather", request), comm, KEEL_EVEN(sendbuf, sendcount, sendtype),
                  KEEL_EVEN(recvbuf, recvcount, recvtype), root);
}

int keel_mpi_gather_init(const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void *recvbuf,
                         MPI_Count recvcount, MPI_Datatype recvtype, int root, MPI_Comm comm, MPI_Info info,
                         MPI_Request *request)
{
    return gather(KEEL_PERSISTENT("MPI_Gather_init", info, request), comm,
                  KEEL_EVEN(sendbuf, sendcount, sendtype), KEEL_EVEN(recvbuf, recvcount, recvtype), root);
}

int keel_mpi_gatherv(const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void *recvbuf,
                     struct keel_numbers recvcounts, struct keel_numbers displs, MPI_Datatype recvtype,
                     int root, MPI_Comm comm)
{
    return gather(KEEL_BLOCKING("MPI_Gatherv"), comm, KEEL_EVEN(sendbuf, sendcount, sendtype),
                  KEEL_VARIED(recvbuf, recvcounts, displs, recvtype), root);
}

int keel_mpi_igatherv(const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void *recvbuf,
                      struct keel_numbers recvcounts, struct keel_numbers displs, MPI_Datatype recvtype,
                      int root, MPI_Comm comm, MPI_Request *request)
{
    return gather(KEEL_IMMEDIATE("MPI_Igatherv", request), comm, KEEL_EVEN(sendbuf, sendcount, sendtype),
                  KEEL_VARIED(recvbuf, recvcounts, displs, recvtype), root);
}

int keel_mpi_gatherv_init(const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void *recvbuf,
                          struct keel_numbers recvcounts, struct keel_numbers displs, MPI_Datatype recvtype,
                          int root, MPI_Comm comm, MPI_Info info, MPI_Request *request)
{
    return gather(KEEL_PERSISTENT("MPI_Gatherv_init", info, request), comm,
                  KEEL_EVEN(sendbuf, sendcount, sendtype), KEEL_VARIED(recvbuf, recvcounts, displs, recvtype),
                  root);
}

int keel_mpi_scatter(const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void *recvbuf,
                     MPI_Count recvcount, MPI_Datatype recvtype, int root, MPI_Comm comm)
{
    return scatter(KEEL_BLOCKING("MPI_Scatter"), comm, KEEL_EVEN(sendbuf, sendcount, sendtype),
                   KEEL_EVEN(recvbuf, recvcount, recvtype), root);
}

int keel_mpi_iscatter(const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void *recvbuf,
                      MPI_Count recvcount, MPI_Datatype recvtype, int root, MPI_Comm comm,
                      MPI_Request *request)
{
    return scatter(KEEL_IMMEDIATE("MPI_Iscatter", request), comm, KEEL_EVEN(sendbuf, sendcount, sendtype),
                   KEEL_EVEN(recvbuf, recvcount, recvtype), root);
}

int keel_mpi_scatter_init(const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void *recvbuf,
                          MPI_Count recvcount, MPI_Datatype recvtype, int root, MPI_Comm comm, MPI_Info info,
                          MPI_Request *request)
{
    return scatter(KEEL_PERSISTENT("MPI_Scatter_init", info, request), comm,
                   KEEL_EVEN(sendbuf, sendcount, sendtype), KEEL_EVEN(recvbuf, recvcount, recvtype), root);
}

int keel_mpi_scatterv(const void *sendbuf, struct keel_numbers sendcounts, struct keel_numbers displs,
                      MPI_Datatype sendtype, void *recvbuf, MPI_Count recvcount, MPI_Datatype recvtype,
                      int root, MPI_Comm comm)
{
    return scatter(KEEL_BLOCKING("MPI_Scatterv"), comm, KEEL_VARIED(sendbuf, sendcounts, displs, sendtype),
                   KEEL_EVEN(recvbuf, recvcount, recvtype), root);
}

int keel_mpi_iscatterv(const void *sendbuf, struct keel_numbers sendcounts, struct keel_numbers displs,
                       MPI_Datatype sendtype, void *recvbuf, MPI_Count recvcount, MPI_Datatype recvtype,
                       int root, MPI_Comm comm, MPI_Request *request)
{
    return scatter(KEEL_IMMEDIATE("MPI_Iscatterv", request), comm,
                   KEEL_VARIED(sendbuf, sendcounts, displs, sendtype),
                   KEEL_EVEN(recvbuf, recvcount, recvtype), root);
}

int keel_mpi_scatterv_init(const void *sendbuf, struct keel_numbers sendcounts, struct keel_numbers displs,
                           MPI_Datatype sendtype, void *recvbuf, MPI_Count recvcount, MPI_Datatype recvtype,
                           int root, MPI_Comm comm, MPI_Info info, MPI_Request *request)
{
    return scatter(KEEL_PERSISTENT("MPI_Scatterv_init", info, request), comm,
                   KEEL_VARIED(sendbuf, sendcounts, displs, sendtype),
                   KEEL_EVEN(recvbuf, recvcount, recvtype), root);
}

int keel_mpi_allgather(const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void *recvbuf,
                       MPI_Count recvcount, MPI_Datatype recvtype, MPI_Comm comm)
{
    return allgather(KEEL_BLOCKING("MPI_Allgather"), comm, KEEL_EVEN(sendbuf, sendcount, sendtype),
                     KEEL_EVEN(recvbuf, recvcount, recvtype));
}

int keel_mpi_iallgather(const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void *recvbuf,
                        MPI_Count recvcount, MPI_Datatype recvtype, MPI_Comm comm, MPI_Request *request)
{
    return allgather(KEEL_IMMEDIATE("MPI_Iallgather", request), comm, KEEL_EVEN(sendbuf, sendcount, sendtype),
                     KEEL_EVEN(recvbuf, recvcount, recvtype));
}

int keel_mpi_allgather_init(const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void *recvbuf,
                            MPI_Count recvcount, MPI_Datatype recvtype, MPI_Comm comm, MPI_Info info,
                            MPI_Request *request)
{
    return allgather(KEEL_PERSISTENT("MPI_Allgather_init", info, request), comm,
                     KEEL_EVEN(sendbuf, sendcount, sendtype), KEEL_EVEN(recvbuf, recvcount, recvtype));
}

int keel_mpi_allgatherv(const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void *recvbuf,
                        struct keel_numbers recvcounts, struct keel_numbers displs, MPI_Datatype recvtype,
                        MPI_Comm comm)
{
    return allgather(KEEL_BLOCKING("MPI_Allgatherv"), comm, KEEL_EVEN(sendbuf, sendcount, sendtype),
                     KEEL_VARIED(recvbuf, recvcounts, displs, recvtype));
}

int keel_mpi_iallgatherv(const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void *recvbuf,
                         struct keel_numbers recvcounts, struct keel_numbers displs, MPI_Datatype recvtype,
                         MPI_Comm comm, MPI_Request *request)
{
    return allgather(KEEL_IMMEDIATE("MPI_Iallgatherv", request), comm,
                     KEEL_EVEN(sendbuf, sendcount, sendtype),
                     KEEL_VARIED(recvbuf, recvcounts, displs, recvtype));
}

int keel_mpi_allgatherv_init(const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void *recvbuf,
                             struct keel_numbers recvcounts, struct keel_numbers displs,
                             MPI_Datatype recvtype, MPI_Comm comm, MPI_Info info, MPI_Request *request)
{
    return allgather(KEEL_PERSISTENT("MPI_Allgatherv_init", info, request), comm,
                     KEEL_EVEN(sendbuf, sendcount, sendtype),
                     KEEL_VARIED(recvbuf, recvcounts, displs, recvtype));
}
