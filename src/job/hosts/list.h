/* Lists of hosts, as users and Slurm write them. */
#ifndef KEEL_JOB_HOSTS_LIST_H
#define KEEL_JOB_HOSTS_LIST_H

#include <stddef.h>

#include "base/error.h"

enum { KEEL_HOST_NAME_BYTES = 256, KEEL_MOST_HOSTS = 65536 };

struct keel_host_entry {
    char name[KEEL_HOST_NAME_BYTES]; /* perhaps USER@HOST; never begins with '-', and needs no quoting */
    int slots;
};

/* Starts zeroed. Each function below adds to it. A name without a count has one slot, and a repeated name
 * adds its slots to its first entry. */
struct keel_host_list {
    struct keel_host_entry *entries;
    size_t count, room;
    size_t *by_name; /* a hash table of 1 + index, twice as large as `room` */
};

void keel_host_list_free(struct keel_host_list *list);

/* "a:4,b:4,c". `option` names the source in errors. */
enum keel_status keel_host_list_parse(struct keel_host_list *list, const char *text, const char *option,
                                      struct keel_error *why);

/* A host file, in Open MPI's form or MPICH's. An error names the line. */
enum keel_status keel_host_list_read(struct keel_host_list *list, const char *path, struct keel_error *why);

/* The allocation that this process runs in. It adds nothing outside one. */
enum keel_status keel_host_list_from_slurm(struct keel_host_list *list, struct keel_error *why);

/* For the files of this folder. `name` need not end with a NUL. */
enum keel_status keel_host_list_add(struct keel_host_list *list, const char *name, size_t length, int slots,
                                    struct keel_error *why);

#endif
