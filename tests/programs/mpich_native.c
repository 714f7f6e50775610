/* keel.h on any number of ranks. It runs the scenarios that are named, or all ordinary ones, each between its
 * own keel_init and keel_finalize, and prints the counters of each. */
#include <sys/mman.h>

#include "native.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))

enum { LARGE = 1 << 20, HANDLER = 7 };

static const size_t sizes[] = {0, 1, 33, KEEL_SHORT_PAYLOAD, KEEL_SHORT_PAYLOAD + 1, 70001, LARGE + 3};

static int handled;

/* ---- Active messages ---- */

static void on_sized(const keel_delivery *delivery, void *context)
{
    CHECK(context == &handled && delivery->handler == HANDLER && delivery->buffer_count == 0);
    CHECK_EQ(delivery->source, neighbour(-1));
    CHECK_EQ(delivery->payload_bytes, sizes[COUNT(sizes) - 1 - (size_t)handled]);
    CHECK_EQ((uintptr_t)delivery->payload % 16, 0);
    check_pattern(delivery->payload, delivery->payload_bytes, delivery->source, 0);
    handled++;
}

/* The long ones go first, and are not overtaken. */
static void messages(void)
{
    struct acks acks = {0};
    void *payload = make(LARGE + 3, keel_rank());
    OK(keel_set_handler(HANDLER, on_sized, NULL, &handled));
    for (size_t i = COUNT(sizes); i-- > 0;)
        OK(keel_send(neighbour(1), HANDLER, payload, sizes[i], note_ack, &acks));
    CHECK_EQ(acks.count + handled, 0);
    await(&acks.count, COUNT(sizes));
    memset(payload, 0, LARGE + 3);
    OK(keel_drain());
    check_acks(&acks, COUNT(sizes), KEEL_SUCCESS, KEEL_AT_SOURCE, neighbour(1));
    CHECK_EQ(handled, COUNT(sizes));
    CHECK_EQ(keel_progress(), 0);
    free(payload);
}

static void on_numbered(const keel_delivery *delivery, void *context)
{
    (void)context;
    CHECK_EQ(*(const int *)delivery->payload, handled++);
}

/* A rank that makes no progress takes nothing from itself, so it must meet back-pressure. */
static void pressure(void)
{
    int payload[KEEL_SHORT_PAYLOAD / sizeof(int)] = {0};
    struct acks acks = {0};
    OK(keel_set_handler(HANDLER, on_numbered, NULL, NULL));
    for (int refusals = 0; refusals < 3;) {
        const keel_result result = keel_send(keel_rank(), HANDLER, payload, sizeof payload, note_ack, &acks);
        CHECK(result >= 0 && payload[0] < 100000);
        if (result == KEEL_AGAIN && ++refusals)
            CHECK(keel_wait() >= 0);
        payload[0] += result == KEEL_SUCCESS;
    }
    OK(keel_drain());
    CHECK_EQ(handled, payload[0]);
    CHECK_EQ(acks.count, payload[0]);
    CHECK_EQ(keel_count(KEEL_BACK_PRESSURE), 3);
}

static void on_hop(const keel_delivery *delivery, void *context)
{
    (void)context;
    int left = *(const int *)delivery->payload - 1, sum;
    handled++;
    CHECK_EQ(keel_wait(), KEEL_E_STATE);
    CHECK_EQ(keel_drain(), KEEL_E_STATE);
    CHECK_EQ(keel_finalize(), KEEL_E_STATE);
    CHECK_EQ(keel_progress(), 0);
    MPI_Allreduce(&left, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_SELF);
    if (sum)
        OK(keel_send(neighbour(1), HANDLER, &left, sizeof left, NULL, NULL));
}

/* keel_drain waits for what handlers start. */
static void chain(void)
{
    const int hops = 50;
    OK(keel_set_handler(HANDLER, on_hop, NULL, NULL));
    OK(keel_send(neighbour(1), HANDLER, &hops, sizeof hops, NULL, NULL));
    OK(keel_drain());
    CHECK_EQ(handled, hops);
}

