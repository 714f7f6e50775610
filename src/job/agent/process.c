#include "job/agent/process.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/bits.h"
#include "image/image.h"
#include "job/buffer.h"
#include "job/descriptor.h"
#include "job/memory.h"
#include "job/stdio/console.h"

enum { BURIAL_PATIENCE_MS = 10000 };

/* `owner` is a process, or minus a group. */
static bool tie(struct keel_process *process, pid_t owner)
{
    bool tied = !pipe2(process->lifeline, O_CLOEXEC);
    for (int i = 0; i < 2 && tied; i++)
        tied = !fcntl(process->lifeline[i], F_SETOWN, owner) &&
               !fcntl(process->lifeline[i], F_SETSIG, SIGKILL) &&
               !fcntl(process->lifeline[i], F_SETFL, O_ASYNC);
    return tied;
}

static void reset_signals(void)
{

    sigset_t none;
    for (int number = 1; number < SIGRTMIN; number++) {
        struct sigaction action;
        if (!sigaction(number, NULL, &action) && action.sa_handler != SIG_IGN)
            signal(number, SIG_DFL);
    }
    keel_handle_stream_signals(SIG_DFL);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

static void set_limits(const struct keel_limits *limits, uint64_t which)
{
    for (int resource = 0; resource < RLIM_NLIMITS; resource++) {
        struct rlimit limit;
        if ((limits->changed & which) >> resource & 1 && !getrlimit(resource, &limit)) {
            limit.rlim_cur = keel_min(limits->values[resource], limit.rlim_max);
            setrlimit(resource, &limit);
        }
    }
}

struct keel_limits keel_process_limits(pid_t pid)
{
    struct keel_limits limits = {0};
    for (int resource = 0; resource < RLIM_NLIMITS; resource++) {
        struct rlimit own, its;
        if (!getrlimit(resource, &own) && !prlimit(pid, resource, NULL, &its) &&
            own.rlim_cur != its.rlim_cur) {
            limits.changed |= (uint64_t)1 << resource;
            limits.values[resource] = its.rlim_cur;
        }
    }
    return limits;
}

/* Returns only on failure, with errno set. */
static void become(const struct keel_spawn *spawn, pid_t parent)
{
    if (setpgid(0, 0) || prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != parent)
        return;
    reset_signals();
    for (int fd = 0; fd < 3; fd++)
        if (dup2(spawn->streams[fd], fd) < 0)
            return;
    if (spawn->folder && chdir(spawn->folder) && errno != ENOENT)
        return;
    /* Until the exec, the agent's descriptors may leave none within the rank's limit to read the image with.
     */
    const uint64_t open_files = (uint64_t)1 << RLIMIT_NOFILE;
    set_limits(&spawn->limits, ~open_files);
    if (spawn->cpus)
        sched_setaffinity(0, spawn->cpus_bytes, spawn->cpus);
    if (spawn->restore)
        keel_image_prepare_exec(spawn->restore);
    set_limits(&spawn->limits, open_files);
    execve(spawn->executable, spawn->arguments, spawn->environment);
    if (errno == ENOEXEC)
        execvpe(spawn->executable, spawn->arguments, spawn->environment);
}

static enum keel_status spawn_failure(const struct keel_spawn *spawn, int error, struct keel_error *why)
{
    const bool exhausted = error == EAGAIN || error == ENOMEM || error == EMFILE || error == ENFILE;
    return keel_fail(why, exhausted ? KEEL_ERR_NO_MEMORY : KEEL_ERR_ARGUMENT, "cannot run %s: %s%s",
                     spawn->executable, strerror(error), error == EAGAIN ? "; raise ulimit -u" : "");
}

enum keel_status keel_process_spawn(struct keel_process *process, const struct keel_spawn *spawn,
                                    struct keel_error *why)
{
    const pid_t parent = getpid();
    int report[2], error = 0;
    sigset_t all, old;
    *process = KEEL_NO_PROCESS;
    if (pipe2(report, O_CLOEXEC))
        return spawn_failure(spawn, errno, why);
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &old);
    const pid_t pid = fork();
    if (!pid) {
        become(spawn, parent);
        error = errno;
        _exit(write(report[1], &error, sizeof error) == sizeof error ? 126 : 127);
    }
    error = pid < 0 ? errno : 0;
    close(report[1]);
    if (pid > 0 && read(report[0], &error, sizeof error) != sizeof error)
        error = 0;
    close(report[0]);
    sigprocmask(SIG_SETMASK, &old, NULL);
    if (pid > 0)
        process->pid = process->group = pid;
    if (!error && !tie(process, -pid))
        error = errno;
    if (!error)
        return KEEL_OK;
    keel_process_bury(process);
    return spawn_failure(spawn, error, why);
}

void keel_process_adopt(struct keel_process *process, pid_t pid)
{
    *process = KEEL_NO_PROCESS;
    process->pid = pid;
    process->pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
    tie(process, pid);
}

