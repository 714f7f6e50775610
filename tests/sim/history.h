/* What the programs did and saw, and whether an undisturbed run could have given that.
 *
 * A rank's history is as long as its process believes, so one that goes back to an image writes over what it
 * did since. What stands at the end must fit together: everything that a rank sends depends on all that it
 * has seen, so a trace of a life that was undone fits nothing. */
#ifndef KEEL_SIM_HISTORY_H
#define KEEL_SIM_HISTORY_H

#include "world.h"

enum deed_kind {
    DEED_VOID, /* cancelled, or not complete */
    DEED_SEND,
    DEED_RECEIVE,
    /* Collectives, by how what the members got follows from what they gave. */
    DEED_SUM_TO_EACH,
    DEED_SUM_SO_FAR,
    DEED_SUM_SHARED_OUT,
};

struct deed {
    enum deed_kind kind;
    int from, to, tag;
    uint64_t context;
    bool any_tag; /* in a receive's pattern */
    size_t bytes, order;
    uint64_t given, got;
};

void history_reset(void);

/* For the running rank. Deeds have their place by when they were posted. */
size_t history_reserve(void);
void history_write(size_t place, struct deed deed);

/* Once the job has completed. */
void history_check(void);

#endif
