/* The threads of a frozen process. */
#ifndef KEEL_IMAGE_THREADS_H
#define KEEL_IMAGE_THREADS_H

#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

enum { KEEL_FREEZE_SIGNAL = 33 };

/* What the kernel knows of a thread. It lies on that thread's stack, and so travels with the image, as do
 * the registers of a stopped thread, in its signal frame. */
struct keel_thread {
    struct keel_thread *next;
    void *context; /* see keel_machine_call */
    uint64_t thread_pointer;
    int tid, new_tid;
    int library_tid;         /* what the C library takes for its id */
    uint64_t interrupted_at; /* see keel_interrupted_at */
    bool spared;             /* see keel_image_spare_thread */
    bool leads;
    bool pinned; /* see keel_image_pin_tid */
    int *cleared_at_exit;
    void *robust_list;
    size_t robust_list_bytes;
    uint64_t pending_signals;
    stack_t signal_stack;
    char name[16];
    cpu_set_t affinity;
};

/* freeze.c */

/* All of them, the one that froze the others first. */
struct keel_thread *keel_frozen_threads(void);

/* Ends every thread but the caller, which froze them. */
void keel_frozen_dismiss(void);

/* In a restored process: its first thread starts the others and becomes `keel_frozen_leader` itself. Then the
 * one that had frozen them waits until all are themselves again. `before_running` is called in between. */
struct keel_thread *keel_frozen_leader(void);
_Noreturn void keel_frozen_restart(void (*before_running)(void));
void keel_frozen_await_restart(void);

/* threads.c */

/* Looks up what the rest needs to know of the C library. Not for signal handlers. */
void keel_threads_init(void);

/* Both act on the calling thread. */
void keel_thread_save(struct keel_thread *thread);
void keel_thread_restore(const struct keel_thread *thread);

/* Makes the kernel forget the addresses that it holds for the calling thread. */
void keel_thread_detach(void);

/* Called once all have their new ids, before any runs. */
void keel_threads_renumber(struct keel_thread *threads);

enum keel_loader_use {
    KEEL_LOADER_UNUSED,
    KEEL_LOADER_HELD,     /* the calling thread holds one of the dynamic loader's locks */
    KEEL_LOADER_CHANGING, /* one is being taken or released, so its owner's id may be in a register */
};

enum keel_loader_use keel_loader_use(void);

/* For a restore that is past refusing. */
_Noreturn void keel_restore_die(const char *what, long result);

#endif
