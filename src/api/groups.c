/* Groups and their collectives: parties, with handles and acknowledgements. */
#include <stdlib.h>

#include "api/call.h"
#include "base/bits.h"
#include "rank/party.h"
#include "rank/rank.h"

/* Of the parties' names. KEEL_GROUP_ALL is made at its first use, so it is counted apart. */
enum { MADE_SEED = 0x6b677270, ALL_SEED = 0x6b616c6c };

/* In the order of their handles, none of which is given twice. */
static struct entry {
    keel_group handle;
    struct group *group;
} * entries;
static size_t entry_count, entry_room;
static keel_group last_handle = KEEL_GROUP_ALL;

struct group {
    struct keel_party *party;
    bool freed; /* by the program; it lasts until its collectives are over */
};

static struct group *all;

struct collective {
    struct keel_errand errand;
    struct group *group;
    struct keel_hook hook;
};

static keel_result fail_as(const struct keel_error *why)
{
    return keel_api_fail(why->status == KEEL_ERR_NO_MEMORY ? KEEL_E_NO_MEMORY : KEEL_E_ARGUMENT, "%s",
                         why->text);
}

static keel_result fail_for_memory(void)
{
    return keel_api_fail(KEEL_E_NO_MEMORY, "no memory for a group or a collective");
}

static keel_result make(const int *ranks, int size, uint64_t seed, struct group **made)
{
    struct keel_error why;
    struct group *group = calloc(1, sizeof *group);
    if (!group)
        return fail_for_memory();
    if (keel_party_create(ranks, size, seed, &group->party, &why)) {
        free(group);
        return fail_as(&why);
    }
    *made = group;
    return KEEL_SUCCESS;
}

static void release(struct group *group)
{
    group->freed = true;
    if (!keel_party_idle(group->party))
        return;
    keel_party_destroy(group->party);
    free(group);
}

static keel_result make_all(void)
{
    int *ranks = malloc((size_t)keel_self.ranks * sizeof *ranks);
    if (!ranks)
        return fail_for_memory();
    for (int rank = 0; rank < keel_self.ranks; rank++)
        ranks[rank] = rank;
    const keel_result result = make(ranks, keel_self.ranks, ALL_SEED, &all);
    free(ranks);
    return result;
}

static int compare_handles(const void *handle, const void *entry)
{
    const keel_group a = *(const keel_group *)handle, b = ((const struct entry *)entry)->handle;
    return (a > b) - (a < b);
}

static struct entry *look_up(keel_group handle)
{
    struct entry *entry =
        entry_count ? bsearch(&handle, entries, entry_count, sizeof *entries, compare_handles) : NULL;
    if (!entry)
        keel_api_fail(KEEL_E_ARGUMENT,
                      "the group is not one that keel_group_create gave this rank, or is freed");
    return entry;
}

/* Enters Keel, whatever the result. */
static keel_result enter(keel_group handle, struct group **group)
{
    if (!keel_api_enter())
        return KEEL_E_STATE;
    if (handle == KEEL_GROUP_ALL) {
        const keel_result result = all ? KEEL_SUCCESS : make_all();
        *group = all;
        return result;
    }
    const struct entry *entry = look_up(handle);
    *group = entry ? entry->group : NULL;
    return entry ? KEEL_SUCCESS : KEEL_E_ARGUMENT;
}

static keel_result create(const int *ranks, int size, keel_group *handle)
{
    if (!ranks || size < 1 || !handle)
        return keel_api_fail(KEEL_E_ARGUMENT, "a group needs one rank or more, and a place for its handle");
    if (entry_count == entry_room) {
        const size_t room = 2 * entry_room + 4;
        struct entry *grown = realloc(entries, room * sizeof *grown);
        if (!grown)
            return fail_for_memory();
        entries = grown;
        entry_room = room;
    }
    const keel_result result = make(ranks, size, MADE_SEED, &entries[entry_count].group);
    if (!result)
        *handle = entries[entry_count++].handle = ++last_handle;
    return result;
}

keel_result keel_group_create(const int *ranks, int size, keel_group *group)
{
    return keel_api_leave(keel_api_enter() ? create(ranks, size, group) : KEEL_E_STATE);
}

