#include "engine/wire.h"

#include "base/clock.h"
#include "engine/state.h"

enum { PACKETS_PER_PUMP = 64, LOOKS_PER_CHECK = 64 };

#define RECONNECT_NS (20 * KEEL_MS)
#define CHECK_NS (500 * KEEL_MS)
/* Of the time between two checks, no more counts as listening: a waiting rank sleeps no longer. */
#define MOST_LISTENING_NS (130 * KEEL_MS)

enum {
    FLAG_CHECK = 1, /* has everything before this place arrived? */
    FLAG_AGAIN = 2, /* the answer, if some of that is missing */
    FLAG_WHOLE = 4, /* the answer, if none is */
};

struct header {
    uint64_t password;
    int32_t from, to;
    uint64_t ordinal; /* of the body's segment */
    uint32_t offset;  /* of the body in it */
    uint16_t flags;
    /* The sender's place in the opposite channel: the lines taken of a segment, and the segments taken whole.
     */
    uint16_t credit_lines;
    uint64_t credit;
};

_Static_assert(sizeof(struct header) == KEEL_PACKET_HEADER_BYTES, "the header is all of a packet's");

static const struct keel_arena *arena_of(const struct keel_engine *engine)
{
    return engine->log.shelf.arena;
}

static struct keel_peer *peer_using(struct keel_link *among_used)
{
    return KEEL_CONTAINER_OF(among_used, struct keel_peer, line.among_used);
}

static int rank_of(const struct keel_engine *engine, const struct keel_peer *peer)
{
    return (int)(peer - engine->peers);
}

static struct keel_stream_head *head_to(const struct keel_engine *engine, int rank)
{
    return keel_arena_head(arena_of(engine), engine->log.rank, rank);
}

static void back_to_credit(struct keel_engine *engine, int rank)
{
    const struct keel_stream_head *head = head_to(engine, rank);
    keel_cursor_seek(&engine->peers[rank].line.out, atomic_load(&head->read), head->read_offset);
}

static struct keel_line *use_line(struct keel_engine *engine, int rank)
{
    struct keel_line *line = &engine->peers[rank].line;
    if (!line->used) {
        line->used = true;
        line->version = line->retry_ns = 0;
        line->flags_due = 0;
        line->was_connected = line->question.open = false;
        line->doubt = (struct keel_doubt){.open = engine->log.streams[rank].opened > 0};
        keel_cursor_init(&line->out, engine->log.rank, rank, false);
        back_to_credit(engine, rank);
        keel_list_append(&engine->wire.used, &line->among_used);
    }
    return line;
}

static void note_break(struct keel_engine *engine, struct keel_line *line)
{
    line->version = 0;
    line->retry_ns = engine->wire.now_ns() + RECONNECT_NS;
    engine->wire.backlog = true;
}

/* Connects to the peer's latest incarnation, unless that has been done. Returns whether there is a
 * connection. */
static bool keep_connected(struct keel_engine *engine, int rank)
{
    struct keel_line *line = &engine->peers[rank].line;
    const struct keel_whereabouts *entry = keel_arena_whereabouts(arena_of(engine), rank);
    const uint64_t version = atomic_load(&entry->version);
    if (KEEL_LIKELY(version == line->version) || version % 2)
        return line->version != 0; /* the agent rings again once it has written */
    if (line->retry_ns && engine->wire.now_ns() < line->retry_ns)
        return false;

    char address[KEEL_ADDRESS_MAX_BYTES];
    const size_t bytes = keel_min(entry->bytes, sizeof address);
    struct keel_error why;
    memcpy(address, entry->address, bytes);
    atomic_thread_fence(memory_order_acquire);
    if (atomic_load(&entry->version) != version)
        return line->version != 0;
    if (engine->wire.transport->ops->connect(engine->wire.transport, rank, address, bytes, &why)) {
        /* A path that has worked may come back. If it does not, the peer's silence shows that. */
        if (line->was_connected && why.status == KEEL_ERR_SYSTEM)
            note_break(engine, line);
        else
            KEEL_ENGINE_BREAK(engine, why.status, "cannot connect to rank %d: %s", rank, why.text);
        return false;
    }
    if (engine->log.streams[rank].opened)
        keel_doubt_raise(&line->doubt);
    line->was_connected = true;
    line->version = version;
    line->retry_ns = 0;
    line->credit_due = engine->peers[rank].in.ordinal > 0;
    back_to_credit(engine, rank);
    return true;
}

