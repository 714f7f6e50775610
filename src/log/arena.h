/* The arena: all the logs of one host, in one piece of memory that outlives any rank.
 *
 *     shape | a bell for each rank | their whereabouts | tables for each rank | segments for each rank
 *
 * It has a place for every rank of the job, but is sparse: only what has been used takes memory. Every shared
 * word has one writer at a time and no lock, and stores are ordered so that a death between any two of them
 * leaves it usable. */
#ifndef KEEL_LOG_ARENA_H
#define KEEL_LOG_ARENA_H

#include <stdbool.h>

#include "base/page.h"
#include "log/board.h"
#include "log/record.h"

#define KEEL_LOG_LEAST_BYTES KEEL_MIB
#define KEEL_LOG_WORTH_TRIMMING_BYTES (32 * KEEL_MIB) /* a smaller log is cheaper to keep */
#define KEEL_LOG_STOPPING_BYTES (3 * KEEL_MIB) /* what a log may take between its alarm and a checkpoint */
#define KEEL_LARGE_SLOT_BYTES (128 * KEEL_KIB)
#define KEEL_NO_SLOT UINT32_MAX

enum { KEEL_MAX_RANKS = 1 << 20 };

/* A slot is the place of a segment. Quiet streams use small ones, so that they cost little. An alias has no
 * memory: its segment is the one in a large slot, which another channel has had first (alias.h). */
enum keel_slot_size { KEEL_SLOT_LARGE, KEEL_SLOT_SMALL, KEEL_SLOT_ALIAS, KEEL_SLOT_SIZES };

static inline size_t keel_slot_bytes(enum keel_slot_size size)
{
    return size == KEEL_SLOT_LARGE ? KEEL_LARGE_SLOT_BYTES : size == KEEL_SLOT_SMALL ? 4 * KEEL_KIB : 0;
}

/* Streams 0 to ranks - 1 are the channels; these follow. */
enum keel_journal_stream { KEEL_JOURNAL_INPUTS, KEEL_JOURNAL_READINGS, KEEL_JOURNAL_STREAMS };

struct keel_shape {
    uint64_t ranks;
    uint64_t log_limit_bytes;
    uint64_t name;     /* random; of this arena */
    uint64_t password; /* in every packet; the same on all hosts, and new with each set of arenas */
};

/* What a rank and its keeper tell each other about the log as a whole. */
struct keel_ledger {
    alignas(2 * KEEL_LINE_BYTES) _Atomic uint64_t tick; /* the furthest that any incarnation has come */
    _Atomic uint64_t records;
    alignas(2 * KEEL_LINE_BYTES) _Atomic uint32_t backed[KEEL_SLOT_SIZES]; /* slots that have memory */
    _Atomic uint32_t starved;
    _Atomic uint64_t alarm_bytes;      /* set by the keeper, and swapped for 0 by the rank that raises it */
    _Atomic uint64_t growth_ns;        /* that the job has lost to getting this log's memory */
    _Atomic uint64_t goal_bytes;       /* of large slots, while the log grows towards it (growth.h); else 0 */
    uint64_t spilt_bytes, spill_turns; /* the keeper's */
};

/* The three counts are of segments, and released <= read <= opened. */
struct keel_stream_head {
    /* The writer's. `opened` is stored with release once the newest segment's slot says what it holds. */
    alignas(KEEL_LINE_BYTES) _Atomic uint64_t opened;
    _Atomic uint32_t newest_slot;
    /* The reader's; a journal's writer is its reader. `read`, the credit, is stored with release after the
     * last use of a segment. `read_offset` is the place in the next one, and is true while ranks are stopped.
     */
    uint32_t read_offset;
    _Atomic uint64_t read;
    /* The keeper's. Segments before `released` are in the spill, or older than the checkpoint. */
    _Atomic uint64_t released;
    uint64_t first_spilt; /* the offset of a struct keel_spilt, or 0 */
    union {
        uint64_t last_spilt;
        uint64_t trimmed_offset; /* until one is spilt: the reader's place in segment `released` at the
                                    checkpoint */
    };
    /* For keel_keeper_traffic: the records in sealed segments, by the writer; and all that the keeper has
     * told. */
    _Atomic uint64_t sealed_bytes;
    uint64_t told_bytes;
};

struct keel_slot {
    _Atomic uint64_t identity; /* of the segment in it, or 0 */
    _Atomic uint32_t next;     /* a hint at the slot of the stream's next segment */
    uint32_t used_bytes;       /* with the seal; set just before that */
    union {
        _Atomic uint32_t holders; /* the segments that keep it from being reused: its own, and its aliases */
        uint32_t original;        /* of an alias: the large slot */
    };
    uint32_t stamp; /* of an alias: that of all its frames */
};

/* In the spill, each segment's bytes follow one of these; or they are those of an earlier one, which is then
 * its `original`. */
struct keel_spilt {
    alignas(KEEL_LINE_BYTES) uint64_t identity;
    uint64_t next;           /* offset of the stream's next one, or 0 */
    uint64_t used_bytes;     /* that follow */
    uint64_t checksum;       /* of those; or if there is an original, keel_spilt_alias_checksum */
    uint64_t trimmed_offset; /* in a stream's first */
    uint64_t original;       /* its offset, or 0 */
    uint64_t stamp;          /* with an original: as in struct keel_slot */
};

/* How the arena's users reach the machine, or a simulation of it. */
struct keel_arena_ops {
    /* Gives this range memory, so that using it cannot fault. Returns false if there is none. */
    bool (*back)(void *context, char *start, size_t bytes);
    /* Wakes the rank that sleeps on the bell; `asleep` was `sleep` and has just been cleared. */
    void (*wake)(void *context, struct keel_bell *bell, enum keel_sleep sleep);
    /* May be NULL. Reads a word that another rank has written, and says whether that took as long as it does
     * between cores that share no cache. */
    bool (*comes_slowly)(void *context, const _Atomic uint64_t *word);
};

