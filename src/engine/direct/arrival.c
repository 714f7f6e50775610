/* A message at its receiver: its tails, its offer, its buffers, the ranks below, and its handler.
 *
 * Two things go on side by side, and each holds the arrival. The work pulls the buffers, passes the message
 * on and answers the parent. The program sees the offer and the message. */
#include <search.h>

#include "engine/direct/state.h"

/* Short arrivals reuse their memory, so that they cost no allocation. */
enum { SPARE_ROOM_BYTES = 256, MOST_SPARE_ARRIVALS = 1024 };

#define LEAST_POOLED_BYTES (32 * KEEL_KIB)

enum stage {
    UNSEEN,  /* its handler was not known when it came, or takes offers */
    OFFERED, /* among `offers` */
    WORKING, /* its buffers are on their way, or going further */
    READY,
    IN_HAND, /* among `in_hand`, while `on_message` runs */
    OVER,
};

struct tail {
    struct keel_request receive;
    struct keel_direct *direct;
    struct keel_arrival *arrival;
};

struct keel_arrival {
    keel_delivery delivery;
    struct keel_link link; /* among its parent's arrivals, the spare ones, or as the stage says */
    enum stage stage;
    unsigned holds;
    unsigned awaited; /* tails, and later pulls */
    bool spare, provided, kept;
    keel_result result; /* here: with an error, the program does not get the message */
    int parent;
    uint32_t ticket;
    struct iovec *buffers;
    const int32_t *route;
    size_t route_count;
    alignas(max_align_t) char room[]; /* the payload, the buffers, the route */
};

static struct keel_arrival *arrival_at(struct keel_link *link)
{
    return KEEL_CONTAINER_OF(link, struct keel_arrival, link);
}

static struct keel_arrival *create(struct keel_direct *direct, int parent, size_t room_bytes)
{
    struct keel_arrival *arrival;
    const bool spare = room_bytes <= SPARE_ROOM_BYTES;
    if (spare && direct->spare_arrival_count) {
        arrival = arrival_at(direct->spare_arrivals.previous);
        keel_list_remove(&arrival->link);
        direct->spare_arrival_count--;
    } else if (!(arrival =
                     keel_direct_need(direct, sizeof *arrival + keel_max(room_bytes, SPARE_ROOM_BYTES)))) {
        return NULL;
    }
    *arrival = (struct keel_arrival){
        .delivery.payload = arrival->room, .holds = 1, .spare = spare, .parent = parent};
    keel_list_append(&direct->partners[parent].arrivals, &arrival->link);
    return arrival;
}

static void free_buffers(struct keel_direct *direct, struct keel_arrival *arrival)
{
    for (unsigned part = 0; part < arrival->delivery.buffer_count; part++) {
        struct iovec *buffer = &arrival->buffers[part];
        if (buffer->iov_base && buffer->iov_len >= LEAST_POOLED_BYTES)
            keel_pool_give_back(direct, buffer->iov_base);
        else
            keel_direct_give_back(buffer->iov_base);
        buffer->iov_base = NULL;
    }
}

static void let_go(struct keel_direct *direct, struct keel_arrival *arrival)
{
    if (--arrival->holds)
        return;
    if (arrival->provided)
        free_buffers(direct, arrival);
    if (!arrival->spare || direct->spare_arrival_count == MOST_SPARE_ARRIVALS) {
        keel_direct_give_back(arrival);
        return;
    }
    keel_list_append(&direct->spare_arrivals, &arrival->link);
    direct->spare_arrival_count++;
}

static void queue(struct keel_direct *direct, struct keel_arrival *arrival, enum stage stage)
{
    arrival->stage = stage;
    keel_direct_queue(direct, &(struct keel_due){.arrival = arrival});
}

/* ---- The work ---- */

void keel_arrival_relayed(struct keel_direct *direct, struct keel_arrival *arrival, keel_result result)
{
    keel_letter_answer(direct, arrival->parent, KEEL_LETTER_DONE, arrival->ticket,
                       arrival->result ? arrival->result : result);
    if (arrival->stage == WORKING)
        queue(direct, arrival, READY);
    let_go(direct, arrival);
}

static void relay(struct keel_direct *direct, struct keel_arrival *arrival)
{
    if (!arrival->route_count) {
        keel_arrival_relayed(direct, arrival, KEEL_SUCCESS);
        return;
    }
    if (!keel_route_is_sound(arrival->route, arrival->route_count, direct->config.ranks)) {
        KEEL_ENGINE_BREAK(direct->engine, KEEL_ERR_CORRUPT, "a broadcast from rank %d is damaged",
                          arrival->parent);
        return;
    }
    struct keel_outgoing *outgoing = keel_outgoing_create(direct, &direct->partners[direct->rank].offers,
                                                          arrival->buffers, arrival->delivery.buffer_count);
    if (!outgoing)
        return;
    outgoing->relay = arrival;
    keel_outgoing_spread(direct, outgoing, &arrival->delivery, arrival->route, arrival->route_count);
    keel_outgoing_step(direct, outgoing, KEEL_SUCCESS);
}

