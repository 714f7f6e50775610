/* Says which program of the job it is, where it runs and with what. Ranks 0 and 1 die once on the way. */
#include <fcntl.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "check.h"

int main(int argc, char **argv)
{
    int *number, found;
    char folder[4096], marker[32];
    MPI_Init(&argc, &argv);
    const int rank = check_rank(MPI_COMM_WORLD);
    snprintf(marker, sizeof marker, "crash-%d", rank);
    if (rank < 2 && syscall(SYS_mkdirat, AT_FDCWD, marker, 0700) == 0)
        raise(SIGKILL);
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, &number, &found);
    CHECK(found && getcwd(folder, sizeof folder));
    printf("%d of %d|%d|%s|%s|%s|%s\n", rank, check_size(MPI_COMM_WORLD), *number, basename(folder),
           getenv("ALL"), getenv("OWN"), argv[argc - 1]);
    return MPI_Finalize();
}
