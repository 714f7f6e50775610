#include "rank/clocks.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "rank/interpose/next.h"
#include "rank/process.h"
#include "rank/reading.h"

enum { CLOCKS = CLOCK_TAI + 1, USER = 0, SYSTEM = 1, MOST_SURPLUS_IN_A_ROW = 1000 };

struct steady {
    _Atomic uint64_t offset_ns;
    _Atomic uint64_t floor_ns; /* the latest that the program is known to have seen */
};

static struct steady clocks[CLOCKS], process_usage[2], children_usage[2];
/* A thread's own times cannot be read for it at a checkpoint, so it keeps their floors itself. */
static KEEL_THREAD_LOCAL struct steady thread_clock, thread_usage[2];
static unsigned surplus_in_a_row;

static uint64_t load(const _Atomic uint64_t *value)
{
    return atomic_load_explicit(value, memory_order_relaxed);
}

static void raise_floor(struct steady *steady, uint64_t seen_ns)
{
    if (seen_ns > load(&steady->floor_ns))
        atomic_store_explicit(&steady->floor_ns, seen_ns, memory_order_relaxed);
}

/* The program's time for the host's, moved up to the floor for good if it is below. */
static uint64_t lift(struct steady *steady, uint64_t host_ns)
{
    if (host_ns + load(&steady->offset_ns) < load(&steady->floor_ns))
        atomic_store_explicit(&steady->offset_ns, load(&steady->floor_ns) - host_ns, memory_order_relaxed);
    return host_ns + load(&steady->offset_ns);
}

static uint64_t lift_own(struct steady *steady, uint64_t host_ns)
{
    const uint64_t ns = lift(steady, host_ns);
    raise_floor(steady, ns);
    return ns;
}

static struct steady *steady_of(clockid_t clock)
{
    return clock == CLOCK_THREAD_CPUTIME_ID ? &thread_clock : &clocks[clock];
}

static bool host_clock(clockid_t clock, uint64_t *ns)
{
    struct timespec time;
    if (KEEL_NEXT(clock_gettime)(clock, &time))
        return false;
    *ns = keel_timespec_ns(time);
    return true;
}

/* A thread may be frozen between reading the host's clock and the offset, and wake in another process. */
static bool read_clock(const void *what, void *value)
{
    const clockid_t clock = *(const clockid_t *)what;
    uint64_t *ns = value;
    unsigned restores;
    do {
        restores = keel_process.restores;
        if (!host_clock(clock, ns))
            return false;
        *ns = clock == CLOCK_THREAD_CPUTIME_ID ? lift_own(&thread_clock, *ns)
                                               : *ns + load(&clocks[clock].offset_ns);
    } while (restores != keel_process.restores);
    return true;
}

/* A replay is served times from the past, so a surplus reading must not show the present in between. It
 * repeats the latest time instead, unless the program seems to be waiting for that to change. */
static uint64_t in_replay(clockid_t clock, enum keel_reading reading, uint64_t ns)
{
    static uint64_t latest_ns[CLOCKS];
    static unsigned restores[CLOCKS];
    struct steady *steady = steady_of(clock);
    if (restores[clock] != keel_process.restores || !latest_ns[clock]) {
        restores[clock] = keel_process.restores;
        latest_ns[clock] = reading == KEEL_READING_RECALLED ? ns : load(&steady->floor_ns);
    }
    surplus_in_a_row = reading == KEEL_READING_SURPLUS ? surplus_in_a_row + 1 : 0;
    if (reading == KEEL_READING_RECALLED || surplus_in_a_row > MOST_SURPLUS_IN_A_ROW || !latest_ns[clock])
        latest_ns[clock] = keel_max(latest_ns[clock], ns);

    uint64_t host_ns;
    raise_floor(steady, latest_ns[clock]);
    if (host_clock(clock, &host_ns))
        lift(steady, host_ns);
    return latest_ns[clock];
}

