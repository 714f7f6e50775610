/* keel agent: an agent in a process of its own, which a coordinator has started on one of a job's hosts. */
#ifndef KEEL_JOB_OUTPOST_OUTPOST_H
#define KEEL_JOB_OUTPOST_OUTPOST_H

#include "base/error.h"

/* Serves the coordinator until it says that the job is over, or is lost. `build` is the coordinator's
 * keel_build_name, `contact` its listener's, and the job's key is on standard input. */
enum keel_status keel_outpost_run(const char *build, const char *contact, int host, struct keel_error *why);

#endif
