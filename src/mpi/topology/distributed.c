/* Distributed graph topologies, of which a member holds only its own edges. */
#include <limits.h>

#include "mpi/bodies.h"
#include "mpi/info/info.h"
#include "mpi/topology/topology.h"

static bool arg_ranks(struct keel_call *call, const int *ranks, int64_t count, const char *argument)
{
    keel_arg_array(call, ranks, count, argument);
    for (int64_t i = 0; i < count && keel_call_ok(call); i++)
        if (ranks[i] < 0 || ranks[i] >= call->comm->size)
            keel_call_fail(call, MPI_ERR_RANK, "%s[%lld] is %d, but the communicator's ranks are 0 to %d",
                           argument, (long long)i, ranks[i], call->comm->size - 1);
    return keel_call_ok(call);
}

static bool arg_weights(struct keel_call *call, const int *weights, int64_t count, const char *argument)
{
    if (weights == MPI_UNWEIGHTED)
        return keel_call_ok(call);
    if (weights == MPI_WEIGHTS_EMPTY && count > 0)
        keel_call_fail(call, MPI_ERR_ARG, "%s is MPI_WEIGHTS_EMPTY, but there are %lld edges", argument,
                       (long long)count);
    keel_arg_array(call, weights, count, argument);
    for (int64_t i = 0; i < count && keel_call_ok(call); i++)
        if (weights[i] < 0)
            keel_call_fail(call, MPI_ERR_ARG, "%s[%lld] is negative (%d)", argument, (long long)i,
                           weights[i]);
    return keel_call_ok(call);
}

static int weight_at(const int *weights, size_t index)
{
    return weights == MPI_UNWEIGHTED ? 1 : weights[index];
}

/* An edge as one of its ends sees it. These are sent, so there is no padding. */
struct end {
    int outgoing;
    int neighbour;
    int weight;
};

/* With room for the edges, and none yet. */
static struct keel_topology *distributed_create(struct keel_call *call, size_t sources, size_t destinations,
                                                bool weighted)
{
    size_t edges = sources + destinations;
    struct keel_topology *topology = keel_topology_create(call, MPI_DIST_GRAPH, 2 * edges);
    if (!topology)
        return NULL;
    topology->neighbours.source = topology->numbers;
    topology->neighbours.destination = topology->numbers + sources;
    topology->distributed.weighted = weighted;
    topology->distributed.source_weights = topology->numbers + edges;
    topology->distributed.destination_weights = topology->numbers + edges + sources;
    return topology;
}

static void add_edge(struct keel_topology *topology, struct end end)
{
    struct keel_neighbours *neighbours = &topology->neighbours;
    ptrdiff_t place = end.outgoing ? neighbours->destination - neighbours->source + neighbours->destinations++
                                   : neighbours->sources++;
    topology->numbers[place] = end.neighbour;
    topology->distributed.source_weights[place] = end.weight;
}

int keel_mpi_dist_graph_create_adjacent(MPI_Comm comm_old, int indegree, const int *sources,
                                        const int *sourceweights, int outdegree, const int *destinations,
                                        const int *destweights, MPI_Info info, int reorder,
                                        MPI_Comm *comm_dist_graph)
{
    (void)reorder;
    struct keel_call call = keel_call_on_comm("MPI_Dist_graph_create_adjacent", comm_old);
    keel_arg_intracomm(&call);
    keel_arg_not_negative(&call, indegree, "indegree");
    keel_arg_not_negative(&call, outdegree, "outdegree");
    arg_ranks(&call, sources, indegree, "sources");
    arg_ranks(&call, destinations, outdegree, "destinations");
    arg_weights(&call, sourceweights, indegree, "sourceweights");
    arg_weights(&call, destweights, outdegree, "destweights");
    keel_arg_info(&call, info);
    if (!keel_arg_new_comm(&call, comm_dist_graph, "comm_dist_graph"))
        return keel_call_end(&call);

    struct keel_comm *made = keel_comm_clone(&call, call.comm);
    bool weighted = sourceweights != MPI_UNWEIGHTED && destweights != MPI_UNWEIGHTED;
    struct keel_topology *topology = distributed_create(&call, (size_t)indegree, (size_t)outdegree, weighted);
    for (int i = 0; topology && i < indegree; i++)
        add_edge(topology, (struct end){false, sources[i], weight_at(sourceweights, (size_t)i)});
    for (int i = 0; topology && i < outdegree; i++)
        add_edge(topology, (struct end){true, destinations[i], weight_at(destweights, (size_t)i)});
    keel_topology_give(&call, made, topology, comm_dist_graph);
    return keel_call_end(&call);
}

