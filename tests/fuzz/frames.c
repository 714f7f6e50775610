/* Packets from another host, and the frames in them. Each part is a packet: its header, then its body. */
#include "pair.h"

/* The start of a packet's header. */
struct place {
    uint64_t password;
    int32_t from, to;
    uint64_t ordinal;
    uint32_t offset;
};

struct line {
    struct keel_transport transport;
    struct keel_reader input;
    struct keel_buffer *output; /* or NULL */
};

static void close_line(struct keel_transport *transport)
{
}

static enum keel_status connect_line(struct keel_transport *transport, int peer, const void *address,
                                     size_t bytes, struct keel_error *why)
{
    return KEEL_OK;
}

static enum keel_send_outcome send_packet(struct keel_transport *transport, int peer,
                                          const char header[KEEL_PACKET_HEADER_BYTES], const void *body,
                                          size_t bytes)
{
    struct line *line = (struct line *)transport;
    REQUIRE(peer >= 0 && peer < RANKS && bytes <= KEEL_PACKET_MAX_BODY);
    if (line->output)
        fuzz_put_part(line->output, header, KEEL_PACKET_HEADER_BYTES, body, bytes);
    return KEEL_SENT;
}

static int never_broken(struct keel_transport *transport)
{
    return -1;
}

static struct keel_packet *receive_packet(struct keel_transport *transport)
{
    struct fuzz_part part = {0};
    struct place place;
    do {
        if (!fuzz_next_part(&((struct line *)transport)->input, &part))
            return NULL;
    } while (part.size < KEEL_PACKET_HEADER_BYTES);
    struct keel_packet *packet = malloc(sizeof *packet);
    char *body = part.bytes + KEEL_PACKET_HEADER_BYTES;
    REQUIRE(packet);
    *packet = (struct keel_packet){.body = body, .bytes = part.size - KEEL_PACKET_HEADER_BYTES};
    memcpy(packet->header, part.bytes, sizeof packet->header);
    memcpy(&place, part.bytes, sizeof place);
    put_marks(body, packet->bytes, keel_segment_key(place.to & 1, place.ordinal) + place.offset,
              KEEL_CHANNEL_UNIT);
    return packet;
}

static void release_packet(struct keel_transport *transport, struct keel_packet *packet)
{
    free((char *)packet->body - KEEL_PACKET_HEADER_BYTES);
    free(packet);
}

static uint64_t no_time(void)
{
    return 1;
}

struct host {
    struct keel_arena arena;
    struct keel_keeper keeper;
    struct side side;
    struct line line;
};

static void open_host(struct host *host, int rank, struct keel_reader input, struct keel_buffer *output)
{
    static const struct keel_transport_ops ops = {.close = close_line,
                                                  .connect = connect_line,
                                                  .send = send_packet,
                                                  .broken = never_broken,
                                                  .receive = receive_packet,
                                                  .release = release_packet};
    host->line = (struct line){.transport.ops = &ops, .input = input, .output = output};
    open_arena(&host->arena, &host->keeper, (struct keel_sink){0});
    keel_keeper_place(&host->keeper, (int[]){0, 1}, rank, 0);
    keel_keeper_publish(&host->keeper, !rank, "", 1);
    keel_keeper_set_logging(&host->keeper, true);
    start_side(&host->side, &host->arena, rank, NULL);
    keel_wire_connect(&host->side.engine, &host->line.transport, no_time);
}

static void close_host(struct host *host)
{
    keel_engine_fini(&host->side.engine);
    close_arena(&host->arena);
}

static bool hear(struct keel_reader input, struct keel_buffer *output)
{
    struct host host;
    open_host(&host, 0, input, output);
    listen_as_first(&host.side);
    bool sound = run_side(&host.side);
    while (sound && host.line.input.size && !host.line.input.failed) {
        const size_t left = host.line.input.size;
        sound = run_side(&host.side);
        if (host.line.input.size == left)
            break;
    }
    if (sound)
        receive_the_rest(&host.side);
    const bool received = sound && run_side(&host.side) && host.side.requests[0].done;
    close_host(&host);
    return received;
}

bool fuzz_one(const char *bytes, size_t size)
{
    return hear((struct keel_reader){.bytes = bytes, .size = size}, NULL);
}

void fuzz_make_seeds(void)
{
    const size_t sizes[] = {100, KEEL_PIECE_BYTES + 8};
    struct keel_buffer first = {0}, seed = {0};
    hear((struct keel_reader){0}, &first);
    for (size_t i = 0; i < KEEL_COUNT_OF(sizes); i++) {
        struct host host;
        open_host(&host, 1, (struct keel_reader){.bytes = first.bytes, .size = first.size}, &seed);
        speak_as_second(&host.side, sizes[i]);
        REQUIRE(run_side(&host.side));
        keel_wire_pump(&host.side.engine);
        close_host(&host);
        fuzz_seed(&seed);
    }
    keel_buffer_free(&first);
}
