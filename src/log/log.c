#include "log/log.h"

#include <assert.h>
#include <stdlib.h>

#include "log/forecast.h"
#include "log/growth.h"
#include "log/slots.h"

enum {
    /* Unread segments of one channel. Without logging they are soon reused, and should stay in cache. */
    WINDOW_LOGGING = 16,
    WINDOW_BARE = 8,
    WINDOW_LEAST = 2,
    /* A stream gets large segments after this many small ones, if it is among the log's busiest: one that
     * fills a segment within BUSY_OPENINGS of the log's openings. */
    FIRST_SMALL_SEGMENTS = 2,
    BUSY_OPENINGS = 32,
    /* For so many segments after a shared one, short frames get small slots: the next would cut a large one
     * short. */
    SEGMENTS_BETWEEN_SHARED = 4,
};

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

static uint32_t choose_slot(struct keel_log *log, int stream, size_t stride)
{
    const struct keel_stream *to = &log->streams[stream];
    if (stride + KEEL_SEAL_BYTES > keel_slot_bytes(KEEL_SLOT_SMALL))
        return keel_slots_take(log, stream, KEEL_SLOT_LARGE);
    const bool busy = to->opened >= FIRST_SMALL_SEGMENTS && log->openings - to->opened_at < BUSY_OPENINGS &&
                      (!to->shared_end || to->opened - to->shared_end >= SEGMENTS_BETWEEN_SHARED);
    const uint32_t slot = keel_slots_take(log, stream, busy ? KEEL_SLOT_LARGE : KEEL_SLOT_SMALL);
    return slot != KEEL_NO_SLOT ? slot
                                : keel_slots_take(log, stream, busy ? KEEL_SLOT_SMALL : KEEL_SLOT_LARGE);
}

static void count_sealed(const struct keel_log *log, int stream, uint32_t bytes)
{
    _Atomic uint64_t *sealed =
        &keel_log_head(log, stream)->sealed_bytes; /* one writer, so no locked instruction */
    atomic_store_explicit(sealed, atomic_load_explicit(sealed, memory_order_relaxed) + bytes,
                          memory_order_release);
}

