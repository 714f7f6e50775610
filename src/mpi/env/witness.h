/* What MPI can say of its waits, for a report of deadlock. */
#ifndef KEEL_MPI_ENV_WITNESS_H
#define KEEL_MPI_ENV_WITNESS_H

#include "mpi/core/call.h"

extern const struct keel_witness keel_witness_of_mpi;

/* Each is a witness's `explain` for the waits of one family of calls. */
bool keel_requests_explain(struct keel_grievance *grievance, keel_ready_fn *ready, void *argument);
bool keel_probe_explain(struct keel_grievance *grievance, keel_ready_fn *ready, void *argument);

/* The highest that any model was opened with. */
int keel_thread_level(void);

#endif
