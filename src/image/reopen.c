#include "image/reopen.h"

#include <stdio.h>
#include <sys/stat.h>

#include "image/sys.h"

int keel_reopen_path(const char *path, int flags)
{
    int fd = keel_sys_open(path, flags);
    struct stat status = {0};
    if (fd != -EACCES || KEEL_SYS(stat, path, &status) < 0 ||
        KEEL_SYS(chmod, path, (status.st_mode & ALLPERMS) | S_IRUSR | S_IWUSR) < 0)
        return fd;
    fd = keel_sys_open(path, flags);
    KEEL_SYS(chmod, path, status.st_mode & ALLPERMS);
    return fd;
}

int keel_reopen(int fd, int flags)
{
    char path[64];
    (void)snprintf(path, sizeof path, "/proc/thread-self/fd/%d", fd);
    return keel_reopen_path(path, flags);
}
