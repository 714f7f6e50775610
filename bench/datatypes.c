/* Times round trips of doubles that do not lie together, and prints "NAME BYTES MICROSECONDS" for half of
 * one. Each rank adds one to what it has received before it answers. */
#include <stdbool.h>
#include <stdio.h>

#include "sample.h"

enum { MOST_VALUES = 128 * 1024, SPREAD = 4, BYTES_PER_SAMPLE = 16 << 20 };

static int rank;
static double field[SPREAD * MOST_VALUES];
static int starts[MOST_VALUES], lengths[MOST_VALUES];

struct shape {
    MPI_Datatype type;
    int blocks;
};

static void round_trip(const void *subject)
{
    const struct shape *shape = subject;
    if (rank == 0)
        MPI_Send(field, 1, shape->type, 1, 0, MPI_COMM_WORLD);
    MPI_Recv(field, 1, shape->type, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < shape->blocks; i++)
        field[starts[i]]++;
    if (rank == 1)
        MPI_Send(field, 1, shape->type, 0, 0, MPI_COMM_WORLD);
}

/* Blocks of `length` doubles, with gaps. An irregular shape has blocks of up to that, at uneven distances. */
static struct shape make_shape(int values, int length, bool regular)
{
    struct shape shape = {0};
    unsigned dice = 1;
    for (int at = 0, left = values; left > 0; left -= lengths[shape.blocks++]) {
        dice = dice * 1664525 + 1013904223;
        int wanted = regular ? length : 1 + (int)(dice >> 8) % length;
        starts[shape.blocks] = at;
        lengths[shape.blocks] = wanted < left ? wanted : left;
        at += wanted * (regular ? SPREAD : 2 + (int)(dice >> 31));
    }
    if (regular)
        MPI_Type_vector(shape.blocks, length, SPREAD * length, MPI_DOUBLE, &shape.type);
    else
        MPI_Type_indexed(shape.blocks, lengths, starts, MPI_DOUBLE, &shape.type);
    MPI_Type_commit(&shape.type);
    return shape;
}

static void measure(const char *name, int values, int length, bool regular)
{
    struct shape shape = make_shape(values, length, regular);
    int bytes = values * (int)sizeof(double), steps = BYTES_PER_SAMPLE / bytes;
    for (int i = 0; i < shape.blocks; i++)
        field[starts[i]] = 0;
    double us = median_us(round_trip, &shape, steps) / 2;
    if (field[starts[shape.blocks - 1]] != 2 * (1 + SAMPLES) * steps - rank) {
        fprintf(stderr, "datatypes: rank %d received wrong data\n", rank);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    if (rank == 0)
        printf("%s, %d %.4f\n", name, bytes, us);
    MPI_Type_free(&shape.type);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int values = 512; values <= MOST_VALUES; values *= 256) {
        measure("strided by 1 double", values, 1, true);
        measure("strided by 32", values, 32, true);
        measure("indexed by 1", values, 1, false);
        measure("indexed by 1 to 8", values, 8, false);
    }
    MPI_Finalize();
    return 0;
}
