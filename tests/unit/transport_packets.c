/* The contract of transport/transport.h, on real libraries. A peer that is to die is another process. */
#include <dirent.h>
#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "variants.h"

enum { RANKS = 3, PEER_FD = 100, PACKETS = 150, SHORT_KINDS = 6 };

#define LOG_BYTES (8 * KEEL_MIB)
#define PATIENCE_NS (60 * KEEL_SECOND)

/* Every process has the same log, so a header that says where its body lies is enough to check it. */
struct header {
    uint64_t number, offset, bytes, unused[2];
};

static char *log_memory;

static void fill_log(void)
{
    uint64_t *words = aligned_alloc(2 * KEEL_MIB, LOG_BYTES);
    for (size_t i = 0; i < LOG_BYTES / sizeof *words; i++)
        words[i] = keel_scramble(i);
    log_memory = (char *)words;
}

static struct keel_transport *open_rank(const struct variant *variant, int rank)
{
    return variant_open(variant,
                        (struct keel_transport_options){
                            .rank = rank, .ranks = RANKS, .log = log_memory, .log_bytes = LOG_BYTES});
}

static void connect_at(struct keel_transport *from, int peer, const char *address, size_t bytes)
{
    struct keel_error why;
    if (from->ops->connect(from, peer, address, bytes, &why))
        fail_msg("%s", why.text);
}

static void connect_to(struct keel_transport *from, int peer, struct keel_transport *to)
{
    char address[KEEL_ADDRESS_MAX_BYTES];
    connect_at(from, peer, address, to->ops->address(to, address));
}

static struct header nth_header(uint64_t number)
{
    static const size_t sizes[] = {0, 1, 64, 513, 2048, 8191, 16384, 70001, KEEL_PACKET_MAX_BODY};
    return (struct header){.number = number,
                           .offset = keel_scramble(number) % (LOG_BYTES - KEEL_PACKET_MAX_BODY),
                           .bytes = sizes[number % KEEL_COUNT_OF(sizes)]};
}

static enum keel_send_outcome send_nth(struct keel_transport *from, int peer, uint64_t number)
{
    const struct header header = nth_header(number);
    return from->ops->send(from, peer, (const char *)&header, log_memory + header.offset, header.bytes);
}

/* Returns its number. */
static uint64_t check_packet(const struct keel_packet *packet)
{
    struct header header;
    memcpy(&header, packet->header, sizeof header);
    const struct header expected = nth_header(header.number);
    assert_memory_equal(&header, &expected, sizeof header);
    assert_int_equal(packet->bytes, header.bytes);
    assert_int_equal(memcmp(packet->body, log_memory + header.offset, header.bytes), 0);
    return header.number;
}

/* Checks and releases a packet, if there is one. */
static bool take_one(struct keel_transport *transport)
{
    struct keel_packet *packet = transport->ops->receive(transport);
    if (packet) {
        check_packet(packet);
        transport->ops->release(transport, packet);
    }
    return packet;
}

#define UNTIL(condition)                                                    \
    for (const uint64_t end_ns = keel_now_ns() + PATIENCE_NS; !(condition); \
         assert_true(keel_now_ns() < end_ns))

struct pair {
    struct keel_transport *ends[2];
};

/* Each end has heard from the other. */
static struct pair open_pair(const struct variant *variant)
{
    const struct pair pair = {{open_rank(variant, 0), open_rank(variant, 1)}};
    for (int i = 0; i < 2; i++) {
        struct keel_transport *from = pair.ends[i], *to = pair.ends[!i];
        bool sent = false;
        connect_to(from, !i, to);
        UNTIL(take_one(to))
        {
            sent = sent || send_nth(from, !i, 0) == KEEL_SENT;
            assert_false(take_one(from));
        }
    }
    return pair;
}

static void close_pair(struct pair pair)
{
    for (int i = 0; i < 2; i++)
        pair.ends[i]->ops->close(pair.ends[i]);
}

static void packets_of_all_sizes_arrive_once_and_can_be_held(void **state)
{
    const struct variant *variant = *state;
    const struct pair pair = open_pair(variant);
    struct keel_packet *held[2][PACKETS];
    uint64_t sent[2] = {0}, got[2] = {0};
    UNTIL(got[0] + got[1] == 2 * PACKETS && !pair.ends[0]->unsent && !pair.ends[1]->unsent)
    {
        for (int i = 0; i < 2; i++) {
            while (sent[i] < PACKETS && send_nth(pair.ends[i], !i, sent[i]) == KEEL_SENT)
                sent[i]++;
            struct keel_packet *packet = pair.ends[i]->ops->receive(pair.ends[i]);
            assert_true(!packet || got[i] < PACKETS);
            if (packet)
                held[i][got[i]++] = packet;
        }
    }
    for (int i = 0; i < 2; i++) {
        bool seen[PACKETS] = {0};
        for (int k = 0; k < PACKETS; k++) {
            const uint64_t number = check_packet(held[i][k]);
            assert_false(seen[number]);
            seen[number] = true;
            pair.ends[i]->ops->release(pair.ends[i], held[i][k]);
        }
        assert_int_equal(pair.ends[i]->ops->broken(pair.ends[i]), -1);
        if (variant->rdma)
            assert_in_range(pair.ends[i]->fetched, PACKETS / 4, PACKETS / 3);
        else
            assert_int_equal(pair.ends[i]->fetched, 0);
    }
    close_pair(pair);
}

