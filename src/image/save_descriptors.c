/* Describing the process's descriptors. Named files are never opened here: closing one again would drop the
 * process's locks on it. */
#include <limits.h>
#include <linux/kcmp.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/hidden.h"
#include "image/saver.h"
#include "image/sys.h"

enum { STREAMS = KEEL_IMAGE_STREAMS, MEMORY_DEVICES = 1 };

static struct keel_table *descriptors_of(struct keel_saver *saver)
{
    return &saver->image.tables[KEEL_IMAGE_DESCRIPTORS];
}

static bool is_foreign(const struct keel_image_save *request, int fd)
{
    for (size_t i = 0; i < request->foreign_fd_count; i++)
        if (request->foreign_fds[i] == fd)
            return true;
    return fd == request->fd;
}

static void list_descriptor(int fd, void *argument)
{
    struct keel_saver *saver = argument;
    struct stat status = {0};
    if (is_foreign(saver->request, fd))
        return;
    KEEL_SYS(fstat, fd, &status);
    long position = S_ISREG(status.st_mode) || S_ISDIR(status.st_mode) ? KEEL_SYS(lseek, fd, 0, SEEK_CUR) : 0;
    struct keel_image_descriptor descriptor = {.fd = fd,
                                               .flags = (int)KEEL_SYS(fcntl, fd, F_GETFL),
                                               .close_on_exec = KEEL_SYS(fcntl, fd, F_GETFD) == FD_CLOEXEC,
                                               .device = status.st_dev,
                                               .inode = status.st_ino,
                                               .mode = status.st_mode,
                                               .position = position < 0 ? 0 : position};
    const uint64_t offset = keel_table_add(descriptors_of(saver), &descriptor, sizeof descriptor);
    if (!descriptors_of(saver)->failed)
        keel_lookup_add(&saver->descriptors, descriptor.inode, offset / sizeof descriptor);
}

/* /dev/null, /dev/zero, /dev/full, /dev/random and /dev/urandom, which have no state. */
static bool is_plain_device(const struct keel_image_descriptor *descriptor)
{
    struct stat status = {0};
    if (!S_ISCHR(descriptor->mode) || KEEL_SYS(fstat, descriptor->fd, &status) < 0)
        return false;
    unsigned which = minor(status.st_rdev);
    return major(status.st_rdev) == MEMORY_DEVICES &&
           (which == 3 || which == 5 || (which >= 7 && which <= 9));
}

static bool is_stream(const struct keel_image_streams *streams,
                      const struct keel_image_descriptor *descriptor, int stream)
{
    return descriptor->device == streams->devices[stream] && descriptor->inode == streams->inodes[stream];
}

static bool save_stream(const struct keel_image_streams *streams, struct keel_image_descriptor *descriptor)
{
    if (S_ISREG(descriptor->mode))
        return false;
    if (descriptor->fd < STREAMS && is_stream(streams, descriptor, descriptor->fd)) {
        descriptor->other = descriptor->fd;
        return true;
    }
    static const int likeliest_first[STREAMS] = {STDOUT_FILENO, STDERR_FILENO, STDIN_FILENO};
    for (int i = 0; i < STREAMS; i++) {
        if (is_stream(streams, descriptor, likeliest_first[i]) && !is_plain_device(descriptor)) {
            descriptor->other = likeliest_first[i];
            return true;
        }
    }
    return false;
}

static bool share_description(const struct keel_image_descriptor *a, const struct keel_image_descriptor *b)
{
    if (a->device != b->device || a->inode != b->inode || a->flags != b->flags || a->position != b->position)
        return false;
    long self = KEEL_SYS(gettid);
    long order = KEEL_SYS(kcmp, self, self, KCMP_FILE, a->fd, b->fd);
    if (order >= 0)
        return order == 0;
    /* Containers forbid that call. Duplicates also share their flags. */
    KEEL_SYS(fcntl, a->fd, F_SETFL, a->flags ^ O_NONBLOCK);
    bool shared = KEEL_SYS(fcntl, b->fd, F_GETFL) != b->flags;
    KEEL_SYS(fcntl, a->fd, F_SETFL, a->flags);
    return shared;
}

static bool save_duplicate(struct keel_saver *saver, struct keel_image_descriptor *descriptor)
{
    const struct keel_image_descriptor *all = descriptors_of(saver)->items;
    KEEL_LOOKUP_EACH(found, &saver->descriptors, descriptor->inode) {
        const uint32_t i = found.index;
        if (&all[i] == descriptor)
            break;
        if (all[i].kind != KEEL_DESCRIPTOR_DUPLICATE && share_description(&all[i], descriptor)) {
            descriptor->other = i;
            return true;
        }
    }
    return false;
}

