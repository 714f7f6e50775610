#include "mpi/fortran/section.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "mpi/compat/mpich_names.h"
#include "mpi/fortran/convert.h"

enum { MAX_AXES = 15 + 1 }; /* Fortran's dimensions, and one within a run */

/* A section as runs of adjacent bytes, repeated along some axes, the fastest first. */
struct shape {
    MPI_Count run_bytes;
    int axes;
    struct axis {
        MPI_Count count, stride_bytes;
    } axis[MAX_AXES];
};

static void read_shape(const struct keel_array_descriptor *array, struct shape *shape)
{
    MPI_Count element_bytes = (MPI_Count)array->element_bytes;
    MPI_Count unit = array->rank > 0 && array->span > element_bytes ? array->span : element_bytes;

    shape->run_bytes = element_bytes;
    shape->axes = 0;
    for (int i = 0; i < array->rank; i++) {
        struct axis axis = {array->dimensions[i].upper - array->dimensions[i].lower + 1,
                            array->dimensions[i].stride * unit};

        /* The array is empty, or of assumed size: in either case it has no gaps. */
        if (axis.count <= 0) {
            shape->axes = 0;
            return;
        }
        if (shape->axes == 0 && axis.stride_bytes == shape->run_bytes)
            shape->run_bytes *= axis.count;
        else if (axis.count > 1)
            shape->axis[shape->axes++] = axis;
    }
}

static MPI_Count total_bytes(const struct shape *shape)
{
    MPI_Count bytes = shape->run_bytes;

    for (int i = 0; i < shape->axes; i++)
        bytes *= shape->axis[i].count;
    return bytes;
}

static bool fail(struct keel_section *section, int error_class, const char *fault)
{
    section->error_class = error_class;
    section->fault = fault;
    return false;
}

struct keel_section keel_section_open(const struct keel_array_descriptor *array)
{
    struct shape shape;

    read_shape(array, &shape);
    return (struct keel_section){
        .array = array,
        .scattered = array->base && shape.axes > 0,
        .address = keel_fortran_buffer(array->base),
        .type = MPI_DATATYPE_NULL,
    };
}

/* Copies each run to its place in `packed`, or back from there. */
static void copy_runs(const struct shape *shape, char *run, char *packed, bool back)
{
    MPI_Count place[MAX_AXES] = {0};
    int axis;

    do {
        memcpy(back ? run : packed, back ? packed : run, (size_t)shape->run_bytes);
        packed += shape->run_bytes;
        for (axis = 0; axis < shape->axes; axis++) {
            run += shape->axis[axis].stride_bytes;
            if (++place[axis] < shape->axis[axis].count)
                break;
            run -= place[axis] * shape->axis[axis].stride_bytes;
            place[axis] = 0;
        }
    } while (axis < shape->axes);
}

bool keel_section_gather(struct keel_section *section)
{
    struct shape shape;

    read_shape(section->array, &shape);
    section->address = section->copy = malloc((size_t)total_bytes(&shape));
    if (!section->copy)
        return fail(section, MPI_ERR_NO_MEM, "there is no memory for a copy of it");
    copy_runs(&shape, section->array->base, section->copy, false);
    return true;
}

/* The datatype of the first `count` items of `shape`, each an `item`. Like the digits of a number, they are
 * some steps along the slowest axis, then some along the next, and so on. */
static int describe(const struct shape *shape, MPI_Count count, MPI_Datatype item, MPI_Datatype *whole)
{
    MPI_Datatype step[MAX_AXES] = {item}, pieces[MAX_AXES];
    MPI_Count items_in_step[MAX_AXES] = {1}, ones[MAX_AXES], offsets[MAX_AXES], offset = 0;
    int steps = 1, made = 0, code = MPI_SUCCESS;

    while (code == MPI_SUCCESS && steps < shape->axes) {
        const struct axis *inner = &shape->axis[steps - 1];

        items_in_step[steps] = items_in_step[steps - 1] * inner->count;
        code =
            PMPI_Type_create_hvector_c(inner->count, 1, inner->stride_bytes, step[steps - 1], &step[steps]);
        steps += code == MPI_SUCCESS;
    }
    for (int axis = steps - 1; code == MPI_SUCCESS && axis >= 0; axis--) {
        MPI_Count digit = count / items_in_step[axis];

        ones[made] = 1;
        offsets[made] = offset;
        code =
            PMPI_Type_create_hvector_c(digit, 1, shape->axis[axis].stride_bytes, step[axis], &pieces[made]);
        made += code == MPI_SUCCESS;
        offset += digit * shape->axis[axis].stride_bytes;
        count %= items_in_step[axis];
    }
    if (code == MPI_SUCCESS)
        code = PMPI_Type_create_struct_c(made, ones, offsets, pieces, whole);
    while (made > 0)
        PMPI_Type_free(&pieces[--made]);
    while (steps > 1)
        PMPI_Type_free(&step[--steps]);
    return code == MPI_SUCCESS ? PMPI_Type_commit(whole) : code;
}

bool keel_section_describe(struct keel_section *section, MPI_Count count, MPI_Datatype datatype)
{
    struct shape shape;
    MPI_Count lower, extent, first, reach;

    /* Nothing is touched, or else the call itself has the right words for its arguments. */
    if (count <= 0 || datatype == MPI_DATATYPE_NULL)
        return true;
    if (PMPI_Type_get_extent_c(datatype, &lower, &extent) != MPI_SUCCESS ||
        PMPI_Type_get_true_extent_c(datatype, &first, &reach) != MPI_SUCCESS)
        return fail(section, MPI_ERR_TYPE, "its datatype is not valid");

    read_shape(section->array, &shape);
    if (count == 1 && first >= 0 && first + reach <= shape.run_bytes)
        return true;
    if (extent <= 0 || shape.run_bytes % extent != 0 || first < 0 || first + reach > extent)
        return fail(section, MPI_ERR_TYPE, "its datatype reaches across the gaps; use a contiguous array");
    if (count > total_bytes(&shape) / extent)
        return fail(section, MPI_ERR_COUNT, "it has fewer elements than the count");

    memmove(shape.axis + 1, shape.axis, (size_t)shape.axes++ * sizeof *shape.axis);
    shape.axis[0] = (struct axis){shape.run_bytes / extent, extent};
    return describe(&shape, count, datatype, &section->type) == MPI_SUCCESS ||
           fail(section, MPI_ERR_NO_MEM, "no datatype could be made for it");
}

bool keel_section_refuse(struct keel_section *section)
{
    return fail(section, MPI_ERR_BUFFER, "this call needs a contiguous array");
}

int keel_section_raise(const struct keel_section *section, const char *name, const char *argument,
                       MPI_Comm comm)
{
    char text[MPI_MAX_ERROR_STRING];

    snprintf(text, sizeof text, "%s is an array section with gaps, and %s", argument, section->fault);
    return keel_foreign_raise(name, comm, section->error_class, text);
}

void keel_section_close(struct keel_section *section, bool written)
{
    if (section->copy && written) {
        struct shape shape;

        read_shape(section->array, &shape);
        copy_runs(&shape, section->array->base, section->copy, true);
    }
    free(section->copy);
    if (section->type != MPI_DATATYPE_NULL)
        PMPI_Type_free(&section->type);
}
