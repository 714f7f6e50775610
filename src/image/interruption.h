/* Keeping the freezing signal apart from the program's own, as seen by a thread that it woke from a sleep. */
#ifndef KEEL_IMAGE_INTERRUPTION_H
#define KEEL_IMAGE_INTERRUPTION_H

#include <stdint.h>
#include <ucontext.h>

/* First and last in the signal's handler. */
void keel_interruption_begin(const ucontext_t *context);
void keel_interruption_end(const ucontext_t *context);

/* If the calling thread is between those two, the address of the instruction at which it will go on; else 0.
 */
uint64_t keel_interrupted_at(void);

/* The kernel gives a signal for the process to the main thread if that takes it, and programs count on it to
 * end that thread's sleep. One that came during a freeze would go to whichever thread runs first. Called
 * before a thaw while the main thread is interrupted, this makes the others wait for it. */
void keel_interruption_favour_leader(void);
void keel_interruption_await_leader(void);

#endif
