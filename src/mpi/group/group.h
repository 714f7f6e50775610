/* Groups: ordered sets of the job's ranks. They never change once made. */
#ifndef KEEL_MPI_GROUP_GROUP_H
#define KEEL_MPI_GROUP_GROUP_H

#include "collective/team.h"
#include "mpi/core/call.h"

/* Shared by communicators and the program. It has a handle only while the program holds it. */
struct keel_group {
    struct keel_object object;
    struct keel_members members;
    int rank;                     /* of this process, or MPI_UNDEFINED */
    int *by_place;                /* for a table: the group's ranks, sorted by their ranks in the job */
    int64_t given;                /* how many of its references are the program's */
    struct keel_session *session; /* a reference; NULL in the world model */
};

extern struct keel_group keel_group_empty;

struct keel_group *keel_arg_group(struct keel_call *call, MPI_Group handle, const char *argument);

void keel_call_fail_rank(struct keel_call *call, int rank, int size, const char *argument)
    __attribute__((cold));

/* Returns whether `rank` is one of the members'. */
static inline bool keel_arg_rank_in(struct keel_call *call, const struct keel_members *members, int rank,
                                    const char *argument)
{
    if (KEEL_LIKELY((unsigned)rank < (unsigned)members->size))
        return true;
    keel_call_fail_rank(call, rank, members->size, argument);
    return false;
}

/* Both give one reference, or NULL and an error. `places` are distinct ranks of the job. */
struct keel_group *keel_group_of_range(struct keel_call *call, int first, int stride, int size);
struct keel_group *keel_group_of(struct keel_call *call, const int *places, int size);

/* The members of `a`, then those of `b` that are not in it. */
struct keel_group *keel_group_union(struct keel_call *call, const struct keel_group *a,
                                    const struct keel_group *b);

/* Says which session a group that was just made comes from. Either may be NULL. Returns `group`. */
struct keel_group *keel_group_in(struct keel_group *group, struct keel_session *session);

/* The rank in the group of a rank of the job, or MPI_UNDEFINED. */
int keel_group_find(const struct keel_group *group, int place);

/* MPI_IDENT, MPI_SIMILAR or MPI_UNEQUAL. */
int keel_group_relation(const struct keel_group *a, const struct keel_group *b);

/* `group` may be NULL. */
static inline void keel_group_release(struct keel_group *group)
{
    if (group)
        keel_release(&group->object);
}

/* Gives the program a handle, which takes a reference of its own. Does nothing once the call has failed. */
void keel_group_give(struct keel_call *call, struct keel_group *group, MPI_Group *handle);

#endif
