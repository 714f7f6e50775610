#include "collective/aggregation/protocol.h"

#include <stdlib.h>

#include "collective/tree.h"
#include "datatype/arithmetic.h"
#include "engine/state.h"

/* A message that has to wait for room in its channel. */
struct parcel {
    struct keel_request request;
    char bytes[];
};

void keel_aggregation_starve(struct keel_engine *engine)
{
    KEEL_ENGINE_BREAK(engine, KEEL_ERR_NO_MEMORY, "no memory for an offloaded collective");
}

void *keel_aggregation_need(struct keel_engine *engine, size_t bytes)
{
    void *memory = calloc(1, bytes);
    if (!memory)
        keel_aggregation_starve(engine);
    return memory;
}

static void free_parcel(struct keel_request *request)
{
    free(KEEL_CONTAINER_OF(request, struct parcel, request));
}

void keel_aggregation_post(struct keel_engine *engine, int rank, struct keel_envelope envelope,
                           const struct keel_aggregation_header *header, size_t body_bytes)
{
    struct keel_data data = keel_data_bytes(header, sizeof *header + body_bytes);
    if (KEEL_LIKELY(keel_engine_send_now(engine, rank, envelope, &data)))
        return;
    struct parcel *parcel = keel_aggregation_need(engine, sizeof *parcel + data.bytes);
    if (!parcel)
        return;
    data.base = memcpy(parcel->bytes, header, data.bytes);
    parcel->request.on_done = free_parcel;
    if (keel_engine_send(engine, &parcel->request, rank, envelope, &data, KEEL_SEND_STANDARD) ==
        KEEL_POST_DONE)
        free(parcel);
}

static void fold(const struct keel_reduction *reduction, char *first, size_t stride, int operands,
                 size_t bytes)
{
    const struct keel_tree tree = keel_tree_of(operands);
    const size_t count = bytes / reduction->element_bytes;
    for (int leaf = 0; leaf < tree.pairs; leaf++) {
        char *left = first + (size_t)keel_tree_member(tree, leaf) * stride;
        reduction->kernel(left, left, left + stride, count);
    }
    for (int span = 1; span < tree.leaves; span *= 2) {
        for (int leaf = 0; leaf < tree.leaves; leaf += 2 * span) {
            char *left = first + (size_t)keel_tree_member(tree, leaf) * stride;
            reduction->kernel(left, left, first + (size_t)keel_tree_member(tree, leaf + span) * stride,
                              count);
        }
    }
}

void keel_aggregation_fold(const struct keel_aggregation_header *header, char *first, size_t stride,
                           int operands, size_t bytes)
{
    struct keel_reduction reduction;
    if (operands < 2 || !bytes || !keel_reduction_init(&reduction, header->operation, header->element))
        return;
    if (KEEL_LIKELY(!header->arithmetic)) {
        fold(&reduction, first, stride, operands, bytes);
        return;
    }
    const uint16_t own = keel_arithmetic();
    keel_arithmetic_set(header->arithmetic);
    fold(&reduction, first, stride, operands, bytes);
    keel_arithmetic_set(own);
}
