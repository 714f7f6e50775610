/* One operation at one station: gathering its children's headers, the verdict, and the way back down. */
#include <stdlib.h>

#include "base/bits.h"
#include "collective/aggregation/pipeline.h"
#include "collective/aggregation/station.h"

enum { MOST_ROUTES = 2 };

/* Children [first, end). */
struct side {
    int first, end;
};

/* Operands come from the givers of one side, and their result goes to those of another that want it. An empty
 * side stands for the parent. */
struct route {
    struct side from, to;
};

struct operation {
    struct keel_link link; /* in a bucket until the verdict, then among the flowing */
    struct keel_station *station;
    int32_t tag;
    struct keel_aggregation_header header; /* the children's, merged */
    int arrived;
    bool counted;
    size_t payload_bytes; /* of the quota */
    char *operands;       /* short ones: a slot for each child, or one for a broadcast */
    struct keel_pipeline *pipelines[MOST_ROUTES];
    int flowing;
    uint8_t roles[];
};

static struct keel_link *bucket_of(const struct keel_station *station, int32_t tag)
{
    enum { SPREAD = 61 };
    return &station->aggregator
                ->undecided[(station->number * SPREAD + (uint32_t)tag) % KEEL_OPERATION_BUCKETS];
}

static struct operation *find(const struct keel_station *station, int32_t tag)
{
    KEEL_LIST_EACH(link, bucket_of(station, tag)) {
        struct operation *operation = KEEL_CONTAINER_OF(link, struct operation, link);
        if (operation->station == station && operation->tag == tag)
            return operation;
    }
    return NULL;
}

static bool is_taken(const struct operation *operation)
{
    return operation->header.verdict == KEEL_TAKEN;
}

static void decline(struct operation *operation, enum keel_verdict reason)
{
    if (is_taken(operation))
        operation->header.verdict = (uint8_t)reason;
}

static struct operation *create(struct keel_station *station, int32_t tag)
{
    struct keel_aggregator *aggregator = station->aggregator;
    struct operation *operation =
        keel_aggregation_need(aggregator->engine, sizeof *operation + (size_t)station->shape.children);
    if (!operation)
        return NULL;
    operation->station = station;
    operation->tag = tag;
    operation->header = (struct keel_aggregation_header){.verdict = aggregator->inbox.header.verdict,
                                                         .kind = aggregator->inbox.header.kind};
    if (station->counts && aggregator->usage.operations >= aggregator->quotas.operations)
        decline(operation, KEEL_DECLINED_OPERATION_QUOTA);
    operation->counted = station->counts && is_taken(operation);
    aggregator->usage.operations += operation->counted;
    station->holders++;
    keel_list_append(bucket_of(station, tag), &operation->link);
    return operation;
}

static void destroy(struct operation *operation)
{
    keel_list_remove(&operation->link);
    for (int i = 0; i < MOST_ROUTES; i++)
        keel_pipeline_destroy(operation->pipelines[i]);
    free(operation->operands);
    free(operation);
}

void keel_operations_drop(struct keel_link *operations)
{
    KEEL_LIST_EACH(link, operations)
        destroy(KEEL_CONTAINER_OF(link, struct operation, link));
}

static void finish(struct operation *operation)
{
    struct keel_station *station = operation->station;
    station->aggregator->usage.operations -= operation->counted;
    station->aggregator->usage.payload_bytes -= operation->payload_bytes;
    destroy(operation);
    keel_station_release(station);
}

static bool reserve(struct operation *operation, size_t bytes)
{
    struct keel_aggregator *aggregator = operation->station->aggregator;
    if (bytes > aggregator->quotas.payload_bytes - aggregator->usage.payload_bytes)
        return false;
    aggregator->usage.payload_bytes += bytes;
    operation->payload_bytes += bytes;
    return true;
}

/* Children that disagree are left to software, which tells the program. One with no role has no size, which
 * is right only beside the root of a two-sided group. */
