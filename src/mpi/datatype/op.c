#include "mpi/datatype/op.h"

#include <limits.h>
#include <stdlib.h>

#include "mpi/bodies.h"

#define FAMILY(name) (1U << KEEL_FAMILY_##name)

static const struct predefined_op {
    MPI_Op handle;
    const char *name;
    enum keel_operation operation;
    unsigned families;
} predefined_ops[] = {
    {MPI_SUM, "MPI_SUM", KEEL_SUM, FAMILY(INTEGER) | FAMILY(REAL) | FAMILY(COMPLEX)},
    {MPI_MAX, "MPI_MAX", KEEL_MAX, FAMILY(INTEGER) | FAMILY(REAL)},
    {MPI_MIN, "MPI_MIN", KEEL_MIN, FAMILY(INTEGER) | FAMILY(REAL)},
    {MPI_REPLACE, "MPI_REPLACE", KEEL_REPLACE, UINT_MAX},
    {MPI_NO_OP, "MPI_NO_OP", KEEL_NO_OP, UINT_MAX},
    {MPI_PROD, "MPI_PROD", KEEL_PROD, FAMILY(INTEGER) | FAMILY(REAL) | FAMILY(COMPLEX)},
    {MPI_LAND, "MPI_LAND", KEEL_LAND, FAMILY(INTEGER) | FAMILY(LOGICAL)},
    {MPI_LOR, "MPI_LOR", KEEL_LOR, FAMILY(INTEGER) | FAMILY(LOGICAL)},
    {MPI_LXOR, "MPI_LXOR", KEEL_LXOR, FAMILY(INTEGER) | FAMILY(LOGICAL)},
    {MPI_BAND, "MPI_BAND", KEEL_BAND, FAMILY(INTEGER) | FAMILY(BYTE)},
    {MPI_BOR, "MPI_BOR", KEEL_BOR, FAMILY(INTEGER) | FAMILY(BYTE)},
    {MPI_BXOR, "MPI_BXOR", KEEL_BXOR, FAMILY(INTEGER) | FAMILY(BYTE)},
    {MPI_MAXLOC, "MPI_MAXLOC", KEEL_MAXLOC, FAMILY(PAIR)},
    {MPI_MINLOC, "MPI_MINLOC", KEEL_MINLOC, FAMILY(PAIR)},
};

struct user_op {
    struct keel_object object;
    struct keel_reduction reduction; /* lacks what depends on the type */
    void (*destructor)(void *state); /* or NULL */
};

static const struct predefined_op *find_predefined(MPI_Op handle)
{
    for (size_t i = 0; i < KEEL_COUNT_OF(predefined_ops); i++)
        if (predefined_ops[i].handle == handle)
            return &predefined_ops[i];
    return NULL;
}

static bool is_one_sided(const struct predefined_op *op)
{
    return op->operation == KEEL_REPLACE || op->operation == KEEL_NO_OP;
}

static void use_kernel(struct keel_call *call, struct keel_reduction *reduction,
                       const struct predefined_op *op, const struct keel_type *named)
{
    if (!(op->families >> named->family & 1) ||
        !keel_reduction_init(reduction, op->operation, named->element))
        keel_call_fail(call, MPI_ERR_OP, "op %s is not defined for datatype %s", op->name,
                       named->standard_name);
}

/* The named type that a predefined one or its duplicate stands for; NULL for any other. */
static const struct keel_type *named_behind(const struct keel_type *type)
{
    while (type->recipe.combiner == MPI_COMBINER_DUP)
        type = type->recipe.types[0];
    return type->predefined ? type->basic : NULL;
}

void keel_arg_reducer(struct keel_call *call, MPI_Op op, MPI_Datatype datatype, struct keel_reducer *reducer)
{
    *reducer = (struct keel_reducer){.reduction.element_bytes = 1};
    struct keel_type *type = keel_arg_committed_type(call, datatype, "datatype");
    const struct predefined_op *predefined = find_predefined(op);
    struct user_op *user = predefined ? NULL : keel_arg_object(call, KEEL_KIND_OP, KEEL_BITS(op), "op");
    if (!type || !(predefined || user))
        return;

    if (user) {
        *reducer = (struct keel_reducer){user->reduction, &user->object, &type->object};
        reducer->reduction.element_bytes = keel_max(type->size, 1);
        reducer->reduction.user.type = type->object.handle;
        reducer->reduction.user.layout = type->shape.layout;
    } else if (is_one_sided(predefined)) {
        keel_call_fail(call, MPI_ERR_OP, "op %s is for one-sided calls only", predefined->name);
    } else {
        const struct keel_type *named = named_behind(type);
        if (named)
            use_kernel(call, &reducer->reduction, predefined, named);
        else
            keel_call_fail(call, MPI_ERR_OP, "op %s is not defined for a derived datatype", predefined->name);
    }
}

