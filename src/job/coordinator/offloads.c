/* Where the job's collectives went: the ranks' tallies, added up for the summary. */
#include <inttypes.h>
#include <stdlib.h>

#include "collective/selection.h"
#include "job/coordinator/coordinator.h"

static const struct {
    const char *key, *phrase;
} verdicts[KEEL_VERDICTS] = {
    [KEEL_TAKEN] = {"taken", NULL},
    [KEEL_DECLINED_KIND] = {"kind", "for their kind"},
    [KEEL_DECLINED_OPERATION] = {"operation", "for their operation or type"},
    [KEEL_DECLINED_SIZE] = {"size", "for their size"},
    [KEEL_DECLINED_TEAM] = {"group", "for their group"},
    [KEEL_DECLINED_PERSISTENT] = {"persistent", "for being persistent"},
    [KEEL_DECLINED_GROUP_QUOTA] = {"group_quota", "for the quota of groups"},
    [KEEL_DECLINED_OPERATION_QUOTA] = {"operation_quota", "for the quota of operations"},
    [KEEL_DECLINED_PAYLOAD_QUOTA] = {"payload_quota", "for the quota of payload"},
};

void keel_offloads_hear(struct keel_coordinator *job, int rank, const char *text)
{
    if (!job->tallies)
        job->tallies = calloc((size_t)job->settings.ranks, sizeof *job->tallies);
    if (!job->tallies)
        return;
    for (int i = 0; i < KEEL_TALLY_COUNTS; i++) {
        char *end;
        *keel_tally_count(&job->tallies[rank], i) = strtoull(text, &end, KEEL_TALLY_BASE);
        text = end;
    }
}

static struct keel_tally add_up(struct keel_coordinator *job)
{
    struct keel_tally total = {0};
    for (int rank = 0; job->tallies && rank < job->settings.ranks; rank++)
        for (int i = 0; i < KEEL_TALLY_COUNTS; i++)
            *keel_tally_count(&total, i) += *keel_tally_count(&job->tallies[rank], i);
    return total;
}

/* Says nothing, and gives NULL, for a provider that was never asked. */
static json_t *tell_provider(struct keel_coordinator *job, const char *name, const uint64_t *counts)
{
    char reasons[KEEL_VERDICTS * 64] = "";
    size_t length = 0;
    json_t *details = json_pack("{sI}", verdicts[KEEL_TAKEN].key, (json_int_t)counts[KEEL_TAKEN]);
    for (int verdict = KEEL_TAKEN + 1; verdict < KEEL_VERDICTS; verdict++) {
        if (!counts[verdict])
            continue;
        length += (size_t)snprintf(reasons + length, sizeof reasons - length, "%s %" PRIu64 " %s",
                                   length ? "," : "; declined", counts[verdict], verdicts[verdict].phrase);
        json_object_set_new(details, verdicts[verdict].key, json_integer((json_int_t)counts[verdict]));
    }
    if (!counts[KEEL_TAKEN] && !length) {
        json_decref(details);
        return NULL;
    }
    keel_console_tell(&job->console, KEEL_VOICE_NORMAL, "  %s took %" PRIu64 "%s", name, counts[KEEL_TAKEN],
                      reasons);
    return details;
}

uint64_t keel_offloads_finish(struct keel_coordinator *job)
{
    const struct keel_tally total = add_up(job);
    free(job->tallies);
    job->tallies = NULL;
    uint64_t offloaded = 0;
    for (int id = 0; id < KEEL_PROVIDERS; id++)
        offloaded += total.verdicts[id][KEEL_TAKEN];
    if (!offloaded && !total.software)
        return 0;
    keel_console_tell(&job->console, KEEL_VOICE_NORMAL,
                      "collective calls, summed over ranks: %" PRIu64 " offloaded, %" PRIu64 " in software",
                      offloaded, total.software);
    json_t *details = json_pack("{sI}", "software", (json_int_t)total.software);
    for (int id = 0; id < KEEL_PROVIDERS; id++) {
        json_t *provider = tell_provider(job, keel_provider_name(id), total.verdicts[id]);
        if (provider)
            json_object_set_new(details, keel_provider_name(id), provider);
    }
    keel_news_event(job, "collectives", details);
    return offloaded;
}
