/* Sends in every mode, receives, probes and cancels. */
#include "scenarios.h"

typedef int send_fn(const void *, int, MPI_Datatype, int, int, MPI_Comm);
typedef int request_fn(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);

static const struct mode {
    send_fn *send;
    request_fn *begin, *prepare;
} modes[] = {
    {MPI_Send, MPI_Isend, MPI_Send_init},
    {MPI_Ssend, MPI_Issend, MPI_Ssend_init},
    {MPI_Rsend, MPI_Irsend, MPI_Rsend_init},
    {MPI_Bsend, MPI_Ibsend, MPI_Bsend_init},
};

static const int counts[] = {0, 1, 1000, LONG_COUNT};

static void exchange_in_mode(const struct mode *mode, int count)
{
    enum { FORMS = 3 };
    int *out = make_ints(count, rank), *in[FORMS];
    MPI_Request recvs[FORMS], sends[2];
    MPI_Status statuses[FORMS];
    for (int i = 0; i < FORMS; i++) {
        in[i] = make_ints(count + 1, -7);
        CHECK_OK(MPI_Irecv(in[i], count + 1, MPI_INT, partner, i, WORLD, &recvs[i]));
    }
    memset(statuses, 0x55, sizeof statuses);
    meet_partner();
    CHECK_OK(mode->begin(out, count, MPI_INT, partner, 1, WORLD, &sends[0]));
    CHECK_OK(mode->prepare(out, count, MPI_INT, partner, 2, WORLD, &sends[1]));
    CHECK_OK(MPI_Start(&sends[1]));
    if (count == LONG_COUNT)
        crash_point();
    CHECK_OK(mode->send(out, count, MPI_INT, partner, 0, WORLD));
    CHECK_OK(MPI_Waitall(2, sends, MPI_STATUSES_IGNORE));
    CHECK(sends[0] == MPI_REQUEST_NULL);
    CHECK_OK(MPI_Request_free(&sends[1]));
    CHECK_OK(MPI_Waitall(FORMS, recvs, statuses));
    for (int i = 0; i < FORMS; i++) {
        CHECK(status_is(&statuses[i], partner, i, count) && statuses[i].MPI_ERROR == MPI_SUCCESS);
        CHECK(are_ints(in[i], count, partner) && in[i][count] == count - 7);
        free(in[i]);
    }
    free(out);
}

static void every_mode_and_size(void)
{
    void *buffer;
    int bytes;
    CHECK_OK(MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0));
    for (int i = 0; i < COUNT_OF(modes); i++)
        for (int j = 0; j < COUNT_OF(counts); j++)
            exchange_in_mode(&modes[i], counts[j]);
    CHECK_OK(MPI_Buffer_detach(&buffer, &bytes));
    CHECK(buffer == MPI_BUFFER_AUTOMATIC);
}

static void synchronous_send_waits_for_its_receive(void)
{
    int value = 0, done;
    MPI_Request send;
    CHECK_OK(MPI_Issend(&rank, 1, MPI_INT, partner, 0, WORLD, &send));
    CHECK_OK(MPI_Probe(partner, 0, WORLD, MPI_STATUS_IGNORE));
    meet_partner();
    CHECK_OK(MPI_Test(&send, &done, MPI_STATUS_IGNORE));
    CHECK(!done);
    meet_partner();
    CHECK_OK(MPI_Recv(&value, 1, MPI_INT, partner, 0, WORLD, MPI_STATUS_IGNORE));
    CHECK_OK(MPI_Wait(&send, MPI_STATUS_IGNORE));
    CHECK_EQ(value, partner);
}

