/* What a program can ask of a datatype or attach to it. */
#include <limits.h>
#include <stdlib.h>

#include "mpi/bodies.h"
#include "mpi/datatype/type.h"

int keel_mpi_type_size(MPI_Datatype datatype, MPI_Count *size)
{
    struct keel_call call = keel_query_begin("MPI_Type_size");
    const struct keel_type *type = keel_arg_type(&call, datatype, "datatype");
    if (keel_arg_pointer(&call, size, "size"))
        *size = (MPI_Count)type->size;
    return keel_call_end(&call);
}

int keel_mpi_type_get_extent(MPI_Datatype datatype, MPI_Count *lb, MPI_Count *extent)
{
    struct keel_call call = keel_query_begin("MPI_Type_get_extent");
    const struct keel_type *type = keel_arg_type(&call, datatype, "datatype");
    if (keel_arg_pointer(&call, lb, "lb") && keel_arg_pointer(&call, extent, "extent")) {
        *lb = type->shape.lb;
        *extent = keel_type_extent(type);
    }
    return keel_call_end(&call);
}

int keel_mpi_type_get_true_extent(MPI_Datatype datatype, MPI_Count *true_lb, MPI_Count *true_extent)
{
    struct keel_call call = keel_query_begin("MPI_Type_get_true_extent");
    const struct keel_type *type = keel_arg_type(&call, datatype, "datatype");
    if (keel_arg_pointer(&call, true_lb, "true_lb") && keel_arg_pointer(&call, true_extent, "true_extent")) {
        *true_lb = type->shape.layout->true_lb;
        *true_extent = type->shape.layout->true_ub - type->shape.layout->true_lb;
    }
    return keel_call_end(&call);
}

int keel_mpi_get_address(const void *location, MPI_Aint *address)
{
    struct keel_call call = keel_query_anytime("MPI_Get_address");
    if (keel_arg_pointer(&call, address, "address"))
        *address = (MPI_Aint)location;
    return keel_call_end(&call);
}

/* The lengths of the arrays of MPI_Type_get_contents. */
struct envelope {
    MPI_Count numbers[KEEL_SORTS];
    MPI_Count types;
};

static struct envelope envelope_of(const struct keel_type *type)
{
    /* A predefined type's recipe may name other types, but the program did not. */
    struct envelope envelope = {.types = type->predefined ? 0 : type->recipe.type_count};
    for (int i = 0; i < type->recipe.argument_count; i++)
        envelope.numbers[type->recipe.arguments[i].sort] += type->recipe.arguments[i].length;
    return envelope;
}

/* Checks the arguments that both forms of MPI_Type_get_envelope have, and sets the combiner. */
static struct envelope open_envelope(struct keel_call *call, MPI_Datatype datatype, const void *integers,
                                     const void *addresses, const void *types, int *combiner)
{
    const struct keel_type *type = keel_arg_type(call, datatype, "datatype");
    keel_arg_pointer(call, integers, "num_integers");
    keel_arg_pointer(call, addresses, "num_addresses");
    keel_arg_pointer(call, types, "num_datatypes");
    if (!keel_arg_pointer(call, combiner, "combiner"))
        return (struct envelope){0};
    *combiner = type->recipe.combiner;
    return envelope_of(type);
}

static void refuse_large(struct keel_call *call)
{
    keel_call_fail(call, MPI_ERR_TYPE, "datatype was made with large counts; use %s_c", call->name);
}

int keel_mpi_type_get_envelope(MPI_Datatype datatype, int *num_integers, int *num_addresses,
                               int *num_datatypes, int *combiner)
{
    struct keel_call call = keel_query_begin("MPI_Type_get_envelope");
    struct envelope envelope =
        open_envelope(&call, datatype, num_integers, num_addresses, num_datatypes, combiner);
    if (envelope.numbers[KEEL_SORT_LARGE] > 0 || envelope.numbers[KEEL_SORT_INTEGER] > INT_MAX)
        refuse_large(&call);
    if (keel_call_ok(&call)) {
        *num_integers = (int)envelope.numbers[KEEL_SORT_INTEGER];
        *num_addresses = (int)envelope.numbers[KEEL_SORT_ADDRESS];
        *num_datatypes = (int)envelope.types;
    }
    return keel_call_end(&call);
}

