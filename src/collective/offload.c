/* Offering plans to providers, and running those that they take. */
#include <stdlib.h>

#include "base/bits.h"
#include "collective/plan.h"

static struct keel_query query_of(const struct keel_plan *plan, bool persistent)
{
    const struct keel_collective *collective = &plan->collective;
    struct keel_query query = {.kind = collective->kind,
                               .members = plan->size,
                               .remote_members = plan->remote_size,
                               .persistent = persistent};
    if (query.kind == KEEL_BCAST || query.kind == KEEL_REDUCE)
        query.root = collective->root;
    if (query.kind == KEEL_BCAST)
        query.bytes = collective->recv.first.bytes;
    if (query.kind != KEEL_REDUCE && query.kind != KEEL_ALLREDUCE)
        return query;
    query.bytes = (query.root == KEEL_ROOT_HERE ? collective->recv : collective->send).first.bytes;
    query.element_bytes = collective->combiner.element_bytes;
    const struct keel_reduction *reduction = collective->combiner.state;
    if (collective->combiner.apply == keel_reduction_apply && reduction->kernel) {
        query.operation = reduction->operation;
        query.element = reduction->element;
    }
    return query;
}

static enum keel_verdict ask(const struct keel_provider *provider, const struct keel_plan *plan)
{
    const struct keel_query *query = &plan->offload.query;
    if (query->kind != KEEL_BARRIER && query->kind != KEEL_BCAST && query->kind != KEEL_REDUCE &&
        query->kind != KEEL_ALLREDUCE)
        return KEEL_DECLINED_KIND;
    if (plan->size == 1 && !plan->remote_size)
        return KEEL_DECLINED_TEAM;
    return provider->ops->query(provider, query);
}

static struct keel_membership *membership_of(struct keel_team *team, struct keel_provider *provider)
{
    if (team->memberships[provider->id])
        return team->memberships[provider->id];
    struct keel_membership *membership = malloc(sizeof *membership);
    if (!membership)
        return NULL;
    *membership = (struct keel_membership){.provider = provider, .team = team};
    keel_list_init(&membership->waiting);
    team->memberships[provider->id] = membership;
    provider->ops->join(membership);
    return membership;
}

static bool is_root(const struct keel_plan *plan)
{
    return plan->offload.query.root == (plan->remote_size ? KEEL_ROOT_HERE : plan->rank);
}

/* Whether this member has data for the root, or gets data from it. */
static bool is_served(const struct keel_plan *plan)
{
    return plan->offload.query.root >= 0;
}

/* Each is NULL if this member has none. */
static const struct keel_data *operand_of(const struct keel_plan *plan)
{
    enum keel_collective_kind kind = plan->offload.query.kind;
    if (kind == KEEL_BCAST)
        return is_root(plan) ? &plan->collective.recv.first : NULL;
    return kind != KEEL_BARRIER && is_served(plan) ? &plan->collective.send.first : NULL;
}

static const struct keel_data *result_of(const struct keel_plan *plan)
{
    enum keel_collective_kind kind = plan->offload.query.kind;
    bool has_one = kind == KEEL_ALLREDUCE || (kind == KEEL_REDUCE && is_root(plan)) ||
                   (kind == KEEL_BCAST && is_served(plan) && !is_root(plan));
    return has_one ? &plan->collective.recv.first : NULL;
}

/* An operand and a result that are not contiguous share one copy, except on a two-sided team, where the
 * result may come before the operand has gone. */
static bool place_buffers(struct keel_plan *plan)
{
    const struct keel_data *operand = operand_of(plan);
    const struct keel_data *result = result_of(plan);
    bool staged = (operand && operand->layout) || (result && result->layout);
    const size_t bytes = plan->offload.query.bytes;
    const size_t result_at = plan->remote_size && operand && operand->layout && result ? bytes : 0;
    if (staged && !keel_scratch_reserve(&plan->packed, result_at + bytes))
        return false;
    if (staged)
        plan->oversized = keel_plan_is_oversized(plan);
    plan->offload.in = !operand ? NULL : operand->layout ? plan->packed.memory : operand->base;
    plan->offload.out = !result ? NULL : result->layout ? plan->packed.memory + result_at : result->base;
    return true;
}

