#include "job/store/files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/bits.h"

enum { CHUNK_BYTES = 128 * 1024, END_BYTES = 4096 };

bool keel_read_at(int fd, void *bytes, size_t size, uint64_t offset)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(fd, (char *)bytes + done, size - done, (off_t)(offset + done));
        if (got > 0) {
            done += (size_t)got;
        } else if (got == 0) {
            errno = EIO;
            return false;
        } else if (errno != EINTR) {
            return false;
        }
    }
    return true;
}

bool keel_write_at(int fd, const void *bytes, size_t size, uint64_t offset)
{
    for (size_t done = 0; done < size;) {
        ssize_t put = pwrite(fd, (const char *)bytes + done, size - done, (off_t)(offset + done));
        if (put >= 0)
            done += (size_t)put;
        else if (errno != EINTR)
            return false;
    }
    return true;
}

bool keel_copy_range(int from, uint64_t from_offset, int to, uint64_t to_offset, uint64_t size)
{
    /* The kernel shares blocks where the file system can. Whatever it declines is copied by hand. */
    uint64_t done = 0;
    for (ssize_t step = 1; done < size && step > 0; done += step > 0 ? (uint64_t)step : 0) {
        off64_t source = (off64_t)(from_offset + done), target = (off64_t)(to_offset + done);
        step = copy_file_range(from, &source, to, &target, size - done, 0);
    }
    char chunk[CHUNK_BYTES];
    for (; done < size; done += sizeof chunk) {
        size_t step = keel_min(size - done, sizeof chunk);
        if (!keel_read_at(from, chunk, step, from_offset + done) ||
            !keel_write_at(to, chunk, step, to_offset + done))
            return false;
    }
    return true;
}

static bool hash_range(XXH3_state_t *hash, int fd, uint64_t offset, uint64_t size)
{
    char chunk[CHUNK_BYTES];
    for (uint64_t done = 0; done < size; done += sizeof chunk) {
        size_t step = keel_min(size - done, sizeof chunk);
        if (!keel_read_at(fd, chunk, step, offset + done))
            return false;
        XXH3_64bits_update(hash, chunk, step);
    }
    return true;
}

bool keel_seal_file(int fd, enum keel_seal_extent extent, struct keel_seal *seal)
{
    struct stat status;
    if (fstat(fd, &status) != 0)
        return false;
    uint64_t bytes = (uint64_t)status.st_size;
    uint64_t head = extent == KEEL_SEAL_WHOLE ? bytes : keel_min(bytes, END_BYTES);
    uint64_t tail = keel_min(bytes - head, END_BYTES);

    XXH3_state_t hash;
    XXH3_64bits_reset(&hash);
    if (!hash_range(&hash, fd, 0, head) || !hash_range(&hash, fd, bytes - tail, tail))
        return false;
    *seal = (struct keel_seal){.bytes = bytes, .checksum = XXH3_64bits_digest(&hash)};
    return true;
}

static enum keel_status compare_seal(int fd, const char *path, const char *name, enum keel_seal_extent extent,
                                     struct keel_seal seal, struct keel_error *why)
{
    struct keel_seal found;
    if (!keel_seal_file(fd, extent, &found))
        return keel_fail_file(why, "read", path, name);
    if (found.bytes != seal.bytes)
        return keel_fail(why, KEEL_ERR_CORRUPT, "%s/%s is %s: it has %" PRIu64 " bytes in place of %" PRIu64,
                         path, name, found.bytes < seal.bytes ? "truncated" : "corrupt", found.bytes,
                         seal.bytes);
    if (found.checksum != seal.checksum)
        return keel_fail(why, KEEL_ERR_CORRUPT, "%s/%s is corrupt: its checksum is not the manifest's", path,
                         name);
    return KEEL_OK;
}

enum keel_status keel_open_sealed(int folder, const char *path, const char *name,
                                  enum keel_seal_extent extent, struct keel_seal seal, int *fd,
                                  struct keel_error *why)
{
    *fd = openat(folder, name, O_RDONLY | O_CLOEXEC);
    if (*fd < 0 && errno == ENOENT)
        return keel_fail(why, KEEL_ERR_CORRUPT, "%s/%s is missing", path, name);
    if (*fd < 0)
        return keel_fail_file(why, "read", path, name);
    enum keel_status status = compare_seal(*fd, path, name, extent, seal, why);
    if (status != KEEL_OK) {
        close(*fd);
        *fd = -1;
    }
    return status;
}

bool keel_each_entry(int folder, bool (*visit)(void *context, int folder, const char *name), void *context)
{
    struct dirent **entries;
    int count = scandirat(folder, ".", &entries, NULL, NULL);
    if (count < 0)
        return false;
    bool going = true;
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        if (going && strcmp(name, ".") != 0 && strcmp(name, "..") != 0)
            going = visit(context, folder, name);
        free(entries[i]);
    }
    free(entries);
    return going;
}

static bool remove_entry(void *context, int folder, const char *name)
{
    (void)context;
    keel_remove_tree(folder, name);
    return true;
}

void keel_remove_tree(int folder, const char *name)
{
    if (unlinkat(folder, name, 0) == 0 || errno == ENOENT)
        return;
    int inner = openat(folder, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (inner < 0)
        return;
    keel_each_entry(inner, remove_entry, NULL);
    close(inner);
    unlinkat(folder, name, AT_REMOVEDIR);
}

void keel_close_quietly(int fd)
{
    int cause = errno;
    if (fd >= 0)
        close(fd);
    errno = cause;
}

enum keel_status keel_fail_file(struct keel_error *why, const char *verb, const char *path, const char *name)
{
    bool full = errno == ENOSPC || errno == EDQUOT || errno == EFBIG;
    return keel_fail(why, full ? KEEL_ERR_NO_SPACE : KEEL_ERR_SYSTEM, "cannot %s %s/%s: %s%s", verb, path,
                     name, strerror(errno), full ? "; make room there, or choose another --store" : "");
}
