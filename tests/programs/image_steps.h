/* For programs that a test checkpoints and kills until it creates the file "stop". */
#ifndef KEEL_TESTS_PROGRAMS_IMAGE_STEPS_H
#define KEEL_TESTS_PROGRAMS_IMAGE_STEPS_H

#include <stdbool.h>
#include <unistd.h>

#include "check.h"

/* Checks that all ranks are at this step, announces it, and returns whether to take it. */
static inline bool another_step(int step)
{
    int rank = check_rank(MPI_COMM_WORLD);
    int sums[2] = {step, rank == 0 && access("stop", F_OK) == 0};
    MPI_Allreduce(MPI_IN_PLACE, sums, 2, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    CHECK_EQ(sums[0], step * check_size(MPI_COMM_WORLD));
    if (rank == 0) {
        printf("step %d\n", step);
        fflush(stdout);
    }
    usleep(1000);
    return !sums[1];
}

#endif
