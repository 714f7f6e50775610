/* Dealing a host's ranks out to fewer cores. */
#ifndef KEEL_BASE_SPREAD_H
#define KEEL_BASE_SPREAD_H

/* They take the cores in turn, but each round starts at another. So the even ranks are spread too, and the
 * first half, and most other sets that a program may give more work. Where that leaves two rounds or more,
 * they go in pairs, since neighbours often exchange the most and then find it in their core's cache. */
static inline int keel_core_of(int place, int ranks, int cores)
{
    const int paired = ranks >= 4 * cores ? ranks - ranks % (2 * cores) : 0;
    int core = 0;
    for (int rest = place < paired ? place / 2 : place; rest && cores > 1; rest /= cores)
        core = (core + rest) % cores;
    return core;
}

#endif
