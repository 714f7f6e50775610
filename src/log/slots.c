#include "log/slots.h"

#include "log/growth.h"

static enum keel_slot_size size_of(const struct keel_log *log, uint32_t slot)
{
    return keel_arena_slot_size(log->shelf.arena, slot);
}

/* Returns the new number. Only the keeper's estimate reads it elsewhere. */
static uint32_t change_holders(struct keel_log *log, int stream, uint32_t slot, int change)
{
    _Atomic uint32_t *shown = &keel_log_slot(log, slot)->holders;
    const uint32_t had = atomic_load_explicit(shown, memory_order_relaxed), holders = had + (uint32_t)change;
    atomic_store_explicit(shown, holders, memory_order_relaxed);
    if (had && holders)
        return holders;
    log->held_bytes += (uint64_t)change * keel_slot_bytes(size_of(log, slot));
    if (size_of(log, slot) == KEEL_SLOT_LARGE && keel_log_is_channel(log, stream))
        log->channel_large_slots += (uint32_t)change;
    return holders;
}

static uint32_t memory_of(const struct keel_log *log, uint32_t slot)
{
    return size_of(log, slot) == KEEL_SLOT_ALIAS ? keel_log_slot(log, slot)->original : slot;
}

void keel_slots_hold(struct keel_log *log, int stream, uint32_t slot)
{
    change_holders(log, stream, memory_of(log, slot), +1);
    if (size_of(log, slot) != KEEL_SLOT_ALIAS)
        return;
    log->streams[stream].unread_aliases++;
    log->unread_aliases++;
}

static void free_slot(struct keel_log *log, uint32_t slot)
{
    struct keel_pool *pool = &log->pools[size_of(log, slot)];
    atomic_store_explicit(&keel_log_slot(log, slot)->identity, 0, memory_order_relaxed);
    atomic_store_explicit(&keel_log_slot(log, slot)->next, pool->free, memory_order_relaxed);
    pool->free = slot;
}

static void retire_slot(struct keel_log *log, int stream, uint32_t slot)
{
    if (keel_log_logging(log) || size_of(log, slot) != KEEL_SLOT_LARGE ||
        !keel_log_is_read_by_neighbour(log, stream)) {
        free_slot(log, slot);
        return;
    }
    atomic_store_explicit(&keel_log_slot(log, slot)->identity, 0, memory_order_relaxed);
    if (log->cooling.count == KEEL_COOLING_SLOTS)
        free_slot(log, keel_cooling_take_oldest(&log->cooling));
    keel_cooling_add(&log->cooling, slot);
}

/* An original keeps its identity for as long as it has aliases, so that it can get more. */
static void let_go(struct keel_log *log, int stream, uint32_t slot)
{
    const uint32_t memory = memory_of(log, slot);
    if (memory != slot)
        free_slot(log, slot);
    if (!change_holders(log, stream, memory, -1))
        retire_slot(log, stream, memory);
}

/* No more can be unread than there are segments up to the last shared one. */
static void bound_unread_aliases(struct keel_log *log, struct keel_stream *channel, uint64_t read)
{
    const uint64_t most = channel->shared_end - keel_min(read, channel->shared_end);
    const uint32_t surplus = (uint32_t)(channel->unread_aliases - keel_min(channel->unread_aliases, most));
    channel->unread_aliases -= surplus;
    log->unread_aliases -= surplus;
}

bool keel_slots_reclaim(struct keel_log *log, int stream)
{
    struct keel_stream *from = &log->streams[stream];
    const struct keel_stream_head *head = keel_log_head(log, stream);
    const uint64_t read = atomic_load_explicit(&head->read, memory_order_acquire);
    const uint64_t end =
        keel_log_logging(log) ? atomic_load_explicit(&head->released, memory_order_acquire) : read;
    for (; from->kept < end; from->kept++) {
        const uint32_t slot = from->oldest_slot;
        from->oldest_slot = atomic_load_explicit(&keel_log_slot(log, slot)->next, memory_order_relaxed);
        let_go(log, stream, slot);
    }
    bound_unread_aliases(log, from, read);
    return from->kept < read;
}

bool keel_slots_reclaim_all(struct keel_log *log)
{
    bool retained = false;
    for (int i = 0; i < log->used_stream_count; i++)
        retained |= keel_slots_reclaim(log, log->used_streams[i]);
    while (log->cooling.count && keel_log_logging(log))
        free_slot(log, keel_cooling_take_oldest(&log->cooling));
    return retained;
}

/* Channels leave a large slot for each journal. Otherwise two ranks whose logs were full of unread frames
 * could not journal taking each other's. An unread alias counts, since a rollback gives it a slot of its own.
 */
