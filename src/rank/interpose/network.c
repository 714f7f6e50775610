/* Sockets and threads that are made inside Keel belong to a transport's library. */
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <sys/socket.h>

#include "rank/hold.h"
#include "rank/interpose/next.h"
#include "rank/process.h"

int socket(int domain, int type, int protocol)
{
    if (!keel_gate.uses_network || !keel_inside())
        return KEEL_NEXT(socket)(domain, type, protocol);
    const int fd = KEEL_NEXT(socket)(domain, type | SOCK_CLOEXEC, protocol);
    const int kept_errno = errno;
    if (fd >= 0)
        keel_network_claim(fd);
    errno = kept_errno;
    return fd;
}

/* At any other error UCX closes its port for good, and goes on watching the descriptor's number, so that it
 * cannot start again. A thread that was about to accept at the checkpoint gets one after a restore. */
int accept(int fd, __SOCKADDR_ARG addr, socklen_t *restrict addr_len)
{
    const int accepted = KEEL_NEXT(accept)(fd, addr, addr_len);
    const int error = errno;
    errno =
        accepted < 0 && error != EAGAIN && keel_gate.uses_network && keel_network_owns(fd) ? EAGAIN : error;
    return accepted;
}

struct birth {
    void *(*function)(void *);
    void *argument;
    atomic_bool done; /* from then on the new thread leaves this structure alone */
};

/* A rank that has finished still serves its peers, and needs these threads for that. */
static void *run_spared(void *argument)
{
    struct birth *birth = argument;
    void *(*function)(void *) = birth->function;
    argument = birth->argument;
    keel_image_spare_thread();
    keel_stall_ignore_thread();
    atomic_store(&birth->done, true);
    return function(argument);
}

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*function)(void *),
                   void *argument)
{
    if (!keel_process.opening_transport || !keel_inside())
        return KEEL_NEXT(pthread_create)(thread, attributes, function, argument);
    struct birth birth = {.function = function, .argument = argument};
    const int error = KEEL_NEXT(pthread_create)(thread, attributes, run_spared, &birth);
    while (!error && !atomic_load(&birth.done))
        sched_yield();
    return error;
}
