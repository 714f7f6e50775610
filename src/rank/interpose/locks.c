/* Locks that record their owner's thread id: recursive and error-checking mutexes, and rwlocks held for
 * writing. A thread keeps its id, across restores, from before it asks for one until it has released it. */
#include <pthread.h>
#include <threads.h>

#include "rank/interpose/next.h"
#include "rank/interpose/timeout.h"

/* Of a mutex's kind, in the C library. For the robust and priority kinds the kernel checks the id too, so an
 * old one would be of no use. */
enum { TYPE_BITS = 3, KERNEL_KIND_BITS = 16 | 32 | 64 };

_Static_assert(thrd_success == 0 && sizeof(mtx_t) == sizeof(pthread_mutex_t), "C11's mutexes are POSIX's");

static bool records_owner(const void *mutex)
{
    int kind = __atomic_load_n(&((const pthread_mutex_t *)mutex)->__data.__kind, __ATOMIC_RELAXED) &
               (TYPE_BITS | KERNEL_KIND_BITS);
    return kind == PTHREAD_MUTEX_RECURSIVE || kind == PTHREAD_MUTEX_ERRORCHECK;
}

static int unpin_unless_taken(int error)
{
    if (error)
        keel_image_unpin_tid();
    return error;
}

static int unpin_if_released(int error)
{
    if (!error)
        keel_image_unpin_tid();
    return error;
}

#define TAKE(pins, call) ((pins) ? (keel_image_pin_tid(), unpin_unless_taken(call)) : (call))
#define RELEASE(pinned, call) ((pinned) ? unpin_if_released(call) : (call))

int pthread_mutex_lock(pthread_mutex_t *mutex)
{
    int (*next)(pthread_mutex_t *) = KEEL_NEXT(pthread_mutex_lock);
    return TAKE(records_owner(mutex), next(mutex));
}

int pthread_mutex_trylock(pthread_mutex_t *mutex)
{
    int (*next)(pthread_mutex_t *) = KEEL_NEXT(pthread_mutex_trylock);
    return TAKE(records_owner(mutex), next(mutex));
}

int pthread_mutex_clocklock(pthread_mutex_t *restrict mutex, clockid_t clockid,
                            const struct timespec *restrict abstime)
{
    return TAKE(records_owner(mutex),
                KEEL_NEXT(pthread_mutex_clocklock)(mutex, clockid, keel_deadline(clockid, abstime)));
}

int pthread_mutex_timedlock(pthread_mutex_t *restrict mutex, const struct timespec *restrict abstime)
{
    return pthread_mutex_clocklock(mutex, CLOCK_REALTIME, abstime);
}

int pthread_mutex_unlock(pthread_mutex_t *mutex)
{
    int (*next)(pthread_mutex_t *) = KEEL_NEXT(pthread_mutex_unlock);
    return RELEASE(records_owner(mutex), next(mutex));
}

int mtx_lock(mtx_t *mutex)
{
    return TAKE(records_owner(mutex), KEEL_NEXT(mtx_lock)(mutex));
}

int mtx_trylock(mtx_t *mutex)
{
    return TAKE(records_owner(mutex), KEEL_NEXT(mtx_trylock)(mutex));
}

int mtx_timedlock(mtx_t *restrict mutex, const struct timespec *restrict time_point)
{
    return TAKE(records_owner(mutex),
                KEEL_NEXT(mtx_timedlock)(mutex, keel_deadline(CLOCK_REALTIME, time_point)));
}

int mtx_unlock(mtx_t *mutex)
{
    return RELEASE(records_owner(mutex), KEEL_NEXT(mtx_unlock)(mutex));
}

int pthread_rwlock_wrlock(pthread_rwlock_t *rwlock)
{
    keel_image_pin_tid();
    return unpin_unless_taken(KEEL_NEXT(pthread_rwlock_wrlock)(rwlock));
}

int pthread_rwlock_trywrlock(pthread_rwlock_t *rwlock)
{
    keel_image_pin_tid();
    return unpin_unless_taken(KEEL_NEXT(pthread_rwlock_trywrlock)(rwlock));
}

int pthread_rwlock_clockwrlock(pthread_rwlock_t *restrict rwlock, clockid_t clockid,
                               const struct timespec *restrict abstime)
{
    keel_image_pin_tid();
    return unpin_unless_taken(
        KEEL_NEXT(pthread_rwlock_clockwrlock)(rwlock, clockid, keel_deadline(clockid, abstime)));
}

int pthread_rwlock_timedwrlock(pthread_rwlock_t *restrict rwlock, const struct timespec *restrict abstime)
{
    return pthread_rwlock_clockwrlock(rwlock, CLOCK_REALTIME, abstime);
}

int pthread_rwlock_clockrdlock(pthread_rwlock_t *restrict rwlock, clockid_t clockid,
                               const struct timespec *restrict abstime)
{
    return KEEL_NEXT(pthread_rwlock_clockrdlock)(rwlock, clockid, keel_deadline(clockid, abstime));
}

int pthread_rwlock_timedrdlock(pthread_rwlock_t *restrict rwlock, const struct timespec *restrict abstime)
{
    return pthread_rwlock_clockrdlock(rwlock, CLOCK_REALTIME, abstime);
}

int pthread_rwlock_unlock(pthread_rwlock_t *rwlock)
{
    /* While there is a writer, no other thread has it to release. */
    int (*next)(pthread_rwlock_t *) = KEEL_NEXT(pthread_rwlock_unlock);
    return RELEASE(__atomic_load_n(&rwlock->__data.__cur_writer, __ATOMIC_RELAXED), next(rwlock));
}
