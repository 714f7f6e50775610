/* File operations that the parts of the store share. Those that return bool leave the cause in errno. */
#ifndef KEEL_JOB_STORE_FILES_H
#define KEEL_JOB_STORE_FILES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

enum { KEEL_PRIVATE_FILE = 0600, KEEL_PRIVATE_FOLDER = 0700 };

/* What the manifest records of a file, so that any change to it shows. */
struct keel_seal {
    uint64_t bytes;
    uint64_t checksum;
};

enum keel_seal_extent {
    KEEL_SEAL_WHOLE,
    KEEL_SEAL_ENDS, /* for an image, which carries the checksums of what lies between */
};

bool keel_seal_file(int fd, enum keel_seal_extent extent, struct keel_seal *seal);

/* Opens the file `name` of a folder for reading, if it still has the seal. `path` is for messages. */
enum keel_status keel_open_sealed(int folder, const char *path, const char *name,
                                  enum keel_seal_extent extent, struct keel_seal seal, int *fd,
                                  struct keel_error *why);

/* All of the bytes or nothing: a file that ends early is EIO. */
bool keel_read_at(int fd, void *bytes, size_t size, uint64_t offset);
bool keel_write_at(int fd, const void *bytes, size_t size, uint64_t offset);
bool keel_copy_range(int from, uint64_t from_offset, int to, uint64_t to_offset, uint64_t size);

/* Calls `visit` for each entry of a folder but . and .., and stops, returning false, when that does. */
bool keel_each_entry(int folder, bool (*visit)(void *context, int folder, const char *name), void *context);

/* Removes a file, or a folder and all in it. Follows no symbolic link. */
void keel_remove_tree(int folder, const char *name);

/* Keeps errno. `fd` may be negative. */
void keel_close_quietly(int fd);

/* Reports errno as "cannot VERB PATH/NAME: cause". */
enum keel_status keel_fail_file(struct keel_error *why, const char *verb, const char *path, const char *name);

#endif
