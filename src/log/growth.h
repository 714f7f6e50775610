/* Inside a log: when it gets more memory.
 *
 * That stalls its rank, and soon the ranks that wait for it. They lose least if each stall is long, and all
 * of them stall side by side. So a log that has to grow sets itself a *goal*, and its neighbours take that
 * over. */
#ifndef KEEL_LOG_GROWTH_H
#define KEEL_LOG_GROWTH_H

#include "log/log.h"

/* Gets memory for at least one more slot of this size, if it can. */
bool keel_growth_now(struct keel_log *log, enum keel_slot_size size);

/* Goes on to the goal, if a checkpoint has come in between. */
void keel_growth_resume(struct keel_log *log);

#endif
