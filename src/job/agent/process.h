/* Processes that cannot outlive this one. */
#ifndef KEEL_JOB_AGENT_PROCESS_H
#define KEEL_JOB_AGENT_PROCESS_H

#include <sched.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/resource.h>
#include <sys/types.h>

#include "base/error.h"

/* A child that leads a process group, or a lone descendant.
 *
 * The lifeline is a pipe, both ends of which are kept here, and set to send SIGKILL to the group when the
 * other closes. So the kernel ends the group however this process ends, and never hits a stranger that has
 * been given the same number. */
struct keel_process {
    pid_t pid;   /* 0 once it is known to have ended */
    pid_t group; /* or 0 */
    int lifeline[2];
    int pidfd; /* of a descendant, where the kernel has them */
};

#define KEEL_NO_PROCESS ((struct keel_process){.lifeline = {-1, -1}, .pidfd = -1})

/* Soft limits that differ from this process's own. */
struct keel_limits {
    uint64_t changed; /* a bit for each resource */
    uint64_t values[RLIM_NLIMITS];
};

struct keel_spawn {
    const char *executable; /* a path */
    char *const *arguments, *const *environment;
    const char *folder;  /* to start in, if it is still there; or NULL */
    const char *restore; /* the image that it is to become, or NULL */
    int streams[3];
    struct keel_limits limits;
    const cpu_set_t *cpus; /* or NULL */
    size_t cpus_bytes;
};

enum keel_status keel_process_spawn(struct keel_process *process, const struct keel_spawn *spawn,
                                    struct keel_error *why);

/* Takes charge of a living descendant. */
void keel_process_adopt(struct keel_process *process, pid_t pid);

/* Kills it, with its group, and does not wait. */
void keel_process_kill(struct keel_process *process);

/* Kills it, with its group, and waits until they are dead. Leaves KEEL_NO_PROCESS. */
void keel_process_bury(struct keel_process *process);

/* The signal of which a descendant has just died; 0 if there was none, or if the kernel will not say. */
int keel_process_fatal_signal(const struct keel_process *process);

/* Whether it is stopped, by a signal or a debugger; and whether a debugger has it at all. */
bool keel_process_is_stopped(pid_t pid);
bool keel_process_is_traced(pid_t pid);

struct keel_limits keel_process_limits(pid_t pid);
bool keel_process_has_children(pid_t pid);

/* The value of a variable in the environment that a process started with, for the caller to free; or NULL. */
char *keel_process_variable(pid_t pid, const char *name);

/* Kills the orphans that have come to this process with that variable, and theirs. */
void keel_process_bury_orphans(const char *name, const char *value);

#endif
