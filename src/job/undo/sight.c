#include "job/undo/sight.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "job/store/files.h"
#include "rank/files/ledger.h"

enum { ZFS_MAGIC = 0x2fc12fc1 };

uint64_t keel_kernel_identity(void)
{
    char boot[37] = "";
    const int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    const bool known = fd >= 0 && read(fd, boot, sizeof boot - 1) > 0;
    keel_close_quietly(fd);
    return known ? keel_name_keys(boot).key : 0;
}

static bool is_own_disk(const char *path)
{
    static const uint32_t kinds[] = {
        EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC, F2FS_SUPER_MAGIC,
        ZFS_MAGIC,        TMPFS_MAGIC,     RAMFS_MAGIC,       OVERLAYFS_SUPER_MAGIC};
    struct statfs system;
    if (statfs(path, &system) < 0)
        return false;
    for (size_t i = 0; i < KEEL_COUNT_OF(kinds); i++)
        if ((uint32_t)system.f_type == kinds[i])
            return true;
    return false;
}

/* Kernels before 5.8 give no number for a mount, and a file's device may differ from its folder's. */
static uint64_t mount_of(const struct statx *status, uint64_t above)
{
    if (status->stx_mask & STATX_MNT_ID)
        return status->stx_mnt_id;
    return S_ISDIR(status->stx_mode) ? (uint64_t)status->stx_dev_major << 32 | status->stx_dev_minor : above;
}

void keel_sight_take(const char *path, struct keel_sight *sight)
{
    char prefix[PATH_MAX] = "/";
    size_t root_bytes = 1;
    uint64_t mount = 0;
    struct keel_name_walk walk = {.rest = path};
    *sight = (struct keel_sight){0};
    for (uint32_t depth = 0; depth < KEEL_SIGHT_DEPTH; depth++) {
        struct statx status;
        if (statx(AT_FDCWD, prefix, AT_SYMLINK_NOFOLLOW | AT_STATX_DONT_SYNC,
                  KEEL_INODE_FIELDS | STATX_MNT_ID, &status) < 0)
            break;
        sight->keys[depth] = keel_inode_key(&status);
        if (mount_of(&status, mount) != mount) {
            mount = mount_of(&status, mount);
            sight->mount_depth = depth;
            root_bytes = strlen(prefix);
        }
        if (!keel_name_next(&walk))
            break;
        *(char *)mempcpy(prefix, path, (size_t)(walk.rest - path)) = '\0';
    }
    prefix[root_bytes] = '\0';
    sight->own_disk = is_own_disk(prefix);
}

bool keel_sights_agree(const struct keel_sight *a, const struct keel_sight *b)
{
    const uint64_t depth = keel_max(a->mount_depth, b->mount_depth);
    return depth < KEEL_SIGHT_DEPTH && a->keys[depth] && a->keys[depth] == b->keys[depth];
}

static uint32_t depth_of(const char *path)
{
    uint32_t depth = 0;
    for (struct keel_name_walk walk = {.rest = path}; keel_name_next(&walk);)
        depth++;
    return depth;
}

void keel_sight_probe(const char *path, const struct keel_sight *sight, char probe[PATH_MAX])
{
    char folder[PATH_MAX];
    uint64_t chance;
    snprintf(folder, sizeof folder, "%s", path);
    const bool named = getrandom(&chance, sizeof chance, 0) == sizeof chance;
    while (named && depth_of(folder) > sight->mount_depth) {
        *strrchr(folder, '/') = '\0';
        if (snprintf(probe, PATH_MAX, "%s/.keel-probe-%016" PRIx64, folder, chance) >= PATH_MAX)
            continue;
        const int fd = open(probe, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, KEEL_PRIVATE_FILE);
        keel_close_quietly(fd);
        if (fd >= 0)
            return;
    }
    probe[0] = '\0';
}

void keel_sight_refresh(const char *path)
{
    char folder[PATH_MAX];
    struct statx status;
    if (path[0] != '/')
        return;
    snprintf(folder, sizeof folder, "%s", path);
    statx(AT_FDCWD, dirname(folder), AT_STATX_FORCE_SYNC, STATX_BASIC_STATS, &status);
    /* No folder can be linked, but before it refuses, the kernel looks the name up as for an exclusive
     * creation, which trusts no cache. */
    if (link("/", path) < 0 && errno == EEXIST)
        statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW | AT_STATX_FORCE_SYNC, STATX_BASIC_STATS, &status);
}