static void send_and_receive_at_once(void)
{
    int next = (rank + 1) % size, last = (rank + size - 1) % size;
    for (int i = 0; i < COUNT_OF(counts); i++) {
        int count = counts[i], *out = make_ints(count, rank), *in = make_ints(count, -1);
        MPI_Status status;
        MPI_Request request;
        CHECK_OK(MPI_Sendrecv(out, count, MPI_INT, next, 1, in, count, MPI_INT, last, 1, WORLD, &status));
        CHECK(status_is(&status, last, 1, count) && are_ints(in, count, last));
        CHECK_OK(MPI_Sendrecv_replace(in, count, MPI_INT, last, 2, next, MPI_ANY_TAG, WORLD, &status));
        CHECK(status_is(&status, next, 2, count) && are_ints(in, count, rank));
        CHECK_OK(MPI_Isendrecv_replace(in, count, MPI_INT, next, 3, last, 3, WORLD, &request));
        if (count == LONG_COUNT)
            crash_point();
        CHECK_OK(MPI_Wait(&request, &status));
        CHECK(status_is(&status, last, 3, count) && are_ints(in, count, last));
        CHECK_OK(MPI_Isendrecv(out, count, MPI_INT, rank, 4, in, count, MPI_INT, rank, 4, WORLD, &request));
        CHECK_OK(MPI_Wait(&request, &status));
        CHECK(status_is(&status, rank, 4, count) && are_ints(in, count, rank));
        free(out);
        free(in);
    }
}

static void nobody_answers_at_once(void)
{
    int value = 5, flag;
    MPI_Status status;
    MPI_Message message;
    CHECK_OK(MPI_Ssend(&value, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD));
    CHECK_OK(MPI_Bsend(&value, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD));
    CHECK_OK(MPI_Send(NULL, 0, MPI_DATATYPE_NULL, MPI_PROC_NULL, 0, WORLD));
    CHECK_OK(MPI_Recv(&value, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &status));
    CHECK(status_is(&status, MPI_PROC_NULL, MPI_ANY_TAG, 0) && value == 5);
    CHECK_OK(MPI_Improbe(MPI_PROC_NULL, 0, WORLD, &flag, &message, MPI_STATUS_IGNORE));
    CHECK(flag && message == MPI_MESSAGE_NO_PROC);
    CHECK_OK(MPI_Mrecv(&value, 1, MPI_INT, &message, &status));
    CHECK(status_is(&status, MPI_PROC_NULL, MPI_ANY_TAG, 0) && message == MPI_MESSAGE_NULL);
}

static void matched_probe_hides_its_message(void)
{
    int *out = make_ints(LONG_COUNT, rank), *in = make_ints(LONG_COUNT, -1), flag = 0;
    MPI_Request requests[3];
    MPI_Message first, second;
    MPI_Status status;
    CHECK_OK(MPI_Isend(out, LONG_COUNT, MPI_INT, partner, 7, WORLD, &requests[0]));
    CHECK_OK(MPI_Isend(out, 2, MPI_INT, partner, 7, WORLD, &requests[1]));
    CHECK_OK(MPI_Mprobe(partner, 7, WORLD, &first, &status));
    CHECK(status_is(&status, partner, 7, LONG_COUNT));
    crash_point();
    while (!flag)
        CHECK_OK(MPI_Improbe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &flag, &second, &status));
    CHECK(status_is(&status, partner, 7, 2));
    CHECK_OK(MPI_Iprobe(partner, 7, WORLD, &flag, &status));
    CHECK(!flag);
    CHECK_OK(MPI_Mrecv(in, 2, MPI_INT, &second, &status));
    CHECK(are_ints(in, 2, partner));
    CHECK_OK(MPI_Imrecv(in, LONG_COUNT, MPI_INT, &first, &requests[2]));
    CHECK_OK(MPI_Waitall(3, requests, MPI_STATUSES_IGNORE));
    CHECK(are_ints(in, LONG_COUNT, partner));
    free(out);
    free(in);
}

static bool cancel_and_wait(MPI_Request *request)
{
    MPI_Status status;
    int cancelled;
    CHECK_OK(MPI_Cancel(request));
    CHECK_OK(MPI_Wait(request, &status));
    CHECK_OK(MPI_Test_cancelled(&status, &cancelled));
    return cancelled;
}

static void cancel_withdraws_only_what_is_unmatched(void)
{
    int value = -1, flag;
    MPI_Request request;
    CHECK_OK(MPI_Recv_init(&value, 1, MPI_INT, partner, 1, WORLD, &request));
    CHECK_OK(MPI_Start(&request));
    CHECK(cancel_and_wait(&request));
    meet_partner();
    CHECK_OK(MPI_Start(&request));
    CHECK_OK(MPI_Send(&rank, 1, MPI_INT, partner, 1, WORLD));
    meet_partner();
    CHECK(!cancel_and_wait(&request) && value == partner);
    CHECK_OK(MPI_Request_free(&request));

    CHECK_OK(MPI_Issend(&rank, 1, MPI_INT, partner, 2, WORLD, &request));
    crash_point();
    CHECK(cancel_and_wait(&request));
    meet_partner();
    CHECK_OK(MPI_Iprobe(partner, 2, WORLD, &flag, MPI_STATUS_IGNORE));
    CHECK(!flag);
}

