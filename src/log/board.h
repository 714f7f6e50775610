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

/* One for each rank. Read on every send and poll, and written seldom, so it stays in every cache. */
struct keel_bell {
    /* Set by the rank before it sleeps on this word; cleared by whoever wakes it. */
    alignas(2 * KEEL_LINE_BYTES) _Atomic uint32_t asleep;
    /* enum keel_attention, written by the agent alone. */
    _Atomic uint32_t attention;
    /* Raised by a sender after it sets its bit among the rank's callers; the rank then reads them again. */
    _Atomic uint32_t calls;
    /* Whether read frames are kept and inputs journalled. The agent may clear it at any time, and sets
     * it only while the rank is stopped. */
    _Atomic uint32_t logging;
};

#endif
