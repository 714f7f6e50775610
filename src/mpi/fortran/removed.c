/* Calls that MPI 3.0 removed, because in Fortran they hold addresses in plain INTEGERs. */
#include <stdlib.h>

#include "mpi/compat/mpich_names.h"
#include "mpi/fortran/bodies.h"

/* Programs subtract such addresses from each other, and the difference of the low halves is still right. */
int keel_fortran_address(void *location, int *address)
{
    MPI_Aint wide = 0;
    int code = MPI_Get_address(keel_fortran_buffer(location), &wide);

    *address = (int)(uint32_t)wide;
    return code;
}

static int narrow(const char *name, int (*query)(MPI_Datatype, MPI_Aint *), MPI_Datatype datatype,
                  int *result)
{
    MPI_Aint wide;
    int code = query(datatype, &wide);

    if (code != MPI_SUCCESS)
        return code;
    if (wide != (int)wide)
        return keel_foreign_raise(name, MPI_COMM_SELF, MPI_ERR_VALUE_TOO_LARGE,
                                  "the result does not fit an INTEGER; use MPI_Type_get_extent");
    *result = (int)wide;
    return code;
}

int keel_fortran_type_extent(const MPI_Datatype *datatype, int *extent)
{
    return narrow("MPI_Type_extent", MPI_Type_extent, *datatype, extent);
}

int keel_fortran_type_lb(const MPI_Datatype *datatype, int *displacement)
{
    return narrow("MPI_Type_lb", MPI_Type_lb, *datatype, displacement);
}

int keel_fortran_type_ub(const MPI_Datatype *datatype, int *displacement)
{
    return narrow("MPI_Type_ub", MPI_Type_ub, *datatype, displacement);
}

int keel_fortran_type_hvector(const int *count, const int *blocklength, const int *stride,
                              const MPI_Datatype *oldtype, MPI_Datatype *newtype)
{
    return MPI_Type_hvector(*count, *blocklength, *stride, *oldtype, newtype);
}

/* A copy for free(), or NULL with the error raised and its code in `*code`. */
static MPI_Aint *widen(const char *name, const int *displacements, int count, int *code)
{
    MPI_Aint *wide = calloc(count > 0 ? (size_t)count : 1, sizeof *wide);

    if (!wide)
        *code = keel_foreign_raise(name, MPI_COMM_SELF, MPI_ERR_NO_MEM, "out of memory");
    for (int i = 0; wide && i < count; i++)
        wide[i] = displacements[i];
    return wide;
}

int keel_fortran_type_hindexed(const int *count, int *array_of_blocklengths, int *array_of_displacements,
                               const MPI_Datatype *oldtype, MPI_Datatype *newtype)
{
    int code = MPI_SUCCESS;
    MPI_Aint *wide = widen("MPI_Type_hindexed", array_of_displacements, *count, &code);

    if (wide)
        code = MPI_Type_hindexed(*count, array_of_blocklengths, wide, *oldtype, newtype);
    free(wide);
    return code;
}

int keel_fortran_type_struct(const int *count, int *array_of_blocklengths, int *array_of_displacements,
                             MPI_Datatype *array_of_types, MPI_Datatype *newtype)
{
    int code = MPI_SUCCESS;
    MPI_Aint *wide = widen("MPI_Type_struct", array_of_displacements, *count, &code);

    if (wide)
        code = MPI_Type_struct(*count, array_of_blocklengths, wide, array_of_types, newtype);
    free(wide);
    return code;
}
