#include "job/stdio/input.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "base/bits.h"
#include "job/descriptor.h"

enum { PIECE_BYTES = 64 << 10 };

#define BACKGROUND_RETRY_SECONDS 0.25

static void fail(struct keel_input *input, const char *doing)
{
    keel_fail(&input->error, KEEL_ERR_SYSTEM, "cannot %s standard input: %s", doing, strerror(errno));
    ev_io_stop(input->loop, &input->writable);
}

static bool append_to_log(struct keel_input *input, const char *bytes, size_t size)
{
    if (input->log < 0 && input->folder)
        input->log = open(input->folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (input->log < 0)
        input->log = memfd_create("keel-input", MFD_CLOEXEC);
    while (size) {
        const ssize_t wrote = pwrite(input->log, bytes, size, (off_t)input->length);
        if (wrote < 0)
            return false;
        input->length += (size_t)wrote;
        bytes += wrote;
        size -= (size_t)wrote;
    }
    return true;
}

static void forget_before(const struct keel_input *input, uint64_t offset)
{
    if (!input->is_file && offset)
        fallocate(input->log, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, (off_t)offset);
}

static void on_source(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)events;
    struct keel_input *input = watcher->data;
    char piece[PIECE_BYTES];
    const ssize_t got = read(STDIN_FILENO, piece, sizeof piece);
    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    ev_io_stop(loop, watcher);
    /* With SIGTTIN ignored, this is what a terminal tells a job in the background. */
    if (got < 0 && errno == EIO && isatty(STDIN_FILENO)) {
        ev_timer_set(&input->retry, BACKGROUND_RETRY_SECONDS, 0);
        ev_timer_start(loop, &input->retry);
        return;
    }
    input->ended = got <= 0;
    if (got > 0 && !append_to_log(input, piece, (size_t)got))
        fail(input, "keep a copy of");
    else
        ev_io_start(loop, &input->writable);
}

static void on_retry(struct ev_loop *loop, ev_timer *watcher, int events)
{
    (void)events;
    ev_io_start(loop, &((struct keel_input *)watcher->data)->source);
}

static void on_writable(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)events;
    struct keel_input *input = watcher->data;
    char piece[PIECE_BYTES];
    const bool more = input->is_file || input->fed < input->length;
    const ssize_t got = more ? pread(input->log, piece, sizeof piece, (off_t)input->fed) : 0;
    if (got < 0) {
        fail(input, "read");
    } else if (got > 0) {
        const ssize_t wrote = write(input->write_end, piece, (size_t)got);
        input->fed += wrote > 0 ? (size_t)wrote : 0;
        if (!input->folder)
            forget_before(input, input->fed);
    } else {
        ev_io_stop(loop, watcher);
        if (input->is_file || input->ended)
            keel_close(&input->write_end);
        else
            ev_io_start(loop, &input->source);
    }
}

void keel_input_init(struct keel_input *input, struct ev_loop *loop, const char *folder)
{
    struct stat file;
    *input = (struct keel_input){.loop = loop, .folder = folder, .log = -1, .read_end = -1, .write_end = -1};
    ev_io_init(&input->source, on_source, STDIN_FILENO, EV_READ);
    ev_init(&input->writable, on_writable);
    ev_init(&input->retry, on_retry);
    input->source.data = input->writable.data = input->retry.data = input;
    const off_t start = lseek(STDIN_FILENO, 0, SEEK_CUR);
    if (start >= 0 && !fstat(STDIN_FILENO, &file) && S_ISREG(file.st_mode) &&
        (fcntl(STDIN_FILENO, F_GETFL) & O_ACCMODE) != O_WRONLY) {
        input->log = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
        input->is_file = true;
        input->checkpoint = (uint64_t)start;
    }
}

static void close_pipe(struct keel_input *input)
{
    ev_io_stop(input->loop, &input->source);
    ev_io_stop(input->loop, &input->writable);
    ev_timer_stop(input->loop, &input->retry);
    keel_close(&input->read_end);
    keel_close(&input->write_end);
}

void keel_input_fini(struct keel_input *input)
{
    close_pipe(input);
    keel_close(&input->log);
}

enum keel_status keel_input_rewind(struct keel_input *input, struct keel_error *why)
{
    int ends[2];
    close_pipe(input);
    if (pipe2(ends, O_CLOEXEC))
        return keel_fail(why, KEEL_ERR_SYSTEM, "cannot make a pipe for standard input: %s", strerror(errno));
    input->read_end = ends[0];
    input->write_end = ends[1];
    fcntl(input->write_end, F_SETFL, O_NONBLOCK);
    input->fed = input->checkpoint;
    ev_io_set(&input->writable, input->write_end, EV_WRITE);
    ev_io_start(input->loop, &input->writable);
    return KEEL_OK;
}

static uint64_t consumed(const struct keel_input *input)
{
    int unread = 0;
    ioctl(input->read_end, FIONREAD, &unread);
    return input->fed - (uint64_t)unread - input->forwarded_unread;
}

void keel_input_commit(struct keel_input *input)
{
    input->checkpoint = consumed(input);
    forget_before(input, input->checkpoint);
}

void keel_input_save(const struct keel_input *input, struct keel_buffer *to)
{
    const uint64_t offset = consumed(input);
    struct stat file = {0};
    char link[32], path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", input->log);
    const uint64_t length =
        input->is_file && !fstat(input->log, &file) ? (uint64_t)file.st_size : input->length;
    const uint64_t left = length > offset ? length - offset : 0;
    /* A here-document has no name to find it by, and a short rest is safer in the store. */
    const bool by_name = input->is_file && left > PIECE_BYTES && file.st_nlink && realpath(link, path);
    keel_buffer_put_text(to, by_name ? path : NULL);
    keel_buffer_put_number(to, offset);
    keel_buffer_put_number(to, length);
    keel_buffer_put_number(to, input->is_file || input->ended);
    keel_buffer_put_number(to, by_name ? 0 : left);
    if (!by_name && left) {
        char *rest = keel_buffer_extend(to, left);
        to->failed |= !rest || pread(input->log, rest, left, (off_t)offset) != (ssize_t)left;
    }
}

static enum keel_status reopen(struct keel_input *input, const char *path, uint64_t length,
                               struct keel_error *why)
{
    struct stat file;
    input->log = open(path, O_RDONLY | O_CLOEXEC);
    if (input->log < 0 || fstat(input->log, &file))
        return keel_fail(why, KEEL_ERR_SYSTEM, "cannot open the job's standard input, %s: %s", path,
                         strerror(errno));
    if ((uint64_t)file.st_size != length)
        return keel_fail(why, KEEL_ERR_CORRUPT, "the job's standard input, %s, has changed", path);
    return KEEL_OK;
}

enum keel_status keel_input_load(struct keel_input *input, struct keel_reader *from, struct keel_error *why)
{
    char *path = keel_reader_text(from);
    const uint64_t offset = keel_reader_number(from), length = keel_reader_number(from);
    input->ended = keel_reader_number(from);
    size_t size;
    const char *rest = keel_reader_bytes(from, &size);
    enum keel_status status = KEEL_OK;
    keel_close(&input->log);
    input->is_file = path;
    input->checkpoint = path ? offset : 0;
    if (path)
        status = reopen(input, path, length, why);
    else if (size && !append_to_log(input, rest, size))
        status = keel_fail(why, KEEL_ERR_SYSTEM, "cannot keep a copy of standard input: %s", strerror(errno));
    free(path);
    return status;
}
