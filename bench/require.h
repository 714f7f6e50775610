/* Ending a benchmark whose figures would mean nothing. */
#ifndef KEEL_BENCH_REQUIRE_H
#define KEEL_BENCH_REQUIRE_H

#include <stdio.h>
#include <stdlib.h>

static inline void require(int holds, const char *what)
{
    if (!holds) {
        fprintf(stderr, "bench: %s failed\n", what);
        exit(EXIT_FAILURE);
    }
}

#endif
