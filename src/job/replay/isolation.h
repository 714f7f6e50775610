/* Keeping a replayed rank's changes to files to itself. */
#ifndef KEEL_JOB_REPLAY_ISOLATION_H
#define KEEL_JOB_REPLAY_ISOLATION_H

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

struct keel_view {
    const char *store;
    uint64_t checkpoint;
    int rank;
    const char *image, *libraries; /* as for keel_image_check */
    const char *folder;            /* where the rank works */
};

/* Gives this process a view of the files in which the rank's are as at the checkpoint, and from which no
 * change gets out. It must have one thread. */
enum keel_status keel_replay_isolate(const struct keel_view *view, struct keel_error *why);

/* For want of that view: makes every later attempt of this process to change a file fail, if it can. */
bool keel_replay_forbid_writes(void);

#endif
