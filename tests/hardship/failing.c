/* failing TRACE STORE KIND PLACE TURN LASTING COMMAND... runs the command, and fails one of Keel's steps.
 *
 *     KIND memory: an allocation (preload allocations.c), or a mapping of shared memory or by the image layer
 *     KIND store:  a call that makes, writes, syncs or renames something in the folder STORE
 *
 * Each such step is a line of the file TRACE, which names its place. The TURN-th step at PLACE fails, and its
 * line begins with '!'; if LASTING is 1, so do all steps after it. Places keep their names however the
 * processes interleave. The command takes this process's place, so its pid and its status are its own. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/bits.h"
#include "filter.h"

enum { NONE = -1, UNSUPPORTED_STATUS = 77, PLACE_BYTES = 2 * PATH_MAX + 64 };

/* The arguments that give the file: a descriptor, a path, or a path from that descriptor. */
static const struct store_call {
    const char *name;
    int number, fd, path, error;
} store_calls[] = {
    {"create", SYS_openat, 0, 1, ENOSPC},
    {"write", SYS_pwrite64, 0, NONE, ENOSPC},
    {"copy", SYS_copy_file_range, 2, NONE, ENOSPC},
    {"truncate", SYS_ftruncate, 0, NONE, EIO},
    {"sync", SYS_fsync, 0, NONE, EIO},
    {"sync", SYS_fdatasync, 0, NONE, EIO},
    {"rename", SYS_renameat, 2, 3, EIO},
    {"rename", SYS_renameat2, 2, 3, EIO},
    {"mkdir", SYS_mkdirat, 0, 1, ENOSPC},
    {"link", SYS_linkat, 2, 3, ENOSPC},
    {"symlink", SYS_symlinkat, 1, 2, ENOSPC},
};

static struct {
    int trace;
    const char *store, *place;
    bool memory, lasting, failed;
    long turns_left;
} plan;

static void read_text(pid_t pid, uint64_t address, char text[PATH_MAX])
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/mem", pid);
    const int memory = open(path, O_RDONLY);
    const ssize_t got = pread(memory, text, PATH_MAX - 1, (off_t)address);
    text[got > 0 ? got : 0] = '\0';
    close(memory);
}

/* Each of these names the step's place, and returns the error that it would fail with; 0 if it is no step. */

static int describe_write(const struct seccomp_notif *call, char place[PLACE_BYTES])
{
    const struct store_call *known = store_calls;
    char link[64], folder[PATH_MAX] = "", name[PATH_MAX] = "", path[2 * PATH_MAX];
    while (known->number != call->data.nr)
        known++;
    if (known->path != NONE)
        read_text((pid_t)call->pid, call->data.args[known->path], name);
    snprintf(link, sizeof link, "/proc/%d/fd/%d", call->pid, (int)call->data.args[known->fd]);
    if (*name != '/' && readlink(link, folder, sizeof folder - 1) < 0)
        return 0;
    snprintf(path, sizeof path, "%s%s%s", folder, *folder && *name ? "/" : "", name);
    if (strncmp(path, plan.store, strlen(plan.store)) != 0)
        return 0;
    char *unnamed = strstr(path, "/#"); /* O_TMPFILE; its number differs from run to run */
    if (unnamed)
        unnamed[2] = 0;
    snprintf(place, PLACE_BYTES, "%s .%s", known->name, path + strlen(plan.store));
    return known->error;
}

static int describe_mapping(const struct seccomp_notif *call, char place[PLACE_BYTES])
{
    char line[PATH_MAX];
    int error = 0;
    snprintf(line, sizeof line, "/proc/%d/maps", call->pid);
    FILE *maps = fopen(line, "r");
    while (maps && !error && fgets(line, sizeof line, maps)) {
        char *rest;
        const uint64_t start = strtoull(line, &rest, 16), end = strtoull(rest + 1, &rest, 16);
        const uint64_t at = call->data.instruction_pointer;
        if (at < start || at >= end || !strstr(rest, "/libkeel.so"))
            continue;
        snprintf(place, PLACE_BYTES, "map libkeel.so+%llx",
                 at - start + strtoull(rest + sizeof " r-xp", NULL, 16));
        error = ENOMEM;
    }
    if (maps)
        fclose(maps);
    if (error || call->data.nr != SYS_mmap || !(call->data.args[3] & MAP_SHARED))
        return error;
    snprintf(line, sizeof line, "/proc/%d/fd/%d", call->pid, (int)call->data.args[4]);
    char file[PATH_MAX] = "";
    if (readlink(line, file, sizeof file - 1) < 0 || !strstr(file, "memfd:keel"))
        return 0;
    snprintf(place, PLACE_BYTES, "map %s", file);
    return ENOMEM;
}

