/* keel.h: Keel's native interface. Active messages, and direct transfers between named buffers.
 *
 * Build with keelcc or keelcxx, and start with `keel run`. A program may use MPI beside it. A rank that is
 * killed is started again and brought up to date, callbacks included: the program needs no code for that.
 *
 * Operations  A send, a broadcast, a get or a put never waits. It is either accepted (KEEL_SUCCESS), and then
 *             its acknowledgement comes exactly once, or it is not (KEEL_AGAIN, or an error), and then
 *             nothing has happened and none comes.
 * Callbacks   Handlers and acknowledgements run only inside keel_progress, keel_wait, keel_drain and
 *             keel_finalize, one at a time. They may compute for long, start operations and call MPI. They
 *             may not call keel_wait, keel_drain or keel_finalize, and must return normally.
 * Progress    A rank serves its peers' transfers while it is in any of those four, or in an MPI call that
 *             waits or tests.
 * Threads     Any thread may call; let one at a time run the callbacks. A call that comes while another
 *             thread waits is right, but until the next checkpoint a death then costs a rollback.
 * Versions    Structures that Keel passes to callbacks may gain members at their ends, and enumerations may
 *             gain values. Nothing else here will change. */
#ifndef KEEL_H
#define KEEL_H

#include <stddef.h>
#include <stdint.h>
#include <sys/uio.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Goes up when a release adds to this header. */
#define KEEL_API_VERSION 1

/* ---- Results ---- */

/* Errors are negative. */
typedef enum keel_result {
    KEEL_SUCCESS = 0,
    KEEL_AGAIN = 1,         /* back-pressure, not an error: call keel_progress, then try again */
    KEEL_E_ARGUMENT = -1,   /* a null pointer, a rank outside the job, an unknown flag, a bad setting */
    KEEL_E_STATE = -2,      /* not now: before keel_init, in a callback, or with the object in use */
    KEEL_E_NO_MEMORY = -3,  /* memory ran out */
    KEEL_E_SYSTEM = -4,     /* the job could not be joined */
    KEEL_E_HANDLER = -5,    /* no such handler, here or at the receiver */
    KEEL_E_DESCRIPTOR = -6, /* corrupt, released, from another job, or of the wrong rank */
    KEEL_E_RANGE = -7,      /* past the end of a buffer */
    KEEL_E_READ_ONLY = -8,  /* the destination was registered with KEEL_BUFFER_READ_ONLY */
    KEEL_E_DECLINED = -9,   /* a receiver called keel_decline */
    KEEL_E_MISMATCH = -10   /* the members of a collective gave different sizes */
} keel_result;

/* A constant phrase for any result. May be called at any time. */
const char *keel_result_text(keel_result result);

/* One line on the calling thread's latest error, with its particulars. Valid until that thread's next. */
const char *keel_last_error(void);

/* ---- The job ---- */

/* Joins the job, before or after MPI_Init. Without `keel run`, the job has one rank. Calls nest, so that a
 * library can make its own. Every rank must call it. */
keel_result keel_init(void);

/* Undoes one keel_init. The last is collective: it does what keel_drain does, declines the offers that are
 * still open, and gives up all handlers, descriptors, kept deliveries and memory from keel_alloc. A rank that
 * exits without it ends the job with an error. It takes effect even if it returns an error as keel_progress
 * would. */
keel_result keel_finalize(void);

/* This rank's number, as in MPI_COMM_WORLD, and the number of ranks. Both are -1 until the process has joined
 * the job. */
int keel_rank(void);
int keel_size(void);

/* A number that the ranks of one host share, or -1 if there is no such rank. It changes if ranks are moved,
 * which can happen between any two instructions. */
int keel_host_id(int rank);

/* Ends the whole job with this exit status. `reason`, if not NULL, is shown with the rank's number. */
void keel_abort(int status, const char *reason);

/* ---- Progress ---- */

/* Moves what can be moved, and runs the callbacks that are due. Returns how many it ran, or the error of an
 * earlier operation that had no acknowledgement to report it to. In a callback it moves data and relieves
 * back-pressure, but runs nothing. */
int keel_progress(void);

/* The same, but first waits until something is due: it spins briefly, then sleeps. It also returns, perhaps
 * with 0, when an operation that got KEEL_AGAIN may be worth trying again.
 *
 *     while (!done)
 *         keel_wait();
 */
int keel_wait(void);

