#include "job/hosts/identity.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "job/buffer.h"
#include "job/program.h"
#include "job/store/files.h"
#include "rank/audit.h"

static enum keel_status add_checksum(const char *path, uint64_t *sum, struct keel_error *why)
{
    struct keel_seal seal;
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    const bool sealed = fd >= 0 && keel_seal_file(fd, KEEL_SEAL_WHOLE, &seal);
    keel_close_quietly(fd);
    if (!sealed)
        return keel_fail(why, KEEL_ERR_SYSTEM, "cannot read %s: %s; install Keel again", path,
                         strerror(errno));
    *sum += seal.checksum;
    return KEEL_OK;
}

enum keel_status keel_build_name(char name[KEEL_BUILD_NAME_BYTES], struct keel_error *why)
{
    char build[PATH_MAX], library[PATH_MAX + sizeof "/lib/" KEEL_RANK_LIBRARY];
    uint64_t sum = 0;
    enum keel_status status = keel_find_build(build, why);
    if (status)
        return status;
    snprintf(library, sizeof library, "%s/lib/" KEEL_RANK_LIBRARY, build);
    status = add_checksum("/proc/self/exe", &sum, why);
    if (!status)
        status = add_checksum(library, &sum, why);
    snprintf(name, KEEL_BUILD_NAME_BYTES, KEEL_VERSION "+%016llx", (unsigned long long)sum);
    return status;
}

uint64_t keel_machine_id(void)
{
    struct keel_buffer facts = {0};
    cpu_set_t usable = {0};
    uint64_t id = 0;
    sched_getaffinity(0, sizeof usable, &usable);
    if (keel_buffer_read_file(&facts, "/proc/sys/kernel/random/boot_id") &&
        keel_buffer_append(&facts, &usable, sizeof usable) && facts.bytes)
        id = XXH64(facts.bytes, facts.size, 0);
    keel_buffer_free(&facts);
    return id;
}
