/* What whole jobs cannot show of the protocol behind keel.h: broadcasts to hundreds of ranks, and the choice
 * of path on machines of a given kind. */
#include "engine/direct/letter.h"
#include "engine/direct/route.h"
#include "world.h"

enum { MANY = 700, BYTES = 256 * 1024 };

static struct world world;
static struct keel_direct *directs[MANY];

/* A machine on which time passes only in copies. */
static struct {
    uint64_t now_ns, attach_ns, frames_ns;
    enum keel_attach_outcome outcome;
    unsigned reads;
} machine;

static struct keel_signature sign(void *context)
{
    (void)context;
    return (struct keel_signature){0};
}

static enum keel_attach_outcome read_peer(void *context, const struct keel_signature *owner, uint64_t address,
                                          void *to, size_t bytes)
{
    (void)context, (void)owner;
    machine.reads++;
    machine.now_ns += machine.attach_ns - machine.frames_ns;
    if (machine.outcome == KEEL_ATTACH_READ)
        memcpy(to, (void *)(uintptr_t)address, bytes); /* NOLINT(performance-no-int-to-ptr) */
    else
        memset(to, 0xff, bytes);
    return machine.outcome;
}

static uint64_t now_ns(void *context)
{
    (void)context;
    return machine.now_ns += machine.frames_ns;
}

static void open_world(int ranks)
{
    world_init(&world, ranks, 4 * KEEL_MIB);
    for (int rank = 0; rank < ranks; rank++) {
        directs[rank] = keel_direct_create(&(struct keel_direct_config){
            .engine = &world.engines[rank], .ranks = ranks, .ops = {sign, read_peer, now_ns, NULL}});
        assert_non_null(directs[rank]);
    }
}

static void close_world(void)
{
    for (int rank = 0; rank < world.ranks; rank++)
        keel_direct_destroy(directs[rank]);
    world_fini(&world);
}

static void run(void)
{
    struct keel_callback callback;
    world_run(&world);
    for (int rank = 0; rank < world.ranks; rank++)
        while (keel_direct_next(directs[rank], &callback)) {
            if (!callback.delivery) {
                callback.on_ack(&callback.ack, callback.context);
                continue;
            }
            callback.handler(callback.delivery, callback.context);
            keel_direct_ran(directs[rank], callback.delivery);
        }
}

static void count_ack(const keel_ack *ack, void *count)
{
    assert_int_equal(ack->result, KEEL_SUCCESS);
    ++*(int *)count;
}

static void count_delivery(const keel_delivery *delivery, void *count)
{
    assert_string_equal(delivery->buffers[0].iov_base, "news");
    ++*(int *)count;
}

static int32_t *host_of(int rank)
{
    return &keel_arena_bell(&world.arena, rank)->host;
}

/* The route is too long for a letter. All ranks move to other hosts while it is on its way. */
static void broadcast_reaches_each_rank_once_across_a_move(void **state)
{
    (void)state;
    static int deliveries[MANY];
    int acks = 0;
    open_world(MANY);
    for (int rank = 0; rank < MANY; rank++) {
        *host_of(rank) = rank % 23;
        keel_direct_set_handler(directs[rank], 0, count_delivery, NULL, &deliveries[rank]);
    }
    const keel_delivery message = {.buffers = &(struct iovec){"news", sizeof "news"}, .buffer_count = 1};
    assert_int_equal(
        keel_direct_broadcast(directs[77], KEEL_EVERY_RANK, &message, (struct keel_hook){count_ack, &acks}),
        KEEL_SUCCESS);
    for (int rank = 0; rank < MANY; rank++)
        *host_of(rank) = rank / 5;
    run();
    assert_int_equal(acks, 1);
    for (int rank = 0; rank < MANY; rank++)
        assert_int_equal(deliveries[rank], 1);
    close_world();
}

/* Returns the depth of the tree in crossings, and counts them for each host. */
static int walk(int parent, const int32_t *route, size_t count, int *entries) /* NOLINT(misc-no-recursion) */
{
    int depth = 0;
    for (const size_t most_near = keel_route_near_branch(route, count); count;) {
        const size_t start = keel_route_last_branch(route, count, most_near);
        const int child = keel_route_rank(route[start]), crosses = *host_of(child) != *host_of(parent);
        const int below = crosses + walk(child, route + start + 1, count - start - 1, entries);
        entries[*host_of(child)] += crosses;
        depth = below > depth ? below : depth;
        count = start;
    }
    return depth;
}

