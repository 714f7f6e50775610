/* Writing, committing and reading a checkpoint's files. */
#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/bits.h"
#include "image/image.h"
#include "job/store/private.h"

/* Parts are numbered: these two, then each rank's image and frames. One that is empty has no file. */
enum { STATE, COMMONS, FIRST_IMAGE };

struct name {
    char text[32];
};

/* The file of the commons is a series of these, each followed by its data. The last has none, and its offset
 * is the size of the commons. */
struct extent {
    uint64_t offset, bytes;
};

static size_t image_part(int rank)
{
    return FIRST_IMAGE + 2 * (size_t)rank;
}

static size_t frames_part(int rank)
{
    return image_part(rank) + 1;
}

static size_t part_count(const struct keel_store *store)
{
    return image_part(store->info.job.ranks);
}

static bool is_image(size_t part)
{
    return part >= FIRST_IMAGE && (part - FIRST_IMAGE) % 2 == 0;
}

static enum keel_seal_extent seal_extent(size_t part)
{
    return is_image(part) ? KEEL_SEAL_ENDS : KEEL_SEAL_WHOLE;
}

static struct name name_in(uint64_t checkpoint, size_t part)
{
    struct name name;
    char set = checkpoint % 2 ? 'a' : 'b';
    if (part < FIRST_IMAGE)
        snprintf(name.text, sizeof name.text, "%c.%s", set, part == STATE ? "state" : "commons");
    else
        snprintf(name.text, sizeof name.text, "%c.%s.%d", set, is_image(part) ? "image" : "frames",
                 (int)((part - FIRST_IMAGE) / 2));
    return name;
}

static struct name committed_name(const struct keel_store *store, size_t part)
{
    return name_in(store->info.checkpoint, part);
}

static struct name spare_name(const struct keel_store *store, size_t part)
{
    return name_in(store->info.checkpoint + 1, part);
}

static enum keel_status fail_write(const struct keel_store *store, size_t part, struct keel_error *why)
{
    return keel_fail_file(why, "write", store->folder.path, spare_name(store, part).text);
}

static enum keel_status sync_names(struct keel_store *store, struct keel_error *why)
{
    /* EINVAL: this file system has nothing to sync in a folder. */
    if (store->info.named && store->names_unsynced && fsync(store->folder.fd) != 0 && errno != EINVAL)
        return keel_fail_file(why, "sync", store->folder.path, "");
    store->names_unsynced = false;
    return KEEL_OK;
}

/* The files are unlinked, not truncated, so that a rank which still writes to one cannot spoil a later
 * checkpoint. */
static void remove_spare(struct keel_store *store)
{
    for (size_t part = 0; part < part_count(store); part++)
        unlinkat(store->folder.fd, spare_name(store, part).text, 0);
    unlinkat(store->folder.fd, KEEL_MANIFEST_DRAFT, 0);
    store->spare_unknown = false;
}

static bool close_part(struct keel_store *store)
{
    bool closed = !store->open_part || close(store->open_fd) == 0;
    store->open_part = NULL;
    return closed;
}

enum keel_status keel_store_begin(struct keel_store *store, struct keel_error *why)
{
    if (!store->parts)
        store->parts = calloc(part_count(store), sizeof *store->parts);
    if (!store->parts)
        return keel_fail(why, KEEL_ERR_NO_MEMORY, "no memory for a checkpoint");
    for (size_t part = 0; part < part_count(store); part++)
        store->parts[part] = (struct keel_store_part){.store = store};

    /* The older checkpoint is about to be overwritten, so the disk must know of the newer. */
    enum keel_status status = sync_names(store, why);
    if (status == KEEL_OK)
        status = keel_folder_check_present(&store->folder, why);
    if (status == KEEL_OK && store->spare_unknown)
        remove_spare(store);
    return status;
}

void keel_store_abandon(struct keel_store *store)
{
    close_part(store);
    if (sync_names(store, NULL) == KEEL_OK)
        remove_spare(store);
    else
        store->spare_unknown = true;
}

