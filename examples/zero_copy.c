/* Gets, puts and broadcasts of large buffers with keel.h.
 *
 *     zero_copy [ROUNDS [MEBIBYTES]]
 *
 * In each round, every rank gets its right neighbour's block and puts its own to a rank further on, and one
 * broadcasts its block to all. Each then mixes what it has received into its own. The checksum at the end
 * depends on every byte that has moved, and is all that goes to standard output. Kill any rank at any time,
 * and it stays the same: nothing here saves state or handles failures. */
#include <inttypes.h>
#include <keel.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum handler { NAMES, NEWS, SUM };

/* What other ranks need to reach this one's buffers. */
struct names {
    keel_descriptor block, inbox;
};

static size_t words, bytes;
static uint64_t *block, *fetched, *inbox, *news;
static struct names *names; /* of each rank */
static keel_descriptor fetched_name;
static int pending; /* callbacks that this round still waits for */
static uint64_t checksum;

static void check(int result)
{
    if (result < 0)
        keel_abort(EXIT_FAILURE, keel_last_error());
}

static void on_ack(const keel_ack *ack, void *context)
{
    (void)context;
    if (ack->result)
        keel_abort(EXIT_FAILURE, keel_result_text(ack->result));
    pending--;
}

static void on_names(const keel_delivery *message, void *context)
{
    (void)context;
    names[message->source] = *(const struct names *)message->payload;
}

/* The broadcast lands where this rank wants it, with no copy in between. */
static void on_news_offered(const keel_delivery *offer, void *context)
{
    (void)context;
    check(keel_accept(offer, &(struct iovec){news, bytes}));
}

static void on_news(const keel_delivery *message, void *context)
{
    (void)message, (void)context;
    pending--;
}

static void on_sum(const keel_delivery *message, void *context)
{
    (void)context;
    checksum += *(const uint64_t *)message->payload;
}

static uint64_t mix(uint64_t state, uint64_t value)
{
    state = (state ^ value) * 0x9e3779b97f4a7c15U;
    return state ^ state >> 29;
}

static uint64_t *allocate(void)
{
    uint64_t *memory = keel_alloc(bytes);
    if (!memory)
        keel_abort(EXIT_FAILURE, keel_last_error());
    return memory;
}

static void set_up(void)
{
    struct names mine;
    block = allocate();
    fetched = allocate();
    inbox = allocate();
    news = allocate();
    if (!(names = calloc((size_t)keel_size(), sizeof *names)))
        keel_abort(EXIT_FAILURE, "out of memory");
    for (size_t i = 0; i < words; i++)
        block[i] = mix(i, (uint64_t)keel_rank() << 40);

    /* `on_ack` also hears when another rank has read the block, or filled the inbox. */
    check(keel_register(block, bytes, KEEL_BUFFER_READ_ONLY, on_ack, NULL, &mine.block));
    check(keel_register(inbox, bytes, 0, on_ack, NULL, &mine.inbox));
    check(keel_register(fetched, bytes, 0, NULL, NULL, &fetched_name));
    check(keel_set_handler(NAMES, on_names, NULL, NULL));
    check(keel_set_handler(NEWS, on_news, on_news_offered, NULL));
    check(keel_set_handler(SUM, on_sum, NULL, NULL));
    check(keel_broadcast(KEEL_EVERY_RANK, NAMES, &mine, sizeof mine, NULL, 0, NULL, NULL));
    check(keel_drain());
}

/* So few operations are open at once that none meets KEEL_AGAIN. */
static void play_round(int round)
{
    const int rank = keel_rank(), size = keel_size(), announces = rank == round % size;
    const keel_descriptor *own = &names[rank].block;
    pending += 5 + announces; /* both ends of a get and of a put, the news, and its root's acknowledgement */
    check(keel_get(&fetched_name, 0, &names[(rank + 1) % size].block, 0, bytes, on_ack, NULL));
    check(keel_put(&names[(rank + 2 + round) % size].inbox, 0, own, 0, bytes, on_ack, NULL));
    if (announces)
        check(keel_broadcast(KEEL_EVERY_RANK, NEWS, NULL, 0, &(struct iovec){block, bytes}, 1, on_ack, NULL));
    while (pending > 0)
        check(keel_wait());

    /* Everything has arrived here, and nobody reads the block any more. The pause stands for real work. */
    for (size_t i = 0; i < words; i++)
        block[i] = mix(mix(block[i], fetched[i] + 1), mix(inbox[i], news[words - 1 - i] + 2));
    nanosleep(&(struct timespec){.tv_nsec = 32000000}, NULL);
}

static long read_number(int argc, char **argv, int place, long standard)
{
    char *end = NULL;
    const long number = place < argc ? strtol(argv[place], &end, 10) : standard;
    if (argc > 3 || number < 1 || number > 1000000 || (end && *end))
        keel_abort(2, "usage: zero_copy [ROUNDS [MEBIBYTES]]");
    return number;
}

int main(int argc, char **argv)
{
    check(keel_init());
    const int rounds = (int)read_number(argc, argv, 1, 100);
    bytes = (size_t)read_number(argc, argv, 2, 2) << 20;
    words = bytes / sizeof *block;
    set_up();
    for (int round = 0; round < rounds; round++) {
        play_round(round);
        check(keel_drain()); /* no block is read again before its owner has finished with it */
    }

    uint64_t sum = 0;
    for (size_t i = 0; i < words; i++)
        sum = mix(sum, block[i]);
    check(keel_send(0, SUM, &sum, sizeof sum, NULL, NULL));
    check(keel_drain());
    if (keel_rank() == 0) {
        printf("%016" PRIx64 "\n", checksum);
        fprintf(stderr,
                "zero_copy: rank 0 received %" PRIu64 " buffers by cross-memory attach, %" PRIu64
                " by RDMA, %" PRIu64 " in frames and %" PRIu64 " by a plain copy\n",
                keel_count(KEEL_CMA_TRANSFERS), keel_count(KEEL_RDMA_TRANSFERS),
                keel_count(KEEL_FRAME_TRANSFERS), keel_count(KEEL_COPY_TRANSFERS));
    }
    check(keel_finalize());
    free(names);
    return EXIT_SUCCESS;
}
