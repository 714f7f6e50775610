#include "mpi/fortran/markers.h"

/* gfortran aligns a COMMON block this much at most, and the linker warns of a definition with less. */
#define BLOCK _Alignas(32)

BLOCK struct keel_first_block keel_first_block;
BLOCK struct keel_second_block keel_second_block;
BLOCK char keel_argv_block[2];
BLOCK int keel_unweighted, keel_weights_empty, keel_buffer_automatic;

BLOCK MPI_F08_status keel_f08_status_ignore, keel_f08_statuses_ignore;
int keel_f08_bottom, keel_f08_in_place, keel_f08_buffer_automatic;
int keel_f08_errcodes_ignore, keel_f08_unweighted, keel_f08_weights_empty;
char keel_f08_argv_null, keel_f08_argvs_null;

__attribute__((constructor)) static void tell_c(void)
{
    MPI_F_STATUS_IGNORE = (MPI_Fint *)&keel_first_block.status_ignore;
    MPI_F_STATUSES_IGNORE = (MPI_Fint *)&keel_second_block.statuses_ignore;
    MPI_F08_STATUS_IGNORE = &keel_f08_status_ignore;
    MPI_F08_STATUSES_IGNORE = &keel_f08_statuses_ignore;
}