/* The parent keeps its parts until it has the answer, so it refuses none. */
static void on_pulled(struct keel_direct *direct, struct keel_pull *pull, keel_result result)
{
    if (result)
        KEEL_ENGINE_BREAK(direct->engine, KEEL_ERR_DIVERGED, "rank %d has lost a buffer that it had offered",
                          pull->peer);
    else if (!--pull->arrival->awaited)
        relay(direct, pull->arrival);
}

/* Failing here would depend on the machine, and leave the ranks below without the message. */
static bool provide(struct keel_direct *direct, struct keel_arrival *arrival)
{
    arrival->provided = true;
    for (unsigned part = 0; part < arrival->delivery.buffer_count; part++) {
        struct iovec *buffer = &arrival->buffers[part];
        if (buffer->iov_len >= LEAST_POOLED_BYTES)
            buffer->iov_base = keel_pool_take(direct, buffer->iov_len);
        else
            buffer->iov_base = keel_direct_take(direct, buffer->iov_len);
        if (!buffer->iov_base) {
            KEEL_ENGINE_BREAK(direct->engine, KEEL_ERR_NO_MEMORY,
                              "no memory for a buffer of %zu bytes from rank %d", buffer->iov_len,
                              arrival->delivery.source);
            return false;
        }
    }
    return true;
}

/* A rank that has refused the message still fetches it for those below. */
static void start_work(struct keel_direct *direct, struct keel_arrival *arrival, const struct iovec *places)
{
    if (!arrival->ticket)
        return;
    const unsigned count = arrival->result && !arrival->route_count ? 0 : arrival->delivery.buffer_count;
    if (count && !places && !provide(direct, arrival))
        return;
    arrival->holds++;
    arrival->awaited = 1;
    for (unsigned part = 0; part < count; part++) {
        struct iovec *buffer = &arrival->buffers[part];
        if (places)
            buffer->iov_base = places[part].iov_base;
        arrival->awaited++;
        keel_pull_start(direct, &(struct keel_pull){
                                    .on_end = on_pulled,
                                    .peer = arrival->parent,
                                    .to = buffer->iov_base,
                                    .from = {.slot = arrival->ticket, .part = part, .bytes = buffer->iov_len},
                                    .arrival = arrival});
    }
    if (!--arrival->awaited)
        relay(direct, arrival);
}

/* Returns whether the handler can have it now. */
static bool welcome(struct keel_direct *direct, struct keel_arrival *arrival, const struct iovec *places)
{
    const bool ready = !arrival->delivery.buffer_count;
    arrival->stage = ready ? READY : WORKING;
    start_work(direct, arrival, places);
    return ready;
}

static void refuse(struct keel_direct *direct, struct keel_arrival *arrival, keel_result result)
{
    arrival->stage = OVER;
    arrival->result = result;
    if (!arrival->ticket)
        keel_letter_answer(direct, arrival->parent, KEEL_LETTER_NO_HANDLER, arrival->delivery.handler,
                           result);
    start_work(direct, arrival, NULL);
    let_go(direct, arrival);
}

/* ---- Coming in ---- */

static bool takes_offer(const struct keel_direct *direct, const keel_delivery *delivery)
{
    return delivery->buffer_count && direct->handlers[delivery->handler].on_offer;
}

/* Work starts at once if it needs nothing from the program, which may be waiting in MPI. */
static void admit_in_order(struct keel_direct *direct, int parent)
{
    KEEL_LIST_EACH(link, &direct->partners[parent].arrivals) {
        struct keel_arrival *arrival = arrival_at(link);
        if (arrival->awaited)
            return;
        keel_list_remove(link);
        if (!direct->handlers[arrival->delivery.handler].on_message ||
            takes_offer(direct, &arrival->delivery))
            queue(direct, arrival, UNSEEN);
        else if (welcome(direct, arrival, NULL))
            queue(direct, arrival, READY);
    }
}

void keel_arrival_take_short(struct keel_direct *direct, int rank, unsigned handler, const void *payload,
                             size_t bytes)
{
    struct keel_arrival *arrival = create(direct, rank, bytes);
    if (!arrival)
        return;
    arrival->delivery.source = rank;
    arrival->delivery.handler = handler;
    arrival->delivery.payload_bytes = bytes;
    memcpy(arrival->room, payload, bytes);
    admit_in_order(direct, rank);
}

