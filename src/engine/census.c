#include "engine/census.h"

static uint64_t weight_of(int from, int to)
{
    return keel_scramble(((uint64_t)from + 1) << 32 | (uint64_t)to) | 1;
}

uint64_t keel_engine_balance(const struct keel_engine *engine)
{
    const int rank = engine->log.rank;
    uint64_t balance = 0;
    for (int other = 0; other < engine->log.shelf.arena->ranks; other++)
        balance += weight_of(rank, other) * engine->peers[other].frames_written -
                   weight_of(other, rank) * engine->peers[other].frames_taken;
    return balance;
}

bool keel_engine_is_at_rest(const struct keel_engine *engine)
{
    return !engine->unsettled && keel_list_empty(&engine->stalled) && keel_list_empty(&engine->finished) &&
           !(engine->wire.online && engine->wire.transport->borrowing);
}

void keel_engine_each_unmatched(struct keel_engine *engine,
                                void (*visit)(const struct keel_request *request, void *argument),
                                void *argument)
{
    struct keel_matcher *matcher = &engine->matcher;
    for (size_t i = 0; i < matcher->receives.bucket_count; i++)
        KEEL_LIST_EACH(link, &matcher->receives.buckets[i])
            visit(KEEL_CONTAINER_OF(link, struct keel_request, link), argument);
    KEEL_LIST_EACH(link, &matcher->recent_receives)
        visit(KEEL_CONTAINER_OF(link, struct keel_request, link), argument);
    for (uint32_t i = 0; i < engine->tickets.count; i++)
        if (engine->tickets.slots[i].send)
            visit(engine->tickets.slots[i].send, argument);
}
