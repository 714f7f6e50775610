/* An aggregator's inbox, and the lives of its stations. */
#include <stdlib.h>

#include "base/bits.h"
#include "collective/aggregation/station.h"

enum { FIRST_STATION_ROOM = 16 };

void keel_station_send_up(const struct keel_station *station, int32_t tag, size_t body_bytes)
{
    struct keel_aggregation_header *header = &station->aggregator->outbox.header;
    header->station = header->says == KEEL_SAYS_JOIN ? station->number : station->parent;
    keel_aggregation_post(station->aggregator->engine, station->shape.top_rank,
                          (struct keel_envelope){KEEL_INBOX_CONTEXT, station->shape.branch, tag}, header,
                          body_bytes);
}

void keel_station_send_down(const struct keel_station *station, int child, int32_t tag, size_t body_bytes)
{
    struct keel_aggregation_header *header = &station->aggregator->outbox.header;
    const struct keel_envelope envelope = {
        station->over_stations ? KEEL_INBOX_CONTEXT : station->shape.context,
        header->says == KEEL_SAYS_JOINED ? KEEL_SOURCE_JOINED : KEEL_SOURCE_RESULT, tag};
    header->station = station->children[child].station;
    keel_aggregation_post(station->aggregator->engine, station->children[child].rank, envelope, header,
                          body_bytes);
}

static bool find_number(struct keel_aggregator *aggregator)
{
    const uint32_t room = aggregator->station_room;
    while (aggregator->lowest_free < room && aggregator->stations[aggregator->lowest_free])
        aggregator->lowest_free++;
    if (aggregator->lowest_free < room)
        return true;
    const size_t more = keel_max(2 * room, FIRST_STATION_ROOM);
    struct keel_station **stations = keel_aggregation_need(aggregator->engine, more * sizeof(void *));
    if (!stations)
        return false;
    if (room)
        memcpy(stations, aggregator->stations, room * sizeof(void *));
    free(aggregator->stations);
    aggregator->stations = stations;
    aggregator->station_room = (uint32_t)more;
    return true;
}

/* The station that the inbox asks to join, which is made for its first child. NULL if memory ran out. */
static struct keel_station *forming_station(struct keel_aggregator *aggregator)
{
    const struct keel_enrolment *shape = &aggregator->inbox.enrolment;
    KEEL_LIST_EACH(link, &aggregator->forming) {
        struct keel_station *station = KEEL_CONTAINER_OF(link, struct keel_station, among_forming);
        if (!memcmp(&station->shape, shape, sizeof *shape))
            return station;
    }
    const size_t bytes = sizeof(struct keel_station) + (size_t)shape->children * sizeof(struct keel_child);
    struct keel_station *station =
        find_number(aggregator) ? keel_aggregation_need(aggregator->engine, bytes) : NULL;
    if (!station)
        return NULL;
    *station = (struct keel_station){.aggregator = aggregator,
                                     .number = aggregator->lowest_free,
                                     .shape = *shape,
                                     .verdict = KEEL_TAKEN,
                                     .over_stations = shape->branch == KEEL_TOP_BRANCH && shape->branches};
    keel_list_append(&aggregator->forming, &station->among_forming);
    return aggregator->stations[station->number] = station;
}

static void destroy_station(struct keel_station *station)
{
    struct keel_aggregator *aggregator = station->aggregator;
    aggregator->usage.groups -= station->admitted && station->counts;
    aggregator->stations[station->number] = NULL;
    aggregator->lowest_free = (uint32_t)keel_min(aggregator->lowest_free, station->number);
    free(station);
}

void keel_station_release(struct keel_station *station)
{
    if (--station->holders)
        return;
    station->aggregator->outbox.header = (struct keel_aggregation_header){.says = KEEL_SAYS_LEAVE};
    if (!keel_station_is_top(station))
        keel_station_send_up(station, 0, 0);
    destroy_station(station);
}

static void settle_join(struct keel_station *station, enum keel_verdict verdict)
{
    struct keel_aggregation_message *outbox = &station->aggregator->outbox;
    outbox->header = (struct keel_aggregation_header){.says = KEEL_SAYS_JOINED, .verdict = (uint8_t)verdict};
    outbox->station = station->number;
    for (int child = 0; child < station->shape.children; child++)
        keel_station_send_down(station, child, 0, sizeof outbox->station);
    if (verdict != KEEL_TAKEN)
        destroy_station(station);
}

