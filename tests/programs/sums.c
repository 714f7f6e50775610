/* Floating-point sums whose bits show their bracketing, held against the manual's.
 *
 * Half-way, with sums in flight, rank 0 says so and waits until the working directory has a file "go". */
#include <fcntl.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "check.h"

enum { MOST_RANKS = 32, KINDS = 3, MOST_COUNT = 30011, STEPS = 4 };

static const int counts[KINDS] = {5, 1500, MOST_COUNT};
static int rank, size;
static double operands[KINDS][MOST_COUNT], sums[KINDS][MOST_COUNT];

static double operand(int member, int step, int index)
{
    const uint64_t bits = (uint64_t)(member * 1000003 + step * 10007 + index + 1) * 0x9e3779b97f4a7c15;
    return (double)(int64_t)bits / (double)(1 + (bits >> 20) % 1000);
}

static double model(int step, int index)
{
    double values[MOST_RANKS] = {0};
    const int leaves = 1 << (31 - __builtin_clz((unsigned)size));
    for (int leaf = 0, member = 0; leaf < leaves; leaf++) {
        values[leaf] = operand(member++, step, index);
        if (leaf < size - leaves)
            values[leaf] += operand(member++, step, index);
    }
    for (int span = 1; span < leaves; span *= 2)
        for (int leaf = 0; leaf < leaves; leaf += 2 * span)
            values[leaf] += values[leaf + span];
    return values[0];
}

static void check_sums(int step, int kind)
{
    for (int i = 0; i < counts[kind]; i++)
        CHECK(sums[kind][i] == model(step, i));
}

static void pause_half_way(void)
{
    puts("half-way");
    while (syscall(SYS_faccessat, AT_FDCWD, "go", F_OK))
        usleep(2000);
}

int main(int argc, char **argv)
{
    CHECK_OK(MPI_Init(&argc, &argv));
    CHECK_OK(MPI_Comm_rank(MPI_COMM_WORLD, &rank));
    CHECK_OK(MPI_Comm_size(MPI_COMM_WORLD, &size));
    for (int step = 0; step < STEPS; step++) {
        MPI_Request requests[KINDS];
        for (int kind = 0; kind < KINDS; kind++) {
            for (int i = 0; i < counts[kind]; i++)
                operands[kind][i] = operand(rank, step, i);
            CHECK_OK(MPI_Iallreduce(operands[kind], sums[kind], counts[kind], MPI_DOUBLE, MPI_SUM,
                                    MPI_COMM_WORLD, &requests[kind]));
        }
        if (rank == 0 && step == STEPS / 2)
            pause_half_way();
        for (int kind = 0; kind < KINDS; kind++) {
            CHECK_OK(MPI_Wait(&requests[kind], MPI_STATUS_IGNORE));
            check_sums(step, kind);
        }
        /* A communicator that is made after a move. */
        MPI_Comm twin;
        CHECK_OK(MPI_Comm_dup(MPI_COMM_WORLD, &twin));
        for (int kind = 0; kind < KINDS; kind++) {
            memset(sums[kind], 0, sizeof sums[kind]);
            CHECK_OK(
                MPI_Reduce(operands[kind], sums[kind], counts[kind], MPI_DOUBLE, MPI_SUM, step % size, twin));
            CHECK_OK(MPI_Bcast(sums[kind], counts[kind], MPI_DOUBLE, step % size, twin));
            check_sums(step, kind);
        }
        CHECK_OK(MPI_Barrier(twin));
        CHECK_OK(MPI_Comm_free(&twin));
    }
    return MPI_Finalize();
}