struct keel_reduction keel_arg_accumulation(struct keel_call *call, MPI_Op op, const struct keel_type *type)
{
    struct keel_reduction reduction = {.element_bytes = 1};
    const struct predefined_op *predefined = find_predefined(op);
    if (!predefined) {
        if (keel_arg_object(call, KEEL_KIND_OP, KEEL_BITS(op), "op"))
            keel_call_fail(call, MPI_ERR_OP, "op is user-defined; one-sided calls need a predefined one");
    } else if (type && type->basic) {
        /* As in other MPIs, bytes accumulate like small integers: MPI_SUM is mpi4py's default for any buffer.
         */
        const bool bytes = type->basic->family == KEEL_FAMILY_BYTE && predefined->families & FAMILY(INTEGER);
        use_kernel(call, &reduction, predefined, bytes ? keel_type_find(MPI_UINT8_T) : type->basic);
    } else if (type && type->size == 0) {
        keel_reduction_init(&reduction, KEEL_NO_OP, KEEL_OPAQUE);
    } else if (type) {
        keel_call_fail(call, MPI_ERR_TYPE, "the datatype mixes predefined types, so op %s does not apply",
                       predefined->name);
    }
    return reduction;
}

/* Fortran's functions are called this way too: its handles are the low half of C's. */
static void call_narrow(const struct keel_reduction *reduction, void *in, void *inout, size_t count)
{
    for (size_t done = 0; done < count; done += INT_MAX) {
        int length = (int)keel_min(count - done, INT_MAX);
        MPI_Datatype type = KEEL_HANDLE(MPI_Datatype, reduction->user.type);
        ptrdiff_t place = (ptrdiff_t)done * reduction->user.layout->extent;
        ((MPI_User_function *)reduction->user.function)(keel_displace(in, place), keel_displace(inout, place),
                                                        &length, &type);
    }
}

static void call_large(const struct keel_reduction *reduction, void *in, void *inout, size_t count)
{
    MPI_Count length = (MPI_Count)count;
    MPI_Datatype type = KEEL_HANDLE(MPI_Datatype, reduction->user.type);
    ((MPI_User_function_c *)reduction->user.function)(in, inout, &length, &type);
}

static void destroy(struct keel_object *object)
{
    struct user_op *op = (struct user_op *)object;
    if (op->destructor)
        op->destructor(op->reduction.user.state);
    free(op);
}

static int create(const char *name, struct user_op model, int commute, MPI_Op *handle)
{
    struct keel_call call = keel_call_begin(name);
    if (!model.reduction.user.function)
        keel_call_fail(&call, MPI_ERR_ARG, "user_fn is a null pointer");
    struct user_op *op = NULL;
    if (keel_arg_pointer(&call, handle, "op"))
        op = keel_object_create(&call, KEEL_KIND_OP, sizeof *op, destroy);
    if (op) {
        model.object = op->object;
        model.reduction.commutes = commute != 0;
        *op = model;
        *handle = KEEL_HANDLE(MPI_Op, op->object.handle);
    }
    return keel_call_end(&call);
}

int keel_mpi_op_create(MPI_User_function *user_fn, int commute, MPI_Op *op)
{
    struct user_op model = {.reduction.user = {.call = call_narrow, .function = (keel_callback *)user_fn}};
    return create("MPI_Op_create", model, commute, op);
}

int keel_mpi_op_create_c(MPI_User_function_c *user_fn, int commute, MPI_Op *op)
{
    struct user_op model = {.reduction.user = {.call = call_large, .function = (keel_callback *)user_fn}};
    return create("MPI_Op_create_c", model, commute, op);
}

static void call_with_state(const struct keel_reduction *reduction, void *in, void *inout, size_t count)
{
    ((MPIX_User_function_x *)reduction->user.function)(
        in, inout, (MPI_Count)count, KEEL_HANDLE(MPI_Datatype, reduction->user.type), reduction->user.state);
}

