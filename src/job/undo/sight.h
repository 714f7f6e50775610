/* How a host sees a path, so that two hosts can find out whether it means the same to both. */
#ifndef KEEL_JOB_UNDO_SIGHT_H
#define KEEL_JOB_UNDO_SIGHT_H

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

enum { KEEL_SIGHT_DEPTH = 32 };

struct keel_sight {
    uint64_t keys[KEEL_SIGHT_DEPTH]; /* the inodes of "/", "/a", "/a/b" and so on, or 0 */
    uint32_t mount_depth;            /* which of them is the root of the last mount on the way */
    uint32_t own_disk;               /* that is of a kind which only one kernel can mount */
};

/* Equal, and not 0, on hosts whose device and inode numbers can be compared, such as containers. */
uint64_t keel_kernel_identity(void);

void keel_sight_take(const char *path, struct keel_sight *sight);

/* For hosts with one kernel. Only mounts are compared, since ranks may be changing what is below them. */
bool keel_sights_agree(const struct keel_sight *a, const struct keel_sight *b);

/* For hosts with different kernels: makes an empty file of a new name on the path's mount, as near to the
 * path as it may, for the other host to look for. Leaves `probe` empty if it cannot. */
void keel_sight_probe(const char *path, const struct keel_sight *sight, char probe[PATH_MAX]);

/* Makes a network file system drop what it has cached about the path and about the names beside it. */
void keel_sight_refresh(const char *path);

#endif
