/* The manifest: the one file that says what a store holds. Replacing it is what commits a checkpoint. */
#ifndef KEEL_JOB_STORE_MANIFEST_H
#define KEEL_JOB_STORE_MANIFEST_H

#include <jansson.h>

#include "job/store/files.h"
#include "job/store/store.h"

#define KEEL_MANIFEST "manifest.json"
#define KEEL_MANIFEST_DRAFT "manifest.new"

/* Raise it with any change that an older Keel could misread. The envelope and the "build" member never
 * change: they are how a later Keel finds the build that can read the rest. */
enum { KEEL_STORE_FORMAT = 1 };

/* Gives the verified content, which the caller owns, of this format or an older one. */
enum keel_status keel_manifest_read(int folder, const char *path, json_t **content, int *format,
                                    struct keel_error *why);

/* Replaces the manifest atomically. If `sync`, the new one is on the disk before it gets its name; syncing
 * the name is left to the caller, and must be done before the next call. */
enum keel_status keel_manifest_write(int folder, const char *path, json_t *content, bool sync,
                                     struct keel_error *why);

enum keel_status keel_manifest_malformed(struct keel_error *why, const char *path);

/* The encoders return NULL for want of memory, and the decoders false when the JSON does not serve. */

json_t *keel_seal_encode(struct keel_seal seal);
bool keel_seal_decode(json_t *json, struct keel_seal *seal);

json_t *keel_job_encode(const struct keel_store_job *job);
/* Call keel_job_free afterwards, also on failure. */
bool keel_job_decode(json_t *json, struct keel_store_job *job);
void keel_job_free(struct keel_store_job *job);

#endif
