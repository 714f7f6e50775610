/* Topologies, their errors, and the collectives between neighbours. Needs seven ranks. */
#include <limits.h>

#include "forms.h"

enum { RANKS = 7, MOST_NEIGHBOURS = 8, NOTHING = -1 };

static int rank;

/* The least spread of three factors, by trying all. */
static int least_spread(int number)
{
    int least = INT_MAX;
    for (int low = 1; low <= number; low++)
        for (int middle = low; low * middle * middle <= number; middle++)
            if (number % (low * middle) == 0 && number / (low * middle) - low < least)
                least = number / (low * middle) - low;
    return least;
}

static void dims_are_balanced(void)
{
    for (int number = 1 + rank; number < 1000; number += RANKS) {
        int dims[4] = {0, 5, 0, 0};
        CHECK_OK(MPI_Dims_create(5 * number, 4, dims));
        CHECK(dims[1] == 5 && dims[0] >= dims[2] && dims[2] >= dims[3]);
        CHECK_EQ(dims[0] * dims[2] * dims[3], number);
        CHECK_EQ(dims[0] - dims[3], least_spread(number));
    }
    int tied[3] = {0}; /* 20, 18 and 14 are as close */
    CHECK_OK(MPI_Dims_create(5040, 3, tied));
    CHECK(tied[0] == 21 && tied[1] == 16 && tied[2] == 15);
    int many[40] = {0};
    CHECK_OK(MPI_Dims_create(1 << 30, 40, many));
    CHECK(many[0] == 2 && many[29] == 2 && many[30] == 1);
    int richest[6] = {0};
    CHECK_OK(MPI_Dims_create(2095133040, 6, richest));
    CHECK_EQ(richest[0] * richest[1] * richest[2] * richest[3] * richest[4] * richest[5], 2095133040);
    CHECK_CLASS(MPI_Dims_create(7, 2, (int[]){2, 0}), MPI_ERR_DIMS);
    CHECK_CLASS(MPI_Dims_create(8, 2, (int[]){2, 2}), MPI_ERR_DIMS);
    CHECK_ERROR(MPI_Dims_create(8, 2, (int[]){0, -1}), MPI_ERR_DIMS, "dims[1]");
}

/* Block i should come from sources[i], who sent it as its block sent_as[i]. */
static void exchange(MPI_Comm comm, int count, const int *sources, const int *sent_as)
{
    int out[MOST_NEIGHBOURS];
    int ones[MOST_NEIGHBOURS];
    int places[MOST_NEIGHBOURS];
    MPI_Aint offsets[MOST_NEIGHBOURS];
    MPI_Datatype types[MOST_NEIGHBOURS];
    for (int i = 0; i < MOST_NEIGHBOURS; i++) {
        out[i] = 100 * rank + i;
        ones[i] = 1;
        places[i] = i;
        offsets[i] = i * (MPI_Aint)sizeof(int);
        types[i] = MPI_INT;
    }
    for (current_form = BLOCKING; current_form < FORMS; current_form++) {
        int in[5][MOST_NEIGHBOURS];
        memset(in, NOTHING, sizeof in);
        CHECK_OK(IN_FORM(Neighbor_allgather, Ineighbor_allgather, out, 1, MPI_INT, in[0], 1, MPI_INT, comm));
        CHECK_OK(IN_FORM(Neighbor_allgatherv, Ineighbor_allgatherv, out, 1, MPI_INT, in[1], ones, places,
                         MPI_INT, comm));
        CHECK_OK(IN_FORM(Neighbor_alltoall, Ineighbor_alltoall, out, 1, MPI_INT, in[2], 1, MPI_INT, comm));
        CHECK_OK(IN_FORM(Neighbor_alltoallv, Ineighbor_alltoallv, out, ones, places, MPI_INT, in[3], ones,
                         places, MPI_INT, comm));
        CHECK_OK(IN_FORM(Neighbor_alltoallw, Ineighbor_alltoallw, out, ones, offsets, types, in[4], ones,
                         offsets, types, comm));
        for (int call = 0; call < 5; call++)
            for (int i = 0; i < MOST_NEIGHBOURS; i++)
                CHECK_EQ(in[call][i], i >= count || sources[i] == MPI_PROC_NULL
                                          ? NOTHING
                                          : 100 * sources[i] + (call < 2 ? 0 : sent_as[i]));
    }
}

static void check_kind(MPI_Comm comm, int expected)
{
    int kind;
    MPI_Topo_test(comm, &kind);
    CHECK_EQ(kind, expected);
}

