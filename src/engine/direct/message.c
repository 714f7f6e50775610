/* Sending messages, to one rank or down a route. */
#include "engine/direct/route.h"
#include "engine/direct/state.h"

struct keel_outgoing *keel_outgoing_create(struct keel_direct *direct, struct keel_window *window,
                                           const struct iovec *parts, unsigned part_count)
{
    struct keel_outgoing *outgoing = keel_direct_need(direct, sizeof *outgoing + part_count * sizeof *parts);
    const uint32_t ticket = outgoing ? keel_roll_add(direct, &direct->outgoings, outgoing) : 0;
    if (!ticket)
        return NULL;
    *outgoing =
        (struct keel_outgoing){.window = window, .ticket = ticket, .awaited = 1, .part_count = part_count};
    for (unsigned part = 0; part < part_count; part++)
        outgoing->parts[part] = parts[part];
    window->open++;
    return outgoing;
}

void keel_outgoing_step(struct keel_direct *direct, struct keel_outgoing *outgoing, keel_result result)
{
    if (result)
        outgoing->use.ack.result = result;
    if (--outgoing->awaited)
        return;
    keel_roll_remove(&direct->outgoings, outgoing->ticket);
    keel_window_leave(direct, outgoing->window);
    if (outgoing->relay)
        keel_arrival_relayed(direct, outgoing->relay, outgoing->use.ack.result);
    else
        keel_use_end(direct, outgoing->use, outgoing->use.ack.result);
    keel_direct_give_back(outgoing);
}

struct draft {
    size_t bytes;
    char letter[KEEL_LETTER_MOST_BYTES];
};

static void append(struct draft *draft, const void *bytes, size_t size)
{
    if (size)
        memcpy(draft->letter + draft->bytes, bytes, size);
    draft->bytes += size;
}

/* An answer is asked for where there are buffers to wait for, or ranks further on. */
static void write_to(struct keel_direct *direct, int rank, struct keel_outgoing *outgoing, bool answered,
                     const keel_delivery *message, const int32_t *route, size_t route_count)
{
    const struct keel_letter_message heading = {.ticket = answered ? outgoing->ticket : 0,
                                                .source = message->source,
                                                .handler = (uint16_t)message->handler,
                                                .buffer_count = (uint16_t)message->buffer_count,
                                                .route_count = (uint32_t)route_count,
                                                .payload_bytes = message->payload_bytes};
    const size_t route_bytes = route_count * sizeof *route;
    struct draft draft;
    draft.bytes = 0;
    append(&draft, &heading, sizeof heading);
    for (unsigned part = 0; part < message->buffer_count; part++)
        append(&draft, &(uint64_t){message->buffers[part].iov_len}, sizeof(uint64_t));
    if (message->payload_bytes <= KEEL_SHORT_PAYLOAD)
        append(&draft, message->payload, message->payload_bytes);
    if (route_bytes <= KEEL_SHORT_ROUTE_BYTES)
        append(&draft, route, route_bytes);

    outgoing->awaited += answered;
    keel_letter_send(direct, rank, KEEL_LETTER_MESSAGE, draft.letter, draft.bytes);
    if (message->payload_bytes > KEEL_SHORT_PAYLOAD)
        keel_tail_send(direct, rank, message->payload, message->payload_bytes, outgoing);
    if (route_bytes > KEEL_SHORT_ROUTE_BYTES)
        keel_tail_send(direct, rank, route, route_bytes, NULL);
}

void keel_outgoing_spread(struct keel_direct *direct, struct keel_outgoing *outgoing,
                          const keel_delivery *message, const int32_t *route, size_t route_count)
{
    const size_t most_near = keel_route_near_branch(route, route_count);
    while (route_count) {
        const size_t child = keel_route_last_branch(route, route_count, most_near);
        write_to(direct, keel_route_rank(route[child]), outgoing, true, message, route + child + 1,
                 route_count - child - 1);
        route_count = child;
    }
}

