/* What the kernel keeps for the process as a whole, other than memory and descriptors. It is saved into this
 * library's own memory, and so travels with the image. */
#ifndef KEEL_IMAGE_PROCESS_H
#define KEEL_IMAGE_PROCESS_H

#include <signal.h>
#include <stdint.h>

#include "base/error.h"
#include "image/table.h"

/* The kernel's own struct sigaction. */
struct keel_signal_action {
    void (*handler)(int, siginfo_t *, void *);
    uint64_t flags;
    void (*restorer)(void);
    uint64_t mask;
};

/* Called while frozen. `text` is room to read into. */
enum keel_status keel_process_save(struct keel_table *text, struct keel_error *why);

/* In a restored process: the first before it has other threads, the second once they have their ids. */
void keel_process_restore(void);
void keel_process_restore_signals(void);

/* Gives back what keel_process_save took, in either process. */
void keel_process_release(void);

#endif
