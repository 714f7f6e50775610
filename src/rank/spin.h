/* The first stage of a wait, in which a rank with a core of its own only polls. */
#ifndef KEEL_RANK_SPIN_H
#define KEEL_RANK_SPIN_H

#include "base/prefetch.h"
#include "log/forecast.h"
#include "rank/process.h"

enum { KEEL_SPIN_POLLS = 1024, KEEL_LINES_PER_POLL = 32 };

static inline void keel_spin_relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#endif
}

/* Returns whether anything was left to fetch. */
static inline bool keel_spin_warm(struct keel_log *log)
{
    struct keel_cold *cold = &log->cold;
    if (cold->at >= cold->end) {
        if (!cold->more_bytes)
            return false;
        keel_forecast_next_slot(log);
    }
    for (int i = 0; i < KEEL_LINES_PER_POLL && cold->at < cold->end; i++, cold->at += KEEL_LINE_BYTES)
        keel_prefetch_for_writing(cold->at);
    return true;
}

/* Between two polls; `polls` have come before. */
KEEL_INLINE void keel_spin(unsigned polls)
{
    struct keel_log *log = &keel_process.engine.log;
    if (!polls)
        keel_forecast_writes(log);
    if (!keel_spin_warm(log))
        keel_spin_relax();
}

/* Whether a wait has more to do than to poll. */
KEEL_INLINE bool keel_spin_is_disturbed(void)
{
    return (keel_process.engine.unsettled | keel_gate.uses_network | keel_process.crowded |
            keel_process.polls_providers) ||
           keel_gate_is_shared() || keel_attention_is(KEEL_ATTENTION_STOP);
}

/* keel_rank_wait, after its tick. */
void keel_wait_on(keel_ready_fn *ready, void *argument);
bool keel_request_is_done(void *request);

#endif
