/* Noticing a rival: a process from outside the job that keeps a rank's core whenever the rank yields it.
 *
 * Each yield then costs a whole turn of milliseconds, while a sleeper gets its core back as soon as it is
 * woken. One slow yield is no proof, since the agent or the hypervisor may have come in between. */
#ifndef KEEL_BASE_RIVAL_H
#define KEEL_BASE_RIVAL_H

#include <stdbool.h>

#include "base/bits.h"
#include "base/clock.h"

#define KEEL_SLOW_YIELD_NS (500 * KEEL_US)
#define KEEL_RIVAL_GAP_NS (20 * KEEL_MS) /* between two slow yields that prove one */
#define KEEL_RIVAL_STAY_NS (200 * KEEL_MS)

/* It starts as zeros. */
struct keel_rival {
    uint64_t slow_ns;  /* when the last slow yield ended */
    uint64_t until_ns; /* it is taken to be there for so long */
};

static inline void keel_rival_note_yield(struct keel_rival *rival, uint64_t began_ns, uint64_t ended_ns)
{
    if (ended_ns - began_ns < KEEL_SLOW_YIELD_NS)
        return;
    if (began_ns - keel_max(rival->slow_ns, rival->until_ns) < KEEL_RIVAL_GAP_NS)
        rival->until_ns = ended_ns + KEEL_RIVAL_STAY_NS;
    rival->slow_ns = ended_ns;
}

/* After a restore on another host, the clock may be anywhere. */
static inline bool keel_rival_is_there(const struct keel_rival *rival, uint64_t now_ns)
{
    return rival->until_ns - now_ns - 1 < KEEL_RIVAL_STAY_NS;
}

#endif