static void sub_grids(MPI_Comm grid)
{
    MPI_Comm sub;
    int size;
    int periodic;
    int coordinate;
    MPI_Cart_sub(grid, (int[]){1, 0, 0}, &sub);
    MPI_Cart_get(sub, 1, &size, &periodic, &coordinate);
    CHECK(size == 3 && !periodic && coordinate == rank / 2 && check_rank(sub) == rank / 2);
    MPI_Comm_free(&sub);
    MPI_Cart_sub(grid, (int[]){0, 0, 0}, &sub);
    MPI_Cartdim_get(sub, &size);
    CHECK(size == 0 && check_size(sub) == 1);
    MPI_Comm_free(&sub);
}

/* The periodic dimensions are so short that a rank's two neighbours in them are the same. */
static void grids(void)
{
    const int dims[] = {3, 2, 1};
    const int periods[] = {0, 1, 1};
    MPI_Comm made = MPI_COMM_SELF;
    MPI_Comm grid;
    int found;
    CHECK_ERROR(MPI_Cart_create(MPI_COMM_WORLD, 2, (int[]){4, 2}, periods, 0, &made), MPI_ERR_ARG, "dims");
    CHECK_CLASS(MPI_Cart_create(MPI_COMM_WORLD, 2, (int[]){4, 0}, periods, 0, &made), MPI_ERR_DIMS);
    CHECK(made == MPI_COMM_NULL);
    CHECK_CLASS(MPI_Cartdim_get(MPI_COMM_WORLD, &found), MPI_ERR_TOPOLOGY);
    MPI_Cart_map(MPI_COMM_WORLD, 3, dims, periods, &found);
    CHECK_EQ(found, rank < 6 ? rank : MPI_UNDEFINED);
    MPI_Cart_create(MPI_COMM_WORLD, 3, dims, periods, 1, &made);
    CHECK_EQ(made == MPI_COMM_NULL, rank == 6);
    if (rank == 6)
        return;
    MPI_Comm_dup(made, &grid);
    MPI_Comm_free(&made);
    check_kind(grid, MPI_CART);

    int coords[3];
    MPI_Cart_coords(grid, 5, 3, coords);
    CHECK(coords[0] == 2 && coords[1] == 1 && coords[2] == 0);
    MPI_Cart_rank(grid, (int[]){1, -3, 9}, &found);
    CHECK_EQ(found, 3);
    CHECK_ERROR(MPI_Cart_rank(grid, (int[]){3, 0, 0}, &found), MPI_ERR_ARG, "coords[0]");
    CHECK_CLASS(MPI_Cart_coords(grid, 6, 3, coords), MPI_ERR_RANK);
    CHECK_CLASS(MPI_Cart_coords(grid, 0, 2, coords), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Cart_shift(grid, 3, 1, &found, &found), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Graph_neighbors_count(grid, 0, &found), MPI_ERR_TOPOLOGY);

    const int sources[] = {rank < 2 ? MPI_PROC_NULL : rank - 2,
                           rank > 3 ? MPI_PROC_NULL : rank + 2,
                           rank ^ 1,
                           rank ^ 1,
                           rank,
                           rank};
    int from;
    int to;
    MPI_Cart_shift(grid, 0, 1, &from, &to);
    CHECK(from == sources[0] && to == sources[1]);
    MPI_Cart_shift(grid, 1, INT_MIN, &from, &to);
    CHECK(from == rank && to == rank);
    exchange(grid, 6, sources, (int[]){1, 0, 3, 2, 5, 4});
    sub_grids(grid);
    MPI_Comm_free(&grid);
}

/* A star round rank 0, with a double edge to rank 1, and rank 3 alone. */
static void graphs(void)
{
    const int index[] = {3, 5, 6, 6};
    const int edges[] = {1, 2, 1, 0, 0, 0};
    const int sent_as[] = {0, 0, 1, 0, 2, 1};
    MPI_Comm graph;
    int nodes;
    int count;
    int got[2][6];
    CHECK_ERROR(MPI_Graph_create(MPI_COMM_WORLD, 2, index, edges, 0, &graph), MPI_ERR_ARG, "edges[1]");
    CHECK_ERROR(MPI_Graph_create(MPI_COMM_WORLD, 2, (int[]){2, 1}, edges, 0, &graph), MPI_ERR_ARG,
                "index[1]");
    CHECK_ERROR(MPI_Graph_create(MPI_COMM_WORLD, 8, index, edges, 0, &graph), MPI_ERR_ARG, "nnodes");
    MPI_Graph_map(MPI_COMM_WORLD, 4, index, edges, &count);
    CHECK_EQ(count, rank < 4 ? rank : MPI_UNDEFINED);
    MPI_Graph_create(MPI_COMM_WORLD, 4, index, edges, 0, &graph);
    CHECK_EQ(graph == MPI_COMM_NULL, rank >= 4);
    if (rank >= 4)
        return;
    check_kind(graph, MPI_GRAPH);
    MPI_Graphdims_get(graph, &nodes, &count);
    CHECK(nodes == 4 && count == 6);
    MPI_Graph_get(graph, 6, 6, got[0], got[1]);
    CHECK(memcmp(got[0], index, sizeof index) == 0 && memcmp(got[1], edges, sizeof edges) == 0);
    MPI_Graph_neighbors_count(graph, rank, &count);
    MPI_Graph_neighbors(graph, rank, 6, got[0]);
    CHECK_EQ(count, 3 - rank);
    exchange(graph, count, got[0], sent_as + index[rank] - count);
    MPI_Comm_free(&graph);
}