static void merge(struct operation *operation, const struct keel_aggregation_header *theirs)
{
    struct keel_aggregation_header *ours = &operation->header;
    decline(operation, theirs->verdict);
    if (operation->arrived && !operation->station->shape.split && !theirs->roles != !ours->roles)
        decline(operation, KEEL_DECLINED_SIZE);
    if (theirs->roles && !ours->roles) {
        ours->operation = theirs->operation;
        ours->element = theirs->element;
        ours->arithmetic = theirs->arithmetic;
        ours->bytes = theirs->bytes;
    }
    const bool same_operands = theirs->bytes == ours->bytes && theirs->operation == ours->operation &&
                               theirs->element == ours->element;
    if (theirs->kind != ours->kind || (theirs->roles && !same_operands))
        decline(operation, KEEL_DECLINED_SIZE);
    if (theirs->roles && theirs->arithmetic != ours->arithmetic)
        decline(operation, KEEL_DECLINED_OPERATION);
    ours->roles |= theirs->roles;
}

static char *slot_of(const struct operation *operation, int child)
{
    return operation->operands +
           (operation->header.kind == KEEL_BCAST ? 0 : (size_t)child * operation->header.bytes);
}

static void keep_operand(struct operation *operation, int child, const char *operand)
{
    const size_t slots =
        operation->header.kind == KEEL_BCAST ? 1 : (size_t)operation->station->shape.children;
    if (!operation->operands && reserve(operation, slots * operation->header.bytes))
        operation->operands = malloc(slots * operation->header.bytes);
    if (operation->operands)
        memcpy(slot_of(operation, child), operand, operation->header.bytes);
    else
        decline(operation, KEEL_DECLINED_PAYLOAD_QUOTA);
}

/* Returns how many there are. */
static int list_routes(const struct keel_station *station, struct route routes[MOST_ROUTES])
{
    const struct side all = {0, station->shape.children}, parent = {0, 0};
    const struct side lower = {0, station->shape.split}, upper = {station->shape.split, all.end};
    if (keel_station_is_top(station) && !station->shape.split) {
        routes[0] = (struct route){all, all};
        return 1;
    }
    routes[0] = keel_station_is_top(station) ? (struct route){lower, upper} : (struct route){all, parent};
    routes[1] = (struct route){routes[0].to, routes[0].from};
    return 2;
}

/* The parent gives what any child wants, and wants what any gives. */
static int count(const struct operation *operation, struct side side, enum keel_role role)
{
    int children = 0;
    for (int child = side.first; child < side.end; child++)
        children += (operation->roles[child] & role) != 0;
    return side.end ? children : (operation->header.roles & ~role) != 0;
}

/* Members that differ on the root, or of which some have no operand, give themselves away by their roles. */
static bool is_sound(const struct operation *operation, struct route route)
{
    const enum keel_collective_kind kind = operation->header.kind;
    const int givers = count(operation, route.from, KEEL_ROLE_GIVES);
    const int takers = count(operation, route.to, KEEL_ROLE_WANTS);
    if (!givers || !takers)
        return givers == takers;
    const int from = (int)keel_max(route.from.end - route.from.first, 1);
    const int to = (int)keel_max(route.to.end - route.to.first, 1);
    if (kind == KEEL_BCAST)
        return givers == 1;
    return givers == from && takers == (kind == KEEL_REDUCE ? 1 : to);
}

static void on_flowed(void *argument)
{
    struct operation *operation = argument;
    if (!--operation->flowing)
        finish(operation);
}

static struct keel_port *add_ports(const struct operation *operation, struct side side, enum keel_role role,
                                   struct keel_port *port)
{
    const struct keel_station *station = operation->station;
    const int parent = station->shape.top_rank;
    if (!side.end)
        *port++ = role == KEEL_ROLE_GIVES ? keel_port_down(parent, keel_station_context(station->number))
                                          : keel_port_up(parent, station->parent, station->shape.branch);
    for (int i = side.first; i < side.end; i++) {
        const struct keel_child *child = &station->children[i];
        const uint64_t context =
            station->over_stations ? keel_station_context(child->station) : station->shape.context;
        if (operation->roles[i] & role)
            *port++ = role == KEEL_ROLE_GIVES ? keel_port_up(child->rank, station->number, i)
                                              : keel_port_down(child->rank, context);
    }
    return port;
}

