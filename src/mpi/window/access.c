/* Put, get and the accumulations: their arguments, turned into orders. */
#include "mpi/bodies.h"
#include "mpi/datatype/op.h"
#include "mpi/window/window.h"

/* The arguments of any of these calls. What a call does not have stays zero. */
struct buffer {
    const void *address;
    MPI_Count count;
    MPI_Datatype type;
};

struct arguments {
    const char *name;
    enum keel_order_kind kind;
    struct buffer origin, result;
    const void *compare;
    int rank;
    MPI_Aint displacement;
    MPI_Count count;
    MPI_Datatype type;
    MPI_Op op;
    MPI_Win win;
    bool has_request;
    MPI_Request *request;
};

enum { MOST_SWAP_BYTES = 32 };

static const struct keel_buffer_names origin_names = {"origin_addr", "origin_count", "origin_datatype"};
static const struct keel_buffer_names result_names = {"result_addr", "result_count", "result_datatype"};

static struct keel_data arg_buffer(struct keel_call *call, struct buffer buffer,
                                   const struct keel_buffer_names *names)
{
    return keel_arg_named_data(call, buffer.address, buffer.count, buffer.type, names);
}

/* Accumulations pair up values, so their types must be made of the same one. */
static void arg_same_basic(struct keel_call *call, struct buffer buffer, const struct keel_type *target,
                           const char *argument)
{
    const struct keel_type *type = keel_call_ok(call) ? keel_type_find(buffer.type) : NULL;
    if (type && buffer.count && type->size && target->basic &&
        (!type->basic || type->basic->size != target->basic->size))
        keel_call_fail(call, MPI_ERR_TYPE, "%s is not made of the same predefined type as target_datatype",
                       argument);
}

static void arg_operation(struct keel_call *call, const struct arguments *given, const struct keel_type *type,
                          struct keel_window_order *order)
{
    if (given->kind == KEEL_ORDER_ACCUMULATE && given->op == MPI_NO_OP)
        keel_call_fail(call, MPI_ERR_OP, "op is MPI_NO_OP, which is only for calls that fetch");
    const struct keel_reduction reduction = keel_arg_accumulation(call, given->op, type);
    order->operation = reduction.operation;
    order->element = reduction.element;
    if (given->op != MPI_NO_OP)
        arg_same_basic(call, given->origin, type, origin_names.type);
    if (given->kind == KEEL_ORDER_FETCH)
        arg_same_basic(call, given->result, type, result_names.type);
}

/* The operand of a swap is put together in `both`. */
static void arg_swap(struct keel_call *call, const struct arguments *given, const struct keel_type *type,
                     struct keel_window_access *access, char *both)
{
    if (!keel_arg_pointer(call, given->compare, "compare_addr"))
        return;
    const struct keel_type *named = type->predefined ? type->basic : NULL;
    if (!named || !named->plain_handle || named->size > MOST_SWAP_BYTES ||
        named->family == KEEL_FAMILY_REAL || named->family == KEEL_FAMILY_COMPLEX ||
        named->family == KEEL_FAMILY_PAIR) {
        keel_call_fail(call, MPI_ERR_TYPE, "datatype is not a predefined integer, logical or byte type");
        return;
    }
    memcpy(both, access->operand.base, type->size);
    memcpy(both + type->size, given->compare, type->size);
    access->operand = keel_data_bytes(both, 2 * type->size);
}

/* Sets where the access goes, and how many bytes it covers there. */
static void arg_place(struct keel_call *call, const struct keel_window *window, const struct arguments *given,
                      const struct keel_type *type, struct keel_window_access *access)
{
    const struct keel_window_share *share = &window->shares[given->rank];
    const bool dynamic = window->flavor == MPI_WIN_FLAVOR_DYNAMIC;
    ptrdiff_t place, low, high;
    if (given->displacement < 0 && !dynamic) {
        keel_call_fail(call, MPI_ERR_DISP, "target_disp is negative (%lld)", (long long)given->displacement);
    } else if (__builtin_mul_overflow(given->displacement, share->unit, &place) ||
               !keel_layout_span(type->shape.layout, (size_t)given->count, &low, &high) ||
               (!dynamic && low < high && (low < -place || high > share->bytes - place))) {
        keel_call_fail(call, MPI_ERR_RMA_RANGE,
                       "target_disp (%lld), target_count (%lld) and target_datatype reach outside the %lld "
                       "bytes of rank %d's window",
                       (long long)given->displacement, (long long)given->count, (long long)share->bytes,
                       given->rank);
    } else {
        const struct keel_data target =
            keel_layout_data(type->shape.layout, keel_displace(NULL, place), (size_t)given->count);
        access->layout = target.layout;
        access->order.place = (intptr_t)target.base;
        access->order.bytes = given->kind < KEEL_ORDER_GET ? access->operand.bytes : target.bytes;
    }
}