int keel_mpi_type_get_envelope_c(MPI_Datatype datatype, MPI_Count *num_integers, MPI_Count *num_addresses,
                                 MPI_Count *num_large_counts, MPI_Count *num_datatypes, int *combiner)
{
    struct keel_call call = keel_query_begin("MPI_Type_get_envelope_c");
    struct envelope envelope =
        open_envelope(&call, datatype, num_integers, num_addresses, num_datatypes, combiner);
    if (keel_arg_pointer(&call, num_large_counts, "num_large_counts")) {
        *num_integers = envelope.numbers[KEEL_SORT_INTEGER];
        *num_addresses = envelope.numbers[KEEL_SORT_ADDRESS];
        *num_large_counts = envelope.numbers[KEEL_SORT_LARGE];
        *num_datatypes = envelope.types;
    }
    return keel_call_end(&call);
}

/* The program's arrays for MPI_Type_get_contents. */
struct contents {
    struct envelope room;
    int *integers;
    MPI_Aint *addresses;
    MPI_Count *large_counts;
    MPI_Datatype *types;
    bool narrow;
};

static void check_room(struct keel_call *call, const void *array, MPI_Count room, MPI_Count needed,
                       const char *what)
{
    if (room < needed)
        keel_call_fail(call, MPI_ERR_ARG, "max_%s is %lld, but the datatype has %lld", what, (long long)room,
                       (long long)needed);
    else if (needed > 0 && !array)
        keel_call_fail(call, MPI_ERR_ARG, "array_of_%s is a null pointer", what);
}

static bool check_contents(struct keel_call *call, const struct keel_type *type, const struct contents *out)
{
    struct envelope needed = envelope_of(type);
    const MPI_Count *room = out->room.numbers;
    if (type->recipe.combiner == MPI_COMBINER_NAMED)
        keel_call_fail(call, MPI_ERR_TYPE, "datatype is %s, which has no contents", type->standard_name);
    if (out->narrow && needed.numbers[KEEL_SORT_LARGE] > 0)
        refuse_large(call);
    check_room(call, out->integers, room[KEEL_SORT_INTEGER], needed.numbers[KEEL_SORT_INTEGER], "integers");
    check_room(call, out->addresses, room[KEEL_SORT_ADDRESS], needed.numbers[KEEL_SORT_ADDRESS], "addresses");
    check_room(call, out->large_counts, room[KEEL_SORT_LARGE], needed.numbers[KEEL_SORT_LARGE],
               "large_counts");
    check_room(call, out->types, out->room.types, needed.types, "datatypes");
    return keel_call_ok(call);
}

static void put_argument(struct contents *out, const struct keel_argument *argument)
{
    for (MPI_Count i = 0; i < argument->length; i++) {
        int64_t value = keel_number(argument->numbers, (size_t)i);
        if (argument->sort == KEEL_SORT_INTEGER)
            *out->integers++ = (int)value;
        else if (argument->sort == KEEL_SORT_ADDRESS)
            *out->addresses++ = value;
        else
            *out->large_counts++ = value;
    }
}

static int get_contents(const char *name, MPI_Datatype datatype, struct contents out)
{
    struct keel_call call = keel_call_begin(name);
    const struct keel_type *type = keel_arg_type(&call, datatype, "datatype");
    if (type && check_contents(&call, type, &out)) {
        for (int i = 0; i < type->recipe.argument_count; i++)
            put_argument(&out, &type->recipe.arguments[i]);
        for (MPI_Count i = 0; !type->predefined && i < type->recipe.type_count; i++)
            out.types[i] = keel_type_give(type->recipe.types[i]);
    }
    return keel_call_end(&call);
}

int keel_mpi_type_get_contents(MPI_Datatype datatype, int max_integers, int max_addresses, int max_datatypes,
                               int *array_of_integers, MPI_Aint *array_of_addresses,
                               MPI_Datatype *array_of_datatypes)
{
    return get_contents("MPI_Type_get_contents", datatype,
                        (struct contents){.room = {{max_integers, max_addresses, 0}, max_datatypes},
                                          .integers = array_of_integers,
                                          .addresses = array_of_addresses,
                                          .types = array_of_datatypes,
                                          .narrow = true});
}

