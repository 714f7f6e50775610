/* Making, moving and removing names, and changing modes. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "rank/files/deed.h"
#include "rank/interpose/next.h"
#include "rank/pid.h"

int mkdir(const char *name, mode_t mode)
{
    return KEEL_DO(keel_deed_create(AT_FDCWD, name), KEEL_NEXT(mkdir)(KEEL_HOST_PATH(name), mode));
}

int mkdirat(int folder, const char *name, mode_t mode)
{
    return KEEL_DO(keel_deed_create(folder, name), KEEL_NEXT(mkdirat)(folder, KEEL_HOST_PATH(name), mode));
}

int mkfifo(const char *name, mode_t mode)
{
    return KEEL_DO(keel_deed_create(AT_FDCWD, name), KEEL_NEXT(mkfifo)(KEEL_HOST_PATH(name), mode));
}

int mkfifoat(int folder, const char *name, mode_t mode)
{
    return KEEL_DO(keel_deed_create(folder, name), KEEL_NEXT(mkfifoat)(folder, KEEL_HOST_PATH(name), mode));
}

int mknod(const char *name, mode_t mode, dev_t device)
{
    return KEEL_DO(keel_deed_create(AT_FDCWD, name), KEEL_NEXT(mknod)(KEEL_HOST_PATH(name), mode, device));
}

int mknodat(int folder, const char *name, mode_t mode, dev_t device)
{
    return KEEL_DO(keel_deed_create(folder, name),
                   KEEL_NEXT(mknodat)(folder, KEEL_HOST_PATH(name), mode, device));
}

int symlink(const char *target, const char *name)
{
    return KEEL_DO(keel_deed_create(AT_FDCWD, name), KEEL_NEXT(symlink)(target, KEEL_HOST_PATH(name)));
}

int symlinkat(const char *target, int folder, const char *name)
{
    return KEEL_DO(keel_deed_create(folder, name),
                   KEEL_NEXT(symlinkat)(target, folder, KEEL_HOST_PATH(name)));
}

int link(const char *old_name, const char *name)
{
    return KEEL_DO(keel_deed_link(AT_FDCWD, old_name, AT_FDCWD, name, 0),
                   KEEL_NEXT(link)(KEEL_HOST_PATH(old_name), KEEL_HOST_PATH(name)));
}

int linkat(int old_folder, const char *old_name, int folder, const char *name, int flags)
{
    return KEEL_DO(
        keel_deed_link(old_folder, old_name, folder, name, flags),
        KEEL_NEXT(linkat)(old_folder, KEEL_HOST_PATH(old_name), folder, KEEL_HOST_PATH(name), flags));
}

int rename(const char *old_name, const char *name)
{
    return KEEL_DO(keel_deed_rename(AT_FDCWD, old_name, AT_FDCWD, name, 0),
                   KEEL_NEXT(rename)(KEEL_HOST_PATH(old_name), KEEL_HOST_PATH(name)));
}

int renameat(int old_folder, const char *old_name, int folder, const char *name)
{
    return KEEL_DO(keel_deed_rename(old_folder, old_name, folder, name, 0),
                   KEEL_NEXT(renameat)(old_folder, KEEL_HOST_PATH(old_name), folder, KEEL_HOST_PATH(name)));
}

int renameat2(int old_folder, const char *old_name, int folder, const char *name, unsigned flags)
{
    return KEEL_DO(
        keel_deed_rename(old_folder, old_name, folder, name, flags),
        KEEL_NEXT(renameat2)(old_folder, KEEL_HOST_PATH(old_name), folder, KEEL_HOST_PATH(name), flags));
}

int unlink(const char *name)
{
    return KEEL_DO(keel_deed_remove(KEEL_BY_PROGRAM, AT_FDCWD, name),
                   KEEL_NEXT(unlink)(KEEL_HOST_PATH(name)));
}

int unlinkat(int folder, const char *name, int flags)
{
    return KEEL_DO(keel_deed_remove(KEEL_BY_PROGRAM, folder, name),
                   KEEL_NEXT(unlinkat)(folder, KEEL_HOST_PATH(name), flags));
}

int rmdir(const char *name)
{
    return KEEL_DO(keel_deed_remove(KEEL_BY_PROGRAM, AT_FDCWD, name), KEEL_NEXT(rmdir)(KEEL_HOST_PATH(name)));
}

int remove(const char *name)
{
    return KEEL_DO(keel_deed_remove(KEEL_BY_PROGRAM, AT_FDCWD, name),
                   KEEL_NEXT(remove)(KEEL_HOST_PATH(name)));
}

int chmod(const char *name, mode_t mode)
{
    return KEEL_DO(keel_deed_chmod(AT_FDCWD, name), KEEL_NEXT(chmod)(KEEL_HOST_PATH(name), mode));
}

int lchmod(const char *name, mode_t mode)
{
    return KEEL_DO(keel_deed_chmod(AT_FDCWD, name), KEEL_NEXT(lchmod)(KEEL_HOST_PATH(name), mode));
}

int fchmod(int fd, mode_t mode)
{
    return KEEL_DO(keel_deed_chmod(fd, ""), KEEL_NEXT(fchmod)(fd, mode));
}

int fchmodat(int folder, const char *name, mode_t mode, int flags)
{
    return KEEL_DO(keel_deed_chmod(folder, name),
                   KEEL_NEXT(fchmodat)(folder, KEEL_HOST_PATH(name), mode, flags));
}
