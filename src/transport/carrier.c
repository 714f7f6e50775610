#include "transport/carrier.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The driver's address follows. */
struct address {
    char transport[8];
    uint64_t identity;
};

struct keel_shipment *keel_shipment_create(struct keel_carrier *carrier, enum keel_operation_kind kind,
                                           int peer)
{
    struct keel_shipment *shipment;
    if (keel_list_empty(&carrier->spare_shipments)) {
        if (!(shipment = calloc(1, sizeof *shipment)))
            return NULL;
        keel_list_append(&carrier->shipments, &shipment->among_all);
    } else {
        shipment = KEEL_CONTAINER_OF(carrier->spare_shipments.previous, struct keel_shipment, link);
        keel_list_remove(&shipment->link);
    }
    shipment->operation.kind = kind;
    shipment->operation.peer = peer;
    shipment->state = KEEL_SHIPMENT_WAITING;
    return shipment;
}

void keel_shipment_destroy(struct keel_carrier *carrier, struct keel_shipment *shipment)
{
    if (shipment->parcel)
        keel_carrier_recycle(carrier, shipment->parcel);
    shipment->parcel = NULL;
    shipment->state = KEEL_SHIPMENT_SPARE;
    keel_list_append(&carrier->spare_shipments, &shipment->link);
}

enum keel_send_outcome keel_shipment_post(struct keel_carrier *carrier, struct keel_shipment *shipment)
{
    const int peer = shipment->operation.peer;
    shipment->connection = carrier->contacts[peer].connection;
    shipment->state = KEEL_SHIPMENT_POSTED;
    const enum keel_send_outcome outcome = carrier->ops->post(carrier->driver, &shipment->operation);
    if (outcome != KEEL_SENT)
        shipment->state = KEEL_SHIPMENT_WAITING;
    if (outcome == KEEL_SEND_BROKEN)
        keel_carrier_lost(carrier, peer);
    return outcome;
}

static void tell_broken(struct keel_carrier *carrier, int peer)
{
    if (!carrier->contacts[peer].to_tell)
        carrier->broken[carrier->broken_count++] = peer;
    carrier->contacts[peer].to_tell = true;
}

/* What is still on its way to the peer no longer counts. */
static void write_off(struct keel_carrier *carrier, struct keel_contact *contact)
{
    carrier->transport.unsent -= contact->sending + (contact->offered - contact->settled);
    contact->sending = 0;
    contact->settled = contact->offered;
    contact->connection++;
}

void keel_carrier_lost(struct keel_carrier *carrier, int peer)
{
    struct keel_contact *contact = &carrier->contacts[peer];
    if (contact->failed)
        return;
    contact->failed = true;
    write_off(carrier, contact);
    tell_broken(carrier, peer);
}

void keel_carrier_done(struct keel_carrier *carrier, struct keel_driver_operation *operation, bool succeeded)
{
    struct keel_shipment *shipment = KEEL_CONTAINER_OF(operation, struct keel_shipment, operation);
    const int peer = operation->peer;
    struct keel_contact *contact = &carrier->contacts[peer];
    const bool current = shipment->connection == contact->connection;
    if (shipment->state != KEEL_SHIPMENT_POSTED && shipment->state != KEEL_SHIPMENT_ORPHANED)
        return; /* a failure that the library reports twice */
    if (operation->kind != KEEL_OPERATION_SEND) {
        keel_fetch_done(carrier, shipment, succeeded);
    } else {
        contact->sending -= current;
        carrier->transport.unsent -= current;
        keel_shipment_destroy(carrier, shipment);
    }
    if (!succeeded && current)
        keel_carrier_lost(carrier, peer);
}

/* The libraries share one socket between both directions, and tell only those who use it that it broke. So if
 * the peer has had to connect again, packets to it may have been lost too. */
