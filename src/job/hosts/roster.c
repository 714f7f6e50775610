#include "job/hosts/roster.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

bool keel_is_this_host(const char *name)
{
    char own[HOST_NAME_MAX + 1] = "";
    gethostname(own, sizeof own - 1);
    if (!strcasecmp(name, "localhost") || !strcmp(name, "127.0.0.1") || !strcasecmp(name, own))
        return true;
    own[strcspn(own, ".")] = '\0';
    return !strcasecmp(name, own);
}

static bool has(const struct keel_host_list *list, const char *name)
{
    for (size_t i = 0; i < list->count; i++)
        if (!strcmp(list->entries[i].name, name))
            return true;
    return false;
}

/* The index of a host, under any of its names if it is this one; or the list's length. */
static size_t find(const struct keel_host_list *list, const char *name)
{
    const bool here = keel_is_this_host(name);
    size_t i = 0;
    while (i < list->count && strcmp(list->entries[i].name, name) != 0 &&
           !(here && keel_is_this_host(list->entries[i].name)))
        i++;
    return i;
}

static enum keel_status add(struct keel_host_list *list, const struct keel_host_entry *entry,
                            struct keel_error *why)
{
    return keel_host_list_add(list, entry->name, strlen(entry->name), entry->slots, why);
}

static enum keel_status remember(struct keel_roster *roster, const struct keel_host_list *named,
                                 struct keel_settings *settings, struct keel_error *why)
{
    for (size_t i = 0; i < named->count; i++) {
        char entry[KEEL_HOST_NAME_BYTES + 16];
        const int length = snprintf(entry, sizeof entry, "%s%s:%d", i ? "," : "", named->entries[i].name,
                                    named->entries[i].slots);
        keel_buffer_append(&roster->named, entry, (size_t)length);
    }
    if (!keel_buffer_append(&roster->named, "", 1) || roster->named.failed)
        return keel_fail(why, KEEL_ERR_NO_MEMORY, "too little memory for the list of hosts");
    settings->hosts = roster->named.bytes;
    settings->hostfile = NULL;
    return KEEL_OK;
}

static enum keel_status read_offer(struct keel_roster *roster, struct keel_settings *settings,
                                   struct keel_host_list *offer, struct keel_error *why)
{
    roster->in_slurm = getenv("SLURM_JOB_ID") && getenv("SLURM_JOB_NODELIST");
    if (!settings->hosts && !settings->hostfile)
        return keel_host_list_from_slurm(offer, why);
    const enum keel_status status = settings->hostfile
                                        ? keel_host_list_read(offer, settings->hostfile, why)
                                        : keel_host_list_parse(offer, settings->hosts, "--hosts", why);
    return status ? status : remember(roster, offer, settings, why);
}

/* A host that is offered and named as a spare is a spare: that is how to keep one back from an allocation. */
static enum keel_status choose(struct keel_roster *roster, struct keel_settings *settings,
                               const struct keel_host_list *offer, const struct keel_host_list *spares,
                               struct keel_error *why)
{
    enum keel_status status = KEEL_OK;
    long slots = 0;
    for (size_t i = 0; i < offer->count && !status && !(settings->ranks_given && slots >= settings->ranks);
         i++) {
        if (has(spares, offer->entries[i].name))
            continue;
        status = add(&roster->list, &offer->entries[i], why);
        slots += offer->entries[i].slots;
    }
    if (!status && !slots)
        return keel_fail(why, KEEL_ERR_ARGUMENT,
                         "--spare leaves no host to start on; name some with --hosts");
    if (!status && !settings->ranks_given && slots > KEEL_MAX_RANKS)
        return keel_fail(why, KEEL_ERR_ARGUMENT,
                         "the hosts have %ld slots, and a job has at most %d ranks; give -n", slots,
                         KEEL_MAX_RANKS);
    if (!settings->ranks_given)
        settings->ranks = (int)slots;
    roster->working = roster->list.count;
    return status;
}

