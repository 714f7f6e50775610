/* The members' end: a provider that lays out a group's tree, and talks to its own station in it. */
#include <stdlib.h>

#include "base/bits.h"
#include "collective/aggregation/pipeline.h"
#include "collective/tree.h"
#include "datatype/arithmetic.h"

enum { LEAST_ROOM_BYTES = 256 };

/* This member's place in a tree. */
struct group {
    struct keel_membership *membership; /* NULL once the member has left */
    struct keel_engine *engine;
    int aggregator, child;
    struct keel_request answer;
    struct {
        struct keel_aggregation_header header;
        uint32_t station;
    } joined;
    struct run *spare;
};

/* One operation, from its start to its result. */
struct run {
    struct keel_offload *offload;
    struct keel_request answer;
    struct keel_pipeline *up, *down;
    int flowing;
    size_t room_bytes;
    struct keel_aggregation_header header; /* sent, then received */
    char operand[];
};

_Static_assert(offsetof(struct run, operand) ==
                   offsetof(struct run, header) + sizeof(struct keel_aggregation_header),
               "a header and its operand are one message");

static bool lacks_kernel(const struct keel_query *asked)
{
    return (asked->kind == KEEL_REDUCE || asked->kind == KEEL_ALLREDUCE) && asked->element == KEEL_OPAQUE;
}

/* Those beside the root of a two-sided reduce do not know its operation, so the others decline in the tree.
 */
static enum keel_verdict query(const struct keel_provider *provider, const struct keel_query *asked)
{
    (void)provider;
    const bool all_know = asked->kind != KEEL_REDUCE || !asked->remote_members;
    return all_know && lacks_kernel(asked) ? KEEL_DECLINED_OPERATION : KEEL_TAKEN;
}

/* The branches are equal parts of the leaves in collective/tree.h, so each one's value is a node of that
 * tree, and a station that brackets its children in the same way gives software's bits. Groups that begin at
 * different ranks begin at different aggregators. */
static struct keel_enrolment find_place(struct group *group, const struct keel_aggregation *aggregation)
{
    const struct keel_team *team = group->membership->team;
    const int leader = keel_member(&team->local, 0), aggregators = aggregation->aggregators;
    const int lowest = team->remote.size ? (int)keel_min(leader, keel_member(&team->remote, 0)) : leader;
    const int first = (int)((long)lowest * aggregators / aggregation->ranks);
    struct keel_enrolment station = {.context = team->context, .lowest = lowest, .branch = KEEL_TOP_BRANCH};
    group->aggregator = aggregation->ranks + first;
    station.children = team->local.size + team->remote.size;
    group->child = team->rank;
    if (team->remote.size) {
        station.split = leader == lowest ? team->local.size : team->remote.size;
        group->child += leader == lowest ? 0 : station.split;
        return station;
    }
    const struct keel_tree tree = keel_tree_of(team->local.size);
    const int branches = keel_tree_of((int)keel_min(aggregators, tree.leaves / 2)).leaves;
    const int span = tree.leaves / branches;
    if (branches == 1 || span < 2)
        return station;
    station.branch = keel_tree_leaf(tree, team->rank) / span;
    station.branches = branches;
    station.top_rank = aggregation->ranks + (first + (branches < aggregators ? branches : 0)) % aggregators;
    const int eldest = keel_tree_member(tree, station.branch * span);
    station.children = keel_tree_member(tree, (station.branch + 1) * span) - eldest;
    group->child -= eldest;
    group->aggregator = aggregation->ranks + (first + station.branch) % aggregators;
    return station;
}

static void send_up(const struct group *group, int32_t tag, const struct keel_aggregation_header *header,
                    size_t body_bytes)
{
    keel_aggregation_post(group->engine, group->aggregator,
                          (struct keel_envelope){KEEL_INBOX_CONTEXT, group->child, tag}, header, body_bytes);
}

/* The answer cannot be here yet, since the station has not heard from this member. */
static void await(const struct keel_team *team, struct keel_request *request, int32_t source, int32_t tag,
                  struct keel_data data)
{
    keel_engine_recv(team->engine, request, (struct keel_envelope){team->context, source, tag}, &data);
}

static void disband(struct group *group)
{
    if (group->joined.header.verdict == KEEL_TAKEN)
        send_up(group, 0,
                &(struct keel_aggregation_header){.says = KEEL_SAYS_LEAVE, .station = group->joined.station},
                0);
    free(group->spare);
    free(group);
}

static void on_joined(struct keel_request *answer)
{
    struct group *group = KEEL_CONTAINER_OF(answer, struct group, answer);
    if (group->membership)
        keel_membership_settle(group->membership, group->joined.header.verdict);
    else
        disband(group);
}

static void join(struct keel_membership *membership)
{
    const struct keel_team *team = membership->team;
    struct group *group = membership->state = keel_aggregation_need(team->engine, sizeof *group);
    if (!group)
        return;
    *group = (struct group){.membership = membership, .engine = team->engine, .answer.on_done = on_joined};
    const struct {
        struct keel_aggregation_header header;
        struct keel_enrolment enrolment;
    } message = {
        {.says = KEEL_SAYS_JOIN, .verdict = KEEL_TAKEN},
        find_place(group, KEEL_CONTAINER_OF(membership->provider, struct keel_aggregation, provider))};
    send_up(group, 0, &message.header, sizeof message.enrolment);
    await(team, &group->answer, KEEL_SOURCE_JOINED, 0, keel_data_bytes(&group->joined, sizeof group->joined));
}

