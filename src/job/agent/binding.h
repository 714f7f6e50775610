/* Shares out the processors that this process may use among a host's ranks. */
#ifndef KEEL_JOB_AGENT_BINDING_H
#define KEEL_JOB_AGENT_BINDING_H

#include <sched.h>
#include <stdbool.h>
#include <stddef.h>

struct keel_binding {
    unsigned ranks_per_core; /* rounded up */
    char *sets;              /* one for each rank, or NULL if the ranks are not bound */
    size_t set_bytes;
};

/* Whole cores if there are enough, else hardware threads, else no binding; none either if anything fails. */
void keel_binding_init(struct keel_binding *binding, int ranks, bool bind);
void keel_binding_fini(struct keel_binding *binding);

/* NULL if the rank is not bound. */
cpu_set_t *keel_binding_of(const struct keel_binding *binding, int rank);

#endif
