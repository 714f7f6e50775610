/* A team: the ranks that take part in collectives together, as one of them sees it. */
#ifndef KEEL_COLLECTIVE_TEAM_H
#define KEEL_COLLECTIVE_TEAM_H

#include <stdint.h>

#include "collective/tally.h"
#include "engine/engine.h"

struct keel_membership;
struct keel_plan;
struct keel_provider;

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
    uint64_t clustered_teams;
};

/* Frees the idle plans. The cache can still be used. */
void keel_plan_cache_clear(struct keel_plan_cache *cache);

/* What the teams on one engine know of their job. It is fixed before the first plan is made, and stays so
 * when ranks move, so that all members of a team always choose alike. */
struct keel_site {
    const int *hosts; /* for each rank of the job, a number that its host's ranks share; NULL for one host */
    bool crowded;     /* this rank's host has more ranks than cores */
    int provider_count;
    struct keel_provider *providers[KEEL_PROVIDERS]; /* in the order in which they are asked */
    struct keel_tally tally;
};

/* Polls the providers that need it, and says whether any has work outstanding. */
bool keel_site_progress(struct keel_site *site);

/* How a team's local members lie on the site's hosts. A *cluster* is a run of consecutive members on one. */
enum {
    KEEL_TOGETHER = 1, /* one cluster, with a core for each rank */
    KEEL_CROWDED,      /* one cluster, without */
    KEEL_SCATTERED,    /* each member is a cluster */
    KEEL_CLUSTERED,    /* anything else; each such team has a key of its own, from this one up */
};

struct keel_placement {
    uint64_t key; /* 0 until the team's first plan */
    /* If clustered. */
    int clusters, cluster; /* how many; this member's */
    int *firsts;           /* the first member of each, and at last the team's size */
};

/* Made with an initialiser. It stays in place and unchanged from its first plan until keel_team_leave. */
struct keel_team {
    struct keel_engine *engine;
    struct keel_plan_cache *cache;
    struct keel_site *site; /* NULL: one host, and no providers */
    uint64_t context;       /* the same on all members, on both sides; nothing else may use it */
    int rank;               /* this member's index in `local` */
    struct keel_members local;
    struct keel_members remote; /* the other side of a two-sided team; else its size is 0 */
    uint32_t aside; /* 0; or 1 or 2, in a copy by which a provider's members agree, with tags of its own */

    /* The layer's own, zero at first. */
    uint32_t single_plans, persistent_plans; /* how many were made */
    struct keel_placement placement;
    struct keel_membership *memberships[KEEL_PROVIDERS];
};

/* This member is done with the team, which has no plans left: tells the providers, without waiting, and frees
 * what the layer has kept for it. */
void keel_team_leave(struct keel_team *team);

/* The members that a collective's data comes from and goes to. */
static inline const struct keel_members *keel_team_partners(const struct keel_team *team)
{
    return team->remote.size ? &team->remote : &team->local;
}

#endif
