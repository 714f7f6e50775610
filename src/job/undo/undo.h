/* Takes the job's files back to the last checkpoint. Ranks ask before they change a file (rank/files.h);
 * this side writes down how to undo the change, and knows who has used what. docs/files.md has the rules.
 *
 * Records belong to the last committed checkpoint, by number, so a checkpoint that begins or is abandoned
 * is of no concern here, and wherever this process dies, the records on disk fit the manifest or are
 * known to be stale. All descriptors are close-on-exec. One thread at a time may call. */
#ifndef KEEL_JOB_UNDO_UNDO_H
#define KEEL_JOB_UNDO_UNDO_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

#define KEEL_UNDO_DEFAULT_LIMIT ((uint64_t)4 << 30)

struct keel_undo;

struct keel_undo_config {
    int folder; /* from keel_store_undo_folder; stays the caller's */
    int ranks;
    uint64_t checkpoint;  /* the last committed one; 0: none */
    uint64_t limit_bytes; /* of saved copies, between two checkpoints */
    bool durable;         /* sync records before the change, and changed files before a commit */
    bool replay;          /* ranks may replay alone, so what they read matters too */

    void *context;
    void (*warn)(void *context, const char *text);
    /* The saved copies near their limit, or a change could not be saved: take a checkpoint soon.
     * Called from keel_undo_serve; may be NULL. */
    void (*want_checkpoint)(void *context);
    /* For that host's keel_relay_take (relay.h). May be NULL if no host is ever added. */
    void (*to_host)(void *context, int host, const void *bytes, size_t size);
};

/* For a new job, and for a resumed one, whose records it verifies without changing anything; follow that
 * with keel_undo_all before any rank starts. Not for --protect none. */
enum keel_status keel_undo_open(const struct keel_undo_config *config, struct keel_undo **undo,
                                struct keel_error *why);

/* Call when no rank is left, before keel_store_close. Leaves the records. `undo` may be NULL. */
void keel_undo_close(struct keel_undo *undo);

/* The value of KEEL_ENV_FILES (rank/files/protocol.h) for every process of the job, beside KEEL_ENV_RANK.
 * A job without undo removes that variable. */
const char *keel_undo_address(const struct keel_undo *undo);

/* Call keel_undo_serve whenever this descriptor is readable. Processes wait for it from their very start,
 * and on their way out of a checkpoint, so never block on one of them. */
int keel_undo_fd(const struct keel_undo *undo);
void keel_undo_serve(struct keel_undo *undo);

/* When all ranks have stopped, before keel_store_commit. A failure fails the checkpoint. */
enum keel_status keel_undo_flush(struct keel_undo *undo, struct keel_error *why);

/* Straight after keel_store_commit has succeeded, before any rank goes on. */
void keel_undo_committed(struct keel_undo *undo, uint64_t checkpoint);

/* Whether the files would forbid some rank's replay, and why. It then stays so until the next checkpoint or
 * rollback. The search takes time in proportion to the ranks and to the files changed. */
bool keel_undo_exposed(struct keel_undo *undo, struct keel_error *why);
enum { KEEL_UNDO_SEARCH_SHARE = 100 }; /* so spend at most a hundredth of the time on it */
bool keel_undo_has_changes(const struct keel_undo *undo);

/* Whether the files allow this dead rank to replay alone; if not, why->text says why, as a rollback's cause.
 * From this call on, the others are held back from what it used, until keel_undo_caught_up or keel_undo_all.
 * Ask again at each death, also during a replay. */
bool keel_undo_may_replay(struct keel_undo *undo, int rank, struct keel_error *why);

/* After keel_undo_may_replay agreed, and before the rank starts again. On failure, roll back. */
enum keel_status keel_undo_rank(struct keel_undo *undo, int rank, struct keel_error *why);

/* At KEEL_LINK_CAUGHT_UP. Does nothing for a rank that was not replaying. */
void keel_undo_caught_up(struct keel_undo *undo, int rank);

/* For a rollback, a restart or a resume: once all ranks are dead, and before any starts again. On failure
 * the job must stop. Calling it again, here or after a resume, goes on where it left off. */
enum keel_status keel_undo_all(struct keel_undo *undo, struct keel_error *why);

/* Other hosts, by any numbers from 0 up. The calls above reach them through `to_host`. */

/* Once its relay is open, and before any rank starts there. `name` is for messages, and is copied. */
void keel_undo_add_host(struct keel_undo *undo, int host, const char *name);

/* A message from that host's relay, at any alignment. */
void keel_undo_from_host(struct keel_undo *undo, int host, const void *bytes, size_t size);

/* Whether its ranks can go on elsewhere from a checkpoint taken now: not if they keep files on its own disks.
 */
bool keel_undo_may_leave_host(struct keel_undo *undo, int host, struct keel_error *why);

/* It is lost or evacuated. Follow that with keel_undo_all, not before its lease has run out or its ranks are
 * known to be dead; that fails if the last checkpoint needs such files. */
void keel_undo_drop_host(struct keel_undo *undo, int host);

#endif
