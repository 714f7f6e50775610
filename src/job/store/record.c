#include "job/store/record.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "job/store/private.h"

#define WANTED "records"

struct name {
    char text[40];
};

static struct name name_of(int rank)
{
    struct name name = {KEEL_STORE_RECORD "/input"};
    if (rank != KEEL_RECORD_INPUT)
        snprintf(name.text, sizeof name.text, KEEL_STORE_RECORD "/log.%d", rank);
    return name;
}

void keel_store_want_record(struct keel_store *store)
{
    json_object_set_new(store->manifest, WANTED, json_true());
}

bool keel_store_wants_record(const struct keel_store *store)
{
    return json_is_true(json_object_get(store->manifest, WANTED));
}

void keel_store_drop_record(struct keel_store *store)
{
    keel_remove_tree(store->folder.fd, KEEL_STORE_RECORD);
}

enum keel_status keel_store_begin_record(struct keel_store *store, struct keel_error *why)
{
    keel_store_drop_record(store);
    if (store->parts)
        keel_store_abandon(store); /* the spare set's room may be needed */
    if (mkdirat(store->folder.fd, KEEL_STORE_RECORD, KEEL_PRIVATE_FOLDER) != 0)
        return keel_fail_file(why, "make", store->folder.path, KEEL_STORE_RECORD);
    return KEEL_OK;
}

enum keel_status keel_store_record_file(struct keel_store *store, int rank, int *fd, struct keel_error *why)
{
    *fd = openat(store->folder.fd, name_of(rank).text, O_RDWR | O_CREAT | O_CLOEXEC, KEEL_PRIVATE_FILE);
    return *fd >= 0 ? KEEL_OK : keel_fail_file(why, "write", store->folder.path, name_of(rank).text);
}

static enum keel_status write_to(void *fd, uint64_t offset, const void *bytes, size_t size,
                                 struct keel_error *why)
{
    if (keel_write_at(*(int *)fd, bytes, size, offset))
        return KEEL_OK;
    return keel_fail(why, KEEL_ERR_NO_SPACE, "cannot write a log: %s", strerror(errno));
}

struct keel_sink keel_record_sink(int *fd)
{
    return (struct keel_sink){write_to, fd};
}

static enum keel_status seal_one(struct keel_store *store, int rank, json_t *files, struct keel_error *why)
{
    struct keel_seal seal;
    int fd;
    if (keel_store_record_file(store, rank, &fd, why))
        return why->status;
    const bool sealed = keel_seal_file(fd, KEEL_SEAL_WHOLE, &seal) &&
                        (!store->info.named || !fdatasync(fd)) &&
                        !json_object_set_new(files, name_of(rank).text, keel_seal_encode(seal));
    keel_close_quietly(fd);
    return sealed ? KEEL_OK : keel_fail_file(why, "write", store->folder.path, name_of(rank).text);
}

static int open_folder(const struct keel_store *store, char path[PATH_MAX])
{
    snprintf(path, PATH_MAX, "%s/" KEEL_STORE_RECORD, store->folder.path);
    return openat(store->folder.fd, KEEL_STORE_RECORD, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

enum keel_status keel_store_commit_record(struct keel_store *store, json_t *facts, struct keel_error *why)
{
    char path[PATH_MAX];
    const int folder = open_folder(store, path);
    json_t *own = json_pack("{si sI ss s{}}", "record", KEEL_RECORD_VERSION, "checkpoint",
                            (json_int_t)store->info.checkpoint, "keel", KEEL_VERSION, "files");
    enum keel_status status = json_object_update_new(facts, own)
                                  ? keel_fail(why, KEEL_ERR_NO_MEMORY, "too little memory")
                                  : KEEL_OK;
    for (int rank = KEEL_RECORD_INPUT; !status && rank < store->info.job.ranks; rank++)
        status = seal_one(store, rank, json_object_get(facts, "files"), why);
    if (!status)
        status = keel_manifest_write(folder, path, facts, store->info.named, why);
    if (!status && store->info.named) {
        fsync(folder);
        fsync(store->folder.fd);
    }
    keel_close_quietly(folder);
    json_decref(facts);
    return status;
}

static enum keel_status check(const struct keel_store *store, const char *path, json_t *facts,
                              struct keel_error *why)
{
    int version;
    json_int_t checkpoint;
    const char *keel;
    if (json_unpack(facts, "{si}", "record", &version))
        return keel_manifest_malformed(why, path);
    if (version != KEEL_RECORD_VERSION)
        return keel_fail(
            why, KEEL_ERR_UNSUPPORTED,
            "the record in %s has version %d, and this Keel reads version %d; use the Keel that wrote it",
            store->folder.path, version, KEEL_RECORD_VERSION);
    if (json_unpack(facts, "{sI ss}", "checkpoint", &checkpoint, "keel", &keel))
        return keel_manifest_malformed(why, path);
    if (strcmp(keel, KEEL_VERSION) != 0)
        return keel_fail(why, KEEL_ERR_UNSUPPORTED,
                         "the record in %s was written by Keel %s, and this is " KEEL_VERSION
                         "; use that version",
                         store->folder.path, keel);
    if (!checkpoint || (uint64_t)checkpoint != store->info.checkpoint)
        return keel_fail(why, KEEL_ERR_CORRUPT, "the record in %s belongs to another checkpoint",
                         store->folder.path);
    return KEEL_OK;
}

enum keel_status keel_store_read_record(const struct keel_store *store, json_t **facts,
                                        struct keel_error *why)
{
    char path[PATH_MAX];
    int format;
    const int folder = open_folder(store, path);
    *facts = NULL;
    if (folder < 0)
        return keel_fail(
            why, KEEL_ERR_ARGUMENT,
            "the store %s holds no record; a job leaves one if it crashes, or was run with --record",
            store->folder.path);
    const enum keel_status status = keel_manifest_read(folder, path, facts, &format, why);
    close(folder);
    return status ? status : check(store, path, *facts, why);
}

enum keel_status keel_store_open_record_file(const struct keel_store *store, json_t *facts, int rank, int *fd,
                                             struct keel_error *why)
{
    struct keel_seal seal;
    *fd = -1;
    if (!keel_seal_decode(json_object_get(json_object_get(facts, "files"), name_of(rank).text), &seal))
        return keel_fail(why, KEEL_ERR_CORRUPT, "the record in %s lacks %s", store->folder.path,
                         name_of(rank).text);
    return keel_open_sealed(store->folder.fd, store->folder.path, name_of(rank).text, KEEL_SEAL_WHOLE, seal,
                            fd, why);
}
