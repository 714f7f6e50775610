/* The checkpoint and recovery protocol: events in, actions out. It does no I/O, reads no clock and keeps
 * no global state, so the coordinator and a simulator drive the same code. docs/recovery.md explains the
 * decisions.
 *
 * The driver performs a step's actions in order, and feeds the events that they cause before any other. */
#ifndef KEEL_RECOVERY_RECOVERY_H
#define KEEL_RECOVERY_RECOVERY_H

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "log/keeper.h"

#define KEEL_NEVER UINT64_MAX

enum { KEEL_ALL_RANKS = -1 };

/* The exit status of a suspended job: EX_TEMPFAIL, "try again later". */
enum { KEEL_SUSPENDED_STATUS = 75 };

enum keel_protection { KEEL_PROTECT_REPLAY, KEEL_PROTECT_CHECKPOINT, KEEL_PROTECT_NONE };

enum keel_event_kind {
    KEEL_EVENT_BEGIN,
    KEEL_EVENT_TICK, /* the time that keel_recovery_deadline gave has come */

    /* What a rank said (rank/link.h). */
    KEEL_EVENT_JOINED,
    KEEL_EVENT_CAUGHT_UP, /* log */
    KEEL_EVENT_DIVERGED,  /* text */
    KEEL_EVENT_UNCOVERED, /* text */
    KEEL_EVENT_STOPPED,   /* text, if the cover cannot come back */
    KEEL_EVENT_SAVED,     /* bytes, or text on failure */
    KEEL_EVENT_MAY_EXIT,  /* status: 1 or 0 */
    KEEL_EVENT_PARKED,    /* status */
    KEEL_EVENT_ABORTED,   /* status, text */
    KEEL_EVENT_STALLED,   /* bytes, text; for the coordinator, which may answer with FAILED */

    /* What became of a rank. Everything that any rank said before its end comes first. */
    KEEL_EVENT_EXITED, /* status */
    KEEL_EVENT_KILLED, /* signal, by_keel, log; text, if something outside the logs forbids a replay */
    KEEL_EVENT_MOVED,  /* it goes on from the checkpoint just committed in a new process, and will catch up */

    /* rank, text: the cause. That rank's host is gone, with its logs. KILLED follows for each of its ranks.
     */
    KEEL_EVENT_HOST_LOST,

    KEEL_EVENT_LOG,   /* log: after an alarm, or KEEL_ACTION_READ_LOGS */
    KEEL_EVENT_SPILT, /* log, bytes moved; text, if the spill takes no more */

    KEEL_EVENT_BACKLOG, /* status: 1 or 0, whether the reader of the job's output is far behind */

    /* text; since_ns, at the earliest: until the next checkpoint, files forbid the replay of some ranks */
    KEEL_EVENT_EXPOSED,

    KEEL_EVENT_COMMITTED,         /* bytes */
    KEEL_EVENT_CHECKPOINT_FAILED, /* text */
    KEEL_EVENT_FAILED,            /* status; text, rank; signal, if the job is to end as if by that */

    /* What the user asked for. */
    KEEL_EVENT_CHECKPOINT_WANTED,
    KEEL_EVENT_SUSPEND_WANTED,
    KEEL_EVENT_MOVE_WANTED, /* start all ranks anew, from a checkpoint taken for that */
    KEEL_EVENT_EVICTED,     /* signal: suspend, but wait for no recovery */
    KEEL_EVENT_INTERRUPTED, /* signal */
};

struct keel_event {
    enum keel_event_kind kind;
    uint64_t now_ns, since_ns;
    int rank;
    int status, signal;
    bool by_keel;
    uint64_t bytes;
    struct keel_log_usage log;
    const char *text; /* NULL for none */
};

enum keel_action_kind {
    /* Processes. "The checkpoint" is the program's start while none has been committed. */
    KEEL_ACTION_START,   /* logging, stop_now: start all ranks from the checkpoint, with new logs */
    KEEL_ACTION_REPLAY,  /* start the rank from the checkpoint, on the logs as they are */
    KEEL_ACTION_SIGNAL,  /* signal: to every rank */
    KEEL_ACTION_KILL,    /* every rank; each then reports its end */
    KEEL_ACTION_RELEASE, /* all have parked: let them exit */
    KEEL_ACTION_FINISH,  /* no rank is left: see `status` and `outcome` in struct keel_recovery */

    /* Checkpoints. */
    KEEL_ACTION_STOP,
    KEEL_ACTION_SAVE,
    KEEL_ACTION_COMMIT,  /* answer: COMMITTED or CHECKPOINT_FAILED */
    KEEL_ACTION_TRIM,    /* logging, bytes, duration_ns: the checkpoint has been committed */
    KEEL_ACTION_ABANDON, /* text */
    KEEL_ACTION_GO_ON,   /* also for ranks that stop or save later */

    /* Logs. */
    KEEL_ACTION_READ_LOGS, /* answer: LOG for each rank */
    KEEL_ACTION_ARM,       /* bytes */
    KEEL_ACTION_SPILL,     /* one slice, soon; answer: SPILT, unless a checkpoint or a rollback comes first */
    KEEL_ACTION_END_LOGGING,

    /* News for the user. A text about a rank reads on from "rank 2 on HOST". */
    KEEL_ACTION_DIED,           /* text: the cause */
    KEEL_ACTION_RECOVERED,      /* duration_ns */
    KEEL_ACTION_ROLLBACK,       /* text */
    KEEL_ACTION_COVER_LOST,     /* text */
    KEEL_ACTION_EXPOSED,        /* text */
    KEEL_ACTION_COVER_REGAINED, /* no more */
    KEEL_ACTION_SAY,            /* text */
};

