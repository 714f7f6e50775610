/* The job that keel doctor runs: ranks add up numbers, and check the sums. With any argument, the last rank
 * kills itself half way, unless it has come from an image. */
#include <mpi.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { STEPS = 100 };

int main(int argc, char **argv)
{
    /* Unlike getpid, the bare system call tells a restored process from the first. */
    const long first_pid = syscall(SYS_getpid);
    int rank, ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    long total = 0;
    for (int step = 0; step < STEPS; step++) {
        int sum;
        if (argc > 1 && rank == ranks - 1 && step == STEPS / 2 && syscall(SYS_getpid) == first_pid)
            syscall(SYS_kill, first_pid, SIGKILL);
        MPI_Allreduce(&step, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        total += sum;
    }
    MPI_Finalize();
    return ranks < 2 || total != (long)ranks * STEPS * (STEPS - 1) / 2;
}
