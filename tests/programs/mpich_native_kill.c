/* Deaths in the middle of keel.h's transfers: each operation, each rank that takes part, and each moment. A
 * victim leaves a folder behind, so that it dies there once. Rank 0 prints a line for each round.
 *
 * usage: native_kill [WHAT IS LEFT OUT: a moment, or "pairs" for all but broadcasts]
 *
 * Rank 0 is the source and rank 1 the destination. Start it so that rank 1 passes broadcasts on to rank 2. */
#include "native.h"
#include "trap.h"

enum { BYTES = 300000, SOURCE = 0, DESTINATION = 1, BLANK = -1 };
enum operation { GET, PUT, ATTACHED, BROADCAST, OPERATIONS };
enum handler { DATA, POKE };

enum moment {
    STARTED,  /* on a message that follows the operation's first */
    COPYING,  /* when it touches the middle of its buffer */
    CALLBACK, /* in its acknowledgement or handler */
    MOMENTS,
};

static unsigned char *memory;
static char marker[64];
static enum moment fatal; /* MOMENTS if this rank is not the victim */
static int round_number, callbacks;

static void pass(enum moment moment)
{
    if (moment == fatal && syscall(SYS_mkdirat, AT_FDCWD, marker, 0700) == 0)
        raise(SIGKILL);
}

/* The source spoils its buffer as soon as it may. */
static void on_ack(const keel_ack *ack, void *context)
{
    (void)context;
    CHECK_EQ(ack->result, KEEL_SUCCESS);
    pass(CALLBACK);
    if (ack->end == KEEL_AT_SOURCE)
        fill(memory, BYTES, BLANK);
    else
        check_pattern(memory, BYTES, round_number, 0);
    callbacks++;
}

static void on_offer(const keel_delivery *offer, void *context)
{
    (void)context;
    OK(keel_accept(offer, keel_rank() == SOURCE ? NULL : &(struct iovec){memory, BYTES}));
}

static void on_data(const keel_delivery *delivery, void *context)
{
    (void)context;
    pass(CALLBACK);
    check_pattern(delivery->buffers[0].iov_base, BYTES, round_number, 0);
    memset(delivery->buffers[0].iov_base, 0, BYTES);
    callbacks++;
}

static void on_poke(const keel_delivery *delivery, void *context)
{
    (void)delivery, (void)context;
    pass(STARTED);
}

static void start(enum operation operation, const keel_descriptor *names)
{
    const struct iovec buffer = {memory, BYTES};
    if (operation == GET)
        OK(keel_get(&names[DESTINATION], 0, &names[SOURCE], 0, BYTES, on_ack, NULL));
    else if (operation == PUT)
        OK(keel_put(&names[DESTINATION], 0, &names[SOURCE], 0, BYTES, on_ack, NULL));
    else if (operation == ATTACHED)
        OK(keel_send_buffers(DESTINATION, DATA, NULL, 0, &buffer, 1, on_ack, NULL));
    else
        OK(keel_broadcast(KEEL_EVERY_RANK, DATA, NULL, 0, &buffer, 1, on_ack, NULL));
}

static void play(enum operation operation, int victim, enum moment moment, const keel_descriptor *names)
{
    const int rank = keel_rank();
    snprintf(marker, sizeof marker, "death-%d", ++round_number);
    fill(memory, BYTES, rank == SOURCE ? round_number : BLANK);
    fatal = rank == victim ? moment : MOMENTS;
    callbacks = 0;
    if (fatal == COPYING)
        trap_set(memory + BYTES / 2, marker);
    OK(keel_drain());
    if (rank == (operation == GET ? DESTINATION : SOURCE)) {
        start(operation, names);
        OK(keel_send(victim, POKE, NULL, 0, NULL, NULL));
    }
    /* So that the loan which this rank then takes up is a dead process's. */
    if (operation == GET && victim == SOURCE && moment == STARTED && rank == DESTINATION &&
        keel_host_id(SOURCE) == keel_host_id(DESTINATION))
        while (syscall(SYS_faccessat, AT_FDCWD, marker, F_OK))
            usleep(1000);
    OK(keel_drain());
    CHECK_EQ(callbacks, operation == BROADCAST ? 1 + (rank == SOURCE) : rank <= DESTINATION);
    if (rank == 0)
        printf("round %d\n", round_number);
}

static void play_all(const char *left_out, const keel_descriptor *names)
{
    static const char *const moments[] = {"started", "copying", "callback"};
    for (enum operation operation = strcmp(left_out, "pairs") ? GET : BROADCAST; operation < OPERATIONS;
         operation++)
        for (int victim = 0; victim <= DESTINATION + (operation == BROADCAST); victim++)
            for (enum moment moment = STARTED; moment < MOMENTS; moment++)
                if (strcmp(left_out, moments[moment]) != 0)
                    play(operation, victim, moment, names);
}

int main(int argc, char **argv)
{
    OK(keel_init());
    MPI_Init(&argc, &argv);
    keel_descriptor *names = calloc((size_t)keel_size(), sizeof *names), mine;
    CHECK(names && (memory = keel_alloc(BYTES)));
    OK(keel_register(memory, BYTES, KEEL_BUFFER_REGISTERED, on_ack, NULL, &mine));
    MPI_Allgather(&mine, sizeof mine, MPI_BYTE, names, sizeof mine, MPI_BYTE, MPI_COMM_WORLD);
    MPI_Finalize();
    OK(keel_set_handler(DATA, on_data, on_offer, NULL));
    OK(keel_set_handler(POKE, on_poke, NULL, NULL));

    play_all(argc > 1 ? argv[1] : "", names);
    for (keel_counter counter = KEEL_CMA_TRANSFERS;
         keel_rank() == DESTINATION && counter <= KEEL_RDMA_TRANSFERS; counter += 2)
        if (keel_count(counter))
            fprintf(stderr, "used %s\n", counter == KEEL_CMA_TRANSFERS ? "cma" : "rdma");
    free(names);
    return keel_finalize();
}
