/* Two ranks' engines on an arena in ordinary memory, and a conversation that uses each kind of frame. */
#ifndef KEEL_TESTS_FUZZ_PAIR_H
#define KEEL_TESTS_FUZZ_PAIR_H

#include <sys/mman.h>

#include "engine/progress.h"
#include "fuzz.h"
#include "log/keeper.h"

enum { RANKS = 2, LONG_BYTES = KEEL_EAGER_BYTES + 1, MOST_STEPS = 10000 };

struct side {
    struct keel_engine engine;
    struct keel_request requests[8];
};

static inline bool back_memory(void *context, char *start, size_t bytes)
{
    return true;
}

static inline void wake_nobody(void *context, struct keel_bell *bell, enum keel_sleep sleep)
{
}

static inline void ignore_alarm(void *context)
{
}

static inline void open_arena(struct keel_arena *arena, struct keel_keeper *keeper, struct keel_sink spill)
{
    static const struct keel_arena_ops ops = {.back = back_memory, .wake = wake_nobody};
    *arena = (struct keel_arena){.ops = &ops};
    keel_arena_measure(arena,
                       (struct keel_shape){.ranks = RANKS, .log_limit_bytes = 2 * KEEL_LOG_LEAST_BYTES});
    arena->base = mmap(NULL, arena->bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(arena->base != MAP_FAILED);
    madvise(arena->base, arena->bytes, MADV_NOHUGEPAGE);
    keel_keeper_init(keeper, arena, spill, KEEL_GIB);
}

static inline void close_arena(struct keel_arena *arena)
{
    munmap(arena->base, arena->bytes);
}

static inline void start_side(struct side *side, const struct keel_arena *arena, int rank,
                              const struct keel_buffer *spill)
{
    *side = (struct side){0};
    REQUIRE(!keel_engine_init(&side->engine, arena, rank, ignore_alarm, NULL, NULL));
    keel_engine_rewind(&side->engine, spill ? spill->bytes : NULL, spill ? spill->size : 0);
    keel_engine_settle(&side->engine);
}

/* Applies inputs until there is none. Returns false if the engine has broken, which it must explain. */
static inline bool run_side(struct side *side)
{
    struct keel_engine *engine = &side->engine;
    for (int steps = 0; steps < MOST_STEPS; steps++) {
        keel_engine_begin(engine);
        const bool applied = keel_engine_progress(engine, false);
        const enum keel_engine_state state = keel_engine_settle(engine);
        REQUIRE(state != KEEL_ENGINE_BROKEN || engine->failure.text[0]);
        if (!applied || state == KEEL_ENGINE_BROKEN)
            return state != KEEL_ENGINE_BROKEN;
    }
    return false;
}

static inline void post_send(struct side *side, int slot, int tag, size_t bytes, enum keel_send_mode mode)
{
    static char zeros[LONG_BYTES];
    const struct keel_data data = keel_data_bytes(zeros, bytes);
    const int rank = side->engine.log.rank;
    keel_engine_send(&side->engine, &side->requests[slot], !rank,
                     (struct keel_envelope){.source = rank, .tag = tag}, &data, mode);
}

static inline void post_receive(struct side *side, int slot, int tag)
{
    static char room[KEEL_PIECE_BYTES + 100];
    const struct keel_data data = keel_data_bytes(room, sizeof room);
    keel_engine_recv(&side->engine, &side->requests[slot],
                     (struct keel_envelope){.source = KEEL_ANY, .tag = tag}, &data);
}

/* What rank 0 has pending while it takes the input: two receives, and two sends that wait for an answer. */
static inline void listen_as_first(struct side *side)
{
    post_receive(side, 0, 1);
    post_receive(side, 1, 2);
    post_send(side, 2, 1, 8, KEEL_SEND_SYNCHRONOUS);
    post_send(side, 3, 9, LONG_BYTES, KEEL_SEND_STANDARD);
    keel_engine_cancel(&side->engine, &side->requests[3]);
}

static inline void speak_as_second(struct side *side, size_t longest_bytes)
{
    post_receive(side, 0, 1);
    post_send(side, 1, 1, 16, KEEL_SEND_STANDARD);
    post_send(side, 2, 3, longest_bytes, KEEL_SEND_STANDARD);
    post_send(side, 3, 2, 40, KEEL_SEND_SYNCHRONOUS);
    post_send(side, 4, 4, LONG_BYTES, KEEL_SEND_STANDARD);
    post_send(side, 5, 5, LONG_BYTES, KEEL_SEND_STANDARD);
    keel_engine_cancel(&side->engine, &side->requests[5]);
}

/* Receives what has come unasked. */
static inline void receive_the_rest(struct side *side)
{
    for (int slot = 4; slot < (int)KEEL_COUNT_OF(side->requests); slot++)
        post_receive(side, slot, KEEL_ANY);
}

/* Gives the records that lie one after another the marks of their places, as far as their sizes lead. */
static inline void put_marks(char *records, size_t size, uint64_t first_mark, size_t unit)
{
    for (size_t at = 0; at + sizeof(struct keel_record) <= size;
         at += keel_record_stride(keel_record_header(records + at).size, unit))
        memcpy(records + at, &(uint64_t){first_mark + at}, sizeof first_mark);
}

static inline void mark_stretch(char *records, size_t size, uint64_t stream, uint64_t ordinal,
                                uint64_t offset)
{
    put_marks(records, size, keel_segment_key((int)(stream & 7), ordinal) + offset,
              stream < RANKS ? KEEL_CHANNEL_UNIT : KEEL_JOURNAL_UNIT);
}

/* As log/flight.c lays them out. */
static inline void mark_frames_in_flight(char *file, size_t size)
{
    struct keel_reader in = {.bytes = file, .size = size};
    struct {
        uint64_t stream, read, opened;
    } stream;
    struct {
        uint32_t size, from, to, sealed;
    } segment;
    while (keel_reader_copy(&in, &stream, sizeof stream))
        for (uint64_t ordinal = stream.read;
             ordinal < stream.opened && keel_reader_copy(&in, &segment, sizeof segment); ordinal++) {
            const size_t bytes = keel_min(segment.to - segment.from, in.size);
            mark_stretch((char *)in.bytes, bytes, stream.stream, ordinal, segment.from);
            in.bytes += bytes;
            in.size -= bytes;
        }
}

static inline enum keel_status write_to_buffer(void *context, uint64_t offset, const void *bytes, size_t size,
                                               struct keel_error *why)
{
    struct keel_buffer *buffer = context;
    if (offset + size > buffer->size) {
        const size_t more = offset + size - buffer->size;
        memset(keel_buffer_extend(buffer, more), 0, more);
    }
    memcpy(buffer->bytes + offset, bytes, size);
    return KEEL_OK;
}

#endif
