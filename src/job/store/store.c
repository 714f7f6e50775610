/* Creating, opening and closing stores. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "job/store/build.h"
#include "job/store/private.h"

static enum keel_status no_memory(struct keel_error *why)
{
    return keel_fail(why, KEEL_ERR_NO_MEMORY, "no memory for the store");
}

static struct keel_store *new_store(void)
{
    struct keel_store *store = calloc(1, sizeof *store);
    if (store) {
        store->folder.fd = store->folder.lock_fd = store->spill_fd = store->undo_fd = -1;
        store->info.path = store->folder.path;
        store->names_unsynced = true;
    }
    return store;
}

static void destroy(struct keel_store *store)
{
    if (store->open_part)
        close(store->open_fd);
    keel_close_quietly(store->spill_fd);
    keel_close_quietly(store->undo_fd);
    keel_folder_close(&store->folder);
    keel_job_free(&store->info.job);
    json_decref(store->manifest);
    free(store->parts);
    free(store);
}

static enum keel_status hand_over(struct keel_store *store, enum keel_status status,
                                  struct keel_store **result)
{
    *result = status == KEEL_OK ? store : NULL;
    if (status != KEEL_OK)
        destroy(store);
    return status;
}

static enum keel_status write_synced_manifest(struct keel_store *store, struct keel_error *why)
{
    enum keel_status status =
        keel_manifest_write(store->folder.fd, store->folder.path, store->manifest, true, why);
    if (status == KEEL_OK && fsync(store->folder.fd) == 0)
        store->names_unsynced = false;
    return status;
}

/* A named store has a manifest from the start, so that a job which died before its first checkpoint can be
 * resumed too. */
static enum keel_status make_named(struct keel_store *store, const char *path, const char *build,
                                   struct keel_error *why)
{
    enum keel_status status = keel_folder_make_named(&store->folder, path, why);
    if (status != KEEL_OK)
        return status;
    status = keel_build_copy(build, &store->folder, json_object_get(store->manifest, "build"), why);
    if (status == KEEL_OK)
        status = write_synced_manifest(store, why);
    if (status != KEEL_OK)
        keel_folder_empty(&store->folder);
    return status;
}

enum keel_status keel_store_create(const char *path, const struct keel_store_job *job, const char *build,
                                   struct keel_store **store, struct keel_error *why)
{
    struct keel_store *made = *store = new_store();
    if (!made)
        return no_memory(why);
    struct utsname system;
    uname(&system);
    made->info.named = path != NULL;
    made->manifest =
        json_pack("{s:s, s:s, s:b, s:i, s:{}, s:{}, s:o}", "keel", KEEL_VERSION, "machine", system.machine,
                  "named", made->info.named, "checkpoint", 0, "files", "build", "job", keel_job_encode(job));
    if (!keel_job_decode(json_object_get(made->manifest, "job"), &made->info.job))
        return hand_over(made, no_memory(why), store);
    return hand_over(made,
                     path ? make_named(made, path, build, why) : keel_folder_make_default(&made->folder, why),
                     store);
}

static enum keel_status lock_and_read(struct keel_store *store, const char *path, bool shared, int *format,
                                      struct keel_error *why)
{
    enum keel_status status = keel_folder_open(&store->folder, path, shared, why);
    if (status == KEEL_OK)
        status = keel_manifest_read(store->folder.fd, store->folder.path, &store->manifest, format, why);
    if (status != KEEL_OK)
        return status;

    json_t *ending = json_object_get(store->manifest, "status");
    store->info.finished = ending != NULL;
    store->info.status = (int)json_integer_value(ending);

    struct utsname system;
    const char *machine;
    uname(&system);
    if (json_unpack(store->manifest, "{s:s}", "machine", &machine) != 0)
        return keel_manifest_malformed(why, store->folder.path);
    if (strcmp(machine, system.machine) != 0)
        return keel_fail(why, KEEL_ERR_UNSUPPORTED, "the store %s was written on %s, and this machine is %s",
                         store->folder.path, machine, system.machine);
    return KEEL_OK;
}

static enum keel_status choose_build(const struct keel_store *store, const char *build,
                                     char command[PATH_MAX], struct keel_error *why)
{
    json_t *seals = json_object_get(store->manifest, "build");
    if (json_object_size(seals) == 0 || keel_build_verify(build, seals, NULL) == KEEL_OK)
        return KEEL_OK;
    char copy[PATH_MAX];
    snprintf(copy, sizeof copy, "%s/" KEEL_STORE_BUILD, store->folder.path);
    enum keel_status status = keel_build_verify(copy, seals, why);
    if (status == KEEL_OK)
        snprintf(command, PATH_MAX, "%s/" KEEL_STORE_BUILD "/" KEEL_BUILD_COMMAND, store->folder.path);
    return status;
}

enum keel_status keel_store_delegate(const char *path, const char *build, char command[PATH_MAX],
                                     struct keel_error *why)
{
    command[0] = 0;
    struct keel_store *store = new_store();
    if (!store)
        return no_memory(why);
    int format;
    enum keel_status status = lock_and_read(store, path, true, &format, why);
    if (status == KEEL_OK)
        status = choose_build(store, build, command, why);
    destroy(store);
    return status;
}

