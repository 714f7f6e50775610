/* The carrier: the transport over any driver. It keeps the peers, the memory of packets and the windows.
 *
 * A packet goes eagerly, or, if it is long and RDMA is in use, as an offer: the receiver reads the body from
 * the sender's log and then writes a receipt into the sender's memory (fetch.c). */
#ifndef KEEL_TRANSPORT_CARRIER_H
#define KEEL_TRANSPORT_CARRIER_H

#include "base/bits.h"
#include "transport/driver.h"

enum { KEEL_PARCEL_CLASSES = 5, KEEL_WINDOW_PACKETS = 16 };

enum keel_rdma { KEEL_RDMA_AUTO, KEEL_RDMA_ON, KEEL_RDMA_OFF };

struct keel_offer {
    uint64_t serial; /* counts the sender's offers to this peer */
    uint64_t bytes;
    struct keel_remote body, receipt;
};

enum keel_shipment_state {
    KEEL_SHIPMENT_SPARE,
    KEEL_SHIPMENT_WAITING,
    KEEL_SHIPMENT_POSTED,
    KEEL_SHIPMENT_DONE,     /* a read, until those before it are done too */
    KEEL_SHIPMENT_ORPHANED, /* a read that the library still has, on a connection that has been given up */
};

/* An operation, and all that must stay in place while the library has it. */
struct keel_shipment {
    struct keel_driver_operation operation;
    struct keel_link among_all;
    struct keel_link link; /* among the spare ones, or a peer's fetches */
    uint16_t connection;   /* on which it was posted */
    enum keel_shipment_state state;
    struct keel_parcel *parcel; /* that a read fills */
    struct keel_offer offer;
};

struct keel_contact {
    uint64_t identity;   /* of the transport that this one is connected to, or 0 */
    uint16_t connection; /* changes whenever one is made or lost */
    uint16_t repairs;
    bool failed;
    bool to_tell; /* it is in the carrier's `broken` */
    unsigned sending;

    uint64_t heard_identity; /* from its latest label */
    uint16_t heard_repairs;

    enum keel_rdma rdma;       /* KEEL_RDMA_AUTO until the driver has been asked */
    uint64_t offered, settled; /* serials: those up to `settled` have been read, or never will be */
    struct keel_link fetches;  /* its offers, as they came */
    struct keel_offer fetched; /* the latest that has been read */
    bool receipt_due, receipt_posted;
    bool busy; /* it is in the carrier's `busy` */
    struct keel_link among_busy;
};

struct keel_carrier {
    struct keel_transport transport;
    const struct keel_driver_ops *ops;
    struct keel_driver *driver;
    struct keel_transport_options options;
    uint64_t identity;
    size_t address_bytes;
    char address[KEEL_ADDRESS_MAX_BYTES];

    struct keel_contact *contacts;
    int *broken, broken_count;
    struct keel_link arrived;
    struct keel_link shipments, spare_shipments;
    struct keel_link spare_parcels[KEEL_PARCEL_CLASSES];
    unsigned spare_parcel_counts[KEEL_PARCEL_CLASSES];

    enum keel_rdma rdma;
    bool fetch_due;        /* an offer has come, or a read or write has ended, since keel_fetch_progress */
    struct keel_link busy; /* contacts with offers or receipts under way */
    struct keel_region *pieces; /* of the log; NULL until the first offer */
    _Atomic uint64_t *receipts; /* written by the peers: the serial that each has read up to */
    struct keel_region receipts_region;

    struct keel_link exposures, borrowings;
};

static inline struct keel_carrier *keel_carrier_of(struct keel_transport *transport)
{
    return KEEL_CONTAINER_OF(transport, struct keel_carrier, transport);
}

enum keel_status keel_carrier_open(const char *name, const struct keel_driver_ops *ops,
                                   const struct keel_transport_options *options, struct keel_transport **made,
                                   struct keel_error *why);

/* For fetch.c and loan.c. */
struct keel_shipment *keel_shipment_create(struct keel_carrier *carrier, enum keel_operation_kind kind,
                                           int peer);
void keel_shipment_destroy(struct keel_carrier *carrier, struct keel_shipment *shipment);
enum keel_send_outcome keel_shipment_post(struct keel_carrier *carrier, struct keel_shipment *shipment);

/* fetch.c. Turns a send into an offer, if it should be one. */
bool keel_fetch_offer(struct keel_carrier *carrier, struct keel_shipment *send);
void keel_fetch_offered(struct keel_carrier *carrier, int peer);
void keel_fetch_accept(struct keel_carrier *carrier, const struct keel_label *label,
                       const struct keel_packet *offer);
void keel_fetch_done(struct keel_carrier *carrier, struct keel_shipment *shipment, bool succeeded);
void keel_fetch_progress(struct keel_carrier *carrier);
/* Before the connection to the peer is replaced, by one to the same transport or to another. */
void keel_fetch_reset(struct keel_carrier *carrier, int peer, bool same_transport);
void keel_fetch_conceal(struct keel_carrier *carrier);
bool keel_fetch_uses_rdma(struct keel_carrier *carrier, int peer);

/* loan.c. The first three are the transport's operations. */
bool keel_loan_lend(struct keel_transport *transport, int peer, struct iovec memory,
                    struct keel_exposure **exposure, size_t offset, struct keel_loan_key *key);
void keel_loan_withdraw(struct keel_transport *transport, struct keel_exposure *exposure);
bool keel_loan_borrow(struct keel_transport *transport, const struct keel_loan_key *key,
                      struct keel_borrowing *borrowing);
void keel_loan_progress(struct keel_carrier *carrier);
bool keel_loan_is_due(const struct keel_carrier *carrier); /* a read needs keel_loan_progress */
void keel_loan_close(struct keel_carrier *carrier);

#endif
