/* Letters: the short messages by which ranks run the protocol. They hold no address, and no padding, since a
 * replay must repeat them to the bit. The exception, a loan's hint, is journalled. */
#ifndef KEEL_ENGINE_DIRECT_LETTER_H
#define KEEL_ENGINE_DIRECT_LETTER_H

#include "engine/direct/direct.h"
#include "engine/frame.h"
#include "transport/loan.h"

/* A letter's tag. Each has the structure of its name, unless it says otherwise. */
enum keel_letter_kind {
    KEEL_LETTER_MESSAGE,
    KEEL_LETTER_PUT,
    KEEL_LETTER_DONE,       /* a keel_answer to either of those */
    KEEL_LETTER_NO_HANDLER, /* a keel_answer to a message that asked for none; `ticket` is the handler */
    KEEL_LETTER_PULL,       /* answered by data, a loan, both, or... */
    KEEL_LETTER_REFUSAL,    /* ... a keel_answer with an error */
    KEEL_LETTER_LOAN,
    KEEL_LETTER_RETURN, /* a keel_answer to a loan; KEEL_AGAIN asks for the data in frames */
    KEEL_LETTER_LANDED, /* a keel_answer to the rank itself: an RDMA read has ended, or with KEEL_AGAIN failed
                         */
    KEEL_LETTER_SHORT,  /* plus the handler's number: a payload and nothing else */
};

enum {
    KEEL_LETTER_MOST_BYTES = KEEL_PIECE_BYTES, /* one frame */
    KEEL_SHORT_ROUTE_BYTES = 1024,
};

struct keel_answer {
    uint32_t ticket;
    int32_t result;
};

/* The sizes of the buffers follow, then the payload and the route if they are short. One that is not follows
 * the letter as a tail: a message of its own. */
struct keel_letter_message {
    uint32_t ticket; /* 0 if no answer is wanted */
    int32_t source;
    uint16_t handler, buffer_count;
    uint32_t route_count;
    uint64_t payload_bytes;
};

/* A range of a registered buffer; or, with `key` 0, of a part of the operation whose ticket is `slot`. */
struct keel_extent {
    uint32_t slot, part;
    uint64_t key, offset, bytes;
};

struct keel_letter_put {
    struct keel_extent to;
    uint32_t ticket;
    uint32_t enclosed; /* the bytes follow; otherwise the receiver pulls them */
};

enum keel_want {
    KEEL_WANT_FRAMES,
    KEEL_WANT_LOAN,
    KEEL_WANT_BOTH, /* the frames are for a replay */
};

struct keel_letter_pull {
    struct keel_extent from;
    uint32_t ticket; /* the tag of the data */
    uint32_t want;
};

enum keel_hint_kind {
    KEEL_HINT_NONE,     /* the frames follow unasked */
    KEEL_HINT_WITHHELD, /* the same, because the buffer is not to be registered */
    KEEL_HINT_NEAR,
    KEEL_HINT_FAR,
};

/* Where the bytes lie. It is true for one incarnation of the source at most, and its reader finds out. */
struct keel_hint {
    uint64_t kind, address;
    union {
        struct keel_loan_key key;
        struct keel_signature signature;
    };
};

/* It ends with the part of the hint that is in use. */
struct keel_letter_loan {
    uint32_t ticket, pull;
    uint64_t sum; /* of the bytes, with KEEL_WANT_BOTH */
    struct keel_hint hint;
};

static inline size_t keel_loan_bytes(const struct keel_letter_loan *loan)
{
    return offsetof(struct keel_letter_loan, hint.key) +
           (loan->hint.kind == KEEL_HINT_FAR ? sizeof loan->hint.key : sizeof loan->hint.signature);
}

_Static_assert(sizeof(struct keel_letter_message) + KEEL_MAX_BUFFERS * sizeof(uint64_t) + KEEL_SHORT_PAYLOAD +
                       KEEL_SHORT_ROUTE_BYTES <=
                   KEEL_LETTER_MOST_BYTES,
               "the longest letter is one frame");

#endif
