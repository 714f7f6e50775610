/* NFS and FUSE cannot keep a file that has no name. One that is removed while it is open gets a hidden name,
 * which goes when it is closed or its process dies. So nothing may count on finding it by that. */
#ifndef KEEL_BASE_HIDDEN_H
#define KEEL_BASE_HIDDEN_H

#include <stdbool.h>
#include <string.h>

static inline bool keel_name_is_numbered(const char *name, const char *prefix)
{
    enum { LEAST_DIGITS = 16 };
    if (strncmp(name, prefix, strlen(prefix)) != 0)
        return false;
    const size_t digits = strspn(name + strlen(prefix), "0123456789abcdef");
    return digits >= LEAST_DIGITS && !name[strlen(prefix) + digits];
}

static inline bool keel_path_is_of_removed_file(const char *path)
{
    const char *name = strrchr(path, '/');
    return name && (keel_name_is_numbered(name, "/.nfs") || keel_name_is_numbered(name, "/.fuse_hidden"));
}

#endif
