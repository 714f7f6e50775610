/* The variables of MPICH's binary interface, the functions of MPI 1 that have no newer name, and the ways in
 * for the Fortran library. */
#include "mpi/compat/mpich_names.h"

#include "mpi/bodies.h"
#include "mpi/comm/comm.h"
#include "mpi/compat/refuse.h"
#include "mpi/datatype/type.h"
#include "mpi/error/handler.h"
#include "mpi/window/window.h"

#ifdef KEEL_ABI_MPICH

static int unweighted, weights_empty;
static char all_handles;

int *const MPI_UNWEIGHTED = &unweighted;
int *const MPI_WEIGHTS_EMPTY = &weights_empty;
struct MPIR_T_pvar_handle_s *const MPI_T_PVAR_ALL_HANDLES = (MPI_T_pvar_handle)&all_handles;
const int MPIR_fortran_true = 1, MPIR_fortran_false = 0;

int MPIR_Dup_fn(MPI_Comm comm, int keyval, void *extra_state, void *value_in, void *value_out, int *flag)
{
    (void)comm, (void)keyval, (void)extra_state;
    *(void **)value_out = value_in;
    *flag = true;
    return MPI_SUCCESS;
}

/* Gives the sum of those of a datatype's lower bound and extent that are asked for. */
static int measure(const char *name, MPI_Datatype datatype, bool lower_bound, bool extent, MPI_Aint *result)
{
    struct keel_call call = keel_query_begin(name);
    const struct keel_type *type = keel_arg_type(&call, datatype, "datatype");

    if (keel_arg_pointer(&call, result, lower_bound ? "displacement" : "extent"))
        *result = (lower_bound ? type->shape.lb : 0) + (extent ? keel_type_extent(type) : 0);
    return keel_call_end(&call);
}

int keel_mpi_type_extent(MPI_Datatype datatype, MPI_Aint *extent)
{
    return measure("MPI_Type_extent", datatype, false, true, extent);
}

int keel_mpi_type_lb(MPI_Datatype datatype, MPI_Aint *displacement)
{
    return measure("MPI_Type_lb", datatype, true, false, displacement);
}

int keel_mpi_type_ub(MPI_Datatype datatype, MPI_Aint *displacement)
{
    return measure("MPI_Type_ub", datatype, true, true, displacement);
}

static enum keel_language language_of(enum keel_attr_form form)
{
    if (form == KEEL_FORM_POINTER)
        return KEEL_C;
    return form == KEEL_FORM_ADDRESS ? KEEL_FORTRAN : KEEL_FORTRAN_INTEGER;
}

int MPII_Comm_set_attr(MPI_Comm comm, int keyval, void *value, enum keel_attr_form form)
{
    return keel_comm_attr_set("MPI_Comm_set_attr", comm, keyval, language_of(form), value);
}

int MPII_Comm_get_attr(MPI_Comm comm, int keyval, void *value, int *flag, enum keel_attr_form form)
{
    return keel_comm_attr_get("MPI_Comm_get_attr", comm, keyval, language_of(form), value, flag);
}

int MPII_Type_set_attr(MPI_Datatype datatype, int keyval, void *value, enum keel_attr_form form)
{
    return keel_type_attr_set("MPI_Type_set_attr", datatype, keyval, language_of(form), value);
}

int MPII_Type_get_attr(MPI_Datatype datatype, int keyval, void *value, int *flag, enum keel_attr_form form)
{
    return keel_type_attr_get("MPI_Type_get_attr", datatype, keyval, language_of(form), value, flag);
}

int MPII_Win_set_attr(MPI_Win win, int keyval, void *value, enum keel_attr_form form)
{
    return keel_win_attr_set("MPI_Win_set_attr", win, keyval, language_of(form), value);
}

int MPII_Win_get_attr(MPI_Win win, int keyval, void *value, int *flag, enum keel_attr_form form)
{
    return keel_win_attr_get("MPI_Win_get_attr", win, keyval, language_of(form), value, flag);
}

void MPII_Grequest_set_lang_f77(MPI_Request request)
{
    (void)request;
    keel_mpi_unsupported("MPII_Grequest_set_lang_f77");
}

int keel_foreign_keyval(const char *name, enum keel_kind serves, enum keel_language language,
                        keel_callback *copy, keel_callback *delete, int *keyval, void *extra_state)
{
    return keel_keyval_create(name, serves, language, copy, delete, keyval, extra_state);
}

int keel_foreign_errhandler(const char *name, enum keel_kind serves, keel_callback *function,
                            MPI_Errhandler *handle)
{
    return keel_errhandler_create(name, serves, KEEL_FORTRAN, function, handle);
}

int keel_foreign_raise(const char *name, MPI_Comm comm, int error_class, const char *text)
{
    return keel_raise_on(name, comm, error_class, text);
}

#endif