/* Seals the open segment, whose ordinal is given. */
static void seal(struct keel_log *log, int stream, uint32_t slot, uint64_t ordinal)
{
    const struct keel_arena *arena = log->shelf.arena;
    struct keel_stream *to = &log->streams[stream];
    const uint32_t bytes = (uint32_t)(to->at - keel_arena_segment(arena, log->rank, slot));
    keel_log_slot(log, slot)->used_bytes = bytes + KEEL_SEAL_BYTES;
    keel_log_commit(log, stream, 0, KEEL_SEAL_BYTES, KEEL_RECORD_SEAL, 0);
    to->at = to->end = NULL;
    log->seals++;
    count_sealed(log, stream, bytes);
    if (keel_log_is_channel(log, stream))
        keel_arena_ring(arena, keel_arena_bell(arena, stream));
    else
        atomic_store_explicit(&keel_log_head(log, stream)->read, ordinal + 1, memory_order_release);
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

/* Makes the slot the stream's next segment, for all to see. The stream's own counts are not changed yet. */
static void publish(struct keel_log *log, int stream, uint32_t slot)
{
    struct keel_stream *to = &log->streams[stream];
    struct keel_stream_head *head = keel_log_head(log, stream);
    atomic_store_explicit(&keel_log_slot(log, slot)->next, KEEL_NO_SLOT, memory_order_relaxed);
    atomic_store_explicit(&keel_log_slot(log, slot)->identity, keel_segment_identity(stream, to->opened),
                          memory_order_release);
    if (to->kept < to->opened)
        atomic_store_explicit(&keel_log_slot(log, to->newest_slot)->next, slot, memory_order_relaxed);
    else
        to->oldest_slot = slot;
    atomic_store_explicit(&head->newest_slot, slot, memory_order_relaxed);
    atomic_store_explicit(&head->opened, to->opened + 1, memory_order_release);
}

static void count_opening(struct keel_log *log, int stream, uint32_t slot)
{
    struct keel_stream *to = &log->streams[stream];
    if (to->opened == 0) {
        log->used_streams[log->used_stream_count++] = stream;
        if (keel_log_is_channel(log, stream))
            keel_arena_announce(log->shelf.arena, log->rank, stream);
    }
    to->opened++;
    to->opened_at = ++log->openings;
    to->newest_slot = slot;
    keel_slots_hold(log, stream, slot);
}

/* The new segment is published before the old one is sealed, so that its reader finds the hint there. */
static void open_segment(struct keel_log *log, int stream, uint32_t slot)
{
    publish(log, stream, slot);
    seal_newest(log, stream);
    count_opening(log, stream, slot);
    write_from(log, stream, slot, log->streams[stream].opened - 1, 0);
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
    if (alarm_bytes && log->held_bytes >= alarm_bytes && keel_slots_reclaim_all(log) &&
        log->held_bytes >= alarm_bytes)
        raise_alarm(log);
}

/* No slot is to be had. If some that were read are being kept, only the keeper can help. Otherwise they
 * are unread or open: seal the open ones, and their readers will give them back. */
static void seek_relief(struct keel_log *log, int stream)
{
    if (keel_slots_await_readers(log, stream))
        return;
    seal_newest(log, stream);
    if (keel_slots_reclaim_all(log)) {
        atomic_store(&log->ledger->starved, true);
        raise_alarm(log);
        return;
    }
    for (int i = 0; i < log->used_stream_count; i++)
        if (keel_log_is_channel(log, log->used_streams[i]))
            seal_newest(log, log->used_streams[i]);
}

/* Each channel's share of the log is bounded, so that one whose reader is busy cannot hold up the rest. */
static bool window_is_full(const struct keel_log *log, int stream)
{
    const uint64_t unread = log->streams[stream].opened -
                            atomic_load_explicit(&keel_log_head(log, stream)->read, memory_order_relaxed);
    if (unread < WINDOW_LEAST)
        return false;
    const uint64_t share =
        log->pools[KEEL_SLOT_LARGE].limit / (uint32_t)(log->used_stream_count + KEEL_JOURNAL_STREAMS);
    return unread >= keel_min(share, keel_log_logging(log) ? WINDOW_LOGGING : WINDOW_BARE);
}

bool keel_log_next_segment(struct keel_log *log, int stream, size_t stride)
{
    assert(stride <= keel_record_stride(KEEL_RECORD_MAX_BODY, KEEL_CHANNEL_UNIT));
    if (stride >= KEEL_LEAST_UNCACHED_BYTES && keel_log_is_read_by_neighbour(log, stream))
        keel_forecast_distance(log, stream);
    if (window_is_full(log, stream))
        return false;
    keel_growth_resume(log);
    keel_slots_reclaim(log, stream);
    const uint32_t slot = choose_slot(log, stream, stride);
    if (slot == KEEL_NO_SLOT) {
        seek_relief(log, stream);
        return false;
    }
    open_segment(log, stream, slot);
    watch_fill(log);
    return true;
}

static bool is_at_start_of_large_slot(const struct keel_log *log, const struct keel_stream *to)
{
    return to->at && to->newest_slot < log->shelf.arena->slots[KEEL_SLOT_LARGE] &&
           to->at == keel_arena_segment(log->shelf.arena, log->rank, to->newest_slot);
}

/* A shared segment ends the one before it. With no small slots left, that would often be a large one with
 * only the offer in it. */
static bool sharing_pays(struct keel_log *log)
{
    return !keel_slots_are_used_up(log, KEEL_SLOT_SMALL);
}

bool keel_log_begin_original(struct keel_log *log, int channel)
{
    return sharing_pays(log) && (is_at_start_of_large_slot(log, &log->streams[channel]) ||
                                 keel_log_next_segment(log, channel, KEEL_RECORD_MAX_BODY));
}

struct keel_original keel_log_end_original(struct keel_log *log, int channel)
{
    struct keel_stream *to = &log->streams[channel];
    seal_newest(log, channel);
    to->shared_end = to->opened;
    return (struct keel_original){keel_segment_identity(channel, to->opened - 1), to->newest_slot};
}

static bool has_original(const struct keel_log *log, struct keel_original original)
{
    return original.identity ==
           atomic_load_explicit(&keel_log_slot(log, original.slot)->identity, memory_order_relaxed);
}

bool keel_log_may_alias(struct keel_log *log, int channel, struct keel_original original)
{
    /* Finding a slot may free the original, so that is looked at last. */
    return original.identity && sharing_pays(log) && !window_is_full(log, channel) &&
           keel_slots_provide(log, channel, KEEL_SLOT_ALIAS) && has_original(log, original);
}

/* Here the old segment is sealed first. Otherwise a death could leave frames behind one that is still open.
 */
void keel_log_alias(struct keel_log *log, int channel, struct keel_original original, uint32_t stamp)
{
    const uint32_t slot = keel_slots_take_provided(log, KEEL_SLOT_ALIAS);
    struct keel_slot *alias = keel_log_slot(log, slot);
    seal_newest(log, channel);
    alias->original = original.slot;
    alias->used_bytes = keel_log_slot(log, original.slot)->used_bytes;
    alias->stamp = stamp;
    publish(log, channel, slot);
    count_opening(log, channel, slot);
    count_sealed(log, channel, alias->used_bytes - KEEL_SEAL_BYTES);
    log->streams[channel].shared_end = log->streams[channel].opened;
    keel_slots_reclaim(log, channel);
    keel_arena_ring(log->shelf.arena, keel_arena_bell(log->shelf.arena, channel));
}

void keel_log_pause(struct keel_log *log)
{
    for (int stream = log->shelf.arena->ranks; stream < keel_arena_streams(log->shelf.arena); stream++) {
        const struct keel_stream *journal = &log->streams[stream];
        keel_log_head(log, stream)->read_offset =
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

static void reopen_stream(struct keel_log *log, int stream)
{
    struct keel_stream *to = &log->streams[stream];
    const struct keel_cursor *end = &to->repeat;
    const uint32_t newest_slot = to->newest_slot;
    if (keel_log_is_channel(log, stream))
        keel_arena_announce(log->shelf.arena, log->rank, stream);
    else
        atomic_store(&keel_log_head(log, stream)->read, end->ordinal);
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
    log->used_stream_count = 0;
    for (int stream = 0; stream < keel_arena_streams(log->shelf.arena); stream++) {
        struct keel_stream *to = &log->streams[stream];
        to->opened = atomic_load(&keel_log_head(log, stream)->opened);
        to->kept = atomic_load(&keel_log_head(log, stream)->released);
        if (to->opened)
            log->used_streams[log->used_stream_count++] = stream;
    }
    keel_slots_recount(log);
    for (int i = 0; i < log->used_stream_count; i++)
        reopen_stream(log, log->used_streams[i]);
}
