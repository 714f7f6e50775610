/* Taking on the surroundings in which a job was started. */
#ifndef KEEL_JOB_ENVIRONMENT_H
#define KEEL_JOB_ENVIRONMENT_H

#include "base/error.h"

/* Enters the folder, and replaces this process's variables by copies of these. Those of its own whose names
 * begin with `kept`, which may be NULL, stay as they are. */
enum keel_status keel_environment_enter(const char *folder, char *const *variables, const char *kept,
                                        struct keel_error *why);

/* Where large temporary files go: $TMPDIR, or else /var/tmp. */
const char *keel_temporary_folder(void);

#endif
