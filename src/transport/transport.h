/* Transports: packets between ranks, and direct access to their memory.
 *
 * A transport delivers each packet at most once, whole, and in any order. It loses packets only when a
 * connection breaks or a process dies, and need not notice either: the agents detect failures, the engine
 * finds gaps, and it sends again. One thread uses it at a time. Only opening and closing block, and nothing
 * aborts the process, whatever becomes of a peer. */
#ifndef KEEL_TRANSPORT_TRANSPORT_H
#define KEEL_TRANSPORT_TRANSPORT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/uio.h>

#include "base/error.h"
#include "base/list.h"
#include "log/board.h"
#include "transport/loan.h"

enum {
    KEEL_PACKET_HEADER_BYTES = 40,
    KEEL_PACKET_MAX_BODY = 128 * 1024,
};

/* One that has arrived. It is the receiver's until `release`, and any number may be held. */
struct keel_packet {
    struct keel_link link; /* the holder's */
    alignas(8) char header[KEEL_PACKET_HEADER_BYTES];
    const char *body; /* at any alignment */
    size_t bytes;
};

enum keel_send_outcome {
    KEEL_SENT,        /* on its way, or queued */
    KEEL_SEND_FULL,   /* not now: try again after `receive` */
    KEEL_SEND_BROKEN, /* the connection is lost, perhaps with earlier packets: `connect` again */
};

struct keel_transport_options {
    int rank, ranks;
    const char *interface; /* the network device by which this host reaches the others, or NULL */
    /* Most bodies lie in this range. It is sparse and may be far larger than memory, so a transport that
     * registers it does so piece by piece, as it is used. */
    void *log;
    size_t log_bytes;
};

struct keel_transport {
    const struct keel_transport_ops *ops;
    const char *name;
    size_t unsent;    /* not 0 while accepted packets need more calls of `receive` before they arrive */
    size_t borrowing; /* reads of loans that have not ended */
    uint64_t fetched; /* counts the packets that came by RDMA */
    bool restored;    /* set by the owner before `close`, if this process has come from an image */
};

struct keel_transport_ops {
    /* Also in a restored process, on the transport that its image holds. All packets have been released. */
    void (*close)(struct keel_transport *transport);

    /* What others give to `connect`. Returns its size. */
    size_t (*address)(struct keel_transport *transport, char address[KEEL_ADDRESS_MAX_BYTES]);
    /* Replaces an earlier connection to the peer, if that is broken or to another address.
     * Only a sender needs one. A peer that cannot be reached
     * is no error here: that shows later, or never. */
    enum keel_status (*connect)(struct keel_transport *transport, int peer, const void *address, size_t bytes,
                                struct keel_error *why);

    /* The header is copied. The body is not, and there is no word of when it has left: it stays readable
     * for ever, and changes only once the peer has no use for this packet. */
    enum keel_send_outcome (*send)(struct keel_transport *transport, int peer,
                                   const char header[KEEL_PACKET_HEADER_BYTES], const void *body,
                                   size_t bytes);
    /* A peer whose connection has been found broken since the last call, or -1. */
    int (*broken)(struct keel_transport *transport);

    /* Makes progress, and gives a packet or NULL. */
    struct keel_packet *(*receive)(struct keel_transport *transport);
    void (*release)(struct keel_transport *transport, struct keel_packet *packet);

    /* After `receive` gave NULL: a descriptor that becomes readable when it may have more to do, or -1 if
     * the caller must not sleep now. */
    int (*arm)(struct keel_transport *transport);

    /* Loans; all three may be NULL. `lend` registers `memory` unless `*exposure` says that it is, and makes a
     * key to the byte at `offset` in it. It returns false if the peer cannot read it, or not safely.
     * `*exposure` is cleared by `withdraw` and by `close`. */
    bool (*lend)(struct keel_transport *transport, int peer, struct iovec memory,
                 struct keel_exposure **exposure, size_t offset, struct keel_loan_key *key);
    void (*withdraw)(struct keel_transport *transport, struct keel_exposure *exposure);
    /* Starts a read, unless the key is stale or there is no connection. */
    bool (*borrow)(struct keel_transport *transport, const struct keel_loan_key *key,
                   struct keel_borrowing *borrowing);
};

/* Loads and opens the transport of this name, or with NULL the first that works. An error names what is
 * missing from each that was tried, with the remedy. */
enum keel_status keel_transport_open(const char *name, const struct keel_transport_options *options,
                                     struct keel_transport **made, struct keel_error *why);

#endif