int keel_clock_read(clockid_t clock, struct timespec *time)
{
    if (clock < 0 || clock >= CLOCKS) /* another process's or a device's */
        return KEEL_NEXT(clock_gettime)(clock, time);
    uint64_t ns;
    const enum keel_reading reading =
        keel_read((uint16_t)(KEEL_SOURCE_CLOCK + clock), read_clock, &clock, &ns, sizeof ns);
    if (reading == KEEL_READING_FAILED)
        return -1;
    *time = keel_ns_timespec(reading == KEEL_READING_FRESH ? ns : in_replay(clock, reading, ns));
    return 0;
}

uint64_t keel_clock_peek_ns(clockid_t clock)
{
    uint64_t ns = 0;
    if (clock < 0 || clock >= CLOCKS)
        host_clock(clock, &ns);
    else
        read_clock(&clock, &ns);
    return ns;
}

double keel_rank_time(void)
{
    struct timespec now = {0};
    keel_clock_read(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / (double)KEEL_SECOND;
}

struct timespec keel_clock_to_host(clockid_t clock, struct timespec time)
{
    if (clock < 0 || clock >= CLOCKS || time.tv_sec < 0 || (uint64_t)time.tv_nsec >= KEEL_SECOND ||
        (uint64_t)time.tv_sec >= UINT64_MAX / KEEL_SECOND)
        return time;
    const uint64_t ns = keel_timespec_ns(time), offset_ns = load(&steady_of(clock)->offset_ns);
    return offset_ns ? keel_ns_timespec(ns > offset_ns ? ns - offset_ns : 1) : time;
}

static struct timeval *usage_time(struct rusage *usage, int which)
{
    return which == USER ? &usage->ru_utime : &usage->ru_stime;
}

static uint64_t usage_ns(struct rusage *usage, int which)
{
    const struct timeval *time = usage_time(usage, which);
    return (uint64_t)time->tv_sec * KEEL_SECOND + (uint64_t)time->tv_usec * KEEL_US;
}

static struct steady *steady_usage(int who)
{
    return who == RUSAGE_SELF ? process_usage : who == RUSAGE_THREAD ? thread_usage : children_usage;
}

static bool read_usage(const void *what, void *value)
{
    const int who = *(const int *)what;
    struct steady *steady = steady_usage(who);
    if (syscall(SYS_getrusage, who, value))
        return false;
    for (int which = USER; which <= SYSTEM; which++) {
        const struct timespec time = keel_ns_timespec(lift_own(&steady[which], usage_ns(value, which)));
        *usage_time(value, which) = (struct timeval){time.tv_sec, time.tv_nsec / (long)KEEL_US};
    }
    return true;
}

int keel_usage_read(int who, struct rusage *usage)
{
    if (who < RUSAGE_CHILDREN || who > RUSAGE_THREAD || !usage)
        return (int)syscall(SYS_getrusage, who, usage);
    const uint16_t source = (uint16_t)(KEEL_SOURCE_USAGE + who - RUSAGE_CHILDREN);
    if (keel_read(source, read_usage, &who, usage, sizeof *usage) == KEEL_READING_FAILED)
        return -1;
    for (int which = USER; which <= SYSTEM; which++)
        raise_floor(&steady_usage(who)[which], usage_ns(usage, which));
    return 0;
}

void keel_clocks_before_save(void)
{
    uint64_t ns;
    for (clockid_t clock = 0; clock < CLOCKS; clock++)
        if (clock != CLOCK_THREAD_CPUTIME_ID && read_clock(&clock, &ns))
            atomic_store(&clocks[clock].floor_ns, ns);
}

void keel_clocks_after_restore(void)
{
    uint64_t host_ns;
    for (clockid_t clock = 0; clock < CLOCKS; clock++)
        if (clock != CLOCK_THREAD_CPUTIME_ID && host_clock(clock, &host_ns))
            lift(&clocks[clock], host_ns);
}
