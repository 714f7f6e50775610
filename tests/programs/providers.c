/* What providers are offered, against a model: providers [COMMUNICATORS]
 *
 * For each size from 1 up, the last ranks in reverse order do barriers, broadcasts and reductions in
 * every form. Or all ranks do a barrier on each of so many communicators. Rank 0 prints how many collective
 * calls all ranks have made. */
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "forms.h"

enum { MOST_COUNT = 5003, MOST_BYTES = MOST_COUNT * 8, GUARD = 0x5a, NO_ROOT = -1 };

static MPI_Comm comm;
static int rank, size;
static long calls;
static MPI_Datatype gapped; /* an int, and room for another */
static MPI_Op keep_left;
static _Alignas(8) unsigned char out[MOST_BYTES + 1], in[2 * MOST_BYTES + 1], expected[2 * MOST_BYTES + 1];

/* Small enough that every bracketing gives the same, in every type. */
static int64_t operand(MPI_Op op, int member, int index)
{
    if (op == MPI_PROD)
        return (member + index) % 5 == 0 ? 2 : 1;
    return (member * 5 + index * 3) % 7;
}

static int64_t operate(MPI_Op op, int64_t a, int64_t b)
{
    const struct {
        MPI_Op op;
        int64_t value;
    } results[] = {{MPI_SUM, a + b},   {MPI_PROD, a * b}, {MPI_MAX, a > b ? a : b}, {MPI_MIN, a < b ? a : b},
                   {MPI_LAND, a && b}, {MPI_LOR, a || b}, {MPI_LXOR, !a != !b},     {MPI_BAND, a & b},
                   {MPI_BOR, a | b},   {MPI_BXOR, a ^ b}};
    for (size_t i = 0; i < sizeof results / sizeof *results; i++)
        if (results[i].op == op)
            return results[i].value;
    return a;
}

/* Integers are little-endian. */
static void store(MPI_Datatype type, unsigned char *buffer, int index, int64_t value)
{
    const float single = (float)value;
    const double real = (double)value;
    int bytes;
    MPI_Aint lower, extent;
    CHECK_OK(MPI_Type_size(type, &bytes));
    CHECK_OK(MPI_Type_get_extent(type, &lower, &extent));
    memcpy(buffer + index * extent,
           type == MPI_FLOAT    ? &single
           : type == MPI_DOUBLE ? (const void *)&real
                                : &value,
           (size_t)bytes);
}

static void clear(void)
{
    memset(in, GUARD, sizeof in);
    memset(expected, GUARD, sizeof expected);
}

static void reduce(MPI_Op op, MPI_Datatype type, bool is_signed, int count, int root, bool in_place)
{
    const bool gets_result = root == NO_ROOT || root == rank;
    const int shift = is_signed && (op == MPI_MAX || op == MPI_MIN) ? 3 : 0;
    in_place &= gets_result;
    clear();
    for (int i = 0; i < count; i++) {
        int64_t value = operand(op, 0, i) - shift;
        for (int member = 1; member < size; member++)
            value = operate(op, value, operand(op, member, i) - shift);
        if (gets_result)
            store(type, expected, i, value);
        store(type, in_place ? in : out, i, operand(op, rank, i) - shift);
    }
    const void *send = in_place ? MPI_IN_PLACE : out;
    if (root == NO_ROOT)
        CHECK_OK(IN_FORM(Allreduce, Iallreduce, send, in, count, type, op, comm));
    else
        CHECK_OK(IN_FORM(Reduce, Ireduce, send, in, count, type, op, root, comm));
    CHECK(!memcmp(in, expected, sizeof in));
    calls++;
}

/* Odd ranks have a type with gaps. */
static void bcast(int count, int root)
{
    MPI_Datatype type = rank % 2 ? gapped : MPI_INT;
    clear();
    for (int i = 0; i < count; i++) {
        store(type, expected, i, 1000 * i + root);
        if (rank == root)
            store(type, in, i, 1000 * i + root);
    }
    CHECK_OK(IN_FORM(Bcast, Ibcast, in, count, type, root, comm));
    CHECK(!memcmp(in, expected, sizeof in));
    calls++;
}

/* The last member comes only after each of the others has found the barrier closed. */
static void barrier(void)
{
    MPI_Request request;
    int done = 0;
    for (int member = 0; rank == size - 1 && member < rank; member++)
        CHECK_OK(MPI_Recv(NULL, 0, MPI_INT, member, 0, comm, MPI_STATUS_IGNORE));
    CHECK_OK(MPI_Ibarrier(comm, &request));
    if (rank < size - 1) {
        for (int turn = 0; turn < 3; turn++)
            CHECK_OK(MPI_Test(&request, &done, MPI_STATUS_IGNORE));
        CHECK(!done);
        CHECK_OK(MPI_Send(NULL, 0, MPI_INT, size - 1, 0, comm));
    }
    while (!done)
        CHECK_OK(MPI_Test(&request, &done, MPI_STATUS_IGNORE));
    calls++; // NOLINT(clang-analyzer-optin.mpi.MPI-Checker)
}