/* An older file keeps its contents: writing over pages and blocks is much faster than getting new ones. */
static int open_spare(struct keel_store *store, size_t part)
{
    struct name name = spare_name(store, part);
    int fd = openat(store->folder.fd, name.text, O_RDWR | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT) {
        fd = openat(store->folder.fd, name.text, O_RDWR | O_CREAT | O_CLOEXEC, KEEL_PRIVATE_FILE);
        store->names_unsynced = true;
    }
    store->parts[part].opened = fd >= 0;
    return fd;
}

enum keel_status keel_store_image_file(struct keel_store *store, int rank, int *fd, struct keel_error *why)
{
    assert(store->parts && rank >= 0 && rank < store->info.job.ranks);
    *fd = open_spare(store, image_part(rank));
    return *fd >= 0 ? KEEL_OK : fail_write(store, image_part(rank), why);
}

void keel_store_next_paths(const struct keel_store *store, int rank, char image[PATH_MAX],
                           char frames[PATH_MAX])
{
    snprintf(image, PATH_MAX, "%s/%s", store->folder.path, spare_name(store, image_part(rank)).text);
    snprintf(frames, PATH_MAX, "%s/%s", store->folder.path, spare_name(store, frames_part(rank)).text);
}

enum keel_status keel_store_adopt_frames(struct keel_store *store, int rank, uint64_t bytes, int *fd,
                                         struct keel_error *why)
{
    const size_t part = frames_part(rank);
    struct stat file;
    /* Creating it gets past a network file system's memory that there was no such file. */
    *fd = open_spare(store, part);
    store->parts[part].bytes = bytes;
    store->names_unsynced = true;
    if (*fd < 0)
        return fail_write(store, part, why);
    if (!fstat(*fd, &file) && (uint64_t)file.st_size >= bytes)
        return KEEL_OK;
    close(*fd);
    return keel_fail(why, KEEL_ERR_CORRUPT, "%s/%s lacks what the host of rank %d has written to it",
                     store->folder.path, spare_name(store, part).text, rank);
}

/* Makes open_fd the part's file. One is open at a time, however many ranks there are. */
static bool select_part(struct keel_store *store, size_t part)
{
    if (store->open_part == &store->parts[part])
        return true;
    if (!close_part(store))
        return false;
    store->open_fd = open_spare(store, part);
    if (store->open_fd >= 0)
        store->open_part = &store->parts[part];
    return store->open_fd >= 0;
}

static enum keel_status write_part(void *context, uint64_t offset, const void *bytes, size_t size,
                                   struct keel_error *why)
{
    struct keel_store_part *written = context;
    struct keel_store *store = written->store;
    size_t part = (size_t)(written - store->parts);
    if (size == 0)
        return KEEL_OK;
    if (!select_part(store, part) || !keel_write_at(store->open_fd, bytes, size, offset))
        return fail_write(store, part, why);
    written->bytes = keel_max(written->bytes, offset + size);
    return KEEL_OK;
}

struct keel_sink keel_store_frames_sink(struct keel_store *store, int rank)
{
    assert(store->parts && rank >= 0 && rank < store->info.job.ranks);
    return (struct keel_sink){.write = write_part, .context = &store->parts[frames_part(rank)]};
}

enum keel_status keel_store_save_state(struct keel_store *store, const void *bytes, size_t size,
                                       struct keel_error *why)
{
    return write_part(&store->parts[STATE], 0, bytes, size, why);
}

static bool append_extent(struct keel_store *store, int commons_fd, struct extent extent)
{
    uint64_t at = store->parts[COMMONS].bytes;
    store->parts[COMMONS].bytes += sizeof extent + extent.bytes;
    return select_part(store, COMMONS) && keel_write_at(store->open_fd, &extent, sizeof extent, at) &&
           keel_copy_range(commons_fd, extent.offset, store->open_fd, at + sizeof extent, extent.bytes);
}

