/* Reductions and scans. */
#include "mpi/bodies.h"
#include "mpi/collective/habit.h"

struct operands {
    const void *sendbuf;
    void *recvbuf;
    MPI_Datatype datatype;
    MPI_Op op;
};

static const struct keel_buffer_names send_names = {"sendbuf", "count", "datatype"};
static const struct keel_buffer_names recv_names = {"recvbuf", "count", "datatype"};

enum { UNUSED = -1 }; /* as the count of a buffer that this rank does not have */

/* The counts are checked already. `may_be_in_place` lets the operand be in recvbuf. */
static inline void describe(struct keel_order *order, const struct operands *operands, MPI_Count send_count,
                            MPI_Count recv_count, bool may_be_in_place)
{
    struct keel_call *call = &order->call;
    struct keel_collective *collective = &order->collective;
    if (recv_count != UNUSED)
        collective->recv.first =
            keel_arg_named_data(call, operands->recvbuf, recv_count, operands->datatype, &recv_names);
    if (may_be_in_place && keel_order_in_place(order, operands->sendbuf)) {
        collective->send.first =
            keel_arg_named_data(call, operands->recvbuf, send_count, operands->datatype, &recv_names);
    } else if (send_count != UNUSED) {
        collective->send.first =
            keel_arg_named_data(call, operands->sendbuf, send_count, operands->datatype, &send_names);
        keel_order_check_apart(order, collective->send.first, collective->recv.first);
    }
    keel_arg_reducer(call, operands->op, operands->datatype, &order->reducer);
    collective->combiner = keel_combiner_of(&order->reducer.reduction);
}

static int reduce(const struct keel_form *form, MPI_Comm comm, const struct operands *operands,
                  MPI_Count count, int root)
{
    struct keel_order order;
    keel_order_begin(&order, form, comm, KEEL_REDUCE);
    struct keel_role role = keel_order_root(&order, root);
    if ((role.is_root || role.is_served) && keel_arg_count(&order.call, count, "count"))
        describe(&order, operands, role.is_served ? count : UNUSED, role.is_root ? count : UNUSED,
                 role.is_root);
    return keel_order_end(&order);
}

static int allreduce(const struct keel_form *form, MPI_Comm comm, const struct operands *operands,
                     MPI_Count count)
{
    struct keel_order order;
    keel_order_begin(&order, form, comm, KEEL_ALLREDUCE);
    if (keel_arg_count(&order.call, count, "count"))
        describe(&order, operands, count, count, true);
    return keel_habit_end(&order, count, operands->datatype, operands->op);
}

static int scan(const struct keel_form *form, MPI_Comm comm, const struct operands *operands, MPI_Count count,
                enum keel_collective_kind kind)
{
    struct keel_order order;
    keel_order_begin(&order, form, comm, kind);
    if (keel_arg_intracomm(&order.call) && keel_arg_count(&order.call, count, "count")) {
        bool gets_result = kind == KEEL_SCAN || order.call.comm->rank > 0;
        describe(&order, operands, count, gets_result ? count : UNUSED, true);
        /* The first rank has no result, but must not go on alone after a mistake that stops the others. */
        if (!gets_result && operands->recvbuf && operands->recvbuf == operands->sendbuf)
            keel_order_check_apart(&order, order.collective.send.first, order.collective.send.first);
    }
    return keel_order_end(&order);
}

static int reduce_scatter_block(const struct keel_form *form, MPI_Comm comm, const struct operands *operands,
                                MPI_Count recvcount)
{
    struct keel_order order;
    MPI_Count total = 0;
    keel_order_begin(&order, form, comm, KEEL_REDUCE_SCATTER);
    if (!keel_arg_count(&order.call, recvcount, "recvcount"))
        return keel_order_end(&order);
    if (__builtin_mul_overflow(recvcount, order.call.comm->size, &total))
        keel_call_fail(&order.call, MPI_ERR_COUNT, "recvcount (%lld) is too large", (long long)recvcount);
    else
        describe(&order, operands, total, recvcount, true);
    return keel_order_end(&order);
}

