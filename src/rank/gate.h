/* The usual way in and out of Keel, inline: for a binding whose calls are so short that two more would show.
 * The rest, and the reasons, are in gate.c. */
#ifndef KEEL_RANK_GATE_H
#define KEEL_RANK_GATE_H

#include <stdatomic.h>

#include "base/bits.h"
#include "rank/rank.h"

/* No lazy allocation behind an access, which may come from a signal handler. */
#define KEEL_THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))

struct keel_visitor {
    unsigned calls, holds; /* depths */
    bool owns;             /* it has the privilege */
    bool queued;           /* it came in by the queue */
};

struct keel_gate {
    atomic_bool owner_inside; /* pairs with `shared` across the barrier in take_privilege_away */
    atomic_bool shared;       /* a second thread has called */

    /* What may have to be seen to on the way out. */
    bool
        uses_network; /* some rank is on another host, or a restored process has yet to close its transport */
    const bool *unsettled;             /* the engine's */
    const _Atomic uint32_t *attention; /* the bell's once joined; before that, and in a child, a zero */
};

extern KEEL_THREAD_LOCAL struct keel_visitor keel_visitor;
extern struct keel_gate keel_gate;

/* The rest of an entry that has been counted in `calls`. */
void keel_gate_enter_slowly(void);

KEEL_INLINE bool keel_gate_enter_as_owner(void)
{
    atomic_store_explicit(&keel_gate.owner_inside, true, memory_order_relaxed);
    atomic_signal_fence(memory_order_seq_cst);
    if (KEEL_LIKELY(!atomic_load_explicit(&keel_gate.shared, memory_order_relaxed)))
        return true;
    atomic_store_explicit(&keel_gate.owner_inside, false, memory_order_release);
    keel_visitor.owns = false;
    return false;
}

/* As keel_rank_enter. */
KEEL_INLINE void keel_gate_enter(void)
{
    if (KEEL_UNLIKELY(keel_visitor.calls++))
        return;
    atomic_signal_fence(memory_order_seq_cst); /* the stop signal's handler looks at `calls` */
    if (KEEL_UNLIKELY(!keel_visitor.owns || !keel_gate_enter_as_owner()))
        keel_gate_enter_slowly();
}

/* As keel_rank_leave. */
KEEL_INLINE void keel_gate_leave(void)
{
    if (KEEL_UNLIKELY(keel_visitor.calls != 1 ||
                      (keel_visitor.queued | keel_gate.uses_network | *keel_gate.unsettled) ||
                      atomic_load_explicit(keel_gate.attention, memory_order_relaxed))) {
        keel_rank_leave();
        return;
    }
    atomic_store_explicit(&keel_gate.owner_inside, false, memory_order_release);
    atomic_signal_fence(memory_order_seq_cst);
    keel_visitor.calls = 0;
}

#endif
