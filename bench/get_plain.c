/* The measurement of get.h with no library: what the machine allows.
 *
 *     get_plain ring    two copies, piece by piece, through shared memory that stays in cache
 *     get_plain log     the same through a large log, whose pages have been used before
 *     get_plain cma     one copy, by cross-memory attach */
#define _GNU_SOURCE
#include <sys/uio.h>

#include "get.h"
#include "pair.h"

enum { PIECE_BYTES = 8 << 10, RING_BYTES = 256 << 10 };

static struct board {
    struct count written[2], read[2], over;
} * board;
static char *rings[2];
static size_t slots; /* in a ring; 0 without one */
static uint64_t written, read_so_far;

static void offer(size_t bytes)
{
    if (!slots)
        raise_count(&board->written[side], ++written);
    for (size_t at = 0; slots && at < bytes; at += PIECE_BYTES) {
        while (at >= slots * PIECE_BYTES && !has_reached(&board->read[side], written + 1 - slots))
            continue;
        memcpy(rings[side] + written % slots * PIECE_BYTES, source + at, PIECE_BYTES);
        raise_count(&board->written[side], ++written);
    }
}

static void take(size_t bytes)
{
    for (size_t at = 0; at < bytes; at += slots ? PIECE_BYTES : bytes) {
        while (!has_reached(&board->written[!side], read_so_far + 1))
            continue;
        if (slots)
            memcpy(destination + at, rings[!side] + read_so_far % slots * PIECE_BYTES, PIECE_BYTES);
        else
            require(process_vm_readv(other_pid, &(struct iovec){destination, bytes}, 1,
                                     &(struct iovec){source, bytes}, 1, 0) == (ssize_t)bytes,
                    "process_vm_readv");
        read_so_far++;
        if (slots && bytes > slots * PIECE_BYTES)
            raise_count(&board->read[!side], read_so_far);
    }
}

int main(int count, char **arguments)
{
    require(count == 2, "reading the way");
    const size_t ring_bytes = !strcmp(arguments[1], "ring")  ? RING_BYTES
                              : !strcmp(arguments[1], "log") ? WARMING_BYTES
                                                             : 0;
    slots = ring_bytes / PIECE_BYTES;
    board = share(sizeof *board);
    for (int owner = 0; slots && owner < 2; owner++)
        rings[owner] = share(ring_bytes);
    allocate_buffers();
    become_two();
    measure(side);
    part(&board->over, idle);
}
