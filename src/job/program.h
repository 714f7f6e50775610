/* Finding programs: that of a command line, and Keel's own. */
#ifndef KEEL_JOB_PROGRAM_H
#define KEEL_JOB_PROGRAM_H

#include <limits.h>

#include "base/error.h"

/* The statuses by which shells say the same. */
enum { KEEL_EXIT_NOT_EXECUTABLE = 126, KEEL_EXIT_NOT_FOUND = 127 };

/* Looks in PATH and then, as other launchers do, in the working directory. Returns 0, or one of the above. */
int keel_program_find(const char *name, char path[PATH_MAX], struct keel_error *why);

/* The keel command that this process runs. */
enum keel_status keel_find_self(char path[PATH_MAX], struct keel_error *why);

/* The folder that holds its bin/ and lib/. */
enum keel_status keel_find_build(char build[PATH_MAX], struct keel_error *why);

/* The program of an aggregator. It is this Keel's even for an image, since this may be a store's copy. */
enum keel_status keel_find_aggregator(char path[PATH_MAX], struct keel_error *why);

#endif
