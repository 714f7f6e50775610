/* Sending, matching, cancelling and back-pressure, with no faults. */
#include "world.h"

enum { LONG_BYTES = 3 * 1024 * 1024 + 17 };

static struct world world;

static int set_up(void **state)
{
    (void)state;
    world_init(&world, 3, KEEL_LOG_LEAST_BYTES);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    world_fini(&world);
    return 0;
}

static struct keel_envelope from(int source, int tag)
{
    return (struct keel_envelope){.context = 7, .source = source, .tag = tag};
}

static enum keel_post send(int rank, struct keel_request *request, int peer, int tag, const void *bytes,
                           size_t size, enum keel_send_mode mode)
{
    const struct keel_data data = keel_data_bytes(bytes, size);
    return keel_engine_send(&world.engines[rank], request, peer, from(rank, tag), &data, mode);
}

static enum keel_post recv(int rank, struct keel_request *request, int source, int tag, void *bytes,
                           size_t size)
{
    const struct keel_data data = keel_data_bytes(bytes, size);
    return keel_engine_recv(&world.engines[rank], request, from(source, tag), &data);
}

static char *random_bytes(size_t size)
{
    uint64_t seed = size;
    char *bytes = malloc(size + 1);
    for (size_t i = 0; i < size; i++)
        bytes[i] = (char)draw(&seed, 256);
    return bytes;
}

/* The receive is posted after `early_steps` of the receiver's, so it finds the message absent, begun or
 * whole. */
static void transfer(size_t size, size_t room, int receiver, int early_steps, enum keel_send_mode mode)
{
    char *out = random_bytes(size), *in = calloc(room + 1, 1);
    struct keel_request sending = {0}, receiving = {0};
    send(0, &sending, receiver, 5, out, size, mode);
    for (int step = 0; step < early_steps; step++)
        world_step(&world, receiver);
    assert_true(mode == KEEL_SEND_STANDARD || !sending.done);
    recv(receiver, &receiving, KEEL_ANY, KEEL_ANY, in, room);
    world_run(&world);
    assert_true(sending.done && receiving.done);
    assert_int_equal(receiving.message_bytes, size);
    assert_int_equal(receiving.envelope.tag, 5);
    assert_true(!memcmp(in, out, keel_min(size, room)));
    assert_int_equal(in[keel_min(size, room)], 0);
    free(in);
    free(out);
}

static void every_size_arrives_whenever_its_receive_is_posted(void **state)
{
    (void)state;
    const size_t sizes[] = {0,
                            1,
                            32,
                            33,
                            4000,
                            KEEL_PIECE_BYTES,
                            KEEL_PIECE_BYTES + 1,
                            KEEL_EAGER_BYTES,
                            KEEL_EAGER_BYTES + 1,
                            LONG_BYTES};
    const int early_steps[] = {0, 1, 2, 20};
    for (size_t i = 0; i < KEEL_COUNT_OF(sizes); i++)
        for (size_t k = 0; k < KEEL_COUNT_OF(early_steps); k++) {
            transfer(sizes[i], sizes[i], 1, early_steps[k], KEEL_SEND_STANDARD);
            transfer(sizes[i], sizes[i] + 9, 0, early_steps[k], KEEL_SEND_SYNCHRONOUS);
            transfer(sizes[i], sizes[i] / 3, 2, early_steps[k], KEEL_SEND_STANDARD);
        }
}

static void an_unwanted_long_message_does_not_jam_the_channel(void **state)
{
    (void)state;
    char *out = random_bytes(LONG_BYTES), word = 0;
    struct keel_request unwanted = {0}, sending = {0}, receiving = {0};
    send(0, &unwanted, 1, 1, out, LONG_BYTES, KEEL_SEND_STANDARD);
    send(0, &sending, 1, 2, "x", 1, KEEL_SEND_STANDARD);
    recv(1, &receiving, 0, 2, &word, 1);
    world_run(&world);
    assert_true(receiving.done && !unwanted.done);
    assert_int_equal(keel_engine_probe(&world.engines[1], from(0, 1))->bytes, LONG_BYTES);

    assert_int_equal(keel_engine_cancel(&world.engines[0], &unwanted), KEEL_POST_STARTED);
    world_run(&world);
    assert_true(unwanted.done && unwanted.cancelled);
    assert_null(keel_engine_probe(&world.engines[1], from(0, 1)));
    free(out);
}

