/* Turning sends into frames, and the answers that complete them. */
#include <stdlib.h>

#include "engine/state.h"
#include "log/forecast.h"

struct notice {
    struct keel_link link;
    enum keel_frame_kind kind;
    uint64_t ticket;
};

/* Every frame that is written comes through these two, after a tick. NULL means no room. */
KEEL_INLINE struct keel_record *open_frame(struct keel_engine *engine, int rank, size_t body_bytes)
{
    if (KEEL_UNLIKELY(engine->journal.replaying))
        return keel_engine_repeat_open(engine, rank);
    return keel_log_reserve(&engine->log, rank, body_bytes, KEEL_CHANNEL_UNIT);
}

KEEL_INLINE void close_frame(struct keel_engine *engine, int rank, size_t body_bytes,
                             enum keel_frame_kind kind, bool more_follow)
{
    struct keel_peer *peer = &engine->peers[rank];
    if (KEEL_UNLIKELY(engine->journal.replaying)) {
        peer->frames_written++;
        keel_engine_repeat_close(engine, rank, body_bytes, kind);
        return;
    }
    keel_log_commit(&engine->log, rank, body_bytes, KEEL_CHANNEL_UNIT, (uint16_t)kind,
                    (uint32_t)engine->journal.tick);
    peer->frames_written++;
    keel_journal_count_record(&engine->journal);
    if (KEEL_LIKELY(!peer->far))
        keel_arena_ring(engine->log.shelf.arena, peer->bell);
    else
        keel_wire_wrote(engine, rank, more_follow);
}

static inline bool goes_uncached(const struct keel_engine *engine, int rank, const struct keel_data *data,
                                 size_t bytes)
{
    return keel_forecast_uncached(&engine->log.streams[rank], bytes) && !data->layout &&
           !engine->journal.replaying;
}

/* The receiver polls the frame's first line, and takes it away after every store that comes alone. So
 * that line is written last, all at once. */
KEEL_INLINE bool write_whole(struct keel_engine *engine, int rank, struct keel_envelope envelope,
                             const struct keel_data *data)
{
    enum { IN_FIRST_LINE = KEEL_LINE_BYTES - sizeof(struct keel_record) - sizeof envelope };
    const size_t bytes = data->bytes;
    keel_engine_tick(engine);
    struct keel_record *frame = open_frame(engine, rank, sizeof envelope + bytes);
    if (KEEL_UNLIKELY(!frame))
        return false;
    char *payload = frame->body + sizeof envelope;
    if (KEEL_LIKELY(bytes <= IN_FIRST_LINE) || data->layout) {
        keel_data_pack(data, 0, payload, bytes);
    } else if (goes_uncached(engine, rank, data, bytes)) {
        keel_copy_uncached(payload, data->base, bytes);
    } else {
        keel_copy_to_cold(payload + IN_FIRST_LINE, (const char *)data->base + IN_FIRST_LINE,
                          bytes - IN_FIRST_LINE);
        memcpy(payload, data->base, IN_FIRST_LINE);
    }
    memcpy(frame->body, &envelope, sizeof envelope);
    close_frame(engine, rank, sizeof envelope + bytes, KEEL_FRAME_WHOLE, false);
    return true;
}

static size_t full_piece_bytes(size_t message_bytes)
{
    if (message_bytes < KEEL_EAGER_BYTES)
        return KEEL_PIECE_BYTES;
    return message_bytes < 4 * (size_t)KEEL_EAGER_BYTES ? KEEL_LONG_PIECE_BYTES / 2 - KEEL_LINE_BYTES
                                                        : KEEL_LONG_PIECE_BYTES;
}

static size_t piece_bytes(const struct keel_request *send)
{
    const size_t bytes = send->data.bytes;
    return send->next_frame == KEEL_FRAME_OFFER ? 0 : keel_min(bytes - send->offset, full_piece_bytes(bytes));
}

/* The payload of as many pieces as fit a large segment. */
static size_t batch_bytes(size_t message_bytes)
{
    const size_t piece = full_piece_bytes(message_bytes);
    return (KEEL_LARGE_SLOT_BYTES - KEEL_SEAL_BYTES) / (KEEL_LINE_BYTES + piece) * piece;
}

