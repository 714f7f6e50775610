/* The simulated transport's RDMA reads, which take their time and fail once the lender has gone. */
#include "network.h"

struct keel_exposure {
    struct keel_link link;
    struct keel_exposure **holder;
};

enum { ADDRESS, SERIAL };

bool loans_lend(struct keel_transport *transport, int peer, struct iovec memory,
                struct keel_exposure **exposure, size_t offset, struct keel_loan_key *key)
{
    (void)peer;
    struct endpoint *endpoint = (struct endpoint *)transport;
    if (one_in(world.scenario.refusal_odds))
        return false;
    if (!*exposure) {
        *exposure = malloc(sizeof **exposure);
        (*exposure)->holder = exposure;
        keel_list_append(&endpoint->exposures, &(*exposure)->link);
    }
    *key = (struct keel_loan_key){
        {[ADDRESS] = (uintptr_t)memory.iov_base + offset, [SERIAL] = endpoint->serial}};
    return true;
}

void loans_withdraw(struct keel_transport *transport, struct keel_exposure *exposure)
{
    (void)transport;
    *exposure->holder = NULL;
    keel_list_remove(&exposure->link);
    free(exposure);
}

bool loans_borrow(struct keel_transport *transport, const struct keel_loan_key *key,
                  struct keel_borrowing *borrowing)
{
    borrowing->lender = key->words[SERIAL];
    borrowing->offset = key->words[ADDRESS];
    keel_list_append(&((struct endpoint *)transport)->borrowings, &borrowing->link);
    return true;
}

void loans_advance(struct endpoint *endpoint, bool closing)
{
    KEEL_LIST_EACH(link, &endpoint->borrowings) {
        struct keel_borrowing *read = KEEL_CONTAINER_OF(link, struct keel_borrowing, link);
        if (!closing && !one_in(3))
            continue;
        const bool works = !closing && read->lender == network_serial(read->peer) && !one_in(8);
        const void *from = (const void *)read->offset; /* NOLINT(performance-no-int-to-ptr) */
        memcpy(read->to, from, works ? read->bytes : read->bytes / 2);
        world.tally.borrowed += works;
        keel_list_remove(link);
        read->on_end(read, works);
    }
    if (!closing)
        return;
    KEEL_LIST_EACH(link, &endpoint->exposures)
        loans_withdraw(&endpoint->transport, KEEL_CONTAINER_OF(link, struct keel_exposure, link));
}
