/* Saying what happens in a job, and what has gone wrong. */
#ifndef KEEL_SIM_TRACE_H
#define KEEL_SIM_TRACE_H

#include <stdbool.h>

#include "recovery/recovery.h"

enum promise { PROMISE_RIGHT, PROMISE_ENDS, PROMISE_LEAST_LOSS, PROMISE_BOUNDED };

/* A failure prints the last so many lines of the trace; with SIZE_MAX, each is printed as it comes. */
extern size_t sim_trace_lines;
extern uint64_t sim_seed;
extern void (*sim_after_failure)(void);

/* The line begins with the time and the running task's name. */
#define TRACE(...) (KEEL_UNLIKELY(sim_trace_lines) ? sim_trace(__VA_ARGS__) : (void)0)
void sim_trace(const char *format, ...) __attribute__((format(printf, 1, 2)));
void trace_event(const struct keel_event *event);
void trace_action(const struct keel_action *action);

_Noreturn void sim_fail(enum promise broken, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* For what is the simulator's own trouble. */
_Noreturn void sim_give_up(const char *reason);

#endif
