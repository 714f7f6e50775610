/* What an engine waits for, and whether anything is on its way: the facts behind a report of deadlock. */
#ifndef KEEL_ENGINE_CENSUS_H
#define KEEL_ENGINE_CENSUS_H

#include "engine/state.h"

/* The frames written less the frames taken, each weighted by a number that stands for its channel. Over all
 * ranks this adds up to zero if the two ends of every channel count alike, and otherwise once in 2^64 times.
 *
 * The ranks need not be counted at the same time. Suppose that each gives its balance at a moment when only a
 * frame can make it go on, and that the sum is zero. The first to go on after its moment would need a frame
 * that was written before its sender's moment, and all of those it had taken. So none ever goes on. */
uint64_t keel_engine_balance(const struct keel_engine *engine);

/* Whether only a frame can make it go on: it is live, and waits neither for room nor for a read over the
 * network. */
bool keel_engine_is_at_rest(const struct keel_engine *engine);

/* Whether it is a receive with no message, or a send with no receive. */
static inline bool keel_request_is_unmatched(const struct keel_request *request)
{
    return !request->done && request->state & (KEEL_REQUEST_POSTED | KEEL_REQUEST_UNANSWERED);
}

/* Visits all such requests. */
void keel_engine_each_unmatched(struct keel_engine *engine,
                                void (*visit)(const struct keel_request *request, void *argument),
                                void *argument);

#endif