static void hear(struct keel_carrier *carrier, const struct keel_label *label)
{
    struct keel_contact *contact = &carrier->contacts[label->from];
    if (contact->heard_identity != label->identity)
        contact->heard_repairs = 0;
    contact->heard_identity = label->identity;
    if (KEEL_LIKELY((int16_t)(label->repairs - contact->heard_repairs) <= 0))
        return;
    contact->heard_repairs = label->repairs;
    if (contact->identity == label->identity)
        tell_broken(carrier, label->from);
}

void keel_carrier_arrived(struct keel_carrier *carrier, const void *label_bytes, struct keel_parcel *parcel)
{
    struct keel_label label;
    memcpy(&label, label_bytes, sizeof label);
    const bool ours = label.from >= 0 && label.from < carrier->options.ranks;
    if (!ours || !parcel) {
        if (parcel)
            keel_carrier_recycle(carrier, parcel);
        else if (ours) /* a new connection makes the peer send again */
            keel_carrier_lost(carrier, label.from);
        return;
    }
    hear(carrier, &label);
    if (label.is_offer) {
        keel_fetch_accept(carrier, &label, &parcel->packet);
        keel_carrier_recycle(carrier, parcel);
        return;
    }
    memcpy(parcel->packet.header, label.header, sizeof label.header);
    keel_list_append(&carrier->arrived, &parcel->packet.link);
}

static size_t carrier_address(struct keel_transport *transport, char address[KEEL_ADDRESS_MAX_BYTES])
{
    const struct keel_carrier *carrier = keel_carrier_of(transport);
    memcpy(address, carrier->address, carrier->address_bytes);
    return carrier->address_bytes;
}

static enum keel_status carrier_connect(struct keel_transport *transport, int peer, const void *address,
                                        size_t bytes, struct keel_error *why)
{
    struct keel_carrier *carrier = keel_carrier_of(transport);
    struct keel_contact *contact = &carrier->contacts[peer];
    struct address start;
    if (bytes <= sizeof start)
        return keel_fail(why, KEEL_ERR_CORRUPT, "its address is cut short");
    memcpy(&start, address, sizeof start);
    if (strncmp(start.transport, transport->name, sizeof start.transport) != 0)
        return keel_fail(why, KEEL_ERR_UNSUPPORTED,
                         "its host uses the transport %.8s, and this one %s; install the same library on "
                         "both, or choose one with --transport",
                         start.transport, transport->name);

    const bool same = start.identity == contact->identity;
    if (same && !contact->failed)
        return KEEL_OK;
    write_off(carrier, contact);
    keel_fetch_reset(carrier, peer, same);
    contact->identity = start.identity;
    contact->repairs = same ? contact->repairs + 1 : 0;
    contact->failed = false;
    const enum keel_status status = carrier->ops->connect(
        carrier->driver, peer, (const char *)address + sizeof start, bytes - sizeof start, why);
    contact->failed |= status != KEEL_OK;
    return status;
}

static enum keel_send_outcome carrier_send(struct keel_transport *transport, int peer,
                                           const char header[KEEL_PACKET_HEADER_BYTES], const void *body,
                                           size_t bytes)
{
    struct keel_carrier *carrier = keel_carrier_of(transport);
    struct keel_contact *contact = &carrier->contacts[peer];
    if (contact->failed || !contact->identity)
        return KEEL_SEND_BROKEN;
    struct keel_shipment *shipment = NULL;
    if (contact->sending >= KEEL_WINDOW_PACKETS ||
        contact->offered - contact->settled >= KEEL_WINDOW_PACKETS ||
        !(shipment = keel_shipment_create(carrier, KEEL_OPERATION_SEND, peer)))
        return KEEL_SEND_FULL;

    struct keel_driver_operation *operation = &shipment->operation;
    operation->local = (void *)body;
    operation->bytes = bytes;
    operation->label.identity = carrier->identity;
    operation->label.from = carrier->options.rank;
    operation->label.repairs = contact->repairs;
    memcpy(operation->label.header, header, KEEL_PACKET_HEADER_BYTES);
    const bool offer = keel_fetch_offer(carrier, shipment);
    operation->label.is_offer = offer;

    contact->sending++;
    transport->unsent++;
    const enum keel_send_outcome outcome = keel_shipment_post(carrier, shipment);
    if (outcome == KEEL_SEND_FULL) {
        contact->sending--;
        transport->unsent--;
    }
    if (outcome != KEEL_SENT)
        keel_shipment_destroy(carrier, shipment);
    else if (offer && !contact->failed)
        keel_fetch_offered(carrier, peer);
    return outcome;
}

