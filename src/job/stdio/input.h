/* Rank 0's standard input: a pipe, fed from the coordinator's own, and again after a recovery.
 *
 * A regular file is its own log. What comes from anything else is kept in a file without a name, from the
 * last checkpoint on. */
#ifndef KEEL_JOB_STDIO_INPUT_H
#define KEEL_JOB_STDIO_INPUT_H

#include <ev.h>

#include "base/error.h"
#include "job/buffer.h"

struct keel_input {
    struct ev_loop *loop;
    const char *folder; /* for the log; NULL if nothing will be served again */
    int log;
    bool is_file;                     /* `log` is the source itself */
    uint64_t checkpoint, fed, length; /* offsets in the log */
    bool ended;                       /* nothing comes after `length` */
    int read_end, write_end;
    uint64_t forwarded_unread; /* taken from the pipe for a rank on another host, which has yet to read it */
    ev_io source, writable;
    ev_timer retry;
    struct keel_error error; /* if its status is set, input was lost and the job must end */
};

void keel_input_init(struct keel_input *input, struct ev_loop *loop, const char *folder);
void keel_input_fini(struct keel_input *input);

/* Makes a new pipe, `read_end`, that begins at the checkpoint. */
enum keel_status keel_input_rewind(struct keel_input *input, struct keel_error *why);

/* These two are called while rank 0 is stopped. */
void keel_input_save(const struct keel_input *input, struct keel_buffer *to);
void keel_input_commit(struct keel_input *input);

/* For a resume. A file is opened again; otherwise this process's input follows what had not been read. */
enum keel_status keel_input_load(struct keel_input *input, struct keel_reader *from, struct keel_error *why);

#endif
