/* Every collective in every form: on intra- and intercommunicators, in place, with a type that has gaps,
 * and with garbage for whatever is ignored. */
#include <stdbool.h>
#include <stddef.h>

#include "forms.h"

enum { MOST_RANKS = 40, COUNT = 3, ROOM = 2 * COUNT * MOST_RANKS * MOST_RANKS, GAP = -7 };

#define GARBAGE_ARRAY ((void *)8)
#define GARBAGE_BUFFER GARBAGE_ARRAY, -5, MPI_DATATYPE_NULL

static MPI_Comm comm;
static int rank, size, partners, inter;
static bool in_place;
static MPI_Datatype gapped; /* an int, and room for another */
static MPI_Op append;

/* `out` holds ints and `in` gapped ones. Block i of an irregular buffer is the i-th from the end. */
static int out[ROOM], in[ROOM];

static int value(int from, int to, int index)
{
    return 10000 * from + 100 * to + index;
}

static int irregular_count(int a, int b)
{
    return (a + b) % (COUNT + 1);
}

static void clear(void)
{
    for (int i = 0; i < ROOM; i++)
        in[i] = out[i] = GAP;
}

static void fill(int *buffer, int step, int first, int count, int to)
{
    for (int i = 0; i < count; i++)
        buffer[(ptrdiff_t)step * (first + i)] = value(rank, to, i);
}

static void expect(int first, int count, int from, int to)
{
    for (ptrdiff_t i = 0; i < COUNT; i++) {
        CHECK_EQ(in[2 * (first + i)], i < count ? value(from, to, (int)i) : GAP);
        CHECK_EQ(in[2 * (first + i) + 1], GAP);
    }
}

/* Of an irregular call, or else of a regular one. */
struct blocks {
    int counts[MOST_RANKS], places[MOST_RANKS];
};

static struct blocks blocks_with(int other, bool irregular)
{
    struct blocks blocks;
    for (int i = 0; i < partners; i++) {
        blocks.counts[i] = irregular ? irregular_count(i, other) : COUNT;
        blocks.places[i] = COUNT * (irregular ? partners - 1 - i : i);
    }
    clear();
    return blocks;
}

/* `root` is the argument, and `index` the root's rank in its own group. */
struct rooted {
    int root, index;
    bool is_root, is_served;
};

static void bcast(struct rooted r)
{
    clear();
    fill(out, 1, 0, COUNT, 0);
    if (r.is_root) {
        CHECK_OK(IN_FORM(Bcast, Ibcast, out, COUNT, MPI_INT, r.root, comm));
    } else if (r.is_served) {
        CHECK_OK(IN_FORM(Bcast, Ibcast, in, COUNT, gapped, r.root, comm));
        expect(0, COUNT, r.index, 0);
    } else {
        CHECK_OK(IN_FORM(Bcast, Ibcast, GARBAGE_ARRAY, -5, MPI_DATATYPE_NULL, r.root, comm));
    }
}

struct buffer {
    void *address;
    int count;
    MPI_Datatype type;
    const int *counts, *places;
};

#define EVEN(buffer) (buffer).address, (buffer).count, (buffer).type
#define VARIED(buffer) (buffer).address, (buffer).counts, (buffer).places, (buffer).type

static const struct buffer garbage = {GARBAGE_BUFFER, GARBAGE_ARRAY, GARBAGE_ARRAY};

static struct buffer own_block(struct rooted r, int *address, int count, MPI_Datatype type)
{
    struct buffer buffer = r.is_served ? (struct buffer){address, count, type, NULL, NULL} : garbage;
    if (r.is_root && in_place) {
        buffer = garbage;
        buffer.address = MPI_IN_PLACE;
    }
    return buffer;
}

static void gather(struct rooted r, bool irregular, bool all)
{
    struct blocks blocks = blocks_with(r.index, irregular);
    int count = irregular ? irregular_count(rank, r.index) : COUNT;
    struct buffer send = own_block(r, out, count, MPI_INT);
    struct buffer recv =
        r.is_root ? (struct buffer){in, COUNT, gapped, blocks.counts, blocks.places} : garbage;
    fill(out, 1, 0, count, 0);
    if (r.is_root && in_place)
        fill(in, 2, blocks.places[rank], count, 0);
    if (all && irregular)
        CHECK_OK(IN_FORM(Allgatherv, Iallgatherv, EVEN(send), VARIED(recv), comm));
    else if (all)
        CHECK_OK(IN_FORM(Allgather, Iallgather, EVEN(send), EVEN(recv), comm));
    else if (irregular)
        CHECK_OK(IN_FORM(Gatherv, Igatherv, EVEN(send), VARIED(recv), r.root, comm));
    else
        CHECK_OK(IN_FORM(Gather, Igather, EVEN(send), EVEN(recv), r.root, comm));
    for (int i = 0; r.is_root && i < partners; i++)
        expect(blocks.places[i], blocks.counts[i], i, 0);
}

