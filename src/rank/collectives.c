#include "rank/collectives.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "collective/aggregation/aggregation.h"
#include "collective/outside/outside.h"
#include "collective/selection.h"
#include "rank/process.h"

/* Between the contexts that MPI has predefined and those that it makes. */
#define SETUP_CONTEXT ((uint64_t)1 << 42)

static struct keel_plan_cache idle_plans;
static struct keel_site site;
static struct keel_aggregation aggregation;

struct keel_team keel_rank_team(struct keel_members members, int rank)
{
    return (struct keel_team){
        .engine = keel_self.engine, .cache = &idle_plans, .site = &site, .rank = rank, .local = members};
}

void keel_rank_drop_idle_plans(void)
{
    keel_plan_cache_clear(&idle_plans);
}

static enum keel_status note_hosts(struct keel_error *why)
{
    site.crowded = keel_process.crowded;
    if (!keel_process.networked)
        return KEEL_OK;
    int *hosts = calloc((size_t)keel_self.ranks, sizeof *hosts);
    if (!hosts)
        return keel_fail(why, KEEL_ERR_NO_MEMORY, "no memory for the hosts of %d ranks", keel_self.ranks);
    for (int rank = 0; rank < keel_self.ranks; rank++)
        hosts[rank] = keel_rank_host(rank);
    site.hosts = hosts;
    return KEEL_OK;
}

static enum keel_status add_provider(enum keel_provider_id id, struct keel_error *why)
{
    struct keel_provider **provider = &site.providers[site.provider_count++];
    if (!keel_provider_is_outside(id)) {
        keel_aggregation_init(&aggregation, keel_self.ranks, keel_self.aggregators);
        *provider = &aggregation.provider;
        return keel_self.aggregators ? KEEL_OK
                                     : keel_fail(why, KEEL_ERR_ARGUMENT, "the job has no aggregators");
    }
    if (keel_process.protect)
        return keel_fail(why, KEEL_ERR_ARGUMENT, "the collectives of %s need --protect none",
                         keel_provider_name(id));
    return keel_outside_load(id, provider, why);
}

/* The launcher has checked the selection, but a wrapper may have changed it. A job of one rank that no
 * launcher started has no providers, and neither has an aggregator. */
enum keel_status keel_collectives_open(struct keel_error *why)
{
    struct keel_selection selection = {0};
    const char *text = getenv(KEEL_ENV_COLLECTIVES);
    if (keel_process.link_fd >= 0 && keel_self.rank < keel_self.ranks &&
        !keel_selection_parse(text, keel_self.aggregators, &selection))
        return keel_fail(why, KEEL_ERR_ARGUMENT, KEEL_ENV_COLLECTIVES " names no providers: '%s'", text);
    enum keel_status status = note_hosts(why);
    for (int i = 0; i < selection.count && !status; i++)
        status = add_provider(selection.providers[i], why);
    return status;
}

/* The library may next wait for the other ranks by its own means, so nothing may be left unsent. */
static void wait_and_flush(keel_ready_fn *ready, void *argument)
{
    const struct keel_wire *wire = &keel_process.engine.wire;
    keel_rank_wait(ready, argument);
    while (wire->online && (wire->backlog || wire->transport->unsent)) {
        keel_rank_test(NULL, NULL);
        keel_wire_pump(&keel_process.engine);
    }
}

static void fail(const char *reason)
{
    keel_rank_abort(EXIT_FAILURE, reason);
}

void keel_collectives_connect(void)
{
    struct keel_error why;
    struct keel_outside_setup setup = {
        .everyone =
            keel_rank_team((struct keel_members){.size = keel_self.ranks, .stride = 1}, keel_self.rank),
        .interface = keel_process.networked && *keel_process.interface ? keel_process.interface : NULL,
        .wait = wait_and_flush,
        .fail = fail};
    setup.everyone.context = SETUP_CONTEXT;
    for (int i = 0; i < site.provider_count; i++) {
        if (!keel_provider_is_outside(site.providers[i]->id))
            continue;
        keel_process_attend(); /* opens the transport, which must not happen inside the library's start */
        if (keel_outside_connect(site.providers[i], &setup, &why))
            fail(why.text);
        keel_process.polls_providers = true;
    }
}

bool keel_collectives_poll(void)
{
    return keel_site_progress(&site);
}

const char *keel_collectives_tally(void)
{
    static char text[KEEL_TALLY_COUNTS * sizeof "ffffffffffffffff" + 1];
    _Static_assert(sizeof text <= KEEL_ERROR_TEXT_BYTES, "it goes to the agent in one message");
    if (!site.provider_count)
        return NULL;
    for (int i = 0, length = 0; i < KEEL_TALLY_COUNTS; i++)
        length += snprintf(text + length, sizeof text - (size_t)length, "%" PRIx64 " ",
                           *keel_tally_count(&site.tally, i));
    return text;
}
