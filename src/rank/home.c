/* On a host with more ranks than cores: keeping the ranks evenly spread, without binding them.
 *
 * Ranks that yield to each other all look busy to the kernel, which is slow to even them out, and the fullest
 * core sets the job's pace. So a rank that waits moves to a core that is its home. It is not held there: when
 * work is uneven the others go to sleep, the kernel moves it to an idle core, and it comes home ever more
 * seldom. */
#include <errno.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/spread.h"
#include "rank/process.h"

#define LEAST_ABSENCE_NS (500 * KEEL_US)
#define MOST_ABSENCE_NS KEEL_SECOND

static struct {
    int core;          /* -1 until it has been looked up */
    uint64_t moved_ns; /* when the rank last came home */
    uint64_t absence_ns;
} home;

void keel_home_reset(void)
{
    home.core = -1;
    home.moved_ns = home.absence_ns = 0;
}

static int choose_core(const cpu_set_t *allowed)
{
    int place = 0, ranks = 0, core = 0;
    for (int rank = 0; rank < keel_process.shm.arena.ranks; rank++) {
        const bool here = !keel_arena_bell(&keel_process.shm.arena, rank)->far;
        place += here && rank < keel_self.rank;
        ranks += here;
    }
    int turn = keel_core_of(place, ranks, CPU_COUNT(allowed));
    while (!CPU_ISSET(core, allowed) || turn--)
        core++;
    return core;
}

/* The program may change its own affinity at any time, so that is asked for anew. */
static void move(void)
{
    cpu_set_t allowed = {0}, only = {0};
    if (syscall(SYS_sched_getaffinity, 0, sizeof allowed, &allowed) < 0 || !CPU_COUNT(&allowed))
        return;
    home.core = choose_core(&allowed);
    CPU_SET(home.core, &only);
    if (sched_getcpu() != home.core && !syscall(SYS_sched_setaffinity, 0, sizeof only, &only))
        syscall(SYS_sched_setaffinity, 0, sizeof allowed, &allowed);
}

void keel_home_return(uint64_t now_ns)
{
    if (now_ns - home.moved_ns < home.absence_ns || sched_getcpu() == home.core)
        return;
    const int kept_errno = errno;
    const bool soon = now_ns - home.moved_ns < 4 * home.absence_ns;
    home.absence_ns = soon ? keel_min(2 * home.absence_ns, MOST_ABSENCE_NS) : LEAST_ABSENCE_NS;
    home.moved_ns = now_ns;
    move();
    errno = kept_errno;
}
