/* Stopping all threads with a signal, and starting them again, in this process or in a restored one. */
#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/stat.h>

#include "base/bits.h"
#include "base/clock.h"
#include "image/image.h"
#include "image/interruption.h"
#include "image/machine.h"
#include "image/process.h"
#include "image/sys.h"
#include "image/table.h"
#include "image/threads.h"

#define RETRY_NS (200 * KEEL_US)
#define LONGEST_RETRY_NS (100 * KEEL_MS)
#define LOADER_PATIENCE_NS (20 * KEEL_MS)
#define PATIENCE_NS (10 * KEEL_SECOND)

enum { LOADER_PATIENCE_REQUESTS = 10, REQUEST_STACK_BYTES = 256 * 1024, HAS_RESTORER = 0x04000000 };

static struct {
    atomic_flag lock;        /* orders a thread's arrival with the end of the freeze that it arrives for */
    atomic_uint round;       /* odd during a freeze; stopped threads sleep on it */
    atomic_uint stopped;     /* the freezer sleeps on it */
    atomic_uint expected;    /* and is woken at this count */
    atomic_bool insist;      /* stop even while holding the loader's locks */
    atomic_bool declined;    /* a thread did not */
    atomic_bool dismissed;   /* stopped threads exit */
    atomic_uint renumbered;  /* in a restore: the threads may put their state back */
    atomic_uint unrestored;  /* and so many have yet to */
    struct keel_thread self; /* the freezer, and the head of the list */
    uint64_t signal_mask;    /* the freezer's */
} freeze;

static _Thread_local __attribute__((tls_model("initial-exec"))) bool spared;
static void (*_Atomic request_handler)(void);
static struct keel_signal_action library_action;

static void sleep_on(atomic_uint *word, unsigned value, const struct timespec *timeout)
{
    KEEL_SYS(futex, word, FUTEX_WAIT_PRIVATE, value, timeout);
}

static void wake_all(atomic_uint *word)
{
    KEEL_SYS(futex, word, FUTEX_WAKE_PRIVATE, INT_MAX);
}

static void lock(void)
{
    while (atomic_flag_test_and_set(&freeze.lock))
        KEEL_SYS(sched_yield);
}

static void unlock(void)
{
    atomic_flag_clear(&freeze.lock);
}

struct stop {
    struct keel_thread thread;
    unsigned round;
};

static void await_thaw(unsigned round)
{
    while (freeze.round == round)
        sleep_on(&freeze.round, round, NULL);
    if (freeze.dismissed && !spared) {
        keel_thread_detach();
        KEEL_SYS(exit, 0);
    }
}

static void arrive_and_wait(void *argument)
{
    struct stop *stop = argument;
    lock();
    bool last = false;
    if (freeze.round == stop->round) {
        stop->thread.next = freeze.self.next;
        freeze.self.next = &stop->thread;
        last = ++freeze.stopped >= freeze.expected;
    }
    unlock();
    if (last)
        wake_all(&freeze.stopped);
    await_thaw(stop->round);
}

static void restore_self(const struct keel_thread *thread)
{
    while (!freeze.renumbered)
        sleep_on(&freeze.renumbered, 0, NULL);
    keel_thread_restore(thread);
    if (--freeze.unrestored == 0)
        wake_all(&freeze.unrestored);
}

static bool may_stop_here(bool insist)
{
    enum keel_loader_use use = keel_loader_use();
    return use == KEEL_LOADER_UNUSED || (use == KEEL_LOADER_HELD && insist);
}

static void stop_here(void)
{
    struct stop stop = {.round = freeze.round};
    if (stop.round % 2 == 0)
        return; /* left over from a freeze that has ended */
    if (!may_stop_here(freeze.insist)) {
        freeze.declined = true;
        return;
    }
    keel_thread_save(&stop.thread);
    stop.thread.spared = spared;
    if (keel_machine_call(&stop.thread.context, arrive_and_wait, &stop, NULL)) {
        restore_self(&stop.thread);
        await_thaw(stop.round);
    }
}

static void call_request_handler(void *unused)
{
    (void)unused;
    void (*handler)(void) = request_handler;
    int error = errno;
    if (handler)
        handler();
    errno = error;
}

