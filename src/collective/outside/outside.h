/* Outside providers: collectives done by another library, which is loaded at run time.
 *
 * Such a library keeps state that no image can hold, and may report success after a member's death, so these
 * are for jobs without protection. A process has one of each at most, which lasts until it exits. */
#ifndef KEEL_COLLECTIVE_OUTSIDE_OUTSIDE_H
#define KEEL_COLLECTIVE_OUTSIDE_OUTSIDE_H

#include "collective/provider.h"

struct keel_outside_setup {
    struct keel_team everyone; /* the job's ranks, with a context that no other team has */
    const char *interface;     /* the device that leads to the other hosts; NULL on one host */
    void (*wait)(bool (*ready)(void *argument), void *argument);
    void (*fail)(const char *reason); /* ends the job */
};

/* Loads the library. This comes before the transport's, which may then share its UCX or libfabric. */
enum keel_status keel_outside_load(enum keel_provider_id id, struct keel_provider **provider,
                                   struct keel_error *why);

/* All ranks of the job call this, for the same providers in the same order. It waits for them. */
enum keel_status keel_outside_connect(struct keel_provider *provider, const struct keel_outside_setup *setup,
                                      struct keel_error *why);

#endif
