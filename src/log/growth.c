#include "log/growth.h"

#include "log/slots.h"

enum { LEAST_LARGE_SLOTS = KEEL_JOURNAL_STREAMS + 2 };

#define MOST_FORESEEN_BYTES (128 * KEEL_MIB) /* in one stall */

static uint64_t large_bytes(const struct keel_ledger *ledger)
{
    return atomic_load_explicit(&ledger->backed[KEEL_SLOT_LARGE], memory_order_relaxed) *
           KEEL_LARGE_SLOT_BYTES;
}

static uint64_t goal_bytes(const struct keel_ledger *ledger)
{
    return atomic_load_explicit(&ledger->goal_bytes, memory_order_relaxed);
}

static void set_goal(struct keel_log *log, uint64_t bytes)
{
    atomic_store_explicit(&log->ledger->goal_bytes, bytes, memory_order_relaxed);
}

/* The memory that the log needs to reach its alarm, if that is near; else 0. */
static uint64_t foreseen_bytes(const struct keel_log *log)
{
    const uint64_t alarm_bytes = atomic_load_explicit(&log->ledger->alarm_bytes, memory_order_relaxed);
    const uint64_t had = large_bytes(log->ledger);
    if (alarm_bytes <= had || alarm_bytes > 2 * had + had / 4)
        return 0;
    return keel_min(alarm_bytes + KEEL_LOG_STOPPING_BYTES - KEEL_HUGE_PAGE_BYTES / 2,
                    had + MOST_FORESEEN_BYTES);
}

void keel_growth_resume(struct keel_log *log)
{
    if (KEEL_LIKELY(!goal_bytes(log->ledger)))
        return;
    while (keel_log_logging(log) && large_bytes(log->ledger) < goal_bytes(log->ledger)) {
        if (atomic_load_explicit(&log->bell->attention, memory_order_relaxed))
            return;
        if (!keel_arena_grow(log->shelf.arena, log->rank, KEEL_SLOT_LARGE))
            break;
    }
    set_goal(log, 0);
}

bool keel_growth_now(struct keel_log *log, enum keel_slot_size size)
{
    struct keel_pool *pool = &log->pools[size];
    const uint32_t backed = atomic_load_explicit(&log->ledger->backed[size], memory_order_relaxed);
    if (size == KEEL_SLOT_LARGE && !goal_bytes(log->ledger) && backed < pool->limit)
        set_goal(log, foreseen_bytes(log));
    if (backed < pool->limit && keel_arena_grow(log->shelf.arena, log->rank, size)) {
        keel_growth_resume(log);
        return true;
    }
    if (size == KEEL_SLOT_LARGE)
        set_goal(log, 0);
    pool->limit = backed;
    log->out_of_memory |= size == KEEL_SLOT_LARGE && backed < LEAST_LARGE_SLOTS;
    return false;
}

/* The goal of the rank that was written to last, if this log has been filling about as fast as that one's. */
static uint64_t neighbours_goal_bytes(const struct keel_log *log)
{
    const int reader = log->last_channel ? (int)(log->last_channel - log->streams) : log->rank;
    if (!keel_log_is_read_by_neighbour(log, reader))
        return 0;
    const uint64_t goal = goal_bytes(keel_arena_ledger(log->shelf.arena, reader));
    return log->held_bytes >= goal / 4 ? keel_min(goal, large_bytes(log->ledger) + MOST_FORESEEN_BYTES) : 0;
}

void keel_log_prepare(struct keel_log *log)
{
    const struct keel_pool *pool = &log->pools[KEEL_SLOT_LARGE];
    const uint32_t backed = atomic_load_explicit(&log->ledger->backed[KEEL_SLOT_LARGE], memory_order_relaxed);
    if (!keel_log_logging(log) || !backed || backed == pool->limit)
        return;
    const uint64_t goal = keel_max(goal_bytes(log->ledger), neighbours_goal_bytes(log));
    if (goal > large_bytes(log->ledger)) {
        set_goal(log, goal);
        keel_growth_now(log, KEEL_SLOT_LARGE);
        return;
    }
    const size_t spare_bytes = (backed - pool->fresh) * KEEL_LARGE_SLOT_BYTES;
    if (pool->free != KEEL_NO_SLOT ||
        spare_bytes > (foreseen_bytes(log) ? 4 * KEEL_HUGE_PAGE_BYTES : KEEL_HUGE_PAGE_BYTES / 2))
        return;
    keel_slots_reclaim_all(log);
    if (pool->free == KEEL_NO_SLOT)
        keel_growth_now(log, KEEL_SLOT_LARGE);
}
