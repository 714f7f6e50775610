/* Taking frames, and posting the receives that they complete. */
#include <stdlib.h>

#include "engine/state.h"

/* Short messages that arrive early reuse a few roomy places, so that they cost no allocation. In a longer
 * queue they take no more memory than they need. */
enum { SPARE_PAYLOAD_BYTES = 256, MOST_ROOMY_MESSAGES = 1024 };

static size_t payload_bytes(enum keel_frame_kind kind, size_t message_bytes)
{
    return kind == KEEL_FRAME_OFFER ? 0 : message_bytes;
}

static struct keel_message *message_create(struct keel_engine *engine, size_t bytes)
{
    const bool is_short = bytes <= SPARE_PAYLOAD_BYTES;
    if (is_short && !keel_list_empty(&engine->spare_messages)) {
        struct keel_link *link = engine->spare_messages.previous;
        keel_list_remove(link);
        return KEEL_CONTAINER_OF(link, struct keel_message, link);
    }
    const bool roomy = is_short && engine->roomy_messages < MOST_ROOMY_MESSAGES;
    struct keel_message *message = malloc(sizeof *message + (roomy ? SPARE_PAYLOAD_BYTES : bytes));
    if (message) {
        message->roomy = roomy;
        engine->roomy_messages += roomy;
    }
    return message;
}

static void message_destroy(struct keel_engine *engine, struct keel_message *message)
{
    struct keel_peer *peer = &engine->peers[message->peer];
    if (peer->inflow_message == message)
        peer->inflow_message = NULL;
    if (message->roomy)
        keel_list_append(&engine->spare_messages, &message->link);
    else
        free(message);
}

KEEL_INLINE void fill(struct keel_request *receive, const char *piece, size_t bytes)
{
    if (KEEL_LIKELY(receive->offset < receive->data.bytes))
        keel_data_unpack(&receive->data, receive->offset, piece,
                         keel_min(bytes, receive->data.bytes - receive->offset));
    receive->offset += bytes;
}

/* Binds a receive to a message of which `arrived` bytes are at hand. Returns whether that completes it. */
KEEL_INLINE bool accept(struct keel_engine *engine, struct keel_request *receive, int rank,
                        enum keel_frame_kind kind, const struct keel_heading *heading, const char *payload,
                        size_t arrived)
{
    receive->state = 0;
    receive->envelope = heading->envelope;
    receive->message_bytes = heading->bytes;
    receive->peer = rank;
    if (kind == KEEL_FRAME_SYNCHRONOUS || kind == KEEL_FRAME_OFFER)
        keel_engine_notify(engine, rank, KEEL_FRAME_MATCHED, heading->ticket);
    fill(receive, payload, arrived);
    if (KEEL_LIKELY(arrived == heading->bytes))
        return true;
    if (kind == KEEL_FRAME_OFFER)
        keel_list_append(&engine->peers[rank].accepted, &receive->link);
    else
        engine->peers[rank].inflow_receive = receive;
    return false;
}

static void keep_message(struct keel_engine *engine, int rank, enum keel_frame_kind kind,
                         const struct keel_heading *heading, const char *payload, size_t arrived)
{
    const size_t bytes = payload_bytes(kind, heading->bytes);
    struct keel_message *message = message_create(engine, bytes);
    if (!message) {
        KEEL_ENGINE_BREAK(engine, KEEL_ERR_NO_MEMORY,
                          "no memory for a message from rank %d that has no receive yet", rank);
        return;
    }
    message->envelope = heading->envelope;
    message->bytes = heading->bytes;
    message->peer = rank;
    message->kind = (uint8_t)kind;
    message->ticket = heading->ticket;
    message->arrived = arrived;
    memcpy(message->payload, payload, arrived);
    keel_match_add_message(&engine->matcher, message);
    if (arrived < bytes)
        engine->peers[rank].inflow_message = message;
}

