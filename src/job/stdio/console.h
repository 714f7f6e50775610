/* The coordinator's standard output and error. A slow reader holds back the ranks that write, through
 * `keel_console_is_full`, but never the coordinator. */
#ifndef KEEL_JOB_STDIO_CONSOLE_H
#define KEEL_JOB_STDIO_CONSOLE_H

#include <ev.h>

#include "job/buffer.h"

#define KEEL_ERASE_LINE "\033[K"

enum keel_stream { KEEL_STDOUT, KEEL_STDERR, KEEL_STREAMS };

/* How much Keel says. A line is shown if the console's voice is at least the line's. */
enum keel_voice { KEEL_VOICE_QUIET = -1, KEEL_VOICE_NORMAL, KEEL_VOICE_VERBOSE };

struct keel_outlet {
    struct keel_console *console;
    int fd;
    bool socket, terminal;
    int error; /* the errno that ended writing, or 0 */
    struct keel_buffer queue;
    ev_io writable;
    const void *open_line; /* whose line has been written without its end, or NULL */
};

struct keel_console {
    struct ev_loop *loop;
    struct keel_outlet outlets[KEEL_STREAMS];
    struct keel_outlet *of[KEEL_STREAMS]; /* one outlet for both if they are one file, to keep lines whole */
    enum keel_voice voice;
    bool live; /* a status line may be drawn */
    bool status_shown;
};

void keel_console_init(struct keel_console *console, struct ev_loop *loop, enum keel_voice voice);

/* Writes what is queued, waiting `patience_ms` at most for a reader that takes nothing; -1 for ever. */
void keel_console_flush(struct keel_console *console, int patience_ms);
void keel_console_fini(struct keel_console *console);

/* Ends another `writer`'s unfinished line first. */
void keel_console_write(struct keel_console *console, enum keel_stream stream, const void *writer,
                        const char *bytes, size_t size);

/* One line of Keel's own, on standard error: an error or a warning, which is always shown. */
void keel_console_say(struct keel_console *console, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* The same for other news. */
void keel_console_tell(struct keel_console *console, enum keel_voice voice, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Draws a line on the terminal, if there is one, until the next, or other output, takes its place. */
void keel_console_show_status(struct keel_console *console, const char *text);
void keel_console_erase_status(struct keel_console *console);

/* Whether standard error is a terminal that can erase a line. */
bool keel_can_draw_status(void);

/* Whether anything is queued, and whether so much that the ranks should wait. */
bool keel_console_is_waiting(const struct keel_console *console);
bool keel_console_is_full(const struct keel_console *console);

/* Whether even the output that a checkpoint takes in spite of that has piled up. */
bool keel_console_is_far_behind(const struct keel_console *console);

/* Sets the handler of the signals that a stream or a file can raise. The coordinator ignores them, to get
 * errors instead, and its children must not inherit that. */
void keel_handle_stream_signals(void (*handler)(int));

#endif
