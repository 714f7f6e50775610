#include "job/stdio/console.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "base/bits.h"
#include "job/descriptor.h"
#include "job/text.h"

#define FULL_BYTES KEEL_MIB
#define FAR_BEHIND_BYTES (16 * KEEL_MIB)

static size_t write_some(struct keel_outlet *outlet, const char *bytes, size_t size)
{
    size_t done = 0;
    while (done < size && !outlet->error) {
        const ssize_t wrote = outlet->socket ? send(outlet->fd, bytes + done, size - done, MSG_DONTWAIT)
                                             : write(outlet->fd, bytes + done, size - done);
        if (wrote >= 0)
            done += (size_t)wrote;
        else if (errno == EAGAIN)
            return done;
        else if (errno != EINTR)
            outlet->error = errno;
    }
    return size;
}

static void write_queue(struct keel_outlet *outlet)
{
    keel_buffer_drop_front(&outlet->queue, write_some(outlet, outlet->queue.bytes, outlet->queue.size));
    if (!outlet->queue.size)
        ev_io_stop(outlet->console->loop, &outlet->writable);
}

static void on_writable(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)loop, (void)events;
    write_queue(KEEL_CONTAINER_OF(watcher, struct keel_outlet, writable));
}

/* O_NONBLOCK would also apply to the shell that shares the descriptor, so pipes and terminals are opened
 * anew. Where that is not allowed, writes block. */
static void open_outlet(struct keel_outlet *outlet, int fd, const struct stat *file)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    outlet->socket = S_ISSOCK(file->st_mode);
    outlet->terminal = isatty(fd);
    outlet->fd = S_ISFIFO(file->st_mode) || outlet->terminal
                     ? open(path, O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)
                     : -1;
    if (outlet->fd < 0)
        outlet->fd = fd;
    ev_io_init(&outlet->writable, on_writable, outlet->fd, EV_WRITE);
}

bool keel_can_draw_status(void)
{
    const char *kind = getenv("TERM");
    return isatty(STDERR_FILENO) && !(kind && !strcmp(kind, "dumb"));
}

void keel_console_init(struct keel_console *console, struct ev_loop *loop, enum keel_voice voice)
{
    *console = (struct keel_console){
        .loop = loop, .voice = voice, .live = voice != KEEL_VOICE_QUIET && keel_can_draw_status()};
    for (int stream = 0; stream < KEEL_STREAMS; stream++) {
        struct stat file = {0};
        fstat(STDOUT_FILENO + stream, &file);
        console->outlets[stream].console = console;
        open_outlet(&console->outlets[stream], STDOUT_FILENO + stream, &file);
        console->of[stream] = &console->outlets[keel_is_open_on(STDOUT_FILENO, &file) ? KEEL_STDOUT : stream];
    }
}

void keel_console_flush(struct keel_console *console, int patience_ms)
{
    for (;;) {
        struct pollfd waits[KEEL_STREAMS];

        for (int stream = 0; stream < KEEL_STREAMS; stream++) {
            struct keel_outlet *outlet = &console->outlets[stream];
            write_queue(outlet);
            waits[stream] = (struct pollfd){.fd = outlet->queue.size ? outlet->fd : -1, .events = POLLOUT};
        }
        if (!keel_console_is_waiting(console) || !poll(waits, KEEL_STREAMS, patience_ms))
            return;
    }
}

void keel_console_fini(struct keel_console *console)
{
    for (int stream = 0; stream < KEEL_STREAMS; stream++) {
        struct keel_outlet *outlet = &console->outlets[stream];
        ev_io_stop(console->loop, &outlet->writable);
        if (outlet->fd > STDERR_FILENO)
            keel_close(&outlet->fd);
        keel_buffer_free(&outlet->queue);
    }
}

static void put(struct keel_outlet *outlet, const char *bytes, size_t size)
{
    const size_t done = outlet->queue.size ? 0 : write_some(outlet, bytes, size);
    if (done == size)
        return;
    if (keel_buffer_append(&outlet->queue, bytes + done, size - done))
        ev_io_start(outlet->console->loop, &outlet->writable);
    else
        outlet->error = ENOMEM;
}

void keel_console_write(struct keel_console *console, enum keel_stream stream, const void *writer,
                        const char *bytes, size_t size)
{
    struct keel_outlet *outlet = console->of[stream];
    if (!size)
        return;
    if (outlet->terminal)
        keel_console_erase_status(console);
    if (outlet->open_line && outlet->open_line != writer)
        put(outlet, "\n", 1);
    put(outlet, bytes, size);
    outlet->open_line = bytes[size - 1] == '\n' ? NULL : writer;
}

/* The cursor is left at the line's start, so that what others write to the terminal covers the status. */
void keel_console_show_status(struct keel_console *console, const char *text)
{
    struct keel_outlet *outlet = console->of[KEEL_STDERR];
    if (!console->live || outlet->queue.size)
        return;
    const pid_t foreground = tcgetpgrp(outlet->fd);
    if (foreground > 0 && foreground != getpgrp())
        return;
    struct winsize window = {0};
    ioctl(outlet->fd, TIOCGWINSZ, &window);
    char line[256];
    const int most = (int)keel_min(window.ws_col > 1 ? window.ws_col - 1 : 79, sizeof line - 8);
    const int length =
        snprintf(line, sizeof line, "%s%.*s" KEEL_ERASE_LINE "\r", outlet->open_line ? "\n" : "", most, text);
    put(outlet, line, (size_t)length);
    outlet->open_line = NULL;
    console->status_shown = true;
}

void keel_console_erase_status(struct keel_console *console)
{
    if (console->status_shown)
        put(console->of[KEEL_STDERR], KEEL_ERASE_LINE, strlen(KEEL_ERASE_LINE));
    console->status_shown = false;
}

void keel_handle_stream_signals(void (*handler)(int))
{
    signal(SIGPIPE, handler);
    signal(SIGXFSZ, handler);
    signal(SIGTTIN, handler);
    signal(SIGTTOU, handler);
}

__attribute__((format(printf, 2, 0))) static void say(struct keel_console *console, const char *format,
                                                      va_list arguments)
{
    char line[PATH_MAX + 1024] = "keel: ";
    const size_t start = strlen(line);
    vsnprintf(line + start, sizeof line - start, format, arguments);
    keel_make_printable(line);
    const size_t length = strlen(line);
    line[length] = '\n';
    keel_console_write(console, KEEL_STDERR, console, line, length + 1);
}

void keel_console_say(struct keel_console *console, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(console, format, arguments);
    va_end(arguments);
}

void keel_console_tell(struct keel_console *console, enum keel_voice voice, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (console->voice >= voice)
        say(console, format, arguments);
    va_end(arguments);
}

bool keel_console_is_waiting(const struct keel_console *console)
{
    return console->outlets[KEEL_STDOUT].queue.size || console->outlets[KEEL_STDERR].queue.size;
}

static size_t queued_bytes(const struct keel_console *console)
{
    return console->outlets[KEEL_STDOUT].queue.size + console->outlets[KEEL_STDERR].queue.size;
}

bool keel_console_is_full(const struct keel_console *console)
{
    return queued_bytes(console) >= FULL_BYTES;
}

bool keel_console_is_far_behind(const struct keel_console *console)
{
    return queued_bytes(console) >= FAR_BEHIND_BYTES;
}
