/* The calls that make error handlers. */
#include "mpi/bodies.h"
#include "mpi/error/handler.h"

int keel_mpi_comm_create_errhandler(MPI_Comm_errhandler_function *comm_errhandler_fn,
                                    MPI_Errhandler *errhandler)
{
    return keel_errhandler_create("MPI_Comm_create_errhandler", KEEL_KIND_COMM, KEEL_C,
                                  (keel_callback *)comm_errhandler_fn, errhandler);
}

int keel_mpi_win_create_errhandler(MPI_Win_errhandler_function *win_errhandler_fn, MPI_Errhandler *errhandler)
{
    return keel_errhandler_create("MPI_Win_create_errhandler", KEEL_KIND_WIN, KEEL_C,
                                  (keel_callback *)win_errhandler_fn, errhandler);
}

int keel_mpi_file_create_errhandler(MPI_File_errhandler_function *file_errhandler_fn,
                                    MPI_Errhandler *errhandler)
{
    return keel_errhandler_create("MPI_File_create_errhandler", KEEL_KIND_FILE, KEEL_C,
                                  (keel_callback *)file_errhandler_fn, errhandler);
}

int keel_mpi_session_create_errhandler(MPI_Session_errhandler_function *session_errhandler_fn,
                                       MPI_Errhandler *errhandler)
{
    return keel_errhandler_create("MPI_Session_create_errhandler", KEEL_KIND_SESSION, KEEL_C,
                                  (keel_callback *)session_errhandler_fn, errhandler);
}

int keel_mpix_comm_create_errhandler_x(MPIX_Comm_errhandler_function_x *comm_errhandler_fn_x,
                                       MPIX_Destructor_function *destructor_fn, void *extra_state,
                                       MPI_Errhandler *errhandler)
{
    return keel_errhandler_create_stateful("MPIX_Comm_create_errhandler_x", KEEL_KIND_COMM,
                                           (keel_callback *)comm_errhandler_fn_x, destructor_fn, extra_state,
                                           errhandler);
}

int keel_mpix_win_create_errhandler_x(MPIX_Win_errhandler_function_x *comm_errhandler_fn_x,
                                      MPIX_Destructor_function *destructor_fn, void *extra_state,
                                      MPI_Errhandler *errhandler)
{
    return keel_errhandler_create_stateful("MPIX_Win_create_errhandler_x", KEEL_KIND_WIN,
                                           (keel_callback *)comm_errhandler_fn_x, destructor_fn, extra_state,
                                           errhandler);
}

int keel_mpix_file_create_errhandler_x(MPIX_File_errhandler_function_x *comm_errhandler_fn_x,
                                       MPIX_Destructor_function *destructor_fn, void *extra_state,
                                       MPI_Errhandler *errhandler)
{
    return keel_errhandler_create_stateful("MPIX_File_create_errhandler_x", KEEL_KIND_FILE,
                                           (keel_callback *)comm_errhandler_fn_x, destructor_fn, extra_state,
                                           errhandler);
}

int keel_mpix_session_create_errhandler_x(MPIX_Session_errhandler_function_x *comm_errhandler_fn_x,
                                          MPIX_Destructor_function *destructor_fn, void *extra_state,
                                          MPI_Errhandler *errhandler)
{
    return keel_errhandler_create_stateful("MPIX_Session_create_errhandler_x", KEEL_KIND_SESSION,
                                           (keel_callback *)comm_errhandler_fn_x, destructor_fn, extra_state,
                                           errhandler);
}
