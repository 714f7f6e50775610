/* Waits and tests, and what a rank does while nothing arrives: spin, then yield, then sleep. */
#include <sched.h>

#include "base/clock.h"
#include "base/rival.h"
#include "rank/collectives.h"
#include "rank/spin.h"

enum {
    INPUTS_PER_TEST = 256, /* so that a test ends under a flood */
    INPUTS_PER_TURN = 64,  /* among waiting threads: a change of turn costs far more than an input */
    EMPTY_TESTS_PER_YIELD = 1024,
    RIVALLED_TESTS_PER_YIELD = 32 * EMPTY_TESTS_PER_YIELD,
};

/* A sleep costs its waker a system call and its sleeper tens of microseconds, so a rank with a core of its
 * own sleeps only once that is small beside the wait. */
#define YIELD_NS (4 * KEEL_MS)
#define CROWDED_YIELD_NS (300 * KEEL_US)
#define RIVALLED_SPIN_NS (200 * KEEL_US)
#define FIRST_SLEEP_NS KEEL_MS
#define LONGEST_SLEEP_NS (128 * KEEL_MS)
#define CONTENDED_SLEEP_NS (100 * KEEL_US)

static struct keel_rival rival;

/* On a crowded host a slow yield is the job's own work. */
static void yield(uint64_t now_ns)
{
    sched_yield();
    if (!keel_process.crowded)
        keel_rival_note_yield(&rival, now_ns, keel_now_ns());
}

static void doze(struct keel_idleness *idleness, bool rivalled)
{
    struct keel_bell *bell = keel_process.engine.log.bell;
    if (!atomic_load_explicit(&bell->asleep, memory_order_relaxed)) {
        /* The caller polls once more before the sleep itself. The first is short, in case a sender's frame
         * was still on its way while it found this word clear: see keel_arena_ring. */
        atomic_store(&bell->asleep,
                     keel_process.engine.wire.online ? KEEL_ASLEEP_ON_SOCKET : KEEL_ASLEEP_ON_BELL);
        idleness->sleep_ns = FIRST_SLEEP_NS;
        if (!rivalled)
            sched_yield();
        return;
    }
    const uint64_t timeout_ns = keel_gate_contended() ? CONTENDED_SLEEP_NS : idleness->sleep_ns;
    if (keel_process.engine.wire.online)
        keel_network_sleep(timeout_ns);
    else
        keel_shm_sleep(bell, timeout_ns);
    idleness->sleep_ns = keel_min(keel_max(2 * idleness->sleep_ns, FIRST_SLEEP_NS), LONGEST_SLEEP_NS);
}

void keel_idle(struct keel_idleness *idleness)
{
    /* Nothing would wake a sleeper for such a provider. */
    if (KEEL_UNLIKELY(keel_process.polls_providers) && keel_collectives_poll())
        keel_rouse(idleness);
    if (idleness->polls < KEEL_SPIN_POLLS && !keel_process.crowded) {
        keel_spin(idleness->polls++);
        return;
    }
    if (KEEL_UNLIKELY(keel_process.alone))
        keel_alone_idle();
    const uint64_t now_ns = keel_now_ns();
    if (!idleness->since_ns) {
        idleness->since_ns = now_ns;
        if (keel_process.caught_up && !keel_process.crowded)
            keel_log_prepare(&keel_process.engine.log);
        if (keel_process.homing)
            keel_home_return(now_ns);
    }
    const bool rivalled = keel_rival_is_there(&rival, now_ns);
    const uint64_t awake_ns = keel_process.crowded ? CROWDED_YIELD_NS
                              : rivalled           ? RIVALLED_SPIN_NS
                                                   : YIELD_NS;
    if (idleness->sleep_ns || now_ns - idleness->since_ns >= awake_ns)
        doze(idleness, rivalled);
    else if (rivalled)
        keel_spin_relax();
    else
        yield(now_ns);
}

void keel_rouse(struct keel_idleness *idleness)
{
    if (KEEL_UNLIKELY(idleness->sleep_ns)) {
        atomic_store_explicit(&keel_process.engine.log.bell->asleep, KEEL_AWAKE, memory_order_relaxed);
        keel_stall_wake();
    }
    *idleness = (struct keel_idleness){0};
}

bool keel_request_is_done(void *request)
{
    return ((const struct keel_request *)request)->done;
}

__attribute__((noinline)) static void wait_in_general(keel_ready_fn *ready, void *argument, unsigned polls)
{
    struct keel_engine *engine = &keel_process.engine;
    struct keel_idleness idleness = {.polls = polls};
    for (unsigned inputs = 0; !ready(argument);) {
        bool turn_over = true;
        if (keel_engine_progress(engine, true)) {
            turn_over = ++inputs % INPUTS_PER_TURN == 0;
            keel_rouse(&idleness);
            if (ready(argument))
                return;
        } else if (!engine->unsettled) {
            keel_idle(&idleness);
            if (KEEL_UNLIKELY(idleness.sleep_ns))
                keel_stall_sleep(ready == keel_request_is_done ? NULL : ready, argument);
        }
        keel_process_attend();
        if (turn_over && KEEL_UNLIKELY(keel_gate_contended()) && keel_process.caught_up)
            keel_gate_let_others_in();
    }
    keel_rouse(&idleness);
}

/* Most waits end while the rank spins, and are spared all the rest. */
KEEL_INLINE void wait_until(keel_ready_fn *ready, void *argument)
{
    struct keel_engine *engine = &keel_process.engine;
    unsigned polls = 0;
    if (ready(argument))
        return;
    while (KEEL_LIKELY(polls < KEEL_SPIN_POLLS && !keel_spin_is_disturbed())) {
        if (!keel_engine_progress(engine, true))
            keel_spin(polls++);
        else if (ready(argument))
            return;
        else
            polls = 0;
    }
    wait_in_general(ready, argument, polls);
}

void keel_wait_on(keel_ready_fn *ready, void *argument)
{
    wait_until(ready, argument);
}

void keel_rank_wait(keel_ready_fn *ready, void *argument)
{
    keel_engine_begin(&keel_process.engine);
    keel_wait_on(ready, argument);
}

void keel_rank_wait_request(struct keel_request *request)
{
    keel_engine_begin(&keel_process.engine);
    wait_until(keel_request_is_done, request);
}

/* A program that polls is waiting too, perhaps for a rank that needs this core. */
static void after_empty_test(void)
{
    static unsigned empty_tests;
    if (KEEL_UNLIKELY(keel_process.alone))
        keel_alone_idle();
    if (KEEL_UNLIKELY(keel_process.polls_providers))
        keel_collectives_poll();
    if (!keel_process.caught_up || (!keel_process.crowded && ++empty_tests % EMPTY_TESTS_PER_YIELD))
        return;
    const uint64_t now_ns = keel_now_ns();
    if (!keel_rival_is_there(&rival, now_ns) || empty_tests % RIVALLED_TESTS_PER_YIELD == 0)
        yield(now_ns);
}

bool keel_rank_test(keel_ready_fn *ready, void *argument)
{
    struct keel_engine *engine = &keel_process.engine;
    keel_engine_begin(engine);
    for (int inputs = 0; !ready || !ready(argument); inputs++) {
        if (inputs == INPUTS_PER_TEST || !keel_engine_progress(engine, false)) {
            if (!inputs)
                after_empty_test();
            return false;
        }
    }
    return true;
}