/* Each rank has an edge of weight 10 + rank to the next, and one of weight 20 + rank to the third. */
static void check_ring(MPI_Comm graph, int weighted)
{
    int in;
    int out;
    int flag;
    int got[4][2];
    check_kind(graph, MPI_DIST_GRAPH);
    MPI_Dist_graph_neighbors_count(graph, &in, &out, &flag);
    CHECK(in == 2 && out == 2 && flag == weighted);
    MPI_Dist_graph_neighbors(graph, 2, got[0], got[1], 2, got[2], got[3]);
    int sent_as[2];
    CHECK(got[0][0] != got[0][1]);
    for (int i = 0; i < 2; i++) {
        sent_as[i] = got[0][i] != (rank + RANKS - 1) % RANKS;
        CHECK_EQ((got[0][i] + 1 + 2 * sent_as[i]) % RANKS, rank);
        CHECK_EQ(got[2][i], (rank + 1 + 2 * i) % RANKS);
        CHECK(!weighted ||
              (got[1][i] == 10 + 10 * sent_as[i] + got[0][i] && got[3][i] == 10 + 10 * i + rank));
    }
    exchange(graph, 2, got[0], sent_as);
    MPI_Comm_free(&graph);
}

static void distributed_graphs(void)
{
    MPI_Comm graph;
    const int sources[] = {(rank + RANKS - 3) % RANKS, (rank + RANKS - 1) % RANKS};
    const int destinations[] = {(rank + 1) % RANKS, (rank + 3) % RANKS};
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 2, sources, (int[]){20 + sources[0], 10 + sources[1]}, 2,
                                   destinations, (int[]){10 + rank, 20 + rank}, MPI_INFO_NULL, 0, &graph);
    check_ring(graph, 1);
    MPI_Dist_graph_create(MPI_COMM_WORLD, 1, &rank, (int[]){2}, destinations, MPI_UNWEIGHTED, MPI_INFO_NULL,
                          0, &graph);
    check_ring(graph, 0);

    int nodes[RANKS];
    int degrees[RANKS];
    int ends[2 * RANKS];
    int weights[2 * RANKS];
    for (int i = 0; i < 2 * RANKS; i++) {
        nodes[i / 2] = i / 2;
        degrees[i / 2] = 2;
        ends[i] = (i / 2 + 1 + 2 * (i % 2)) % RANKS;
        weights[i] = 10 + 10 * (i % 2) + i / 2;
    }
    MPI_Dist_graph_create(MPI_COMM_WORLD, rank == 4 ? RANKS : 0, nodes, degrees, ends,
                          rank == 4 ? weights : MPI_WEIGHTS_EMPTY, MPI_INFO_NULL, 0, &graph);
    check_ring(graph, 1);

    CHECK_ERROR(MPI_Dist_graph_create(MPI_COMM_WORLD, 1, &rank, degrees, (int[]){0, RANKS}, weights,
                                      MPI_INFO_NULL, 0, &graph),
                MPI_ERR_RANK, "destinations[1]");
    CHECK_ERROR(MPI_Dist_graph_create(MPI_COMM_WORLD, 1, &rank, degrees, ends, (int[]){0, -1}, MPI_INFO_NULL,
                                      0, &graph),
                MPI_ERR_ARG, "weights[1]");
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    check_return_errors();
    CHECK_EQ(check_size(MPI_COMM_WORLD), RANKS);
    rank = check_rank(MPI_COMM_WORLD);
    check_kind(MPI_COMM_WORLD, MPI_UNDEFINED);
    dims_are_balanced();
    grids();
    graphs();
    distributed_graphs();
    return MPI_Finalize();
}
