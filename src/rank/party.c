#include "rank/party.h"

#include <assert.h>
#include <search.h>
#include <stdlib.h>

#include "base/bits.h"
#include "rank/collectives.h"
#include "rank/rank.h"

struct keel_party {
    struct keel_team team;
    size_t running;
    int members[];
};

/* How many parties have been made from one list. */
struct tally {
    uint64_t name, made;
};

static void *tallies; /* a tsearch tree, which only grows */
static size_t parties;

uint64_t keel_party_name(uint64_t name, uint64_t member)
{
    return keel_scramble(keel_scramble(name + 1) + member);
}

static int compare_tallies(const void *left, const void *right)
{
    const uint64_t a = ((const struct tally *)left)->name, b = ((const struct tally *)right)->name;
    return (a > b) - (a < b);
}

static struct tally *find_tally(uint64_t name)
{
    struct tally *fresh = malloc(sizeof *fresh);
    if (!fresh)
        return NULL;
    *fresh = (struct tally){.name = name};
    struct tally **found = tsearch(fresh, &tallies, compare_tallies);
    if (!found || *found != fresh)
        free(fresh);
    return found ? *found : NULL;
}

static enum keel_status check_members(const int *members, int size, int *index, struct keel_error *why)
{
    bool *seen = calloc((size_t)keel_self.ranks, sizeof *seen);
    if (!seen)
        return keel_fail(why, KEEL_ERR_NO_MEMORY, "there is no memory for a group");
    enum keel_status status = KEEL_OK;
    *index = -1;
    for (int i = 0; i < size && !status; i++) {
        const int rank = members[i];
        if (rank < 0 || rank >= keel_self.ranks)
            status = keel_fail(why, KEEL_ERR_ARGUMENT, "member %d is rank %d, but the job has ranks 0 to %d",
                               i, rank, keel_self.ranks - 1);
        else if (seen[rank])
            status = keel_fail(why, KEEL_ERR_ARGUMENT, "rank %d is in the group twice", rank);
        else
            seen[rank] = true;
        if (rank == keel_self.rank)
            *index = i;
    }
    free(seen);
    if (!status && *index < 0)
        return keel_fail(why, KEEL_ERR_ARGUMENT, "this rank, %d, is not among the members", keel_self.rank);
    return status;
}

enum keel_status keel_party_create(const int *members, int size, uint64_t seed, struct keel_party **made,
                                   struct keel_error *why)
{
    int index = -1;
    const enum keel_status status = check_members(members, size, &index, why);
    if (status)
        return status;
    uint64_t name = seed;
    for (int i = 0; i < size; i++)
        name = keel_party_name(name, (uint64_t)members[i]);
    struct tally *tally = find_tally(name);
    struct keel_party *party = tally ? calloc(1, sizeof *party + (size_t)size * sizeof *members) : NULL;
    if (!party)
        return keel_fail(why, KEEL_ERR_NO_MEMORY, "there is no memory for a group of %d", size);
    memcpy(party->members, members, (size_t)size * sizeof *members);
    party->team = keel_rank_team((struct keel_members){.size = size, .table = party->members}, index);
    party->team.context = keel_party_context(keel_party_name(name, tally->made));
    tally->made++;
    parties++;
    *made = party;
    return KEEL_OK;
}

void keel_party_destroy(struct keel_party *party)
{
    assert(keel_party_idle(party));
    keel_team_leave(&party->team);
    free(party);
    if (--parties == 0)
        keel_rank_drop_idle_plans();
}

bool keel_party_idle(const struct keel_party *party)
{
    return party->running == 0;
}

int keel_party_size(const struct keel_party *party)
{
    return party->team.local.size;
}

int keel_party_index(const struct keel_party *party)
{
    return party->team.rank;
}

int keel_party_member(const struct keel_party *party, int index)
{
    return party->members[index];
}

/* How many blocks a buffer has. */
enum extent { NONE, ONE, EACH };

static const struct shape {
    uint8_t send, recv;
    bool only_root_sends, only_root_receives;
    bool rooted, reduces;
} shapes[] = {
    [KEEL_BARRIER] = {NONE, NONE},
    [KEEL_BCAST] = {NONE, ONE, .rooted = true},
    [KEEL_GATHER] = {ONE, EACH, .only_root_receives = true, .rooted = true},
    [KEEL_SCATTER] = {EACH, ONE, .only_root_sends = true, .rooted = true},
    [KEEL_ALLGATHER] = {ONE, EACH},
    [KEEL_ALLTOALL] = {EACH, EACH},
    [KEEL_REDUCE] = {ONE, ONE, .only_root_receives = true, .rooted = true, .reduces = true},
    [KEEL_ALLREDUCE] = {ONE, ONE, .reduces = true},
    [KEEL_REDUCE_SCATTER] = {EACH, ONE, .reduces = true},
};

bool keel_errand_has_root(const struct keel_errand *errand)
{
    return shapes[errand->kind].rooted;
}