/* NULL if nothing takes this route, or if that declines the operation. */
static struct keel_pipeline *lay_pipeline(struct operation *operation, struct route route)
{
    const struct keel_pipeline_config config = {.engine = operation->station->aggregator->engine,
                                                .tag = operation->tag,
                                                .header = operation->header,
                                                .sources = count(operation, route.from, KEEL_ROLE_GIVES),
                                                .sinks = count(operation, route.to, KEEL_ROLE_WANTS),
                                                .on_done = on_flowed,
                                                .argument = operation};
    if (!config.sources)
        return NULL;
    struct keel_pipeline *pipeline =
        reserve(operation, keel_pipeline_payload_bytes(&config)) ? keel_pipeline_create(&config) : NULL;
    if (pipeline)
        add_ports(operation, route.to, KEEL_ROLE_WANTS,
                  add_ports(operation, route.from, KEEL_ROLE_GIVES, keel_pipeline_ports(pipeline)));
    else
        decline(operation, KEEL_DECLINED_PAYLOAD_QUOTA);
    return pipeline;
}

/* The size of an operand that goes with a header. */
static size_t short_bytes(const struct operation *operation)
{
    return is_taken(operation) && !keel_is_streamed(operation->header.bytes) ? operation->header.bytes : 0;
}

/* Puts the header in the outbox, and after it the value of a side, if that is short. Returns the value's
 * size. */
static size_t fill_outbox(const struct operation *operation, enum keel_saying says, struct side from)
{
    struct keel_aggregator *aggregator = operation->station->aggregator;
    const int givers = count(operation, from, KEEL_ROLE_GIVES);
    const size_t bytes = givers ? short_bytes(operation) : 0;
    aggregator->outbox.header = operation->header;
    aggregator->outbox.header.says = (uint8_t)says;
    if (!bytes)
        return 0;
    if (givers > 1)
        keel_aggregation_fold(&operation->header, slot_of(operation, from.first), bytes, givers, bytes);
    memcpy(aggregator->outbox.operand, from.end ? slot_of(operation, from.first) : aggregator->inbox.operand,
           bytes);
    return bytes;
}

/* The verdict is final: each child gets it, with its result if that is short. */
static void conclude(struct operation *operation)
{
    struct keel_station *station = operation->station;
    struct route routes[MOST_ROUTES];
    const int route_count = list_routes(station, routes);
    for (const struct route *route = routes; route < routes + route_count; route++) {
        const size_t bytes = route->to.end ? fill_outbox(operation, KEEL_SAYS_RESULT, route->from) : 0;
        for (int child = route->to.first; child < route->to.end; child++)
            keel_station_send_down(station, child, operation->tag,
                                   operation->roles[child] & KEEL_ROLE_WANTS ? bytes : 0);
    }
    /* A persistent plan's next run may come before these pipelines are through. */
    keel_list_remove(&operation->link);
    keel_list_append(&station->aggregator->flowing, &operation->link);
    for (int i = 0; i < route_count && is_taken(operation); i++)
        operation->flowing +=
            operation->pipelines[i] && keel_pipeline_start(operation->pipelines[i]) == KEEL_POST_STARTED;
    if (!operation->flowing)
        finish(operation);
}

static void prepare_routes(struct operation *operation)
{
    struct route routes[MOST_ROUTES];
    const int route_count = list_routes(operation->station, routes);
    for (int i = 0; i < route_count; i++)
        if (!is_sound(operation, routes[i]))
            decline(operation, KEEL_DECLINED_SIZE);
    for (int i = 0; i < route_count && is_taken(operation) && keel_is_streamed(operation->header.bytes); i++)
        operation->pipelines[i] = lay_pipeline(operation, routes[i]);
}

void keel_operation_contribute(struct keel_station *station, int child, int32_t tag)
{
    const struct keel_aggregation_message *inbox = &station->aggregator->inbox;
    struct operation *operation = find(station, tag);
    if (!operation && !(operation = create(station, tag)))
        return;
    merge(operation, &inbox->header);
    operation->roles[child] = inbox->header.roles;
    if (inbox->header.roles & KEEL_ROLE_GIVES && short_bytes(operation))
        keep_operand(operation, child, inbox->operand);
    if (++operation->arrived < station->shape.children)
        return;
    prepare_routes(operation);
    if (keel_station_is_top(station))
        conclude(operation);
    else
        keel_station_send_up(
            station, tag,
            fill_outbox(operation, KEEL_SAYS_OPERATE, (struct side){0, station->shape.children}));
}

void keel_operation_answer(struct keel_station *station, int32_t tag)
{
    struct operation *operation = find(station, tag);
    operation->header.verdict = station->aggregator->inbox.header.verdict;
    conclude(operation);
}
