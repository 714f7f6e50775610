/* Duplicates of communicators. */
#include <stdlib.h>

#include "mpi/bodies.h"
#include "mpi/comm/make.h"
#include "mpi/request/task.h"
#include "mpi/topology/topology.h"

static struct keel_comm *make_twin(struct keel_call *call, struct keel_comm *parent, uint64_t context)
{
    return keel_comm_make(call, parent->local, parent->remote, context, parent->subject.errhandler);
}

struct keel_comm *keel_comm_clone(struct keel_call *call, struct keel_comm *parent)
{
    return make_twin(call, parent, keel_comm_share_context(call, parent));
}

static void inherit(struct keel_call *call, struct keel_comm *twin, const struct keel_info *hints)
{
    struct keel_comm *parent = call->comm;
    if (!twin)
        return;
    keel_comm_take_hints(twin, hints);
    twin->topology = keel_topology_retain(parent->topology);
    keel_attrs_copy(call, &parent->subject.object, &parent->attrs, &twin->subject.object, &twin->attrs);
}

static int duplicate(const char *name, MPI_Comm comm, MPI_Info info, MPI_Comm *newcomm)
{
    struct keel_call call = keel_call_on_comm(name, comm);
    struct keel_info *hints = keel_arg_info(&call, info);
    if (!keel_arg_pointer(&call, newcomm, "newcomm"))
        return keel_comm_give_and_end(&call, NULL, newcomm);
    struct keel_comm *twin = keel_comm_clone(&call, call.comm);
    inherit(&call, twin, hints);
    return keel_comm_give_and_end(&call, twin, newcomm);
}

int keel_mpi_comm_dup(MPI_Comm comm, MPI_Comm *newcomm)
{
    return duplicate("MPI_Comm_dup", comm, MPI_INFO_NULL, newcomm);
}

int keel_mpi_comm_dup_with_info(MPI_Comm comm, MPI_Info info, MPI_Comm *newcomm)
{
    return duplicate("MPI_Comm_dup_with_info", comm, info, newcomm);
}

/* A non-blocking duplicate is whole from the start, but for its context. */
struct birth {
    struct keel_comm *twin; /* a reference */
    uint64_t context;
};

static void on_context(struct keel_plan *plan, void *argument)
{
    struct keel_task *task = argument;
    struct birth *birth = task->state;
    keel_comm_set_context(birth->twin, birth->context);
    keel_comm_release(birth->twin);
    free(birth);
    keel_plan_release(plan);
    keel_task_complete(task);
}

static struct keel_task *fetch_context(struct keel_call *call, struct keel_comm *twin)
{
    static const struct keel_task_ops ops = {.collective = true};
    struct birth *birth = keel_call_alloc(call, 1, sizeof *birth);
    struct keel_task *task = birth ? keel_task_create(call, &ops) : NULL;
    if (!task) {
        free(birth);
        return NULL;
    }
    *birth = (struct birth){twin, keel_context_mint()};
    struct keel_collective bcast = keel_bcast(&birth->context, sizeof birth->context, 0);
    bcast.flags |= KEEL_INTERNAL;
    struct keel_plan *plan = keel_plan_make(keel_comm_everyone(call->comm), &bcast);
    if (!plan) {
        keel_call_fail(call, MPI_ERR_NO_MEM, "no memory for a collective operation");
        keel_task_discard(task);
        free(birth);
        return NULL;
    }
    keel_comm_retain(twin);
    task->state = birth;
    if (keel_plan_start(plan, on_context, task) == KEEL_POST_DONE)
        on_context(plan, task);
    return task;
}

static int begin_duplicate(const char *name, MPI_Comm comm, MPI_Info info, MPI_Comm *newcomm,
                           MPI_Request *request)
{
    struct keel_call call = keel_call_on_comm(name, comm);
    struct keel_info *hints = keel_arg_info(&call, info);
    if (!keel_arg_pointer(&call, newcomm, "newcomm") || !keel_arg_pointer(&call, request, "request"))
        return keel_comm_give_and_end(&call, NULL, newcomm);

    struct keel_comm *twin = make_twin(&call, call.comm, keel_context_mint());
    struct keel_task *task = twin ? fetch_context(&call, twin) : NULL;
    inherit(&call, twin, hints);
    *request = task && keel_call_ok(&call) ? keel_task_handle(task) : MPI_REQUEST_NULL;
    if (task && !keel_call_ok(&call))
        keel_task_abandon(task);
    return keel_comm_give_and_end(&call, twin, newcomm);
}

int keel_mpi_comm_idup(MPI_Comm comm, MPI_Comm *newcomm, MPI_Request *request)
{
    return begin_duplicate("MPI_Comm_idup", comm, MPI_INFO_NULL, newcomm, request);
}

int keel_mpi_comm_idup_with_info(MPI_Comm comm, MPI_Info info, MPI_Comm *newcomm, MPI_Request *request)
{
    return begin_duplicate("MPI_Comm_idup_with_info", comm, info, newcomm, request);
}
