/* A profiling tool to preload: a rank kills itself once, before its N-th MPI_Recv, if KILL_RANK_<rank> is N.
 */
#include <fcntl.h>
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

int MPI_Recv(void *buf, int count, MPI_Datatype datatype, int source, int tag, MPI_Comm comm,
             MPI_Status *status)
{
    static long receives;
    char name[32];
    int rank;
    PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
    snprintf(name, sizeof name, "KILL_RANK_%d", rank);
    const char *fatal = getenv(name);
    /* The marker is made by a raw call, which Keel does not undo. */
    if (fatal && ++receives == strtol(fatal, NULL, 10) && syscall(SYS_mkdirat, AT_FDCWD, name, 0700) == 0)
        raise(SIGKILL);
    return PMPI_Recv(buf, count, datatype, source, tag, comm, status);
}
