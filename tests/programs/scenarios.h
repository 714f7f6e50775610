/* For programs that are a list of scenarios, run on an even number of ranks with errors returned.
 *
 * Given the argument "crash", ranks 0 and 1 kill themselves at each crash_point the first time they come to
 * it, and leave a folder crash-RANK-N behind in the working folder. */
#ifndef KEEL_TESTS_PROGRAMS_SCENARIOS_H
#define KEEL_TESTS_PROGRAMS_SCENARIOS_H

#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "check.h"

#define WORLD MPI_COMM_WORLD
#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

enum { LONG_COUNT = 100000 }; /* ints: a message of several frames, which waits for its receive */

static int rank, size, partner;
static bool crashes;

static inline void crash_point(void)
{
    static int passed;
    char name[32];
    snprintf(name, sizeof name, "crash-%d-%d", rank, passed++);
    /* By a raw call, which Keel does not undo. */
    if (crashes && rank < 2 && syscall(SYS_mkdirat, AT_FDCWD, name, 0700) == 0)
        raise(SIGKILL);
}

static inline int *make_ints(int count, int first)
{
    int *values = malloc(((size_t)count + 1) * sizeof *values);
    CHECK(values != NULL);
    for (int i = 0; i < count; i++)
        values[i] = first + i;
    return values;
}

static inline bool are_ints(const int *values, int count, int first)
{
    for (int i = 0; i < count; i++)
        if (values[i] != first + i)
            return false;
    return true;
}

static inline bool status_is(const MPI_Status *status, int source, int tag, int ints)
{
    int count = -1;
    MPI_Get_count(status, MPI_INT, &count);
    return status->MPI_SOURCE == source && status->MPI_TAG == tag && count == ints;
}

/* Neither of a pair goes on before the other has come. */
static inline void meet_partner(void)
{
    enum { MEETING = 32000 };
    CHECK_OK(MPI_Sendrecv(NULL, 0, MPI_INT, partner, MEETING, NULL, 0, MPI_INT, partner, MEETING, WORLD,
                          MPI_STATUS_IGNORE));
}

typedef void scenario(void);

static inline int run_scenarios(int argc, char **argv, scenario *const *scenarios, int count)
{
    int provided;
    crashes = argc > 1 && strcmp(argv[1], "crash") == 0;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    CHECK_EQ(provided, MPI_THREAD_MULTIPLE);
    check_return_errors();
    rank = check_rank(WORLD);
    size = check_size(WORLD);
    partner = rank ^ 1;
    CHECK_EQ(size % 2, 0);
    for (int i = 0; i < count; i++) {
        scenarios[i]();
        CHECK_OK(MPI_Barrier(WORLD));
    }
    if (rank == 0)
        printf("%d scenarios passed\n", count);
    CHECK_OK(MPI_Finalize());
    return 0;
}

#define SCENARIOS(...)                                                    \
    int main(int argc, char **argv)                                       \
    {                                                                     \
        static scenario *const scenarios[] = {__VA_ARGS__};               \
        return run_scenarios(argc, argv, scenarios, COUNT_OF(scenarios)); \
    }

#endif
