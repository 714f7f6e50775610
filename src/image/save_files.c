/* The files that an image maps or holds. */
#include <unistd.h>

#include "base/clock.h"
#include "image/reopen.h"
#include "image/saver.h"
#include "image/sys.h"

/* Of a longer library only this much is read, and its time of modification vouches for the rest. */
#define MOST_HASHED_BYTES (32 * KEEL_MIB)

/* So that each file is read once in the life of a process. Any beyond these are read each time. */
static struct {
    size_t count;
    struct {
        uint64_t stamp, bytes, hash;
    } files[4096];
} hashed;

uint32_t keel_save_file(struct keel_saver *saver, const char *path, uint64_t inode, enum keel_file_kind kind)
{
    /* Not by device, which maps and stat give differently on some file systems. */
    struct keel_table *files = &saver->image.tables[KEEL_IMAGE_FILES];
    uint32_t count = KEEL_TABLE_COUNT(files, struct keel_image_file);
    KEEL_LOOKUP_EACH(found, &saver->files, inode)
        if (strcmp(keel_image_text(&saver->image, keel_image_file(&saver->image, found.index)->path), path) ==
            0)
            return found.index;
    struct keel_image_file file = {
        .path = keel_saver_add_text(saver, path), .inode = inode, .kind = kind, .mode = 0600, .fd = -1};
    keel_table_add(files, &file, sizeof file);
    if (!files->failed)
        keel_lookup_add(&saver->files, inode, count);
    if (files->failed || saver->files.slots.failed || saver->image.tables[KEEL_IMAGE_TEXT].failed)
        keel_saver_fail(saver, -ENOMEM, "note", path);
    return count;
}

static void save_data_extents(struct keel_saver *saver, int fd, uint32_t index)
{
    long size = (long)keel_image_file(&saver->image, index)->bytes;
    for (long end = 0; end < size;) {
        long start = KEEL_SYS(lseek, fd, end, SEEK_DATA);
        if (start == -ENXIO)
            return;
        if (start < 0)
            start = end;
        end = KEEL_SYS(lseek, fd, start, SEEK_HOLE);
        if (end <= start || end > size)
            end = size;
        keel_save_extent(saver, (struct keel_image_extent){
                                    .of_file = true, .owner = index, .offset = start, .bytes = end - start});
    }
}

uint32_t keel_save_unlinked_file(struct keel_saver *saver, int fd, const char *path)
{
    struct stat status = {0};
    KEEL_SYS(fstat, fd, &status);
    uint32_t index = keel_save_file(saver, path, status.st_ino, KEEL_FILE_UNLINKED);
    if (saver->status != KEEL_OK || keel_image_file(&saver->image, index)->fd >= 0)
        return index;

    struct keel_image_file *file = keel_image_file(&saver->image, index);
    long seals = KEEL_SYS(fcntl, fd, F_GET_SEALS);
    file->fd = fd;
    file->bytes = status.st_size;
    file->mode = status.st_mode & ALLPERMS;
    file->seals = seals < 0 ? 0 : seals;
    int reader = keel_reopen(fd, O_RDONLY);
    if (reader < 0) {
        keel_saver_fail(saver, reader, "read", path);
        return index;
    }
    save_data_extents(saver, reader, index);
    KEEL_SYS(close, reader);
    return index;
}

static long hash_code(struct keel_saver *saver, struct keel_image_file *file, const char *path)
{
    for (size_t i = 0; i < hashed.count; i++) {
        if (hashed.files[i].stamp == file->stamp && hashed.files[i].bytes == file->hashed_bytes) {
            file->hash = hashed.files[i].hash;
            return 0;
        }
    }
    long result = keel_image_hash_file(path, file->hashed_bytes, saver->buffer, &file->hash);
    if (result == 0 && hashed.count < KEEL_COUNT_OF(hashed.files)) {
        hashed.files[hashed.count].stamp = file->stamp;
        hashed.files[hashed.count].bytes = file->hashed_bytes;
        hashed.files[hashed.count++].hash = file->hash;
    }
    return result;
}

static void save_identity(struct keel_saver *saver, struct keel_image_file *file)
{
    const char *path = keel_image_text(&saver->image, file->path);
    struct stat status = {0};
    long result = KEEL_SYS(stat, path, &status);
    if (result == 0) {
        bool program = strcmp(path, keel_image_text(&saver->image, saver->image.header.executable)) == 0;
        file->bytes = status.st_size;
        file->stamp = keel_image_stamp(&status);
        file->modified_ns = keel_timespec_ns(status.st_mtim);
        /* What follows a library's mapped part is for debuggers, and is often most of it. */
        file->mapped_bytes = keel_min(file->mapped_bytes, file->bytes);
        file->hashed_bytes = keel_min(program ? file->bytes : file->mapped_bytes, MOST_HASHED_BYTES);
        result = hash_code(saver, file, path);
    }
    if (result < 0)
        keel_saver_fail(saver, result, "read", path);
}

void keel_save_code_identities(struct keel_saver *saver)
{
    KEEL_TABLE_EACH(struct keel_image_file, file, &saver->image.tables[KEEL_IMAGE_FILES])
        if (file->kind == KEEL_FILE_CODE)
            save_identity(saver, file);
}