static void buffer_holds_what_fits_until_flushed(void)
{
    enum { BYTES = 2 * (LONG_COUNT * sizeof(int) + MPI_BSEND_OVERHEAD) };
    int *data = make_ints(LONG_COUNT, rank), flag, bytes;
    void *space = malloc(BYTES), *returned;
    MPI_Comm comm;
    MPI_Request flush;
    CHECK_OK(MPI_Comm_dup(WORLD, &comm));
    CHECK_OK(MPI_Comm_attach_buffer(comm, space, BYTES));
    CHECK_ERROR(MPI_Bsend(data, 1, MPI_INT, partner, 0, WORLD), MPI_ERR_BUFFER, "no buffer is attached");
    CHECK_OK(MPI_Bsend(data, LONG_COUNT, MPI_INT, partner, 0, comm));
    CHECK_OK(MPI_Comm_iflush_buffer(comm, &flush));
    CHECK_OK(MPI_Bsend(data, LONG_COUNT, MPI_INT, partner, 1, comm));
    CHECK_ERROR(MPI_Bsend(data, LONG_COUNT, MPI_INT, partner, 2, comm), MPI_ERR_BUFFER, "no room");
    CHECK_OK(MPI_Test(&flush, &flag, MPI_STATUS_IGNORE));
    CHECK(!flag);
    crash_point();
    meet_partner();

    /* The flush does not wait for the later message, and the room that it frees can be used again. */
    CHECK_OK(MPI_Recv(data, LONG_COUNT, MPI_INT, partner, 0, comm, MPI_STATUS_IGNORE));
    CHECK_OK(MPI_Wait(&flush, MPI_STATUS_IGNORE));
    CHECK_OK(MPI_Bsend(data, LONG_COUNT, MPI_INT, partner, 2, comm));
    CHECK_OK(MPI_Recv(data, LONG_COUNT, MPI_INT, partner, 1, comm, MPI_STATUS_IGNORE));
    CHECK(are_ints(data, LONG_COUNT, partner));
    CHECK_OK(MPI_Recv(data, LONG_COUNT, MPI_INT, partner, 2, comm, MPI_STATUS_IGNORE));
    CHECK(are_ints(data, LONG_COUNT, rank));
    CHECK_OK(MPI_Comm_detach_buffer(comm, &returned, &bytes));
    CHECK(returned == space && bytes == BYTES);
    CHECK_OK(MPI_Comm_free(&comm));
    free(space);
    free(data);
}

static void objects_in_use_may_be_freed(void)
{
    int *out = make_ints(LONG_COUNT, rank), *in = make_ints(2 * LONG_COUNT, 0);
    MPI_Comm comm;
    MPI_Datatype alternate;
    MPI_Request send, recv;
    CHECK_OK(MPI_Comm_dup(WORLD, &comm));
    CHECK_OK(MPI_Type_vector(LONG_COUNT, 1, 2, MPI_INT, &alternate));
    CHECK_OK(MPI_Type_commit(&alternate));
    CHECK_OK(MPI_Irecv(in, 1, alternate, partner, 0, comm, &recv));
    CHECK_OK(MPI_Isend(out, LONG_COUNT, MPI_INT, partner, 0, comm, &send));
    CHECK_OK(MPI_Request_free(&send));
    CHECK_OK(MPI_Type_free(&alternate));
    CHECK_OK(MPI_Comm_free(&comm));
    CHECK_OK(MPI_Wait(&recv, MPI_STATUS_IGNORE));
    for (int i = 0; i < 2 * LONG_COUNT; i++)
        CHECK_EQ(in[i], i % 2 ? i : partner + i / 2);
    meet_partner();
    free(out);
    free(in);
}

SCENARIOS(every_mode_and_size, synchronous_send_waits_for_its_receive, send_and_receive_at_once,
          nobody_answers_at_once, matched_probe_hides_its_message, cancel_withdraws_only_what_is_unmatched,
          buffer_holds_what_fits_until_flushed, objects_in_use_may_be_freed)
