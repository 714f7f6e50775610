/* Waits and tests in all their forms; persistent, generalised and partitioned requests. */
#include "scenarios.h"

enum { MANY = 3000 }; /* more than the first table of handles holds */

static void post_receives(int count, int *values, MPI_Request *requests)
{
    for (int i = 0; i < count; i++)
        CHECK_OK(MPI_Irecv(&values[i], 1, MPI_INT, partner, i, WORLD, &requests[i]));
}

static void send_tag(int tag)
{
    CHECK_OK(MPI_Send(&tag, 1, MPI_INT, partner, tag, WORLD));
}

static void nothing_active_ends_every_form(void)
{
    MPI_Request requests[2] = {MPI_REQUEST_NULL};
    MPI_Status statuses[2];
    int flag, index, count, indices[2];
    CHECK_OK(MPI_Recv_init(NULL, 0, MPI_INT, partner, 0, WORLD, &requests[1]));
    CHECK_OK(MPI_Waitall(2, requests, statuses));
    CHECK(status_is(&statuses[1], MPI_ANY_SOURCE, MPI_ANY_TAG, 0) && requests[1] != MPI_REQUEST_NULL);
    CHECK_OK(MPI_Waitany(2, requests, &index, statuses));
    CHECK_EQ(index, MPI_UNDEFINED);
    CHECK_OK(MPI_Testany(2, requests, &index, &flag, statuses));
    CHECK(flag && index == MPI_UNDEFINED);
    CHECK_OK(MPI_Waitsome(2, requests, &count, indices, statuses));
    CHECK_EQ(count, MPI_UNDEFINED);
    CHECK_OK(MPI_Testall(0, NULL, &flag, MPI_STATUSES_IGNORE));
    CHECK(flag);
    CHECK_OK(MPI_Request_free(&requests[1]));
}

static void only_what_has_arrived_completes(void)
{
    MPI_Request requests[4];
    MPI_Status statuses[4];
    int values[4], flag, index, count, indices[4];
    post_receives(4, values, requests);
    CHECK_OK(MPI_Testsome(4, requests, &count, indices, statuses));
    CHECK_EQ(count, 0);
    meet_partner();
    send_tag(3);
    send_tag(1);
    meet_partner();
    crash_point();

    CHECK_OK(MPI_Testall(4, requests, &flag, statuses));
    CHECK(!flag && requests[1] != MPI_REQUEST_NULL);
    CHECK_OK(MPI_Request_get_status_some(4, requests, &count, indices, statuses));
    CHECK(count == 2 && indices[0] == 1 && indices[1] == 3 && status_is(&statuses[1], partner, 3, 1));
    CHECK_OK(MPI_Request_get_status_any(4, requests, &index, &flag, statuses));
    CHECK(flag && index == 1);
    CHECK_OK(MPI_Waitany(4, requests, &index, statuses));
    CHECK(index == 1 && requests[1] == MPI_REQUEST_NULL && status_is(statuses, partner, 1, 1));
    CHECK_OK(MPI_Waitsome(4, requests, &count, indices, statuses));
    CHECK(count == 1 && indices[0] == 3);
    CHECK_OK(MPI_Testany(4, requests, &index, &flag, statuses));
    CHECK(!flag && index == MPI_UNDEFINED);

    meet_partner();
    send_tag(0);
    send_tag(2);
    while (!flag)
        CHECK_OK(MPI_Request_get_status_all(4, requests, &flag, statuses));
    CHECK_OK(MPI_Waitall(4, requests, MPI_STATUSES_IGNORE));
    CHECK(are_ints(values, 4, 0));
}

/* What each poll saw depends on timing, and is sent on, so a replay must repeat it. */
static void polls_repeat_in_a_replay(void)
{
    static MPI_Request requests[MANY];
    static int values[MANY], indices[MANY];
    post_receives(MANY, values, requests);
    unsigned history = 0, theirs, echo;
    for (int sent = 0, received = 0, count; sent < MANY || received < MANY;
         history = history * 31 + (unsigned)count) {
        for (int i = 0; i < 50 && sent < MANY; i++)
            send_tag(sent++);
        CHECK_OK(MPI_Testsome(MANY, requests, &count, indices, MPI_STATUSES_IGNORE));
        received += count == MPI_UNDEFINED ? 0 : count;
    }
    CHECK_OK(MPI_Sendrecv(&history, 1, MPI_UNSIGNED, partner, 0, &theirs, 1, MPI_UNSIGNED, partner, 0, WORLD,
                          MPI_STATUS_IGNORE));
    crash_point();
    CHECK_OK(MPI_Sendrecv(&theirs, 1, MPI_UNSIGNED, partner, 0, &echo, 1, MPI_UNSIGNED, partner, 0, WORLD,
                          MPI_STATUS_IGNORE));
    CHECK(echo == history && are_ints(values, MANY, 0));
}

