/* Changing a file's contents through a descriptor. */
#include <aio.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <sys/sendfile.h>
#include <sys/uio.h>
#include <unistd.h>

#include "image/image.h"
#include "rank/files/deed.h"
#include "rank/interpose/next.h"
#include "rank/pid.h"

#ifndef RWF_NOAPPEND
#define RWF_NOAPPEND 0x20
#endif

/* Cancellation is off during a deed, so a thread that only ever writes is cancelled here. */
static struct keel_deed writing(int fd, int64_t offset, uint64_t bytes)
{
    pthread_testcancel();
    return keel_deed_write(KEEL_BY_PROGRAM, fd, offset, bytes);
}

static struct keel_deed gathering(int fd, int64_t offset, const struct iovec *parts, int count, int flags)
{
    uint64_t bytes = 0;
    for (int i = 0; parts && count <= IOV_MAX && i < count; i++)
        bytes += parts[i].iov_len;
    return flags & RWF_NOAPPEND ? keel_deed_overwrite(fd, offset, bytes) : writing(fd, offset, bytes);
}

/* A checkpoint's signal makes a write that waits for room in a pipe return with part of its bytes. */
ssize_t write(int fd, const void *data, size_t bytes)
{
    for (size_t done = 0;;) {
        const unsigned interruptions = keel_image_interruptions();
        const ssize_t wrote = KEEL_DO(writing(fd, KEEL_AT_POSITION, bytes - done),
                                      KEEL_NEXT(write)(fd, (const char *)data + done, bytes - done));
        if (wrote <= 0)
            return done ? (ssize_t)done : wrote;
        done += (size_t)wrote;
        if (done == bytes || keel_image_interruptions() == interruptions)
            return (ssize_t)done;
    }
}

ssize_t pwrite(int fd, const void *data, size_t bytes, off_t offset)
{
    return KEEL_DO(writing(fd, offset, bytes), KEEL_NEXT(pwrite)(fd, data, bytes, offset));
}

ssize_t pwrite64(int fd, const void *data, size_t bytes, off64_t offset)
{
    return KEEL_DO(writing(fd, offset, bytes), KEEL_NEXT(pwrite64)(fd, data, bytes, offset));
}

ssize_t writev(int fd, const struct iovec *parts, int count)
{
    const unsigned interruptions = keel_image_interruptions();
    ssize_t done =
        KEEL_DO(gathering(fd, KEEL_AT_POSITION, parts, count, 0), KEEL_NEXT(writev)(fd, parts, count));
    if (done <= 0 || keel_image_interruptions() == interruptions)
        return done;
    size_t end = 0;
    for (int i = 0; i < count && (size_t)done >= end; i++) {
        end += parts[i].iov_len;
        const size_t rest = end > (size_t)done ? end - (size_t)done : 0;
        const ssize_t wrote = rest ? write(fd, (char *)parts[i].iov_base + parts[i].iov_len - rest, rest) : 0;
        done += wrote > 0 ? wrote : 0;
    }
    return done;
}

ssize_t pwritev(int fd, const struct iovec *parts, int count, off_t offset)
{
    return KEEL_DO(gathering(fd, offset, parts, count, 0), KEEL_NEXT(pwritev)(fd, parts, count, offset));
}

ssize_t pwritev64(int fd, const struct iovec *parts, int count, off64_t offset)
{
    return KEEL_DO(gathering(fd, offset, parts, count, 0), KEEL_NEXT(pwritev64)(fd, parts, count, offset));
}

ssize_t pwritev2(int fd, const struct iovec *parts, int count, off_t offset, int flags)
{
    return KEEL_DO(gathering(fd, offset, parts, count, flags),
                   KEEL_NEXT(pwritev2)(fd, parts, count, offset, flags));
}

ssize_t pwritev64v2(int fd, const struct iovec *parts, int count, off64_t offset, int flags)
{
    return KEEL_DO(gathering(fd, offset, parts, count, flags),
                   KEEL_NEXT(pwritev64v2)(fd, parts, count, offset, flags));
}

ssize_t sendfile(int fd, int source, off_t *source_offset, size_t bytes)
{
    return KEEL_DO(writing(fd, KEEL_AT_POSITION, bytes),
                   KEEL_NEXT(sendfile)(fd, source, source_offset, bytes));
}

