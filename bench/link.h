/* Times a link between two processes, in the same way for whatever carries the messages. Side 0 prints
 * "latency MICROSECONDS" (8 bytes, half a round trip) and "bandwidth GB/S" (1 MiB messages, one way).
 *
 * As in patterns.c, the sender writes each message and the receiver reads it, one word of each cache line. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "require.h"

enum { LONG_BYTES = 1 << 20, LINE_BYTES = 64, WINDOW = 4, SAMPLES = 9 };

/* The includer's. At most WINDOW messages are started before `finish_all`, and they match in order. */
static void start_send(void *message, size_t bytes);
static void start_receive(void *message, size_t bytes);
static void finish_all(void);

static _Alignas(4096) char buffers[WINDOW][LONG_BYTES];

static void transfer(int sends, int messages, size_t bytes, uint64_t serial)
{
    for (int i = 0; i < messages; i++) {
        for (size_t at = 0; sends && at < bytes; at += LINE_BYTES)
            memcpy(buffers[i] + at, &serial, sizeof serial);
        (sends ? start_send : start_receive)(buffers[i], bytes);
    }
    finish_all();
    int wrong = 0;
    for (int i = 0; !sends && i < messages; i++)
        for (size_t at = 0; at < bytes; at += LINE_BYTES)
            wrong |= memcmp(buffers[i] + at, &serial, sizeof serial) != 0;
    require(!wrong, "checking a message");
}

static double now_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static int compare(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* The median time of `bursts` bursts and a short answer. */
static double time_exchange(int side, int repeats, int bursts, int messages, size_t bytes)
{
    static uint64_t serial;
    double seconds[SAMPLES];
    for (int sample = 0; sample < SAMPLES; sample++) {
        const double start = now_seconds();
        for (int i = 0; i < repeats; i++) {
            for (int burst = 0; burst < bursts; burst++)
                transfer(side == 0, messages, bytes, ++serial);
            transfer(side == 1, 1, sizeof serial, ++serial);
        }
        seconds[sample] = (now_seconds() - start) / repeats;
    }
    qsort(seconds, SAMPLES, sizeof *seconds, compare);
    return seconds[SAMPLES / 2];
}

static void measure(int side)
{
    enum { ROUND_TRIPS = 2000, BURSTS = 48 };
    const double round_trip = time_exchange(side, ROUND_TRIPS, 1, 1, sizeof(uint64_t));
    const double stream = time_exchange(side, 1, BURSTS, WINDOW, LONG_BYTES);
    if (side == 0)
        printf("latency %.3f\nbandwidth %.3f\n", round_trip / 2 * 1e6,
               (double)BURSTS * WINDOW * LONG_BYTES / stream * 1e-9);
}

/* For a bare library: the sides swap addresses through files of the working folder. */
static inline void swap_addresses(int side, const void *own, size_t own_bytes, void *other, size_t room_bytes)
{
    static const char *const names[] = {"address-0", "address-1"}, *const drafts[] = {"draft-0", "draft-1"};
    FILE *file = fopen(drafts[side], "w");
    require(file && fwrite(own, own_bytes, 1, file) && !fclose(file) && !rename(drafts[side], names[side]),
            "writing the address");
    while (!(file = fopen(names[!side], "r")))
        usleep(1000);
    require(fread(other, 1, room_bytes, file) && !fclose(file) && !remove(names[!side]),
            "reading the address");
}
