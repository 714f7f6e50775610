/* The events that measure a job: what it is, how full its logs are, and what its ranks send. */
#include <string.h>

#include "base/clock.h"
#include "job/coordinator/coordinator.h"
#include "job/text.h"

/* Readings come at this share of the job's age, so a day has some 400 of them, besides those of checkpoints.
 */
#define READING_SHARE (1.0 / 32)
#define LEAST_READING_SECONDS 0.1

void keel_gauges_read_logs(struct keel_coordinator *job)
{
    if (job->events_fd < 0 || job->settings.protection != KEEL_PROTECT_REPLAY)
        return;
    struct keel_log_usage most = {0};
    uint64_t total_bytes = 0;
    int fullest = 0;
    for (int rank = 0; rank < job->settings.ranks; rank++) {
        const struct keel_log_usage log = job->crew->describe(job, rank).log;
        if (log.held_bytes > most.held_bytes)
            fullest = rank;
        total_bytes += log.held_bytes;
        most.held_bytes = keel_max(most.held_bytes, log.held_bytes);
        most.spilt_bytes = keel_max(most.spilt_bytes, log.spilt_bytes);
        most.capacity_bytes = keel_max(most.capacity_bytes, log.capacity_bytes);
        most.growth_ns = keel_max(most.growth_ns, log.growth_ns);
    }
    if (most.capacity_bytes) /* or no other host has told yet */
        keel_news_event(job, "log",
                        json_pack("{sisIsIsIsIsf}", "rank", fullest, "bytes", (json_int_t)most.held_bytes,
                                  "mean_bytes", (json_int_t)(total_bytes / (uint64_t)job->settings.ranks),
                                  "spilt_bytes", (json_int_t)most.spilt_bytes, "limit_bytes",
                                  (json_int_t)most.capacity_bytes, "growth_seconds",
                                  (double)most.growth_ns / KEEL_SECOND));
}

static void on_reading_due(struct ev_loop *loop, ev_timer *watcher, int events)
{
    (void)events;
    struct keel_coordinator *job = KEEL_CONTAINER_OF(watcher, struct keel_coordinator, gauge);
    keel_gauges_read_logs(job);
    const double seconds = READING_SHARE * (double)(keel_now_ns() - job->began_ns) / KEEL_SECOND;
    watcher->repeat = seconds > LEAST_READING_SECONDS ? seconds : LEAST_READING_SECONDS;
    ev_timer_again(loop, watcher);
}

void keel_gauges_begin(struct keel_coordinator *job, char *const *command)
{
    static const char *const protections[] = {[KEEL_PROTECT_REPLAY] = "replay",
                                              [KEEL_PROTECT_CHECKPOINT] = "checkpoint",
                                              [KEEL_PROTECT_NONE] = "none"};
    const struct keel_settings *settings = &job->settings;
    if (job->events_fd < 0)
        return;
    json_t *words = json_array();
    for (; *command; command++)
        json_array_append_new(words, keel_json_text(*command));
    keel_news_event(job, "job",
                    json_pack("{sosisisssb}", "command", words, "ranks", keel_program_ranks(settings),
                              "aggregators", settings->aggregators, "protect",
                              protections[settings->protection], "resumed", settings->resuming));
    if (settings->protection != KEEL_PROTECT_REPLAY)
        return;
    ev_now_update(job->loop);
    ev_timer_init(&job->gauge, on_reading_due, LEAST_READING_SECONDS, LEAST_READING_SECONDS);
    ev_timer_start(job->loop, &job->gauge);
}

void keel_gauges_traffic(struct keel_coordinator *job, const void *flows, size_t count)
{
    json_t *rows = json_array();
    for (size_t i = 0; i < count; i++) {
        struct keel_flow flow;
        memcpy(&flow, (const char *)flows + i * sizeof flow, sizeof flow);
        json_array_append_new(rows, json_pack("[iiI]", flow.from, flow.to, (json_int_t)flow.bytes));
    }
    keel_news_event(job, "traffic", json_pack("{so}", "flows", rows));
}

void keel_gauges_end(struct keel_coordinator *job)
{
    if (!ev_is_active(&job->gauge))
        return;
    ev_timer_stop(job->loop, &job->gauge);
    keel_gauges_read_logs(job);
}