keel_result keel_group_free(keel_group group)
{
    if (!keel_api_enter())
        return keel_api_leave(KEEL_E_STATE);
    struct entry *entry = look_up(group);
    if (!entry)
        return keel_api_leave(KEEL_E_ARGUMENT);
    release(entry->group);
    entry_count--;
    memmove(entry, entry + 1, (size_t)(entries + entry_count - entry) * sizeof *entry);
    return keel_api_leave(KEEL_SUCCESS);
}

/* Members count their parties alike, so a rank that has not used KEEL_GROUP_ALL makes it now. */
void keel_api_free_groups(void)
{
    if (all || !make_all())
        release(all);
    while (entry_count)
        release(entries[--entry_count].group);
    free(entries);
    all = NULL;
    entries = NULL;
    entry_room = 0;
}

/* `answer` is a number that is not negative, or an error. */
static int leave_with(int answer)
{
    keel_api_leave(answer < 0 ? (keel_result)answer : KEEL_SUCCESS);
    return answer;
}

int keel_group_size(keel_group group)
{
    struct group *found;
    const keel_result result = enter(group, &found);
    return leave_with(result ? result : keel_party_size(found->party));
}

int keel_group_index(keel_group group)
{
    struct group *found;
    const keel_result result = enter(group, &found);
    return leave_with(result ? result : keel_party_index(found->party));
}

int keel_group_member(keel_group group, int index)
{
    struct group *found;
    keel_result result = enter(group, &found);
    if (!result && (index < 0 || index >= keel_party_size(found->party)))
        result = keel_api_fail(KEEL_E_ARGUMENT, "the group has no member %d", index);
    return leave_with(result ? result : keel_party_member(found->party, index));
}

static void finish(struct keel_errand *errand, const struct keel_error *failure)
{
    struct collective *collective = KEEL_CONTAINER_OF(errand, struct collective, errand);
    keel_direct_acknowledge(keel_api_direct, collective->hook,
                            (keel_ack){.result = failure ? KEEL_E_MISMATCH : KEEL_SUCCESS,
                                       .end = KEEL_AT_DESTINATION,
                                       .peer = -1});
    keel_direct_fulfil(keel_api_direct);
    if (collective->group->freed)
        release(collective->group);
    free(collective);
}

static keel_result start(struct group *group, const struct keel_errand *errand, struct keel_hook hook)
{
    struct keel_error why;
    struct collective *collective = malloc(sizeof *collective);
    if (!collective)
        return fail_for_memory();
    *collective = (struct collective){*errand, group, hook};
    collective->errand.on_done = finish;
    keel_direct_expect(keel_api_direct);
    if (keel_party_start(group->party, &collective->errand, &why) == KEEL_OK)
        return KEEL_SUCCESS;
    keel_direct_fulfil(keel_api_direct);
    free(collective);
    return fail_as(&why);
}

static keel_result move(enum keel_collective_kind kind, keel_group handle, const void *from, void *to,
                        size_t bytes, int root, struct keel_hook hook)
{
    struct group *group;
    const keel_result result = enter(handle, &group);
    const struct keel_errand errand = {
        .kind = kind, .send = from, .recv = to, .count = bytes, .element_bytes = 1, .root = root};
    return keel_api_leave(result ? result : start(group, &errand, hook));
}

