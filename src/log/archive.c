/* The file is a struct heading; then for each stream that was ever used a struct past, followed by the
 * segments that were read, each after its size in 64 bits; then the unread ones, as in flight.c. */
#include "log/archive.h"

#include "log/inspect.h"

struct heading {
    uint64_t tick, streams;
};

struct past {
    uint64_t stream;
    uint64_t first, first_offset; /* the stream's place at the checkpoint */
    uint64_t segments;
};

struct keel_cursor keel_archive_start(const struct keel_shelf *shelf, int rank, int stream)
{
    const struct keel_stream_head *head = keel_arena_head(shelf->arena, rank, stream);
    struct keel_cursor cursor;
    keel_cursor_init(&cursor, rank, stream, false);
    if (!head->first_spilt) {
        keel_cursor_seek(&cursor, head->released, head->trimmed_offset);
    } else if (head->first_spilt + sizeof(struct keel_spilt) <= shelf->spill_bytes) {
        const struct keel_spilt *first = (const struct keel_spilt *)(shelf->spill + head->first_spilt);
        keel_cursor_seek(&cursor, keel_identity_ordinal(first->identity), first->trimmed_offset);
    }
    return cursor;
}

struct appender {
    struct keel_sink file;
    uint64_t end;
};

/* A sink that takes its pieces in order. */
static enum keel_status append(void *context, uint64_t unused_offset, const void *bytes, size_t size,
                               struct keel_error *why)
{
    (void)unused_offset;
    struct appender *out = context;
    out->end += size;
    return out->file.write(out->file.context, out->end - size, bytes, size, why);
}

/* The sealed segment at whose start the cursor stands, as its stream's own. NULL if it is damaged. */
static const char *whole_segment(struct keel_keeper *keeper, const struct keel_cursor *cursor, uint64_t *used)
{
    *used = cursor->slot == KEEL_NO_SLOT
                ? ((const struct keel_spilt *)cursor->at - 1)->used_bytes
                : keel_arena_slot(keeper->arena, cursor->owner, cursor->slot)->used_bytes;
    if (!cursor->bias)
        return (const char *)cursor->at;
    return keel_segment_relabel((const char *)cursor->at, *used,
                                keel_segment_identity(cursor->stream, cursor->ordinal), cursor->stamp,
                                &keeper->unfolded);
}

static enum keel_status write_past(struct keel_keeper *keeper, struct keel_shelf *shelf, int rank, int stream,
                                   struct appender *out, struct keel_error *why)
{
    const struct keel_arena *arena = shelf->arena;
    struct keel_stream_head *head = keel_arena_head(arena, rank, stream);
    struct keel_cursor cursor = keel_archive_start(shelf, rank, stream);
    const struct past past = {(uint64_t)stream, cursor.ordinal, keel_cursor_offset(&cursor),
                              head->read - cursor.ordinal};
    enum keel_status status = append(out, 0, &past, sizeof past, why);
    for (; cursor.ordinal < head->read && !status; cursor.ordinal++) {
        cursor.at = NULL;
        cursor.mark = keel_segment_key(stream, cursor.ordinal);
        cursor.bias = 0;
        uint64_t used = 0;
        const char *segment = keel_cursor_pin(&cursor, shelf) ? whole_segment(keeper, &cursor, &used) : NULL;
        if (!segment)
            return keel_fail(why, KEEL_ERR_CORRUPT, "a part of the log of rank %d is missing", rank);
        status = append(out, 0, &used, sizeof used, why);
        if (!status)
            status = append(out, 0, segment, used, why);
    }
    /* The first unread segment is saved from here on, and a replay needs what was taken from it too. */
    head->read_offset = past.segments ? 0 : (uint32_t)past.first_offset;
    return status;
}

enum keel_status keel_archive_write(struct keel_keeper *keeper, struct keel_shelf shelf, int rank,
                                    struct keel_sink file, struct keel_error *why)
{
    const struct keel_arena *arena = keeper->arena;
    struct appender out = {.file = file};
    struct heading heading = {.tick = keel_arena_ledger(arena, rank)->tick};
    for (int stream = 0; stream < keel_arena_streams(arena); stream++)
        heading.streams += keel_arena_head(arena, rank, stream)->opened > 0;
    enum keel_status status = append(&out, 0, &heading, sizeof heading, why);
    for (int stream = 0; stream < keel_arena_streams(arena) && !status; stream++)
        if (keel_arena_head(arena, rank, stream)->opened)
            status = write_past(keeper, &shelf, rank, stream, &out, why);
    return status ? status : keel_keeper_save(keeper, rank, (struct keel_sink){append, &out}, why);
}

struct reader {
    const char *at, *end;
};

/* NULL if there are not so many left. */
static const char *take(struct reader *in, uint64_t bytes)
{
    if (bytes > (size_t)(in->end - in->at))
        return NULL;
    in->at += bytes;
    return in->at - bytes;
}

static bool copy(struct reader *in, void *to, size_t bytes)
{
    const char *from = take(in, bytes);
    return from && memcpy(to, from, bytes);
}

static enum keel_status damaged(int rank, struct keel_error *why)
{
    return keel_fail(why, KEEL_ERR_CORRUPT, "the recorded log of rank %d is damaged", rank);
}

static enum keel_status load_past(struct keel_keeper *keeper, int rank, int wanted, struct reader *in,
                                  struct keel_error *why)
{
    const struct keel_arena *arena = keeper->arena;
    struct past past;
    if (!copy(in, &past, sizeof past) || past.stream >= (uint64_t)keel_arena_streams(arena) ||
        past.first != keel_identity_ordinal(past.first) ||
        past.first_offset >= keel_slot_bytes(KEEL_SLOT_LARGE))
        return damaged(rank, why);
    const int stream = (int)past.stream;
    struct keel_stream_head *head = keel_arena_head(arena, rank, stream);
    if (head->first_spilt)
        return damaged(rank, why);
    head->released = past.first;
    head->trimmed_offset = past.first_offset;
    for (uint64_t i = 0, used; i < past.segments; i++) {
        const char *segment = copy(in, &used, sizeof used) ? take(in, used) : NULL;
        if (!segment || used > keel_slot_bytes(KEEL_SLOT_LARGE) ||
            keel_inspect_stretch(arena, segment, stream, past.first + i, i ? 0 : past.first_offset, used) !=
                KEEL_STRETCH_SEALED)
            return damaged(rank, why);
        if (wanted != KEEL_ALL_STREAMS && stream != wanted)
            continue;
        const enum keel_status status = keel_keeper_shelve(keeper, rank, stream, segment, used, why);
        if (status)
            return status;
    }
    return KEEL_OK;
}

enum keel_status keel_archive_load(struct keel_keeper *keeper, int rank, int wanted, const void *archive,
                                   size_t size, struct keel_error *why)
{
    struct reader in = {archive, (const char *)archive + size};
    struct heading heading = {0};
    enum keel_status status = copy(&in, &heading, sizeof heading) ? KEEL_OK : damaged(rank, why);
    for (uint64_t i = 0; !status && i < heading.streams; i++)
        status = load_past(keeper, rank, wanted, &in, why);
    if (status)
        return status;
    keel_arena_ledger(keeper->arena, rank)->tick = heading.tick;
    return keel_keeper_load(keeper, rank, in.at, (size_t)(in.end - in.at), why);
}