static void on_tail(struct keel_request *receive)
{
    struct tail *tail = KEEL_CONTAINER_OF(receive, struct tail, receive);
    tail->direct->activity.ended++;
    if (!--tail->arrival->awaited)
        admit_in_order(tail->direct, tail->arrival->parent);
    keel_direct_give_back(tail);
}

/* Fills `to` from the letter, and returns what is left of that; or from a tail. */
static const char *collect(struct keel_direct *direct, struct keel_arrival *arrival, const char *enclosed,
                           struct keel_data to, size_t most_enclosed_bytes)
{
    if (to.bytes <= most_enclosed_bytes) {
        memcpy(to.base, enclosed, to.bytes);
        return enclosed + to.bytes;
    }
    arrival->awaited++;
    struct tail *tail = keel_direct_need(direct, sizeof *tail);
    if (!tail)
        return enclosed;
    *tail = (struct tail){.receive.on_done = on_tail, .direct = direct, .arrival = arrival};
    const struct keel_envelope pattern = {KEEL_CONTEXT_TAILS, arrival->parent, 0};
    if (keel_engine_recv(direct->engine, &tail->receive, pattern, &to) == KEEL_POST_DONE)
        on_tail(&tail->receive);
    return enclosed;
}

void keel_arrival_take(struct keel_direct *direct, int rank, const struct keel_letter_message *letter)
{
    const size_t buffers_at = keel_round_up(letter->payload_bytes, alignof(struct iovec));
    const size_t route_at = buffers_at + letter->buffer_count * sizeof(struct iovec);
    const size_t route_bytes = letter->route_count * sizeof(int32_t);
    struct keel_arrival *arrival = create(direct, rank, route_at + route_bytes);
    if (!arrival)
        return;
    arrival->ticket = letter->ticket;
    arrival->buffers = (struct iovec *)(void *)(arrival->room + buffers_at);
    arrival->route = (const int32_t *)(void *)(arrival->room + route_at);
    arrival->route_count = letter->route_count;
    arrival->delivery = (keel_delivery){.source = letter->source,
                                        .handler = letter->handler,
                                        .payload = arrival->room,
                                        .payload_bytes = letter->payload_bytes,
                                        .buffers = letter->buffer_count ? arrival->buffers : NULL,
                                        .buffer_count = letter->buffer_count};
    const uint64_t *sizes = (const uint64_t *)(letter + 1);
    for (unsigned part = 0; part < letter->buffer_count; part++)
        arrival->buffers[part] = (struct iovec){.iov_len = sizes[part]};

    arrival->awaited = 1;
    const char *rest = collect(direct, arrival, (const char *)(sizes + letter->buffer_count),
                               keel_data_bytes(arrival->room, letter->payload_bytes), KEEL_SHORT_PAYLOAD);
    collect(direct, arrival, rest, keel_data_bytes(arrival->route, route_bytes), KEEL_SHORT_ROUTE_BYTES);
    arrival->awaited--;
    admit_in_order(direct, rank);
}

/* ---- The program's side ---- */

keel_result keel_direct_set_handler(struct keel_direct *direct, unsigned handler, keel_handler_fn *on_message,
                                    keel_handler_fn *on_offer, void *context)
{
    if (handler >= KEEL_MAX_HANDLERS)
        return keel_direct_fail(direct, KEEL_E_HANDLER, "%u is not below KEEL_MAX_HANDLERS", handler);
    if (!on_message)
        return keel_direct_fail(direct, KEEL_E_ARGUMENT, "on_message is NULL");
    if (direct->handlers[handler].on_message)
        return keel_direct_fail(direct, KEEL_E_STATE, "handler %u is set already", handler);
    direct->handlers[handler] = (struct keel_handler){on_message, on_offer, context};
    return KEEL_SUCCESS;
}

static int by_identity(const void *left, const void *right)
{
    return ((uintptr_t)left > (uintptr_t)right) - ((uintptr_t)left < (uintptr_t)right);
}

/* What the program may hand back later is looked up then, so that a stale pointer is not followed. */
static bool entrust(struct keel_direct *direct, struct keel_arrival *arrival)
{
    if (tsearch(arrival, &direct->entrusted, by_identity))
        return true;
    KEEL_ENGINE_BREAK(direct->engine, KEEL_ERR_NO_MEMORY, "no memory to keep another message");
    return false;
}

static struct keel_arrival *entrusted(struct keel_direct *direct, const keel_delivery *delivery)
{
    struct keel_arrival **node = tfind(delivery, &direct->entrusted, by_identity);
    return node ? *node : NULL;
}