/* The records from the cursor on, to the end of their segment at most. Returns their size. */
static size_t measure_stretch(const struct keel_cursor *out, bool *sealed)
{
    size_t bytes = 0;
    for (*sealed = false; out->at && !*sealed;) {
        const struct keel_record *record = (const struct keel_record *)((const char *)out->at + bytes);
        if (atomic_load_explicit(&record->mark, memory_order_relaxed) != out->mark + bytes)
            break;
        *sealed = record->kind == KEEL_RECORD_SEAL;
        bytes += keel_record_stride(record->size, KEEL_CHANNEL_UNIT);
    }
    return bytes;
}

/* Sends one packet. Returns whether there may be another to send at once. */
static bool send_packet(struct keel_engine *engine, int rank)
{
    struct keel_wire *wire = &engine->wire;
    struct keel_line *line = &engine->peers[rank].line;
    struct keel_cursor *out = &line->out;
    bool sealed;
    keel_cursor_pin(out, &engine->log.shelf);
    const size_t bytes = measure_stretch(out, &sealed);
    if (!bytes && !line->credit_due && !line->flags_due)
        return false;

    /* A question is about all that has been written, so it comes after that. */
    const uint16_t flags = bytes ? line->flags_due & ~FLAG_CHECK : line->flags_due;
    const struct header header = {
        .password = keel_arena_shape(arena_of(engine))->password,
        .from = engine->log.rank,
        .to = rank,
        .ordinal = out->ordinal,
        .offset = (uint32_t)keel_cursor_offset(out),
        .flags = flags,
        .credit_lines = flags & FLAG_WHOLE
                            ? (uint16_t)(keel_cursor_offset(&engine->peers[rank].in) / KEEL_CHANNEL_UNIT)
                            : 0,
        .credit = engine->peers[rank].in.ordinal};
    const enum keel_send_outcome outcome =
        wire->transport->ops->send(wire->transport, rank, (const char *)&header, out->at, bytes);
    if (outcome == KEEL_SEND_BROKEN)
        note_break(engine, line);
    if (outcome != KEEL_SENT) {
        wire->backlog = true;
        return false;
    }
    wire->moved++;
    line->credit_due = false;
    line->flags_due &= ~flags;
    if (sealed) {
        keel_doubt_raise(&line->doubt); /* a full log seals a segment with no frame to follow */
        out->slot = atomic_load(&keel_arena_slot(arena_of(engine), out->owner, out->slot)->next);
        keel_cursor_seek(out, out->ordinal + 1, 0);
    } else if (bytes) {
        out->at = (const struct keel_record *)((const char *)out->at + bytes);
        out->mark += bytes;
    }
    return sealed || line->flags_due;
}

static void ship(struct keel_engine *engine, int rank)
{
    /* A peer that has only ever sent to this rank is connected to when its first credit is due. */
    if (!engine->log.streams[rank].opened && !engine->peers[rank].in.ordinal &&
        !engine->peers[rank].line.flags_due)
        return;
    if (!keep_connected(engine, rank)) {
        engine->wire.backlog = true;
        return;
    }
    while (send_packet(engine, rank))
        continue;
}

void keel_wire_wrote(struct keel_engine *engine, int rank, bool more_follow)
{
    if (!engine->wire.online)
        return;
    struct keel_line *line = use_line(engine, rank);
    engine->wire.wrote = true;
    keel_doubt_raise(&line->doubt);
    if (!more_follow) {
        ship(engine, rank);
        return;
    }
    /* A packet costs far more than its bytes, so a long message goes a whole segment at a time. */
    while (line->out.ordinal + 1 < engine->log.streams[rank].opened && keep_connected(engine, rank) &&
           send_packet(engine, rank))
        continue;
}

