/* The life of a communicator. */
#include "mpi/comm/comm.h"

#include <stdlib.h>

#include "mpi/bodies.h"
#include "mpi/collective/habit.h"
#include "mpi/comm/make.h"
#include "mpi/env/model.h"
#include "mpi/error/handler.h"
#include "mpi/p2p/buffer.h"
#include "mpi/topology/topology.h"
#include "rank/collectives.h"

enum { WORLD_CONTEXT = 0, SELF_CONTEXT = KEEL_LANES, MINTER_SHIFT = 43 };

struct keel_comm *keel_comm_world, *keel_comm_self;

uint64_t keel_context_mint(void)
{
    static uint64_t minted;
    return ((uint64_t)keel_self.rank + 1) << MINTER_SHIFT | minted++ * KEEL_LANES;
}

struct keel_comm *keel_arg_comm(struct keel_call *call, MPI_Comm handle, const char *argument)
{
    struct keel_comm *comm = keel_comm_find(handle);
    if (comm)
        return comm;
    if (!keel_is_open())
        keel_call_fail_closed(call);
    else if (handle == MPI_COMM_WORLD || handle == MPI_COMM_SELF)
        keel_call_fail(call, MPI_ERR_COMM,
                       "%s is predefined, and exists only between MPI_Init and MPI_Finalize", argument);
    else
        keel_call_fail_handle(call, KEEL_KIND_COMM, KEEL_BITS(handle), argument);
    return NULL;
}

struct keel_call keel_frame_on_bad_comm(const char *name, MPI_Comm handle, bool entered)
{
    struct keel_call call = {.name = name, .entered = entered};
    /* Another thread may just have made a communicator with this very handle. */
    call.comm = keel_arg_comm(&call, handle, "comm");
    call.subject = (struct keel_subject *)call.comm;
    return call;
}

bool keel_arg_intracomm(struct keel_call *call)
{
    if (keel_call_ok(call) && call->comm->remote)
        keel_call_fail(call, MPI_ERR_COMM, "comm is an intercommunicator");
    return keel_call_ok(call);
}

bool keel_arg_intercomm(struct keel_call *call)
{
    if (keel_call_ok(call) && !call->comm->remote)
        keel_call_fail(call, MPI_ERR_COMM, "comm is not an intercommunicator");
    return keel_call_ok(call);
}

void keel_team_run(struct keel_call *call, struct keel_team *team, struct keel_collective collective)
{
    if (!keel_call_ok(call))
        return;
    collective.flags |= KEEL_INTERNAL;
    struct keel_plan *plan = keel_plan_make(team, &collective);
    if (!plan) /* an error here alone would leave the other members waiting for ever */
        keel_rank_abort(EXIT_FAILURE, "there is no memory for a collective operation");
    if (keel_plan_start(plan, NULL, NULL) == KEEL_POST_STARTED)
        keel_rank_wait(keel_plan_done, plan);
    if (keel_plan_mismatch(plan))
        keel_call_fail(call, MPI_ERR_NOT_SAME, "rank %d is in another collective call",
                       keel_plan_mismatch(plan)->member);
    keel_plan_release(plan);
}

uint64_t keel_comm_share_context(struct keel_call *call, struct keel_comm *comm)
{
    uint64_t context = keel_context_mint();
    keel_team_run(call, keel_comm_everyone(comm), keel_bcast(&context, sizeof context, 0));
    return context;
}

void keel_comm_set_context(struct keel_comm *comm, uint64_t context)
{
    comm->context = context;
    comm->team.context = context + KEEL_LANE_COLLECTIVE;
    comm->whole.context = context + KEEL_LANE_WHOLE;
}

static struct keel_team team_of(const struct keel_group *group)
{
    return keel_rank_team(group->members, group->rank);
}

static void add_remote_group(struct keel_call *call, struct keel_comm *comm, struct keel_group *remote)
{
    keel_retain(&remote->object);
    comm->remote = remote;
    comm->partners = comm->team.remote = remote->members;
    bool local_first = keel_member(&comm->local->members, 0) < keel_member(&remote->members, 0);
    comm->both = local_first ? keel_group_union(call, comm->local, remote)
                             : keel_group_union(call, remote, comm->local);
    if (comm->both)
        comm->whole = team_of(comm->both);
}

