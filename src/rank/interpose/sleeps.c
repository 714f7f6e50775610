/* The calls that any signal handler ends with EINTR, whatever its flags. Keel's must not. */
#undef _FORTIFY_SOURCE /* it would define some of these inline */

#include <aio.h>
#include <poll.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/msg.h>
#include <sys/select.h>
#include <sys/sem.h>
#include <threads.h>
#include <unistd.h>

#include "base/clock.h"
#include "rank/interpose/next.h"
#include "rank/interpose/timeout.h"

/* Makes `call` until it ends by itself. It takes what is left of `limit` as `left.timeout`. */
#define WITHIN(limit, call)                                    \
    __extension__({                                            \
        struct keel_countdown left;                            \
        keel_countdown_start(&left, CLOCK_MONOTONIC, (limit)); \
        KEEL_UNDISTURBED(&left, call);                         \
    })

int clock_nanosleep(clockid_t clock_id, int flags, const struct timespec *req, struct timespec *rem)
{
    /* `rem` may be `req`, and is written only if the program itself sees the interruption. */
    bool absolute = flags & TIMER_ABSTIME;
    struct keel_countdown left;
    struct timespec rest;
    int error;
    keel_countdown_start(&left, clock_id == CLOCK_REALTIME ? CLOCK_MONOTONIC : clock_id,
                         absolute ? NULL : req);
    do
        error = KEEL_NEXT(clock_nanosleep)(clock_id, flags,
                                           absolute ? keel_deadline(clock_id, req) : left.timeout, &rest);
    while (keel_countdown_again(&left, error));
    if (error == EINTR && rem && !absolute)
        *rem = rest;
    return error;
}

int nanosleep(const struct timespec *requested_time, struct timespec *remaining)
{
    int error = clock_nanosleep(CLOCK_REALTIME, 0, requested_time, remaining);
    if (error)
        errno = error;
    return error ? -1 : 0;
}

int usleep(useconds_t useconds)
{
    struct timespec time = keel_ns_timespec(useconds * KEEL_US);
    return nanosleep(&time, NULL);
}

unsigned sleep(unsigned seconds)
{
    struct timespec time = {.tv_sec = seconds};
    return nanosleep(&time, &time) ? (unsigned)time.tv_sec : 0;
}

int thrd_sleep(const struct timespec *time_point, struct timespec *remaining)
{
    int error = clock_nanosleep(CLOCK_REALTIME, 0, time_point, remaining);
    if (error)
        return error == EINTR ? -1 : -2;
    return 0;
}

/* NULL for a timeout that never ends. */
static const struct timespec *from_ms(int timeout_ms, struct timespec *time)
{
    *time = keel_ns_timespec((uint64_t)timeout_ms * KEEL_MS);
    return timeout_ms < 0 ? NULL : time;
}

static int to_ms(const struct timespec *time)
{
    return time ? (int)((keel_timespec_ns(*time) + KEEL_MS - 1) / KEEL_MS) : -1;
}

int poll(struct pollfd *fds, nfds_t nfds, int timeout)
{
    struct timespec time;
    return WITHIN(from_ms(timeout, &time), KEEL_NEXT(poll)(fds, nfds, to_ms(left.timeout)));
}

int ppoll(struct pollfd *fds, nfds_t nfds, const struct timespec *timeout, const sigset_t *ss)
{
    return WITHIN(timeout, KEEL_NEXT(ppoll)(fds, nfds, left.timeout, ss));
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): what fortified programs call */
int __poll_chk(struct pollfd *fds, nfds_t nfds, int timeout, size_t bytes);
int __ppoll_chk(struct pollfd *fds, nfds_t nfds, const struct timespec *timeout, const sigset_t *ss,
                size_t bytes);

int __poll_chk(struct pollfd *fds, nfds_t nfds, int timeout, size_t bytes)
{
    struct timespec time;
    return WITHIN(from_ms(timeout, &time), KEEL_NEXT(__poll_chk)(fds, nfds, to_ms(left.timeout), bytes));
}