static const char *read_info(struct keel_saver *saver, int fd)
{
    char path[64];
    (void)snprintf(path, sizeof path, "/proc/thread-self/fdinfo/%d", fd);
    long result = keel_table_read(&saver->text, path);
    if (result < 0)
        keel_saver_fail(saver, result, "read", path);
    return result < 0 ? "" : saver->text.items;
}

/* Each reads "lock: 1: POSIX ADVISORY WRITE pid device:inode first last". */
static void save_locks(struct keel_saver *saver, int fd)
{
    for (const char *line = read_info(saver, fd); (line = keel_text_after(line, "\nlock:"));) {
        const char *kind = keel_text_skip(line, 1);
        const char *range = keel_text_skip(line, 6);
        struct keel_image_lock lock = {.fd = fd,
                                       .exclusive = keel_text_starts(keel_text_skip(line, 3), "WRITE")};
        lock.start = keel_text_number(&range, 10);
        lock.bytes = keel_text_starts(range, " EOF") ? 0 : keel_text_number(&range, 10) - lock.start + 1;
        if (keel_text_starts(kind, "POSIX"))
            lock.command = F_SETLK;
        else if (keel_text_starts(kind, "OFDLCK"))
            lock.command = F_OFD_SETLK;
        else if (!keel_text_starts(kind, "FLOCK"))
            continue;
        keel_table_add(&saver->image.tables[KEEL_IMAGE_LOCKS], &lock, sizeof lock);
    }
}

/* A path under the id of this process, or of one of its threads, is to be the new process's. */
static void save_path(struct keel_saver *saver, struct keel_image_descriptor *descriptor, const char *path)
{
    char own[32];
    int length = snprintf(own, sizeof own, "/proc/%ld", KEEL_SYS(getpid));
    descriptor->text = saver->image.tables[KEEL_IMAGE_TEXT].bytes;
    if (keel_text_starts(path, own) && (path[length] == '/' || !path[length])) {
        keel_table_add(&saver->image.tables[KEEL_IMAGE_TEXT], "/proc/self", strlen("/proc/self"));
        path += length;
        if (keel_text_starts(path, "/task/"))
            path = strchrnul(path + strlen("/task/"), '/');
    }
    keel_saver_add_text(saver, path);
}

static enum keel_descriptor_kind save_file(struct keel_saver *saver, struct keel_image_descriptor *descriptor,
                                           const char *path)
{
    struct stat status = {0};
    bool named = KEEL_SYS(lstat, path, &status) == 0 && status.st_ino == descriptor->inode &&
                 !keel_path_is_of_removed_file(path);
    if (!named && !S_ISREG(descriptor->mode))
        return KEEL_DESCRIPTOR_LOST;
    if (!named) {
        descriptor->other = keel_save_unlinked_file(saver, descriptor->fd, path);
        return KEEL_DESCRIPTOR_UNLINKED;
    }
    save_path(saver, descriptor, path);
    save_locks(saver, descriptor->fd);
    return KEEL_DESCRIPTOR_NAMED;
}

static void save_watches(struct keel_saver *saver, int fd)
{
    for (const char *line = read_info(saver, fd); (line = keel_text_after(line, "\ntfd:"));) {
        struct keel_image_watch watch = {.epoll_fd = fd,
                                         .events = keel_text_field(line, "events:", 16),
                                         .data = keel_text_field(line, "data:", 16)};
        watch.fd = (int)keel_text_number(&line, 10);
        keel_table_add(&saver->image.tables[KEEL_IMAGE_WATCHES], &watch, sizeof watch);
    }
}

static void save_timer(struct keel_saver *saver, struct keel_image_descriptor *descriptor)
{
    struct itimerspec setting = {0};
    KEEL_SYS(timerfd_gettime, descriptor->fd, &setting);
    const char *info = read_info(saver, descriptor->fd); /* second, so that no expiry is lost */
    descriptor->timer.clock = (int64_t)keel_text_field(info, "clockid:", 10);
    descriptor->timer.ticks = (int64_t)keel_text_field(info, "ticks:", 10);
    descriptor->timer.interval_ns = keel_timespec_ns(setting.it_interval);
    if (descriptor->timer.interval_ns || !descriptor->timer.ticks)
        descriptor->timer.left_ns = keel_timespec_ns(setting.it_value);
}

