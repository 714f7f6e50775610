/* The protocol's state, and what its files call in each other. */
#ifndef KEEL_ENGINE_DIRECT_STATE_H
#define KEEL_ENGINE_DIRECT_STATE_H

#include "engine/direct/letter.h"
#include "engine/state.h"

#pragma GCC visibility push(hidden)

/* Things that peers name by number. Numbers count from 1, and are the same in a replay. */
struct keel_roll {
    struct keel_roll_entry {
        void *item;
        uint32_t next_free;
    } * entries;
    uint32_t count, free;
};

/* Memory that is registered with the network as one piece, once that is of use. */
struct keel_pin {
    char *base;
    size_t bytes;
    unsigned holds;
    bool forbidden;
    struct keel_exposure *exposure; /* the transport's, which clears it when it closes */
};

/* A registered buffer. */
struct keel_named {
    char *base;
    uint64_t bytes, key;
    uint32_t slot;
    unsigned flags;
    struct keel_hook hook;
    struct keel_pin *pin;
    unsigned uses; /* transfers whose acknowledgement has not been taken */
    bool closed;   /* to new transfers */
    bool pooled;   /* it starts in a block of the pool */
    bool spent;    /* it goes with its last use */
};

/* One side of a get or a put: what to tell whom when it ends. */
struct keel_use {
    struct keel_named *buffer; /* NULL for a message */
    struct keel_hook hook;
    keel_ack ack;
};

/* Back-pressure: a bound on what is open. */
struct keel_window {
    unsigned open;
    bool pressed; /* an operation has got KEEL_AGAIN */
};

/* A message or a put, until its memory may be reused. */
struct keel_outgoing {
    struct keel_use use;
    struct keel_arrival *relay; /* that it passes on, in place of `use`; or NULL */
    struct keel_window *window;
    uint32_t ticket;
    unsigned awaited; /* answers and tails */
    unsigned part_count;
    struct iovec parts[];
};

/* A transfer at its destination. */
struct keel_pull {
    /* Set by whoever starts it. `on_end` may run before keel_pull_start returns, and frees nothing. */
    void (*on_end)(struct keel_direct *direct, struct keel_pull *pull, keel_result result);
    int peer;
    void *to;
    struct keel_extent from;
    struct keel_use use;          /* of a get or a put */
    uint32_t put_ticket;          /* of a put */
    struct keel_arrival *arrival; /* of an attached buffer */

    struct keel_direct *direct;
    uint32_t ticket;
    uint32_t loan_ticket;
    enum keel_want want;
    bool attached;       /* with KEEL_WANT_BOTH: the bytes are there, and the frames are being dropped */
    uint64_t started_ns; /* 0 unless it is being timed */
    uint64_t fetched;    /* the transport's count at the start */
    struct keel_request receive;
    struct keel_borrowing borrowing;
};

/* What is known of each way's cost within a host, for one range of sizes. */
struct keel_gauge {
    uint64_t choices;
    uint64_t ns_per_mib[2]; /* by frames, by attach; 0 until measured */
};

enum { KEEL_GAUGES = 12, KEEL_POOL_CLASSES = 16, KEEL_COUNTERS = KEEL_BACK_PRESSURE + 1 };

struct keel_partner {
    /* Offers may wait for the partner's program, and must not shut out the message that it waits for. */
    struct keel_window traffic, offers;
    bool unattachable;
    struct keel_link arrivals; /* the first waits for its tails, and the others for the first */
};

/* A queued callback. */
struct keel_due {
    struct keel_use use;
    struct keel_arrival *arrival; /* in place of `use`, or NULL */
};

struct keel_direct {
    struct keel_direct_config config;
    struct keel_engine *engine;
    int rank;
    struct keel_partner *partners;
    struct keel_link memory; /* all that keel_direct_take has given */

    struct keel_due *due; /* a ring */
    size_t due_first, due_count, due_room;
    bool eased;

    struct keel_roll buffers, outgoings, pulls, serves;
    uint64_t keys;

    struct keel_handler {
        keel_handler_fn *on_message, *on_offer;
        void *context;
    } handlers[KEEL_MAX_HANDLERS];
    struct keel_link offers, in_hand, spare_arrivals;
    size_t spare_arrival_count;
    void *entrusted; /* a search tree of the offers and the kept deliveries */

    void *chunks; /* a search tree */
    struct keel_link roomy_chunks[KEEL_POOL_CLASSES];
    size_t idle_pool_bytes;

    struct keel_gauge gauges[KEEL_GAUGES];
    bool was_covered;
    uint64_t counts[KEEL_COUNTERS];
    struct keel_activity activity;
    size_t expected;
    char why[KEEL_ERROR_TEXT_BYTES];

    struct keel_request inbox;
    alignas(KEEL_LINE_BYTES) char letter[KEEL_LETTER_MOST_BYTES];
};

/* direct.c */
keel_result keel_direct_fail(struct keel_direct *direct, keel_result result, const char *format, ...)
    __attribute__((format(printf, 3, 4), cold));
/* Memory that goes with the protocol at the latest. The first fails quietly. The second is for where nobody
 * could be told: it stops the engine, and the caller just gives up. */
void *keel_direct_take(struct keel_direct *direct, size_t bytes);
void *keel_direct_need(struct keel_direct *direct, size_t bytes);
void keel_direct_give_back(void *memory);
/* Returns 0 as keel_direct_need returns NULL. */
uint32_t keel_roll_add(struct keel_direct *direct, struct keel_roll *roll, void *item);
void keel_roll_remove(struct keel_roll *roll, uint32_t number);
void keel_direct_queue(struct keel_direct *direct, const struct keel_due *due);
void keel_use_end(struct keel_direct *direct, struct keel_use use, keel_result result);
bool keel_window_has_room(struct keel_direct *direct, struct keel_window *window);
void keel_window_leave(struct keel_direct *direct, struct keel_window *window);