/* Gives the collective the sizes of the shares, and returns the sum of their counts. */
static MPI_Count describe_shares(struct keel_order *order, struct keel_numbers recvcounts,
                                 MPI_Datatype datatype)
{
    struct keel_call *call = &order->call;
    const struct keel_type *type = keel_arg_committed_type(call, datatype, "datatype");
    keel_arg_pointer(call, recvcounts.values, "recvcounts");
    struct keel_data *shares = keel_order_table(order, KEEL_SEND_SIDE, call->comm->size);
    MPI_Count total = 0;
    for (int i = 0; i < call->comm->size && keel_call_ok(call); i++) {
        MPI_Count count = keel_number(recvcounts, (size_t)i);
        if (count < 0)
            keel_call_fail(call, MPI_ERR_COUNT, "recvcounts[%d] is negative (%lld)", i, (long long)count);
        else if (__builtin_add_overflow(total, count, &total))
            keel_call_fail(call, MPI_ERR_COUNT, "the sum of recvcounts is too large");
        shares[i] = keel_data_bytes(NULL, keel_arg_bytes(call, count, type, "recvcounts"));
    }
    return total;
}

static int reduce_scatter(const struct keel_form *form, MPI_Comm comm, const struct operands *operands,
                          struct keel_numbers recvcounts)
{
    struct keel_order order;
    if (!keel_order_begin(&order, form, comm, KEEL_REDUCE_SCATTER))
        return keel_order_end(&order);
    MPI_Count total = describe_shares(&order, recvcounts, operands->datatype);
    if (keel_call_ok(&order.call))
        describe(&order, operands, total, keel_number(recvcounts, (size_t)order.call.comm->rank), true);
    return keel_order_end(&order);
}

int keel_mpi_reduce(const void *sendbuf, void *recvbuf, MPI_Count count, MPI_Datatype datatype, MPI_Op op,
                    int root, MPI_Comm comm)
{
    return reduce(KEEL_BLOCKING("MPI_Reduce"), comm, &(struct operands){sendbuf, recvbuf, datatype, op},
                  count, root);
}

int keel_mpi_ireduce(const void *sendbuf, void *recvbuf, MPI_Count count, MPI_Datatype datatype, MPI_Op op,
                     int root, MPI_Comm comm, MPI_Request *request)
{
    return reduce(KEEL_IMMEDIATE("MPI_Ireduce", request), comm,
                  &(struct operands){sendbuf, recvbuf, datatype, op}, count, root);
}

int keel_mpi_reduce_init(const void *sendbuf, void *recvbuf, MPI_Count count, MPI_Datatype datatype,
                         MPI_Op op, int root, MPI_Comm comm, MPI_Info info, MPI_Request *request)
{
    return reduce(KEEL_PERSISTENT("MPI_Reduce_init", info, request), comm,
                  &(struct operands){sendbuf, recvbuf, datatype, op}, count, root);
}

int keel_mpi_allreduce(const void *sendbuf, void *recvbuf, MPI_Count count, MPI_Datatype datatype, MPI_Op op,
                       MPI_Comm comm)
{
    int result;
    if (keel_habit_allreduce(sendbuf, recvbuf, count, datatype, op, comm, &result))
        return result;
    return allreduce(KEEL_BLOCKING("MPI_Allreduce"), comm, &(struct operands){sendbuf, recvbuf, datatype, op},
                     count);
}

int keel_mpi_iallreduce(const void *sendbuf, void *recvbuf, MPI_Count count, MPI_Datatype datatype, MPI_Op op,
                        MPI_Comm comm, MPI_Request *request)
{
    return allreduce(KEEL_IMMEDIATE("MPI_Iallreduce", request), comm,
                     &(struct operands){sendbuf, recvbuf, datatype, op}, count);
}

int keel_mpi_allreduce_init(const void *sendbuf, void *recvbuf, MPI_Count count, MPI_Datatype datatype,
                            MPI_Op op, MPI_Comm comm, MPI_Info info, MPI_Request *request)
{
    return allreduce(KEEL_PERSISTENT("MPI_Allreduce_init", info, request), comm,
                     &(struct operands){sendbuf, recvbuf, datatype, op}, count);
}

int keel_mpi_scan(const void *sendbuf, void *recvbuf, MPI_Count count, MPI_Datatype datatype, MPI_Op op,
                  MPI_Comm comm)
{
    return scan(KEEL_BLOCKING("MPI_Scan"), comm, &(struct operands){sendbuf, recvbuf, datatype, op}, count,
                KEEL_SCAN);
}

int keel_mpi_iscan(const void *sendbuf, void *recvbuf, MPI_Count count, MPI_Datatype datatype, MPI_Op op,
                   MPI_Comm comm, MPI_Request *request)
{
    return scan(KEEL_IMMEDIATE("MPI_Iscan", request), comm,
                &(struct operands){sendbuf, recvbuf, datatype, op}, count, KEEL_SCAN);
}

