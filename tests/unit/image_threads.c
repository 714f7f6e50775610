/* Threads, signals, timers and the rest of what the kernel keeps for a process come back. */
#include <errno.h>
#include <fenv.h>
#include <link.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/time.h>

#include "image_rig.h"

static atomic_int ready;
static atomic_bool done;
static sem_t go;
static _Thread_local void *own;

static pthread_t start(void *(*function)(void *), void *argument)
{
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 32 * KEEL_KIB);
    EXPECT(pthread_create(&thread, &attributes, function, argument) == 0);
    return thread;
}

static void await_ready(int count)
{
    while (ready < count)
        usleep(200);
}

static void *wait_with_signals_blocked(void *argument)
{
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    pthread_setname_np(pthread_self(), "waiter");
    fesetround(FE_UPWARD);
    own = argument;
    ready++;
    EXPECT(sem_wait(&go) == 0);
    pthread_sigmask(SIG_BLOCK, NULL, &all);
    EXPECT(sigismember(&all, SIGUSR1) && fegetround() == FE_UPWARD && keel_image_interruptions() > 0);
    return own;
}

static void many_threads(void)
{
    pthread_t threads[300];
    for (size_t i = 0; i < KEEL_COUNT_OF(threads); i++)
        threads[i] = start(wait_with_signals_blocked, &threads[i]);
    await_ready(KEEL_COUNT_OF(threads));
    checkpoint();
    char name[16];
    EXPECT(pthread_getname_np(threads[7], name, sizeof name) == 0 && strcmp(name, "waiter") == 0);
    for (size_t i = 0; i < KEEL_COUNT_OF(threads); i++)
        sem_post(&go);
    for (size_t i = 0; i < KEEL_COUNT_OF(threads); i++) {
        void *result;
        EXPECT(pthread_join(threads[i], &result) == 0 && result == &threads[i]);
    }
}

static void *compute(void *argument)
{
    double sum = 0;
    uint64_t steps = 0;
    for (ready++; !atomic_load_explicit(&done, memory_order_relaxed); steps++)
        sum += 0.5;
    EXPECT(2 * sum == (double)steps);
    return argument;
}

static void *nothing(void *argument)
{
    return argument;
}

static void *churn(void *argument)
{
    for (ready++; !done;)
        pthread_join(start(nothing, NULL), NULL);
    return argument;
}

static int count_object(struct dl_phdr_info *object, size_t bytes, void *argument)
{
    (void)object, (void)bytes, (void)argument;
    return 0;
}

static void *use_loader(void *argument)
{
    for (ready++; !done;) {
        dl_iterate_phdr(count_object, NULL);
        dlclose(dlopen("libresolv.so.2", RTLD_NOW));
    }
    return argument;
}

static void busy_threads(void)
{
    pthread_t threads[] = {start(compute, NULL), start(churn, NULL), start(use_loader, NULL)};
    await_ready(KEEL_COUNT_OF(threads));
    checkpoint();
    done = true;
    for (size_t i = 0; i < KEEL_COUNT_OF(threads); i++)
        EXPECT(pthread_join(threads[i], NULL) == 0);
    EXPECT(dlopen("libresolv.so.2", RTLD_NOW));
}

static int wait_in_callback(struct dl_phdr_info *object, size_t bytes, void *argument)
{
    (void)object, (void)bytes, (void)argument;
    ready++;
    sem_wait(&go);
    return 1;
}

static void *hold_loader_lock(void *argument)
{
    dl_iterate_phdr(wait_in_callback, NULL);
    return argument;
}

static void a_thread_holds_the_loaders_lock(void)
{
    pthread_t thread = start(hold_loader_lock, NULL);
    await_ready(1);
    checkpoint();
    sem_post(&go);
    EXPECT(pthread_join(thread, NULL) == 0 && dlopen("libresolv.so.2", RTLD_NOW));
}

