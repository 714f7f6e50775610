#include "job/store/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "job/environment.h"
#include "job/store/manifest.h"

#define DEFAULT_PREFIX "keel-store-"

/* How long a dead job's default store is kept after its last change. */
enum {
    KEEP_UNUSABLE_SECONDS = 60,           /* without a checkpoint; long enough for its maker to lock it */
    KEEP_FIRST_SECONDS = 60 * 60,         /* with only the checkpoint of MPI_Init, which holds no work */
    KEEP_WORK_SECONDS = 7 * 24 * 60 * 60, /* with a later one */
    KEEP_RECORD_SECONDS = 24 * 60 * 60,   /* of a job that has crashed, and would again */
};

static bool is_checkpoint_file(const char *name)
{
    if ((name[0] != 'a' && name[0] != 'b') || name[1] != '.')
        return false;
    const char *part = name + 2, *dot = strchr(part, '.');
    if (!dot)
        return strcmp(part, "state") == 0 || strcmp(part, "commons") == 0;
    const bool of_rank =
        strncmp(part, "image.", strlen("image.")) == 0 || strncmp(part, "frames.", strlen("frames.")) == 0;
    return of_rank && dot[1] && !dot[1 + strspn(dot + 1, "0123456789")];
}

/* What goes when the job has finished. */
static bool is_payload(const char *name)
{
    return is_checkpoint_file(name) || strcmp(name, KEEL_STORE_BUILD) == 0 ||
           strcmp(name, KEEL_STORE_UNDO) == 0 || strcmp(name, KEEL_STORE_SPILL) == 0 ||
           strcmp(name, KEEL_STORE_RECORD) == 0 || strcmp(name, KEEL_MANIFEST_DRAFT) == 0;
}

static enum keel_status enter(struct keel_folder *folder, const char *path, struct keel_error *why)
{
    char absolute[PATH_MAX];
    if (realpath(path, absolute))
        folder->fd = open(absolute, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder->fd < 0)
        return keel_fail(why, KEEL_ERR_ARGUMENT, "cannot open the store %s: %s", path, strerror(errno));
    if (strlen(absolute) >= sizeof folder->path)
        return keel_fail(why, KEEL_ERR_ARGUMENT, "the store's path is too long: %s", path);
    memcpy(folder->path, absolute, strlen(absolute) + 1);
    return KEEL_OK;
}

/* A record lock, since it ends with this process even if a child has inherited the descriptor. */
static enum keel_status lock(struct keel_folder *folder, int flags, struct keel_error *why)
{
    const bool create = flags & O_CREAT;
    folder->lock_fd = openat(folder->fd, KEEL_STORE_LOCK, flags | O_NOFOLLOW | O_CLOEXEC, KEEL_PRIVATE_FILE);
    if (folder->lock_fd < 0 && errno == ENOENT && !create)
        return keel_fail(why, KEEL_ERR_ARGUMENT, "%s is not a Keel store: it has no " KEEL_STORE_LOCK,
                         folder->path);
    struct stat status;
    if (folder->lock_fd < 0 || fstat(folder->lock_fd, &status) != 0)
        return keel_fail_file(why, create ? "make" : "open", folder->path, KEEL_STORE_LOCK);
    /* Resuming runs whatever the store holds, so it must be this user's own. */
    if (!create && status.st_uid != geteuid())
        return keel_fail(why, KEEL_ERR_ARGUMENT, "the store %s belongs to another user (uid %u)",
                         folder->path, (unsigned)status.st_uid);

    struct flock whole = {.l_type = flags == O_RDONLY ? F_RDLCK : F_WRLCK, .l_whence = SEEK_SET};
    if (fcntl(folder->lock_fd, F_SETLK, &whole) == 0)
        return KEEL_OK;
    if (errno != EAGAIN && errno != EACCES)
        return keel_fail_file(why, "lock", folder->path, KEEL_STORE_LOCK);
    if (fcntl(folder->lock_fd, F_GETLK, &whole) == 0 && whole.l_pid > 0)
        return keel_fail(why, KEEL_ERR_BUSY, "the store %s is in use by %s (process %d)", folder->path,
                         whole.l_type == F_RDLCK ? "a replay" : "a running job", (int)whole.l_pid);
    return keel_fail(why, KEEL_ERR_BUSY, "the store %s is in use by a running job", folder->path);
}

