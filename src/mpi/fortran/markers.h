/* The variables whose addresses stand for MPI_IN_PLACE and its like. Their names and layouts are MPICH's.
 * A program has its own copies of some, which then take the place of the library's. */
#ifndef KEEL_MPI_FORTRAN_MARKERS_H
#define KEEL_MPI_FORTRAN_MARKERS_H

#include <mpi.h>

#pragma GCC visibility push(default)

/* The COMMON blocks of mpif.h and the module mpi. */
extern struct keel_first_block {
    int bottom, in_place;
    MPI_Status status_ignore;
} keel_first_block __asm__("mpipriv1_");
extern struct keel_second_block {
    MPI_Status statuses_ignore;
    int errcodes_ignore;
} keel_second_block __asm__("mpipriv2_");
extern char keel_argv_block[2] __asm__("mpiprivc_");
extern int keel_unweighted __asm__("mpifcmb5_");
extern int keel_weights_empty __asm__("mpifcmb9_");
extern int keel_buffer_automatic __asm__("mpifcmba_");

/* The variables of the module mpi_f08. */
extern int keel_f08_bottom __asm__("MPIR_F08_MPI_BOTTOM");
extern int keel_f08_in_place __asm__("MPIR_F08_MPI_IN_PLACE");
extern MPI_F08_status keel_f08_status_ignore __asm__("MPIR_F08_MPI_STATUS_IGNORE_OBJ");
extern MPI_F08_status keel_f08_statuses_ignore __asm__("MPIR_F08_MPI_STATUSES_IGNORE_OBJ");
extern int keel_f08_buffer_automatic __asm__("__mpi_f08_link_constants_MOD_mpi_buffer_automatic");
extern int keel_f08_errcodes_ignore __asm__("__mpi_f08_link_constants_MOD_mpi_errcodes_ignore");
extern int keel_f08_unweighted __asm__("__mpi_f08_link_constants_MOD_mpi_unweighted");
extern int keel_f08_weights_empty __asm__("__mpi_f08_link_constants_MOD_mpi_weights_empty");
extern char keel_f08_argv_null __asm__("__mpi_f08_link_constants_MOD_mpi_argv_null");
extern char keel_f08_argvs_null __asm__("__mpi_f08_link_constants_MOD_mpi_argvs_null");

#pragma GCC visibility pop

#endif
