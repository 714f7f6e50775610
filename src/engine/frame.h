/* Frames: the records of a channel. Everything that can complete a request is one. */
#ifndef KEEL_ENGINE_FRAME_H
#define KEEL_ENGINE_FRAME_H

#include "engine/request.h"
#include "log/record.h"

enum keel_frame_kind {
    /* A whole message: an envelope, then the payload. Up to 32 bytes fit the frame's first cache line. */
    KEEL_FRAME_WHOLE = 1,
    /* A struct keel_heading, then the payload's first piece. The other pieces follow at once. */
    KEEL_FRAME_EAGER,
    KEEL_FRAME_SYNCHRONOUS, /* the same, answered by MATCHED */
    /* A heading alone, answered by MATCHED. The pieces follow that, in the order of those answers. */
    KEEL_FRAME_OFFER,
    /* KEEL_PIECE_LEAD_BYTES of zeros, then payload. Only the three kinds below come between a message's
       pieces. */
    KEEL_FRAME_PIECE,

    /* The body of these is the ticket from a heading. */
    KEEL_FRAME_MATCHED,
    KEEL_FRAME_CANCEL, /* from the sender; answered by CANCELLED, unless MATCHED is the answer */
    KEEL_FRAME_CANCELLED,
};

struct keel_heading {
    struct keel_envelope envelope;
    uint64_t bytes;
    uint64_t ticket;
    uint64_t zeros[2];
};

enum {
    /* Pieces start on a cache line, and not on the one that the receiver is polling. */
    KEEL_PIECE_LEAD_BYTES = KEEL_LINE_BYTES - sizeof(struct keel_record),
    /* Small enough that the receiver's copy overlaps the sender's. */
    KEEL_PIECE_BYTES = 8 * 1024,
    /* Each piece costs its reader a cache miss before its copy can start, so a message that has many anyway
     * gets longer ones: this, or half of it. Four fill a large segment. */
    KEEL_LONG_PIECE_BYTES = 32640,
    KEEL_EAGER_BYTES = 64 * 1024,
    KEEL_LEAST_SHARED_BYTES = 16 * 1024, /* less is not worth a large segment of its own */
    KEEL_FRAME_MAX_BODY = KEEL_PIECE_LEAD_BYTES + KEEL_LONG_PIECE_BYTES,
};

/* Whether a channel can hold a record of this kind with a body of this size. */
static inline bool keel_frame_is_sound(unsigned kind, size_t body_bytes)
{
    if (kind == KEEL_RECORD_SEAL)
        return !body_bytes;
    if (kind >= KEEL_FRAME_MATCHED)
        return kind <= KEEL_FRAME_CANCELLED && body_bytes == sizeof(uint64_t);
    const size_t lead = kind == KEEL_FRAME_WHOLE ? sizeof(struct keel_envelope) : KEEL_PIECE_LEAD_BYTES;
    return body_bytes >= lead && body_bytes - lead <= (kind == KEEL_FRAME_OFFER ? 0 : KEEL_LONG_PIECE_BYTES);
}

_Static_assert(sizeof(struct keel_heading) == KEEL_PIECE_LEAD_BYTES, "a first piece is placed like the rest");
_Static_assert((int)KEEL_FRAME_MAX_BODY <= (int)KEEL_RECORD_MAX_BODY, "a frame is one record");

#endif