/* ---- Direct transfers ---- */

struct buffer {
    unsigned char *memory;
    keel_descriptor name;
    struct acks acks;
};

static void open_buffer(struct buffer *buffer, size_t bytes, unsigned flags, int seed)
{
    *buffer = (struct buffer){.memory = flags & KEEL_BUFFER_REGISTERED ? keel_alloc(bytes) : malloc(bytes)};
    OK(keel_register(fill(buffer->memory, bytes, seed), bytes, flags, note_ack, &buffer->acks,
                     &buffer->name));
}

/* Gets from the rank `step` further on, and puts to it, at odd offsets. Nothing outside the ranges changes.
 */
static void exchange(size_t bytes, int step, unsigned source_flags, unsigned destination_flags)
{
    enum { FROM = 3, TO = 5, MARGIN = 9, BLANK = 99 };
    struct buffer source, got, put;
    struct acks get_acks = {0}, put_acks = {0};
    open_buffer(&source, bytes + MARGIN, source_flags, keel_rank());
    open_buffer(&got, bytes + MARGIN, destination_flags, BLANK);
    open_buffer(&put, bytes + MARGIN, destination_flags, BLANK);
    const keel_descriptor their_source = swap(source.name, step), their_put = swap(put.name, step);
    OK(keel_get(&got.name, TO, &their_source, FROM, bytes, note_ack, &get_acks));
    OK(keel_put(&their_put, TO, &source.name, FROM, bytes, note_ack, &put_acks));

    await(&get_acks.count, 1);
    check_pattern(got.memory + TO, bytes, neighbour(step), FROM);
    await(&put.acks.count, 1);
    check_pattern(put.memory + TO, bytes, neighbour(-step), FROM);
    await(&put_acks.count, 1);
    await(&source.acks.count, 1);
    memset(source.memory, 0, bytes + MARGIN);
    OK(keel_drain());

    check_acks(&get_acks, 1, KEEL_SUCCESS, KEEL_AT_DESTINATION, neighbour(step));
    check_acks(&source.acks, 1, KEEL_SUCCESS, KEEL_AT_SOURCE, neighbour(-step));
    check_acks(&put_acks, 1, KEEL_SUCCESS, KEEL_AT_SOURCE, neighbour(step));
    check_acks(&put.acks, 1, KEEL_SUCCESS, KEEL_AT_DESTINATION, neighbour(-step));
    CHECK(put.acks.last.base == put.memory && put.acks.last.offset == TO && put.acks.last.bytes == bytes);
    CHECK_EQ(got.acks.count, 0);
    struct buffer *buffers[] = {&got, &put, &source};
    for (size_t i = 0; i < COUNT(buffers); i++) {
        if (buffers[i] != &source) {
            check_pattern(buffers[i]->memory, TO, BLANK, 0);
            check_pattern(buffers[i]->memory + TO + bytes, MARGIN - TO, BLANK, TO + bytes);
        }
        OK(keel_deregister(&buffers[i]->name));
        if (keel_free(buffers[i]->memory))
            free(buffers[i]->memory);
    }
}

static void transfers(void)
{
    for (size_t i = 0; i < COUNT(sizes); i++)
        exchange(sizes[i], 1, 0, 0);
    exchange(9 * (size_t)LARGE, 1, KEEL_BUFFER_REGISTERED | KEEL_BUFFER_READ_ONLY, KEEL_BUFFER_REGISTERED);
}

static void within(void)
{
    exchange(1, 0, 0, 0);
    exchange(LARGE, 0, 0, 0);
}

static void turned(void)
{
    exchange(LARGE, 1, KEEL_BUFFER_UNREGISTERED, 0);
    exchange(LARGE, 1, 0, KEEL_BUFFER_UNREGISTERED);
}