bool keel_plan_offer(struct keel_plan *plan, bool persistent)
{
    const struct keel_site *site = plan->team->site;
    plan->offload = (struct keel_offload){.query = query_of(plan, persistent), .tag = plan->tag};
    for (plan->decliners = 0; plan->decliners < site->provider_count; plan->decliners++) {
        struct keel_provider *provider = site->providers[plan->decliners];
        plan->verdicts[plan->decliners] = ask(provider, plan);
        if (plan->verdicts[plan->decliners] == KEEL_TAKEN) {
            plan->offload.membership = membership_of(plan->team, provider);
            return plan->offload.membership && place_buffers(plan);
        }
    }
    return true;
}

static void hand_over(struct keel_offload *offload, enum keel_verdict joined)
{
    if (joined == KEEL_TAKEN)
        offload->membership->provider->ops->start(offload);
    else
        keel_offload_finish(offload, joined);
}

bool keel_plan_start_offered(struct keel_plan *plan)
{
    struct keel_site *site = plan->team->site;
    struct keel_membership *membership = plan->offload.membership;
    for (int i = 0; i < plan->decliners; i++)
        site->tally.verdicts[site->providers[i]->id][plan->verdicts[i]]++;
    if (!membership) {
        site->tally.software++;
        return keel_plan_advance(plan);
    }
    const struct keel_data *operand = operand_of(plan);
    if (operand && operand->layout)
        keel_data_pack(operand, 0, plan->packed.memory, operand->bytes);
    plan->starting = true;
    if (membership->settled)
        hand_over(&plan->offload, membership->verdict);
    else
        keel_list_append(&membership->waiting, &plan->offload.link);
    plan->starting = false;
    return !plan->running;
}

/* Plans that are started meanwhile queue behind those that wait. The last may take the team with it. */
void keel_membership_settle(struct keel_membership *membership, enum keel_verdict verdict)
{
    membership->verdict = verdict;
    bool last = membership->settled = keel_list_empty(&membership->waiting);
    while (!last) {
        struct keel_link *link = membership->waiting.next;
        keel_list_remove(link);
        last = membership->settled = keel_list_empty(&membership->waiting);
        hand_over(KEEL_CONTAINER_OF(link, struct keel_offload, link), verdict);
    }
}

void keel_offload_mismatch(struct keel_offload *offload, int member, size_t bytes)
{
    struct keel_plan *plan = KEEL_CONTAINER_OF(offload, struct keel_plan, offload);
    plan->mismatched = true;
    plan->mismatch =
        (struct keel_mismatch){.member = member, .bytes = bytes, .expected_bytes = offload->query.bytes};
}

void keel_offload_finish(struct keel_offload *offload, enum keel_verdict verdict)
{
    struct keel_plan *plan = KEEL_CONTAINER_OF(offload, struct keel_plan, offload);
    struct keel_tally *tally = &plan->team->site->tally;
    tally->verdicts[offload->membership->provider->id][verdict]++;
    if (verdict == KEEL_TAKEN) {
        const struct keel_data *result = result_of(plan);
        if (result && result->layout && !plan->mismatched)
            keel_data_unpack(result, 0, offload->out, result->bytes);
        plan->running = false;
    } else {
        tally->software++;
        keel_plan_advance(plan);
    }
    if (!plan->running && !plan->starting && plan->on_done)
        plan->on_done(plan, plan->argument);
}

void keel_team_leave(struct keel_team *team)
{
    for (int id = 0; id < KEEL_PROVIDERS; id++) {
        struct keel_membership *membership = team->memberships[id];
        if (membership)
            membership->provider->ops->leave(membership);
        free(membership);
        team->memberships[id] = NULL;
    }
    free(team->placement.firsts);
    team->placement = (struct keel_placement){0};
}

bool keel_site_progress(struct keel_site *site)
{
    bool busy = false;
    for (int i = 0; i < site->provider_count; i++)
        if (site->providers[i]->ops->progress)
            busy |= site->providers[i]->ops->progress(site->providers[i]);
    return busy;
}
