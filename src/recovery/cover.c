/* Keeps logs within their limits: by a checkpoint if one is affordable, else by spilling, else by giving
 * up the cover until the next checkpoint. */
#include "recovery/internal.h"

#define RETRY_SPILL_NS KEEL_MS
#define LEAST_ALLOWANCE_BYTES (8 * KEEL_MIB)

enum { MOST_EXPOSURES_COUNTED = 4 };

enum { MEMORY_FOR_PAUSES = 8 };

void keel_cover_renew(struct keel_recovery *recovery)
{
    if (!recovery->exposed)
        recovery->exposures_in_a_row = 0;
    else if (recovery->exposures_in_a_row < MOST_EXPOSURES_COUNTED)
        recovery->exposures_in_a_row++;
    recovery->exposed = false;
    recovery->renewed_ns = recovery->now_ns;
    recovery->covered = recovery->logging =
        recovery->config.protection == KEEL_PROTECT_REPLAY && recovery->checkpoint_coverable;
    recovery->logs_press = recovery->logs_outgrow = false;
    recovery->read_logs_ns = KEEL_NEVER;
    for (int rank = 0; rank < recovery->config.ranks; rank++)
        recovery->ranks[rank].spill_full = false;
}

void keel_cover_lose(struct keel_recovery *recovery, int rank, const char *cause)
{
    if (recovery->covered)
        keel_recovery_tell(recovery, KEEL_ACTION_COVER_LOST, rank, "%s", cause);
    recovery->covered = false;
}

/* The logs go on, for the ranks that can still replay. */
void keel_cover_expose(struct keel_recovery *recovery, const struct keel_event *event)
{
    if (!keel_recovery_is_covered(recovery))
        return;
    const uint64_t since_ns = keel_min(keel_max(event->since_ns, recovery->renewed_ns), recovery->now_ns);
    recovery->covered_ns -= keel_min(recovery->covered_ns, recovery->now_ns - since_ns);
    recovery->exposed = true;
    keel_recovery_tell(recovery, KEEL_ACTION_EXPOSED, KEEL_ALL_RANKS, "%s", event->text);
}

static bool is_recovering(const struct keel_recovery *recovery)
{
    return recovery->count[KEEL_RANK_REPLAYING] || recovery->count[KEEL_RANK_RESTORING];
}

void keel_cover_advance(struct keel_recovery *recovery)
{
    if (recovery->phase != KEEL_JOB_RUNNING)
        return;
    if (recovery->logging && !recovery->covered && !is_recovering(recovery)) {
        recovery->logging = false;
        keel_recovery_act(recovery, KEEL_ACTION_END_LOGGING, KEEL_ALL_RANKS);
    }
    if (recovery->now_ns >= recovery->read_logs_ns) {
        recovery->read_logs_ns = KEEL_NEVER;
        if (recovery->logging)
            keel_recovery_act(recovery, KEEL_ACTION_READ_LOGS, KEEL_ALL_RANKS);
    }
}

static void arm(struct keel_recovery *recovery, int rank, uint64_t bytes)
{
    keel_recovery_act(recovery, KEEL_ACTION_ARM, rank)->bytes = bytes;
}

/* Nothing can be moved out of the log just now. */
static void hold_out(struct keel_recovery *recovery, const struct keel_event *event)
{
    const bool spill_full = recovery->ranks[event->rank].spill_full;
    if (!event->log.starved)
        arm(recovery, event->rank,
            spill_full ? UINT64_MAX : event->log.held_bytes + event->log.capacity_bytes / 8);
    else if (spill_full && !is_recovering(recovery))
        keel_cover_lose(recovery, event->rank,
                        "its log and its spill are full; raise --log-limit or --spill-limit");
    else /* Armed, it would raise the alarm again at once. */
        recovery->read_logs_ns = keel_min(recovery->read_logs_ns, recovery->now_ns + RETRY_SPILL_NS);
}

/* What a log may hold before a checkpoint is better than more memory. Memory is paid for once and pauses
 * again and again, so a log may double whenever it will then have cost no more than a fixed multiple of those
 * pauses, the next included. However long the job turns out to be, it loses a bounded factor to the best
 * size. */
static uint64_t allowance(const struct keel_recovery *recovery, const struct keel_log_usage *log)
{
    if (!log->growth_ns || recovery->round_failed)
        return UINT64_MAX;
    const uint64_t budget_ns = MEMORY_FOR_PAUSES * (recovery->early_ns + keel_round_usual_cost(recovery));
    const uint64_t bytes = budget_ns >= 2 * log->growth_ns ? 2 * log->peak_bytes : log->peak_bytes;
    return keel_max(bytes - keel_min(bytes, KEEL_LOG_STOPPING_BYTES), LEAST_ALLOWANCE_BYTES);
}

/* Notes whether the log wants a checkpoint, and returns the fill at which it will want one more urgently. */
static uint64_t weigh(struct keel_recovery *recovery, const struct keel_log_usage *log, uint64_t trim_bytes)
{
    if (recovery->config.interval_ns)
        return UINT64_MAX;
    const uint64_t allowed_bytes = allowance(recovery, log);
    recovery->logs_press |= log->held_bytes >= trim_bytes || log->starved;
    recovery->logs_outgrow |= log->held_bytes >= allowed_bytes;
    return recovery->logs_outgrow ? UINT64_MAX
           : recovery->logs_press ? allowed_bytes
                                  : keel_min(allowed_bytes, trim_bytes);
}

void keel_cover_log(struct keel_recovery *recovery, const struct keel_event *event)
{
    struct keel_recovery_rank *place = &recovery->ranks[event->rank];
    const struct keel_log_usage *log = &event->log;
    const bool spilt = event->kind == KEEL_EVENT_SPILT;
    const uint64_t spill_bytes = log->capacity_bytes / 2;
    /* Memory that the log has anyway costs nothing to use. The margin is for what is sent until the ranks
     * have stopped: were that to need more, the log would grow at every checkpoint. */
    const uint64_t owned_bytes = log->large_bytes - log->large_bytes / 8;
    const uint64_t trim_bytes = keel_min(
        keel_max(keel_max(KEEL_LOG_WORTH_TRIMMING_BYTES, place->image_bytes), owned_bytes), spill_bytes);
    if (!recovery->logging)
        return;
    place->spill_full |= spilt && event->text;
    const uint64_t urgent_bytes = weigh(recovery, log, trim_bytes);
    keel_round_advance(recovery);
    /* The logs are read again when the checkpoint is over. */
    if (recovery->round != KEEL_ROUND_NONE || recovery->phase != KEEL_JOB_RUNNING)
        return;
    /* Once begun, spilling goes on well below its mark, so that alarms are rare. */
    if (!log->starved && log->held_bytes < (spilt ? spill_bytes - spill_bytes / 4 : spill_bytes))
        arm(recovery, event->rank, keel_min(urgent_bytes, spill_bytes));
    else if (place->spill_full || (spilt && !event->bytes))
        hold_out(recovery, event);
    else
        keel_recovery_act(recovery, KEEL_ACTION_SPILL, event->rank);
}
