#include "collective/aggregation/pipeline.h"

#include <stdlib.h>

#include "base/bits.h"

#define MOST_PIECE_BYTES (32 * KEEL_KIB)

struct transfer {
    struct keel_request request;
    struct lane *lane;
};

struct lane {
    struct keel_pipeline *pipeline;
    size_t offset; /* of its piece in the operand */
    bool has_piece;
    int pending;
    char *slots; /* one for each source, at a station */
    struct transfer *transfers;
};

struct keel_pipeline {
    struct keel_pipeline_config config;
    size_t piece_bytes;
    int lane_count, busy_lanes;
    struct lane lanes[KEEL_PIPELINE_LANES];
    char *slots;
    struct transfer *transfers;
    struct keel_port ports[];
};

static size_t lanes_for(size_t bytes, size_t piece_bytes)
{
    return keel_min((bytes + piece_bytes - 1) / piece_bytes, KEEL_PIPELINE_LANES);
}

size_t keel_pipeline_payload_bytes(const struct keel_pipeline_config *config)
{
    return 2 * (size_t)config->sources *
           keel_min(config->header.bytes, KEEL_PIPELINE_LANES * MOST_PIECE_BYTES);
}

struct keel_pipeline *keel_pipeline_create(const struct keel_pipeline_config *config)
{
    const size_t sources = (size_t)config->sources, sinks = (size_t)config->sinks;
    struct keel_pipeline *pipeline =
        calloc(1, sizeof *pipeline + (sources + sinks) * sizeof(struct keel_port));
    if (!pipeline)
        return NULL;
    pipeline->config = *config;
    struct keel_reduction reduction;
    const bool reduces = config->header.kind != KEEL_BCAST &&
                         keel_reduction_init(&reduction, config->header.operation, config->header.element);
    const size_t element_bytes = reduces ? reduction.element_bytes : 1;
    pipeline->piece_bytes = keel_min(config->header.bytes, MOST_PIECE_BYTES / element_bytes * element_bytes);
    const size_t lanes = lanes_for(config->header.bytes, pipeline->piece_bytes);
    const size_t transfers = keel_max(sources, sinks), slot_bytes = sources * pipeline->piece_bytes;
    pipeline->transfers = calloc(lanes * transfers, sizeof *pipeline->transfers);
    pipeline->slots = config->memory ? NULL : malloc(lanes * slot_bytes);
    if (!pipeline->transfers || (!config->memory && !pipeline->slots)) {
        keel_pipeline_destroy(pipeline);
        return NULL;
    }
    pipeline->lane_count = (int)lanes;
    for (size_t i = 0; i < lanes; i++)
        pipeline->lanes[i] = (struct lane){.pipeline = pipeline,
                                           .offset = i * pipeline->piece_bytes,
                                           .slots = config->memory ? NULL : pipeline->slots + i * slot_bytes,
                                           .transfers = pipeline->transfers + i * transfers};
    return pipeline;
}

struct keel_port *keel_pipeline_ports(struct keel_pipeline *pipeline)
{
    return pipeline->ports;
}

void keel_pipeline_destroy(struct keel_pipeline *pipeline)
{
    if (!pipeline)
        return;
    free(pipeline->slots);
    free(pipeline->transfers);
    free(pipeline);
}

static struct keel_data slot_of(const struct lane *lane, int source)
{
    const struct keel_pipeline *pipeline = lane->pipeline;
    return keel_data_bytes(lane->slots ? lane->slots + (size_t)source * pipeline->piece_bytes
                                       : pipeline->config.memory + lane->offset,
                           keel_min(pipeline->piece_bytes, pipeline->config.header.bytes - lane->offset));
}

static struct keel_envelope envelope_of(const struct lane *lane, const struct keel_port *port)
{
    return (struct keel_envelope){port->context, port->source + (int32_t)(lane - lane->pipeline->lanes),
                                  lane->pipeline->config.tag};
}

static void land(struct keel_request *request);

static struct keel_request *request_of(struct lane *lane, int index)
{
    lane->transfers[index].lane = lane;
    lane->transfers[index].request.on_done = land;
    return &lane->transfers[index].request;
}

static void take_in(struct lane *lane)
{
    const struct keel_pipeline *pipeline = lane->pipeline;
    for (int i = 0; i < pipeline->config.sources; i++) {
        const struct keel_data slot = slot_of(lane, i);
        lane->pending += keel_engine_recv(pipeline->config.engine, request_of(lane, i),
                                          envelope_of(lane, &pipeline->ports[i]), &slot) == KEEL_POST_STARTED;
    }
}

static void pass_on(struct lane *lane)
{
    const struct keel_pipeline *pipeline = lane->pipeline;
    const struct keel_pipeline_config *config = &pipeline->config;
    const struct keel_data piece = slot_of(lane, 0);
    keel_aggregation_fold(&config->header, piece.base, pipeline->piece_bytes, config->sources, piece.bytes);
    for (int i = 0; i < config->sinks; i++) {
        const struct keel_port *sink = &pipeline->ports[config->sources + i];
        lane->pending +=
            keel_engine_send(config->engine, request_of(lane, i), sink->rank, envelope_of(lane, sink), &piece,
                             KEEL_SEND_SYNCHRONOUS) == KEEL_POST_STARTED;
    }
    lane->offset += KEEL_PIPELINE_LANES * pipeline->piece_bytes;
}

/* Goes on until the lane must wait, and says whether it is through. */
static bool advance(struct lane *lane)
{
    for (; !lane->pending; lane->has_piece = !lane->has_piece) {
        if (lane->offset >= lane->pipeline->config.header.bytes)
            return true;
        (lane->has_piece ? pass_on : take_in)(lane);
    }
    return false;
}

static void land(struct keel_request *request)
{
    struct lane *lane = KEEL_CONTAINER_OF(request, struct transfer, request)->lane;
    struct keel_pipeline *pipeline = lane->pipeline;
    lane->pending--;
    if (advance(lane) && !--pipeline->busy_lanes)
        pipeline->config.on_done(pipeline->config.argument);
}

enum keel_post keel_pipeline_start(struct keel_pipeline *pipeline)
{
    for (int i = 0; i < pipeline->lane_count; i++)
        pipeline->busy_lanes += !advance(&pipeline->lanes[i]);
    return pipeline->busy_lanes ? KEEL_POST_STARTED : KEEL_POST_DONE;
}
