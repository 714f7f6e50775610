#include "log/forecast.h"

void keel_forecast_distance(struct keel_log *log, int channel)
{
    const struct keel_arena *arena = log->shelf.arena;
    struct keel_stream *to = &log->streams[channel];
    const _Atomic uint64_t *credit = &keel_arena_head(arena, log->rank, channel)->read;
    if (!arena->ops->comes_slowly)
        return;
    const bool slow = arena->ops->comes_slowly(arena->context, credit);
    const uint64_t read = atomic_load_explicit(credit, memory_order_relaxed);
    if (read == to->sampled_read)
        return;
    to->sampled_read = read;
    if (slow)
        to->distance += to->distance < KEEL_MOST_DISTANCE;
    else
        to->distance -= to->distance > 0;
}

/* The start of the large slot that is next in line, or nothing if the log has none ready. */
static struct keel_span next_slot(const struct keel_log *log, size_t bytes)
{
    const struct keel_pool *pool = &log->pools[KEEL_SLOT_LARGE];
    if (!keel_log_has_slot(log, KEEL_SLOT_LARGE))
        return (struct keel_span){0};
    const uint32_t slot = pool->free != KEEL_NO_SLOT ? pool->free : pool->fresh;
    const char *start = keel_arena_segment(log->shelf.arena, log->rank, slot);
    return (struct keel_span){start, start + keel_min(bytes, keel_slot_bytes(KEEL_SLOT_LARGE))};
}

void keel_forecast_writes(struct keel_log *log)
{
    const struct keel_stream *to = log->last_channel;
    const size_t bytes = log->recent_bytes;
    if (!bytes) /* the last guess stands */
        return;
    log->recent_bytes = 0;
    log->cold[0] = log->cold[1] = (struct keel_span){0};
    if (!to->at || keel_forecast_uncached(to, log->last_stride))
        return;
    const size_t room = (size_t)(to->end - to->at);
    log->cold[0] =
        (struct keel_span){to->at + KEEL_LINE_BYTES, to->at + keel_min(bytes + KEEL_LINE_BYTES, room)};
    if (bytes > room)
        log->cold[1] = next_slot(log, bytes);
}
