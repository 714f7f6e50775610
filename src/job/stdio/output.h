/* The ranks' output, on its way to the console. */
#ifndef KEEL_JOB_STDIO_OUTPUT_H
#define KEEL_JOB_STDIO_OUTPUT_H

#include "base/error.h"
#include "job/stdio/console.h"
#include "job/stdio/lines.h"

struct keel_output {
    struct keel_console *console;
    int ranks;
    bool repeatable; /* ranks may go back */
    struct keel_lines (*streams)[KEEL_STREAMS];
    const char *tag; /* as for --tag-with, or NULL; the caller may set it */
    struct keel_buffer show, tagged;
    ev_timer prompt;
};

enum keel_status keel_output_init(struct keel_output *output, struct keel_console *console, int ranks,
                                  bool repeatable, struct keel_error *why);
void keel_output_fini(struct keel_output *output);

void keel_output_take(struct keel_output *output, int rank, enum keel_stream stream, const char *bytes,
                      size_t size);

/* Shows the lines that will never be finished. */
void keel_output_finish(struct keel_output *output);

/* Before that, if all ranks ran to their end: names those that have not repeated all that was shown. */
void keel_output_check_complete(struct keel_output *output);

/* As in lines.h. All that the ranks concerned have written must have been taken. */
void keel_output_commit(struct keel_output *output);
void keel_output_rewind(struct keel_output *output, int rank);
void keel_output_save(const struct keel_output *output, struct keel_buffer *to);
void keel_output_load(struct keel_output *output, struct keel_reader *from);

#endif
