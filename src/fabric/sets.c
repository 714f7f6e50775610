/* Sets: ordered subsets of an address vector. */
#include <stdlib.h>

#include "fabric/refused.h"

/* A set serves every operation, whichever of these it is made for. */
#define OPERATION_FLAGS                                                                          \
    (FI_BARRIER_SET | FI_BROADCAST_SET | FI_ALLTOALL_SET | FI_ALLREDUCE_SET | FI_ALLGATHER_SET | \
     FI_REDUCE_SCATTER_SET | FI_REDUCE_SET | FI_SCATTER_SET | FI_GATHER_SET)

fi_addr_t keel_fi_mint_address(void)
{
    static fi_addr_t next = (fi_addr_t)1 << 62;
    return next++;
}

const struct keel_fi_set *keel_fi_set_find(const struct keel_fi_av *av, fi_addr_t address)
{
    KEEL_LIST_EACH(link, &av->sets) {
        const struct keel_fi_set *set = KEEL_CONTAINER_OF(link, struct keel_fi_set, link);
        if (set->address == address)
            return set;
    }
    return NULL;
}

static bool has(const struct keel_fi_set *set, fi_addr_t member)
{
    return member < set->room && set->has[member];
}

/* Room for all that the vector has now, so that `append` cannot fail. */
static bool make_room(struct keel_fi_set *set)
{
    const size_t room = keel_max(set->av->room, 1);
    if (set->has && room <= set->room)
        return true;
    fi_addr_t *members = realloc(set->members, room * sizeof *members);
    if (!members)
        return false;
    set->members = members;
    bool *flags = realloc(set->has, room * sizeof *flags);
    if (!flags)
        return false;
    memset(flags + set->room, 0, (room - set->room) * sizeof *flags);
    set->has = flags;
    set->room = room;
    return true;
}

static void append(struct keel_fi_set *set, fi_addr_t member)
{
    if (set->has[member])
        return;
    set->has[member] = true;
    set->members[set->count++] = member;
}

static int check_pair(const struct keel_fi_set *set, const struct keel_fi_set *other)
{
    return other && other->av == set->av ? 0
                                         : KEEL_FI_FAIL(FI_EINVAL, "the sets are not of one address vector");
}

static int unite(struct fid_av_set *fid, const struct fid_av_set *other_fid)
{
    struct keel_fi_set *set = KEEL_FI(set, fid);
    const struct keel_fi_set *other = KEEL_FI(set, other_fid);
    keel_rank_enter();
    const int failure = check_pair(set, other) ? -FI_EINVAL : make_room(set) ? 0 : -FI_ENOMEM;
    for (size_t i = 0; !failure && i < other->count; i++)
        append(set, other->members[i]);
    return keel_fi_leave(failure);
}

/* Keeps the members that are in `other`, or those that are not. */
static int sift(struct keel_fi_set *set, const struct keel_fi_set *other, bool keep_shared)
{
    if (check_pair(set, other))
        return -FI_EINVAL;
    keel_rank_enter();
    size_t kept = 0;
    for (size_t i = 0; i < set->count; i++) {
        const fi_addr_t member = set->members[i];
        if (has(other, member) == keep_shared)
            set->members[kept++] = member;
        else
            set->has[member] = false;
    }
    set->count = kept;
    return keel_fi_leave(0);
}

static int intersect(struct fid_av_set *fid, const struct fid_av_set *other)
{
    return sift(KEEL_FI(set, fid), KEEL_FI(set, other), true);
}

static int subtract(struct fid_av_set *fid, const struct fid_av_set *other)
{
    return sift(KEEL_FI(set, fid), KEEL_FI(set, other), false);
}

static int insert(struct fid_av_set *fid, fi_addr_t member)
{
    struct keel_fi_set *set = KEEL_FI(set, fid);
    keel_rank_enter();
    if (!keel_fi_av_address(set->av, member) || has(set, member))
        return keel_fi_leave(KEEL_FI_FAIL(FI_EINVAL,
                                          "%llu is not in the address vector, or is in the set already",
                                          (unsigned long long)member));
    if (!make_room(set))
        return keel_fi_leave(-FI_ENOMEM);
    append(set, member);
    return keel_fi_leave(0);
}

