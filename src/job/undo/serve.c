/* The socket on which the job's processes ask. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "job/undo/private.h"

enum { BATCH = 32 }; /* so that a stream of questions cannot starve the rest of the event loop */

struct caller {
    struct keel_link link;
    int fd;
    bool waiting; /* for a replay to end */
    struct keel_file_question question;
};

enum keel_status keel_undo_listen(struct keel_undo *undo, struct keel_error *why)
{
    const char *name = keel_undo_address(undo);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    const char *end = stpcpy(address.sun_path + 1, name);
    struct epoll_event event = {.events = EPOLLIN};
    undo->listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    undo->poller = epoll_create1(EPOLL_CLOEXEC);
    if (bind(undo->listener, (struct sockaddr *)&address, (socklen_t)(end - (char *)&address)) == 0 &&
        listen(undo->listener, SOMAXCONN) == 0 &&
        epoll_ctl(undo->poller, EPOLL_CTL_ADD, undo->listener, &event) == 0)
        return KEEL_OK;
    if (errno == EADDRINUSE)
        return keel_fail(why, KEEL_ERR_BUSY, "this job is running already, from a copy of the store");
    return keel_fail(why, KEEL_ERR_SYSTEM, "cannot listen for the job's changes to files: %s",
                     strerror(errno));
}

int keel_undo_fd(const struct keel_undo *undo)
{
    return undo->poller;
}

static void hang_up(struct keel_undo *undo, struct caller *caller)
{
    /* Closing is not enough while a process that is being started holds a copy of the descriptor. */
    epoll_ctl(undo->poller, EPOLL_CTL_DEL, caller->fd, NULL);
    close(caller->fd);
    keel_list_remove(&caller->link);
    free(caller);
}

static void answer(struct keel_undo *undo, struct caller *caller)
{
    struct keel_file_answer reply = {.again = caller->waiting && caller->question.deed == KEEL_FILE_LOOK};
    keel_undo_save(undo, &caller->question, &reply);
    alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {0};
    struct iovec part = {&reply, sizeof reply};
    struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1};
    if (caller->question.deed == KEEL_FILE_HELLO) {
        message.msg_control = control;
        message.msg_controllen = sizeof control;
        struct cmsghdr *rights = (struct cmsghdr *)control;
        *rights = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(CMSG_DATA(rights), &undo->ledgers_fd, sizeof(int));
    }
    sendmsg(caller->fd, &message, MSG_NOSIGNAL);
    hang_up(undo, caller);
}

static bool is_path(const char *path, bool needed)
{
    return strlen(path) < PATH_MAX && (path[0] == '/' || (!needed && !path[0]));
}

static bool well_formed(const struct keel_undo *undo, const struct keel_file_question *question, ssize_t got)
{
    const ssize_t bytes = got - (ssize_t)offsetof(struct keel_file_question, paths);
    if (bytes < 2 || question->paths[bytes - 1] || !memchr(question->paths, 0, (size_t)bytes - 1))
        return false;
    const uint32_t deed = question->deed;
    return question->rank >= 0 && question->rank < undo->config.ranks &&
           is_path(question->paths, deed != KEEL_FILE_HELLO && deed != KEEL_FILE_FAILED) &&
           is_path(keel_other_path(question->paths), deed == KEEL_FILE_RENAME || deed == KEEL_FILE_EXCHANGE);
}

/* A rank that waits is doing what it had not done before it died, since that clashed with nobody. If every
 * replaying rank does, they have all come to the end of their files' past, and must not wait for each other.
 */
static bool deadlocked(const struct keel_undo *undo)
{
    for (int rank = 0; rank < undo->config.ranks; rank++) {
        bool busy = undo->ranks[rank].replaying;
        KEEL_LIST_EACH(link, &undo->callers) {
            const struct caller *caller = KEEL_CONTAINER_OF(link, struct caller, link);
            busy = busy && !(caller->waiting && caller->question.rank == rank);
        }
        if (busy)
            return false;
    }
    return true;
}

void keel_undo_release(struct keel_undo *undo)
{
    const bool stuck = undo->replaying > 1 && deadlocked(undo);
    KEEL_LIST_EACH(link, &undo->callers) {
        struct caller *caller = KEEL_CONTAINER_OF(link, struct caller, link);
        if (!caller->waiting)
            continue;
        if (stuck && undo->ranks[caller->question.rank].replaying) {
            caller->waiting = false;
            answer(undo, caller);
        } else if (!keel_undo_must_wait(undo, &caller->question)) {
            answer(undo, caller);
        }
    }
}

/* Returns whether it has come to wait. */
static bool hear(struct keel_undo *undo, struct caller *caller)
{
    const ssize_t got = caller->waiting ? 0 : recv(caller->fd, &caller->question, sizeof caller->question, 0);
    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return false;
    if (!well_formed(undo, &caller->question, got)) {
        hang_up(undo, caller);
        return false;
    }
    if (keel_undo_must_wait(undo, &caller->question))
        return caller->waiting = true;
    answer(undo, caller);
    return false;
}

static void accept_caller(struct keel_undo *undo, int fd)
{
    struct ucred peer;
    socklen_t bytes = sizeof peer;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &bytes) < 0 || peer.uid != geteuid()) {
        close(fd);
        return;
    }
    struct caller *caller = keel_undo_needed(calloc(1, sizeof *caller));
    caller->fd = fd;
    keel_list_append(&undo->callers, &caller->link);
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = caller};
    if (epoll_ctl(undo->poller, EPOLL_CTL_ADD, fd, &event) < 0)
        hang_up(undo, caller);
}

void keel_undo_serve(struct keel_undo *undo)
{
    for (int i = 0; i < BATCH; i++) {
        const int fd = accept4(undo->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (fd < 0)
            break;
        accept_caller(undo, fd);
    }
    struct epoll_event events[BATCH];
    const int count = epoll_wait(undo->poller, events, BATCH, 0);
    bool more_waiting = false;
    for (int i = 0; i < count; i++)
        if (events[i].data.ptr && hear(undo, events[i].data.ptr))
            more_waiting = true;
    if (more_waiting)
        keel_undo_release(undo);
}

void keel_undo_hang_up(struct keel_undo *undo, int rank)
{
    KEEL_LIST_EACH(link, &undo->callers) {
        struct caller *caller = KEEL_CONTAINER_OF(link, struct caller, link);
        if (rank == KEEL_UNDO_EVERY_RANK || (caller->waiting && caller->question.rank == rank))
            hang_up(undo, caller);
    }
}
