/* A store's record: what the ranks' logs held when the job ended. With the last checkpoint, that lets each
 * rank run again alone. docs/debugging.md describes the format. */
#ifndef KEEL_JOB_STORE_RECORD_H
#define KEEL_JOB_STORE_RECORD_H

#include <jansson.h>

#include "job/store/store.h"

/* Raise it with any change to the record's files, or to the frames and journal entries in them. */
enum { KEEL_RECORD_VERSION = 1 };

/* In place of a rank: what rank 0's standard input gave since the checkpoint. */
enum { KEEL_RECORD_INPUT = -1 };

/* Makes the job, however often it is resumed, one whose record is kept at any end. */
void keel_store_want_record(struct keel_store *store);
bool keel_store_wants_record(const struct keel_store *store);

/* Writing one, when no rank is left: begin, a file for each rank, commit. After a failure, drop it. */
enum keel_status keel_store_begin_record(struct keel_store *store, struct keel_error *why);
/* For writing; the caller closes it. It keeps what it has been given before. */
enum keel_status keel_store_record_file(struct keel_store *store, int rank, int *fd, struct keel_error *why);
/* Takes `facts`, an object with what else a reader must know. */
enum keel_status keel_store_commit_record(struct keel_store *store, json_t *facts, struct keel_error *why);
void keel_store_drop_record(struct keel_store *store);

/* Reading it. The caller owns `*facts`, which also has the files' seals. */
enum keel_status keel_store_read_record(const struct keel_store *store, json_t **facts,
                                        struct keel_error *why);
/* Verifies the file. */
enum keel_status keel_store_open_record_file(const struct keel_store *store, json_t *facts, int rank, int *fd,
                                             struct keel_error *why);

/* A sink for the descriptor that `fd` points to. */
struct keel_sink keel_record_sink(int *fd);

#endif
