/* Putting into words what the sleeping threads wait for. Needs that differ only in their peers and tags make
 * one clause, and clauses are kept while they fit. */
#include <inttypes.h>
#include <stdio.h>

#include "collective/aggregation/aggregation.h"
#include "collective/plan.h"
#include "engine/census.h"
#include "image/table.h"
#include "rank/stall/internal.h"

enum { MOST_CLAUSES = 4, MOST_PEERS_TEXT = 256, SEVERAL_TAGS = -2 };

/* From here on, a source is a rank of the job: parties, libfabric, and lines between MPI processes. */
#define FIRST_PLAIN_CONTEXT ((uint64_t)1 << 63)

struct clause {
    const char *call;
    struct keel_need need;
    char *peers; /* a flag for each rank */
};

struct keel_grievance {
    const char *call;
    const struct keel_team *team; /* of the one collective that is waited for, or NULL */
    bool has_all;                 /* the engine's unmatched requests */
    int needs, clause_count;
    struct clause clauses[MOST_CLAUSES];
    char *flags;
};

void keel_grievance_add(struct keel_grievance *grievance, struct keel_need need)
{
    struct clause *clause = grievance->clauses, *end = clause + grievance->clause_count;
    grievance->needs++;
    while (clause < end && (clause->call != grievance->call || clause->need.kind != need.kind ||
                            clause->need.context != need.context))
        clause++;
    if (clause == grievance->clauses + MOST_CLAUSES)
        return;
    if (clause == end)
        *clause =
            (struct clause){grievance->call, need,
                            grievance->flags + (size_t)grievance->clause_count++ * (size_t)keel_self.ranks};
    if (clause->need.tag != need.tag)
        clause->need.tag = SEVERAL_TAGS;
    if (need.peer >= 0 && need.peer < keel_self.ranks)
        clause->peers[need.peer] = true;
}

void keel_grievance_add_pattern(struct keel_grievance *grievance, struct keel_envelope pattern)
{
    struct keel_need need = {KEEL_NEED_MESSAGE, pattern.source, pattern.context, pattern.tag};
    if (pattern.source != KEEL_ANY && pattern.context < FIRST_PLAIN_CONTEXT && keel_witness) {
        need.peer = keel_witness->find_source(pattern);
        need.kind = need.peer == KEEL_ANY ? KEEL_NEED_ANSWER : need.kind;
    }
    keel_grievance_add(grievance, need);
}

static void add_members(struct keel_grievance *grievance, uint64_t context,
                        const struct keel_members *members)
{
    for (int i = 0; i < members->size; i++)
        if (keel_member(members, i) != keel_self.rank)
            keel_grievance_add(grievance,
                               (struct keel_need){KEEL_NEED_COLLECTIVE, keel_member(members, i), context, 0});
}

/* Aggregators wait for all members. The coordinator leaves out those that are in the collective already. */
static bool add_collective(struct keel_grievance *grievance, const struct keel_request *request)
{
    int peer = KEEL_ANY;
    const struct keel_team *team = keel_plan_awaiting(request, &peer);
    if (!team && !(team = keel_aggregation_awaiting(request)))
        return false;
    if (grievance->team && team != grievance->team)
        return true;
    keel_grievance_add(grievance, (struct keel_need){KEEL_NEED_COLLECTIVE, peer, team->context, 0});
    if (peer == KEEL_ANY) {
        add_members(grievance, team->context, &team->local);
        add_members(grievance, team->context, &team->remote);
    }
    return true;
}

static void add_transfer(struct keel_grievance *grievance, const struct keel_request *request)
{
    if (request->state & KEEL_REQUEST_SENDS)
        keel_grievance_add(grievance, (struct keel_need){KEEL_NEED_RECEIVE, request->peer,
                                                         request->envelope.context, request->envelope.tag});
    else
        keel_grievance_add_pattern(grievance, request->envelope);
}

/* Receives from any source are mostly Keel's own listeners, which always wait. */
static void visit(const struct keel_request *request, void *argument)
{
    struct keel_grievance *grievance = argument;
    if (!add_collective(grievance, request) && !grievance->team && request->envelope.source != KEEL_ANY)
        add_transfer(grievance, request);
}

