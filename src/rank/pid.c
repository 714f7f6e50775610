#include "rank/pid.h"

#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static _Atomic pid_t first, present;

void keel_pid_note(void)
{
    present = (pid_t)syscall(SYS_getpid);
    if (!first)
        first = present;
}

pid_t keel_pid_to_host(pid_t pid)
{
    return pid == first ? present : pid;
}

pid_t keel_pid_ask(long call)
{
    for (;;) { /* again if a restore came in between */
        pid_t own = present;
        pid_t pid = (pid_t)syscall(call);
        if (own == present)
            return pid == own ? first : pid;
    }
}

const char *keel_pid_path_to_host(const char *path, char buffer[KEEL_PID_PATH_BYTES])
{
    if (first == present || !path || strncmp(path, "/proc/", strlen("/proc/")) != 0)
        return path;
    char folder[32];
    int length = snprintf(folder, sizeof folder, "/proc/%d", first);
    if (strncmp(path, folder, length) != 0 || (path[length] != '/' && path[length] != '\0'))
        return path;
    return snprintf(buffer, KEEL_PID_PATH_BYTES, "/proc/%d%s", present, path + length) < KEEL_PID_PATH_BYTES
               ? buffer
               : path;
}