static bool append_commons(struct keel_store *store, int commons_fd)
{
    struct stat status;
    if (fstat(commons_fd, &status) != 0)
        return false;
    if (status.st_size == 0)
        return true;
    off_t end = 0;
    for (off_t start; (start = lseek(commons_fd, end, SEEK_DATA)) >= 0;) {
        end = lseek(commons_fd, start, SEEK_HOLE);
        if (end < 0 || !append_extent(store, commons_fd, (struct extent){start, end - start}))
            return false;
    }
    return errno == ENXIO && append_extent(store, commons_fd, (struct extent){.offset = status.st_size});
}

enum keel_status keel_store_save_commons(struct keel_store *store, int commons_fd, struct keel_error *why)
{
    return append_commons(store, commons_fd) ? KEEL_OK : fail_write(store, COMMONS, why);
}

/* Gives the part's file its final size, and enters its seal in `files`. */
static bool finish_part(struct keel_store *store, size_t part, json_t *files, uint64_t *total_bytes)
{
    struct name name = spare_name(store, part);
    if (!store->parts[part].opened) {
        assert(!is_image(part));
        unlinkat(store->folder.fd, name.text, 0);
        return true;
    }
    struct keel_seal seal;
    int fd = openat(store->folder.fd, name.text, O_RDWR | O_CLOEXEC);
    bool finished = fd >= 0 && (is_image(part) || ftruncate(fd, (off_t)store->parts[part].bytes) == 0) &&
                    keel_seal_file(fd, seal_extent(part), &seal) &&

                    json_object_set_new(files, name.text, keel_seal_encode(seal)) == 0;
    /* Only begun, so that the disk works on all the files at once. */
    if (finished && store->info.named)
        sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE);
    keel_close_quietly(fd);
    if (finished)
        *total_bytes += seal.bytes;
    return finished;
}

static bool sync_part(const struct keel_store *store, size_t part)
{
    int fd = openat(store->folder.fd, spare_name(store, part).text, O_RDWR | O_CLOEXEC);
    bool synced = fd >= 0 && fdatasync(fd) == 0;
    keel_close_quietly(fd);
    return synced;
}

/* Completes the files, and makes `next` the manifest that describes them. */
static enum keel_status publish(struct keel_store *store, json_t *next, uint64_t *total_bytes,
                                struct keel_error *why)
{
    if (json_object_set_new(next, "checkpoint", json_integer((json_int_t)store->info.checkpoint + 1)) != 0 ||
        json_object_set_new(next, "files", json_object()) != 0)
        return keel_fail(why, KEEL_ERR_NO_MEMORY, "no memory for a checkpoint");
    if (!close_part(store))
        return keel_fail_file(why, "write to", store->folder.path, "");
    for (size_t part = 0; part < part_count(store); part++) {
        if (!finish_part(store, part, json_object_get(next, "files"), total_bytes))
            return fail_write(store, part, why);
    }
    for (size_t part = 0; store->info.named && part < part_count(store); part++) {
        if (store->parts[part].opened && !sync_part(store, part))
            return fail_write(store, part, why);
    }
    enum keel_status status = sync_names(store, why);
    if (status == KEEL_OK)
        status = keel_folder_check_present(&store->folder, why);
    if (status == KEEL_OK)
        status = keel_manifest_write(store->folder.fd, store->folder.path, next, store->info.named, why);
    return status;
}

enum keel_status keel_store_commit(struct keel_store *store, struct keel_error *why)
{
    uint64_t bytes = 0;
    json_t *next = json_copy(store->manifest);
    enum keel_status status = publish(store, next, &bytes, why);
    if (status != KEEL_OK) {
        json_decref(next);
        return status;
    }
    json_decref(store->manifest);
    store->manifest = next;
    store->info.checkpoint++;
    store->info.bytes = bytes;

    /* The rename cannot be taken back. If this fails, both checkpoints stay whole until it succeeds. */
    store->names_unsynced = true;
    sync_names(store, NULL);
    return KEEL_OK;
}

