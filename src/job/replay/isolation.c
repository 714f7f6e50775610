/* The files as a replayed rank sees them. In a mount namespace of its own every file system is read-only, and
 * the folders that the job wrote to are overlaid with memory. Its undo records are then applied there. */
#include "job/replay/isolation.h"

#include <errno.h>
#include <fcntl.h>
#include <mntent.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>

#include "base/bits.h"
#include "image/image.h"
#include "job/buffer.h"
#include "job/descriptor.h"
#include "job/store/folder.h"
#include "job/undo/apply.h"

struct folder {
    char *path;
    bool needed; /* the job is known to have written there */
};

struct isolation {
    struct keel_buffer folders;
    struct keel_buffer mounts; /* their paths, each with its NUL */
    struct keel_records records;
    char undo[PATH_MAX];
};

#define EACH_FOLDER(it, isolation)                                           \
    for (struct folder * (it) = (struct folder *)(isolation)->folders.bytes; \
         (char *)(it) < (isolation)->folders.bytes + (isolation)->folders.size; (it)++)

static bool is_within(const char *path, const char *folder)
{
    const size_t length = strlen(folder);
    return !strncmp(path, folder, length) && (!path[length] || path[length] == '/');
}

static void add_folder(struct isolation *isolation, const char *path, bool needed)
{
    struct folder added = {path ? realpath(path, NULL) : NULL, needed};
    EACH_FOLDER(folder, isolation)
        if (added.path && !strcmp(folder->path, added.path)) {
            folder->needed |= needed;
            free(added.path);
            return;
        }
    if (added.path)
        keel_buffer_append(&isolation->folders, &added, sizeof added);
}

/* The nearest folder above the file that is still there. */
static void note_written(void *isolation, const char *file)
{
    char path[PATH_MAX];
    struct stat status;
    if (*file != '/' || (is_within(file, "/dev") && !is_within(file, "/dev/shm")) ||
        is_within(file, "/proc") || is_within(file, "/sys"))
        return;
    snprintf(path, sizeof path, "%s", file);
    do
        *strrchr(path, '/') = '\0';
    while (*path && (stat(path, &status) || !S_ISDIR(status.st_mode)));
    add_folder(isolation, *path ? path : "/", true);
}

/* Every rank's records count: a file has one only from the first that changed it. */
static enum keel_status survey_records(struct isolation *isolation, struct keel_error *why)
{
    struct keel_undo_record record;
    for (uint64_t number = 0; number < isolation->records.count; number++) {
        if (!keel_records_read(&isolation->records, number, &record))
            return keel_fail(why, KEEL_ERR_CORRUPT, "the undo records in %s are damaged", isolation->undo);
        note_written(isolation, record.paths);
        if (record.kind == KEEL_UNDO_RECORD_MOVED)
            note_written(isolation, keel_other_path(record.paths));
    }
    return KEEL_OK;
}

static bool write_text(const char *path, const char *text)
{
    int fd = open(path, O_WRONLY | O_CLOEXEC);
    const bool written = fd >= 0 && write(fd, text, strlen(text)) >= 0;
    keel_close_quietly(fd);
    return written;
}

/* An ordinary user needs a user namespace too, and keeps the same ids in it. */
static bool enter_namespace(void)
{
    char users[32], groups[32];
    snprintf(users, sizeof users, "%u %u 1", geteuid(), geteuid());
    snprintf(groups, sizeof groups, "%u %u 1", getegid(), getegid());
    return (!unshare(CLONE_NEWNS) ||
            (!unshare(CLONE_NEWUSER | CLONE_NEWNS) && write_text("/proc/self/setgroups", "deny") &&
             write_text("/proc/self/uid_map", users) && write_text("/proc/self/gid_map", groups))) &&
           !mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL);
}

static enum keel_status make_read_only(struct isolation *isolation, struct keel_error *why)
{
    FILE *table = setmntent("/proc/self/mounts", "re");
    enum keel_status status =
        table ? KEEL_OK : keel_fail(why, KEEL_ERR_SYSTEM, "cannot list the mounts: %s", strerror(errno));
    for (const struct mntent *it; !status && (it = getmntent(table));) {
        const unsigned long kept = (hasmntopt(it, "nosuid") ? MS_NOSUID : 0) |
                                   (hasmntopt(it, "nodev") ? MS_NODEV : 0) |
                                   (hasmntopt(it, "noexec") ? MS_NOEXEC : 0);
        keel_buffer_append(&isolation->mounts, it->mnt_dir, strlen(it->mnt_dir) + 1);
        /* These errors say that no path of this user's leads to the mount. */
        if (!is_within(it->mnt_dir, "/proc") && !hasmntopt(it, "ro") &&
            mount(NULL, it->mnt_dir, NULL, MS_REMOUNT | MS_BIND | MS_RDONLY | kept, NULL) &&
            errno != EACCES && errno != ENOENT && errno != EINVAL)
            status = keel_fail(why, KEEL_ERR_SYSTEM, "cannot protect the files under %s from the replay: %s",
                               it->mnt_dir, strerror(errno));
    }
    if (table)
        endmntent(table);
    return status;
}

