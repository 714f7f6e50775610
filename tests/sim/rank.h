/* What a made-up program gets in place of src/rank/rank.h. All of it is for the running rank. */
#ifndef KEEL_SIM_RANK_H
#define KEEL_SIM_RANK_H

#include "world.h"

typedef bool ready_fn(void *argument);

/* Ends a call that has posted something. Waits and tests end theirs themselves. */
void rank_leave(void);
void rank_wait(ready_fn *ready, void *argument);
bool rank_test(ready_fn *ready, void *argument);

/* Outside Keel, where a checkpoint's signal may find it. */
void rank_compute(uint64_t duration_ns);
uint64_t rank_read_clock(void);
void rank_lose_cover(const char *reason);
_Noreturn void rank_crash(void);

#endif
