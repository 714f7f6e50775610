/* A communicator's topology: a grid, a graph or a distributed graph, as one member sees it.
 * It never changes once made, so duplicates share it. Ranks are never reordered. */
#ifndef KEEL_MPI_TOPOLOGY_TOPOLOGY_H
#define KEEL_MPI_TOPOLOGY_TOPOLOGY_H

#include <stdlib.h>

#include "mpi/comm/comm.h"

/* Its arrays lie in `numbers`. */
struct keel_topology {
    int64_t references;
    int kind; /* MPI_CART, MPI_GRAPH or MPI_DIST_GRAPH */
    struct keel_neighbours neighbours;
    union {
        struct {
            int dimensions;
            int *sizes, *periodic, *coordinates;
        } grid;
        struct {
            int *index, *edges; /* a node for each rank, as MPI_Graph_create takes them */
        } graph;
        struct {
            bool weighted;
            int *source_weights, *destination_weights;
        } distributed;
    };
    int numbers[];
};

/* Both accept NULL. */
static inline struct keel_topology *keel_topology_retain(struct keel_topology *topology)
{
    if (topology)
        topology->references++;
    return topology;
}

static inline void keel_topology_release(struct keel_topology *topology)
{
    if (topology && --topology->references == 0)
        free(topology);
}

/* With one reference and this many zeroed `numbers`; or NULL and an error. */
struct keel_topology *keel_topology_create(struct keel_call *call, int kind, size_t numbers);

/* Gives the program `comm`, which may be NULL, with `topology`, whose reference it takes. If the call has
 * failed, both are freed instead. */
void keel_topology_give(struct keel_call *call, struct keel_comm *comm, struct keel_topology *topology,
                        MPI_Comm *handle);

/* Where the new communicator goes. It is MPI_COMM_NULL unless the call gives one. */
bool keel_arg_new_comm(struct keel_call *call, MPI_Comm *handle, const char *argument);

/* A new communicator of the first `size` members of call->comm; NULL on the others. */
struct keel_comm *keel_comm_of_first(struct keel_call *call, int size);

/* That of call->comm, which must be of this kind, or of any if `kind` is MPI_UNDEFINED. NULL if the call
 * has failed. */
const struct keel_topology *keel_arg_topology(struct keel_call *call, int kind);

/* These return whether the call is still free of errors. */
bool keel_arg_not_negative(struct keel_call *call, int value, const char *argument);
bool keel_arg_member(struct keel_call *call, int rank, const char *argument);

/* Copies as many of `count` numbers as the program has `room` for. */
void keel_give_numbers(struct keel_call *call, int *to, int room, const int *from, int count,
                       const char *argument);

#endif
