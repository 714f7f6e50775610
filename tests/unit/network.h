/* A network in one process that does the worst that transport/transport.h allows: it reorders packets,
 * refuses them, reads their bodies late, breaks connections, and loses packets without a word. */
#ifndef KEEL_TESTS_NETWORK_H
#define KEEL_TESTS_NETWORK_H

#include <stdlib.h>
#include <string.h>

#include "transport/transport.h"
#include "unit.h"

enum { NETWORK_RANKS = 8, NETWORK_FLIGHTS = 4096 };

struct endpoint {
    struct keel_transport transport;
    struct network *network;
    uint64_t address;
    uint64_t connected[NETWORK_RANKS]; /* addresses; 0 if broken */
    bool tell_broken[NETWORK_RANKS];
};

struct flight {
    uint64_t from, to;
    int to_rank;
    struct keel_packet packet;
};

struct network {
    uint64_t seed, addresses;
    unsigned breaks, silent_losses;
    size_t flight_count;
    struct flight flights[NETWORK_FLIGHTS];
};

/* Loses some of what the endpoint has sent to the peer, or to anyone if that is -1. */
static inline void network_lose(struct endpoint *endpoint, int peer)
{
    struct network *network = endpoint->network;
    for (size_t i = network->flight_count; i-- > 0;) {
        const struct flight *flight = &network->flights[i];
        if (flight->from == endpoint->address && (peer < 0 || flight->to_rank == peer) &&
            draw(&network->seed, 4))
            network->flights[i] = network->flights[--network->flight_count];
    }
}

static inline void network_close(struct keel_transport *transport)
{
    struct endpoint *endpoint = (struct endpoint *)transport;
    network_lose(endpoint, -1);
    free(endpoint);
}

static inline enum keel_status network_connect(struct keel_transport *transport, int peer,
                                               const void *address, size_t bytes, struct keel_error *why)
{
    (void)why;
    struct endpoint *endpoint = (struct endpoint *)transport;
    assert_int_equal(bytes, sizeof endpoint->address);
    network_lose(endpoint, peer);
    memcpy(&endpoint->connected[peer], address, bytes);
    return KEEL_OK;
}

static inline enum keel_send_outcome network_send(struct keel_transport *transport, int peer,
                                                  const char header[KEEL_PACKET_HEADER_BYTES],
                                                  const void *body, size_t bytes)
{
    struct endpoint *endpoint = (struct endpoint *)transport;
    struct network *network = endpoint->network;
    assert_true(bytes <= KEEL_PACKET_MAX_BODY);
    if (!endpoint->connected[peer])
        return KEEL_SEND_BROKEN;
    if (!draw(&network->seed, 10) || network->flight_count == NETWORK_FLIGHTS)
        return KEEL_SEND_FULL;
    struct flight *flight = &network->flights[network->flight_count++];
    *flight =
        (struct flight){endpoint->address, endpoint->connected[peer], peer, {.body = body, .bytes = bytes}};
    memcpy(flight->packet.header, header, KEEL_PACKET_HEADER_BYTES);
    if (!draw(&network->seed, 100)) {
        network_lose(endpoint, peer);
        endpoint->connected[peer] = 0;
        endpoint->tell_broken[peer] = true;
        network->breaks++;
    } else if (!draw(&network->seed, bytes ? 100 : 10)) {
        network->flight_count--;
        network->silent_losses++;
    }
    return KEEL_SENT;
}

static inline int network_broken(struct keel_transport *transport)
{
    struct endpoint *endpoint = (struct endpoint *)transport;
    for (int peer = 0; peer < NETWORK_RANKS; peer++)
        if (endpoint->tell_broken[peer]) {
            endpoint->tell_broken[peer] = false;
            return peer;
        }
    return -1;
}

static inline struct keel_packet *network_receive(struct keel_transport *transport)
{
    const struct endpoint *endpoint = (struct endpoint *)transport;
    struct network *network = endpoint->network;
    for (size_t i = 0; i < network->flight_count; i++) {
        if (network->flights[i].to != endpoint->address || !draw(&network->seed, 3))
            continue;
        const struct keel_packet sent = network->flights[i].packet;
        struct keel_packet *packet = malloc(sizeof *packet + 1 + sent.bytes);
        char *misaligned = (char *)(packet + 1) + 1;
        *packet = sent;
        packet->body = sent.bytes ? memcpy(misaligned, sent.body, sent.bytes) : NULL;
        network->flights[i] = network->flights[--network->flight_count];
        return packet;
    }
    return NULL;
}

static inline void network_release(struct keel_transport *transport, struct keel_packet *packet)
{
    (void)transport;
    free(packet);
}

static inline struct endpoint *network_open(struct network *network)
{
    static const struct keel_transport_ops ops = {.close = network_close,
                                                  .connect = network_connect,
                                                  .send = network_send,
                                                  .broken = network_broken,
                                                  .receive = network_receive,
                                                  .release = network_release};
    struct endpoint *endpoint = calloc(1, sizeof *endpoint);
    *endpoint = (struct endpoint){.transport.ops = &ops, .network = network, .address = ++network->addresses};
    return endpoint;
}

#endif