static void persistent_requests_run_again(void)
{
    int out, in;
    MPI_Request requests[2];
    CHECK_OK(MPI_Recv_init(&in, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, &requests[0]));
    CHECK_OK(MPI_Ssend_init(&out, 1, MPI_INT, partner, 0, WORLD, &requests[1]));
    for (out = 0; out < 10; out++) {
        CHECK_OK(MPI_Startall(2, requests));
        if (out == 5)
            crash_point();
        CHECK_OK(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
        CHECK_EQ(in, out);
    }
    CHECK_OK(MPI_Request_free(&requests[0]));
    CHECK_OK(MPI_Request_free(&requests[1]));
}

struct chore {
    int queries, frees, cancels, code;
};

static int query_chore(void *state, MPI_Status *status)
{
    struct chore *chore = state;
    chore->queries++;
    status->MPI_SOURCE = 8;
    status->MPI_TAG = 9;
    MPI_Status_set_elements(status, MPI_INT, 3);
    return chore->code;
}

static int free_chore(void *state)
{
    ((struct chore *)state)->frees++;
    return MPI_SUCCESS;
}

static int cancel_chore(void *state, int complete)
{
    ((struct chore *)state)->cancels += 1 + complete;
    return MPI_SUCCESS;
}

static void generalised_requests_call_back(void)
{
    struct chore chore = {0};
    MPI_Request request, copy;
    MPI_Status status;
    int flag;
    CHECK_OK(MPI_Grequest_start(query_chore, free_chore, cancel_chore, &chore, &request));
    CHECK_OK(MPI_Test(&request, &flag, &status));
    CHECK_OK(MPI_Cancel(&request));
    CHECK(!flag && chore.queries == 0 && chore.cancels == 1);
    crash_point();
    CHECK_OK(MPI_Grequest_complete(request));
    CHECK_OK(MPI_Request_get_status(request, &flag, MPI_STATUS_IGNORE));
    CHECK(flag && chore.queries == 1 && chore.frees == 0);
    CHECK_OK(MPI_Wait(&request, &status));
    CHECK(status_is(&status, 8, 9, 3) && chore.frees == 1);

    CHECK_OK(MPI_Grequest_start(query_chore, free_chore, cancel_chore, &chore, &request));
    copy = request;
    CHECK_OK(MPI_Request_free(&request));
    CHECK_EQ(chore.frees, 1);
    CHECK_OK(MPI_Grequest_complete(copy));
    CHECK_EQ(chore.frees, 2);

    chore.code = MPI_ERR_IO;
    CHECK_OK(MPI_Grequest_start(query_chore, free_chore, cancel_chore, &chore, &request));
    CHECK_OK(MPI_Grequest_complete(request));
    CHECK_CLASS(MPI_Wait(&request, &status), MPI_ERR_IO);
}

static bool has_arrived(MPI_Request request, int partition)
{
    int flag;
    CHECK_OK(MPI_Parrived(request, partition, &flag));
    return flag;
}

/* Six partitions are sent into four, every other int of the receiver's buffer. */
static void partitions_differ_between_the_sides(void)
{
    enum { TOTAL = 12 * 9000 };
    int *in = make_ints(2 * TOTAL, 0), *out = make_ints(TOTAL, rank);
    MPI_Datatype spaced;
    MPI_Request requests[2];
    MPI_Status statuses[2];
    CHECK_OK(MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced));
    CHECK_OK(MPI_Type_commit(&spaced));
    CHECK_OK(MPI_Precv_init(in, 4, TOTAL / 4, spaced, partner, 5, WORLD, MPI_INFO_NULL, &requests[0]));
    CHECK_OK(MPI_Psend_init(out, 6, TOTAL / 6, MPI_INT, partner, 5, WORLD, MPI_INFO_NULL, &requests[1]));
    CHECK_OK(MPI_Type_free(&spaced));
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < TOTAL; i++)
            out[i] = rank + round + i;
        CHECK_OK(MPI_Startall(2, requests));
        CHECK_OK(MPI_Pready_range(4, 5, requests[1]));
        CHECK_ERROR(MPI_Pready(4, requests[1]), MPI_ERR_ARG, "ready already");
        while (!has_arrived(requests[0], 3))
            continue;
        CHECK(!has_arrived(requests[0], 2) && in[2 * TOTAL - 2] == partner + round + TOTAL - 1);
        crash_point();
        meet_partner();
        CHECK_OK(MPI_Pready_list(4, (int[]){2, 0, 3, 1}, requests[1]));
        CHECK_OK(MPI_Waitall(2, requests, statuses));
        CHECK(status_is(&statuses[0], partner, 5, TOTAL));
        for (int i = 0; i < 2 * TOTAL; i++)
            CHECK_EQ(in[i], i % 2 ? i : partner + round + i / 2);
    }
    CHECK_OK(MPI_Request_free(&requests[0]));
    CHECK_OK(MPI_Request_free(&requests[1]));
    free(in);
    free(out);
}

static void status_holds_a_large_count(void)
{
    const MPI_Count large = ((MPI_Count)5 << 32) + 3;
    MPI_Status status = {0};
    MPI_Count count;
    int narrow, cancelled;
    CHECK_OK(MPI_Status_set_elements_c(&status, MPI_INT, large));
    CHECK_OK(MPI_Status_set_cancelled(&status, 1));
    CHECK_OK(MPI_Get_count_c(&status, MPI_INT, &count));
    CHECK_OK(MPI_Get_count(&status, MPI_INT, &narrow));
    CHECK_OK(MPI_Test_cancelled(&status, &cancelled));
    CHECK(count == large && narrow == MPI_UNDEFINED && cancelled);
}

SCENARIOS(nothing_active_ends_every_form, only_what_has_arrived_completes, polls_repeat_in_a_replay,
          persistent_requests_run_again, generalised_requests_call_back, partitions_differ_between_the_sides,
          status_holds_a_large_count)
