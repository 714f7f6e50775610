/* What the user is told: lines on standard error, and the events file. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/clock.h"
#include "job/coordinator/coordinator.h"
#include "job/descriptor.h"
#include "job/text.h"
#include "job/units.h"

struct sentence {
    char text[3 * KEEL_ERROR_TEXT_BYTES];
};

enum keel_status keel_news_open(struct keel_coordinator *job, struct keel_error *why)
{
    const char *path = job->settings.events;
    if (path && (job->events_fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0666)) < 0)
        return keel_fail(why, KEEL_ERR_ARGUMENT, "cannot write events to %s: %s", path, strerror(errno));
    return KEEL_OK;
}

void keel_news_event(struct keel_coordinator *job, const char *name, json_t *details)
{
    if (job->events_fd < 0) {
        json_decref(details);
        return;
    }
    json_t *event =
        json_pack("{sssf}", "event", name, "time", (double)(keel_now_ns() - job->began_ns) / KEEL_SECOND);
    json_object_update_new(event, details);
    char *text = json_dumps(event, JSON_REAL_PRECISION(12));
    const struct iovec line[] = {{text, text ? strlen(text) : 0}, {"\n", 1}};
    errno = ENOSPC;
    if (!text || writev(job->events_fd, line, 2) != (ssize_t)line[0].iov_len + 1) {
        keel_console_say(&job->console, "cannot write events to %s: %s; the job goes on without",
                         job->settings.events, strerror(errno));
        keel_close(&job->events_fd);
    }
    free(text);
    json_decref(event);
}

/* "rank 2 on HOST", `joint` and `text`; or `text` alone. */
static struct sentence about(const struct keel_coordinator *job, int rank, const char *joint,
                             const char *text)
{
    struct sentence sentence;
    if (rank == KEEL_ALL_RANKS)
        snprintf(sentence.text, sizeof sentence.text, "%s", text);
    else
        snprintf(sentence.text, sizeof sentence.text, "rank %d%s on %s%s%s", rank,
                 rank < keel_program_ranks(&job->settings) ? "" : " (an aggregator)",
                 job->crew->describe(job, rank).host, joint, text);
    return sentence;
}

/* Whether this has not been said lately. What every rank says at every checkpoint would flood a log. */
static bool is_news(struct keel_coordinator *job, const char *text)
{
    const uint64_t hash = XXH64(text, strlen(text), 0);
    for (size_t i = 0; i < keel_min(job->notice_count, KEEL_REMEMBERED_NOTICES); i++)
        if (job->notices[i] == hash)
            return false;
    job->notices[job->notice_count++ % KEEL_REMEMBERED_NOTICES] = hash;
    return true;
}

static struct sentence last_checkpoint(const struct keel_coordinator *job)
{
    struct sentence sentence = {"the program's start"};
    if (job->recovery.checkpoint)
        snprintf(sentence.text, sizeof sentence.text, "checkpoint %" PRIu64, job->recovery.checkpoint);
    return sentence;
}

static void record_cause(struct keel_coordinator *job, const char *name, int rank, const char *cause)
{
    json_t *details = rank == KEEL_ALL_RANKS ? json_object() : json_pack("{si}", "rank", rank);
    json_object_set_new(details, "cause", keel_json_text(cause));
    keel_news_event(job, name, details);
}

void keel_news_begin(struct keel_coordinator *job)
{
    const struct keel_settings *settings = &job->settings;
    struct keel_console *console = &job->console;
    keel_console_tell(console, KEEL_VOICE_VERBOSE, "version " KEEL_VERSION ", pid %d on %s", getpid(),
                      job->host);
    if (job->store)
        keel_console_tell(
            console, KEEL_VOICE_VERBOSE, "checkpoints go to %s, %s%s", keel_store_info(job->store)->path,
            settings->interval_ns == KEEL_AUTOMATIC ? "as often as their cost allows" : "every ",
            settings->interval_ns == KEEL_AUTOMATIC ? "" : keel_time_phrase(settings->interval_ns).text);
    if (settings->protection == KEEL_PROTECT_REPLAY)
        keel_console_tell(console, KEEL_VOICE_VERBOSE, "each rank's log may take %s",
                          keel_size_phrase(settings->log_limit_bytes).text);
    else
        keel_console_tell(console, KEEL_VOICE_VERBOSE, "no logs are kept, so a death %s",
                          job->store ? "means rollback" : "ends the job");
}

void keel_news_started(struct keel_coordinator *job, int rank, pid_t pid)
{
    keel_console_tell(&job->console, KEEL_VOICE_VERBOSE, "%s %d, in incarnation %d",
                      about(job, rank, " ", "is process").text, pid, job->incarnations[rank]);
    keel_news_event(job, "started",
                    json_pack("{sisisosi}", "rank", rank, "pid", pid, "host",
                              keel_json_text(job->crew->describe(job, rank).host), "incarnation",
                              job->incarnations[rank]));
}

void keel_news_warning(struct keel_coordinator *job, int rank, const char *text)
{
    if (!is_news(job, text))
        return;
    keel_console_say(&job->console, "warning: %s", about(job, rank, ": ", text).text);
    record_cause(job, "warning", rank, text);
}

