/* Groups made from other groups. */
#include <stdlib.h>

#include "mpi/bodies.h"
#include "mpi/group/group.h"

/* The ranks in the job of a group that is being made. */
struct draft {
    int *places;
    int size;
};

static bool draft_begin(struct keel_call *call, struct draft *draft, size_t capacity)
{
    *draft = (struct draft){.places = keel_call_alloc(call, capacity, sizeof(int))};
    return draft->places != NULL;
}

static struct keel_group *draft_end(struct keel_call *call, struct draft *draft, struct keel_session *session)
{
    struct keel_group *group = keel_call_ok(call) ? keel_group_of(call, draft->places, draft->size) : NULL;
    free(draft->places);
    return keel_group_in(group, session);
}

/* Adds the members of `from` that are in `filter`, or those that are not. */
static void draft_filter(struct draft *draft, const struct keel_group *from, const struct keel_group *filter,
                         bool inside)
{
    for (int i = 0; i < from->members.size; i++) {
        int place = keel_member(&from->members, i);
        if ((keel_group_find(filter, place) != MPI_UNDEFINED) == inside)
            draft->places[draft->size++] = place;
    }
}

static int give_and_end(struct keel_call *call, struct keel_group *group, MPI_Group *handle)
{
    keel_group_give(call, group, handle);
    keel_group_release(group);
    return keel_call_end(call);
}

struct keel_group *keel_group_union(struct keel_call *call, const struct keel_group *a,
                                    const struct keel_group *b)
{
    struct draft draft;
    if (!draft_begin(call, &draft, (size_t)a->members.size + (size_t)b->members.size))
        return NULL;
    draft_filter(&draft, a, &keel_group_empty, false);
    draft_filter(&draft, b, a, false);
    return draft_end(call, &draft, a->session ? a->session : b->session);
}

int keel_mpi_group_union(MPI_Group group1, MPI_Group group2, MPI_Group *newgroup)
{
    struct keel_call call = keel_call_begin("MPI_Group_union");
    struct keel_group *a = keel_arg_group(&call, group1, "group1");
    struct keel_group *b = keel_arg_group(&call, group2, "group2");
    if (!keel_arg_pointer(&call, newgroup, "newgroup"))
        return keel_call_end(&call);
    return give_and_end(&call, keel_group_union(&call, a, b), newgroup);
}

static int filter_group(const char *name, MPI_Group group1, MPI_Group group2, bool inside,
                        MPI_Group *newgroup)
{
    struct keel_call call = keel_call_begin(name);
    struct keel_group *from = keel_arg_group(&call, group1, "group1");
    struct keel_group *filter = keel_arg_group(&call, group2, "group2");
    struct draft draft;
    if (!keel_arg_pointer(&call, newgroup, "newgroup") ||
        !draft_begin(&call, &draft, (size_t)from->members.size))
        return keel_call_end(&call);
    draft_filter(&draft, from, filter, inside);
    return give_and_end(&call, draft_end(&call, &draft, from->session), newgroup);
}

int keel_mpi_group_intersection(MPI_Group group1, MPI_Group group2, MPI_Group *newgroup)
{
    return filter_group("MPI_Group_intersection", group1, group2, true, newgroup);
}

int keel_mpi_group_difference(MPI_Group group1, MPI_Group group2, MPI_Group *newgroup)
{
    return filter_group("MPI_Group_difference", group1, group2, false, newgroup);
}

/* Distinct members of one group, named by the program. */
struct selection {
    const struct keel_group *from;
    struct draft draft;
    bool *chosen; /* by rank */
    const char *argument;
};

static void choose(struct keel_call *call, struct selection *selection, int rank)
{
    const struct keel_members *members = &selection->from->members;
    if (!keel_arg_rank_in(call, members, rank, selection->argument))
        return;
    if (selection->chosen[rank]) {
        keel_call_fail(call, MPI_ERR_RANK, "%s, %d, comes twice", selection->argument, rank);
        return;
    }
    selection->chosen[rank] = true;
    selection->draft.places[selection->draft.size++] = keel_member(members, rank);
}

static void choose_range(struct keel_call *call, struct selection *selection, const int *range)
{
    int first = range[0], last = range[1], stride = range[2];
    if (stride == 0 || (stride > 0 ? first > last : first < last))
        keel_call_fail(call, MPI_ERR_ARG, "ranges has a stride of %d, which does not lead from %d to %d",
                       stride, first, last);
    for (int64_t rank = first; keel_call_ok(call) && (stride > 0 ? rank <= last : rank >= last);
         rank += stride)
        choose(call, selection, (int)rank);
}

static void invert(struct selection *selection)
{
    const struct keel_members *members = &selection->from->members;
    selection->draft.size = 0;
    for (int rank = 0; rank < members->size; rank++)
        if (!selection->chosen[rank])
            selection->draft.places[selection->draft.size++] = keel_member(members, rank);
}

enum { EXCLUDE = 1, RANGES = 2 };

static int select_group(const char *name, MPI_Group group, int n, const int *items, int how,
                        MPI_Group *newgroup)
{
    struct keel_call call = keel_call_begin(name);
    struct selection selection = {.from = keel_arg_group(&call, group, "group"),
                                  .argument = how & RANGES ? "a rank in ranges" : "an element of ranks"};
    if (n < 0)
        keel_call_fail(&call, MPI_ERR_ARG, "n is negative (%d)", n);
    if (!keel_arg_array(&call, items, n, how & RANGES ? "ranges" : "ranks") ||
        !keel_arg_pointer(&call, newgroup, "newgroup") ||
        !draft_begin(&call, &selection.draft, (size_t)selection.from->members.size))
        return keel_call_end(&call);

    selection.chosen = keel_call_alloc(&call, (size_t)selection.from->members.size, sizeof(bool));
    for (size_t i = 0; i < (size_t)n && keel_call_ok(&call); i++) {
        if (how & RANGES)
            choose_range(&call, &selection, &items[3 * i]);
        else
            choose(&call, &selection, items[i]);
    }
    if (how & EXCLUDE && keel_call_ok(&call))
        invert(&selection);
    free(selection.chosen);
    return give_and_end(&call, draft_end(&call, &selection.draft, selection.from->session), newgroup);
}

int keel_mpi_group_incl(MPI_Group group, int n, const int *ranks, MPI_Group *newgroup)
{
    return select_group("MPI_Group_incl", group, n, ranks, 0, newgroup);
}

int keel_mpi_group_excl(MPI_Group group, int n, const int *ranks, MPI_Group *newgroup)
{
    return select_group("MPI_Group_excl", group, n, ranks, EXCLUDE, newgroup);
}

int keel_mpi_group_range_incl(MPI_Group group, int n, int ranges[][3], MPI_Group *newgroup)
{
    return select_group("MPI_Group_range_incl", group, n, (const int *)ranges, RANGES, newgroup);
}

int keel_mpi_group_range_excl(MPI_Group group, int n, int ranges[][3], MPI_Group *newgroup)
{
    return select_group("MPI_Group_range_excl", group, n, (const int *)ranges, RANGES | EXCLUDE, newgroup);
}
