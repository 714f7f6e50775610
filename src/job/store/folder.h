/* A store's folder: making it, locking it, and removing it. */
#ifndef KEEL_JOB_STORE_FOLDER_H
#define KEEL_JOB_STORE_FOLDER_H

#include <limits.h>

#include "job/store/files.h"

#define KEEL_STORE_LOCK "keel.lock" /* also what marks a folder as a store */
#define KEEL_STORE_BUILD "build"
#define KEEL_STORE_UNDO "undo"
#define KEEL_STORE_SPILL "spill"
#define KEEL_STORE_RECORD "record"

struct keel_folder {
    int fd, lock_fd;          /* start them at -1 */
    char path[PATH_MAX - 64]; /* absolute, and short enough to take the name of any of its files */
};

/* After each of these three, successful or not, call keel_folder_close. */

/* Makes and locks a new default store, and sweeps away those that dead jobs left beside it. */
enum keel_status keel_folder_make_default(struct keel_folder *folder, struct keel_error *why);

/* Makes and locks `path`. If it exists, it is left untouched unless it holds nothing worth keeping. */
enum keel_status keel_folder_make_named(struct keel_folder *folder, const char *path, struct keel_error *why);

/* Locks an existing store of this user's: with `shared`, only against those who would change it. */
enum keel_status keel_folder_open(struct keel_folder *folder, const char *path, bool shared,
                                  struct keel_error *why);

void keel_folder_close(struct keel_folder *folder);

/* Whether the path still leads to the folder, which ranks find their images by. */
enum keel_status keel_folder_check_present(const struct keel_folder *folder, struct keel_error *why);

/* Removes the store's files but for the lock and the manifest. */
void keel_folder_empty(const struct keel_folder *folder);

/* Removes the store's files, and then the folder unless somebody has put others in it. */
void keel_folder_remove(const struct keel_folder *folder);

#endif