/* Slices of one registration, many at once. */
static void slices(void)
{
    enum { SLICES = 600, BYTES = 5000 };
    struct buffer source, got;
    struct acks acks = {0};
    keel_descriptor inner;
    open_buffer(&source, (size_t)SLICES * BYTES + 1, 0, keel_rank());
    open_buffer(&got, (size_t)SLICES * BYTES, 0, -1);
    OK(keel_register(source.memory + 1, (size_t)SLICES * BYTES, KEEL_BUFFER_REGISTERED, NULL, NULL, &inner));
    OK(keel_deregister(&source.name));
    const keel_descriptor theirs = swap(inner, 1);
    for (uint64_t at = 0; at < (uint64_t)SLICES * BYTES; at += BYTES)
        while (keel_get(&got.name, at, &theirs, at, BYTES, note_ack, &acks) == KEEL_AGAIN)
            CHECK(keel_wait() >= 0);
    CHECK(keel_count(KEEL_BACK_PRESSURE) > 0 || keel_size() == 1);
    CHECK_EQ(keel_deregister(&got.name), KEEL_AGAIN);
    CHECK_EQ(keel_get(&got.name, 0, &inner, 0, 1, NULL, NULL) == KEEL_SUCCESS, 0);
    while (keel_deregister(&got.name) == KEEL_AGAIN)
        CHECK(keel_wait() >= 0);
    CHECK_EQ(acks.count, SLICES);
    check_pattern(got.memory, (size_t)SLICES * BYTES, neighbour(1), 1);
    OK(keel_drain());
    free(source.memory);
    free(got.memory);
}

/* The owner serves a get while it waits in MPI, and the completion deregisters both buffers. */
static void once(void)
{
    struct buffer source, got, spare;
    struct acks first = {0}, second = {0};
    open_buffer(&source, LARGE, KEEL_BUFFER_ONCE, keel_rank());
    open_buffer(&got, LARGE, KEEL_BUFFER_ONCE, -1);
    open_buffer(&spare, LARGE, KEEL_BUFFER_ONCE, -1);
    const keel_descriptor theirs = swap(source.name, 1);
    for (int turn = 0; turn < keel_size(); turn++) {
        if (turn == keel_rank()) {
            OK(keel_get(&got.name, 0, &theirs, 0, LARGE, note_ack, &first));
            OK(keel_get(&spare.name, 0, &theirs, 0, LARGE, note_ack, &second));
            await(&first.count, 1);
        }
        MPI_Barrier(MPI_COMM_WORLD);
    }
    OK(keel_drain());
    check_pattern(got.memory, LARGE, neighbour(1), 0);
    check_pattern(spare.memory, LARGE, -1, 0);
    check_acks(&second, 1, KEEL_E_DESCRIPTOR, KEEL_AT_DESTINATION, neighbour(1));
    CHECK_EQ(source.acks.count, 1);
    CHECK_EQ(keel_deregister(&source.name), KEEL_E_DESCRIPTOR);
    CHECK_EQ(keel_deregister(&got.name), KEEL_E_DESCRIPTOR);
    OK(keel_deregister(&spare.name));
    free(source.memory);
    free(got.memory);
    free(spare.memory);
}

/* ---- Attached buffers and broadcast ---- */

enum form { PROVIDED, AT_ONCE, LATER, DECLINED, FORMS };

static struct iovec places[COUNT(sizes)];
static const keel_delivery *open_offer, *kept;
static int offers;

static void on_offer(const keel_delivery *offer, void *context)
{
    (void)context;
    CHECK_EQ(offer->buffer_count, COUNT(sizes));
    for (size_t i = 0; i < COUNT(sizes); i++) {
        CHECK(offer->buffers[i].iov_len == sizes[i] && !offer->buffers[i].iov_base);
        places[i] = (struct iovec){realloc(places[i].iov_base, sizes[i] + 1), sizes[i]};
    }
    places[1].iov_len--;
    CHECK_EQ(keel_accept(offer, places), KEEL_E_RANGE);
    places[1].iov_len += 2;
    offers++;
    /* Of several, only rank 0 declines a broadcast: and it has ranks below it. */
    if (offer->handler == DECLINED && (offer->payload_bytes == 1 || keel_rank() == 0))
        OK(keel_decline(offer));
    else if (offer->handler == LATER)
        open_offer = offer;
    else
        OK(keel_accept(offer, places));
    if (!open_offer)
        CHECK_EQ(keel_accept(offer, places), KEEL_E_ARGUMENT);
}

