#include "log/log.h"

#include <assert.h>
#include <stdlib.h>

#include "log/forecast.h"

enum {
    /* Unread segments of one channel. Without logging they are soon reused, and should stay in cache. */
    WINDOW_LOGGING = 16,
    WINDOW_BARE = 8,
    WINDOW_LEAST = 2,
    /* A stream gets large segments after this many small ones, if it is among the log's busiest: one that
     * fills a segment within BUSY_OPENINGS of the log's openings. */
    FIRST_SMALL_SEGMENTS = 2,
    BUSY_OPENINGS = 32,
    LEAST_LARGE_SLOTS = KEEL_JOURNAL_STREAMS + 2,
};

#define MOST_FORESEEN_BYTES (128 * KEEL_MIB) /* in one stall */

static struct keel_stream_head *head_of(const struct keel_log *log, int stream)
{
    return keel_arena_head(log->shelf.arena, log->rank, stream);
}

static struct keel_slot *slot_of(const struct keel_log *log, uint32_t slot)
{
    return keel_arena_slot(log->shelf.arena, log->rank, slot);
}

static bool is_channel(const struct keel_log *log, int stream)
{
    return stream < log->shelf.arena->ranks;
}

static bool is_read_by_neighbour(const struct keel_log *log, int stream)
{
    return is_channel(log, stream) && stream != log->rank && !keel_arena_bell(log->shelf.arena, stream)->far;
}

enum keel_status keel_log_init(struct keel_log *log, const struct keel_arena *arena, int rank,
                               void (*alarm)(void *context), void *context, struct keel_error *why)
{
    const size_t streams = (size_t)keel_arena_streams(arena);
    *log = (struct keel_log){.streams = calloc(streams, sizeof *log->streams),
                             .used_streams = calloc(streams, sizeof *log->used_streams),
                             .shelf.arena = arena,
                             .rank = rank,
                             .alarm = alarm,
                             .context = context};
    if (!log->streams || !log->used_streams) {
        keel_log_fini(log);
        return keel_fail(why, KEEL_ERR_NO_MEMORY, "no memory for the channels to %d ranks", arena->ranks);
    }
    keel_log_rewind(log);
    return KEEL_OK;
}

void keel_log_fini(struct keel_log *log)
{
    free(log->streams);
    free(log->used_streams);
}

/* Accounting for a slot that a stream takes (+1) or gives back (-1). */
static void count_slot(struct keel_log *log, int stream, uint32_t slot, int change)
{
    const enum keel_slot_size size = keel_arena_slot_size(log->shelf.arena, slot);
    log->held_bytes += (uint64_t)change * keel_slot_bytes(size);
    if (size == KEEL_SLOT_LARGE && is_channel(log, stream))
        log->channel_large_slots += (uint32_t)change;
}

static void free_slot(struct keel_log *log, uint32_t slot)
{
    struct keel_pool *pool = &log->pools[keel_arena_slot_size(log->shelf.arena, slot)];
    atomic_store_explicit(&slot_of(log, slot)->identity, 0, memory_order_relaxed);
    atomic_store_explicit(&slot_of(log, slot)->next, pool->free, memory_order_relaxed);
    pool->free = slot;
}

static void retire_slot(struct keel_log *log, int stream, uint32_t slot)
{
    if (keel_log_logging(log) || keel_arena_slot_size(log->shelf.arena, slot) != KEEL_SLOT_LARGE ||
        !is_read_by_neighbour(log, stream)) {
        free_slot(log, slot);
        return;
    }
    atomic_store_explicit(&slot_of(log, slot)->identity, 0, memory_order_relaxed);
    if (log->cooling.count == KEEL_COOLING_SLOTS)
        free_slot(log, keel_cooling_take_oldest(&log->cooling));
    keel_cooling_add(&log->cooling, slot);
}

/* Frees the stream's segments that nobody needs. Returns whether some that were read must still be kept. */
static bool reclaim(struct keel_log *log, int stream)
{
    struct keel_stream *from = &log->streams[stream];
    const struct keel_stream_head *head = head_of(log, stream);
    const uint64_t read = atomic_load_explicit(&head->read, memory_order_acquire);
    const uint64_t end =
        keel_log_logging(log) ? atomic_load_explicit(&head->released, memory_order_acquire) : read;
    for (; from->kept < end; from->kept++) {
        const uint32_t slot = from->oldest_slot;
        from->oldest_slot = atomic_load_explicit(&slot_of(log, slot)->next, memory_order_relaxed);
        count_slot(log, stream, slot, -1);
        retire_slot(log, stream, slot);
    }
    return from->kept < read;
}

static bool reclaim_all(struct keel_log *log)
{
    bool retained = false;
    for (int i = 0; i < log->used_stream_count; i++)
        retained |= reclaim(log, log->used_streams[i]);
    return retained;
}

