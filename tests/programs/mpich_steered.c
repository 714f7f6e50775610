/* A ring that the launcher's tests steer.          usage: mpich_steered STEPS BYTES [RANK:PLACE:DEED ...]
 *
 * RANK   a number, or "all"
 * PLACE  a step's number; "init", before MPI_Init; "send" or "receive", halfway through the first message;
 *        "final", after MPI_Finalize; "each" step
 * DEED   gate      note the arrival in PLACE.RANK, and wait until the file PLACE.open exists
 *        exit=N, quit=N (by _exit), abort=N, raise=N
 *        noise     send something that differs in every process
 *        chatter   print something that differs in every process
 *        linger    leave a thread that reads standard input
 *        scribble  leave a thread that writes to a file without a pause
 *        command   run a short one, and print its status unless that is 0
 *        read      take a line from standard input */
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "check.h"
#include "gate.h"

enum { PAGE_BYTES = 4096, MOST_PRINTED_STEPS = 50 };

static char **orders;
static int rank;
static uint64_t state;
static char *trap_pages[2];

static uint64_t mix(uint64_t hash, uint64_t value)
{
    hash = (hash ^ value) * 0x9e3779b97f4a7c15U;
    return hash ^ (hash >> 29);
}

static void read_line(void)
{
    char line[4096];
    CHECK(fgets(line, sizeof line, stdin));
    for (const char *byte = line; *byte; byte++)
        state = mix(state, (uint64_t)*byte);
}

static void run_command(void)
{
    const int status = system("sleep 0.02"); /* NOLINT(cert-env33-c): it is what is tested */
    if (status)
        printf("command gave %d\n", status);

    static long seen_us;
    struct rusage used;
    CHECK(!getrusage(RUSAGE_CHILDREN, &used));
    const long used_us = (used.ru_utime.tv_sec + used.ru_stime.tv_sec) * 1000000 + used.ru_utime.tv_usec +
                         used.ru_stime.tv_usec;
    CHECK(used_us >= seen_us);
    seen_us = used_us;
}

static void *linger(void *unused)
{
    getchar();
    return unused;
}

static void *scribble(void *unused)
{
    static char bytes[1 << 20];
    char path[] = "scribble.XXXXXX";
    const int fd = mkstemp(path);
    for (;;)
        CHECK(pwrite(fd, bytes, sizeof bytes, 0) > 0);
    return unused;
}

static void start_thread(void *(*run)(void *))
{
    pthread_t thread;
    CHECK(!pthread_create(&thread, NULL, run, NULL));
}

static void act(const char *place, const char *deed)
{
    const int number = strchr(deed, '=') ? (int)strtol(strchr(deed, '=') + 1, NULL, 10) : 0;
    if (!strcmp(deed, "gate"))
        gate_wait(place, rank);
    else if (!strncmp(deed, "exit", 4))
        exit(number);
    else if (!strncmp(deed, "quit", 4))
        _exit(number);
    else if (!strncmp(deed, "abort", 5))
        MPI_Abort(MPI_COMM_WORLD, number);
    else if (!strncmp(deed, "raise", 5))
        raise(number);
    else if (!strcmp(deed, "noise"))
        state = mix(state, (uint64_t)syscall(SYS_getpid));
    else if (!strcmp(deed, "chatter"))
        printf("process %ld\n", syscall(SYS_getpid));
    else if (!strcmp(deed, "linger"))
        start_thread(linger);
    else if (!strcmp(deed, "scribble"))
        start_thread(scribble);
    else if (!strcmp(deed, "command"))
        run_command();
    else if (!strcmp(deed, "read"))
        read_line();
    else
        CHECK(!"a known deed");
}

/* The deed, if the order is for this rank and place. */
static const char *deed_of(const char *order, const char *place)
{
    const char *where = strchr(order, ':') + 1, *deed = strchr(where, ':') + 1;
    const bool mine = !strncmp(order, "all", 3) || strtol(order, NULL, 10) == rank;
    return mine && strlen(place) == (size_t)(deed - 1 - where) && !strncmp(where, place, strlen(place))
               ? deed
               : NULL;
}

static void reach(const char *place)
{
    for (char **order = orders; *order; order++)
        if (deed_of(*order, place))
            act(place, deed_of(*order, place));
}

static void on_trap(int number, siginfo_t *info, void *context)
{
    (void)number, (void)context;
    const int which = (uintptr_t)info->si_addr / PAGE_BYTES == (uintptr_t)trap_pages[1] / PAGE_BYTES;
    reach(which ? "receive" : "send");
    mprotect(trap_pages[which], PAGE_BYTES, PROT_READ | PROT_WRITE);
}

/* Keel's copy of the message will fault halfway. */
static void set_trap(int which, void *buffer, size_t bytes)
{
    for (char **order = orders; *order; order++) {
        if (!deed_of(*order, which ? "receive" : "send"))
            continue;
        trap_pages[which] = (char *)buffer + bytes / 2 / PAGE_BYTES * PAGE_BYTES;
        sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO}, NULL);
        CHECK(!mprotect(trap_pages[which], PAGE_BYTES, PROT_NONE));
    }
}

static void run_ring(long steps, size_t bytes)
{
    const int ranks = check_size(MPI_COMM_WORLD), up = (rank + ranks - 1) % ranks, down = (rank + 1) % ranks;
    const int words = (int)(bytes / sizeof(uint64_t));
    uint64_t *out = aligned_alloc(PAGE_BYTES, bytes + PAGE_BYTES),
             *in = aligned_alloc(PAGE_BYTES, bytes + PAGE_BYTES);
    uint64_t sent = 0, received = 0, neighbours;
    CHECK(out && in && words > 0);
    for (long step = 0; step < steps; step++) {
        char place[32];
        snprintf(place, sizeof place, "%ld", step);
        reach(place);
        reach("each");
        for (int i = 0; i < words; i++)
            out[i] = state + (uint64_t)i;
        if (!step) {
            set_trap(0, out, bytes);
            set_trap(1, in, bytes);
        }
        MPI_Sendrecv(out, words, MPI_UINT64_T, down, 0, in, words, MPI_UINT64_T, up, 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
        for (int i = 0; i < words; i++)
            CHECK(in[i] == in[0] + (uint64_t)i);
        sent = mix(sent, out[0]);
        received = mix(received, in[0]);
        state = mix(state + 1, in[0]);
        if (step < MOST_PRINTED_STEPS)
            printf("rank %d step %ld\n", rank, step);
    }
    MPI_Sendrecv(&sent, 1, MPI_UINT64_T, down, 1, &neighbours, 1, MPI_UINT64_T, up, 1, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    CHECK(neighbours == received);
    free(out);
    free(in);
}

int main(int argc, char **argv)
{
    CHECK(argc >= 3);
    const char *launched_as = getenv("KEEL_RANK");
    orders = argv + 3;
    rank = launched_as ? (int)strtol(launched_as, NULL, 10) : 0;
    state = (uint64_t)rank;
    reach("init");
    MPI_Init(&argc, &argv);
    run_ring(strtol(argv[1], NULL, 10), strtoul(argv[2], NULL, 10));
    MPI_Finalize();
    printf("rank %d result %" PRIx64 "\n", rank, state);
    reach("final");
    return 0;
}
