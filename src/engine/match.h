/* Matching: receives that wait for a message, and messages that wait for a receive.
 *
 * Each side is a plain queue of recent entries, which is all that most programs need, and a hash index of
 * older ones. A search that passes over many entries of the queue moves them to the index, so that the
 * cost of a match does not grow with the number that wait. */
#ifndef KEEL_ENGINE_MATCH_H
#define KEEL_ENGINE_MATCH_H

#include "base/bits.h"
#include "engine/request.h"

/* Buckets of entries in order of arrival. Everything indexed is older than everything recent. */
struct keel_index {
    struct keel_link *buckets;
    size_t bucket_count;
};

struct keel_matcher {
    struct keel_link recent_receives, recent_messages, older_messages;
    size_t indexed_receives, indexed_messages;
    /* Bits for the kinds of pattern that the indexed receives have, and that the older messages are filed by.
     * Few programs use more than one. */
    unsigned receive_kinds, message_kinds;
    uint64_t receive_order;
    struct keel_index receives;               /* by pattern */
    struct keel_index messages[KEEL_FILINGS]; /* by the pattern of that kind that would match */
};

void keel_matcher_init(struct keel_matcher *matcher);

/* Frees the waiting messages too. */
void keel_matcher_fini(struct keel_matcher *matcher);

/* The oldest that matches, left in place, or NULL. */
struct keel_request *keel_match_search_receives(struct keel_matcher *matcher, struct keel_envelope envelope);
struct keel_message *keel_match_search_messages(struct keel_matcher *matcher, struct keel_envelope pattern);

void keel_match_remove_message(struct keel_matcher *matcher, struct keel_message *message);

static inline bool keel_matches(struct keel_envelope pattern, struct keel_envelope envelope)
{
    return pattern.context == envelope.context &&
           (pattern.source == envelope.source || pattern.source == KEEL_ANY) &&
           (pattern.tag == envelope.tag || pattern.tag == KEEL_ANY);
}

/* While a receive waits, its `envelope` is its pattern, and its `ticket` is its place in the index's order,
 * or 0 if it is recent. */
static inline void keel_match_add_receive(struct keel_matcher *matcher, struct keel_request *receive)
{
    receive->ticket = 0;
    keel_list_append(&matcher->recent_receives, &receive->link);
}

static inline void keel_match_remove_receive(struct keel_matcher *matcher, struct keel_request *receive)
{
    keel_list_remove(&receive->link);
    if (KEEL_UNLIKELY(receive->ticket))
        matcher->indexed_receives--;
}

/* The usual case: NULL unless the oldest receive matches, and is a recent one. */
static inline struct keel_request *keel_match_oldest_receive(const struct keel_matcher *matcher,
                                                             struct keel_envelope envelope)
{
    if (KEEL_UNLIKELY(matcher->indexed_receives || keel_list_empty(&matcher->recent_receives)))
        return NULL;
    struct keel_request *oldest = KEEL_CONTAINER_OF(matcher->recent_receives.next, struct keel_request, link);
    return KEEL_LIKELY(keel_matches(oldest->envelope, envelope)) ? oldest : NULL;
}

static inline struct keel_request *keel_match_receive(struct keel_matcher *matcher,
                                                      struct keel_envelope envelope)
{
    struct keel_request *oldest = keel_match_oldest_receive(matcher, envelope);
    return oldest ? oldest : keel_match_search_receives(matcher, envelope);
}

static inline void keel_match_add_message(struct keel_matcher *matcher, struct keel_message *message)
{
    message->indexed = false;
    keel_list_append(&matcher->recent_messages, &message->link);
}

static inline bool keel_match_has_receives(const struct keel_matcher *matcher)
{
    return matcher->indexed_receives || !keel_list_empty(&matcher->recent_receives);
}

static inline bool keel_match_has_messages(const struct keel_matcher *matcher)
{
    return matcher->indexed_messages || !keel_list_empty(&matcher->recent_messages);
}

static inline struct keel_message *keel_match_message(struct keel_matcher *matcher,
                                                      struct keel_envelope pattern)
{
    return keel_match_has_messages(matcher) ? keel_match_search_messages(matcher, pattern) : NULL;
}

/* The waiting message that a sender's ticket stands for, or NULL. */
struct keel_message *keel_match_ticket(struct keel_matcher *matcher, int peer, uint64_t ticket);

#endif