static struct header header_of(const struct keel_packet *packet)
{
    struct header header;
    memcpy(&header, packet->header, sizeof header);
    return header;
}

static struct keel_packet *packet_at(struct keel_link *link)
{
    return KEEL_CONTAINER_OF(link, struct keel_packet, link);
}

static bool is_after(struct header header, uint64_t ordinal, uint64_t offset)
{
    return header.ordinal > ordinal || (header.ordinal == ordinal && header.offset > offset);
}

static void take_credit(struct keel_engine *engine, int rank, uint64_t credit)
{
    struct keel_stream_head *head = head_to(engine, rank);
    if (credit <= atomic_load(&head->read) || credit > atomic_load(&head->opened))
        return;
    head->read_offset = 0;
    atomic_store(&head->read, credit);
    if (engine->peers[rank].line.out.ordinal < credit) /* an earlier incarnation sent those */
        back_to_credit(engine, rank);
}

/* Whether the packet's sender has taken all that has been written to it. An answer may be to an old question,
 * even one of an earlier incarnation, so only the place in it counts. */
static bool is_at_end(const struct keel_engine *engine, struct header header)
{
    const struct keel_stream *written = &engine->log.streams[header.from];
    if (!written->at)
        return header.credit == written->opened;
    return header.credit + 1 == written->opened &&
           keel_segment_key(header.from, header.credit) + (uint64_t)header.credit_lines * KEEL_CHANNEL_UNIT ==
               written->mark;
}

static void take_flags(struct keel_engine *engine, struct header header)
{
    struct keel_line *line = &engine->peers[header.from].line;
    keel_doubt_hear(&line->doubt);
    if (header.flags & FLAG_WHOLE && is_at_end(engine, header))
        line->doubt.open = false;
    if (header.flags & FLAG_AGAIN) {
        keel_doubt_raise(&line->doubt);
        back_to_credit(engine, header.from);
        engine->wire.backlog = true;
    }
    if (header.flags & FLAG_CHECK) {
        line->question.open = true;
        line->question.ordinal = header.ordinal;
        line->question.offset = header.offset;
    }
}

static void file_packet(struct keel_engine *engine, struct keel_packet *packet)
{
    struct keel_wire *wire = &engine->wire;
    const struct header header = header_of(packet);
    const bool ours = header.password == keel_arena_shape(arena_of(engine))->password &&
                      header.to == engine->log.rank && header.from >= 0 &&
                      header.from < arena_of(engine)->ranks && engine->peers[header.from].far &&
                      header.offset <= KEEL_PACKET_MAX_BODY;
    struct keel_line *line = ours ? use_line(engine, header.from) : NULL;
    if (ours) {
        take_credit(engine, header.from, header.credit);
        take_flags(engine, header);
    }
    if (!ours || !packet->bytes) {
        wire->transport->ops->release(wire->transport, packet);
        return;
    }
    struct keel_link *before = line->packets.previous;
    while (before != &line->packets && is_after(header_of(packet_at(before)), header.ordinal, header.offset))
        before = before->previous;
    keel_list_append(before->next, &packet->link);
    if (!line->ready)
        keel_list_append(&wire->ready, &line->among_ready);
    line->ready = true;
}

static void ship_all(struct keel_engine *engine)
{
    struct keel_wire *wire = &engine->wire;
    const uint32_t moves = atomic_load_explicit(&engine->log.bell->moves, memory_order_acquire);
    if (!wire->backlog && moves == wire->moves_seen && engine->log.seals == wire->seals_seen)
        return;
    wire->backlog = false;
    wire->moves_seen = moves;
    wire->seals_seen = engine->log.seals;
    KEEL_LIST_EACH(link, &wire->used)
        ship(engine, rank_of(engine, peer_using(link)));
}