static uint64_t large_bytes(const struct keel_log *log)
{
    return atomic_load_explicit(&log->ledger->backed[KEEL_SLOT_LARGE], memory_order_relaxed) *
           keel_slot_bytes(KEEL_SLOT_LARGE);
}

/* The memory that the log needs to reach its alarm, if that is near; else 0. Ranks that wait for each other
 * lose less by getting it all at once, side by side, than by taking turns at each step. */
static uint64_t foreseen_bytes(const struct keel_log *log)
{
    const uint64_t alarm_bytes = atomic_load_explicit(&log->ledger->alarm_bytes, memory_order_relaxed);
    const uint64_t had = large_bytes(log);
    if (alarm_bytes <= had || alarm_bytes > 2 * had)
        return 0;
    return keel_min(alarm_bytes + KEEL_LOG_STOPPING_BYTES - KEEL_HUGE_PAGE_BYTES / 2,
                    had + MOST_FORESEEN_BYTES);
}

static bool grow(struct keel_log *log, enum keel_slot_size size)
{
    struct keel_pool *pool = &log->pools[size];
    const uint32_t backed = atomic_load_explicit(&log->ledger->backed[size], memory_order_relaxed);
    const uint64_t wanted_bytes = size == KEEL_SLOT_LARGE ? foreseen_bytes(log) : 0;
    if (backed < pool->limit && keel_arena_grow(log->shelf.arena, log->rank, size)) {
        while (large_bytes(log) < wanted_bytes &&
               !atomic_load_explicit(&log->bell->attention, memory_order_relaxed) &&
               keel_arena_grow(log->shelf.arena, log->rank, size))
            continue;
        return true;
    }
    pool->limit = backed;
    log->out_of_memory |= size == KEEL_SLOT_LARGE && backed < LEAST_LARGE_SLOTS;
    return false;
}

/* Channels leave a large slot for each journal. Otherwise two ranks whose logs were full of unread frames
 * could not journal taking each other's. */
static bool within_quota(const struct keel_log *log, int stream, enum keel_slot_size size)
{
    return size == KEEL_SLOT_SMALL || !is_channel(log, stream) ||
           log->channel_large_slots + KEEL_JOURNAL_STREAMS < log->pools[size].limit;
}

static uint32_t take_slot(struct keel_log *log, int stream, enum keel_slot_size size)
{
    if (!keel_log_has_slot(log, size) || !within_quota(log, stream, size))
        reclaim_all(log);
    if (!within_quota(log, stream, size))
        return KEEL_NO_SLOT;
    if (!keel_log_has_slot(log, size) && !grow(log, size))
        return size == KEEL_SLOT_LARGE && log->cooling.count ? keel_cooling_take_oldest(&log->cooling)
                                                             : KEEL_NO_SLOT;
    struct keel_pool *pool = &log->pools[size];
    if (pool->free == KEEL_NO_SLOT)
        return keel_arena_first_slot(log->shelf.arena, size) + pool->fresh++;
    const uint32_t slot = pool->free;
    pool->free = atomic_load_explicit(&slot_of(log, slot)->next, memory_order_relaxed);
    return slot;
}

static uint32_t choose_slot(struct keel_log *log, int stream, size_t stride)
{
    const struct keel_stream *to = &log->streams[stream];
    if (stride + KEEL_SEAL_BYTES > keel_slot_bytes(KEEL_SLOT_SMALL))
        return take_slot(log, stream, KEEL_SLOT_LARGE);
    const bool busy = to->opened >= FIRST_SMALL_SEGMENTS && log->openings - to->opened_at < BUSY_OPENINGS;
    const uint32_t slot = take_slot(log, stream, busy ? KEEL_SLOT_LARGE : KEEL_SLOT_SMALL);
    return slot != KEEL_NO_SLOT ? slot : take_slot(log, stream, busy ? KEEL_SLOT_SMALL : KEEL_SLOT_LARGE);
}

/* Seals the open segment, whose ordinal is given. */
static void seal(struct keel_log *log, int stream, uint32_t slot, uint64_t ordinal)
{
    const struct keel_arena *arena = log->shelf.arena;
    struct keel_stream *to = &log->streams[stream];
    const uint32_t bytes = (uint32_t)(to->at - keel_arena_segment(arena, log->rank, slot));
    slot_of(log, slot)->used_bytes = bytes + KEEL_SEAL_BYTES;
    keel_log_commit(log, stream, 0, KEEL_SEAL_BYTES, KEEL_RECORD_SEAL, 0);
    to->at = to->end = NULL;
    log->seals++;
    _Atomic uint64_t *sealed = &head_of(log, stream)->sealed_bytes; /* one writer, so no locked instruction */
    atomic_store_explicit(sealed, atomic_load_explicit(sealed, memory_order_relaxed) + bytes,
                          memory_order_release);
    if (is_channel(log, stream))
        keel_arena_ring(arena, keel_arena_bell(arena, stream));
    else
        atomic_store_explicit(&head_of(log, stream)->read, ordinal + 1, memory_order_release);
}

