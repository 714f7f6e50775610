/* Making the image's descriptors anew. Named files are opened, and never created, cut or written. */
#include <limits.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "image/reopen.h"
#include "image/restorer.h"
#include "image/sys.h"
#include "image/threads.h"

#define SET_TIMER_TICKS _IOW('T', 0, uint64_t)

enum { SHUT_FOR_READING = 1, SHUT_FOR_WRITING = 2 };

static struct keel_image_descriptor *descriptors_of(const struct keel_restorer *restorer)
{
    return restorer->reader.image.tables[KEEL_IMAGE_DESCRIPTORS].items;
}

static size_t count_of(const struct keel_restorer *restorer)
{
    return KEEL_TABLE_COUNT(&restorer->reader.image.tables[KEEL_IMAGE_DESCRIPTORS],
                            struct keel_image_descriptor);
}

/* The index of the image's descriptor with this number, or -1. */
static long index_of(const struct keel_restorer *restorer, long fd)
{
    const struct keel_image_descriptor *all = descriptors_of(restorer);
    size_t low = 0;
    for (size_t high = count_of(restorer); low < high;) {
        size_t middle = (low + high) / 2;
        if (all[middle].fd < fd)
            low = middle + 1;
        else
            high = middle;
    }
    return low < count_of(restorer) && all[low].fd == fd ? (long)low : -1;
}

/* Gives a descriptor the number if that is free, and returns the number that it has then. */
static long try_to_move(long fd, int number)
{
    if (fd == number || KEEL_SYS(fcntl, number, F_GETFD) != -EBADF ||
        KEEL_SYS(dup3, fd, number, O_CLOEXEC) < 0)
        return fd;
    KEEL_SYS(close, fd);
    return number;
}

/* Moves a new descriptor to its own number (-1: it has none), or else to one that the image does not use.
 * Passes errors on. */
static long set_aside(struct keel_restorer *restorer, long fd, int own)
{
    if (fd >= 0 && own >= 0)
        fd = try_to_move(fd, own);
    while (fd >= 0 && fd != own && index_of(restorer, fd) >= 0) {
        while (index_of(restorer, restorer->first_unused_fd) >= 0)
            restorer->first_unused_fd++;
        long moved = KEEL_SYS(fcntl, fd, F_DUPFD_CLOEXEC, restorer->first_unused_fd);
        KEEL_SYS(close, fd);
        if (moved >= 0 && index_of(restorer, moved) >= 0)
            restorer->first_unused_fd = (int)moved;
        fd = moved == -EINVAL ? -EMFILE : moved; /* that number is past the limit */
    }
    return fd;
}

static long duplicate(long fd)
{
    return KEEL_SYS(fcntl, fd, F_DUPFD_CLOEXEC, 0);
}

