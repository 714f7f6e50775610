/* Info objects: ordered lists of keys and values. A NULL list reads as an empty one. */
#ifndef KEEL_MPI_INFO_INFO_H
#define KEEL_MPI_INFO_INFO_H

#include "mpi/core/call.h"

struct keel_info_entry {
    char *key, *value;
};

struct keel_info {
    struct keel_object object;
    int count;
    struct keel_info_entry *entries;
};

/* Hints: MPI_INFO_NULL gives NULL and no error. */
struct keel_info *keel_arg_info(struct keel_call *call, MPI_Info handle);

/* NULL if the key is not there. */
const char *keel_info_find(const struct keel_info *info, const char *key);

/* A copy of `from`, with a handle; it goes with keel_object_free, or to the program. */
struct keel_info *keel_info_copy(struct keel_call *call, const struct keel_info *from);

/* Does nothing once the call has failed. */
void keel_info_put(struct keel_call *call, struct keel_info *info, const char *key, const char *value);

/* Hands a new list to the program, or frees it if the call has failed. `info` may then be NULL. */
void keel_info_give(struct keel_call *call, struct keel_info *info, MPI_Info *handle);

#endif