static void fill(struct keel_comm *comm, struct keel_group *local, uint64_t context,
                 struct keel_errhandler *errhandler)
{
    keel_subject_use(&comm->subject, errhandler);
    keel_retain(&local->object);
    comm->local = local;
    comm->rank = local->rank;
    comm->size = local->members.size;
    comm->partners = local->members;
    comm->team = team_of(local);
    keel_comm_set_context(comm, context);
}

static void destroy(struct keel_object *object)
{
    struct keel_comm *comm = (struct keel_comm *)object;
    keel_habits_forget(comm);
    keel_team_leave(&comm->team);
    keel_team_leave(&comm->whole);
    keel_subject_use(&comm->subject, NULL);
    keel_group_release(comm->local);
    keel_group_release(comm->remote);
    keel_group_release(comm->both);
    keel_topology_release(comm->topology);
    free(comm);
}

struct keel_comm *keel_comm_make(struct keel_call *call, struct keel_group *local, struct keel_group *remote,
                                 uint64_t context, struct keel_errhandler *errhandler)
{
    struct keel_comm *comm =
        keel_call_ok(call) ? keel_object_create(call, KEEL_KIND_COMM, sizeof *comm, destroy) : NULL;
    if (!comm)
        return NULL;
    fill(comm, local, context, errhandler);
    if (remote) {
        add_remote_group(call, comm, remote);
        keel_comm_set_context(comm, context);
    }
    if (keel_call_ok(call))
        return comm;
    keel_object_free(&comm->subject.object);
    return NULL;
}

void keel_comms_open_world(struct keel_call *call)
{
    static struct keel_comm world = {.subject.object = KEEL_PREDEFINED(KEEL_KIND_COMM, MPI_COMM_WORLD),
                                     .name = "MPI_COMM_WORLD"};
    static struct keel_comm self = {.subject.object = KEEL_PREDEFINED(KEEL_KIND_COMM, MPI_COMM_SELF),
                                    .name = "MPI_COMM_SELF"};
    struct keel_group *all = keel_group_of_range(call, 0, 1, keel_self.ranks);
    struct keel_group *one = keel_group_of_range(call, keel_self.rank, 1, 1);
    if (all && one) {
        fill(&world, all, WORLD_CONTEXT, &keel_errors_are_fatal);
        fill(&self, one, SELF_CONTEXT, &keel_errors_are_fatal);
        keel_comm_world = &world;
        keel_comm_self = &self;
    }
    keel_group_release(all);
    keel_group_release(one);
}

int keel_comm_give_and_end(struct keel_call *call, struct keel_comm *comm, MPI_Comm *handle)
{
    if (comm && !keel_call_ok(call)) {
        keel_object_free(&comm->subject.object);
        comm = NULL;
    }
    if (handle)
        *handle = keel_comm_handle(comm);
    return keel_call_end(call);
}

static int free_comm(const char *name, MPI_Comm *handle, bool together)
{
    struct keel_call call = handle ? keel_call_on_comm(name, *handle) : keel_call_begin(name);
    struct keel_comm *comm = call.comm;
    if (!keel_arg_pointer(&call, handle, "comm") || !comm)
        return keel_call_end(&call);

    if (!comm->subject.object.destroy)
        keel_call_fail(&call, MPI_ERR_COMM, "comm is predefined, and cannot be freed");
    keel_attrs_clear(&call, &comm->subject.object, &comm->attrs);
    if (keel_call_ok(&call))
        keel_buffer_detach(&comm->buffer);
    if (together)
        keel_team_run(&call, keel_comm_everyone(comm), keel_barrier());
    if (keel_call_ok(&call)) {
        keel_object_free(&comm->subject.object);
        *handle = MPI_COMM_NULL;
    }
    return keel_call_end(&call);
}

int keel_mpi_comm_free(MPI_Comm *comm)
{
    return free_comm("MPI_Comm_free", comm, false);
}

int keel_mpi_comm_disconnect(MPI_Comm *comm)
{
    return free_comm("MPI_Comm_disconnect", comm, true);
}