/* Collective: runs callbacks until every rank has called this and nothing is under way anywhere, not even
 * what callbacks have started meanwhile. Offers that wait for keel_accept do not hold it up. Returns errors
 * as keel_progress does. */
keel_result keel_drain(void);

typedef enum keel_end {
    KEEL_AT_SOURCE,     /* the memory may be changed or freed */
    KEEL_AT_DESTINATION /* the data is there */
} keel_end;

/* An acknowledgement. Valid during the callback. */
typedef struct keel_ack {
    keel_result result; /* an error means that the other side refused, and touched no memory */
    keel_end end;       /* that this rank was at */
    int peer;           /* the rank on the other side; -1 if there were many */
    void *base;         /* of a get or a put: this rank's buffer, as registered; else NULL */
    uint64_t offset;    /* of a get or a put: the range in that buffer */
    uint64_t bytes;
} keel_ack;

/* Wherever one is asked for, it may be NULL. */
typedef void keel_ack_fn(const keel_ack *ack, void *context);

/* ---- Active messages ---- */

enum {
    KEEL_MAX_HANDLERS = 1024,
    KEEL_MAX_BUFFERS = 256,   /* attached to one message */
    KEEL_SHORT_PAYLOAD = 4096 /* up to this size, a payload has been copied when the call returns */
};

/* A message at its receiver. It, the payload and buffers in Keel's memory are valid until the handler
 * returns, unless that calls keel_keep. Keel's memory is aligned as by malloc. */
typedef struct keel_delivery {
    int source; /* the rank that sent or broadcast it */
    unsigned handler;
    const void *payload;
    size_t payload_bytes;
    const struct iovec *buffers; /* in an offer, only the sizes */
    unsigned buffer_count;
} keel_delivery;

typedef void keel_handler_fn(const keel_delivery *delivery, void *context);

/* Gives a number below KEEL_MAX_HANDLERS its meaning on this rank, once. Senders and receivers both do so,
 * before they next run callbacks after keel_init if a message may be on its way.
 *
 * `on_message` gets each message when all of it is there. If `on_offer` is NULL, attached buffers arrive in
 * memory that Keel provides. Otherwise a message with buffers first goes to `on_offer`, which sees the
 * payload and the sizes, and the rank answers then or later with keel_accept or keel_decline. */
keel_result keel_set_handler(unsigned handler, keel_handler_fn *on_message, keel_handler_fn *on_offer,
                             void *context);

/* Sends a payload of any size to a handler, on any rank, this one too. The acknowledgement says that the
 * payload may be reused. Between two ranks, such messages and offers are handled in the order of sending.
 * If the receiver turns out to lack the handler, a later keel_progress here returns KEEL_E_HANDLER. */
keel_result keel_send(int rank, unsigned handler, const void *payload, size_t payload_bytes, keel_ack_fn *ack,
                      void *context);

/* The same with buffers attached, which travel as direct transfers do and need no registration. The array is
 * copied. The acknowledgement comes when the receiver has them all, or has refused them; later messages may
 * be handled before they have arrived. */
keel_result keel_send_buffers(int rank, unsigned handler, const void *payload, size_t payload_bytes,
                              const struct iovec *buffers, unsigned buffer_count, keel_ack_fn *ack,
                              void *context);

typedef enum keel_audience {
    KEEL_EVERY_RANK, /* the caller too */
    KEEL_EVERY_HOST  /* the lowest rank of each, the caller's host too */
} keel_audience;

/* Sends one message to many, down a tree that enters each host once. Only the sender calls it. The
 * acknowledgement comes when all have the data, with an error if any refused it.
 *
 * A rank passes attached buffers on from where it has received them, and its `on_message` runs once the ranks
 * below it have them too. So do not make keel_accept wait for what another rank does with the same
 * broadcast. */
keel_result keel_broadcast(keel_audience audience, unsigned handler, const void *payload,
                           size_t payload_bytes, const struct iovec *buffers, unsigned buffer_count,
                           keel_ack_fn *ack, void *context);

/* Answer an offer, once; it stays valid until then. `places` has an entry for each buffer, at least as long
 * as that, and is copied; the memory is Keel's until `on_message` is called. With NULL, Keel provides it.
 * After keel_decline, `on_message` is not called. */
keel_result keel_accept(const keel_delivery *offer, const struct iovec *places);
keel_result keel_decline(const keel_delivery *offer);

/* In `on_message`: keeps the delivery and its memory valid until keel_discard. */
keel_result keel_keep(const keel_delivery *delivery);
keel_result keel_discard(const keel_delivery *delivery);

