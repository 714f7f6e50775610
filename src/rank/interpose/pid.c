/* The C library's functions that give or take a process id, in terms of the program's: rank/pid.h. */
#include "rank/pid.h"

#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#include "rank/interpose/next.h"

pid_t getpid(void)
{
    return keel_pid_ask(SYS_getpid);
}

pid_t getppid(void)
{
    return keel_pid_ask(SYS_getppid);
}

/* Programs know the main thread by its having the process's id. */
pid_t gettid(void)
{
    return keel_pid_ask(SYS_gettid);
}

pid_t getpgrp(void)
{
    return keel_pid_ask(SYS_getpgrp);
}

int kill(pid_t pid, int sig)
{
    return (int)syscall(SYS_kill,
                        pid < -1 && pid != INT_MIN ? -keel_pid_to_host(-pid) : keel_pid_to_host(pid), sig);
}

int tgkill(pid_t tgid, pid_t tid, int signal)
{
    return (int)syscall(SYS_tgkill, keel_pid_to_host(tgid), keel_pid_to_host(tid), signal);
}

int killpg(pid_t pgrp, int sig)
{
    return KEEL_NEXT(killpg)(keel_pid_to_host(pgrp), sig);
}

int sigqueue(pid_t pid, int sig, const union sigval val)
{
    return KEEL_NEXT(sigqueue)(keel_pid_to_host(pid), sig, val);
}

pid_t getpgid(pid_t pid)
{
    pid_t group = KEEL_NEXT(getpgid)(keel_pid_to_host(pid));
    return group == syscall(SYS_getpgrp) ? getpgrp() : group;
}

int setpgid(pid_t pid, pid_t pgid)
{
    return KEEL_NEXT(setpgid)(keel_pid_to_host(pid), keel_pid_to_host(pgid));
}

pid_t getsid(pid_t pid)
{
    return KEEL_NEXT(getsid)(keel_pid_to_host(pid));
}

int sched_getaffinity(pid_t pid, size_t cpusetsize, cpu_set_t *cpuset)
{
    return KEEL_NEXT(sched_getaffinity)(keel_pid_to_host(pid), cpusetsize, cpuset);
}

int sched_setaffinity(pid_t pid, size_t cpusetsize, const cpu_set_t *cpuset)
{
    return KEEL_NEXT(sched_setaffinity)(keel_pid_to_host(pid), cpusetsize, cpuset);
}

int sched_getscheduler(pid_t pid)
{
    return KEEL_NEXT(sched_getscheduler)(keel_pid_to_host(pid));
}

int sched_setscheduler(pid_t pid, int policy, const struct sched_param *param)
{
    return KEEL_NEXT(sched_setscheduler)(keel_pid_to_host(pid), policy, param);
}

int sched_getparam(pid_t pid, struct sched_param *param)
{
    return KEEL_NEXT(sched_getparam)(keel_pid_to_host(pid), param);
}

int sched_setparam(pid_t pid, const struct sched_param *param)
{
    return KEEL_NEXT(sched_setparam)(keel_pid_to_host(pid), param);
}

static id_t priority_owner(__priority_which_t which, id_t who)
{
    return which == PRIO_USER ? who : (id_t)keel_pid_to_host((pid_t)who);
}

int getpriority(__priority_which_t which, id_t who)
{
    return KEEL_NEXT(getpriority)(which, priority_owner(which, who));
}

int setpriority(__priority_which_t which, id_t who, int prio)
{
    return KEEL_NEXT(setpriority)(which, priority_owner(which, who), prio);
}

int prlimit(pid_t pid, enum __rlimit_resource resource, const struct rlimit *new_limit,
            struct rlimit *old_limit)
{
    return KEEL_NEXT(prlimit)(keel_pid_to_host(pid), resource, new_limit, old_limit);
}

int prlimit64(pid_t pid, enum __rlimit_resource resource, const struct rlimit64 *new_limit,
              struct rlimit64 *old_limit)
{
    return KEEL_NEXT(prlimit64)(keel_pid_to_host(pid), resource, new_limit, old_limit);
}

/* The process's own clock by its fixed name, which a restore does not change. */
int clock_getcpuclockid(pid_t pid, clockid_t *clock_id)
{
    if (pid != 0 && pid != getpid())
        return KEEL_NEXT(clock_getcpuclockid)(keel_pid_to_host(pid), clock_id);
    *clock_id = CLOCK_PROCESS_CPUTIME_ID;
    return 0;
}

ssize_t process_vm_readv(pid_t pid, const struct iovec *lvec, unsigned long liovcnt, const struct iovec *rvec,
                         unsigned long riovcnt, unsigned long flags)
{
    return KEEL_NEXT(process_vm_readv)(keel_pid_to_host(pid), lvec, liovcnt, rvec, riovcnt, flags);
}

ssize_t process_vm_writev(pid_t pid, const struct iovec *lvec, unsigned long liovcnt,
                          const struct iovec *rvec, unsigned long riovcnt, unsigned long flags)
{
    return KEEL_NEXT(process_vm_writev)(keel_pid_to_host(pid), lvec, liovcnt, rvec, riovcnt, flags);
}
