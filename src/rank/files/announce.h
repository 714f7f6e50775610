/* The steps that deeds are made of. Raw system calls only. */
#ifndef KEEL_RANK_FILES_ANNOUNCE_H
#define KEEL_RANK_FILES_ANNOUNCE_H

#include "rank/files/ask.h"
#include "rank/files/deed.h"

/* Starts the hold and saves errno; returns false, having done neither, if the call is of no concern. */
bool keel_deed_begin(struct keel_deed *deed, enum keel_doer doer);

/* Sees that the host may still act, puts errno back, and returns the deed. */
struct keel_deed keel_deed_ready(struct keel_deed *deed);

/* Likewise, but ends the hold: the call changes no file, and may sleep. */
struct keel_deed keel_deed_dismiss(struct keel_deed *deed);

/* The coordinator cannot be told, so there will be no going back if the call succeeds. */
void keel_deed_unannounced(struct keel_deed *deed);

/* Asks, and notes the records in the deed. Returns false if the caller should look again. */
bool keel_deed_ask(struct keel_deed *deed, struct keel_file_question *question,
                   struct keel_file_answer *answer);

/* How often to look again before taking things as they are. */
enum { KEEL_DEED_TRIES = 4 };

/* What a name or a descriptor leads to. */
struct keel_found {
    bool resolved; /* the question holds its path */
    bool watched;  /* resolved, and not left alone */
    unsigned type; /* S_IFREG and so on; 0 if there is nothing */
    bool named;    /* it has a name somewhere */
    uint64_t inode;
};

enum {
    KEEL_LOOK_FOLLOW = 1,
    KEEL_LOOK_READ = 2,
    KEEL_LOOK_SURE = 4, /* another host may have removed what this one has cached */
};

/* Without the path. */
struct keel_found keel_look_at(int folder, const char *name, int at_flags);

/* Resolves the name into a fresh question, and enters its use into the ledger, waiting for any replay that
 * has changed it. "" stands for `folder` itself. */
struct keel_found keel_look_up(struct keel_ledger *ledger, int folder, const char *name, int how,
                               struct keel_file_question *question);

/* Makes `path` the other path of the question. */
void keel_question_add(struct keel_file_question *question, const char *path);

/* Announces that the name is looked up, and with `list` that a folder there is listed. */
void keel_announce_look(struct keel_deed *deed, int folder, const char *name, bool list);

struct keel_access {
    enum keel_file_deed deed; /* READ or WRITE */
    uint64_t start, end;
    bool exact, mapped;
};

/* Announces an access to a file's contents, unless earlier answers cover it. */
void keel_announce_access(struct keel_deed *deed, int folder, const char *name, struct keel_access access);

/* Forgets those answers. Only while frozen. */
void keel_forget_answers(void);

/* Whether the program has ever made a shared mapping of a file. */
extern atomic_bool keel_files_mapped;

/* Whether this descriptor is one of MPI's files, whose reads are announced by range. */
bool keel_files_ranged(int fd);

#endif
