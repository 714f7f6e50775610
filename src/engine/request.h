/* Sends and receives in progress, and messages that wait for a receive. */
#ifndef KEEL_ENGINE_REQUEST_H
#define KEEL_ENGINE_REQUEST_H

#include <stdbool.h>
#include <stdint.h>

#include "base/list.h"
#include "datatype/data.h"

enum { KEEL_ANY = -1 }; /* in a receive's source or tag */

/* What a message is matched by. The engine gives the three numbers no other meaning. */
struct keel_envelope {
    uint64_t context; /* keeps groups, and kinds of traffic, apart */
    int32_t source;   /* the sender's number in its group; not negative */
    int32_t tag;      /* not negative */
};

struct keel_fan;
struct keel_request;

/* Runs inside keel_engine_progress. It may post, and may free or reuse the request, but not wait. */
typedef void keel_done_fn(struct keel_request *request);

/* The caller owns the memory, and leaves it in place from the post until `done`. A post sets every
 * field but `on_done`. */
struct keel_request {
    keel_done_fn *on_done; /* may be NULL; called only if the post returned KEEL_POST_STARTED */

    /* Results. Only `done` means anything while it is false. */
    bool done;
    bool cancelled;
    struct keel_envelope envelope; /* of the message */
    size_t message_bytes;          /* as sent: more than data.bytes if the receive was truncated */
    struct keel_data data;
    int peer; /* the other side's rank in the job */

    /* The engine's own. */
    uint8_t state;
    uint8_t next_frame;
    bool offered; /* a send whose bulk follows the answer */
    uint64_t ticket;
    size_t offset;
    struct keel_fan *fan; /* of a send, or NULL */
    struct keel_link link;
};

enum { KEEL_PATTERN_KINDS = 4 }; /* source and tag, each given or KEEL_ANY */

/* A waiting message can be filed by each kind of pattern, and by its ticket, for a sender that cancels it. */
enum { KEEL_FILED_BY_TICKET = KEEL_PATTERN_KINDS, KEEL_FILINGS };

/* A message that arrived before its receive. The engine owns it. */
struct keel_message {
    struct keel_envelope envelope;
    size_t bytes;
    int peer;

    /* The engine's own. */
    uint8_t kind;
    bool indexed, roomy;
    uint64_t ticket;
    size_t arrived;
    struct keel_link link; /* in order of arrival */
    struct keel_link filed[KEEL_FILINGS];
    char payload[];
};

#endif
