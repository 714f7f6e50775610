/* Counts in a window that each host's ranks share.          usage: hosts_window STEPS
 *
 * Before each step rank 0 prints "at N", and all wait until the file go.N exists. */
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "check.h"

static void wait_at_gate(int rank, int step)
{
    char name[32];
    snprintf(name, sizeof name, "go.%d", step);
    MPI_Barrier(MPI_COMM_WORLD);
    if (!rank) {
        printf("at %d\n", step);
        fflush(stdout);
    }
    while (syscall(SYS_faccessat, AT_FDCWD, name, F_OK))
        usleep(2000);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    CHECK(argc == 2);
    const int steps = (int)strtol(argv[1], NULL, 10), rank = check_rank(MPI_COMM_WORLD);
    MPI_Comm host;
    MPI_Win window;
    MPI_Aint bytes;
    long *own, *next;
    int unit;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Win_allocate_shared(sizeof *own, sizeof *own, MPI_INFO_NULL, host, &own, &window);
    MPI_Win_shared_query(window, (check_rank(host) + 1) % check_size(host), &bytes, &unit, &next);
    *own = 0;
    for (int step = 0; step < steps; step++) {
        wait_at_gate(rank, step);
        *next += rank + 1;
        MPI_Win_fence(0, window);
    }
    printf("rank %d of %d has %ld\n", rank, check_size(host), *own);
    MPI_Win_free(&window);
    MPI_Comm_free(&host);
    MPI_Finalize();
    return 0;
}
