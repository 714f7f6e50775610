/* Getting memory for an arena, in the size of page that is cheaper just now.
 *
 * One huge page usually comes several times faster than its small ones. But a virtual machine that hands its
 * free huge pages back to the hypervisor gets them again several times more slowly than the small ones that
 * it has kept. So both are timed. All calls are raw, since these run inside a restore, and the C library's
 * names may be interposed. */
#include "transport/backing.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"

/* Newer than some of the headers that Keel is built with. Older kernels answer EINVAL. */
enum { ADVICE_POPULATE_WRITE = 23, ADVICE_COLLAPSE = 25 };

/* A huge page that comes faster than this cannot be beaten. */
#define SLOW_HUGE_PAGE_NS (3 * KEEL_MS)

bool keel_backing_allocate(int fd, size_t offset, size_t bytes)
{
    long result;
    do
        result = syscall(SYS_fallocate, fd, 0, offset, bytes);
    while (result && errno == EINTR);
    return !result;
}

static bool advise(char *start, size_t bytes, int advice)
{
    return !syscall(SYS_madvise, start, bytes, advice);
}

/* Unlike the wall clock, it does not count the time that other processes took. */
static uint64_t processor_ns(void)
{
    struct timespec used = {0};
    syscall(SYS_clock_gettime, CLOCK_THREAD_CPUTIME_ID, &used);
    return keel_timespec_ns(used);
}

/* Small pages are dearer to use, so they must be much cheaper to get. More so where ranks share a core, and
 * with it the cache of address translations, and have no idle time in which to take their faults. */
static bool prefers_huge(const struct keel_backing *backing)
{
    const uint64_t patience = backing->ranks_per_core > 1 ? 2 : 1;
    return backing->huge_ns < patience * keel_max(SLOW_HUGE_PAGE_NS, 2 * backing->small_ns);
}

static void learn(struct keel_backing *backing, bool huge, uint64_t cost_ns)
{
    enum { FADING = 32 }; /* so that huge pages are tried again now and then */
    backing->huge_ns = huge ? cost_ns : backing->huge_ns - backing->huge_ns / FADING;
    if (!huge)
        backing->small_ns = cost_ns;
}

bool keel_backing_get(struct keel_backing *backing, int fd, size_t offset, char *start, size_t bytes)
{
    const int kept_errno = errno;
    const uint64_t began_ns = processor_ns();
    /* The kernel collapses no empty range. */
    const bool huge = bytes == KEEL_HUGE_PAGE_BYTES && prefers_huge(backing) &&
                      keel_backing_allocate(fd, offset, 1) && advise(start, 1, ADVICE_POPULATE_WRITE) &&
                      advise(start, bytes, ADVICE_COLLAPSE);
    const bool backed = huge || keel_backing_allocate(fd, offset, bytes);
    if (backed)
        advise(start, bytes, ADVICE_POPULATE_WRITE);
    const uint64_t cost_ns = processor_ns() - began_ns;
    if (bytes == KEEL_HUGE_PAGE_BYTES)
        learn(backing, huge, cost_ns);
    if (backing->bill_ns)
        *backing->bill_ns += cost_ns * backing->ranks_per_core;
    errno = kept_errno;
    return backed;
}
