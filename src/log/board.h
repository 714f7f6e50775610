/* The board: the few shared words by which a host's ranks and their agent get each other's attention. */
#ifndef KEEL_LOG_BOARD_H
#define KEEL_LOG_BOARD_H

#include <stdalign.h>
#include <stdatomic.h>
#include <stdint.h>

#include "base/bits.h"

enum keel_attention {
    KEEL_ATTENTION_STOP = 1, /* stop for a checkpoint */
    KEEL_ATTENTION_EXIT = 2, /* all ranks have parked: exit */
};

enum keel_sleep {
    KEEL_AWAKE,
    KEEL_ASLEEP_ON_BELL,
    KEEL_ASLEEP_ON_SOCKET, /* since it waits for the network too */
};

/* One for each rank. Read on every send and poll, and written seldom, so it stays in every cache. */
struct keel_bell {
    /* enum keel_sleep: set by the rank before it sleeps, and cleared by whoever wakes it. */
    alignas(2 * KEEL_LINE_BYTES) _Atomic uint32_t asleep;
    /* enum keel_attention, written by the agent alone. */
    _Atomic uint32_t attention;
    /* Raised by a sender after it sets its bit among the rank's callers; the rank then reads them again. */
    _Atomic uint32_t calls;
    /* Whether read frames are kept and inputs journalled. The agent may clear it at any time, and sets
     * it only while the rank is stopped. */
    _Atomic uint32_t logging;
    /* The number of the rank's host, and whether that is another than this. Set before any rank starts. */
    int32_t host;
    uint32_t far;
    /* Raised by the agent after it has written a struct keel_whereabouts. */
    _Atomic uint32_t moves;
    /* Of a far rank: it has closed all its interfaces, and so needs no more frames. The agent writes it. */
    _Atomic uint32_t finished;
    /* The fields of struct keel_hearing. The rank writes them twice a second, and the agent passes them on.
     */
    _Atomic uint32_t listened_ms;
    _Atomic int32_t silent_peer;
};

/* What a rank knows of its paths to other hosts. */
struct keel_hearing {
    uint32_t listened_ms; /* the time in which it has taken all that came; it wraps round */
    int32_t silent_peer;  /* one more than a rank that owes it an answer, on a host that is silent; or 0 */
};

enum { KEEL_ADDRESS_MAX_BYTES = 2032 };

/* Where the latest incarnation of a far rank listens. The agent writes it. */
struct keel_whereabouts {
    /* 0 until there is an address, and odd while that is being written; a reader loads it before and after.
     */
    _Atomic uint64_t version;
    uint64_t bytes;
    char address[KEEL_ADDRESS_MAX_BYTES];
};

#endif