static enum keel_status decode(struct keel_store *store, int format, struct keel_error *why)
{
    const char *version = json_string_value(json_object_get(store->manifest, "keel"));
    if (!version)
        return keel_manifest_malformed(why, store->folder.path);
    if (format != KEEL_STORE_FORMAT || (!store->info.finished && strcmp(version, KEEL_VERSION) != 0))
        return keel_fail(why, KEEL_ERR_UNSUPPORTED,
                         "the store %s was written by Keel %s, and this is " KEEL_VERSION
                         "; resume it with that version",
                         store->folder.path, version);
    int named;
    json_int_t checkpoint;
    json_t *job;
    if (json_unpack(store->manifest, "{s:b, s:I, s:o}", "named", &named, "checkpoint", &checkpoint, "job",
                    &job) != 0 ||
        checkpoint < 0 || checkpoint > INT64_MAX / 2 || !keel_job_decode(job, &store->info.job))
        return keel_manifest_malformed(why, store->folder.path);
    store->info.named = named;
    store->info.checkpoint = (uint64_t)checkpoint;
    return KEEL_OK;
}

/* With no `build`, it is only to be read. */
static enum keel_status open_existing(const char *path, const char *build, struct keel_store **store,
                                      struct keel_error *why)
{
    struct keel_store *opened = *store = new_store();
    if (!opened)
        return no_memory(why);
    opened->spare_unknown = true;
    int format;
    enum keel_status status = lock_and_read(opened, path, !build, &format, why);
    if (status == KEEL_OK)
        status = decode(opened, format, why);
    if (status == KEEL_OK && build && !opened->info.finished && opened->info.checkpoint > 0)
        status = keel_store_verify(opened, build, why);
    return hand_over(opened, status, store);
}

enum keel_status keel_store_open(const char *path, const char *build, struct keel_store **store,
                                 struct keel_error *why)
{
    return open_existing(path, build, store, why);
}

enum keel_status keel_store_inspect(const char *path, struct keel_store **store, struct keel_error *why)
{
    return open_existing(path, NULL, store, why);
}

void keel_store_leave(struct keel_store *store)
{
    if (store)
        destroy(store);
}

static bool finish_recorded(struct keel_store *store, int status)
{
    return json_object_set_new(store->manifest, "status", json_integer(status)) == 0 &&
           write_synced_manifest(store, NULL) == KEEL_OK;
}

static void finish_named(struct keel_store *store, int status)
{
    keel_store_abandon(store); /* makes room for the manifest on a full disk */
    /* A job that has finished must never be run again from its last checkpoint. */
    if (json_object_set_new(store->manifest, "status", json_integer(status)) != 0 ||
        json_object_clear(json_object_get(store->manifest, "files")) != 0 ||
        json_object_clear(json_object_get(store->manifest, "build")) != 0 ||
        write_synced_manifest(store, NULL) != KEEL_OK)
        unlinkat(store->folder.fd, KEEL_MANIFEST, 0);
    keel_folder_empty(&store->folder);
}

void keel_store_close(struct keel_store *store, enum keel_store_end end, int status)
{
    if (!store)
        return;
    if (end == KEEL_STORE_RECORDED)
        end = finish_recorded(store, status) ? KEEL_STORE_KEPT : KEEL_STORE_FINISHED;
    if (!store->info.named && (end == KEEL_STORE_FINISHED || store->info.checkpoint == 0))
        keel_folder_remove(&store->folder);
    else if (end == KEEL_STORE_FINISHED && !store->info.finished)
        finish_named(store, status);
    else if (store->parts)
        keel_store_abandon(store); /* the spare set is of no use to keel resume */
    destroy(store);
}

const struct keel_store_info *keel_store_info(const struct keel_store *store)
{
    return &store->info;
}

static enum keel_status write_spill(void *context, uint64_t offset, const void *bytes, size_t size,
                                    struct keel_error *why)
{
    const struct keel_store *store = context;
    if (!keel_write_at(store->spill_fd, bytes, size, offset))
        return keel_fail_file(why, "write", store->folder.path, KEEL_STORE_SPILL);
    return KEEL_OK;
}

enum keel_status keel_store_spill(struct keel_store *store, int *fd, struct keel_sink *sink,
                                  struct keel_error *why)
{
    /* Not every file system has O_TMPFILE. */
    int made =
        openat(store->folder.fd, KEEL_STORE_SPILL, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, KEEL_PRIVATE_FILE);
    if (made < 0)
        return keel_fail_file(why, "make", store->folder.path, KEEL_STORE_SPILL);
    unlinkat(store->folder.fd, KEEL_STORE_SPILL, 0);
    keel_close_quietly(store->spill_fd);
    *fd = store->spill_fd = made;
    *sink = (struct keel_sink){.write = write_spill, .context = store};
    return KEEL_OK;
}

enum keel_status keel_store_undo_folder(struct keel_store *store, int *fd, struct keel_error *why)
{
    if (store->undo_fd < 0) {
        if (mkdirat(store->folder.fd, KEEL_STORE_UNDO, KEEL_PRIVATE_FOLDER) != 0 && errno != EEXIST)
            return keel_fail_file(why, "make", store->folder.path, KEEL_STORE_UNDO);
        if (store->info.named && fsync(store->folder.fd) != 0 && errno != EINVAL)
            return keel_fail_file(why, "sync", store->folder.path, "");
        store->undo_fd = openat(store->folder.fd, KEEL_STORE_UNDO, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    }
    *fd = store->undo_fd;
    return *fd >= 0 ? KEEL_OK : keel_fail_file(why, "open", store->folder.path, KEEL_STORE_UNDO);
}