int keel_mpi_scan_init(const void *sendbuf, void *recvbuf, MPI_Count count, MPI_Datatype datatype, MPI_Op op,
                       MPI_Comm comm, MPI_Info info, MPI_Request *request)
{
    return scan(KEEL_PERSISTENT("MPI_Scan_init", info, request), comm,
                &(struct operands){sendbuf, recvbuf, datatype, op}, count, KEEL_SCAN);
}

int keel_mpi_exscan(const void *sendbuf, void *recvbuf, MPI_Count count, MPI_Datatype datatype, MPI_Op op,
                    MPI_Comm comm)
{
    return scan(KEEL_BLOCKING("MPI_Exscan"), comm, &(struct operands){sendbuf, recvbuf, datatype, op}, count,
                KEEL_EXSCAN);
}

int keel_mpi_iexscan(const void *sendbuf, void *recvbuf, MPI_Count count, MPI_Datatype datatype, MPI_Op op,
                     MPI_Comm comm, MPI_Request *request)
{
    return scan(KEEL_IMMEDIATE("MPI_Iexscan", request), comm,
                &(struct operands){sendbuf, recvbuf, datatype, op}, count, KEEL_EXSCAN);
}

int keel_mpi_exscan_init(const void *sendbuf, void *recvbuf, MPI_Count count, MPI_Datatype datatype,
                         MPI_Op op, MPI_Comm comm, MPI_Info info, MPI_Request *request)
{
    return scan(KEEL_PERSISTENT("MPI_Exscan_init", info, request), comm,
                &(struct operands){sendbuf, recvbuf, datatype, op}, count, KEEL_EXSCAN);
}

int keel_mpi_reduce_scatter_block(const void *sendbuf, void *recvbuf, MPI_Count recvcount,
                                  MPI_Datatype datatype, MPI_Op op, MPI_Comm comm)
{
    return reduce_scatter_block(KEEL_BLOCKING("MPI_Reduce_scatter_block"), comm,
                                &(struct operands){sendbuf, recvbuf, datatype, op}, recvcount);
}

int keel_mpi_ireduce_scatter_block(const void *sendbuf, void *recvbuf, MPI_Count recvcount,
                                   MPI_Datatype datatype, MPI_Op op, MPI_Comm comm, MPI_Request *request)
{
    return reduce_scatter_block(KEEL_IMMEDIATE("MPI_Ireduce_scatter_block", request), comm,
                                &(struct operands){sendbuf, recvbuf, datatype, op}, recvcount);
}

int keel_mpi_reduce_scatter_block_init(const void *sendbuf, void *recvbuf, MPI_Count recvcount,
                                       MPI_Datatype datatype, MPI_Op op, MPI_Comm comm, MPI_Info info,
                                       MPI_Request *request)
{
    return reduce_scatter_block(KEEL_PERSISTENT("MPI_Reduce_scatter_block_init", info, request), comm,
                                &(struct operands){sendbuf, recvbuf, datatype, op}, recvcount);
}

int keel_mpi_reduce_scatter(const void *sendbuf, void *recvbuf, struct keel_numbers recvcounts,
                            MPI_Datatype datatype, MPI_Op op, MPI_Comm comm)
{
    return reduce_scatter(KEEL_BLOCKING("MPI_Reduce_scatter"), comm,
                          &(struct operands){sendbuf, recvbuf, datatype, op}, recvcounts);
}

int keel_mpi_ireduce_scatter(const void *sendbuf, void *recvbuf, struct keel_numbers recvcounts,
                             MPI_Datatype datatype, MPI_Op op, MPI_Comm comm, MPI_Request *request)
{
    return reduce_scatter(KEEL_IMMEDIATE("MPI_Ireduce_scatter", request), comm,
                          &(struct operands){sendbuf, recvbuf, datatype, op}, recvcounts);
}

int keel_mpi_reduce_scatter_init(const void *sendbuf, void *recvbuf, struct keel_numbers recvcounts,
                                 MPI_Datatype datatype, MPI_Op op, MPI_Comm comm, MPI_Info info,
                                 MPI_Request *request)
{
    return reduce_scatter(KEEL_PERSISTENT("MPI_Reduce_scatter_init", info, request), comm,
                          &(struct operands){sendbuf, recvbuf, datatype, op}, recvcounts);
}