static void routes_enter_each_host_once(void **state)
{
    (void)state;
    enum { RANKS = 100 };
    int32_t route[RANKS];
    open_world(RANKS);
    for (int hosts = 1; hosts <= RANKS; hosts++)
        for (int one_per_host = 0; one_per_host < 2; one_per_host++) {
            const int root = hosts * 37 % RANKS;
            int entries[RANKS] = {0};
            for (int rank = 0; rank < RANKS; rank++)
                *host_of(rank) = rank % hosts;
            const size_t count = keel_route_plan(&world.arena, RANKS, root, one_per_host, route);
            assert_int_equal(count, one_per_host ? hosts : RANKS);
            assert_true(1 << walk(root, route, count, entries) <= hosts);
            for (int host = 0; host < hosts; host++)
                assert_int_equal(entries[host], host != *host_of(root));
        }
    close_world();
}

/* Returns how many of the gets went by attach. */
static uint64_t get_many(int gets)
{
    static char source[BYTES], destination[BYTES];
    keel_descriptor from, to;
    int acks = 0;
    const uint64_t before = keel_direct_count(directs[1], KEEL_CMA_TRANSFERS);
    keel_direct_register(directs[0], (struct iovec){source, BYTES}, 0, (struct keel_hook){count_ack, &acks},
                         &from);
    keel_direct_register(directs[1], (struct iovec){destination, BYTES}, 0, (struct keel_hook){0}, &to);
    for (int get = 0; get < gets; get++) {
        memset(source, get % 200, BYTES);
        const struct keel_direct_copy copy = {&to, &from, .bytes = BYTES, .hook = {count_ack, &acks}};
        assert_int_equal(keel_direct_get(directs[1], &copy), KEEL_SUCCESS);
        run();
        assert_int_equal(memcmp(source, destination, BYTES), 0);
    }
    assert_int_equal(acks, 2 * gets);
    return keel_direct_count(directs[1], KEEL_CMA_TRANSFERS) - before;
}

static void the_faster_path_is_taken_and_a_change_is_noticed(void **state)
{
    (void)state;
    open_world(2);
    machine = (typeof(machine)){.attach_ns = 90000, .frames_ns = 30000};
    assert_in_range(get_many(100), 1, 5);
    machine.attach_ns = 5000;
    get_many(1000);
    assert_int_equal(get_many(100), 100);
    close_world();
}

static void a_read_that_fails_falls_back_to_frames(void **state)
{
    (void)state;
    open_world(2);
    machine = (typeof(machine)){.attach_ns = 1, .frames_ns = 1, .outcome = KEEL_ATTACH_FAILED};
    assert_int_equal(get_many(1), 0);
    machine.outcome = KEEL_ATTACH_FORBIDDEN;
    assert_int_equal(get_many(300), 0);
    assert_int_equal(machine.reads, 2);
    close_world();
}

static void damaged_letters_stop_the_engine(void **state)
{
    (void)state;
    static const struct {
        int tag;
        size_t bytes;
        union {
            struct keel_letter_message message;
            struct keel_letter_put put;
            struct keel_letter_pull pull;
        } body;
    } letters[] = {
        {.tag = KEEL_LETTER_SHORT + KEEL_MAX_HANDLERS},
        {.tag = KEEL_LETTER_DONE, .bytes = 3},
        {.tag = KEEL_LETTER_LOAN, .bytes = 8},
        {KEEL_LETTER_MESSAGE, sizeof(struct keel_letter_message), {.message.handler = KEEL_MAX_HANDLERS}},
        {KEEL_LETTER_MESSAGE, sizeof(struct keel_letter_message), {.message.payload_bytes = 1}},
        {KEEL_LETTER_MESSAGE, sizeof(struct keel_letter_message), {.message.payload_bytes = UINT64_MAX}},
        {KEEL_LETTER_PUT, sizeof(struct keel_letter_put), {.put = {.to.bytes = 1, .enclosed = true}}},
        {KEEL_LETTER_PULL, sizeof(struct keel_letter_pull), {.pull.ticket = UINT32_MAX}},
    };
    for (size_t i = 0; i < KEEL_COUNT_OF(letters); i++) {
        open_world(2);
        const struct keel_data data = keel_data_bytes(&letters[i].body, letters[i].bytes);
        const struct keel_envelope envelope = {KEEL_CONTEXT_LETTERS, 0, letters[i].tag};
        assert_true(keel_engine_send_now(&world.engines[0], 1, envelope, &data));
        keel_engine_begin(&world.engines[1]);
        assert_true(keel_engine_progress(&world.engines[1], false));
        assert_int_equal(world.engines[1].failure.status, KEEL_ERR_CORRUPT);
        close_world();
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(broadcast_reaches_each_rank_once_across_a_move),
        cmocka_unit_test(routes_enter_each_host_once),
        cmocka_unit_test(the_faster_path_is_taken_and_a_change_is_noticed),
        cmocka_unit_test(a_read_that_fails_falls_back_to_frames),
        cmocka_unit_test(damaged_letters_stop_the_engine),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
