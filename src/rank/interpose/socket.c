/* Sockets that are made inside Keel belong to a transport's library. */
#include <errno.h>
#include <sys/socket.h>

#include "rank/hold.h"
#include "rank/interpose/next.h"
#include "rank/process.h"

int socket(int domain, int type, int protocol)
{
    if (!keel_inside() || !keel_process.uses_network)
        return KEEL_NEXT(socket)(domain, type, protocol);
    const int fd = KEEL_NEXT(socket)(domain, type | SOCK_CLOEXEC, protocol);
    const int kept_errno = errno;
    if (fd >= 0)
        keel_network_claim(fd);
    errno = kept_errno;
    return fd;
}
