/* Barrier and broadcast. */
#include "base/bits.h"
#include "collective/algorithms.h"

#define LEAST_SCATTERED_PART_BYTES (32 * KEEL_KIB)

/* Dissemination. */
void keel_plan_barrier(struct keel_plan *plan)
{
    for (int hop = 1; hop < plan->size; hop *= 2) {
        keel_plan_fence(plan);
        keel_plan_send(plan, keel_plan_around(plan, hop), KEEL_NO_DATA);
        keel_plan_recv(plan, keel_plan_around(plan, -hop), KEEL_NO_DATA);
    }
}

static void bcast_binomial(struct keel_plan *plan, int root, struct keel_data data)
{
    int place = keel_plan_around(plan, -root);
    int span = keel_binomial_span(place, plan->size);
    if (place) {
        keel_plan_recv(plan, keel_plan_around(plan, -span), data);
        keel_plan_fence(plan);
    }
    for (int hop = span / 2; hop; hop /= 2)
        if (place + hop < plan->size)
            keel_plan_send(plan, keel_plan_around(plan, hop), data);
}

static struct keel_data part_of(const struct keel_plan *plan, const char *whole, size_t bytes, int member)
{
    size_t part_bytes = bytes / (size_t)plan->size;
    size_t offset = part_bytes * (size_t)member;
    return keel_data_bytes(whole + offset, member == plan->size - 1 ? bytes - offset : part_bytes);
}

/* The root deals each member a part, and the parts go round a ring, so that no member sends more than
 * twice the message, however large the team. */
static void bcast_scattered(struct keel_plan *plan, int root, struct keel_data data)
{
    char *whole = keel_plan_staging(plan, data);
    int next = keel_plan_around(plan, 1);
    if (plan->rank == root) {
        keel_plan_stage(plan, whole, data);
        for (int turn = 1; turn < plan->size; turn++) {
            int member = keel_plan_around(plan, turn);
            keel_plan_send(plan, member, part_of(plan, whole, data.bytes, member));
            keel_plan_pace(plan, turn);
        }
    } else {
        keel_plan_recv(plan, root, part_of(plan, whole, data.bytes, plan->rank));
    }
    for (int turn = 0; turn < plan->size - 1; turn++) {
        keel_plan_fence(plan);
        if (next != root)
            keel_plan_send(plan, next, part_of(plan, whole, data.bytes, keel_plan_around(plan, -turn)));
        if (plan->rank != root)
            keel_plan_recv(plan, keel_plan_around(plan, -1),
                           part_of(plan, whole, data.bytes, keel_plan_around(plan, -turn - 1)));
    }
    if (plan->rank != root)
        keel_plan_unstage(plan, data, whole);
}

void keel_plan_bcast_from(struct keel_plan *plan, int root, struct keel_data data)
{
    if (plan->size > KEEL_SMALL_TEAM && data.bytes >= (size_t)plan->size * LEAST_SCATTERED_PART_BYTES)
        bcast_scattered(plan, root, data);
    else
        bcast_binomial(plan, root, data);
}

void keel_plan_bcast(struct keel_plan *plan)
{
    keel_plan_bcast_from(plan, plan->collective.root, plan->collective.recv.first);
}
