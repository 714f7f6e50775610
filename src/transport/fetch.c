/* The RDMA path: offers, reads and receipts.
 *
 * A read needs a connection from the receiver to the sender. So a sender makes offers only to a peer that it
 * has heard from, and the receiver keeps an offer across a broken connection, until it has read the body or
 * learns that the sender is gone. Receipts bound the offers that wait, and tell the sender when its packets
 * no longer need it. */
#include <stdlib.h>
#include <string.h>

#include "transport/carrier.h"

#define PIECE_BYTES (2 * KEEL_MIB)

static size_t count_pieces(const struct keel_carrier *carrier)
{
    return keel_round_up(carrier->options.log_bytes, PIECE_BYTES) / PIECE_BYTES;
}

static void make_busy(struct keel_carrier *carrier, struct keel_contact *contact)
{
    if (!contact->busy)
        keel_list_append(&carrier->busy, &contact->among_busy);
    contact->busy = true;
}

bool keel_fetch_uses_rdma(struct keel_carrier *carrier, int peer)
{
    struct keel_contact *contact = &carrier->contacts[peer];
    if (contact->heard_identity != contact->identity)
        return false;
    if (contact->rdma == KEEL_RDMA_AUTO)
        contact->rdma = carrier->ops->has_rdma(carrier->driver, peer) ? KEEL_RDMA_ON : KEEL_RDMA_OFF;
    return contact->rdma == KEEL_RDMA_ON;
}

/* Registers the range unless that has been done, and says how to reach the byte at `offset` in it. */
static bool reach(struct keel_carrier *carrier, struct keel_region *region, void *start, size_t bytes,
                  size_t offset, struct keel_remote *remote)
{
    const bool writable = region == &carrier->receipts_region;
    if (!region->handle && !carrier->ops->expose(carrier->driver, start, bytes, writable, region))
        return false;
    *remote = region->start;
    remote->address += offset;
    return true;
}

bool keel_fetch_offer(struct keel_carrier *carrier, struct keel_shipment *send)
{
    struct keel_driver_operation *operation = &send->operation;
    if (KEEL_LIKELY(operation->bytes < KEEL_LEAST_FETCHED_BYTES) ||
        !keel_fetch_uses_rdma(carrier, operation->peer))
        return false;
    const size_t offset = (uintptr_t)operation->local - (uintptr_t)carrier->options.log;
    if (offset >= carrier->options.log_bytes)
        return false;
    const size_t start = offset - offset % PIECE_BYTES;
    const size_t piece_bytes = keel_min(PIECE_BYTES, carrier->options.log_bytes - start);
    if (offset + operation->bytes > start + piece_bytes)
        return false;

    struct keel_contact *contact = &carrier->contacts[operation->peer];
    if (!carrier->pieces)
        carrier->pieces = calloc(count_pieces(carrier), sizeof *carrier->pieces);
    if (!carrier->pieces ||
        !reach(carrier, &carrier->pieces[start / PIECE_BYTES], (char *)carrier->options.log + start,
               piece_bytes, offset - start, &send->offer.body) ||
        !reach(carrier, &carrier->receipts_region, carrier->receipts,
               (size_t)carrier->options.ranks * sizeof *carrier->receipts,
               (size_t)operation->peer * sizeof *carrier->receipts, &send->offer.receipt)) {
        contact->rdma = KEEL_RDMA_OFF; /* for instance, the limit on locked memory has been reached */
        return false;
    }
    send->offer.serial = contact->offered + 1;
    send->offer.bytes = operation->bytes;
    operation->local = &send->offer;
    operation->bytes = sizeof send->offer;
    return true;
}

void keel_fetch_offered(struct keel_carrier *carrier, int peer)
{
    carrier->contacts[peer].offered++;
    carrier->transport.unsent++;
    make_busy(carrier, &carrier->contacts[peer]);
}

static void add_fetch(struct keel_carrier *carrier, const struct keel_label *label,
                      const struct keel_offer *offer)
{
    struct keel_contact *contact = &carrier->contacts[label->from];
    struct keel_shipment *fetch = keel_shipment_create(carrier, KEEL_OPERATION_READ, label->from);
    if (!fetch) {
        keel_carrier_lost(carrier, label->from);
        return;
    }
    fetch->offer = *offer;
    fetch->operation.label = *label;
    fetch->operation.remote = &fetch->offer.body;
    fetch->operation.bytes = offer->bytes;
    keel_list_append(&contact->fetches, &fetch->link);
    carrier->fetch_due = true;
    make_busy(carrier, contact);
}

void keel_fetch_accept(struct keel_carrier *carrier, const struct keel_label *label,
                       const struct keel_packet *packet)
{
    struct keel_offer offer;
    const uint64_t identity = carrier->contacts[label->from].identity;
    if (packet->bytes != sizeof offer || !identity || label->identity != identity)
        return;
    memcpy(&offer, packet->body, sizeof offer);
    if (offer.bytes <= KEEL_PACKET_MAX_BODY && offer.body.key_bytes <= KEEL_KEY_MAX_BYTES &&
        offer.receipt.key_bytes <= KEEL_KEY_MAX_BYTES)
        add_fetch(carrier, label, &offer);
}

