/* Making, moving and removing names, and changing modes. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "rank/files/deed.h"
#include "rank/interpose/next.h"

int mkdir(const char *name, mode_t mode)
{
    return KEEL_DO(keel_deed_create(AT_FDCWD, name), KEEL_NEXT(mkdir)(name, mode));
}

int mkdirat(int folder, const char *name, mode_t mode)
{
    return KEEL_DO(keel_deed_create(folder, name), KEEL_NEXT(mkdirat)(folder, name, mode));
}

int mkfifo(const char *name, mode_t mode)
{
    return KEEL_DO(keel_deed_create(AT_FDCWD, name), KEEL_NEXT(mkfifo)(name, mode));
}

int mkfifoat(int folder, const char *name, mode_t mode)
{
    return KEEL_DO(keel_deed_create(folder, name), KEEL_NEXT(mkfifoat)(folder, name, mode));
}

int mknod(const char *name, mode_t mode, dev_t device)
{
    return KEEL_DO(keel_deed_create(AT_FDCWD, name), KEEL_NEXT(mknod)(name, mode, device));
}

int mknodat(int folder, const char *name, mode_t mode, dev_t device)
{
    return KEEL_DO(keel_deed_create(folder, name), KEEL_NEXT(mknodat)(folder, name, mode, device));
}

int symlink(const char *target, const char *name)
{
    return KEEL_DO(keel_deed_create(AT_FDCWD, name), KEEL_NEXT(symlink)(target, name));
}

int symlinkat(const char *target, int folder, const char *name)
{
    return KEEL_DO(keel_deed_create(folder, name), KEEL_NEXT(symlinkat)(target, folder, name));
}

int link(const char *old_name, const char *name)
{
    return KEEL_DO(keel_deed_link(AT_FDCWD, old_name, AT_FDCWD, name, 0), KEEL_NEXT(link)(old_name, name));
}

int linkat(int old_folder, const char *old_name, int folder, const char *name, int flags)
{
    return KEEL_DO(keel_deed_link(old_folder, old_name, folder, name, flags),
                   KEEL_NEXT(linkat)(old_folder, old_name, folder, name, flags));
}

int rename(const char *old_name, const char *name)
{
    return KEEL_DO(keel_deed_rename(AT_FDCWD, old_name, AT_FDCWD, name, 0),
                   KEEL_NEXT(rename)(old_name, name));
}

int renameat(int old_folder, const char *old_name, int folder, const char *name)
{
    return KEEL_DO(keel_deed_rename(old_folder, old_name, folder, name, 0),
                   KEEL_NEXT(renameat)(old_folder, old_name, folder, name));
}

int renameat2(int old_folder, const char *old_name, int folder, const char *name, unsigned flags)
{
    return KEEL_DO(keel_deed_rename(old_folder, old_name, folder, name, flags),
                   KEEL_NEXT(renameat2)(old_folder, old_name, folder, name, flags));
}

int unlink(const char *name)
{
    return KEEL_DO(keel_deed_remove(KEEL_BY_PROGRAM, AT_FDCWD, name), KEEL_NEXT(unlink)(name));
}

int unlinkat(int folder, const char *name, int flags)
{
    return KEEL_DO(keel_deed_remove(KEEL_BY_PROGRAM, folder, name), KEEL_NEXT(unlinkat)(folder, name, flags));
}

int rmdir(const char *name)
{
    return KEEL_DO(keel_deed_remove(KEEL_BY_PROGRAM, AT_FDCWD, name), KEEL_NEXT(rmdir)(name));
}

int remove(const char *name)
{
    return KEEL_DO(keel_deed_remove(KEEL_BY_PROGRAM, AT_FDCWD, name), KEEL_NEXT(remove)(name));
}

int chmod(const char *name, mode_t mode)
{
    return KEEL_DO(keel_deed_chmod(AT_FDCWD, name), KEEL_NEXT(chmod)(name, mode));
}

int lchmod(const char *name, mode_t mode)
{
    return KEEL_DO(keel_deed_chmod(AT_FDCWD, name), KEEL_NEXT(lchmod)(name, mode));
}

int fchmod(int fd, mode_t mode)
{
    return KEEL_DO(keel_deed_chmod(fd, ""), KEEL_NEXT(fchmod)(fd, mode));
}

int fchmodat(int folder, const char *name, mode_t mode, int flags)
{
    return KEEL_DO(keel_deed_chmod(folder, name), KEEL_NEXT(fchmodat)(folder, name, mode, flags));
}