ssize_t sendfile64(int fd, int source, off64_t *source_offset, size_t bytes)
{
    return KEEL_DO(writing(fd, KEEL_AT_POSITION, bytes),
                   KEEL_NEXT(sendfile64)(fd, source, source_offset, bytes));
}

ssize_t copy_file_range(int source, off64_t *source_offset, int fd, off64_t *offset, size_t bytes,
                        unsigned flags)
{
    return KEEL_DO(writing(fd, offset ? *offset : KEEL_AT_POSITION, bytes),
                   KEEL_NEXT(copy_file_range)(source, source_offset, fd, offset, bytes, flags));
}

/* The source is a pipe, and may keep it waiting for any time: the hold cannot cover that. */
ssize_t splice(int source, off64_t *source_offset, int fd, off64_t *offset, size_t bytes, unsigned flags)
{
    struct keel_deed deed = writing(fd, offset ? *offset : KEEL_AT_POSITION, bytes);
    keel_deed_end(&deed, false);
    return KEEL_NEXT(splice)(source, source_offset, fd, offset, bytes, flags);
}

int aio_write(struct aiocb *request)
{
    return KEEL_DO(
        keel_deed_write(KEEL_BY_PROGRAM, request->aio_fildes, request->aio_offset, request->aio_nbytes),
        KEEL_NEXT(aio_write)(request));
}

int aio_write64(struct aiocb64 *request)
{
    return KEEL_DO(
        keel_deed_write(KEEL_BY_PROGRAM, request->aio_fildes, request->aio_offset, request->aio_nbytes),
        KEEL_NEXT(aio_write64)(request));
}

int truncate(const char *name, off_t size)
{
    return KEEL_DO(keel_deed_truncate(name, size), KEEL_NEXT(truncate)(KEEL_HOST_PATH(name), size));
}

int truncate64(const char *name, off64_t size)
{
    return KEEL_DO(keel_deed_truncate(name, size), KEEL_NEXT(truncate64)(KEEL_HOST_PATH(name), size));
}

int ftruncate(int fd, off_t size)
{
    return KEEL_DO(keel_deed_resize(KEEL_BY_PROGRAM, fd, size), KEEL_NEXT(ftruncate)(fd, size));
}

int ftruncate64(int fd, off64_t size)
{
    return KEEL_DO(keel_deed_resize(KEEL_BY_PROGRAM, fd, size), KEEL_NEXT(ftruncate64)(fd, size));
}

static struct keel_deed allocating(int fd, int mode, int64_t offset, int64_t bytes)
{
    if (mode & (FALLOC_FL_COLLAPSE_RANGE | FALLOC_FL_INSERT_RANGE))
        return keel_deed_resize(KEEL_BY_PROGRAM, fd, offset);
    if (mode & ~(FALLOC_FL_KEEP_SIZE | FALLOC_FL_UNSHARE_RANGE)) /* each of the others makes zeroes */
        return keel_deed_overwrite(fd, offset, (uint64_t)bytes);
    /* Only the size can change, as if the file were cut beyond its end. */
    return keel_deed_resize(KEEL_BY_PROGRAM, fd, INT64_MAX);
}

int fallocate(int fd, int mode, off_t offset, off_t bytes)
{
    return KEEL_DO(allocating(fd, mode, offset, bytes), KEEL_NEXT(fallocate)(fd, mode, offset, bytes));
}

int fallocate64(int fd, int mode, off64_t offset, off64_t bytes)
{
    return KEEL_DO(allocating(fd, mode, offset, bytes), KEEL_NEXT(fallocate64)(fd, mode, offset, bytes));
}

int posix_fallocate(int fd, off_t offset, off_t bytes)
{
    return KEEL_DO(allocating(fd, 0, offset, bytes), KEEL_NEXT(posix_fallocate)(fd, offset, bytes));
}

int posix_fallocate64(int fd, off64_t offset, off64_t bytes)
{
    return KEEL_DO(allocating(fd, 0, offset, bytes), KEEL_NEXT(posix_fallocate64)(fd, offset, bytes));
}