void keel_fetch_done(struct keel_carrier *carrier, struct keel_shipment *shipment, bool succeeded)
{
    struct keel_contact *contact = &carrier->contacts[shipment->operation.peer];
    carrier->fetch_due = true;
    if (shipment->operation.kind == KEEL_OPERATION_READ && shipment->state == KEEL_SHIPMENT_POSTED) {
        shipment->state = succeeded ? KEEL_SHIPMENT_DONE : KEEL_SHIPMENT_WAITING;
        return;
    }
    if (shipment->operation.kind == KEEL_OPERATION_WRITE && shipment->connection == contact->connection)
        contact->receipt_posted = false;
    keel_shipment_destroy(carrier, shipment);
}

static struct keel_shipment *fetch_at(struct keel_link *link)
{
    return KEEL_CONTAINER_OF(link, struct keel_shipment, link);
}

static void post_reads(struct keel_carrier *carrier, struct keel_contact *contact)
{
    KEEL_LIST_EACH(link, &contact->fetches) {
        struct keel_shipment *fetch = fetch_at(link);
        if (fetch->state != KEEL_SHIPMENT_WAITING)
            continue;
        if (contact->failed ||
            (!fetch->parcel && !(fetch->parcel = keel_carrier_parcel(carrier, fetch->offer.bytes))))
            return;
        fetch->operation.local = fetch->parcel->room;
        if (keel_shipment_post(carrier, fetch) != KEEL_SENT)
            return;
    }
}

static void deliver(struct keel_carrier *carrier, struct keel_contact *contact)
{
    KEEL_LIST_EACH(link, &contact->fetches) {
        struct keel_shipment *fetch = fetch_at(link);
        if (fetch->state != KEEL_SHIPMENT_DONE)
            return;
        memcpy(fetch->parcel->packet.header, fetch->operation.label.header, KEEL_PACKET_HEADER_BYTES);
        keel_list_append(&carrier->arrived, &fetch->parcel->packet.link);
        fetch->parcel = NULL;
        if (fetch->offer.serial > contact->fetched.serial)
            contact->fetched = fetch->offer;
        contact->receipt_due = true;
        carrier->transport.fetched++;
        keel_list_remove(link);
        keel_shipment_destroy(carrier, fetch);
    }
}

/* One at a time, since writes may overtake each other. */
static void post_receipt(struct keel_carrier *carrier, int peer)
{
    struct keel_contact *contact = &carrier->contacts[peer];
    struct keel_shipment *receipt = keel_shipment_create(carrier, KEEL_OPERATION_WRITE, peer);
    if (!receipt)
        return;
    receipt->offer = contact->fetched;
    receipt->operation.local = &receipt->offer.serial;
    receipt->operation.bytes = sizeof receipt->offer.serial;
    receipt->operation.remote = &receipt->offer.receipt;
    contact->receipt_posted = true;
    contact->receipt_due = keel_shipment_post(carrier, receipt) != KEEL_SENT;
    if (contact->receipt_due) {
        contact->receipt_posted = false;
        keel_shipment_destroy(carrier, receipt);
    }
}

static void take_receipt(struct keel_carrier *carrier, int peer)
{
    struct keel_contact *contact = &carrier->contacts[peer];
    const uint64_t serial = atomic_load_explicit(&carrier->receipts[peer], memory_order_relaxed);
    if (serial <= contact->settled || serial > contact->offered)
        return;
    carrier->transport.unsent -= serial - contact->settled;
    contact->settled = serial;
}

void keel_fetch_progress(struct keel_carrier *carrier)
{
    KEEL_LIST_EACH(link, &carrier->busy) {
        struct keel_contact *contact = KEEL_CONTAINER_OF(link, struct keel_contact, among_busy);
        const int peer = (int)(contact - carrier->contacts);
        take_receipt(carrier, peer);
        post_reads(carrier, contact);
        deliver(carrier, contact);
        if (contact->receipt_due && !contact->receipt_posted && !contact->failed)
            post_receipt(carrier, peer);
        contact->busy = contact->settled != contact->offered || contact->receipt_due ||
                        !keel_list_empty(&contact->fetches);
        if (!contact->busy)
            keel_list_remove(link);
    }
}

void keel_fetch_reset(struct keel_carrier *carrier, int peer, bool same_transport)
{
    struct keel_contact *contact = &carrier->contacts[peer];
    if (!contact->identity)
        keel_list_init(&contact->fetches);
    KEEL_LIST_EACH(link, &contact->fetches) {
        struct keel_shipment *fetch = fetch_at(link);
        if (same_transport && fetch->state != KEEL_SHIPMENT_POSTED)
            continue;
        keel_list_remove(link);
        if (same_transport)
            add_fetch(carrier, &fetch->operation.label, &fetch->offer);
        if (fetch->state == KEEL_SHIPMENT_POSTED)
            fetch->state = KEEL_SHIPMENT_ORPHANED; /* the library may yet write to its parcel */
        else
            keel_shipment_destroy(carrier, fetch);
    }
    if (!same_transport)
        contact->fetched.serial = 0;
    contact->rdma = carrier->rdma;
    contact->receipt_posted = false;
    contact->receipt_due = contact->fetched.serial != 0;
    make_busy(carrier, contact);
}

void keel_fetch_conceal(struct keel_carrier *carrier)
{
    for (size_t i = 0; carrier->pieces && i < count_pieces(carrier); i++)
        if (carrier->pieces[i].handle)
            carrier->ops->conceal(carrier->driver, &carrier->pieces[i]);
    if (carrier->receipts_region.handle)
        carrier->ops->conceal(carrier->driver, &carrier->receipts_region);
}
