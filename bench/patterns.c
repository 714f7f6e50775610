/* Times common patterns of messages, and prints "NAME BYTES MICROSECONDS" for each.
 *
 *     patterns [--samples] [DIVISOR [NAME...]]
 *
 * A divisor shortens every measurement, for crowded cores. --samples prints each sample in place of their
 * median, followed by the times of a short ping-pong just before and after it.
 *
 * As in an application, the sender writes each message and the receiver reads it, one word of each cache
 * line: to send an untouched buffer again measures the cache. A wrong word ends the job. */
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "sample.h"

enum { KIB = 1024, MIB = KIB * KIB, BUFFER_BYTES = 4 * MIB, LINE_BYTES = 64 };
enum { WINDOW = 64, MOST_RANKS = 256 };

static int rank, ranks;
static _Alignas(4096) char outgoing[BUFFER_BYTES];
static _Alignas(4096) char incoming[BUFFER_BYTES];

static char *stamp(char *message, int bytes, uint64_t serial)
{
    for (int at = 0; at < bytes; at += LINE_BYTES)
        memcpy(message + at, &serial, sizeof serial);
    return message;
}

static void verify(const char *message, int bytes, uint64_t serial)
{
    uint64_t difference = 0;
    for (int at = 0; at < bytes; at += LINE_BYTES) {
        uint64_t word;
        memcpy(&word, message + at, sizeof word);
        difference |= word ^ serial;
    }
    if (difference) {
        fprintf(stderr, "patterns: rank %d received wrong data\n", rank);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
}

static void round_trip(int bytes, uint64_t serial, int source)
{
    if (rank == 0)
        MPI_Send(stamp(outgoing, bytes, serial), bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    if (rank <= 1) {
        MPI_Recv(incoming, bytes, MPI_BYTE, source, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        verify(incoming, bytes, serial);
    }
    if (rank == 1)
        MPI_Send(stamp(outgoing, bytes, serial), bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
}

static void pingpong(int bytes, uint64_t serial)
{
    round_trip(bytes, serial, 1 - rank);
}

static void wildcard(int bytes, uint64_t serial)
{
    round_trip(bytes, serial, MPI_ANY_SOURCE);
}

static void stream(int bytes, uint64_t serial)
{
    MPI_Request requests[WINDOW];
    MPI_Status statuses[WINDOW];
    if (rank > 1)
        return;
    for (int i = 0; i < WINDOW; i++) {
        if (rank == 0)
            MPI_Isend(stamp(outgoing + i * bytes, bytes, serial + i), bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD,
                      &requests[i]);
        else
            MPI_Irecv(incoming + i * bytes, bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &requests[i]);
    }
    MPI_Waitall(WINDOW, requests, statuses);
    if (rank == 0) {
        MPI_Recv(NULL, 0, MPI_BYTE, 1, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        return;
    }
    for (int i = 0; i < WINDOW; i++)
        verify(incoming + i * bytes, bytes, serial + i);
    MPI_Send(NULL, 0, MPI_BYTE, 0, 1, MPI_COMM_WORLD);
}

static void exchange(int bytes, uint64_t serial)
{
    MPI_Sendrecv(stamp(outgoing, bytes, serial), bytes, MPI_BYTE, (rank + 1) % ranks, 0, incoming, bytes,
                 MPI_BYTE, (rank + ranks - 1) % ranks, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    verify(incoming, bytes, serial);
}

static void barrier(int bytes, uint64_t serial)
{
    (void)bytes;
    (void)serial;
    MPI_Barrier(MPI_COMM_WORLD);
}

static void allreduce(int bytes, uint64_t serial)
{
    MPI_Allreduce(stamp(outgoing, bytes, serial), incoming, bytes / (int)sizeof serial, MPI_UINT64_T, MPI_SUM,
                  MPI_COMM_WORLD);
    verify(incoming, bytes, serial * ranks);
}

static void bcast(int bytes, uint64_t serial)
{
    int root = (int)(serial % ranks);
    if (rank == root)
        stamp(outgoing, bytes, serial);
    MPI_Bcast(outgoing, bytes, MPI_BYTE, root, MPI_COMM_WORLD);
    verify(outgoing, bytes, serial);
}

static void alltoall(int bytes, uint64_t serial)
{
    MPI_Alltoall(stamp(outgoing, bytes * ranks, serial), bytes, MPI_BYTE, incoming, bytes, MPI_BYTE,
                 MPI_COMM_WORLD);
    verify(incoming, bytes * ranks, serial);
}

static const struct pattern {
    const char *name;
    void (*step)(int bytes, uint64_t serial);
    int operations; /* in one step; the time printed is for one of them */
    int bytes;
    int steps; /* in one sample */
} patterns[] = {
    {"pingpong", pingpong, 2, 8, 20000},
    {"pingpong", pingpong, 2, KIB, 10000},
    {"pingpong", pingpong, 2, 16 * KIB, 2000},
    {"pingpong", pingpong, 2, 256 * KIB, 200},
    {"pingpong", pingpong, 2, 4 * MIB, 20},
    {"wildcard", wildcard, 2, 8, 20000},
    {"stream", stream, WINDOW, 8, 2000},
    {"stream", stream, WINDOW, 16 * KIB, 60},
    {"exchange", exchange, 1, 64 * KIB, 600},
    {"barrier", barrier, 1, 0, 20000},
    {"allreduce", allreduce, 1, 8, 20000},
    {"allreduce", allreduce, 1, MIB, 50},
    {"bcast", bcast, 1, MIB, 50},
    {"alltoall", alltoall, 1, 16 * KIB, 1000},
};

static void take_step(const void *subject)
{
    static uint64_t serial;
    const struct pattern *pattern = subject;
    pattern->step(pattern->bytes, ++serial);
}

static double probe_us(void)
{
    enum { PROBES = 100 };
    double start = 0;
    for (int i = -PROBES / 5; i < PROBES; i++) {
        start = i ? start : MPI_Wtime();
        pingpong(sizeof(uint64_t), 0);
    }
    return (MPI_Wtime() - start) * 1e6 / (2 * PROBES);
}

static void print_samples(const struct pattern *pattern, int steps)
{
    sample_us(take_step, pattern, steps);
    for (int i = 0; i < SAMPLES; i++) {
        double before = probe_us();
        double us = sample_us(take_step, pattern, steps) / pattern->operations;
        double after = probe_us();
        if (rank == 0)
            printf("%s %d %.4f %.4f %.4f\n", pattern->name, pattern->bytes, us, before, after);
    }
}

static bool is_named(const char *name, int count, char **names)
{
    for (int i = 0; i < count; i++)
        if (strcmp(name, names[i]) == 0)
            return true;
    return count <= 0;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    bool each_sample = argc > 1 && strcmp(argv[1], "--samples") == 0;
    argc -= each_sample;
    argv += each_sample;
    int divisor = argc > 1 ? atoi(argv[1]) : 1;
    if (ranks < 2 || ranks > MOST_RANKS || divisor < 1) {
        fprintf(stderr, "usage: patterns [--samples] [DIVISOR [NAME...]], on 2 to %d ranks\n", MOST_RANKS);
        MPI_Finalize();
        return 2;
    }
    for (size_t i = 0; i < sizeof patterns / sizeof patterns[0]; i++) {
        if (!is_named(patterns[i].name, argc - 2, argv + 2))
            continue;
        int steps = (patterns[i].steps + divisor - 1) / divisor;
        if (each_sample) {
            print_samples(&patterns[i], steps);
            continue;
        }
        double us = median_us(take_step, &patterns[i], steps) / patterns[i].operations;
        if (rank == 0)
            printf("%s %d %.4f\n", patterns[i].name, patterns[i].bytes, us);
    }
    MPI_Finalize();
    return 0;
}
