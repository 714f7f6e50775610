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

/* Large slots are taken from the free ones, and then from those that were never used. */
static uint32_t slot_after(const struct keel_log *log, uint32_t slot)
{
    const struct keel_pool *pool = &log->pools[KEEL_SLOT_LARGE];
    if (slot >= pool->fresh)
        return slot + 1;
    const uint32_t next =
        atomic_load_explicit(&keel_arena_slot(log->shelf.arena, log->rank, slot)->next, memory_order_relaxed);
    return next != KEEL_NO_SLOT ? next : pool->fresh;
}

void keel_forecast_next_slot(struct keel_log *log)
{
    struct keel_cold *cold = &log->cold;
    if (cold->slot >= atomic_load_explicit(&log->ledger->backed[KEEL_SLOT_LARGE], memory_order_relaxed)) {
        cold->more_bytes = 0;
        return;
    }
    const size_t bytes = keel_min(cold->more_bytes, KEEL_LARGE_SLOT_BYTES);
    cold->at = keel_arena_segment(log->shelf.arena, log->rank, cold->slot);
    cold->end = cold->at + bytes;
    cold->more_bytes -= bytes;
    cold->slot = slot_after(log, cold->slot);
}

void keel_forecast_writes(struct keel_log *log)
{
    const struct keel_stream *to = log->last_channel;
    const struct keel_pool *pool = &log->pools[KEEL_SLOT_LARGE];
    const size_t bytes = log->recent_bytes;
    if (!bytes) /* the last guess stands */
        return;
    log->recent_bytes = 0;
    log->cold = (struct keel_cold){0};
    if (!to->at || keel_forecast_uncached(to, log->last_stride))
        return;
    /* Without logging the slots are in the shared cache already, and many would only crowd the core's own. */
    const size_t most_bytes = (keel_log_logging(log) ? 4 : 1) * KEEL_LARGE_SLOT_BYTES;
    const size_t room = (size_t)(to->end - to->at);
    log->cold.at = to->at + KEEL_LINE_BYTES;
    log->cold.end = to->at + keel_min(bytes + KEEL_LINE_BYTES, room);
    log->cold.more_bytes = bytes > room ? keel_min(bytes, most_bytes) : 0;
    log->cold.slot = pool->free != KEEL_NO_SLOT ? pool->free : pool->fresh;
}
