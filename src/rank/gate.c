/* The way in and out of Keel: one thread at a time in a call, and no checkpoint in the middle of one.
 *
 * Most programs call from one thread only, and an atomic instruction would stall it until its last frame
 * had left the core. So the first thread to call owns the gate and passes with plain stores. When a second
 * one comes it takes that privilege away, at the price of a barrier on all cores, and from then on every
 * thread queues. */
#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <linux/membarrier.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "rank/hold.h"
#include "rank/process.h"

KEEL_THREAD_LOCAL struct keel_visitor keel_visitor;

static struct {
    atomic_bool queued_inside;
    bool owned; /* guarded by the queue */
    _Atomic uint32_t next_ticket, serving;
    _Atomic unsigned holders;
    atomic_bool closing;
    const struct keel_visitor *_Atomic last_caller;
} gate;

bool keel_inside(void)
{
    return keel_visitor.calls || keel_visitor.holds;
}

static void wake_waiting_thread(void)
{
    if (keel_process.joined)
        keel_arena_ring(&keel_process.shm.arena, keel_process.engine.log.bell);
}

static void take_privilege_away(void)
{
    atomic_store(&keel_gate.shared, true);
    if (syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0) ||
        syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0)) {
        /* Without that call, wait far longer than any store stays in a core. */
        const uint64_t end_ns = keel_now_ns() + 10 * KEEL_MS;
        while (keel_now_ns() < end_ns)
            sched_yield();
    }
    while (atomic_load_explicit(&keel_gate.owner_inside, memory_order_acquire)) {
        wake_waiting_thread();
        sched_yield();
    }
}

static void leave_queue(void)
{
    const uint32_t serving = atomic_fetch_add(&gate.serving, 1) + 1;
    if (atomic_load(&gate.next_ticket) != serving)
        syscall(SYS_futex, &gate.serving, FUTEX_WAKE_PRIVATE, INT_MAX);
}

static void wait_in_queue(bool urgent)
{
    const uint32_t ticket = atomic_fetch_add(&gate.next_ticket, 1);
    for (uint32_t serving; (serving = atomic_load(&gate.serving)) != ticket;) {
        if (urgent)
            wake_waiting_thread();
        syscall(SYS_futex, &gate.serving, FUTEX_WAIT_PRIVATE, serving, NULL);
    }
}

static void come_in_from_queue(void)
{
    keel_visitor.queued = true;
    atomic_store(&gate.queued_inside, true);
    atomic_store_explicit(&gate.last_caller, &keel_visitor, memory_order_relaxed);
}

static __attribute__((noinline)) void enter_slowly(bool urgent)
{
    if (keel_process.forked) {
        keel_visitor.calls = 0;
        fputs("keel: a forked child of a rank cannot call MPI\n", stderr);
        _exit(EXIT_FAILURE);
    }
    const int kept_errno = errno;
    wait_in_queue(urgent);
    if (!gate.owned) {
        gate.owned = keel_visitor.owns = true;
        atomic_store(&gate.last_caller, &keel_visitor);
        atomic_store(&keel_gate.owner_inside, true);
        leave_queue();
    } else {
        if (!atomic_load(&keel_gate.shared))
            take_privilege_away();
        come_in_from_queue();
    }
    errno = kept_errno;
}

static inline void go_out(void)
{
    if (KEEL_LIKELY(!keel_visitor.queued)) {
        atomic_store_explicit(&keel_gate.owner_inside, false, memory_order_release);
        return;
    }
    keel_visitor.queued = false;
    atomic_store(&gate.queued_inside, false);
    leave_queue();
}

void keel_gate_enter_slowly(void)
{
    enter_slowly(true);
}

void keel_rank_enter(void)
{
    keel_gate_enter();
}

void keel_rank_leave(void)
{
    if (keel_visitor.calls == 1) {
        keel_process_attend();
        if (KEEL_UNLIKELY(keel_process.engine.wire.wrote))
            keel_network_linger();
        go_out();
        atomic_signal_fence(memory_order_seq_cst);
    }
    keel_visitor.calls--;
}

