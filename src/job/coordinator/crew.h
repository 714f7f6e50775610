/* The crew: whoever runs the coordinator's ranks. That is an agent inside the coordinator for a job on this
 * host alone, and otherwise a fleet of agents, one on each host. What becomes of the ranks comes back through
 * keel_steps_hear. */
#ifndef KEEL_JOB_COORDINATOR_CREW_H
#define KEEL_JOB_COORDINATOR_CREW_H

#include <jansson.h>

#include "job/agent/agent.h"

struct keel_coordinator;
struct keel_fleet;

struct keel_rank_facts {
    const char *host;
    pid_t pid; /* or 0 */
    struct keel_log_usage log;
};

struct keel_crew {
    /* Before the store is made: checks the program and the hosts, and settles the log limit. Returns 0, or
     * the status to exit with. */
    int (*muster)(struct keel_coordinator *job, char *const *command, struct keel_error *why);
    /* Once the store and the undo records are open. */
    enum keel_status (*enlist)(struct keel_coordinator *job, char *const *command, struct keel_error *why);
    /* As keel_agent_destroy. Comes last, also after a failure of the two above. */
    void (*dismiss)(struct keel_coordinator *job, bool patient);

    void (*order)(struct keel_coordinator *job, struct keel_order order);
    /* For a drill. Returns false if the rank has no process left to kill. */
    bool (*kill)(struct keel_coordinator *job, int rank);
    struct keel_rank_facts (*describe)(const struct keel_coordinator *job, int rank);

    /* While no rank lives: new logs and commons, as they were at the last checkpoint. */
    enum keel_status (*renew)(struct keel_coordinator *job, bool stop_now, struct keel_error *why);
    enum keel_status (*start)(struct keel_coordinator *job, int rank, struct keel_error *why);

    /* Begins to fill the checkpoint. The ranks below `*asked` will report SAVED, even if this fails. */
    enum keel_status (*save)(struct keel_coordinator *job, int *asked, struct keel_error *why);
    /* Completes it, once they all have. */
    enum keel_status (*gather)(struct keel_coordinator *job, struct keel_error *why);
    /* keel_agent_unwrap for every rank. */
    void (*unwrap)(struct keel_coordinator *job);

    /* When the job is over: fills the files of the store's record, and appends each rank's host to `hosts`.
     */
    enum keel_status (*record)(struct keel_coordinator *job, json_t *hosts, struct keel_error *why);

    /* Each rank's host as a number, and its origin as bytes. Either crew can load what the other saved. */
    void (*save_ranks)(const struct keel_coordinator *job, struct keel_buffer *to);
    void (*load_ranks)(struct keel_coordinator *job, struct keel_reader *from);
};

extern const struct keel_crew keel_own_crew, keel_far_crew;

#endif
