/* What the parts of job/undo share. */
#ifndef KEEL_JOB_UNDO_PRIVATE_H
#define KEEL_JOB_UNDO_PRIVATE_H

#include <sys/stat.h>

#include "base/list.h"
#include "job/undo/records.h"
#include "job/undo/spans.h"
#include "job/undo/undo.h"
#include "rank/files/ledger.h"
#include "rank/files/protocol.h"

enum { KEEL_UNDO_EVERY_RANK = -1 };

/* Something known by a key and a path, in a tree for searching and in a list for walking. */
struct keel_undo_entry {
    uint64_t key;
    char *path; /* the one last heard of */
    struct keel_link link;
};

struct keel_undo_table {
    void *tree;
    struct keel_link list;
};

struct keel_rank_set {
    int *ranks;
    size_t count;
};

/* A name that has been changed since the checkpoint, or that of a folder in use. */
struct keel_undo_name {
    struct keel_undo_entry entry;
    struct keel_rank_set changers;
    struct keel_rank_set listers, fillers; /* those that have read the names in it, and changed them */
    struct keel_rank_set forerunners;      /* those that had looked for it before it was made */
    bool remade;                           /* more has happened to it than being made */
    uint64_t fresh; /* equals keel_undo.freshness if what is put there has been made since the checkpoint */
};

/* One rank's use of a file's contents, beyond the reads in its ledger. */
struct keel_undo_use {
    int rank;
    bool measured;
    struct keel_spans read, written;
};

/* An inode that a rank has asked about. */
struct keel_undo_file {
    struct keel_undo_entry entry;
    /* Made since the checkpoint. Undoing its name removes it, and whoever uses it has looked that name up,
     * so nothing more is kept about it. */
    bool fresh;
    int maker;
    bool sized; /* its size is in a record, and here */
    uint64_t size, size_record;
    struct keel_spans saved;
    uint64_t copied_to;              /* how far the copy has come that is to outlast its removal */
    char kept[KEEL_KEPT_NAME_BYTES]; /* its hard link in the store, if any */
    struct keel_undo_use *uses;
    size_t use_count;
};

struct keel_undo_rank {
    bool replaying;
    char *no_replay; /* why it cannot replay alone, if that is known beforehand */
};

struct keel_undo {
    struct keel_undo_config config;
    struct keel_records records;
    struct keel_undo_table names, files;
    uint64_t freshness;
    bool folder_moved, checkpoint_asked;
    char warned[KEEL_ERROR_TEXT_BYTES]; /* the last warning */

    struct keel_undo_rank *ranks;
    int replaying; /* how many are */
    struct keel_ledger *ledgers;
    int ledgers_fd, listener, poller;
    struct keel_link callers;
};

/* uses.c: who has used what. */

/* Those that take a path add the entry if it is missing. */
struct keel_undo_name *keel_undo_name(struct keel_undo *undo, const char *path);
struct keel_undo_file *keel_undo_file(struct keel_undo *undo, const char *path, uint64_t inode);
struct keel_undo_file *keel_undo_find_file(struct keel_undo *undo, uint64_t inode);
struct keel_undo_use *keel_undo_use(struct keel_undo_file *file, int rank);
const struct keel_undo_use *keel_undo_find_use(const struct keel_undo_file *file, int rank);
void keel_undo_drop_file(struct keel_undo *undo, struct keel_undo_file *file);
void keel_undo_forget_uses(struct keel_undo *undo);

void keel_undo_note_change(struct keel_undo *undo, int rank, const char *path, bool fresh);
void keel_undo_note_making(struct keel_undo *undo, int rank, const char *path, bool fresh);
void keel_undo_note_listing(struct keel_undo *undo, int rank, const char *path);
void keel_undo_forbid_replay(struct keel_undo *undo, int rank, const char *reason);

/* The conflict rule, for one rank or for KEEL_UNDO_EVERY_RANK. */
bool keel_undo_alone(struct keel_undo *undo, int rank, struct keel_error *why);

/* Whether the deed would touch what a rank other than the asker's has yet to replay. */
bool keel_undo_must_wait(struct keel_undo *undo, const struct keel_file_question *question);

/* save.c: what a deed needs recorded. */

void keel_undo_save(struct keel_undo *undo, const struct keel_file_question *question,
                    struct keel_file_answer *answer);

/* A change goes ahead although it cannot be undone. Bars that rank from replaying, or every one. */
void keel_undo_lose(struct keel_undo *undo, int rank, const char *text);

/* Says it, unless it is what was said last. */
void keel_undo_warn(struct keel_undo *undo, const char *text);

/* serve.c: the socket. */

enum keel_status keel_undo_listen(struct keel_undo *undo, struct keel_error *why);

/* Answers those that need wait no longer. */
void keel_undo_release(struct keel_undo *undo);

/* Hangs up on a dead rank's processes, and on all for KEEL_UNDO_EVERY_RANK. */
void keel_undo_hang_up(struct keel_undo *undo, int rank);

#endif
