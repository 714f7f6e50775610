/* What the job's processes and the coordinator tell each other about files. Each question has a
 * SOCK_SEQPACKET connection of its own, so that threads, signal handlers and children share nothing. Both
 * ends are the same build of Keel. */
#ifndef KEEL_RANK_FILES_PROTOCOL_H
#define KEEL_RANK_FILES_PROTOCOL_H

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

#define KEEL_ENV_FILES "KEEL_FILES" /* the socket's name in the abstract namespace, without the NUL */

enum { KEEL_FILES_ADDRESS_BYTES = 48 }; /* at most, with the NUL */

#define KEEL_FILE_END ((uint64_t)INT64_MAX)

/* Old contents are saved in pieces of this size, so that few writes have to ask. */
#define KEEL_FILE_PIECE_BYTES ((uint64_t)256 << 10)

enum keel_file_deed {
    KEEL_FILE_HELLO = 1, /* the answer carries the descriptor of the ledgers */
    KEEL_FILE_LOOK,      /* looks up both paths, and reads `inode` unless that is 0; see ledger.h for when */
    KEEL_FILE_LIST,      /* reads the names in a folder */
    KEEL_FILE_READ,      /* of `inode`, by range; the empty range stands for its size */
    KEEL_FILE_WRITE,     /* of `inode`; a truncation writes from the new size to KEEL_FILE_END */
    KEEL_FILE_CHMOD,
    KEEL_FILE_CREATE,
    KEEL_FILE_LINK, /* the path is the new name; the other is the existing one, else see `inode` */
    KEEL_FILE_REMOVE,
    KEEL_FILE_RENAME, /* from the path to the other */
    KEEL_FILE_EXCHANGE,
    KEEL_FILE_FAILED, /* the deed that was given the records from `start` to `end` did not happen */
};

/* Paths are absolute, and their folders are free of symbolic links. */
struct keel_file_question {
    uint32_t deed;
    int32_t rank;
    uint64_t inode; /* see keel_inode_key */
    uint64_t start, end;
    bool exact;               /* WRITE: other ranks may use the rest of the file */
    bool mapped;              /* WRITE: by a mapping, so it will be asked again after each checkpoint */
    bool insist;              /* WRITE: do not answer `again` */
    char paths[2 * PATH_MAX]; /* the path, then the other, each with its NUL; the rest is not sent */
};

static inline bool keel_question_only_reads(const struct keel_file_question *question)
{
    return question->deed == KEEL_FILE_LOOK || question->deed == KEEL_FILE_LIST ||
           question->deed == KEEL_FILE_READ;
}

struct keel_file_answer {
    bool again;          /* things are no longer as the asker found them: look again */
    bool unfinished;     /* there is more to be copied: ask the same again */
    uint64_t free_from;  /* READ, WRITE: until the epoch ends, the bytes from here on need no question */
    uint64_t start, end; /* the records to withdraw if the deed fails */
};

#endif
