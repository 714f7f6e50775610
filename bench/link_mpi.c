/* The measurement of link.h, between ranks 0 and 1. */
#include <mpi.h>

#include "link.h"

static int rank, started;
static MPI_Request requests[WINDOW];

static void start_send(void *message, size_t bytes)
{
    MPI_Isend(message, (int)bytes, MPI_BYTE, !rank, 0, MPI_COMM_WORLD, &requests[started++]);
}

static void start_receive(void *message, size_t bytes)
{
    MPI_Irecv(message, (int)bytes, MPI_BYTE, !rank, 0, MPI_COMM_WORLD, &requests[started++]);
}

static void finish_all(void)
{
    MPI_Status statuses[WINDOW];
    MPI_Waitall(started, requests, statuses);
    started = 0;
}

int main(int count, char **arguments)
{
    MPI_Init(&count, &arguments);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank < 2)
        measure(rank);
    MPI_Finalize();
    return 0;
}