bool keel_gate_enter_as_caller(void)
{
    if (keel_inside() || atomic_load_explicit(&gate.last_caller, memory_order_relaxed) != &keel_visitor)
        return false;
    keel_visitor.calls++;
    atomic_signal_fence(memory_order_seq_cst);
    if (keel_visitor.owns && keel_gate_enter_as_owner())
        return true;
    uint32_t ticket = atomic_load(&gate.serving);
    if (atomic_compare_exchange_strong(&gate.next_ticket, &ticket, ticket + 1)) {
        come_in_from_queue();
        return true;
    }
    keel_visitor.calls--;
    return false;
}

bool keel_gate_contended(void)
{
    return atomic_load_explicit(&keel_gate.shared, memory_order_relaxed) &&
           atomic_load(&gate.next_ticket) - atomic_load(&gate.serving) > (keel_visitor.queued ? 1U : 0U);
}

bool keel_gate_queues_on(uintptr_t futex)
{
    return futex == (uintptr_t)&gate.serving;
}

void keel_gate_let_others_in(void)
{
    static const char reason[] = "several of its threads call MPI at once";
    keel_lose_cover(reason);
    go_out();
    keel_visitor.owns = false;
    enter_slowly(false);
    keel_lose_cover(reason); /* another thread may have taken a checkpoint meanwhile */
}

bool keel_gate_still(void)
{
    const bool other_calls =
        !keel_visitor.calls && (atomic_load(&keel_gate.owner_inside) || atomic_load(&gate.queued_inside));
    return !other_calls && atomic_load(&gate.holders) == (keel_visitor.holds ? 1U : 0U);
}

void keel_gate_close(void)
{
    atomic_store(&gate.closing, true);
}

void keel_gate_after_fork(void)
{
    atomic_store(&gate.closing, false);
    keel_visitor.owns = false;
    atomic_store(&gate.last_caller, NULL);
    atomic_store(&gate.holders, keel_visitor.holds ? 1U : 0U);
}

static void begin_hold(void)
{
    if (!keel_visitor.holds++)
        atomic_fetch_add(&gate.holders, 1);
}

static void end_hold(void)
{
    if (keel_visitor.holds == 1)
        atomic_fetch_sub(&gate.holders, 1);
    keel_visitor.holds--;
}

static bool is_busy(void)
{
    return atomic_load(&keel_gate.owner_inside) || atomic_load(&gate.queued_inside) ||
           atomic_load(&gate.holders);
}

void keel_gate_stop_if_asked(void)
{
    if (KEEL_LIKELY(!keel_attention_is(KEEL_ATTENTION_STOP)) || keel_inside() || is_busy())
        return;
    begin_hold();
    keel_checkpoint_stop();
    end_hold();
}

static bool stillness_is_wanted(void)
{
    return keel_attention_is(KEEL_ATTENTION_STOP) ||
           atomic_load_explicit(&gate.closing, memory_order_relaxed);
}

/* Stopping or parking needs a moment with no hold, which holds that follow each other would never leave. The
 * wait is bounded, since this thread may have a lock that one of them needs. */
static void let_others_get_out(void)
{
    enum { MOST_NAPS = 100 };
    const struct timespec nap = keel_ns_timespec(KEEL_MS);
    const int kept_errno = errno;
    for (int naps = 0; naps < MOST_NAPS && stillness_is_wanted() && is_busy(); naps++)
        syscall(SYS_nanosleep, &nap, NULL);
    errno = kept_errno;
}

void keel_hold(void)
{
    if (KEEL_UNLIKELY(stillness_is_wanted()) && !keel_inside())
        let_others_get_out();
    keel_gate_stop_if_asked();
    begin_hold();
}

void keel_unhold(void)
{
    end_hold();
    keel_gate_stop_if_asked();
}