static int describe(const struct seccomp_notif *call, char place[PLACE_BYTES])
{
    if (!plan.memory)
        return describe_write(call, place);
    if (call->data.nr != SYS_may_allocate)
        return describe_mapping(call, place);
    read_text((pid_t)call->pid, call->data.args[0], place);
    return *place ? ENOMEM : 0;
}

static void answer(int listener)
{
    struct seccomp_notif call = {0};
    char place[PLACE_BYTES];
    if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call))
        return;
    const int error = describe(&call, place);
    const bool its_place = error && !strcmp(place, plan.place);
    const bool fails = error && ((its_place && plan.turns_left == 1) || (plan.failed && plan.lasting));
    struct seccomp_notif_resp response = {
        .id = call.id, .error = fails ? -error : 0, .flags = fails ? 0 : SECCOMP_USER_NOTIF_FLAG_CONTINUE};
    /* The line follows the answer, since a call that a signal has interrupted meanwhile comes again. The
     * command may be over by then, so whoever reads the trace takes this lock. */
    flock(plan.trace, LOCK_EX);
    if (!ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &response) && error) {
        plan.turns_left -= its_place;
        plan.failed |= fails;
        dprintf(plan.trace, "%s%s\n", fails ? "!" : "", place);
    }
    flock(plan.trace, LOCK_UN);
}

/* Until no process has the filter any more. */
static _Noreturn void supervise(pid_t subject, int line)
{
    int number;
    if (read(line, &number, sizeof number) != sizeof number)
        _exit(0);
    const int listener = (int)syscall(SYS_pidfd_getfd, (int)syscall(SYS_pidfd_open, subject, 0), number, 0);
    if (listener < 0 || write(line, "", 1) != 1)
        _exit(0);
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        close(fd);
    for (struct pollfd wait = {listener, POLLIN, 0}; poll(&wait, 1, -1) > 0 && !(wait.revents & POLLHUP);)
        answer(listener);
    _exit(0);
}

static int install_filter(void)
{
    struct filter filter = {0};
    if (plan.memory) {
        filter_call(&filter, SYS_may_allocate, SECCOMP_RET_USER_NOTIF);
        filter_call(&filter, SYS_mremap, SECCOMP_RET_USER_NOTIF);
        filter_call_if(&filter, SYS_mmap, 3, BPF_JSET, MAP_DENYWRITE, SECCOMP_RET_ALLOW); /* the loader's */
        filter_call(&filter, SYS_mmap, SECCOMP_RET_USER_NOTIF);
    } else {
        filter_call_if(&filter, SYS_openat, 2, BPF_JSET, O_CREAT | (O_TMPFILE & ~O_DIRECTORY),
                       SECCOMP_RET_USER_NOTIF);
        for (size_t i = 1; i < KEEL_COUNT_OF(store_calls); i++)
            filter_call(&filter, (uint32_t)store_calls[i].number, SECCOMP_RET_USER_NOTIF);
    }
    return filter_install(&filter, SECCOMP_FILTER_FLAG_NEW_LISTENER);
}

int main(int count, char **arguments)
{
    int line[2];
    if (count < 8 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, line)) {
        fputs("usage: failing TRACE STORE memory|store PLACE TURN 0|1 COMMAND...\n", stderr);
        return 2;
    }
    plan.trace = open(arguments[1], O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    plan.store = arguments[2];
    plan.memory = !strcmp(arguments[3], "memory");
    plan.place = arguments[4];
    plan.turns_left = strtol(arguments[5], NULL, 10);
    plan.lasting = !strcmp(arguments[6], "1");

    /* The supervisor is a grandchild, so that the command finds no child that it has not started. */
    const pid_t subject = getpid();
    if (fork() == 0) {
        close(line[0]);
        if (fork() == 0)
            supervise(subject, line[1]);
        _exit(0);
    }
    wait(NULL);
    close(line[1]);
    char ready;
    const int listener = install_filter();
    if (listener < 0 || write(line[0], &listener, sizeof listener) < 0 || read(line[0], &ready, 1) != 1) {
        fputs("failing: this kernel does not let one process answer another's system calls\n", stderr);
        return UNSUPPORTED_STATUS;
    }
    execvp(arguments[7], arguments + 7);
    perror(arguments[7]);
    return 126;
}
