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

extern struct keel_info keel_info_env;

/* Hints: MPI_INFO_NULL gives NULL and no error. */
struct keel_info *keel_arg_info(struct keel_call *call, MPI_Info handle);

/* NULL if the key is not there. */
const char *keel_info_find(const struct keel_info *info, const char *key);

/* A copy of `from`, with a handle; it goes with keel_object_free, or to the program. */
struct keel_info *keel_info_copy(struct keel_call *call, const struct keel_info *from);

/* These do nothing once the call has failed. */
void keel_info_put(struct keel_call *call, struct keel_info *info, const char *key, const char *value);
void keel_info_put_number(struct keel_call *call, struct keel_info *info, const char *key, long long number);

/* Hands a new list to the program, or frees it if the call has failed. `info` may then be NULL. */
void keel_info_give(struct keel_call *call, struct keel_info *info, MPI_Info *handle);

/* Answers a call whose `length` is the buffer's size on the way in, and the size needed on the way out.
 * Without a `text`, it only checks the arguments. */
void keel_give_sized_string(struct keel_call *call, const char *text, int *length, char *buffer,
                            const char *length_argument, const char *buffer_argument);

#endif
