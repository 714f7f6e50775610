#include "transport/shm.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/futex.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/clock.h"

#define MOST_ARENA_BYTES ((uint64_t)1 << 46) /* half of what a process can map */
#define MOST_LOG_BYTES ((uint64_t)1 << 44)   /* slots are numbered in 32 bits */

/* A line takes up to 50 ns between cores that share a cache, and 100 or more between others. A clock that
 * needs a system call cannot tell the two apart. */
enum { DISTANT_LINE_NS = 80, SLOW_CLOCK_NS = 200 };

static bool back(void *context, char *start, size_t bytes)
{
    struct keel_shm *shm = context;
    return keel_backing_get(&shm->backing, shm->fd, (size_t)(start - shm->arena.base), start, bytes);
}

/* A futex cannot be waited for together with a descriptor, so a rank that uses the network sleeps on a
 * datagram socket in the abstract namespace. A stranger who finds it can only wake the rank. */
static socklen_t doorbell_address(const struct keel_shm *shm, const struct keel_bell *bell,
                                  struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    const int length =
        snprintf(address->sun_path + 1, sizeof address->sun_path - 1, "keel-bell-%" PRIx64 "-%d",
                 keel_arena_shape(&shm->arena)->name, (int)(bell - keel_arena_bell(&shm->arena, 0)));
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

static int doorbell(struct keel_shm *shm)
{
    if (shm->doorbell_fd < 0)
        shm->doorbell_fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    return shm->doorbell_fd;
}

static void wake(void *context, struct keel_bell *bell, enum keel_sleep sleep)
{
    const int kept_errno = errno;
    if (sleep == KEEL_ASLEEP_ON_BELL) {
        syscall(SYS_futex, &bell->asleep, FUTEX_WAKE, 1);
    } else {
        struct sockaddr_un address;
        const socklen_t size = doorbell_address(context, bell, &address);
        syscall(SYS_sendto, doorbell(context), "", 1, MSG_NOSIGNAL, &address, size);
    }
    errno = kept_errno;
}

static bool comes_slowly(void *context, const _Atomic uint64_t *word)
{
    const struct keel_shm *shm = context;
    const size_t offset = (size_t)((const char *)word - shm->arena.base);
    /* Neither finding the page nor this core's own pending stores should count. */
    (void)*(const volatile char *)(shm->arena.base + (offset ^ KEEL_PAGE_BYTES / 2));
    atomic_thread_fence(memory_order_seq_cst);
    const uint64_t first_ns = keel_now_ns();
    const uint64_t before_ns = keel_now_ns();
    (void)atomic_load(word);
    const uint64_t load_ns = keel_now_ns() - before_ns, clock_ns = before_ns - first_ns;
    return clock_ns < SLOW_CLOCK_NS && load_ns > clock_ns + DISTANT_LINE_NS;
}

/* On Intel's mesh a line takes as long as between two of AMD's dies, but the cores share a cache, and it
 * comes no faster by way of memory. */
static const struct keel_arena_ops *operations(void)
{
    static const struct keel_arena_ops plain = {.back = back, .wake = wake};
    static const struct keel_arena_ops timed = {.back = back, .wake = wake, .comes_slowly = comes_slowly};
#if defined(__x86_64__)
    if (__builtin_cpu_is("intel"))
        return &plain;
#endif
    return &timed;
}

void keel_shm_sleep(struct keel_bell *bell, uint64_t timeout_ns)
{
    const struct timespec timeout = keel_ns_timespec(timeout_ns);
    const int kept_errno = errno;
    syscall(SYS_futex, &bell->asleep, FUTEX_WAIT, KEEL_ASLEEP_ON_BELL, &timeout);
    errno = kept_errno;
}

void keel_shm_sleep_beside(struct keel_shm *shm, struct keel_bell *bell, int fd, uint64_t timeout_ns)
{
    const int kept_errno = errno;
    if (!shm->doorbell_bound) {
        struct sockaddr_un address;
        const socklen_t size = doorbell_address(shm, bell, &address);
        shm->doorbell_bound = !bind(doorbell(shm), (struct sockaddr *)&address, size);
        timeout_ns = 0; /* a ring may have come before there was anything to hear it */
    }
    struct pollfd watched[] = {{.fd = fd, .events = POLLIN}, {.fd = shm->doorbell_fd, .events = POLLIN}};
    struct timespec timeout = keel_ns_timespec(timeout_ns);
    char ring;
    if (syscall(SYS_ppoll, watched, KEEL_COUNT_OF(watched), &timeout, NULL, 0) > 0 && watched[1].revents)
        syscall(SYS_recvfrom, shm->doorbell_fd, &ring, 1, 0, NULL, NULL);
    errno = kept_errno;
}

/* Address space that is aligned for huge pages, or NULL. */
static char *reserve(size_t bytes)
{
    char *wide = mmap(NULL, bytes + KEEL_HUGE_PAGE_BYTES, PROT_NONE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (wide == MAP_FAILED)
        return NULL;
    const size_t lead = keel_round_up((uintptr_t)wide, KEEL_HUGE_PAGE_BYTES) - (uintptr_t)wide;
    if (lead)
        munmap(wide, lead);
    munmap(wide + lead + bytes, KEEL_HUGE_PAGE_BYTES - lead);
    return wide + lead;
}

static enum keel_status map(struct keel_shm *shm, int protection, struct keel_error *why)
{
    struct keel_arena *arena = &shm->arena;
    arena->ops = operations();
    arena->context = shm;
    if (!arena->base)
        arena->base = reserve(arena->bytes);
    if (!arena->base ||
        mmap(arena->base, arena->bytes, protection, MAP_SHARED | MAP_FIXED, shm->fd, 0) == MAP_FAILED)
        return keel_fail(
            why, KEEL_ERR_NO_MEMORY,
            "cannot map %zu MiB for the logs of %d ranks: %s; lower --log-limit or raise ulimit -v",
            arena->bytes / KEEL_MIB, arena->ranks, strerror(errno));
    /* A core dump would fill the holes, and a child has no business here. */
    madvise(arena->base, arena->bytes, MADV_DONTDUMP);
    madvise(arena->base, arena->bytes, MADV_DONTFORK);
    return KEEL_OK;
}

static enum keel_status make_file(struct keel_shm *shm, struct keel_error *why)
{
    struct rlimit file_size;
    if (!getrlimit(RLIMIT_FSIZE, &file_size) && file_size.rlim_cur < shm->arena.bytes)
        return keel_fail(
            why, KEEL_ERR_NO_MEMORY,
            "the logs need %zu MiB of shared memory, more than ulimit -f allows; lower --log-limit",
            shm->arena.bytes / KEEL_MIB);
    shm->fd = memfd_create("keel-logs", MFD_CLOEXEC);
    if (shm->fd < 0 || syscall(SYS_fchmod, shm->fd, 0600) ||
        syscall(SYS_ftruncate, shm->fd, shm->arena.bytes))
        return keel_fail(why, KEEL_ERR_SYSTEM, "cannot make shared memory for the logs: %s", strerror(errno));
    return KEEL_OK;
}

/* The tables are small beside the segments, and are written with no chance to report a failure. */
static enum keel_status back_tables(const struct keel_shm *shm, struct keel_error *why)
{
    const struct keel_arena *arena = &shm->arena;
    bool backed = keel_backing_allocate(shm->fd, 0, arena->whereabouts_offset);
    for (int rank = 0; rank < arena->ranks && backed; rank++)
        backed = keel_backing_allocate(shm->fd, arena->tables_offset + (size_t)rank * arena->tables_bytes,
                                       arena->slots_offset);
    return backed ? KEEL_OK
                  : keel_fail(why, KEEL_ERR_NO_MEMORY, "too little memory for the logs of %d ranks",
                              arena->ranks);
}

enum keel_status keel_shm_create(struct keel_shm *shm, int ranks, uint64_t log_limit_bytes,
                                 struct keel_error *why)
{
    *shm = (struct keel_shm){.fd = -1, .doorbell_fd = -1};
    if (ranks < 1 || ranks > KEEL_MAX_RANKS || log_limit_bytes < KEEL_LOG_LEAST_BYTES ||
        log_limit_bytes > keel_min(MOST_LOG_BYTES, MOST_ARENA_BYTES / (uint64_t)ranks))
        return keel_fail(why, KEEL_ERR_ARGUMENT,
                         "a host cannot hold %d logs of %" PRIu64 " bytes; change --log-limit", ranks,
                         log_limit_bytes);
    struct keel_shape shape = {.ranks = (uint64_t)ranks, .log_limit_bytes = log_limit_bytes};
    syscall(SYS_getrandom, &shape.name, sizeof shape.name, 0);
    keel_arena_measure(&shm->arena, shape);
    enum keel_status status = make_file(shm, why);
    if (!status)
        status = map(shm, PROT_READ | PROT_WRITE, why);
    if (!status)
        status = back_tables(shm, why);
    if (status)
        keel_shm_close(shm);
    else if (shm->arena.base)
        memcpy(shm->arena.base, &shape, sizeof shape);
    return status;
}

enum keel_status keel_shm_attach(struct keel_shm *shm, int fd, int rank, struct keel_error *why)
{
    struct keel_arena *arena = &shm->arena;
    const size_t bytes_in_image = arena->base ? arena->bytes : 0;
    struct keel_shape shape;
    shm->fd = fd;
    shm->doorbell_fd = -1;
    shm->doorbell_bound = false;
    if (syscall(SYS_pread64, fd, &shape, sizeof shape, 0) != sizeof shape || (uint64_t)rank >= shape.ranks)
        return keel_fail(why, KEEL_ERR_CORRUPT, "the job's logs have no place for rank %d", rank);
    keel_arena_measure(arena, shape);
    if (bytes_in_image && bytes_in_image != arena->bytes)
        return keel_fail(why, KEEL_ERR_ARGUMENT, "the checkpoint was taken with another --log-limit");
    const enum keel_status status = map(shm, PROT_READ, why);
    if (!status &&
        (mprotect(arena->base, arena->segments_offset, PROT_READ | PROT_WRITE) ||
         mprotect(keel_arena_segment(arena, rank, 0), arena->segments_bytes, PROT_READ | PROT_WRITE)))
        return keel_fail(why, KEEL_ERR_SYSTEM, "cannot make the log writable: %s", strerror(errno));
    if (!status)
        shm->backing.bill_ns = &keel_arena_ledger(arena, rank)->growth_ns;
    return status;
}

void keel_shm_prefault(struct keel_shm *shm, int rank, size_t bytes, uint64_t patience_ns)
{
    const _Atomic uint32_t *backed = &keel_arena_ledger(&shm->arena, rank)->backed[KEEL_SLOT_LARGE];
    const uint64_t end_ns = keel_now_ns() + patience_ns;
    while (keel_now_ns() < end_ns &&
           *backed * keel_slot_bytes(KEEL_SLOT_LARGE) + KEEL_HUGE_PAGE_BYTES <= bytes)
        if (!keel_arena_grow(&shm->arena, rank, KEEL_SLOT_LARGE))
            return;
}

void keel_shm_close(struct keel_shm *shm)
{
    if (shm->arena.base)
        munmap(shm->arena.base, shm->arena.bytes);
    if (shm->fd >= 0)
        close(shm->fd);
    if (shm->doorbell_fd >= 0)
        close(shm->doorbell_fd);
    *shm = (struct keel_shm){.fd = -1, .doorbell_fd = -1};
}