/* ---- Direct transfers ---- */

/* The name of a registered buffer: plain bytes, which may be copied and sent in any message, MPI's too. It
 * holds no address, and stays valid when its owner is restarted or moved. All zeros is never valid. */
typedef struct keel_descriptor {
    uint64_t opaque[4];
} keel_descriptor;

/* Flags for keel_register. With neither of the first two, Keel registers the memory with the network when
 * that is first of use, and until the buffer is deregistered. */
enum {
    /* Registered already: it lies in memory from keel_alloc, or within another registered buffer. */
    KEEL_BUFFER_REGISTERED = 1,
    /* Never to be registered with the network. Between hosts, the source then sends the bytes itself. */
    KEEL_BUFFER_UNREGISTERED = 2,
    /* Good for one transfer, whose completion deregisters it, whichever side has started it. */
    KEEL_BUFFER_ONCE = 4,
    /* Never a destination. */
    KEEL_BUFFER_READ_ONLY = 8
};

/* Names a buffer. `ack` is called for each get or put of which it is the remote side: as KEEL_AT_SOURCE when
 * a get has finished reading, and as KEEL_AT_DESTINATION when a put has arrived. Refused ones are not
 * reported. */
keel_result keel_register(void *base, uint64_t bytes, unsigned flags, keel_ack_fn *ack, void *context,
                          keel_descriptor *descriptor);

/* By the owner. From the first call on, new transfers are refused. The result is KEEL_AGAIN until those under
 * way have been acknowledged; it may be called from the last acknowledgement. */
keel_result keel_deregister(const keel_descriptor *descriptor);

/* The owner and the size of a buffer. Either pointer may be NULL. It does not ask if the buffer still exists.
 */
keel_result keel_describe(const keel_descriptor *descriptor, int *rank, uint64_t *bytes);

/* Copy a range of one buffer into another. The caller owns `to` in a get and `from` in a put; the other may
 * be any rank's, the caller's too. `ack` is the caller's acknowledgement, and the other side's is the one
 * given to keel_register. That of a put also means that the data has arrived.
 *
 * Transfers are not ordered. While one lasts, nothing may write its source range or use its destination
 * range. A descriptor that its owner has released is an error in the acknowledgement; any other fault in the
 * arguments is returned at once. */
keel_result keel_get(const keel_descriptor *to, uint64_t to_offset, const keel_descriptor *from,
                     uint64_t from_offset, uint64_t bytes, keel_ack_fn *ack, void *context);
keel_result keel_put(const keel_descriptor *to, uint64_t to_offset, const keel_descriptor *from,
                     uint64_t from_offset, uint64_t bytes, keel_ack_fn *ack, void *context);

/* Memory from a pool that stays registered, on huge pages where the system has them, aligned to 64 bytes and
 * not cleared. NULL on failure. keel_free takes NULL. It refuses what keel_alloc has not given, and memory in
 * which a buffer is still registered. */
void *keel_alloc(size_t bytes);
keel_result keel_free(void *memory);

/* ---- Counters ---- */

/* Transfers and their bytes are counted at the destination, by the path that they took. Each attached buffer
 * is a transfer. */
typedef enum keel_counter {
    KEEL_COPY_TRANSFERS, /* within the rank */
    KEEL_COPY_BYTES,
    KEEL_FRAME_TRANSFERS, /* through the source's log: shared memory, or the network's messages */
    KEEL_FRAME_BYTES,
    KEEL_CMA_TRANSFERS, /* by cross-memory attach */
    KEEL_CMA_BYTES,
    KEEL_RDMA_TRANSFERS,
    KEEL_RDMA_BYTES,
    KEEL_REMOTE_TRANSFERS, /* those of the above that came from another host */
    KEEL_REMOTE_BYTES,
    KEEL_TURNED_TRANSFERS, /* those that the source sent itself because a side was not to be registered */
    KEEL_NETWORK_REGISTRATIONS,
    KEEL_BACK_PRESSURE /* how often an operation got KEEL_AGAIN */
} keel_counter;

/* This rank's count since keel_init; 0 for a counter that this version lacks. What a restarted rank repeats
 * is counted as frames. */
uint64_t keel_count(keel_counter counter);

/* ---- Groups and collectives ---- */

/* An ordered set of ranks, as one of them knows it. A member's index is its place in that order. The value
 * means nothing on another rank, and 0 is never valid. */
typedef uint64_t keel_group;

/* All ranks, in their order. */
#define KEEL_GROUP_ALL ((keel_group)1)

