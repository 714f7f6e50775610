/* Pipes and socket pairs that lie within the process. Their bytes are copied without being taken. */
#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "image/saver.h"
#include "image/sys.h"

static bool other_end_is_closed(int fd)
{
    struct pollfd poll = {.fd = fd};
    return KEEL_SYS(poll, &poll, 1, 0) == 1 && poll.revents & (POLLHUP | POLLERR);
}

/* Appends to the descriptor's text the next message that `fd` gives, and returns its length or an error. */
static long add_message(struct keel_saver *saver, struct keel_image_descriptor *descriptor, int fd,
                        size_t most)
{
    struct keel_table *text = &saver->image.tables[KEEL_IMAGE_TEXT];
    uint32_t length;
    char *place = keel_table_reserve(text, sizeof length + most);
    if (!place)
        return -ENOMEM;
    long got = S_ISSOCK(descriptor->mode)
                   ? KEEL_SYS(recvfrom, fd, place + sizeof length, most, MSG_PEEK | MSG_DONTWAIT)
                   : KEEL_SYS(read, fd, place + sizeof length, most);
    /* Only a datagram can be empty: for the others it means the end. */
    if (got < 0 || (got == 0 && descriptor->channel.type != SOCK_DGRAM))
        return got ? got : -EAGAIN;
    length = got;
    memcpy(place, &length, sizeof length);
    if (!descriptor->text_bytes)
        descriptor->text = text->bytes;
    descriptor->text_bytes += sizeof length + length;
    text->bytes += sizeof length + length;
    return got;
}

static long copy_pipe(struct keel_saver *saver, struct keel_image_descriptor *descriptor)
{
    int waiting = 0;
    int copy[2] = {-1, -1};
    long result = KEEL_SYS(ioctl, descriptor->fd, FIONREAD, &waiting);
    if (result < 0 || waiting == 0 || (result = KEEL_SYS(pipe2, copy, O_CLOEXEC | O_NONBLOCK)) < 0)
        return result;
    KEEL_SYS(fcntl, copy[1], F_SETPIPE_SZ, descriptor->channel.capacity);
    result = KEEL_SYS(tee, descriptor->fd, copy[1], waiting, SPLICE_F_NONBLOCK);
    if (result >= 0)
        result = result == waiting ? add_message(saver, descriptor, copy[0], waiting) : -ENOBUFS;
    KEEL_SYS(close, copy[0]);
    KEEL_SYS(close, copy[1]);
    return result;
}

static int end_of_pipe(const struct keel_image_descriptor *descriptor)
{
    return (descriptor->flags & O_ACCMODE) == O_WRONLY;
}

bool keel_save_pipe(struct keel_saver *saver, struct keel_image_descriptor *descriptor)
{
    const struct keel_image_descriptor *all = saver->image.tables[KEEL_IMAGE_DESCRIPTORS].items;
    const struct keel_image_descriptor *first_of_end[2] = {NULL, NULL};
    KEEL_LOOKUP_EACH(found, &saver->descriptors, descriptor->inode) {
        const struct keel_image_descriptor *other = &all[found.index];
        if (other->device != descriptor->device)
            continue;
        if (!first_of_end[0] && !first_of_end[1])
            descriptor->other = found.index;
        if (!first_of_end[end_of_pipe(other)])
            first_of_end[end_of_pipe(other)] = other;
    }
    if (!(first_of_end[0] && first_of_end[1]) && !other_end_is_closed(descriptor->fd))
        return false;
    descriptor->channel.end = end_of_pipe(descriptor);
    descriptor->channel.capacity = (int)KEEL_SYS(fcntl, descriptor->fd, F_GETPIPE_SZ);
    long result = descriptor == first_of_end[0] ? copy_pipe(saver, descriptor) : 0;
    if (result < 0)
        keel_saver_fail(saver, result, "copy", "the bytes in a pipe");
    return true;
}

static int socket_option(int fd, int name)
{
    int value = -1;
    socklen_t bytes = sizeof value;
    KEEL_SYS(getsockopt, fd, SOL_SOCKET, name, &value, &bytes);
    return value;
}