bool keel_errand_reduces(const struct keel_errand *errand)
{
    return shapes[errand->kind].reduces;
}

/* A buffer as this member uses it. */
struct side {
    enum extent extent;
    uintptr_t start;
    size_t bytes;
};

static struct side side_of(const void *buffer, enum extent extent, size_t block_bytes, int size)
{
    const size_t blocks = extent == EACH ? (size_t)size : extent == ONE;
    return (struct side){extent, (uintptr_t)buffer, blocks * block_bytes};
}

static struct keel_blocks blocks_of(const void *buffer, const struct side *side, size_t block_bytes)
{
    if (side->extent == NONE)
        return (struct keel_blocks){0};
    return (struct keel_blocks){.first = keel_data_bytes(buffer, block_bytes),
                                .stride = side->extent == EACH ? (ptrdiff_t)block_bytes : 0};
}

static bool overlap(const struct side *a, const struct side *b)
{
    return a->bytes && b->bytes && a->start < b->start + b->bytes && b->start < a->start + a->bytes;
}

static bool in_place(const struct side *send, const struct side *recv, bool reduces, size_t own_offset)
{
    if (reduces || send->extent == recv->extent)
        return send->start == recv->start;
    return send->extent == ONE ? send->start == recv->start + own_offset
                               : recv->start == send->start + own_offset;
}

static enum keel_status describe(const struct keel_party *party, const struct keel_errand *errand,
                                 struct keel_collective *collective, struct keel_error *why)
{
    assert((size_t)errand->kind < KEEL_COUNT_OF(shapes));
    const struct shape *shape = &shapes[errand->kind];
    const int size = keel_party_size(party), index = keel_party_index(party);
    if (shape->rooted && (errand->root < 0 || errand->root >= size))
        return keel_fail(why, KEEL_ERR_ARGUMENT, "the root is %d, but the group has members 0 to %d",
                         errand->root, size - 1);
    if (errand->element_bytes && errand->count > PTRDIFF_MAX / (size_t)size / errand->element_bytes)
        return keel_fail(why, KEEL_ERR_ARGUMENT, "a count of %zu is more than any memory holds",
                         errand->count);

    const size_t block_bytes = errand->count * errand->element_bytes;
    const bool root = index == errand->root;
    const struct side send =
        side_of(errand->send, shape->only_root_sends && !root ? NONE : shape->send, block_bytes, size);
    const struct side recv =
        side_of(errand->recv, shape->only_root_receives && !root ? NONE : shape->recv, block_bytes, size);
    if ((send.bytes && !send.start) || (recv.bytes && !recv.start))
        return keel_fail(why, KEEL_ERR_ARGUMENT, "the buffer to %s is NULL",
                         send.bytes && !send.start ? "send from" : "receive in");
    const bool shared = overlap(&send, &recv);
    if (shared && !in_place(&send, &recv, shape->reduces, (size_t)index * block_bytes))
        return keel_fail(why, KEEL_ERR_ARGUMENT, "the two buffers overlap, and are not in place");

    *collective = (struct keel_collective){.kind = (uint16_t)errand->kind,
                                           .flags = (shared ? KEEL_IN_PLACE : 0) |
                                                    (errand->internal ? KEEL_INTERNAL : 0),
                                           .root = shape->rooted ? errand->root : 0,
                                           .send = blocks_of(errand->send, &send, block_bytes),
                                           .recv = blocks_of(errand->recv, &recv, block_bytes)};
    if (shape->reduces) {
        collective->send = (struct keel_blocks){.first = keel_data_bytes(errand->send, send.bytes)};
        collective->combiner = keel_combiner_of(&errand->reduction);
    }
    return KEEL_OK;
}

static void finish(struct keel_plan *plan, void *argument)
{
    struct keel_errand *errand = argument;
    struct keel_error failure;
    const struct keel_mismatch *mismatch = keel_plan_mismatch(plan);
    const bool failed = mismatch != NULL;
    if (failed)
        keel_fail(&failure, KEEL_ERR_ARGUMENT,
                  "member %d sent %zu bytes where %zu were expected: the members' counts or types differ",
                  mismatch->member, mismatch->bytes, mismatch->expected_bytes);
    keel_plan_release(plan);
    errand->party->running--;
    errand->on_done(errand, failed ? &failure : NULL);
}

enum keel_status keel_party_start(struct keel_party *party, struct keel_errand *errand,
                                  struct keel_error *why)
{
    struct keel_collective collective;
    const enum keel_status status = describe(party, errand, &collective, why);
    if (status)
        return status;
    struct keel_plan *plan = keel_plan_make(&party->team, &collective);
    if (!plan) /* its place in the order has gone, so no other try could meet the other members */
        keel_rank_abort(EXIT_FAILURE, "there is no memory for a collective's steps and scratch");
    errand->party = party;
    party->running++;
    if (keel_plan_start(plan, finish, errand) == KEEL_POST_DONE)
        finish(plan, errand);
    return KEEL_OK;
}
