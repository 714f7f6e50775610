/* Writing a plan's steps, and the memory that they take. */
#include "collective/plan.h"

#include <assert.h>
#include <stdlib.h>

#include "base/bits.h"
#include "collective/algorithms.h"

#define LEAST_SAVED_BYTES (128 * KEEL_KIB)
#define MOST_CACHED_PLAN_BYTES (4 * KEEL_MIB)

enum { FIRST_STEP_ROOM = 16, TURNS_IN_FLIGHT = 16, LEAST_FOLDED_BYTES = 1024 };

static void add_step(struct keel_plan *plan, struct keel_step step)
{
    if (KEEL_UNLIKELY(plan->step_count == plan->step_room)) {
        size_t room = keel_max(2 * plan->step_room, FIRST_STEP_ROOM);
        struct keel_step *steps = plan->out_of_memory ? NULL : reallocarray(plan->steps, room, sizeof step);
        if (!steps) {
            plan->out_of_memory = true;
            return;
        }
        plan->steps = steps;
        plan->step_room = room;
    }
    plan->steps[plan->step_count++] = step;
}

static void add_message(struct keel_plan *plan, struct keel_step step)
{
    add_step(plan, step);
    plan->most_unfenced = keel_max(plan->most_unfenced, ++plan->unfenced);
}

void keel_plan_send(struct keel_plan *plan, int peer, struct keel_data data)
{
    add_message(plan, (struct keel_step){.kind = KEEL_STEP_SEND, .peer = peer, .data = data});
}

/* Waiting for the receives pays if it saves as much as one shared segment takes. */
void keel_plan_spread(struct keel_plan *plan, int peer, struct keel_data data, int receivers)
{
    const bool pays = data.bytes * (size_t)(receivers - 1) >= LEAST_SAVED_BYTES;
    add_message(plan, (struct keel_step){.kind = KEEL_STEP_SEND, .peer = peer, .data = data, .spread = pays});
}

void keel_plan_recv(struct keel_plan *plan, int peer, struct keel_data data)
{
    add_message(plan, (struct keel_step){.kind = KEEL_STEP_RECV, .peer = peer, .data = data});
}

void keel_plan_fence(struct keel_plan *plan)
{
    if (plan->unfenced)
        add_step(plan, (struct keel_step){.kind = KEEL_STEP_FENCE});
    plan->unfenced = 0;
}

void keel_plan_pace(struct keel_plan *plan, int turn)
{
    if (turn % TURNS_IN_FLIGHT == TURNS_IN_FLIGHT - 1)
        keel_plan_fence(plan);
}

void keel_plan_copy(struct keel_plan *plan, struct keel_data to, struct keel_data from)
{
    add_step(plan, (struct keel_step){.kind = KEEL_STEP_COPY, .peer = plan->rank, .data = to, .from = from});
}

void keel_plan_combine(struct keel_plan *plan, void *out, const void *left, const void *right, size_t bytes)
{
    if (!bytes)
        return;
    add_step(plan, (struct keel_step){.kind = KEEL_STEP_COMBINE,
                                      .data = keel_data_bytes(out, bytes),
                                      .left = left,
                                      .right = right,
                                      .count = bytes / plan->collective.combiner.element_bytes});
}

void keel_plan_absorb(struct keel_plan *plan, int peer, struct keel_data out, const char *own, char *spare,
                      bool is_sent)
{
    const struct keel_combiner *combiner = &plan->collective.combiner;
    const bool in_place = out.base == own;
    const bool folds = combiner->loose && combiner->element_bytes <= KEEL_MOST_FOLDED_ELEMENT_BYTES &&
                       out.bytes >= LEAST_FOLDED_BYTES && !(in_place && is_sent);
    const char *theirs = folds ? NULL : in_place ? spare : out.base;
    const char *left = peer < plan->rank ? theirs : own, *right = peer < plan->rank ? own : theirs;
    if (folds)
        add_message(plan,
                    (struct keel_step){
                        .kind = KEEL_STEP_FOLD, .peer = peer, .data = out, .left = left, .right = right});
    else
        keel_plan_recv(plan, peer, keel_data_bytes(theirs, out.bytes));
    keel_plan_fence(plan);
    if (!folds)
        keel_plan_combine(plan, out.base, left, right, out.bytes);
}

void keel_plan_announce_size(struct keel_plan *plan)
{
    keel_plan_send(plan, keel_plan_around(plan, 1),
                   keel_data_bytes(&plan->collective.send.first.bytes, sizeof(size_t)));
    keel_plan_recv(plan, keel_plan_around(plan, -1), keel_data_bytes(&plan->announced_bytes, sizeof(size_t)));
}

