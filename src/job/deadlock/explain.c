/* Who waits for whom, in a few lines. Waits that are alike share one, and the rarest come first, since the
 * odd rank out is usually the one at fault. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/bits.h"
#include "job/deadlock/deadlock.h"
#include "job/text.h"
#include "rank/stall.h"

enum { MOST_LINES = 12, MOST_RUNS = 6, MOST_EXAMPLES = 3, MOST_LISTED_PEERS = 64, CYCLE_ENDS = 4 };

/* One clause of KEEL_LINK_STALLED. */
struct wait {
    int rank;
    const char *kind, *call, *context, *peers, *detail;
};

/* How much two waits on one line may differ. */
enum likeness { SAME, BUT_PEERS, BUT_DETAILS };

/* Waits [first, first + count), once they are sorted. */
struct cluster {
    const struct wait *first;
    int count;
};

struct account {
    int ranks; /* the program's */
    char *texts;
    struct wait *waits;
    struct cluster *clusters;
    int wait_count, cluster_count;
    enum likeness likeness;
    bool *waiters, *awaited; /* for each rank, of the cluster in hand */
    int *next;               /* for each rank, one that it waits for, or -1 */
};

struct line {
    char text[1024];
    size_t length;
};

static const struct wording {
    enum keel_need_kind kind;
    const char *name;
    const char *before, *after; /* the peers */
    const char *nobody;         /* where none is known */
} wordings[] = {
    {KEEL_NEED_UNKNOWN, "unknown", "", "", ""},
    {KEEL_NEED_MESSAGE, "message", " for a message from ", "", " for a message from any rank"},
    {KEEL_NEED_RECEIVE, "receive", " for ", " to receive a message", " for a receive"},
    {KEEL_NEED_COLLECTIVE, "collective", " for ", " to take part", " for a collective"},
    {KEEL_NEED_ANSWER, "answer", " for ", "", " for other ranks"},
    {KEEL_NEED_NOTHING, "nothing", "", "", ""},
};

static const struct wording *wording_of(const struct wait *wait)
{
    const struct wording *wording = wordings + KEEL_COUNT_OF(wordings) - 1;
    while (wording > wordings && (char)wording->kind != *wait->kind)
        wording--;
    return wording;
}

static bool is_collective(const struct wait *wait)
{
    return *wait->kind == KEEL_NEED_COLLECTIVE;
}

__attribute__((format(printf, 2, 3))) static void put(struct line *line, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const int more =
        vsnprintf(line->text + line->length, sizeof line->text - line->length, format, arguments);
    va_end(arguments);
    line->length = keel_min(line->length + (size_t)more, sizeof line->text - 1);
}

static void read_waits(struct account *account, int rank, char *text)
{
    for (char *clause; (clause = strsep(&text, "\n")) && text;) {
        struct wait wait = {.rank = rank};
        const char **const fields[] = {&wait.kind, &wait.call, &wait.context, &wait.peers, &wait.detail};
        for (size_t i = 0; i < KEEL_COUNT_OF(fields); i++)
            *fields[i] = clause ? strsep(&clause, "\t") : "";
        if (*wait.kind == KEEL_NEED_NOTHING)
            wait.call = "";
        account->waits[account->wait_count++] = wait;
    }
}

static bool open_account(struct account *account, const struct keel_stalls *stalls)
{
    const size_t ranks = (size_t)(stalls->ranks - stalls->aggregators);
    size_t bytes = 1, clauses = 1;
    for (size_t rank = 0; rank < ranks; rank++)
        for (const char *at = stalls->reports[rank].text; bytes++, *at; at++)
            clauses += *at == '\n';
    *account = (struct account){.ranks = (int)ranks,
                                .texts = malloc(bytes),
                                .waits = calloc(clauses, sizeof *account->waits),
                                .clusters = calloc(clauses, sizeof *account->clusters),
                                .waiters = calloc(2 * ranks + 1, sizeof(bool)),
                                .next = calloc(ranks + 1, sizeof(int))};
    if (!account->texts || !account->waits || !account->clusters || !account->waiters || !account->next)
        return false;
    account->awaited = account->waiters + ranks;
    char *text = account->texts;
    for (int rank = 0; rank < account->ranks; rank++) {
        char *end = stpcpy(text, stalls->reports[rank].text);
        read_waits(account, rank, text);
        text = end + 1;
        account->next[rank] = -1;
    }
    return true;
}