int keel_mpi_type_get_contents_c(MPI_Datatype datatype, MPI_Count max_integers, MPI_Count max_addresses,
                                 MPI_Count max_large_counts, MPI_Count max_datatypes, int *array_of_integers,
                                 MPI_Aint *array_of_addresses, MPI_Count *array_of_large_counts,
                                 MPI_Datatype *array_of_datatypes)
{
    return get_contents(
        "MPI_Type_get_contents_c", datatype,
        (struct contents){.room = {{max_integers, max_addresses, max_large_counts}, max_datatypes},
                          .integers = array_of_integers,
                          .addresses = array_of_addresses,
                          .large_counts = array_of_large_counts,
                          .types = array_of_datatypes});
}

int keel_mpi_type_set_name(MPI_Datatype datatype, const char *type_name)
{
    struct keel_call call = keel_call_begin("MPI_Type_set_name");
    struct keel_type *type = keel_arg_type(&call, datatype, "datatype");
    if (keel_arg_pointer(&call, type_name, "type_name")) {
        if (!type->name)
            type->name = keel_call_alloc(&call, 1, MPI_MAX_OBJECT_NAME);
        if (type->name)
            keel_copy_string(type->name, MPI_MAX_OBJECT_NAME, type_name);
    }
    return keel_call_end(&call);
}

int keel_mpi_type_get_name(MPI_Datatype datatype, char *type_name, int *resultlen)
{
    struct keel_call call = keel_call_begin("MPI_Type_get_name");
    const char *name = "MPI_DATATYPE_NULL";
    if (datatype != MPI_DATATYPE_NULL) {
        const struct keel_type *type = keel_arg_type(&call, datatype, "datatype");
        if (type)
            name = type->name ? type->name : type->standard_name;
    }
    if (keel_arg_pointer(&call, type_name, "type_name") && keel_arg_pointer(&call, resultlen, "resultlen"))
        *resultlen = keel_copy_string(type_name, MPI_MAX_OBJECT_NAME, name);
    return keel_call_end(&call);
}

int keel_mpi_type_create_keyval(MPI_Type_copy_attr_function *type_copy_attr_fn,
                                MPI_Type_delete_attr_function *type_delete_attr_fn, int *type_keyval,
                                void *extra_state)
{
    return keel_keyval_create("MPI_Type_create_keyval", KEEL_KIND_TYPE, KEEL_C,
                              (keel_callback *)type_copy_attr_fn, (keel_callback *)type_delete_attr_fn,
                              type_keyval, extra_state);
}

int keel_mpi_type_free_keyval(int *type_keyval)
{
    return keel_keyval_free("MPI_Type_free_keyval", KEEL_KIND_TYPE, type_keyval);
}

int keel_type_attr_set(const char *name, MPI_Datatype datatype, int keyval, enum keel_language language,
                       void *value)
{
    struct keel_call call = keel_call_begin(name);
    struct keel_type *type = keel_arg_type(&call, datatype, "datatype");
    if (type)
        keel_attr_set(&call, &type->object, &type->attrs, keyval, language, value);
    return keel_call_end(&call);
}

int keel_type_attr_get(const char *name, MPI_Datatype datatype, int keyval, enum keel_language language,
                       void *value, int *flag)
{
    struct keel_call call = keel_call_begin(name);
    struct keel_type *type = keel_arg_type(&call, datatype, "datatype");
    if (type)
        keel_attr_get(&call, &type->object, &type->attrs, keyval, language, value, flag);
    return keel_call_end(&call);
}

int keel_mpi_type_set_attr(MPI_Datatype datatype, int type_keyval, void *attribute_val)
{
    return keel_type_attr_set("MPI_Type_set_attr", datatype, type_keyval, KEEL_C, attribute_val);
}

int keel_mpi_type_get_attr(MPI_Datatype datatype, int type_keyval, void *attribute_val, int *flag)
{
    return keel_type_attr_get("MPI_Type_get_attr", datatype, type_keyval, KEEL_C, attribute_val, flag);
}

int keel_mpi_type_delete_attr(MPI_Datatype datatype, int type_keyval)
{
    struct keel_call call = keel_call_begin("MPI_Type_delete_attr");
    struct keel_type *type = keel_arg_type(&call, datatype, "datatype");
    if (type)
        keel_attr_delete(&call, &type->object, &type->attrs, type_keyval);
    return keel_call_end(&call);
}