static bool is_end_of_pair(int fd)
{
    struct sockaddr_storage address = {0};
    socklen_t own_bytes = sizeof address;
    socklen_t peer_bytes = sizeof address;
    return KEEL_SYS(getsockname, fd, &address, &own_bytes) == 0 && address.ss_family == AF_UNIX &&
           KEEL_SYS(getpeername, fd, &address, &peer_bytes) == 0 && own_bytes == sizeof(sa_family_t) &&
           peer_bytes == sizeof(sa_family_t);
}

/* Asks the kernel for the peer's inode, 0 if it is closed, and notes which directions are shut down. */
static long ask_for_peer(struct keel_image_descriptor *descriptor)
{
    struct {
        struct nlmsghdr header;
        struct unix_diag_req body;
    } question = {
        {.nlmsg_len = sizeof question, .nlmsg_type = SOCK_DIAG_BY_FAMILY, .nlmsg_flags = NLM_F_REQUEST},
        {.sdiag_family = AF_UNIX,
         .udiag_ino = descriptor->inode,
         .udiag_show = UDIAG_SHOW_PEER,
         .udiag_cookie = {UINT32_MAX, UINT32_MAX}}};
    struct {
        struct nlmsghdr header;
        struct unix_diag_msg body;
        struct rtattr attributes[32];
    } answer = {0};
    long link = KEEL_SYS(socket, AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    if (link < 0)
        return link;
    KEEL_SYS(write, link, &question, sizeof question);
    long bytes = KEEL_SYS(recvfrom, link, &answer, sizeof answer, MSG_DONTWAIT);
    KEEL_SYS(close, link);
    if (answer.header.nlmsg_type != SOCK_DIAG_BY_FAMILY)
        return -ENOTSUP;

    uint32_t peer = 0;
    bytes -= (long)(sizeof answer.header + sizeof answer.body);
    for (struct rtattr *item = answer.attributes; RTA_OK(item, bytes); item = RTA_NEXT(item, bytes)) {
        if (item->rta_type == UNIX_DIAG_PEER)
            memcpy(&peer, RTA_DATA(item), sizeof peer);
        else if (item->rta_type == UNIX_DIAG_SHUTDOWN)
            descriptor->channel.shutdown = *(const uint8_t *)RTA_DATA(item);
    }
    return peer;
}

static long copy_socket(struct keel_saver *saver, struct keel_image_descriptor *descriptor)
{
    int fd = descriptor->fd;
    int old_offset = socket_option(fd, SO_PEEK_OFF);
    int offset = 0;
    long result = KEEL_SYS(setsockopt, fd, SOL_SOCKET, SO_PEEK_OFF, &offset, sizeof offset);
    size_t most = keel_max(descriptor->channel.capacity, 4 * KEEL_MIB); /* the longest datagram */
    while (result >= 0)
        result = add_message(saver, descriptor, fd, most);
    KEEL_SYS(setsockopt, fd, SOL_SOCKET, SO_PEEK_OFF, &old_offset, sizeof old_offset);
    return result == -EAGAIN ? 0 : result;
}

bool keel_save_socket_pair(struct keel_saver *saver, struct keel_image_descriptor *descriptor)
{
    long peer_inode = is_end_of_pair(descriptor->fd) ? ask_for_peer(descriptor) : -ENOTSUP;
    if (peer_inode < 0)
        return false;
    const struct keel_image_descriptor *all = saver->image.tables[KEEL_IMAGE_DESCRIPTORS].items;
    const struct keel_image_descriptor *peer = NULL;
    KEEL_LOOKUP_EACH(found, &saver->descriptors, (uint64_t)peer_inode)
        if (!peer && all[found.index].device == descriptor->device)
            peer = &all[found.index];
    if (peer_inode && !peer)
        return false;
    descriptor->channel.end = peer && peer < descriptor;
    descriptor->other = (descriptor->channel.end ? peer : descriptor) - all;
    descriptor->channel.type = socket_option(descriptor->fd, SO_TYPE);
    descriptor->channel.capacity = socket_option(descriptor->fd, SO_SNDBUF);
    long result = copy_socket(saver, descriptor);
    if (result < 0)
        keel_saver_fail(saver, result, "copy", "the bytes in a socket pair");
    return true;
}