struct keel_action {
    enum keel_action_kind kind;
    int rank; /* or KEEL_ALL_RANKS */
    int signal;
    bool logging, stop_now;
    uint64_t bytes, duration_ns;
    char text[KEEL_ERROR_TEXT_BYTES];
};

enum { KEEL_MOST_ACTIONS = 12 };

struct keel_actions {
    int count;
    struct keel_action items[KEEL_MOST_ACTIONS];
};

enum keel_rank_state {
    KEEL_RANK_GONE,
    KEEL_RANK_STARTING,  /* from the program's start, with new logs */
    KEEL_RANK_RESTORING, /* from an image, with nothing to replay */
    KEEL_RANK_REPLAYING,
    KEEL_RANK_RUNNING,
    KEEL_RANK_PARKED,
    KEEL_RANK_STATES,
};

struct keel_recovery_rank {
    enum keel_rank_state state;
    bool joined, may_exit, stopped, saving;

    int status;           /* once parked or gone */
    int fruitless_deaths; /* in a row, with nothing new in between */
    uint64_t records;     /* of its log, when it last died or was started anew */
    uint64_t died_ns;
    uint64_t replay_due_ns; /* when its replay is given up */
    uint64_t image_bytes;
    bool spill_full;
};

enum keel_job_phase {
    KEEL_JOB_RUNNING,
    KEEL_JOB_ROLLING_BACK, /* waiting for the ranks to die */
    KEEL_JOB_EXITING,      /* all have parked */
    KEEL_JOB_WINDING_UP,   /* the ranks have a moment to end by themselves */
    KEEL_JOB_KILLING,
    KEEL_JOB_OVER,
};

enum keel_round { KEEL_ROUND_NONE, KEEL_ROUND_STOPPING, KEEL_ROUND_SAVING };

enum keel_outcome {
    KEEL_OUTCOME_COMPLETED, /* the program ran to its end, whatever its status */
    KEEL_OUTCOME_ENDED,     /* by the program's fault or the user's signal */
    KEEL_OUTCOME_STOPPED,   /* Keel could not go on, but may later */
    KEEL_OUTCOME_SUSPENDED,
};

struct keel_recovery_config {
    int ranks;
    int aggregators; /* the last of the ranks: they park at once, and are not the program's */
    enum keel_protection protection;
    uint64_t interval_ns; /* between checkpoints; 0: automatic */
    uint64_t checkpoint;  /* the one to resume from, or 0 */
    bool coverable;       /* as `checkpoint_coverable` was for that one */
};

/* The driver may read all of this. */
struct keel_recovery {
    struct keel_recovery_config config;
    struct keel_recovery_rank *ranks;
    int count[KEEL_RANK_STATES];
    enum keel_job_phase phase;
    enum keel_outcome outcome;
    int status;
    int culprit;  /* the rank whose own fault has ended the job, or KEEL_ALL_RANKS */
    bool crashed; /* ... by a signal */
    uint64_t now_ns;
    struct keel_actions *actions; /* during a step */

    bool any_joined;
    int absentee; /* a rank that exited without having joined, or -1 */
    int replays, rollbacks, rollbacks_since_commit;
    uint64_t wind_up_ns; /* when ranks that were to end by themselves are killed, or KEEL_NEVER */
    int interruption;    /* the signal that was passed on, or 0 */

    enum keel_round round;
    bool first_tried; /* the checkpoint in MPI_Init is over, one way or the other */
    bool checkpoint_wanted, suspend_wanted, move_wanted; /* by the user */
    bool evicted;
    bool backlog;
    bool round_coverable, checkpoint_coverable;
    int stopped, saving;
    uint64_t checkpoint, committed_ns, round_began_ns;
    uint64_t cost_ns, bytes; /* what the next checkpoint is expected to take, and the last one's size */
    uint64_t alike_in_a_row; /* checkpoints that were not much larger than the one before */
    uint64_t due_ns, affordable_ns; /* the next by the clock; the earliest for the logs' sake */

    bool logging;
    bool logs_press;   /* a log wants a checkpoint as soon as one is affordable */
    bool logs_outgrow; /* ... or at once, since it may not have more memory yet */
    bool round_failed; /* the last one */
    uint64_t early_ns; /* of the pauses that were taken for that reason, with these logs */
    uint64_t read_logs_ns;
    bool covered, counting; /* the first is about the logs alone; see keel_recovery_is_covered */
    bool exposed;
    int exposures_in_a_row; /* intervals between checkpoints that have had one, up to a few */
    uint64_t renewed_ns;    /* when this interval began */
    uint64_t counted_ns, covered_ns;
};

enum keel_status keel_recovery_init(struct keel_recovery *recovery, const struct keel_recovery_config *config,
                                    struct keel_error *why);
void keel_recovery_fini(struct keel_recovery *recovery);

/* Replaces the contents of `actions`. Times never decrease. */
void keel_recovery_step(struct keel_recovery *recovery, const struct keel_event *event,
                        struct keel_actions *actions);

/* When the next KEEL_EVENT_TICK is due, or KEEL_NEVER. Any step may change it. */
uint64_t keel_recovery_deadline(const struct keel_recovery *recovery);

/* Whether any rank that died now could replay. */
static inline bool keel_recovery_is_covered(const struct keel_recovery *recovery)
{
    return recovery->covered && !recovery->exposed;
}

/* The share of the time in which a replay was possible, from the end of MPI_Init until all ranks had
 * parked, or the last step. */
double keel_recovery_cover(const struct keel_recovery *recovery);

#endif