static void leave(struct keel_membership *membership)
{
    struct group *group = membership->state;
    if (!group)
        return;
    group->membership = NULL;
    if (group->answer.done)
        disband(group);
}

static void finish(struct run *run, enum keel_verdict verdict)
{
    struct keel_offload *offload = run->offload;
    struct group *group = offload->membership->state;
    keel_pipeline_destroy(run->up);
    keel_pipeline_destroy(run->down);
    free(group->spare);
    group->spare = run;
    keel_offload_finish(offload, verdict);
}

static void on_flowed(void *argument)
{
    struct run *run = argument;
    if (!--run->flowing)
        finish(run, KEEL_TAKEN);
}

static struct keel_aggregation_header header_of(const struct keel_offload *offload)
{
    const struct keel_query *asked = &offload->query;
    const struct group *group = offload->membership->state;
    /* An empty buffer may be NULL on one member and not on another. */
    const unsigned roles =
        asked->bytes ? (offload->in ? KEEL_ROLE_GIVES : 0) | (offload->out ? KEEL_ROLE_WANTS : 0) : 0;
    return (struct keel_aggregation_header){.says = KEEL_SAYS_OPERATE,
                                            .verdict = roles && lacks_kernel(asked) ? KEEL_DECLINED_OPERATION
                                                                                    : KEEL_TAKEN,
                                            .roles = (uint8_t)roles,
                                            .kind = (uint8_t)asked->kind,
                                            .operation = (uint8_t)asked->operation,
                                            .element = (uint8_t)asked->element,
                                            .arithmetic = asked->element >= KEEL_HALF ? keel_arithmetic() : 0,
                                            .station = group->joined.station,
                                            .bytes = asked->bytes};
}

static struct keel_pipeline *flow(struct run *run, bool up)
{
    const struct keel_offload *offload = run->offload;
    const struct group *group = offload->membership->state;
    const struct keel_pipeline_config config = {.engine = group->engine,
                                                .tag = offload->tag,
                                                .header = header_of(offload),
                                                .sources = !up,
                                                .sinks = up,
                                                .memory = up ? (char *)offload->in : offload->out,
                                                .on_done = on_flowed,
                                                .argument = run};
    if (!config.memory)
        return NULL;
    struct keel_pipeline *pipeline = keel_pipeline_create(&config);
    run->flowing++;
    if (!pipeline) {
        keel_aggregation_starve(group->engine);
        return NULL;
    }
    *keel_pipeline_ports(pipeline) =
        up ? keel_port_up(group->aggregator, group->joined.station, group->child)
           : keel_port_down(group->aggregator, offload->membership->team->context);
    run->flowing -= keel_pipeline_start(pipeline) == KEEL_POST_DONE;
    return pipeline;
}

static void on_result(struct keel_request *answer)
{
    struct run *run = KEEL_CONTAINER_OF(answer, struct run, answer);
    const struct keel_offload *offload = run->offload;
    const enum keel_verdict verdict = run->header.verdict;
    if (verdict == KEEL_TAKEN && keel_is_streamed(offload->query.bytes)) {
        run->down = flow(run, false);
        run->up = flow(run, true);
    } else if (verdict == KEEL_TAKEN && offload->out) {
        memcpy(offload->out, run->operand, offload->query.bytes);
    }
    if (!run->flowing)
        finish(run, verdict);
}

static struct run *take_run(struct group *group, size_t operand_bytes)
{
    struct run *run = group->spare;
    if (KEEL_LIKELY(run && run->room_bytes >= operand_bytes)) {
        group->spare = NULL;
        return run;
    }
    const size_t room_bytes = keel_max(operand_bytes, LEAST_ROOM_BYTES);
    if ((run = keel_aggregation_need(group->engine, sizeof *run + room_bytes)))
        run->room_bytes = room_bytes;
    return run;
}

static void start(struct keel_offload *offload)
{
    struct group *group = offload->membership->state;
    const size_t operand_bytes = keel_is_streamed(offload->query.bytes) ? 0 : offload->query.bytes;
    struct run *run = take_run(group, operand_bytes);
    if (!run)
        return;
    run->offload = offload;
    run->up = run->down = NULL;
    run->answer.on_done = on_result;
    run->header = header_of(offload);
    if (offload->in)
        memcpy(run->operand, offload->in, operand_bytes);
    send_up(group, offload->tag, &run->header, offload->in ? operand_bytes : 0);
    await(offload->membership->team, &run->answer, KEEL_SOURCE_RESULT, offload->tag,
          keel_data_bytes(&run->header, sizeof run->header + operand_bytes));
}

const struct keel_team *keel_aggregation_awaiting(const struct keel_request *request)
{
    const struct keel_membership *membership = NULL;
    if (request->on_done == on_joined)
        membership = KEEL_CONTAINER_OF(request, struct group, answer)->membership;
    else if (request->on_done == on_result)
        membership = KEEL_CONTAINER_OF(request, struct run, answer)->offload->membership;
    return membership ? membership->team : NULL;
}

void keel_aggregation_init(struct keel_aggregation *aggregation, int ranks, int aggregators)
{
    static const struct keel_provider_ops ops = {
        .query = query, .join = join, .start = start, .leave = leave};
    *aggregation = (struct keel_aggregation){
        .provider = {&ops, KEEL_PROVIDER_AGGREGATORS}, .ranks = ranks, .aggregators = aggregators};
}
