/* What this host has to offer, and the limits that follow from it. */
#ifndef KEEL_JOB_RESOURCES_H
#define KEEL_JOB_RESOURCES_H

#include <stdint.h>
#include <sys/resource.h>

#include "base/error.h"

/* The number that follows `key` in a file, such as one of /proc, or UINT64_MAX. */
uint64_t keel_resources_read_number(const char *path, const char *key);

/* Turns KEEL_AUTOMATIC into a size, or checks the size that was asked for. */
enum keel_status keel_resources_log_limit(int ranks, uint64_t *bytes, struct keel_error *why);

/* For each rank, from the free space in that folder. */
uint64_t keel_resources_spill_limit(int ranks, const char *folder);

/* Raises this process's limit on open files, and gives the old one, for the ranks. */
enum keel_status keel_resources_raise_files(int ranks, struct rlimit *old, struct keel_error *why);

#endif