static void add_all(struct keel_grievance *grievance)
{
    if (!grievance->has_all)
        keel_engine_each_unmatched(&keel_process.engine, visit, grievance);
    grievance->has_all = true;
}

void keel_grievance_add_request(struct keel_grievance *grievance, const struct keel_request *request)
{
    if (keel_request_is_unmatched(request))
        add_transfer(grievance, request);
    else
        add_all(grievance);
}

static void add_sleeper(struct keel_grievance *grievance, const struct keel_sleeper *sleeper)
{
    grievance->call = sleeper->call;
    grievance->team =
        sleeper->ready == keel_plan_done ? ((const struct keel_plan *)sleeper->argument)->team : NULL;
    grievance->has_all = false;
    grievance->needs = 0;
    if (keel_process.parked)
        keel_grievance_add(grievance, (struct keel_need){.kind = KEEL_NEED_NOTHING, .peer = KEEL_ANY});
    else if (!sleeper->ready)
        keel_grievance_add_request(grievance, sleeper->argument);
    else if (!keel_witness || !keel_witness->explain(grievance, sleeper->ready, sleeper->argument))
        add_all(grievance);
    if (!grievance->needs)
        keel_grievance_add(grievance, (struct keel_need){.kind = KEEL_NEED_UNKNOWN, .peer = KEEL_ANY});
}

static int next_peer(const char *peers, int after)
{
    while (++after < keel_self.ranks && !peers[after])
        continue;
    return after;
}

static void write_peers(const char *peers, char text[MOST_PEERS_TEXT])
{
    enum { LONGEST_RUN_TEXT = 32 };
    int length = 0;
    *text = '\0';
    for (int first = next_peer(peers, -1);
         first < keel_self.ranks && length < MOST_PEERS_TEXT - LONGEST_RUN_TEXT;) {
        const int stride = next_peer(peers, first) - first;
        int last = first, next = first + stride;
        for (; next < keel_self.ranks && next == last + stride; next = next_peer(peers, last))
            last = next;
        length += snprintf(text + length, LONGEST_RUN_TEXT, "%d %d %d ", first, last, stride);
        first = next;
    }
}

/* Without a group that the program knows, a tag means nothing to it. */
static void write_detail(const struct keel_need *need, char *text, size_t room)
{
    const char *group = keel_witness ? keel_witness->name_group(need->context) : NULL;
    if (!group || need->kind == KEEL_NEED_NOTHING || need->kind == KEEL_NEED_UNKNOWN)
        *text = '\0';
    else if (need->kind != KEEL_NEED_MESSAGE && need->kind != KEEL_NEED_RECEIVE)
        snprintf(text, room, "on %s", group);
    else if (need->tag < 0)
        snprintf(text, room, "%s on %s", need->tag == KEEL_ANY ? "any tag" : "several tags", group);
    else
        snprintf(text, room, "tag %d on %s", need->tag, group);
    for (char *at = text; (at = strpbrk(at, "\t\n"));)
        *at = ' ';
}

void keel_grievance_write(struct keel_link *sleepers, char text[KEEL_ERROR_TEXT_BYTES])
{
    struct keel_table memory = {0};
    struct keel_grievance grievance = {
        .flags = keel_table_reserve(&memory, MOST_CLAUSES * (size_t)keel_self.ranks)};
    if (!grievance.flags)
        return;
    KEEL_LIST_EACH(link, sleepers)
        add_sleeper(&grievance, KEEL_CONTAINER_OF(link, struct keel_sleeper, link));
    size_t length = 0;
    for (const struct clause *clause = grievance.clauses; clause < grievance.clauses + grievance.clause_count;
         clause++) {
        char peers[MOST_PEERS_TEXT], detail[128];
        write_peers(clause->peers, peers);
        write_detail(&clause->need, detail, sizeof detail);
        const size_t more = (size_t)snprintf(
            text + length, KEEL_ERROR_TEXT_BYTES - length, "%c\t%s\t%" PRIx64 "\t%s\t%s\n", clause->need.kind,
            clause->call ? clause->call : "", clause->need.context, peers, detail);
        length += more < KEEL_ERROR_TEXT_BYTES - length ? more : 0;
        text[length] = '\0';
    }
    keel_table_fini(&memory);
}
