/* Calls by which a program learns about a file without opening it. */
#undef _FORTIFY_SOURCE /* its inline wrappers have the names that are defined here */

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "rank/files/deed.h"
#include "rank/interpose/next.h"
#include "rank/pid.h"

int stat(const char *name, struct stat *status)
{
    return KEEL_DO(keel_deed_look(AT_FDCWD, name), KEEL_NEXT(stat)(KEEL_HOST_PATH(name), status));
}

int stat64(const char *name, struct stat64 *status)
{
    return KEEL_DO(keel_deed_look(AT_FDCWD, name), KEEL_NEXT(stat64)(KEEL_HOST_PATH(name), status));
}

int lstat(const char *name, struct stat *status)
{
    return KEEL_DO(keel_deed_look(AT_FDCWD, name), KEEL_NEXT(lstat)(KEEL_HOST_PATH(name), status));
}

int lstat64(const char *name, struct stat64 *status)
{
    return KEEL_DO(keel_deed_look(AT_FDCWD, name), KEEL_NEXT(lstat64)(KEEL_HOST_PATH(name), status));
}

int fstatat(int folder, const char *name, struct stat *status, int flags)
{
    return KEEL_DO(keel_deed_look(folder, name),
                   KEEL_NEXT(fstatat)(folder, KEEL_HOST_PATH(name), status, flags));
}

int fstatat64(int folder, const char *name, struct stat64 *status, int flags)
{
    return KEEL_DO(keel_deed_look(folder, name),
                   KEEL_NEXT(fstatat64)(folder, KEEL_HOST_PATH(name), status, flags));
}

int statx(int folder, const char *name, int flags, unsigned mask, struct statx *status)
{
    return KEEL_DO(keel_deed_look(folder, name),
                   KEEL_NEXT(statx)(folder, KEEL_HOST_PATH(name), flags, mask, status));
}

int access(const char *name, int mode)
{
    return KEEL_DO(keel_deed_look(AT_FDCWD, name), KEEL_NEXT(access)(KEEL_HOST_PATH(name), mode));
}

int eaccess(const char *name, int mode)
{
    return KEEL_DO(keel_deed_look(AT_FDCWD, name), KEEL_NEXT(eaccess)(KEEL_HOST_PATH(name), mode));
}

int euidaccess(const char *name, int mode)
{
    return KEEL_DO(keel_deed_look(AT_FDCWD, name), KEEL_NEXT(euidaccess)(KEEL_HOST_PATH(name), mode));
}

int faccessat(int folder, const char *name, int mode, int flags)
{
    return KEEL_DO(keel_deed_look(folder, name),
                   KEEL_NEXT(faccessat)(folder, KEEL_HOST_PATH(name), mode, flags));
}

int chdir(const char *name)
{
    return KEEL_DO(keel_deed_look(AT_FDCWD, name), KEEL_NEXT(chdir)(KEEL_HOST_PATH(name)));
}

ssize_t readlink(const char *name, char *target, size_t bytes)
{
    return KEEL_DO(keel_deed_look(AT_FDCWD, name), KEEL_NEXT(readlink)(KEEL_HOST_PATH(name), target, bytes));
}

ssize_t readlinkat(int folder, const char *name, char *target, size_t bytes)
{
    return KEEL_DO(keel_deed_look(folder, name),
                   KEEL_NEXT(readlinkat)(folder, KEEL_HOST_PATH(name), target, bytes));
}

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): what fortified programs call
ssize_t __readlink_chk(const char *name, char *target, size_t bytes, size_t room_bytes);
ssize_t __readlinkat_chk(int folder, const char *name, char *target, size_t bytes, size_t room_bytes);

ssize_t __readlinkat_chk(int folder, const char *name, char *target, size_t bytes, size_t room_bytes)
{
    return KEEL_DO(keel_deed_look(folder, name),
                   KEEL_NEXT(__readlinkat_chk)(folder, KEEL_HOST_PATH(name), target, bytes, room_bytes));
}

ssize_t __readlink_chk(const char *name, char *target, size_t bytes, size_t room_bytes)
{
    return __readlinkat_chk(AT_FDCWD, name, target, bytes, room_bytes);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

static DIR *end_opening(struct keel_deed *deed, DIR *listing)
{
    if (listing && deed->ledger)
        keel_files_note_listing(dirfd(listing), true);
    keel_deed_end(deed, !listing);
    return listing;
}

DIR *opendir(const char *name)
{
    struct keel_deed deed = keel_deed_list(AT_FDCWD, name);
    return end_opening(&deed, KEEL_NEXT(opendir)(KEEL_HOST_PATH(name)));
}

DIR *fdopendir(int fd)
{
    struct keel_deed deed = keel_deed_list(fd, "");
    return end_opening(&deed, KEEL_NEXT(fdopendir)(fd));
}

int closedir(DIR *listing)
{
    /* The header says that it is never null, but the C library answers that with EINVAL. */
    DIR *volatile given = listing;
    if (given)
        keel_files_note_listing(dirfd(given), false);
    return KEEL_NEXT(closedir)(listing);
}

/* These call the program back, so the deed cannot last. */
static void list(const char *name)
{
    struct keel_deed deed = keel_deed_list(AT_FDCWD, name);
    keel_deed_end(&deed, false);
}

int scandir(const char *name, struct dirent ***entries, int (*choose)(const struct dirent *),
            int (*compare)(const struct dirent **, const struct dirent **))
{
    list(name);
    return KEEL_NEXT(scandir)(KEEL_HOST_PATH(name), entries, choose, compare);
}

int scandir64(const char *name, struct dirent64 ***entries, int (*choose)(const struct dirent64 *),
              int (*compare)(const struct dirent64 **, const struct dirent64 **))
{
    list(name);
    return KEEL_NEXT(scandir64)(KEEL_HOST_PATH(name), entries, choose, compare);
}

/* Programs built against a C library older than 2.33 call these. Each 64-bit platform has only one layout
 * of the structure, so the version says nothing. */
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
#define OLD_STAT(function, flags)                                     \
    int function(int version, const char *name, struct stat *status); \
    int function(int version, const char *name, struct stat *status)  \
    {                                                                 \
        (void)version;                                                \
        return fstatat(AT_FDCWD, name, status, flags);                \
    }

#define OLD_STAT_AT(function)                                                                \
    int function(int version, int folder, const char *name, struct stat *status, int flags); \
    int function(int version, int folder, const char *name, struct stat *status, int flags)  \
    {                                                                                        \
        (void)version;                                                                       \
        return fstatat(folder, name, status, flags);                                         \
    }

OLD_STAT(__xstat, 0)
OLD_STAT(__xstat64, 0)
OLD_STAT(__lxstat, AT_SYMLINK_NOFOLLOW)
OLD_STAT(__lxstat64, AT_SYMLINK_NOFOLLOW)
OLD_STAT_AT(__fxstatat)
OLD_STAT_AT(__fxstatat64)
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
