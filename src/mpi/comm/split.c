/* Communicators of some of another's processes, or of all in a new order. */
#include <stdlib.h>
#include <string.h>

#include "mpi/bodies.h"
#include "mpi/comm/make.h"
#include "mpi/env/model.h"
#include "mpi/error/handler.h"

/* What each process tells all the others. */
struct wish {
    uint64_t context;
    int32_t colour, key;
};

static int compare_keys(const void *a, const void *b, void *argument)
{
    const struct wish *wishes = argument;
    int i = *(const int *)a, j = *(const int *)b;
    if (wishes[i].key != wishes[j].key)
        return wishes[i].key < wishes[j].key ? -1 : 1;
    return i - j;
}

/* The members of one side that have this colour, ordered by key. */
static struct keel_group *gather_colour(struct keel_call *call, const struct keel_comm *parent,
                                        const struct keel_group *side, struct wish *wishes, int colour)
{
    if (parent->both)
        wishes += keel_group_find(parent->both, keel_member(&side->members, 0));
    int *chosen = keel_call_alloc(call, (size_t)side->members.size, sizeof *chosen), size = 0;
    if (!chosen)
        return NULL;
    for (int rank = 0; rank < side->members.size; rank++)
        if (wishes[rank].colour == colour)
            chosen[size++] = rank;
    qsort_r(chosen, (size_t)size, sizeof *chosen, compare_keys, wishes);
    for (int i = 0; i < size; i++)
        chosen[i] = keel_member(&side->members, chosen[i]);
    struct keel_group *group = keel_group_in(keel_group_of(call, chosen, size), side->session);
    free(chosen);
    return group;
}

/* Everyone's, for free(). */
static struct wish *share_wishes(struct keel_call *call, struct keel_comm *parent, int colour, int key)
{
    struct keel_team *everyone = keel_comm_everyone(parent);
    struct wish mine = {keel_context_mint(), colour, key};
    struct wish *wishes = keel_call_alloc(call, (size_t)everyone->local.size, sizeof mine);
    keel_team_run(call, everyone, keel_allgather(&mine, wishes, sizeof mine));
    return wishes;
}

struct keel_comm *keel_comm_divide(struct keel_call *call, struct keel_comm *parent, int colour, int key)
{
    struct wish *wishes = share_wishes(call, parent, colour, key);
    struct keel_comm *comm = NULL;
    if (keel_call_ok(call) && colour != MPI_UNDEFINED) {
        struct keel_group *local = gather_colour(call, parent, parent->local, wishes, colour);
        struct keel_group *remote =
            parent->remote ? gather_colour(call, parent, parent->remote, wishes, colour) : NULL;
        if (remote != &keel_group_empty)
            comm = keel_comm_make(call, local, remote, wishes[0].context, parent->subject.errhandler);
        keel_group_release(local);
        keel_group_release(remote);
    }
    free(wishes);
    return comm;
}

int keel_mpi_comm_split(MPI_Comm comm, int color, int key, MPI_Comm *newcomm)
{
    struct keel_call call = keel_call_on_comm("MPI_Comm_split", comm);
    if (color < 0 && color != MPI_UNDEFINED)
        keel_call_fail(&call, MPI_ERR_ARG, "color is negative (%d)", color);
    bool ok = keel_arg_pointer(&call, newcomm, "newcomm");
    return keel_comm_give_and_end(&call, ok ? keel_comm_divide(&call, call.comm, color, key) : NULL, newcomm);
}

/* A split of both sides as one, by `high`. If they say the same, they keep the order they have in `both`. */
int keel_mpi_intercomm_merge(MPI_Comm intercomm, int high, MPI_Comm *newintracomm)
{
    struct keel_call call = keel_call_on_comm("MPI_Intercomm_merge", intercomm);
    if (!keel_arg_intercomm(&call) || !keel_arg_pointer(&call, newintracomm, "newintracomm"))
        return keel_comm_give_and_end(&call, NULL, newintracomm);

    struct wish *wishes = share_wishes(&call, call.comm, 0, high != 0);
    struct keel_comm *merged = NULL;
    if (keel_call_ok(&call)) {
        struct keel_group *all = gather_colour(&call, call.comm, call.comm->both, wishes, 0);
        merged = keel_comm_make(&call, all, NULL, wishes[0].context, call.subject->errhandler);
        keel_group_release(all);
    }
    free(wishes);
    return keel_comm_give_and_end(&call, merged, newintracomm);
}

/* The one piece of hardware that ranks are known to share, wherever they are restored, is their host's
 * memory: the ranks of a host are only ever moved together. */
