/* Providers: ways of doing a collective other than by a plan's own steps.
 *
 * When a plan is made, the site's providers are asked in order, and the first that takes it is joined, once
 * for each team. Each run of the plan is then that provider's, unless it declines after all. Providers are
 * offered barriers, broadcasts, reduces and allreduces of teams with two members or more.
 *
 * Every verdict must be the same on all members. A provider that a protected job may use must be
 * deterministic, and must bracket operands as collective/tree.h says. */
#ifndef KEEL_COLLECTIVE_PROVIDER_H
#define KEEL_COLLECTIVE_PROVIDER_H

#include "collective/collective.h"
#include "datatype/reduce.h"

/* What all members agree on. On a two-sided team, though, sizes and root are as this side sees them, and a
 * member with the root KEEL_ROOT_BESIDE knows neither the bytes nor the operation. */
struct keel_query {
    enum keel_collective_kind kind;
    int members, remote_members;
    int root;     /* of a broadcast or a reduce; else 0 */
    size_t bytes; /* packed; may be 0 */
    /* Of a reduction. `element` is KEEL_OPAQUE if the operation is the program's own. */
    enum keel_operation operation;
    enum keel_element element;
    size_t element_bytes;
    bool persistent; /* members may start such plans in different orders; all others start in the same */
};

/* A team, as a provider knows it. The layer owns the memory, from `join` until `leave` returns. */
struct keel_membership {
    struct keel_provider *provider;
    const struct keel_team *team; /* teams with no member in common may have the same context */
    void *state;                  /* the provider's own; NULL at first */

    /* The layer's own. */
    bool settled;
    enum keel_verdict verdict;
    struct keel_link waiting;
};

/* One run of a plan. */
struct keel_offload {
    struct keel_query query;
    struct keel_membership *membership;
    /* The same on all members, and unlike that of any other plan of the team that may be running. A
     * persistent plan keeps its tag, and one member may start it again while another is still finishing. */
    int32_t tag;
    /* Packed, and possibly the same memory. NULL where this member has no operand, or gets no result. */
    const void *in;
    void *out;
    void *state; /* the provider's own, for this run */

    struct keel_link link; /* the layer's until `start`, then the provider's until the run is finished */
};

/* None of these may wait. */
struct keel_provider_ops {
    /* A function of `query` and of the job's settings alone. */
    enum keel_verdict (*query)(const struct keel_provider *provider, const struct keel_query *query);

    /* All members call this while they make the same plan. Answer with keel_membership_settle. */
    void (*join)(struct keel_membership *membership);

    /* Called once the join has been settled as taken, in the order in which this member started its plans.
     * Answer with keel_offload_finish. */
    void (*start)(struct keel_offload *offload);

    /* Polled in waits and tests; says whether work is outstanding, which keeps the rank from sleeping. NULL
     * if the engine's callbacks drive the provider, as they must in a protected job. */
    bool (*progress)(struct keel_provider *provider);

    /* After every join, settled or not, taken or not, when this member is done with the team. Nothing of
     * the team's is running here, but other members may be behind. Not called if the process exits first. */
    void (*leave)(struct keel_membership *membership);
};

/* The first member of a provider's own state. */
struct keel_provider {
    const struct keel_provider_ops *ops;
    enum keel_provider_id id;
};

/* Answers, given at once or later. Either may complete plans, whose owners may then start others or leave
 * the team, so the provider is done with the argument when it calls. */
void keel_membership_settle(struct keel_membership *membership, enum keel_verdict verdict);

/* With any verdict but KEEL_TAKEN, `out` has not been written, and software does this run. */
void keel_offload_finish(struct keel_offload *offload, enum keel_verdict verdict);

/* Before keel_offload_finish: another member's size was not this one's, so the run has no result. */
void keel_offload_mismatch(struct keel_offload *offload, int member, size_t bytes);

#endif
