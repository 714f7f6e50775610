/* A rank dies in the middle of a collective, once, and all check the results.
 *
 * usage: collective_kill COLLECTIVE FORM VICTIM MARKER */
#include "forms.h"
#include "trap.h"

enum { BLOCK = 40000, ROUNDS = 4, FATAL_ROUND = 2, ROOT = 0 };

static int rank, size;
static MPI_Comm ring;
static long *out, *in;

static long value(int round, int from, long index)
{
    return 1000003L * round + 7919L * from * (index + 1);
}

static void allreduce(int round)
{
    CHECK_OK(IN_FORM(Allreduce, Iallreduce, out, in, BLOCK * size, MPI_LONG, MPI_SUM, ring));
    for (long i = 0; i < (long)BLOCK * size; i++)
        CHECK_EQ(in[i], value(round * size, size * (size - 1) / 2, i));
}

static void bcast(int round)
{
    CHECK_OK(IN_FORM(Bcast, Ibcast, rank == ROOT ? out : in, BLOCK * size, MPI_LONG, ROOT, ring));
    for (long i = 0; rank != ROOT && i < (long)BLOCK * size; i++)
        CHECK_EQ(in[i], value(round, ROOT, i));
}

static void alltoall(int round)
{
    CHECK_OK(IN_FORM(Alltoall, Ialltoall, out, BLOCK, MPI_LONG, in, BLOCK, MPI_LONG, ring));
    for (long i = 0; i < (long)BLOCK * size; i++)
        CHECK_EQ(in[i], value(round, (int)(i / BLOCK), (long)rank * BLOCK + i % BLOCK));
}

static void neighbours(int round)
{
    CHECK_OK(IN_FORM(Neighbor_alltoall, Ineighbor_alltoall, out, BLOCK, MPI_LONG, in, BLOCK, MPI_LONG, ring));
    for (long i = 0; i < BLOCK; i++) {
        CHECK_EQ(in[i], value(round, (rank + size - 1) % size, BLOCK + i));
        CHECK_EQ(in[BLOCK + i], value(round, (rank + 1) % size, i));
    }
}

static const struct {
    const char *name;
    void (*run)(int round);
} collectives[] = {
    {"allreduce", allreduce}, {"bcast", bcast}, {"alltoall", alltoall}, {"neighbours", neighbours}};

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    CHECK_EQ(argc, 5);
    size_t chosen = 0;
    while (strcmp(collectives[chosen].name, argv[1]) != 0)
        CHECK(++chosen < sizeof collectives / sizeof *collectives);
    current_form = strcmp(argv[2], "blocking") == 0    ? BLOCKING
                   : strcmp(argv[2], "immediate") == 0 ? IMMEDIATE
                                                       : PERSISTENT;
    rank = check_rank(MPI_COMM_WORLD);
    size = check_size(MPI_COMM_WORLD);
    MPI_Cart_create(MPI_COMM_WORLD, 1, &size, (int[]){1}, 0, &ring);
    out = calloc((size_t)size * BLOCK, sizeof *out);
    in = calloc((size_t)size * BLOCK, sizeof *in);
    CHECK(out && in && size >= 2);

    for (int round = 0; round < ROUNDS; round++) {
        for (long i = 0; i < (long)BLOCK * size; i++)
            out[i] = value(round, rank, i);
        if (round == FATAL_ROUND && rank == strtol(argv[3], NULL, 10))
            trap_set(in + BLOCK + BLOCK / 2, argv[4]);
        collectives[chosen].run(round);
    }
    return MPI_Finalize();
}