/* The edges that one member gives to MPI_Dist_graph_create. */
struct edges {
    int nodes;
    const int *sources, *degrees, *destinations, *weights;
};

static bool arg_edges(struct keel_call *call, const struct edges *edges)
{
    keel_arg_not_negative(call, edges->nodes, "n");
    arg_ranks(call, edges->sources, edges->nodes, "sources");
    keel_arg_array(call, edges->degrees, edges->nodes, "degrees");
    int64_t count = 0;
    for (int i = 0; i < edges->nodes && keel_call_ok(call); i++) {
        if (edges->degrees[i] < 0)
            keel_call_fail(call, MPI_ERR_ARG, "degrees[%d] is negative (%d)", i, edges->degrees[i]);
        count += edges->degrees[i];
    }
    arg_ranks(call, edges->destinations, count, "destinations");
    return arg_weights(call, edges->weights, count, "weights");
}

/* Ends of edges, sorted by the member that they go to or come from. */
struct mail {
    size_t *counts;
    struct keel_data *parcels;
    struct end *ends;
    size_t total;
};

static bool mail_init(struct keel_call *call, struct mail *mail)
{
    mail->counts = keel_call_alloc(call, (size_t)call->comm->size, sizeof *mail->counts);
    mail->parcels = keel_call_alloc(call, (size_t)call->comm->size, sizeof *mail->parcels);
    return keel_call_ok(call);
}

static void mail_fini(struct mail *mail)
{
    free(mail->counts);
    free(mail->parcels);
    free(mail->ends);
}

/* Once the counts are known. */
static bool lay_out_parcels(struct keel_call *call, struct mail *mail)
{
    for (int i = 0; i < call->comm->size; i++)
        mail->total += mail->counts[i];
    mail->ends = keel_call_alloc(call, mail->total, sizeof *mail->ends);
    struct end *next = mail->ends;
    for (int i = 0; next && i < call->comm->size; next += mail->counts[i++])
        mail->parcels[i] = keel_data_bytes(next, mail->counts[i] * sizeof *next);
    return keel_call_ok(call);
}

/* Counts both ends of every edge for their members, and stores them too if the parcels are laid out. */
static void sort_ends(struct keel_call *call, struct mail *mail, const struct edges *edges)
{
    memset(mail->counts, 0, (size_t)call->comm->size * sizeof *mail->counts);
    size_t edge = 0;
    for (int node = 0; node < edges->nodes; node++) {
        for (int i = 0; i < edges->degrees[node]; i++, edge++) {
            int members[2] = {edges->destinations[edge], edges->sources[node]};
            for (int outgoing = 0; outgoing < 2; outgoing++) {
                struct end *parcel = mail->parcels[members[outgoing]].base;
                size_t place = mail->counts[members[outgoing]]++;
                if (parcel)
                    parcel[place] =
                        (struct end){outgoing, members[!outgoing], weight_at(edges->weights, edge)};
            }
        }
    }
}

static bool deliver(struct keel_call *call, const struct edges *edges, struct mail *out, struct mail *in)
{
    if (!mail_init(call, out) || !mail_init(call, in))
        return false;
    sort_ends(call, out, edges);
    keel_team_run(
        call, &call->comm->team,
        (struct keel_collective){
            .kind = KEEL_ALLTOALL,
            .send = {.first = keel_data_bytes(out->counts, sizeof(size_t)), .stride = sizeof(size_t)},
            .recv = {.first = keel_data_bytes(in->counts, sizeof(size_t)), .stride = sizeof(size_t)}});
    if (!lay_out_parcels(call, out) || !lay_out_parcels(call, in))
        return false;
    sort_ends(call, out, edges);
    keel_team_run(call, &call->comm->team,
                  (struct keel_collective){.kind = KEEL_ALLTOALL,
                                           .flags = KEEL_IRREGULAR,
                                           .send.each = out->parcels,
                                           .recv.each = in->parcels});
    return keel_call_ok(call);
}

