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
    void (*started)(void *context, int rank, int incarnation, pid_t pid);
    void (*output)(void *context, int rank, enum keel_stream stream, const char *bytes, size_t size);
    void (*warning)(void *context, int rank, const char *text);
};

/* What it points to must outlive the agent. */
struct keel_agent_config {
    int ranks;
    char *const *command;      /* run with this process's environment and working directory */
    const char *files_address; /* for KEEL_ENV_FILES, or NULL */
    struct rlimit open_files;
    bool bind, protect;
    uint64_t log_limit_bytes, spill_limit_bytes;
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

/* Processes. `rank` may be KEEL_ALL_RANKS where no failure is returned. */

/* Replaces the logs and the commons by empty ones, while no rank lives. With `stop_now`, the ranks started
 * next stop for a checkpoint as they join. */
enum keel_status keel_agent_renew(struct keel_agent *agent, bool stop_now, struct keel_error *why);

/* `image` NULL runs the command. `input` stays the caller's, and open until the rank is started again; -1
 * gives the rank none. */
enum keel_status keel_agent_start(struct keel_agent *agent, int rank, const char *image, int input,
                                  struct keel_error *why);

/* Wrappers that wait for a stand-in are spared. Returns false if there was nothing left to kill. */
bool keel_agent_kill(struct keel_agent *agent, int rank);
void keel_agent_signal(struct keel_agent *agent, int signal);
void keel_agent_release(struct keel_agent *agent);

/* The process of the MPI program, or 0. */
pid_t keel_agent_pid(const struct keel_agent *agent, int rank);
int keel_agent_incarnation(const struct keel_agent *agent, int rank);

/* Output. */

void keel_agent_drain_output(struct keel_agent *agent);
void keel_agent_pause_output(struct keel_agent *agent, bool paused);

/* Checkpoints. */

void keel_agent_stop(struct keel_agent *agent);

/* `fd` stays the caller's. */
void keel_agent_save(struct keel_agent *agent, int rank, int fd);

/* What it takes, besides their images, to restore the ranks in another agent. */
void keel_agent_save_state(const struct keel_agent *agent, struct keel_buffer *to);
void keel_agent_load_state(struct keel_agent *agent, struct keel_reader *from);

/* After a commit, before keel_agent_go_on: if a wrapper waits for the rank's process, leaves that process to
 * it as a stand-in, and lets the rank go on from `image` in a new one, which can die unnoticed. */
enum keel_status keel_agent_unwrap(struct keel_agent *agent, int rank, const char *image,
                                   struct keel_error *why);

void keel_agent_go_on(struct keel_agent *agent);

/* Logs. */

struct keel_keeper *keel_agent_keeper(struct keel_agent *agent); /* NULL while there are no logs */
int keel_agent_commons(const struct keel_agent *agent);
void keel_agent_spill(struct keel_agent *agent, int rank);

#endif
