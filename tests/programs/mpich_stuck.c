/* Programs that are deadlocked, and programs that only look so.          usage: mpich_stuck SCENARIO
 *
 * Those that are alive go on once the gate "late" is open. */
#include <keel.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>

#include "check.h"
#include "gate.h"

enum { LONG_MESSAGE = 100000, TAG = 7 };

static int rank, size, value;
static MPI_Request general;
static sem_t semaphore;

static void receive(int source, int tag)
{
    int got;
    MPI_Recv(&got, 1, MPI_INT, source, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static pthread_t spawn(void *(*function)(void *))
{
    pthread_t thread;
    CHECK(!pthread_create(&thread, NULL, function, NULL));
    return thread;
}

static void ring(void)
{
    /* A message that nobody wants has arrived all the same. */
    MPI_Send(&value, 1, MPI_INT, (rank + 1) % size, TAG + 1, MPI_COMM_WORLD);
    gate_wait("start", rank);
    receive((rank + 1) % size, TAG);
}

static void absent(void)
{
    if (rank == 2)
        receive(MPI_ANY_SOURCE, MPI_ANY_TAG);
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
}

/* For seven ranks, which each wait in another way. */
static void medley(void)
{
    static char bulk[LONG_MESSAGE];
    MPI_Comm reversed, pair;
    MPI_Win window;
    MPI_Request requests[3];
    MPI_Status statuses[3];
    MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &reversed);
    MPI_Comm_split(MPI_COMM_WORLD, rank / 2, 0, &pair);
    MPI_Comm_set_name(reversed, "back\twards");
    MPI_Win_create(&value, sizeof value, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    if (rank == 0) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
        MPI_Send(&value, 1, MPI_INT, 4, 0, MPI_COMM_WORLD);
        MPI_Send(bulk, LONG_MESSAGE, MPI_CHAR, 1, TAG, MPI_COMM_WORLD);
    } else if (rank == 1) {
        MPI_Probe(0, TAG, reversed, MPI_STATUS_IGNORE);
    } else if (rank == 2) {
        MPI_Irecv(bulk, 1, MPI_CHAR, 0, 1, MPI_COMM_WORLD, &requests[0]);
        MPI_Irecv(bulk + 1, 1, MPI_CHAR, 5, 2, MPI_COMM_WORLD, &requests[1]);
        MPI_Irecv(bulk + 2, 1, MPI_CHAR, 6, 3, MPI_COMM_WORLD, &requests[2]);
        MPI_Waitall(2, requests, statuses);
    } else if (rank == 3) {
        MPI_Ibarrier(pair, &requests[0]);
        MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    } else if (rank == 4) {
        receive(0, 0);
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
        MPI_Win_unlock(0, window);
    } else if (rank == 5) {
        MPI_Grequest_start(NULL, NULL, NULL, NULL, &general);
        MPI_Wait(&general, MPI_STATUS_IGNORE); /* NOLINT(*MPI-Checker) */
    } else if (rank == 6) {
        MPI_Ssend(&value, 1, MPI_INT, 6, TAG, MPI_COMM_WORLD);
    }
} /* NOLINT(*MPI-Checker) */

static void native(void)
{
    CHECK_EQ(keel_init(), KEEL_SUCCESS);
    if (rank == 1)
        keel_wait();
    keel_finalize();
}

static void native_absent(void)
{
    CHECK_EQ(keel_init(), KEEL_SUCCESS);
    if (rank != 0)
        CHECK_EQ(keel_group_barrier(KEEL_GROUP_ALL, NULL, NULL), KEEL_SUCCESS);
    keel_drain();
}

static void *idle(void *unused)
{
    while (sem_wait(&semaphore))
        continue;
    return unused;
}

static void *receive_from_next(void *unused)
{
    receive((rank + 1) % size, TAG);
    return unused;
}

static void *probe_self(void *unused)
{
    MPI_Probe(rank, TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return unused;
}

static void all_threads_wait(void)
{
    spawn(idle);
    spawn(probe_self);
    pthread_join(spawn(receive_from_next), NULL);
}

static void *pass_gate(void *unused)
{
    gate_wait("late", rank);
    return unused;
}

static void busy_thread(void)
{
    spawn(pass_gate);
    receive_from_next(NULL);
}

static void send_to_all(void)
{
    for (int other = 0; other < size; other++)
        MPI_Send(&value, 1, MPI_INT, other, TAG, MPI_COMM_WORLD);
}

static void *send_late(void *unused)
{
    gate_wait("late", rank);
    send_to_all();
    return unused;
}

static void *send_when_posted(void *unused)
{
    idle(NULL);
    send_to_all();
    return unused;
}

static void await_thread(void *(*sender)(void *))
{
    const pthread_t thread = rank ? pthread_self() : spawn(sender);
    receive(0, TAG);
    if (!rank)
        pthread_join(thread, NULL);
}

static void late_rank(void)
{
    if (!rank)
        send_late(NULL);
    receive(0, TAG);
}

static void late_thread(void)
{
    await_thread(send_late);
}

static void post_if_open(int signal)
{
    (void)signal;
    if (syscall(SYS_faccessat, AT_FDCWD, "late.open", F_OK))
        alarm(1);
    else
        sem_post(&semaphore);
}

static void late_signal(void)
{
    if (!rank) {
        signal(SIGALRM, post_if_open);
        alarm(1);
    }
    await_thread(send_when_posted);
}

static void *complete_late(void *unused)
{
    gate_wait("late", rank);
    MPI_Grequest_complete(general);
    return unused;
}

static void late_request(void)
{
    MPI_Grequest_start(NULL, NULL, NULL, NULL, &general);
    const pthread_t thread = spawn(complete_late);
    MPI_Wait(&general, MPI_STATUS_IGNORE); /* NOLINT(*MPI-Checker) */
    pthread_join(thread, NULL);
}

/* Rank 1 stalls, and says so. Rank 0 then sends it a message, and stalls before that has been taken. */
static void late_reader(void)
{
    if (rank == 0) {
        gate_wait("start", rank);
        MPI_Send(&value, 1, MPI_INT, 1, TAG, MPI_COMM_WORLD);
        receive(1, TAG);
    } else if (rank == 1) {
        receive(0, TAG);
        MPI_Send(&value, 1, MPI_INT, 0, TAG, MPI_COMM_WORLD);
    }
}

static const struct scenario {
    const char *name;
    int level;
    void (*run)(void);
} scenarios[] = {
    {"ring", MPI_THREAD_SINGLE, ring},
    {"absent", MPI_THREAD_SINGLE, absent},
    {"medley", MPI_THREAD_SINGLE, medley},
    {"native", MPI_THREAD_SINGLE, native},
    {"native_absent", MPI_THREAD_SINGLE, native_absent},
    {"all_threads_wait", MPI_THREAD_MULTIPLE, all_threads_wait},
    {"funneled", MPI_THREAD_FUNNELED, busy_thread},
    {"late_rank", MPI_THREAD_SINGLE, late_rank},
    {"late_thread", MPI_THREAD_MULTIPLE, late_thread},
    {"undeclared_thread", MPI_THREAD_SINGLE, late_thread},
    {"late_signal", MPI_THREAD_MULTIPLE, late_signal},
    {"late_request", MPI_THREAD_FUNNELED, late_request},
    {"late_reader", MPI_THREAD_SINGLE, late_reader},
};

int main(int argc, char **argv)
{
    const struct scenario *scenario = scenarios;
    int provided;
    CHECK_EQ(argc, 2);
    while (strcmp(scenario->name, argv[1]) != 0)
        CHECK(++scenario < scenarios + sizeof scenarios / sizeof *scenarios);
    MPI_Init_thread(&argc, &argv, scenario->level, &provided);
    rank = check_rank(MPI_COMM_WORLD);
    size = check_size(MPI_COMM_WORLD);
    sem_init(&semaphore, 0, 0);
    scenario->run();
    return MPI_Finalize();
}
