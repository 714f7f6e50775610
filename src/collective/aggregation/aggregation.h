/* Aggregation: barriers, broadcasts and reductions done by ranks that the program does not see.
 *
 * Both ends live in the callbacks of an engine. They keep no global state, do no I/O and are deterministic,
 * so a member or an aggregator replays like any other rank. docs/aggregators.md describes the protocol. */
#ifndef KEEL_COLLECTIVE_AGGREGATION_AGGREGATION_H
#define KEEL_COLLECTIVE_AGGREGATION_AGGREGATION_H

#include "collective/aggregation/quotas.h"
#include "collective/provider.h"

/* The members' end. It owns nothing but through its memberships. */
struct keel_aggregation {
    struct keel_provider provider;
    int ranks, aggregators; /* the latter are the job's ranks from `ranks` on */
};

void keel_aggregation_init(struct keel_aggregation *aggregation, int ranks, int aggregators);

/* The team for which this request awaits an aggregator's answer; NULL for any other request. */
const struct keel_team *keel_aggregation_awaiting(const struct keel_request *request);

/* The aggregators' end. */
struct keel_aggregator;

/* It serves from then on, whenever the engine makes progress, and must be the engine's only user. `rank` is
 * the engine's. NULL if memory ran out. */
struct keel_aggregator *keel_aggregator_create(struct keel_engine *engine, int rank,
                                               struct keel_quotas quotas);

/* What it has granted and not got back. */
struct keel_quotas keel_aggregator_usage(const struct keel_aggregator *aggregator);

/* The engine must make no progress afterwards, unless the usage is zero. */
void keel_aggregator_destroy(struct keel_aggregator *aggregator);

#endif