static void scatter(struct rooted r, bool irregular)
{
    struct blocks blocks = blocks_with(r.index, irregular);
    int count = irregular ? irregular_count(rank, r.index) : COUNT;
    struct buffer send =
        r.is_root ? (struct buffer){out, COUNT, MPI_INT, blocks.counts, blocks.places} : garbage;
    struct buffer recv = own_block(r, in, count, gapped);
    for (int i = 0; i < partners; i++)
        fill(out, 1, blocks.places[i], blocks.counts[i], i);
    if (irregular)
        CHECK_OK(IN_FORM(Scatterv, Iscatterv, VARIED(send), EVEN(recv), r.root, comm));
    else
        CHECK_OK(IN_FORM(Scatter, Iscatter, EVEN(send), EVEN(recv), r.root, comm));
    expect(0, recv.address == in ? count : 0, r.index, rank);
}

static void alltoall(char variant)
{
    struct blocks blocks = blocks_with(rank, variant != ' ');
    struct buffer send = own_block((struct rooted){.is_root = true, .is_served = true}, out, COUNT, MPI_INT);
    struct buffer recv = {in, COUNT, gapped, blocks.counts, blocks.places};
    int send_offsets[MOST_RANKS];
    int recv_offsets[MOST_RANKS];
    MPI_Datatype send_types[MOST_RANKS];
    MPI_Datatype recv_types[MOST_RANKS];
    for (int i = 0; i < partners; i++) {
        fill(in_place ? in : out, 1 + in_place, blocks.places[i], blocks.counts[i], i);
        send_offsets[i] = blocks.places[i] * (int)sizeof(int);
        recv_offsets[i] = 2 * send_offsets[i];
        send_types[i] = blocks.counts[i] ? MPI_INT : MPI_DATATYPE_NULL;
        recv_types[i] = gapped;
    }
    if (!in_place) {
        send.counts = blocks.counts;
        send.places = variant == 'w' ? send_offsets : blocks.places;
    }
    if (variant == 'w')
        CHECK_OK(IN_FORM(Alltoallw, Ialltoallw, send.address, send.counts, send.places,
                         in_place ? GARBAGE_ARRAY : send_types, in, blocks.counts, recv_offsets, recv_types,
                         comm));
    else if (variant == 'v')
        CHECK_OK(IN_FORM(Alltoallv, Ialltoallv, VARIED(send), VARIED(recv), comm));
    else
        CHECK_OK(IN_FORM(Alltoall, Ialltoall, EVEN(send), EVEN(recv), comm));
    for (int i = 0; i < partners; i++)
        expect(blocks.places[i], blocks.counts[i], i, rank);
}

/* A value is a range of ranks and an index. Only a range and the one after it may be appended. */
static int range(int first, int last, int index)
{
    return index << 16 | first << 8 | last;
}

// NOLINTNEXTLINE(readability-non-const-parameter): the type is MPI's
static void append_ranges(void *left, void *right, int *count, MPI_Datatype *type)
{
    const int *a = left;
    int *b = right;
    (void)type;
    for (int i = 0; i < 2 * *count; i += 2) {
        CHECK(a[i] >> 16 == b[i] >> 16 && (a[i] & 255) + 1 == (b[i] >> 8 & 255));
        b[i] = (a[i] & ~255) | (b[i] & 255);
    }
}

/* Returns the send buffer. */
static void *give_operand(int count, bool may_be_in_place)
{
    int *operand = in_place && may_be_in_place ? in : out;
    clear();
    for (int i = 0; i < count; i++)
        operand[2 * (ptrdiff_t)i] = range(rank, rank, i);
    return operand == in ? MPI_IN_PLACE : out;
}

static void expect_reduced(int ranks, int first, int count)
{
    for (ptrdiff_t i = 0; i < count; i++) {
        CHECK_EQ(in[2 * i], range(0, ranks - 1, first + (int)i));
        CHECK_EQ(in[2 * i + 1], GAP);
    }
}

static void reduce(struct rooted r)
{
    void *operand = r.is_served ? give_operand(COUNT, r.is_root) : GARBAGE_ARRAY;
    CHECK_OK(IN_FORM(Reduce, Ireduce, operand, r.is_root ? in : GARBAGE_ARRAY, COUNT, gapped, append, r.root,
                     comm));
    expect_reduced(partners, 0, r.is_root ? COUNT : 0);
}

static void reduce_for_all(void)
{
    CHECK_OK(IN_FORM(Allreduce, Iallreduce, give_operand(COUNT, true), in, COUNT, gapped, append, comm));
    expect_reduced(partners, 0, COUNT);

    CHECK_OK(IN_FORM(Reduce_scatter_block, Ireduce_scatter_block, give_operand(size * partners, true), in,
                     partners, gapped, append, comm));
    expect_reduced(partners, rank * partners, partners);

    /* The last rank gets what the first does not. */
    int counts[MOST_RANKS] = {0};
    for (int i = 1; i < size; i++)
        counts[i] = partners;
    counts[size - 1] += partners;
    CHECK_OK(IN_FORM(Reduce_scatter, Ireduce_scatter, give_operand(size * partners, true), in, counts, gapped,
                     append, comm));
    expect_reduced(partners, rank ? (rank - 1) * partners : 0, counts[rank]);
}