static void a_claimed_message_cannot_be_cancelled(void **state)
{
    (void)state;
    char word = 0;
    const struct keel_data data = keel_data_bytes(&word, 1);
    struct keel_request sending = {0}, receiving = {0};
    send(0, &sending, 1, 1, "x", 1, KEEL_SEND_SYNCHRONOUS);
    world_run(&world);
    struct keel_message *message = keel_engine_probe(&world.engines[1], from(0, 1));
    keel_engine_claim(&world.engines[1], message);
    keel_engine_cancel(&world.engines[0], &sending);
    world_run(&world);
    assert_false(sending.done);
    assert_int_equal(keel_engine_recv_claimed(&world.engines[1], &receiving, message, &data), KEEL_POST_DONE);
    world_run(&world);
    assert_true(sending.done && !sending.cancelled);
    assert_int_equal(word, 'x');
}

static void a_busy_receiver_holds_up_only_its_own_channel(void **state)
{
    (void)state;
    enum { SENDS = 400 };
    static struct keel_request flood[SENDS];
    char *out = random_bytes(LONG_BYTES), *in = malloc(LONG_BYTES);
    for (int i = 0; i < SENDS; i++)
        send(0, &flood[i], 1, 0, out, KEEL_PIECE_BYTES, KEEL_SEND_STANDARD);
    assert_false(flood[SENDS - 1].done);
    assert_int_equal(keel_engine_cancel(&world.engines[0], &flood[SENDS - 2]), KEEL_POST_DONE);

    struct keel_request sending = {0}, receiving = {0};
    send(0, &sending, 2, 0, out, LONG_BYTES, KEEL_SEND_STANDARD);
    recv(2, &receiving, 0, 0, in, LONG_BYTES);
    for (int step = 0; step < 5000 && !receiving.done; step++) {
        world_step(&world, 0);
        world_step(&world, 2);
    }
    assert_true(receiving.done);
    assert_true(!memcmp(in, out, LONG_BYTES));

    world_run(&world);
    assert_true(flood[SENDS - 1].done);
    assert_true(keel_keeper_usage(&world.keeper, 0).peak_bytes < KEEL_LOG_LEAST_BYTES);
    free(in);
    free(out);
}

/* Enough wait on each side for both to be indexed. The model is two arrays, searched from the start. */
static void matching_follows_the_model(void **state)
{
    (void)state;
    enum { STEPS = 6000 };
    static struct keel_request receives[STEPS];
    static struct keel_envelope patterns[STEPS], envelopes[STEPS];
    static int got[STEPS], expected[STEPS];
    static bool message_waits[STEPS], receive_waits[STEPS];
    uint64_t seed = 1;
    for (int i = 0; i < STEPS; i++) {
        const bool sends = draw(&seed, 10) < (i / 500 % 2 ? 9U : 1U);
        const int source = 1 + (int)draw(&seed, 2), tag = (int)draw(&seed, 60);
        expected[i] = got[i] = -1;
        if (sends) {
            struct keel_request sending = {0};
            envelopes[i] = from(source, tag);
            assert_int_equal(send(source, &sending, 0, tag, &i, sizeof i, KEEL_SEND_STANDARD),
                             KEEL_POST_DONE);
            world_run(&world);
        } else {
            patterns[i] = from(draw(&seed, 4) ? source : KEEL_ANY, draw(&seed, 20) ? tag : KEEL_ANY);
            recv(0, &receives[i], patterns[i].source, patterns[i].tag, &got[i], sizeof got[i]);
        }
        int k = 0;
        while (k < i && !(sends ? receive_waits[k] && keel_matches(patterns[k], envelopes[i])
                                : message_waits[k] && keel_matches(patterns[i], envelopes[k])))
            k++;
        if (k < i)
            expected[sends ? k : i] = sends ? i : k;
        (sends ? receive_waits : message_waits)[k] = false;
        (sends ? message_waits : receive_waits)[i] = k == i;
    }
    assert_memory_equal(got, expected, sizeof got);
    assert_true(world.engines[0].matcher.receive_order && world.engines[0].matcher.messages[0].bucket_count);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(every_size_arrives_whenever_its_receive_is_posted),
        TEST(an_unwanted_long_message_does_not_jam_the_channel),
        TEST(a_claimed_message_cannot_be_cancelled),
        TEST(a_busy_receiver_holds_up_only_its_own_channel),
        TEST(matching_follows_the_model),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