static int compare_likeness(const struct wait *a, const struct wait *b, enum likeness likeness)
{
    int order = strcmp(a->call, b->call);
    order = order ? order : strcmp(a->kind, b->kind);
    if (!order && (likeness < BUT_DETAILS || is_collective(a)))
        order = strcmp(a->context, b->context);
    if (!order && likeness < BUT_DETAILS)
        order = strcmp(a->detail, b->detail);
    if (!order && likeness < BUT_PEERS && !is_collective(a))
        order = strcmp(a->peers, b->peers);
    return order;
}

static int compare_waits(const void *a, const void *b, void *likeness)
{
    const int order = compare_likeness(a, b, *(const enum likeness *)likeness);
    return order ? order : ((const struct wait *)a)->rank - ((const struct wait *)b)->rank;
}

static int compare_clusters(const void *one, const void *other)
{
    const struct cluster *a = one, *b = other;
    if (a->count != b->count)
        return a->count - b->count;
    return a->first->rank != b->first->rank ? a->first->rank - b->first->rank : (int)(a->first - b->first);
}

/* As finely as fits. */
static void form_clusters(struct account *account)
{
    for (account->likeness = SAME;; account->likeness++) {
        qsort_r(account->waits, (size_t)account->wait_count, sizeof *account->waits, compare_waits,
                &account->likeness);
        account->cluster_count = 0;
        for (const struct wait *wait = account->waits; wait < account->waits + account->wait_count; wait++) {
            if (wait == account->waits || compare_likeness(wait - 1, wait, account->likeness))
                account->clusters[account->cluster_count++] = (struct cluster){.first = wait};
            account->clusters[account->cluster_count - 1].count++;
        }
        if (account->cluster_count <= MOST_LINES || account->likeness == BUT_DETAILS)
            break;
    }
    qsort(account->clusters, (size_t)account->cluster_count, sizeof *account->clusters, compare_clusters);
}

/* Marks a wait's peers as awaited, and returns a list of the first. With `outsiders`, only those that
 * are not among the waiters count. */
static json_t *mark_peers(struct account *account, const struct wait *wait, bool outsiders)
{
    json_t *peers = json_array();
    for (char *at = (char *)wait->peers; *at;) {
        const long first = strtol(at, &at, 10), last = strtol(at, &at, 10), stride = strtol(at, &at, 10);
        if (first < 0 || last >= account->ranks || stride < 1 || stride > account->ranks)
            break;
        for (long peer = first; peer <= last; peer += stride) {
            if (outsiders && account->waiters[peer])
                continue;
            account->awaited[peer] = true;
            if (json_array_size(peers) < MOST_LISTED_PEERS)
                json_array_append_new(peers, json_integer(peer));
        }
    }
    return peers;
}

static int count_of(const struct account *account, const bool *ranks)
{
    int count = 0;
    for (int rank = 0; rank < account->ranks; rank++)
        count += ranks[rank];
    return count;
}

/* Marks the cluster's waiters and whom they await. In a collective, that is those who are not in it: only if
 * all are, and disagree, does it matter for which of the others each one waits. */
static void mark_cluster(struct account *account, struct cluster cluster)
{
    memset(account->waiters, 0, 2 * (size_t)account->ranks);
    for (int i = 0; i < cluster.count; i++)
        account->waiters[cluster.first[i].rank] = true;
    for (int outsiders = is_collective(cluster.first); outsiders >= 0 && !count_of(account, account->awaited);
         outsiders--)
        for (int i = 0; i < cluster.count; i++)
            json_decref(mark_peers(account, &cluster.first[i], outsiders));
}

static void put_ranks(struct line *line, const struct account *account, const bool *ranks)
{
    int left = count_of(account, ranks);
    put(line, left == 1 ? "rank " : "ranks ");
    for (int first = 0, runs = 0; left && runs < MOST_RUNS; runs++) {
        while (!ranks[first])
            first++;
        int end = first;
        while (end < account->ranks && ranks[end])
            end++;
        put(line, "%s%d", runs ? ", " : "", first);
        if (end > first + 1)
            put(line, "-%d", end - 1);
        left -= end - first;
        first = end;
    }
    if (left)
        put(line, " and %d more", left);
}

static bool all_agree(struct cluster cluster, enum likeness likeness)
{
    for (int i = 1; i < cluster.count; i++)
        if (compare_likeness(cluster.first, cluster.first + i, likeness))
            return false;
    return true;
}

static void put_examples(struct line *line, struct cluster cluster)
{
    int shown = 0;
    for (const struct wait *wait = cluster.first;
         wait < cluster.first + cluster.count && shown < MOST_EXAMPLES; wait++)
        if (*wait->peers)
            put(line, "%s %d for %ld", shown++ ? "," : ":", wait->rank, strtol(wait->peers, NULL, 10));
    if (shown && shown < cluster.count)
        put(line, ", ...");
}

