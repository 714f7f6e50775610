#include "mpi/io/datarep.h"

#include <limits.h>
#include <stdlib.h>
#include <strings.h>

#include "mpi/bodies.h"
#include "mpi/datatype/external.h"
#include "mpi/error/handler.h"

static const struct keel_datarep external32 = {.name = "external32", .kind = KEEL_DATAREP_EXTERNAL32};
static const struct keel_datarep internal = {.name = "internal", .next = &external32};
const struct keel_datarep keel_datarep_native = {.name = "native", .next = &internal};
static const struct keel_datarep *datareps = &keel_datarep_native;

/* Fortran programs write the predefined names in either case. */
static const struct keel_datarep *find(const char *name)
{
    const struct keel_datarep *datarep = datareps;
    while (datarep &&
           (datarep->kind == KEEL_DATAREP_REGISTERED ? strcmp : strcasecmp)(datarep->name, name) != 0)
        datarep = datarep->next;
    return datarep;
}

const struct keel_datarep *keel_arg_datarep(struct keel_call *call, const char *name)
{
    if (!keel_arg_pointer(call, name, "datarep"))
        return NULL;
    const struct keel_datarep *datarep = find(name);
    if (!datarep)
        keel_call_fail(call, MPI_ERR_UNSUPPORTED_DATAREP,
                       "datarep \"%s\" is not \"native\", \"internal\", \"external32\" or a registered name",
                       name);
    return datarep;
}

static void check_new_name(struct keel_call *call, const char *name)
{
    if (!keel_arg_pointer(call, name, "datarep"))
        return;
    if (name[0] == '\0' || strlen(name) >= MPI_MAX_DATAREP_STRING)
        keel_call_fail(call, MPI_ERR_ARG, "datarep must have 1 to %d characters", MPI_MAX_DATAREP_STRING - 1);
    else if (find(name))
        keel_call_fail(call, MPI_ERR_DUP_DATAREP, "datarep \"%s\" exists already", name);
}

static int add(const char *call_name, const char *name, struct keel_datarep model)
{
    struct keel_call call = keel_call_begin(call_name);
    call.subject = &keel_no_file;
    check_new_name(&call, name);
    if (!model.extent)
        keel_call_fail(&call, MPI_ERR_ARG, "dtype_file_extent_fn is a null pointer");
    struct keel_datarep *datarep = keel_call_ok(&call) ? keel_call_alloc(&call, 1, sizeof *datarep) : NULL;
    if (datarep) {
        *datarep = model;
        datarep->kind = KEEL_DATAREP_REGISTERED;
        datarep->next = datareps;
        keel_copy_string(datarep->name, sizeof datarep->name, name);
        datareps = datarep;
    }
    return keel_call_end(&call);
}

int keel_mpi_register_datarep(const char *datarep, MPI_Datarep_conversion_function *read_conversion_fn,
                              MPI_Datarep_conversion_function *write_conversion_fn,
                              MPI_Datarep_extent_function *dtype_file_extent_fn, void *extra_state)
{
    return add("MPI_Register_datarep", datarep,
               (struct keel_datarep){.read = (keel_callback *)read_conversion_fn,
                                     .write = (keel_callback *)write_conversion_fn,
                                     .extent = dtype_file_extent_fn,
                                     .state = extra_state});
}

int keel_mpi_register_datarep_c(const char *datarep, MPI_Datarep_conversion_function_c *read_conversion_fn,
                                MPI_Datarep_conversion_function_c *write_conversion_fn,
                                MPI_Datarep_extent_function *dtype_file_extent_fn, void *extra_state)
{
    return add("MPI_Register_datarep_c", datarep,
               (struct keel_datarep){.read = (keel_callback *)read_conversion_fn,
                                     .write = (keel_callback *)write_conversion_fn,
                                     .large = true,
                                     .extent = dtype_file_extent_fn,
                                     .state = extra_state});
}

static bool is_single_value(const struct keel_type *type)
{
    return type->predefined && type->values == 1;
}

static size_t value_bytes(struct keel_call *call, const struct keel_datarep *datarep,
                          const struct keel_type *type)
{
    if (datarep->kind == KEEL_DATAREP_EXTERNAL32)
        return type->external_bytes;
    MPI_Aint extent = 0;
    keel_callback_begin();
    int result = datarep->extent(keel_type_handle(type), &extent, datarep->state);
    keel_callback_end();
    if (result != MPI_SUCCESS || extent <= 0)
        keel_call_fail(call, MPI_ERR_CONVERSION,
                       "the extent function of datarep \"%s\" gave %lld and returned %d", datarep->name,
                       (long long)extent, result);
    return (size_t)extent;
}