static void receive(struct keel_engine *engine, int most_packets)
{
    struct keel_transport *transport = engine->wire.transport;
    struct keel_packet *packet = NULL;
    for (int i = 0; i < most_packets && (packet = transport->ops->receive(transport)); i++) {
        engine->wire.moved++;
        file_packet(engine, packet);
    }
    engine->wire.drained |= !packet;
    for (int rank; (rank = transport->ops->broken(transport)) >= 0;)
        note_break(engine, &engine->peers[rank].line);
}

static void answer(struct keel_peer *peer)
{
    struct keel_line *line = &peer->line;
    const struct header asked = {.ordinal = line->question.ordinal, .offset = line->question.offset};
    const bool behind = is_after(asked, peer->in.ordinal, keel_cursor_offset(&peer->in));
    if (!line->question.open || (behind && line->ready))
        return;
    line->question.open = false;
    line->flags_due |= behind ? FLAG_AGAIN : FLAG_WHOLE;
}

/* The rank that has owed an answer for longest, or -1. A path that carries anything is only slow. */
static int silent_peer(struct keel_engine *engine)
{
    const struct keel_peer *silent = NULL;
    KEEL_LIST_EACH(link, &engine->wire.used) {
        const struct keel_peer *peer = peer_using(link);
        if (peer->line.doubt.unanswered_periods >
            (silent ? silent->line.doubt.unanswered_periods : KEEL_SILENT_PERIODS - 1))
            silent = peer;
    }
    KEEL_LIST_EACH(link, &engine->wire.used) {
        const struct keel_peer *peer = peer_using(link);
        if (silent && peer->bell->host == silent->bell->host &&
            peer->line.doubt.unheard_periods < KEEL_SILENT_PERIODS)
            silent = NULL;
    }
    return silent ? rank_of(engine, silent) : -1;
}

void keel_wire_check(struct keel_engine *engine)
{
    struct keel_wire *wire = &engine->wire;
    struct keel_bell *bell = engine->log.bell;
    const uint64_t now_ns = wire->now_ns();
    wire->listened_ns += wire->drained ? keel_min(now_ns - wire->checked_ns, MOST_LISTENING_NS) : 0;
    wire->checked_ns = now_ns;
    wire->drained = false;
    if (now_ns < wire->check_ns)
        return;
    wire->check_ns = now_ns + CHECK_NS;
    KEEL_LIST_EACH(link, &wire->used) {
        struct keel_peer *peer = peer_using(link);
        /* A read across a lost path never ends, and leaves no frame in doubt. */
        if (wire->transport->borrowing && !peer->line.doubt.open)
            keel_doubt_raise(&peer->line.doubt);
        if (keel_doubt_age(&peer->line.doubt))
            peer->line.flags_due |= FLAG_CHECK;
        answer(peer);
        wire->backlog |= peer->line.flags_due != 0;
    }
    atomic_fetch_add_explicit(&bell->listened_ms, wire->listened_ns / KEEL_MS, memory_order_relaxed);
    atomic_store_explicit(&bell->silent_peer, silent_peer(engine) + 1, memory_order_relaxed);
    wire->listened_ns %= KEEL_MS;
}

void keel_wire_pump(struct keel_engine *engine)
{
    ship_all(engine);
    receive(engine, PACKETS_PER_PUMP);
}

bool keel_wire_delivered(struct keel_engine *engine)
{
    KEEL_LIST_EACH(link, &engine->wire.used)
        if (peer_using(link)->line.doubt.open && !atomic_load(&peer_using(link)->bell->finished))
            return false;
    return true;
}

static void owe_credit(struct keel_engine *engine, struct keel_peer *peer)
{
    peer->line.credit_due = engine->wire.backlog = true;
}

/* The frame or seal at the peer's place in the stream, if that has arrived. It drops the packets
 * that are used up, and any that do not hold what their header says. */