static enum keel_descriptor_kind
save_kernel_object(struct keel_saver *saver, struct keel_image_descriptor *descriptor, const char *name)
{
    if (strcmp(name, "anon_inode:[eventfd]") == 0) {
        const char *info = read_info(saver, descriptor->fd);
        descriptor->event.count = keel_text_field(info, "eventfd-count:", 16);
        descriptor->event.semaphore = keel_text_field(info, "eventfd-semaphore:", 10);
        return KEEL_DESCRIPTOR_EVENT;
    }
    if (strcmp(name, "anon_inode:[signalfd]") == 0) {
        descriptor->signals = keel_text_field(read_info(saver, descriptor->fd), "sigmask:", 16);
        return KEEL_DESCRIPTOR_SIGNAL;
    }
    if (strcmp(name, "anon_inode:[timerfd]") == 0) {
        save_timer(saver, descriptor);
        return KEEL_DESCRIPTOR_TIMER;
    }
    if (strcmp(name, "anon_inode:[eventpoll]") == 0) {
        save_watches(saver, descriptor->fd);
        return KEEL_DESCRIPTOR_EPOLL;
    }
    return KEEL_DESCRIPTOR_LOST;
}

static enum keel_descriptor_kind save_by_type(struct keel_saver *saver,
                                              struct keel_image_descriptor *descriptor, const char *name)
{
    if (keel_text_starts(name, "pipe:"))
        return keel_save_pipe(saver, descriptor) ? KEEL_DESCRIPTOR_PIPE : KEEL_DESCRIPTOR_LOST;
    if (keel_text_starts(name, "socket:"))
        return keel_save_socket_pair(saver, descriptor) ? KEEL_DESCRIPTOR_SOCKET_PAIR : KEEL_DESCRIPTOR_LOST;
    if (name[0] != '/')
        return save_kernel_object(saver, descriptor, name);
    if (S_ISREG(descriptor->mode) || S_ISDIR(descriptor->mode) || descriptor->flags & O_PATH ||
        is_plain_device(descriptor))
        return save_file(saver, descriptor, name);
    return KEEL_DESCRIPTOR_LOST;
}

static const char *kind_of_socket(int fd)
{
    struct sockaddr_storage peer;
    socklen_t bytes = sizeof peer;
    if (KEEL_SYS(getpeername, fd, &peer, &bytes) == 0)
        return "a connected socket";
    int listening = 0;
    bytes = sizeof listening;
    KEEL_SYS(getsockopt, fd, SOL_SOCKET, SO_ACCEPTCONN, &listening, &bytes);
    return listening ? "a listening socket" : "a socket";
}

static void warn_of_loss(struct keel_saver *saver, const struct keel_image_descriptor *descriptor,
                         const char *name)
{
    int fd = descriptor->fd;
    if (S_ISSOCK(descriptor->mode))
        keel_saver_warn(saver, "%s (descriptor %d)", kind_of_socket(fd), fd);
    else if (S_ISFIFO(descriptor->mode))
        keel_saver_warn(saver, "a pipe to another process (descriptor %d)", fd);
    else if (S_ISCHR(descriptor->mode) || S_ISBLK(descriptor->mode))
        keel_saver_warn(saver, "the device %s (descriptor %d)", name, fd);
    else
        keel_saver_warn(saver, "%s (descriptor %d)", name, fd);
}

static enum keel_descriptor_kind save_descriptor(struct keel_saver *saver,
                                                 struct keel_image_descriptor *descriptor)
{
    if (save_stream(&saver->streams, descriptor))
        return KEEL_DESCRIPTOR_STREAM;
    if (save_duplicate(saver, descriptor))
        return KEEL_DESCRIPTOR_DUPLICATE;

    char link[64];
    char name[PATH_MAX + 1] = "";
    (void)snprintf(link, sizeof link, "/proc/thread-self/fd/%d", descriptor->fd);
    KEEL_SYS(readlink, link, name, sizeof name - 1);
    enum keel_descriptor_kind kind = save_by_type(saver, descriptor, name);
    if (kind != KEEL_DESCRIPTOR_LOST)
        return kind;
    if (saver->request->is_expendable && saver->request->is_expendable(descriptor->fd))
        return KEEL_DESCRIPTOR_QUIET;
    warn_of_loss(saver, descriptor, name);
    descriptor->other = descriptor->fd;
    return descriptor->fd < STREAMS ? KEEL_DESCRIPTOR_STREAM : KEEL_DESCRIPTOR_LOST;
}

void keel_save_descriptors(struct keel_saver *saver)
{
    long result = keel_each_number_in("/proc/thread-self/fd", list_descriptor, saver);
    if (saver->descriptors.slots.failed)
        result = -ENOMEM;
    if (result < 0)
        keel_saver_fail(saver, result, "list", "the process's descriptors");
    KEEL_TABLE_EACH(struct keel_image_descriptor, descriptor, descriptors_of(saver))
        if (saver->status == KEEL_OK)
            descriptor->kind = save_descriptor(saver, descriptor);
    keel_lookup_fini(&saver->descriptors);
}
