/* Hosts that go, lost or evacuated, and where their ranks go on.
 *
 * A host is lost only once its ranks are known to be dead: it has said so, or its lease has run out. Ranks
 * move only when all are started anew, and those of one host move together, since they may share memory. */
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "job/fleet/internal.h"
#include "job/text.h"
#include "job/units.h"

#define LONGEST_ROUND_NS (100 * KEEL_MS)

void keel_host_forget(struct keel_host *host)
{
    host->state = KEEL_HOST_GONE;
    keel_courier_close(&host->courier);
    if (host->fleet->watch)
        keel_watch_shun(host->fleet->watch, host->number);
}

void keel_host_release(struct keel_host *host, bool patient)
{
    host->state = KEEL_HOST_RELEASED;
    keel_host_tell(host, KEEL_NOTE_FINISH, 0, patient, NULL, 0);
}

static void drop_files(const struct keel_host *host)
{
    if (host->fleet->job->undo)
        keel_undo_drop_host(host->fleet->job->undo, host->number);
}

static bool lives_on(const struct keel_host *host, int rank)
{
    return keel_host_of(host->fleet, rank) == host &&
           host->fleet->job->recovery.ranks[rank].state != KEEL_RANK_GONE;
}

static void report_deaths(struct keel_host *host, const char *cause)
{
    struct keel_coordinator *job = host->fleet->job;
    int first = 0, count = 0;
    for (int rank = job->settings.ranks - 1; rank >= 0; rank--) {
        if (lives_on(host, rank)) {
            first = rank;
            count++;
        }
    }
    const bool running = job->recovery.phase == KEEL_JOB_RUNNING;
    if (!count || !running)
        keel_console_say(&job->console, "host %s was lost: %s", host->name, cause);
    for (int rank = first; count && running && rank < job->settings.ranks; rank++)
        if (lives_on(host, rank))
            keel_news_event(job, "died", json_pack("{siss}", "rank", rank, "cause", "its host was lost"));
    if (count)
        keel_steps_submit(job,
                          (struct keel_event){.kind = KEEL_EVENT_HOST_LOST, .rank = first, .text = cause});
    /* The last of these may start all ranks again. */
    for (int rank = first; count; rank++) {
        if (!lives_on(host, rank))
            continue;
        count--;
        host->fleet->berths[rank].pid = 0;
        keel_steps_submit(
            job,
            (struct keel_event){.kind = KEEL_EVENT_KILLED, .rank = rank, .signal = SIGKILL, .by_keel = true});
    }
}

void keel_host_lose(struct keel_host *host, const char *cause)
{
    struct keel_coordinator *job = host->fleet->job;
    const bool wanted = host->state != KEEL_HOST_RELEASED;
    keel_host_forget(host);
    if (!wanted)
        return;
    keel_host_end_launcher(host);
    if (!job->begun) {
        keel_muster_fail(host, 1, cause);
        return;
    }
    keel_news_event(job, "host_lost",
                    json_pack("{soso}", "host", keel_json_text(host->name), "cause", keel_json_text(cause)));
    if (!host->ranks)
        drop_files(host);
    report_deaths(host, cause);
}

void keel_host_broke(struct keel_host *host, const char *cause)
{
    if (host->state != KEEL_HOST_READY || !host->fleet->job->begun) {
        keel_host_lose(host, cause);
        return;
    }
    host->state = KEEL_HOST_CUT_OFF;
    host->breakage = cause;
    keel_watch_shun(host->fleet->watch, host->number);
}

static void on_round(struct ev_loop *loop, ev_timer *watcher, int events)
{
    (void)loop, (void)events;
    struct keel_fleet *fleet = KEEL_CONTAINER_OF(watcher, struct keel_fleet, rounds);
    KEEL_EACH_HOST(host, fleet) {
        if (host->state < KEEL_HOST_READY || host->state == KEEL_HOST_GONE ||
            keel_watch_silence_ns(fleet->watch, host->number) < fleet->timeout_ns)
            continue;
        char cause[KEEL_ERROR_TEXT_BYTES];
        if (host->state == KEEL_HOST_CUT_OFF)
            snprintf(cause, sizeof cause, "its agent stopped answering (%s)", host->breakage);
        else
            snprintf(cause, sizeof cause, "no heartbeat for %s", keel_time_phrase(fleet->timeout_ns).text);
        keel_host_lose(host, cause);
        keel_host_end_launcher(host);
    }
}

void keel_fleet_begin_rounds(struct keel_fleet *fleet)
{
    const double seconds = (double)keel_min(fleet->timeout_ns / 16, LONGEST_ROUND_NS) / KEEL_SECOND;
    ev_timer_init(&fleet->rounds, on_round, seconds, seconds);
    /* A host's last notes count, and its goodbye gives a better cause. */
    ev_set_priority(&fleet->rounds, EV_MINPRI);
    ev_timer_start(fleet->job->loop, &fleet->rounds);
}

static bool is_for_aggregators(const struct keel_host *host)
{
    const struct keel_roster *roster = &host->fleet->job->roster;
    return (size_t)host->number >= roster->working && (size_t)host->number < roster->first_spare;
}

