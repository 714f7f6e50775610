/* The rank's end of the link to its agent. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "rank/process.h"

/* Keel's descriptors stay clear of the low numbers, which programs and shells assign by hand. */
enum { FIRST_PRIVATE_FD = 200 };

static bool read_number(const char *name, int *number)
{
    const char *text = getenv(name);
    char *end = NULL;
    const long value = text ? strtol(text, &end, 10) : -1;
    *number = (int)value;
    return value >= 0 && value <= INT_MAX && end != text && !*end;
}

bool keel_papers_read(struct keel_papers *papers)
{
    const char *agent = getenv(KEEL_ENV_AGENT);
    *papers = (struct keel_papers){0};
    if (!agent || strlen(agent) >= sizeof papers->agent)
        return false;
    memcpy(papers->agent, agent, strlen(agent));
    return read_number(KEEL_ENV_RANK, &papers->rank) &&
           read_number(KEEL_ENV_INCARNATION, &papers->incarnation);
}

static int move_aside(int fd)
{
    const int moved = (int)syscall(SYS_fcntl, fd, F_DUPFD_CLOEXEC, FIRST_PRIVATE_FD);
    if (moved < 0)
        return fd;
    syscall(SYS_close, fd);
    return moved;
}

enum keel_status keel_agent_connect(const struct keel_papers *papers, struct keel_error *why)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    const size_t length = strlen(papers->agent);
    memcpy(address.sun_path + 1, papers->agent, length);
    const int fd = (int)syscall(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    long result = -1;
    while (
        fd >= 0 &&
        (result = syscall(SYS_connect, fd, &address, offsetof(struct sockaddr_un, sun_path) + 1 + length)) &&
        errno == EINTR)
        continue;

    struct ucred agent = {0};
    socklen_t size = sizeof agent;
    if (!result)
        result = syscall(SYS_getsockopt, fd, SOL_SOCKET, SO_PEERCRED, &agent, &size);
    if (!result && agent.uid == geteuid()) {
        keel_process.link_fd = move_aside(fd);
        return KEEL_OK;
    }
    const char *cause = strerrordesc_np(result ? errno : EACCES);
    if (fd >= 0)
        syscall(SYS_close, fd);
    return keel_fail(why, KEEL_ERR_SYSTEM, "cannot reach the `keel run` that started this process: %s",
                     cause);
}

static _Noreturn void orphaned(void)
{
    static const char closed[] = "keel: the program has closed a descriptor that belongs to Keel\n";
    if (errno == EBADF || errno == ENOTSOCK)
        syscall(SYS_write, STDERR_FILENO, closed, sizeof closed - 1);
    for (;;)
        syscall(SYS_exit_group, EXIT_FAILURE);
}

void keel_agent_send_bytes(const void *bytes, size_t size)
{
    const int kept_errno = errno;
    while (keel_process.link_fd >= 0 &&
           syscall(SYS_sendto, keel_process.link_fd, bytes, size, MSG_NOSIGNAL, NULL, 0) < 0)
        if (errno != EINTR)
            orphaned();
    errno = kept_errno;
}

void keel_agent_send(struct keel_link_message message, const char *text)
{
    if (text)
        memcpy(message.text, text, strnlen(text, sizeof message.text - 1));
    keel_agent_send_bytes(&message, sizeof message);
}

void keel_agent_receive(struct keel_link_message *message, int fds[KEEL_LINK_MAX_FDS])
{
    union {
        char bytes[CMSG_SPACE(KEEL_LINK_MAX_FDS * sizeof(int))];
        struct cmsghdr header;
    } control;
    struct iovec body = {message, sizeof *message};
    struct msghdr packet = {
        .msg_iov = &body, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
    long size;
    do {
        errno = 0;
        size = syscall(SYS_recvmsg, keel_process.link_fd, &packet, MSG_CMSG_CLOEXEC);
    } while (size < 0 && errno == EINTR);
    if (size != sizeof *message)
        orphaned();

    const struct cmsghdr *rights = CMSG_FIRSTHDR(&packet);
    const size_t count =
        rights ? keel_min((rights->cmsg_len - CMSG_LEN(0)) / sizeof(int), KEEL_LINK_MAX_FDS) : 0;
    if (count)
        memcpy(fds, CMSG_DATA(rights), count * sizeof(int));
    for (size_t i = 0; i < KEEL_LINK_MAX_FDS; i++)
        fds[i] = i < count ? move_aside(fds[i]) : -1;
}

void keel_agent_last_words(struct keel_link_message message, const char *text)
{
    int fds[KEEL_LINK_MAX_FDS];
    keel_agent_send(message, text);
    for (;;)
        keel_agent_receive(&message, fds);
}