/* Opens a part of the committed checkpoint, having verified it. One that is empty gives -1. */
static enum keel_status open_committed(const struct keel_store *store, size_t part, int *fd, uint64_t *bytes,
                                       struct keel_error *why)
{
    struct name name = committed_name(store, part);
    json_t *entry = json_object_get(json_object_get(store->manifest, "files"), name.text);
    struct keel_seal seal;
    *fd = -1;
    *bytes = 0;
    if (!entry && !is_image(part))
        return KEEL_OK;
    if (!keel_seal_decode(entry, &seal))
        return keel_manifest_malformed(why, store->folder.path);
    *bytes = seal.bytes;
    return keel_open_sealed(store->folder.fd, store->folder.path, name.text, seal_extent(part), seal, fd,
                            why);
}

void keel_store_image_path(const struct keel_store *store, int rank, char path[PATH_MAX])
{
    snprintf(path, PATH_MAX, "%s/%s", store->folder.path, committed_name(store, image_part(rank)).text);
}

enum keel_status keel_store_verify(struct keel_store *store, const char *build, struct keel_error *why)
{
    enum keel_status status = KEEL_OK;
    for (size_t part = 0; part < part_count(store) && status == KEEL_OK; part++) {
        int fd;
        uint64_t bytes;
        status = open_committed(store, part, &fd, &bytes, why);
        keel_close_quietly(fd);
        store->info.bytes += bytes;
    }
    char stand_ins[PATH_MAX];
    snprintf(stand_ins, sizeof stand_ins, "%s/lib", build);
    for (int rank = 0; rank < store->info.job.ranks && status == KEEL_OK; rank++) {
        char path[PATH_MAX];
        char executable[PATH_MAX];
        keel_store_image_path(store, rank, path);
        status = keel_image_check(path, stand_ins, executable, sizeof executable, why);
    }
    return status;
}

static enum keel_status load_part(const struct keel_store *store, size_t part, void **bytes, size_t *size,
                                  struct keel_error *why)
{
    int fd;
    enum keel_status status = open_committed(store, part, &fd, size, why);
    *bytes = status == KEEL_OK ? calloc(*size + 1, 1) : NULL;
    if (status == KEEL_OK && (!*bytes || !keel_read_at(fd, *bytes, *size, 0))) {
        status = keel_fail_file(why, "read", store->folder.path, committed_name(store, part).text);
        free(*bytes);
        *bytes = NULL;
    }
    keel_close_quietly(fd);
    return status;
}

enum keel_status keel_store_load_frames(const struct keel_store *store, int rank, void **bytes, size_t *size,
                                        struct keel_error *why)
{
    return load_part(store, frames_part(rank), bytes, size, why);
}

enum keel_status keel_store_load_state(const struct keel_store *store, void **bytes, size_t *size,
                                       struct keel_error *why)
{
    return load_part(store, STATE, bytes, size, why);
}

static bool apply_extents(int fd, uint64_t bytes, int commons_fd)
{
    struct extent extent = {0};
    if (ftruncate(commons_fd, 0) != 0)
        return false;
    for (uint64_t at = 0; at < bytes; at += sizeof extent + extent.bytes) {
        if (!keel_read_at(fd, &extent, sizeof extent, at) ||
            !keel_copy_range(fd, at + sizeof extent, commons_fd, extent.offset, extent.bytes))
            return false;
    }
    return ftruncate(commons_fd, (off_t)extent.offset) == 0;
}

enum keel_status keel_store_load_commons(const struct keel_store *store, int commons_fd,
                                         struct keel_error *why)
{
    int fd;
    uint64_t bytes;
    enum keel_status status = open_committed(store, COMMONS, &fd, &bytes, why);
    if (status == KEEL_OK && !apply_extents(fd, bytes, commons_fd))
        status = keel_fail_file(why, "load", store->folder.path, committed_name(store, COMMONS).text);
    keel_close_quietly(fd);
    return status;
}
