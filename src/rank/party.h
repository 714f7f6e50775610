/* Parties: groups of ranks with collectives on plain buffers, for the bindings that have no datatypes.
 *
 * Making one takes no message. The n-th party that a rank makes from a list of members is the one that each
 * other member makes as its n-th from that list. Everything here is called inside Keel, once joined. */
#ifndef KEEL_RANK_PARTY_H
#define KEEL_RANK_PARTY_H

#include "collective/collective.h"
#include "datatype/reduce.h"

struct keel_party;

/* Identifies an ordered list: start from any seed, and add each member in turn. */
uint64_t keel_party_name(uint64_t name, uint64_t member);

/* A context for the engine that follows from a name. MPI mints none with the top bit, and the low bits are
 * left to whoever needs lanes. */
static inline uint64_t keel_party_context(uint64_t name)
{
    return name << 3 | (uint64_t)1 << 63;
}

/* `members` are distinct ranks of the job, this one among them; it is copied. `seed` keeps the parties of
 * different users apart: they are counted separately. */
enum keel_status keel_party_create(const int *members, int size, uint64_t seed, struct keel_party **made,
                                   struct keel_error *why);

/* The party must be idle. */
void keel_party_destroy(struct keel_party *party);

bool keel_party_idle(const struct keel_party *party);
int keel_party_size(const struct keel_party *party);
int keel_party_index(const struct keel_party *party);             /* this rank's */
int keel_party_member(const struct keel_party *party, int index); /* its rank in the job */

/* One collective. The caller fills in the first part, and leaves all in place until it is done.
 *
 * A buffer holds one block, or one for each member in order. A buffer that this member does not use is
 * ignored. The two may not overlap, unless in place: they begin at the same address if they have the same
 * size or are reduced, and otherwise the smaller is this member's block of the larger. */
struct keel_errand {
    enum keel_collective_kind kind; /* up to KEEL_REDUCE_SCATTER */
    const void *send;
    void *recv;                      /* a broadcast has only this */
    size_t count, element_bytes;     /* of a block */
    int root;                        /* an index, for the kinds that have one */
    struct keel_reduction reduction; /* for the kinds that reduce */
    bool internal;                   /* see KEEL_INTERNAL */

    /* Called once, in keel_party_start or later inside keel_engine_progress. `failure` is NULL if all went
     * well. It may free the errand, and destroy the party if that is idle. */
    void (*on_done)(struct keel_errand *errand, const struct keel_error *failure);

    struct keel_party *party; /* set by keel_party_start */
};

/* Both go by the errand's kind. */
bool keel_errand_has_root(const struct keel_errand *errand);
bool keel_errand_reduces(const struct keel_errand *errand);

/* If this fails, nothing has been started, and the other members will wait for another try. */
enum keel_status keel_party_start(struct keel_party *party, struct keel_errand *errand,
                                  struct keel_error *why);

#endif