int keel_mpix_op_create_x(MPIX_User_function_x *user_fn_x, MPIX_Destructor_function *destructor_fn,
                          int commute, void *extra_state, MPI_Op *op)
{
    struct user_op model = {
        .reduction.user = {.call = call_with_state,
                           .function = (keel_callback *)user_fn_x,
                           .state = extra_state},
        .destructor = destructor_fn,
    };
    return create("MPIX_Op_create_x", model, commute, op);
}

struct keel_reduction *keel_op_reduction(MPI_Op op)
{
    struct user_op *user = keel_handle_find(KEEL_KIND_OP, KEEL_BITS(op));
    return user ? &user->reduction : NULL;
}

int keel_mpi_op_free(MPI_Op *op)
{
    struct keel_call call = keel_call_begin("MPI_Op_free");
    if (!keel_arg_pointer(&call, op, "op"))
        return keel_call_end(&call);
    const struct predefined_op *predefined = find_predefined(*op);
    if (predefined)
        keel_call_fail(&call, MPI_ERR_OP, "op %s is predefined, and cannot be freed", predefined->name);
    struct keel_object *object = keel_arg_object(&call, KEEL_KIND_OP, KEEL_BITS(*op), "op");
    if (object) {
        keel_object_free(object);
        *op = MPI_OP_NULL;
    }
    return keel_call_end(&call);
}

int keel_mpi_op_commutative(MPI_Op op, int *commute)
{
    struct keel_call call = keel_query_begin("MPI_Op_commutative");
    const struct predefined_op *predefined = find_predefined(op);
    const struct user_op *user =
        predefined ? NULL : keel_arg_object(&call, KEEL_KIND_OP, KEEL_BITS(op), "op");
    if (keel_arg_pointer(&call, commute, "commute"))
        *commute = predefined ? !is_one_sided(predefined) : user && user->reduction.commutes;
    return keel_call_end(&call);
}

static void reduce_with_kernel(const struct keel_reduction *reduction, const struct keel_data *in,
                               const struct keel_data *inout)
{
    if (!in->layout) {
        keel_reduction_accumulate(reduction, inout, 0, in->base, in->bytes);
        return;
    }
    char batch[4096];
    size_t most = sizeof batch - sizeof batch % reduction->element_bytes;
    for (size_t done = 0; done < in->bytes; done += most) {
        size_t now = keel_min(most, in->bytes - done);
        keel_data_pack(in, done, batch, now);
        keel_reduction_accumulate(reduction, inout, done, batch, now);
    }
}

int keel_mpi_reduce_local(const void *inbuf, void *inoutbuf, MPI_Count count, MPI_Datatype datatype,
                          MPI_Op op)
{
    struct keel_call call = keel_call_begin("MPI_Reduce_local");
    struct keel_data in =
        keel_arg_named_data(&call, inbuf, count, datatype, KEEL_BUFFER_NAMES("inbuf", "count", "datatype"));
    struct keel_data inout = keel_arg_named_data(&call, inoutbuf, count, datatype,
                                                 KEEL_BUFFER_NAMES("inoutbuf", "count", "datatype"));
    /* As in MPICH, the operations of one-sided calls are allowed here. */
    struct keel_reducer reducer = {0};
    if (op == MPI_REPLACE || op == MPI_NO_OP)
        reducer.reduction = keel_arg_accumulation(&call, op, keel_type_find(datatype));
    else
        keel_arg_reducer(&call, op, datatype, &reducer);
    if (inbuf == inoutbuf && in.bytes > 0)
        keel_call_fail(&call, MPI_ERR_BUFFER, "inbuf and inoutbuf are the same buffer");
    if (!keel_call_ok(&call) || count == 0)
        return keel_call_end(&call);

    if (reducer.reduction.kernel) {
        reduce_with_kernel(&reducer.reduction, &in, &inout);
    } else if (reducer.op) {
        keel_reducer_retain(&reducer);
        keel_callback_begin();
        reducer.reduction.user.call(&reducer.reduction, (void *)inbuf, inoutbuf, (size_t)count);
        keel_callback_end();
        keel_reducer_release(&reducer);
    }
    return keel_call_end(&call);
}
