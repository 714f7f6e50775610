/* What the parts of the watch for stalls share. */
#ifndef KEEL_RANK_STALL_INTERNAL_H
#define KEEL_RANK_STALL_INTERNAL_H

#include "base/list.h"
#include "rank/process.h"
#include "rank/stall.h"

#pragma GCC visibility push(hidden)

/* A thread that sleeps in a wait with no timeout. */
struct keel_sleeper {
    struct keel_link link;
    bool listed;
    int tid;
    unsigned look;        /* the last since which it has tested its condition */
    const char *call;     /* or NULL */
    keel_ready_fn *ready; /* NULL if `argument` is a request */
    void *argument;
};

extern const struct keel_witness *keel_witness; /* or NULL */

/* threads.c: whether no thread but the sleepers can ever call Keel again. */
bool keel_threads_are_still(struct keel_link *sleepers, bool has_own_requests);

/* grievance.c: the text of KEEL_LINK_STALLED. */
void keel_grievance_write(struct keel_link *sleepers, char text[KEEL_ERROR_TEXT_BYTES]);

#pragma GCC visibility pop

#endif
