/* Sends and receives. The receiver's port chooses a message's context, and the sender's is its tag. */
#include <stdlib.h>

#include "fabric/refused.h"

enum { MESSAGE_SEED = 0x66696d73 }; /* of contexts: any number that nothing else starts from */

/* In a call's flags: fi_inject, which never completes. */
#define SILENT ((uint64_t)1 << 60)

static uint64_t context_of(uint32_t port)
{
    return keel_party_context(keel_party_name(MESSAGE_SEED, port));
}

/* The caller releases the layout of the result. */
static int gather(const struct fi_msg *message, struct keel_data *data)
{
    if (message->iov_count > KEEL_FI_IOV_LIMIT || (message->iov_count && !message->msg_iov))
        return KEEL_FI_FAIL(FI_EINVAL, "a message has at most %d parts", KEEL_FI_IOV_LIMIT);
    struct keel_block blocks[KEEL_FI_IOV_LIMIT];
    size_t count = 0;
    *data = KEEL_NO_DATA;
    for (size_t i = 0; i < message->iov_count; i++) {
        const struct iovec *part = &message->msg_iov[i];
        if (part->iov_len > KEEL_FI_MOST_BYTES - data->bytes)
            return -FI_EMSGSIZE;
        if (!part->iov_len)
            continue;
        if (!part->iov_base)
            return KEEL_FI_FAIL(FI_EINVAL, "a buffer of %zu bytes is NULL", part->iov_len);
        blocks[count++] = (struct keel_block){.place = (ptrdiff_t)part->iov_base, .count = part->iov_len};
        *data = keel_data_bytes(part->iov_base, data->bytes + part->iov_len);
    }
    if (KEEL_LIKELY(count <= 1))
        return 0;
    data->base = NULL; /* the places are addresses */
    const enum keel_status status = keel_layout_list(blocks, count, 0, &data->layout, NULL);
    return status == KEEL_OK ? 0 : status == KEEL_ERR_NO_MEMORY ? -FI_ENOMEM : -FI_EMSGSIZE;
}

static void report_receive(struct keel_fi_operation *operation)
{
    const struct keel_request *request = &operation->request;
    const struct keel_fi_address sender = {(uint32_t)request->envelope.source,
                                           (uint32_t)request->envelope.tag};
    operation->entry.len = keel_min(request->message_bytes, request->data.bytes);
    operation->lost_bytes = request->message_bytes - operation->entry.len;
    operation->error = operation->lost_bytes ? FI_ETRUNC : 0;
    operation->source = keel_fi_av_index(operation->endpoint->av, sender);
}

static void finish(struct keel_request *request)
{
    struct keel_fi_operation *operation = KEEL_CONTAINER_OF(request, struct keel_fi_operation, request);
    keel_list_remove(&operation->link);
    keel_layout_release(request->data.layout);
    free(operation->copy);
    if (request->cancelled)
        operation->error = FI_ECANCELED;
    else if (operation->direction == KEEL_FI_RX)
        report_receive(operation);
    keel_fi_operation_complete(operation);
}

static struct keel_fi_operation *begin(struct keel_fi_endpoint *endpoint, enum keel_fi_direction direction,
                                       const struct fi_msg *message, uint64_t flags)
{
    const uint64_t kind = FI_MSG | (direction == KEEL_FI_TX ? FI_SEND : FI_RECV);
    struct keel_fi_operation *operation =
        keel_fi_operation_begin(endpoint, direction, flags, kind, message->context);
    if (!operation)
        return NULL;
    operation->wants_entry &= !(flags & SILENT);
    operation->request.on_done = finish;
    operation->copy = NULL;
    keel_list_append(&endpoint->messages, &operation->link);
    return operation;
}

static int find_peer(const struct keel_fi_endpoint *endpoint, fi_addr_t index,
                     const struct keel_fi_address **peer)
{
    *peer = keel_fi_av_address(endpoint->av, index);
    return *peer ? 0
                 : KEEL_FI_FAIL(FI_EINVAL, "the address vector has no entry %llu", (unsigned long long)index);
}

/* Both of these borrow the layout. */

