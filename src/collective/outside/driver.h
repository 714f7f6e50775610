/* Between outside.c, which is the provider, and the driver of each library. */
#ifndef KEEL_COLLECTIVE_OUTSIDE_DRIVER_H
#define KEEL_COLLECTIVE_OUTSIDE_DRIVER_H

#include "collective/outside/outside.h"

/* A team in the library. */
struct keel_outside_group {
    const int *ranks; /* of the members, in the job */
    int size, rank;
    unsigned number; /* unlike that of any other group that one of its members has had */
    void *handles[2];
    bool joined;
};

/* An operation in the library. */
struct keel_outside_run {
    void *scratch[8]; /* the driver's; first, so that it can be a libfabric context */
    const struct keel_query *query;
    const struct keel_outside_group *group;
    const void *in; /* never `out` */
    void *out;
    bool done;
};

/* Only `connect` may wait. A failure of any other is the job's end, since the members cannot know of it. */
struct keel_outside_driver {
    const char *const *settings; /* for keel_shelter_enter, during `load` and `connect` */
    unsigned most_groups;        /* in a process's life */
    enum keel_status (*load)(struct keel_error *why);
    enum keel_status (*connect)(struct keel_outside_setup *setup, struct keel_error *why);
    enum keel_verdict (*query)(const struct keel_query *query);

    /* Called again and again until it has set `joined`. All members are joining, and no other group. */
    enum keel_status (*join)(struct keel_outside_group *group, struct keel_error *why);
    void (*leave)(struct keel_outside_group *group);

    /* Members post in the same order. KEEL_ERR_BUSY asks for another try; KEEL_ERR_UNSUPPORTED must be
     * the answer on all members, and sends the run to software. */
    enum keel_status (*post)(struct keel_outside_run *run, struct keel_error *why);

    /* Either sets the `done` of runs. `test` may be NULL. */
    enum keel_status (*progress)(struct keel_error *why);
    enum keel_status (*test)(struct keel_outside_run *run, struct keel_error *why);
};

extern const struct keel_outside_driver keel_ucc_collectives, keel_ofi_collectives;

/* For `connect`: `all` gets `bytes` from each rank of the job. */
enum keel_status keel_outside_allgather(struct keel_outside_setup *setup, const void *mine, void *all,
                                        size_t bytes, struct keel_error *why);

/* Whether this is a predefined operation, other than a location's, on a machine's integers or reals. */
static inline bool keel_query_is_plain(const struct keel_query *query)
{
    const enum keel_element element = query->element;
    const bool is_integer = element >= KEEL_INT8 && element <= KEEL_UINT64 && element != KEEL_INT128;
    return (is_integer || element == KEEL_FLOAT || element == KEEL_DOUBLE) && query->operation <= KEEL_BXOR;
}

#endif
