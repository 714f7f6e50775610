/* What store.c, which opens and closes stores, shares with checkpoint.c, which fills and reads them. */
#ifndef KEEL_JOB_STORE_PRIVATE_H
#define KEEL_JOB_STORE_PRIVATE_H

#include "job/store/folder.h"
#include "job/store/manifest.h"
#include "job/store/store.h"

/* One file of the checkpoint being taken. */
struct keel_store_part {
    struct keel_store *store;
    uint64_t bytes; /* written so far; unknown for an image */
    bool opened;
};

struct keel_store {
    struct keel_store_info info;
    struct keel_folder folder;
    json_t *manifest; /* its content, as last committed */
    int spill_fd, undo_fd;

    struct keel_store_part *parts; /* NULL until the first checkpoint begins */
    struct keel_store_part *open_part;
    int open_fd;
    bool names_unsynced; /* a power cut might still undo a change to the folder */
    bool spare_unknown;  /* a rank of a dead job may yet write to the set that is not committed */
};

/* Checks every file of the committed checkpoint, and sets info.bytes. */
enum keel_status keel_store_verify(struct keel_store *store, const char *build, struct keel_error *why);

#endif
