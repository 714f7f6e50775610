/* Attributes in Fortran, where they are numbers, and the predefined callbacks of their keys. */
#include "mpi/compat/mpich_names.h"
#include "mpi/fortran/bodies.h"

int keel_fortran_comm_create_keyval(keel_callback *comm_copy_attr_fn, keel_callback *comm_delete_attr_fn,
                                    int *comm_keyval, const MPI_Aint *extra_state)
{
    return keel_foreign_keyval("MPI_Comm_create_keyval", KEEL_KIND_COMM, KEEL_FORTRAN, comm_copy_attr_fn,
                               comm_delete_attr_fn, comm_keyval, (void *)*extra_state);
}

int keel_fortran_comm_set_attr(const MPI_Comm *comm, const int *comm_keyval, const MPI_Aint *attribute_val)
{
    return MPII_Comm_set_attr(*comm, *comm_keyval, (void *)*attribute_val, KEEL_FORM_ADDRESS);
}

int keel_fortran_comm_get_attr(const MPI_Comm *comm, const int *comm_keyval, MPI_Aint *attribute_val,
                               int *flag)
{
    return MPII_Comm_get_attr(*comm, *comm_keyval, attribute_val, flag, KEEL_FORM_ADDRESS);
}

int keel_fortran_type_create_keyval(keel_callback *type_copy_attr_fn, keel_callback *type_delete_attr_fn,
                                    int *type_keyval, const MPI_Aint *extra_state)
{
    return keel_foreign_keyval("MPI_Type_create_keyval", KEEL_KIND_TYPE, KEEL_FORTRAN, type_copy_attr_fn,
                               type_delete_attr_fn, type_keyval, (void *)*extra_state);
}

int keel_fortran_type_set_attr(const MPI_Datatype *datatype, const int *type_keyval,
                               const MPI_Aint *attribute_val)
{
    return MPII_Type_set_attr(*datatype, *type_keyval, (void *)*attribute_val, KEEL_FORM_ADDRESS);
}

int keel_fortran_type_get_attr(const MPI_Datatype *datatype, const int *type_keyval, MPI_Aint *attribute_val,
                               int *flag)
{
    return MPII_Type_get_attr(*datatype, *type_keyval, attribute_val, flag, KEEL_FORM_ADDRESS);
}

int keel_fortran_win_create_keyval(keel_callback *win_copy_attr_fn, keel_callback *win_delete_attr_fn,
                                   int *win_keyval, const MPI_Aint *extra_state)
{
    return keel_foreign_keyval("MPI_Win_create_keyval", KEEL_KIND_WIN, KEEL_FORTRAN, win_copy_attr_fn,
                               win_delete_attr_fn, win_keyval, (void *)*extra_state);
}

int keel_fortran_win_set_attr(const MPI_Win *win, const int *win_keyval, const MPI_Aint *attribute_val)
{
    return MPII_Win_set_attr(*win, *win_keyval, (void *)*attribute_val, KEEL_FORM_ADDRESS);
}

int keel_fortran_win_get_attr(const MPI_Win *win, const int *win_keyval, MPI_Aint *attribute_val, int *flag)
{
    return MPII_Win_get_attr(*win, *win_keyval, attribute_val, flag, KEEL_FORM_ADDRESS);
}

int keel_fortran_keyval_create(keel_callback *copy_fn, keel_callback *delete_fn, int *keyval,
                               const int *extra_state)
{
    return keel_foreign_keyval("MPI_Keyval_create", KEEL_KIND_COMM, KEEL_FORTRAN_INTEGER, copy_fn, delete_fn,
                               keyval, (void *)(intptr_t)*extra_state);
}

int keel_fortran_attr_put(const MPI_Comm *comm, const int *keyval, const int *attribute_val)
{
    return MPII_Comm_set_attr(*comm, *keyval, (void *)(intptr_t)*attribute_val, KEEL_FORM_INTEGER);
}

int keel_fortran_attr_get(const MPI_Comm *comm, const int *keyval, int *attribute_val, int *flag)
{
    return MPII_Comm_get_attr(*comm, *keyval, attribute_val, flag, KEEL_FORM_INTEGER);
}

static void copy_nothing(const int *handle, const int *keyval, const void *extra_state, const void *in,
                         const void *out, int *flag, int *ierror)
{
    (void)handle, (void)keyval, (void)extra_state, (void)in, (void)out;
    *flag = false;
    *ierror = MPI_SUCCESS;
}

static void copy_address(const int *handle, const int *keyval, const void *extra_state, const MPI_Aint *in,
                         MPI_Aint *out, int *flag, int *ierror)
{
    (void)handle, (void)keyval, (void)extra_state;
    *out = *in;
    *flag = true;
    *ierror = MPI_SUCCESS;
}

static void copy_integer(const int *handle, const int *keyval, const void *extra_state, const int *in,
                         int *out, int *flag, int *ierror)
{
    (void)handle, (void)keyval, (void)extra_state;
    *out = *in;
    *flag = true;
    *ierror = MPI_SUCCESS;
}

static void delete_nothing(const int *handle, const int *keyval, const void *value, const void *extra_state,
                           int *ierror)
{
    (void)handle, (void)keyval, (void)value, (void)extra_state;
    *ierror = MPI_SUCCESS;
}

KEEL_FORTRAN_CALLBACK(copy_address, mpi_comm_dup_fn);
KEEL_FORTRAN_CALLBACK(copy_nothing, mpi_comm_null_copy_fn);
KEEL_FORTRAN_CALLBACK(delete_nothing, mpi_comm_null_delete_fn);
KEEL_FORTRAN_CALLBACK(copy_address, mpi_type_dup_fn);
KEEL_FORTRAN_CALLBACK(copy_nothing, mpi_type_null_copy_fn);
KEEL_FORTRAN_CALLBACK(delete_nothing, mpi_type_null_delete_fn);
KEEL_FORTRAN_CALLBACK(copy_address, mpi_win_dup_fn);
KEEL_FORTRAN_CALLBACK(copy_nothing, mpi_win_null_copy_fn);
KEEL_FORTRAN_CALLBACK(delete_nothing, mpi_win_null_delete_fn);
KEEL_FORTRAN_CALLBACK(copy_integer, mpi_dup_fn);
KEEL_FORTRAN_CALLBACK(copy_nothing, mpi_null_copy_fn);
KEEL_FORTRAN_CALLBACK(delete_nothing, mpi_null_delete_fn);