/* Every member calls this, with the same distinct ranks in the same order, and nobody else does. It sends
 * nothing and does not wait. The n-th group that one member makes from a list is the n-th of the others. */
keel_result keel_group_create(const int *ranks, int size, keel_group *group);

/* On this rank alone. Collectives under way still complete. keel_finalize frees all groups. */
keel_result keel_group_free(keel_group group);

/* The number of members, the caller's index, and the rank that has an index; or an error. */
int keel_group_size(keel_group group);
int keel_group_index(keel_group group);
int keel_group_member(keel_group group, int index);

/* Collectives are operations: they never wait, and never return KEEL_AGAIN. Any number may be under way. All
 * members start those of a group in the same order, with the same size, root, type and operation.
 *
 * The acknowledgement says that the caller's part is over: it has its result, and may use its buffers again.
 * It comes as KEEL_AT_DESTINATION, with no peer and no range. If it is KEEL_E_MISMATCH, the members' sizes
 * differed and `to` may hold anything. A member that got no data of a wrong size may see no error.
 *
 * `bytes` or `count` is the size of one block, and may be 0. `root` is an index. A buffer for all members has
 * their blocks one after another. One that the caller has no use for is ignored, and may be NULL. `from` and
 * `to` may overlap only as "in place" says. Each member chooses that for itself, except in an alltoall. */

/* Is acknowledged once all members have started it. */
keel_result keel_group_barrier(keel_group group, keel_ack_fn *ack, void *context);

/* From the root's buffer to those of the others. */
keel_result keel_group_broadcast(keel_group group, void *buffer, size_t bytes, int root, keel_ack_fn *ack,
                                 void *context);

/* A block from each member, to the root or to all. In place, `from` is the caller's block of `to`. */
keel_result keel_group_gather(keel_group group, const void *from, void *to, size_t bytes, int root,
                              keel_ack_fn *ack, void *context);
keel_result keel_group_allgather(keel_group group, const void *from, void *to, size_t bytes, keel_ack_fn *ack,
                                 void *context);

/* The root's i-th block to member i. In place, `to` is the root's block of `from`. */
keel_result keel_group_scatter(keel_group group, const void *from, void *to, size_t bytes, int root,
                               keel_ack_fn *ack, void *context);

/* Block j of member i becomes block i of member j. In place, `to` is `from` on all members. */
keel_result keel_group_alltoall(keel_group group, const void *from, void *to, size_t bytes, keel_ack_fn *ack,
                                void *context);

typedef enum keel_value_type {
    KEEL_TYPE_INT8,
    KEEL_TYPE_UINT8,
    KEEL_TYPE_INT16,
    KEEL_TYPE_UINT16,
    KEEL_TYPE_INT32,
    KEEL_TYPE_UINT32,
    KEEL_TYPE_INT64,
    KEEL_TYPE_UINT64,
    KEEL_TYPE_FLOAT,
    KEEL_TYPE_DOUBLE,
    KEEL_TYPE_FLOAT_COMPLEX,
    KEEL_TYPE_DOUBLE_COMPLEX
} keel_value_type;

typedef enum keel_reduce_op {
    KEEL_OP_MIN, /* these two not for complex numbers */
    KEEL_OP_MAX,
    KEEL_OP_SUM, /* integers wrap */
    KEEL_OP_PRODUCT,
    KEEL_OP_BIT_AND, /* these three for integers only */
    KEEL_OP_BIT_OR,
    KEEL_OP_BIT_XOR
} keel_reduce_op;

/* Combine the members' values element by element, for the root or for all. The order depends only on the
 * sizes of the group and of the block, so a result repeats to the bit. An operation that the type does not
 * have is KEEL_E_ARGUMENT. In place, `to` is `from`. */
keel_result keel_group_reduce(keel_group group, const void *from, void *to, size_t count,
                              keel_value_type type, keel_reduce_op op, int root, keel_ack_fn *ack,
                              void *context);
keel_result keel_group_allreduce(keel_group group, const void *from, void *to, size_t count,
                                 keel_value_type type, keel_reduce_op op, keel_ack_fn *ack, void *context);

/* The same on a block for each member, of which member i gets the i-th. In place, `to` is `from`. */
keel_result keel_group_reduce_scatter(keel_group group, const void *from, void *to, size_t count,
                                      keel_value_type type, keel_reduce_op op, keel_ack_fn *ack,
                                      void *context);

#ifdef __cplusplus
}
#endif

#endif