static const void *next_frame(struct keel_engine *engine, struct keel_peer *peer)
{
    struct keel_cursor *in = &peer->in;
    KEEL_LIST_EACH(link, &peer->line.packets) {
        struct keel_packet *packet = packet_at(link);
        const struct header header = header_of(packet);
        const size_t offset = keel_cursor_offset(in), at = offset - header.offset;
        if (is_after(header, in->ordinal, offset))
            return NULL;
        if (header.ordinal < in->ordinal) {
            owe_credit(engine, peer); /* the sender has gone back, so it has missed one */
        } else if (at + sizeof(struct keel_record) <= packet->bytes) {
            const struct keel_record_header record = keel_record_header(packet->body + at);
            if (record.mark == in->mark && keel_frame_is_sound(record.kind, record.size) &&
                at + sizeof record + record.size <= packet->bytes)
                return packet->body + at;
        }
        keel_list_remove(link);
        engine->wire.transport->ops->release(engine->wire.transport, packet);
    }
    return NULL;
}

static bool find_ready(struct keel_engine *engine, struct keel_input *input)
{
    struct keel_link *ready = &engine->wire.ready;
    while (!keel_list_empty(ready)) {
        struct keel_peer *peer = KEEL_CONTAINER_OF(ready->next, struct keel_peer, line.among_ready);
        const void *frame = next_frame(engine, peer);
        keel_list_remove(ready->next);
        peer->line.ready = frame != NULL;
        if (frame) {
            keel_list_append(ready, &peer->line.among_ready);
            *input =
                (struct keel_input){.kind = KEEL_INPUT_FETCH, .peer = rank_of(engine, peer), .frame = frame};
            return true;
        }
    }
    return false;
}

bool keel_wire_find(struct keel_engine *engine, struct keel_input *input)
{
    if (KEEL_UNLIKELY(++engine->wire.looks % LOOKS_PER_CHECK == 0))
        keel_wire_check(engine);
    ship_all(engine);
    if (find_ready(engine, input))
        return true;
    /* Credits and questions are no inputs. If each took a whole test, those of many peers would come faster
     * than a program that tests now and then gets rid of them. */
    for (int left = arena_of(engine)->ranks + PACKETS_PER_PUMP; left > 0; left--) {
        const uint64_t moved = engine->wire.moved;
        receive(engine, 1);
        if (find_ready(engine, input))
            return true;
        if (engine->wire.moved == moved)
            break;
    }
    return false;
}

/* A seal is an input too, so that no credit is given that a replay would not know of. */
void keel_wire_take(struct keel_engine *engine, const struct keel_input *input)
{
    struct keel_peer *peer = &engine->peers[input->peer];
    const struct keel_record_header record = keel_record_header(input->frame);
    if (record.kind == KEEL_RECORD_SEAL) {
        keel_cursor_seek(&peer->in, peer->in.ordinal + 1, 0);
        owe_credit(engine, peer);
    } else {
        keel_engine_take(engine, input->peer, input->frame);
        peer->in.mark += keel_record_stride(record.size, KEEL_CHANNEL_UNIT);
    }
}

void keel_wire_init(struct keel_engine *engine)
{
    engine->wire = (struct keel_wire){0};
    keel_list_init(&engine->wire.used);
    keel_list_init(&engine->wire.ready);
}

void keel_wire_connect(struct keel_engine *engine, struct keel_transport *transport, uint64_t (*now_ns)(void))
{
    struct keel_wire *wire = &engine->wire;
    wire->transport = transport;
    wire->now_ns = now_ns;
    wire->online = wire->backlog = wire->wrote = true;
    for (int rank = 0; rank < arena_of(engine)->ranks; rank++) {
        const struct keel_peer *peer = &engine->peers[rank];
        if (peer->far && (engine->log.streams[rank].opened || peer->in.ordinal))
            use_line(engine, rank);
    }
}

void keel_wire_disconnect(struct keel_engine *engine)
{
    struct keel_transport *transport = engine->wire.transport;
    KEEL_LIST_EACH(used, &engine->wire.used) {
        struct keel_line *line = &peer_using(used)->line;
        KEEL_LIST_EACH(link, &line->packets)
            transport->ops->release(transport, packet_at(link));
        keel_list_init(&line->packets);
        line->used = line->ready = false;
    }
    transport->ops->close(transport);
    keel_wire_init(engine);
}
