/* Whether the rank's other threads could end a wait.
 *
 * One that is blocked, with no timeout, on a futex of this process can be woken only by another thread or a
 * signal handler. That is how idle pools of OpenMP and BLAS wait. Any other may yet do anything. */
#include <linux/futex.h>
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "image/table.h"
#include "rank/stall/internal.h"

enum { MOST_NETWORK_THREADS = 64 };

/* Those of the transport's library, which never call Keel. Their numbers hold until a restore. */
static struct {
    int count, tids[MOST_NETWORK_THREADS];
    unsigned restores;
} network;

void keel_stall_ignore_thread(void)
{
    if (network.restores != keel_process.restores)
        network.count = 0;
    network.restores = keel_process.restores;
    if (network.count < MOST_NETWORK_THREADS)
        network.tids[network.count++] = (int)syscall(SYS_gettid);
}

struct survey {
    struct keel_link *sleepers;
    struct keel_table text;
    int blocked;
    bool astir;
    uint64_t trace; /* changes whenever one of them runs */
};

static bool is_keels(const struct survey *survey, int tid)
{
    for (int i = 0; network.restores == keel_process.restores && i < network.count; i++)
        if (network.tids[i] == tid)
            return true;
    KEEL_LIST_EACH(link, survey->sleepers)
        if (KEEL_CONTAINER_OF(link, struct keel_sleeper, link)->tid == tid)
            return true;
    return false;
}

/* NULL if there is no such thread. */
static const char *read_about(struct survey *survey, uint64_t tid, const char *name)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/self/task/%d/%s", (int)tid, name);
    return keel_table_read(&survey->text, path) ? NULL : survey->text.items;
}

static uint64_t next_argument(const char **text)
{
    const char *digits = keel_text_after(*text, "0x");
    *text = digits ? digits : "";
    return keel_text_number(text, 16);
}

static bool is_blocked(struct survey *survey, int tid)
{
    const char *text = read_about(survey, (uint64_t)tid, "syscall");
    if (!text || keel_text_number(&text, 10) != SYS_futex)
        return false;
    const uint64_t word = next_argument(&text), operation = next_argument(&text);
    const uint64_t value = next_argument(&text), timeout = next_argument(&text);
    const int command = (int)operation & FUTEX_CMD_MASK;
    if ((command != FUTEX_WAIT && command != FUTEX_WAIT_BITSET) || timeout || keel_gate_queues_on(word))
        return false;
    /* pthread_join waits on a futex that is not private, for as long as that holds a thread's number. */
    return operation & FUTEX_PRIVATE_FLAG || read_about(survey, value, "comm");
}

static void visit(int tid, void *argument)
{
    struct survey *survey = argument;
    if (survey->astir || is_keels(survey, tid))
        return;
    const char *status = read_about(survey, (uint64_t)tid, "status");
    if (status && keel_text_after(status, "State:\tZ")) /* the first thread, once it has exited */
        return;
    if (status)
        survey->trace +=
            keel_scramble((uint64_t)tid << 40 ^ keel_text_field(status, "voluntary_ctxt_switches:", 10));
    survey->astir = !status || !is_blocked(survey, tid);
    survey->blocked++;
}

static struct survey take_survey(struct keel_link *sleepers)
{
    struct survey survey = {.sleepers = sleepers};
    survey.astir |= keel_each_number_in("/proc/self/task", visit, &survey) != 0;
    keel_table_fini(&survey.text);
    return survey;
}

static bool is_caught(int signal)
{
    struct sigaction action;
    return !sigaction(signal, NULL, &action) && action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN;
}

/* Leaves out the signals of faults, and those by which a user ends a job. */
static bool expects_signals(void)
{
    static const int numbers[] = {SIGALRM, SIGUSR1, SIGUSR2, SIGIO, SIGURG, SIGCHLD, SIGHUP};
    for (size_t i = 0; i < KEEL_COUNT_OF(numbers); i++)
        if (is_caught(numbers[i]))
            return true;
    for (int number = SIGRTMIN; number <= SIGRTMAX; number++)
        if (is_caught(number))
            return true;
    return false;
}

/* The promise says nothing of other interfaces, and is not believed once a second thread has called. */
static bool is_promised_to_call_alone(void)
{
    return keel_witness && keel_witness->calls_alone() && keel_process.open_interfaces == 1 &&
           !keel_gate_is_shared();
}

/* Threads that have not run between two surveys were all blocked at once, so none has woken another unseen.
 */
bool keel_threads_are_still(struct keel_link *sleepers, bool has_own_requests)
{
    if (!has_own_requests && is_promised_to_call_alone())
        return true;
    const struct survey first = take_survey(sleepers);
    if (first.astir || ((first.blocked || has_own_requests) && expects_signals()))
        return false;
    const struct survey second = first.blocked ? take_survey(sleepers) : first;
    return !second.astir && second.trace == first.trace;
}
