/* The conversation between a rank and its agent, on a SOCK_SEQPACKET Unix socket. Both ends are the same
 * build of Keel, so a message is a plain structure. The agent sends only answers; when it wants
 * something, it raises the rank's attention on the board (log/board.h). */
#ifndef KEEL_RANK_LINK_H
#define KEEL_RANK_LINK_H

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "log/board.h"

/* The agent sets these for each process that it starts. */
#define KEEL_ENV_AGENT "KEEL_AGENT" /* its socket's name in the abstract namespace, without the NUL */
#define KEEL_ENV_RANK "KEEL_RANK"
#define KEEL_ENV_INCARNATION "KEEL_INCARNATION"
#define KEEL_ENV_IMAGE "KEEL_IMAGE" /* only for a restore: the path of the image to become */

#define KEEL_ENV_DEADLOCK "KEEL_DEADLOCK" /* the setting's, which a rank with no agent reads itself */
enum { KEEL_DEADLOCK_STATUS = 70 };       /* EX_SOFTWARE */

/* A rank that has not answered KEEL_ATTENTION_STOP gets a signal (keel_image_request), again every few
 * milliseconds until it has. The C library lets no program block or take it. */

enum keel_link_kind {
    /* From the rank. */
    KEEL_LINK_HELLO = 1, /* first on a connection, from keel_rank_join or a restore; answer: WELCOME */
    KEEL_LINK_CAUGHT_UP, /* once for each WELCOME: nothing is left to replay, and the log is writable */
    KEEL_LINK_DIVERGED,  /* text: how. The rank waits to be killed */
    KEEL_LINK_LOG_ALARM, /* see keel_keeper_arm */
    KEEL_LINK_UNCOVERED, /* text: why. Sent before the deed, so read all messages before judging a death */
    KEEL_LINK_STOPPED,   /* all threads are still; text, if any: why the cover cannot come back after this
                            checkpoint. Answer: SAVE or GO_ON */
    KEEL_LINK_SAVED,     /* status; bytes, or text on failure. Answer: GO_ON */
    KEEL_LINK_WARNING,   /* text: something that no image can hold. May repeat */
    KEEL_LINK_MAY_EXIT,  /* status: 1 or 0, see keel_rank_may_exit */
    KEEL_LINK_PARKED, /* status: the program's exit status; text, if any: collective/tally.h. The rank still
                         stops for checkpoints, and exits on KEEL_ATTENTION_EXIT. One restored from a parked
                         image says this again */
    KEEL_LINK_ABORT,  /* status, text: end the job. The rank waits to be killed */
    KEEL_LINK_UNRESTORABLE, /* in place of HELLO; text: why this process cannot become the image */
    KEEL_LINK_ADDRESS, /* in a job on several hosts, some time after CAUGHT_UP: a struct keel_link_address,
                          for keel_keeper_publish on the other hosts; text: the transport's name */
    KEEL_LINK_STALLED, /* only a frame can make the rank go on; bytes: keel_engine_balance. Text: a line for
                          each need, with tabs between its kind (rank/stall.h), the call, the context, the
                          peers (first, last and stride of each run) and a detail for the user */

    /* From the agent. */
    KEEL_LINK_WELCOME, /* descriptors: enum keel_welcome_fd */
    KEEL_LINK_SAVE,    /* one descriptor: the file to write the image to, from offset 0 */
    KEEL_LINK_GO_ON,   /* committed or abandoned; KEEL_ATTENTION_STOP has been lowered */
    KEEL_LINK_REFUSED, /* in place of WELCOME; text: why */
    KEEL_LINK_EXIT, /* status. In place of GO_ON, and much later: the rank has gone on in another process, and
                       this one has only stood in for it before its wrapper */
};

/* Each rank reserves from a stretch of the commons of its own, in the order of the ranks. */
#define KEEL_COMMONS_STRETCH_BYTES ((uint64_t)1 << 42)

enum keel_welcome_fd {
    KEEL_FD_ARENA,   /* the host's logs: transport/shm.h */
    KEEL_FD_COMMONS, /* a memfd, empty at first, that ranks grow and use sparsely for keel_shared_reserve.
                        The agent saves its data extents and size with each checkpoint */
    KEEL_FD_SPILL,   /* the host's spill file, for reading; absent if there is none */
    KEEL_LINK_MAX_FDS,
};

struct keel_link_message {
    uint32_t kind;
    int32_t rank, incarnation; /* HELLO, UNRESTORABLE */
    int32_t status;
    uint64_t bytes;
    int32_t aggregators;              /* WELCOME: how many of the arena's ranks, the last, are those */
    uint32_t ranks_per_core;          /* WELCOME: on this host, rounded up */
    bool protect;                     /* WELCOME: the job takes checkpoints */
    bool bind;                        /* WELCOME: Keel may choose the cores of the ranks */
    bool stop_now;                    /* WELCOME: stop for the first checkpoint straight after CAUGHT_UP */
    bool networked;                   /* WELCOME: some rank is on another host */
    bool alone;                       /* WELCOME: from keel replay, and the last message; see alone.c */
    char interface[16];               /* WELCOME: as in struct keel_transport_options, or empty */
    char text[KEEL_ERROR_TEXT_BYTES]; /* HELLO: KEEL_VERSION. WELCOME: the transport's name, or empty for any
                                       */
};

struct keel_link_address {
    struct keel_link_message message; /* `bytes` is the address's size */
    char address[KEEL_ADDRESS_MAX_BYTES];
};

#endif
