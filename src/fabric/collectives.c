/* The nine collectives, and fi_query_collective. Both go by `fit`, so the query cannot promise what a call
 * refuses. */
#include "fabric/provider.h"

/* libfabric 2 has these, whichever headers the provider is built with. */
enum { DATATYPE_FLOAT16 = 16, DATATYPE_BFLOAT16, DATATYPE_FLOAT8_E4M3, DATATYPE_FLOAT8_E5M2 };

static const uint8_t elements[] = {
    [FI_INT8] = KEEL_INT8,
    [FI_UINT8] = KEEL_UINT8,
    [FI_INT16] = KEEL_INT16,
    [FI_UINT16] = KEEL_UINT16,
    [FI_INT32] = KEEL_INT32,
    [FI_UINT32] = KEEL_UINT32,
    [FI_INT64] = KEEL_INT64,
    [FI_UINT64] = KEEL_UINT64,
    [FI_FLOAT] = KEEL_FLOAT,
    [FI_DOUBLE] = KEEL_DOUBLE,
    [FI_FLOAT_COMPLEX] = KEEL_COMPLEX_FLOAT,
    [FI_DOUBLE_COMPLEX] = KEEL_COMPLEX_DOUBLE,
    [FI_LONG_DOUBLE] = KEEL_LONG_DOUBLE,
    [FI_LONG_DOUBLE_COMPLEX] = KEEL_COMPLEX_LONG_DOUBLE,
    [FI_INT128] = KEEL_INT128,
    [FI_UINT128] = KEEL_INT128, /* which wraps, so only the order of values differs */
    [DATATYPE_FLOAT16] = KEEL_HALF,
    [DATATYPE_BFLOAT16] = KEEL_BFLOAT,
    [DATATYPE_FLOAT8_E4M3] = KEEL_OPAQUE,
    [DATATYPE_FLOAT8_E5M2] = KEEL_OPAQUE,
};

static const uint8_t operations[] = {
    [FI_MIN] = KEEL_MIN,   [FI_MAX] = KEEL_MAX,   [FI_SUM] = KEEL_SUM, [FI_PROD] = KEEL_PROD,
    [FI_LOR] = KEEL_LOR,   [FI_LAND] = KEEL_LAND, [FI_BOR] = KEEL_BOR, [FI_BAND] = KEEL_BAND,
    [FI_LXOR] = KEEL_LXOR, [FI_BXOR] = KEEL_BXOR,
};

static const uint8_t kinds[] = {
    [FI_BARRIER] = KEEL_BARRIER,     [FI_BROADCAST] = KEEL_BCAST,
    [FI_ALLTOALL] = KEEL_ALLTOALL,   [FI_ALLREDUCE] = KEEL_ALLREDUCE,
    [FI_ALLGATHER] = KEEL_ALLGATHER, [FI_REDUCE_SCATTER] = KEEL_REDUCE_SCATTER,
    [FI_REDUCE] = KEEL_REDUCE,       [FI_SCATTER] = KEEL_SCATTER,
    [FI_GATHER] = KEEL_GATHER,
};

/* A call's arguments. Those that its collective does not take stay zero. */
struct order {
    enum fi_collective_op collective;
    const void *operand;
    void *result;
    size_t count;
    fi_addr_t group, root;
    enum fi_datatype datatype;
    enum fi_op op;
    uint64_t flags;
    void *context;
};

/* Fills in the errand's kind, size of element and reduction. Returns NULL, or what does not fit. */
static const char *fit(const struct order *order, struct keel_errand *errand)
{
    if ((size_t)order->collective >= KEEL_COUNT_OF(kinds))
        return "there is no such collective";
    errand->kind = kinds[order->collective];
    if (errand->kind == KEEL_BARRIER)
        return NULL;
    if ((size_t)order->datatype >= KEEL_COUNT_OF(elements))
        return "the datatype is void or unknown";
    const enum keel_element element = elements[order->datatype];
    errand->element_bytes = keel_element_bytes(element);
    if (!keel_errand_reduces(errand))
        return NULL;
    if ((size_t)order->op >= KEEL_COUNT_OF(operations))
        return "the operation is no reduction";
    if ((order->datatype == FI_UINT128 && (order->op == FI_MIN || order->op == FI_MAX)) ||
        !keel_reduction_init(&errand->reduction, operations[order->op], element))
        return "the operation is not defined for the datatype";
    return NULL;
}

