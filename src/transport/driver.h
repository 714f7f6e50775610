/* Drivers: what is particular to one network library. The carrier (carrier.h) makes a transport of one. */
#ifndef KEEL_TRANSPORT_DRIVER_H
#define KEEL_TRANSPORT_DRIVER_H

#include "transport/transport.h"

enum { KEEL_KEY_MAX_BYTES = 244 };

/* What precedes each body on the network. */
struct keel_label {
    uint64_t identity; /* of the sending transport */
    int32_t from;
    uint16_t repairs;  /* how often the sender has had to connect to this receiver again */
    uint16_t is_offer; /* the body only says where the packet's body can be read */
    char header[KEEL_PACKET_HEADER_BYTES];
};

/* How a peer reaches registered memory. */
struct keel_remote {
    uint64_t address;
    uint32_t key_bytes;
    char key[KEEL_KEY_MAX_BYTES];
};

struct keel_region {
    void *handle; /* the driver's; NULL if not registered */
    struct keel_remote start;
};

/* A packet with its memory. */
struct keel_parcel {
    struct keel_packet packet;
    void *retained; /* the library's buffer that holds the body, or NULL if `room` does */
    unsigned size_class;
    alignas(16) char room[];
};

enum keel_operation_kind {
    KEEL_OPERATION_SEND,  /* `label`, then `local` */
    KEEL_OPERATION_READ,  /* from `remote` to `local` */
    KEEL_OPERATION_WRITE, /* from `local` to `remote`; done once it has arrived there */
};

struct keel_driver_operation {
    void *scratch[8]; /* the driver's; first, so that it can be libfabric's context */
    enum keel_operation_kind kind;
    int peer;
    void *local;
    size_t bytes;
    struct keel_label label;
    const struct keel_remote *remote;
};

struct keel_carrier;

/* Each driver's own structure begins with this. */
struct keel_driver {
    struct keel_carrier *carrier;
    bool on_device; /* it holds state in a network card, which an image does not bring back */
};

struct keel_driver_ops {
    /* Sets `*made` as soon as there is something for `close` to undo, also if it then fails. */
    enum keel_status (*open)(struct keel_carrier *carrier, const struct keel_transport_options *options,
                             struct keel_driver **made, struct keel_error *why);
    void (*close)(struct keel_driver *driver);

    /* Returns the address's size, which is more than `room_bytes` if it was not written. */
    size_t (*address)(struct keel_driver *driver, void *room, size_t room_bytes);
    /* Drops any earlier connection, whose operations then fail or never end. */
    enum keel_status (*connect)(struct keel_driver *driver, int peer, const void *address, size_t bytes,
                                struct keel_error *why);
    /* Whether hardware serves the connected peer's reads, so that they neither need nor endanger us. */
    bool (*has_rdma)(struct keel_driver *driver, int peer);

    /* After KEEL_SENT, keel_carrier_done is called once for the operation, perhaps before this returns. */
    enum keel_send_outcome (*post)(struct keel_driver *driver, struct keel_driver_operation *operation);
    void (*progress)(struct keel_driver *driver);
    void (*give_back)(struct keel_driver *driver, void *retained);
    int (*arm)(struct keel_driver *driver);

    /* Lets peers read the range, or write it. Returns false if that cannot be. */
    bool (*expose)(struct keel_driver *driver, void *start, size_t bytes, bool writable,
                   struct keel_region *region);
    void (*conceal)(struct keel_driver *driver, struct keel_region *region);
};

extern const struct keel_driver_ops keel_ucx_driver, keel_ofi_driver;

/* What drivers call. */

/* A parcel with room for a label and this many bytes, whose body is that room; NULL if there is no memory. */
struct keel_parcel *keel_carrier_parcel(struct keel_carrier *carrier, size_t bytes);
/* The same, holding a copy. */
struct keel_parcel *keel_carrier_copy(struct keel_carrier *carrier, const void *body, size_t bytes);
void keel_carrier_recycle(struct keel_carrier *carrier, struct keel_parcel *parcel);

/* Takes over the parcel, which is NULL if there was no memory for one. The label may be misaligned, and may
 * hold anything. */
void keel_carrier_arrived(struct keel_carrier *carrier, const void *label, struct keel_parcel *parcel);
void keel_carrier_done(struct keel_carrier *carrier, struct keel_driver_operation *operation, bool succeeded);
void keel_carrier_lost(struct keel_carrier *carrier, int peer);

#endif
