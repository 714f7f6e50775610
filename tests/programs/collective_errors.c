/* Bad arguments to collectives, in every form. Needs at least two ranks. */
#include <limits.h>

#include "forms.h"

enum { MOST_RANKS = 8 };

#define WORLD MPI_COMM_WORLD

static int rank, size;
static int out[4 * MOST_RANKS], in[4 * MOST_RANKS];
static const int ones[MOST_RANKS] = {1, 1, 1, 1, 1, 1, 1, 1};
static const int places[MOST_RANKS] = {0, 2, 4, 6, 8, 10, 12, 14};

static void bad_handles_and_roots(void)
{
    MPI_Datatype loose;
    MPI_Type_contiguous(2, MPI_INT, &loose);
    CHECK_ERROR(IN_FORM(Barrier, Ibarrier, MPI_COMM_NULL), MPI_ERR_COMM, "arrier");
    CHECK_CLASS(IN_FORM(Bcast, Ibcast, in, 1, MPI_INT, 0, MPI_COMM_NULL), MPI_ERR_COMM);
    CHECK_CLASS(IN_FORM(Scan, Iscan, out, in, 1, MPI_INT, MPI_SUM, MPI_COMM_NULL), MPI_ERR_COMM);
    CHECK_CLASS(IN_FORM(Gather, Igather, out, 1, MPI_INT, in, 1, MPI_INT, 0, MPI_COMM_NULL), MPI_ERR_COMM);
    CHECK_ERROR(IN_FORM(Bcast, Ibcast, in, 1, MPI_INT, size, WORLD), MPI_ERR_ROOT, "root");
    CHECK_CLASS(IN_FORM(Reduce, Ireduce, out, in, 1, MPI_INT, MPI_SUM, MPI_ROOT, WORLD), MPI_ERR_ROOT);
    CHECK_CLASS(IN_FORM(Scatter, Iscatter, out, 1, MPI_INT, in, 1, MPI_INT, MPI_PROC_NULL, WORLD),
                MPI_ERR_ROOT);
    CHECK_ERROR(IN_FORM(Allgather, Iallgather, out, 1, loose, in, 2, MPI_INT, WORLD), MPI_ERR_TYPE,
                "sendtype");
    CHECK_ERROR(IN_FORM(Allgatherv, Iallgatherv, out, 1, MPI_INT, in, ones, places, MPI_DATATYPE_NULL, WORLD),
                MPI_ERR_TYPE, "recvtype");
    CHECK_CLASS(IN_FORM(Allreduce, Iallreduce, out, in, 1, MPI_INT, MPI_OP_NULL, WORLD), MPI_ERR_OP);
    CHECK_CLASS(IN_FORM(Allreduce, Iallreduce, out, in, 1, MPI_FLOAT, MPI_BAND, WORLD), MPI_ERR_OP);
    CHECK_CLASS(IN_FORM(Exscan, Iexscan, out, in, 1, MPI_INT, MPI_REPLACE, WORLD), MPI_ERR_OP);
    CHECK_CLASS(IN_FORM(Neighbor_alltoall, Ineighbor_alltoall, out, 1, MPI_INT, in, 1, MPI_INT, WORLD),
                MPI_ERR_TOPOLOGY);
    MPI_Type_free(&loose);
}

static void bad_counts(void)
{
    const int negative[MOST_RANKS] = {1, -1};
    CHECK_ERROR(IN_FORM(Allreduce, Iallreduce, out, in, -1, MPI_INT, MPI_SUM, WORLD), MPI_ERR_COUNT, "count");
    CHECK_CLASS(IN_FORM(Reduce, Ireduce, out, in, -1, MPI_INT, MPI_SUM, 0, WORLD), MPI_ERR_COUNT);
    CHECK_ERROR(IN_FORM(Alltoall, Ialltoall, out, 1, MPI_INT, in, -1, MPI_INT, WORLD), MPI_ERR_COUNT,
                "recvcount");
    CHECK_ERROR(
        IN_FORM(Alltoallv, Ialltoallv, out, negative, places, MPI_INT, in, ones, places, MPI_INT, WORLD),
        MPI_ERR_COUNT, "sendcounts[1]");
    CHECK_ERROR(IN_FORM(Reduce_scatter, Ireduce_scatter, out, in, negative, MPI_INT, MPI_SUM, WORLD),
                MPI_ERR_COUNT, "recvcounts[1]");
    CHECK_CLASS(MPI_Reduce_scatter_block_c(out, in, LLONG_MAX, MPI_INT, MPI_SUM, WORLD), MPI_ERR_COUNT);
    CHECK_CLASS(MPI_Allgather_c(out, 1, MPI_INT, in, LLONG_MAX / 5, MPI_INT, WORLD), MPI_ERR_COUNT);
}

