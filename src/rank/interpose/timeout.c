#include "rank/interpose/timeout.h"

#include "base/clock.h"
#include "rank/clocks.h"
#include "rank/process.h"

#define LONGEST_SECONDS ((time_t)100 * 365 * 24 * 3600)

static KEEL_THREAD_LOCAL struct {
    clockid_t clock;
    struct timespec programs, hosts;
} deadline;

void keel_countdown_start(struct keel_countdown *countdown, clockid_t clock, const struct timespec *timeout)
{
    *countdown = (struct keel_countdown){.clock = clock, .timeout = timeout, .errno_before = errno};
    keel_image_cut_short(); /* an earlier call's */
    if (timeout && timeout->tv_sec >= 0 && timeout->tv_sec < LONGEST_SECONDS &&
        (uint64_t)timeout->tv_nsec < KEEL_SECOND && keel_timespec_ns(*timeout) > 0)
        countdown->end_ns = keel_clock_peek_ns(clock) + keel_timespec_ns(*timeout);
}

bool keel_countdown_again(struct keel_countdown *countdown, int error)
{
    if (error != EINTR || !keel_image_cut_short())
        return false;
    if (countdown->end_ns) {
        uint64_t now_ns = keel_clock_peek_ns(countdown->clock);
        countdown->left = keel_ns_timespec(countdown->end_ns > now_ns ? countdown->end_ns - now_ns : 0);
        countdown->timeout = &countdown->left;
    }
    errno = countdown->errno_before;
    return true;
}

static void update_deadline(void)
{
    deadline.hosts = keel_clock_to_host(deadline.clock, deadline.programs);
}

__attribute__((constructor)) static void follow_restores(void)
{
    keel_image_on_resume(update_deadline);
}

const struct timespec *keel_deadline(clockid_t clock, const struct timespec *time)
{
    if (!time)
        return NULL;
    deadline.clock = clock;
    deadline.programs = *time;
    unsigned restores;
    do {
        restores = keel_process.restores;
        update_deadline();
    } while (restores != keel_process.restores);
    return &deadline.hosts;
}
