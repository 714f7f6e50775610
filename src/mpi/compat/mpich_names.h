/* What libmpi.so.12 exports beyond mpi.h, for Keel's Fortran library and MPICH's C++ one. The names that do
 * not begin with keel_ are MPICH's. */
#ifndef KEEL_MPI_COMPAT_MPICH_NAMES_H
#define KEEL_MPI_COMPAT_MPICH_NAMES_H

#include "mpi/core/handle.h"

#pragma GCC visibility push(default)

/* Who sets or gets an attribute. To set one, Fortran passes its number cast to a pointer. */
enum keel_attr_form { KEEL_FORM_POINTER = 0, KEEL_FORM_ADDRESS = 1, KEEL_FORM_INTEGER = 3 };

int MPII_Comm_set_attr(MPI_Comm comm, int keyval, void *value, enum keel_attr_form form);
int MPII_Type_set_attr(MPI_Datatype datatype, int keyval, void *value, enum keel_attr_form form);
int MPII_Win_set_attr(MPI_Win win, int keyval, void *value, enum keel_attr_form form);
int MPII_Comm_get_attr(MPI_Comm comm, int keyval, void *value, int *flag, enum keel_attr_form form);
int MPII_Type_get_attr(MPI_Datatype datatype, int keyval, void *value, int *flag, enum keel_attr_form form);
int MPII_Win_get_attr(MPI_Win win, int keyval, void *value, int *flag, enum keel_attr_form form);

/* These say that an object's callbacks are C++'s, and must be called through the given functions. */
void MPII_Keyval_set_proxy(int keyval, keel_callback *copy, keel_callback *delete);
void MPII_Errhandler_set_cxx(MPI_Errhandler errhandler, keel_callback *proxy);
void MPII_Op_set_cxx(MPI_Op op, keel_callback *proxy);

/* Of use only to MPICH's own Fortran library. It raises an error. */
void MPII_Grequest_set_lang_f77(MPI_Request request);

/* The values of .TRUE. and .FALSE. */
extern const int MPIR_fortran_true, MPIR_fortran_false;

/* keel_keyval_create and keel_errhandler_create. */
int keel_foreign_keyval(const char *name, enum keel_kind serves, enum keel_language language,
                        keel_callback *copy, keel_callback *delete, int *keyval, void *extra_state);
int keel_foreign_errhandler(const char *name, enum keel_kind serves, keel_callback *function,
                            MPI_Errhandler *handle);

/* Raises an error that the Fortran library has found. */
int keel_foreign_raise(const char *name, MPI_Comm comm, int error_class, const char *text);

#pragma GCC visibility pop

#endif
