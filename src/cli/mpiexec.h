/* What scripts written for other launchers say, put into the words of keel run. */
#ifndef KEEL_CLI_MPIEXEC_H
#define KEEL_CLI_MPIEXEC_H

#include "base/error.h"

struct keel_command_line {
    char **words;           /* options of keel run, then one command; ends with NULL */
    char *script;           /* among the words, or NULL */
    const char **arguments; /* the script's */
    char ranks[24], per_host[24];
};

/* Takes out the options that set variables, which it sets in this process, and those that mean nothing here,
 * and refuses those that it does not know. Several programs joined by ':', or one with -wdir, become a shell
 * script in which each rank executes its own. The line borrows from `words`, and must be finished even after
 * a failure. */
enum keel_status keel_command_line_init(struct keel_command_line *line, char *const *words,
                                        struct keel_error *why);
void keel_command_line_fini(struct keel_command_line *line);

#endif
