#include "rank/collectives.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "collective/aggregation/aggregation.h"
#include "rank/process.h"

static struct keel_plan_cache idle_plans;
static struct keel_site site;
static struct keel_aggregation aggregation;

struct keel_team keel_rank_team(struct keel_members members, int rank)
{
    return (struct keel_team){
        .engine = keel_self.engine, .cache = &idle_plans, .site = &site, .rank = rank, .local = members};
}

void keel_rank_drop_idle_plans(void)
{
    keel_plan_cache_clear(&idle_plans);
}

static enum keel_status note_hosts(struct keel_error *why)
{
    site.crowded = keel_process.crowded;
    if (!keel_process.networked)
        return KEEL_OK;
    int *hosts = calloc((size_t)keel_self.ranks, sizeof *hosts);
    if (!hosts)
        return keel_fail(why, KEEL_ERR_NO_MEMORY, "no memory for the hosts of %d ranks", keel_self.ranks);
    for (int rank = 0; rank < keel_self.ranks; rank++)
        hosts[rank] = keel_rank_host(rank);
    site.hosts = hosts;
    return KEEL_OK;
}

enum keel_status keel_collectives_open(struct keel_error *why)
{
    keel_aggregation_init(&aggregation, keel_self.ranks, keel_self.aggregators);
    if (keel_self.aggregators)
        site.providers[site.provider_count++] = &aggregation.provider;
    return note_hosts(why);
}

const char *keel_collectives_tally(void)
{
    static char text[KEEL_TALLY_COUNTS * sizeof "ffffffffffffffff" + 1];
    _Static_assert(sizeof text <= KEEL_ERROR_TEXT_BYTES, "it goes to the agent in one message");
    if (!site.provider_count)
        return NULL;
    for (int i = 0, length = 0; i < KEEL_TALLY_COUNTS; i++)
        length += snprintf(text + length, sizeof text - (size_t)length, "%" PRIx64 " ",
                           *keel_tally_count(&site.tally, i));
    return text;
}
