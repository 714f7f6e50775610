/* The coordinator: feeds the recovery protocol with what the agent and the user report, and carries out
 * what it decides. This is what its parts share. */
#ifndef KEEL_JOB_COORDINATOR_COORDINATOR_H
#define KEEL_JOB_COORDINATOR_COORDINATOR_H

#include <jansson.h>

#include "base/list.h"
#include "collective/tally.h"
#include "job/agent/agent.h"
#include "job/coordinator/crew.h"
#include "job/coordinator/progress.h"
#include "job/deadlock/deadlock.h"
#include "job/hosts/roster.h"
#include "job/job.h"
#include "job/stdio/input.h"
#include "job/stdio/output.h"
#include "job/undo/undo.h"

enum { KEEL_TAKEN_SIGNALS = 8, KEEL_REMEMBERED_NOTICES = 32 };

struct keel_coordinator {
    struct ev_loop *loop;
    struct keel_settings settings;
    char host[HOST_NAME_MAX + 1];
    uint64_t began_ns;

    struct keel_recovery recovery;
    struct keel_buffer pending; /* events that came up during a step */
    bool stepping;
    ev_timer deadline;
    ev_prepare before_sleep;

    struct keel_roster roster;
    const struct keel_crew *crew;
    struct keel_agent *agent; /* in a job on this host alone */
    struct keel_fleet *fleet; /* in any other */
    struct rlimit open_files; /* as it was, for the ranks */
    int *incarnations;        /* of each rank */
    bool begun, output_paused;

    struct keel_store *store; /* NULL with --protect none, as is `undo` */
    struct keel_undo *undo;
    ev_io undo_requests;
    struct {
        ev_timer timer;
        bool busy;
        uint64_t clear_ns, cost_ns; /* when every rank was last known to be fit for a replay; of that look */
    } exposure;
    bool saving; /* a checkpoint has been begun in the store */

    struct keel_console console;
    struct keel_progress_line progress;
    struct keel_output output;
    struct keel_input input;

    ev_signal signals[KEEL_TAKEN_SIGNALS];
    int early_signal; /* that came while the hosts were being started */
    ev_timer drill_timer;
    ev_io control;
    struct keel_link clients;

    int events_fd;
    ev_timer gauge;
    bool any_started;
    uint64_t checkpoints, log_peak_bytes;      /* of this run */
    uint64_t notices[KEEL_REMEMBERED_NOTICES]; /* hashes of what is said only once */
    size_t notice_count;
    struct keel_tally *tallies; /* of each rank; NULL until one has told its own */

    struct keel_stalls stalls;
    bool deadlock_declared;
};

static inline void keel_give_order(struct keel_coordinator *job, enum keel_order_kind kind, int rank,
                                   uint64_t value)
{
    job->crew->order(job, (struct keel_order){.kind = kind, .rank = rank, .value = value});
}

/* steps.c: driving the protocol. */
void keel_steps_begin(struct keel_coordinator *job);
void keel_steps_submit(struct keel_coordinator *job, struct keel_event event);
/* The same, for what an agent reports. */
void keel_steps_hear(struct keel_coordinator *job, const struct keel_event *event);
void keel_steps_fail(struct keel_coordinator *job, int rank, int status, const char *text);

/* checkpoint.c: taking checkpoints. */
void keel_checkpoint_save(struct keel_coordinator *job);
void keel_checkpoint_fail(struct keel_coordinator *job, int rank, const char *cause);
void keel_checkpoint_commit(struct keel_coordinator *job);
void keel_checkpoint_trim(struct keel_coordinator *job, const struct keel_action *action);
void keel_checkpoint_abandon(struct keel_coordinator *job, const struct keel_action *action);
/* Sets up the protocol too, with or without a checkpoint to resume from. */
enum keel_status keel_checkpoint_load_state(struct keel_coordinator *job, struct keel_error *why);

/* restart.c: going back to a checkpoint. */
void keel_restart_all(struct keel_coordinator *job, const struct keel_action *action);
void keel_restart_rank(struct keel_coordinator *job, int rank);
/* Ends the job, since the rank could not be started. */
void keel_restart_fail(struct keel_coordinator *job, int rank, const struct keel_error *why);

/* exposure.c: noticing that files rule out a replay. */
void keel_exposure_begin(struct keel_coordinator *job);
void keel_exposure_note_changes(struct keel_coordinator *job);
void keel_exposure_look(struct keel_coordinator *job);

/* record.c: for keel replay. The first returns whether the store now has a record. */
bool keel_record_keep(struct keel_coordinator *job);
void keel_record_announce(struct keel_coordinator *job, const char *path);

/* user.c: signals and drills. */
void keel_user_listen(struct keel_coordinator *job);
void keel_user_close(struct keel_coordinator *job);

/* clients.c: keel status, checkpoint, suspend and evacuate. */
enum keel_status keel_clients_listen(struct keel_coordinator *job, struct keel_error *why);
/* Takes `answer`. Those who asked for a suspension get it only with `suspenders`. */
void keel_clients_answer(struct keel_coordinator *job, json_t *answer, bool suspenders);
void keel_clients_fail(struct keel_coordinator *job, const char *error);
/* Answers those who asked for that. `target` is where its ranks have gone, or NULL if it had none. `error` is
 * NULL if it has left the job. */
void keel_clients_evacuated(struct keel_coordinator *job, const char *host, const char *target,
                            const char *error);
/* Those who wait for an answer stay. */
void keel_clients_stop_listening(struct keel_coordinator *job);

/* deadlock.c: sees every event before the protocol does. */
void keel_deadlock_hear(struct keel_coordinator *job, const struct keel_event *event);

/* offloads.c: where the collectives went. */
void keel_offloads_hear(struct keel_coordinator *job, int rank, const char *text);
/* Tells the user, and returns how many calls were offloaded. */
uint64_t keel_offloads_finish(struct keel_coordinator *job);

/* gauges.c: the events that measure the job, for keel report. */
void keel_gauges_begin(struct keel_coordinator *job, char *const *command);
void keel_gauges_read_logs(struct keel_coordinator *job);
/* `flows` are struct keel_flow, at any alignment. */
void keel_gauges_traffic(struct keel_coordinator *job, const void *flows, size_t count);
/* Before the crew is dismissed. */
void keel_gauges_end(struct keel_coordinator *job);

/* news.c: telling the user, in words and in the events file. */
enum keel_status keel_news_open(struct keel_coordinator *job, struct keel_error *why);
/* Takes `details`, which may be NULL. */
void keel_news_event(struct keel_coordinator *job, const char *name, json_t *details);
void keel_news_begin(struct keel_coordinator *job);
void keel_news_started(struct keel_coordinator *job, int rank, pid_t pid);
void keel_news_action(struct keel_coordinator *job, const struct keel_action *action);
void keel_news_warning(struct keel_coordinator *job, int rank, const char *text);
void keel_news_checkpoint_failed(struct keel_coordinator *job, int rank, const char *cause);
void keel_news_note_peak(struct keel_coordinator *job);
/* `kept_store` is where keel resume can go on, or NULL. */
void keel_news_finish(struct keel_coordinator *job, int status, const char *kept_store);

#endif
