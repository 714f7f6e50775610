/* Where plans come from. A program repeats its collectives, so a released plan is kept: for the same
 * description it runs again as it is, and for another its memory is used again. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "base/bits.h"
#include "collective/plan.h"

#define MOST_CACHED_PLAN_BYTES (4 * KEEL_MIB)

/* A persistent plan keeps its tag for life, so those have a range that the others never wrap into. */
enum { TAGS_OF_A_SORT = 1 << 30 };

_Static_assert(sizeof(struct keel_collective) ==
                   8 + 2 * sizeof(struct keel_blocks) + sizeof(struct keel_combiner) + sizeof(void *),
               "descriptions are compared as bytes, so they have no padding");

static bool fits(const struct keel_plan *plan, const struct keel_team *team,
                 const struct keel_collective *collective)
{
    return plan->collective.recv.first.base == collective->recv.first.base && plan->reusable &&
           plan->rank == team->rank && plan->size == team->local.size &&
           plan->remote_size == team->remote.size &&
           // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): see the assertion above
           memcmp(&plan->collective, collective, sizeof *collective) == 0;
}

static struct keel_plan *take(struct keel_plan_cache *cache, int index)
{
    struct keel_plan *plan = cache->plans[index];
    cache->count--;
    if (KEEL_UNLIKELY(index < cache->count))
        memmove(&cache->plans[index], &cache->plans[index + 1],
                (size_t)(cache->count - index) * sizeof(void *));
    return plan;
}

/* The idle plan that will be missed least, or a new one while there is room. */
static struct keel_plan *take_spare(struct keel_plan_cache *cache)
{
    for (int i = 0; i < cache->count; i++)
        if (!cache->plans[i]->reusable)
            return take(cache, i);
    return cache->count == KEEL_CACHED_PLANS ? take(cache, 0) : calloc(1, sizeof(struct keel_plan));
}

static struct keel_plan *build(const struct keel_team *team, const struct keel_collective *collective)
{
    struct keel_plan *plan = take_spare(team->cache);
    if (!plan)
        return NULL;
    plan->collective = *collective;
    plan->rank = team->rank;
    plan->size = team->local.size;
    plan->remote_size = team->remote.size;
    plan->reusable = !collective->send.each && !collective->recv.each && !collective->neighbours;
    if (!keel_plan_build(plan)) {
        keel_plan_destroy(plan);
        return NULL;
    }
    plan->oversized = keel_plan_memory_bytes(plan) > MOST_CACHED_PLAN_BYTES;
    return plan;
}

static struct keel_plan *make(struct keel_team *team, const struct keel_collective *collective, uint32_t tag)
{
    struct keel_plan_cache *cache = team->cache;
    int index = cache->count - 1;
    while (index >= 0 && !fits(cache->plans[index], team, collective))
        index--;
    struct keel_plan *plan = index >= 0 ? take(cache, index) : build(team, collective);
    if (plan) {
        plan->team = team;
        plan->tag = (int32_t)tag;
        plan->mismatched = false;
    }
    return plan;
}

struct keel_plan *keel_plan_make(struct keel_team *team, const struct keel_collective *collective)
{
    return make(team, collective, team->single_plans++ % TAGS_OF_A_SORT);
}

struct keel_plan *keel_plan_make_persistent(struct keel_team *team, const struct keel_collective *collective)
{
    return make(team, collective, TAGS_OF_A_SORT + team->persistent_plans++ % TAGS_OF_A_SORT);
}

void keel_plan_release(struct keel_plan *plan)
{
    struct keel_plan_cache *cache = plan->team->cache;
    assert(!plan->running);
    if (plan->oversized) {
        keel_plan_destroy(plan);
        return;
    }
    if (cache->count == KEEL_CACHED_PLANS)
        keel_plan_destroy(take(cache, 0));
    cache->plans[cache->count++] = plan;
}

void keel_plan_cache_clear(struct keel_plan_cache *cache)
{
    while (cache->count)
        keel_plan_destroy(cache->plans[--cache->count]);
}
