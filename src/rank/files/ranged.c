/* MPI's files, whose use is announced byte by byte. */
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "rank/files.h"
#include "rank/files/announce.h"

/* A file with a higher descriptor counts as read throughout, which is safe. */
static atomic_bool ranged[4096];

bool keel_files_ranged(int fd)
{
    return (size_t)fd < KEEL_COUNT_OF(ranged) && ranged[fd];
}

static void set_ranged(int fd, bool value)
{
    if ((size_t)fd < KEEL_COUNT_OF(ranged))
        ranged[fd] = value;
}

int keel_files_open(const char *path, int flags, unsigned mode)
{
    const int fd = (int)KEEL_DO(keel_deed_open(KEEL_BY_MPI, AT_FDCWD, path, flags),
                                syscall(SYS_openat, AT_FDCWD, path, flags, mode));
    set_ranged(fd, true);
    return fd;
}

int keel_files_close(int fd)
{
    set_ranged(fd, false);
    return (int)syscall(SYS_close, fd);
}

int keel_files_remove(const char *path)
{
    return (int)KEEL_DO(keel_deed_remove(KEEL_BY_MPI, AT_FDCWD, path),
                        syscall(SYS_unlinkat, AT_FDCWD, path, 0));
}

int keel_files_resize(int fd, uint64_t bytes)
{
    return (int)KEEL_DO(keel_deed_resize(KEEL_BY_MPI, fd, (int64_t)bytes), syscall(SYS_ftruncate, fd, bytes));
}

/* The caller is inside Keel, which keeps checkpoints off until the deed is done. */
static void announce(struct keel_deed deed)
{
    keel_deed_end(&deed, false);
}

void keel_files_will_read(int fd, uint64_t offset, uint64_t bytes)
{
    if (bytes)
        announce(keel_deed_read(fd, offset, bytes));
}

void keel_files_will_write(int fd, uint64_t offset, uint64_t bytes)
{
    announce(keel_deed_write(KEEL_BY_MPI, fd, (int64_t)offset, bytes));
}

void keel_files_will_measure(int fd)
{
    announce(keel_deed_read(fd, 0, 0));
}
