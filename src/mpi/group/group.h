/* Groups: ordered sets of the job's ranks. They never change once made. */
#ifndef KEEL_MPI_GROUP_GROUP_H
#define KEEL_MPI_GROUP_GROUP_H

#include "collective/team.h"
#include "mpi/core/call.h"

/* Counted, and shared by any number of handles and communicators: `object.handle` is not used. */
struct keel_group {
    struct keel_object object;
    struct keel_members members;
    int rank;      /* of this process, or MPI_UNDEFINED */
    int *by_place; /* for a table: the group's ranks, sorted by their ranks in the job */
};

extern struct keel_group keel_group_empty;

struct keel_group *keel_arg_group(struct keel_call *call, MPI_Group handle, const char *argument);

/* Both give one reference, or NULL and an error. `places` are distinct ranks of the job. */
struct keel_group *keel_group_of_range(struct keel_call *call, int first, int stride, int size);
struct keel_group *keel_group_of(struct keel_call *call, const int *places, int size);

/* The rank in the group of a rank of the job, or MPI_UNDEFINED. */
int keel_group_find(const struct keel_group *group, int place);

/* MPI_IDENT, MPI_SIMILAR or MPI_UNEQUAL. */
int keel_group_relation(const struct keel_group *a, const struct keel_group *b);

/* Gives the program a new handle, which takes a reference of its own. */
void keel_group_give(struct keel_call *call, struct keel_group *group, MPI_Group *handle);

#endif
