/* The provider's sends and receives. usage: fabric_messages SCENARIO [MARKER], with three ranks or more. */
#include <pthread.h>
#include <stdbool.h>

#include "rig.h"
#include "trap.h"

enum { LONG_BYTES = 300001 };

static struct rig rig;
static fi_addr_t left, right, all;
static const char *marker;
static char out[LONG_BYTES], in[LONG_BYTES];

static char byte_of(fi_addr_t rank, size_t index)
{
    return (char)(rank * 31 + index % 251);
}

static void check_from(fi_addr_t rank, size_t bytes)
{
    for (size_t i = 0; i < bytes; i++)
        CHECK_EQ(in[i], byte_of(rank, i));
}

/* Of a send with the context `out`, and a receive with `in`. */
static void await_both(size_t bytes)
{
    for (int i = 0; i < 2; i++) {
        struct fi_cq_msg_entry entry;
        fi_addr_t source;
        CHECK_EQ(fi_cq_sreadfrom(rig.cq, &entry, 1, &source, NULL, -1), 1);
        CHECK_EQ(entry.flags, FI_MSG | (entry.op_context == out ? FI_SEND : FI_RECV));
        CHECK(entry.op_context == out || (entry.op_context == in && entry.len == bytes && source == left));
    }
    check_from(left, bytes);
}

static void ring(void)
{
    static const size_t sizes[] = {0, 1, 33, 8192, 8193, 65536, 65537, LONG_BYTES};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        memset(in, 0, sizeof in);
        if (marker && rig.rank == 1 && sizes[i] == LONG_BYTES)
            trap_set(in + LONG_BYTES / 2, marker);
        OK(fi_recv(rig.ep, in, sizeof in, NULL, FI_ADDR_UNSPEC, in));
        OK(fi_send(rig.ep, out, sizes[i], NULL, right, out));
        await_both(sizes[i]);
    }
}

static void vectors(void)
{
    const struct iovec sent[] = {{out, 5}, {NULL, 0}, {out + 5, LONG_BYTES - 5}};
    static char middle[100000];
    const struct iovec places[] = {
        {in, 7}, {middle, sizeof middle}, {in + 7 + sizeof middle, LONG_BYTES - 7 - sizeof middle}};
    OK(fi_recvv(rig.ep, places, NULL, 3, left, in));
    OK(fi_sendv(rig.ep, sent, NULL, 3, right, out));
    rig_await(rig.cq);
    rig_await(rig.cq);
    memcpy(in + 7, middle, sizeof middle);
    check_from(left, LONG_BYTES);
    CHECK_EQ(fi_sendv(rig.ep, sent, NULL, rig.info->tx_attr->iov_limit + 1, right, out), -FI_EINVAL);
}

/* Far more than a channel holds, from a buffer that changes, and the endpoint is closed at once. */
static void inject(void)
{
    enum { MESSAGES = 3000, BYTES = 8000 };
    CHECK_EQ(fi_inject(rig.ep, out, rig.info->tx_attr->inject_size + 1, right), -FI_EMSGSIZE);
    for (int i = 0; i < MESSAGES && rig.rank == 0; i++) {
        memcpy(out, &i, sizeof i);
        OK(fi_inject(rig.ep, out, BYTES, 1));
    }
    for (int i = 0; i < MESSAGES && rig.rank == 1; i++) {
        OK(fi_recv(rig.ep, in, sizeof in, NULL, 0, NULL));
        CHECK(rig_await(rig.cq).len == BYTES && memcmp(in, &i, sizeof i) == 0);
    }
    CHECK_EQ(fi_cq_read(rig.cq, in, 1), -FI_EAGAIN);
}

static void errors(void)
{
    for (size_t bytes = 100; bytes < LONG_BYTES; bytes *= 1000) {
        in[10] = 0;
        OK(fi_recv(rig.ep, in, 10, NULL, left, in));
        OK(fi_send(rig.ep, out, bytes, NULL, right, out));
        struct fi_cq_err_entry error = {0};
        for (int i = 0; i < 2; i++)
            if (fi_cq_sread(rig.cq, &(struct fi_cq_msg_entry){0}, 1, NULL, -1) == -FI_EAVAIL)
                CHECK_EQ(fi_cq_readerr(rig.cq, &error, 0), 1);
        CHECK(error.err == FI_ETRUNC && error.op_context == in && error.len == 10 &&
              error.olen == bytes - 10);
        CHECK(strstr(fi_cq_strerror(rig.cq, error.prov_errno, NULL, NULL, 0), "longer") && in[10] == 0);
    }
    OK(fi_recv(rig.ep, in, 10, NULL, left, in));
    OK(fi_cancel(&rig.ep->fid, in));
    CHECK_EQ(rig_await_error(rig.cq).err, FI_ECANCELED);
    OK(fi_send(rig.ep, out, LONG_BYTES, NULL, right, out));
    OK(fi_cancel(&rig.ep->fid, out));
    CHECK_EQ(rig_await_error(rig.cq).err, FI_ECANCELED);
    CHECK_EQ(fi_cq_readerr(rig.cq, &(struct fi_cq_err_entry){0}, 0), -FI_EAGAIN);
    CHECK_EQ(fi_send(rig.ep, out, 1, NULL, (fi_addr_t)rig.ranks, NULL), -FI_EINVAL);
    CHECK_EQ(fi_send(rig.ep, NULL, 1, NULL, right, NULL), -FI_EINVAL);
    CHECK_EQ(fi_sendmsg(rig.ep, &(struct fi_msg){.addr = right}, FI_REMOTE_CQ_DATA), -FI_EBADFLAGS);
    /* Closing discards these. */
    OK(fi_send(rig.ep, out, LONG_BYTES, NULL, right, out));
    OK(fi_recv(rig.ep, in, 10, NULL, right, in));
}

