/* The time of an allreduce of one double, done in each of the named ways. Prints "WAY MILLISECONDS".
 *
 * usage: allreduce CALLS WAY...        with a power of two of ranks
 *
 * doubling   recursive doubling
 * direct     each rank sends to every other
 * any other  MPI_Allreduce */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WARM_UP_CALLS = 3 };

static int rank, size;

static double by_library(double value)
{
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return value;
}

static double by_doubling(double value)
{
    for (int hop = 1; hop < size; hop *= 2) {
        double theirs;
        MPI_Sendrecv(&value, 1, MPI_DOUBLE, rank ^ hop, 0, &theirs, 1, MPI_DOUBLE, rank ^ hop, 0,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        value += theirs;
    }
    return value;
}

static double directly(double value)
{
    double sum = value;
    for (int hop = 1; hop < size; hop++)
        MPI_Send(&value, 1, MPI_DOUBLE, rank ^ hop, 0, MPI_COMM_WORLD);
    for (int hop = 1; hop < size; hop++) {
        MPI_Recv(&value, 1, MPI_DOUBLE, rank ^ hop, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        sum += value;
    }
    return sum;
}

static void repeat(double (*way)(double), long calls)
{
    for (long call = 0; call < calls; call++)
        if (way((double)(rank + call)) != size * ((size - 1) / 2.0 + (double)call))
            MPI_Abort(MPI_COMM_WORLD, 1);
}

int main(int count, char **arguments)
{
    MPI_Init(&count, &arguments);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int i = 2; i < count; i++) {
        const long calls = strtol(arguments[1], NULL, 10);
        const char *name = arguments[i];
        double (*way)(double) = !strcmp(name, "doubling") ? by_doubling
                                : !strcmp(name, "direct") ? directly
                                                          : by_library;
        repeat(way, WARM_UP_CALLS); /* which makes the connections */
        const double start = MPI_Wtime();
        repeat(way, calls);
        if (!rank)
            printf("%s %f\n", name, (MPI_Wtime() - start) * 1e3 / (double)calls);
    }
    return MPI_Finalize();
}
