/* Circles: the members among whom one level of an algorithm takes place. */
#ifndef KEEL_COLLECTIVE_CIRCLE_H
#define KEEL_COLLECTIVE_CIRCLE_H

#include "collective/plan.h"

struct keel_circle {
    int size, place;        /* this member's, or that of its cluster's leader */
    int first;              /* of a range of members */
    const int *table;       /* NULL for a range */
    int guest, guest_place; /* a member who takes the place of the table's entry */
};

/* The member `distance` places on; -size <= distance <= size. */
static inline int keel_circle_around(struct keel_circle circle, int distance)
{
    int place = (circle.place + circle.size + distance) % circle.size;
    if (!circle.table)
        return circle.first + place;
    return place == circle.guest_place ? circle.guest : circle.table[place];
}

static inline struct keel_circle keel_circle_of_all(const struct keel_plan *plan)
{
    return (struct keel_circle){.size = plan->size, .place = plan->rank};
}

static inline bool keel_plan_is_clustered(const struct keel_plan *plan)
{
    return plan->placement >= KEEL_CLUSTERED;
}

/* These two are for such plans only. */

static inline struct keel_circle keel_circle_of_cluster(const struct keel_plan *plan)
{
    const int *first = &plan->team->placement.firsts[plan->team->placement.cluster];
    return (struct keel_circle){
        .size = first[1] - first[0], .place = plan->rank - first[0], .first = first[0]};
}

/* The first member of each cluster, except that `root` leads its own. */
static inline struct keel_circle keel_circle_of_leaders(const struct keel_plan *plan, int root)
{
    const struct keel_placement *placement = &plan->team->placement;
    struct keel_circle circle = {
        .size = placement->clusters, .place = placement->cluster, .table = placement->firsts, .guest = root};
    while (placement->firsts[circle.guest_place + 1] <= root)
        circle.guest_place++;
    return circle;
}

#endif