static int post_send(struct keel_fi_endpoint *endpoint, const struct fi_msg *message, struct keel_data data,
                     uint64_t flags)
{
    const struct keel_fi_address *peer;
    if (find_peer(endpoint, message->addr, &peer))
        return -FI_EINVAL;
    if (flags & FI_INJECT && data.bytes > KEEL_FI_INJECT_BYTES)
        return KEEL_FI_FAIL(FI_EMSGSIZE, "an injected message has at most %d bytes", KEEL_FI_INJECT_BYTES);
    /* Had first, since nothing may fail once the message has gone. */
    struct keel_fi_operation *operation = begin(endpoint, KEEL_FI_TX, message, flags);
    if (!operation)
        return -FI_ENOMEM;
    const struct keel_envelope envelope = {context_of(peer->port), keel_self.rank,
                                           (int32_t)endpoint->address.port};
    const enum keel_send_mode mode = flags & FI_MATCH_COMPLETE ? KEEL_SEND_SYNCHRONOUS : KEEL_SEND_STANDARD;
    if (mode == KEEL_SEND_STANDARD &&
        keel_engine_send_now(keel_self.engine, (int)peer->rank, envelope, &data)) {
        keel_list_remove(&operation->link);
        keel_fi_operation_complete(operation);
        return 0;
    }
    if (flags & FI_INJECT) {
        if (!(operation->copy = malloc(data.bytes + 1))) {
            keel_list_remove(&operation->link);
            keel_fi_operation_discard(operation);
            return -FI_ENOMEM;
        }
        keel_data_pack(&data, 0, operation->copy, data.bytes);
        data = keel_data_bytes(operation->copy, data.bytes);
    }
    keel_layout_retain(data.layout);
    if (keel_engine_send(keel_self.engine, &operation->request, (int)peer->rank, envelope, &data, mode) ==
        KEEL_POST_DONE)
        finish(&operation->request);
    return 0;
}

static int post_receive(struct keel_fi_endpoint *endpoint, const struct fi_msg *message,
                        struct keel_data data, uint64_t flags)
{
    struct keel_envelope pattern = {context_of(endpoint->address.port), KEEL_ANY, KEEL_ANY};
    if (endpoint->directed && message->addr != FI_ADDR_UNSPEC) {
        const struct keel_fi_address *peer;
        if (find_peer(endpoint, message->addr, &peer))
            return -FI_EINVAL;
        pattern.source = (int32_t)peer->rank;
        pattern.tag = (int32_t)peer->port;
    }
    struct keel_fi_operation *operation = begin(endpoint, KEEL_FI_RX, message, flags);
    if (!operation)
        return -FI_ENOMEM;
    keel_layout_retain(data.layout);
    if (keel_engine_recv(keel_self.engine, &operation->request, pattern, &data) == KEEL_POST_DONE)
        finish(&operation->request);
    return 0;
}

static ssize_t post(struct fid_ep *ep, enum keel_fi_direction direction, const struct fi_msg *message,
                    uint64_t flags)
{
    struct keel_fi_endpoint *endpoint = KEEL_FI(endpoint, ep);
    struct keel_data data;
    keel_rank_enter();
    int failure = keel_fi_check_lane(endpoint, direction);
    if (failure || (failure = gather(message, &data)))
        return keel_fi_leave(failure);
    failure = (direction == KEEL_FI_TX ? post_send : post_receive)(endpoint, message, data, flags);
    keel_layout_release(data.layout);
    return keel_fi_leave(failure);
}

static ssize_t post_vector(struct fid_ep *ep, enum keel_fi_direction direction, const struct iovec *vector,
                           size_t count, fi_addr_t peer, void *context)
{
    const struct fi_msg message = {.msg_iov = vector, .iov_count = count, .addr = peer, .context = context};
    return post(ep, direction, &message, KEEL_FI(endpoint, ep)->lanes[direction].flags);
}

static ssize_t post_message(struct fid_ep *ep, enum keel_fi_direction direction, const struct fi_msg *message,
                            uint64_t flags, uint64_t allowed)
{
    if (!message)
        return -FI_EINVAL;
    if (flags & ~(allowed | FI_MORE))
        return KEEL_FI_FAIL(FI_EBADFLAGS, "the provider does not offer the flags %#llx",
                            (unsigned long long)(flags & ~(allowed | FI_MORE)));
    return post(ep, direction, message, flags);
}

