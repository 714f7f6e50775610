/* The journal: what a rank learnt from outside, in order, and the clock that places it.
 *
 * The clock ticks at each point where the outside can make a difference: the start of a test or a wait, and
 * each attempt to write frames. Given the same inputs, a program ticks the same way. An input carries the
 * tick at which it was applied, and a frame the tick at which it was written, so what did not happen (an
 * empty poll, a stalled send) needs no entry.
 *
 * A restored rank replays until its clock passes the last tick that its predecessors published. */
#ifndef KEEL_LOG_JOURNAL_H
#define KEEL_LOG_JOURNAL_H

#include <string.h>

#include "base/prefetch.h"
#include "log/log.h"

enum keel_input_kind {
    KEEL_INPUT_TAKE = 1, /* the next frame from the peer was taken */
    KEEL_INPUT_RESUME,   /* stalled sends to the peer went on */
    KEEL_INPUT_FETCH, /* as TAKE, from another host; the entry holds the frame, whose log is out of reach */
};

struct keel_input {
    enum keel_input_kind kind;
    int peer;
    const void *frame; /* of TAKE and FETCH: a record, at any alignment */
};

struct keel_journal {
    struct keel_log *log;
    uint64_t tick;
    bool replaying;
    uint64_t last_tick;   /* of the replay */
    int inputs, readings; /* stream numbers */
};

enum keel_recall {
    KEEL_RECALL_FOUND,
    KEEL_RECALL_NONE,   /* not at this tick */
    KEEL_RECALL_MISSED, /* there is one from an earlier tick, which the replay has not come by */
};

void keel_journal_init(struct keel_journal *journal, struct keel_log *log);

/* Starts a replay, which may turn out empty. The log has been rewound. */
void keel_journal_rewind(struct keel_journal *journal);

/* Whether the replay has come to its last tick and used every entry. */
bool keel_journal_exhausted(struct keel_journal *journal);

/* Ends the replay and reopens the log. Fails if an input or a frame has not been repeated. */
enum keel_status keel_journal_go_live(struct keel_journal *journal, struct keel_error *why);

/* In a replay: the input of this tick, if one is left. It stays the next one until it is dropped. */
enum keel_recall keel_journal_recall(struct keel_journal *journal, struct keel_input *input);
void keel_journal_drop(struct keel_journal *journal);

/* Readings are what the program got from clocks and other sources outside Keel. `source` is not 0. They
 * are advice: one that a replay does not ask for, or asks for in vain, is no fault. */
enum { KEEL_READING_MAX_BYTES = 512 };
bool keel_journal_note_reading(struct keel_journal *journal, uint16_t source, const void *value,
                               size_t bytes);
bool keel_journal_recall_reading(struct keel_journal *journal, uint16_t source, void *value, size_t bytes);

/* Only while live. Published before anything that happens at the new tick. */
static inline void keel_journal_tick(struct keel_journal *journal)
{
    atomic_store_explicit(&journal->log->ledger->tick, ++journal->tick, memory_order_relaxed);
    atomic_signal_fence(memory_order_seq_cst);
}

static inline void keel_journal_count_record(struct keel_journal *journal)
{
    _Atomic uint64_t *records = &journal->log->ledger->records;
    atomic_store_explicit(records, atomic_load_explicit(records, memory_order_relaxed) + 1,
                          memory_order_relaxed);
}

bool keel_journal_note_frame(struct keel_journal *journal, const struct keel_input *input);

/* As keel_journal_note, for an input with no frame in its entry; but it opens no segment. */
KEEL_INLINE bool keel_journal_note_if_room(struct keel_journal *journal, enum keel_input_kind kind, int peer)
{
    enum { STRIDE = sizeof(struct keel_record) + sizeof journal->tick, AHEAD_BYTES = 8 * KEEL_LINE_BYTES };
    if (keel_log_logging(journal->log)) {
        struct keel_stream *inputs = &journal->log->streams[journal->inputs];
        if (KEEL_UNLIKELY(inputs->end - inputs->at < STRIDE))
            return false;
        /* Stores leave a core in order, so one that missed the cache would hold up the next frame. */
        keel_prefetch_for_writing(inputs->at + AHEAD_BYTES);
        memcpy(inputs->at + sizeof(struct keel_record), &journal->tick, sizeof journal->tick);
        keel_stream_append(inputs, sizeof journal->tick, STRIDE, (uint16_t)kind, (uint32_t)peer);
    }
    keel_journal_count_record(journal);
    return true;
}

/* Only while live, and before the input has any effect. False means no room: do not apply it yet. */
KEEL_INLINE bool keel_journal_note(struct keel_journal *journal, const struct keel_input *input)
{
    if (KEEL_UNLIKELY(input->kind == KEEL_INPUT_FETCH) && keel_log_logging(journal->log))
        return keel_journal_note_frame(journal, input);
    return keel_journal_note_if_room(journal, input->kind, input->peer) ||
           (keel_log_reserve(journal->log, journal->inputs, sizeof journal->tick, KEEL_JOURNAL_UNIT) &&
            keel_journal_note_if_room(journal, input->kind, input->peer));
}

#endif
