/* Says which MPI it runs on, and as which rank. It is both C and C++. */
#include <mpi.h>
#include <stdio.h>

int main(void)
{
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int length, rank, ranks;

    MPI_Init(NULL, NULL);
    MPI_Get_library_version(version, &length);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    printf("%.4s %d of %d\n", version, rank, ranks);
    return MPI_Finalize();
}