static keel_result choose_reduction(struct keel_errand *errand, keel_value_type type, keel_reduce_op op)
{
    static const uint8_t elements[] = {[KEEL_TYPE_INT8] = KEEL_INT8,
                                       [KEEL_TYPE_UINT8] = KEEL_UINT8,
                                       [KEEL_TYPE_INT16] = KEEL_INT16,
                                       [KEEL_TYPE_UINT16] = KEEL_UINT16,
                                       [KEEL_TYPE_INT32] = KEEL_INT32,
                                       [KEEL_TYPE_UINT32] = KEEL_UINT32,
                                       [KEEL_TYPE_INT64] = KEEL_INT64,
                                       [KEEL_TYPE_UINT64] = KEEL_UINT64,
                                       [KEEL_TYPE_FLOAT] = KEEL_FLOAT,
                                       [KEEL_TYPE_DOUBLE] = KEEL_DOUBLE,
                                       [KEEL_TYPE_FLOAT_COMPLEX] = KEEL_COMPLEX_FLOAT,
                                       [KEEL_TYPE_DOUBLE_COMPLEX] = KEEL_COMPLEX_DOUBLE};
    static const uint8_t operations[] = {
        [KEEL_OP_MIN] = KEEL_MIN,      [KEEL_OP_MAX] = KEEL_MAX,      [KEEL_OP_SUM] = KEEL_SUM,
        [KEEL_OP_PRODUCT] = KEEL_PROD, [KEEL_OP_BIT_AND] = KEEL_BAND, [KEEL_OP_BIT_OR] = KEEL_BOR,
        [KEEL_OP_BIT_XOR] = KEEL_BXOR};
    if ((size_t)type >= KEEL_COUNT_OF(elements) || (size_t)op >= KEEL_COUNT_OF(operations))
        return keel_api_fail(KEEL_E_ARGUMENT, "the type, %d, or the operation, %d, is unknown", (int)type,
                             (int)op);
    if (!keel_reduction_init(&errand->reduction, operations[op], elements[type]))
        return keel_api_fail(KEEL_E_ARGUMENT, "%s",
                             op <= KEEL_OP_MAX ? "complex numbers have no minimum or maximum"
                                               : "only integers have operations on bits");
    errand->element_bytes = errand->reduction.element_bytes;
    return KEEL_SUCCESS;
}

static keel_result reduce(keel_group handle, struct keel_errand errand, keel_value_type type,
                          keel_reduce_op op, struct keel_hook hook)
{
    struct group *group;
    keel_result result = enter(handle, &group);
    if (!result)
        result = choose_reduction(&errand, type, op);
    return keel_api_leave(result ? result : start(group, &errand, hook));
}

keel_result keel_group_barrier(keel_group group, keel_ack_fn *ack, void *context)
{
    return move(KEEL_BARRIER, group, NULL, NULL, 0, 0, (struct keel_hook){ack, context});
}

keel_result keel_group_broadcast(keel_group group, void *buffer, size_t bytes, int root, keel_ack_fn *ack,
                                 void *context)
{
    return move(KEEL_BCAST, group, NULL, buffer, bytes, root, (struct keel_hook){ack, context});
}

keel_result keel_group_gather(keel_group group, const void *from, void *to, size_t bytes, int root,
                              keel_ack_fn *ack, void *context)
{
    return move(KEEL_GATHER, group, from, to, bytes, root, (struct keel_hook){ack, context});
}

keel_result keel_group_allgather(keel_group group, const void *from, void *to, size_t bytes, keel_ack_fn *ack,
                                 void *context)
{
    return move(KEEL_ALLGATHER, group, from, to, bytes, 0, (struct keel_hook){ack, context});
}

keel_result keel_group_scatter(keel_group group, const void *from, void *to, size_t bytes, int root,
                               keel_ack_fn *ack, void *context)
{
    return move(KEEL_SCATTER, group, from, to, bytes, root, (struct keel_hook){ack, context});
}

keel_result keel_group_alltoall(keel_group group, const void *from, void *to, size_t bytes, keel_ack_fn *ack,
                                void *context)
{
    return move(KEEL_ALLTOALL, group, from, to, bytes, 0, (struct keel_hook){ack, context});
}

keel_result keel_group_reduce(keel_group group, const void *from, void *to, size_t count,
                              keel_value_type type, keel_reduce_op op, int root, keel_ack_fn *ack,
                              void *context)
{
    const struct keel_errand errand = {
        .kind = KEEL_REDUCE, .send = from, .recv = to, .count = count, .root = root};
    return reduce(group, errand, type, op, (struct keel_hook){ack, context});
}

keel_result keel_group_allreduce(keel_group group, const void *from, void *to, size_t count,
                                 keel_value_type type, keel_reduce_op op, keel_ack_fn *ack, void *context)
{
    const struct keel_errand errand = {.kind = KEEL_ALLREDUCE, .send = from, .recv = to, .count = count};
    return reduce(group, errand, type, op, (struct keel_hook){ack, context});
}

keel_result keel_group_reduce_scatter(keel_group group, const void *from, void *to, size_t count,
                                      keel_value_type type, keel_reduce_op op, keel_ack_fn *ack,
                                      void *context)
{
    const struct keel_errand errand = {.kind = KEEL_REDUCE_SCATTER, .send = from, .recv = to, .count = count};
    return reduce(group, errand, type, op, (struct keel_hook){ack, context});
}
