/* A wait that may give up, and gives up at the same point in a replay. */
#ifndef KEEL_RANK_DEADLINE_H
#define KEEL_RANK_DEADLINE_H

#include <stdint.h>

#include "rank/rank.h"

/* As keel_rank_wait, for about `timeout_ns` at most. Returns whether the condition holds. */
bool keel_rank_wait_for(keel_ready_fn *ready, void *argument, uint64_t timeout_ns);

#endif
