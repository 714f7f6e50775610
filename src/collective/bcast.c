/* Barrier and broadcast. */
#include "base/bits.h"
#include "collective/algorithms.h"

#define LEAST_FLAT_BYTES (256 * KEEL_KIB)
#define LEAST_SCATTERED_PART_BYTES (32 * KEEL_KIB)

static void barrier_disseminated(struct keel_plan *plan, struct keel_circle circle)
{
    for (int hop = 1; hop < circle.size; hop *= 2) {
        keel_plan_fence(plan);
        keel_plan_send(plan, keel_circle_around(circle, hop), KEEL_NO_DATA);
        keel_plan_recv(plan, keel_circle_around(circle, -hop), KEEL_NO_DATA);
    }
}

static void barrier_by_clusters(struct keel_plan *plan)
{
    struct keel_circle cluster = keel_circle_of_cluster(plan);
    int span = keel_binomial_span(cluster.place, cluster.size);
    for (int hop = 1; hop < span && cluster.place + hop < cluster.size; hop *= 2)
        keel_plan_recv(plan, plan->rank + hop, KEEL_NO_DATA);
    keel_plan_fence(plan);
    if (cluster.place)
        keel_plan_send(plan, plan->rank - span, KEEL_NO_DATA);
    else
        barrier_disseminated(plan, keel_circle_of_leaders(plan, 0));
    keel_plan_fence(plan);
    keel_plan_bcast_binomial(plan, cluster, 0, KEEL_NO_DATA);
}

void keel_plan_barrier(struct keel_plan *plan)
{
    if (keel_plan_is_clustered(plan))
        barrier_by_clusters(plan);
    else if (keel_plan_is_crowded(plan))
        keel_plan_allreduce_by_star(plan, NULL, NULL, 0);
    else
        barrier_disseminated(plan, keel_circle_of_all(plan));
}

void keel_plan_bcast_binomial(struct keel_plan *plan, struct keel_circle circle, int root,
                              struct keel_data data)
{
    int distance = (circle.place + circle.size - root) % circle.size;
    int span = keel_binomial_span(distance, circle.size);
    if (distance) {
        keel_plan_recv(plan, keel_circle_around(circle, -span), data);
        keel_plan_fence(plan);
    }
    for (int hop = span / 2; hop; hop /= 2)
        if (distance + hop < circle.size)
            keel_plan_send(plan, keel_circle_around(circle, hop), data);
}

/* That of the member `distance` places on. */
static struct keel_data part_of(struct keel_circle circle, struct keel_data whole, int distance)
{
    int place = (circle.place + circle.size + distance) % circle.size;
    size_t part_bytes = whole.bytes / (size_t)circle.size;
    size_t offset = part_bytes * (size_t)place;
    return keel_data_bytes((char *)whole.base + offset,
                           place == circle.size - 1 ? whole.bytes - offset : part_bytes);
}

/* The root deals each member a part, and the parts go round a ring, so that no member sends more than
 * twice the message, however large the team. */
static void bcast_scattered(struct keel_plan *plan, struct keel_circle circle, int root,
                            struct keel_data data)
{
    struct keel_data whole = keel_data_bytes(keel_plan_staging(plan, data), data.bytes);
    bool is_root = circle.place == root;
    if (is_root) {
        keel_plan_stage(plan, whole.base, data);
        for (int turn = 1; turn < circle.size; turn++) {
            keel_plan_send(plan, keel_circle_around(circle, turn), part_of(circle, whole, turn));
            keel_plan_pace(plan, turn);
        }
    } else {
        keel_plan_recv(plan, keel_circle_around(circle, root - circle.place), part_of(circle, whole, 0));
    }
    for (int turn = 0; turn < circle.size - 1; turn++) {
        keel_plan_fence(plan);
        if ((circle.place + 1) % circle.size != root)
            keel_plan_send(plan, keel_circle_around(circle, 1), part_of(circle, whole, -turn));
        if (!is_root)
            keel_plan_recv(plan, keel_circle_around(circle, -1), part_of(circle, whole, -turn - 1));
    }
    if (!is_root)
        keel_plan_unstage(plan, data, whole.base);
}

/* Within a host, a tree with many children to a member, who logs the message once for all of them. A long
 * one comes straight from the root, since each further receiver costs that next to nothing. */
static void bcast_spread(struct keel_plan *plan, struct keel_circle circle, int root, struct keel_data data)
{
    const int64_t radix = data.bytes >= LEAST_FLAT_BYTES ? keel_max(circle.size, 2) : KEEL_SMALL_TEAM;
    const int distance = (circle.place + circle.size - root) % circle.size;
    int64_t span = 1;
    int children = 0;
    for (; span < circle.size && distance % (span * radix) == 0; span *= radix)
        children += (int)keel_min(radix - 1, (circle.size - 1 - distance) / span);
    if (distance) {
        keel_plan_recv(plan, keel_circle_around(circle, -(int)(distance % (span * radix))), data);
        keel_plan_fence(plan);
    }
    for (span /= radix; span; span /= radix)
        for (int64_t hop = span; hop < span * radix && distance + hop < circle.size; hop += span)
            keel_plan_spread(plan, keel_circle_around(circle, (int)hop), data, children);
}

static void bcast_between_hosts(struct keel_plan *plan, struct keel_circle circle, int root,
                                struct keel_data data)
{
    if (circle.size > KEEL_SMALL_TEAM && data.bytes >= (size_t)circle.size * LEAST_SCATTERED_PART_BYTES)
        bcast_scattered(plan, circle, root, data);
    else
        keel_plan_bcast_binomial(plan, circle, root, data);
}

/* The message crosses to each cluster once. */
static void bcast_by_clusters(struct keel_plan *plan, int root, struct keel_data data)
{
    struct keel_circle leaders = keel_circle_of_leaders(plan, root);
    struct keel_circle cluster = keel_circle_of_cluster(plan);
    int leader = keel_circle_around(leaders, 0);
    if (plan->rank == leader)
        bcast_between_hosts(plan, leaders, leaders.guest_place, data);
    keel_plan_fence(plan);
    bcast_spread(plan, cluster, leader - cluster.first, data);
}

void keel_plan_bcast_from(struct keel_plan *plan, int root, struct keel_data data)
{
    if (keel_plan_is_clustered(plan))
        bcast_by_clusters(plan, root, data);
    else if (plan->placement == KEEL_SCATTERED)
        bcast_between_hosts(plan, keel_circle_of_all(plan), root, data);
    else
        bcast_spread(plan, keel_circle_of_all(plan), root, data);
}

void keel_plan_bcast(struct keel_plan *plan)
{
    keel_plan_bcast_from(plan, plan->collective.root, plan->collective.recv.first);
}
