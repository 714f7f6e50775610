/* What the outside providers share: taking turns to join, and keeping track of runs. */
#include <assert.h>
#include <stdlib.h>

#include "base/bits.h"
#include "collective/outside/driver.h"
#include "transport/library.h"

struct outside {
    struct keel_provider provider;
    const struct keel_outside_driver *driver;
    struct keel_outside_setup setup;
    bool connected;
    struct keel_link joining; /* groups */
    struct group *turn;       /* the one that this member has voted for or is joining, or NULL */
    unsigned next_number;
    struct keel_link unposted, posted; /* runs, in order */
};

/* The libraries mix up joins that overlap, and members may begin those of different teams in any order. So
 * once all of a team have arrived, they vote until all are free at once. Each is free only for the least of
 * its teams that have got so far, so the least of all gets its turn. */
enum stage { ARRIVING, VOTING, JOINING, SETTLED };
enum { IS_BUSY, NUMBER, BALLOT_WORDS };

struct group {
    struct keel_outside_group shared;
    struct keel_membership *membership; /* NULL once left; the others may still need this member's votes */
    struct keel_team side;              /* for the votes */
    enum stage stage;
    struct keel_plan *plan;
    uint32_t ballot[BALLOT_WORDS];
    struct keel_reduction most;
    struct keel_link link;
    int ranks[];
};

struct run {
    struct keel_outside_run shared;
    struct keel_offload *offload;
    struct keel_link link;
    max_align_t operand[]; /* a copy, if it is where the result goes */
};

static struct outside *outside_of(const struct keel_provider *provider)
{
    return KEEL_CONTAINER_OF(provider, struct outside, provider);
}

static void *check_memory(const struct outside *outside, void *memory)
{
    if (!memory)
        outside->setup.fail("no memory for an offloaded collective");
    return memory;
}

static void check(const struct outside *outside, enum keel_status status, const struct keel_error *why)
{
    if (status)
        outside->setup.fail(why->text);
}

/* With tags of its own, so that its plans need not be made in order with the team's. */
static struct keel_team side_team(const struct outside *outside, const struct keel_team *team)
{
    return (struct keel_team){.engine = team->engine,
                              .cache = team->cache,
                              .site = team->site,
                              .context = team->context,
                              .rank = team->rank,
                              .local = team->local,
                              .aside = (uint32_t)outside->provider.id};
}

static struct keel_plan *begin(struct keel_team *team, struct keel_collective collective)
{
    collective.flags |= KEEL_INTERNAL;
    struct keel_plan *plan = keel_plan_make(team, &collective);
    if (plan)
        keel_plan_start(plan, NULL, NULL);
    return plan;
}

enum keel_status keel_outside_allgather(struct keel_outside_setup *setup, const void *mine, void *all,
                                        size_t bytes, struct keel_error *why)
{
    struct keel_plan *plan = begin(&setup->everyone, keel_allgather(mine, all, bytes));
    if (!plan)
        return keel_fail(why, KEEL_ERR_NO_MEMORY, "no memory for the other ranks' addresses");
    setup->wait(keel_plan_done, plan);
    const bool mismatched = keel_plan_mismatch(plan);
    keel_plan_release(plan);
    return mismatched
               ? keel_fail(why, KEEL_ERR_UNSUPPORTED,
                           "the ranks have different collective libraries; install the same on all hosts")
               : KEEL_OK;
}

static enum keel_verdict query(const struct keel_provider *provider, const struct keel_query *query)
{
    if (query->remote_members)
        return KEEL_DECLINED_TEAM;
    if (query->persistent)
        return KEEL_DECLINED_PERSISTENT;
    if (query->kind != KEEL_BARRIER && !query->bytes)
        return KEEL_DECLINED_SIZE;
    return outside_of(provider)->driver->query(query);
}

static void join(struct keel_membership *membership)
{
    struct outside *outside = outside_of(membership->provider);
    const struct keel_team *team = membership->team;
    const int size = team->local.size;
    struct group *group = check_memory(outside, calloc(1, sizeof *group + (size_t)size * sizeof(int)));
    for (int member = 0; member < size; member++)
        group->ranks[member] = keel_member(&team->local, member);
    group->shared = (struct keel_outside_group){.ranks = group->ranks, .size = size, .rank = team->rank};
    group->membership = membership;
    group->side = side_team(outside, team);
    group->side.local = (struct keel_members){.size = size, .table = group->ranks};
    keel_reduction_init(&group->most, KEEL_MAX, KEEL_UINT32);
    group->plan = check_memory(outside, begin(&group->side, keel_barrier()));
    keel_list_append(&outside->joining, &group->link);
    membership->state = group;
}

static void destroy_group(const struct outside *outside, struct group *group)
{
    if (group->shared.joined)
        outside->driver->leave(&group->shared);
    free(group);
}

static void leave(struct keel_membership *membership)
{
    struct group *group = membership->state;
    group->membership = NULL;
    if (group->stage == SETTLED)
        destroy_group(outside_of(membership->provider), group);
}

/* Teams that have a member in common differ in their contexts. */
static bool is_free_for(struct outside *outside, const struct group *group)
{
    KEEL_LIST_EACH(link, &outside->joining) {
        const struct group *other = KEEL_CONTAINER_OF(link, struct group, link);
        if (other->stage == VOTING && other->side.context < group->side.context)
            return false;
    }
    return !outside->turn;
}

static void vote(struct outside *outside, struct group *group)
{
    const struct keel_combiner most = keel_combiner_of(&group->most);
    group->stage = VOTING;
    group->ballot[IS_BUSY] = !is_free_for(outside, group);
    group->ballot[NUMBER] = outside->next_number;
    if (!group->ballot[IS_BUSY])
        outside->turn = group;
    group->plan = check_memory(
        outside, begin(&group->side, keel_allreduce(group->ballot, group->ballot, BALLOT_WORDS, most)));
}

