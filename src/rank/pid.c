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

/* If the path begins with these whole components, returns the rest; else NULL. */
static const char *after(const char *path, const char *components)
{
    const size_t length = strlen(components);
    return path && strncmp(path, components, length) == 0 && (path[length] == '/' || path[length] == '\0')
               ? path + length
               : NULL;
}

const char *keel_pid_path_to_host(const char *path, char buffer[KEEL_PID_PATH_BYTES])
{
    const char *in_proc = first == present ? NULL : after(path, "/proc");
    if (!in_proc)
        return path;
    char id[16];
    snprintf(id, sizeof id, "/%d", first);
    const char *by_id = after(in_proc, id);
    const char *in_own = by_id ? by_id : after(in_proc, "/self");
    const char *in_main_thread = in_own ? after(after(in_own, "/task"), id) : NULL;
    if (!by_id && !in_main_thread)
        return path;
    const int length = in_main_thread ? snprintf(buffer, KEEL_PID_PATH_BYTES, "/proc/%d/task/%d%s", present,
                                                 present, in_main_thread)
                                      : snprintf(buffer, KEEL_PID_PATH_BYTES, "/proc/%d%s", present, by_id);
    return length < KEEL_PID_PATH_BYTES ? buffer : path;
}