int keel_fi_query_collective(struct fid_domain *domain, enum fi_collective_op collective,
                             struct fi_collective_attr *attr, uint64_t flags)
{
    (void)domain;
    if (!attr || attr->mode)
        return -FI_EINVAL;
    if (flags && flags != FI_SCATTER) /* which asks about the scattering form; that takes the same types */
        return -FI_EBADFLAGS;
    struct keel_errand errand = {0};
    if (fit(&(struct order){.collective = collective, .datatype = attr->datatype, .op = attr->op}, &errand))
        return -FI_EOPNOTSUPP;
    attr->max_members = (size_t)keel_self.ranks;
    attr->datatype_attr.size = errand.element_bytes;
    attr->datatype_attr.count =
        errand.element_bytes ? KEEL_FI_MOST_BYTES / attr->max_members / errand.element_bytes : 0;
    return 0;
}

static void finish(struct keel_errand *errand, const struct keel_error *failure)
{
    struct keel_fi_operation *operation = KEEL_CONTAINER_OF(errand, struct keel_fi_operation, errand);
    if (failure)
        operation->error = -KEEL_FI_FAIL(FI_EINVAL, "%s", failure->text);
    keel_fi_operation_complete(operation);
}

static int prepare(struct keel_fi_endpoint *endpoint, const struct order *order, struct keel_errand *errand,
                   struct keel_party **party)
{
    *errand = (struct keel_errand){
        .send = order->operand, .recv = order->result, .count = order->count, .on_done = finish};
    const char *misfit = fit(order, errand);
    if (misfit)
        return KEEL_FI_FAIL(FI_EOPNOTSUPP, "%s (datatype %d, operation %d)", misfit, order->datatype,
                            order->op);
    if (errand->element_bytes &&
        order->count > KEEL_FI_MOST_BYTES / (size_t)keel_self.ranks / errand->element_bytes)
        return KEEL_FI_FAIL(FI_EMSGSIZE, "a count of %zu is more than fi_query_collective allows",
                            order->count);
    struct keel_fi_group *group;
    const int failure = keel_fi_group_find(endpoint, order->group, &group);
    if (failure)
        return failure;
    if (keel_errand_has_root(errand) && (errand->root = keel_fi_group_index(group, order->root)) < 0)
        return KEEL_FI_FAIL(FI_EINVAL, "root_addr, %llu, is not the address of a member",
                            (unsigned long long)order->root);
    *party = keel_fi_group_party(group);
    return 0;
}

static int start(struct keel_fi_endpoint *endpoint, const struct order *order)
{
    /* FI_SEND and FI_RECV once told a broadcast's root from the rest, and say nothing that root_addr does
     * not. */
    if (order->flags & ~(KEEL_FI_COLLECTIVE_FLAGS | FI_MORE | FI_SEND | FI_RECV))
        return KEEL_FI_FAIL(FI_EBADFLAGS,
                            "a collective takes FI_COMPLETION, and no flag that changes its work");
    int failure = keel_fi_check_lane(endpoint, KEEL_FI_TX);
    if (failure)
        return failure;
    struct keel_fi_operation *operation =
        keel_fi_operation_begin(endpoint, KEEL_FI_TX, order->flags | endpoint->lanes[KEEL_FI_TX].flags,
                                FI_COLLECTIVE, order->context);
    if (!operation)
        return -FI_ENOMEM;
    struct keel_party *party = NULL;
    struct keel_error why;
    failure = prepare(endpoint, order, &operation->errand, &party);
    if (!failure && keel_party_start(party, &operation->errand, &why))
        failure = KEEL_FI_FAIL(FI_EINVAL, "%s", why.text);
    if (failure)
        keel_fi_operation_discard(operation);
    return failure;
}

