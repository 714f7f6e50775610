/* Threads, locks that record their owner, late libraries and the process id, across restores. */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>

#include "image_steps.h"

enum { WORKERS = 3 };

static pthread_mutex_t recursive = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static long counted; /* guarded by it */
static atomic_bool done;
static volatile sig_atomic_t signals;

static void *work(void *total)
{
    while (!done) {
        CHECK(pthread_mutex_lock(&recursive) == 0 && pthread_mutex_lock(&recursive) == 0);
        counted++;
        ++*(long *)total;
        usleep(300);
        CHECK(pthread_mutex_unlock(&recursive) == 0 && pthread_mutex_unlock(&recursive) == 0);
    }
    return NULL;
}

static void *load_libraries(void *unused)
{
    while (!done) {
        void *library = dlopen("libresolv.so.2", RTLD_NOW);
        CHECK(library && dlclose(library) == 0);
        usleep(100);
    }
    return unused;
}

static void count_signal(int signal)
{
    (void)signal;
    signals++;
}

static void check_pid(pid_t pid)
{
    CHECK_EQ(getpid(), pid);
    CHECK_EQ(gettid(), pid);
    cpu_set_t cores;
    CHECK(sched_getaffinity(pid, sizeof cores, &cores) == 0);
    CHECK(pthread_getaffinity_np(pthread_self(), sizeof cores, &cores) == 0);
    char paths[3][64];
    snprintf(paths[0], sizeof paths[0], "/proc/%d/statm", pid);
    snprintf(paths[1], sizeof paths[1], "/proc/%d/task/%d/statm", pid, pid);
    snprintf(paths[2], sizeof paths[2], "/proc/self/task/%d/statm", pid);
    for (int i = 0; i < 3; i++) {
        FILE *memory = fopen(paths[i], "r");
        CHECK(memory && fclose(memory) == 0);
    }
}

static void check_child(pid_t pid)
{
    pid_t child = fork();
    if (child == 0)
        _exit(getpid() == pid || getppid() != pid || kill(pid, SIGUSR1) != 0);
    int status = -1;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    while (signals < 1)
        sched_yield();
    CHECK(kill(pid, SIGUSR1) == 0);
    while (signals < 2)
        sched_yield();
}

int main(int argc, char **argv)
{
    pid_t pid = getpid();
    pthread_t threads[WORKERS + 1];
    long totals[WORKERS] = {0};
    signal(SIGUSR1, count_signal);
    for (int i = 0; i < WORKERS; i++)
        pthread_create(&threads[i], NULL, work, &totals[i]);
    pthread_create(&threads[WORKERS], NULL, load_libraries, NULL);
    int level;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &level);

    pthread_mutex_t checked = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
    pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
    for (int step = 0, more = 1; more; step++) {
        CHECK(pthread_mutex_lock(&checked) == 0 && pthread_rwlock_trywrlock(&rwlock) == 0);
        more = another_step(step);
        CHECK_EQ(pthread_mutex_lock(&checked), EDEADLK);
        CHECK(pthread_mutex_unlock(&checked) == 0 && pthread_rwlock_unlock(&rwlock) == 0);
        check_pid(pid);
    }
    done = true;
    for (int i = 0; i <= WORKERS; i++)
        CHECK(pthread_join(threads[i], NULL) == 0);
    CHECK_EQ(counted, totals[0] + totals[1] + totals[2]);
    check_child(pid);
    MPI_Finalize();
    return 0;
}
