/* Cartesian topologies. Ranks are numbered in row-major order. */
#include "mpi/bodies.h"
#include "mpi/topology/topology.h"

/* Checks a grid's shape against call->comm, and returns how many ranks it takes. */
static int arg_shape(struct keel_call *call, int ndims, const int *dims, const int *periods)
{
    if (ndims < 0)
        keel_call_fail(call, MPI_ERR_DIMS, "ndims is negative (%d)", ndims);
    keel_arg_array(call, dims, ndims, "dims");
    keel_arg_array(call, periods, ndims, "periods");
    keel_arg_intracomm(call);
    int64_t ranks = 1;
    for (int i = 0; i < ndims && keel_call_ok(call); i++) {
        ranks *= dims[i];
        if (dims[i] <= 0)
            keel_call_fail(call, MPI_ERR_DIMS, "dims[%d] is not positive (%d)", i, dims[i]);
        else if (ranks > call->comm->size)
            keel_call_fail(call, MPI_ERR_ARG, "dims ask for more ranks than the communicator's %d",
                           call->comm->size);
    }
    return (int)ranks;
}

static void find_coordinates(const struct keel_topology *topology, int rank, int *coordinates)
{
    for (int i = topology->grid.dimensions - 1; i >= 0; i--) {
        coordinates[i] = rank % topology->grid.sizes[i];
        rank /= topology->grid.sizes[i];
    }
}

/* Where a coordinate lies in the grid once wrapped round, or -1 if it is over the edge. */
static int wrap(const struct keel_topology *topology, int dimension, int64_t coordinate)
{
    int size = topology->grid.sizes[dimension];
    if (topology->grid.periodic[dimension])
        return (int)((coordinate % size + size) % size);
    return coordinate >= 0 && coordinate < size ? (int)coordinate : -1;
}

/* `rank` is this member's. */
static int shifted_rank(const struct keel_topology *topology, int rank, int dimension, int64_t distance)
{
    int here = topology->grid.coordinates[dimension];
    int there = wrap(topology, dimension, here + distance);
    if (there < 0)
        return MPI_PROC_NULL;
    int stride = 1;
    for (int i = dimension + 1; i < topology->grid.dimensions; i++)
        stride *= topology->grid.sizes[i];
    return rank + (there - here) * stride;
}

/* Takes the dimensions that `kept` marks, or all of them if it is NULL. */
static struct keel_topology *grid_create(struct keel_call *call, int rank, int ndims, const int *dims,
                                         const int *periods, const int *kept)
{
    size_t room = (size_t)ndims;
    struct keel_topology *topology = keel_topology_create(call, MPI_CART, 5 * room);
    if (!topology)
        return NULL;
    topology->grid.sizes = topology->numbers;
    topology->grid.periodic = topology->numbers + room;
    topology->grid.coordinates = topology->numbers + 2 * room;
    int *neighbours = topology->numbers + 3 * room;

    int dimensions = 0;
    for (int i = 0; i < ndims; i++) {
        if (kept && !kept[i])
            continue;
        topology->grid.sizes[dimensions] = dims[i];
        topology->grid.periodic[dimensions++] = periods[i] != 0;
    }
    topology->grid.dimensions = dimensions;
    find_coordinates(topology, rank, topology->grid.coordinates);
    for (int i = 0; i < 2 * dimensions; i++)
        neighbours[i] = shifted_rank(topology, rank, i / 2, i % 2 ? 1 : -1);
    topology->neighbours = (struct keel_neighbours){.sources = 2 * dimensions,
                                                    .destinations = 2 * dimensions,
                                                    .source = neighbours,
                                                    .destination = neighbours,
                                                    .paired = true};
    return topology;
}

int keel_mpi_cart_create(MPI_Comm comm_old, int ndims, const int *dims, const int *periods, int reorder,
                         MPI_Comm *comm_cart)
{
    (void)reorder;
    struct keel_call call = keel_call_on_comm("MPI_Cart_create", comm_old);
    int ranks = arg_shape(&call, ndims, dims, periods);
    if (keel_arg_new_comm(&call, comm_cart, "comm_cart")) {
        struct keel_comm *made = keel_comm_of_first(&call, ranks);
        keel_topology_give(
            &call, made, made ? grid_create(&call, made->rank, ndims, dims, periods, NULL) : NULL, comm_cart);
    }
    return keel_call_end(&call);
}

int keel_mpi_cart_map(MPI_Comm comm, int ndims, const int *dims, const int *periods, int *newrank)
{
    struct keel_call call = keel_query_on_comm("MPI_Cart_map", comm);
    int ranks = arg_shape(&call, ndims, dims, periods);
    if (keel_arg_pointer(&call, newrank, "newrank"))
        *newrank = call.comm->rank < ranks ? call.comm->rank : MPI_UNDEFINED;
    return keel_call_end(&call);
}

