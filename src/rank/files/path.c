#include "rank/files/path.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MOST_LINKS = 40 }; /* as in the kernel */

static bool read_link(const char *link, char target[PATH_MAX])
{
    const long length = syscall(SYS_readlinkat, AT_FDCWD, link, target, PATH_MAX);
    if (length <= 0 || length >= PATH_MAX)
        return false;
    target[length] = '\0';
    return true;
}

bool keel_path_of(int fd, char path[PATH_MAX])
{
    if (fd == AT_FDCWD)
        return syscall(SYS_getcwd, path, PATH_MAX) > 0 && path[0] == '/';
    static const char folder[] = "/proc/thread-self/fd/";
    char link[sizeof folder + 10];
    char *start = link + sizeof link;
    *--start = '\0';
    unsigned rest = (unsigned)fd;
    do
        *--start = (char)('0' + rest % 10);
    while (rest /= 10);
    start -= sizeof folder - 1;
    memcpy(start, folder, sizeof folder - 1);
    return read_link(start, path) && path[0] == '/';
}

static bool append(char path[PATH_MAX], const char *tail, size_t bytes)
{
    size_t length = strlen(path);
    if (length + 1 + bytes >= PATH_MAX)
        return false;
    if (bytes && path[length - 1] != '/')
        path[length++] = '/';
    memcpy(path + length, tail, bytes);
    path[length + bytes] = '\0';
    return true;
}

/* Where the last component of the first `end` bytes begins. */
static size_t last_component(const char *name, size_t end)
{
    while (end > 0 && name[end - 1] == '/')
        end--;
    while (end > 0 && name[end - 1] != '/')
        end--;
    return end;
}

bool keel_path_resolve(int folder, const char *name, char path[PATH_MAX])
{
    size_t end = strlen(name);
    if (end >= PATH_MAX)
        return false;
    while (end > 1 && name[end - 1] == '/')
        end--;
    size_t cut = last_component(name, end);
    if (end - cut <= 2 && strncmp(name + cut, "..", end - cut) == 0)
        cut = end;
    for (; cut > 0; cut = last_component(name, cut)) {
        memcpy(path, name, cut);
        path[cut] = '\0';
        const long parent = syscall(SYS_openat, folder, path, O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (parent >= 0) {
            const bool found = keel_path_of((int)parent, path);
            syscall(SYS_close, parent);
            return found && append(path, name + cut, end - cut);
        }
        if (errno == EMFILE || errno == ENFILE)
            return false;
    }
    if (name[0] != '/')
        return keel_path_of(folder, path) && append(path, name, end);
    memcpy(path, "/", 2);
    return append(path, name + 1, end - 1);
}

bool keel_path_follow(char path[PATH_MAX], char scratch[PATH_MAX])
{
    for (int links = 0; links < MOST_LINKS && read_link(path, scratch); links++) {
        if (scratch[0] != '/') {
            const size_t folder = last_component(path, strlen(path));
            const size_t bytes = strlen(scratch) + 1;
            if (folder + bytes > PATH_MAX)
                return false;
            memmove(scratch + folder, scratch, bytes);
            memmove(scratch, path, folder); // NOLINT(bugprone-not-null-terminated-result): the rest follows
        }
        if (!keel_path_resolve(AT_FDCWD, scratch, path))
            return false;
    }
    return true;
}

bool keel_path_as_written(int folder, const char *name, char path[PATH_MAX])
{
    if (name[0] != '/')
        return keel_path_of(folder, path) && append(path, name, strlen(name));
    memcpy(path, "/", 2);
    return append(path, name + 1, strlen(name + 1));
}

static const char *after(const char *path, const char *prefix)
{
    return strncmp(path, prefix, strlen(prefix)) == 0 ? path + strlen(prefix) : NULL;
}

bool keel_path_left_alone(const char *path)
{
    /* Python checks each of these against its source and replaces it atomically, so any state will do,
     * while every rank's writing them would rule out a replay. */
    const char *cache = strstr(path, "/__pycache__");
    if (cache) {
        const char *rest = after(cache, "/__pycache__");
        if (!*rest || (*rest == '/' && strstr(rest, ".pyc")))
            return true;
    }
    /* The files directly in /dev/shm are shared memory objects; its folders hold ordinary files. */
    const char *shared = after(path, "/dev/shm/");
    if (shared)
        return !strchr(shared, '/');
    return after(path, "/dev/") || after(path, "/proc/") || after(path, "/sys/");
}
