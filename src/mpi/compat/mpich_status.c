/* Statuses of Fortran, which in MPICH's binary interface have the same bytes as those of C. */
#include "mpi/bodies.h"
#include "mpi/core/call.h"

#ifdef KEEL_ABI_MPICH

/* Set by the Fortran library, which has the variables that they point to. */
MPI_Fint *MPI_F_STATUS_IGNORE, *MPI_F_STATUSES_IGNORE;
MPI_F08_status *MPI_F08_STATUS_IGNORE, *MPI_F08_STATUSES_IGNORE;

_Static_assert(sizeof(MPI_Status) == sizeof(MPI_F08_status) &&
                   sizeof(MPI_Status) == MPI_F_STATUS_SIZE * sizeof(MPI_Fint),
               "a status is converted by copying it");

static bool is_status(const void *status)
{
    return status && status != MPI_STATUS_IGNORE && status != MPI_F_STATUS_IGNORE &&
           status != MPI_F_STATUSES_IGNORE && status != MPI_F08_STATUS_IGNORE &&
           status != MPI_F08_STATUSES_IGNORE;
}

static int convert(const char *name, const void *from, void *to)
{
    struct keel_call call = keel_query_anytime(name);

    if (is_status(from) && is_status(to))
        memmove(to, from, sizeof(MPI_Status));
    else
        keel_call_fail(&call, MPI_ERR_ARG, "a status is a null pointer or MPI_STATUS_IGNORE");
    return keel_call_end(&call);
}

int keel_mpi_status_c2f(const MPI_Status *c_status, MPI_Fint *f_status)
{
    return convert("MPI_Status_c2f", c_status, f_status);
}

int keel_mpi_status_c2f08(const MPI_Status *c_status, MPI_F08_status *f08_status)
{
    return convert("MPI_Status_c2f08", c_status, f08_status);
}

int keel_mpi_status_f2c(const MPI_Fint *f_status, MPI_Status *c_status)
{
    return convert("MPI_Status_f2c", f_status, c_status);
}

int keel_mpi_status_f2f08(const MPI_Fint *f_status, MPI_F08_status *f08_status)
{
    return convert("MPI_Status_f2f08", f_status, f08_status);
}

int keel_mpi_status_f082c(const MPI_F08_status *f08_status, MPI_Status *c_status)
{
    return convert("MPI_Status_f082c", f08_status, c_status);
}

int keel_mpi_status_f082f(const MPI_F08_status *f08_status, MPI_Fint *f_status)
{
    return convert("MPI_Status_f082f", f08_status, f_status);
}

#endif