static void arg_access(struct keel_call *call, const struct keel_window *window,
                       const struct arguments *given, struct keel_window_access *access, char *swap_room)
{
    const enum keel_order_kind kind = given->kind;
    if (kind != KEEL_ORDER_GET && !(kind == KEEL_ORDER_FETCH && given->op == MPI_NO_OP))
        access->operand = arg_buffer(call, given->origin, &origin_names);
    if (kind >= KEEL_ORDER_GET)
        access->result =
            arg_buffer(call, given->result, kind == KEEL_ORDER_GET ? &origin_names : &result_names);
    const struct keel_type *type = keel_arg_committed_type(call, given->type, "target_datatype");
    const size_t bytes = keel_arg_bytes(call, given->count, type, "target_count");
    if (!keel_arg_target(call, window, given->rank, "target_rank"))
        return;

    if (kind == KEEL_ORDER_ACCUMULATE || kind == KEEL_ORDER_FETCH)
        arg_operation(call, given, type, &access->order);
    if (given->rank != MPI_PROC_NULL &&
        (access->operand.bytes > bytes || (kind >= KEEL_ORDER_GET && bytes > access->result.bytes)))
        keel_call_fail(call, MPI_ERR_TRUNCATE,
                       "target_count and target_datatype make %zu bytes, and the buffer here has %zu", bytes,
                       access->operand.bytes > bytes ? access->operand.bytes : access->result.bytes);
    if (kind == KEEL_ORDER_SWAP)
        arg_swap(call, given, type, access, swap_room);
    if (keel_call_ok(call) && given->rank != MPI_PROC_NULL && bytes)
        arg_place(call, window, given, type, access);
}

static void issue(struct keel_call *call, struct keel_window *window, const struct arguments *given,
                  struct keel_window_access *access)
{
    static const struct keel_task_ops plain_ops = {0};
    if (given->has_request && !(access->task = keel_task_create(call, &plain_ops)))
        return;
    const MPI_Request request = access->task ? keel_task_handle(access->task) : MPI_REQUEST_NULL;
    /* A reply shows that the order was carried out, but not whether it strayed. */
    window->peers[given->rank].unconfirmed |=
        given->kind < KEEL_ORDER_GET || window->flavor == MPI_WIN_FLAVOR_DYNAMIC;
    keel_origin_issue(call, window, access);
    if (given->has_request && keel_call_ok(call))
        *given->request = request;
    else if (given->has_request)
        keel_task_discard(access->task);
}

static int perform(const struct arguments *given)
{
    struct keel_window *window;
    struct keel_call call = keel_call_on_window(given->name, given->win, &window);
    struct keel_window_access access = {.target = given->rank, .order.kind = (uint8_t)given->kind};
    char swap_room[2 * MOST_SWAP_BYTES];
    if (given->has_request)
        keel_arg_pointer(&call, given->request, "request");
    arg_access(&call, window, given, &access, swap_room);
    if (!keel_call_ok(&call) || !keel_epoch_admits(&call, window, given->rank))
        return keel_call_end(&call);
    if (access.order.bytes)
        issue(&call, window, given, &access);
    else if (given->has_request)
        *given->request = KEEL_REQUEST_DONE;
    return keel_call_end(&call);
}

/* The parameters have the same names in all of these. */
#define ORIGIN                                     \
    {                                              \
        origin_addr, origin_count, origin_datatype \
    }
#define RESULT .result = {result_addr, result_count, result_datatype}
#define TARGET                                                                                        \
    .rank = target_rank, .displacement = target_disp, .count = target_count, .type = target_datatype, \
    .win = win
#define REQUEST .has_request = true, .request = request

int keel_mpi_put(const void *origin_addr, MPI_Count origin_count, MPI_Datatype origin_datatype,
                 int target_rank, MPI_Aint target_disp, MPI_Count target_count, MPI_Datatype target_datatype,
                 MPI_Win win)
{
    return perform(&(struct arguments){"MPI_Put", KEEL_ORDER_PUT, .origin = ORIGIN, TARGET});
}