static void impose_slots(struct keel_settings *settings, struct keel_host_list *offer)
{
    for (size_t i = 0; i < offer->count; i++)
        offer->entries[i].slots = settings->ranks_per_host;
    if (!offer->count && !settings->ranks_given)
        settings->ranks = settings->ranks_per_host;
}

static enum keel_status add_aggregators(struct keel_roster *roster, struct keel_settings *settings,
                                        const struct keel_host_list *spares, struct keel_error *why)
{
    for (size_t i = 0; i < roster->aggregating.count; i++) {
        const struct keel_host_entry *entry = &roster->aggregating.entries[i];
        if (find(spares, entry->name) < spares->count)
            return keel_fail(why, KEEL_ERR_ARGUMENT,
                             "%s is named by --aggregators and by --spare, but a spare runs nothing",
                             entry->name);
        if (entry->slots > KEEL_MAX_RANKS - settings->ranks)
            return keel_fail(why, KEEL_ERR_ARGUMENT, "a job has at most %d ranks, with its aggregators",
                             KEEL_MAX_RANKS);
        if (find(&roster->list, entry->name) == roster->list.count && add(&roster->list, entry, why))
            return why->status;
        settings->aggregators += entry->slots;
        settings->ranks += entry->slots;
    }
    return KEEL_OK;
}

enum keel_status keel_roster_init(struct keel_roster *roster, struct keel_settings *settings,
                                  struct keel_error *why)
{
    struct keel_host_list offer = {0}, spares = {0};
    *roster = (struct keel_roster){0};
    enum keel_status status = read_offer(roster, settings, &offer, why);
    if (settings->ranks_per_host)
        impose_slots(settings, &offer);
    if (!status && settings->spares && *settings->spares)
        status = keel_host_list_parse(&spares, settings->spares, "--spare", why);
    if (!status && settings->aggregator_hosts && *settings->aggregator_hosts)
        status = keel_host_list_parse(&roster->aggregating, settings->aggregator_hosts, "--aggregators", why);
    if (!status && !offer.count && roster->aggregating.count)
        status = add(&offer, &(struct keel_host_entry){"localhost", settings->ranks}, why);
    if (!status && (offer.count || spares.count))
        status = choose(roster, settings, &offer, &spares, why);
    if (!status)
        status = add_aggregators(roster, settings, &spares, why);
    roster->first_spare = roster->list.count;
    for (size_t i = 0; i < spares.count && !status; i++)
        status = add(&roster->list, &spares.entries[i], why);
    if (!status && roster->list.count == 1 && keel_is_this_host(roster->list.entries[0].name)) {
        keel_host_list_free(&roster->list);
        roster->list = (struct keel_host_list){0};
    }
    keel_host_list_free(&offer);
    keel_host_list_free(&spares);
    return status;
}

void keel_roster_fini(struct keel_roster *roster)
{
    keel_host_list_free(&roster->list);
    keel_host_list_free(&roster->aggregating);
    keel_buffer_free(&roster->named);
}

int keel_roster_place_aggregators(const struct keel_roster *roster, int ranks, int *hosts)
{
    for (size_t i = roster->aggregating.count; i--;) {
        const struct keel_host_entry *entry = &roster->aggregating.entries[i];
        const int host = (int)find(&roster->list, entry->name);
        for (int slot = 0; slot < entry->slots; slot++)
            hosts[--ranks] = host;
    }
    return ranks;
}

void keel_roster_place(const struct keel_roster *roster, int ranks, int *hosts)
{
    ranks = keel_roster_place_aggregators(roster, ranks, hosts);
    for (int rank = 0, host = 0; rank < ranks; host = (host + 1) % (int)roster->working)
        for (int slot = 0; slot < roster->list.entries[host].slots && rank < ranks; slot++)
            hosts[rank++] = host;
}
