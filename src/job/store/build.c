#include "job/store/build.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/bits.h"
#include "job/store/manifest.h"

/* An installation shares bin/ and lib/ with other software. fnmatch would allocate, and so could fail. */
static bool is_keels(const char *relative)
{
    static const char *const names[] = {"bin", "lib", KEEL_BUILD_COMMAND, "lib/keel"};
    static const char *const beginnings[] = {"lib/libkeel", "lib/libmpi", "lib/keel/"};
    bool found = false;
    for (size_t i = 0; i < KEEL_COUNT_OF(names); i++)
        found |= strcmp(relative, names[i]) == 0;
    for (size_t i = 0; i < KEEL_COUNT_OF(beginnings); i++)
        found |= strncmp(relative, beginnings[i], strlen(beginnings[i])) == 0;
    return found;
}

/* One folder being copied. */
struct copy {
    const char *relative; /* "" or, say, "lib/" */
    int to;
    json_t *seals;
};

static bool copy_entry(void *context, int folder, const char *name);

static bool copy_folder(struct copy copy, int from_parent, const char *from_name, const char *to_name)
{
    if (mkdirat(copy.to, to_name, KEEL_PRIVATE_FOLDER) != 0)
        return false;
    int from = openat(from_parent, from_name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    copy.to = from < 0 ? -1 : openat(copy.to, to_name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool copied = copy.to >= 0 && keel_each_entry(from, copy_entry, &copy) && fsync(copy.to) == 0;
    keel_close_quietly(copy.to);
    keel_close_quietly(from);
    return copied;
}

static bool copy_file(const struct copy *copy, int folder, const char *name, const char *relative)
{
    struct stat status;
    struct keel_seal seal;
    int from = openat(folder, name, O_RDONLY | O_CLOEXEC);
    int to = -1;
    if (from >= 0 && fstat(from, &status) == 0)
        to = openat(copy->to, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, status.st_mode & S_IRWXU);
    bool copied = to >= 0 && keel_copy_range(from, 0, to, 0, (uint64_t)status.st_size) &&
                  futimens(to, (struct timespec[]){status.st_atim, status.st_mtim}) == 0 && fsync(to) == 0 &&
                  keel_seal_file(to, KEEL_SEAL_WHOLE, &seal) &&
                  json_object_set_new(copy->seals, relative, keel_seal_encode(seal)) == 0;
    keel_close_quietly(to);
    keel_close_quietly(from);
    return copied;
}

static bool copy_entry(void *context, int folder, const char *name)
{
    const struct copy *copy = context;
    char relative[PATH_MAX];
    int length = snprintf(relative, sizeof relative - 1, "%s%s", copy->relative, name);
    if (length >= (int)sizeof relative - 1 || !is_keels(relative))
        return true;

    /* A relative link is another name of a library. An absolute one would lead out of the copy. */
    char target[PATH_MAX] = "";
    if (readlinkat(folder, name, target, sizeof target - 1) > 0 && target[0] != '/')
        return symlinkat(target, copy->to, name) == 0;

    struct stat status;
    if (fstatat(folder, name, &status, 0) != 0)
        return false;
    if (!S_ISDIR(status.st_mode))
        return copy_file(copy, folder, name, relative);
    memcpy(relative + length, "/", sizeof "/");
    struct copy inner = *copy;
    inner.relative = relative;
    return copy_folder(inner, folder, name, name);
}

enum keel_status keel_build_copy(const char *build, const struct keel_folder *store, json_t *seals,
                                 struct keel_error *why)
{
    struct copy copy = {.relative = "", .to = store->fd, .seals = seals};
    if (!copy_folder(copy, AT_FDCWD, build, KEEL_STORE_BUILD))
        return keel_fail_file(why, "copy Keel to", store->path, KEEL_STORE_BUILD);
    if (!json_object_get(seals, KEEL_BUILD_COMMAND))
        return keel_fail(why, KEEL_ERR_ARGUMENT,
                         "cannot copy Keel to the store: %s has no " KEEL_BUILD_COMMAND, build);
    return KEEL_OK;
}

enum keel_status keel_build_verify(const char *build, json_t *seals, struct keel_error *why)
{
    int folder = open(build, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return keel_fail_file(why, "open", build, "");
    enum keel_status status = KEEL_OK;
    for (void *each = json_object_iter(seals); each && status == KEEL_OK;
         each = json_object_iter_next(seals, each)) {
        struct keel_seal seal = {0};
        int fd;
        keel_seal_decode(json_object_iter_value(each), &seal);
        status = keel_open_sealed(folder, build, json_object_iter_key(each), KEEL_SEAL_WHOLE, seal, &fd, why);
        keel_close_quietly(fd);
    }
    close(folder);
    return status;
}
