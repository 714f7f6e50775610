/* The life of a datatype, and the checks of arguments that name one. */
#include "mpi/datatype/type.h"

#include <stdlib.h>

#include "mpi/bodies.h"

struct keel_type *keel_arg_type(struct keel_call *call, MPI_Datatype handle, const char *argument)
{
    struct keel_type *type = keel_type_find(handle);
    if (!type)
        keel_call_fail_handle(call, KEEL_KIND_TYPE, KEEL_BITS(handle), argument);
    return type;
}

struct keel_type *keel_arg_committed_type(struct keel_call *call, MPI_Datatype handle, const char *argument)
{
    struct keel_type *type = keel_arg_type(call, handle, argument);
    if (!type || type->committed)
        return type;
    keel_call_fail(call, MPI_ERR_TYPE, "%s is not committed; call MPI_Type_commit first", argument);
    return NULL;
}

size_t keel_arg_bytes(struct keel_call *call, MPI_Count count, const struct keel_type *type,
                      const char *argument)
{
    if (!keel_arg_count(call, count, argument))
        return 0;
    ptrdiff_t bytes;
    ptrdiff_t low;
    ptrdiff_t high;
    if (!__builtin_mul_overflow(count, type->size, &bytes) &&
        keel_layout_span(type->shape.layout, (size_t)count, &low, &high))
        return (size_t)bytes;
    keel_call_fail(call, MPI_ERR_COUNT, "%s is too large (%lld): that many elements do not fit in 63 bits",
                   argument, (long long)count);
    return 0;
}

struct keel_data keel_arg_any_data(struct keel_call *call, const void *buffer, MPI_Count count,
                                   MPI_Datatype handle, const struct keel_buffer_names *names)
{
    if (count == 0 && handle == MPI_DATATYPE_NULL) /* MPICH allows it, and programs signal this way */
        return KEEL_NO_DATA;
    keel_arg_count(call, count, names->count);
    const struct keel_type *type = keel_arg_committed_type(call, handle, names->type);
    if (keel_arg_bytes(call, count, type, names->count) == 0)
        return KEEL_NO_DATA;
    if (buffer == MPI_IN_PLACE)
        keel_call_fail(call, MPI_ERR_BUFFER, "%s cannot be MPI_IN_PLACE here", names->buffer);
    /* With MPI_BOTTOM, displacements are addresses, and nothing lives in the first page. */
    else if (!buffer && type->shape.layout->true_lb < 4096)
        keel_call_fail(call, MPI_ERR_BUFFER, "%s is a null pointer", names->buffer);
    return keel_layout_data(type->shape.layout, buffer, (size_t)count);
}

static void destroy(struct keel_object *object)
{
    struct keel_type *type = (struct keel_type *)object;
    keel_handle_remove(object->handle);
    for (MPI_Count i = 0; i < type->recipe.type_count; i++)
        keel_type_release(type->recipe.types[i]);
    keel_layout_release(type->shape.layout);
    free(type->name);
    free(type);
}

static size_t argument_bytes(const struct keel_argument *argument)
{
    return (size_t)argument->length * (argument->numbers.wide ? sizeof(int64_t) : sizeof(int));
}

static size_t recipe_bytes(const struct keel_recipe *recipe)
{
    size_t bytes = (size_t)recipe->type_count * sizeof(void *);
    for (int i = 0; i < recipe->argument_count; i++)
        bytes += sizeof(struct keel_argument) + keel_round_up(argument_bytes(&recipe->arguments[i]), 8);
    return bytes;
}

/* The copy follows the type, in the same allocation. */
static void keep_recipe(struct keel_type *type, const struct keel_recipe *recipe)
{
    struct keel_type **types = (struct keel_type **)(type + 1);
    struct keel_argument *arguments = (struct keel_argument *)(types + recipe->type_count);
    char *numbers = (char *)(arguments + recipe->argument_count);
    for (MPI_Count i = 0; i < recipe->type_count; i++)
        types[i] = keel_type_retain(recipe->types[i]);
    for (int i = 0; i < recipe->argument_count; i++) {
        size_t bytes = argument_bytes(&recipe->arguments[i]);
        arguments[i] = recipe->arguments[i];
        if (bytes > 0)
            arguments[i].numbers.values = memcpy(numbers, recipe->arguments[i].numbers.values, bytes);
        numbers += keel_round_up(bytes, 8);
    }
    type->recipe = *recipe;
    type->recipe.types = types;
    type->recipe.arguments = arguments;
}

