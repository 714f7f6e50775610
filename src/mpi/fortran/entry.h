/* What the generated entry points of Fortran are made with. */
#ifndef KEEL_MPI_FORTRAN_ENTRY_H
#define KEEL_MPI_FORTRAN_ENTRY_H

#include "mpi/fortran/bodies.h"
#include "mpi/fortran/section.h"

/* Exports a handle as the symbol `name`. */
#define KEEL_FORTRAN_CONSTANT(name, value) \
    __attribute__((visibility("default"))) const int keel_name_##name __asm__(#name) = (value)

/* The operators == and /= of every type of handle. */

static inline int keel_fortran_equal(const int *left, const int *right)
{
    return *left == *right;
}

static inline int keel_fortran_unequal(const int *left, const int *right)
{
    return *left != *right;
}

#endif
