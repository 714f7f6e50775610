/* A transport that does the worst that transport/transport.h allows: it delays and reorders packets, refuses
 * them, reads their bodies late, breaks connections, and loses packets without a word. */
#include "network.h"

struct flight {
    int from;
    uint64_t address, due_ns;
    struct keel_packet packet;
};

static struct port {
    uint64_t address; /* at which the rank listens, or 0 */
    uint64_t serial;
    struct vector flights;
} ports[MOST_RANKS];
static uint64_t serials;

static struct flight *flights_of(const struct port *port, size_t *count)
{
    *count = port->flights.size / sizeof(struct flight);
    return (struct flight *)port->flights.bytes;
}

static void remove_flight(struct port *port, struct flight *flight)
{
    port->flights.size -= sizeof *flight;
    memmove(flight, port->flights.bytes + port->flights.size, sizeof *flight);
}

static void lose_some(int from, int to)
{
    size_t count;
    struct flight *flights = flights_of(&ports[to], &count);
    while (count-- > 0)
        if (flights[count].from == from && one_in(2))
            remove_flight(&ports[to], &flights[count]);
}

static void close_endpoint(struct keel_transport *transport)
{
    loans_advance((struct endpoint *)transport, true);
    free(transport);
}

static enum keel_status connect_to(struct keel_transport *transport, int peer, const void *address,
                                   size_t bytes, struct keel_error *why)
{
    struct endpoint *endpoint = (struct endpoint *)transport;
    struct connection *connection = &endpoint->connections[peer];
    if (bytes != sizeof connection->address)
        return keel_fail(why, KEEL_ERR_CORRUPT, "its address is damaged");
    if (connection->address)
        lose_some(own_seat()->rank, peer);
    endpoint->untold -= connection->health == BROKEN_UNTOLD;
    connection->health = SOUND;
    memcpy(&connection->address, address, bytes);
    return KEEL_OK;
}

static void notice_break(struct endpoint *endpoint, struct connection *connection)
{
    connection->health = BROKEN_UNTOLD;
    endpoint->untold++;
}

static void launch(int peer, struct flight flight)
{
    const struct host *from = own_seat()->host, *to = &world.hosts[world.coordinator.places[peer]];
    /* Some are still on their way when their receiver has been started again. */
    const uint64_t usual_ns = world.scenario.network_ns * (one_in(40) ? 64 : 1);
    flight.due_ns =
        keel_max(sim_now_ns + draw_delay(usual_ns), keel_max(from->cut_until_ns, to->cut_until_ns));
    memcpy(vector_extend(&ports[peer].flights, sizeof flight), &flight, sizeof flight);
    if (!world.seats[peer].computing)
        task_wake(&world.seats[peer].task, flight.due_ns);
}

static enum keel_send_outcome send_to(struct keel_transport *transport, int peer,
                                      const char header[KEEL_PACKET_HEADER_BYTES], const void *body,
                                      size_t bytes)
{
    struct endpoint *endpoint = (struct endpoint *)transport;
    struct connection *connection = &endpoint->connections[peer];
    if (bytes > KEEL_PACKET_MAX_BODY || !connection->address)
        sim_fail(PROMISE_RIGHT, "a packet of %zu bytes is too long, or has no connection", bytes);
    sim_point();
    if (connection->health == BROKEN_UNNOTICED) {
        notice_break(endpoint, connection);
        return KEEL_SENT;
    }
    if (connection->health != SOUND)
        return KEEL_SEND_BROKEN;
    if (one_in(world.scenario.refusal_odds))
        return KEEL_SEND_FULL;
    if (faults_befall(world.scenario.loss_odds)) {
        TRACE("loses a packet of %zu bytes to rank %d", bytes, peer);
        return KEEL_SENT;
    }
    struct flight flight = {
        .from = own_seat()->rank, .address = connection->address, .packet = {.body = body, .bytes = bytes}};
    memcpy(flight.packet.header, header, KEEL_PACKET_HEADER_BYTES);
    launch(peer, flight);
    if (faults_befall(world.scenario.break_odds)) {
        lose_some(flight.from, peer);
        connection->health = BROKEN_UNNOTICED;
        if (one_in(2))
            notice_break(endpoint, connection);
        TRACE("loses its connection to rank %d%s", peer,
              connection->health == BROKEN_UNNOTICED ? ", unnoticed" : "");
        world.tally.breaks++;
    }
    return KEEL_SENT;
}

static int find_broken(struct keel_transport *transport)
{
    struct endpoint *endpoint = (struct endpoint *)transport;
    for (int peer = 0; endpoint->untold; peer++)
        if (endpoint->connections[peer].health == BROKEN_UNTOLD) {
            endpoint->connections[peer].health = BROKEN;
            endpoint->untold--;
            return peer;
        }
    return -1;
}

static struct keel_packet *receive(struct keel_transport *transport)
{
    loans_advance((struct endpoint *)transport, false);
    struct port *port = &ports[own_seat()->rank];
    size_t count;
    struct flight *flights = flights_of(port, &count);
    while (count-- > 0) {
        const struct flight flight = flights[count];
        if (flight.due_ns > sim_now_ns)
            continue;
        remove_flight(port, &flights[count]);
        if (flight.address != port->address)
            continue;
        struct keel_packet *packet = malloc(sizeof *packet + 1 + flight.packet.bytes);
        char *misaligned = (char *)(packet + 1) + 1;
        *packet = flight.packet;
        packet->body = packet->bytes ? memcpy(misaligned, packet->body, packet->bytes) : NULL;
        return packet;
    }
    return NULL;
}

static void release(struct keel_transport *transport, struct keel_packet *packet)
{
    (void)transport;
    free(packet);
}

struct keel_transport *network_open(uint64_t *address)
{
    static const struct keel_transport_ops ops = {.close = close_endpoint,
                                                  .connect = connect_to,
                                                  .send = send_to,
                                                  .broken = find_broken,
                                                  .receive = receive,
                                                  .release = release,
                                                  .lend = loans_lend,
                                                  .withdraw = loans_withdraw,
                                                  .borrow = loans_borrow};
    struct endpoint *endpoint =
        calloc(1, sizeof *endpoint + (size_t)world.scenario.ranks * sizeof *endpoint->connections);
    endpoint->transport.ops = &ops;
    keel_list_init(&endpoint->exposures);
    keel_list_init(&endpoint->borrowings);
    struct port *port = &ports[own_seat()->rank];
    port->serial = endpoint->serial = ++serials;
    *address = port->address = world.scenario.reuses_addresses ? 1 : serials;
    return &endpoint->transport;
}

uint64_t network_serial(int rank)
{
    return ports[rank].address ? ports[rank].serial : 0;
}

void network_forget(int rank)
{
    if (!ports[rank].address)
        return;
    ports[rank].address = 0;
    for (int peer = 0; peer < world.scenario.ranks; peer++)
        lose_some(rank, peer);
}

uint64_t network_due_ns(const struct keel_transport *transport)
{
    if (!keel_list_empty(&((const struct endpoint *)transport)->borrowings))
        return sim_now_ns + draw_delay(world.scenario.network_ns);
    size_t count;
    const struct flight *flights = flights_of(&ports[own_seat()->rank], &count);
    uint64_t due_ns = KEEL_NEVER;
    while (count-- > 0)
        due_ns = keel_min(due_ns, flights[count].due_ns);
    return due_ns;
}

void network_reset(void)
{
    for (int rank = 0; rank < world.scenario.ranks; rank++)
        ports[rank].address = ports[rank].flights.size = 0;
}
