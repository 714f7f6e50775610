#include "mpi/core/status.h"

#include <stddef.h>

#include "mpi/bodies.h"

static int get_field(const char *name, const MPI_Status *status, size_t offset, int *value,
                     const char *argument)
{
    struct keel_call call = keel_query_anytime(name);
    if (keel_arg_status(&call, status) && keel_arg_pointer(&call, value, argument))
        memcpy(value, (const char *)status + offset, sizeof *value);
    return keel_call_end(&call);
}

static int set_field(const char *name, MPI_Status *status, size_t offset, int value)
{
    struct keel_call call = keel_query_anytime(name);
    if (keel_arg_status(&call, status))
        memcpy((char *)status + offset, &value, sizeof value);
    return keel_call_end(&call);
}

int keel_mpi_status_get_source(const MPI_Status *status, int *source)
{
    return get_field("MPI_Status_get_source", status, offsetof(MPI_Status, MPI_SOURCE), source, "source");
}

int keel_mpi_status_get_tag(const MPI_Status *status, int *tag)
{
    return get_field("MPI_Status_get_tag", status, offsetof(MPI_Status, MPI_TAG), tag, "tag");
}

int keel_mpi_status_get_error(const MPI_Status *status, int *error)
{
    return get_field("MPI_Status_get_error", status, offsetof(MPI_Status, MPI_ERROR), error, "error");
}

int keel_mpi_status_set_source(MPI_Status *status, int source)
{
    return set_field("MPI_Status_set_source", status, offsetof(MPI_Status, MPI_SOURCE), source);
}

int keel_mpi_status_set_tag(MPI_Status *status, int tag)
{
    return set_field("MPI_Status_set_tag", status, offsetof(MPI_Status, MPI_TAG), tag);
}

int keel_mpi_status_set_error(MPI_Status *status, int error)
{
    return set_field("MPI_Status_set_error", status, offsetof(MPI_Status, MPI_ERROR), error);
}

int keel_mpi_status_set_cancelled(MPI_Status *status, int flag)
{
    struct keel_call call = keel_query_anytime("MPI_Status_set_cancelled");
    if (keel_arg_status(&call, status))
        keel_status_set_hidden(status, (uint64_t)keel_status_bytes(status), flag != 0);
    return keel_call_end(&call);
}

int keel_mpi_test_cancelled(const MPI_Status *status, int *flag)
{
    struct keel_call call = keel_query_anytime("MPI_Test_cancelled");
    if (keel_arg_status(&call, status) && keel_arg_pointer(&call, flag, "flag"))
        *flag = keel_status_cancelled(status);
    return keel_call_end(&call);
}
