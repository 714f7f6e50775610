/* A heap for each simulated process, in one piece, so that copying what is used makes an image. */
#ifndef KEEL_SIM_HEAP_H
#define KEEL_SIM_HEAP_H

#include <stdalign.h>
#include <stddef.h>

enum { HEAP_BYTES = 32 << 20, HEAP_CLASSES = 4 * 26 };

struct heap {
    size_t used;
    struct block *unused[HEAP_CLASSES];
    alignas(64) char bytes[];
};

#endif
