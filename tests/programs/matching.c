/* Matching order against a model: two queues that are searched from the front.
 *
 * All ranks draw the same script from a seed. Rank 0 posts, probes and cancels; the others send when the
 * script says so, and then tell rank 0, so that the order of arrival is the script's. */
#include "scenarios.h"

enum { SEEDS = 12, STEPS = 400, TAGS = 3, COMMS = 2, BIG = 20000, NONE = -1 };

struct envelope {
    int comm, source, tag;
};

static struct message {
    struct envelope envelope;
    int count;
    bool taken;
    int *data;
    MPI_Request request;
} messages[STEPS];

static struct receive {
    struct envelope pattern;
    int expected; /* the message's number, or NONE */
    bool cancelled;
    int *data;
    MPI_Request request;
} receives[2 * STEPS];

static int message_count, receive_count;
static MPI_Comm comms[COMMS];

static bool fits(struct envelope pattern, struct envelope envelope)
{
    return pattern.comm == envelope.comm &&
           (pattern.source == MPI_ANY_SOURCE || pattern.source == envelope.source) &&
           (pattern.tag == MPI_ANY_TAG || pattern.tag == envelope.tag);
}

static int first_waiting_message(struct envelope pattern)
{
    for (int i = 0; i < message_count; i++)
        if (!messages[i].taken && fits(pattern, messages[i].envelope))
            return i;
    return NONE;
}

static struct envelope draw_envelope(uint64_t *seed, bool wild)
{
    struct envelope envelope = {.comm = check_random(seed, COMMS)};
    envelope.source = 1 + check_random(seed, size - 1);
    envelope.tag = check_random(seed, TAGS);
    if (wild && check_random(seed, 2))
        envelope.source = MPI_ANY_SOURCE;
    if (wild && check_random(seed, 2))
        envelope.tag = MPI_ANY_TAG;
    return envelope;
}

static void send_step(uint64_t *seed)
{
    int number = message_count++;
    struct message *message = &messages[number];
    *message = (struct message){.envelope = draw_envelope(seed, false), .request = MPI_REQUEST_NULL};
    message->count = check_random(seed, 6) ? 1 + check_random(seed, 30) : BIG;
    bool synchronous = check_random(seed, 4) == 0;
    for (int i = 0; i < receive_count && !message->taken; i++) {
        message->taken = receives[i].expected == NONE && !receives[i].cancelled &&
                         fits(receives[i].pattern, message->envelope);
        if (message->taken)
            receives[i].expected = number;
    }

    struct envelope to = message->envelope;
    if (rank == 0) {
        CHECK_OK(MPI_Sendrecv(NULL, 0, MPI_INT, to.source, 0, NULL, 0, MPI_INT, to.source, 0, WORLD,
                              MPI_STATUS_IGNORE));
    } else if (rank == to.source) {
        message->data = make_ints(message->count, number);
        CHECK_OK(MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE));
        CHECK_OK((synchronous ? MPI_Issend : MPI_Isend)(message->data, message->count, MPI_INT, 0, to.tag,
                                                        comms[to.comm], &message->request));
        CHECK_OK(MPI_Send(NULL, 0, MPI_INT, 0, 0, WORLD));
    }
}

static void receive_step(struct envelope pattern, bool by_probe)
{
    int expected = first_waiting_message(pattern), flag;
    MPI_Message handle = MPI_MESSAGE_NULL;
    if (rank == 0 && by_probe) {
        CHECK_OK(
            MPI_Improbe(pattern.source, pattern.tag, comms[pattern.comm], &flag, &handle, MPI_STATUS_IGNORE));
        CHECK_EQ(flag, expected != NONE);
    }
    if (by_probe && expected == NONE)
        return;
    if (expected != NONE)
        messages[expected].taken = true;
    struct receive *receive = &receives[receive_count++];
    *receive = (struct receive){.pattern = pattern, .expected = expected};
    if (rank != 0)
        return;
    receive->data = malloc(BIG * sizeof(int));
    if (by_probe)
        CHECK_OK(MPI_Imrecv(receive->data, BIG, MPI_INT, &handle, &receive->request));
    else
        CHECK_OK(MPI_Irecv(receive->data, BIG, MPI_INT, pattern.source, pattern.tag, comms[pattern.comm],
                           &receive->request));
}

static void cancel_step(struct receive *receive)
{
    if (rank == 0 && !receive->cancelled)
        CHECK_OK(MPI_Cancel(&receive->request));
    receive->cancelled = true;
}

static void check_receive(struct receive *receive)
{
    MPI_Status status;
    int cancelled;
    CHECK_OK(MPI_Wait(&receive->request, &status));
    CHECK_OK(MPI_Test_cancelled(&status, &cancelled));
    CHECK_EQ(cancelled, receive->expected == NONE);
    if (!cancelled) {
        const struct message *message = &messages[receive->expected];
        CHECK(status_is(&status, message->envelope.source, message->envelope.tag, message->count));
        CHECK(are_ints(receive->data, message->count, receive->expected));
    }
    free(receive->data);
}

static void settle(void)
{
    for (int i = 0; i < receive_count; i++)
        cancel_step(&receives[i]);
    for (int i = 0; i < message_count; i++)
        if (!messages[i].taken)
            receive_step((struct envelope){messages[i].envelope.comm, MPI_ANY_SOURCE, MPI_ANY_TAG}, false);
    for (int i = 0; rank == 0 && i < receive_count; i++)
        check_receive(&receives[i]);
    for (int i = 0; i < message_count; i++) {
        CHECK_OK(MPI_Wait(&messages[i].request, MPI_STATUS_IGNORE));
        free(messages[i].data);
    }
    message_count = receive_count = 0;
}

static void scripts_match_as_the_model_does(void)
{
    for (int i = 0; i < COMMS; i++)
        CHECK_OK(MPI_Comm_dup(WORLD, &comms[i]));
    for (int script = 0; script < SEEDS; script++) {
        uint64_t seed = (uint64_t)script;
        int sends_in_ten = 3 + script % 5; /* so that each queue is the long one in some scripts */
        for (int step = 0; step < STEPS; step++) {
            if (step == STEPS / 2 && script % 4 == 0)
                crash_point();
            if (check_random(&seed, 10) < sends_in_ten)
                send_step(&seed);
            else if (receive_count > 0 && check_random(&seed, 8) == 0)
                cancel_step(&receives[check_random(&seed, receive_count)]);
            else if (check_random(&seed, 4) == 0)
                receive_step(draw_envelope(&seed, true), true);
            else
                receive_step(draw_envelope(&seed, true), false);
        }
        settle();
    }
    for (int i = 0; i < COMMS; i++)
        CHECK_OK(MPI_Comm_free(&comms[i]));
}

SCENARIOS(scripts_match_as_the_model_does)
