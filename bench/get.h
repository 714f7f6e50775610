/* Times a get between two processes of one host, in the same way for whatever does it. Side 0 prints "BYTES
 * MICROSECONDS" for each size.
 *
 * The sides take turns. One writes its buffer and says so; the other then gets it, and reads it. So the time
 * includes that word, and touching one byte of each cache line at both ends. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "require.h"

enum {
    MOST_BYTES = 4 << 20,
    LINE_BYTES = 64,
    SAMPLES = 9,
    SAMPLE_BYTES = 16 << 20,
    WARMING_BYTES = 256 << 20
};

/* The includer's. `offer` makes `source` available to the other side, whose `take` puts it in `destination`.
 */
static void offer(size_t bytes);
static void take(size_t bytes);

static char *source, *destination;

static void take_turns(int side, size_t bytes, size_t turns)
{
    static char serial;
    for (size_t turn = 0; turn < 2 * turns; turn++) {
        const char value = ++serial;
        char *const memory = (int)(turn % 2) == side ? source : destination;
        char wrong = 0;
        if (memory == source) {
            for (size_t at = 0; at < bytes; at += LINE_BYTES)
                memory[at] = value;
            offer(bytes);
        } else {
            take(bytes);
            for (size_t at = 0; at < bytes; at += LINE_BYTES)
                wrong = (char)(wrong | (memory[at] ^ value));
        }
        require(!wrong, "checking the data");
    }
}

static int by_size(const void *left, const void *right)
{
    const double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static void measure(int side)
{
    memset(source, 0, MOST_BYTES);
    memset(destination, 0, MOST_BYTES);
    take_turns(side, MOST_BYTES, WARMING_BYTES / MOST_BYTES); /* a log has been round once */
    for (size_t bytes = 16 << 10; bytes <= MOST_BYTES; bytes *= 4) {
        const size_t turns = SAMPLE_BYTES / bytes;
        double us[SAMPLES];
        for (int sample = 0; sample < SAMPLES; sample++) {
            struct timespec start, end;
            clock_gettime(CLOCK_MONOTONIC, &start);
            take_turns(side, bytes, turns);
            clock_gettime(CLOCK_MONOTONIC, &end);
            us[sample] =
                (double)(end.tv_sec - start.tv_sec) * 1e6 + (double)(end.tv_nsec - start.tv_nsec) / 1e3;
        }
        qsort(us, SAMPLES, sizeof *us, by_size);
        if (side == 0)
            printf("%zu %.3f\n", bytes, us[SAMPLES / 2] / (double)(2 * turns));
    }
}

static inline void allocate_buffers(void)
{
    source = aligned_alloc(4096, MOST_BYTES);
    destination = aligned_alloc(4096, MOST_BYTES);
    require(source && destination, "allocating");
}
