#include "engine/match.h"

#include <assert.h>
#include <stdlib.h>

enum { ANY_SOURCE = 1, ANY_TAG = 2, PASSES_BEFORE_INDEXING = 8, FIRST_BUCKETS = 64, TAGS_IN_A_ROW = 64 };

/* The pattern that an entry of an index is filed under. */
typedef struct keel_envelope key_fn(struct keel_link *link, int kind);

static int kind_of(struct keel_envelope pattern)
{
    return (pattern.source == KEEL_ANY ? ANY_SOURCE : 0) | (pattern.tag == KEEL_ANY ? ANY_TAG : 0);
}

static struct keel_envelope widen(struct keel_envelope envelope, int kind)
{
    envelope.source = kind & ANY_SOURCE ? KEEL_ANY : envelope.source;
    envelope.tag = kind & ANY_TAG ? KEEL_ANY : envelope.tag;
    return envelope;
}

static struct keel_request *receive_at(struct keel_link *link)
{
    return KEEL_CONTAINER_OF(link, struct keel_request, link);
}

static struct keel_message *message_at(struct keel_link *link)
{
    return KEEL_CONTAINER_OF(link, struct keel_message, link);
}

static struct keel_message *message_filed_at(struct keel_link *link, int kind)
{
    return KEEL_CONTAINER_OF(link - kind, struct keel_message, filed);
}

static struct keel_envelope receive_key(struct keel_link *link, int kind)
{
    (void)kind;
    return receive_at(link)->envelope;
}

static struct keel_envelope ticket_key(int peer, uint64_t ticket)
{
    return (struct keel_envelope){.context = ticket, .source = peer};
}

static struct keel_envelope message_key(struct keel_link *link, int kind)
{
    const struct keel_message *message = message_filed_at(link, kind);
    return kind == KEEL_FILED_BY_TICKET ? ticket_key(message->peer, message->ticket)
                                        : widen(message->envelope, kind);
}

/* Tags that follow each other have buckets that do, so that a long queue is gone through a cache line at a
 * time by a program that counts its tags up or down. */
static struct keel_link *bucket_of(const struct keel_index *index, struct keel_envelope key)
{
    const uint64_t pair = (uint64_t)(uint32_t)key.source << 32 | (uint32_t)key.tag / TAGS_IN_A_ROW;
    const uint64_t row = keel_scramble(keel_scramble(key.context) ^ pair);
    return &index->buckets[(row + (uint32_t)key.tag % TAGS_IN_A_ROW) & (index->bucket_count - 1)];
}

/* Makes room for one more than `entries`. Without memory a full index only gets slower, so this fails
 * only if there is no index yet. */
static bool make_room(struct keel_index *index, size_t entries, key_fn *key, int kind)
{
    if (entries < index->bucket_count)
        return true;
    struct keel_index wider = {.bucket_count = FIRST_BUCKETS};
    while (wider.bucket_count <= entries)
        wider.bucket_count *= 4;
    wider.buckets = calloc(wider.bucket_count, sizeof *wider.buckets);
    if (!wider.buckets)
        return index->bucket_count > 0;
    for (size_t i = 0; i < wider.bucket_count; i++)
        keel_list_init(&wider.buckets[i]);
    for (size_t i = 0; i < index->bucket_count; i++)
        KEEL_LIST_EACH(link, &index->buckets[i]) {
            struct keel_link *bucket = bucket_of(&wider, key(link, kind));
            assert(bucket->previous);
            keel_list_append(bucket, link);
        }
    free(index->buckets);
    *index = wider;
    return true;
}

static struct keel_link *look_up(const struct keel_index *index, struct keel_envelope wanted, key_fn *key,
                                 int kind)
{
    KEEL_LIST_EACH(link, bucket_of(index, wanted)) {
        const struct keel_envelope found = key(link, kind);
        if (found.context == wanted.context && found.source == wanted.source && found.tag == wanted.tag)
            return link;
    }
    return NULL;
}

/* Indexes the recent receives before `end`. */
static void index_receives(struct keel_matcher *matcher, const struct keel_link *end)
{
    if (!matcher->indexed_receives)
        matcher->receive_kinds = 0;
    while (matcher->recent_receives.next != end &&
           make_room(&matcher->receives, matcher->indexed_receives, receive_key, 0)) {
        struct keel_request *receive = receive_at(matcher->recent_receives.next);
        keel_list_remove(&receive->link);
        keel_list_append(bucket_of(&matcher->receives, receive->envelope), &receive->link);
        receive->ticket = ++matcher->receive_order;
        matcher->receive_kinds |= 1U << kind_of(receive->envelope);
        matcher->indexed_receives++;
    }
}

struct keel_request *keel_match_search_receives(struct keel_matcher *matcher, struct keel_envelope envelope)
{
    struct keel_request *oldest = NULL;
    for (int kind = 0; kind < KEEL_PATTERN_KINDS && matcher->indexed_receives; kind++) {
        if (!(matcher->receive_kinds >> kind & 1))
            continue;
        struct keel_link *link = look_up(&matcher->receives, widen(envelope, kind), receive_key, 0);
        if (link && (!oldest || receive_at(link)->ticket < oldest->ticket))
            oldest = receive_at(link);
    }
    if (oldest)
        return oldest;