static ssize_t place(struct fid_ep *ep, struct order order)
{
    keel_rank_enter();
    return keel_fi_leave(start(KEEL_FI(endpoint, ep), &order));
}

/* The descriptors of registered memory go unused. */
#pragma GCC diagnostic ignored "-Wunused-parameter"

#define BUFFERS \
    struct fid_ep *ep, const void *operand, size_t count, void *desc, void *result, void *result_desc

static ssize_t barrier_with_flags(struct fid_ep *ep, fi_addr_t group, uint64_t flags, void *context)
{
    return place(
        ep, (struct order){.collective = FI_BARRIER, .group = group, .flags = flags, .context = context});
}

static ssize_t barrier(struct fid_ep *ep, fi_addr_t group, void *context)
{
    return barrier_with_flags(ep, group, 0, context);
}

static ssize_t broadcast(struct fid_ep *ep, void *buffer, size_t count, void *desc, fi_addr_t group,
                         fi_addr_t root, enum fi_datatype datatype, uint64_t flags, void *context)
{
    return place(ep, (struct order){FI_BROADCAST, NULL, buffer, count, group, root, datatype, FI_NOOP, flags,
                                    context});
}

static ssize_t alltoall(BUFFERS, fi_addr_t group, enum fi_datatype datatype, uint64_t flags, void *context)
{
    return place(
        ep, (struct order){FI_ALLTOALL, operand, result, count, group, 0, datatype, FI_NOOP, flags, context});
}

static ssize_t allgather(BUFFERS, fi_addr_t group, enum fi_datatype datatype, uint64_t flags, void *context)
{
    return place(ep, (struct order){FI_ALLGATHER, operand, result, count, group, 0, datatype, FI_NOOP, flags,
                                    context});
}

static ssize_t allreduce(BUFFERS, fi_addr_t group, enum fi_datatype datatype, enum fi_op op, uint64_t flags,
                         void *context)
{
    return place(
        ep, (struct order){FI_ALLREDUCE, operand, result, count, group, 0, datatype, op, flags, context});
}

static ssize_t reduce_scatter(BUFFERS, fi_addr_t group, enum fi_datatype datatype, enum fi_op op,
                              uint64_t flags, void *context)
{
    return place(ep, (struct order){FI_REDUCE_SCATTER, operand, result, count, group, 0, datatype, op, flags,
                                    context});
}

static ssize_t reduce(BUFFERS, fi_addr_t group, fi_addr_t root, enum fi_datatype datatype, enum fi_op op,
                      uint64_t flags, void *context)
{
    return place(
        ep, (struct order){FI_REDUCE, operand, result, count, group, root, datatype, op, flags, context});
}

static ssize_t scatter(BUFFERS, fi_addr_t group, fi_addr_t root, enum fi_datatype datatype, uint64_t flags,
                       void *context)
{
    return place(ep, (struct order){FI_SCATTER, operand, result, count, group, root, datatype, FI_NOOP, flags,
                                    context});
}

static ssize_t gather(BUFFERS, fi_addr_t group, fi_addr_t root, enum fi_datatype datatype, uint64_t flags,
                      void *context)
{
    return place(ep, (struct order){FI_GATHER, operand, result, count, group, root, datatype, FI_NOOP, flags,
                                    context});
}

/* libfabric has no function that calls this entry, and does not say what it means. */
static ssize_t by_message(struct fid_ep *ep, const struct fi_msg_collective *message, struct fi_ioc *results,
                          void **results_desc, size_t result_count, uint64_t flags)
{
    return -FI_ENOSYS;
}

struct fi_ops_collective keel_fi_collective_ops = {
    .size = sizeof keel_fi_collective_ops,
    .barrier = barrier,
    .broadcast = broadcast,
    .alltoall = alltoall,
    .allreduce = allreduce,
    .allgather = allgather,
    .reduce_scatter = reduce_scatter,
    .reduce = reduce,
    .scatter = scatter,
    .gather = gather,
    .msg = by_message,
    .barrier2 = barrier_with_flags,
};
