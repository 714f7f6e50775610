/* A job's ranks are those that it began with. */
#include "mpi/bodies.h"
#include "mpi/comm/comm.h"
#include "mpi/compat/refuse.h"

int keel_raise_on(const char *name, MPI_Comm comm, int error_class, const char *text)
{
    /* A program that has only sessions has no MPI_COMM_SELF to name. */
    struct keel_call call = comm == MPI_COMM_SELF ? keel_call_anytime(name) : keel_call_on_comm(name, comm);

    keel_call_fail(&call, error_class, "%s", text);
    return keel_call_end(&call);
}

int keel_refuse(const char *name, MPI_Comm comm, int error_class)
{
    return keel_raise_on(name, comm, error_class, "Keel does not support this function");
}

/* The numbers of processes mean something at the root alone, so only there are the codes known to fit. */
static int refuse_spawn(const char *name, int commands, const int *processes, int root, MPI_Comm comm,
                        MPI_Comm *intercomm, int *codes)
{
    struct keel_call call = keel_call_on_comm(name, comm);

    if (intercomm)
        *intercomm = MPI_COMM_NULL;
    if (call.comm && call.comm->team.rank == root && processes && codes != MPI_ERRCODES_IGNORE)
        for (int command = 0; command < commands; command++)
            for (int i = 0; i < processes[command]; i++)
                *codes++ = MPI_ERR_SPAWN;
    keel_call_fail(&call, MPI_ERR_SPAWN, "Keel does not spawn processes; start them all with keel run -n");
    return keel_call_end(&call);
}

int keel_mpi_comm_spawn(const char *command, char *argv[], int maxprocs, MPI_Info info, int root,
                        MPI_Comm comm, MPI_Comm *intercomm, int *array_of_errcodes)
{
    (void)command, (void)argv, (void)info;
    return refuse_spawn("MPI_Comm_spawn", 1, &maxprocs, root, comm, intercomm, array_of_errcodes);
}

int keel_mpi_comm_spawn_multiple(int count, char *array_of_commands[], char **array_of_argv[],
                                 const int *array_of_maxprocs, const MPI_Info *array_of_info, int root,
                                 MPI_Comm comm, MPI_Comm *intercomm, int *array_of_errcodes)
{
    (void)array_of_commands, (void)array_of_argv, (void)array_of_info;
    return refuse_spawn("MPI_Comm_spawn_multiple", count, array_of_maxprocs, root, comm, intercomm,
                        array_of_errcodes);
}

int keel_mpi_comm_get_parent(MPI_Comm *parent)
{
    struct keel_call call = keel_query_begin("MPI_Comm_get_parent");

    if (keel_arg_pointer(&call, parent, "parent"))
        *parent = MPI_COMM_NULL;
    return keel_call_end(&call);
}
