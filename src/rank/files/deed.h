/* A deed is one call by which the program uses or changes a file. Each keel_deed_ function announces one,
 * and returns once it can be undone; no checkpoint is taken from then until keel_deed_end. They keep errno,
 * take no lock and allocate nothing. Names are relative to `folder`, as in openat. */
#ifndef KEEL_RANK_FILES_DEED_H
#define KEEL_RANK_FILES_DEED_H

#include <stdbool.h>
#include <stdint.h>

struct keel_deed {
    struct keel_ledger *ledger; /* NULL if the deed is of no concern */
    int cancel_state, saved_errno;
    bool unannounced;
    bool feigned; /* the call is not to be made, and is to seem to succeed; see keel_files_restoring */
    uint64_t first_record, end_record;
};

/* The value of `call`, made as the deed. It has failed if that is negative. */
#define KEEL_DO(announcement, call)                               \
    __extension__({                                               \
        struct keel_deed keel_deed = (announcement);              \
        __auto_type keel_result = keel_deed.feigned ? 0 : (call); \
        keel_deed_end(&keel_deed, keel_result < 0);               \
        keel_result;                                              \
    })

/* Whose call it is. The program's are ignored while the thread is inside Keel, since the same functions
 * serve Keel; stdio's never are Keel's own. Those of MPI's files count byte by byte. */
enum keel_doer { KEEL_BY_PROGRAM, KEEL_BY_STDIO, KEEL_BY_MPI };

enum { KEEL_AT_POSITION = -1 };

struct keel_deed keel_deed_look(int folder, const char *name);
struct keel_deed keel_deed_list(int folder, const char *name);
struct keel_deed keel_deed_open(enum keel_doer doer, int folder, const char *name, int flags);
struct keel_deed keel_deed_create(int folder, const char *name);
struct keel_deed keel_deed_remove(enum keel_doer doer, int folder, const char *name);
struct keel_deed keel_deed_link(int old_folder, const char *old_name, int folder, const char *name,
                                int flags);
struct keel_deed keel_deed_rename(int old_folder, const char *old_name, int folder, const char *name,
                                  unsigned flags);
struct keel_deed keel_deed_chmod(int folder, const char *name); /* "" stands for `folder` itself */
struct keel_deed keel_deed_truncate(const char *name, int64_t size);

/* `offset` may be KEEL_AT_POSITION, and `bytes` too large. */
struct keel_deed keel_deed_write(enum keel_doer doer, int fd, int64_t offset, uint64_t bytes);
struct keel_deed keel_deed_overwrite(int fd, int64_t offset, uint64_t bytes); /* in spite of O_APPEND */
struct keel_deed keel_deed_resize(enum keel_doer doer, int fd, int64_t size);

/* For MPI's files. No bytes at all stands for the size. */
struct keel_deed keel_deed_read(int fd, uint64_t offset, uint64_t bytes);

/* A shared mapping of a file. */
struct keel_deed keel_deed_map(int fd, int64_t offset, uint64_t bytes, bool writable);

/* A call that may let the program write to more of a mapped file. keel_deed_remapped ends it. */
struct keel_deed keel_deed_remap(void);
void keel_deed_remapped(struct keel_deed *deed);

/* A folder's listing is open on this descriptor, so it goes on after a checkpoint; or it is no longer. */
void keel_files_note_listing(int fd, bool is_open);

/* This process will write to files unseen, so the job can never go back. */
void keel_deed_streams_unwatched(void);

void keel_deed_end(struct keel_deed *deed, bool failed);

#endif
