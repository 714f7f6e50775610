/* What can be asked of a communicator, and set on it. */
#include <string.h>

#include "mpi/bodies.h"
#include "mpi/comm/make.h"
#include "mpi/env/model.h"
#include "mpi/error/handler.h"

int keel_mpi_comm_rank(MPI_Comm comm, int *rank)
{
    struct keel_call call = keel_query_on_comm("MPI_Comm_rank", comm);
    if (keel_arg_pointer(&call, rank, "rank"))
        *rank = call.comm->rank;
    return keel_call_end(&call);
}

int keel_mpi_comm_size(MPI_Comm comm, int *size)
{
    struct keel_call call = keel_query_on_comm("MPI_Comm_size", comm);
    if (keel_arg_pointer(&call, size, "size"))
        *size = call.comm->size;
    return keel_call_end(&call);
}

int keel_mpi_comm_test_inter(MPI_Comm comm, int *flag)
{
    struct keel_call call = keel_query_on_comm("MPI_Comm_test_inter", comm);
    if (keel_arg_pointer(&call, flag, "flag"))
        *flag = call.comm->remote != NULL;
    return keel_call_end(&call);
}

int keel_mpi_comm_remote_size(MPI_Comm comm, int *size)
{
    struct keel_call call = keel_query_on_comm("MPI_Comm_remote_size", comm);
    if (keel_arg_intercomm(&call) && keel_arg_pointer(&call, size, "size"))
        *size = call.comm->partners.size;
    return keel_call_end(&call);
}

int keel_mpi_comm_group(MPI_Comm comm, MPI_Group *group)
{
    struct keel_call call = keel_call_on_comm("MPI_Comm_group", comm);
    if (keel_call_ok(&call))
        keel_group_give(&call, call.comm->local, group);
    return keel_call_end(&call);
}

int keel_mpi_comm_remote_group(MPI_Comm comm, MPI_Group *group)
{
    struct keel_call call = keel_call_on_comm("MPI_Comm_remote_group", comm);
    if (keel_arg_intercomm(&call))
        keel_group_give(&call, call.comm->remote, group);
    return keel_call_end(&call);
}

static int relation(const struct keel_comm *a, const struct keel_comm *b)
{
    if (a == b)
        return MPI_IDENT;
    if (!a->remote != !b->remote)
        return MPI_UNEQUAL;
    int local = keel_group_relation(a->local, b->local);
    int remote = a->remote ? keel_group_relation(a->remote, b->remote) : MPI_IDENT;
    if (local == MPI_UNEQUAL || remote == MPI_UNEQUAL)
        return MPI_UNEQUAL;
    return local == MPI_IDENT && remote == MPI_IDENT ? MPI_CONGRUENT : MPI_SIMILAR;
}

int keel_mpi_comm_compare(MPI_Comm comm1, MPI_Comm comm2, int *result)
{
    struct keel_call call = keel_query_anytime("MPI_Comm_compare");
    struct keel_comm *a = keel_arg_comm(&call, comm1, "comm1");
    struct keel_comm *b = keel_arg_comm(&call, comm2, "comm2");
    call.subject = (struct keel_subject *)a;
    if (keel_arg_pointer(&call, result, "result"))
        *result = relation(a, b);
    return keel_call_end(&call);
}

int keel_mpi_comm_set_name(MPI_Comm comm, const char *comm_name)
{
    struct keel_call call = keel_call_on_comm("MPI_Comm_set_name", comm);
    if (keel_arg_pointer(&call, comm_name, "comm_name"))
        keel_copy_string(call.comm->name, sizeof call.comm->name, comm_name);
    return keel_call_end(&call);
}

int keel_mpi_comm_get_name(MPI_Comm comm, char *comm_name, int *resultlen)
{
    const char *name = "MPI_Comm_get_name";
    struct keel_call call = comm == MPI_COMM_NULL ? keel_call_begin(name) : keel_call_on_comm(name, comm);
    if (keel_arg_pointer(&call, comm_name, "comm_name") && keel_arg_pointer(&call, resultlen, "resultlen"))
        *resultlen =
            keel_copy_string(comm_name, MPI_MAX_OBJECT_NAME, call.comm ? call.comm->name : "MPI_COMM_NULL");
    return keel_call_end(&call);
}

/* They are promises that the program makes. Keel keeps them on record, and needs none of them. */
static const char *const assertions[] = {
    "mpi_assert_no_any_tag",
    "mpi_assert_no_any_source",
    "mpi_assert_exact_length",
    "mpi_assert_allow_overtaking",
    "mpi_assert_strict_persistent_collective_ordering",
};

void keel_comm_take_hints(struct keel_comm *comm, const struct keel_info *info)
{
    for (size_t i = 0; comm && i < KEEL_COUNT_OF(assertions); i++) {
        const char *value = keel_info_find(info, assertions[i]);
        if (value && strcmp(value, "true") == 0)
            comm->assertions |= 1U << i;
        else if (value && strcmp(value, "false") == 0)
            comm->assertions &= ~(1U << i);
    }
}

int keel_mpi_comm_set_info(MPI_Comm comm, MPI_Info info)
{
    struct keel_call call = keel_call_on_comm("MPI_Comm_set_info", comm);
    keel_comm_take_hints(call.comm, keel_arg_info(&call, info));
    return keel_call_end(&call);
}

int keel_mpi_comm_get_info(MPI_Comm comm, MPI_Info *info_used)
{
    struct keel_call call = keel_call_on_comm("MPI_Comm_get_info", comm);
    if (!keel_arg_pointer(&call, info_used, "info_used"))
        return keel_call_end(&call);

    struct keel_info *info = keel_info_copy(&call, NULL);
    for (size_t i = 0; i < KEEL_COUNT_OF(assertions); i++)
        keel_info_put(&call, info, assertions[i], call.comm->assertions & 1U << i ? "true" : "false");
    keel_info_put(&call, info, "mpi_memory_alloc_kinds", KEEL_MEMORY_KINDS);
    keel_info_give(&call, info, info_used);
    return keel_call_end(&call);
}

int keel_mpi_comm_set_errhandler(MPI_Comm comm, MPI_Errhandler errhandler)
{
    struct keel_call call = keel_call_on_comm("MPI_Comm_set_errhandler", comm);
    keel_errhandler_set(&call, errhandler);
    return keel_call_end(&call);
}

int keel_mpi_comm_get_errhandler(MPI_Comm comm, MPI_Errhandler *errhandler)
{
    struct keel_call call = keel_call_on_comm("MPI_Comm_get_errhandler", comm);
    keel_errhandler_get(&call, errhandler);
    return keel_call_end(&call);
}

int keel_mpi_comm_call_errhandler(MPI_Comm comm, int errorcode)
{
    struct keel_call call = keel_call_on_comm("MPI_Comm_call_errhandler", comm);
    return keel_errhandler_call_and_end(&call, errorcode);
}
