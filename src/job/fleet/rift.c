/* Rifts: two hosts that both reach the coordinator, but not each other.
 *
 * A rank that gets no answer cannot tell that from a peer which is computing. So each rank also tells for how
 * long it has listened, and only the time in which both have counts. Checkpoints do not need the lost path,
 * so one of the two hosts is evacuated, and no work is lost. */
#include <stdio.h>

#include "base/clock.h"
#include "job/fleet/internal.h"
#include "job/text.h"

enum {
    /* Each is a report in which both ranks have listened for this long since the last that counted. */
    ROUND_MS = 500,
    LEAST_ROUNDS = 4,
    /* A network that fails so often is not mended by giving up host after host. */
    MOST_RIFTS = 3,
};

void keel_rifts_forget(struct keel_fleet *fleet)
{
    for (int rank = 0; rank < fleet->job->settings.ranks; rank++)
        fleet->berths[rank].vigil = (struct keel_vigil){0};
}

static bool is_whole(const struct keel_fleet *fleet)
{
    KEEL_EACH_HOST(host, fleet)
        if (host->ranks && (host->state != KEEL_HOST_READY || host->evacuating))
            return false;
    return fleet->job->recovery.phase == KEEL_JOB_RUNNING;
}

/* Which of two hosts is at fault shows only if one of them comes up again. */
static bool leaves_first(const struct keel_host *host, const struct keel_host *other)
{
    if (host->rifts != other->rifts)
        return host->rifts > other->rifts;
    if (keel_is_this_host(host->name) != keel_is_this_host(other->name))
        return keel_is_this_host(other->name);
    return host->ranks != other->ranks ? host->ranks < other->ranks : host > other;
}

static bool try_to_evacuate(struct keel_host *host, const char *rift, struct keel_error *why)
{
    if (keel_host_may_evacuate(host, why))
        return false;
    keel_console_say(&host->fleet->job->console, "%s; evacuating %s", rift, host->name);
    keel_host_evacuate(host);
    return true;
}

static void mend(struct keel_fleet *fleet, int rank, int peer)
{
    struct keel_host *near = keel_host_of(fleet, rank), *far = keel_host_of(fleet, peer);
    struct keel_host *first = leaves_first(near, far) ? near : far, *second = first == near ? far : near;
    char rift[KEEL_ERROR_TEXT_BYTES], text[3 * KEEL_ERROR_TEXT_BYTES];
    struct keel_error why;
    snprintf(rift, sizeof rift,
             "hosts %.64s and %.64s cannot reach each other: rank %d gets no answer from rank %d", near->name,
             far->name, rank, peer);
    keel_news_event(fleet->job, "unreachable",
                    json_pack("{sisosiso}", "rank", rank, "host", keel_json_text(near->name), "peer", peer,
                              "peer_host", keel_json_text(far->name)));
    keel_rifts_forget(fleet);
    near->rifts++;
    far->rifts++;
    if (++fleet->rifts > MOST_RIFTS)
        keel_fail(&why, KEEL_ERR_SYSTEM, "moving ranks has not helped %d times, so check the network",
                  MOST_RIFTS);
    else if (try_to_evacuate(first, rift, &why) || try_to_evacuate(second, rift, &why))
        return;
    snprintf(text, sizeof text, "%s, and %s; ending the job", rift, why.text);
    keel_steps_fail(fleet->job, KEEL_ALL_RANKS, 1, text);
}

void keel_rifts_hear(struct keel_fleet *fleet, int rank, struct keel_hearing hearing)
{
    struct keel_vigil *vigil = &fleet->berths[rank].vigil;
    const int peer = hearing.silent_peer > 0 ? hearing.silent_peer - 1 : -1;
    const bool goes_on = hearing.silent_peer == vigil->hearing.silent_peer && is_whole(fleet);
    vigil->hearing = hearing;
    if (peer < 0 || peer >= fleet->job->settings.ranks)
        return;
    const uint32_t peers_ms = fleet->berths[peer].vigil.hearing.listened_ms;
    if (goes_on && (hearing.listened_ms - vigil->own_ms < ROUND_MS || peers_ms - vigil->peers_ms < ROUND_MS))
        return;
    vigil->own_ms = hearing.listened_ms;
    vigil->peers_ms = peers_ms;
    vigil->rounds = goes_on ? vigil->rounds + 1 : 0;
    /* Twice the timeout, so that a host which is cut off from everything is given up first. */
    if (vigil->rounds >= keel_max(LEAST_ROUNDS, 2 * fleet->timeout_ns / KEEL_USAGE_INTERVAL_NS))
        mend(fleet, rank, peer);
}
