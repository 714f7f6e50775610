/* Groups: those that fi_join_collective makes, and those that stand for the address of a set. */
#include <stdlib.h>

#include "fabric/refused.h"

/* Of the parties' names. Members need not use a set's address at the same point among their joins. */
enum { JOINED_SEED = 0x66696a6f, IMPLIED_SEED = 0x66696d70 };

struct keel_fi_group {
    struct fid_mc fid; /* of an implied group, only the address counts: it is FI_ADDR_NOTAVAIL */
    struct keel_fi_endpoint *endpoint;
    struct keel_link link;
    uint64_t name;
    struct keel_party *party; /* NULL if this endpoint is no member, and only took part in the join */
    struct keel_errand barrier;
    struct keel_fi_eq *eq;
    struct keel_fi_event *joined; /* until it is posted */
    size_t count;
    fi_addr_t members[];
};

struct keel_party *keel_fi_group_party(const struct keel_fi_group *group)
{
    return group->party;
}

int keel_fi_group_index(const struct keel_fi_group *group, fi_addr_t member)
{
    if (member < group->count && group->members[member] == member)
        return (int)member;
    for (size_t i = 0; i < group->count; i++)
        if (group->members[i] == member)
            return (int)i;
    return -1;
}

static bool is_own(const struct keel_fi_endpoint *endpoint, const struct keel_fi_address *address)
{
    return address && address->rank == endpoint->address.rank && address->port == endpoint->address.port;
}

static bool is_member(const struct keel_fi_endpoint *endpoint, const struct keel_fi_set *set)
{
    for (size_t i = 0; i < set->count; i++)
        if (is_own(endpoint, keel_fi_av_address(set->av, set->members[i])))
            return true;
    return false;
}

/* The same on all members, whatever places their address vectors give to the endpoints. */
static int name_set(const struct keel_fi_set *set, uint64_t seed, uint64_t *name)
{
    *name = seed;
    for (size_t i = 0; i < set->count; i++) {
        const struct keel_fi_address *address = keel_fi_av_address(set->av, set->members[i]);
        if (!address)
            return KEEL_FI_FAIL(FI_EINVAL, "member %zu has been removed from the address vector", i);
        *name = keel_party_name(*name, (uint64_t)address->rank << 32 | address->port);
    }
    return 0;
}

static int make_party(struct keel_fi_group *group, const struct keel_fi_set *set)
{
    int *ranks = malloc(set->count * sizeof *ranks);
    if (!ranks)
        return -FI_ENOMEM;
    for (size_t i = 0; i < set->count; i++)
        ranks[i] = (int)keel_fi_av_address(set->av, set->members[i])->rank;
    struct keel_error why;
    const enum keel_status status =
        keel_party_create(ranks, (int)set->count, group->name, &group->party, &why);
    free(ranks);
    return status ? KEEL_FI_FAIL(status == KEEL_ERR_NO_MEMORY ? FI_ENOMEM : FI_EINVAL, "%s", why.text) : 0;
}

/* It has no party yet, and is in no list. */
static struct keel_fi_group *create(struct keel_fi_endpoint *endpoint, const struct keel_fi_set *set,
                                    uint64_t name)
{
    struct keel_fi_group *group = malloc(sizeof *group + set->count * sizeof *set->members);
    if (!group)
        return NULL;
    *group = (struct keel_fi_group){
        .fid.fi_addr = FI_ADDR_NOTAVAIL, .endpoint = endpoint, .name = name, .count = set->count};
    for (size_t i = 0; i < set->count; i++)
        group->members[i] = set->members[i];
    keel_list_init(&group->link);
    return group;
}

static void destroy(struct keel_fi_group *group)
{
    keel_list_remove(&group->link);
    if (group->party)
        keel_party_destroy(group->party);
    free(group->joined);
    free(group);
}

static int check_idle(const struct keel_fi_group *group)
{
    return !group->party || keel_party_idle(group->party)
               ? 0
               : KEEL_FI_FAIL(FI_EBUSY, "a join or a collective is under way; wait for its completion");
}

int keel_fi_groups_close(struct keel_fi_endpoint *endpoint)
{
    KEEL_LIST_EACH(link, &endpoint->groups)
        if (check_idle(KEEL_CONTAINER_OF(link, struct keel_fi_group, link)))
            return -FI_EBUSY;
    KEEL_LIST_EACH(link, &endpoint->groups)
        destroy(KEEL_CONTAINER_OF(link, struct keel_fi_group, link));
    return 0;
}

/* A joined group by its address, or with FI_ADDR_NOTAVAIL an implied one by its name. */
static struct keel_fi_group *look_up(struct keel_fi_endpoint *endpoint, fi_addr_t address, uint64_t name)
{
    for (struct keel_link *link = endpoint->groups.previous; link != &endpoint->groups;
         link = link->previous) {
        struct keel_fi_group *group = KEEL_CONTAINER_OF(link, struct keel_fi_group, link);
        if (group->fid.fi_addr == address && (address != FI_ADDR_NOTAVAIL || group->name == name)) {
            keel_list_remove(link);
            keel_list_append(&endpoint->groups, link);
            return group;
        }
    }
    return NULL;
}

