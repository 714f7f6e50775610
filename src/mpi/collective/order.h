/* An order: a collective call's checked arguments, on their way to becoming a plan.
 *
 * Each collective has one function that fills in an order. Its blocking, non-blocking and persistent
 * calls differ only in the form that they pass to it. */
#ifndef KEEL_MPI_COLLECTIVE_ORDER_H
#define KEEL_MPI_COLLECTIVE_ORDER_H

#include "mpi/comm/comm.h"
#include "mpi/datatype/op.h"
#include "mpi/numbers.h"

struct keel_form {
    const char *name;
    enum { KEEL_FORM_BLOCKING, KEEL_FORM_IMMEDIATE, KEEL_FORM_PERSISTENT } kind;
    MPI_Info info;
    MPI_Request *request;
};

#define KEEL_BLOCKING(name) (&(struct keel_form){name, KEEL_FORM_BLOCKING, MPI_INFO_NULL, NULL})
#define KEEL_IMMEDIATE(name, request) (&(struct keel_form){name, KEEL_FORM_IMMEDIATE, MPI_INFO_NULL, request})
#define KEEL_PERSISTENT(name, info, request) (&(struct keel_form){name, KEEL_FORM_PERSISTENT, info, request})

enum keel_side { KEEL_SEND_SIDE, KEEL_RECV_SIDE, KEEL_SIDES };

enum { KEEL_SHORT_TABLE = 32 };

/* The blocks of an irregular buffer. */
struct keel_table {
    int count;
    struct keel_data *blocks; /* `nearby`, or allocated if there are more than fit there */
    struct keel_data nearby[KEEL_SHORT_TABLE];
};

struct keel_order {
    struct keel_call call;
    const struct keel_form *form;
    struct keel_collective collective;
    struct keel_reducer reducer; /* set if the collective has a combiner */
    struct keel_table tables[KEEL_SIDES];
};

/* Begins the call, and says whether `comm` is good. */
static inline bool keel_order_begin(struct keel_order *order, const struct keel_form *form, MPI_Comm comm,
                                    enum keel_collective_kind kind)
{
    /* keel_call_on_comm, in place: copying the frame would wait for the stores that made it. */
    keel_call_enter(form->name);
    order->call = (struct keel_call){.name = form->name, .entered = true};
    order->call.comm = keel_arg_comm(&order->call, comm, "comm");
    order->call.subject = (struct keel_subject *)order->call.comm;
    order->form = form;
    /* Copied from a constant: for an initialiser the compiler clears it with a slow string instruction. */
    extern const struct keel_collective keel_blank_collective;
    order->collective = keel_blank_collective;
    order->collective.kind = (uint16_t)kind;
    order->tables[KEEL_SEND_SIDE].count = order->tables[KEEL_RECV_SIDE].count = 0;
    return keel_call_ok(&order->call);
}

/* Unless the call has failed, runs the collective or makes its request. Ends the call. */
int keel_order_end(struct keel_order *order);

void keel_order_fail_for_memory(struct keel_call *call);

/* Fails the call if the plan's last run met a message of the wrong size. */
void keel_order_check_sizes(struct keel_call *call, const struct keel_plan *plan);

/* A buffer's arguments as the program gave them. */
struct keel_buffer {
    enum {
        KEEL_BUFFER_EVEN,   /* blocks of `count` elements, one after another */
        KEEL_BUFFER_VARIED, /* blocks with counts, and displacements in elements */
        KEEL_BUFFER_TYPED,  /* blocks with counts and types, and displacements in bytes */
    } shape;
    const void *address;
    MPI_Count count;
    MPI_Datatype type;
    struct keel_numbers counts, displacements;
    const MPI_Datatype *types;
};

#define KEEL_EVEN(buffer, count, type) \
    (&(struct keel_buffer){KEEL_BUFFER_EVEN, buffer, count, type, {NULL, false}, {NULL, false}, NULL})
#define KEEL_VARIED(buffer, counts, displacements, type) \
    (&(struct keel_buffer){KEEL_BUFFER_VARIED, buffer, 0, type, counts, displacements, NULL})
#define KEEL_TYPED(buffer, counts, displacements, types) \
    (&(struct keel_buffer){KEEL_BUFFER_TYPED, buffer, 0, MPI_DATATYPE_NULL, counts, displacements, types})

/* Check a buffer and make it that side of the collective: as one block, or as `count` of them. */
void keel_order_block(struct keel_order *order, enum keel_side side, const struct keel_buffer *buffer);
void keel_order_blocks(struct keel_order *order, enum keel_side side, const struct keel_buffer *buffer,
                       int count);

/* Gives that side a table of `count` blocks, for the caller to fill. NULL if the call has failed. */
struct keel_data *keel_order_table(struct keel_order *order, enum keel_side side, int count);

/* Whether `address` is MPI_IN_PLACE where that is allowed, which the collective is then told. */
static inline bool keel_order_in_place(struct keel_order *order, const void *address)
{
    if (address != MPI_IN_PLACE || order->call.comm->remote)
        return false;
    order->collective.flags |= KEEL_IN_PLACE;
    return true;
}

/* Fails the call if this rank would send from the very memory that it receives its own data in. */
static inline void keel_order_check_apart(struct keel_order *order, struct keel_data send,
                                          struct keel_data recv)
{
    if (KEEL_UNLIKELY(send.base == recv.base) && send.layout == recv.layout && send.bytes && recv.bytes &&
        !order->call.comm->remote)
        keel_call_fail(&order->call, MPI_ERR_BUFFER,
                       "sendbuf and recvbuf are the same memory; use MPI_IN_PLACE");
}

/* What a rank does in a rooted collective. The root of an intracommunicator does both; in an
 * intercommunicator, those beside the root do neither, and so does any rank once the call has failed. */
struct keel_role {
    bool is_root;
    bool is_served; /* it has data for the root, or gets data from it */
};

struct keel_role keel_order_root(struct keel_order *order, int root);

#endif
