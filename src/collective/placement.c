/* How a team's members lie on the hosts. */
#include <stdlib.h>

#include "collective/plan.h"

static bool begins_cluster(const struct keel_team *team, int member)
{
    const int *hosts = team->site->hosts;
    return !member ||
           hosts[keel_member(&team->local, member)] != hosts[keel_member(&team->local, member - 1)];
}

static bool list_clusters(struct keel_team *team, int count)
{
    struct keel_placement *placement = &team->placement;
    placement->firsts = calloc((size_t)count + 1, sizeof *placement->firsts);
    if (!placement->firsts)
        return false;
    for (int member = 0; member < team->local.size; member++) {
        if (begins_cluster(team, member))
            placement->firsts[placement->clusters++] = member;
        if (member == team->rank)
            placement->cluster = placement->clusters - 1;
    }
    placement->firsts[count] = team->local.size;
    placement->key = KEEL_CLUSTERED + team->cache->clustered_teams++;
    return true;
}

bool keel_team_place(struct keel_team *team)
{
    const struct keel_site *site = team->site;
    int clusters = 1;
    for (int member = 1; site && site->hosts && member < team->local.size; member++)
        clusters += begins_cluster(team, member);
    if (clusters > 1 && clusters < team->local.size)
        return list_clusters(team, clusters);
    team->placement.key = clusters > 1            ? KEEL_SCATTERED
                          : site && site->crowded ? KEEL_CROWDED
                                                  : KEEL_TOGETHER;
    return true;
}