static void scan(void)
{
    CHECK_OK(IN_FORM(Scan, Iscan, give_operand(COUNT, true), in, COUNT, gapped, append, comm));
    expect_reduced(rank + 1, 0, COUNT);
    CHECK_OK(IN_FORM(Exscan, Iexscan, give_operand(COUNT, true), rank || in_place ? in : NULL, COUNT, gapped,
                     append, comm));
    expect_reduced(rank, 0, rank ? COUNT : 0);
}

static void run_rooted(struct rooted r)
{
    bcast(r);
    for (int irregular = 0; irregular < 2; irregular++) {
        gather(r, irregular, false);
        scatter(r, irregular);
    }
    reduce(r);
}

/* In an intercommunicator, `first_side` says which side this rank is on. */
static void run_all(MPI_Comm on, bool first_side)
{
    comm = on;
    rank = check_rank(comm);
    size = partners = check_size(comm);
    MPI_Comm_test_inter(comm, &inter);
    if (inter)
        MPI_Comm_remote_size(comm, &partners);
    for (int turn = 0; turn < FORMS * (inter ? 1 : 2); turn++) {
        current_form = turn % FORMS;
        in_place = turn >= FORMS;
        CHECK_OK(IN_FORM(Barrier, Ibarrier, comm));
        bool root_side = inter && first_side == turn % 2;
        int index = turn % (root_side ? size : partners);
        if (root_side)
            run_rooted(
                (struct rooted){rank == index ? MPI_ROOT : MPI_PROC_NULL, index, rank == index, false});
        else
            run_rooted((struct rooted){index, index, !inter && rank == index, true});
        for (int irregular = 0; irregular < 2; irregular++)
            gather((struct rooted){.is_root = true, .is_served = true}, irregular, true);
        for (const char *variant = " vw"; *variant; variant++)
            alltoall(*variant);
        reduce_for_all();
        if (!inter)
            scan();
    }
}

/* A persistent request goes on using the communicator, type and operation that the program has freed. */
static void outlive_the_arguments(void)
{
    MPI_Request request;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    rank = check_rank(comm);
    in_place = false;
    MPI_Allreduce_init(out, in, COUNT, gapped, append, comm, MPI_INFO_NULL, &request);
    MPI_Comm_free(&comm);
    MPI_Type_free(&gapped);
    MPI_Op_free(&append);
    for (int round = 0; round < 3; round++) {
        give_operand(COUNT, false);
        MPI_Start(&request);
        for (int done = 0; !done;)
            MPI_Request_get_status(request, &done, MPI_STATUS_IGNORE);
        if (round < 2) /* a request that is done may be freed without a wait */
            CHECK_OK(MPI_Wait(&request, MPI_STATUS_IGNORE)); // NOLINT(clang-analyzer-optin.mpi.MPI-Checker)
        expect_reduced(check_size(MPI_COMM_WORLD), 0, COUNT);
    }
    MPI_Request_free(&request);
}

/* A sum's bits are the same on every rank, at every root, and in a message of any length. */
static void repeat_to_the_bit(void)
{
    enum { LONG = 50000 };
    static double terms[LONG];
    static double sums[LONG];
    uint64_t seed = (uint64_t)rank;
    for (int i = 0; i < LONG; i++)
        terms[i] = (check_random(&seed, 2000) - 1000) / (1.0 + check_random(&seed, 100000));
    MPI_Allreduce(terms, sums, LONG, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    for (int count = 1; count < LONG; count *= 6) {
        static double again[LONG];
        MPI_Allreduce(terms, again, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
        CHECK(memcmp(sums, again, (size_t)count * sizeof *sums) == 0);
        int root = count % 7 % check_size(MPI_COMM_WORLD);
        MPI_Reduce(terms, again, count, MPI_DOUBLE, MPI_SUM, root, MPI_COMM_WORLD);
        MPI_Bcast(again, count, MPI_DOUBLE, root, MPI_COMM_WORLD);
        CHECK(memcmp(sums, again, (size_t)count * sizeof *sums) == 0);
    }
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    int me = check_rank(MPI_COMM_WORLD);
    int ranks = check_size(MPI_COMM_WORLD);
    CHECK(ranks <= MOST_RANKS);
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &gapped);
    MPI_Type_commit(&gapped);
    MPI_Op_create(append_ranges, false, &append);
    run_all(MPI_COMM_WORLD, false);

    MPI_Comm side;
    MPI_Comm_split(MPI_COMM_WORLD, me % 3 == 0, me ? ranks - me : 0, &side);
    run_all(side, false);
    if (ranks > 1) {
        MPI_Comm both;
        int last_other = (ranks - 1) % 3 ? ranks - 1 : ranks - 2;
        MPI_Intercomm_create(side, 0, MPI_COMM_WORLD, me % 3 ? 0 : last_other, 0, &both);
        run_all(both, me % 3 == 0);
        MPI_Comm_free(&both);
    }
    MPI_Comm_free(&side);
    outlive_the_arguments();
    repeat_to_the_bit();
    return MPI_Finalize();
}