/* A second endpoint has port 1, its own messages, and here completions only where they are asked for. */
static void ports(void)
{
    struct fid_ep *second = rig_endpoint(&rig, rig.cq, FI_SELECTIVE_COMPLETION);
    fi_addr_t *seconds = calloc((size_t)rig.ranks, sizeof *seconds), source;
    CHECK_EQ(fi_av_insertsym(rig.av, "0", (size_t)rig.ranks, "1", 1, seconds, 0, NULL), rig.ranks);
    OK(fi_inject(rig.ep, "to 0 from 0", 12, right));
    OK(fi_inject(rig.ep, "to 1 from 0", 12, seconds[right]));
    OK(fi_send(second, "to 1 from 1", 12, NULL, seconds[right], NULL));
    const struct fi_msg wanted = {&(struct iovec){in, 12}, NULL, 1, seconds[left], in, 0};
    OK(fi_recvmsg(second, &wanted, FI_COMPLETION));
    CHECK_EQ(fi_cq_sreadfrom(rig.cq, &(struct fi_cq_msg_entry){0}, 1, &source, NULL, -1), 1);
    CHECK(strcmp(in, "to 1 from 1") == 0 && source == seconds[left]);
    OK(fi_recv(second, in + 12, 12, NULL, FI_ADDR_UNSPEC, NULL));
    OK(fi_recv(rig.ep, in, 12, NULL, FI_ADDR_UNSPEC, in));
    CHECK(rig_await(rig.cq).op_context == in);
    CHECK(strcmp(in, "to 0 from 0") == 0 && strcmp(in + 12, "to 1 from 0") == 0);
    OK(fi_close(&second->fid));
    free(seconds);
}

/* Rank 1 tells how often its waits timed out, and is killed. A replay that counts otherwise diverges. */
static void timeouts(void)
{
    enum { ROUNDS = 6 };
    for (int round = 0; round < ROUNDS && rig.rank < 2; round++) {
        long expired = 0, told = -1;
        if (rig.rank == 0) {
            CHECK_EQ(fi_cq_sread(rig.cq, in, 1, NULL, 15), -FI_EAGAIN);
            OK(fi_inject(rig.ep, NULL, 0, 1));
        }
        OK(fi_recv(rig.ep, &told, sizeof told, NULL, (fi_addr_t)(1 - rig.rank), NULL));
        while (fi_cq_sread(rig.cq, in, 1, NULL, 2) == -FI_EAGAIN)
            expired++;
        CHECK(rig.rank == 1 || told >= 0);
        if (rig.rank == 1)
            OK(fi_inject(rig.ep, &expired, sizeof expired, 0));
    }
    if (rig.rank == 1) {
        trap_set(in + LONG_BYTES / 2, marker);
        *(volatile char *)&in[LONG_BYTES / 2] = 1;
    }
}

static void *signal_queue(void *cq)
{
    OK(fi_cq_signal(cq));
    return NULL;
}

static void threads(void)
{
    for (int timeout_ms = -1; timeout_ms < 1000000; timeout_ms += 1000000) {
        pthread_t thread;
        OK(pthread_create(&thread, NULL, signal_queue, rig.cq));
        CHECK_EQ(fi_cq_sread(rig.cq, in, 1, NULL, timeout_ms), -FI_EAGAIN);
        OK(pthread_join(thread, NULL));
    }
}

/* With objects open, and with a receive whose buffer ends with `main`. */
static void leave(void)
{
    char gone[4096];
    OK(fi_recv(rig.ep, gone, sizeof gone, NULL, FI_ADDR_UNSPEC, NULL));
    if (rig.rank == 0)
        exit(0);
    OK(fi_send(rig.ep, out, sizeof gone, NULL, 0, NULL));
    exit(0);
}

static void fail(void)
{
    if (rig.rank == 1)
        exit(7);
    rig_barrier(&rig, all);
}

/* Until its input ends, which is rank 0's to notice. */
static void linger(void)
{
    printf("ready\n");
    if (rig.rank == 0)
        CHECK_EQ(getchar(), EOF);
    rig_barrier(&rig, all);
    ring();
}

static const struct {
    const char *name;
    void (*run)(void);
} scenarios[] = {{"ring", ring},   {"vectors", vectors},   {"inject", inject},   {"errors", errors},
                 {"ports", ports}, {"timeouts", timeouts}, {"threads", threads}, {"leave", leave},
                 {"fail", fail},   {"linger", linger}};

int main(int argc, char **argv)
{
    CHECK(argc >= 2);
    size_t chosen = 0;
    while (strcmp(scenarios[chosen].name, argv[1]) != 0)
        CHECK(++chosen < sizeof scenarios / sizeof *scenarios);
    marker = argv[2];
    rig = rig_open(FI_MSG | FI_COLLECTIVE | FI_SOURCE | FI_DIRECTED_RECV);
    CHECK(rig.ranks >= 3);
    left = (fi_addr_t)((rig.rank + rig.ranks - 1) % rig.ranks);
    right = (fi_addr_t)((rig.rank + 1) % rig.ranks);
    for (size_t i = 0; i < sizeof out; i++)
        out[i] = byte_of((fi_addr_t)rig.rank, i);
    struct fid_mc *group = rig_join_all(&rig);
    all = fi_mc_addr(group);
    scenarios[chosen].run();
    OK(fi_close(&group->fid));
    rig_close(&rig);
    return 0;
}
