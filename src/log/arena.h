/* The arena: all the logs of one host, in one piece of memory that outlives any rank. */
#ifndef KEEL_LOG_ARENA_H
#define KEEL_LOG_ARENA_H

#include <stdbool.h>

#include "log/board.h"

#define KEEL_LOG_LEAST_BYTES KEEL_MIB

struct keel_arena {
    char *base;
    size_t bytes;
    int ranks;
};

#endif