static void check_delivery(const keel_delivery *delivery)
{
    CHECK_EQ(delivery->buffer_count, COUNT(sizes));
    check_pattern(delivery->payload, delivery->payload_bytes, delivery->source, 0);
    for (size_t i = 0; i < COUNT(sizes); i++) {
        CHECK_EQ(delivery->buffers[i].iov_len, sizes[i]);
        CHECK(delivery->handler == PROVIDED || delivery->buffers[i].iov_base == places[i].iov_base);
        check_pattern(delivery->buffers[i].iov_base, sizes[i], delivery->source, i);
        if (delivery->buffers[i].iov_base)
            CHECK_EQ(keel_free(delivery->buffers[i].iov_base), KEEL_E_ARGUMENT);
    }
}

/* Spoiling the buffers shows that no rank below still needed them. */
static void on_buffers(const keel_delivery *delivery, void *context)
{
    (void)context;
    check_delivery(delivery);
    handled++;
    if (delivery->handler == PROVIDED && !kept)
        OK(keel_keep(kept = delivery));
    for (size_t i = 0; i < COUNT(sizes) && delivery != kept; i++)
        memset(delivery->buffers[i].iov_base, 0, sizes[i]);
}

/* Sends to the next rank, or from the last to an audience, and sees it through. */
static void send_in_form(enum form form, const keel_audience *audience, int expected)
{
    const int last = keel_size() - 1, sends = !audience || keel_rank() == last;
    unsigned char *memory = make(2 * (size_t)LARGE, keel_rank());
    struct iovec buffers[COUNT(sizes)];
    struct acks acks = {0};
    for (size_t i = 0; i < COUNT(sizes); i++)
        buffers[i] = (struct iovec){memory + i, sizes[i]};
    handled = offers = 0;
    if (sends)
        OK(audience
               ? keel_broadcast(*audience, form, memory, 70001, buffers, COUNT(sizes), note_ack, &acks)
               : keel_send_buffers(neighbour(1), form, memory, 1, buffers, COUNT(sizes), note_ack, &acks));
    if (form == LATER) {
        OK(keel_drain());
        CHECK_EQ(acks.count + handled, 0);
    }
    while (acks.count < sends || (form == LATER && handled < expected)) {
        if (open_offer)
            OK(keel_accept(open_offer, places));
        open_offer = NULL;
        CHECK(keel_wait() >= 0);
    }
    memset(memory, 0, 2 * (size_t)LARGE);
    OK(keel_drain());
    if (sends)
        check_acks(&acks, 1, form == DECLINED ? KEEL_E_DECLINED : KEEL_SUCCESS, KEEL_AT_SOURCE,
                   audience ? -1 : neighbour(1));
    CHECK_EQ(offers, form == PROVIDED ? 0 : expected);
    CHECK_EQ(handled, form == DECLINED && (!audience || keel_rank() == 0) ? 0 : expected);
    free(memory);
}

static void send_in_all_forms(const keel_audience *audience, int expected)
{
    for (enum form form = 0; form < FORMS; form++)
        OK(keel_set_handler(form, on_buffers, form == PROVIDED ? NULL : on_offer, NULL));
    for (enum form form = 0; form < FORMS; form++)
        send_in_form(form, audience, expected);
    if (expected) {
        check_delivery(kept);
        OK(keel_discard(kept));
        CHECK_EQ(keel_discard(kept), KEEL_E_ARGUMENT);
    }
    kept = NULL;
}

static void attached(void)
{
    send_in_all_forms(NULL, 1);
}

static void every_rank(void)
{
    send_in_all_forms(&(keel_audience){KEEL_EVERY_RANK}, 1);
}

static void every_host(void)
{
    int lowest = 0;
    while (keel_host_id(lowest) != keel_host_id(keel_rank()))
        lowest++;
    send_in_all_forms(&(keel_audience){KEEL_EVERY_HOST}, lowest == keel_rank());
}