static void describe(struct line *line, const struct account *account, struct cluster cluster)
{
    const struct wait *wait = cluster.first;
    const struct wording *wording = wording_of(wait);
    const bool one = count_of(account, account->waiters) == 1;
    put_ranks(line, account, account->waiters);
    if (wording->kind == KEEL_NEED_NOTHING) {
        put(line, one ? " has finished" : " have finished");
        return;
    }
    put(line, " %s in %s", one ? "waits" : "wait", *wait->call ? wait->call : "Keel");
    if (count_of(account, account->awaited)) {
        put(line, "%s", wording->before);
        put_ranks(line, account, account->awaited);
        put(line, "%s", wording->after);
    } else {
        put(line, "%s", wording->nobody);
    }
    if (*wait->detail && all_agree(cluster, BUT_PEERS))
        put(line, " (%s)", wait->detail);
    if (!is_collective(wait) && !all_agree(cluster, SAME))
        put_examples(line, cluster);
}

static json_t *list_awaited(const struct account *account)
{
    json_t *peers = json_array();
    for (int rank = 0; rank < account->ranks && json_array_size(peers) < MOST_LISTED_PEERS; rank++)
        if (account->awaited[rank])
            json_array_append_new(peers, json_integer(rank));
    return peers;
}

/* Adds the marked cluster's waits to the list, and notes a peer for each waiter. */
static void record(struct account *account, struct cluster cluster, json_t *waits)
{
    json_t *shared = is_collective(cluster.first) ? list_awaited(account) : NULL;
    for (const struct wait *wait = cluster.first; wait < cluster.first + cluster.count; wait++) {
        json_t *peers = shared ? json_incref(shared) : mark_peers(account, wait, false);
        if (json_array_size(peers))
            account->next[wait->rank] = (int)json_integer_value(json_array_get(peers, 0));
        json_array_append_new(waits, json_pack("{sisosssoso}", "rank", wait->rank, "call",
                                               keel_json_text(wait->call), "for", wording_of(wait)->name,
                                               "peers", peers, "detail", keel_json_text(wait->detail)));
    }
    json_decref(shared);
}

/* A rank on a cycle of waits, or -1. */
static int find_cycle(const struct account *account)
{
    bool *seen = memset(account->waiters, 0, 2 * (size_t)account->ranks), *on_path = account->awaited;
    for (int start = 0; start < account->ranks; start++) {
        int rank = start;
        for (; rank >= 0 && !seen[rank]; rank = account->next[rank])
            seen[rank] = on_path[rank] = true;
        if (rank >= 0 && on_path[rank])
            return rank;
        for (rank = start; rank >= 0 && on_path[rank]; rank = account->next[rank])
            on_path[rank] = false;
    }
    return -1;
}

static void describe_cycle(struct line *line, const struct account *account, int start)
{
    int length = 1;
    for (int rank = account->next[start]; rank != start; rank = account->next[rank])
        length++;
    put(line, "a cycle of %d, each waiting for the next:", length);
    for (int i = 0, rank = start; i < length; i++, rank = account->next[rank]) {
        if (i < CYCLE_ENDS || i >= length - CYCLE_ENDS)
            put(line, " %d ->", rank);
        else if (i == CYCLE_ENDS)
            put(line, " ... ->");
    }
    put(line, " %d", start);
}

static json_t *tell(struct account *account, void (*say)(void *context, const char *line), void *context)
{
    json_t *waits = json_array();
    form_clusters(account);
    for (int i = 0; i < account->cluster_count; i++) {
        struct line line = {0};
        mark_cluster(account, account->clusters[i]);
        if (i < MOST_LINES)
            describe(&line, account, account->clusters[i]);
        else if (i == MOST_LINES)
            put(&line, "and %d more kinds of wait; --events has them all", account->cluster_count - i);
        if (line.length)
            say(context, line.text);
        record(account, account->clusters[i], waits);
    }
    /* Where each line names its peers, a cycle is plain to see. */
    const int start = account->likeness == SAME ? -1 : find_cycle(account);
    if (start >= 0) {
        struct line line = {0};
        describe_cycle(&line, account, start);
        say(context, line.text);
    }
    return waits;
}

json_t *keel_deadlock_explain(const struct keel_stalls *stalls, void (*say)(void *context, const char *line),
                              void *context)
{
    struct account account;
    json_t *waits = open_account(&account, stalls) ? tell(&account, say, context) : NULL;
    free(account.texts);
    free(account.waits);
    free(account.clusters);
    free(account.waiters);
    free(account.next);
    return waits;
}
