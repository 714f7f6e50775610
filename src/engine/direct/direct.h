/* The protocol behind keel.h: active messages, direct transfers and broadcast, as messages of one engine.
 *
 * Like the engine it keeps no global state and never blocks. It calls none of the program's callbacks either:
 * it queues them, and its owner takes them with keel_direct_next. Functions that have a twin in keel.h mean
 * the same, and leave the particulars of an error in `why`. docs/direct.md explains the protocol. */
#ifndef KEEL_ENGINE_DIRECT_DIRECT_H
#define KEEL_ENGINE_DIRECT_DIRECT_H

#include "base/error.h"
#include "engine/engine.h"
#include "keel.h"

/* Contexts from this one on, below any that MPI makes. */
enum keel_direct_context {
    KEEL_CONTEXT_LETTERS = 64,
    KEEL_CONTEXT_TAILS,
    KEEL_CONTEXT_DATA,
    KEEL_CONTEXT_DRAIN, /* for the owner's collectives */
};

enum keel_direct_path { KEEL_DIRECT_AUTO, KEEL_DIRECT_FRAMES, KEEL_DIRECT_CMA, KEEL_DIRECT_RDMA };

/* What lets a process on the same host read this one, and no other that comes to have its id. */
struct keel_signature {
    uint64_t words[3];
};

enum keel_attach_outcome {
    KEEL_ATTACH_READ,
    KEEL_ATTACH_FAILED,    /* this time; the destination may hold anything */
    KEEL_ATTACH_FORBIDDEN, /* for good, with this peer */
};

/* The machine, or a simulation of it. RDMA is reached through the engine's transport. */
struct keel_direct_ops {
    /* Cross-memory attach; all three are NULL if there is none. A signature must fail from the moment that
     * its process dies or stops for a checkpoint. */
    struct keel_signature (*sign)(void *context);
    enum keel_attach_outcome (*read)(void *context, const struct keel_signature *owner, uint64_t address,
                                     void *to, size_t bytes);
    uint64_t (*now_ns)(void *context);
    /* Asks for huge pages. May be NULL. */
    void (*make_huge)(void *context, void *start, size_t bytes);
};

struct keel_direct_config {
    struct keel_engine *engine;
    int ranks;     /* that take part: the engine's first ones */
    uint64_t seed; /* of the descriptors' keys; the same in a replay */
    enum keel_direct_path path;
    /* When a peer reads this rank's memory under cover, the bytes are logged too: by default at once, beside
     * the read, and with this only after it. */
    bool defers_log_copy;
    struct keel_direct_ops ops;
    void *context;
};

struct keel_direct;

/* NULL if there is no memory. */
struct keel_direct *keel_direct_create(const struct keel_direct_config *config);
/* If anything is under way, the engine's transport must have been closed, and only keel_engine_fini may
 * follow. */
void keel_direct_destroy(struct keel_direct *direct);

/* The particulars of the latest error. */
const char *keel_direct_why(const struct keel_direct *direct);

struct keel_hook {
    keel_ack_fn *ack; /* may be NULL */
    void *context;
};

/* ---- Callbacks ---- */

/* Either an acknowledgement, or a delivery for a handler. */
struct keel_callback {
    keel_ack ack;
    keel_ack_fn *on_ack; /* NULL, with no `delivery`, if `ack` is an error that nobody has asked about */
    const keel_delivery *delivery;
    keel_handler_fn *handler;
    void *context;
};

/* Whether a callback may be due, or back-pressure has eased. It takes `void *` so as to be a wait's
 * condition, and is false again once keel_direct_next has returned false. */
bool keel_direct_due(void *direct);

/* Takes the next callback. The owner runs it, and then passes its `delivery`, if any, to keel_direct_ran. */
bool keel_direct_next(struct keel_direct *direct, struct keel_callback *callback);
void keel_direct_ran(struct keel_direct *direct, const keel_delivery *delivery);

/* Queues an acknowledgement of the owner's own. Also from an engine's callback. */
void keel_direct_acknowledge(struct keel_direct *direct, struct keel_hook hook, keel_ack ack);

/* Nothing is under way anywhere if these, taken with no callback due and summed over the ranks, come out the
 * same twice running, with `begun` equal to `ended`. */
struct keel_activity {
    uint64_t begun, ended;
    uint64_t open_offers;
};

struct keel_activity keel_direct_activity(const struct keel_direct *direct);
/* Count an operation of the owner's own as begun, and as ended. */
void keel_direct_expect(struct keel_direct *direct);
void keel_direct_fulfil(struct keel_direct *direct);
/* Whether any such operation is under way. */
bool keel_direct_expects(const struct keel_direct *direct);

uint64_t keel_direct_count(const struct keel_direct *direct, keel_counter counter);

/* ---- Messages ---- */

/* `source` is ignored. */
keel_result keel_direct_send(struct keel_direct *direct, int rank, const keel_delivery *message,
                             struct keel_hook hook);
keel_result keel_direct_broadcast(struct keel_direct *direct, keel_audience audience,
                                  const keel_delivery *message, struct keel_hook hook);

keel_result keel_direct_set_handler(struct keel_direct *direct, unsigned handler, keel_handler_fn *on_message,
                                    keel_handler_fn *on_offer, void *context);
keel_result keel_direct_accept(struct keel_direct *direct, const keel_delivery *offer,
                               const struct iovec *places);
keel_result keel_direct_decline(struct keel_direct *direct, const keel_delivery *offer);
void keel_direct_decline_all(struct keel_direct *direct);
keel_result keel_direct_keep(struct keel_direct *direct, const keel_delivery *delivery);
keel_result keel_direct_discard(struct keel_direct *direct, const keel_delivery *delivery);

/* ---- Buffers and transfers ---- */

keel_result keel_direct_register(struct keel_direct *direct, struct iovec memory, unsigned flags,
                                 struct keel_hook hook, keel_descriptor *descriptor);
keel_result keel_direct_deregister(struct keel_direct *direct, const keel_descriptor *descriptor);
keel_result keel_direct_describe(struct keel_direct *direct, const keel_descriptor *descriptor, int *rank,
                                 uint64_t *bytes);

struct keel_direct_copy {
    const keel_descriptor *to, *from;
    uint64_t to_offset, from_offset, bytes;
    struct keel_hook hook;
};

keel_result keel_direct_get(struct keel_direct *direct, const struct keel_direct_copy *copy);
keel_result keel_direct_put(struct keel_direct *direct, const struct keel_direct_copy *copy);

keel_result keel_direct_alloc(struct keel_direct *direct, size_t bytes, void **memory);
keel_result keel_direct_free(struct keel_direct *direct, void *memory);

#endif
