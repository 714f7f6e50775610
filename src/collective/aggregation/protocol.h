/* What members and aggregators say to each other.
 *
 * A group's tree is made of *stations*, each on some aggregator. A station's children are members, or else
 * other stations. Joins and operations travel alike: each child sends one header up, the station sends one on
 * when it has them all, and the top one's verdict comes back down. A refusal by any station becomes that
 * verdict, so all members get the same. Short operands follow their headers. Long ones flow through
 * pipelines, once the verdict is known. */
#ifndef KEEL_COLLECTIVE_AGGREGATION_PROTOCOL_H
#define KEEL_COLLECTIVE_AGGREGATION_PROTOCOL_H

#include "collective/aggregation/aggregation.h"
#include "engine/frame.h"

enum keel_saying {
    /* Up. The envelope's source is the sender's index among the station's children. */
    KEEL_SAYS_JOIN,    /* a struct keel_enrolment follows; `station` is the sender's, if it is one */
    KEEL_SAYS_OPERATE, /* the envelope's tag is the operation's */
    KEEL_SAYS_LEAVE,
    /* Down. */
    KEEL_SAYS_JOINED, /* the sender's station follows, as a uint32_t */
    KEEL_SAYS_RESULT,
};

/* Of a member, or of any below a station. */
enum keel_role { KEEL_ROLE_GIVES = 1, KEEL_ROLE_WANTS = 2 };

struct keel_aggregation_header {
    uint8_t says;    /* enum keel_saying */
    uint8_t verdict; /* enum keel_verdict; on the way up, so far */
    uint8_t roles;   /* enum keel_role */
    uint8_t kind;    /* enum keel_collective_kind */
    uint8_t operation, element;
    uint16_t arithmetic; /* the members' keel_arithmetic, for floating-point operands */
    uint32_t station;    /* the receiver's */
    uint32_t zero;
    uint64_t bytes; /* of an operand */
};

enum { KEEL_TOP_BRANCH = -1 };

/* Says which station the sender joins, and what that is. */
struct keel_enrolment {
    uint64_t context;
    int32_t lowest; /* of the ranks that lead the group's sides: with `context`, the group's name */
    int32_t branch; /* the station's index among the top one's children, or KEEL_TOP_BRANCH */
    int32_t children;
    int32_t split; /* where a two-sided group's second side begins among the children; else 0 */
    int32_t branches, top_rank;
};

enum {
    /* A header and a short operand are one frame, so no sender can hold up an aggregator's inbox. */
    KEEL_SHORT_OPERAND_BYTES = KEEL_PIECE_BYTES - sizeof(struct keel_aggregation_header),
    KEEL_PIPELINE_LANES = 8,
};

struct keel_aggregation_message {
    struct keel_aggregation_header header;
    union {
        struct keel_enrolment enrolment;
        uint32_t station;
        char operand[KEEL_SHORT_OPERAND_BYTES];
    };
};

/* All headers for an aggregator go to its inbox. Each of its stations has a further context for pipelines.
 * A member gets everything in its team's context, from sources that no member has. */
enum { KEEL_INBOX_CONTEXT };

enum {
    KEEL_SOURCE_PIPELINE = 1 << 30, /* down, and one more for each further lane */
    KEEL_SOURCE_JOINED = KEEL_SOURCE_PIPELINE + KEEL_PIPELINE_LANES,
    KEEL_SOURCE_RESULT,
};

static inline uint64_t keel_station_context(uint32_t station)
{
    return KEEL_INBOX_CONTEXT + 1 + (uint64_t)station;
}

static inline bool keel_is_streamed(uint64_t bytes)
{
    return bytes > KEEL_SHORT_OPERAND_BYTES;
}

/* Sends a header and the `body_bytes` after it, which the caller may then reuse. */
void keel_aggregation_post(struct keel_engine *engine, int rank, struct keel_envelope envelope,
                           const struct keel_aggregation_header *header, size_t body_bytes);

/* Stops the engine for good, for want of memory that the protocol cannot do without. */
void keel_aggregation_starve(struct keel_engine *engine);

/* As calloc, for such memory. */
void *keel_aggregation_need(struct keel_engine *engine, size_t bytes);

/* Combines `operands`, which lie `stride` apart, into the first, bracketed as collective/tree.h says, and as
 * the members' own processors would. */
void keel_aggregation_fold(const struct keel_aggregation_header *header, char *first, size_t stride,
                           int operands, size_t bytes);

#endif
