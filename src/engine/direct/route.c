#include "engine/direct/route.h"

#include <stdlib.h>

/* Within a host the children copy side by side, so the tree is wide. Between hosts they share the parent's
 * link, so it is binomial. */
enum { NEAR_CHILDREN = 8 };

struct order {
    const struct keel_arena *arena;
    int32_t first_host;
};

static int32_t host_of(const struct keel_arena *arena, int rank)
{
    return keel_arena_bell(arena, rank)->host;
}

static int by_host(const void *left, const void *right, void *argument)
{
    const struct order *order = argument;
    const int32_t a = *(const int32_t *)left, b = *(const int32_t *)right;
    const uint32_t a_host = (uint32_t)(host_of(order->arena, a) - order->first_host),
                   b_host = (uint32_t)(host_of(order->arena, b) - order->first_host);
    return a_host != b_host ? (a_host > b_host) - (a_host < b_host) : a - b;
}

size_t keel_route_plan(const struct keel_arena *arena, int ranks, int root, bool one_per_host, int32_t *route)
{
    struct order order = {arena, host_of(arena, root)};
    for (int rank = 0; rank < ranks; rank++)
        route[rank] = rank;
    qsort_r(route, (size_t)ranks, sizeof *route, by_host, &order);

    size_t count = 1;
    for (int i = 1; i < ranks; i++) {
        if (host_of(arena, route[i]) != host_of(arena, keel_route_rank(route[count - 1])))
            route[count++] = ~route[i];
        else if (!one_per_host)
            route[count++] = route[i];
    }
    return count;
}

size_t keel_route_near_branch(const int32_t *route, size_t count)
{
    size_t near = 0;
    while (near < count && route[near] >= 0)
        near++;
    return (near + NEAR_CHILDREN - 1) / NEAR_CHILDREN;
}

size_t keel_route_last_branch(const int32_t *route, size_t count, size_t most_near)
{
    size_t hosts = 0;
    for (size_t i = 0; i < count; i++)
        hosts += route[i] < 0;
    if (!hosts)
        return count - keel_min(count, most_near);
    size_t start = count;
    for (size_t left = (hosts + 1) / 2; left;)
        left -= route[--start] < 0;
    return start;
}
