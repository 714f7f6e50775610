/* What interposed C library functions need from the rank. All of it is callable from any thread, in any
 * process that has the library loaded, before keel_rank_join too. */
#ifndef KEEL_RANK_HOLD_H
#define KEEL_RANK_HOLD_H

#include <stdbool.h>

/* Whether this thread is running Keel's code, or a hold: its calls are then not the program's. */
bool keel_inside(void);

/* No checkpoint is taken between these two; one that is due may be taken in either. They nest, keep
 * errno, and must not enclose anything that may sleep for long. */
void keel_hold(void);
void keel_unhold(void);

/* Gives up replay until the next checkpoint. Call it before doing what cannot be repeated. */
void keel_lose_cover(const char *reason);

#endif
