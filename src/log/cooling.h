/* Large slots that have been read and are left alone for a while.
 *
 * To write a line that is still in its reader's own cache, a core must first take it away from there, which
 * costs more than the copy itself. A few mebibytes later the line has moved to the cache that they share. */
#ifndef KEEL_LOG_COOLING_H
#define KEEL_LOG_COOLING_H

#include <stdint.h>

enum { KEEL_COOLING_SLOTS = 20 }; /* 2.5 MiB: more than a core's own cache, less than its share of the rest */

/* A queue. It starts as zeros. */
struct keel_cooling {
    uint32_t slots[KEEL_COOLING_SLOTS];
    uint32_t first, count;
};

/* It is not full. */
static inline void keel_cooling_add(struct keel_cooling *cooling, uint32_t slot)
{
    cooling->slots[(cooling->first + cooling->count++) % KEEL_COOLING_SLOTS] = slot;
}

/* It is not empty. */
static inline uint32_t keel_cooling_take_oldest(struct keel_cooling *cooling)
{
    const uint32_t slot = cooling->slots[cooling->first];
    cooling->first = (cooling->first + 1) % KEEL_COOLING_SLOTS;
    cooling->count--;
    return slot;
}

#endif
