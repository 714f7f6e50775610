/* What the parts of job/undo share. */
#ifndef KEEL_JOB_UNDO_PRIVATE_H
#define KEEL_JOB_UNDO_PRIVATE_H

#include <sys/stat.h>

#include "base/list.h"
#include "job/undo/message.h"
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
    bool stalled;    /* it waits at its relay for another replay */
    char *no_replay; /* why it cannot replay alone, if that is known beforehand */
};

struct keel_far_asker {
    int host;
    uint64_t ticket; /* by which its relay knows the question */
    enum keel_route route;
};

/* A process with a question. */
struct keel_caller {
    struct keel_link link;
    int fd; /* -1 if it is on another host */
    struct keel_far_asker asker;
    bool heard;
    bool waiting; /* for a replay to end */
    char *probe;  /* a file that the relay has made for it; see sight.h */
    struct keel_file_question question;
};

/* Added to the numbers that a relay's own records have in answers. */
#define KEEL_RELAY_RECORDS ((uint64_t)1 << 63)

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
    uint64_t tickets;

    uint64_t kernel; /* see keel_kernel_identity */
    struct keel_undo_host *hosts;
    size_t host_count;
    char *exposed_afar; /* what a relay has said of its own files since the checkpoint */
    char *stranded;     /* why the ranks of a host that is gone cannot go on */
    /* In a relay: returns whether it has taken the question over, to reply or consider it later. */
    bool (*intercept)(void *context, struct keel_caller *caller);
};

/* undo.c */

/* Takes note of the changes about which ranks could not ask. */
void keel_undo_read_ledgers(struct keel_undo *undo);

enum keel_status keel_undo_sync_paths(struct keel_undo_table *table, bool whole_file_system,
                                      struct keel_error *why);

/* uses.c: who has used what. */

/* For tables of bare entries. */
void keel_undo_add_path(struct keel_undo_table *table, const char *path);
void keel_undo_drop_entry(struct keel_undo_table *table, struct keel_undo_entry *entry);
void keel_undo_clear_paths(struct keel_undo_table *table);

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

/* A change goes ahead although it cannot be undone. Bars that rank from replaying; or every one, for a change
 * that was made unasked. Ends this process if the store cannot be told. */
void keel_undo_lose(struct keel_undo *undo, int rank, const char *text);

/* Says it, unless it is what was said last. */
void keel_undo_warn(struct keel_undo *undo, const char *text);

/* serve.c: the socket. */

enum keel_status keel_undo_listen(struct keel_undo *undo, struct keel_error *why);

/* Takes this address for its own, unless it is in use here. */
void keel_undo_move_to(struct keel_undo *undo, const char *name);

bool keel_undo_well_formed(const struct keel_undo *undo, const struct keel_file_question *question);
void keel_undo_hear_far(struct keel_undo *undo, struct keel_far_asker asker,
                        const struct keel_file_question *question);

/* NULL if it has hung up. */
struct keel_caller *keel_undo_find_caller(struct keel_undo *undo, uint64_t ticket);
void keel_undo_remove_probe(struct keel_caller *caller);

/* The first answers now or once it need wait no longer; the second gives this answer. Both free the caller.
 */
void keel_undo_consider(struct keel_undo *undo, struct keel_caller *caller);
void keel_undo_reply(struct keel_undo *undo, struct keel_caller *caller, struct keel_file_answer *answer);

bool keel_undo_is_waiting(const struct keel_undo *undo, int rank);

/* Answers those that need wait no longer. */
void keel_undo_release(struct keel_undo *undo);

/* Hangs up on a dead rank's processes, and on all for KEEL_UNDO_EVERY_RANK. */
void keel_undo_hang_up(struct keel_undo *undo, int rank);

/* far.c: the other hosts. */

void keel_undo_tell_host(struct keel_undo *undo, int host, struct keel_undo_message *message);
void keel_undo_tell_hosts(struct keel_undo *undo, enum keel_undo_message_kind kind, int rank);
void keel_undo_tell_put_back(struct keel_undo *undo, const char *path);
void keel_undo_forget_hosts(struct keel_undo *undo);

#endif
