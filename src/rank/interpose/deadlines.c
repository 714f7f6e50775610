/* Waits that signals do not end, but whose timeouts are times on the program's clocks. Those for locks are in
 * locks.c. */
#include <mqueue.h>
#include <pthread.h>
#include <threads.h>

#include "rank/interpose/next.h"
#include "rank/interpose/timeout.h"

/* No function tells a condition's clock. The C library has kept it in this bit since 2.25. */
static clockid_t clock_of(const pthread_cond_t *condition)
{
    return __atomic_load_n(&condition->__data.__wrefs, __ATOMIC_RELAXED) & 2 ? CLOCK_MONOTONIC
                                                                             : CLOCK_REALTIME;
}

int pthread_cond_clockwait(pthread_cond_t *restrict cond, pthread_mutex_t *restrict mutex, clockid_t clock_id,
                           const struct timespec *restrict abstime)
{
    return KEEL_NEXT(pthread_cond_clockwait)(cond, mutex, clock_id, keel_deadline(clock_id, abstime));
}

int pthread_cond_timedwait(pthread_cond_t *restrict cond, pthread_mutex_t *restrict mutex,
                           const struct timespec *restrict abstime)
{
    return pthread_cond_clockwait(cond, mutex, clock_of(cond), abstime);
}

int cnd_timedwait(cnd_t *restrict cond, mtx_t *restrict mutex, const struct timespec *restrict time_point)
{
    return KEEL_NEXT(cnd_timedwait)(cond, mutex, keel_deadline(CLOCK_REALTIME, time_point));
}

int pthread_clockjoin_np(pthread_t th, void **thread_return, clockid_t clockid,
                         const struct timespec *abstime)
{
    return KEEL_NEXT(pthread_clockjoin_np)(th, thread_return, clockid, keel_deadline(clockid, abstime));
}

int pthread_timedjoin_np(pthread_t th, void **thread_return, const struct timespec *abstime)
{
    return pthread_clockjoin_np(th, thread_return, CLOCK_REALTIME, abstime);
}

ssize_t mq_timedreceive(mqd_t mqdes, char *restrict msg_ptr, size_t msg_len, unsigned *restrict msg_prio,
                        const struct timespec *restrict abs_timeout)
{
    return KEEL_NEXT(mq_timedreceive)(mqdes, msg_ptr, msg_len, msg_prio,
                                      keel_deadline(CLOCK_REALTIME, abs_timeout));
}

int mq_timedsend(mqd_t mqdes, const char *msg_ptr, size_t msg_len, unsigned msg_prio,
                 const struct timespec *abs_timeout)
{
    return KEEL_NEXT(mq_timedsend)(mqdes, msg_ptr, msg_len, msg_prio,
                                   keel_deadline(CLOCK_REALTIME, abs_timeout));
}