int keel_mpi_cart_sub(MPI_Comm comm, const int *remain_dims, MPI_Comm *newcomm)
{
    struct keel_call call = keel_call_on_comm("MPI_Cart_sub", comm);
    const struct keel_topology *whole = keel_arg_topology(&call, MPI_CART);
    if (whole)
        keel_arg_array(&call, remain_dims, whole->grid.dimensions, "remain_dims");
    if (!keel_arg_new_comm(&call, newcomm, "newcomm") || !whole)
        return keel_call_end(&call);

    int colour = 0;
    for (int i = 0; i < whole->grid.dimensions; i++)
        if (!remain_dims[i])
            colour = colour * whole->grid.sizes[i] + whole->grid.coordinates[i];
    struct keel_comm *made = keel_comm_divide(&call, call.comm, colour, 0);
    if (made)
        keel_topology_give(&call, made,
                           grid_create(&call, made->rank, whole->grid.dimensions, whole->grid.sizes,
                                       whole->grid.periodic, remain_dims),
                           newcomm);
    return keel_call_end(&call);
}

int keel_mpi_cartdim_get(MPI_Comm comm, int *ndims)
{
    struct keel_call call = keel_query_on_comm("MPI_Cartdim_get", comm);
    const struct keel_topology *topology = keel_arg_topology(&call, MPI_CART);
    if (keel_arg_pointer(&call, ndims, "ndims"))
        *ndims = topology->grid.dimensions;
    return keel_call_end(&call);
}

static bool arg_maxdims(struct keel_call *call, const struct keel_topology *topology, int maxdims)
{
    if (keel_call_ok(call) && maxdims < topology->grid.dimensions)
        keel_call_fail(call, MPI_ERR_ARG, "maxdims is %d, but the grid has %d dimensions", maxdims,
                       topology->grid.dimensions);
    return keel_call_ok(call);
}

int keel_mpi_cart_get(MPI_Comm comm, int maxdims, int *dims, int *periods, int *coords)
{
    struct keel_call call = keel_query_on_comm("MPI_Cart_get", comm);
    const struct keel_topology *topology = keel_arg_topology(&call, MPI_CART);
    if (arg_maxdims(&call, topology, maxdims)) {
        int count = topology->grid.dimensions;
        keel_give_numbers(&call, dims, maxdims, topology->grid.sizes, count, "dims");
        keel_give_numbers(&call, periods, maxdims, topology->grid.periodic, count, "periods");
        keel_give_numbers(&call, coords, maxdims, topology->grid.coordinates, count, "coords");
    }
    return keel_call_end(&call);
}

int keel_mpi_cart_coords(MPI_Comm comm, int rank, int maxdims, int *coords)
{
    struct keel_call call = keel_query_on_comm("MPI_Cart_coords", comm);
    const struct keel_topology *topology = keel_arg_topology(&call, MPI_CART);
    if (keel_arg_member(&call, rank, "rank") && arg_maxdims(&call, topology, maxdims) &&
        keel_arg_array(&call, coords, topology->grid.dimensions, "coords"))
        find_coordinates(topology, rank, coords);
    return keel_call_end(&call);
}

int keel_mpi_cart_rank(MPI_Comm comm, const int *coords, int *rank)
{
    struct keel_call call = keel_query_on_comm("MPI_Cart_rank", comm);
    const struct keel_topology *topology = keel_arg_topology(&call, MPI_CART);
    if (!keel_arg_pointer(&call, rank, "rank") ||
        !keel_arg_array(&call, coords, topology->grid.dimensions, "coords"))
        return keel_call_end(&call);

    int found = 0;
    for (int i = 0; i < topology->grid.dimensions; i++) {
        int coordinate = wrap(topology, i, coords[i]);
        if (coordinate < 0) {
            keel_call_fail(&call, MPI_ERR_ARG,
                           "coords[%d] is %d, outside a dimension of size %d that is not periodic", i,
                           coords[i], topology->grid.sizes[i]);
            return keel_call_end(&call);
        }
        found = found * topology->grid.sizes[i] + coordinate;
    }
    *rank = found;
    return keel_call_end(&call);
}

int keel_mpi_cart_shift(MPI_Comm comm, int direction, int disp, int *rank_source, int *rank_dest)
{
    struct keel_call call = keel_query_on_comm("MPI_Cart_shift", comm);
    const struct keel_topology *topology = keel_arg_topology(&call, MPI_CART);
    if (topology && (direction < 0 || direction >= topology->grid.dimensions))
        keel_call_fail(&call, MPI_ERR_ARG, "direction is %d, but the grid has %d dimensions", direction,
                       topology->grid.dimensions);
    keel_arg_pointer(&call, rank_source, "rank_source");
    if (topology && keel_arg_pointer(&call, rank_dest, "rank_dest")) {
        *rank_source = shifted_rank(topology, call.comm->rank, direction, -(int64_t)disp);
        *rank_dest = shifted_rank(topology, call.comm->rank, direction, disp);
    }
    return keel_call_end(&call);
}
