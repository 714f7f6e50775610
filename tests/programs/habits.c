/* Barriers and short allreduces that are repeated, and so take their direct path. Needs two ranks or more. */
#include <stdbool.h>

#include "check.h"

enum { MOST_COUNT = 34, ROUNDS = 3 };

#define WORLD MPI_COMM_WORLD

/* Each call has other buffers, every third is in place, and none writes past its end. */
static void sum_and_check(MPI_Comm comm, int count, int round)
{
    int out[ROUNDS][MOST_COUNT], in[ROUNDS][MOST_COUNT + 1];
    const int rank = check_rank(comm), size = check_size(comm);
    const bool in_place = round == ROUNDS - 1;
    for (int i = 0; i < count; i++)
        in[round][i] = out[round][i] = rank * (round + 1) + i;
    in[round][count] = -1;
    CHECK_OK(MPI_Allreduce(in_place ? MPI_IN_PLACE : out[round], in[round], count, MPI_INT, MPI_SUM, comm));
    for (int i = 0; i < count; i++)
        CHECK(in[round][i] == size * (size - 1) / 2 * (round + 1) + size * i);
    CHECK(in[round][count] == -1);
}

static void more_kinds_than_are_kept(void)
{
    for (int turn = 0; turn < 2; turn++)
        for (int count = 0; count <= MOST_COUNT; count++)
            for (int round = 0; round < ROUNDS; round++)
                sum_and_check(WORLD, count, round);
}

static void types_and_operations_are_kept_apart(void)
{
    const int rank = check_rank(WORLD), size = check_size(WORLD), mine = rank - 1;
    for (int round = 0; round < ROUNDS; round++) {
        int result;
        MPI_Allreduce(&mine, &result, 1, MPI_INT, MPI_MAX, WORLD);
        CHECK(result == size - 2);
        MPI_Allreduce(&mine, &result, 1, MPI_INT, MPI_MIN, WORLD);
        CHECK(result == -1);
        MPI_Allreduce(&mine, &result, 1, MPI_UNSIGNED, MPI_MIN, WORLD);
        CHECK(result == 0);
        MPI_Barrier(WORLD);
    }
}

/* The first rank forgets its habits on the shared communicator, and the others keep theirs. */
static void ranks_need_not_have_the_same_habits(void)
{
    for (int round = 0; round < ROUNDS; round++) {
        sum_and_check(WORLD, 2, round);
        for (int count = 1; count < MOST_COUNT && check_rank(WORLD) == 0; count++)
            sum_and_check(MPI_COMM_SELF, count, 0);
    }
}

/* A new communicator often gets the memory of the one before. */
static void a_freed_communicator_leaves_none(void)
{
    for (int parts = 1; parts <= 3; parts++) {
        MPI_Comm part;
        MPI_Comm_split(WORLD, check_rank(WORLD) % parts, 0, &part);
        for (int round = 0; round < ROUNDS; round++) {
            sum_and_check(part, 1, round);
            CHECK_OK(MPI_Barrier(part));
        }
        const MPI_Comm stale = part;
        MPI_Comm_free(&part);
        CHECK_CLASS(MPI_Barrier(stale), MPI_ERR_COMM);
    }
}

static void mistakes_are_still_found(void)
{
    int out[2] = {0}, in[2];
    sum_and_check(WORLD, 1, 0);
    MPI_Barrier(WORLD);
    CHECK_ERROR(MPI_Allreduce(in, in, 1, MPI_INT, MPI_SUM, WORLD), MPI_ERR_BUFFER, "MPI_IN_PLACE");
    CHECK_ERROR(MPI_Allreduce(NULL, in, 1, MPI_INT, MPI_SUM, WORLD), MPI_ERR_BUFFER, "sendbuf");
    CHECK_ERROR(MPI_Allreduce(out, NULL, 1, MPI_INT, MPI_SUM, WORLD), MPI_ERR_BUFFER, "recvbuf");
    CHECK_CLASS(MPI_Allreduce(out, MPI_IN_PLACE, 1, MPI_INT, MPI_SUM, WORLD), MPI_ERR_BUFFER);
    CHECK_CLASS(MPI_Allreduce(out, in, 0, MPI_DATATYPE_NULL, MPI_OP_NULL, WORLD), MPI_ERR_TYPE);
    for (int round = 0; round < ROUNDS; round++) {
        const int code = MPI_Allreduce(out, in, check_rank(WORLD) ? 1 : 2, MPI_INT, MPI_SUM, WORLD);
        CHECK(code != MPI_SUCCESS);
        sum_and_check(WORLD, 1, round);
    }
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    check_return_errors();
    more_kinds_than_are_kept();
    types_and_operations_are_kept_apart();
    ranks_need_not_have_the_same_habits();
    a_freed_communicator_leaves_none();
    mistakes_are_still_found();
    return MPI_Finalize();
}
