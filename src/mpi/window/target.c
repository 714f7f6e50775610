/* Carrying out orders. All of it runs inside the engine's callbacks, so an accumulation is atomic. */
#include <stdlib.h>

#include "datatype/reduce.h"
#include "mpi/window/window.h"

/* An errand goes through these in turn. Each may have to wait, for a message or for the lock. */
enum step { GET_LAYOUT, LOCATE, GET_OPERAND, ACT, REPLY, FINISHED };

struct errand {
    struct keel_link link;
    struct keel_request request;
    struct keel_window *window;
    int origin;
    enum step step;
    struct keel_window_order order;
    struct keel_data target;        /* has no bytes if the order falls outside the window */
    char *encoded_layout, *operand; /* in `room` */
    struct keel_data reply;
    bool strayed;
    char room[]; /* for the layout, the operand, and the old value that is fetched */
};

static void run_errands(struct keel_window *window, struct keel_window_peer *peer);

/* There is no call to return an error from. */
static _Noreturn void give_up(const char *reason)
{
    keel_rank_abort(EXIT_FAILURE, reason);
}

static struct errand *first_errand(struct keel_window_peer *peer)
{
    return KEEL_CONTAINER_OF(peer->errands.next, struct errand, link);
}

static bool fetches(const struct keel_window_order *order)
{
    return order->kind == KEEL_ORDER_FETCH || order->kind == KEEL_ORDER_SWAP;
}

/* A long put goes straight from the log into the window. */
static bool buffers_operand(const struct keel_window_order *order)
{
    return order->kind != KEEL_ORDER_PUT || keel_order_is_whole(order);
}

static void locate(struct errand *errand)
{
    struct keel_window *window = errand->window;
    const struct keel_window_order *order = &errand->order;
    struct keel_error why;
    errand->target = keel_data_bytes(keel_displace(window->base, order->place), order->bytes);
    if (order->layout_bytes &&
        keel_layout_decode(errand->encoded_layout, order->layout_bytes, &errand->target.layout, &why))
        give_up(why.text);
    /* The origin checks the range, but cannot know what is attached to a dynamic window. */
    if (window->flavor == MPI_WIN_FLAVOR_DYNAMIC && !keel_regions_hold(window, &errand->target)) {
        errand->target.bytes = 0;
        window->peers[errand->origin].strayed = true;
    }
}

static void change(struct errand *errand)
{
    const struct keel_window_order *order = &errand->order;
    const struct keel_data *target = &errand->target;
    char *old = errand->operand + order->operand_bytes;
    struct keel_reduction reduction;
    if (fetches(order)) {
        keel_data_pack(target, 0, old, target->bytes);
        errand->reply = keel_data_bytes(old, target->bytes);
    }
    if (order->kind == KEEL_ORDER_SWAP) {
        if (!memcmp(old, errand->operand + order->bytes, target->bytes))
            keel_data_unpack(target, 0, errand->operand, target->bytes);
    } else if (order->kind == KEEL_ORDER_PUT) {
        if (buffers_operand(order))
            keel_data_unpack(target, 0, errand->operand, target->bytes);
    } else if (order->operand_bytes && keel_reduction_init(&reduction, order->operation, order->element)) {
        keel_reduction_accumulate(&reduction, target, 0, errand->operand,
                                  keel_min(order->operand_bytes, target->bytes));
    }
}

static bool lock_is_free_for(const struct keel_window *window, const struct errand *errand)
{
    return errand->order.kind == KEEL_ORDER_LOCK_SHARED ? window->lock_holders >= 0
                                                        : window->lock_holders == 0;
}

static void grant(struct keel_window *window, const struct errand *errand)
{
    const bool exclusive = errand->order.kind == KEEL_ORDER_LOCK_EXCLUSIVE;
    window->peers[errand->origin].holds_exclusive = exclusive;
    window->lock_holders = exclusive ? -1 : window->lock_holders + 1;
}

/* A shared request does not queue behind an exclusive one that cannot be granted: its origin may be
 * needed by a rank that holds the lock. */
static void grant_waiting(struct keel_window *window)
{
    for (struct keel_link *link = window->lockers.next; link != &window->lockers;) {
        struct keel_window_peer *peer = KEEL_CONTAINER_OF(link, struct keel_window_peer, locker);
        if (!lock_is_free_for(window, first_errand(peer))) {
            link = link->next;
            continue;
        }
        keel_list_remove(link);
        grant(window, first_errand(peer));
        run_errands(window, peer);
        link = window->lockers.next;
    }
}