/* sound.c. Whether a letter or a route from a peer can be acted on. */
bool keel_letter_is_sound(int tag, const void *letter, size_t bytes, int ranks);
bool keel_route_is_sound(const int32_t *route, size_t count, int ranks);

/* letter.c */
void keel_inbox_open(struct keel_direct *direct);
/* The letter is copied. */
void keel_letter_send(struct keel_direct *direct, int rank, int tag, const void *letter, size_t bytes);
void keel_letter_answer(struct keel_direct *direct, int rank, enum keel_letter_kind kind, uint32_t ticket,
                        keel_result result);
/* With no `owner`, a tail is copied. Otherwise it is borrowed, and the owner awaits it. */
void keel_tail_send(struct keel_direct *direct, int rank, const void *tail, size_t bytes,
                    struct keel_outgoing *owner);

/* buffer.c. These leave a use of the buffer open, with the registered hook. */
keel_result keel_buffer_open(struct keel_direct *direct, struct keel_extent extent, keel_end role, int peer,
                             struct keel_use *use);
void keel_buffer_leave(struct keel_direct *direct, struct keel_named *buffer, keel_result result);
/* Checks a range of any rank's buffer as far as its descriptor tells. */
keel_result keel_descriptor_read(struct keel_direct *direct, const keel_descriptor *descriptor, keel_end role,
                                 int *rank, struct keel_extent *extent);
struct keel_pin *keel_pin_create(struct keel_direct *direct, void *base, size_t bytes);
/* One that covers the range, or NULL. */
struct keel_pin *keel_pin_find(struct keel_direct *direct, const void *base, size_t bytes);
void keel_pin_drop(struct keel_direct *direct, struct keel_pin *pin);

/* pool.c. NULL if there is no memory. */
void *keel_pool_take(struct keel_direct *direct, size_t bytes);
/* False, and the block stays taken, if a buffer is still registered in it. */
bool keel_pool_give_back(struct keel_direct *direct, void *block);
struct keel_pin *keel_pool_pin(struct keel_direct *direct, const void *base, size_t bytes);
/* Counts the registered buffers in a block, which cannot be freed while it has any. Returns whether
 * there is such a block. */
bool keel_pool_note_buffer(struct keel_direct *direct, const void *base, int change);
void keel_pool_clear(struct keel_direct *direct);

/* message.c */
struct keel_outgoing *keel_outgoing_create(struct keel_direct *direct, struct keel_window *window,
                                           const struct iovec *parts, unsigned part_count);
/* One of the things that it awaits has come. It starts with one, which is its creator's. */
void keel_outgoing_step(struct keel_direct *direct, struct keel_outgoing *outgoing, keel_result result);
/* Sends the message to the first rank of each branch of the route, with the rest of that branch. */
void keel_outgoing_spread(struct keel_direct *direct, struct keel_outgoing *outgoing,
                          const keel_delivery *message, const int32_t *route, size_t route_count);

/* arrival.c */
void keel_arrival_take_short(struct keel_direct *direct, int rank, unsigned handler, const void *payload,
                             size_t bytes);
void keel_arrival_take(struct keel_direct *direct, int rank, const struct keel_letter_message *letter);
void keel_arrival_relayed(struct keel_direct *direct, struct keel_arrival *arrival, keel_result result);
/* For one that was due: whether it has a callback for the program. */
bool keel_arrival_present(struct keel_direct *direct, struct keel_arrival *arrival,
                          struct keel_callback *callback);
void keel_arrivals_clear(struct keel_direct *direct);

/* transfer.c */
void keel_put_take(struct keel_direct *direct, int rank, const struct keel_letter_put *letter);

/* pull.c. The pull is copied. */
void keel_pull_start(struct keel_direct *direct, const struct keel_pull *wanted);
void keel_pull_take_loan(struct keel_pull *pull, const struct keel_letter_loan *loan);
void keel_pull_refused(struct keel_pull *pull, keel_result result);
void keel_pull_landed(struct keel_pull *pull, keel_result result);

/* serve.c */
void keel_serve_take(struct keel_direct *direct, int rank, const struct keel_letter_pull *letter);
void keel_serve_returned(void *serve, keel_result result);
/* A whole transfer within the rank. */
keel_result keel_serve_copy(struct keel_direct *direct, struct keel_extent from, void *to);

/* path.c */
enum keel_want keel_path_choose(struct keel_direct *direct, struct keel_pull *pull);
/* `counter` is one of the four of transfers. */
void keel_path_count(struct keel_direct *direct, const struct keel_pull *pull, keel_counter counter);
uint64_t keel_path_sum(const void *bytes, size_t size);

static inline void *keel_roll_find(const struct keel_roll *roll, uint32_t number)
{
    return number - 1 < roll->count ? roll->entries[number - 1].item : NULL;
}

/* Whether this rank may yet be replayed from before now. If not, what it does need not be repeatable. */
static inline bool keel_direct_covered(const struct keel_direct *direct)
{
    return direct->engine->journal.replaying || keel_log_logging(&direct->engine->log);
}

/* The transport, if the rank is on another host and the transport can read a program's memory. */
static inline struct keel_transport *keel_direct_lender(const struct keel_direct *direct, int rank)
{
    const struct keel_wire *wire = &direct->engine->wire;
    return direct->engine->peers[rank].far && wire->online && wire->transport->ops->lend ? wire->transport
                                                                                         : NULL;
}

static inline char *keel_use_memory(const struct keel_use *use)
{
    return use->ack.base ? (char *)use->ack.base + use->ack.offset : NULL;
}

#pragma GCC visibility pop

#endif
