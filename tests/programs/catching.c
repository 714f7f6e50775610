/* Short blocking calls between two ranks, with other messages in their way now and then. The victim dies near
 * the end, so that the general path replays what the short one did.
 *
 * usage: catching VICTIM MARKER */
#include "check.h"
#include "trap.h"

enum { ROUNDS = 30000, FATAL_ROUND = ROUNDS - 100, MOST_BYTES = 41, STRAY_TAG = 9 };

#define WORLD MPI_COMM_WORLD

static int rank;

static void bounce(int round)
{
    const int bytes = round % MOST_BYTES, room = round % 13 ? bytes + round % 3 : bytes / 2;
    for (int sender = 0; sender < 2; sender++) {
        char buffer[MOST_BYTES + 3] = {0};
        MPI_Status status;
        int count;
        if (rank == sender) {
            CHECK_OK(
                MPI_Send(memset(buffer, round % 100 + 1, bytes), bytes, MPI_BYTE, !rank, round % 5, WORLD));
            continue;
        }
        const int code =
            MPI_Recv(buffer, room, MPI_BYTE, round % 2 ? sender : MPI_ANY_SOURCE, round % 5, WORLD, &status);
        CHECK_CLASS(code, room < bytes ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
        MPI_Get_count(&status, MPI_BYTE, &count);
        CHECK(count == (room < bytes ? room : bytes) && status.MPI_SOURCE == sender &&
              status.MPI_TAG == round % 5);
        for (int at = 0; at < (int)sizeof buffer; at++)
            CHECK_EQ(buffer[at], at < count ? round % 100 + 1 : 0);
    }
}

static void the_older_receive_matches_first(int round)
{
    int first = -1, second = -1;
    MPI_Request request;
    MPI_Irecv(&first, 1, MPI_INT, MPI_ANY_SOURCE, 7, WORLD, &request);
    MPI_Barrier(WORLD);
    MPI_Send(&round, 1, MPI_INT, !rank, 7, WORLD);
    MPI_Send(&(int){round + 1}, 1, MPI_INT, !rank, 7, WORLD);
    MPI_Recv(&second, 1, MPI_INT, !rank, 7, WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(first == round && second == round + 1);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    check_return_errors();
    CHECK(argc == 3 && check_size(WORLD) == 2);
    rank = check_rank(WORLD);
    trap_marker = argv[2];
    for (int round = 0; round < ROUNDS; round++) {
        int sum, stray;
        if (round % 7 == 0)
            MPI_Send(&round, 1, MPI_INT, !rank, STRAY_TAG, WORLD);
        if (round % 3 == 0)
            MPI_Barrier(WORLD);
        bounce(round);
        MPI_Allreduce(&(int){round + rank}, &sum, 1, MPI_INT, MPI_SUM, WORLD);
        CHECK_EQ(sum, 2 * round + 1);
        if (round % 7 == 0) {
            MPI_Recv(&stray, 1, MPI_INT, !rank, STRAY_TAG, WORLD, MPI_STATUS_IGNORE);
            CHECK_EQ(stray, round);
        }
        if (round % 11 == 0)
            the_older_receive_matches_first(round);
        if (round == FATAL_ROUND && rank == strtol(argv[1], NULL, 10))
            trap_spring(0);
    }
    return MPI_Finalize();
}
