/* Several threads in MPI at once. */
#include <pthread.h>

#include "scenarios.h"

enum { THREADS = 4, ROUNDS = 40 };

static void *converse(void *argument)
{
    MPI_Comm *parent = argument, comm;
    int is_main;
    CHECK_OK(MPI_Is_thread_main(&is_main));
    CHECK(!is_main);
    CHECK_OK(MPI_Comm_split(*parent, 0, 0, &comm));
    for (int round = 0; round < ROUNDS; round++) {
        int count = round % 8 ? round : LONG_COUNT, *data = make_ints(count, rank + round);
        CHECK_OK(MPI_Sendrecv_replace(data, count, MPI_INT, partner, 0, partner, 0, comm, MPI_STATUS_IGNORE));
        CHECK(are_ints(data, count, partner + round));
        free(data);
    }
    CHECK_OK(MPI_Comm_free(&comm));
    CHECK_OK(MPI_Comm_free(parent));
    return NULL;
}

static void threads_converse_at_once(void)
{
    pthread_t threads[THREADS];
    MPI_Comm comms[THREADS];
    for (int i = 0; i < THREADS; i++) {
        CHECK_OK(MPI_Comm_dup(WORLD, &comms[i]));
        CHECK_EQ(pthread_create(&threads[i], NULL, converse, &comms[i]), 0);
    }
    crash_point();
    for (int i = 0; i < THREADS; i++)
        CHECK_EQ(pthread_join(threads[i], NULL), 0);
}

static void *complete(void *request)
{
    CHECK_OK(MPI_Grequest_complete(*(MPI_Request *)request));
    return NULL;
}

static void one_thread_ends_the_wait_of_another(void)
{
    MPI_Request request, copy;
    pthread_t thread;
    int index;
    CHECK_OK(MPI_Grequest_start(NULL, NULL, NULL, NULL, &request));
    copy = request;
    CHECK_EQ(pthread_create(&thread, NULL, complete, &copy), 0);
    CHECK_OK(MPI_Waitany(1, &request, &index, MPI_STATUS_IGNORE));
    CHECK_EQ(index, 0);
    CHECK_EQ(pthread_join(thread, NULL), 0);
}

SCENARIOS(threads_converse_at_once, one_thread_ends_the_wait_of_another)
