/* One thread's state in the kernel, and the places where the C library has noted its id. */
#include "image/threads.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/prctl.h>

#include "base/bits.h"
#include "image/image.h"
#include "image/interruption.h"
#include "image/sys.h"

enum { RSEQ_SIGNATURE = 0x53053053, RSEQ_LEAST_BYTES = 32, RSEQ_UNREGISTER = 1 };

static struct {
    ptrdiff_t tid_offset; /* from the thread pointer; 0 if unknown */
    ptrdiff_t rseq_offset;
    unsigned rseq_bytes; /* 0 if it registers no restartable sequences */
    pthread_mutex_t *loader_locks[3];
    size_t loader_lock_count;
} library;

/* The cores that the launcher gave this process. Threads get their own back only if those are the same. */
static cpu_set_t given_cores;
static bool same_cores;

static KEEL_STATIC_TLS volatile unsigned pins;
static KEEL_STATIC_TLS volatile bool tid_is_old;

static char *thread_pointer(void)
{
    return __builtin_thread_pointer();
}

static volatile int *library_tid(void)
{
    static int unknown;
    return library.tid_offset ? (int *)(thread_pointer() + library.tid_offset) : &unknown;
}

static void find_tid(void)
{
    /* The library describes its thread structure for debuggers: bits, count and offset. */
    const uint32_t *field = dlsym(RTLD_DEFAULT, "_thread_db_pthread_tid");
    int *cleared = NULL;
    if (field)
        library.tid_offset = field[2];
    else if (KEEL_SYS(prctl, PR_GET_TID_ADDRESS, &cleared) == 0 && cleared && *cleared == KEEL_SYS(gettid))
        library.tid_offset = (char *)cleared - thread_pointer();
}

static void find_rseq(void)
{
    const ptrdiff_t *offset = dlsym(RTLD_DEFAULT, "__rseq_offset");
    const unsigned *bytes = dlsym(RTLD_DEFAULT, "__rseq_size");
    if (offset && bytes && *bytes) {
        library.rseq_offset = *offset;
        library.rseq_bytes = keel_max(*bytes, RSEQ_LEAST_BYTES);
    }
}

/* The loader's locks lie side by side in its state, and the middle one is held during this callback. */
static int find_held_lock(struct dl_phdr_info *object, size_t object_bytes, void *argument)
{
    (void)object, (void)object_bytes;
    const struct keel_range *state = argument;
    for (size_t at = sizeof(pthread_mutex_t); at + 2 * sizeof(pthread_mutex_t) <= state->bytes; at += 8) {
        pthread_mutex_t *lock = (pthread_mutex_t *)((char *)state->start + at);
        if (lock->__data.__owner != *library_tid() || lock->__data.__kind != PTHREAD_MUTEX_RECURSIVE ||
            !lock->__data.__lock || !lock->__data.__count)
            continue;
        /* Inside dlopen the first is held too, and is found first. */
        pthread_mutex_t *first = lock[-1].__data.__kind == PTHREAD_MUTEX_RECURSIVE ? lock - 1 : lock;
        while (library.loader_lock_count < KEEL_COUNT_OF(library.loader_locks) &&
               first->__data.__kind == PTHREAD_MUTEX_RECURSIVE)
            library.loader_locks[library.loader_lock_count++] = first++;
        break;
    }
    return 1;
}

static void find_loader_locks(void)
{
    struct keel_range state = {.start = dlsym(RTLD_DEFAULT, "_rtld_global")};
    Dl_info info;
    const ElfW(Sym) *symbol = NULL;
    if (!state.start || !dladdr1(state.start, &info, (void **)&symbol, RTLD_DL_SYMENT) || !symbol)
        return;
    state.bytes = symbol->st_size;
    dl_iterate_phdr(find_held_lock, &state);
}

void keel_threads_init(void)
{
    find_tid();
    find_rseq();
    find_loader_locks();
    (void)dlerror(); /* a symbol that was not there is not the program's error */
    KEEL_SYS(sched_getaffinity, 0, sizeof given_cores, &given_cores);
}

enum keel_loader_use keel_loader_use(void)
{
    enum keel_loader_use use = KEEL_LOADER_UNUSED;
    for (size_t i = 0; i < library.loader_lock_count; i++) {
        const volatile pthread_mutex_t *lock = library.loader_locks[i];
        int owner = lock->__data.__owner;
        if (lock->__data.__lock && !owner)
            return KEEL_LOADER_CHANGING;
        if (owner == *library_tid())
            use = KEEL_LOADER_HELD;
    }
    return use;
}

