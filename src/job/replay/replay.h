/* Running one rank of a recorded job again, alone, and listing its messages. docs/debugging.md explains them.
 */
#ifndef KEEL_JOB_REPLAY_REPLAY_H
#define KEEL_JOB_REPLAY_REPLAY_H

#include <jansson.h>
#include <stdio.h>

#include "job/store/store.h"
#include "log/archive.h"
#include "transport/shm.h"

/* The hidden command by which a process becomes the rank: keel alone STORE RANK AGENT. */
#define KEEL_ALONE_COMMAND "alone"

/* One rank of a store's record. */
struct keel_recording {
    struct keel_store *store;
    json_t *facts;
    int rank, ranks, aggregators; /* `ranks` counts those too */
    uint64_t log_limit_bytes;
    int *hosts;
};

/* `rank` is the user's word for it, or NULL for the one that ended the job. Close it whatever the result. */
enum keel_status keel_recording_open(struct keel_recording *recording, const char *path, const char *rank,
                                     struct keel_error *why);
void keel_recording_close(struct keel_recording *recording);

/* The rank's log, and the channels from which it has taken frames, as a replay needs them. */
struct keel_stage {
    struct keel_shm shm;
    struct keel_keeper keeper;
    int spill_fd;
    struct keel_shelf shelf;
};

/* It must stay in place. Take it down whatever the result. */
enum keel_status keel_stage_set_up(struct keel_stage *stage, const struct keel_recording *recording,
                                   struct keel_error *why);
void keel_stage_take_down(struct keel_stage *stage);

enum keel_status keel_replay_list(const struct keel_recording *recording, bool json, FILE *out,
                                  struct keel_error *why);

/* Runs the rank, under the wrapper unless that has no words. `status` is the one to exit with. */
enum keel_status keel_replay_run(const struct keel_recording *recording, char *const *wrapper, int *status,
                                 struct keel_error *why);

/* Turns this process into the rank, which then calls `agent`. Returns only if it fails. */
enum keel_status keel_replay_become(const struct keel_recording *recording, const char *agent,
                                    struct keel_error *why);

#endif
