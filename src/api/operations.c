/* Messages, buffers and transfers: each call is the protocol's function of the same name. */
#include "api/call.h"

#define FORWARD(function, ...) \
    keel_api_leave(keel_api_enter() ? function(keel_api_direct, __VA_ARGS__) : KEEL_E_STATE)

keel_result keel_set_handler(unsigned handler, keel_handler_fn *on_message, keel_handler_fn *on_offer,
                             void *context)
{
    return FORWARD(keel_direct_set_handler, handler, on_message, on_offer, context);
}

keel_result keel_send(int rank, unsigned handler, const void *payload, size_t payload_bytes, keel_ack_fn *ack,
                      void *context)
{
    return keel_send_buffers(rank, handler, payload, payload_bytes, NULL, 0, ack, context);
}

keel_result keel_send_buffers(int rank, unsigned handler, const void *payload, size_t payload_bytes,
                              const struct iovec *buffers, unsigned buffer_count, keel_ack_fn *ack,
                              void *context)
{
    const keel_delivery message = {0, handler, payload, payload_bytes, buffers, buffer_count};
    return FORWARD(keel_direct_send, rank, &message, (struct keel_hook){ack, context});
}

keel_result keel_broadcast(keel_audience audience, unsigned handler, const void *payload,
                           size_t payload_bytes, const struct iovec *buffers, unsigned buffer_count,
                           keel_ack_fn *ack, void *context)
{
    const keel_delivery message = {0, handler, payload, payload_bytes, buffers, buffer_count};
    return FORWARD(keel_direct_broadcast, audience, &message, (struct keel_hook){ack, context});
}

keel_result keel_accept(const keel_delivery *offer, const struct iovec *places)
{
    return FORWARD(keel_direct_accept, offer, places);
}

keel_result keel_decline(const keel_delivery *offer)
{
    return FORWARD(keel_direct_decline, offer);
}

keel_result keel_keep(const keel_delivery *delivery)
{
    return FORWARD(keel_direct_keep, delivery);
}

keel_result keel_discard(const keel_delivery *delivery)
{
    return FORWARD(keel_direct_discard, delivery);
}

keel_result keel_register(void *base, uint64_t bytes, unsigned flags, keel_ack_fn *ack, void *context,
                          keel_descriptor *descriptor)
{
    return FORWARD(keel_direct_register, (struct iovec){base, bytes}, flags, (struct keel_hook){ack, context},
                   descriptor);
}

keel_result keel_deregister(const keel_descriptor *descriptor)
{
    return FORWARD(keel_direct_deregister, descriptor);
}

keel_result keel_describe(const keel_descriptor *descriptor, int *rank, uint64_t *bytes)
{
    return FORWARD(keel_direct_describe, descriptor, rank, bytes);
}

keel_result keel_get(const keel_descriptor *to, uint64_t to_offset, const keel_descriptor *from,
                     uint64_t from_offset, uint64_t bytes, keel_ack_fn *ack, void *context)
{
    const struct keel_direct_copy copy = {to, from, to_offset, from_offset, bytes, {ack, context}};
    return FORWARD(keel_direct_get, &copy);
}

keel_result keel_put(const keel_descriptor *to, uint64_t to_offset, const keel_descriptor *from,
                     uint64_t from_offset, uint64_t bytes, keel_ack_fn *ack, void *context)
{
    const struct keel_direct_copy copy = {to, from, to_offset, from_offset, bytes, {ack, context}};
    return FORWARD(keel_direct_put, &copy);
}

void *keel_alloc(size_t bytes)
{
    void *memory = NULL;
    FORWARD(keel_direct_alloc, bytes, &memory);
    return memory;
}

keel_result keel_free(void *memory)
{
    return FORWARD(keel_direct_free, memory);
}
