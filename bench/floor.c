/* Some of patterns.c with no library: what the machine allows two processes. Prints as `patterns --samples`.
 *
 *     floor ring        two copies, through shared memory that stays in the cache
 *     floor log         the same through 128 MiB that have been used before, fetched ahead during waits
 *     floor uncached    the same, but written past the cache
 *
 * No log here grows, and no checkpoint is taken. */
#define _GNU_SOURCE
#include <stdbool.h>
#include <string.h>
#include <time.h>

#include "base/prefetch.h"
#include "datatype/cold.c" // NOLINT(bugprone-suspicious-include)
#include "pair.h"

enum { PIECE_BYTES = 8 << 10, MOST_BYTES = 256 << 10, RING_BYTES = 2 << 20, LOG_BYTES = 128 << 20 };
enum { SAMPLES = 7, SAMPLE_BYTES = 32 << 20, PROBES = 100, LINES_PER_POLL = 8, ADVICE_COLLAPSE = 25 };

static struct board {
    struct count written[2], ball, over;
} * board;
static char *areas[2];
static size_t area_bytes, written, fetched, taken; /* the last three grow for ever */
static bool uncached, fetches;
static _Alignas(4096) char outgoing[MOST_BYTES], incoming[MOST_BYTES];

static double now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static void stamp(size_t bytes, char serial)
{
    for (size_t at = 0; at < bytes; at += KEEL_LINE_BYTES)
        outgoing[at] = serial;
}

static void verify(size_t bytes, char serial)
{
    char wrong = 0;
    for (size_t at = 0; at < bytes; at += KEEL_LINE_BYTES)
        wrong = (char)(wrong | (incoming[at] ^ serial));
    require(!wrong, "checking the data");
}

static void put(size_t bytes)
{
    for (size_t at = 0; at < bytes; at += PIECE_BYTES) {
        char *piece = areas[side] + (written & (area_bytes - 1));
        if (uncached)
            keel_copy_uncached(piece, outgoing + at, PIECE_BYTES);
        else
            keel_copy_to_cold(piece, outgoing + at, PIECE_BYTES);
        raise_count(&board->written[side], written += PIECE_BYTES);
    }
    fetched = written;
}

static void take(size_t bytes)
{
    for (size_t at = 0; at < bytes; at += PIECE_BYTES, taken += PIECE_BYTES) {
        while (!has_reached(&board->written[!side], taken + PIECE_BYTES))
            for (int i = 0; fetches && i < LINES_PER_POLL && fetched < written + bytes;
                 i++, fetched += KEEL_LINE_BYTES)
                keel_prefetch_for_writing(areas[side] + (fetched & (area_bytes - 1)));
        memcpy(incoming + at, areas[!side] + (taken & (area_bytes - 1)), PIECE_BYTES);
    }
}

static void pingpong(size_t bytes, char serial)
{
    if ((serial & 1) == side) {
        stamp(bytes, serial);
        put(bytes);
    } else {
        take(bytes);
        verify(bytes, serial);
    }
}

static void exchange(size_t bytes, char serial)
{
    stamp(bytes, serial);
    put(bytes);
    take(bytes);
    verify(bytes, serial);
}

static void alltoall(size_t bytes, char serial)
{
    stamp(2 * bytes, serial);
    put(bytes);
    memcpy(incoming + bytes, outgoing + bytes, bytes);
    take(bytes);
    verify(2 * bytes, serial);
}

static double probe_us(void)
{
    static uint64_t strokes;
    double start = 0;
    for (int i = -PROBES / 5; i < PROBES; i++, strokes++) {
        start = i ? start : now_us();
        while (!has_reached(&board->ball, strokes))
            continue;
        if ((int)(strokes % 2) == side)
            raise_count(&board->ball, strokes + 1);
    }
    return (now_us() - start) / PROBES;
}

static void measure(const char *name, void (*step)(size_t bytes, char serial), size_t bytes)
{
    const size_t steps = SAMPLE_BYTES / bytes;
    for (int sample = 0; sample < SAMPLES; sample++) {
        const double before = probe_us(), start = now_us();
        for (size_t i = 0; i < steps; i++)
            step(bytes, (char)i);
        const double us = (now_us() - start) / (double)steps, after = probe_us();
        if (!side)
            printf("%s %zu %.4f %.4f %.4f\n", name, bytes, us, before, after);
    }
}

/* In huge pages, if the kernel will. */
static char *make_area(void)
{
    const int fd = memfd_create("floor", 0);
    require(fd >= 0 && !ftruncate(fd, (off_t)area_bytes), "making shared memory");
    char *room = share(area_bytes + RING_BYTES);
    char *area = mmap(room + -(uintptr_t)room % RING_BYTES, area_bytes, PROT_READ | PROT_WRITE,
                      MAP_SHARED | MAP_FIXED, fd, 0);
    require(area != MAP_FAILED, "mapping shared memory");
    memset(area, 0, area_bytes);
    madvise(area, area_bytes, ADVICE_COLLAPSE);
    return area;
}

int main(int count, char **arguments)
{
    require(count == 2, "reading the way");
    uncached = !strcmp(arguments[1], "uncached");
    fetches = !strcmp(arguments[1], "log");
    area_bytes = uncached || fetches ? LOG_BYTES : RING_BYTES;
    board = share(sizeof *board);
    areas[0] = make_area();
    areas[1] = make_area();
    become_two();
    for (size_t done = 0; done < area_bytes; done += MOST_BYTES)
        exchange(MOST_BYTES, 0);
    measure("pingpong", pingpong, 16 << 10);
    measure("pingpong", pingpong, 256 << 10);
    measure("exchange", exchange, 64 << 10);
    measure("alltoall", alltoall, 16 << 10);
    part(&board->over, idle);
}