/* Returns false if the errand has to wait for the lock. */
static bool act(struct errand *errand)
{
    struct keel_window *window = errand->window;
    struct keel_window_peer *peer = &window->peers[errand->origin];
    switch ((enum keel_order_kind)errand->order.kind) {
    case KEEL_ORDER_GET:
        errand->reply = errand->target;
        break;
    case KEEL_ORDER_LOCK_SHARED:
    case KEEL_ORDER_LOCK_EXCLUSIVE:
        if (!lock_is_free_for(window, errand)) {
            keel_list_append(&window->lockers, &peer->locker);
            return false;
        }
        grant(window, errand);
        break;
    case KEEL_ORDER_UNLOCK:
        window->lock_holders = peer->holds_exclusive ? 0 : window->lock_holders - 1;
        break;
    case KEEL_ORDER_POSTED:
        peer->posts++;
        break;
    case KEEL_ORDER_COMPLETED:
        window->completions_due--;
        break;
    case KEEL_ORDER_FLUSH:
        break;
    default:
        change(errand);
    }
    return true;
}

static bool get_attachment(struct errand *errand, size_t bytes, struct keel_data into)
{
    return keel_order_is_whole(&errand->order) || !bytes ||
           keel_window_recv(errand->window, &errand->request, errand->origin, KEEL_TAG_ATTACHMENT, &into) ==
               KEEL_POST_DONE;
}

static bool reply(struct errand *errand)
{
    struct keel_window_peer *peer = &errand->window->peers[errand->origin];
    if (errand->order.confirm) {
        errand->strayed = peer->strayed;
        peer->strayed = false;
        errand->reply = keel_data_bytes(&errand->strayed, sizeof errand->strayed);
    } else if (errand->order.kind != KEEL_ORDER_GET && !fetches(&errand->order)) {
        return true;
    }
    return keel_window_send(errand->window, &errand->request, errand->origin, KEEL_TAG_REPLY,
                            &errand->reply) == KEEL_POST_DONE;
}

/* Returns false if the next step must wait until this one's end is reported. */
static bool take_step(struct errand *errand)
{
    const struct keel_window_order *order = &errand->order;
    switch (errand->step++) {
    case GET_LAYOUT:
        return get_attachment(errand, order->layout_bytes,
                              keel_data_bytes(errand->encoded_layout, order->layout_bytes));
    case LOCATE:
        locate(errand);
        return true;
    case GET_OPERAND:
        return get_attachment(errand, order->operand_bytes,
                              buffers_operand(order) ? keel_data_bytes(errand->operand, order->operand_bytes)
                                                     : errand->target);
    case ACT:
        return act(errand);
    default:
        return reply(errand);
    }
}

static void run_errands(struct keel_window *window, struct keel_window_peer *peer)
{
    KEEL_LIST_EACH(link, &peer->errands) {
        struct errand *errand = KEEL_CONTAINER_OF(link, struct errand, link);
        while (errand->step != FINISHED)
            if (!take_step(errand))
                return;
        keel_list_remove(link);
        keel_layout_release(errand->target.layout);
        free(errand);
        window->errands--;
    }
}

static void serve(struct keel_window *window, int origin)
{
    run_errands(window, &window->peers[origin]);
    if (window->lock_holders >= 0)
        grant_waiting(window);
}

static void step_done(struct keel_request *request)
{
    const struct errand *errand = KEEL_CONTAINER_OF(request, struct errand, request);
    serve(errand->window, errand->origin);
}

static void take_order(struct keel_window *window)
{
    const struct keel_window_order *order = &window->inbox.order;
    const size_t room = order->layout_bytes + (buffers_operand(order) ? order->operand_bytes : 0) +
                        (fetches(order) ? order->bytes : 0);
    struct errand *errand = malloc(sizeof *errand + room);
    if (!errand)
        give_up("no memory to serve another rank's one-sided operation");
    *errand = (struct errand){.request.on_done = step_done,
                              .window = window,
                              .origin = window->listener.envelope.source,
                              .order = *order,
                              .encoded_layout = errand->room,
                              .operand = errand->room + order->layout_bytes};
    memcpy(errand->room, window->inbox.extra, window->listener.message_bytes - sizeof *order);
    struct keel_window_peer *peer = &window->peers[errand->origin];
    const bool first = keel_list_empty(&peer->errands);
    keel_list_append(&peer->errands, &errand->link);
    window->errands++;
    if (first)
        serve(window, errand->origin);
}

static void listen_for_orders(struct keel_window *window)
{
    const struct keel_data inbox = keel_data_bytes(&window->inbox, sizeof window->inbox);
    while (keel_window_recv(window, &window->listener, KEEL_ANY, KEEL_TAG_ORDER, &inbox) == KEEL_POST_DONE)
        take_order(window);
}

static void order_arrived(struct keel_request *listener)
{
    struct keel_window *window = KEEL_CONTAINER_OF(listener, struct keel_window, listener);
    take_order(window);
    listen_for_orders(window);
}

void keel_target_open(struct keel_window *window)
{
    keel_list_init(&window->lockers);
    for (int member = 0; member < window->comm->size; member++)
        keel_list_init(&window->peers[member].errands);
    window->listener.on_done = order_arrived;
    listen_for_orders(window);
}

static bool no_errands(void *window)
{
    return !((const struct keel_window *)window)->errands;
}

void keel_target_close(struct keel_window *window)
{
    keel_rank_wait(no_errands, window);
    keel_engine_cancel(keel_self.engine, &window->listener);
}