void keel_plan_verify_size(struct keel_plan *plan)
{
    add_step(plan, (struct keel_step){.kind = KEEL_STEP_VERIFY,
                                      .peer = keel_plan_around(plan, -1),
                                      .data.bytes = plan->collective.send.first.bytes});
}

bool keel_scratch_reserve(struct keel_scratch *scratch, size_t bytes)
{
    if (!scratch->memory || scratch->bytes < bytes) {
        free(scratch->memory);
        scratch->bytes = keel_max(bytes, KEEL_LINE_BYTES);
        /* Zeroed, since an operation may leave padding unwritten, and that is then sent. */
        scratch->memory = calloc(1, scratch->bytes);
    }
    return scratch->memory != NULL;
}

char *keel_plan_scratch(struct keel_plan *plan, size_t bytes)
{
    assert(plan->scratch_count < KEEL_PLAN_SCRATCHES);
    struct keel_scratch *scratch = &plan->scratches[plan->scratch_count++];
    plan->out_of_memory |= !keel_scratch_reserve(scratch, bytes);
    return scratch->memory;
}

char *keel_plan_staging(struct keel_plan *plan, struct keel_data data)
{
    return data.layout ? keel_plan_scratch(plan, data.bytes) : data.base;
}

void keel_plan_stage(struct keel_plan *plan, char *staging, struct keel_data data)
{
    if (staging != data.base)
        keel_plan_copy(plan, keel_data_bytes(staging, data.bytes), data);
}

void keel_plan_unstage(struct keel_plan *plan, struct keel_data data, const char *staging)
{
    if (staging == data.base)
        return;
    keel_plan_fence(plan);
    keel_plan_copy(plan, data, keel_data_bytes(staging, data.bytes));
}

static bool make_room_for_flights(struct keel_plan *plan)
{
    if (plan->most_unfenced <= plan->flight_room)
        return true;
    struct keel_flight *flights = reallocarray(plan->flights, plan->most_unfenced, sizeof *flights);
    if (!flights)
        return false;
    plan->flights = flights;
    plan->flight_room = plan->most_unfenced;
    return true;
}

static keel_algorithm_fn *const one_sided[] = {
    [KEEL_BARRIER] = keel_plan_barrier,
    [KEEL_BCAST] = keel_plan_bcast,
    [KEEL_GATHER] = keel_plan_gather,
    [KEEL_SCATTER] = keel_plan_scatter,
    [KEEL_ALLGATHER] = keel_plan_allgather,
    [KEEL_ALLTOALL] = keel_plan_alltoall,
    [KEEL_REDUCE] = keel_plan_reduce,
    [KEEL_ALLREDUCE] = keel_plan_allreduce,
    [KEEL_REDUCE_SCATTER] = keel_plan_reduce_scatter,
    [KEEL_SCAN] = keel_plan_scan,
    [KEEL_EXSCAN] = keel_plan_exscan,
    [KEEL_NEIGHBOUR_EXCHANGE] = keel_plan_neighbour_exchange,
};

static bool is_tolerant(const struct keel_plan *plan)
{
    enum keel_collective_kind kind = plan->collective.kind;
    if (kind == KEEL_GATHER || kind == KEEL_SCATTER || kind == KEEL_ALLTOALL)
        return keel_plan_has(plan, KEEL_IRREGULAR);
    return kind == KEEL_NEIGHBOUR_EXCHANGE;
}

bool keel_plan_build(struct keel_plan *plan)
{
    plan->step_count = plan->unfenced = plan->most_unfenced = 0;
    plan->scratch_count = 0;
    plan->out_of_memory = false;
    plan->tolerant = is_tolerant(plan);
    if (plan->remote_size)
        keel_plan_two_sided(plan);
    else
        one_sided[plan->collective.kind](plan);
    return !plan->out_of_memory && make_room_for_flights(plan);
}

bool keel_plan_is_oversized(const struct keel_plan *plan)
{
    size_t bytes = plan->step_room * sizeof *plan->steps + plan->flight_room * sizeof *plan->flights;
    for (int i = 0; i < KEEL_PLAN_SCRATCHES; i++)
        bytes += plan->scratches[i].bytes;
    return bytes + plan->packed.bytes > MOST_CACHED_PLAN_BYTES;
}

void keel_plan_destroy(struct keel_plan *plan)
{
    for (int i = 0; i < KEEL_PLAN_SCRATCHES; i++)
        free(plan->scratches[i].memory);
    free(plan->packed.memory);
    free(plan->flights);
    free(plan->steps);
    free(plan);
}
