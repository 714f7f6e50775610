/* Cross-memory attach: reading another rank's memory on this host in one copy. Called inside Keel. */
#ifndef KEEL_RANK_ATTACH_H
#define KEEL_RANK_ATTACH_H

#include "engine/direct/direct.h"

/* Whether the kernel has it, and no filter forbids it. A peer may still be out of reach. */
bool keel_attach_probe(void);

/* These two are as in struct keel_direct_ops, and ignore `context`. */
struct keel_signature keel_attach_sign(void *context);
enum keel_attach_outcome keel_attach_read(void *context, const struct keel_signature *owner, uint64_t address,
                                          void *to, size_t bytes);

/* Makes all signatures so far fail. Before an image is saved, or a process restored from it could come to
 * have the same id and pass for this one. */
void keel_attach_revoke(void);

#endif
