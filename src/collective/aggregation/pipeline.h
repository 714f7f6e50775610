/* The streamed path: a long operand passes through one node of a tree, a piece at a time.
 *
 * Each of a few lanes receives a piece from every source, combines them, sends the result to every sink, and
 * goes on to its next piece. The sends are synchronous, so no node runs further ahead than the lanes allow.
 */
#ifndef KEEL_COLLECTIVE_AGGREGATION_PIPELINE_H
#define KEEL_COLLECTIVE_AGGREGATION_PIPELINE_H

#include "collective/aggregation/protocol.h"

/* The envelope of the first lane's messages, but for the tag. Each further lane adds one to the source. */
struct keel_port {
    int rank; /* of a sink */
    int32_t source;
    uint64_t context;
};

struct keel_pipeline_config {
    struct keel_engine *engine;
    int32_t tag;
    struct keel_aggregation_header header; /* for the size and the reduction */
    int sources, sinks;
    /* A member's operand if there is no source, or its result if there is no sink. NULL at a station. */
    char *memory;
    void (*on_done)(void *argument); /* may destroy the pipeline */
    void *argument;
};

struct keel_pipeline;

/* The memory that a station's pipeline takes for operands, with what its sources may send ahead. */
size_t keel_pipeline_payload_bytes(const struct keel_pipeline_config *config);

/* NULL if memory ran out. The caller fills in the ports, sources first, before the start. */
struct keel_pipeline *keel_pipeline_create(const struct keel_pipeline_config *config);
struct keel_port *keel_pipeline_ports(struct keel_pipeline *pipeline);

/* `on_done` is called only if this returns KEEL_POST_STARTED. */
enum keel_post keel_pipeline_start(struct keel_pipeline *pipeline);

/* `pipeline` may be NULL. */
void keel_pipeline_destroy(struct keel_pipeline *pipeline);

static inline struct keel_port keel_port_up(int rank, uint32_t station, int child)
{
    return (struct keel_port){rank, child * KEEL_PIPELINE_LANES, keel_station_context(station)};
}

static inline struct keel_port keel_port_down(int rank, uint64_t context)
{
    return (struct keel_port){rank, KEEL_SOURCE_PIPELINE, context};
}

#endif
