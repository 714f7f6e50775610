/* Times matching while many receives or messages wait, and prints "NAME 0 MICROSECONDS" for one message.
 * Rank 0 sends. Each message has its own tag, and the two ranks go through the tags in different orders. */
#include <stdbool.h>
#include <stdio.h>

#include "sample.h"

enum { MOST_WAITING = 100000, SCATTER = 7919, SIGNAL_TAG = MOST_WAITING };

static int rank, values[MOST_WAITING];
static bool scatters;
static MPI_Request requests[MOST_WAITING];

/* SCATTER is a prime, so this takes each tag once. */
static int tag_at(int index, int count)
{
    return scatters ? (int)((long)index * SCATTER % count) : count - 1 - index;
}

static void signal_from(int sender)
{
    if (rank == sender)
        MPI_Send(NULL, 0, MPI_INT, 1 - rank, SIGNAL_TAG, MPI_COMM_WORLD);
    else
        MPI_Recv(NULL, 0, MPI_INT, sender, SIGNAL_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void send_all(int count)
{
    for (int i = 0; rank == 0 && i < count; i++) {
        int tag = tag_at(i, count);
        MPI_Send(&tag, 1, MPI_INT, 1, tag, MPI_COMM_WORLD);
    }
}

static void post_all(int count)
{
    for (int tag = 0; rank == 1 && tag < count; tag++)
        MPI_Irecv(&values[tag], 1, MPI_INT, 0, tag, MPI_COMM_WORLD, &requests[tag]);
}

static void check_all(int count)
{
    for (int tag = 0; rank == 1 && tag < count; tag++) {
        MPI_Wait(&requests[tag], MPI_STATUS_IGNORE);
        if (values[tag] != tag)
            MPI_Abort(MPI_COMM_WORLD, 1);
        values[tag] = -1;
    }
}

static void receives_first(const void *count)
{
    post_all(*(const int *)count);
    signal_from(1);
    send_all(*(const int *)count);
    check_all(*(const int *)count);
}

static void messages_first(const void *count)
{
    send_all(*(const int *)count);
    signal_from(0);
    post_all(*(const int *)count);
    check_all(*(const int *)count);
    signal_from(1);
}

static void measure(const char *name, void (*step)(const void *count))
{
    for (int count = 10; count <= MOST_WAITING; count *= 10) {
        double us = median_us(step, &count, MOST_WAITING / count) / count;
        if (rank == 0)
            printf("%d %s 0 %.4f\n", count, name, us);
    }
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    measure("receives, reversed", receives_first);
    measure("messages, reversed", messages_first);
    scatters = true;
    measure("receives, scattered", receives_first);
    measure("messages, scattered", messages_first);
    MPI_Finalize();
    return 0;
}
