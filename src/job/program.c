#include "job/program.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "job/aggregators.h"

/* 0, or the errno that running it would give. */
static int try_path(char path[PATH_MAX], const char *folder, size_t length, const char *name)
{
    struct stat file;
    if (snprintf(path, PATH_MAX, "%.*s%s%s", (int)length, folder, length ? "/" : "", name) >= PATH_MAX)
        return ENAMETOOLONG;
    if (stat(path, &file))
        return errno;
    if (S_ISDIR(file.st_mode))
        return EISDIR;
    return S_ISREG(file.st_mode) && !access(path, X_OK) ? 0 : EACCES;
}

static int search(const char *name, char path[PATH_MAX])
{
    const char *folders = getenv("PATH");
    int error = ENOENT;
    for (folders = folders ? folders : "/usr/local/bin:/usr/bin:/bin"; *folders && error;) {
        const size_t length = strcspn(folders, ":");
        struct stat file;
        const int found = length ? try_path(path, folders, length, name) : try_path(path, ".", 1, name);
        if (!found || (found == EACCES && !stat(path, &file)))
            error = found;
        folders += length + (folders[length] == ':');
    }
    return error == ENOENT ? try_path(path, ".", 1, name) : error;
}

int keel_program_find(const char *name, char path[PATH_MAX], struct keel_error *why)
{
    const int error = !*name ? ENOENT : strchr(name, '/') ? try_path(path, "", 0, name) : search(name, path);
    if (!error)
        return 0;
    if (error == ENOENT || error == ENOTDIR) {
        keel_fail(why, KEEL_ERR_ARGUMENT, "cannot run '%s': no such program was found", name);
        return KEEL_EXIT_NOT_FOUND;
    }
    keel_fail(why, KEEL_ERR_ARGUMENT, "cannot run '%s': %s", name,
              error == EACCES ? "it is not executable (permission denied)" : strerror(error));
    return KEEL_EXIT_NOT_EXECUTABLE;
}

enum keel_status keel_find_self(char path[PATH_MAX], struct keel_error *why)
{
    if (realpath("/proc/self/exe", path))
        return KEEL_OK;
    return keel_fail(why, KEEL_ERR_SYSTEM, "cannot find where keel is installed: /proc/self/exe: %s",
                     strerror(errno));
}

enum keel_status keel_find_build(char build[PATH_MAX], struct keel_error *why)
{
    const enum keel_status status = keel_find_self(build, why);
    for (int up = 0; up < 2 && !status; up++) {
        char *slash = strrchr(build, '/');
        if (slash)
            slash[slash == build] = '\0';
    }
    return status;
}

enum keel_status keel_find_aggregator(char path[PATH_MAX], struct keel_error *why)
{
    char build[PATH_MAX];
    if (keel_find_build(build, why))
        return why->status;
    if (snprintf(path, PATH_MAX, "%s/" KEEL_AGGREGATOR_PROGRAM, build) < PATH_MAX && !access(path, X_OK))
        return KEEL_OK;
    return keel_fail(why, KEEL_ERR_SYSTEM, "cannot run %s; install Keel again", path);
}
