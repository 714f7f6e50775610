/* What a relay (relay.c) and the coordinator (far.c) tell each other. Both are the same build of Keel. */
#ifndef KEEL_JOB_UNDO_MESSAGE_H
#define KEEL_JOB_UNDO_MESSAGE_H

#include <stddef.h>

#include "job/undo/sight.h"
#include "rank/files/protocol.h"

enum keel_undo_message_kind {
    /* From a relay. */
    KEEL_UNDO_QUESTION = 1, /* ticket, kernel, sight, question; probed, and then text: the probe's path */
    KEEL_UNDO_STANDING,     /* rank, alarms, stalled */
    KEEL_UNDO_BARRED,       /* rank, text: why the host's own files do not let it replay */
    KEEL_UNDO_EXPOSED,      /* checkpoint, text: why they would not let some rank replay */
    KEEL_UNDO_ANCHOR,       /* text: a file of the host's own that the coming checkpoint needs, if any */
    KEEL_UNDO_WARNING,      /* text */
    KEEL_UNDO_PRESSED,      /* it wants a checkpoint */

    /* From the coordinator. */
    KEEL_UNDO_SETUP,     /* checkpoint, limit_bytes, replay, text: the job's address */
    KEEL_UNDO_REPLY,     /* ticket, verdict; answer and route, if the file is shared */
    KEEL_UNDO_HEARD,     /* rank, alarms */
    KEEL_UNDO_COMMITTED, /* checkpoint */
    KEEL_UNDO_PUT_BACK,  /* text: a path that the coordinator has changed */
    KEEL_UNDO_RANK,      /* rank */
    KEEL_UNDO_CAUGHT_UP, /* rank */
    KEEL_UNDO_ALL,
};

enum keel_file_verdict {
    KEEL_FILE_SHARED,   /* the coordinator sees it too */
    KEEL_FILE_PRIVATE,  /* only that host does */
    KEEL_FILE_ASTRAY,   /* the coordinator does not see it, but further hosts may */
    KEEL_FILE_UNPROBED, /* ask again, with a probe */
};

/* How the coordinator has come to a shared file. */
enum keel_route {
    KEEL_ROUTE_SAME_CACHE,
    KEEL_ROUTE_OTHER_CACHE,
    KEEL_ROUTE_BY_PATH, /* likewise, and it has taken the inode that it found there for the one asked about */
};

struct keel_undo_message {
    uint32_t kind;
    int32_t rank;
    uint64_t ticket, kernel, checkpoint, limit_bytes;
    uint32_t verdict, alarms;
    uint8_t probed, replay;
    uint8_t stalled; /* it is waiting for a replay on its own host */
    uint8_t route;
    struct keel_file_answer answer;
    struct keel_sight sight;
    struct keel_file_question question; /* sent up to the end of its paths, which the text follows */
    char text[PATH_MAX];
};

/* Moves the text up, and returns how many bytes to send. */
size_t keel_undo_message_pack(struct keel_undo_message *message);

/* Fails unless the strings are whole and the rank is one of the job's. */
bool keel_undo_message_unpack(struct keel_undo_message *message, const void *bytes, size_t size, int ranks);

#endif
