/* What the generated entry points are made with. */
#ifndef KEEL_MPI_ENTRY_H
#define KEEL_MPI_ENTRY_H

#include "mpi/bodies.h"
#include "mpi/compat/refuse.h"
#include "mpi/core/call.h"

#include <limits.h>

/* Gives the function P<name> its second name, which a profiling tool may define instead. */
#define KEEL_PROFILED(name) extern __typeof__(P##name) name __attribute__((weak, alias("P" #name)))

/* What a call without _c reports of a number that may not fit. */
static inline int keel_narrow(MPI_Count value)
{
    return value < INT_MIN || value > INT_MAX ? MPI_UNDEFINED : (int)value;
}

#endif
