/* Timeouts that outlast checkpoints and restores. Both kinds are kept on the program's clocks. */
#ifndef KEEL_RANK_INTERPOSE_TIMEOUT_H
#define KEEL_RANK_INTERPOSE_TIMEOUT_H

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#include "image/image.h"

#pragma GCC visibility push(hidden)

/* A relative timeout. */
struct keel_countdown {
    clockid_t clock;
    uint64_t end_ns; /* 0 if the timeout is absent, zero, invalid or endless, and so stays as it was given */
    struct timespec left;
    const struct timespec *timeout; /* to pass to the C library: the given one at first, then `left` */
    int errno_before;
};

/* `timeout` may be NULL. */
void keel_countdown_start(struct keel_countdown *countdown, clockid_t clock, const struct timespec *timeout);

/* Given a call's error number or 0, returns whether to make the call again, for the time that is left. */
bool keel_countdown_again(struct keel_countdown *countdown, int error);

/* The result of `call`, which sets errno when it fails, made again for as long as only Keel interrupts it. */
#define KEEL_UNDISTURBED(countdown, call)                                       \
    __extension__({                                                             \
        __typeof__(call) keel_result;                                           \
        do                                                                      \
            keel_result = (call);                                               \
        while (keel_countdown_again((countdown), keel_result < 0 ? errno : 0)); \
        keel_result;                                                            \
    })

/* An absolute timeout, as the host's clock will show it. The result belongs to the thread, and holds until
 * its next call. A restore changes it in place, since the C library reads it again after each signal. */
const struct timespec *keel_deadline(clockid_t clock, const struct timespec *time);

#pragma GCC visibility pop

#endif