static struct keel_topology *topology_from_mail(struct keel_call *call, const struct mail *mail,
                                                bool weighted)
{
    if (mail->total > INT_MAX) {
        keel_call_fail(call, MPI_ERR_ARG, "this rank has more edges than an int can count");
        return NULL;
    }
    size_t destinations = 0;
    for (size_t i = 0; i < mail->total; i++)
        destinations += (size_t)mail->ends[i].outgoing;
    struct keel_topology *topology =
        distributed_create(call, mail->total - destinations, destinations, weighted);
    for (size_t i = 0; topology && i < mail->total; i++)
        add_edge(topology, mail->ends[i]);
    return topology;
}

int keel_mpi_dist_graph_create(MPI_Comm comm_old, int n, const int *sources, const int *degrees,
                               const int *destinations, const int *weights, MPI_Info info, int reorder,
                               MPI_Comm *comm_dist_graph)
{
    (void)reorder;
    struct keel_call call = keel_call_on_comm("MPI_Dist_graph_create", comm_old);
    struct edges edges = {n, sources, degrees, destinations, weights};
    struct mail out = {0};
    struct mail in = {0};
    keel_arg_intracomm(&call);
    keel_arg_info(&call, info);
    arg_edges(&call, &edges);
    if (keel_arg_new_comm(&call, comm_dist_graph, "comm_dist_graph") && deliver(&call, &edges, &out, &in)) {
        struct keel_comm *made = keel_comm_clone(&call, call.comm);
        keel_topology_give(&call, made, topology_from_mail(&call, &in, weights != MPI_UNWEIGHTED),
                           comm_dist_graph);
    }
    mail_fini(&out);
    mail_fini(&in);
    return keel_call_end(&call);
}

int keel_mpi_dist_graph_neighbors_count(MPI_Comm comm, int *indegree, int *outdegree, int *weighted)
{
    struct keel_call call = keel_query_on_comm("MPI_Dist_graph_neighbors_count", comm);
    const struct keel_topology *topology = keel_arg_topology(&call, MPI_DIST_GRAPH);
    keel_arg_pointer(&call, indegree, "indegree");
    keel_arg_pointer(&call, outdegree, "outdegree");
    if (keel_arg_pointer(&call, weighted, "weighted")) {
        *indegree = topology->neighbours.sources;
        *outdegree = topology->neighbours.destinations;
        *weighted = topology->distributed.weighted;
    }
    return keel_call_end(&call);
}

static bool wants_weights(const struct keel_topology *topology, const int *weights)
{
    return topology->distributed.weighted && weights != MPI_UNWEIGHTED && weights != MPI_WEIGHTS_EMPTY;
}

int keel_mpi_dist_graph_neighbors(MPI_Comm comm, int maxindegree, int *sources, int *sourceweights,
                                  int maxoutdegree, int *destinations, int *destweights)
{
    struct keel_call call = keel_query_on_comm("MPI_Dist_graph_neighbors", comm);
    const struct keel_topology *topology = keel_arg_topology(&call, MPI_DIST_GRAPH);
    if (!keel_arg_not_negative(&call, maxindegree, "maxindegree") ||
        !keel_arg_not_negative(&call, maxoutdegree, "maxoutdegree"))
        return keel_call_end(&call);

    const struct keel_neighbours *neighbours = &topology->neighbours;
    keel_give_numbers(&call, sources, maxindegree, neighbours->source, neighbours->sources, "sources");
    keel_give_numbers(&call, destinations, maxoutdegree, neighbours->destination, neighbours->destinations,
                      "destinations");
    if (wants_weights(topology, sourceweights))
        keel_give_numbers(&call, sourceweights, maxindegree, topology->distributed.source_weights,
                          neighbours->sources, "sourceweights");
    if (wants_weights(topology, destweights))
        keel_give_numbers(&call, destweights, maxoutdegree, topology->distributed.destination_weights,
                          neighbours->destinations, "destweights");
    return keel_call_end(&call);
}
