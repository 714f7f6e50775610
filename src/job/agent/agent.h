/* The agent: starts and watches a host's ranks, and owns their logs. It decides nothing: it reports what
 * happens as events of the recovery protocol, and does what the coordinator asks. It never waits for a
 * living rank. */
#ifndef KEEL_JOB_AGENT_AGENT_H
#define KEEL_JOB_AGENT_AGENT_H

#include <ev.h>
#include <sys/resource.h>
#include <sys/types.h>

#include "job/buffer.h"
#include "job/stdio/console.h"
#include "recovery/recovery.h"

struct keel_agent;

/* Any of the agent's functions may call these. Pointers are valid during the call. */
struct keel_agent_hooks {
    void *context;
    void (*event)(void *context, const struct keel_event *event); /* without `now_ns` */
    /* Once for each incarnation, with a process whose death is the rank's. */
    void (*started)(void *context, int rank, pid_t pid);
    void (*output)(void *context, int rank, enum keel_stream stream, const char *bytes, size_t size);
    void (*warning)(void *context, int rank, const char *text);
    /* For keel_keeper_publish on the job's other hosts. NULL if it has none. */
    void (*address)(void *context, int rank, const char *transport, const void *address, size_t size);
    /* What the ranks have sent since the last time: ever more rarely, and before the logs go. May be NULL. */
    void (*traffic)(void *context, const struct keel_flow *flows, size_t count);
};

/* What it points to must outlive the agent. */
struct keel_agent_config {
    int ranks;                 /* of the whole job */
    int aggregators;           /* the last of those */
    char *const *command;      /* run with this process's environment and working directory */
    const char *files_address; /* for KEEL_ENV_FILES, or NULL */
    const char *transport;     /* between hosts, or NULL for any */
    struct rlimit open_files;
    bool bind, protect;
    uint64_t spill_limit_bytes;
    int spill_fd; /* or -1 */
    struct keel_sink spill;
    struct keel_agent_hooks hooks;
};

/* Makes this process the parent of its descendants' orphans, and takes SIGCHLD. */
enum keel_status keel_agent_create(struct ev_loop *loop, const struct keel_agent_config *config,
                                   struct keel_agent **agent, struct keel_error *why);

/* Takes the last output, and ends whatever the ranks left running: with `patient`, after a moment's wait.
 * `agent` may be NULL. */
void keel_agent_destroy(struct keel_agent *agent, bool patient);

/* A comment gives the meaning of `value`. */
enum keel_order_kind {
    KEEL_ORDER_SIGNAL, /* the signal, for all ranks */
    KEEL_ORDER_KILL,   /* as keel_agent_kill */
    KEEL_ORDER_RELEASE,
    KEEL_ORDER_STOP,
    KEEL_ORDER_GO_ON,
    KEEL_ORDER_READ_LOGS,
    KEEL_ORDER_ARM, /* as for keel_keeper_arm */
    KEEL_ORDER_SPILL,
    KEEL_ORDER_TRIM,
    KEEL_ORDER_SET_LOGGING,  /* 1 or 0 */
    KEEL_ORDER_PAUSE_OUTPUT, /* 1 or 0 */
};

/* Most are the recovery protocol's actions of the same names. */
struct keel_order {
    enum keel_order_kind kind;
    int rank; /* for KILL, ARM and SPILL; otherwise ignored */
    uint64_t value;
};

void keel_agent_obey(struct keel_agent *agent, struct keel_order order);

/* Processes. `rank` may be KEEL_ALL_RANKS where no failure is returned. */

struct keel_agent_plan {
    bool stop_now; /* the ranks stop for a checkpoint as they join */
    uint64_t log_limit_bytes;

    /* The rest is for a job on several hosts. A host may gain ranks, but never loses one. */
    const int *hosts; /* as for keel_keeper_place, as are the next two; NULL if all ranks are here */
    int here;
    uint64_t password;
    const char *interface;
    /* How many ranks share this host's processors, its own included, and which of those is its first. */
    int neighbours, first_neighbour;
};

/* Replaces the logs and the commons by empty ones, while no rank lives. */
enum keel_status keel_agent_renew(struct keel_agent *agent, const struct keel_agent_plan *plan,
                                  struct keel_error *why);

/* `image` NULL runs the command. `input` stays the caller's, and open until the rank is started again; -1
 * gives the rank none. */
enum keel_status keel_agent_start(struct keel_agent *agent, int rank, int incarnation, const char *image,
                                  int input, struct keel_error *why);

/* Wrappers that wait for a stand-in are spared. Returns false if there was nothing left to kill. */
bool keel_agent_kill(struct keel_agent *agent, int rank);

/* The process of the MPI program, or 0. */
pid_t keel_agent_pid(const struct keel_agent *agent, int rank);

void keel_agent_drain_output(struct keel_agent *agent, int rank);

/* Checkpoints. */

/* `fd` stays the caller's. */
void keel_agent_save(struct keel_agent *agent, int rank, int fd);

/* What it takes, besides its image, to restore a rank in another agent. */
void keel_agent_save_origin(const struct keel_agent *agent, int rank, struct keel_buffer *to);
void keel_agent_load_origin(struct keel_agent *agent, int rank, struct keel_reader *from);

/* After a commit, before KEEL_ORDER_GO_ON: if a wrapper waits for the rank's process, leaves that process to
 * it as a stand-in, and lets the rank go on from `image` in a new one, which can die unnoticed. */
enum keel_status keel_agent_unwrap(struct keel_agent *agent, int rank, const char *image,
                                   struct keel_error *why);

/* Logs. */

struct keel_keeper *keel_agent_keeper(struct keel_agent *agent); /* NULL while there are no logs */
/* As keel_archive_write. */
enum keel_status keel_agent_archive(struct keel_agent *agent, int rank, struct keel_sink file,
                                    struct keel_error *why);
int keel_agent_commons(const struct keel_agent *agent);

#endif
