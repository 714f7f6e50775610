#include "mpi/group/group.h"

#include <stdlib.h>
#include <string.h>

#include "mpi/bodies.h"
#include "mpi/env/model.h"

struct keel_group keel_group_empty = {.object = KEEL_PREDEFINED(KEEL_KIND_GROUP, MPI_GROUP_EMPTY),
                                      .members = {.stride = 1},
                                      .rank = MPI_UNDEFINED};

struct keel_group *keel_arg_group(struct keel_call *call, MPI_Group handle, const char *argument)
{
    if (handle == MPI_GROUP_EMPTY)
        return &keel_group_empty;
    return keel_arg_object(call, KEEL_KIND_GROUP, KEEL_BITS(handle), argument);
}

static void destroy(struct keel_object *object)
{
    struct keel_group *group = (struct keel_group *)object;
    if (group->session)
        keel_release(&group->session->subject.object);
    free(group);
}

/* With room for `ints` after it. */
static struct keel_group *create(struct keel_call *call, size_t ints)
{
    struct keel_group *group = keel_call_alloc(call, 1, sizeof *group + ints * sizeof(int));
    if (group)
        group->object = (struct keel_object){.kind = KEEL_KIND_GROUP, .references = 1, .destroy = destroy};
    return group;
}

struct keel_group *keel_group_of_range(struct keel_call *call, int first, int stride, int size)
{
    if (size == 0) {
        keel_retain(&keel_group_empty.object);
        return &keel_group_empty;
    }
    struct keel_group *group = create(call, 0);
    if (group) {
        group->members = (struct keel_members){.size = size, .first = first, .stride = stride};
        group->rank = keel_group_find(group, keel_self.rank);
    }
    return group;
}

static int compare_places(const void *a, const void *b, void *table)
{
    const int *places = table;
    return places[*(const int *)a] - places[*(const int *)b];
}

static struct keel_group *group_of_table(struct keel_call *call, const int *places, int size)
{
    struct keel_group *group = create(call, 2 * (size_t)size);
    if (!group)
        return NULL;
    int *table = memcpy(group + 1, places, (size_t)size * sizeof *places);
    group->members = (struct keel_members){.size = size, .table = table};
    group->by_place = table + size;
    for (int i = 0; i < size; i++)
        group->by_place[i] = i;
    qsort_r(group->by_place, (size_t)size, sizeof(int), compare_places, table);
    group->rank = keel_group_find(group, keel_self.rank);
    return group;
}

struct keel_group *keel_group_of(struct keel_call *call, const int *places, int size)
{
    int stride = size > 1 ? places[1] - places[0] : 1;
    for (int i = 2; i < size; i++)
        if (places[i] - places[i - 1] != stride)
            return group_of_table(call, places, size);
    return keel_group_of_range(call, size ? places[0] : 0, stride, size);
}

struct keel_group *keel_group_in(struct keel_group *group, struct keel_session *session)
{
    if (group && group != &keel_group_empty && session) {
        keel_retain(&session->subject.object);
        group->session = session;
    }
    return group;
}

int keel_group_find(const struct keel_group *group, int place)
{
    const struct keel_members *members = &group->members;
    if (!members->table) {
        int distance = place - members->first, rank = distance / members->stride;
        return distance % members->stride == 0 && rank >= 0 && rank < members->size ? rank : MPI_UNDEFINED;
    }
    for (int low = 0, high = members->size; low < high;) {
        int middle = low + (high - low) / 2, rank = group->by_place[middle];
        if (members->table[rank] == place)
            return rank;
        if (members->table[rank] < place)
            low = middle + 1;
        else
            high = middle;
    }
    return MPI_UNDEFINED;
}

int keel_group_relation(const struct keel_group *a, const struct keel_group *b)
{
    if (a->members.size != b->members.size)
        return MPI_UNEQUAL;
    int relation = MPI_IDENT;
    for (int i = 0; a != b && i < a->members.size; i++) {
        int rank = keel_group_find(b, keel_member(&a->members, i));
        if (rank == MPI_UNDEFINED)
            return MPI_UNEQUAL;
        if (rank != i)
            relation = MPI_SIMILAR;
    }
    return relation;
}

void keel_group_give(struct keel_call *call, struct keel_group *group, MPI_Group *handle)
{
    if (!keel_arg_pointer(call, handle, "group"))
        return;
    if (group != &keel_group_empty) {
        if (group->given == 0)
            group->object.handle = keel_call_add_handle(call, KEEL_KIND_GROUP, group);
        if (!keel_call_ok(call))
            return;
        group->given++;
        keel_retain(&group->object);
    }
    *handle = KEEL_HANDLE(MPI_Group, group->object.handle);
}

int keel_mpi_group_free(MPI_Group *group)
{
    struct keel_call call = keel_call_begin("MPI_Group_free");
    struct keel_group *set =
        keel_arg_pointer(&call, group, "group") ? keel_arg_group(&call, *group, "group") : NULL;
    if (set && set != &keel_group_empty) {
        if (--set->given == 0)
            keel_handle_remove(set->object.handle);
        keel_group_release(set);
    }
    if (set)
        *group = MPI_GROUP_NULL;
    return keel_call_end(&call);
}

int keel_mpi_group_size(MPI_Group group, int *size)
{
    struct keel_call call = keel_query_begin("MPI_Group_size");
    struct keel_group *set = keel_arg_group(&call, group, "group");
    if (keel_arg_pointer(&call, size, "size"))
        *size = set->members.size;
    return keel_call_end(&call);
}

int keel_mpi_group_rank(MPI_Group group, int *rank)
{
    struct keel_call call = keel_query_begin("MPI_Group_rank");
    struct keel_group *set = keel_arg_group(&call, group, "group");
    if (keel_arg_pointer(&call, rank, "rank"))
        *rank = set->rank;
    return keel_call_end(&call);
}

int keel_mpi_group_compare(MPI_Group group1, MPI_Group group2, int *result)
{
    struct keel_call call = keel_query_begin("MPI_Group_compare");
    struct keel_group *a = keel_arg_group(&call, group1, "group1");
    struct keel_group *b = keel_arg_group(&call, group2, "group2");
    if (keel_arg_pointer(&call, result, "result"))
        *result = keel_group_relation(a, b);
    return keel_call_end(&call);
}

int keel_mpi_group_translate_ranks(MPI_Group group1, int n, const int *ranks1, MPI_Group group2, int *ranks2)
{
    struct keel_call call = keel_query_begin("MPI_Group_translate_ranks");
    struct keel_group *from = keel_arg_group(&call, group1, "group1");
    struct keel_group *to = keel_arg_group(&call, group2, "group2");
    if (n < 0)
        keel_call_fail(&call, MPI_ERR_ARG, "n is negative (%d)", n);
    if (!keel_arg_array(&call, ranks1, n, "ranks1") || !keel_arg_array(&call, ranks2, n, "ranks2"))
        return keel_call_end(&call);

    for (int i = 0; i < n && keel_call_ok(&call); i++) {
        if (ranks1[i] == MPI_PROC_NULL)
            ranks2[i] = MPI_PROC_NULL;
        else if (keel_arg_rank_in(&call, &from->members, ranks1[i], "an element of ranks1"))
            ranks2[i] = keel_group_find(to, keel_member(&from->members, ranks1[i]));
    }
    return keel_call_end(&call);
}

void keel_call_fail_rank(struct keel_call *call, int rank, int size, const char *argument)
{
    keel_call_fail(call, MPI_ERR_RANK, "%s is %d, which is not a rank in a group of %d", argument, rank,
                   size);
}
