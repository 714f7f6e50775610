/* The making of an intercommunicator from two groups. */
#include <stdlib.h>

#include "mpi/bodies.h"
#include "mpi/comm/make.h"
#include "mpi/error/handler.h"

/* What the two leaders tell each other first, and then their groups. */
struct offer {
    uint64_t context;
    int32_t size;
    int32_t error_class; /* of the leader's own arguments, which its group cannot check */
};

/* One side of the making. Only its leader knows the other leader and the line to it. */
struct side {
    struct keel_group *group;
    int leader;
    struct keel_line followers, leaders;
    int other_leader; /* in the job */
    int error_class;
};

static struct offer agree(const struct side *side)
{
    struct offer mine = {keel_context_mint(), side->group->members.size, side->error_class}, theirs = mine;
    if (side->group->rank == side->leader && mine.error_class == MPI_SUCCESS) {
        keel_line_swap(side->leaders, side->other_leader, keel_data_bytes(&mine, sizeof mine),
                       keel_data_bytes(&theirs, sizeof theirs));
        theirs.context = keel_min(mine.context, theirs.context);
    }
    keel_line_spread(side->followers, side->group, side->leader, keel_data_bytes(&theirs, sizeof theirs));
    return theirs;
}

static struct keel_group *learn_other_group(struct keel_call *call, const struct side *side, int size)
{
    const struct keel_members *members = &side->group->members;
    int *theirs = keel_call_alloc(call, (size_t)size + (size_t)members->size, sizeof *theirs);
    if (!theirs)
        return NULL;
    struct keel_data data = keel_data_bytes(theirs, (size_t)size * sizeof *theirs);
    if (side->group->rank == side->leader) {
        int *mine = theirs + size;
        for (int i = 0; i < members->size; i++)
            mine[i] = keel_member(members, i);
        keel_line_swap(side->leaders, side->other_leader,
                       keel_data_bytes(mine, (size_t)members->size * sizeof *mine), data);
    }
    keel_line_spread(side->followers, side->group, side->leader, data);
    struct keel_group *group = keel_group_in(keel_group_of(call, theirs, size), side->group->session);
    free(theirs);
    return group;
}

static struct keel_comm *make_intercomm(struct keel_call *call, struct keel_group *local,
                                        struct keel_group *remote, uint64_t context)
{
    for (int i = 0; keel_call_ok(call) && i < remote->members.size; i++)
        if (keel_group_find(local, keel_member(&remote->members, i)) != MPI_UNDEFINED)
            keel_call_fail(call, MPI_ERR_COMM, "the local and the remote group overlap");
    return keel_comm_make(call, local, remote, context, call->subject->errhandler);
}

static void arg_other_leader(struct keel_call *call, struct side *side, MPI_Comm peer_comm, int remote_leader,
                             int tag)
{
    struct keel_comm *peer = keel_arg_comm(call, peer_comm, "peer_comm");
    if (!peer) {
        side->error_class = MPI_ERR_COMM;
    } else if (!keel_arg_tag(call, tag, "tag")) {
        side->error_class = MPI_ERR_TAG;
    } else if (!keel_arg_rank_in(call, &peer->partners, remote_leader, "remote_leader")) {
        side->error_class = MPI_ERR_RANK;
    } else {
        side->other_leader = keel_member(&peer->partners, remote_leader);
        side->leaders = (struct keel_line){peer->context + KEEL_LANE_LEADERS, tag};
        if (side->other_leader == keel_self.rank) {
            keel_call_fail(call, MPI_ERR_RANK, "remote_leader is the local leader itself");
            side->error_class = MPI_ERR_RANK;
        }
    }
}

int keel_mpi_intercomm_create(MPI_Comm local_comm, int local_leader, MPI_Comm peer_comm, int remote_leader,
                              int tag, MPI_Comm *newintercomm)
{
    struct keel_call call = keel_call_on_comm("MPI_Intercomm_create", local_comm);
    if (!keel_arg_intracomm(&call) || !keel_arg_pointer(&call, newintercomm, "newintercomm") ||
        !keel_arg_rank_in(&call, &call.comm->partners, local_leader, "local_leader"))
        return keel_comm_give_and_end(&call, NULL, newintercomm);

    struct side side = {.group = call.comm->local,
                        .leader = local_leader,
                        .followers = {call.comm->context + KEEL_LANE_FOLLOWERS, 0}};
    if (call.comm->rank == local_leader)
        arg_other_leader(&call, &side, peer_comm, remote_leader, tag);
    struct offer offer = agree(&side);
    if (offer.error_class != MPI_SUCCESS) {
        keel_call_fail(&call, offer.error_class,
                       "the local leader has a bad peer_comm, remote_leader or tag");
        return keel_comm_give_and_end(&call, NULL, newintercomm);
    }
    struct keel_group *remote = learn_other_group(&call, &side, offer.size);
    struct keel_comm *made = make_intercomm(&call, side.group, remote, offer.context);
    keel_group_release(remote);
    return keel_comm_give_and_end(&call, made, newintercomm);
}

static struct keel_comm *join_groups(struct keel_call *call, struct side *side, struct keel_group *remote,
                                     int remote_leader)
{
    if (!keel_call_ok(call) || side->group == &keel_group_empty || remote == &keel_group_empty)
        return NULL;
    if (side->group->rank == MPI_UNDEFINED)
        keel_call_fail(call, MPI_ERR_GROUP, "this process is not in local_group");
    keel_arg_rank_in(call, &side->group->members, side->leader, "local_leader");
    keel_arg_rank_in(call, &remote->members, remote_leader, "remote_leader");
    if (!keel_call_ok(call))
        return NULL;

    /* It is made first, so that groups that overlap fail before anybody waits. */
    struct keel_comm *comm = make_intercomm(call, side->group, remote, 0);
    side->other_leader = keel_member(&remote->members, remote_leader);
    side->leaders = (struct keel_line){side->followers.context, side->followers.tag + 1};
    if (comm)
        keel_comm_set_context(comm, agree(side).context);
    return comm;
}

int keel_mpi_intercomm_create_from_groups(MPI_Group local_group, int local_leader, MPI_Group remote_group,
                                          int remote_leader, const char *stringtag, MPI_Info info,
                                          MPI_Errhandler errhandler, MPI_Comm *newintercomm)
{
    struct keel_call call = keel_call_begin("MPI_Intercomm_create_from_groups");
    struct keel_subject stand_in = {KEEL_PREDEFINED(KEEL_KIND_COMM, MPI_COMM_NULL),
                                    keel_arg_errhandler(&call, errhandler, KEEL_KIND_COMM)};
    call.subject = &stand_in;
    struct side side = {.group = keel_arg_group(&call, local_group, "local_group"), .leader = local_leader};
    struct keel_group *remote = keel_arg_group(&call, remote_group, "remote_group");
    side.followers = keel_arg_stringtag(&call, stringtag);
    struct keel_info *hints = keel_arg_info(&call, info);
    keel_arg_pointer(&call, newintercomm, "newintercomm");
    struct keel_comm *made = join_groups(&call, &side, remote, remote_leader);
    keel_comm_take_hints(made, hints);
    return keel_comm_give_and_end(&call, made, newintercomm);
}