/* Returns NULL, or why not. The working folder is the scratch file system. */
static const char *overlay(const struct isolation *isolation, const char *path, int number)
{
    const struct keel_buffer *mounts = &isolation->mounts;
    for (const char *at = mounts->bytes; at < mounts->bytes + mounts->size; at += strlen(at) + 1)
        if (!strcmp(path, "/") || (is_within(at, path) && strcmp(at, path) != 0))
            return "other file systems are mounted below it";
    char upper[16], work[16], options[128];
    struct stat status;
    const int lower = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    snprintf(upper, sizeof upper, "u%d", number);
    snprintf(work, sizeof work, "w%d", number);
    const int length = snprintf(options, sizeof options, "lowerdir=/proc/self/fd/%d,upperdir=%s,workdir=%s",
                                lower, upper, work);
    bool done = lower >= 0 && !fstat(lower, &status) && !mkdir(upper, 0700) && !mkdir(work, 0700) &&
                !chmod(upper, (status.st_mode & ALLPERMS) | S_IRWXU);
    /* With the first, folders can be renamed; it needs root. The second is for all others. */
    static const char *const extras[] = {",redirect_dir=on", ",userxattr", ""};
    for (size_t i = 0; done; done = ++i < KEEL_COUNT_OF(extras)) {
        snprintf(options + length, sizeof options - (size_t)length, "%s", extras[i]);
        if (!mount("keel-replay", path, "overlay", 0, options))
            break;
    }
    keel_close_quietly(lower);
    return done ? NULL : strerror(errno);
}

static int by_path(const void *left, const void *right)
{
    return strcmp(((const struct folder *)left)->path, ((const struct folder *)right)->path);
}

/* Parents come first, and cover the folders in them. */
static void overlay_all(struct isolation *isolation)
{
    int number = 0;
    qsort(isolation->folders.bytes, isolation->folders.size / sizeof(struct folder), sizeof(struct folder),
          by_path);
    EACH_FOLDER(folder, isolation) {
        const char *obstacle = *folder->path ? overlay(isolation, folder->path, number++) : NULL;
        if (obstacle && folder->needed)
            fprintf(stderr, "keel: in this replay %s is read-only, and as the job left it: %s\n",
                    folder->path, obstacle);
        EACH_FOLDER(inner, isolation)
            if (inner > folder && *folder->path && !obstacle && is_within(inner->path, folder->path))
                *inner->path = '\0';
    }
}

static void put_files_back(struct isolation *isolation, int rank)
{
    struct keel_records *records = &isolation->records;
    struct keel_undo_record record;
    /* Its kept files are the record's, so they too must be reached through the new view. */
    records->folder = open(isolation->undo, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (records->state.lost[0])
        fprintf(stderr, "keel: the replay may find files otherwise than the job did: %s\n",
                records->state.lost);
    for (uint64_t number = records->count; number-- > 0;) {
        if (!records->places[number].live || records->places[number].rank != rank ||
            !keel_records_read(records, number, &record) || keel_undo_record_apply(records, &record))
            continue;
        /* Other ranks' files stay, and so do the folders that they are in. */
        if (errno != ENOTEMPTY)
            fprintf(stderr, "keel: in this replay %s is not as it was at the checkpoint: %s\n", record.paths,
                    strerror(errno));
    }
}

static enum keel_status build_view(struct isolation *isolation, const struct keel_view *view,
                                   struct keel_error *why)
{
    const char *const usual[] = {view->folder, isolation->undo, getenv("TMPDIR"),
                                 "/tmp",       "/var/tmp",      "/dev/shm"};
    char scratch[PATH_MAX];
    for (size_t i = 0; i < KEEL_COUNT_OF(usual); i++)
        add_folder(isolation, usual[i], false);
    if (make_read_only(isolation, why))
        return why->status;
    if (isolation->folders.failed || isolation->mounts.failed)
        return keel_fail(why, KEEL_ERR_NO_MEMORY, "too little memory to protect the files from the replay");
    /* Any folder would do that the rank has no use for. */
    snprintf(scratch, sizeof scratch, "%s/" KEEL_STORE_RECORD, view->store);
    if (mount("keel-replay", scratch, "tmpfs", MS_NOSUID | MS_NODEV, "mode=0700") || chdir(scratch))
        return keel_fail(why, KEEL_ERR_SYSTEM, "cannot get memory for the replay's files: %s",
                         strerror(errno));
    overlay_all(isolation);
    put_files_back(isolation, view->rank);
    return KEEL_OK;
}

enum keel_status keel_replay_isolate(const struct keel_view *view, struct keel_error *why)
{
    static struct isolation isolation; /* the process is about to exec, or to end */
    snprintf(isolation.undo, sizeof isolation.undo, "%s/" KEEL_STORE_UNDO, view->store);
    if (keel_records_init(&isolation.records, open(isolation.undo, O_RDONLY | O_DIRECTORY | O_CLOEXEC),
                          view->checkpoint, false, why) ||
        survey_records(&isolation, why) ||
        keel_image_each_written(view->image, view->libraries, note_written, &isolation, why))
        return why->status;
    enum keel_status status = KEEL_OK;
    if (enter_namespace()) {
        status = build_view(&isolation, view, why);
    } else {
        const char *cause = strerror(errno);
        if (isolation.folders.size || !keel_replay_forbid_writes())
            status =
                keel_fail(why, KEEL_ERR_UNSUPPORTED,
                          "cannot make the mount namespace that keeps a replay from changing your files: %s; "
                          "replay as root, or where user namespaces are allowed",
                          cause);
    }
    if (!status && chdir(view->folder) && chdir("/"))
        status = keel_fail(why, KEEL_ERR_SYSTEM, "cannot enter %s: %s", view->folder, strerror(errno));
    return status;
}
