/* Callbacks that Fortran takes otherwise than C: everything by reference, and the result as an argument.
 * Reduction operations and most error handlers need no such care. */
#include <stdlib.h>

#include "mpi/compat/mpich_names.h"
#include "mpi/fortran/bodies.h"

int keel_fortran_file_create_errhandler(keel_callback *file_errhandler_fn, MPI_Errhandler *errhandler)
{
    return keel_foreign_errhandler("MPI_File_create_errhandler", KEEL_KIND_FILE, file_errhandler_fn,
                                   errhandler);
}

typedef void query_function(MPI_Aint *extra_state, MPI_Status *status, int *ierror);
typedef void free_function(MPI_Aint *extra_state, int *ierror);
typedef void cancel_function(MPI_Aint *extra_state, int *complete, int *ierror);

struct request {
    query_function *query;
    free_function *free;
    cancel_function *cancel;
    MPI_Aint *extra_state; /* the program's variable: programs written for MPICH expect to see it change */
};

static int query_request(void *state, MPI_Status *status)
{
    struct request *request = state;
    int code = MPI_SUCCESS;

    request->query(request->extra_state, status, &code);
    return code;
}

static int free_request(void *state)
{
    struct request *request = state;
    int code = MPI_SUCCESS;

    request->free(request->extra_state, &code);
    free(request);
    return code;
}

static int cancel_request(void *state, int complete)
{
    struct request *request = state;
    int code = MPI_SUCCESS, logical = complete != 0;

    request->cancel(request->extra_state, &logical, &code);
    return code;
}

int keel_fortran_grequest_start(keel_callback *query_fn, keel_callback *free_fn, keel_callback *cancel_fn,
                                const MPI_Aint *extra_state, MPI_Request *request)
{
    struct request *state = malloc(sizeof *state);

    if (!state)
        return keel_foreign_raise("MPI_Grequest_start", MPI_COMM_SELF, MPI_ERR_NO_MEM, "out of memory");
    *state = (struct request){(query_function *)query_fn, (free_function *)free_fn,
                              (cancel_function *)cancel_fn, (MPI_Aint *)extra_state};
    int code = MPI_Grequest_start(query_request, free_request, cancel_request, state, request);
    if (code != MPI_SUCCESS)
        free(state);
    return code;
}

typedef void conversion_function(void *userbuf, MPI_Datatype *datatype, void *count, void *filebuf,
                                 MPI_Offset *position, MPI_Aint *extra_state, int *ierror);
typedef void extent_function(MPI_Datatype *datatype, MPI_Aint *extent, MPI_Aint *extra_state, int *ierror);

/* It is never freed, since a data representation cannot be taken back. */
struct datarep {
    conversion_function *read, *write;
    extent_function *extent;
    MPI_Aint extra_state;
    bool large; /* the conversions take an INTEGER(KIND=MPI_COUNT_KIND) */
};

/* Known by its address, and never called. */
static void no_conversion(void)
{
}
KEEL_FORTRAN_CALLBACK(no_conversion, mpi_conversion_fn_null);
KEEL_FORTRAN_CALLBACK(no_conversion, mpi_conversion_fn_null_c);

static int convert(struct datarep *datarep, conversion_function *function, void *userbuf,
                   MPI_Datatype datatype, MPI_Count count, void *filebuf, MPI_Offset position)
{
    int code = MPI_SUCCESS, narrow = (int)count;

    if (!datarep->large && narrow != count)
        return MPI_ERR_VALUE_TOO_LARGE;
    function(userbuf, &datatype, datarep->large ? (void *)&count : &narrow, filebuf, &position,
             &datarep->extra_state, &code);
    return code;
}

static int convert_read(void *userbuf, MPI_Datatype datatype, MPI_Count count, void *filebuf,
                        MPI_Offset position, void *state)
{
    return convert(state, ((struct datarep *)state)->read, userbuf, datatype, count, filebuf, position);
}

static int convert_write(void *userbuf, MPI_Datatype datatype, MPI_Count count, void *filebuf,
                         MPI_Offset position, void *state)
{
    return convert(state, ((struct datarep *)state)->write, userbuf, datatype, count, filebuf, position);
}

static int file_extent(MPI_Datatype datatype, MPI_Aint *extent, void *state)
{
    struct datarep *datarep = state;
    int code = MPI_SUCCESS;

    datarep->extent(&datatype, extent, &datarep->extra_state, &code);
    return code;
}

/* A program that is not position-independent has addresses of its own for these, so they are asked by name.
 */
static bool converts(keel_callback *function)
{
    return function != keel_name_mpi_conversion_fn_null_ && function != keel_name_mpi_conversion_fn_null_c_ &&
           function != keel_name___mpi_f08_callbacks_MOD_mpi_conversion_fn_null &&
           function != keel_name___mpi_f08_callbacks_MOD_mpi_conversion_fn_null_c &&
           function != no_conversion;
}

static int register_datarep(const char *name, size_t length, keel_callback *read, keel_callback *write,
                            keel_callback *extent, MPI_Aint extra_state, bool large)
{
    char c_name[KEEL_FORTRAN_TEXT_BYTES];
    struct datarep *state = malloc(sizeof *state);

    if (!state)
        return keel_foreign_raise("MPI_Register_datarep", MPI_COMM_SELF, MPI_ERR_NO_MEM, "out of memory");
    *state = (struct datarep){(conversion_function *)read, (conversion_function *)write,
                              (extent_function *)extent, extra_state, large};
    int code = MPI_Register_datarep_c(
        keel_fortran_trim(c_name, name, length), converts(read) ? convert_read : MPI_CONVERSION_FN_NULL_C,
        converts(write) ? convert_write : MPI_CONVERSION_FN_NULL_C, file_extent, state);
    if (code != MPI_SUCCESS)
        free(state);
    return code;
}

int keel_fortran_register_datarep(const char *datarep, keel_callback *read_conversion_fn,
                                  keel_callback *write_conversion_fn, keel_callback *dtype_file_extent_fn,
                                  const MPI_Aint *extra_state, size_t datarep_length)
{
    return register_datarep(datarep, datarep_length, read_conversion_fn, write_conversion_fn,
                            dtype_file_extent_fn, *extra_state, false);
}

int keel_fortran_register_datarep_c(const char *datarep, keel_callback *read_conversion_fn,
                                    keel_callback *write_conversion_fn, keel_callback *dtype_file_extent_fn,
                                    const MPI_Aint *extra_state, size_t datarep_length)
{
    return register_datarep(datarep, datarep_length, read_conversion_fn, write_conversion_fn,
                            dtype_file_extent_fn, *extra_state, true);
}