static void on_any(const keel_delivery *delivery, void *count)
{
    (void)delivery;
    ++*(int *)count;
}

/* All at once, with no buffers. Then an offer that nobody answers is left to keel_finalize. */
static void announcements(void)
{
    static struct acks acks;
    static struct iovec buffer = {&buffer, sizeof buffer};
    acks.count = 0;
    OK(keel_set_handler(HANDLER, on_any, on_any, &handled));
    OK(keel_broadcast(KEEL_EVERY_RANK, HANDLER, NULL, 0, NULL, 0, note_ack, &acks));
    OK(keel_drain());
    CHECK_EQ(handled, keel_size());
    check_acks(&acks, 1, KEEL_SUCCESS, KEEL_AT_SOURCE, -1);
    OK(keel_broadcast(KEEL_EVERY_RANK, HANDLER, NULL, 0, &buffer, 1, note_ack, &acks));
    OK(keel_finalize());
    check_acks(&acks, 2, KEEL_E_DECLINED, KEEL_AT_SOURCE, -1);
    OK(keel_init());
}

/* Offers that wait do not shut out plain messages, and acknowledgements that are due at once do not starve
 * them. */
static void fairness(void)
{
    static struct iovec buffer = {&buffer, sizeof buffer};
    static struct acks acks;
    static int seen;
    int offered = 0;
    OK(keel_set_handler(0, on_any, on_any, &seen));
    OK(keel_set_handler(HANDLER, on_any, NULL, &handled));
    while (keel_send_buffers(keel_rank(), 0, NULL, 0, &buffer, 1, note_ack, &acks) == KEEL_SUCCESS)
        CHECK(++offered < 100000);
    await(&seen, offered);
    for (int sent = 0; !handled; sent++) {
        CHECK(sent < 100);
        OK(keel_send(keel_rank(), HANDLER, NULL, 0, note_ack, &acks));
        CHECK(keel_wait() > 0);
    }
}

/* ---- Errors ---- */

static void bad_descriptors(void)
{
    enum { BYTES = 100000 };
    struct buffer mine, gone, fresh;
    struct acks acks = {0};
    open_buffer(&mine, BYTES, 0, keel_rank());
    open_buffer(&gone, BYTES, 0, -1);
    const keel_descriptor stale = swap(gone.name, 1);
    OK(keel_deregister(&gone.name));
    open_buffer(&fresh, BYTES, KEEL_BUFFER_READ_ONLY, -2); /* in the same slot */
    const keel_descriptor theirs = swap(fresh.name, 1);

    for (size_t bit = 0; bit < 8 * sizeof theirs; bit++) {
        keel_descriptor corrupt = theirs;
        corrupt.opaque[bit / 64] ^= (uint64_t)1 << bit % 64;
        CHECK_EQ(keel_get(&mine.name, 0, &corrupt, 0, 1, note_ack, &acks), KEEL_E_DESCRIPTOR);
    }
    CHECK_EQ(keel_describe(&(keel_descriptor){{0}}, NULL, NULL), KEEL_E_DESCRIPTOR);
    CHECK_EQ(keel_get(&gone.name, 0, &theirs, 0, 1, note_ack, &acks), KEEL_E_DESCRIPTOR);
    CHECK_EQ(keel_get(&mine.name, 0, NULL, 0, 1, note_ack, &acks), KEEL_E_ARGUMENT);
    CHECK_EQ(keel_get(&mine.name, 1, &theirs, 0, BYTES, note_ack, &acks), KEEL_E_RANGE);
    CHECK_EQ(keel_get(&mine.name, 0, &theirs, UINT64_MAX, 2, note_ack, &acks), KEEL_E_RANGE);
    CHECK(strstr(keel_last_error(), "end of the source, which has 100000"));
    CHECK_EQ(keel_put(&theirs, 0, &mine.name, 0, 1, note_ack, &acks), KEEL_E_READ_ONLY);
    if (keel_size() > 1) {
        CHECK_EQ(keel_get(&stale, 0, &mine.name, 0, 1, note_ack, &acks), KEEL_E_DESCRIPTOR);
        CHECK_EQ(keel_deregister(&theirs), KEEL_E_DESCRIPTOR);
    }

    for (int round = 0; round <= 2; round += 2) {
        const uint64_t bytes = round ? BYTES : 1;
        OK(keel_get(&mine.name, 0, &stale, 0, bytes, note_ack, &acks));
        await(&acks.count, round + 1);
        check_acks(&acks, round + 1, KEEL_E_DESCRIPTOR, KEEL_AT_DESTINATION, neighbour(1));
        OK(keel_put(&stale, 0, &mine.name, 0, bytes, note_ack, &acks));
        await(&acks.count, round + 2);
        check_acks(&acks, round + 2, KEEL_E_DESCRIPTOR, KEEL_AT_SOURCE, neighbour(1));
    }
    OK(keel_get(&mine.name, 0, &stale, 0, 1, NULL, NULL));
    CHECK_EQ(keel_drain(), KEEL_E_DESCRIPTOR);
    check_pattern(mine.memory, BYTES, keel_rank(), 0);
    check_pattern(gone.memory, BYTES, -1, 0);
    check_pattern(fresh.memory, BYTES, -2, 0);
    CHECK_EQ(mine.acks.count + gone.acks.count + fresh.acks.count, 0);
    free(mine.memory);
    free(gone.memory);
    free(fresh.memory);
}