static void seal_newest(struct keel_log *log, int stream)
{
    const struct keel_stream *to = &log->streams[stream];
    if (to->at)
        seal(log, stream, to->newest_slot, to->opened - 1);
}

static void write_from(struct keel_log *log, int stream, uint32_t slot, uint64_t ordinal, size_t offset)
{
    const struct keel_arena *arena = log->shelf.arena;
    struct keel_stream *to = &log->streams[stream];
    char *segment = keel_arena_segment(arena, log->rank, slot);
    to->at = segment + offset;
    to->end = segment + keel_slot_bytes(keel_arena_slot_size(arena, slot)) - KEEL_SEAL_BYTES;
    to->mark = keel_segment_key(stream, ordinal) + offset;
    to->newest_slot = slot;
}

/* The new segment is published before the old one is sealed, so that its reader finds the hint there. */
static void open_segment(struct keel_log *log, int stream, uint32_t slot)
{
    struct keel_stream *to = &log->streams[stream];
    struct keel_stream_head *head = head_of(log, stream);
    const uint64_t ordinal = to->opened;
    atomic_store_explicit(&slot_of(log, slot)->identity, keel_segment_identity(stream, ordinal),
                          memory_order_release);
    if (to->kept < ordinal)
        atomic_store_explicit(&slot_of(log, to->newest_slot)->next, slot, memory_order_relaxed);
    else
        to->oldest_slot = slot;
    atomic_store_explicit(&head->newest_slot, slot, memory_order_relaxed);
    atomic_store_explicit(&head->opened, ordinal + 1, memory_order_release);
    seal_newest(log, stream);

    if (ordinal == 0) {
        log->used_streams[log->used_stream_count++] = stream;
        if (is_channel(log, stream))
            keel_arena_announce(log->shelf.arena, log->rank, stream);
    }
    to->opened++;
    to->opened_at = ++log->openings;
    count_slot(log, stream, slot, +1);
    write_from(log, stream, slot, ordinal, 0);
}

static void raise_alarm(struct keel_log *log)
{
    if (atomic_load_explicit(&log->ledger->alarm_bytes, memory_order_relaxed) &&
        atomic_exchange(&log->ledger->alarm_bytes, 0))
        log->alarm(log->context);
}

static void watch_fill(struct keel_log *log)
{
    const uint64_t alarm_bytes = atomic_load_explicit(&log->ledger->alarm_bytes, memory_order_relaxed);
    if (atomic_load_explicit(&log->ledger->starved, memory_order_relaxed))
        atomic_store(&log->ledger->starved, false);
    if (alarm_bytes && log->held_bytes >= alarm_bytes && reclaim_all(log) && log->held_bytes >= alarm_bytes)
        raise_alarm(log);
}

/* No slot is to be had. If some that were read are being kept, only the keeper can help. Otherwise they
 * are unread or open: seal the open ones, and their readers will give them back. */
static void seek_relief(struct keel_log *log, int stream)
{
    seal_newest(log, stream);
    if (reclaim_all(log)) {
        atomic_store(&log->ledger->starved, true);
        raise_alarm(log);
        return;
    }
    for (int i = 0; i < log->used_stream_count; i++)
        if (is_channel(log, log->used_streams[i]))
            seal_newest(log, log->used_streams[i]);
}

/* Each channel's share of the log is bounded, so that one whose reader is busy cannot hold up the rest. */
static bool window_is_full(const struct keel_log *log, int stream)
{
    const uint64_t unread =
        log->streams[stream].opened - atomic_load_explicit(&head_of(log, stream)->read, memory_order_relaxed);
    if (unread < WINDOW_LEAST)
        return false;
    const uint64_t share =
        log->pools[KEEL_SLOT_LARGE].limit / (uint32_t)(log->used_stream_count + KEEL_JOURNAL_STREAMS);
    return unread >= keel_min(share, keel_log_logging(log) ? WINDOW_LOGGING : WINDOW_BARE);
}

bool keel_log_next_segment(struct keel_log *log, int stream, size_t stride)
{
    assert(stride <= keel_record_stride(KEEL_RECORD_MAX_BODY, KEEL_CHANNEL_UNIT));
    if (stride >= KEEL_LEAST_UNCACHED_BYTES && is_read_by_neighbour(log, stream))
        keel_forecast_distance(log, stream);
    if (window_is_full(log, stream))
        return false;
    reclaim(log, stream);
    const uint32_t slot = choose_slot(log, stream, stride);
    if (slot == KEEL_NO_SLOT) {
        seek_relief(log, stream);
        return false;
    }
    open_segment(log, stream, slot);
    watch_fill(log);
    return true;
}

