/* Barrier and broadcast. */
#include "mpi/bodies.h"
#include "mpi/collective/habit.h"

static int barrier(const struct keel_form *form, MPI_Comm comm)
{
    struct keel_order order;
    keel_order_begin(&order, form, comm, KEEL_BARRIER);
    return keel_habit_end(&order, 0, MPI_DATATYPE_NULL, MPI_OP_NULL);
}

int keel_mpi_barrier(MPI_Comm comm)
{
    int result;
    return keel_habit_barrier(comm, &result) ? result : barrier(KEEL_BLOCKING("MPI_Barrier"), comm);
}

int keel_mpi_ibarrier(MPI_Comm comm, MPI_Request *request)
{
    return barrier(KEEL_IMMEDIATE("MPI_Ibarrier", request), comm);
}

int keel_mpi_barrier_init(MPI_Comm comm, MPI_Info info, MPI_Request *request)
{
    return barrier(KEEL_PERSISTENT("MPI_Barrier_init", info, request), comm);
}

static int bcast(const struct keel_form *form, MPI_Comm comm, void *buffer, MPI_Count count,
                 MPI_Datatype datatype, int root)
{
    struct keel_order order;
    keel_order_begin(&order, form, comm, KEEL_BCAST);
    struct keel_role role = keel_order_root(&order, root);
    if (role.is_root || role.is_served)
        order.collective.recv.first = keel_arg_named_data(&order.call, buffer, count, datatype,
                                                          KEEL_BUFFER_NAMES("buffer", "count", "datatype"));
    return keel_order_end(&order);
}

int keel_mpi_bcast(void *buffer, MPI_Count count, MPI_Datatype datatype, int root, MPI_Comm comm)
{
    return bcast(KEEL_BLOCKING("MPI_Bcast"), comm, buffer, count, datatype, root);
}

int keel_mpi_ibcast(void *buffer, MPI_Count count, MPI_Datatype datatype, int root, MPI_Comm comm,
                    MPI_Request *request)
{
    return bcast(KEEL_IMMEDIATE("MPI_Ibcast", request), comm, buffer, count, datatype, root);
}

int keel_mpi_bcast_init(void *buffer, MPI_Count count, MPI_Datatype datatype, int root, MPI_Comm comm,
                        MPI_Info info, MPI_Request *request)
{
    return bcast(KEEL_PERSISTENT("MPI_Bcast_init", info, request), comm, buffer, count, datatype, root);
}