static void bad_handlers(void)
{
    const unsigned mine = (unsigned)keel_rank();
    struct iovec buffer = {&buffer, sizeof buffer};
    struct acks acks = {0};
    CHECK_EQ(keel_send(0, mine, NULL, 0, note_ack, &acks), KEEL_E_HANDLER);
    CHECK_EQ(keel_send(0, UINT32_MAX, NULL, 0, note_ack, &acks), KEEL_E_HANDLER);
    CHECK_EQ(keel_set_handler(KEEL_MAX_HANDLERS, on_any, NULL, NULL), KEEL_E_HANDLER);
    OK(keel_set_handler(mine, on_any, NULL, &handled));
    CHECK_EQ(keel_set_handler(mine, on_any, NULL, NULL), KEEL_E_STATE);
    CHECK_EQ(keel_send(keel_size(), mine, NULL, 0, note_ack, &acks), KEEL_E_ARGUMENT);
    CHECK_EQ(keel_send(0, mine, NULL, 1, note_ack, &acks), KEEL_E_ARGUMENT);
    CHECK_EQ(keel_send_buffers(0, mine, NULL, 0, NULL, 1, note_ack, &acks), KEEL_E_ARGUMENT);
    CHECK_EQ(keel_broadcast((keel_audience)2, mine, NULL, 0, NULL, 0, note_ack, &acks), KEEL_E_ARGUMENT);
    if (keel_size() == 1)
        return;
    OK(keel_send(neighbour(1), mine, NULL, 0, NULL, NULL));
    CHECK_EQ(keel_drain(), KEEL_E_HANDLER);
    OK(keel_send_buffers(neighbour(1), mine, NULL, 0, &buffer, 1, note_ack, &acks));
    OK(keel_drain());
    check_acks(&acks, 1, KEEL_E_HANDLER, KEEL_AT_SOURCE, neighbour(1));
    OK(keel_broadcast(KEEL_EVERY_RANK, mine, NULL, 0, &buffer, 1, note_ack, &acks));
    OK(keel_drain());
    check_acks(&acks, 2, KEEL_E_HANDLER, KEEL_AT_SOURCE, -1);
    CHECK_EQ(handled, 1);
}

