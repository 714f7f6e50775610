/* What the soak kills: a bit of everything, with results that depend only on the number of steps.
 *
 *     mpich_soak PAUSE_US [HABIT ...]
 *
 * HABIT  files    each rank appends to a file, writes inside another and replaces a third
 *        ledger   the ranks take turns to append to one file, so a death means a rollback
 *        threads  other threads do a part of the work
 *        callers  two threads call MPI at once, which costs the cover
 *        window   one-sided transfers
 *
 * It takes as many steps as the file ../permit has bytes. There it waits for more, unless ../last exists.
 * Those two are read by raw system calls, so that Keel neither records them nor takes them back. */
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdbool.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "check.h"

enum { MOST_WORDS = 24 * 1024, SUM_WORDS = 16, WORKERS = 2, TABLE_ROWS = 4096 };
enum { TAG_RING, TAG_REPORT, TAG_SIDE };

static char **habits;
static int rank, ranks, up, down;
static uint64_t step, state;

/* Of what differs from run to run. Summed over the ranks, the two must agree. */
static uint64_t chance_sent, chance_received;

static uint64_t stir(uint64_t hash, uint64_t value)
{
    return ((hash << 23 | hash >> 41) ^ value) * 0xff51afd7ed558ccdU + 1;
}

static bool has_habit(const char *name)
{
    char **habit = habits;
    while (*habit && strcmp(*habit, name) != 0)
        habit++;
    return *habit;
}

static bool may_step(void)
{
    for (;;) {
        struct stat permit;
        const bool last = !syscall(SYS_faccessat, AT_FDCWD, "../last", F_OK);
        CHECK(!syscall(SYS_newfstatat, AT_FDCWD, "../permit", &permit, 0));
        if (last || step < (uint64_t)permit.st_size)
            return step < (uint64_t)permit.st_size;
        syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = 2000000}, NULL);
    }
}

/* Mostly short; some in several frames, and some that wait for their receiver. */
static void pass_round(void)
{
    static uint64_t out[MOST_WORDS], in[MOST_WORDS];
    uint64_t seed = step;
    const int words = 1 + check_random(&seed, check_random(&seed, 4) ? 64 : MOST_WORDS);
    for (int i = 0; i < words; i++)
        out[i] = state + (uint64_t)i;
    MPI_Sendrecv(out, words, MPI_UINT64_T, down, TAG_RING, in, words, MPI_UINT64_T, up, TAG_RING,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < words; i++)
        state = stir(state, in[i]);
}

/* One rank hears from all in the order in which they come, with their clocks, and tells them that order. */
static void report(void)
{
    const int root = (int)(step % (uint64_t)ranks);
    uint64_t message[2] = {state, (uint64_t)(MPI_Wtime() * 1e9)}, order = 0;
    if (rank != root) {
        chance_sent += message[1];
        MPI_Send(message, 2, MPI_UINT64_T, root, TAG_REPORT, MPI_COMM_WORLD);
    }
    for (int heard = 1; rank == root && heard < ranks; heard++) {
        MPI_Status status;
        MPI_Recv(message, 2, MPI_UINT64_T, MPI_ANY_SOURCE, TAG_REPORT, MPI_COMM_WORLD, &status);
        state += stir(message[0], (uint64_t)status.MPI_SOURCE);
        chance_received += message[1];
        order = stir(order, (uint64_t)status.MPI_SOURCE);
    }
    chance_sent += order * (uint64_t)ranks;
    MPI_Bcast(&order, 1, MPI_UINT64_T, root, MPI_COMM_WORLD);
    chance_received += order;
}

static void *work(void *value)
{
    usleep(100);
    *(uint64_t *)value = stir(*(uint64_t *)value, step);
    return NULL;
}

static void use_threads(void)
{
    pthread_t threads[WORKERS];
    uint64_t values[WORKERS] = {state, ~state};
    for (int i = 0; i < WORKERS; i++)
        CHECK(!pthread_create(&threads[i], NULL, work, &values[i]));
    pass_round();
    for (int i = 0; i < WORKERS; i++) {
        CHECK(!pthread_join(threads[i], NULL));
        state = stir(state, values[i]);
    }
}