static int find_implied(struct keel_fi_endpoint *endpoint, const struct keel_fi_set *set,
                        struct keel_fi_group **found)
{
    uint64_t name;
    if (name_set(set, IMPLIED_SEED, &name))
        return -FI_EINVAL;
    if ((*found = look_up(endpoint, FI_ADDR_NOTAVAIL, name))) {
        memcpy((*found)->members, set->members, set->count * sizeof *set->members); /* they may have moved */
        return 0;
    }
    if (!is_member(endpoint, set))
        return KEEL_FI_FAIL(FI_EINVAL, "this endpoint is not in the set");
    struct keel_fi_group *group = create(endpoint, set, name);
    const int failure = group ? make_party(group, set) : -FI_ENOMEM;
    if (failure) {
        free(group);
        return failure;
    }
    keel_list_append(&endpoint->groups, &group->link);
    *found = group;
    return 0;
}

int keel_fi_group_find(struct keel_fi_endpoint *endpoint, fi_addr_t address, struct keel_fi_group **found)
{
    if (address != FI_ADDR_NOTAVAIL && (*found = look_up(endpoint, address, 0)))
        return (*found)->party ? 0 : KEEL_FI_FAIL(FI_EINVAL, "this endpoint is not in the group");
    const struct keel_fi_set *set = keel_fi_set_find(endpoint->av, address);
    if (!set)
        return KEEL_FI_FAIL(FI_EINVAL,
                            "coll_addr is not the address of an open group or set of this endpoint");
    return find_implied(endpoint, set, found);
}

static int close_group(struct fid *fid)
{
    struct keel_fi_group *group = KEEL_FI(group, fid);
    keel_rank_enter();
    if (check_idle(group))
        return keel_fi_leave(-FI_EBUSY);
    group->endpoint->users--;
    destroy(group);
    return keel_fi_leave(0);
}

static struct fi_ops object_ops = KEEL_FI_OBJECT_OPS(close_group, keel_fi_no_bind, keel_fi_no_control);

static void announce(struct keel_errand *barrier, const struct keel_error *failure)
{
    (void)failure; /* a barrier has no sizes that could differ */
    struct keel_fi_group *group = KEEL_CONTAINER_OF(barrier, struct keel_fi_group, barrier);
    keel_fi_event_post(group->eq, group->joined);
    group->joined = NULL;
}

/* A join is a collective of its parent group, so all of that may call it, whether or not they are in the set.
 */
static bool is_in_parent(struct keel_fi_endpoint *endpoint, fi_addr_t parent)
{
    const struct keel_fi_set *set = keel_fi_set_find(endpoint->av, parent);
    const struct keel_fi_group *group =
        set || parent == FI_ADDR_NOTAVAIL ? NULL : look_up(endpoint, parent, 0);
    return set ? is_member(endpoint, set) : group && group->party;
}

static int join(struct keel_fi_endpoint *endpoint, const struct keel_fi_set *set, fi_addr_t parent,
                struct fid_mc **made, void *context)
{
    struct keel_fi_eq *eq = endpoint->eq ? endpoint->eq : endpoint->domain->eq;
    if (!endpoint->enabled)
        return KEEL_FI_FAIL(FI_EOPBADSTATE, "call fi_enable first");
    if (!eq)
        return KEEL_FI_FAIL(FI_ENOEQ, "bind an event queue to the endpoint first");
    if (set->av != endpoint->av)
        return KEEL_FI_FAIL(FI_EINVAL, "the set is not of the endpoint's address vector");
    const bool member = is_member(endpoint, set);
    if (!member && !is_in_parent(endpoint, parent))
        return KEEL_FI_FAIL(FI_EINVAL, "this endpoint is neither in the set nor in the group of coll_addr");
    uint64_t name;
    if (name_set(set, JOINED_SEED, &name))
        return -FI_EINVAL;

    struct keel_fi_group *group = create(endpoint, set, name);
    if (!group)
        return -FI_ENOMEM;
    const struct fi_eq_entry entry = {.fid = &group->fid.fid, .context = context};
    group->joined = keel_fi_event_create(FI_JOIN_COMPLETE, &entry, sizeof entry);
    const int failure = !group->joined ? -FI_ENOMEM : member ? make_party(group, set) : 0;
    if (failure) {
        destroy(group);
        return failure;
    }
    group->fid =
        (struct fid_mc){.fid = {FI_CLASS_MC, context, &object_ops}, .fi_addr = keel_fi_mint_address()};
    group->eq = eq;
    group->barrier = (struct keel_errand){.kind = KEEL_BARRIER, .internal = true, .on_done = announce};
    keel_list_append(&endpoint->groups, &group->link);
    endpoint->users++;
    *made = &group->fid;
    if (member)
        keel_party_start(group->party, &group->barrier, NULL); /* a barrier has no argument to be wrong */
    else
        announce(&group->barrier, NULL);
    return 0;
}

int keel_fi_join(struct fid_ep *ep, const void *address, uint64_t flags, struct fid_mc **made, void *context)
{
    const struct fi_collective_addr *wanted = address;
    if (!(flags & FI_COLLECTIVE))
        return KEEL_FI_FAIL(FI_ENOSYS, "there is no multicast; use fi_join_collective");
    if (flags & ~(FI_COLLECTIVE | FI_SEND | FI_RECV))
        return -FI_EBADFLAGS;
    if (!wanted || !wanted->set || !made)
        return -FI_EINVAL;
    keel_rank_enter();
    return keel_fi_leave(
        join(KEEL_FI(endpoint, ep), KEEL_FI(set, wanted->set), wanted->coll_addr, made, context));
}
