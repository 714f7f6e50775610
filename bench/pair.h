/* Without a launcher: two processes, each on a core of its own, with some memory in common. */
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "require.h"

struct count {
    _Alignas(128) _Atomic uint64_t value;
};

static int side;
static pid_t other_pid;

static void *share(size_t bytes)
{
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(memory != MAP_FAILED, "sharing memory");
    return memory;
}

static void raise_count(struct count *count, uint64_t value)
{
    atomic_store_explicit(&count->value, value, memory_order_release);
}

static int has_reached(struct count *count, uint64_t value)
{
    return atomic_load_explicit(&count->value, memory_order_acquire) >= value;
}

static void on_child_ended(int number)
{
    int status;
    (void)number;
    if (wait(&status) > 0)
        _exit(status ? EXIT_FAILURE : EXIT_SUCCESS);
}

/* Neither outlives the other. */
static void become_two(void)
{
    cpu_set_t allowed, own;
    require(!sched_getaffinity(0, sizeof allowed, &allowed) && CPU_COUNT(&allowed) >= 2, "finding two cores");
    signal(SIGCHLD, on_child_ended);
    const pid_t parent = getpid(), child = fork();
    require(child >= 0, "forking");
    side = !child;
    other_pid = side ? parent : child;
    prctl(side ? PR_SET_PDEATHSIG : PR_SET_PTRACER, side ? SIGKILL : child);
    int core = -1;
    for (int left = side + 1; left; left -= CPU_ISSET(core, &allowed) != 0)
        core++;
    CPU_ZERO(&own);
    CPU_SET(core, &own);
    sched_setaffinity(0, sizeof own, &own);
}

static inline void idle(void)
{
    sched_yield();
}

/* Side 1 stays until side 0 has printed, which may need its memory till then. `serve` is called meanwhile. */
static void part(struct count *over, void (*serve)(void))
{
    fflush(stdout);
    if (!side)
        raise_count(over, 1);
    while (!side || !has_reached(over, 1))
        serve();
    _exit(EXIT_SUCCESS);
}
