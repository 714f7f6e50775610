/* Putting files back. Functions that return bool leave the cause in errno. */
#ifndef KEEL_JOB_UNDO_APPLY_H
#define KEEL_JOB_UNDO_APPLY_H

#include <sys/stat.h>

#include "job/undo/records.h"
#include "job/undo/spans.h"

/* Fails with ENOTEMPTY, having changed nothing, for a folder that the job made and another has filled. */
bool keel_undo_record_apply(const struct keel_records *records, const struct keel_undo_record *record);

/* Takes back one rank's writes beyond the old end of a file that others write too: they become zeros, and
 * the file is cut to `size` if it is longer. */
bool keel_withdraw_writes(const char *path, const struct keel_spans *written, uint64_t old_size,
                          uint64_t size);

/* Opens a regular file of the user's, even if its mode forbids that. */
int keel_open_regardless(int folder, const char *path, int access);

/* What is at the path itself, with the fields that keel_inode_key needs. */
bool keel_inspect(int folder, const char *path, struct statx *status);

/* Syncs a file or folder, if it is still there, and the folder that holds it. */
bool keel_sync_path(const char *path, bool whole_file_system);

#endif