/* Only now, so that whatever its children have left before has been given back. */
static void admit(struct keel_station *station)
{
    struct keel_aggregator *aggregator = station->aggregator;
    station->counts = !station->over_stations || station->children[0].rank != aggregator->rank;
    if (station->counts && aggregator->usage.groups >= aggregator->quotas.groups)
        station->verdict = KEEL_DECLINED_GROUP_QUOTA;
    station->admitted = station->verdict == KEEL_TAKEN;
    aggregator->usage.groups += station->admitted && station->counts;
}

static void enrol(struct keel_aggregator *aggregator, int rank, int child)
{
    const struct keel_aggregation_header *header = &aggregator->inbox.header;
    struct keel_station *station = forming_station(aggregator);
    if (!station)
        return;
    station->children[child] = (struct keel_child){.rank = rank, .station = header->station};
    if (header->verdict != KEEL_TAKEN)
        station->verdict = header->verdict;
    if (++station->holders < station->shape.children)
        return;
    keel_list_remove(&station->among_forming);
    admit(station);
    if (keel_station_is_top(station)) {
        settle_join(station, station->verdict);
        return;
    }
    struct keel_aggregation_message *outbox = &aggregator->outbox;
    outbox->header =
        (struct keel_aggregation_header){.says = KEEL_SAYS_JOIN, .verdict = (uint8_t)station->verdict};
    outbox->enrolment = station->shape;
    outbox->enrolment.branch = KEEL_TOP_BRANCH;
    outbox->enrolment.children = station->shape.branches;
    keel_station_send_up(station, 0, sizeof outbox->enrolment);
}

static void dispatch(struct keel_aggregator *aggregator)
{
    const struct keel_aggregation_header *header = &aggregator->inbox.header;
    const struct keel_envelope envelope = aggregator->arrival.envelope;
    if (header->says == KEEL_SAYS_JOIN) {
        enrol(aggregator, aggregator->arrival.peer, envelope.source);
        return;
    }
    struct keel_station *station = aggregator->stations[header->station];
    switch (header->says) {
    case KEEL_SAYS_OPERATE:
        keel_operation_contribute(station, envelope.source, envelope.tag);
        break;
    case KEEL_SAYS_RESULT:
        keel_operation_answer(station, envelope.tag);
        break;
    case KEEL_SAYS_JOINED:
        station->parent = aggregator->inbox.station;
        settle_join(station, header->verdict);
        break;
    default:
        keel_station_release(station);
    }
}

static void listen_on(struct keel_aggregator *aggregator)
{
    const struct keel_envelope anything = {KEEL_INBOX_CONTEXT, KEEL_ANY, KEEL_ANY};
    const struct keel_data inbox = keel_data_bytes(&aggregator->inbox, sizeof aggregator->inbox);
    while (keel_engine_recv(aggregator->engine, &aggregator->arrival, anything, &inbox) == KEEL_POST_DONE)
        dispatch(aggregator);
}

static void on_arrival(struct keel_request *arrival)
{
    struct keel_aggregator *aggregator = KEEL_CONTAINER_OF(arrival, struct keel_aggregator, arrival);
    dispatch(aggregator);
    listen_on(aggregator);
}

struct keel_aggregator *keel_aggregator_create(struct keel_engine *engine, int rank,
                                               struct keel_quotas quotas)
{
    struct keel_aggregator *aggregator = calloc(1, sizeof *aggregator);
    if (!aggregator)
        return NULL;
    aggregator->engine = engine;
    aggregator->rank = rank;
    aggregator->quotas = quotas;
    aggregator->arrival.on_done = on_arrival;
    keel_list_init(&aggregator->forming);
    keel_list_init(&aggregator->flowing);
    for (int i = 0; i < KEEL_OPERATION_BUCKETS; i++)
        keel_list_init(&aggregator->undecided[i]);
    listen_on(aggregator);
    return aggregator;
}

struct keel_quotas keel_aggregator_usage(const struct keel_aggregator *aggregator)
{
    return aggregator->usage;
}

void keel_aggregator_destroy(struct keel_aggregator *aggregator)
{
    keel_engine_cancel(aggregator->engine, &aggregator->arrival);
    keel_operations_drop(&aggregator->flowing);
    for (int i = 0; i < KEEL_OPERATION_BUCKETS; i++)
        keel_operations_drop(&aggregator->undecided[i]);
    for (uint32_t i = 0; i < aggregator->station_room; i++)
        free(aggregator->stations[i]);
    free(aggregator->stations);
    free(aggregator);
}