static void bad_pointers(void)
{
    CHECK_ERROR(IN_FORM(Bcast, Ibcast, NULL, 1, MPI_INT, 0, WORLD), MPI_ERR_BUFFER, "buffer");
    CHECK_ERROR(IN_FORM(Allreduce, Iallreduce, out, MPI_IN_PLACE, 1, MPI_INT, MPI_SUM, WORLD), MPI_ERR_BUFFER,
                "recvbuf");
    CHECK_ERROR(IN_FORM(Allreduce, Iallreduce, in, in, 1, MPI_INT, MPI_SUM, WORLD), MPI_ERR_BUFFER,
                "MPI_IN_PLACE");
    CHECK_CLASS(IN_FORM(Exscan, Iexscan, in, in, 1, MPI_INT, MPI_SUM, WORLD), MPI_ERR_BUFFER);
    CHECK_CLASS(IN_FORM(Allgather, Iallgather, in + rank, 1, MPI_INT, in, 1, MPI_INT, WORLD), MPI_ERR_BUFFER);
    CHECK_CLASS(IN_FORM(Alltoall, Ialltoall, in, 1, MPI_INT, in, 1, MPI_INT, WORLD), MPI_ERR_BUFFER);
    CHECK_CLASS(IN_FORM(Gather, Igather, MPI_IN_PLACE, 1, MPI_INT, in, 1, MPI_INT, !rank, WORLD),
                MPI_ERR_BUFFER);
    CHECK_CLASS(IN_FORM(Allgatherv, Iallgatherv, out, 1, MPI_INT, NULL, ones, places, MPI_INT, WORLD),
                MPI_ERR_BUFFER);
    CHECK_ERROR(IN_FORM(Allgatherv, Iallgatherv, out, 1, MPI_INT, in, NULL, places, MPI_INT, WORLD),
                MPI_ERR_ARG, "recvcounts");
    CHECK_ERROR(IN_FORM(Alltoallw, Ialltoallw, out, ones, places, NULL, in, ones, places, NULL, WORLD),
                MPI_ERR_ARG, "types");
    CHECK_ERROR(MPI_Ibarrier(WORLD, NULL), MPI_ERR_ARG, "request");
}

#define NOTHING NULL, 0, MPI_DATATYPE_NULL

static void empty_buffers_need_no_type(void)
{
    CHECK_OK(IN_FORM(Bcast, Ibcast, NOTHING, 0, WORLD));
    CHECK_OK(IN_FORM(Gather, Igather, NOTHING, NOTHING, 0, WORLD));
    CHECK_OK(IN_FORM(Scatter, Iscatter, NOTHING, NOTHING, 0, WORLD));
    CHECK_OK(IN_FORM(Allgather, Iallgather, NOTHING, NOTHING, WORLD));
    CHECK_OK(IN_FORM(Alltoall, Ialltoall, NOTHING, NOTHING, WORLD));

    MPI_Comm ring;
    MPI_Cart_create(WORLD, 1, &size, ones, 0, &ring);
    CHECK_OK(IN_FORM(Neighbor_alltoall, Ineighbor_alltoall, NOTHING, NOTHING, ring));
    MPI_Comm_free(&ring);
}

static void copies_of_a_type_without_data(void)
{
#ifdef MPI_LB
    MPI_Datatype marker;
    MPI_Type_dup(MPI_LB, &marker);
    CHECK_ERROR(IN_FORM(Allreduce, Iallreduce, out, in, 1, marker, MPI_SUM, WORLD), MPI_ERR_OP, "MPI_LB");
    MPI_Type_free(&marker);
#endif
}

static void sizes_that_differ(void)
{
    CHECK_CLASS(IN_FORM(Bcast, Ibcast, in, rank == 1 ? 1 : 2, MPI_INT, 0, WORLD),
                rank == 1 ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
    CHECK_CLASS(IN_FORM(Bcast, Ibcast, in, rank ? 2 : 0, MPI_INT, 0, WORLD),
                rank ? MPI_ERR_OTHER : MPI_SUCCESS);
    CHECK(IN_FORM(Allreduce, Iallreduce, out, in, rank ? 2 : 3, MPI_INT, MPI_SUM, WORLD) != MPI_SUCCESS);

    in[3] = -1;
    CHECK_ERROR(
        IN_FORM(Gatherv, Igatherv, out, rank == 1 ? 2 : 1, MPI_INT, in, ones, places, MPI_INT, 0, WORLD),
        rank ? MPI_SUCCESS : MPI_ERR_TRUNCATE, "rank 1 sent 8 bytes");
    CHECK_EQ(in[3], -1);
    CHECK_OK(IN_FORM(Scatterv, Iscatterv, out, ones, places, MPI_INT, in, 2, MPI_INT, 0, WORLD));

    int total = 0;
    CHECK_OK(IN_FORM(Allreduce, Iallreduce, ones, &total, 1, MPI_INT, MPI_SUM, WORLD));
    CHECK_EQ(total, size);
}

static void on_an_intercommunicator(void)
{
    MPI_Comm side;
    MPI_Comm both;
    MPI_Comm_split(WORLD, rank == 0, 0, &side);
    MPI_Intercomm_create(side, 0, WORLD, rank == 0, 0, &both);
    MPI_Comm_set_errhandler(both, MPI_ERRORS_RETURN);
    CHECK_CLASS(IN_FORM(Scan, Iscan, out, in, 1, MPI_INT, MPI_SUM, both), MPI_ERR_COMM);
    CHECK_CLASS(IN_FORM(Allreduce, Iallreduce, MPI_IN_PLACE, in, 1, MPI_INT, MPI_SUM, both), MPI_ERR_BUFFER);
    CHECK_ERROR(IN_FORM(Bcast, Ibcast, in, 1, MPI_INT, rank ? 1 : size - 1, both), MPI_ERR_ROOT, "remote");
    MPI_Comm_free(&both);
    MPI_Comm_free(&side);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    check_return_errors();
    rank = check_rank(WORLD);
    size = check_size(WORLD);
    CHECK(size >= 2 && size <= MOST_RANKS);
    for (current_form = BLOCKING; current_form < FORMS; current_form++) {
        bad_handles_and_roots();
        bad_counts();
        bad_pointers();
        empty_buffers_need_no_type();
        copies_of_a_type_without_data();
        sizes_that_differ();
        on_an_intercommunicator();
    }
    return MPI_Finalize();
}
