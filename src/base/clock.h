/* Keel's own view of time. */
#ifndef KEEL_BASE_CLOCK_H
#define KEEL_BASE_CLOCK_H

#include <stdint.h>
#include <time.h>

#define KEEL_US ((uint64_t)1000)
#define KEEL_MS ((uint64_t)1000000)
#define KEEL_SECOND ((uint64_t)1000000000)

static inline uint64_t keel_timespec_ns(struct timespec time)
{
    return (uint64_t)time.tv_sec * KEEL_SECOND + (uint64_t)time.tv_nsec;
}

static inline struct timespec keel_ns_timespec(uint64_t ns)
{
    return (struct timespec){.tv_sec = (time_t)(ns / KEEL_SECOND), .tv_nsec = (long)(ns % KEEL_SECOND)};
}

/* Monotonic, from an arbitrary start. */
static inline uint64_t keel_now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return keel_timespec_ns(now);
}

#endif
