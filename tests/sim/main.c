/* keel-sim: whole jobs in one process, in virtual time, from a seed. docs/simulator.md explains it. */
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "world.h"

enum { SHOWN_LINES = 60, SEEDS_THAT_SEE_ALL = 2000, WATCH_SECONDS = 10 };

static const char usage[] =
    "usage: keel-sim [--seeds N] [--from S] [--ranks R]   run N jobs (2000), from seed S (0) on\n"
    "       keel-sim --seed S [--ranks R] [--last N]      run one, with its trace, or with the\n"
    "                                                     last N lines of that if it fails\n";

static uint64_t ranks;

int sim_planted(const char *name)
{
    static const char *planted;
    if (!planted)
        planted = getenv("KEEL_SIM_PLANTED") ? getenv("KEEL_SIM_PLANTED") : "";
    return !strcmp(name, planted);
}

/* The failure may have left this process in any state, so a new one makes the trace. */
static void show_trace(void)
{
    char seed[32], size[32], last[32];
    snprintf(seed, sizeof seed, "--seed=%" PRIu64, sim_seed);
    snprintf(size, sizeof size, "--ranks=%" PRIu64, ranks);
    snprintf(last, sizeof last, "--last=%d", SHOWN_LINES);
    printf("For all of its trace: %s %s %s\n\n", program_invocation_name, seed, ranks ? size : "");
    fflush(stdout);
    const pid_t child = fork();
    if (!child) {
        execl("/proc/self/exe", program_invocation_name, seed, size, last, NULL);
        _exit(1);
    }
    if (child > 0)
        waitpid(child, NULL, 0);
}

static void on_crash(int signal)
{
    sim_fail(PROMISE_ENDS, "Keel's own code crashes with SIG%s", sigabbrev_np(signal));
}

/* Counts processor time, so a busy machine does not set it off. */
static void on_watch(int signal)
{
    static uint64_t seen_chance;
    (void)signal;
    if (seen_chance == sim_chance)
        sim_fail(PROMISE_ENDS, "Keel's own code loops for ever");
    seen_chance = sim_chance;
}

static void guard(void)
{
    static const int crashes[] = {SIGSEGV, SIGBUS, SIGABRT, SIGFPE, SIGILL};
    sigaltstack(&(stack_t){.ss_sp = sim_reserve(STACK_BYTES), .ss_size = STACK_BYTES}, NULL);
    for (size_t i = 0; i < KEEL_COUNT_OF(crashes); i++)
        sigaction(
            crashes[i],
            &(struct sigaction){.sa_handler = on_crash, .sa_flags = SA_ONSTACK | SA_NODEFER | SA_RESETHAND},
            NULL);
    sigaction(SIGVTALRM,
              &(struct sigaction){.sa_handler = on_watch, .sa_flags = SA_ONSTACK | SA_NODEFER | SA_RESTART},
              NULL);
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){{WATCH_SECONDS, 0}, {WATCH_SECONDS, 0}}, NULL);
}

static uint64_t read_number(const char *text, uint64_t most)
{
    char *end;
    errno = 0;
    const uint64_t number = strtoull(text, &end, 10);
    if (*text < '0' || *text > '9' || *end || errno || number > most) {
        fprintf(stderr, "keel-sim: %s is not a number from 0 to %" PRIu64 "\n", text, most);
        exit(2);
    }
    return number;
}

/* A long run in which something never happens has stopped testing it. */
static bool sum_up(uint64_t seeds)
{
    bool all_seen = true;
    printf("%12" PRIu64 " jobs kept the promises, in %.1f s of processor time\n", seeds,
           (double)clock() / CLOCKS_PER_SEC);
#define X(name, label)                                     \
    printf("%12" PRIu64 " " label "\n", world.tally.name); \
    all_seen &= world.tally.name > 0;
    SIM_TALLIES(X)
#undef X
    if (all_seen || seeds < SEEDS_THAT_SEE_ALL || ranks)
        return true;
    puts("but some of that never happened");
    return false;
}

int main(int argc, char **argv)
{
    static const struct option options[] = {{"seeds", required_argument, NULL, 'n'},
                                            {"from", required_argument, NULL, 'f'},
                                            {"seed", required_argument, NULL, 's'},
                                            {"ranks", required_argument, NULL, 'r'},
                                            {"last", required_argument, NULL, 'l'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    uint64_t seeds = SEEDS_THAT_SEE_ALL, first = 0, last_lines = SIZE_MAX;
    bool one = false;
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1 || optind < argc;) {
        one |= option == 's';
        if (option == 'n') {
            seeds = read_number(optarg, INT64_MAX);
        } else if (option == 'f' || option == 's') {
            first = read_number(optarg, UINT64_MAX);
        } else if (option == 'r') {
            ranks = read_number(optarg, MOST_RANKS);
        } else if (option == 'l') {
            last_lines = read_number(optarg, 1000000);
        } else {
            fputs(usage, option == 'h' ? stdout : stderr);
            return option == 'h' ? 0 : 2;
        }
    }
    seeds = one ? 1 : seeds;
    sim_trace_lines = one ? last_lines : 0;
    sim_after_failure = one ? NULL : show_trace;
    static char output[BUFSIZ]; /* not from the heap of the rank that prints first */
    setvbuf(stdout, output, _IOFBF, sizeof output);
    guard();
    for (uint64_t done = 0; done < seeds; done++)
        world_run(first + done, (int)ranks);
    return !sum_up(seeds);
}
