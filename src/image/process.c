#include "image/process.h"

#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <time.h>

#include "base/bits.h"
#include "image/sys.h"
#include "image/threads.h"

enum { SIGNALS = 64, INTERVAL_TIMERS = 3, QUERY_PERSONALITY = -1 };
enum { GET_REGISTER_PERMISSIONS = 0x1022, ASK_REGISTER_PERMISSION = 0x1023, TILE_REGISTERS = 18 };

/* These ask a process to end. Delivered again after each restore, they would end every one. */
#define NEVER_PENDING                                                                \
    (KEEL_SIGNAL_BIT(SIGTERM) | KEEL_SIGNAL_BIT(SIGHUP) | KEEL_SIGNAL_BIT(SIGINT) |  \
     KEEL_SIGNAL_BIT(SIGBUS) | KEEL_SIGNAL_BIT(SIGKILL) | KEEL_SIGNAL_BIT(SIGSTOP) | \
     KEEL_SIGNAL_BIT(KEEL_FREEZE_SIGNAL))

struct timer {
    int id, clock;
    struct sigevent event;
    struct itimerspec setting;
};

static struct {
    struct prctl_mm_map layout;
    __u64 auxiliary_vector[64];
    struct keel_signal_action actions[SIGNALS];
    uint64_t pending_signals;
    struct itimerval interval_timers[INTERVAL_TIMERS];
    struct keel_table timers;
    struct rlimit limits[RLIM_NLIMITS];
    uint64_t register_permissions;
    long umask, personality;
} saved;

static uint64_t stat_field(const char *text, int number)
{
    const char *at = keel_text_skip(strrchr(text, ')'), number - 2); /* the name is field 2 */
    return keel_text_number(&at, 10);
}

static long save_layout(struct keel_table *text)
{
    long result = keel_table_read(text, "/proc/thread-self/stat");
    if (result < 0)
        return result;
    saved.layout = (struct prctl_mm_map){
        .start_code = stat_field(text->items, 26),
        .end_code = stat_field(text->items, 27),
        .start_stack = stat_field(text->items, 28),
        .start_data = stat_field(text->items, 45),
        .end_data = stat_field(text->items, 46),
        .start_brk = stat_field(text->items, 47),
        .brk = KEEL_SYS(brk, 0),
        .arg_start = stat_field(text->items, 48),
        .arg_end = stat_field(text->items, 49),
        .env_start = stat_field(text->items, 50),
        .env_end = stat_field(text->items, 51),
        .exe_fd = UINT32_MAX,
    };
    /* Only debuggers need it. */
    if (keel_table_read(text, "/proc/thread-self/auxv") == 0 &&
        text->bytes <= sizeof saved.auxiliary_vector) {
        memcpy(saved.auxiliary_vector, text->items, text->bytes);
        saved.layout.auxv = saved.auxiliary_vector;
        saved.layout.auxv_size = text->bytes;
    }
    return 0;
}

static void save_timer(const char *entry)
{
    struct timer timer = {.clock = (int)keel_text_field(entry, "ClockID:", 10)};
    const char *signal = keel_text_after(entry, "signal:");
    const char *notify = keel_text_after(entry, "notify: ");
    if (!signal || !notify)
        return;
    timer.id = (int)keel_text_number(&entry, 10);
    timer.event.sigev_signo = (int)keel_text_number(&signal, 10);
    timer.event.sigev_value.sival_ptr = keel_pointer(keel_text_field(signal, "/", 16));
    timer.event.sigev_notify = keel_text_starts(notify, "none") ? SIGEV_NONE : SIGEV_SIGNAL;
    if (keel_text_starts(notify, "signal/tid")) {
        timer.event.sigev_notify = SIGEV_THREAD_ID;
        timer.event._sigev_un._tid = (int)keel_text_field(notify, ".", 10);
    }
    KEEL_SYS(timer_gettime, timer.id, &timer.setting);
    keel_table_add(&saved.timers, &timer, sizeof timer);
}

static void save_timers(struct keel_table *text)
{
    for (int which = 0; which < INTERVAL_TIMERS; which++)
        KEEL_SYS(getitimer, which, &saved.interval_timers[which]);
    if (keel_table_read(text, "/proc/self/timers") < 0 || !keel_text_starts(text->items, "ID:"))
        return;
    for (const char *entry = keel_text_after(text->items, "ID:"); entry;
         entry = keel_text_after(entry, "\nID:"))
        save_timer(entry);
}

/* After the timers, so that one that expires in between is not lost. */
static void save_pending_signals(struct keel_table *text)
{
    struct keel_thread *self = keel_frozen_threads();
    KEEL_SYS(rt_sigpending, &self->pending_signals, sizeof self->pending_signals);
    saved.pending_signals = 0;
    for (struct keel_thread *thread = self; thread; thread = thread->next) {
        /* The call does not tell a thread's signals from those of the process. */
        thread->pending_signals &= ~NEVER_PENDING;
        if (!thread->pending_signals)
            continue;
        char path[64];
        (void)snprintf(path, sizeof path, "/proc/self/task/%d/status", thread->tid);
        if (keel_table_read(text, path) < 0)
            continue;
        thread->pending_signals = keel_text_field(text->items, "\nSigPnd:", 16) & ~NEVER_PENDING;
        saved.pending_signals = keel_text_field(text->items, "\nShdPnd:", 16) & ~NEVER_PENDING;
    }
}

