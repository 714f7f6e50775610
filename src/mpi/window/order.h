/* One-sided communication on the wire. An origin sends orders, and the target's engine carries out each
 * origin's orders one after the other, from callbacks. They are ordinary messages, so they replay like any.
 */
#ifndef KEEL_MPI_WINDOW_ORDER_H
#define KEEL_MPI_WINDOW_ORDER_H

#include <stdbool.h>
#include <stdint.h>

/* Attachments and replies carry no name: between two ranks, each sort goes in the order of its orders. */
enum keel_window_tag { KEEL_TAG_ORDER, KEEL_TAG_ATTACHMENT, KEEL_TAG_REPLY };

enum keel_order_kind {
    KEEL_ORDER_PUT,
    KEEL_ORDER_ACCUMULATE,
    KEEL_ORDER_GET,   /* replied to with the data, as are the next two */
    KEEL_ORDER_FETCH, /* and accumulate */
    KEEL_ORDER_SWAP,  /* the operand is the new value, then the one to compare with */

    /* These are replied to, if `confirm` is set, with a byte: whether an order since the last such reply fell
     * outside the window. */
    KEEL_ORDER_LOCK_SHARED, /* later orders wait until the lock is granted */
    KEEL_ORDER_LOCK_EXCLUSIVE,
    KEEL_ORDER_UNLOCK,
    KEEL_ORDER_FLUSH,
    KEEL_ORDER_POSTED,    /* the sender has exposed its window to the receiver */
    KEEL_ORDER_COMPLETED, /* the sender's access has ended */
};

/* The target's layout, if it has one, and the operand follow in the same message if both fit, and are
 * otherwise attachments. */
struct keel_window_order {
    uint8_t kind;
    uint8_t operation, element; /* of an accumulation: datatype/reduce.h */
    bool confirm;
    uint32_t zero;
    int64_t place;  /* in bytes from the window's base */
    uint64_t bytes; /* packed, at the target */
    uint64_t layout_bytes, operand_bytes;
};

enum { KEEL_ORDER_INLINE_BYTES = 1024 };

struct keel_order_message {
    struct keel_window_order order;
    char extra[KEEL_ORDER_INLINE_BYTES];
};

static inline bool keel_order_is_whole(const struct keel_window_order *order)
{
    return order->layout_bytes + order->operand_bytes <= KEEL_ORDER_INLINE_BYTES;
}

#endif