/* A host that was named for aggregators alone gets the program's ranks only if no other is left. */
static bool is_better(const struct keel_host *host, const struct keel_host *other,
                      const struct keel_host *source)
{
    if (!(source && is_for_aggregators(source)) && is_for_aggregators(host) != is_for_aggregators(other))
        return is_for_aggregators(other);
    return (long)host->ranks * other->slots < (long)other->ranks * host->slots;
}

struct keel_host *keel_fleet_refuge(const struct keel_fleet *fleet, const struct keel_host *but)
{
    struct keel_host *best = NULL;
    KEEL_EACH_HOST(host, fleet)
        if (host != but && host->state == KEEL_HOST_READY && !host->evacuating &&
            (!best || is_better(host, best, but)))
            best = host;
    return best;
}

static void move(struct keel_host *from, struct keel_host *to)
{
    struct keel_fleet *fleet = from->fleet;
    struct keel_coordinator *job = fleet->job;
    json_t *ranks = json_array();
    for (int rank = 0; rank < job->settings.ranks; rank++) {
        if (keel_host_of(fleet, rank) != from)
            continue;
        fleet->places[rank] = to->number;
        fleet->berths[rank].has_image = false;
        json_array_append_new(ranks, json_integer(rank));
    }
    keel_console_tell(&job->console, KEEL_VOICE_NORMAL, "the %s of %s %s on on %s%s",
                      from->ranks == 1 ? "rank" : "ranks", from->name, from->ranks == 1 ? "goes" : "go",
                      to->name, to->ranks ? ", beside its own" : "");
    keel_news_event(job, "moved",
                    json_pack("{sososo}", "from", keel_json_text(from->name), "to", keel_json_text(to->name),
                              "ranks", ranks));
    /* A spare stands in for the host, slots and all. */
    if (!to->ranks)
        to->slots = keel_max(to->slots, from->slots);
    to->ranks += from->ranks;
    from->ranks = 0;
}

/* It has no ranks. */
static void let_go(struct keel_host *host, const struct keel_host *target)
{
    drop_files(host);
    if (host->state == KEEL_HOST_READY)
        keel_host_release(host, false);
    keel_clients_evacuated(host->fleet->job, host->name, target ? target->name : NULL, NULL);
}

enum keel_status keel_host_may_evacuate(const struct keel_host *host, struct keel_error *why)
{
    const struct keel_coordinator *job = host->fleet->job;
    if (!job->store)
        return keel_fail(why, KEEL_ERR_ARGUMENT, "the job has --protect none, so its ranks cannot move");
    if (!keel_fleet_refuge(host->fleet, host))
        return keel_fail(why, KEEL_ERR_ARGUMENT,
                         "the job has no other host for the ranks of %s; use keel suspend", host->name);
    return keel_undo_may_leave_host(job->undo, host->number, why) ? KEEL_OK : KEEL_ERR_UNSUPPORTED;
}

enum keel_status keel_fleet_move_ranks(struct keel_fleet *fleet, struct keel_error *why)
{
    KEEL_EACH_HOST(host, fleet) {
        /* Since it was asked for, a host may have been lost, or the checkpoint have come to need its files.
         */
        if (host->evacuating && host->state == KEEL_HOST_READY && keel_host_may_evacuate(host, why)) {
            host->evacuating = false;
            keel_clients_evacuated(fleet->job, host->name, NULL, why->text);
        }
        if (!host->ranks || (host->state == KEEL_HOST_READY && !host->evacuating))
            continue;
        struct keel_host *refuge = keel_fleet_refuge(fleet, host);
        if (!refuge)
            return keel_fail(why, KEEL_ERR_SYSTEM, "no host is left for the ranks of %s; ending the job",
                             host->name);
        move(host, refuge);
        let_go(host, refuge);
    }
    return KEEL_OK;
}

void keel_host_evacuate(struct keel_host *host)
{
    host->evacuating = true;
    keel_steps_submit(host->fleet->job, (struct keel_event){.kind = KEEL_EVENT_MOVE_WANTED});
}

enum keel_status keel_fleet_evacuate(struct keel_fleet *fleet, const char *name, struct keel_error *why)
{
    struct keel_host *host = NULL;
    KEEL_EACH_HOST(named, fleet)
        if (!strcmp(named->name, name))
            host = named;
    if (!host || (host->state != KEEL_HOST_READY && !host->ranks))
        return keel_fail(why, KEEL_ERR_ARGUMENT, "%s is %s one of the job's hosts; see keel status", name,
                         host ? "no longer" : "not");
    if (!host->ranks) {
        let_go(host, NULL);
        return KEEL_OK;
    }
    const enum keel_status status = keel_host_may_evacuate(host, why);
    if (!status)
        keel_host_evacuate(host);
    return status;
}

void keel_fleet_cancel_evacuations(struct keel_fleet *fleet)
{
    KEEL_EACH_HOST(host, fleet)
        host->evacuating = false;
}

json_t *keel_fleet_spares(const struct keel_fleet *fleet)
{
    json_t *names = json_array();
    for (int i = 0; fleet && i < fleet->host_count; i++)
        if (fleet->hosts[i].state == KEEL_HOST_READY && !fleet->hosts[i].ranks)
            json_array_append_new(names, keel_json_text(fleet->hosts[i].name));
    return names;
}