enum keel_status keel_process_save(struct keel_table *text, struct keel_error *why)
{
    long result = save_layout(text);
    if (result < 0)
        return keel_fail(why, KEEL_ERR_SYSTEM, "cannot read /proc/thread-self/stat: %s",
                         keel_sys_error(result));
    for (int signal = 1; signal <= SIGNALS; signal++)
        KEEL_SYS(rt_sigaction, signal, 0, &saved.actions[signal - 1], sizeof(uint64_t));
    for (int resource = 0; resource < RLIM_NLIMITS; resource++)
        KEEL_SYS(getrlimit, resource, &saved.limits[resource]);
    saved.umask = KEEL_SYS(umask, 0);
    KEEL_SYS(umask, saved.umask);
    saved.personality = KEEL_SYS(personality, QUERY_PERSONALITY);
    KEEL_SYS(arch_prctl, GET_REGISTER_PERMISSIONS, &saved.register_permissions);
    save_timers(text);
    save_pending_signals(text);
    if (saved.timers.failed)
        return keel_fail(why, KEEL_ERR_NO_MEMORY, "no memory to list the process's timers");
    return KEEL_OK;
}

/* As far as the new process's hard limits allow. */
static void restore_limits(void)
{
    for (int resource = 0; resource < RLIM_NLIMITS; resource++) {
        struct rlimit limit = {0};
        KEEL_SYS(getrlimit, resource, &limit);
        limit.rlim_max = keel_min(limit.rlim_max, saved.limits[resource].rlim_max);
        limit.rlim_cur = keel_min(limit.rlim_max, saved.limits[resource].rlim_cur);
        KEEL_SYS(setrlimit, resource, &limit);
    }
}

void keel_process_restore(void)
{
    long result = KEEL_SYS(prctl, PR_SET_MM, PR_SET_MM_MAP, &saved.layout, sizeof saved.layout);
    if (result < 0)
        keel_restore_die("the bounds of the heap", result);
    for (int signal = 1; signal <= SIGNALS; signal++)
        KEEL_SYS(rt_sigaction, signal, &saved.actions[signal - 1], 0, sizeof(uint64_t));
    restore_limits();
    KEEL_SYS(umask, saved.umask);
    if (saved.personality >= 0)
        KEEL_SYS(personality, saved.personality);
    if (saved.register_permissions >> TILE_REGISTERS & 1)
        KEEL_SYS(arch_prctl, ASK_REGISTER_PERMISSION, TILE_REGISTERS);
}

static struct timer *saved_timer(int id)
{
    KEEL_TABLE_EACH(struct timer, timer, &saved.timers)
        if (timer->id == id)
            return timer;
    return NULL;
}

static struct sigevent renumbered(struct sigevent event)
{
    if (event.sigev_notify != SIGEV_THREAD_ID)
        return event;
    for (const struct keel_thread *thread = keel_frozen_threads(); thread; thread = thread->next) {
        if (thread->tid == event._sigev_un._tid) {
            event._sigev_un._tid = thread->new_tid;
            return event;
        }
    }
    return (struct sigevent){.sigev_notify = SIGEV_NONE};
}

/* The kernel numbers a process's timers from 0, so the gaps are made and deleted again. */
static void restore_timers(void)
{
    size_t left = KEEL_TABLE_COUNT(&saved.timers, struct timer);
    for (int id = 0; left > 0; id++) {
        const struct timer *timer = saved_timer(id);
        struct sigevent event =
            timer ? renumbered(timer->event) : (struct sigevent){.sigev_notify = SIGEV_NONE};
        int made = -1;
        long result = KEEL_SYS(timer_create, timer ? timer->clock : CLOCK_MONOTONIC, &event, &made);
        if (result < 0 || made != id)
            keel_restore_die("a timer", result < 0 ? result : -EEXIST);
        if (timer) {
            KEEL_SYS(timer_settime, id, 0, &timer->setting);
            left--;
        } else {
            KEEL_SYS(timer_delete, id);
        }
    }
}

void keel_process_restore_signals(void)
{
    long pid = KEEL_SYS(getpid);
    for (int signal = 1; signal <= SIGNALS; signal++) {
        if (saved.pending_signals & KEEL_SIGNAL_BIT(signal))
            KEEL_SYS(kill, pid, signal);
        for (const struct keel_thread *thread = keel_frozen_threads(); thread; thread = thread->next)
            if (thread->pending_signals & KEEL_SIGNAL_BIT(signal))
                KEEL_SYS(tgkill, pid, thread->new_tid, signal);
    }
    for (int which = 0; which < INTERVAL_TIMERS; which++) {
        struct itimerval setting = saved.interval_timers[which];
        /* A repeating timer reads as stopped from its expiry until its signal is taken. */
        if (which == ITIMER_REAL && !timerisset(&setting.it_value) &&
            saved.pending_signals & KEEL_SIGNAL_BIT(SIGALRM))
            setting.it_value = setting.it_interval;
        KEEL_SYS(setitimer, which, &setting);
    }
    restore_timers();
}

void keel_process_release(void)
{
    keel_table_fini(&saved.timers);
}