/* One process's view of an arena. */
struct keel_arena {
    char *base;
    size_t bytes;
    int ranks;
    const struct keel_arena_ops *ops;
    void *context;

    uint32_t slots[KEEL_SLOT_SIZES]; /* in each log; numbered in the order of the sizes */
    size_t whereabouts_offset;
    size_t tables_offset, tables_bytes, heads_offset, slots_offset;
    size_t segments_offset, segments_bytes;
};

/* Works out the sizes and offsets. The caller then sets `base`, to zeroed memory aligned for huge pages. */
void keel_arena_measure(struct keel_arena *arena, struct keel_shape shape);

/* The slot that holds a segment, or KEEL_NO_SLOT. `hint` may be anything; it helps if it is
 * that slot, or the one of the segment before. */
uint32_t keel_arena_find(const struct keel_arena *arena, int owner, int stream, uint64_t ordinal,
                         uint32_t hint);

/* Gives memory to at least one more of the owner's slots of this size, if it can. */
bool keel_arena_grow(const struct keel_arena *arena, int owner, enum keel_slot_size size);

/* Tells the receiver that a channel from the sender exists. Saying it again does no harm. */
void keel_arena_announce(const struct keel_arena *arena, int sender, int receiver);

enum { KEEL_BELLS_OFFSET = 4096 };

static inline int keel_arena_streams(const struct keel_arena *arena)
{
    return arena->ranks + KEEL_JOURNAL_STREAMS;
}

static inline size_t keel_arena_unit(const struct keel_arena *arena, int stream)
{
    return stream < arena->ranks ? KEEL_CHANNEL_UNIT : KEEL_JOURNAL_UNIT;
}

static inline struct keel_bell *keel_arena_bell(const struct keel_arena *arena, int rank)
{
    return (struct keel_bell *)(arena->base + KEEL_BELLS_OFFSET) + rank;
}

static inline struct keel_shape *keel_arena_shape(const struct keel_arena *arena)
{
    return (struct keel_shape *)arena->base;
}

static inline struct keel_whereabouts *keel_arena_whereabouts(const struct keel_arena *arena, int rank)
{
    return (struct keel_whereabouts *)(arena->base + arena->whereabouts_offset) + rank;
}

static inline struct keel_ledger *keel_arena_ledger(const struct keel_arena *arena, int owner)
{
    return (struct keel_ledger *)(arena->base + arena->tables_offset + (size_t)owner * arena->tables_bytes);
}

/* A bit for each rank that has a channel to this one. */
static inline _Atomic uint64_t *keel_arena_callers(const struct keel_arena *arena, int rank)
{
    return (_Atomic uint64_t *)(keel_arena_ledger(arena, rank) + 1);
}

static inline struct keel_stream_head *keel_arena_head(const struct keel_arena *arena, int owner, int stream)
{
    return (struct keel_stream_head *)((char *)keel_arena_ledger(arena, owner) + arena->heads_offset) +
           stream;
}

static inline struct keel_slot *keel_arena_slot(const struct keel_arena *arena, int owner, uint32_t slot)
{
    return (struct keel_slot *)((char *)keel_arena_ledger(arena, owner) + arena->slots_offset) + slot;
}

/* For KEEL_SLOT_SIZES, the number of all slots. */
static inline uint32_t keel_arena_first_slot(const struct keel_arena *arena, enum keel_slot_size size)
{
    return (size > KEEL_SLOT_LARGE ? arena->slots[KEEL_SLOT_LARGE] : 0) +
           (size > KEEL_SLOT_SMALL ? arena->slots[KEEL_SLOT_SMALL] : 0) +
           (size > KEEL_SLOT_ALIAS ? arena->slots[KEEL_SLOT_ALIAS] : 0);
}

static inline enum keel_slot_size keel_arena_slot_size(const struct keel_arena *arena, uint32_t slot)
{
    if (slot < arena->slots[KEEL_SLOT_LARGE])
        return KEEL_SLOT_LARGE;
    return slot < keel_arena_first_slot(arena, KEEL_SLOT_ALIAS) ? KEEL_SLOT_SMALL : KEEL_SLOT_ALIAS;
}

/* Not for an alias. */
static inline char *keel_arena_segment(const struct keel_arena *arena, int owner, uint32_t slot)
{
    const size_t large = keel_min(slot, arena->slots[KEEL_SLOT_LARGE]);
    return arena->base + arena->segments_offset + (size_t)owner * arena->segments_bytes +
           large * keel_slot_bytes(KEEL_SLOT_LARGE) + (slot - large) * keel_slot_bytes(KEEL_SLOT_SMALL);
}

/* There is no fence between the caller's store and this load of `asleep`, since one would slow every
 * send. The sleeper makes up for it: it polls again after setting the word, and its sleeps time out. */
static inline bool keel_bell_has_sleeper(const struct keel_bell *bell)
{
    atomic_signal_fence(memory_order_seq_cst);
    return atomic_load_explicit(&bell->asleep, memory_order_relaxed);
}

static inline void keel_arena_ring(const struct keel_arena *arena, struct keel_bell *bell)
{
    if (KEEL_LIKELY(!keel_bell_has_sleeper(bell)))
        return;
    const enum keel_sleep sleep = atomic_exchange(&bell->asleep, KEEL_AWAKE);
    if (sleep)
        arena->ops->wake(arena->context, bell, sleep);
}

#endif