static int carrier_broken(struct keel_transport *transport)
{
    struct keel_carrier *carrier = keel_carrier_of(transport);
    if (!carrier->broken_count)
        return -1;
    const int peer = carrier->broken[--carrier->broken_count];
    carrier->contacts[peer].to_tell = false;
    return peer;
}

static struct keel_packet *take_first(struct keel_link *packets)
{
    if (keel_list_empty(packets))
        return NULL;
    struct keel_packet *packet = KEEL_CONTAINER_OF(packets->next, struct keel_packet, link);
    keel_list_remove(&packet->link);
    return packet;
}

static struct keel_packet *carrier_receive(struct keel_transport *transport)
{
    struct keel_carrier *carrier = keel_carrier_of(transport);
    if (keel_list_empty(&carrier->arrived)) {
        carrier->ops->progress(carrier->driver);
        carrier->fetch_due = false;
        if (!keel_list_empty(&carrier->busy))
            keel_fetch_progress(carrier);
        if (!keel_list_empty(&carrier->borrowings))
            keel_loan_progress(carrier);
    }
    return take_first(&carrier->arrived);
}

static void carrier_release(struct keel_transport *transport, struct keel_packet *packet)
{
    keel_carrier_recycle(keel_carrier_of(transport), KEEL_CONTAINER_OF(packet, struct keel_parcel, packet));
}

static int carrier_arm(struct keel_transport *transport)
{
    struct keel_carrier *carrier = keel_carrier_of(transport);
    const int fd = carrier->ops->arm(carrier->driver); /* which may make progress */
    const bool has_work = !keel_list_empty(&carrier->arrived) || carrier->broken_count ||
                          carrier->fetch_due || keel_loan_is_due(carrier);
    return has_work ? -1 : fd;
}

static void carrier_close(struct keel_transport *transport)
{
    struct keel_carrier *carrier = keel_carrier_of(transport);
    keel_loan_close(carrier);
    if (transport->restored && carrier->driver->on_device)
        return; /* the library would reach for the card's memory, which is gone */
    for (struct keel_packet *packet; (packet = take_first(&carrier->arrived));)
        carrier_release(transport, packet);
    if (carrier->driver) {
        keel_fetch_conceal(carrier);
        carrier->ops->close(carrier->driver);
    }
    KEEL_LIST_EACH(link, &carrier->shipments) {
        struct keel_shipment *shipment = KEEL_CONTAINER_OF(link, struct keel_shipment, among_all);
        free(shipment->parcel);
        free(shipment);
    }
    for (int size_class = 0; size_class < KEEL_PARCEL_CLASSES; size_class++)
        KEEL_LIST_EACH(link, &carrier->spare_parcels[size_class])
            free(KEEL_CONTAINER_OF(link, struct keel_parcel, packet.link));
    free(carrier->pieces);
    free(carrier->receipts);
    free(carrier->broken);
    free(carrier->contacts);
    free(carrier);
}

