/* The store: the folder that holds a job's checkpoints, its spill and its undo records. docs/store.md
 * describes the format.
 *
 * Checkpoints alternate between two sets of files. One is taken by keel_store_begin, then any of the
 * functions that fill it, then keel_store_commit or keel_store_abandon. Wherever this process dies, the
 * last committed one stands. Ignore SIGXFSZ, so that a limit on file sizes is an error like a full disk.
 * All descriptors are close-on-exec. One thread at a time may use a store. */
#ifndef KEEL_JOB_STORE_STORE_H
#define KEEL_JOB_STORE_STORE_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "log/keeper.h"

struct keel_store;

/* What it takes to start the job again. Lists end with NULL. Strings need not be UTF-8. */
struct keel_store_job {
    char *const *command;
    char *const *environment;
    char *const *settings; /* the coordinator's own, such as "--protect=replay"; not interpreted here */
    const char *folder;    /* the working directory */
    int ranks;
};

struct keel_store_info {
    const char *path; /* absolute */
    bool named;       /* made by --store, and so synced */
    struct keel_store_job job;
    uint64_t checkpoint; /* the last committed one, counted from 1; 0: none, so start from the beginning */
    uint64_t bytes;      /* of that checkpoint */
    bool finished;       /* the job has ended, with `status`, and there is nothing to resume */
    int status;
};

/* Makes and locks the store of a new job. `path` NULL asks for the default store. A named one is made if
 * missing; it must be empty or a finished job's. `build` is the folder with this Keel's bin/ and lib/. */
enum keel_status keel_store_create(const char *path, const struct keel_store_job *job, const char *build,
                                   struct keel_store **store, struct keel_error *why);

/* For keel resume, first of all: if the store was written by another build than `build`, and holds a copy
 * of it, checks the copy and gives the path of its keel command, to be executed with the same arguments.
 * Otherwise gives "". Changes nothing. */
enum keel_status keel_store_delegate(const char *path, const char *build, char command[PATH_MAX],
                                     struct keel_error *why);

/* Locks an existing store and checks all of it, images, program and libraries included. Changes nothing.
 * The libraries of `build` stand in for Keel's original ones. A finished job's store opens too: say so, and
 * exit with its status. */
enum keel_status keel_store_open(const char *path, const char *build, struct keel_store **store,
                                 struct keel_error *why);

/* Opens a store only to read it, beside others who do, and checks just its manifest. */
enum keel_status keel_store_inspect(const char *path, struct keel_store **store, struct keel_error *why);
void keel_store_leave(struct keel_store *store); /* one that was opened so; may be NULL */

enum keel_store_end {
    KEEL_STORE_FINISHED, /* the job is over for good: removes a default store, and empties a named one */
    KEEL_STORE_KEPT,     /* suspended or stopped: keel resume can go on */
    KEEL_STORE_RECORDED, /* the job is over for good, but all stays for keel replay */
};

/* Call when no rank is left. Frees `store`, which may be NULL. `status` is recorded if FINISHED. */
void keel_store_close(struct keel_store *store, enum keel_store_end end, int status);

/* Valid until the store is closed, and kept up to date. */
const struct keel_store_info *keel_store_info(const struct keel_store *store);

/* Taking a checkpoint. After any failure, a failed commit included, call keel_store_abandon. */

enum keel_status keel_store_begin(struct keel_store *store, struct keel_error *why);

/* The descriptor for KEEL_LINK_SAVE, which the caller closes. Needed for every rank. */
enum keel_status keel_store_image_file(struct keel_store *store, int rank, int *fd, struct keel_error *why);

/* For another host that sees the store, and writes a rank's parts itself. */
void keel_store_next_paths(const struct keel_store *store, int rank, char image[PATH_MAX],
                           char frames[PATH_MAX]);
/* In place of the sink below, once that host has written so many bytes. The caller closes `fd`. */
enum keel_status keel_store_adopt_frames(struct keel_store *store, int rank, uint64_t bytes, int *fd,
                                         struct keel_error *why);

/* The sink for keel_keeper_save. A rank that writes nothing has no frames in flight. */
struct keel_sink keel_store_frames_sink(struct keel_store *store, int rank);

/* Saves the size and the data extents of the commons. */
enum keel_status keel_store_save_commons(struct keel_store *store, int commons_fd, struct keel_error *why);

/* Saves the coordinator's own state, at most once for each checkpoint. */
enum keel_status keel_store_save_state(struct keel_store *store, const void *bytes, size_t size,
                                       struct keel_error *why);

/* Once every rank has saved its image. On failure the previous checkpoint stands. */
enum keel_status keel_store_commit(struct keel_store *store, struct keel_error *why);

/* Gives back the unfinished checkpoint's space. Ranks that are still writing their images do no harm. */
void keel_store_abandon(struct keel_store *store);

/* Going back to the last committed checkpoint. */

/* For KEEL_ENV_IMAGE. */
void keel_store_image_path(const struct keel_store *store, int rank, char path[PATH_MAX]);

/* Each verifies what it reads. The caller frees `*bytes`, which is followed by a NUL. */
enum keel_status keel_store_load_frames(const struct keel_store *store, int rank, void **bytes, size_t *size,
                                        struct keel_error *why);
enum keel_status keel_store_load_state(const struct keel_store *store, void **bytes, size_t *size,
                                       struct keel_error *why);

/* Makes `commons_fd` exactly what it was, whatever it holds now. */
enum keel_status keel_store_load_commons(const struct keel_store *store, int commons_fd,
                                         struct keel_error *why);

/* The rest of the folder. */

/* Makes an empty spill file, and gives a descriptor for KEEL_FD_SPILL and the sink for keel_keeper_init.
 * The store owns both. The file has no name, so it goes with the job however that ends. */
enum keel_status keel_store_spill(struct keel_store *store, int *fd, struct keel_sink *sink,
                                  struct keel_error *why);

/* A folder for undo records, made at the first call. The store owns the descriptor. What is in it stays
 * until the job has finished. */
enum keel_status keel_store_undo_folder(struct keel_store *store, int *fd, struct keel_error *why);

#endif
