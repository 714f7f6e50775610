/* Fans: long sends of the same bytes to several ranks of this host, which are logged once.
 *
 * The bulk of a long message is written in *batches* that each fit a large segment. The first send of a fan
 * to come to a batch writes it as an original, and the others get aliases (log/alias.h). None waits for
 * another. A send joins only while nothing has been read from the buffer, so each message has bytes that its
 * buffer held between its post and its completion, whatever the caller does with it. While the buffer stays
 * the same, fans change where frames are kept, and never which there are or at which tick, so a replay
 * ignores them. */
#ifndef KEEL_ENGINE_FAN_H
#define KEEL_ENGINE_FAN_H

#include "engine/request.h"
#include "log/log.h"

struct keel_fan {
    struct keel_link link;
    size_t sends; /* that are not complete */
    bool begun;
    size_t batches;
    struct keel_original originals[];
};

/* Puts a new send into the fan of an `earlier` one that is still unanswered, if they have the same data.
 * Without memory, or with `earlier` NULL, it does nothing. */
void keel_fan_join(struct keel_link *fans, struct keel_request *earlier, struct keel_request *send,
                   size_t batches);

/* For a send in a fan that has completed. */
void keel_fan_leave(struct keel_request *send);

/* In a restored process. */
void keel_fans_forget(struct keel_link *fans);

void keel_fans_free(struct keel_link *fans);

#endif
