/* Ranks that make no MPI call until the file "stop" is there. The argument says what they do meanwhile. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "image_steps.h"

/* By the bare system call, so that Keel has no hand in the loop. */
static bool stopped(void)
{
    return syscall(SYS_faccessat, AT_FDCWD, "stop", F_OK) == 0;
}

static void announce(void)
{
    puts("outside");
    fflush(stdout);
}

static void compute(void)
{
    announce();
    volatile double sum = 0;
    long long steps = 0;
    for (; steps % 1000000 != 0 || !stopped(); steps++)
        sum += 0.25;
    CHECK(4 * sum == (double)steps);
}

static void hold_what_no_image_can(void)
{
    int pair[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0);
    pid_t child = fork();
    close(pair[child == 0 ? 1 : 0]);
    if (child == 0)
        _exit(read(pair[0], pair, 1) != 0);
    announce();
    while (!stopped())
        usleep(1000);
    close(pair[1]);
    CHECK_EQ(waitpid(child, NULL, 0), child);
}

static void ignore(int signal)
{
    (void)signal;
}

static void *idle(void *unused)
{
    for (;;)
        pause();
    return unused;
}

/* Many of these alarms go off during a checkpoint. Each must still end the main thread's sleep. */
static void sleep_until_alarms(void)
{
    pthread_t thread;
    sigset_t alarms, before;
    sigemptyset(&alarms);
    sigaddset(&alarms, SIGALRM);
    signal(SIGALRM, ignore);
    pthread_sigmask(SIG_BLOCK, &alarms, &before);
    pthread_create(&thread, NULL, idle, NULL);
    announce();
    while (!stopped()) {
        setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 500}, NULL);
        CHECK(sigsuspend(&before) == -1 && errno == EINTR);
    }
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    if (strcmp(argv[1], "compute") == 0)
        compute();
    else if (strcmp(argv[1], "alarms") == 0)
        sleep_until_alarms();
    else
        hold_what_no_image_can();
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    return 0;
}
