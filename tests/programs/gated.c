/* A job that a test lets forward one step at a time, with a message in flight while it waits.
 *
 *     gated STEPS [LIBRARY [WORD...]]
 *
 * Rank 0 prints "at N" and all wait until the file go.N exists. Each step changes a mebibyte of memory, and
 * appends a line to result.RANK. At the end rank 0 writes its arguments and $GATED there. LIBRARY, unless it
 * is empty, is loaded first. */
#include <dlfcn.h>
#include <inttypes.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "check.h"

enum { WORDS = 1 << 17, NAP_US = 2000 };

static uint64_t memory[WORDS];

static void wait_at_gate(int rank, int step)
{
    char name[32];
    snprintf(name, sizeof name, "go.%d", step);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) {
        printf("at %d\n", step);
        fflush(stdout);
    }
    while (access(name, F_OK) != 0)
        usleep(NAP_US);
}

static uint64_t stir(uint64_t value)
{
    for (int i = 0; i < WORDS; i++)
        value = memory[i] = (memory[i] ^ value ^ (value >> 31)) * 0x9e3779b97f4a7c15U + 1;
    return value;
}

static FILE *open_result(int rank)
{
    char name[32];
    snprintf(name, sizeof name, "result.%d", rank);
    FILE *file = fopen(name, "a");
    CHECK(file);
    return file;
}

int main(int argc, char **argv)
{
    int rank;
    int ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    int steps = argc > 1 ? atoi(argv[1]) : 0;
    if (argc > 2 && *argv[2])
        CHECK(dlopen(argv[2], RTLD_NOW));

    uint64_t value = stir(rank);
    for (int step = 1; step <= steps; step++) {
        MPI_Request request;
        uint64_t received;
        MPI_Isend(&value, 1, MPI_UINT64_T, (rank + 1) % ranks, 0, MPI_COMM_WORLD, &request);
        wait_at_gate(rank, step);
        MPI_Recv(&received, 1, MPI_UINT64_T, (rank + ranks - 1) % ranks, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        value = stir(received);
        FILE *file = open_result(rank);
        fprintf(file, "%d %016" PRIx64 "\n", step, value);
        CHECK(fclose(file) == 0);
    }
    if (rank == 0) {
        FILE *file = open_result(rank);
        const char *variable = getenv("GATED");
        for (int i = 3; i < argc; i++)
            fprintf(file, "%s\n", argv[i]);
        fputs(variable ? variable : "", file);
        CHECK(fclose(file) == 0);
    }
    MPI_Finalize();
    return 0;
}