int __ppoll_chk(struct pollfd *fds, nfds_t nfds, const struct timespec *timeout, const sigset_t *ss,
                size_t bytes)
{
    return WITHIN(timeout, KEEL_NEXT(__ppoll_chk)(fds, nfds, left.timeout, ss, bytes));
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

/* An interrupted select leaves its sets as they were. Its timeout it counts down by itself, but not while
 * the thread is stopped. */
static struct timeval *select_timeout(const struct keel_countdown *left, struct timeval *timeout)
{
    if (left->timeout == &left->left)
        *timeout = (struct timeval){left->left.tv_sec, left->left.tv_nsec / (long)KEEL_US};
    return timeout;
}

int select(int nfds, fd_set *restrict readfds, fd_set *restrict writefds, fd_set *restrict exceptfds,
           struct timeval *restrict timeout)
{
    struct timespec time = {0};
    if (timeout)
        time = (struct timespec){timeout->tv_sec, (long)((uint64_t)timeout->tv_usec * KEEL_US)};
    return WITHIN(&time,
                  KEEL_NEXT(select)(nfds, readfds, writefds, exceptfds, select_timeout(&left, timeout)));
}

int pselect(int nfds, fd_set *restrict readfds, fd_set *restrict writefds, fd_set *restrict exceptfds,
            const struct timespec *restrict timeout, const sigset_t *restrict sigmask)
{
    return WITHIN(timeout, KEEL_NEXT(pselect)(nfds, readfds, writefds, exceptfds, left.timeout, sigmask));
}

int epoll_pwait(int epfd, struct epoll_event *events, int maxevents, int timeout, const sigset_t *ss)
{
    struct timespec time;
    return WITHIN(from_ms(timeout, &time),
                  KEEL_NEXT(epoll_pwait)(epfd, events, maxevents, to_ms(left.timeout), ss));
}

int epoll_wait(int epfd, struct epoll_event *events, int maxevents, int timeout)
{
    /* The transports poll with this, and it cannot be interrupted. */
    if (!timeout)
        return KEEL_NEXT(epoll_wait)(epfd, events, maxevents, 0);
    return epoll_pwait(epfd, events, maxevents, timeout, NULL);
}

#if __GLIBC_PREREQ(2, 35)
int epoll_pwait2(int epfd, struct epoll_event *events, int maxevents, const struct timespec *timeout,
                 const sigset_t *ss)
{
    return WITHIN(timeout, KEEL_NEXT(epoll_pwait2)(epfd, events, maxevents, left.timeout, ss));
}
#endif

int pause(void)
{
    return WITHIN(NULL, KEEL_NEXT(pause)());
}

int sigsuspend(const sigset_t *set)
{
    return WITHIN(NULL, KEEL_NEXT(sigsuspend)(set));
}

int sigtimedwait(const sigset_t *restrict set, siginfo_t *restrict info,
                 const struct timespec *restrict timeout)
{
    return WITHIN(timeout, KEEL_NEXT(sigtimedwait)(set, info, left.timeout));
}

int sigwaitinfo(const sigset_t *restrict set, siginfo_t *restrict info)
{
    return sigtimedwait(set, info, NULL);
}

int sem_clockwait(sem_t *restrict sem, clockid_t clock, const struct timespec *restrict abstime)
{
    return WITHIN(NULL, KEEL_NEXT(sem_clockwait)(sem, clock, keel_deadline(clock, abstime)));
}

int sem_timedwait(sem_t *restrict sem, const struct timespec *restrict abstime)
{
    return sem_clockwait(sem, CLOCK_REALTIME, abstime);
}

int aio_suspend(const struct aiocb *const list[], int nent, const struct timespec *restrict timeout)
{
    return WITHIN(timeout, KEEL_NEXT(aio_suspend)(list, nent, left.timeout));
}

int aio_suspend64(const struct aiocb64 *const list[], int nent, const struct timespec *restrict timeout)
{
    return WITHIN(timeout, KEEL_NEXT(aio_suspend64)(list, nent, left.timeout));
}

int semtimedop(int semid, struct sembuf *sops, size_t nsops, const struct timespec *timeout)
{
    return WITHIN(timeout, KEEL_NEXT(semtimedop)(semid, sops, nsops, left.timeout));
}

int semop(int semid, struct sembuf *sops, size_t nsops)
{
    return semtimedop(semid, sops, nsops, NULL);
}

ssize_t msgrcv(int msqid, void *msgp, size_t msgsz, long msgtyp, int msgflg)
{
    return WITHIN(NULL, KEEL_NEXT(msgrcv)(msqid, msgp, msgsz, msgtyp, msgflg));
}

int msgsnd(int msqid, const void *msgp, size_t msgsz, int msgflg)
{
    return WITHIN(NULL, KEEL_NEXT(msgsnd)(msqid, msgp, msgsz, msgflg));
}