static bool within_quota(const struct keel_log *log, int stream, enum keel_slot_size size)
{
    return size == KEEL_SLOT_SMALL || !keel_log_is_channel(log, stream) ||
           log->channel_large_slots + log->unread_aliases + KEEL_JOURNAL_STREAMS <
               log->pools[KEEL_SLOT_LARGE].limit;
}

bool keel_slots_await_readers(const struct keel_log *log, int stream)
{
    return !within_quota(log, stream, KEEL_SLOT_LARGE) &&
           log->channel_large_slots + KEEL_JOURNAL_STREAMS < log->pools[KEEL_SLOT_LARGE].limit;
}

bool keel_slots_are_used_up(struct keel_log *log, enum keel_slot_size size)
{
    if (keel_log_has_slot(log, size) || log->pools[size].fresh < log->pools[size].limit)
        return false;
    keel_slots_reclaim_all(log);
    return !keel_log_has_slot(log, size);
}

bool keel_slots_provide(struct keel_log *log, int stream, enum keel_slot_size size)
{
    if (!keel_log_has_slot(log, size) || !within_quota(log, stream, size))
        keel_slots_reclaim_all(log);
    if (!within_quota(log, stream, size))
        return false;
    if (keel_log_has_slot(log, size) || keel_growth_now(log, size))
        return true;
    if (size != KEEL_SLOT_LARGE || !log->cooling.count)
        return false;
    free_slot(log, keel_cooling_take_oldest(&log->cooling));
    return true;
}

uint32_t keel_slots_take_provided(struct keel_log *log, enum keel_slot_size size)
{
    struct keel_pool *pool = &log->pools[size];
    if (pool->free == KEEL_NO_SLOT)
        return keel_arena_first_slot(log->shelf.arena, size) + pool->fresh++;
    const uint32_t slot = pool->free;
    pool->free = atomic_load_explicit(&keel_log_slot(log, slot)->next, memory_order_relaxed);
    return slot;
}

uint32_t keel_slots_take(struct keel_log *log, int stream, enum keel_slot_size size)
{
    return keel_slots_provide(log, stream, size) ? keel_slots_take_provided(log, size) : KEEL_NO_SLOT;
}

/* Counts the slot's segment, if that was published and has not been released, and says whether it was. */
static bool recount_segment(struct keel_log *log, uint32_t slot)
{
    const uint64_t identity = atomic_load(&keel_log_slot(log, slot)->identity);
    const uint64_t ordinal = keel_identity_ordinal(identity);
    const int number = keel_identity_stream(identity);
    if (!identity || ordinal < log->streams[number].kept || ordinal >= log->streams[number].opened)
        return false;
    struct keel_stream *stream = &log->streams[number];
    keel_slots_hold(log, number, slot);
    if (ordinal == stream->kept)
        stream->oldest_slot = slot;
    if (ordinal + 1 == stream->opened)
        stream->newest_slot = slot;
    if (size_of(log, slot) == KEEL_SLOT_ALIAS)
        stream->shared_end = keel_max(stream->shared_end, ordinal + 1);
    return true;
}

void keel_slots_recount(struct keel_log *log)
{
    const struct keel_arena *arena = log->shelf.arena;
    log->held_bytes = log->channel_large_slots = log->unread_aliases = 0;
    log->cooling.count = 0;
    for (int stream = 0; stream < keel_arena_streams(arena); stream++)
        log->streams[stream].shared_end = log->streams[stream].unread_aliases = 0;
    for (enum keel_slot_size size = 0; size < KEEL_SLOT_SIZES; size++) {
        const uint32_t first = keel_arena_first_slot(arena, size),
                       backed = atomic_load(&log->ledger->backed[size]);
        log->pools[size] =
            (struct keel_pool){.free = KEEL_NO_SLOT, .fresh = backed, .limit = arena->slots[size]};
        for (uint32_t slot = first; slot < first + backed && size != KEEL_SLOT_ALIAS; slot++)
            atomic_store_explicit(&keel_log_slot(log, slot)->holders, 0, memory_order_relaxed);
    }
    /* Backwards, so that the aliases come before their originals. */
    for (enum keel_slot_size size = KEEL_SLOT_SIZES; size-- > 0;) {
        const uint32_t first = keel_arena_first_slot(arena, size);
        for (uint32_t slot = first + log->pools[size].fresh; slot-- > first;)
            if (!recount_segment(log, slot) &&
                (size == KEEL_SLOT_ALIAS || !atomic_load(&keel_log_slot(log, slot)->holders)))
                free_slot(log, slot);
    }
    for (int i = 0; i < log->used_stream_count; i++) {
        const int stream = log->used_streams[i];
        bound_unread_aliases(log, &log->streams[stream], atomic_load(&keel_log_head(log, stream)->read));
    }
}