static int remove_member(struct fid_av_set *fid, fi_addr_t member)
{
    struct keel_fi_set *set = KEEL_FI(set, fid);
    keel_rank_enter();
    if (!has(set, member))
        return keel_fi_leave(KEEL_FI_FAIL(FI_EINVAL, "%llu is not in the set", (unsigned long long)member));
    size_t at = 0;
    while (set->members[at] != member)
        at++;
    set->count--;
    memmove(&set->members[at], &set->members[at + 1], (set->count - at) * sizeof *set->members);
    set->has[member] = false;
    return keel_fi_leave(0);
}

static int give_address(struct fid_av_set *fid, fi_addr_t *address)
{
    if (!address)
        return -FI_EINVAL;
    *address = KEEL_FI(set, fid)->address;
    return 0;
}

static void destroy(struct keel_fi_set *set)
{
    free(set->members);
    free(set->has);
    free(set);
}

/* A group has its own copy of its members, so a set is never in use. */
static int close_set(struct fid *fid)
{
    struct keel_fi_set *set = KEEL_FI(set, fid);
    keel_rank_enter();
    keel_list_remove(&set->link);
    set->av->users--;
    destroy(set);
    return keel_fi_leave(0);
}

static struct fi_ops object_ops = KEEL_FI_OBJECT_OPS(close_set, keel_fi_no_bind, keel_fi_no_control);

static struct fi_ops_av_set set_ops = {
    .size = sizeof set_ops,
    .set_union = unite,
    .intersect = intersect,
    .diff = subtract,
    .insert = insert,
    .remove = remove_member,
    .addr = give_address,
};

static int fill(struct keel_fi_set *set, const struct fi_av_set_attr *attr)
{
    const bool all = attr->flags & FI_UNIVERSE;
    if (!all && attr->start_addr == FI_ADDR_NOTAVAIL && attr->end_addr == FI_ADDR_NOTAVAIL)
        return 0;
    const fi_addr_t first = all ? 0 : attr->start_addr, last = all ? set->av->count : attr->end_addr;
    const uint64_t stride = all || first == last ? 1 : attr->stride;
    if (first > last || last == FI_ADDR_NOTAVAIL || stride == 0)
        return KEEL_FI_FAIL(FI_EINVAL, "start_addr, end_addr and stride make no range");
    if (!make_room(set))
        return -FI_ENOMEM;
    for (fi_addr_t member = first; member <= last && member < set->av->count;
         member += keel_min(stride, set->av->count))
        if (keel_fi_av_address(set->av, member))
            append(set, member);
    return 0;
}

int keel_fi_set_open(struct fid_av *av, struct fi_av_set_attr *attr, struct fid_av_set **made, void *context)
{
    if (!attr || !made)
        return -FI_EINVAL;
    if (attr->flags & ~(FI_UNIVERSE | OPERATION_FLAGS))
        return -FI_EBADFLAGS;
    if (attr->comm_key_size)
        return KEEL_FI_FAIL(FI_ENOSYS, "there are no communication keys; give the set its members");
    struct keel_fi_set *set = malloc(sizeof *set);
    if (!set)
        return -FI_ENOMEM;
    keel_rank_enter();
    *set = (struct keel_fi_set){.fid = {.fid = {FI_CLASS_AV_SET, context, &object_ops}, .ops = &set_ops},
                                .av = KEEL_FI(av, av),
                                .address = keel_fi_mint_address()};
    const int failure = fill(set, attr);
    if (failure) {
        destroy(set);
        return keel_fi_leave(failure);
    }
    keel_list_append(&set->av->sets, &set->link);
    set->av->users++;
    *made = &set->fid;
    return keel_fi_leave(0);
}
