#include "image/interruption.h"

#include <limits.h>
#include <linux/futex.h>
#include <stdatomic.h>

#include "image/image.h"
#include "image/process.h"
#include "image/sys.h"
#include "image/threads.h"

static KEEL_STATIC_TLS volatile unsigned interruptions;
static KEEL_STATIC_TLS volatile uint64_t interrupted_at;
static KEEL_STATIC_TLS volatile bool cut_short;
static void (*_Atomic resume_hook)(void);
static atomic_uint leader_first; /* set by a thaw, cleared by the main thread; the others sleep on it */

unsigned keel_image_interruptions(void)
{
    return interruptions;
}

bool keel_image_cut_short(void)
{
    bool was = cut_short;
    cut_short = false;
    return was;
}

void keel_image_on_resume(void (*hook)(void))
{
    resume_hook = hook;
}

uint64_t keel_interrupted_at(void)
{
    return interrupted_at;
}

void keel_interruption_begin(const ucontext_t *context)
{
    interruptions++;
    interrupted_at = context->uc_mcontext.gregs[REG_RIP];
}

/* The first pending signal that will run a handler of the program's once `blocked` is the mask, or 0. */
static int next_handled_signal(uint64_t blocked)
{
    uint64_t pending = 0;
    KEEL_SYS(rt_sigpending, &pending, sizeof pending);
    for (pending &= ~(blocked | KEEL_SIGNAL_BIT(KEEL_FREEZE_SIGNAL)); pending; pending &= pending - 1) {
        int signal = __builtin_ctzll(pending) + 1;
        struct keel_signal_action action = {0};
        KEEL_SYS(rt_sigaction, signal, 0, &action, sizeof action.mask);
        if ((uintptr_t)action.handler > (uintptr_t)SIG_IGN)
            return signal;
    }
    return 0;
}

/* Makes a pending signal this thread's own, or returns false if another thread was faster. */
static bool claim(int signal)
{
    uint64_t bit = KEEL_SIGNAL_BIT(signal);
    struct timespec no_wait = {0};
    siginfo_t info;
    if (KEEL_SYS(rt_sigtimedwait, &bit, &info, &no_wait, sizeof bit) != signal)
        return false;
    KEEL_SYS(rt_tgsigqueueinfo, KEEL_SYS(getpid), KEEL_SYS(gettid), signal, &info);
    return true;
}

void keel_interruption_favour_leader(void)
{
    if (next_handled_signal(0))
        leader_first = 1;
}

void keel_interruption_await_leader(void)
{
    while (leader_first)
        KEEL_SYS(futex, &leader_first, FUTEX_WAIT_PRIVATE, 1);
}

void keel_interruption_end(const ucontext_t *context)
{
    void (*hook)(void) = resume_hook;
    if (hook)
        hook();

    bool goes_first = leader_first && KEEL_SYS(gettid) == KEEL_SYS(getpid);
    if (!goes_first)
        keel_interruption_await_leader();
    uint64_t blocked;
    memcpy(&blocked, &context->uc_sigmask, sizeof blocked);
    int signal = next_handled_signal(blocked);
    const greg_t *registers = context->uc_mcontext.gregs;
    /* Real-time signals stay where they are, since claiming one would change their order. */
    if (signal && (signal > KEEL_FREEZE_SIGNAL || claim(signal)))
        cut_short = false;
    else if (registers[REG_RAX] == -EINTR && registers[REG_RCX] == registers[REG_RIP])
        cut_short = true; /* the system call instruction leaves its return address in that register */
    if (goes_first) {
        leader_first = 0;
        KEEL_SYS(futex, &leader_first, FUTEX_WAKE_PRIVATE, INT_MAX);
    }
    interrupted_at = 0;
}