void keel_log_prepare(struct keel_log *log)
{
    const struct keel_pool *pool = &log->pools[KEEL_SLOT_LARGE];
    const uint32_t backed = atomic_load_explicit(&log->ledger->backed[KEEL_SLOT_LARGE], memory_order_relaxed);
    const size_t spare_bytes = (backed - pool->fresh) * keel_slot_bytes(KEEL_SLOT_LARGE);
    if (!keel_log_logging(log) || !backed || backed == pool->limit || pool->free != KEEL_NO_SLOT ||
        spare_bytes > (foreseen_bytes(log) ? 4 * KEEL_HUGE_PAGE_BYTES : KEEL_HUGE_PAGE_BYTES / 2))
        return;
    reclaim_all(log);
    if (pool->free == KEEL_NO_SLOT)
        grow(log, KEEL_SLOT_LARGE);
}

void keel_log_pause(struct keel_log *log)
{
    for (int stream = log->shelf.arena->ranks; stream < keel_arena_streams(log->shelf.arena); stream++) {
        const struct keel_stream *journal = &log->streams[stream];
        head_of(log, stream)->read_offset =
            journal->at ? (uint32_t)(journal->mark - keel_segment_key(stream, journal->opened - 1)) : 0;
    }
}

void keel_log_rewind(struct keel_log *log)
{
    const struct keel_arena *arena = log->shelf.arena;
    log->ledger = keel_arena_ledger(arena, log->rank);
    log->bell = keel_arena_bell(arena, log->rank);
    for (int stream = 0; stream < keel_arena_streams(arena); stream++) {
        struct keel_stream *to = &log->streams[stream];
        keel_cursor_init(&to->repeat, log->rank, stream, false);
        to->repeat.ordinal = to->at ? to->opened - 1 : to->opened;
        to->repeat.mark = to->at ? to->mark : keel_segment_key(stream, to->opened);
        to->at = to->end = NULL;
        to->distance = 0; /* either end may have moved */
    }
}

/* A slot is in use if it holds a segment that was published and has not been released. */
static void recount_pool(struct keel_log *log, enum keel_slot_size size)
{
    const struct keel_arena *arena = log->shelf.arena;
    const uint32_t first = keel_arena_first_slot(arena, size),
                   backed = atomic_load(&log->ledger->backed[size]);
    log->pools[size] = (struct keel_pool){.free = KEEL_NO_SLOT, .fresh = backed, .limit = arena->slots[size]};
    for (uint32_t slot = first + backed; slot-- > first;) {
        const uint64_t identity = atomic_load(&slot_of(log, slot)->identity);
        const uint64_t ordinal = keel_identity_ordinal(identity);
        const int stream = keel_identity_stream(identity);
        if (!identity || ordinal < log->streams[stream].kept || ordinal >= log->streams[stream].opened) {
            free_slot(log, slot);
            continue;
        }
        count_slot(log, stream, slot, +1);
        if (ordinal == log->streams[stream].kept)
            log->streams[stream].oldest_slot = slot;
        if (ordinal + 1 == log->streams[stream].opened)
            log->streams[stream].newest_slot = slot;
    }
}

static void reopen_stream(struct keel_log *log, int stream)
{
    struct keel_stream *to = &log->streams[stream];
    const struct keel_cursor *end = &to->repeat;
    const uint32_t newest_slot = to->newest_slot;
    if (is_channel(log, stream))
        keel_arena_announce(log->shelf.arena, log->rank, stream);
    else
        atomic_store(&head_of(log, stream)->read, end->ordinal);
    if (!end->at)
        return;
    write_from(log, stream, end->slot, end->ordinal, keel_cursor_offset(end));
    if (end->ordinal + 1 < to->opened) { /* the death came between publishing one and sealing the other */
        seal(log, stream, end->slot, end->ordinal);
        write_from(log, stream, newest_slot, end->ordinal + 1, 0);
    }
}

void keel_log_reopen(struct keel_log *log)
{
    log->held_bytes = log->channel_large_slots = 0;
    log->used_stream_count = 0;
    log->cooling.count = 0;
    for (int stream = 0; stream < keel_arena_streams(log->shelf.arena); stream++) {
        struct keel_stream *to = &log->streams[stream];
        to->opened = atomic_load(&head_of(log, stream)->opened);
        to->kept = atomic_load(&head_of(log, stream)->released);
        if (to->opened)
            log->used_streams[log->used_stream_count++] = stream;
    }
    for (enum keel_slot_size size = 0; size < KEEL_SLOT_SIZES; size++)
        recount_pool(log, size);
    for (int i = 0; i < log->used_stream_count; i++)
        reopen_stream(log, log->used_streams[i]);
}