static void every_operation_and_type(void)
{
    MPI_Op ops[] = {MPI_SUM, MPI_PROD, MPI_MAX,  MPI_MIN, MPI_LAND,
                    MPI_LOR, MPI_LXOR, MPI_BAND, MPI_BOR, MPI_BXOR};
    MPI_Datatype types[] = {MPI_FLOAT,   MPI_DOUBLE,  MPI_INT8_T,   MPI_INT16_T,  MPI_INT32_T,
                            MPI_INT64_T, MPI_UINT8_T, MPI_UINT16_T, MPI_UINT32_T, MPI_UINT64_T};
    for (int type = 0; type < 10; type++)
        for (int op = 0; op < (type < 2 ? 4 : 10); op++)
            reduce(ops[op], types[type], type < 6, 9, (op + type) % 3 ? NO_ROOT : op % size, false);
}

/* The counts lie on both sides of the providers' limits. */
static void every_count_and_form(void)
{
    const int counts[] = {0, 1, 3 * size, 2048, 2049, MOST_COUNT};
    for (int i = 0; i < (int)(sizeof counts / sizeof *counts); i++) {
        current_form = i % 2 ? BLOCKING : IMMEDIATE;
        reduce(MPI_SUM, MPI_DOUBLE, true, counts[i], NO_ROOT, (i + size) % 2);
        reduce(MPI_MAX, MPI_INT64_T, true, counts[i], i % size, (i + size + 1) % 2);
        bcast(counts[i], (i + 1) % size);
    }
    bcast(4096 / size * size, size - 1);
    reduce(keep_left, gapped, true, 3, NO_ROOT, false);
    current_form = PERSISTENT;
    reduce(MPI_SUM, MPI_INT, true, 3, NO_ROOT, true);
    current_form = BLOCKING;
    barrier();
}

/* Ranks use new communicators for the first time in different orders, with several collectives in flight. */
static void overlapping_first_uses(void)
{
    enum { COMMS = 3, EACH = 4 };
    MPI_Comm comms[COMMS];
    MPI_Request requests[COMMS * EACH];
    int sums[COMMS * EACH];
    for (int i = 0; i < COMMS; i++)
        CHECK_OK(MPI_Comm_dup(comm, &comms[i]));
    for (int turn = 0; turn < COMMS * EACH; turn++) {
        const int chosen = (turn + rank) % COMMS, i = chosen * EACH + turn / COMMS;
        sums[i] = i;
        CHECK_OK(MPI_Iallreduce(MPI_IN_PLACE, &sums[i], 1, MPI_INT, MPI_SUM, comms[chosen], &requests[i]));
    }
    for (int i = 0; i < COMMS; i++)
        CHECK_OK(MPI_Comm_free(&comms[i]));
    for (int i = 0; i < COMMS * EACH; i++) {
        CHECK_OK(MPI_Wait(&requests[i], MPI_STATUS_IGNORE));
        CHECK_EQ(sums[i], i * size);
        calls++;
    }
}

// NOLINTNEXTLINE(readability-non-const-parameter): the type is MPI's
static void copy_left(void *left, void *right, int *count, MPI_Datatype *type)
{
    (void)type;
    for (int i = 0; i < 2 * *count; i += 2)
        ((int *)right)[i] = ((const int *)left)[i];
}

static void one_after_another(int me, long count)
{
    for (; calls < count; calls++) {
        CHECK_OK(MPI_Comm_dup(MPI_COMM_WORLD, &comm));
        CHECK_OK(MPI_Barrier(comm));
        CHECK_OK(MPI_Comm_free(&comm));
        if (me == 0 && calls == 0)
            fputs("looping\n", stderr);
    }
}

int main(int argc, char **argv)
{
    int me, ranks;
    CHECK_OK(MPI_Init(&argc, &argv));
    CHECK_OK(MPI_Comm_rank(MPI_COMM_WORLD, &me));
    CHECK_OK(MPI_Comm_size(MPI_COMM_WORLD, &ranks));
    CHECK_OK(MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &gapped));
    CHECK_OK(MPI_Type_commit(&gapped));
    CHECK_OK(MPI_Op_create(copy_left, false, &keep_left));
    for (size = 1; argc == 1 && size <= ranks; size++) {
        CHECK_OK(MPI_Comm_split(MPI_COMM_WORLD, me >= ranks - size ? 0 : MPI_UNDEFINED, -me, &comm));
        if (comm == MPI_COMM_NULL)
            continue;
        CHECK_OK(MPI_Comm_rank(comm, &rank));
        every_count_and_form();
        if (size == 3 || size == ranks) {
            every_operation_and_type();
            overlapping_first_uses();
        }
        CHECK_OK(MPI_Comm_free(&comm));
    }
    if (argc > 1)
        one_after_another(me, strtol(argv[1], NULL, 10));
    long total;
    calls++;
    CHECK_OK(MPI_Reduce(&calls, &total, 1, MPI_LONG, MPI_SUM, 0, MPI_COMM_WORLD));
    if (me == 0)
        printf("%ld\n", total);
    CHECK_OK(MPI_Op_free(&keep_left));
    CHECK_OK(MPI_Type_free(&gapped));
    return MPI_Finalize();
}
