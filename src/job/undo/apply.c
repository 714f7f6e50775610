#include "job/undo/apply.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "job/store/files.h"
#include "rank/files/ledger.h"

bool keel_inspect(int folder, const char *path, struct statx *status)
{
    return statx(folder, path, AT_SYMLINK_NOFOLLOW, STATX_BASIC_STATS | KEEL_INODE_FIELDS, status) == 0;
}

int keel_open_regardless(int folder, const char *path, int access)
{
    const int flags = access | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;
    int fd = openat(folder, path, flags);
    struct statx status;
    if (fd >= 0 || errno != EACCES || !keel_inspect(folder, path, &status))
        return fd;
    if (fchmodat(folder, path, (status.stx_mode & ALLPERMS) | S_IRUSR | S_IWUSR, 0) < 0) {
        errno = EACCES;
        return -1;
    }
    fd = openat(folder, path, flags);
    const int cause = errno;
    fchmodat(folder, path, status.stx_mode & ALLPERMS, 0);
    errno = cause;
    return fd;
}

static bool sync_one(const char *path, bool whole_file_system)
{
    struct statx status;
    if (!keel_inspect(AT_FDCWD, path, &status) || !(S_ISREG(status.stx_mode) || S_ISDIR(status.stx_mode)))
        return true;
    const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    const bool synced = fd < 0 || (whole_file_system ? syncfs(fd) : fsync(fd)) == 0 || errno == EINVAL;
    keel_close_quietly(fd);
    return synced;
}

bool keel_sync_path(const char *path, bool whole_file_system)
{
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s", path);
    return sync_one(path, false) && sync_one(dirname(folder), whole_file_system);
}

static bool clear_name(const char *path)
{
    return remove(path) == 0 || errno == ENOENT || errno == ENOTDIR;
}

static bool move_back(const char *path, const char *from)
{
    struct statx status;
    return keel_inspect(AT_FDCWD, path, &status) || rename(from, path) == 0;
}

/* For a store that has been moved to another file system. */
static bool copy_back(int folder, const char *kept, const struct statx *status, const char *path)
{
    const int from = keel_open_regardless(folder, kept, O_RDONLY);
    const int to = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, KEEL_PRIVATE_FILE);
    const bool copied = from >= 0 && to >= 0 && keel_copy_range(from, 0, to, 0, status->stx_size) &&
                        fchmod(to, status->stx_mode & ALLPERMS) == 0;
    keel_close_quietly(from);
    keel_close_quietly(to);
    return copied;
}

static bool link_back(int folder, const char *kept, const char *path)
{
    struct statx old, now;
    if (!keel_inspect(folder, kept, &old))
        return false;
    if (keel_inspect(AT_FDCWD, path, &now) && keel_inode_key(&now) == keel_inode_key(&old))
        return true;
    return clear_name(path) && (linkat(folder, kept, AT_FDCWD, path, 0) == 0 ||
                                (errno == EXDEV && copy_back(folder, kept, &old, path)));
}

static bool make_node(const struct keel_undo_record *record)
{
    const char *path = record->paths;
    struct statx now;
    const bool there = keel_inspect(AT_FDCWD, path, &now) &&
                       (now.stx_mode & S_IFMT) == (record->mode & S_IFMT) &&
                       (S_ISDIR(record->mode) || keel_inode_key(&now) == record->inode);
    if (S_ISLNK(record->mode))
        return clear_name(path) && symlink(keel_other_path(path), path) == 0;
    if (!there) {
        if (!clear_name(path))
            return false;
        if ((S_ISDIR(record->mode) ? mkdir(path, record->mode & ALLPERMS) : mknod(path, record->mode, 0)) < 0)
            return false;
    }
    return (there && now.stx_mode == record->mode) || chmod(path, record->mode & ALLPERMS) == 0;
}

static bool write_zeros(int fd, uint64_t start, uint64_t end)
{
    static const char zeros[1 << 14];
    if (start >= end ||
        fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)start, (off_t)(end - start)) == 0)
        return true;
    for (; start < end; start += sizeof zeros)
        if (!keel_write_at(fd, zeros, keel_min(sizeof zeros, end - start), start))
            return false;
    return true;
}

/* Only its owner may date a file, and the contents are right without. */
static bool set_size(int fd, const struct keel_undo_record *record)
{
    if (ftruncate(fd, (off_t)record->end) < 0)
        return false;
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, {record->changed_s, record->changed_ns}};
    futimens(fd, times);
    return true;
}

static bool put_contents(const struct keel_records *records, const struct keel_undo_record *record)
{
    const int fd = keel_open_regardless(records->folder, record->paths, O_WRONLY);
    if (fd < 0)
        return false;
    bool done;
    if (record->kind == KEEL_UNDO_RECORD_SIZE)
        done = set_size(fd, record);
    else if (record->kind == KEEL_UNDO_RECORD_ZEROS)
        done = write_zeros(fd, record->start, record->end);
    else
        done = keel_copy_range(records->copies_fd, record->copy_offset, fd, record->start,
                               record->end - record->start);
    done = done && (!records->durable || fsync(fd) == 0);
    keel_close_quietly(fd);
    return done;
}

static bool put_name(const struct keel_records *records, const struct keel_undo_record *record)
{
    const char *path = record->paths;
    switch (record->kind) {
    case KEEL_UNDO_RECORD_ABSENT:
        return clear_name(path);
    case KEEL_UNDO_RECORD_MOVED:
        return move_back(path, keel_other_path(path));
    case KEEL_UNDO_RECORD_KEPT:
        return link_back(records->folder, keel_other_path(path), path);
    case KEEL_UNDO_RECORD_NODE:
        return make_node(record);
    case KEEL_UNDO_RECORD_MODE:
        return fchmodat(records->folder, path, record->mode & ALLPERMS, 0) == 0;
    default:
        errno = EINVAL;
        return false;
    }
}

bool keel_undo_record_apply(const struct keel_records *records, const struct keel_undo_record *record)
{
    if (record->kind >= KEEL_UNDO_RECORD_SIZE)
        return put_contents(records, record);
    return put_name(records, record) && (!records->durable || keel_sync_path(record->paths, false));
}

bool keel_withdraw_writes(const char *path, const struct keel_spans *written, uint64_t old_size,
                          uint64_t size)
{
    const int fd = keel_open_regardless(AT_FDCWD, path, O_WRONLY);
    struct stat status;
    bool done = fd >= 0 && fstat(fd, &status) == 0;
    if (done)
        size = keel_max(old_size, keel_min(size, (uint64_t)status.st_size));
    done = done && ((uint64_t)status.st_size == size || ftruncate(fd, (off_t)size) == 0);
    for (size_t i = 0; done && i < written->count; i++)
        done = write_zeros(fd, keel_max(written->items[i].start, old_size),
                           keel_min(written->items[i].end, size));
    keel_close_quietly(fd);
    return done;
}