static void pool(void)
{
    enum { BLOCKS = 300 };
    char *blocks[BLOCKS];
    keel_descriptor name;
    for (int i = 0; i < BLOCKS; i++) {
        blocks[i] = fill(keel_alloc((size_t)i * i), (size_t)i * i, i);
        CHECK_EQ((uintptr_t)blocks[i] % 64, 0);
    }
    CHECK_EQ(keel_register(blocks[8], 65, KEEL_BUFFER_REGISTERED, NULL, NULL, &name), KEEL_E_ARGUMENT);
    CHECK_EQ(keel_register(blocks, 1, KEEL_BUFFER_REGISTERED, NULL, NULL, &name), KEEL_E_ARGUMENT);
    CHECK_EQ(keel_register(blocks, 1, 1U << 20, NULL, NULL, &name), KEEL_E_ARGUMENT);
    CHECK_EQ(keel_free(blocks[9] + 1), KEEL_E_ARGUMENT);
    OK(keel_register(blocks[9] + 1, 1, 0, NULL, NULL, &name));
    CHECK_EQ(keel_free(blocks[9]), KEEL_E_STATE);
    OK(keel_deregister(&name));
    for (int i = 0; i < BLOCKS; i++) {
        check_pattern(blocks[i], (size_t)i * i, i, 0);
        OK(keel_free(blocks[i]));
        CHECK_EQ(keel_free(blocks[i]), KEEL_E_ARGUMENT);
    }
    OK(keel_free(keel_alloc(100 * (size_t)LARGE)));
    CHECK(!keel_alloc(SIZE_MAX) && strstr(keel_last_error(), "no memory"));
}

/* Past 32 bits in both size and offset, from rank 0 to the last. The source has few pages of its own. */
static void huge(void)
{
    const uint64_t bytes = ((uint64_t)1 << 32) + LARGE, offset = bytes;
    char *memory = mmap(NULL, offset + bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    keel_descriptor mine;
    struct acks acks = {0};
    CHECK(memory != MAP_FAILED);
    madvise(memory, offset + bytes, MADV_HUGEPAGE);
    if (keel_rank() == 0)
        fill(memory + offset + bytes - LARGE, LARGE, 1);
    OK(keel_register(memory, offset + bytes, 0, NULL, NULL, &mine));
    const keel_descriptor theirs = swap(mine, 1);
    if (neighbour(1) == 0)
        OK(keel_get(&mine, 0, &theirs, offset, bytes, note_ack, &acks));
    OK(keel_drain());
    if (neighbour(1) == 0) {
        CHECK(acks.count == 1 && acks.last.bytes == bytes);
        check_pattern(memory + bytes - LARGE, LARGE, 1, 0);
    }
}

#define SCENARIO(name) \
    {                  \
#name, name    \
    }

static const struct {
    const char *name;
    void (*run)(void);
} scenarios[] = {SCENARIO(messages), SCENARIO(pressure),   SCENARIO(chain),        SCENARIO(transfers),
                 SCENARIO(within),   SCENARIO(turned),     SCENARIO(slices),       SCENARIO(once),
                 SCENARIO(attached), SCENARIO(every_rank), SCENARIO(every_host),   SCENARIO(announcements),
                 SCENARIO(fairness), SCENARIO(pool),       SCENARIO(bad_handlers), SCENARIO(bad_descriptors),
                 SCENARIO(huge)};

int main(int argc, char **argv)
{
    CHECK(keel_progress() == KEEL_E_STATE && keel_rank() == -1);
    MPI_Init(&argc, &argv);
    for (size_t i = 0; i < COUNT(scenarios); i++) {
        int wanted = argc == 1 && scenarios[i].run != huge;
        for (int word = 1; word < argc; word++)
            wanted |= strcmp(argv[word], scenarios[i].name) == 0;
        if (!wanted)
            continue;
        if (keel_init())
            keel_abort(2, keel_last_error());
        CHECK(keel_rank() == check_rank(MPI_COMM_WORLD) && keel_size() == check_size(MPI_COMM_WORLD));
        handled = 0;
        scenarios[i].run();
        if (keel_rank() == 0)
            printf("%s ", scenarios[i].name);
        print_counters();
        OK(keel_finalize());
    }
    CHECK_EQ(keel_finalize(), KEEL_E_STATE);
    return MPI_Finalize();
}