int keel_mpi_rput(const void *origin_addr, MPI_Count origin_count, MPI_Datatype origin_datatype,
                  int target_rank, MPI_Aint target_disp, MPI_Count target_count, MPI_Datatype target_datatype,
                  MPI_Win win, MPI_Request *request)
{
    return perform(&(struct arguments){"MPI_Rput", KEEL_ORDER_PUT, .origin = ORIGIN, TARGET, REQUEST});
}

int keel_mpi_get(void *origin_addr, MPI_Count origin_count, MPI_Datatype origin_datatype, int target_rank,
                 MPI_Aint target_disp, MPI_Count target_count, MPI_Datatype target_datatype, MPI_Win win)
{
    return perform(&(struct arguments){"MPI_Get", KEEL_ORDER_GET, .result = ORIGIN, TARGET});
}

int keel_mpi_rget(void *origin_addr, MPI_Count origin_count, MPI_Datatype origin_datatype, int target_rank,
                  MPI_Aint target_disp, MPI_Count target_count, MPI_Datatype target_datatype, MPI_Win win,
                  MPI_Request *request)
{
    return perform(&(struct arguments){"MPI_Rget", KEEL_ORDER_GET, .result = ORIGIN, TARGET, REQUEST});
}

int keel_mpi_accumulate(const void *origin_addr, MPI_Count origin_count, MPI_Datatype origin_datatype,
                        int target_rank, MPI_Aint target_disp, MPI_Count target_count,
                        MPI_Datatype target_datatype, MPI_Op op, MPI_Win win)
{
    return perform(
        &(struct arguments){"MPI_Accumulate", KEEL_ORDER_ACCUMULATE, .origin = ORIGIN, TARGET, .op = op});
}

int keel_mpi_raccumulate(const void *origin_addr, MPI_Count origin_count, MPI_Datatype origin_datatype,
                         int target_rank, MPI_Aint target_disp, MPI_Count target_count,
                         MPI_Datatype target_datatype, MPI_Op op, MPI_Win win, MPI_Request *request)
{
    return perform(&(struct arguments){"MPI_Raccumulate", KEEL_ORDER_ACCUMULATE, .origin = ORIGIN, TARGET,
                                       .op = op, REQUEST});
}

int keel_mpi_get_accumulate(const void *origin_addr, MPI_Count origin_count, MPI_Datatype origin_datatype,
                            void *result_addr, MPI_Count result_count, MPI_Datatype result_datatype,
                            int target_rank, MPI_Aint target_disp, MPI_Count target_count,
                            MPI_Datatype target_datatype, MPI_Op op, MPI_Win win)
{
    return perform(&(struct arguments){"MPI_Get_accumulate", KEEL_ORDER_FETCH, .origin = ORIGIN, RESULT,
                                       TARGET, .op = op});
}

int keel_mpi_rget_accumulate(const void *origin_addr, MPI_Count origin_count, MPI_Datatype origin_datatype,
                             void *result_addr, MPI_Count result_count, MPI_Datatype result_datatype,
                             int target_rank, MPI_Aint target_disp, MPI_Count target_count,
                             MPI_Datatype target_datatype, MPI_Op op, MPI_Win win, MPI_Request *request)
{
    return perform(&(struct arguments){"MPI_Rget_accumulate", KEEL_ORDER_FETCH, .origin = ORIGIN, RESULT,
                                       TARGET, .op = op, REQUEST});
}

#define ONE_VALUE                                                                                    \
    .origin = {origin_addr, 1, datatype}, .result = {result_addr, 1, datatype}, .rank = target_rank, \
    .displacement = target_disp, .count = 1, .type = datatype, .win = win

int keel_mpi_fetch_and_op(const void *origin_addr, void *result_addr, MPI_Datatype datatype, int target_rank,
                          MPI_Aint target_disp, MPI_Op op, MPI_Win win)
{
    return perform(&(struct arguments){"MPI_Fetch_and_op", KEEL_ORDER_FETCH, ONE_VALUE, .op = op});
}

int keel_mpi_compare_and_swap(const void *origin_addr, const void *compare_addr, void *result_addr,
                              MPI_Datatype datatype, int target_rank, MPI_Aint target_disp, MPI_Win win)
{
    return perform(
        &(struct arguments){"MPI_Compare_and_swap", KEEL_ORDER_SWAP, ONE_VALUE, .compare = compare_addr});
}
