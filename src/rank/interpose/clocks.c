/* The C library's clocks, in terms of the program's: rank/clocks.h. */
#include "rank/clocks.h"

#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/times.h>
#include <unistd.h>

#include "base/clock.h"

int clock_gettime(clockid_t clock_id, struct timespec *tp)
{
    return keel_clock_read(clock_id, tp);
}

int gettimeofday(struct timeval *restrict tv, void *restrict tz)
{
    /* The header says that `tv` is never null, but old programs pass null to ask for the zone alone. */
    struct timeval *volatile wanted = tv;
    struct timespec now;
    if ((tz && syscall(SYS_gettimeofday, NULL, tz)) || keel_clock_read(CLOCK_REALTIME, &now))
        return -1;
    if (wanted)
        *tv = (struct timeval){now.tv_sec, now.tv_nsec / (long)KEEL_US};
    return 0;
}

time_t time(time_t *timer)
{
    struct timespec now;
    if (keel_clock_read(CLOCK_REALTIME, &now))
        return -1;
    if (timer)
        *timer = now.tv_sec;
    return now.tv_sec;
}

int timespec_get(struct timespec *ts, int base)
{
    return base == TIME_UTC && !keel_clock_read(CLOCK_REALTIME, ts) ? base : 0;
}

clock_t clock(void)
{
    struct timespec used;
    if (keel_clock_read(CLOCK_PROCESS_CPUTIME_ID, &used))
        return -1;
    return (clock_t)(keel_timespec_ns(used) / (KEEL_SECOND / CLOCKS_PER_SEC));
}

int getrusage(__rusage_who_t who, struct rusage *usage)
{
    return keel_usage_read(who, usage);
}

static clock_t ticks(time_t seconds, long microseconds)
{
    const long per_second = sysconf(_SC_CLK_TCK);
    return seconds * per_second + microseconds * per_second / (long)(KEEL_SECOND / KEEL_US);
}

clock_t times(struct tms *buffer)
{
    struct rusage own, children;
    struct timespec now;
    if (keel_usage_read(RUSAGE_SELF, &own) || keel_usage_read(RUSAGE_CHILDREN, &children) ||
        keel_clock_read(CLOCK_MONOTONIC, &now))
        return -1;
    if (buffer)
        *buffer = (struct tms){.tms_utime = ticks(own.ru_utime.tv_sec, own.ru_utime.tv_usec),
                               .tms_stime = ticks(own.ru_stime.tv_sec, own.ru_stime.tv_usec),
                               .tms_cutime = ticks(children.ru_utime.tv_sec, children.ru_utime.tv_usec),
                               .tms_cstime = ticks(children.ru_stime.tv_sec, children.ru_stime.tv_usec)};
    return ticks(now.tv_sec, now.tv_nsec / (long)KEEL_US);
}