static bool write_piece(struct keel_engine *engine, struct keel_request *send)
{
    const size_t bytes = piece_bytes(send);
    struct keel_record *frame = open_frame(engine, send->peer, KEEL_PIECE_LEAD_BYTES + bytes);
    if (!frame)
        return false;
    struct keel_heading lead = {0};
    if (send->next_frame != KEEL_FRAME_PIECE)
        lead = (struct keel_heading){
            .envelope = send->envelope, .bytes = send->data.bytes, .ticket = send->ticket};
    if (goes_uncached(engine, send->peer, &send->data, bytes))
        keel_copy_uncached(frame->body + sizeof lead, (const char *)send->data.base + send->offset, bytes);
    else if (!send->data.layout)
        keel_copy_to_cold(frame->body + sizeof lead, (const char *)send->data.base + send->offset, bytes);
    else
        keel_data_pack(&send->data, send->offset, frame->body + sizeof lead, bytes);
    memcpy(frame->body, &lead, sizeof lead);
    send->offset += bytes;
    close_frame(engine, send->peer, sizeof lead + bytes, send->next_frame,
                bytes && send->offset < send->data.bytes);
    return true;
}

/* Up to this offset in the message; at least one frame. */
static bool write_pieces(struct keel_engine *engine, struct keel_request *send, size_t end)
{
    do {
        if (!write_piece(engine, send))
            return false;
        send->next_frame = KEEL_FRAME_PIECE;
    } while (send->offset < end);
    return true;
}

/* The fan's note of the batch that the send is about to begin, if that can be shared; else NULL. */
static struct keel_original *shared_batch(const struct keel_engine *engine, const struct keel_request *send)
{
    if (!send->fan || send->next_frame != KEEL_FRAME_PIECE || engine->journal.replaying ||
        engine->peers[send->peer].far)
        return NULL;
    const size_t batch = batch_bytes(send->data.bytes);
    return send->offset % batch || send->data.bytes - send->offset < KEEL_LEAST_SHARED_BYTES
               ? NULL
               : &send->fan->originals[send->offset / batch];
}

static void write_alias(struct keel_engine *engine, struct keel_request *send, struct keel_original original,
                        size_t end)
{
    const size_t piece = full_piece_bytes(send->data.bytes);
    keel_log_alias(&engine->log, send->peer, original, (uint32_t)engine->journal.tick);
    keel_journal_count_record(&engine->journal);
    engine->peers[send->peer].frames_written += (end - send->offset + piece - 1) / piece;
    send->offset = end;
}

/* The rest of a batch of an offered message, at one tick. */
static bool write_batch(struct keel_engine *engine, struct keel_request *send)
{
    const size_t batch = batch_bytes(send->data.bytes);
    const size_t end = keel_min((send->offset / batch + 1) * batch, send->data.bytes);
    keel_engine_tick(engine);
    struct keel_original *original = shared_batch(engine, send);
    if (original && keel_log_may_alias(&engine->log, send->peer, *original)) {
        write_alias(engine, send, *original, end);
        return true;
    }
    const bool begun = original && send->fan->sends > 1 && keel_log_begin_original(&engine->log, send->peer);
    if (!write_pieces(engine, send, end))
        return false;
    if (begun)
        *original = keel_log_end_original(&engine->log, send->peer);
    return true;
}

/* Writes all that the send can write before an answer. False if it ran out of room. */
static bool write_send(struct keel_engine *engine, struct keel_request *send)
{
    if (send->next_frame == KEEL_FRAME_WHOLE)
        return write_whole(engine, send->peer, send->envelope, &send->data);
    if (!send->offered || send->next_frame == KEEL_FRAME_OFFER) {
        keel_engine_tick(engine);
        return write_pieces(engine, send, send->offered ? 0 : send->data.bytes);
    }
    while (send->offset < send->data.bytes)
        if (!write_batch(engine, send))
            return false;
    return true;
}

static bool write_notice(struct keel_engine *engine, int rank, enum keel_frame_kind kind, uint64_t ticket)
{
    keel_engine_tick(engine);
    struct keel_record *frame = open_frame(engine, rank, sizeof ticket);
    if (!frame)
        return false;
    memcpy(frame->body, &ticket, sizeof ticket);
    close_frame(engine, rank, sizeof ticket, kind, false);
    return true;
}

static void stall(struct keel_engine *engine, struct keel_peer *peer)
{
    if (!peer->stalled)
        keel_list_append(&engine->stalled, &peer->stalled_link);
    peer->stalled = true;
    engine->wire.backlog |= peer->far;
}

