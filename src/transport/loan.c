/* The carrier's loans. A read that fails is not tried again: the engine asks for frames instead. */
#include <stdlib.h>
#include <string.h>

#include "transport/carrier.h"

/* Below any provider's limit, and short enough to let other traffic by. */
#define READ_BYTES (8 * KEEL_MIB)

struct keel_exposure {
    struct keel_region region;
    struct keel_exposure **holder;
    struct keel_link link;
};

struct key {
    uint64_t lender;
    struct keel_remote remote;
};

_Static_assert(sizeof(struct key) == sizeof(struct keel_loan_key), "a loan's key is one of these");

static bool is_connected(const struct keel_contact *contact)
{
    return contact->identity && !contact->failed;
}

static bool may_be_read(struct keel_carrier *carrier, int peer)
{
    if (carrier->rdma != KEEL_RDMA_AUTO)
        return carrier->rdma == KEEL_RDMA_ON;
    return is_connected(&carrier->contacts[peer]) && keel_fetch_uses_rdma(carrier, peer);
}

static bool expose(struct keel_carrier *carrier, struct iovec memory, struct keel_exposure **holder)
{
    struct keel_exposure *exposure = calloc(1, sizeof *exposure);
    if (!exposure ||
        !carrier->ops->expose(carrier->driver, memory.iov_base, memory.iov_len, false, &exposure->region)) {
        free(exposure);
        return false;
    }
    exposure->holder = holder;
    keel_list_append(&carrier->exposures, &exposure->link);
    *holder = exposure;
    return true;
}

bool keel_loan_lend(struct keel_transport *transport, int peer, struct iovec memory,
                    struct keel_exposure **exposure, size_t offset, struct keel_loan_key *key)
{
    struct keel_carrier *carrier = keel_carrier_of(transport);
    if (!may_be_read(carrier, peer) || (!*exposure && !expose(carrier, memory, exposure)))
        return false;
    struct key made = {carrier->identity, (*exposure)->region.start};
    made.remote.address += offset;
    memcpy(key, &made, sizeof made);
    return true;
}

void keel_loan_withdraw(struct keel_transport *transport, struct keel_exposure *exposure)
{
    struct keel_carrier *carrier = keel_carrier_of(transport);
    if (!transport->restored || !carrier->driver->on_device)
        carrier->ops->conceal(carrier->driver, &exposure->region);
    *exposure->holder = NULL;
    keel_list_remove(&exposure->link);
    free(exposure);
}

static void post_read(struct keel_carrier *carrier, struct keel_borrowing *borrowing)
{
    struct keel_driver_operation *operation = &borrowing->shipment->operation;
    operation->local = (char *)borrowing->to + borrowing->offset;
    operation->bytes = keel_min(READ_BYTES, borrowing->bytes - borrowing->offset);
    borrowing->posted = keel_shipment_post(carrier, borrowing->shipment) == KEEL_SENT;
}

bool keel_loan_borrow(struct keel_transport *transport, const struct keel_loan_key *key,
                      struct keel_borrowing *borrowing)
{
    struct keel_carrier *carrier = keel_carrier_of(transport);
    const struct keel_contact *contact = &carrier->contacts[borrowing->peer];
    struct key given;
    memcpy(&given, key, sizeof given);
    if (!is_connected(contact) || contact->identity != given.lender ||
        given.remote.key_bytes > KEEL_KEY_MAX_BYTES ||
        !(borrowing->shipment = keel_shipment_create(carrier, KEEL_OPERATION_READ, borrowing->peer)))
        return false;
    borrowing->lender = given.lender;
    borrowing->offset = 0;
    borrowing->shipment->offer.body = given.remote;
    borrowing->shipment->operation.remote = &borrowing->shipment->offer.body;
    keel_list_append(&carrier->borrowings, &borrowing->link);
    transport->borrowing++;
    post_read(carrier, borrowing);
    return true;
}

static void end(struct keel_carrier *carrier, struct keel_borrowing *borrowing, bool succeeded)
{
    if (borrowing->shipment->state == KEEL_SHIPMENT_POSTED)
        borrowing->shipment->state = KEEL_SHIPMENT_ORPHANED;
    else
        keel_shipment_destroy(carrier, borrowing->shipment);
    keel_list_remove(&borrowing->link);
    carrier->transport.borrowing--;
    borrowing->on_end(borrowing, succeeded);
}

/* A read that the library still has may yet write to the program's buffer. So it is waited for, even across a
 * broken connection, unless its lender has been replaced by a new process. */
static void advance(struct keel_carrier *carrier, struct keel_borrowing *borrowing)
{
    const struct keel_contact *contact = &carrier->contacts[borrowing->peer];
    struct keel_shipment *shipment = borrowing->shipment;
    if (shipment->state == KEEL_SHIPMENT_DONE) {
        borrowing->offset += shipment->operation.bytes;
        borrowing->posted = false;
        shipment->offer.body.address += shipment->operation.bytes;
        shipment->state = KEEL_SHIPMENT_WAITING;
    }
    if (borrowing->offset == borrowing->bytes)
        end(carrier, borrowing, true);
    else if (contact->identity != borrowing->lender ||
             (shipment->state == KEEL_SHIPMENT_WAITING && (borrowing->posted || contact->failed)))
        end(carrier, borrowing, false);
    else if (shipment->state == KEEL_SHIPMENT_WAITING)
        post_read(carrier, borrowing);
}

void keel_loan_progress(struct keel_carrier *carrier)
{
    KEEL_LIST_EACH(link, &carrier->borrowings)
        advance(carrier, KEEL_CONTAINER_OF(link, struct keel_borrowing, link));
}

bool keel_loan_is_due(const struct keel_carrier *carrier)
{
    KEEL_LIST_EACH(link, &carrier->borrowings)
        if (KEEL_CONTAINER_OF(link, struct keel_borrowing, link)->shipment->state != KEEL_SHIPMENT_POSTED)
            return true;
    return false;
}

void keel_loan_close(struct keel_carrier *carrier)
{
    KEEL_LIST_EACH(link, &carrier->exposures)
        keel_loan_withdraw(&carrier->transport, KEEL_CONTAINER_OF(link, struct keel_exposure, link));
    KEEL_LIST_EACH(link, &carrier->borrowings)
        end(carrier, KEEL_CONTAINER_OF(link, struct keel_borrowing, link), false);
}