/* The interrupted stack may have little room left, so the work is done on another. */
static void serve_request(void)
{
    static _Alignas(16) char stack[REQUEST_STACK_BYTES];
    static atomic_flag serving;
    static int declines;
    if (atomic_flag_test_and_set(&serving))
        return;
    if (may_stop_here(++declines > LOADER_PATIENCE_REQUESTS)) {
        declines = 0;
        void *context;
        keel_machine_call(&context, call_request_handler, NULL, stack + sizeof stack);
    }
    atomic_flag_clear(&serving);
}

static void on_signal(int signal, siginfo_t *info, void *context)
{
    keel_interruption_begin(context);
    if (info->si_code != SI_QUEUE) {
        /* The C library's own use of it, for setuid and its kin. */
        if (library_action.flags & SA_SIGINFO)
            library_action.handler(signal, info, context);
    } else if (info->si_value.sival_ptr == &freeze) {
        stop_here();
    } else {
        serve_request();
    }
    keel_interruption_end(context);
}

static void *do_nothing(void *argument)
{
    return argument;
}

/* The C library sets its own handler on the first attempt to create a thread, even one that fails. */
static void let_library_go_first(void)
{
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, SIZE_MAX / 2);
    if (pthread_create(&thread, &attributes, do_nothing, NULL) == 0)
        pthread_detach(thread);
    pthread_attr_destroy(&attributes);
}

static void take_signal(void)
{
    int error = errno;
    keel_threads_init();
    let_library_go_first();
    /* Not SA_ONSTACK: a program's alternate stack may be too small for the kernel's frame. */
    struct keel_signal_action action = {.handler = on_signal,
                                        .flags = SA_SIGINFO | SA_RESTART | HAS_RESTORER,
                                        .restorer = keel_machine_sigreturn,
                                        .mask = UINT64_MAX};
    KEEL_SYS(rt_sigaction, KEEL_FREEZE_SIGNAL, &action, &library_action, sizeof action.mask);
    uint64_t bit = KEEL_SIGNAL_BIT(KEEL_FREEZE_SIGNAL);
    KEEL_SYS(rt_sigprocmask, SIG_UNBLOCK, &bit, 0, sizeof bit);
    errno = error;
}

static void ensure_signal(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, take_signal);
}

void keel_image_listen(void (*on_request)(void))
{
    request_handler = on_request;
    ensure_signal();
}

static long count_threads(void)
{
    struct stat status = {0};
    long result = KEEL_SYS(stat, "/proc/self/task", &status);
    return result < 0 ? result : (long)status.st_nlink - 2;
}

/* A main thread that has called pthread_exit stays listed, but has no memory any more. */
static bool main_thread_has_exited(void)
{
    char target;
    return KEEL_SYS(readlink, "/proc/self/exe", &target, 1) == -ENOENT;
}

static void signal_thread(int tid, void *argument)
{
    lock();
    const struct keel_thread *thread = &freeze.self;
    while (thread && thread->tid != tid)
        thread = thread->next;
    unlock();
    if (thread)
        return;
    siginfo_t info = {.si_signo = KEEL_FREEZE_SIGNAL, .si_code = SI_QUEUE};
    info.si_value.sival_ptr = &freeze;
    KEEL_SYS(rt_tgsigqueueinfo, KEEL_SYS(getpid), tid, KEEL_FREEZE_SIGNAL, &info);
    *(int *)argument = tid;
}

