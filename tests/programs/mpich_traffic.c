/* Known traffic: in each of two rounds, rank r sends r + 1 messages of BYTES to the next, and one short
 * message to the one after that. Between the rounds it waits for its input to end. usage: mpich_traffic */
#include "check.h"

enum { BYTES = 100000 };

static void send_round(int rank, int size)
{
    static char out[BYTES], in[BYTES];
    const int before = (rank + size - 1) % size;
    for (int i = 0; i < size; i++)
        MPI_Sendrecv(out, BYTES, MPI_CHAR, i <= rank ? (rank + 1) % size : MPI_PROC_NULL, 0, in, BYTES,
                     MPI_CHAR, i <= before ? before : MPI_PROC_NULL, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Sendrecv(out, 1, MPI_CHAR, (rank + 2) % size, 1, in, 1, MPI_CHAR, (rank + size - 2) % size, 1,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    const int rank = check_rank(MPI_COMM_WORLD), size = check_size(MPI_COMM_WORLD);
    send_round(rank, size);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) {
        puts("halfway");
        CHECK_EQ(getchar(), EOF);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    send_round(rank, size);
    return MPI_Finalize();
}