static keel_result check(struct keel_direct *direct, const keel_delivery *message)
{
    if (message->handler >= KEEL_MAX_HANDLERS || !direct->handlers[message->handler].on_message)
        return keel_direct_fail(direct, KEEL_E_HANDLER,
                                "handler %u is unknown; senders call keel_set_handler too", message->handler);
    if ((!message->payload && message->payload_bytes) || message->payload_bytes > PTRDIFF_MAX)
        return keel_direct_fail(direct, KEEL_E_ARGUMENT, "there is no payload of %zu bytes at that address",
                                message->payload_bytes);
    if (message->buffer_count > KEEL_MAX_BUFFERS)
        return keel_direct_fail(direct, KEEL_E_ARGUMENT, "%u buffers are more than KEEL_MAX_BUFFERS",
                                message->buffer_count);
    for (unsigned part = 0; part < message->buffer_count; part++) {
        const struct iovec *buffer = message->buffers ? &message->buffers[part] : NULL;
        if (!buffer || (!buffer->iov_base && buffer->iov_len) || buffer->iov_len > PTRDIFF_MAX)
            return keel_direct_fail(direct, KEEL_E_ARGUMENT, "buffer %u is NULL, or longer than any can be",
                                    part);
    }
    return KEEL_SUCCESS;
}

static struct keel_use use_for(int peer, struct keel_hook hook)
{
    return (struct keel_use){.hook = hook, .ack = {.end = KEEL_AT_SOURCE, .peer = peer}};
}

/* To `rank`, or if there is a route, down that. */
static keel_result send_long(struct keel_direct *direct, int rank, keel_delivery message,
                             struct keel_hook hook, const int32_t *route, size_t route_count)
{
    struct keel_partner *partner = &direct->partners[rank];
    struct keel_window *window = route || message.buffer_count ? &partner->offers : &partner->traffic;
    struct keel_outgoing *outgoing =
        keel_outgoing_create(direct, window, message.buffers, message.buffer_count);
    if (!outgoing)
        return keel_direct_fail(direct, KEEL_E_NO_MEMORY, "no memory for another message");
    outgoing->use = use_for(route ? -1 : rank, hook);
    message.source = direct->rank;
    if (route)
        keel_outgoing_spread(direct, outgoing, &message, route, route_count);
    else
        write_to(direct, rank, outgoing, message.buffer_count > 0, &message, NULL, 0);
    keel_outgoing_step(direct, outgoing, KEEL_SUCCESS);
    return KEEL_SUCCESS;
}

keel_result keel_direct_send(struct keel_direct *direct, int rank, const keel_delivery *message,
                             struct keel_hook hook)
{
    if (rank < 0 || rank >= direct->config.ranks)
        return keel_direct_fail(direct, KEEL_E_ARGUMENT, "there is no rank %d among %d", rank,
                                direct->config.ranks);
    const keel_result result = check(direct, message);
    if (result)
        return result;
    struct keel_partner *partner = &direct->partners[rank];
    if (!keel_window_has_room(direct, message->buffer_count ? &partner->offers : &partner->traffic))
        return KEEL_AGAIN;
    if (message->buffer_count || message->payload_bytes > KEEL_SHORT_PAYLOAD)
        return send_long(direct, rank, *message, hook, NULL, 0);
    keel_letter_send(direct, rank, KEEL_LETTER_SHORT + (int)message->handler, message->payload,
                     message->payload_bytes);
    if (hook.ack)
        keel_use_end(direct, use_for(rank, hook), KEEL_SUCCESS);
    return KEEL_SUCCESS;
}

/* A broadcast counts among the rank's offers to itself. */
keel_result keel_direct_broadcast(struct keel_direct *direct, keel_audience audience,
                                  const keel_delivery *message, struct keel_hook hook)
{
    if (audience != KEEL_EVERY_RANK && audience != KEEL_EVERY_HOST)
        return keel_direct_fail(direct, KEEL_E_ARGUMENT, "%d is no keel_audience", (int)audience);
    keel_result result = check(direct, message);
    if (result)
        return result;
    if (!keel_window_has_room(direct, &direct->partners[direct->rank].offers))
        return KEEL_AGAIN;
    int32_t *route = keel_direct_take(direct, (size_t)direct->config.ranks * sizeof *route);
    if (!route)
        return keel_direct_fail(direct, KEEL_E_NO_MEMORY, "no memory for another broadcast");
    const size_t count = keel_route_plan(direct->engine->log.shelf.arena, direct->config.ranks, direct->rank,
                                         audience == KEEL_EVERY_HOST, route);
    result = send_long(direct, direct->rank, *message, hook, route, count);
    keel_direct_give_back(route);
    return result;
}