/* Values in a file are not aligned, and a pair is its two members side by side. */
static struct keel_shape predefined_shape(struct keel_call *call, const struct keel_datarep *datarep,
                                          const struct keel_type *type)
{
    size_t bytes = is_single_value(type) ? value_bytes(call, datarep, type) : 0;
    for (MPI_Count i = 0; !is_single_value(type) && i < type->recipe.type_count; i++)
        bytes += value_bytes(call, datarep, type->recipe.types[i]);
    struct keel_shape shape = type->shape;
    shape.layout = NULL;
    shape.alignment = 1;
    struct keel_block run = {.count = bytes};
    struct keel_error why;
    if (keel_call_ok(call) && keel_layout_repeat(run, 1, 0, (ptrdiff_t)bytes, &shape.layout, &why))
        keel_call_fail(call, MPI_ERR_NO_MEM, "%s", why.text);
    return shape;
}

/* Builds the type again from values of the file's sizes, so that displacements in elements scale with
 * them, and those in bytes stay. */
static struct keel_shape shape_in_file(struct keel_call *call, const struct keel_datarep *datarep,
                                       const struct keel_type *type)
{
    if (type->predefined)
        return predefined_shape(call, datarep, type);
    struct keel_shape shape = {0};
    MPI_Count count = type->recipe.type_count;
    struct keel_shape *parts = keel_call_alloc(call, (size_t)count, sizeof *parts);
    if (!parts)
        return shape;
    for (MPI_Count i = 0; i < count && keel_call_ok(call); i++)
        parts[i] = shape_in_file(call, datarep, type->recipe.types[i]);
    if (keel_call_ok(call))
        shape = keel_shape_build(call, &type->recipe, parts);
    for (MPI_Count i = 0; i < count; i++)
        keel_layout_release(parts[i].layout);
    free(parts);
    return shape;
}

const struct keel_layout *keel_datarep_layout(struct keel_call *call, const struct keel_datarep *datarep,
                                              const struct keel_type *type)
{
    if (!keel_call_ok(call))
        return NULL;
    if (datarep->kind == KEEL_DATAREP_NATIVE)
        return keel_layout_retain(type->shape.layout);
    return shape_in_file(call, datarep, type).layout;
}

size_t keel_datarep_size(struct keel_call *call, const struct keel_datarep *datarep,
                         const struct keel_type *type)
{
    const struct keel_layout *layout = keel_datarep_layout(call, datarep, type);
    size_t bytes = layout ? layout->size : 0;
    keel_layout_release(layout);
    return bytes;
}

/* Runs the program's conversion on the first `elements`. It counts in basic values. */
static void convert(struct keel_call *call, const struct keel_staging *staging, keel_callback *function,
                    MPI_Count elements)
{
    const struct keel_datarep *datarep = staging->datarep;
    MPI_Datatype type = keel_type_handle(staging->type);
    MPI_Count values = elements * staging->type->values;
    if (values > INT_MAX && !datarep->large) {
        keel_call_fail(call, MPI_ERR_VALUE_TOO_LARGE,
                       "count is too large for datarep \"%s\"; register it with MPI_Register_datarep_c",
                       datarep->name);
        return;
    }
    keel_callback_begin();
    int result = datarep->large
                     ? ((MPI_Datarep_conversion_function_c *)function)(staging->buffer, type, values,
                                                                       staging->converted, 0, datarep->state)
                     : ((MPI_Datarep_conversion_function *)function)(staging->buffer, type, (int)values,
                                                                     staging->converted, 0, datarep->state);
    keel_callback_end();
    if (result != MPI_SUCCESS)
        keel_call_fail(call, MPI_ERR_CONVERSION, "the conversion function of datarep \"%s\" returned %d",
                       datarep->name, result);
}

void keel_staging_open(struct keel_call *call, struct keel_staging *staging, bool writing)
{
    const struct keel_datarep *datarep = staging->datarep;
    staging->stored = keel_call_ok(call) ? staging->data : KEEL_NO_DATA;
    if (staging->stored.bytes == 0 ||
        (datarep->kind != KEEL_DATAREP_EXTERNAL32 && !(writing ? datarep->write : datarep->read)))
        return;
    size_t element_bytes = keel_datarep_size(call, datarep, staging->type);
    if (keel_call_ok(call))
        staging->converted = keel_call_alloc(call, (size_t)staging->count, element_bytes);
    staging->stored =
        keel_data_bytes(staging->converted, staging->converted ? (size_t)staging->count * element_bytes : 0);
    if (!staging->converted || !writing)
        return;
    if (datarep->kind == KEEL_DATAREP_EXTERNAL32)
        keel_external_pack(staging->type, &staging->data, staging->converted);
    else
        convert(call, staging, datarep->write, staging->count);
}

size_t keel_staging_close(struct keel_call *call, struct keel_staging *staging, bool writing, size_t moved)
{
    if (!staging->converted)
        return moved;
    size_t elements = moved / (staging->stored.bytes / (size_t)staging->count);
    size_t bytes = elements * staging->type->size;
    if (!writing && staging->datarep->kind == KEEL_DATAREP_EXTERNAL32)
        bytes = keel_external_unpack(staging->type, &staging->data, staging->converted, moved);
    else if (!writing && elements > 0)
        convert(call, staging, staging->datarep->read, (MPI_Count)elements);
    free(staging->converted);
    return bytes;
}
