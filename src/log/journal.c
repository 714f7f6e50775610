#include "log/journal.h"

#include <assert.h>

void keel_journal_init(struct keel_journal *journal, struct keel_log *log)
{
    const int ranks = log->shelf.arena->ranks;
    *journal = (struct keel_journal){
        .log = log, .inputs = ranks + KEEL_JOURNAL_INPUTS, .readings = ranks + KEEL_JOURNAL_READINGS};
    keel_journal_rewind(journal);
}

void keel_journal_rewind(struct keel_journal *journal)
{
    journal->replaying = true;
    journal->last_tick = keel_max(journal->tick, atomic_load(&journal->log->ledger->tick));
}

static const struct keel_record *peek(struct keel_journal *journal, int stream)
{
    return keel_cursor_peek(&journal->log->streams[stream].repeat, &journal->log->shelf);
}

static void skip(struct keel_journal *journal, int stream)
{
    keel_cursor_skip(&journal->log->streams[stream].repeat, KEEL_JOURNAL_UNIT);
}

static uint64_t tick_of(const struct keel_record *entry)
{
    uint64_t tick;
    memcpy(&tick, entry->body, sizeof tick);
    return tick;
}

static bool holds_frame(const struct keel_record *entry)
{
    const size_t lead = sizeof(uint64_t) + sizeof(struct keel_record);
    return entry->size >= lead &&
           entry->size - lead == keel_record_header(entry->body + sizeof(uint64_t)).size;
}

bool keel_journal_exhausted(struct keel_journal *journal)
{
    return journal->tick >= journal->last_tick && !peek(journal, journal->inputs) &&
           !peek(journal, journal->readings);
}

enum keel_status keel_journal_go_live(struct keel_journal *journal, struct keel_error *why)
{
    struct keel_log *log = journal->log;
    while (peek(journal, journal->readings))
        skip(journal, journal->readings);
    if (peek(journal, journal->inputs))
        return keel_fail(why, KEEL_ERR_DIVERGED, "its calls do not fit its journal");
    for (int peer = 0; peer < log->shelf.arena->ranks; peer++)
        if (peek(journal, peer))
            return keel_fail(why, KEEL_ERR_DIVERGED, "it did not repeat a message to rank %d", peer);
    if (log->shelf.missing)
        return keel_fail(why, KEEL_ERR_DIVERGED, "a part of the logs is missing");
    keel_log_reopen(log);
    journal->replaying = false;
    return KEEL_OK;
}

enum keel_recall keel_journal_recall(struct keel_journal *journal, struct keel_input *input)
{
    const struct keel_record *entry = peek(journal, journal->inputs);
    if (!entry || tick_of(entry) > journal->tick)
        return KEEL_RECALL_NONE;
    *input = (struct keel_input){.kind = entry->kind, .peer = (int)entry->stamp};
    if (input->kind == KEEL_INPUT_FETCH && holds_frame(entry))
        input->frame = entry->body + sizeof journal->tick;
    return tick_of(entry) == journal->tick ? KEEL_RECALL_FOUND : KEEL_RECALL_MISSED;
}

bool keel_journal_note_frame(struct keel_journal *journal, const struct keel_input *input)
{
    const size_t frame_bytes = sizeof(struct keel_record) + keel_record_header(input->frame).size;
    const size_t body_bytes = sizeof journal->tick + frame_bytes;
    struct keel_record *entry =
        keel_log_reserve(journal->log, journal->inputs, body_bytes, KEEL_JOURNAL_UNIT);
    if (!entry)
        return false;
    memcpy(entry->body, &journal->tick, sizeof journal->tick);
    /* All but its mark. That has the key of this rank's channel to itself, which may get this memory next. */
    char *copy = memset(entry->body + sizeof journal->tick, 0, sizeof entry->mark);
    memcpy(copy + sizeof entry->mark, (const char *)input->frame + sizeof entry->mark,
           frame_bytes - sizeof entry->mark);
    keel_log_commit(journal->log, journal->inputs, body_bytes, KEEL_JOURNAL_UNIT, KEEL_INPUT_FETCH,
                    (uint32_t)input->peer);
    keel_journal_count_record(journal);
    return true;
}

void keel_journal_drop(struct keel_journal *journal)
{
    skip(journal, journal->inputs);
}

bool keel_journal_note_reading(struct keel_journal *journal, uint16_t source, const void *value, size_t bytes)
{
    assert(source != KEEL_RECORD_SEAL && bytes <= KEEL_READING_MAX_BYTES);
    struct keel_log *log = journal->log;
    const size_t body_bytes = sizeof journal->tick + bytes;
    if (!keel_log_logging(log))
        return true;
    struct keel_record *entry = keel_log_reserve(log, journal->readings, body_bytes, KEEL_JOURNAL_UNIT);
    if (!entry)
        return false;
    memcpy(entry->body, &journal->tick, sizeof journal->tick);
    memcpy(entry->body + sizeof journal->tick, value, bytes);
    keel_log_commit(log, journal->readings, body_bytes, KEEL_JOURNAL_UNIT, source, 0);
    keel_journal_count_record(journal);
    return true;
}

bool keel_journal_recall_reading(struct keel_journal *journal, uint16_t source, void *value, size_t bytes)
{
    const struct keel_record *entry;
    while ((entry = peek(journal, journal->readings)) && tick_of(entry) < journal->tick)
        skip(journal, journal->readings);
    if (!entry || tick_of(entry) != journal->tick || entry->kind != source ||
        entry->size != sizeof journal->tick + bytes)
        return false;
    memcpy(value, entry->body + sizeof journal->tick, bytes);
    skip(journal, journal->readings);
    return true;
}
