/* Allocations without which the keel command cannot go on. If one fails, the process ends at once with a
 * message. That is as safe as its death at any other moment: the ranks die with it, and the last checkpoint
 * stands. */
#ifndef KEEL_JOB_MEMORY_H
#define KEEL_JOB_MEMORY_H

/* Returns its argument, unless that is NULL. */
void *keel_needed(void *allocated);

/* Treats all of libev's and Jansson's so. The one would abort, and the other take a want of memory for a
 * fault in the text that it reads, or leave a part out of the one that it writes. Call it before either is
 * used. */
void keel_memory_guard_libraries(void);

#endif
