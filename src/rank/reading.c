#include "rank/reading.h"

#include <errno.h>

#include "rank/process.h"

static enum keel_reading read_inside(uint16_t source, bool (*read)(const void *what, void *value),
                                     const void *what, void *value, size_t bytes)
{
    struct keel_journal *journal = &keel_process.engine.journal;
    struct keel_idleness idleness = {0};
    /* The journal may be full until a checkpoint, and this process restored from that one. */
    while (!journal->replaying) {
        if (!read(what, value))
            return KEEL_READING_FAILED;
        if (keel_journal_note_reading(journal, source, value, bytes)) {
            keel_rouse(&idleness);
            return KEEL_READING_FRESH;
        }
        keel_engine_check_log(&keel_process.engine);
        keel_idle(&idleness);
        keel_process_attend();
    }
    if (keel_journal_recall_reading(journal, source, value, bytes))
        return KEEL_READING_RECALLED;
    return read(what, value) ? KEEL_READING_SURPLUS : KEEL_READING_FAILED;
}

enum keel_reading keel_read(uint16_t source, bool (*read)(const void *what, void *value), const void *what,
                            void *value, size_t bytes)
{
    if (!keel_process.protect || !keel_process.joined || !keel_gate_enter_as_caller())
        return read(what, value) ? KEEL_READING_FRESH : KEEL_READING_FAILED;
    const enum keel_reading reading = read_inside(source, read, what, value, bytes);
    const int kept_errno = errno;
    keel_rank_leave();
    errno = kept_errno;
    return reading;
}
