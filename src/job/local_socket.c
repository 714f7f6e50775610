#include "job/local_socket.h"

#include <errno.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static socklen_t make_address(const char *name, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    snprintf(address->sun_path + 1, sizeof address->sun_path - 1, "%s", name);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + strlen(address->sun_path + 1));
}

static bool peer_is_this_user(int fd, pid_t *pid)
{
    struct ucred peer = {0};
    socklen_t size = sizeof peer;
    const bool known = !getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size);
    *pid = peer.pid;
    return known && peer.uid == geteuid();
}

enum keel_status keel_local_listen(int type, const char *prefix, char name[KEEL_SOCKET_NAME_BYTES], int *fd,
                                   struct keel_error *why)
{
    uint64_t random;
    struct sockaddr_un address;
    *fd = -1;
    if (getrandom(&random, sizeof random, 0) == sizeof random) {
        snprintf(name, KEEL_SOCKET_NAME_BYTES, "%s%016" PRIx64, prefix, random);
        *fd = socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    }
    if (*fd >= 0 && !bind(*fd, (struct sockaddr *)&address, make_address(name, &address)) &&
        !listen(*fd, SOMAXCONN))
        return KEEL_OK;
    keel_fail(why, KEEL_ERR_SYSTEM, "cannot listen on a Unix socket: %s", strerror(errno));
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    return KEEL_ERR_SYSTEM;
}

int keel_local_accept(int listener, pid_t *peer)
{
    int fd;
    while ((fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC)) >= 0 && !peer_is_this_user(fd, peer))
        close(fd);
    return fd;
}

int keel_local_connect(int type, const char *name)
{
    struct sockaddr_un address;
    pid_t peer;
    const int fd = socket(AF_UNIX, type | SOCK_CLOEXEC, 0);
    if (fd < 0 || (!connect(fd, (struct sockaddr *)&address, make_address(name, &address)) &&
                   peer_is_this_user(fd, &peer)))
        return fd;
    close(fd);
    return -1;
}
