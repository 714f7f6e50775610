/* A tool may define any MPI_ name, and sees the program's calls of it but none of Keel's. */
#include "check.h"

static int sends, barriers;

int MPI_Send(const void *buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm)
{
    sends++;
    return PMPI_Send(buf, count, datatype, dest, tag, comm);
}

int MPI_Barrier(MPI_Comm comm)
{
    barriers++;
    return PMPI_Barrier(comm);
}

int main(void)
{
    int value = 0;
    MPI_Comm copy;
    MPI_Request request;

    MPI_Init(NULL, NULL);
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    MPI_Irecv(&value, 1, MPI_INT, check_rank(copy), 0, copy, &request);
    MPI_Send(&(int){7}, 1, MPI_INT, check_rank(copy), 0, copy);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Barrier(copy);
    MPI_Comm_free(&copy);
    MPI_Finalize();
    CHECK(value == 7 && sends == 1 && barriers == 1);
    return 0;
}
