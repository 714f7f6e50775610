/* A team: the ranks that take part in collectives together, as one of them sees it. */
#ifndef KEEL_COLLECTIVE_TEAM_H
#define KEEL_COLLECTIVE_TEAM_H

#include <stdint.h>

#include "engine/engine.h"

struct keel_plan;

/* Ranks of the job, in order. A range needs no table. */
struct keel_members {
    int size;
    int first, stride; /* of a range */
    const int *table;  /* NULL for a range; borrowed */
};

static inline int keel_member(const struct keel_members *members, int index)
{
    return members->table ? members->table[index] : members->first + index * members->stride;
}

enum { KEEL_CACHED_PLANS = 8 };

/* Idle plans with their scratch memory, shared by all the teams on one engine. Zeroed, it is empty. */
struct keel_plan_cache {
    int count;
    struct keel_plan *plans[KEEL_CACHED_PLANS]; /* the last used comes last */
};

/* Frees the idle plans. The cache can still be used. */
void keel_plan_cache_clear(struct keel_plan_cache *cache);

/* A plain value, made with an initialiser, that owns nothing. It stays in place and unchanged while any
 * plan made on it exists. */
struct keel_team {
    struct keel_engine *engine;
    struct keel_plan_cache *cache;
    uint64_t context; /* the same on all members, on both sides; nothing else may use it */
    int rank;         /* this member's index in `local` */
    struct keel_members local;
    struct keel_members remote; /* the other side of a two-sided team; else its size is 0 */

    /* The layer's own, zero at first: how many plans of each sort were made. */
    uint32_t single_plans, persistent_plans;
};

/* The members that a collective's data comes from and goes to. */
static inline const struct keel_members *keel_team_partners(const struct keel_team *team)
{
    return team->remote.size ? &team->remote : &team->local;
}

#endif