static void *call_aside(void *value)
{
    MPI_Sendrecv_replace(value, 1, MPI_UINT64_T, up, TAG_SIDE, down, TAG_SIDE, MPI_COMM_WORLD,
                         MPI_STATUS_IGNORE);
    return NULL;
}

static void use_callers(void)
{
    pthread_t thread;
    uint64_t value = state;
    CHECK(!pthread_create(&thread, NULL, call_aside, &value));
    pass_round();
    CHECK(!pthread_join(thread, NULL));
    state = stir(state, value);
}

static void use_window(void)
{
    static uint64_t cell;
    static MPI_Win window;
    if (!step)
        MPI_Win_create(&cell, sizeof cell, sizeof cell, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_fence(0, window);
    MPI_Accumulate(&state, 1, MPI_UINT64_T, down, 0, 1, MPI_UINT64_T, MPI_SUM, window);
    MPI_Win_fence(0, window);
    state = stir(state, cell);
}

static void write_state(const char *path, const char *mode)
{
    FILE *file = fopen(path, mode);
    CHECK(file && fprintf(file, "%" PRIu64 " %" PRIx64 "\n", step, state) > 0 && !fclose(file));
}

static const char *own_name(char name[32], const char *stem)
{
    snprintf(name, 32, "%s.%d", stem, rank);
    return name;
}

/* The table feeds back into the state, so a write that is not undone shows in every later line. */
static void use_files(void)
{
    static int table;
    char name[32], draft[32];
    if (!step)
        CHECK((table = open(own_name(name, "table"), O_RDWR | O_CREAT | O_EXCL, 0600)) >= 0);
    uint64_t row = 0;
    const off_t offset = (off_t)(step * step % TABLE_ROWS * sizeof row);
    CHECK(pread(table, &row, sizeof row, offset) >= 0);
    state = stir(state, row);
    CHECK(pwrite(table, &state, sizeof state, offset) == sizeof state);
    write_state(own_name(name, "history"), "a");
    if (step % 8 == 0) {
        write_state(own_name(draft, "draft"), "wx");
        CHECK(!rename(draft, own_name(name, "latest")));
    }
}

static void use_ledger(void)
{
    if (step % (uint64_t)ranks == (uint64_t)rank)
        write_state("ledger", "a");
}

/* Returns whether rank 0 has allowed another step. */
static bool agree(void)
{
    uint64_t own[SUM_WORDS] = {!rank && may_step(), chance_sent - chance_received}, sums[SUM_WORDS];
    for (int i = 2; i < SUM_WORDS; i++)
        own[i] = stir(state, (uint64_t)i);
    if (step % 2) {
        MPI_Allreduce(own, sums, SUM_WORDS, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
    } else {
        MPI_Request request;
        MPI_Iallreduce(own, sums, SUM_WORDS, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    CHECK_EQ(sums[1], 0);
    for (int i = 2; i < SUM_WORDS; i++)
        state = stir(state, sums[i]);
    return sums[0];
}

static void take_step(void)
{
    static const struct {
        const char *name;
        void (*practise)(void);
    } all[] = {{"files", use_files},
               {"ledger", use_ledger},
               {"threads", use_threads},
               {"callers", use_callers},
               {"window", use_window}};
    pass_round();
    report();
    for (size_t i = 0; i < sizeof all / sizeof *all; i++)
        if (has_habit(all[i].name))
            all[i].practise();
    if (!rank)
        CHECK(printf("step %" PRIu64 " %" PRIx64 "\n", step, state) > 0 && !fflush(stdout));
}

int main(int argc, char **argv)
{
    CHECK(argc >= 2);
    const useconds_t pause_us = (useconds_t)strtoul(argv[1], NULL, 10);
    char name[32];
    int level;
    habits = argv + 2;
    MPI_Init_thread(&argc, &argv, has_habit("callers") ? MPI_THREAD_MULTIPLE : MPI_THREAD_FUNNELED, &level);
    rank = check_rank(MPI_COMM_WORLD);
    ranks = check_size(MPI_COMM_WORLD);
    up = (rank + ranks - 1) % ranks;
    down = (rank + 1) % ranks;
    state = (uint64_t)rank;
    for (; agree(); step++) {
        take_step();
        if (pause_us)
            usleep(pause_us);
    }
    MPI_Finalize();
    write_state(own_name(name, "result"), "a");
    return 0;
}
