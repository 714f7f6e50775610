/* Scans, by doubling: after the round with hop h, a member's *window* combines the 2h operands that end
 * with its own. */
#include "collective/algorithms.h"

/* Passes the window on, and says whether the one before it has arrived at `before`. */
static bool shift(struct keel_plan *plan, int hop, const char *window, const char *before)
{
    size_t bytes = plan->collective.send.first.bytes;
    if (plan->rank + hop < plan->size)
        keel_plan_send(plan, plan->rank + hop, keel_data_bytes(window, bytes));
    if (plan->rank < hop)
        return false;
    keel_plan_recv(plan, plan->rank - hop, keel_data_bytes(before, bytes));
    keel_plan_fence(plan);
    return true;
}

void keel_plan_scan(struct keel_plan *plan)
{
    struct keel_data result = plan->collective.recv.first;
    char *window = keel_plan_operand(plan);
    char *out = keel_plan_has(plan, KEEL_IN_PLACE) ? window : keel_plan_staging(plan, result);
    char *before = keel_plan_scratch(plan, plan->rank ? result.bytes : 0);
    for (int hop = 1; hop < plan->size; hop *= 2) {
        if (shift(plan, hop, window, before)) {
            keel_plan_combine(plan, out, before, window, result.bytes);
            window = out;
        }
    }
    keel_plan_unstage(plan, result, window);
}

/* The first member has no result, and its `recv` is not touched. */
void keel_plan_exscan(struct keel_plan *plan)
{
    struct keel_data result = plan->rank ? plan->collective.recv.first : KEEL_NO_DATA;
    const char *window = keel_plan_operand(plan);
    char *out = keel_plan_staging(plan, result);
    char *before = keel_plan_scratch(plan, result.bytes);
    char *wider = keel_plan_scratch(plan, result.bytes);
    for (int hop = 1; hop < plan->size; hop *= 2) {
        if (!shift(plan, hop, window, before))
            continue;
        if (plan->rank + 2 * hop < plan->size) {
            keel_plan_combine(plan, wider, before, window, result.bytes);
            window = wider;
        }
        if (hop == 1)
            keel_plan_copy(plan, keel_data_bytes(out, result.bytes), keel_data_bytes(before, result.bytes));
        else
            keel_plan_combine(plan, out, before, out, result.bytes);
    }
    keel_plan_unstage(plan, result, out);
}
