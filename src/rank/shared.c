/* Memory shared between the ranks of a host: pieces of one sparse file, the commons, which the agent saves
 * with each checkpoint. Each rank reserves from a stretch of offsets of its own, so they need not agree. */
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/page.h"
#include "rank/hold.h"
#include "rank/process.h"

/* Offsets are reused only when the rank holds none, which one stretch leaves ample room for. */
#define STRETCH_BYTES KEEL_COMMONS_STRETCH_BYTES

static struct mapping {
    struct keel_range range;
    uint64_t key;
} mappings[KEEL_SHARED_MOST_MAPPINGS];
static size_t mapping_count, reservations;
static uint64_t reserved_bytes;

static uint64_t whole_pages(size_t bytes)
{
    return keel_round_up(keel_max(bytes, 1), KEEL_PAGE_BYTES);
}

enum keel_status keel_shared_reserve(size_t bytes, uint64_t *key, struct keel_error *why)
{
    if (keel_process.commons_fd < 0)
        keel_process.commons_fd = memfd_create("keel-commons", MFD_CLOEXEC);
    struct rlimit file_size;
    const uint64_t host_bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    *key = (uint64_t)keel_self.rank * STRETCH_BYTES + reserved_bytes;
    if (bytes > host_bytes || whole_pages(bytes) > STRETCH_BYTES - reserved_bytes)
        return keel_fail(why, KEEL_ERR_NO_MEMORY, "the host has no %zu bytes to share", bytes);
    if (!getrlimit(RLIMIT_FSIZE, &file_size) && file_size.rlim_cur < *key + whole_pages(bytes))
        return keel_fail(why, KEEL_ERR_NO_MEMORY, "shared memory needs ulimit -f to be unlimited");

    keel_lose_cover(KEEL_SHARED_REASON);
    long result;
    do
        result = syscall(SYS_fallocate, keel_process.commons_fd, 0, *key, whole_pages(bytes));
    while (result && errno == EINTR);
    if (result)
        return keel_fail(why, KEEL_ERR_NO_MEMORY, "cannot get %zu bytes of shared memory: %s", bytes,
                         strerror(errno));
    reserved_bytes += whole_pages(bytes);
    reservations++;
    return KEEL_OK;
}

void keel_shared_release(uint64_t key, size_t bytes)
{
    keel_lose_cover(KEEL_SHARED_REASON);
    syscall(SYS_fallocate, keel_process.commons_fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, key,
            whole_pages(bytes));
    if (!--reservations)
        reserved_bytes = 0;
}

static enum keel_status map(struct mapping *mapping, int flags, struct keel_error *why)
{
    void *start = mmap(mapping->range.start, mapping->range.bytes, PROT_READ | PROT_WRITE, MAP_SHARED | flags,
                       keel_process.commons_fd, (off_t)mapping->key);
    if (start == MAP_FAILED)
        return keel_fail(why, KEEL_ERR_NO_MEMORY, "cannot map %zu bytes of shared memory: %s",
                         mapping->range.bytes, strerrordesc_np(errno));
    mapping->range.start = start;
    return KEEL_OK;
}

enum keel_status keel_shared_map(uint64_t key, size_t bytes, void **address, struct keel_error *why)
{
    if (mapping_count == KEEL_SHARED_MOST_MAPPINGS)
        return keel_fail(why, KEEL_ERR_NO_SPACE, "a rank can hold %d shared windows; free some",
                         KEEL_SHARED_MOST_MAPPINGS);
    keel_lose_cover(KEEL_SHARED_REASON);
    struct mapping *mapping = &mappings[mapping_count];
    *mapping = (struct mapping){.range.bytes = whole_pages(bytes), .key = key};
    const enum keel_status status = map(mapping, 0, why);
    if (!status) {
        *address = mapping->range.start;
        mapping_count++;
    }
    return status;
}

void keel_shared_unmap(void *address)
{
    for (size_t i = 0; i < mapping_count; i++)
        if (mappings[i].range.start == address) {
            munmap(address, mappings[i].range.bytes);
            mappings[i] = mappings[--mapping_count];
            return;
        }
}

size_t keel_shared_ranges(struct keel_range *ranges)
{
    for (size_t i = 0; ranges && i < mapping_count; i++)
        ranges[i] = mappings[i].range;
    return mapping_count;
}

enum keel_status keel_shared_remap(struct keel_error *why)
{
    enum keel_status status = KEEL_OK;
    for (size_t i = 0; i < mapping_count && !status; i++)
        status = map(&mappings[i], MAP_FIXED, why);
    return status;
}
