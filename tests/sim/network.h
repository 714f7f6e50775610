/* What the two parts of the simulated transport share. */
#ifndef KEEL_SIM_NETWORK_H
#define KEEL_SIM_NETWORK_H

#include "world.h"

enum health { SOUND, BROKEN_UNNOTICED, BROKEN_UNTOLD, BROKEN };

struct connection {
    uint64_t address; /* 0 before the first `connect` */
    enum health health;
};

/* In the process's heap, and so in its image. */
struct endpoint {
    struct keel_transport transport;
    uint64_t serial; /* unlike its address, never used again */
    struct keel_link exposures, borrowings;
    int untold;
    struct connection connections[];
};

uint64_t network_serial(int rank); /* of its open endpoint, or 0 */

/* The first three are as in struct keel_transport_ops. */
bool loans_lend(struct keel_transport *transport, int peer, struct iovec memory,
                struct keel_exposure **exposure, size_t offset, struct keel_loan_key *key);
void loans_withdraw(struct keel_transport *transport, struct keel_exposure *exposure);
bool loans_borrow(struct keel_transport *transport, const struct keel_loan_key *key,
                  struct keel_borrowing *borrowing);
void loans_advance(struct endpoint *endpoint, bool closing);

#endif