static bool can_sleep(struct keel_transport *transport, struct pollfd *watch)
{
    assert_false(take_one(transport));
    *watch = (struct pollfd){.fd = transport->ops->arm(transport), .events = POLLIN};
    return watch->fd >= 0 && poll(watch, 1, 0) == 0;
}

static void an_idle_transport_sleeps_and_a_packet_wakes_it(void **state)
{
    const struct pair pair = open_pair(*state);
    struct pollfd watch;
    for (int round = 0; round < 3; round++) {
        UNTIL(can_sleep(pair.ends[1], &watch))
        assert_false(take_one(pair.ends[0]));
        assert_int_equal(send_nth(pair.ends[0], 1, 1), KEEL_SENT);
        UNTIL(poll(&watch, 1, 1) == 1)
        assert_false(take_one(pair.ends[0]));
        UNTIL(take_one(pair.ends[1]))
        continue;
    }
    close_pair(pair);
}

/* The sender moves only after the receiver has looked, so that `arm` is the first to meet each step. */
static void a_long_packet_that_comes_just_before_a_sleep_prevents_it(void **state)
{
    const struct pair pair = open_pair(*state);
    struct pollfd watch;
    UNTIL(can_sleep(pair.ends[1], &watch))
    assert_false(take_one(pair.ends[0]));
    assert_int_equal(send_nth(pair.ends[0], 1, 6), KEEL_SENT);
    do {
        assert_false(take_one(pair.ends[0]));
        watch.fd = pair.ends[1]->ops->arm(pair.ends[1]);
        UNTIL(watch.fd < 0 || poll(&watch, 1, 1) == 1)
        assert_false(take_one(pair.ends[0]));
    } while (!take_one(pair.ends[1]));
    close_pair(pair);
}

static void a_silent_peer_fills_the_window_and_blocks_nothing(void **state)
{
    const struct pair pair = open_pair(*state);
    uint64_t sent = 0;
    for (int refusals = 0; refusals < 100; take_one(pair.ends[0])) {
        const enum keel_send_outcome outcome = send_nth(pair.ends[0], 1, 8);
        assert_int_not_equal(outcome, KEEL_SEND_BROKEN);
        sent += outcome == KEEL_SENT;
        refusals += outcome == KEEL_SEND_FULL;
        assert_true(sent < 10000);
    }
    assert_true(pair.ends[0]->unsent > 0);
    UNTIL(!sent && !pair.ends[0]->unsent)
    {
        sent -= take_one(pair.ends[1]);
        take_one(pair.ends[0]);
    }
    close_pair(pair);
}

/* The other process: it floods rank 0, and takes what comes, until it is killed. */
static _Noreturn void be_peer(const char *transport_name)
{
    char address[KEEL_ADDRESS_MAX_BYTES];
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    struct keel_transport *transport = open_rank(&(struct variant){.transport = transport_name}, 1);
    connect_at(transport, 0, address, (size_t)recv(PEER_FD, address, sizeof address, 0));
    send(PEER_FD, address, transport->ops->address(transport, address), 0);
    for (uint64_t sent = 0, got = 0;; got += take_one(transport))
        sent += sent <= got + 20 && send_nth(transport, 0, sent) == KEEL_SENT;
}

static pid_t start_peer(struct keel_transport *transport)
{
    char address[KEEL_ADDRESS_MAX_BYTES];
    int ends[2];
    pid_t pid;
    posix_spawn_file_actions_t actions;
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends), 0);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], PEER_FD);
    char *arguments[] = {"peer", (char *)transport->name, NULL};
    assert_int_equal(posix_spawn(&pid, "/proc/self/exe", &actions, NULL, arguments, environ), 0);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    send(ends[0], address, transport->ops->address(transport, address), 0);
    const ssize_t bytes = recv(ends[0], address, sizeof address, 0);
    assert_true(bytes > 0);
    connect_at(transport, 1, address, (size_t)bytes);
    close(ends[0]);
    return pid;
}