void keel_thread_save(struct keel_thread *thread)
{
    thread->thread_pointer = (uint64_t)thread_pointer();
    thread->tid = (int)KEEL_SYS(gettid);
    thread->leads = thread->tid == KEEL_SYS(getpid);
    thread->library_tid = *library_tid();
    thread->interrupted_at = keel_interrupted_at();
    thread->pinned = pins > 0;
    KEEL_SYS(prctl, PR_GET_TID_ADDRESS, &thread->cleared_at_exit);
    KEEL_SYS(get_robust_list, 0, &thread->robust_list, &thread->robust_list_bytes);
    KEEL_SYS(rt_sigpending, &thread->pending_signals, sizeof thread->pending_signals);
    KEEL_SYS(sigaltstack, 0, &thread->signal_stack);
    thread->signal_stack.ss_flags &= ~SS_ONSTACK;
    KEEL_SYS(prctl, PR_GET_NAME, thread->name);
    KEEL_SYS(sched_getaffinity, 0, sizeof thread->affinity, &thread->affinity);
}

static void set_rseq(int flags)
{
    if (library.rseq_bytes)
        KEEL_SYS(rseq, thread_pointer() + library.rseq_offset, library.rseq_bytes, flags, RSEQ_SIGNATURE);
}

void keel_thread_restore(const struct keel_thread *thread)
{
    tid_is_old = thread->pinned;
    if (!thread->pinned)
        *library_tid() = (int)KEEL_SYS(gettid);
    KEEL_SYS(set_tid_address, thread->cleared_at_exit);
    KEEL_SYS(set_robust_list, thread->robust_list, thread->robust_list_bytes);
    set_rseq(0);
    KEEL_SYS(sigaltstack, &thread->signal_stack, 0);
    KEEL_SYS(prctl, PR_SET_NAME, thread->name);
    if (same_cores)
        KEEL_SYS(sched_setaffinity, 0, sizeof thread->affinity, &thread->affinity);
}

void keel_thread_detach(void)
{
    set_rseq(RSEQ_UNREGISTER);
    KEEL_SYS(set_tid_address, 0);
    KEEL_SYS(set_robust_list, 0, 3 * sizeof(void *));
}

static void hand_over_loader_lock(pthread_mutex_t *lock, const struct keel_thread *threads)
{
    for (const struct keel_thread *thread = threads; thread; thread = thread->next) {
        if (lock->__data.__owner == thread->library_tid) {
            lock->__data.__owner = thread->pinned ? thread->library_tid : thread->new_tid;
            return;
        }
    }
}

static bool id_is_taken(const struct keel_thread *keeper, const struct keel_thread *threads)
{
    for (const struct keel_thread *thread = threads; thread; thread = thread->next)
        if (thread != keeper && thread->new_tid == keeper->library_tid)
            return true;
    return false;
}

void keel_threads_renumber(struct keel_thread *threads)
{
    for (size_t i = 0; i < library.loader_lock_count; i++)
        hand_over_loader_lock(library.loader_locks[i], threads);

    /* Two threads with one id would both own a lock. Die as if killed: the next try gets other ids. */
    for (const struct keel_thread *thread = threads; thread; thread = thread->next)
        if (thread->pinned && id_is_taken(thread, threads))
            KEEL_SYS(kill, KEEL_SYS(getpid), SIGKILL);

    cpu_set_t cores = {0};
    KEEL_SYS(sched_getaffinity, 0, sizeof cores, &cores);
    same_cores = CPU_EQUAL(&cores, &given_cores);
    given_cores = cores;
}

void keel_image_pin_tid(void)
{
    pins++;
}

void keel_image_unpin_tid(void)
{
    /* A lock that the loader holds under the old id must be released under it too. */
    if (pins == 0 || --pins > 0 || KEEL_LIKELY(!tid_is_old) || keel_loader_use() == KEEL_LOADER_HELD)
        return;
    tid_is_old = false;
    do /* again if another restore came between the call and the store */
        *library_tid() = (int)KEEL_SYS(gettid);
    while (*library_tid() != KEEL_SYS(gettid));
}

void keel_restore_die(const char *what, long result)
{
    char line[KEEL_ERROR_TEXT_BYTES];
    (void)snprintf(line, sizeof line, "keel: cannot restore %s: %s\n", what, keel_sys_error(result));
    KEEL_SYS(write, 2, line, strlen(line));
    for (;;)
        KEEL_SYS(exit_group, 1);
}