static void sum_up_parts(struct keel_type *type)
{
    for (MPI_Count i = 0; i < type->recipe.type_count; i++) {
        struct keel_part part = keel_type_part(type, i);
        if (part.count == 0)
            continue;
        type->basic = type->values == 0 || type->basic == part.type->basic ? part.type->basic : NULL;
        type->values += part.count * part.type->values;
        type->external_bytes += (size_t)part.count * part.type->external_bytes;
    }
}

static struct keel_shape shape_in_memory(struct keel_call *call, const struct keel_recipe *recipe)
{
    if (recipe->type_count == 1)
        return keel_shape_build(call, recipe, &recipe->types[0]->shape);
    struct keel_shape *parts = keel_call_alloc(call, (size_t)recipe->type_count, sizeof *parts);
    if (!parts)
        return (struct keel_shape){0};
    for (MPI_Count i = 0; i < recipe->type_count; i++)
        parts[i] = recipe->types[i]->shape;
    struct keel_shape shape = keel_shape_build(call, recipe, parts);
    free(parts);
    return shape;
}

struct keel_type *keel_type_create(struct keel_call *call, const struct keel_recipe *recipe)
{
    unsigned nesting = 0;
    for (MPI_Count i = 0; i < recipe->type_count; i++)
        nesting = (unsigned)keel_max(nesting, recipe->types[i]->nesting + 1);
    if (nesting > KEEL_LAYOUT_MAX_DEPTH) {
        keel_call_fail(call, MPI_ERR_TYPE,
                       "the datatype would be nested more than %d deep; describe it with fewer levels",
                       KEEL_LAYOUT_MAX_DEPTH);
        return NULL;
    }
    struct keel_shape shape = shape_in_memory(call, recipe);
    if (!shape.layout)
        return NULL;
    struct keel_type *type =
        keel_object_create(call, KEEL_KIND_TYPE, sizeof *type + recipe_bytes(recipe), destroy);
    if (!type) {
        keel_layout_release(shape.layout);
        return NULL;
    }
    type->shape = shape;
    type->size = shape.layout->size;
    type->nesting = nesting;
    type->given = 1;
    type->standard_name = "";
    keep_recipe(type, recipe);
    sum_up_parts(type);
    return type;
}

MPI_Datatype keel_type_give(struct keel_type *type)
{
    if (!type->predefined)
        keel_type_retain(type)->given++;
    return keel_type_handle(type);
}

int keel_mpi_type_commit(MPI_Datatype *datatype)
{
    struct keel_call call = keel_call_begin("MPI_Type_commit");
    if (keel_arg_pointer(&call, datatype, "datatype")) {
        struct keel_type *type = keel_arg_type(&call, *datatype, "datatype");
        if (type && !type->committed)
            type->committed = true;
    }
    return keel_call_end(&call);
}

int keel_mpi_type_dup(MPI_Datatype oldtype, MPI_Datatype *newtype)
{
    struct keel_call call = keel_call_begin("MPI_Type_dup");
    struct keel_type *old = keel_arg_type(&call, oldtype, "oldtype");
    if (!keel_arg_pointer(&call, newtype, "newtype") || !old)
        return keel_call_end(&call);

    struct keel_recipe recipe = {.combiner = MPI_COMBINER_DUP, .type_count = 1, .types = &old};
    struct keel_type *type = keel_type_create(&call, &recipe);
    if (type) {
        type->committed = old->committed;
        keel_attrs_copy(&call, &old->object, &old->attrs, &type->object, &type->attrs);
    }
    *newtype = type && keel_call_ok(&call) ? keel_type_handle(type) : MPI_DATATYPE_NULL;
    if (!keel_call_ok(&call))
        keel_type_release(type);
    return keel_call_end(&call);
}

static void take_back(struct keel_call *call, struct keel_type *type)
{
    if (type->predefined)
        keel_call_fail(call, MPI_ERR_TYPE, "datatype is predefined, and cannot be freed");
    else if (type->given == 0)
        keel_call_fail(call, MPI_ERR_TYPE, "datatype has been freed already");
    else if (type->given == 1)
        keel_attrs_clear(call, &type->object, &type->attrs);
    if (keel_call_ok(call)) {
        type->given--;
        keel_type_release(type);
    }
}

int keel_mpi_type_free(MPI_Datatype *datatype)
{
    struct keel_call call = keel_call_begin("MPI_Type_free");
    if (keel_arg_pointer(&call, datatype, "datatype")) {
        struct keel_type *type = keel_arg_type(&call, *datatype, "datatype");
        if (type)
            take_back(&call, type);
        if (keel_call_ok(&call))
            *datatype = MPI_DATATYPE_NULL;
    }
    return keel_call_end(&call);
}
