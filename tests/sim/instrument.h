/* Included before every file of the simulator, the real layers' too. Each atomic operation becomes a point at
 * which the task may be held up or killed. */
#ifndef KEEL_SIM_INSTRUMENT_H
#define KEEL_SIM_INSTRUMENT_H

#include <stdatomic.h>

#include "base/bits.h"

extern uint64_t sim_fuel; /* points until the running task gives way */
void sim_preempt(void);

static inline void sim_point(void)
{
    if (KEEL_UNLIKELY(!--sim_fuel))
        sim_preempt();
}

/* There is one thread, so the orders are left out: what a weak memory model adds is not simulated. */
#ifdef __clang__
#define SIM_ATOMIC(operation, ...) (sim_point(), __c11_atomic_##operation(__VA_ARGS__, __ATOMIC_RELAXED))
#else
#define SIM_ATOMIC(operation, ...) (sim_point(), __atomic_##operation(__VA_ARGS__, __ATOMIC_RELAXED))
#define __atomic_load __atomic_load_n
#define __atomic_store __atomic_store_n
#define __atomic_exchange __atomic_exchange_n
#endif

#undef atomic_load
#undef atomic_store
#undef atomic_exchange
#undef atomic_fetch_add
#undef atomic_fetch_or
#undef atomic_load_explicit
#undef atomic_store_explicit
#undef atomic_exchange_explicit
#undef atomic_thread_fence
#define atomic_load(word) SIM_ATOMIC(load, word)
#define atomic_store(word, value) (SIM_ATOMIC(store, word, value), sim_point())
#define atomic_exchange(word, value) SIM_ATOMIC(exchange, word, value)
#define atomic_fetch_add(word, value) SIM_ATOMIC(fetch_add, word, value)
#define atomic_fetch_or(word, value) SIM_ATOMIC(fetch_or, word, value)
#define atomic_load_explicit(word, order) ((void)(order), atomic_load(word))
#define atomic_store_explicit(word, value, order) ((void)(order), atomic_store(word, value))
#define atomic_exchange_explicit(word, value, order) ((void)(order), atomic_exchange(word, value))
#define atomic_thread_fence(order) ((void)(order), sim_point())

/* Clearing the segments would cost more than a whole job. Instead each job has keys of its own, so that
 * what the one before has left there is only dirt. */
extern uint64_t sim_salt;
#define keel_scramble(value) keel_scramble((value) ^ sim_salt)
#include "log/record.h"
#undef keel_scramble

/* What plantings.py puts into its copies of the sources: whether this run is to have that fault. */
int sim_planted(const char *name);

#endif
