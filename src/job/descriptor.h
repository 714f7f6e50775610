/* Descriptors that may be absent, as -1. */
#ifndef KEEL_JOB_DESCRIPTOR_H
#define KEEL_JOB_DESCRIPTOR_H

#include <stdbool.h>
#include <sys/stat.h>
#include <unistd.h>

static inline void keel_close(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

static inline bool keel_is_open_on(int fd, const struct stat *file)
{
    struct stat own;
    return fd >= 0 && !fstat(fd, &own) && own.st_dev == file->st_dev && own.st_ino == file->st_ino;
}

#endif