static int colour_of_type(struct keel_call *call, int split_type, const struct keel_info *info)
{
    if (split_type == MPI_COMM_TYPE_SHARED)
        return keel_rank_host(keel_self.rank);
    if (split_type == MPI_UNDEFINED || split_type == MPI_COMM_TYPE_HW_UNGUIDED)
        return MPI_UNDEFINED;
    if (split_type != MPI_COMM_TYPE_HW_GUIDED && split_type != MPI_COMM_TYPE_RESOURCE_GUIDED) {
        keel_call_fail(call, MPI_ERR_ARG, "split_type (%d) is not a type of split", split_type);
        return MPI_UNDEFINED;
    }
    const char *resource = keel_info_find(info, "mpi_hw_resource_type");
    if (resource)
        return strcmp(resource, "mpi_shared_memory") == 0 ? keel_rank_host(keel_self.rank) : MPI_UNDEFINED;
    const char *pset =
        split_type == MPI_COMM_TYPE_RESOURCE_GUIDED ? keel_info_find(info, "mpi_pset_name") : NULL;
    int first, size;
    return pset && keel_pset_find(pset, &first, &size) ? first : MPI_UNDEFINED;
}

int keel_mpi_comm_split_type(MPI_Comm comm, int split_type, int key, MPI_Info info, MPI_Comm *newcomm)
{
    struct keel_call call = keel_call_on_comm("MPI_Comm_split_type", comm);
    struct keel_info *hints = keel_arg_info(&call, info);
    int colour = colour_of_type(&call, split_type, hints);
    bool ok = keel_arg_pointer(&call, newcomm, "newcomm");
    struct keel_comm *part = ok ? keel_comm_divide(&call, call.comm, colour, key) : NULL;
    keel_comm_take_hints(part, hints);
    return keel_comm_give_and_end(&call, part, newcomm);
}

static struct keel_group *arg_subgroup(struct keel_call *call, MPI_Group handle)
{
    struct keel_group *group = keel_arg_group(call, handle, "group");
    for (int i = 0; keel_call_ok(call) && i < group->members.size; i++)
        if (keel_group_find(call->comm->local, keel_member(&group->members, i)) == MPI_UNDEFINED)
            keel_call_fail(call, MPI_ERR_GROUP, "rank %d of group is not in comm", i);
    return group;
}

int keel_mpi_comm_create(MPI_Comm comm, MPI_Group group, MPI_Comm *newcomm)
{
    struct keel_call call = keel_call_on_comm("MPI_Comm_create", comm);
    struct keel_group *part = arg_subgroup(&call, group);
    if (!keel_arg_pointer(&call, newcomm, "newcomm"))
        return keel_comm_give_and_end(&call, NULL, newcomm);

    bool inside = part->rank != MPI_UNDEFINED;
    struct keel_comm *made = NULL;
    if (call.comm->remote) {
        made = keel_comm_divide(&call, call.comm, inside ? 0 : MPI_UNDEFINED, part->rank);
    } else {
        uint64_t context = keel_comm_share_context(&call, call.comm);
        if (inside)
            made = keel_comm_make(&call, part, NULL, context, call.subject->errhandler);
    }
    return keel_comm_give_and_end(&call, made, newcomm);
}

/* Collective over the group alone. */
static struct keel_comm *make_among(struct keel_call *call, struct keel_group *group, struct keel_line line)
{
    if (!keel_call_ok(call) || group->rank == MPI_UNDEFINED)
        return NULL;
    uint64_t context = keel_context_mint();
    keel_line_spread(line, group, 0, keel_data_bytes(&context, sizeof context));
    return keel_comm_make(call, group, NULL, context, call->subject->errhandler);
}

int keel_mpi_comm_create_group(MPI_Comm comm, MPI_Group group, int tag, MPI_Comm *newcomm)
{
    struct keel_call call = keel_call_on_comm("MPI_Comm_create_group", comm);
    struct keel_group *part = arg_subgroup(&call, group);
    if (!keel_arg_intracomm(&call) || !keel_arg_tag(&call, tag, "tag") ||
        !keel_arg_pointer(&call, newcomm, "newcomm"))
        return keel_comm_give_and_end(&call, NULL, newcomm);
    struct keel_line line = {call.comm->context + KEEL_LANE_TAGGED, tag};
    return keel_comm_give_and_end(&call, make_among(&call, part, line), newcomm);
}

int keel_mpi_comm_create_from_group(MPI_Group group, const char *stringtag, MPI_Info info,
                                    MPI_Errhandler errhandler, MPI_Comm *newcomm)
{
    struct keel_call call = keel_call_begin("MPI_Comm_create_from_group");
    struct keel_subject stand_in = {KEEL_PREDEFINED(KEEL_KIND_COMM, MPI_COMM_NULL),
                                    keel_arg_errhandler(&call, errhandler, KEEL_KIND_COMM)};
    call.subject = &stand_in;
    struct keel_group *members = keel_arg_group(&call, group, "group");
    struct keel_line line = keel_arg_stringtag(&call, stringtag);
    struct keel_info *hints = keel_arg_info(&call, info);
    keel_arg_pointer(&call, newcomm, "newcomm");
    struct keel_comm *made = make_among(&call, members, line);
    keel_comm_take_hints(made, hints);
    return keel_comm_give_and_end(&call, made, newcomm);
}
