/* Loans: RDMA reads straight from one program's buffer into another's. The operations are a transport's. */
#ifndef KEEL_TRANSPORT_LOAN_H
#define KEEL_TRANSPORT_LOAN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/list.h"

enum {
    KEEL_LOAN_KEY_WORDS = 33,
    KEEL_LEAST_FETCHED_BYTES = 16 * 1024, /* of a packet that is read from the sender's log */
};

/* A registration of memory with the network. */
struct keel_exposure;

/* How a peer reads lent memory. It fails once the lender's transport has closed. */
struct keel_loan_key {
    uint64_t words[KEEL_LOAN_KEY_WORDS];
};

/* One read. It stays in place until `on_end`. */
struct keel_borrowing {
    /* Called once, from `receive` or `close`, when the library has done with `to`. It may not use the
     * transport. */
    void (*on_end)(struct keel_borrowing *borrowing, bool succeeded);
    int peer;
    void *to;
    size_t bytes;

    /* The transport's own. */
    struct keel_link link;
    struct keel_shipment *shipment;
    uint64_t lender;
    size_t offset;
    bool posted;
};

#endif