static void write_or_queue(struct keel_engine *engine, struct keel_request *send)
{
    struct keel_peer *peer = &engine->peers[send->peer];
    if (!peer->stalled && write_send(engine, send))
        return;
    send->state |= KEEL_REQUEST_QUEUED;
    keel_list_append(&peer->sends, &send->link);
    stall(engine, peer);
}

void keel_engine_notify(struct keel_engine *engine, int rank, enum keel_frame_kind kind, uint64_t ticket)
{
    struct keel_peer *peer = &engine->peers[rank];
    if (!peer->stalled && write_notice(engine, rank, kind, ticket))
        return;
    struct notice *notice = malloc(sizeof *notice);
    if (!notice) {
        KEEL_ENGINE_BREAK(engine, KEEL_ERR_NO_MEMORY, "no memory to answer rank %d", rank);
        return;
    }
    *notice = (struct notice){.kind = kind, .ticket = ticket};
    keel_list_append(&peer->notices, &notice->link);
    stall(engine, peer);
}

void keel_engine_drop_notices(struct keel_peer *peer)
{
    KEEL_LIST_EACH(link, &peer->notices)
        free(KEEL_CONTAINER_OF(link, struct notice, link));
}

bool keel_engine_may_resume(struct keel_engine *engine, int rank)
{
    const struct keel_peer *peer = &engine->peers[rank];
    size_t bytes = sizeof(uint64_t);
    if (keel_list_empty(&peer->notices) && !keel_list_empty(&peer->sends)) {
        const struct keel_request *send = KEEL_CONTAINER_OF(peer->sends.next, struct keel_request, link);
        const struct keel_original *original = shared_batch(engine, send);
        if (original && keel_log_may_alias(&engine->log, rank, *original))
            return true;
        bytes = send->next_frame == KEEL_FRAME_WHOLE ? sizeof send->envelope + send->data.bytes
                                                     : KEEL_PIECE_LEAD_BYTES + piece_bytes(send);
    }
    return keel_log_reserve(&engine->log, rank, bytes, KEEL_CHANNEL_UNIT);
}

/* Ends a send whose post returned KEEL_POST_STARTED, if nothing is left to do for it. */
static void finish_if_sent(struct keel_engine *engine, struct keel_request *send)
{
    if (send->state != KEEL_REQUEST_SENDS)
        return;
    if (send->fan)
        keel_fan_leave(send);
    keel_engine_finish(engine, send);
}

void keel_engine_resume(struct keel_engine *engine, int rank)
{
    struct keel_peer *peer = &engine->peers[rank];
    KEEL_LIST_EACH(link, &peer->notices) {
        struct notice *notice = KEEL_CONTAINER_OF(link, struct notice, link);
        if (!write_notice(engine, rank, notice->kind, notice->ticket))
            return;
        keel_list_remove(link);
        free(notice);
    }
    KEEL_LIST_EACH(link, &peer->sends) {
        struct keel_request *send = KEEL_CONTAINER_OF(link, struct keel_request, link);
        if (!write_send(engine, send))
            return;
        keel_list_remove(link);
        send->state &= ~KEEL_REQUEST_QUEUED;
        finish_if_sent(engine, send);
    }
    keel_list_remove(&peer->stalled_link);
    peer->stalled = false;
}

/* Tickets count from 1. */
static bool issue_ticket(struct keel_tickets *tickets, struct keel_request *send)
{
    if (!tickets->free) {
        const uint32_t count = tickets->count ? 2 * tickets->count : 16;
        struct keel_ticket *slots = count ? realloc(tickets->slots, count * sizeof *slots) : NULL;
        if (!slots)
            return false;
        for (uint32_t i = tickets->count; i < count; i++)
            slots[i] = (struct keel_ticket){.next_free = i + 1 < count ? i + 2 : 0};
        tickets->slots = slots;
        tickets->free = tickets->count + 1;
        tickets->count = count;
    }
    struct keel_ticket *slot = &tickets->slots[tickets->free - 1];
    send->ticket = tickets->free;
    send->state |= KEEL_REQUEST_UNANSWERED;
    tickets->free = slot->next_free;
    slot->send = send;
    return true;
}

static void return_ticket(struct keel_tickets *tickets, struct keel_request *send)
{
    tickets->slots[send->ticket - 1] = (struct keel_ticket){.next_free = tickets->free};
    tickets->free = (uint32_t)send->ticket;
    if (tickets->last_offer == send->ticket)
        tickets->last_offer = 0;
    send->state &= ~(KEEL_REQUEST_UNANSWERED | KEEL_REQUEST_CANCELLING);
}

