/* Sending orders, and following them until they are complete at the origin. */
#include <stdlib.h>

#include "mpi/datatype/type.h"
#include "mpi/window/window.h"

enum { PENDING_BEFORE_PROGRESS = 64 };
enum { ORDER, LAYOUT, OPERAND, REPLY, PARTS };

/* An order that did not simply leave. */
struct dispatch {
    struct part {
        struct keel_request request;
        struct dispatch *dispatch;
    } parts[PARTS];
    int parts_left;
    struct keel_window *window;
    struct keel_window_access access;
    void *encoded_layout;
    bool strayed;
    char message[];
};

static bool has_reply(const struct keel_window_order *order)
{
    return order->confirm || (order->kind >= KEEL_ORDER_GET && order->kind <= KEEL_ORDER_SWAP);
}

static void release(struct dispatch *dispatch)
{
    if (--dispatch->parts_left)
        return;
    struct keel_window *window = dispatch->window;
    struct keel_task *task = dispatch->access.task;
    if (dispatch->strayed)
        window->strayed_at = 1 + dispatch->access.target;
    window->pending--;
    window->peers[dispatch->access.target].pending--;
    keel_data_release(&dispatch->access.operand);
    keel_data_release(&dispatch->access.result);
    free(dispatch->encoded_layout);
    free(dispatch);
    if (task)
        keel_task_complete(task);
}

static void part_done(struct keel_request *request)
{
    release(KEEL_CONTAINER_OF(request, struct part, request)->dispatch);
}

static void post(struct dispatch *dispatch, int which, enum keel_window_tag tag, struct keel_data data)
{
    struct part *part = &dispatch->parts[which];
    *part = (struct part){.request.on_done = part_done, .dispatch = dispatch};
    dispatch->parts_left +=
        (which == REPLY ? keel_window_recv : keel_window_send)(
            dispatch->window, &part->request, dispatch->access.target, tag, &data) == KEEL_POST_STARTED;
}

/* Takes over `encoded_layout`, unless memory runs out. */
static bool follow(struct keel_window *window, const struct keel_window_access *access,
                   const struct keel_data *message, void *encoded_layout)
{
    const struct keel_window_order *order = message->base;
    struct dispatch *dispatch = malloc(sizeof *dispatch + message->bytes);
    if (!dispatch)
        return false;
    *dispatch = (struct dispatch){
        .parts_left = 1, .window = window, .access = *access, .encoded_layout = encoded_layout};
    memcpy(dispatch->message, message->base, message->bytes);
    keel_data_retain(&access->operand);
    keel_data_retain(&access->result);
    window->pending++;
    window->peers[access->target].pending++;

    post(dispatch, ORDER, KEEL_TAG_ORDER, keel_data_bytes(dispatch->message, message->bytes));
    if (!keel_order_is_whole(order) && order->layout_bytes)
        post(dispatch, LAYOUT, KEEL_TAG_ATTACHMENT, keel_data_bytes(encoded_layout, order->layout_bytes));
    if (!keel_order_is_whole(order) && order->operand_bytes)
        post(dispatch, OPERAND, KEEL_TAG_ATTACHMENT, access->operand);
    if (has_reply(order))
        post(dispatch, REPLY, KEEL_TAG_REPLY,
             order->confirm ? keel_data_bytes(&dispatch->strayed, sizeof dispatch->strayed) : access->result);
    release(dispatch);
    return true;
}

static struct keel_data compose(struct keel_order_message *message, const struct keel_window_access *access,
                                const void *encoded_layout, size_t layout_bytes)
{
    message->order = access->order;
    message->order.layout_bytes = layout_bytes;
    message->order.operand_bytes = access->operand.bytes;
    if (!keel_order_is_whole(&message->order))
        return keel_data_bytes(message, sizeof message->order);
    if (layout_bytes)
        memcpy(message->extra, encoded_layout, layout_bytes);
    keel_data_pack(&access->operand, 0, message->extra + layout_bytes, access->operand.bytes);
    return keel_data_bytes(message, sizeof message->order + layout_bytes + access->operand.bytes);
}

void keel_origin_issue(struct keel_call *call, struct keel_window *window,
                       const struct keel_window_access *access)
{
    void *encoded_layout = NULL;
    size_t layout_bytes = 0;
    struct keel_error why;
    if (access->layout && keel_layout_encode(access->layout, &encoded_layout, &layout_bytes, &why)) {
        keel_call_fail(call, MPI_ERR_NO_MEM, "%s", why.text);
        return;
    }
    struct keel_order_message message;
    const struct keel_data data = compose(&message, access, encoded_layout, layout_bytes);
    if (keel_order_is_whole(&message.order) && !has_reply(&message.order) &&
        keel_engine_send_now(keel_self.engine, keel_member(&window->comm->partners, access->target),
                             keel_window_envelope(window, window->comm->rank, KEEL_TAG_ORDER), &data)) {
        free(encoded_layout);
        if (access->task)
            keel_task_complete(access->task);
    } else if (!follow(window, access, &data, encoded_layout)) {
        free(encoded_layout);
        keel_call_fail(call, MPI_ERR_NO_MEM, "no memory for another pending operation");
    } else if (window->pending > PENDING_BEFORE_PROGRESS) {
        keel_rank_test(NULL, NULL); /* a long epoch need not pile up until its end */
    }
}

void keel_origin_signal(struct keel_call *call, struct keel_window *window, int target,
                        enum keel_order_kind kind, bool confirm)
{
    if (confirm)
        window->peers[target].unconfirmed = false;
    keel_origin_issue(
        call, window,
        &(struct keel_window_access){.target = target, .order = {.kind = kind, .confirm = confirm}});
}
