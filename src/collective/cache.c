/* Where plans come from. A program repeats its collectives, so a released plan is kept: for the same
 * description it runs again as it is, and for another its memory is used again. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "base/bits.h"
#include "collective/plan.h"

static inline bool same_buffer(const struct keel_blocks *a, const struct keel_blocks *b)
{
    return a->first.base == b->first.base && a->first.bytes == b->first.bytes &&
           a->first.layout == b->first.layout && a->stride == b->stride;
}

/* Field by field, since wide loads would wait for the narrow stores that have just made `wanted`. */
static inline bool fits(const struct keel_plan *plan, const struct keel_team *team,
                        const struct keel_collective *wanted)
{
    const struct keel_collective *had = &plan->collective;
    return had->kind == wanted->kind && same_buffer(&had->recv, &wanted->recv) &&
           same_buffer(&had->send, &wanted->send) && had->root == wanted->root &&
           had->flags == wanted->flags && had->combiner.apply == wanted->combiner.apply &&
           had->combiner.state == wanted->combiner.state &&
           had->combiner.element_bytes == wanted->combiner.element_bytes &&
           had->combiner.loose == wanted->combiner.loose && plan->reusable && plan->rank == team->rank &&
           plan->size == team->local.size && plan->remote_size == team->remote.size &&
           plan->placement == team->placement.key;
}

/* Tables are not kept, so a description that has one cannot be known again. */
static inline bool is_reusable(const struct keel_collective *collective)
{
    return !collective->send.each && !collective->recv.each && !collective->neighbours;
}

static inline struct keel_plan *take(struct keel_plan_cache *cache, int index)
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

__attribute__((noinline)) static struct keel_plan *build(struct keel_team *team,
                                                         const struct keel_collective *collective)
{
    struct keel_plan *plan = take_spare(team->cache);
    if (!plan)
        return NULL;
    plan->collective = *collective;
    plan->team = team;
    plan->placement = team->placement.key;
    plan->rank = team->rank;
    plan->size = team->local.size;
    plan->remote_size = team->remote.size;
    plan->reusable = is_reusable(collective);
    if (!keel_plan_build(plan)) {
        keel_plan_destroy(plan);
        return NULL;
    }
    plan->oversized = keel_plan_is_oversized(plan);
    return plan;
}

static struct keel_plan *make(struct keel_team *team, const struct keel_collective *collective, uint32_t tag)
{
    struct keel_plan_cache *cache = team->cache;
    if (KEEL_UNLIKELY(!team->placement.key) && !keel_team_place(team))
        return NULL;
    int index = is_reusable(collective) ? cache->count - 1 : -1;
    while (index >= 0 && !fits(cache->plans[index], team, collective))
        index--;
    struct keel_plan *plan = index >= 0 ? take(cache, index) : build(team, collective);
    if (!plan)
        return NULL;
    plan->team = team;
    keel_plan_route(plan);
    plan->tag = (int32_t)tag;
    plan->mismatched = false;
    plan->offered = team->site && team->site->provider_count && !(collective->flags & KEEL_INTERNAL);
    if (KEEL_UNLIKELY(plan->offered) && !keel_plan_offer(plan, tag >= KEEL_TAGS_OF_A_SORT)) {
        keel_plan_destroy(plan);
        return NULL;
    }
    return plan;
}

struct keel_plan *keel_plan_make(struct keel_team *team, const struct keel_collective *collective)
{
    return make(team, collective, keel_team_next_tag(team));
}

struct keel_plan *keel_plan_make_persistent(struct keel_team *team, const struct keel_collective *collective)
{
    return make(team, collective, KEEL_TAGS_OF_A_SORT + team->persistent_plans++ % KEEL_TAGS_OF_A_SORT);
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
