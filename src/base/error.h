/* Keel's one error type. The message is written where the cause is known, and gives the remedy. */
#ifndef KEEL_BASE_ERROR_H
#define KEEL_BASE_ERROR_H

enum keel_status {
    KEEL_OK = 0,
    KEEL_ERR_ARGUMENT,    /* the user or the caller asked for something that makes no sense */
    KEEL_ERR_NO_MEMORY,   /* memory or address space ran out */
    KEEL_ERR_NO_SPACE,    /* a disk or a stated limit is full */
    KEEL_ERR_SYSTEM,      /* a system call failed for another reason */
    KEEL_ERR_CORRUPT,     /* stored or received bytes are not what Keel wrote */
    KEEL_ERR_UNSUPPORTED, /* Keel, or this machine, cannot do it */
    KEEL_ERR_BUSY,        /* somebody else has it */
    KEEL_ERR_DIVERGED,    /* a replay took another turn than the run that it repeats */
};

enum { KEEL_ERROR_TEXT_BYTES = 512 };

struct keel_error {
    enum keel_status status;
    char text[KEEL_ERROR_TEXT_BYTES]; /* one line, with no prefix and no newline */
};

/* Fills `why`, unless it is NULL, and returns `status`. Allocates nothing and takes no lock. */
enum keel_status keel_fail(struct keel_error *why, enum keel_status status, const char *format, ...)
    __attribute__((format(printf, 3, 4), cold));

#endif