KEEL_INLINE void take_heading(struct keel_engine *engine, int rank, enum keel_frame_kind kind,
                              const struct keel_heading *heading, const char *payload, size_t arrived)
{
    struct keel_request *receive = keel_match_receive(&engine->matcher, heading->envelope);
    if (!receive) {
        keep_message(engine, rank, kind, heading, payload, arrived);
        return;
    }
    keel_match_remove_receive(&engine->matcher, receive);
    if (accept(engine, receive, rank, kind, heading, payload, arrived))
        keel_engine_finish(engine, receive);
}

static void take_piece(struct keel_engine *engine, int rank, const char *piece, size_t bytes)
{
    struct keel_peer *peer = &engine->peers[rank];
    if (!peer->inflow_left && !keel_list_empty(&peer->accepted)) {
        peer->inflow_receive = KEEL_CONTAINER_OF(peer->accepted.next, struct keel_request, link);
        peer->inflow_left = peer->inflow_receive->message_bytes;
        keel_list_remove(peer->accepted.next);
    }
    if (bytes > peer->inflow_left) {
        KEEL_ENGINE_BREAK(engine, KEEL_ERR_DIVERGED, "rank %d sent data that it has not been asked for",
                          rank);
        return;
    }
    if (peer->inflow_receive) {
        fill(peer->inflow_receive, piece, bytes);
    } else if (peer->inflow_message) {
        memcpy(peer->inflow_message->payload + peer->inflow_message->arrived, piece, bytes);
        peer->inflow_message->arrived += bytes;
    }
    peer->inflow_left -= bytes;
    if (peer->inflow_left)
        return;
    if (peer->inflow_receive)
        keel_engine_finish(engine, peer->inflow_receive);
    peer->inflow_receive = NULL;
    peer->inflow_message = NULL;
}

static void take_notice(struct keel_engine *engine, int rank, enum keel_frame_kind kind, const char *body)
{
    uint64_t ticket;
    memcpy(&ticket, body, sizeof ticket);
    if (kind != KEEL_FRAME_CANCEL) {
        keel_engine_take_answer(engine, rank, kind, ticket);
        return;
    }
    struct keel_message *message = keel_match_ticket(&engine->matcher, rank, ticket);
    if (!message) /* it has been matched or claimed, so MATCHED is the answer */
        return;
    keel_match_remove_message(&engine->matcher, message);
    message_destroy(engine, message);
    keel_engine_notify(engine, rank, KEEL_FRAME_CANCELLED, ticket);
}

/* Whether the frame can come next from this peer. It may have been on a network or a disk. */
static bool fits(const struct keel_peer *peer, struct keel_record_header header, const char *body)
{
    struct keel_heading heading;
    if (header.kind == KEEL_RECORD_SEAL || !keel_frame_is_sound(header.kind, header.size))
        return false;
    if (header.kind >= KEEL_FRAME_PIECE)
        return true;
    memcpy(&heading, body, sizeof heading);
    return !peer->inflow_left && heading.bytes >= header.size - sizeof heading &&
           heading.bytes <= PTRDIFF_MAX;
}

/* Apart, so that a whole message pays for none of this. */
__attribute__((noinline)) static void take_other(struct keel_engine *engine, int rank,
                                                 struct keel_record_header header, const char *body)
{
    if (KEEL_UNLIKELY(!fits(&engine->peers[rank], header, body))) {
        KEEL_ENGINE_BREAK(engine, KEEL_ERR_CORRUPT, "a message from rank %d is damaged", rank);
    } else if (header.kind == KEEL_FRAME_PIECE) {
        take_piece(engine, rank, body + KEEL_PIECE_LEAD_BYTES, header.size - KEEL_PIECE_LEAD_BYTES);
    } else if (header.kind < KEEL_FRAME_PIECE) {
        struct keel_heading heading;
        const size_t arrived = header.size - sizeof heading;
        memcpy(&heading, body, sizeof heading);
        engine->peers[rank].inflow_left = payload_bytes(header.kind, heading.bytes) - arrived;
        take_heading(engine, rank, header.kind, &heading, body + sizeof heading, arrived);
    } else {
        take_notice(engine, rank, header.kind, body);
    }
}