/* On the file system that it was on, if that can be, since it may be too large for memory. */
static long make_unlinked_file(const char *path)
{
    char text[PATH_MAX];
    const char *memfd = "/memfd:";
    if (keel_text_starts(path, memfd)) {
        path += strlen(memfd);
        (void)snprintf(text, sizeof text, "%.*s", (int)(strlen(path) - strlen(" (deleted)")), path);
        return KEEL_SYS(memfd_create, text, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    }
    const char *name = strrchr(path, '/');
    long fd = -ENOENT;
    if (name && name != path && !keel_text_starts(path, "/dev/zero")) {
        (void)snprintf(text, sizeof text, "%.*s", (int)(name - path), path);
        fd = keel_sys_open(text, O_TMPFILE | O_RDWR);
    }
    return fd >= 0 ? fd : KEEL_SYS(memfd_create, "restored", MFD_CLOEXEC);
}

enum keel_status keel_make_unlinked_files(struct keel_restorer *restorer)
{
    const struct keel_image *image = &restorer->reader.image;
    KEEL_TABLE_EACH(struct keel_image_file, file, &image->tables[KEEL_IMAGE_FILES]) {
        if (file->kind != KEEL_FILE_UNLINKED)
            continue;
        const char *path = keel_image_text(image, file->path);
        long result = make_unlinked_file(path);
        if (result >= 0) {
            restorer->file_fds[file - keel_image_file(image, 0)] = (int)result;
            result = KEEL_SYS(ftruncate, result, file->bytes);
        }
        if (result < 0)
            return keel_reader_fail(&restorer->reader, result, "make a copy of", path);
    }
    return KEEL_OK;
}

static long open_file(const struct keel_restorer *restorer, const struct keel_image_descriptor *descriptor)
{
    int flags = descriptor->flags & ~(O_CREAT | O_EXCL | O_TRUNC | O_TMPFILE);
    long fd = descriptor->kind == KEEL_DESCRIPTOR_NAMED
                  ? keel_reopen_path(keel_image_text(&restorer->reader.image, descriptor->text), flags)
                  : keel_reopen(restorer->file_fds[descriptor->other], flags & ~(O_NOFOLLOW | O_DIRECT));
    if (fd >= 0 && descriptor->position)
        KEEL_SYS(lseek, fd, descriptor->position, SEEK_SET);
    return fd;
}

static long refill(const struct keel_restorer *restorer, const struct keel_image_descriptor *reader,
                   int writer)
{
    const char *at = keel_image_text(&restorer->reader.image, reader->text);
    for (const char *end = at + reader->text_bytes; at < end;) {
        uint32_t length;
        memcpy(&length, at, sizeof length);
        long result = KEEL_SYS(write, writer, at + sizeof length, length);
        if (result != length)
            return result < 0 ? result : -ENOBUFS;
        at += sizeof length + length;
    }
    return 0;
}

static void set_send_buffer(int fd, int bytes)
{
    bytes /= 2; /* the kernel doubles it */
    KEEL_SYS(setsockopt, fd, SOL_SOCKET, SO_SNDBUF, &bytes, sizeof bytes);
}

static long open_channel(const struct keel_image_descriptor *first, int ends[2])
{
    if (first->kind == KEEL_DESCRIPTOR_PIPE) {
        long result = KEEL_SYS(pipe2, ends, O_CLOEXEC | O_NONBLOCK);
        KEEL_SYS(fcntl, ends[0], F_SETPIPE_SZ, first->channel.capacity);
        return result;
    }
    long result = KEEL_SYS(socketpair, AF_UNIX, first->channel.type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends);
    set_send_buffer(ends[0], INT_MAX); /* until it has been filled */
    set_send_buffer(ends[1], INT_MAX);
    return result;
}

static bool list_channels(struct keel_restorer *restorer)
{
    const struct keel_image_descriptor *all = descriptors_of(restorer);
    for (size_t i = 0; i < count_of(restorer); i++)
        if (all[i].kind == KEEL_DESCRIPTOR_PIPE || all[i].kind == KEEL_DESCRIPTOR_SOCKET_PAIR)
            keel_lookup_add(&restorer->channels, all[i].other, i);
    return !restorer->channels.slots.failed;
}

/* Makes a pipe or a pair, and stages all of its descriptors. An end that has none ends up closed. */
static long stage_channel(struct keel_restorer *restorer, size_t first)
{
    const struct keel_image_descriptor *all = descriptors_of(restorer);
    int ends[2] = {-1, -1};
    long result = open_channel(&all[first], ends);
    for (int end = 0; end < 2 && result >= 0;
         end++) /* they may have the numbers that their copies are to get */
        result = ends[end] = (int)set_aside(restorer, ends[end], -1);
    KEEL_LOOKUP_EACH(found, &restorer->channels, all[first].other) {
        const size_t i = found.index;
        if (result < 0 || i < first || all[i].kind != all[first].kind)
            continue;
        result = refill(restorer, &all[i], ends[!all[i].channel.end]);
        if (result >= 0)
            result = restorer->spare_fds[i] =
                (int)set_aside(restorer, duplicate(ends[all[i].channel.end]), all[i].fd);
    }
    KEEL_SYS(close, ends[0]);
    KEEL_SYS(close, ends[1]);
    return result < 0 ? result : restorer->spare_fds[first];
}

static long make_event(const struct keel_image_descriptor *descriptor)
{
    long fd = KEEL_SYS(eventfd2, 0, EFD_CLOEXEC | (descriptor->event.semaphore ? EFD_SEMAPHORE : 0));
    if (fd >= 0 && descriptor->event.count)
        KEEL_SYS(write, fd, &descriptor->event.count, sizeof descriptor->event.count);
    return fd;
}

static long make_timer(const struct keel_image_descriptor *descriptor)
{
    long fd = KEEL_SYS(timerfd_create, descriptor->timer.clock, O_CLOEXEC);
    struct itimerspec setting = {.it_value = keel_ns_timespec(descriptor->timer.left_ns),
                                 .it_interval = keel_ns_timespec(descriptor->timer.interval_ns)};
    KEEL_SYS(timerfd_settime, fd, 0, &setting);
    if (descriptor->timer.ticks)
        KEEL_SYS(ioctl, fd, SET_TIMER_TICKS, &descriptor->timer.ticks);
    return fd;
}

static long inherit_stream(int stream)
{
    long fd = duplicate(stream);
    return fd == -EBADF ? keel_sys_open("/dev/null", O_RDWR) : fd;
}

static long make_descriptor(struct keel_restorer *restorer, size_t index)
{
    const struct keel_image_descriptor *descriptor = &descriptors_of(restorer)[index];
    switch (descriptor->kind) {
    case KEEL_DESCRIPTOR_STREAM:
        return inherit_stream((int)descriptor->other);
    case KEEL_DESCRIPTOR_DUPLICATE:
        return duplicate(restorer->spare_fds[descriptor->other]);
    case KEEL_DESCRIPTOR_NAMED:
    case KEEL_DESCRIPTOR_UNLINKED:
        return open_file(restorer, descriptor);
    case KEEL_DESCRIPTOR_PIPE:
    case KEEL_DESCRIPTOR_SOCKET_PAIR:
        return restorer->spare_fds[index] >= 0 ? restorer->spare_fds[index] : stage_channel(restorer, index);
    case KEEL_DESCRIPTOR_EVENT:
        return make_event(descriptor);
    case KEEL_DESCRIPTOR_TIMER:
        return make_timer(descriptor);
    case KEEL_DESCRIPTOR_SIGNAL:
        return KEEL_SYS(signalfd4, -1, &descriptor->signals, sizeof descriptor->signals, O_CLOEXEC);
    case KEEL_DESCRIPTOR_EPOLL:
        return KEEL_SYS(epoll_create1, EPOLL_CLOEXEC);
    case KEEL_DESCRIPTOR_QUIET: /* unlike a stream, it does not report a hang-up */
        return KEEL_SYS(socket, AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    default:
        return KEEL_SYS(socket, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    }
}

static long take_lock(const struct keel_image_lock *lock, int fd)
{
    if (!lock->command)
        return KEEL_SYS(flock, fd, (lock->exclusive ? LOCK_EX : LOCK_SH) | LOCK_NB);
    struct flock range = {.l_type = lock->exclusive ? F_WRLCK : F_RDLCK,
                          .l_start = (off_t)lock->start,
                          .l_len = (off_t)lock->bytes};
    return KEEL_SYS(fcntl, fd, lock->command, &range);
}

static enum keel_status stage_locks(struct keel_restorer *restorer)
{
    const struct keel_image *image = &restorer->reader.image;
    KEEL_TABLE_EACH(struct keel_image_lock, lock, &image->tables[KEEL_IMAGE_LOCKS]) {
        long index = index_of(restorer, lock->fd);
        long result = take_lock(lock, restorer->spare_fds[index]);
        const char *path = keel_image_text(image, descriptors_of(restorer)[index].text);
        if (result == -EAGAIN || result == -EACCES)
            return keel_fail(restorer->reader.why, KEEL_ERR_BUSY,
                             "another process has locked %s, which the program had locked at the checkpoint",
                             path);
        if (result < 0)
            return keel_reader_fail(&restorer->reader, result, "lock", path);
    }
    return KEEL_OK;
}

enum keel_status keel_stage_descriptors(struct keel_restorer *restorer)
{
    const struct keel_image *image = &restorer->reader.image;
    if (!list_channels(restorer))
        return keel_reader_fail(&restorer->reader, -ENOMEM, "restore", "the descriptors");
    for (size_t i = 0; i < count_of(restorer); i++) {
        const struct keel_image_descriptor *descriptor = &descriptors_of(restorer)[i];
        long fd = set_aside(restorer, make_descriptor(restorer, i), descriptor->fd);
        if (fd < 0) {
            char name[32];
            (void)snprintf(name, sizeof name, "descriptor %d", descriptor->fd);
            bool named = descriptor->kind == KEEL_DESCRIPTOR_NAMED;
            return keel_reader_fail(&restorer->reader, fd, "reopen",
                                    named ? keel_image_text(image, descriptor->text) : name);
        }
        restorer->spare_fds[i] = (int)fd;
    }
    const char *folder = keel_image_text(image, image->header.folder);
    if (*folder && (restorer->folder_fd = keel_sys_open(folder, O_PATH | O_DIRECTORY)) < 0)
        return keel_reader_fail(&restorer->reader, restorer->folder_fd, "enter the working folder", folder);
    return stage_locks(restorer);
}

static void finish_unlinked_files(const struct keel_restorer *restorer)
{
    const struct keel_image *image = &restorer->reader.image;
    KEEL_TABLE_EACH(struct keel_image_file, file, &image->tables[KEEL_IMAGE_FILES]) {
        int fd = restorer->file_fds[file - keel_image_file(image, 0)];
        if (fd >= 0) {
            KEEL_SYS(fchmod, fd, file->mode);
            KEEL_SYS(fcntl, fd, F_ADD_SEALS, file->seals);
        }
    }
}

static void commit_descriptor(const struct keel_image_descriptor *descriptor, int spare)
{
    int fd = descriptor->fd;
    long result = spare == fd ? KEEL_SYS(fcntl, fd, F_SETFD, descriptor->close_on_exec ? FD_CLOEXEC : 0)
                              : KEEL_SYS(dup3, spare, fd, descriptor->close_on_exec ? O_CLOEXEC : 0);
    if (result < 0)
        keel_restore_die("a descriptor", result);
    if (descriptor->kind != KEEL_DESCRIPTOR_STREAM && descriptor->kind != KEEL_DESCRIPTOR_DUPLICATE)
        KEEL_SYS(fcntl, fd, F_SETFL, descriptor->flags);
    if (descriptor->kind != KEEL_DESCRIPTOR_SOCKET_PAIR)
        return;
    set_send_buffer(fd, descriptor->channel.capacity);
    if (descriptor->channel.shutdown & SHUT_FOR_READING)
        KEEL_SYS(shutdown, fd, SHUT_RD);
    if (descriptor->channel.shutdown & SHUT_FOR_WRITING)
        KEEL_SYS(shutdown, fd, SHUT_WR);
}

static void close_unless_restored(int fd, void *restorer)
{
    if (index_of(restorer, fd) < 0)
        KEEL_SYS(close, fd);
}

void keel_commit_descriptors(struct keel_restorer *restorer)
{
    const struct keel_image *image = &restorer->reader.image;
    finish_unlinked_files(restorer);
    if (restorer->folder_fd >= 0)
        KEEL_SYS(fchdir, restorer->folder_fd);
    for (size_t i = 0; i < count_of(restorer); i++)
        commit_descriptor(&descriptors_of(restorer)[i], restorer->spare_fds[i]);
    long result = keel_each_number_in("/proc/thread-self/fd", close_unless_restored, restorer);
    if (result < 0)
        keel_restore_die("the descriptors", result);

    /* Closing the spares dropped the locks that belong to the process rather than to a descriptor. */
    KEEL_TABLE_EACH(struct keel_image_lock, lock, &image->tables[KEEL_IMAGE_LOCKS])
        if (lock->command == F_SETLK && (result = take_lock(lock, lock->fd)) < 0)
            keel_restore_die("a file lock", result);

    /* An epoll set knows its members by number, so it is filled last. One that was left out is skipped. */
    KEEL_TABLE_EACH(struct keel_image_watch, watch, &image->tables[KEEL_IMAGE_WATCHES]) {
        const long index = index_of(restorer, watch->fd);
        const bool quiet = index >= 0 && descriptors_of(restorer)[index].kind == KEEL_DESCRIPTOR_QUIET;
        struct epoll_event event = {.events = quiet ? 0 : watch->events, .data.u64 = watch->data};
        KEEL_SYS(epoll_ctl, watch->epoll_fd, EPOLL_CTL_ADD, watch->fd, &event);
    }
}
