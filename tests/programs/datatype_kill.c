/* Rank 1 dies once while it packs, unpacks or reduces a derived datatype, and all check the results.
 *
 * usage: datatype_kill pack|unpack|reduce MARKER */
#include <stdbool.h>

#include "check.h"
#include "trap.h"

enum { COUNT = 60000, ROUNDS = 4, FATAL_ROUND = 2, VICTIM = 1 };

/* Only `kept` and `sum` belong to the datatype. */
struct item {
    long kept, gap, sum;
};

static struct item out[COUNT], in[COUNT];

static void combine(void *left, void *right, int *count, MPI_Datatype *type)
{
    (void)type;
    for (int i = 0; i < *count; i++) {
        ((struct item *)right)[i].kept = ((struct item *)left)[i].kept;
        ((struct item *)right)[i].sum += ((struct item *)left)[i].sum;
    }
}

/* The type and the operation are freed while the call is under way. */
static void exchange(bool reducing, int rank, int size)
{
    MPI_Datatype type;
    MPI_Op op;
    MPI_Request requests[] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    MPI_Status statuses[2];
    MPI_Type_vector(2, 1, 2, MPI_LONG, &type);
    MPI_Type_commit(&type);
    MPI_Op_create(combine, 0, &op);
    if (reducing) {
        MPI_Iallreduce(out, in, COUNT, type, op, MPI_COMM_WORLD, &requests[0]);
    } else {
        MPI_Irecv(in, COUNT, type, (rank + 1) % size, 0, MPI_COMM_WORLD, &requests[0]);
        MPI_Isend(out, COUNT, type, (rank + size - 1) % size, 0, MPI_COMM_WORLD, &requests[1]);
    }
    MPI_Type_free(&type);
    MPI_Op_free(&op);
    MPI_Waitall(2, requests, statuses);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    CHECK_EQ(argc, 3);
    int rank = check_rank(MPI_COMM_WORLD);
    int size = check_size(MPI_COMM_WORLD);
    bool reducing = strcmp(argv[1], "reduce") == 0;
    for (long round = 0; round < ROUNDS; round++) {
        for (long i = 0; i < COUNT; i++)
            out[i] = (struct item){.kept = rank + round, .gap = -1, .sum = i * round};
        if (round == FATAL_ROUND && rank == VICTIM)
            trap_set((strcmp(argv[1], "pack") == 0 ? out : in) + COUNT / 2, argv[2]);
        exchange(reducing, rank, size);
        for (long i = 0; i < COUNT; i++) {
            CHECK_EQ(in[i].kept, (reducing ? 0 : (rank + 1) % size) + round);
            CHECK_EQ(in[i].gap, 0);
            CHECK_EQ(in[i].sum, i * round * (reducing ? size : 1));
        }
    }
    return MPI_Finalize();
}