enum keel_status keel_folder_open(struct keel_folder *folder, const char *path, bool shared,
                                  struct keel_error *why)
{
    enum keel_status status = enter(folder, path, why);
    return status != KEEL_OK ? status : lock(folder, shared ? O_RDONLY : O_RDWR, why);
}

void keel_folder_close(struct keel_folder *folder)
{
    keel_close_quietly(folder->lock_fd);
    keel_close_quietly(folder->fd);
    folder->fd = folder->lock_fd = -1;
}

enum keel_status keel_folder_check_present(const struct keel_folder *folder, struct keel_error *why)
{
    struct stat held;
    struct stat named;
    if (fstat(folder->fd, &held) != 0 || stat(folder->path, &named) != 0)
        return keel_fail(why, KEEL_ERR_SYSTEM, "the store %s has vanished: %s", folder->path,
                         strerror(errno));
    if (held.st_dev != named.st_dev || held.st_ino != named.st_ino)
        return keel_fail(why, KEEL_ERR_SYSTEM, "the store %s has vanished: another folder has its name",
                         folder->path);
    return KEEL_OK;
}

static bool remove_payload(void *context, int folder, const char *name)
{
    (void)context;
    if (is_payload(name))
        keel_remove_tree(folder, name);
    return true;
}

void keel_folder_empty(const struct keel_folder *folder)
{
    keel_each_entry(folder->fd, remove_payload, NULL);
}

void keel_folder_remove(const struct keel_folder *folder)
{
    /* In this order, whatever an interruption leaves is known for a store that cannot be resumed. */
    unlinkat(folder->fd, KEEL_MANIFEST, 0);
    keel_folder_empty(folder);
    unlinkat(folder->fd, KEEL_STORE_LOCK, 0);
    rmdir(folder->path);
}

static time_t seconds_to_keep(int fd, const char *path)
{
    json_t *content;
    int format;
    enum keel_status status = keel_manifest_read(fd, path, &content, &format, NULL);
    if (status != KEEL_OK)
        return status == KEEL_ERR_CORRUPT ? KEEP_UNUSABLE_SECONDS : KEEP_WORK_SECONDS;
    json_int_t checkpoint = json_integer_value(json_object_get(content, "checkpoint"));
    bool named = json_is_true(json_object_get(content, "named"));
    json_decref(content);
    if (named)
        return LONG_MAX;
    if (faccessat(fd, KEEL_STORE_RECORD, F_OK, 0) == 0)
        return KEEP_RECORD_SECONDS;
    return checkpoint > 1 ? KEEP_WORK_SECONDS : KEEP_FIRST_SECONDS;
}

static bool sweep_entry(void *parent_path, int parent, const char *name)
{
    struct stat status;
    char path[PATH_MAX];
    if (fnmatch(DEFAULT_PREFIX "??????", name, 0) != 0 ||
        fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) != 0 || !S_ISDIR(status.st_mode) ||
        status.st_uid != geteuid() ||
        snprintf(path, sizeof path, "%s/%s", (const char *)parent_path, name) >= (int)sizeof path)
        return true;
    time_t age = time(NULL) - status.st_mtime;
    if (age < KEEP_UNUSABLE_SECONDS || rmdir(path) == 0)
        return true;

    /* Judged before it is locked, so that a sweep never makes keel resume find a store in use. */
    struct keel_folder stale = {.fd = -1, .lock_fd = -1};
    if (enter(&stale, path, NULL) == KEEL_OK && age >= seconds_to_keep(stale.fd, path) &&
        lock(&stale, O_RDWR, NULL) == KEEL_OK)
        keel_folder_remove(&stale);
    keel_folder_close(&stale);
    return true;
}

