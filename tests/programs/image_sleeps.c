/* A thread for each way to sleep. None may wake early, or not at all. */
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <threads.h>
#include <time.h>

#include "image_steps.h"

enum { NAP_MS = 150, NAP_US = NAP_MS * 1000, NAP_NS = NAP_US * 1000, SECOND_NS = 1000000000 };
enum { WAYS = 14, BY_DATE = 11 };

static const struct timespec nap = {.tv_nsec = NAP_NS};
static atomic_bool done;
static atomic_int signals;
static int epoll_fd;
static sem_t semaphore;

static long long now_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * (long long)SECOND_NS + now.tv_nsec;
}

static struct timespec after_nap(clockid_t clock)
{
    long long end_ns = now_ns(clock) + NAP_NS;
    return (struct timespec){end_ns / SECOND_NS, end_ns % SECOND_NS};
}

static bool wait_for_condition(const struct timespec *end)
{
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_condattr_t attributes;
    pthread_cond_t condition;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&condition, &attributes);
    pthread_mutex_lock(&mutex);
    return pthread_cond_timedwait(&condition, &mutex, end) == ETIMEDOUT;
}

/* Returns whether the call said that its time was up. */
static bool take_nap(int way)
{
    struct timespec end = after_nap(CLOCK_MONOTONIC);
    struct timespec date = after_nap(CLOCK_REALTIME);
    struct timeval time = {.tv_usec = NAP_US};
    struct epoll_event event;
    sigset_t none;
    sigemptyset(&none);
    switch (way) {
    case 0:
        return nanosleep(&nap, NULL) == 0;
    case 1:
        return usleep(NAP_US) == 0;
    case 2:
        return clock_nanosleep(CLOCK_MONOTONIC, 0, &nap, NULL) == 0;
    case 3:
        return clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &end, NULL) == 0;
    case 4:
        return thrd_sleep(&nap, NULL) == 0;
    case 5:
        return poll(NULL, 0, NAP_MS) == 0;
    case 6:
        return ppoll(NULL, 0, &nap, &none) == 0;
    case 7:
        return select(0, NULL, NULL, NULL, &time) == 0 && time.tv_usec == 0;
    case 8:
        return pselect(0, NULL, NULL, NULL, &nap, NULL) == 0;
    case 9:
        return epoll_wait(epoll_fd, &event, 1, NAP_MS) == 0;
    case 10:
        return sigtimedwait(&none, NULL, &nap) == -1 && errno == EAGAIN;
    case BY_DATE:
        return sem_timedwait(&semaphore, &date) == -1 && errno == ETIMEDOUT;
    case 12:
        return sem_clockwait(&semaphore, CLOCK_MONOTONIC, &end) == -1 && errno == ETIMEDOUT;
    default:
        return wait_for_condition(&end);
    }
}

static void *keep_napping(void *argument)
{
    int way = *(int *)argument;
    clockid_t clock = way == BY_DATE ? CLOCK_REALTIME : CLOCK_MONOTONIC;
    while (!done) {
        long long start_ns = now_ns(clock);
        if (!take_nap(way) || now_ns(clock) - start_ns < NAP_NS - SECOND_NS / 1000)
            check_fail(__FILE__, __LINE__, "way %d woke early: %s", way, strerror(errno));
    }
    return NULL;
}

static void count_signal(int signal)
{
    (void)signal;
    signals++;
}

/* Only the program's own signal may end these. */
static void *wait_for_signal(void *argument)
{
    sigset_t none;
    sigemptyset(&none);
    int way = *(int *)argument;
    CHECK(way == 0 ? pause() == -1 : way == 1 ? sigsuspend(&none) == -1 : sleep(100000) > 90000);
    CHECK(errno == EINTR && signals > way);
    return NULL;
}

/* A write that waits for room must not come back short. */
static void *write_much(void *fd)
{
    static const char bytes[1 << 18];
    CHECK_EQ(write(*(int *)fd, bytes, sizeof bytes), sizeof bytes);
    close(*(int *)fd);
    return NULL;
}

int main(int argc, char **argv)
{
    int level, ways[WAYS], ends[2];
    pthread_t nappers[WAYS], waiters[3], writer;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &level);
    epoll_fd = epoll_create1(0);
    sem_init(&semaphore, 0, 0);
    signal(SIGUSR1, count_signal);
    CHECK(pipe(ends) == 0);
    pthread_create(&writer, NULL, write_much, &ends[1]);
    for (int way = 0; way < WAYS; way++) {
        ways[way] = way;
        pthread_create(&nappers[way], NULL, keep_napping, &ways[way]);
        if (way < 3)
            pthread_create(&waiters[way], NULL, wait_for_signal, &ways[way]);
    }
    for (int step = 0; another_step(step); step++)
        continue;

    done = true;
    for (int way = 0; way < 3; way++)
        CHECK(pthread_kill(waiters[way], SIGUSR1) == 0 && pthread_join(waiters[way], NULL) == 0);
    for (int way = 0; way < WAYS; way++)
        pthread_join(nappers[way], NULL);
    for (char piece[4096]; read(ends[0], piece, sizeof piece) > 0;)
        continue;
    pthread_join(writer, NULL);
    MPI_Finalize();
    return 0;
}