void keel_process_kill(struct keel_process *process)
{
    /* A child's number is safe to use until it has been waited for. */
    if (process->pid && process->group) {
        kill(-process->group, SIGKILL);
        kill(process->pid, SIGKILL); /* it may have left its group */
    }
    keel_close(&process->lifeline[0]);
    keel_close(&process->lifeline[1]);
}

void keel_process_bury(struct keel_process *process)
{
    siginfo_t ended;
    keel_process_kill(process);
    while (process->pid && process->group && waitpid(process->pid, NULL, 0) < 0 && errno == EINTR)
        continue;
    /* Orphans come to this process before their parent can be waited for, so this finds the whole group. */
    while (process->pid && process->group &&
           (!waitid(P_PGID, (id_t)process->group, &ended, WEXITED) || errno == EINTR))
        continue;
    struct pollfd death = {.fd = process->pidfd, .events = POLLIN};
    while (death.fd >= 0 && poll(&death, 1, BURIAL_PATIENCE_MS) < 0 && errno == EINTR)
        continue;
    keel_close(&process->pidfd);
    *process = KEEL_NO_PROCESS;
}

static bool read_proc(struct keel_buffer *file, pid_t pid, const char *name)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    return keel_buffer_read_file(file, path);
}

/* Field 52 of its stat, which is there until its parent has waited for it. */
static int status_of_zombie(pid_t pid)
{
    struct keel_buffer file = {0};
    const char *field = read_proc(&file, pid, "stat") ? strrchr(file.bytes, ')') : NULL;
    for (int number = 2; number < 52 && field; number++)
        field = strchr(field + 1, ' ');
    const int status = field ? (int)strtol(field, NULL, 10) : 0;
    keel_buffer_free(&file);
    return status;
}

/* PIDFD_GET_INFO, of Linux 6.15, tells once its parent has waited for it. */
static int status_of_reaped(int pidfd)
{
    enum { INFO_EXIT = 1 << 3 };
    struct {
        uint64_t mask, cgroup;
        uint32_t ids[11];
        int32_t status;
    } info = {.mask = INFO_EXIT};
    return !ioctl(pidfd, _IOWR(0xff, 11, info), &info) && (info.mask & INFO_EXIT) ? info.status : 0;
}

int keel_process_fatal_signal(const struct keel_process *process)
{
    int status = status_of_zombie(process->pid);
    if (!status)
        status = status_of_reaped(process->pidfd);
    return WIFSIGNALED(status) ? WTERMSIG(status) : 0;
}

/* The first character of a field of its status. */
static char status_letter(pid_t pid, const char *key)
{
    struct keel_buffer file = {0};
    const char *field = read_proc(&file, pid, "status") ? strstr(file.bytes, key) : NULL;
    const char letter = (char)(field ? field[strlen(key)] : '0');
    keel_buffer_free(&file);
    return letter;
}

bool keel_process_is_stopped(pid_t pid)
{
    const char state = status_letter(pid, "\nState:\t");
    return state == 'T' || state == 't';
}

bool keel_process_is_traced(pid_t pid)
{
    return status_letter(pid, "\nTracerPid:\t") != '0';
}

char *keel_process_variable(pid_t pid, const char *name)
{
    struct keel_buffer file = {0};
    const size_t length = strlen(name);
    char *value = NULL;
    if (read_proc(&file, pid, "environ"))
        for (const char *entry = file.bytes; entry < file.bytes + file.size && !value;
             entry += strlen(entry) + 1)
            if (!strncmp(entry, name, length) && entry[length] == '=')
                value = keel_needed(strdup(entry + length + 1));
    keel_buffer_free(&file);
    return value;
}

/* Those of its main thread, as numbers and spaces. */
static const char *list_children(struct keel_buffer *list, pid_t pid)
{
    char name[32];
    snprintf(name, sizeof name, "task/%d/children", pid);
    return read_proc(list, pid, name) ? list->bytes : "";
}

bool keel_process_has_children(pid_t pid)
{
    struct keel_buffer list = {0};
    const bool any = *list_children(&list, pid);
    keel_buffer_free(&list);
    return any;
}

/* The variable tells the job's processes from children that this one inherited, such as a shell's >(tee). */
static bool bury_marked_children(const char *name, const char *value)
{
    struct keel_buffer list = {0};
    char *end;
    bool any = false;
    const char *next = list_children(&list, getpid());
    for (pid_t pid; (pid = (pid_t)strtol(next, &end, 10)) > 0; next = end) {
        char *found = keel_process_variable(pid, name);
        if (found && !strcmp(found, value) && !kill(pid, SIGKILL))
            any |= waitpid(pid, NULL, 0) == pid;
        free(found);
    }
    keel_buffer_free(&list);
    return any;
}

void keel_process_bury_orphans(const char *name, const char *value)
{
    while (bury_marked_children(name, value) || waitpid(-1, NULL, WNOHANG) > 0)
        continue;
}
