/* MPICH's extensions, as far as they have a true answer in Keel. */
#include "mpi/bodies.h"
#include "mpi/comm/comm.h"

#ifdef KEEL_ABI_MPICH

int keel_mpix_gpu_query_support(int gpu_type, int *is_supported)
{
    struct keel_call call = keel_query_anytime("MPIX_GPU_query_support");

    if (gpu_type != MPIX_GPU_SUPPORT_CUDA && gpu_type != MPIX_GPU_SUPPORT_ZE &&
        gpu_type != MPIX_GPU_SUPPORT_HIP)
        keel_call_fail(&call, MPI_ERR_ARG, "gpu_type is %d, which is no kind of GPU", gpu_type);
    if (keel_arg_pointer(&call, is_supported, "is_supported"))
        *is_supported = false;
    return keel_call_end(&call);
}

int keel_mpix_query_cuda_support(void)
{
    return false;
}

int keel_mpix_query_hip_support(void)
{
    return false;
}

int keel_mpix_query_ze_support(void)
{
    return false;
}

int keel_mpix_comm_test_threadcomm(MPI_Comm comm, int *flag)
{
    struct keel_call call = keel_query_on_comm("MPIX_Comm_test_threadcomm", comm);

    if (keel_arg_pointer(&call, flag, "flag"))
        *flag = false;
    return keel_call_end(&call);
}

int keel_mpix_request_is_complete(MPI_Request request)
{
    int complete = false;

    return keel_mpi_request_get_status(request, &complete, MPI_STATUS_IGNORE) != MPI_SUCCESS || complete;
}

/* User-level failure mitigation. Keel brings a rank back or ends the job, so a program never sees one fail.
 */

static int give_no_ranks(const char *name, MPI_Comm comm, MPI_Group *group)
{
    struct keel_call call = keel_query_on_comm(name, comm);

    if (keel_arg_pointer(&call, group, "failedgrp"))
        *group = MPI_GROUP_EMPTY;
    return keel_call_end(&call);
}

int keel_mpix_comm_get_failed(MPI_Comm comm, MPI_Group *failedgrp)
{
    return give_no_ranks("MPIX_Comm_get_failed", comm, failedgrp);
}

int keel_mpix_comm_failure_get_acked(MPI_Comm comm, MPI_Group *failedgrp)
{
    return give_no_ranks("MPIX_Comm_failure_get_acked", comm, failedgrp);
}

int keel_mpix_comm_failure_ack(MPI_Comm comm)
{
    struct keel_call call = keel_query_on_comm("MPIX_Comm_failure_ack", comm);

    return keel_call_end(&call);
}

int keel_mpix_comm_shrink(MPI_Comm comm, MPI_Comm *newcomm)
{
    return keel_mpi_comm_split(comm, 0, 0, newcomm);
}

int keel_mpix_comm_agree(MPI_Comm comm, int *flag)
{
    int mine = flag ? *flag : 0;

    return keel_mpi_allreduce(&mine, flag, 1, MPI_INT, MPI_BAND, comm);
}

#endif
