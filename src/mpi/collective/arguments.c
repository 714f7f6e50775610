/* Checking the buffers and the root of a collective call. */
#include "mpi/collective/order.h"

static const struct side_names {
    struct keel_buffer_names even, varied, typed;
    const char *displacements;
} names_of[KEEL_SIDES] = {
    [KEEL_SEND_SIDE] = {{"sendbuf", "sendcount", "sendtype"},
                        {"sendbuf", "sendcounts", "sendtype"},
                        {"sendbuf", "sendcounts", "sendtypes"},
                        "sdispls"},
    [KEEL_RECV_SIDE] = {{"recvbuf", "recvcount", "recvtype"},
                        {"recvbuf", "recvcounts", "recvtype"},
                        {"recvbuf", "recvcounts", "recvtypes"},
                        "rdispls"},
};

static struct keel_blocks *blocks_of(struct keel_order *order, enum keel_side side)
{
    return side == KEEL_SEND_SIDE ? &order->collective.send : &order->collective.recv;
}

void keel_order_block(struct keel_order *order, enum keel_side side, const struct keel_buffer *buffer)
{
    blocks_of(order, side)->first =
        keel_arg_named_data(&order->call, buffer->address, buffer->count, buffer->type, &names_of[side].even);
}

struct keel_data *keel_order_table(struct keel_order *order, enum keel_side side, int count)
{
    struct keel_table *table = &order->tables[side];
    if (!keel_call_ok(&order->call))
        return NULL;
    table->count = count;
    table->blocks = count > KEEL_SHORT_TABLE
                        ? keel_call_alloc(&order->call, (size_t)count, sizeof *table->blocks)
                        : table->nearby;
    blocks_of(order, side)->each = table->blocks;
    return table->blocks;
}

static void even_blocks(struct keel_order *order, enum keel_side side, const struct keel_buffer *buffer,
                        int count)
{
    struct keel_blocks *blocks = blocks_of(order, side);
    keel_order_block(order, side, buffer);
    if (!keel_call_ok(&order->call) || buffer->count == 0) /* the type may then be MPI_DATATYPE_NULL */
        return;
    ptrdiff_t whole = 0;
    if (__builtin_mul_overflow(buffer->count, keel_type_extent(keel_type_find(buffer->type)),
                               &blocks->stride) ||
        __builtin_mul_overflow(blocks->stride, count, &whole) ||
        __builtin_mul_overflow(blocks->first.bytes, count, &whole))
        keel_call_fail(&order->call, MPI_ERR_COUNT, "%s (%lld) is too large for %d blocks to fit in memory",
                       names_of[side].even.count, (long long)buffer->count, count);
}

/* The type and the displacement of an empty block are not looked at. */
static struct keel_data irregular_block(struct keel_call *call, const struct side_names *names,
                                        const struct keel_buffer *buffer, size_t index)
{
    MPI_Count count = keel_number(buffer->counts, index);
    if (count < 0)
        keel_call_fail(call, MPI_ERR_COUNT, "%s[%zu] is negative (%lld)", names->varied.count, index,
                       (long long)count);
    if (count <= 0)
        return KEEL_NO_DATA;

    bool typed = buffer->shape == KEEL_BUFFER_TYPED;
    MPI_Datatype type = typed ? buffer->types[index] : buffer->type;
    ptrdiff_t offset = keel_number(buffer->displacements, index);
    if (!typed && __builtin_mul_overflow(offset, keel_type_extent(keel_type_find(type)), &offset))
        keel_call_fail(call, MPI_ERR_ARG, "%s[%zu] is beyond the address space", names->displacements, index);
    /* A displacement in bytes from MPI_BOTTOM is an address. Any other null buffer is the error it seems. */
    if (typed && buffer->address == MPI_BOTTOM)
        return keel_arg_named_data(call, keel_displace(NULL, offset), count, type, &names->typed);
    struct keel_data block =
        keel_arg_named_data(call, buffer->address, count, type, typed ? &names->typed : &names->varied);
    block.base = keel_displace(block.base, offset);
    return block;
}

void keel_order_blocks(struct keel_order *order, enum keel_side side, const struct keel_buffer *buffer,
                       int count)
{
    struct keel_call *call = &order->call;
    const struct side_names *names = &names_of[side];
    if (buffer->shape == KEEL_BUFFER_EVEN) {
        even_blocks(order, side, buffer, count);
        return;
    }
    keel_arg_array(call, buffer->counts.values, count, names->varied.count);
    keel_arg_array(call, buffer->displacements.values, count, names->displacements);
    if (buffer->shape == KEEL_BUFFER_TYPED)
        keel_arg_array(call, buffer->types, count, names->typed.type);
    else if (count > 0)
        keel_arg_committed_type(call, buffer->type, names->varied.type);
    struct keel_data *blocks = keel_order_table(order, side, count);
    for (int i = 0; i < count && keel_call_ok(call); i++)
        blocks[i] = irregular_block(call, names, buffer, (size_t)i);
}

struct keel_role keel_order_root(struct keel_order *order, int root)
{
    const struct keel_comm *comm = order->call.comm;
    if (!keel_call_ok(&order->call))
        return (struct keel_role){false, false};
    if (comm->remote && (root == MPI_ROOT || root == MPI_PROC_NULL)) {
        order->collective.root = root == MPI_ROOT ? KEEL_ROOT_HERE : KEEL_ROOT_BESIDE;
        return (struct keel_role){.is_root = root == MPI_ROOT};
    }
    if (root < 0 || root >= comm->partners.size) {
        keel_call_fail(&order->call, MPI_ERR_ROOT, "root is %d, but the %s ranks are 0 to %d", root,
                       comm->remote ? "remote group's" : "communicator's", comm->partners.size - 1);
        return (struct keel_role){false, false};
    }
    order->collective.root = root;
    return (struct keel_role){.is_root = !comm->remote && root == comm->rank, .is_served = true};
}
