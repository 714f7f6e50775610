/* The wait is a run of tests, each with a tick of its own. Only the one after which it gives up is
 * journalled, as a reading, so a long wait writes no more than a short one. */
#include "rank/deadline.h"

#include "rank/clocks.h"
#include "rank/process.h"
#include "rank/reading.h"

/* A journal that has no room puts the end off until it has. */
static bool gives_up(bool expired)
{
    struct keel_journal *journal = &keel_process.engine.journal;
    char nothing = 0;
    if (journal->replaying)
        return keel_journal_recall_reading(journal, KEEL_SOURCE_TIMEOUT, &nothing, sizeof nothing);
    if (!expired)
        return false;
    if (keel_journal_note_reading(journal, KEEL_SOURCE_TIMEOUT, &nothing, sizeof nothing))
        return true;
    keel_engine_check_log(&keel_process.engine);
    return false;
}

/* A test asks once more for each input, which is how the wait sees that it is not idle. */
struct condition {
    keel_ready_fn *ready;
    void *argument;
    unsigned askings;
};

static bool ask(void *argument)
{
    struct condition *condition = argument;
    condition->askings++;
    return condition->ready(condition->argument);
}

bool keel_rank_wait_for(keel_ready_fn *ready, void *argument, uint64_t timeout_ns)
{
    /* The program's clock, which does not jump when the rank is restored on another host. */
    const uint64_t start_ns = keel_clock_peek_ns(CLOCK_MONOTONIC);
    struct keel_idleness idleness = {0};
    struct condition condition = {.ready = ready, .argument = argument};
    bool holds;
    for (; !(holds = keel_rank_test(ask, &condition)); condition.askings = 0) {
        const uint64_t spent_ns = keel_clock_peek_ns(CLOCK_MONOTONIC) - start_ns;
        if (gives_up(spent_ns >= timeout_ns))
            break;
        if (condition.askings > 1) {
            keel_rouse(&idleness);
        } else if (!keel_process.engine.unsettled) {
            if (spent_ns < timeout_ns)
                idleness.sleep_ns = keel_min(idleness.sleep_ns, timeout_ns - spent_ns);
            keel_idle(&idleness);
        }
        keel_process_attend();
        if (keel_gate_contended() && keel_process.caught_up)
            keel_gate_let_others_in();
    }
    keel_rouse(&idleness);
    return holds;
}
