/* How the processes of a collective call on a file come to one outcome. */
#include "datatype/reduce.h"
#include "mpi/error/code.h"
#include "mpi/io/file.h"

void keel_io_run(struct keel_call *call, struct keel_comm *comm, struct keel_collective collective)
{
    struct keel_call inner = *call;
    inner.err = MPI_SUCCESS;
    keel_team_run(&inner, &comm->team, collective);
    keel_call_adopt(call, inner.err);
}

bool keel_io_agree(struct keel_call *call, struct keel_comm *comm, int64_t value, const char *argument)
{
    enum { FAILURE, GREATEST, LEAST, VOTES };
    int64_t votes[VOTES] = {[GREATEST] = value, [LEAST] = ~value};
    if (!keel_call_ok(call))
        votes[FAILURE] = (int64_t)keel_code_class(call->err) << 32 | comm->rank;

    struct keel_reduction greatest;
    keel_reduction_init(&greatest, KEEL_MAX, KEEL_INT64);
    keel_io_run(call, comm, keel_allreduce(votes, votes, VOTES, keel_combiner_of(&greatest)));

    int error_class = (int)(votes[FAILURE] >> 32);
    if (error_class != MPI_SUCCESS)
        keel_call_fail(call, error_class, "it failed on rank %d with %s", (int)(votes[FAILURE] & INT32_MAX),
                       keel_class_text(error_class));
    else if (argument && votes[GREATEST] != ~votes[LEAST])
        keel_call_fail(call, MPI_ERR_NOT_SAME, "%s is %lld on one process and %lld on another", argument,
                       ~(long long)votes[LEAST], (long long)votes[GREATEST]);
    return keel_call_ok(call);
}

int64_t keel_io_share(struct keel_call *call, struct keel_comm *comm, int64_t value)
{
    keel_io_run(call, comm, keel_bcast(&value, sizeof value, 0));
    return value;
}
