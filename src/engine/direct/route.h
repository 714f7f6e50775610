/* Routes: whom a rank passes a broadcast on to.
 *
 * A route lists ranks by host: first those on the holder's own, then the other hosts, each starting with the
 * complement of its first rank. It travels with the message, because ranks may be moved in the middle of a
 * broadcast, and trees worked out before and after that would not fit together. */
#ifndef KEEL_ENGINE_DIRECT_ROUTE_H
#define KEEL_ENGINE_DIRECT_ROUTE_H

#include "log/arena.h"

/* Fills `route`, which has room for `ranks`, for a broadcast from `root`. Returns its length. */
size_t keel_route_plan(const struct keel_arena *arena, int ranks, int root, bool one_per_host,
                       int32_t *route);

/* Where the route's last branch starts. That entry is the child, and the rest is the child's route.
 * `most_near` bounds a branch within the host. */
size_t keel_route_last_branch(const int32_t *route, size_t count, size_t most_near);

/* The `most_near` for a whole route. */
size_t keel_route_near_branch(const int32_t *route, size_t count);

static inline int keel_route_rank(int32_t entry)
{
    return entry < 0 ? ~entry : entry;
}

#endif
