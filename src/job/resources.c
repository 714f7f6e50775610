#include "job/resources.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>

#include "job/buffer.h"
#include "job/settings.h"
#include "job/units.h"

enum {
    LOG_SHARE = 4,   /* of the available memory */
    SPILL_SHARE = 4, /* of the store's free space */
    FILES_FOR_A_RANK = 8,
    FILES_FOR_THE_JOB = 32,
};

uint64_t keel_resources_read_number(const char *path, const char *key)
{
    struct keel_buffer file = {0};
    uint64_t number = UINT64_MAX;
    const char *place = keel_buffer_read_file(&file, path) ? strstr(file.bytes, key) : NULL;
    if (place) {
        char *end;
        const uint64_t found = strtoull(place + strlen(key), &end, 10);
        if (end != place + strlen(key))
            number = found;
    }
    keel_buffer_free(&file);
    return number;
}

/* The lowest limit on this process's control group and those above it. `key` precedes the group's name in
 * /proc/self/cgroup. */
static uint64_t group_limit(const char *groups, const char *key, const char *root, const char *file)
{
    const char *name = strstr(groups, key);
    uint64_t limit = UINT64_MAX;
    if (!name)
        return limit;
    name += strlen(key);
    for (const char *end = name + strcspn(name, "\n"); end; end = memrchr(name, '/', (size_t)(end - name))) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s%.*s/%s", root, (int)(end - name), name, file);
        limit = keel_min(limit, keel_resources_read_number(path, ""));
    }
    return limit;
}

static uint64_t group_memory(void)
{
    struct keel_buffer groups = {0};
    uint64_t limit = UINT64_MAX;
    if (keel_buffer_read_file(&groups, "/proc/self/cgroup"))
        limit =
            keel_min(group_limit(groups.bytes, "0::", "/sys/fs/cgroup", "memory.max"),
                     group_limit(groups.bytes, ":memory:", "/sys/fs/cgroup/memory", "memory.limit_in_bytes"));
    keel_buffer_free(&groups);
    return limit;
}

static uint64_t host_memory(const char *key)
{
    return keel_min(keel_resources_read_number("/proc/meminfo", key), UINT64_MAX / KEEL_KIB) * KEEL_KIB;
}

static uint64_t soft_limit(int resource)
{
    struct rlimit limit;
    return getrlimit(resource, &limit) ? UINT64_MAX : limit.rlim_cur;
}

enum keel_status keel_resources_log_limit(int ranks, uint64_t *bytes, struct keel_error *why)
{
    const uint64_t group = group_memory(), total = keel_min(host_memory("MemTotal:"), group);
    if (*bytes != KEEL_AUTOMATIC) {
        if (*bytes <= total)
            return KEEL_OK;
        return keel_fail(why, KEEL_ERR_NO_MEMORY,
                         "--log-limit %s is more memory than the %s that this job can have",
                         keel_size_phrase(*bytes).text, keel_size_phrase(total).text);
    }
    /* Every rank maps all the logs, which are one file. */
    const uint64_t available = keel_min(keel_min(host_memory("MemAvailable:"), total),
                                        keel_min(soft_limit(RLIMIT_AS), soft_limit(RLIMIT_FSIZE)));
    if (available / (uint64_t)ranks < KEEL_LOG_LEAST_BYTES)
        return keel_fail(why, KEEL_ERR_NO_MEMORY, "too little memory for %d ranks: only %s is available",
                         ranks, keel_size_phrase(available).text);
    *bytes = keel_max(available / LOG_SHARE / (uint64_t)ranks / KEEL_MIB * KEEL_MIB, KEEL_LOG_LEAST_BYTES);
    return KEEL_OK;
}

uint64_t keel_resources_spill_limit(int ranks, const char *folder)
{
    struct statvfs disk;
    return statvfs(folder, &disk) ? 0
                                  : (uint64_t)disk.f_bavail * disk.f_frsize / SPILL_SHARE / (uint64_t)ranks;
}

enum keel_status keel_resources_raise_files(int ranks, struct rlimit *old, struct keel_error *why)
{
    const uint64_t needed = (uint64_t)ranks * FILES_FOR_A_RANK + FILES_FOR_THE_JOB;
    getrlimit(RLIMIT_NOFILE, old);
    const struct rlimit raised = {.rlim_cur = old->rlim_max, .rlim_max = old->rlim_max};
    const uint64_t most = setrlimit(RLIMIT_NOFILE, &raised) ? old->rlim_cur : old->rlim_max;
    if (needed <= most)
        return KEEL_OK;
    return keel_fail(why, KEEL_ERR_NO_SPACE,
                     "%d ranks need %llu open files, and the limit is %llu; raise ulimit -Hn", ranks,
                     (unsigned long long)needed, (unsigned long long)most);
}
