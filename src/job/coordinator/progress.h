/* Showing that a checkpoint, a restore or a replay is under way: on a terminal in a line that is redrawn, and
 * anywhere in one line after a long one. It only watches the recovery protocol. */
#ifndef KEEL_JOB_COORDINATOR_PROGRESS_H
#define KEEL_JOB_COORDINATOR_PROGRESS_H

#include <ev.h>

#include "recovery/recovery.h"

struct keel_coordinator;

enum keel_activity { KEEL_NO_ACTIVITY, KEEL_CHECKPOINTING, KEEL_RESTORING, KEEL_REPLAYING };

/* Starts zeroed. */
struct keel_progress_line {
    enum keel_activity activity;
    uint64_t since_ns;
    uint64_t written_bytes; /* by the ranks, when they began to save */
    ev_timer redraw;
};

/* Before the loop sleeps. Once the job is over, it leaves nothing on the terminal or in the loop. */
void keel_progress_look(struct keel_coordinator *job);

/* Before the action is performed. */
void keel_progress_action(struct keel_coordinator *job, const struct keel_action *action);

#endif
