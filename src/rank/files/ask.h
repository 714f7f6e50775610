/* The line to the coordinator. Raw system calls only; errno is not kept. */
#ifndef KEEL_RANK_FILES_ASK_H
#define KEEL_RANK_FILES_ASK_H

#include "rank/files/ledger.h"
#include "rank/files/protocol.h"

/* Whether this process belongs to a protected job. Keeps errno. */
bool keel_files_protected(void);

/* Whether this process was started only to become an image. Other libraries' constructors run first, and
 * must not do to the files again what they did when the program really started. */
bool keel_files_restoring(void);

/* This rank's ledger, valid during a hold; NULL if the job that the environment names is gone. */
struct keel_ledger *keel_files_ledger(void);

/* Unmaps the ledger until it is next needed. Only while frozen. Mapping it again takes two descriptors for a
 * moment, and a process that fails at it dies. */
void keel_files_drop_ledger(void);

/* Fills in the rank, and waits for the answer. Fails if the process has no descriptor to spare. If the
 * coordinator has died, the process dies too: a resumed job could not undo what it would go on to do. */
bool keel_files_ask(struct keel_file_question *question, struct keel_file_answer *answer);

/* Behind a relay: waits until the coordinator has heard the ledger's alarms, and dies if the host's lease has
 * run out, since the job may have gone on without it. */
void keel_files_await_leave(const struct keel_ledger *ledger);

#endif
