/* The socket on which the job's processes ask. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "job/memory.h"
#include "job/store/files.h"
#include "job/undo/private.h"

enum { BATCH = 32 }; /* so that a stream of questions cannot starve the rest of the event loop */

/* Returns the listener, or -1. */
static int listen_at(int poller, const char *name)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    const char *end = stpcpy(address.sun_path + 1, name);
    struct epoll_event event = {.events = EPOLLIN};
    const int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (bind(fd, (struct sockaddr *)&address, (socklen_t)(end - (char *)&address)) == 0 &&
        listen(fd, SOMAXCONN) == 0 && epoll_ctl(poller, EPOLL_CTL_ADD, fd, &event) == 0)
        return fd;
    keel_close_quietly(fd);
    return -1;
}

void keel_undo_move_to(struct keel_undo *undo, const char *name)
{
    const int fd = strlen(name) == strlen(keel_undo_address(undo)) ? listen_at(undo->poller, name) : -1;
    if (fd < 0)
        return;
    epoll_ctl(undo->poller, EPOLL_CTL_DEL, undo->listener, NULL);
    close(undo->listener);
    undo->listener = fd;
    stpcpy(undo->records.state.address, name);
}

enum keel_status keel_undo_listen(struct keel_undo *undo, struct keel_error *why)
{
    undo->poller = epoll_create1(EPOLL_CLOEXEC);
    undo->listener = listen_at(undo->poller, keel_undo_address(undo));
    if (undo->listener >= 0)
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

void keel_undo_remove_probe(struct keel_caller *caller)
{
    if (caller->probe)
        unlink(caller->probe);
    free(caller->probe);
    caller->probe = NULL;
}

static void hang_up(struct keel_undo *undo, struct keel_caller *caller)
{
    /* Closing is not enough while a process that is being started holds a copy of the descriptor. */
    if (caller->fd >= 0)
        epoll_ctl(undo->poller, EPOLL_CTL_DEL, caller->fd, NULL);
    keel_close_quietly(caller->fd);
    keel_undo_remove_probe(caller);
    keel_list_remove(&caller->link);
    free(caller);
}

void keel_undo_reply(struct keel_undo *undo, struct keel_caller *caller, struct keel_file_answer *answer)
{
    alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {0};
    struct iovec part = {answer, sizeof *answer};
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

static void answer(struct keel_undo *undo, struct keel_caller *caller)
{
    struct keel_file_answer reply = {.again = caller->waiting && caller->question.deed == KEEL_FILE_LOOK};
    keel_undo_save(undo, &caller->question, &reply);
    if (caller->fd >= 0) {
        keel_undo_reply(undo, caller, &reply);
        return;
    }
    keel_undo_tell_host(undo, caller->asker.host,
                        &(struct keel_undo_message){.kind = KEEL_UNDO_REPLY,
                                                    .ticket = caller->asker.ticket,
                                                    .route = (uint8_t)caller->asker.route,
                                                    .answer = reply});
    hang_up(undo, caller);
}

static bool is_path(const char *path, bool needed)
{
    return strlen(path) < PATH_MAX && (path[0] == '/' || (!needed && !path[0]));
}

static bool is_whole(const struct keel_file_question *question, ssize_t got)
{
    const ssize_t bytes = got - (ssize_t)offsetof(struct keel_file_question, paths);
    return bytes >= 2 && !question->paths[bytes - 1] && memchr(question->paths, 0, (size_t)bytes - 1);
}

bool keel_undo_well_formed(const struct keel_undo *undo, const struct keel_file_question *question)
{
    const uint32_t deed = question->deed;
    return question->rank >= 0 && question->rank < undo->config.ranks &&
           is_path(question->paths, deed != KEEL_FILE_HELLO && deed != KEEL_FILE_FAILED) &&
           is_path(keel_other_path(question->paths), deed == KEEL_FILE_RENAME || deed == KEEL_FILE_EXCHANGE);
}

bool keel_undo_is_waiting(const struct keel_undo *undo, int rank)
{
    KEEL_LIST_EACH(link, &undo->callers) {
        const struct keel_caller *caller = KEEL_CONTAINER_OF(link, struct keel_caller, link);
        if (caller->waiting && caller->question.rank == rank)
            return true;
    }
    return undo->ranks[rank].stalled;
}

/* A rank that waits is doing what it had not done before it died, since that clashed with nobody. If every
 * replaying rank does, they have all come to the end of their files' past, and must not wait for each other.
 */
static bool deadlocked(const struct keel_undo *undo)
{
    for (int rank = 0; rank < undo->config.ranks; rank++)
        if (undo->ranks[rank].replaying && !keel_undo_is_waiting(undo, rank))
            return false;
    return true;
}

void keel_undo_release(struct keel_undo *undo)
{
    const bool stuck = undo->replaying > 1 && deadlocked(undo);
    KEEL_LIST_EACH(link, &undo->callers) {
        struct keel_caller *caller = KEEL_CONTAINER_OF(link, struct keel_caller, link);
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
static bool answer_or_hold(struct keel_undo *undo, struct keel_caller *caller)
{
    if (keel_undo_must_wait(undo, &caller->question))
        return caller->waiting = true;
    answer(undo, caller);
    return false;
}

void keel_undo_consider(struct keel_undo *undo, struct keel_caller *caller)
{
    if (answer_or_hold(undo, caller))
        keel_undo_release(undo);
}

/* Likewise. */
static bool hear(struct keel_undo *undo, struct keel_caller *caller)
{
    const ssize_t got = caller->heard ? 0 : recv(caller->fd, &caller->question, sizeof caller->question, 0);
    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return false;
    if (!is_whole(&caller->question, got) || !keel_undo_well_formed(undo, &caller->question)) {
        hang_up(undo, caller);
        return false;
    }
    caller->heard = true;
    return !(undo->intercept && undo->intercept(undo->config.context, caller)) &&
           answer_or_hold(undo, caller);
}

static struct keel_caller *add_caller(struct keel_undo *undo, int fd, struct keel_far_asker asker)
{
    struct keel_caller *caller = keel_needed(calloc(1, sizeof *caller));
    caller->fd = fd;
    caller->asker = asker;
    keel_list_append(&undo->callers, &caller->link);
    return caller;
}

void keel_undo_hear_far(struct keel_undo *undo, struct keel_far_asker asker,
                        const struct keel_file_question *question)
{
    struct keel_caller *caller = add_caller(undo, -1, asker);
    caller->heard = true;
    caller->question = *question;
    keel_undo_consider(undo, caller);
}

struct keel_caller *keel_undo_find_caller(struct keel_undo *undo, uint64_t ticket)
{
    KEEL_LIST_EACH(link, &undo->callers) {
        struct keel_caller *caller = KEEL_CONTAINER_OF(link, struct keel_caller, link);
        if (caller->heard && caller->asker.ticket == ticket)
            return caller;
    }
    return NULL;
}

static void accept_caller(struct keel_undo *undo, int fd)
{
    struct ucred peer;
    socklen_t bytes = sizeof peer;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &bytes) < 0 || peer.uid != geteuid()) {
        close(fd);
        return;
    }
    struct keel_caller *caller = add_caller(undo, fd, (struct keel_far_asker){.ticket = ++undo->tickets});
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
        struct keel_caller *caller = KEEL_CONTAINER_OF(link, struct keel_caller, link);
        if (rank == KEEL_UNDO_EVERY_RANK || (caller->heard && caller->question.rank == rank))
            hang_up(undo, caller);
    }
}