static enum keel_status stop_others(struct keel_error *why)
{
    uint64_t retry_ns = RETRY_NS;
    int straggler = 0;
    for (uint64_t waited_ns = 0; waited_ns < PATIENCE_NS; waited_ns += retry_ns) {
        /* In this order: once all that exist have stopped, none can start another. */
        lock();
        unsigned stopped = freeze.stopped;
        unlock();
        bool headless = !freeze.self.leads && main_thread_has_exited();
        long threads = count_threads();
        if (threads < 0)
            return keel_fail(why, KEEL_ERR_SYSTEM, "cannot list the threads: %s; is /proc mounted?",
                             keel_sys_error(threads));
        freeze.expected = threads - 1 - headless;
        if (stopped == freeze.expected)
            return KEEL_OK;

        retry_ns =
            atomic_exchange(&freeze.declined, false) ? RETRY_NS : keel_min(2 * retry_ns, LONGEST_RETRY_NS);
        freeze.insist = waited_ns >= LOADER_PATIENCE_NS;
        keel_each_number_in("/proc/self/task", signal_thread, &straggler);
        struct timespec timeout = keel_ns_timespec(retry_ns);
        while ((stopped = freeze.stopped) < freeze.expected) {
            sleep_on(&freeze.stopped, stopped, &timeout);
            if (freeze.stopped == stopped)
                break;
        }
    }
    return keel_fail(why, KEEL_ERR_BUSY,
                     "thread %d did not stop within %d s: it is stuck, or blocks signal %d", straggler,
                     (int)(PATIENCE_NS / KEEL_SECOND), KEEL_FREEZE_SIGNAL);
}

enum keel_status keel_image_freeze(struct keel_error *why)
{
    ensure_signal();
    uint64_t all = UINT64_MAX;
    KEEL_SYS(rt_sigprocmask, SIG_SETMASK, &all, &freeze.signal_mask, sizeof all);
    keel_thread_save(&freeze.self);
    freeze.insist = false;
    freeze.renumbered = false;
    freeze.round++;
    enum keel_status status = stop_others(why);
    if (status != KEEL_OK)
        keel_image_thaw();
    return status;
}

static void release_others(void)
{
    lock();
    freeze.round++;
    freeze.self.next = NULL;
    freeze.stopped = 0;
    unlock();
    wake_all(&freeze.round);
}

void keel_image_thaw(void)
{
    uint64_t mask = freeze.signal_mask;
    const struct keel_thread *leader = keel_frozen_leader();
    if (freeze.stopped && leader->leads && leader->interrupted_at)
        keel_interruption_favour_leader();
    release_others();
    if (!keel_interrupted_at())
        keel_interruption_await_leader();
    KEEL_SYS(rt_sigprocmask, SIG_SETMASK, &mask, 0, sizeof mask);
}

struct keel_thread *keel_frozen_threads(void)
{
    return &freeze.self;
}

void keel_frozen_dismiss(void)
{
    freeze.dismissed = true;
    release_others();
    while (count_threads() > 1)
        KEEL_SYS(sched_yield);
}

void keel_image_spare_thread(void)
{
    spared = true;
}

bool keel_image_end_others(void)
{
    long staying = 0;
    for (const struct keel_thread *thread = freeze.self.next; thread; thread = thread->next)
        staying += thread->spared;
    const bool any = freeze.stopped > staying;
    freeze.dismissed = true;
    release_others();
    while (count_threads() > staying + (freeze.self.leads ? 1 : 2)) /* the main thread stays listed */
        KEEL_SYS(sched_yield);
    freeze.dismissed = false;
    KEEL_SYS(rt_sigprocmask, SIG_SETMASK, &freeze.signal_mask, 0, sizeof freeze.signal_mask);
    return any;
}

struct keel_thread *keel_frozen_leader(void)
{
    for (struct keel_thread *thread = &freeze.self; thread; thread = thread->next)
        if (thread->leads)
            return thread;
    return &freeze.self;
}

void keel_frozen_restart(void (*before_running)(void))
{
    const unsigned long flags =
        CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM | CLONE_SETTLS;
    struct keel_thread *leader = keel_frozen_leader();
    freeze.unrestored = freeze.stopped + 1;
    for (struct keel_thread *thread = &freeze.self; thread; thread = thread->next) {
        long tid = thread == leader ? KEEL_SYS(gettid)
                                    : keel_machine_clone(flags, thread->context, thread->thread_pointer);
        if (tid < 0)
            keel_restore_die("a thread", tid);
        thread->new_tid = (int)tid;
    }
    keel_threads_renumber(&freeze.self);
    before_running();
    freeze.renumbered = true;
    wake_all(&freeze.renumbered);
    keel_machine_resume(leader->context);
}

void keel_frozen_await_restart(void)
{
    restore_self(&freeze.self);
    for (unsigned left; (left = freeze.unrestored) > 0;)
        sleep_on(&freeze.unrestored, left, NULL);
}