static void settle(struct outside *outside, struct group *group, enum keel_verdict verdict)
{
    outside->turn = NULL;
    keel_list_remove(&group->link);
    keel_team_leave(&group->side);
    group->stage = SETTLED;
    if (group->membership)
        keel_membership_settle(group->membership, verdict);
    else
        destroy_group(outside, group);
}

static void count_votes(struct outside *outside, struct group *group)
{
    keel_plan_release(group->plan);
    if (group->stage == ARRIVING || group->ballot[IS_BUSY]) {
        if (outside->turn == group)
            outside->turn = NULL;
        vote(outside, group);
        return;
    }
    group->stage = JOINING;
    group->shared.number = group->ballot[NUMBER];
    if (group->shared.number < outside->driver->most_groups)
        outside->next_number = group->shared.number + 1;
}

static void advance_joins(struct outside *outside)
{
    KEEL_LIST_EACH(link, &outside->joining) {
        struct group *group = KEEL_CONTAINER_OF(link, struct group, link);
        if (group->stage != JOINING && keel_plan_done(group->plan))
            count_votes(outside, group);
    }
    struct group *group = outside->turn;
    struct keel_error why;
    if (!group || group->stage != JOINING)
        return;
    if (group->shared.number == outside->driver->most_groups) {
        settle(outside, group, KEEL_DECLINED_GROUP_QUOTA);
        return;
    }
    check(outside, outside->driver->join(&group->shared, &why), &why);
    if (group->shared.joined)
        settle(outside, group, KEEL_TAKEN);
}

static void finish(struct run *run, enum keel_verdict verdict)
{
    struct keel_offload *offload = run->offload;
    free(run);
    keel_offload_finish(offload, verdict);
}

static void post_runs(struct outside *outside)
{
    while (!keel_list_empty(&outside->unposted)) {
        struct run *run = KEEL_CONTAINER_OF(outside->unposted.next, struct run, link);
        struct keel_error why;
        const enum keel_status status = outside->driver->post(&run->shared, &why);
        if (status == KEEL_ERR_BUSY)
            return;
        keel_list_remove(&run->link);
        assert(outside->unposted.next != &run->link);
        if (status == KEEL_ERR_UNSUPPORTED) {
            finish(run, KEEL_DECLINED_OPERATION);
            continue;
        }
        check(outside, status, &why);
        keel_list_append(&outside->posted, &run->link);
    }
}

/* Only some members may be working in place, which the libraries do not allow for. */
static void start(struct keel_offload *offload)
{
    struct outside *outside = outside_of(offload->membership->provider);
    const struct group *group = offload->membership->state;
    const size_t copied_bytes = offload->in == offload->out ? offload->query.bytes : 0;
    struct run *run = check_memory(outside, malloc(sizeof *run + copied_bytes));
    run->shared = (struct keel_outside_run){
        .query = &offload->query, .group = &group->shared, .in = offload->in, .out = offload->out};
    if (copied_bytes)
        run->shared.in = memcpy(run->operand, offload->in, copied_bytes);
    run->offload = offload;
    keel_list_append(&outside->unposted, &run->link);
    post_runs(outside);
}

/* Whoever is told of an end may add to these lists, but only this takes from them. */
static bool progress(struct keel_provider *provider)
{
    struct outside *outside = outside_of(provider);
    struct keel_error why;
    const bool busy = !keel_list_empty(&outside->joining) || !keel_list_empty(&outside->unposted) ||
                      !keel_list_empty(&outside->posted);
    if (!outside->connected)
        return false;
    check(outside, outside->driver->progress(&why), &why);
    advance_joins(outside);
    post_runs(outside);
    KEEL_LIST_EACH(link, &outside->posted) {
        struct run *run = KEEL_CONTAINER_OF(link, struct run, link);
        if (outside->driver->test)
            check(outside, outside->driver->test(&run->shared, &why), &why);
        if (run->shared.done) {
            keel_list_remove(link);
            finish(run, KEEL_TAKEN);
        }
    }
    return busy;
}

enum keel_status keel_outside_load(enum keel_provider_id id, struct keel_provider **provider,
                                   struct keel_error *why)
{
    static const struct keel_provider_ops ops = {
        .query = query, .join = join, .start = start, .progress = progress, .leave = leave};
    static struct outside outsides[KEEL_PROVIDERS];
    struct outside *outside = &outsides[id];
    *outside =
        (struct outside){.provider = {&ops, id},
                         .driver = id == KEEL_PROVIDER_UCC ? &keel_ucc_collectives : &keel_ofi_collectives};
    keel_list_init(&outside->joining);
    keel_list_init(&outside->unposted);
    keel_list_init(&outside->posted);
    *provider = &outside->provider;
    enum keel_status status = keel_shelter_enter(outside->driver->settings, why);
    if (status)
        return status;
    status = outside->driver->load(why);
    keel_shelter_leave();
    return status;
}

enum keel_status keel_outside_connect(struct keel_provider *provider, const struct keel_outside_setup *setup,
                                      struct keel_error *why)
{
    struct outside *outside = outside_of(provider);
    outside->setup = *setup;
    outside->setup.everyone = side_team(outside, &setup->everyone);
    enum keel_status status = keel_shelter_enter(outside->driver->settings, why);
    if (status)
        return status;
    status = outside->driver->connect(&outside->setup, why);
    keel_shelter_leave();
    outside->connected = !status;
    return status;
}