static void a_pinned_id_still_owns_its_lock(void)
{
    pthread_mutex_t mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    keel_image_pin_tid();
    pthread_mutex_lock(&mutex);
    checkpoint();
    EXPECT(pthread_mutex_trylock(&mutex) == 0);
    EXPECT(pthread_mutex_unlock(&mutex) == 0 && pthread_mutex_unlock(&mutex) == 0);
    keel_image_unpin_tid();
    cpu_set_t cores;
    EXPECT(pthread_getaffinity_np(pthread_self(), sizeof cores, &cores) == 0);
}

static void *save_and_exit(void *main_thread)
{
    if (main_thread)
        EXPECT(pthread_join(*(pthread_t *)main_thread, NULL) == 0);
    own = &own;
    checkpoint();
    EXPECT(own == &own);
    if (main_thread)
        _exit(0);
    return NULL;
}

static void another_thread_saves(void)
{
    EXPECT(pthread_join(start(save_and_exit, NULL), NULL) == 0 && gettid() == getpid());
}

static void the_main_thread_has_exited(void)
{
    static pthread_t main_thread;
    main_thread = pthread_self();
    start(save_and_exit, &main_thread);
    pthread_exit(NULL);
}

static void serve(void)
{
    checkpoint();
    done = true;
}

static void await_request(int signal)
{
    (void)signal;
    ready++;
    while (!done)
        continue;
}

static void *send_request(void *argument)
{
    await_ready(1);
    keel_image_request(getpid());
    return argument;
}

/* The stack has room for two signal frames and a little more, and a guard page below. */
static void a_request_finds_a_small_stack(void)
{
    size_t bytes = keel_round_up(2 * sysconf(_SC_MINSIGSTKSZ) + 1024, 64);
    char *guard = mmap(NULL, 4096 + bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    EXPECT(mprotect(guard, 4096, PROT_NONE) == 0);
    EXPECT(sigaltstack(&(stack_t){.ss_sp = guard + 4096, .ss_size = bytes}, NULL) == 0);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = await_request, .sa_flags = SA_ONSTACK}, NULL);
    keel_image_listen(serve);
    pthread_t sender = start(send_request, NULL);
    pthread_detach(sender);
    EXPECT(raise(SIGUSR1) == 0);
    stack_t stack;
    EXPECT(sigaltstack(NULL, &stack) == 0 && stack.ss_sp == guard + 4096);
}

static void setgid_still_reaches_all_threads(void)
{
    pthread_t thread = start(wait_with_signals_blocked, NULL);
    await_ready(1);
    checkpoint();
    EXPECT(setgid(getgid()) == 0);
    sem_post(&go);
    pthread_join(thread, NULL);
}

static void count_signal(int signal)
{
    ready += signal;
}

static void note_receiver(int signal)
{
    (void)signal;
    own = &own;
}

static void await_pause_of(pid_t tid)
{
    char path[64];
    (void)snprintf(path, sizeof path, "/proc/self/task/%d/syscall", tid);
    for (long call = -1; call != SYS_pause; usleep(200)) {
        char text[16] = "";
        int fd = open(path, O_RDONLY);
        EXPECT(read(fd, text, sizeof text - 1) > 0 && close(fd) == 0);
        call = strtol(text, NULL, 10);
    }
}

/* Freezes twice while the main thread pauses, and the second time signals the process meanwhile. */
static void *disturb_pauses(void *argument)
{
    for (int round = 0; round < 2; round++) {
        await_ready(round + 1);
        await_pause_of(getpid());
        EXPECT(keel_image_freeze(NULL) == KEEL_OK && kill(getpid(), round ? SIGUSR1 : SIGCHLD) == 0);
        keel_image_thaw();
    }
    return argument;
}

static void a_signal_during_a_freeze_wakes_the_main_thread(void)
{
    checkpoint();
    EXPECT(signal(SIGUSR1, note_receiver) != SIG_ERR);
    pthread_t thread = start(disturb_pauses, NULL);
    ready++;
    EXPECT(pause() == -1 && keel_image_cut_short() && !keel_image_cut_short());
    ready++;
    EXPECT(pause() == -1 && !keel_image_cut_short() && own == &own);
    pthread_join(thread, NULL);
}