static ssize_t receive_buffer(struct fid_ep *ep, void *buffer, size_t bytes, void *desc, fi_addr_t peer,
                              void *context)
{
    (void)desc;
    return post_vector(ep, KEEL_FI_RX, &(struct iovec){buffer, bytes}, 1, peer, context);
}

static ssize_t receive_vector(struct fid_ep *ep, const struct iovec *vector, void **desc, size_t count,
                              fi_addr_t peer, void *context)
{
    (void)desc;
    return post_vector(ep, KEEL_FI_RX, vector, count, peer, context);
}

static ssize_t receive_message(struct fid_ep *ep, const struct fi_msg *message, uint64_t flags)
{
    return post_message(ep, KEEL_FI_RX, message, flags, KEEL_FI_RECV_FLAGS);
}

static ssize_t send_buffer(struct fid_ep *ep, const void *buffer, size_t bytes, void *desc, fi_addr_t peer,
                           void *context)
{
    (void)desc;
    return post_vector(ep, KEEL_FI_TX, &(struct iovec){(void *)buffer, bytes}, 1, peer, context);
}

static ssize_t send_vector(struct fid_ep *ep, const struct iovec *vector, void **desc, size_t count,
                           fi_addr_t peer, void *context)
{
    (void)desc;
    return post_vector(ep, KEEL_FI_TX, vector, count, peer, context);
}

static ssize_t send_message(struct fid_ep *ep, const struct fi_msg *message, uint64_t flags)
{
    return post_message(ep, KEEL_FI_TX, message, flags, KEEL_FI_SEND_FLAGS);
}

static ssize_t inject(struct fid_ep *ep, const void *buffer, size_t bytes, fi_addr_t peer)
{
    const struct fi_msg message = {
        .msg_iov = &(struct iovec){(void *)buffer, bytes}, .iov_count = 1, .addr = peer};
    return post(ep, KEEL_FI_TX, &message, FI_INJECT | SILENT);
}

KEEL_FI_REFUSE(static ssize_t send_data(struct fid_ep *ep, const void *buffer, size_t bytes, void *desc,
                                        uint64_t data, fi_addr_t peer, void *context))
KEEL_FI_REFUSE(static ssize_t inject_data(struct fid_ep *ep, const void *buffer, size_t bytes, uint64_t data,
                                          fi_addr_t peer))

struct fi_ops_msg keel_fi_message_ops = {
    .size = sizeof keel_fi_message_ops,
    .recv = receive_buffer,
    .recvv = receive_vector,
    .recvmsg = receive_message,
    .send = send_buffer,
    .sendv = send_vector,
    .sendmsg = send_message,
    .inject = inject,
    .senddata = send_data,
    .injectdata = inject_data,
};

static void withdraw(struct keel_fi_operation *operation)
{
    if (keel_engine_cancel(keel_self.engine, &operation->request) == KEEL_POST_DONE)
        finish(&operation->request);
}

/* An injected message that waits for room is as good as sent, for all that the program can tell. */
static bool may_withdraw(const struct keel_fi_operation *operation)
{
    return !operation->copy || operation->wants_entry;
}

ssize_t keel_fi_cancel(fid_t fid, void *context)
{
    keel_rank_enter();
    KEEL_LIST_EACH(link, &KEEL_FI(endpoint, fid)->messages) {
        struct keel_fi_operation *operation = KEEL_CONTAINER_OF(link, struct keel_fi_operation, link);
        if (operation->entry.op_context == context && may_withdraw(operation)) {
            withdraw(operation);
            break;
        }
    }
    return keel_fi_leave(0); /* what has completed needs no cancelling */
}

void keel_fi_messages_withdraw(struct keel_fi_endpoint *endpoint, enum keel_fi_direction direction)
{
    KEEL_LIST_EACH(link, &endpoint->messages) {
        struct keel_fi_operation *operation = KEEL_CONTAINER_OF(link, struct keel_fi_operation, link);
        if (operation->direction == direction && may_withdraw(operation))
            withdraw(operation);
    }
}
