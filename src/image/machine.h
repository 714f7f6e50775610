/* What C cannot say: switching stacks, starting threads on old ones, and replacing all of memory. */
#ifndef KEEL_IMAGE_MACHINE_H
#define KEEL_IMAGE_MACHINE_H

#include <stdbool.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

/* Pushes the registers that a call preserves, notes the stack pointer in `*context`, and calls `function`,
 * on the stack that ends at `stack_top` unless that is NULL. Returns false when the function does, and true
 * in a thread that resumes the context. */
bool keel_machine_call(void **context, void (*function)(void *), void *argument, void *stack_top);
_Noreturn void keel_machine_resume(void *context);

/* Starts a thread that resumes `context`. Returns its id or a negated error number. */
long keel_machine_clone(unsigned long flags, void *context, uint64_t thread_pointer);

/* Where a signal handler returns to. */
void keel_machine_sigreturn(void);

struct keel_machine_step {
    long call; /* a system call's number; negative in the last step */
    long arguments[6];
};

/* Code that runs from any address and touches no memory but its steps. It makes each call in turn. The last
 * step's arguments are a function, its argument and its stack; then the text and length of a complaint, with
 * which the process exits if a call fails. */
typedef void keel_machine_stepper(const struct keel_machine_step *steps);
extern const char keel_machine_stepper_start[], keel_machine_stepper_end[];

#pragma GCC visibility pop

/* The register sets that the kernel has turned on, and their size in a signal frame. A stopped thread can go
 * on only where this is the same. */
uint64_t keel_machine_register_layout(void);

#endif