static void leave_alone(void *arrival)
{
    (void)arrival;
}

void keel_arrivals_clear(struct keel_direct *direct)
{
    tdestroy(direct->entrusted, leave_alone);
}

bool keel_arrival_present(struct keel_direct *direct, struct keel_arrival *arrival,
                          struct keel_callback *callback)
{
    const struct keel_handler *handler = &direct->handlers[arrival->delivery.handler];
    if (!handler->on_message) {
        refuse(direct, arrival, KEEL_E_HANDLER);
        return false;
    }
    const bool offer = arrival->stage == UNSEEN && takes_offer(direct, &arrival->delivery);
    if (offer ? !entrust(direct, arrival) : arrival->stage == UNSEEN && !welcome(direct, arrival, NULL))
        return false;
    arrival->stage = offer ? OFFERED : IN_HAND;
    arrival->holds += offer; /* `on_offer` may decline it, and read on */
    direct->activity.open_offers += offer;
    keel_list_append(offer ? &direct->offers : &direct->in_hand, &arrival->link);
    *callback = (struct keel_callback){.delivery = &arrival->delivery,
                                       .handler = offer ? handler->on_offer : handler->on_message,
                                       .context = handler->context};
    return true;
}

void keel_direct_ran(struct keel_direct *direct, const keel_delivery *delivery)
{
    struct keel_arrival *arrival = KEEL_CONTAINER_OF(delivery, struct keel_arrival, delivery);
    if (arrival->stage == IN_HAND) {
        keel_list_remove(&arrival->link);
        arrival->stage = OVER;
    }
    let_go(direct, arrival);
}

static struct keel_arrival *find_offer(struct keel_direct *direct, const keel_delivery *offer)
{
    struct keel_arrival *arrival = entrusted(direct, offer);
    if (arrival && arrival->stage == OFFERED)
        return arrival;
    keel_direct_fail(direct, KEEL_E_ARGUMENT, "that is no offer, or it has been answered");
    return NULL;
}

static void close_offer(struct keel_direct *direct, struct keel_arrival *arrival)
{
    tdelete(arrival, &direct->entrusted, by_identity);
    keel_list_remove(&arrival->link);
    direct->activity.open_offers--;
}

keel_result keel_direct_accept(struct keel_direct *direct, const keel_delivery *offer,
                               const struct iovec *places)
{
    struct keel_arrival *arrival = find_offer(direct, offer);
    if (!arrival)
        return KEEL_E_ARGUMENT;
    for (unsigned part = 0; places && part < offer->buffer_count; part++) {
        const size_t bytes = offer->buffers[part].iov_len;
        if (places[part].iov_len < bytes)
            return keel_direct_fail(direct, KEEL_E_RANGE, "place %u has %zu bytes, and its buffer %zu", part,
                                    places[part].iov_len, bytes);
        if (!places[part].iov_base && bytes)
            return keel_direct_fail(direct, KEEL_E_ARGUMENT, "place %u is NULL", part);
    }
    close_offer(direct, arrival);
    welcome(direct, arrival, places);
    return KEEL_SUCCESS;
}

keel_result keel_direct_decline(struct keel_direct *direct, const keel_delivery *offer)
{
    struct keel_arrival *arrival = find_offer(direct, offer);
    if (!arrival)
        return KEEL_E_ARGUMENT;
    close_offer(direct, arrival);
    refuse(direct, arrival, KEEL_E_DECLINED);
    return KEEL_SUCCESS;
}

void keel_direct_decline_all(struct keel_direct *direct)
{
    KEEL_LIST_EACH(link, &direct->offers)
        keel_direct_decline(direct, &arrival_at(link)->delivery);
}

keel_result keel_direct_keep(struct keel_direct *direct, const keel_delivery *delivery)
{
    KEEL_LIST_EACH(link, &direct->in_hand) {
        struct keel_arrival *arrival = arrival_at(link);
        if (&arrival->delivery == delivery && !arrival->kept && entrust(direct, arrival)) {
            arrival->kept = true;
            arrival->holds++;
            return KEEL_SUCCESS;
        }
    }
    return keel_direct_fail(direct, KEEL_E_ARGUMENT, "only on_message can keep its delivery, and once");
}

keel_result keel_direct_discard(struct keel_direct *direct, const keel_delivery *delivery)
{
    struct keel_arrival *arrival = entrusted(direct, delivery);
    if (!arrival || !arrival->kept)
        return keel_direct_fail(direct, KEEL_E_ARGUMENT, "that delivery is not being kept");
    tdelete(arrival, &direct->entrusted, by_identity);
    arrival->kept = false;
    let_go(direct, arrival);
    return KEEL_SUCCESS;
}
