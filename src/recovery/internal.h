/* What the parts of the protocol need from each other. */
#ifndef KEEL_RECOVERY_INTERNAL_H
#define KEEL_RECOVERY_INTERNAL_H

#include "base/clock.h"
#include "recovery/recovery.h"

/* recovery.c */
struct keel_action *keel_recovery_act(struct keel_recovery *recovery, enum keel_action_kind kind, int rank);
void keel_recovery_tell(struct keel_recovery *recovery, enum keel_action_kind kind, int rank,
                        const char *format, ...) __attribute__((format(printf, 4, 5)));
void keel_recovery_set_state(struct keel_recovery *recovery, int rank, enum keel_rank_state state);
/* Kills every rank. The first reason for ending gives the job its status. */
void keel_recovery_end(struct keel_recovery *recovery, enum keel_outcome outcome, int status);
void keel_recovery_wind_up(struct keel_recovery *recovery, int status);

/* fate.c: what follows from a rank's end. */
void keel_fate_joined(struct keel_recovery *recovery, int rank);
void keel_fate_diverged(struct keel_recovery *recovery, int rank, const char *how);
void keel_fate_host_lost(struct keel_recovery *recovery, const struct keel_event *event);
void keel_fate_parked(struct keel_recovery *recovery, const struct keel_event *event);
void keel_fate_aborted(struct keel_recovery *recovery, const struct keel_event *event);
void keel_fate_exited(struct keel_recovery *recovery, const struct keel_event *event);
void keel_fate_killed(struct keel_recovery *recovery, const struct keel_event *event);
uint64_t keel_fate_deadline(const struct keel_recovery *recovery);
/* Gives up a replay, if the time for that has come. */
void keel_fate_advance(struct keel_recovery *recovery);

/* round.c: taking checkpoints. */
void keel_round_reset(struct keel_recovery *recovery);
void keel_round_stopped(struct keel_recovery *recovery, const struct keel_event *event);
void keel_round_saved(struct keel_recovery *recovery, const struct keel_event *event);
void keel_round_committed(struct keel_recovery *recovery, uint64_t bytes);
void keel_round_forget(struct keel_recovery *recovery, int rank);
/* Does nothing if no checkpoint is under way. `rank` and `cause` are as for KEEL_ACTION_ABANDON. */
void keel_round_abandon(struct keel_recovery *recovery, int rank, const char *cause);
void keel_round_fail(struct keel_recovery *recovery, int rank, const char *cause);
uint64_t keel_round_usual_cost(const struct keel_recovery *recovery);
uint64_t keel_round_deadline(const struct keel_recovery *recovery);
/* Begins a checkpoint, or gives one up, if the time for that has come. */
void keel_round_advance(struct keel_recovery *recovery);

/* cover.c: keeping logs within their limits. */
void keel_cover_log(struct keel_recovery *recovery, const struct keel_event *event);
void keel_cover_lose(struct keel_recovery *recovery, int rank, const char *cause);
void keel_cover_expose(struct keel_recovery *recovery, const struct keel_event *event);
void keel_cover_renew(struct keel_recovery *recovery);
void keel_cover_advance(struct keel_recovery *recovery);

#endif
