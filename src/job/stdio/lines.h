/* One output stream of one rank: cuts it into whole lines, and drops those that a recovery repeats.
 * It does no I/O. Memory is bounded, however long a line is and however many there are. */
#ifndef KEEL_JOB_STDIO_LINES_H
#define KEEL_JOB_STDIO_LINES_H

#include "job/buffer.h"

enum {
    KEEL_LONGEST_LINE = 4 << 20, /* a longer one is shown in pieces of this size */
    KEEL_MOST_LINE_MARKS = 1 << 17,
};

/* A place between two lines. */
struct keel_line_mark {
    uint64_t lines; /* before it */
    uint64_t hash;  /* of all of them */
};

/* Starts zeroed. */
struct keel_lines {
    struct keel_line_mark at, shown,
        checkpoint; /* the rank is repeating itself while `at` is before `shown` */
    struct keel_buffer partial,
        checkpoint_partial; /* the unfinished line after `at`, and after `checkpoint` */
    size_t shown_early;     /* bytes of the line after `shown` */

    /* The marks of every `skip + 1`-th line since the checkpoint, and how many of them are before `at`. */
    struct keel_buffer marks;
    size_t marks_passed;
    uint64_t skip;
};

void keel_lines_fini(struct keel_lines *lines);

/* Appends to `show` what is to be shown now. Returns true if a repeated line differed: from that one on,
 * nothing is dropped. */
bool keel_lines_feed(struct keel_lines *lines, const char *bytes, size_t size, struct keel_buffer *show);

/* Shows the unfinished line too: a prompt, or the stream's end. */
void keel_lines_show_partial(struct keel_lines *lines, struct keel_buffer *show);

/* The rank has finished. Returns true if it has not repeated all that was shown; its unfinished line then
 * counts as new. */
bool keel_lines_fall_short(struct keel_lines *lines);

/* The rank will never go back before this point. */
void keel_lines_commit(struct keel_lines *lines);

/* The rank starts again from the checkpoint. */
void keel_lines_rewind(struct keel_lines *lines);

/* What a resumed job needs: the unfinished line. */
void keel_lines_save(const struct keel_lines *lines, struct keel_buffer *to);
void keel_lines_load(struct keel_lines *lines, struct keel_reader *from);

#endif
