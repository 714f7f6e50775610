/* Inside an aggregator. */
#ifndef KEEL_COLLECTIVE_AGGREGATION_STATION_H
#define KEEL_COLLECTIVE_AGGREGATION_STATION_H

#include "collective/aggregation/protocol.h"

struct keel_child {
    int rank;
    uint32_t station; /* if it is one */
};

/* One node of one group's tree. It goes when its children have left and its operations are over. */
struct keel_station {
    struct keel_aggregator *aggregator;
    struct keel_link among_forming; /* until all children have joined */
    uint32_t number, parent;        /* the latter on the aggregator `shape.top_rank` */
    struct keel_enrolment shape;
    enum keel_verdict verdict;
    bool over_stations; /* its children are not members */
    bool counts;        /* for the quotas; not if a child of it on this aggregator does */
    bool admitted;
    int holders; /* children that have joined and not left, and operations */
    struct keel_child children[];
};

enum { KEEL_OPERATION_BUCKETS = 1024 };

struct keel_aggregator {
    struct keel_engine *engine;
    int rank;
    struct keel_quotas quotas, usage;

    struct keel_station **stations; /* by number */
    uint32_t station_room, lowest_free;
    struct keel_link forming;
    struct keel_link undecided[KEEL_OPERATION_BUCKETS], flowing; /* operations */

    struct keel_request arrival;
    struct keel_aggregation_message inbox, outbox;
};

static inline bool keel_station_is_top(const struct keel_station *station)
{
    return station->shape.branch == KEEL_TOP_BRANCH;
}

/* aggregator.c. The first two send the outbox, addressed to whoever gets it. */
void keel_station_send_up(const struct keel_station *station, int32_t tag, size_t body_bytes);
void keel_station_send_down(const struct keel_station *station, int child, int32_t tag, size_t body_bytes);
void keel_station_release(struct keel_station *station);

/* operation.c. The first two handle the inbox. */
void keel_operation_contribute(struct keel_station *station, int child, int32_t tag);
void keel_operation_answer(struct keel_station *station, int32_t tag);
void keel_operations_drop(struct keel_link *operations);

#endif