bool keel_engine_send_whole(struct keel_engine *engine, int peer, struct keel_envelope envelope,
                            const struct keel_data *data)
{
    return data->bytes <= KEEL_PIECE_BYTES && !engine->peers[peer].stalled &&
           write_whole(engine, peer, envelope, data);
}

static enum keel_frame_kind first_frame(size_t bytes, enum keel_send_mode mode)
{
    if (mode == KEEL_SEND_SPREAD ? bytes >= KEEL_LEAST_SHARED_BYTES
                                 : bytes > KEEL_EAGER_BYTES && mode != KEEL_SEND_READY)
        return KEEL_FRAME_OFFER;
    if (mode == KEEL_SEND_SYNCHRONOUS)
        return KEEL_FRAME_SYNCHRONOUS;
    return bytes > KEEL_PIECE_BYTES ? KEEL_FRAME_EAGER : KEEL_FRAME_WHOLE;
}

static void join_last_offer(struct keel_engine *engine, struct keel_request *send)
{
    struct keel_tickets *tickets = &engine->tickets;
    keel_fan_join(&engine->fans, tickets->last_offer ? tickets->slots[tickets->last_offer - 1].send : NULL,
                  send, send->data.bytes / batch_bytes(send->data.bytes) + 1);
    tickets->last_offer = (uint32_t)send->ticket;
}

enum keel_post keel_engine_send(struct keel_engine *engine, struct keel_request *request, int peer,
                                struct keel_envelope envelope, const struct keel_data *data,
                                enum keel_send_mode mode)
{
    const enum keel_frame_kind kind = first_frame(data->bytes, mode);
    *request = (struct keel_request){.on_done = request->on_done,
                                     .envelope = envelope,
                                     .message_bytes = data->bytes,
                                     .data = *data,
                                     .peer = peer,
                                     .state = KEEL_REQUEST_SENDS,
                                     .next_frame = (uint8_t)kind,
                                     .offered = kind == KEEL_FRAME_OFFER};
    if ((kind == KEEL_FRAME_OFFER || kind == KEEL_FRAME_SYNCHRONOUS) &&
        !issue_ticket(&engine->tickets, request)) {
        KEEL_ENGINE_BREAK(engine, KEEL_ERR_NO_MEMORY, "no memory for another pending send");
        return KEEL_POST_STARTED;
    }
    if (request->offered && mode != KEEL_SEND_CHANGING)
        join_last_offer(engine, request);
    write_or_queue(engine, request);
    request->done = request->state == KEEL_REQUEST_SENDS;
    return request->done ? KEEL_POST_DONE : KEEL_POST_STARTED;
}

void keel_engine_take_answer(struct keel_engine *engine, int rank, enum keel_frame_kind kind, uint64_t ticket)
{
    struct keel_request *send =
        ticket - 1 < engine->tickets.count ? engine->tickets.slots[ticket - 1].send : NULL;
    if (!send || send->peer != rank) {
        /* Only a replay that has taken another turn gets an answer to what it has not asked. */
        KEEL_ENGINE_BREAK(engine, KEEL_ERR_DIVERGED, "rank %d answered a message that it has not been sent",
                          rank);
        return;
    }
    return_ticket(&engine->tickets, send);
    send->cancelled = kind == KEEL_FRAME_CANCELLED;
    if (!send->cancelled && send->offered) {
        if (send->fan)
            send->fan->begun = true;
        write_or_queue(engine, send);
    }
    finish_if_sent(engine, send);
}

enum keel_post keel_engine_cancel_send(struct keel_engine *engine, struct keel_request *send)
{
    if (send->state & KEEL_REQUEST_QUEUED && send->next_frame != KEEL_FRAME_PIECE) { /* nobody has seen it */
        keel_list_remove(&send->link);
        if (send->state & KEEL_REQUEST_UNANSWERED)
            return_ticket(&engine->tickets, send);
        if (send->fan)
            keel_fan_leave(send);
        send->done = send->cancelled = true;
        return KEEL_POST_DONE;
    }
    if (send->state & KEEL_REQUEST_UNANSWERED && !(send->state & KEEL_REQUEST_CANCELLING)) {
        send->state |= KEEL_REQUEST_CANCELLING;
        keel_engine_notify(engine, send->peer, KEEL_FRAME_CANCEL, send->ticket);
    }
    return KEEL_POST_STARTED;
}
