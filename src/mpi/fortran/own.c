/* The procedures that only Fortran has. The names with _MOD_ are those of MPICH's modules. */
#include "mpi/fortran/convert.h"
#include "mpi/fortran/section.h"

#define WITH_PMPI(function, name)            \
    KEEL_FORTRAN_NAME(function, mpi_##name); \
    KEEL_FORTRAN_NAME(function, pmpi_##name)

/* Its whole effect is that the caller's compiler cannot see into it. */
static void sync_reg(const void *buffer)
{
    (void)buffer;
}
WITH_PMPI(sync_reg, f_sync_reg_);
WITH_PMPI(sync_reg, f_sync_reg__);
WITH_PMPI(sync_reg, f_sync_reg_f08ts_);
KEEL_FORTRAN_NAME(sync_reg, pmpir_f_sync_reg_f08ts_);

static void status_f2f08(const int *f_status, MPI_F08_status *f08_status, int *ierror)
{
    keel_fortran_return(ierror, MPI_Status_f2f08(f_status, f08_status));
}
WITH_PMPI(status_f2f08, status_f2f08_);
WITH_PMPI(status_f2f08, status_f2f08_f08_);
KEEL_FORTRAN_NAME(status_f2f08, __mpi_f08_types_MOD_mpi_status_f2f08);

static void status_f082f(const MPI_F08_status *f08_status, int *f_status, int *ierror)
{
    keel_fortran_return(ierror, MPI_Status_f082f(f08_status, f_status));
}
WITH_PMPI(status_f082f, status_f082f_);
WITH_PMPI(status_f082f, status_f082f_f08_);
KEEL_FORTRAN_NAME(status_f082f, __mpi_f08_types_MOD_mpi_status_f082f);

static void size_of(const struct keel_array_descriptor *variable, int *size, int *ierror)
{
    *size = (int)variable->element_bytes;
    keel_fortran_return(ierror, MPI_SUCCESS);
}
WITH_PMPI(size_of, sizeof_f08ts_);
KEEL_FORTRAN_NAME(size_of, __mpi_f08_types_MOD_mpi_sizeof_character);
KEEL_FORTRAN_NAME(size_of, __mpi_f08_types_MOD_mpi_sizeof_logical);
KEEL_FORTRAN_NAME(size_of, __mpi_f08_types_MOD_mpi_sizeof_xcomplex32);
KEEL_FORTRAN_NAME(size_of, __mpi_f08_types_MOD_mpi_sizeof_xcomplex64);
KEEL_FORTRAN_NAME(size_of, __mpi_f08_types_MOD_mpi_sizeof_xcomplex128);
KEEL_FORTRAN_NAME(size_of, __mpi_f08_types_MOD_mpi_sizeof_xreal32);
KEEL_FORTRAN_NAME(size_of, __mpi_f08_types_MOD_mpi_sizeof_xreal64);
KEEL_FORTRAN_NAME(size_of, __mpi_f08_types_MOD_mpi_sizeof_xreal128);
KEEL_FORTRAN_NAME(size_of, __mpi_f08_types_MOD_mpi_sizeof_xint8);
KEEL_FORTRAN_NAME(size_of, __mpi_f08_types_MOD_mpi_sizeof_xint16);
KEEL_FORTRAN_NAME(size_of, __mpi_f08_types_MOD_mpi_sizeof_xint32);
KEEL_FORTRAN_NAME(size_of, __mpi_f08_types_MOD_mpi_sizeof_xint64);

/* MPICH's module mpi has two procedures for each type: one for a scalar and one for a vector. */
#define SIZE_OF(type, bytes)                                                 \
    static void size_of_##type(const void *variable, int *size, int *ierror) \
    {                                                                        \
        (void)variable;                                                      \
        *size = (bytes);                                                     \
        *ierror = MPI_SUCCESS;                                               \
    }                                                                        \
    KEEL_FORTRAN_NAME(size_of_##type, __mpi_sizeofs_MOD_mpi_sizeof_##type);  \
    KEEL_FORTRAN_NAME(size_of_##type, __mpi_sizeofs_MOD_mpi_sizeof_##type##v)

SIZE_OF(ch, 1);
SIZE_OF(l, 4);
SIZE_OF(i1, 1);
SIZE_OF(i2, 2);
SIZE_OF(i, 4);
SIZE_OF(i8, 8);
SIZE_OF(r, 4);
SIZE_OF(d, 8);
SIZE_OF(cx, 8);