    struct keel_link *const end = &matcher->recent_receives, *link = end->next;
    size_t passed = 0;
    for (; link != end && !keel_matches(receive_at(link)->envelope, envelope); link = link->next)
        passed++;
    if (passed > PASSES_BEFORE_INDEXING)
        index_receives(matcher, link);
    return link == end ? NULL : receive_at(link);
}

static bool files_by(const struct keel_matcher *matcher, int kind)
{
    return matcher->message_kinds >> kind & 1;
}

static void file_message(struct keel_matcher *matcher, struct keel_message *message, int kind)
{
    keel_list_append(bucket_of(&matcher->messages[kind], message_key(&message->filed[kind], kind)),
                     &message->filed[kind]);
}

/* Returns false if there is no memory for that. */
static bool start_filing_by(struct keel_matcher *matcher, int kind)
{
    if (files_by(matcher, kind))
        return true;
    if (!make_room(&matcher->messages[kind], matcher->indexed_messages, message_key, kind))
        return false;
    matcher->message_kinds |= 1U << kind;
    KEEL_LIST_EACH(link, &matcher->older_messages)
        file_message(matcher, message_at(link), kind);
    return true;
}

/* Indexes the recent messages before `end`. */
static void index_messages(struct keel_matcher *matcher, const struct keel_link *end)
{
    while (matcher->recent_messages.next != end) {
        struct keel_message *message = message_at(matcher->recent_messages.next);
        for (int kind = 0; kind < KEEL_FILINGS; kind++)
            if (files_by(matcher, kind)) {
                make_room(&matcher->messages[kind], matcher->indexed_messages, message_key, kind);
                file_message(matcher, message, kind);
            }
        keel_list_remove(&message->link);
        keel_list_append(&matcher->older_messages, &message->link);
        message->indexed = true;
        matcher->indexed_messages++;
    }
}

/* The first that matches, or the list's end. */
static struct keel_link *scan_messages(struct keel_link *list, struct keel_envelope pattern, size_t *passed)
{
    struct keel_link *link = list->next;
    for (; link != list && !keel_matches(pattern, message_at(link)->envelope); link = link->next)
        ++*passed;
    return link;
}

static struct keel_message *search_older_messages(struct keel_matcher *matcher, struct keel_envelope pattern)
{
    const int kind = kind_of(pattern);
    if (start_filing_by(matcher, kind)) {
        struct keel_link *link = look_up(&matcher->messages[kind], pattern, message_key, kind);
        return link ? message_filed_at(link, kind) : NULL;
    }
    size_t passed = 0;
    struct keel_link *link = scan_messages(&matcher->older_messages, pattern, &passed);
    return link == &matcher->older_messages ? NULL : message_at(link);
}

struct keel_message *keel_match_search_messages(struct keel_matcher *matcher, struct keel_envelope pattern)
{
    struct keel_message *older = matcher->indexed_messages ? search_older_messages(matcher, pattern) : NULL;
    if (older)
        return older;
    size_t passed = 0;
    struct keel_link *link = scan_messages(&matcher->recent_messages, pattern, &passed);
    if (passed > PASSES_BEFORE_INDEXING)
        index_messages(matcher, link);
    return link == &matcher->recent_messages ? NULL : message_at(link);
}

void keel_match_remove_message(struct keel_matcher *matcher, struct keel_message *message)
{
    keel_list_remove(&message->link);
    if (!message->indexed)
        return;
    for (int kind = 0; kind < KEEL_FILINGS; kind++)
        if (files_by(matcher, kind))
            keel_list_remove(&message->filed[kind]);
    if (!--matcher->indexed_messages)
        matcher->message_kinds = 0;
}

struct keel_message *keel_match_ticket(struct keel_matcher *matcher, int peer, uint64_t ticket)
{
    const int kind = KEEL_FILED_BY_TICKET;
    index_messages(matcher, &matcher->recent_messages);
    if (matcher->indexed_messages && start_filing_by(matcher, kind)) {
        struct keel_link *link =
            look_up(&matcher->messages[kind], ticket_key(peer, ticket), message_key, kind);
        return link ? message_filed_at(link, kind) : NULL;
    }
    KEEL_LIST_EACH(link, &matcher->older_messages)
        if (message_at(link)->peer == peer && message_at(link)->ticket == ticket)
            return message_at(link);
    return NULL;
}

void keel_matcher_init(struct keel_matcher *matcher)
{
    *matcher = (struct keel_matcher){0};
    keel_list_init(&matcher->recent_receives);
    keel_list_init(&matcher->recent_messages);
    keel_list_init(&matcher->older_messages);
}

void keel_matcher_fini(struct keel_matcher *matcher)
{
    KEEL_LIST_EACH(link, &matcher->older_messages)
        free(message_at(link));
    KEEL_LIST_EACH(link, &matcher->recent_messages)
        free(message_at(link));
    for (int kind = 0; kind < KEEL_FILINGS; kind++)
        free(matcher->messages[kind].buckets);
    free(matcher->receives.buckets);
}