static enum keel_status read_rdma_setting(enum keel_rdma *rdma, struct keel_error *why)
{
    static const char *const words[] = {
        [KEEL_RDMA_AUTO] = "auto", [KEEL_RDMA_ON] = "on", [KEEL_RDMA_OFF] = "off"};
    const char *text = getenv("KEEL_RDMA"), *path = getenv("KEEL_DIRECT_PATH");
    if (path && (!text || strcmp(text, "auto") == 0)) /* a path that is forced holds for the packets too */
        text = strcmp(path, "rdma") == 0 ? "on" : strcmp(path, "frames") == 0 ? "off" : text;
    for (*rdma = 0; *rdma < KEEL_COUNT_OF(words); ++*rdma)
        if (!text || !*text || strcmp(text, words[*rdma]) == 0)
            return KEEL_OK;
    return keel_fail(why, KEEL_ERR_ARGUMENT, "KEEL_RDMA is '%s'; set it to auto, on or off", text);
}

static enum keel_status make_address(struct keel_carrier *carrier, struct keel_error *why)
{
    struct address start = {0};
    if (syscall(SYS_getrandom, &carrier->identity, sizeof carrier->identity, 0) < 0)
        return keel_fail(why, KEEL_ERR_SYSTEM, "the kernel gives no random numbers");
    start.identity = carrier->identity |= 1;
    (void)snprintf(start.transport, sizeof start.transport, "%s", carrier->transport.name);
    memcpy(carrier->address, &start, sizeof start);
    const size_t room_bytes = sizeof carrier->address - sizeof start;
    const size_t bytes = carrier->ops->address(carrier->driver, carrier->address + sizeof start, room_bytes);
    if (bytes > room_bytes)
        return keel_fail(why, KEEL_ERR_UNSUPPORTED,
                         "the library gives no address of at most %zu bytes; let it use fewer devices",
                         room_bytes);
    carrier->address_bytes = sizeof start + bytes;
    return KEEL_OK;
}

static enum keel_status start(struct keel_carrier *carrier, struct keel_error *why)
{
    const size_t ranks = (size_t)carrier->options.ranks;
    keel_list_init(&carrier->arrived);
    keel_list_init(&carrier->shipments);
    keel_list_init(&carrier->spare_shipments);
    keel_list_init(&carrier->busy);
    keel_list_init(&carrier->exposures);
    keel_list_init(&carrier->borrowings);
    for (int size_class = 0; size_class < KEEL_PARCEL_CLASSES; size_class++)
        keel_list_init(&carrier->spare_parcels[size_class]);
    carrier->contacts = calloc(ranks, sizeof *carrier->contacts);
    carrier->broken = calloc(ranks, sizeof *carrier->broken);
    carrier->receipts = calloc(ranks, sizeof *carrier->receipts);
    if (!carrier->contacts || !carrier->broken || !carrier->receipts)
        return keel_fail(why, KEEL_ERR_NO_MEMORY, "out of memory");

    enum keel_status status = read_rdma_setting(&carrier->rdma, why);
    if (!status)
        status = carrier->ops->open(carrier, &carrier->options, &carrier->driver, why);
    return status ? status : make_address(carrier, why);
}

enum keel_status keel_carrier_open(const char *name, const struct keel_driver_ops *ops,
                                   const struct keel_transport_options *options, struct keel_transport **made,
                                   struct keel_error *why)
{
    static const struct keel_transport_ops transport_ops = {.close = carrier_close,
                                                            .address = carrier_address,
                                                            .connect = carrier_connect,
                                                            .send = carrier_send,
                                                            .broken = carrier_broken,
                                                            .receive = carrier_receive,
                                                            .release = carrier_release,
                                                            .arm = carrier_arm,
                                                            .lend = keel_loan_lend,
                                                            .withdraw = keel_loan_withdraw,
                                                            .borrow = keel_loan_borrow};
    struct keel_carrier *carrier = malloc(sizeof *carrier);
    if (!carrier)
        return keel_fail(why, KEEL_ERR_NO_MEMORY, "out of memory");
    *carrier = (struct keel_carrier){
        .transport = {.ops = &transport_ops, .name = name}, .ops = ops, .options = *options};
    const enum keel_status status = start(carrier, why);
    if (status)
        carrier_close(&carrier->transport);
    else
        *made = &carrier->transport;
    return status;
}
