/* The command that starts an agent on another host. */
#ifndef KEEL_JOB_HOSTS_LAUNCHER_H
#define KEEL_JOB_HOSTS_LAUNCHER_H

#include <stdbool.h>

#include "base/error.h"

/* Gives the words to run, in one allocation for free(). `command` is the agent's, and ends with NULL; it
 * arrives word for word, and so do the standard streams.
 *
 * `launcher` is the user's, split as a shell would split it, or NULL: then srun if `in_slurm`, else ssh. Any
 * launcher but srun is called as ssh is: LAUNCHER HOST LINE, where a shell reads LINE on the host. */
enum keel_status keel_launcher_words(const char *launcher, bool in_slurm, const char *host,
                                     char *const *command, char ***words, struct keel_error *why);

#endif