static void a_peer_is_killed_in_full_flow_and_replaced(void **state)
{
    const struct variant *variant = *state;
    struct keel_transport *transport = open_rank(variant, 0);
    const uint64_t kinds = variant_survives_readers(variant) ? UINT64_MAX : SHORT_KINDS;
    for (uint64_t life = 0; life < 3; life++) {
        const pid_t pid = start_peer(transport);
        uint64_t sent = 0, got = 0;
        UNTIL(got > 100 + 7 * life)
        {
            sent += send_nth(transport, 1, sent % kinds) == KEEL_SENT;
            got += take_one(transport);
        }
        int status;
        assert_int_equal(kill(pid, SIGKILL), 0);
        assert_int_equal(waitpid(pid, &status, 0), pid);
        assert_int_equal(WTERMSIG(status), SIGKILL);
        for (uint64_t i = 0; i < 100 * life; i++) {
            send_nth(transport, 1, i % kinds);
            take_one(transport);
        }
    }
    transport->ops->close(transport);
}

static size_t count_entries(const char *path)
{
    size_t count = 0;
    DIR *folder = opendir(path);
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

static size_t heap_bytes(void)
{
    const struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

static void closing_in_full_flow_leaves_nothing(void **state)
{
    size_t fds = 0, heap = 0;
    for (int round = 0; round < 4; round++) {
        const struct pair pair = open_pair(*state);
        for (uint64_t i = 0; i < 60; i++) {
            send_nth(pair.ends[i % 2], !(i % 2), i);
            if (i % 7 == 0)
                take_one(pair.ends[i % 2]);
        }
        close_pair(pair);
        if (round == 0) {
            fds = count_entries("/proc/self/fd");
            heap = heap_bytes();
        }
    }
    assert_int_equal(count_entries("/proc/self/fd"), fds);
    assert_in_range(heap_bytes(), 0, heap + 256 * KEEL_KIB);
}

static void another_transports_address_is_refused_by_name(void **state)
{
    struct keel_transport *transport = open_rank(*state, 0);
    char address[KEEL_ADDRESS_MAX_BYTES];
    struct keel_error why;
    const size_t bytes = transport->ops->address(transport, address);
    assert_int_equal(transport->ops->connect(transport, 1, address, 3, &why), KEEL_ERR_CORRUPT);
    strcpy(address, "other");
    assert_int_equal(transport->ops->connect(transport, 1, address, bytes, &why), KEEL_ERR_UNSUPPORTED);
    assert_non_null(strstr(why.text, "its host uses the transport other"));
    assert_int_equal(send_nth(transport, 1, 0), KEEL_SEND_BROKEN);
    transport->ops->close(transport);
}

/* The first test, so that it sees the library being loaded. */
static void loading_leaves_the_process_as_it_was(void **state)
{
    enum { CODE_BYTES = 32 };
    struct sigaction before[NSIG] = {0}, after;
    const void *const functions[] = {mmap, munmap, mremap, madvise, sbrk, malloc, free};
    char code[KEEL_COUNT_OF(functions)][CODE_BYTES];
    for (int signal = 1; signal < NSIG; signal++)
        sigaction(signal, NULL, &before[signal]);
    for (size_t i = 0; i < KEEL_COUNT_OF(functions); i++)
        memcpy(code[i], functions[i], CODE_BYTES);
    size_t variables = 0;
    while (environ[variables])
        variables++;

    const struct pair pair = open_pair(*state);
    for (int signal = 1; signal < NSIG; signal++)
        assert_true(sigaction(signal, NULL, &after) || after.sa_handler == before[signal].sa_handler);
    for (size_t i = 0; i < KEEL_COUNT_OF(functions); i++)
        assert_memory_equal(code[i], functions[i], CODE_BYTES);
    assert_true(environ[variables - 1] && !environ[variables]);
    close_pair(pair);
}

int main(int count, char **arguments)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(loading_leaves_the_process_as_it_was),
        cmocka_unit_test(packets_of_all_sizes_arrive_once_and_can_be_held),
        cmocka_unit_test(an_idle_transport_sleeps_and_a_packet_wakes_it),
        cmocka_unit_test(a_long_packet_that_comes_just_before_a_sleep_prevents_it),
        cmocka_unit_test(a_silent_peer_fills_the_window_and_blocks_nothing),
        cmocka_unit_test(another_transports_address_is_refused_by_name),
        cmocka_unit_test(closing_in_full_flow_leaves_nothing),
        cmocka_unit_test(a_peer_is_killed_in_full_flow_and_replaced),
    };
    fill_log();
    if (count == 2)
        be_peer(arguments[1]);
    return variants_run(tests, KEEL_COUNT_OF(tests));
}
