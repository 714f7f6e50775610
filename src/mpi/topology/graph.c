/* Graph topologies, of which every member holds the whole. */
#include "mpi/bodies.h"
#include "mpi/topology/topology.h"

/* The edges of all nodes before `node`. */
static int edges_before(const int *index, int node)
{
    return node ? index[node - 1] : 0;
}

static bool arg_graph(struct keel_call *call, int nnodes, const int *index, const int *edges)
{
    if (keel_arg_not_negative(call, nnodes, "nnodes") && keel_arg_intracomm(call) &&
        nnodes > call->comm->size)
        keel_call_fail(call, MPI_ERR_ARG, "nnodes is %d, but the communicator has %d ranks", nnodes,
                       call->comm->size);
    keel_arg_array(call, index, nnodes, "index");
    for (int i = 0; i < nnodes && keel_call_ok(call); i++)
        if (index[i] < edges_before(index, i))
            keel_call_fail(call, MPI_ERR_ARG, "index[%d] is %d, less than the %d edges before it", i,
                           index[i], edges_before(index, i));
    int count = keel_call_ok(call) ? edges_before(index, nnodes) : 0;
    keel_arg_array(call, edges, count, "edges");
    for (int i = 0; i < count && keel_call_ok(call); i++)
        if (edges[i] < 0 || edges[i] >= nnodes)
            keel_call_fail(call, MPI_ERR_ARG, "edges[%d] is %d, but the nodes are 0 to %d", i, edges[i],
                           nnodes - 1);
    return keel_call_ok(call);
}

static struct keel_topology *graph_create(struct keel_call *call, int rank, int nnodes, const int *index,
                                          const int *edges)
{
    int count = edges_before(index, nnodes);
    struct keel_topology *topology = keel_topology_create(call, MPI_GRAPH, (size_t)nnodes + (size_t)count);
    if (!topology)
        return NULL;
    topology->graph.index = memcpy(topology->numbers, index, (size_t)nnodes * sizeof *index);
    topology->graph.edges = topology->numbers + nnodes;
    for (int i = 0; i < count; i++)
        topology->graph.edges[i] = edges[i];

    int degree = index[rank] - edges_before(index, rank);
    const int *neighbours = topology->graph.edges + edges_before(index, rank);
    topology->neighbours = (struct keel_neighbours){
        .sources = degree, .destinations = degree, .source = neighbours, .destination = neighbours};
    return topology;
}

int keel_mpi_graph_create(MPI_Comm comm_old, int nnodes, const int *index, const int *edges, int reorder,
                          MPI_Comm *comm_graph)
{
    (void)reorder;
    struct keel_call call = keel_call_on_comm("MPI_Graph_create", comm_old);
    arg_graph(&call, nnodes, index, edges);
    if (keel_arg_new_comm(&call, comm_graph, "comm_graph")) {
        struct keel_comm *made = keel_comm_of_first(&call, nnodes);
        keel_topology_give(&call, made, made ? graph_create(&call, made->rank, nnodes, index, edges) : NULL,
                           comm_graph);
    }
    return keel_call_end(&call);
}

int keel_mpi_graph_map(MPI_Comm comm, int nnodes, const int *index, const int *edges, int *newrank)
{
    struct keel_call call = keel_query_on_comm("MPI_Graph_map", comm);
    if (arg_graph(&call, nnodes, index, edges) && keel_arg_pointer(&call, newrank, "newrank"))
        *newrank = call.comm->rank < nnodes ? call.comm->rank : MPI_UNDEFINED;
    return keel_call_end(&call);
}

int keel_mpi_graphdims_get(MPI_Comm comm, int *nnodes, int *nedges)
{
    struct keel_call call = keel_query_on_comm("MPI_Graphdims_get", comm);
    const struct keel_topology *topology = keel_arg_topology(&call, MPI_GRAPH);
    if (keel_arg_pointer(&call, nnodes, "nnodes") && keel_arg_pointer(&call, nedges, "nedges")) {
        *nnodes = call.comm->size;
        *nedges = edges_before(topology->graph.index, call.comm->size);
    }
    return keel_call_end(&call);
}

int keel_mpi_graph_get(MPI_Comm comm, int maxindex, int maxedges, int *index, int *edges)
{
    struct keel_call call = keel_query_on_comm("MPI_Graph_get", comm);
    const struct keel_topology *topology = keel_arg_topology(&call, MPI_GRAPH);
    if (keel_arg_not_negative(&call, maxindex, "maxindex") &&
        keel_arg_not_negative(&call, maxedges, "maxedges")) {
        int nodes = call.comm->size;
        keel_give_numbers(&call, index, maxindex, topology->graph.index, nodes, "index");
        keel_give_numbers(&call, edges, maxedges, topology->graph.edges,
                          edges_before(topology->graph.index, nodes), "edges");
    }
    return keel_call_end(&call);
}

int keel_mpi_graph_neighbors_count(MPI_Comm comm, int rank, int *nneighbors)
{
    struct keel_call call = keel_query_on_comm("MPI_Graph_neighbors_count", comm);
    const struct keel_topology *topology = keel_arg_topology(&call, MPI_GRAPH);
    if (keel_arg_member(&call, rank, "rank") && keel_arg_pointer(&call, nneighbors, "nneighbors"))
        *nneighbors = topology->graph.index[rank] - edges_before(topology->graph.index, rank);
    return keel_call_end(&call);
}

int keel_mpi_graph_neighbors(MPI_Comm comm, int rank, int maxneighbors, int *neighbors)
{
    struct keel_call call = keel_query_on_comm("MPI_Graph_neighbors", comm);
    const struct keel_topology *topology = keel_arg_topology(&call, MPI_GRAPH);
    if (keel_arg_member(&call, rank, "rank") && keel_arg_not_negative(&call, maxneighbors, "maxneighbors")) {
        int first = edges_before(topology->graph.index, rank);
        keel_give_numbers(&call, neighbors, maxneighbors, topology->graph.edges + first,
                          topology->graph.index[rank] - first, "neighbors");
    }
    return keel_call_end(&call);
}