static void sweep(const char *parent_path)
{
    int parent = open(parent_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (parent < 0)
        return;
    keel_each_entry(parent, sweep_entry, (void *)parent_path);
    close(parent);
}

enum keel_status keel_folder_make_default(struct keel_folder *folder, struct keel_error *why)
{
    const char *parent = keel_temporary_folder();
    sweep(parent);

    char path[PATH_MAX];
    errno = ENAMETOOLONG;
    if (snprintf(path, sizeof path, "%s/" DEFAULT_PREFIX "XXXXXX", parent) >= (int)sizeof path ||
        !mkdtemp(path))
        return keel_fail(why, KEEL_ERR_SYSTEM,
                         "cannot make a folder for checkpoints in %s: %s; set TMPDIR or give --store", parent,
                         strerror(errno));
    enum keel_status status = enter(folder, path, why);
    if (status == KEEL_OK)
        status = lock(folder, O_RDWR | O_CREAT, why);
    if (status != KEEL_OK)
        keel_remove_tree(AT_FDCWD, path);
    return status;
}

/* Syncs the entry of a new folder, without which all that is synced in it could still be lost. */
static void sync_parent(const char *path)
{
    int folder = open(path, O_PATH | O_CLOEXEC);
    int parent = openat(folder, "..", O_RDONLY | O_CLOEXEC);
    if (parent >= 0)
        fsync(parent);
    keel_close_quietly(parent);
    keel_close_quietly(folder);
}

static bool make_with_parents(const char *path)
{
    char prefix[PATH_MAX];
    size_t length = strlen(path);
    errno = ENAMETOOLONG;
    if (length >= sizeof prefix)
        return false;
    for (size_t end = 1; end <= length; end++) {
        if (end < length && path[end] != '/')
            continue;
        memcpy(prefix, path, end);
        prefix[end] = 0;
        if (mkdir(prefix, end == length ? KEEL_PRIVATE_FOLDER : 0777) == 0)
            sync_parent(prefix);
        else if (errno != EEXIST)
            return false;
    }
    return true;
}

struct survey {
    bool is_store;
    bool has_work; /* a manifest or a checkpoint's file */
    char stranger[NAME_MAX + 1];
};

static bool survey_entry(void *context, int folder, const char *name)
{
    (void)folder;
    struct survey *survey = context;
    bool manifest = strcmp(name, KEEL_MANIFEST) == 0;
    bool ours = survey->is_store && (manifest || is_payload(name) || strcmp(name, KEEL_STORE_LOCK) == 0);
    if (!ours && strcmp(name, "lost+found") != 0)
        snprintf(survey->stranger, sizeof survey->stranger, "%s", name);
    survey->has_work |= manifest || is_checkpoint_file(name);
    return true;
}

static enum keel_status check_finished(const struct keel_folder *folder, struct keel_error *why)
{
    json_t *content;
    int format;
    struct keel_error cause;
    if (keel_manifest_read(folder->fd, folder->path, &content, &format, &cause) != KEEL_OK)
        return keel_fail(why, cause.status, "%s; remove the store, or choose another --store", cause.text);
    bool finished = json_object_get(content, "status") != NULL;
    json_decref(content);
    if (finished)
        return KEEL_OK;
    return keel_fail(why, KEEL_ERR_BUSY,
                     "the store %s holds an unfinished job; go on with keel resume, remove it, or choose "
                     "another --store",
                     folder->path);
}

static enum keel_status check_reusable(const struct keel_folder *folder, struct keel_error *why)
{
    struct survey survey = {.is_store = folder->lock_fd >= 0};
    if (!keel_each_entry(folder->fd, survey_entry, &survey))
        return keel_fail_file(why, "list", folder->path, "");
    enum keel_status status = survey.is_store && survey.has_work ? check_finished(folder, why) : KEEL_OK;
    if (status == KEEL_OK && survey.stranger[0])
        return keel_fail(why, KEEL_ERR_ARGUMENT,
                         "%s holds other files, such as %s; --store needs a new or empty folder",
                         folder->path, survey.stranger);
    return status;
}

enum keel_status keel_folder_make_named(struct keel_folder *folder, const char *path, struct keel_error *why)
{
    if (!make_with_parents(path))
        return keel_fail(why, KEEL_ERR_ARGUMENT, "cannot make the store %s: %s", path, strerror(errno));
    enum keel_status status = enter(folder, path, why);
    if (status != KEEL_OK)
        return status;

    /* A folder that is not yet a store is looked at before the lock is put in it, and every folder after. */
    bool is_store = faccessat(folder->fd, KEEL_STORE_LOCK, F_OK, 0) == 0;
    if (!is_store)
        status = check_reusable(folder, why);
    if (status == KEEL_OK)
        status = lock(folder, is_store ? O_RDWR : O_RDWR | O_CREAT, why);
    if (status == KEEL_OK)
        status = check_reusable(folder, why);
    if (status != KEEL_OK)
        return status;

    /* This fails on a folder that is merely lent to the user. Each file in it is private too. */
    fchmod(folder->fd, KEEL_PRIVATE_FOLDER);
    keel_folder_empty(folder);
    unlinkat(folder->fd, KEEL_MANIFEST, 0);
    return KEEL_OK;
}
