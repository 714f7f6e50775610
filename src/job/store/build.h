/* The copy of Keel in a named store. Images hold Keel's own code and structures, so only the build that
 * saved them can restore them. */
#ifndef KEEL_JOB_STORE_BUILD_H
#define KEEL_JOB_STORE_BUILD_H

#include <jansson.h>

#include "job/store/folder.h"

#define KEEL_BUILD_COMMAND "bin/keel"

/* Copies and syncs the command and the libraries under `build`. `seals`, an object, gets each file's seal
 * under its relative path. */
enum keel_status keel_build_copy(const char *build, const struct keel_folder *store, json_t *seals,
                                 struct keel_error *why);

/* Whether the files under `build` are those that `seals` describes. */
enum keel_status keel_build_verify(const char *build, json_t *seals, struct keel_error *why);

#endif
