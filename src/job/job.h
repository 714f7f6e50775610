/* Running a job, as its coordinator. One process runs one job: these take over its signals, its children
 * and its standard streams, tell the user of any failure, and return the status to exit with. */
#ifndef KEEL_JOB_JOB_H
#define KEEL_JOB_JOB_H

#include "job/settings.h"
#include "job/store/store.h"

int keel_job_run(const struct keel_settings *settings, char *const *command);

/* Takes an open store, and closes it. */
int keel_job_resume(const struct keel_settings *settings, struct keel_store *store);

#endif