void keel_news_checkpoint_failed(struct keel_coordinator *job, int rank, const char *cause)
{
    char line[2 * sizeof(struct sentence) + 64];
    snprintf(line, sizeof line, "a checkpoint failed: %s (%s stands)", about(job, rank, ": ", cause).text,
             last_checkpoint(job).text);
    if (is_news(job, line))
        keel_console_say(&job->console, "%s", line);
    record_cause(job, "checkpoint_failed", rank, cause);
    if (!job->recovery.evicted)
        keel_clients_fail(job, line);
}

void keel_news_action(struct keel_coordinator *job, const struct keel_action *action)
{
    struct keel_console *console = &job->console;
    const int rank = action->rank;
    switch (action->kind) {
    case KEEL_ACTION_DIED:
        record_cause(job, "died", rank, action->text);
        break;
    case KEEL_ACTION_REPLAY:
        keel_console_tell(console, KEEL_VOICE_NORMAL, "%s; replaying it alone from %s",
                          about(job, rank, " ", action->text).text, last_checkpoint(job).text);
        break;
    case KEEL_ACTION_RECOVERED:
        keel_console_tell(console, KEEL_VOICE_NORMAL, "rank %d has caught up, %s after its death", rank,
                          keel_time_phrase(action->duration_ns).text);
        keel_news_event(
            job, "recovered",
            json_pack("{sisf}", "rank", rank, "seconds", (double)action->duration_ns / KEEL_SECOND));
        break;
    case KEEL_ACTION_ROLLBACK:
        keel_console_tell(console, KEEL_VOICE_NORMAL, "%s; rolling all ranks back to %s",
                          about(job, rank, " ", action->text).text, last_checkpoint(job).text);
        record_cause(job, "rollback", rank, about(job, rank, " ", action->text).text);
        break;
    case KEEL_ACTION_COVER_LOST:
        if (is_news(job, action->text))
            keel_console_say(console,
                             "cover is lost until the next checkpoint, so a death means rollback: %s",
                             about(job, rank, ": ", action->text).text);
        record_cause(job, "cover_lost", rank, action->text);
        break;
    case KEEL_ACTION_EXPOSED:
        /* Once for all files: a program may share a new one at every step. */
        if (is_news(job, "exposed"))
            keel_console_say(console,
                             "cover is lost until the next checkpoint, so a death may mean rollback: %s",
                             action->text);
        record_cause(job, "cover_lost", rank, action->text);
        break;
    case KEEL_ACTION_COVER_REGAINED:
        if (is_news(job, "cover regained"))
            keel_console_tell(console, KEEL_VOICE_NORMAL, "cover is regained at %s",
                              last_checkpoint(job).text);
        keel_news_event(job, "cover_regained", NULL);
        break;
    case KEEL_ACTION_SAY:
        keel_console_say(console, "%s", about(job, rank, " ", action->text).text);
        record_cause(job, "error", rank, action->text);
        break;
    default:
        break;
    }
}

void keel_news_note_peak(struct keel_coordinator *job)
{
    for (int rank = 0; job->begun && rank < job->settings.ranks; rank++)
        job->log_peak_bytes = keel_max(job->log_peak_bytes, job->crew->describe(job, rank).log.peak_bytes);
}

static const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

static void summarise(struct keel_coordinator *job, int status, double cover)
{
    const struct keel_recovery *recovery = &job->recovery;
    const int ranks = keel_program_ranks(&job->settings), replays = recovery->replays,
              rollbacks = recovery->rollbacks;
    /* Rounded down, so that 100% means all of the time. */
    const double percent = (double)(int)(cover * 1000) / 10;
    keel_console_tell(&job->console, KEEL_VOICE_NORMAL,
                      "%s with status %d after %s: %d rank%s, replay cover %g%%, %" PRIu64
                      " checkpoint%s, %d replay%s, %d rollback%s",
                      recovery->outcome == KEEL_OUTCOME_COMPLETED   ? "finished"
                      : recovery->outcome == KEEL_OUTCOME_SUSPENDED ? "suspended"
                                                                    : "ended",
                      status, keel_time_phrase(recovery->now_ns).text, ranks, plural((uint64_t)ranks),
                      percent, job->checkpoints, plural(job->checkpoints), replays, plural((uint64_t)replays),
                      rollbacks, plural((uint64_t)rollbacks));
}

void keel_news_finish(struct keel_coordinator *job, int status, const char *kept_store)
{
    const double cover = job->any_started ? keel_recovery_cover(&job->recovery) : 0;
    const uint64_t offloaded = keel_offloads_finish(job);
    struct keel_buffer word = {0};
    if (job->any_started && kept_store)
        keel_console_say(&job->console, "to go on from %s: keel resume %s", last_checkpoint(job).text,
                         keel_shell_word(&word, kept_store));
    keel_buffer_free(&word);
    if (job->any_started)
        summarise(job, status, cover);
    keel_news_event(job, "finished",
                    json_pack("{sisfsIsIsb}", "status", status, "replay_cover", cover, "log_peak_bytes",
                              (json_int_t)job->log_peak_bytes, "offloaded", (json_int_t)offloaded,
                              "suspended", job->recovery.outcome == KEEL_OUTCOME_SUSPENDED));
    keel_close(&job->events_fd);
}