static void signals_and_timers(void)
{
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGUSR1);
    sigaddset(&blocked, SIGUSR2);
    sigprocmask(SIG_BLOCK, &blocked, NULL);
    EXPECT(signal(SIGUSR1, count_signal) != SIG_ERR && signal(SIGUSR2, count_signal) != SIG_ERR);
    EXPECT(raise(SIGUSR1) == 0 && kill(getpid(), SIGUSR2) == 0);
    alarm(1000);
    timer_t timers[3];
    for (int i = 0; i < 3; i++)
        timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_signo = SIGUSR1}, &timers[i]);
    timer_delete(timers[1]);
    timer_settime(timers[2], 0, &(struct itimerspec){.it_value.tv_sec = 500}, NULL);
    checkpoint();
    EXPECT(ready == 0 && sigprocmask(SIG_UNBLOCK, &blocked, NULL) == 0 && ready == SIGUSR1 + SIGUSR2);
    struct itimerspec left;
    EXPECT(alarm(0) > 900 && timer_gettime(timers[2], &left) == 0 && left.it_value.tv_sec > 400);
    EXPECT(timer_gettime(timers[1], &left) == -1);
    timer_settime(timers[0], 0, &(struct itimerspec){.it_value.tv_nsec = 1}, NULL);
    await_ready(2 * SIGUSR1 + SIGUSR2);
}

static void limits_folder_and_rounding(void)
{
    char before[PATH_MAX];
    char after[PATH_MAX];
    struct rlimit stack[2];
    struct rlimit files = {77, 99};
    mkdir("inner", 0700);
    EXPECT(chdir("inner") == 0 && symlink("../image", "image") == 0 && getcwd(before, sizeof before));
    EXPECT(setrlimit(RLIMIT_NOFILE, &files) == 0 && getrlimit(RLIMIT_STACK, &stack[0]) == 0);
    umask(027);
    fesetround(FE_DOWNWARD);
    checkpoint();
    volatile double ten = 10;
    EXPECT(fegetround() == FE_DOWNWARD && 1 / ten < 0.1 && umask(0) == 027);
    EXPECT(getrlimit(RLIMIT_NOFILE, &files) == 0 && files.rlim_cur == 77 && files.rlim_max == 99);
    EXPECT(getrlimit(RLIMIT_STACK, &stack[1]) == 0 && stack[0].rlim_cur == stack[1].rlim_cur);
    EXPECT(getcwd(after, sizeof after) && strcmp(before, after) == 0);

    /* The core's number comes from memory that the kernel must be told of again. */
    cpu_set_t cores;
    sched_getaffinity(0, sizeof cores, &cores);
    for (int core = 0; core < CPU_SETSIZE; core++) {
        cpu_set_t one = {0};
        CPU_SET(core, &one);
        EXPECT(!CPU_ISSET(core, &cores) ||
               (sched_setaffinity(0, sizeof one, &one) == 0 && sched_getcpu() == core));
    }
}

int main(int count, char **arguments)
{
    static const struct CMUnitTest tests[] = {
        SCENARIO(many_threads),
        SCENARIO(busy_threads),
        SCENARIO(a_thread_holds_the_loaders_lock),
        SCENARIO(a_pinned_id_still_owns_its_lock),
        SCENARIO(another_thread_saves),
        SCENARIO(the_main_thread_has_exited),
        SCENARIO(a_request_finds_a_small_stack),
        SCENARIO(setgid_still_reaches_all_threads),
        SCENARIO(a_signal_during_a_freeze_wakes_the_main_thread),
        SCENARIO(signals_and_timers),
        SCENARIO(limits_folder_and_rounding),
    };
    sem_init(&go, 0, 0);
    if (count > 1 && strcmp(arguments[1], "restore") == 0)
        start(compute, NULL); /* as a library's constructor may have, before the restore */
    return run_rig(arguments, tests, KEEL_COUNT_OF(tests));
}