void keel_engine_take(struct keel_engine *engine, int rank, const void *frame)
{
    const struct keel_record_header header = keel_record_header(frame);
    const char *body = keel_record_body(frame);
    struct keel_heading heading;
    engine->peers[rank].frames_taken++;
    if (KEEL_UNLIKELY(header.kind != KEEL_FRAME_WHOLE || header.size < sizeof heading.envelope)) {
        take_other(engine, rank, header, body);
        return;
    }
    memcpy(&heading.envelope, body, sizeof heading.envelope);
    heading.bytes = header.size - sizeof heading.envelope;
    heading.ticket = 0;
    take_heading(engine, rank, KEEL_FRAME_WHOLE, &heading, body + sizeof heading.envelope, heading.bytes);
}

static inline void start_receive(struct keel_request *request, const struct keel_data *data)
{
    request->done = request->cancelled = false;
    /* By fields: a wide load would wait for the narrow stores that have just made it. */
    request->data.base = data->base;
    request->data.layout = data->layout;
    request->data.bytes = data->bytes;
    request->offset = 0;
}

enum keel_post keel_engine_recv_claimed(struct keel_engine *engine, struct keel_request *request,
                                        struct keel_message *message, const struct keel_data *data)
{
    const struct keel_heading heading = {
        .envelope = message->envelope, .bytes = message->bytes, .ticket = message->ticket};
    start_receive(request, data);
    request->done =
        accept(engine, request, message->peer, message->kind, &heading, message->payload, message->arrived);
    message_destroy(engine, message);
    return request->done ? KEEL_POST_DONE : KEEL_POST_STARTED;
}

KEEL_INLINE enum keel_post post(struct keel_engine *engine, struct keel_request *request,
                                struct keel_envelope pattern, const struct keel_data *data)
{
    start_receive(request, data);
    request->envelope = pattern;
    request->state = KEEL_REQUEST_POSTED;
    keel_match_add_receive(&engine->matcher, request);
    return KEEL_POST_STARTED;
}

/* Apart, so that a receive pays nothing for this while no message waits. */
__attribute__((noinline)) static enum keel_post search_or_post(struct keel_engine *engine,
                                                               struct keel_request *request,
                                                               struct keel_envelope pattern,
                                                               const struct keel_data *data)
{
    struct keel_message *message = keel_match_search_messages(&engine->matcher, pattern);
    if (!message)
        return post(engine, request, pattern, data);
    keel_engine_claim(engine, message);
    return keel_engine_recv_claimed(engine, request, message, data);
}

enum keel_post keel_engine_recv(struct keel_engine *engine, struct keel_request *request,
                                struct keel_envelope pattern, const struct keel_data *data)
{
    return keel_match_has_messages(&engine->matcher) ? search_or_post(engine, request, pattern, data)
                                                     : post(engine, request, pattern, data);
}

struct keel_message *keel_engine_probe(struct keel_engine *engine, struct keel_envelope pattern)
{
    return keel_match_message(&engine->matcher, pattern);
}

void keel_engine_claim(struct keel_engine *engine, struct keel_message *message)
{
    keel_match_remove_message(&engine->matcher, message);
}

enum keel_post keel_engine_cancel(struct keel_engine *engine, struct keel_request *request)
{
    if (request->state & KEEL_REQUEST_SENDS)
        return keel_engine_cancel_send(engine, request);
    if (request->state != KEEL_REQUEST_POSTED)
        return KEEL_POST_STARTED;
    keel_match_remove_receive(&engine->matcher, request);
    request->state = 0;
    request->message_bytes = 0;
    request->done = request->cancelled = true;
    return KEEL_POST_DONE;
}
