/* A job from its set-up to its end. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "job/coordinator/coordinator.h"
#include "job/environment.h"
#include "job/fleet/fleet.h"
#include "job/program.h"
#include "job/store/record.h"
#include "job/text.h"

enum { FAILURE = 1, USAGE = 2, LAST_OUTPUT_PATIENCE_MS = 1000 };

static enum keel_status create_store(struct keel_coordinator *job, char *const *command,
                                     struct keel_error *why)
{
    char build[PATH_MAX], folder[PATH_MAX];
    struct keel_lasting_settings lasting;
    if (!getcwd(folder, sizeof folder))
        return keel_fail(why, KEEL_ERR_SYSTEM, "cannot find the working directory: %s", strerror(errno));
    struct keel_settings given = job->settings;
    given.ranks = keel_program_ranks(&given);
    const bool written = keel_settings_write_lasting(&given, &lasting);
    const struct keel_store_job description = {.command = command,
                                               .environment = environ,
                                               .settings = lasting.options,
                                               .folder = folder,
                                               .ranks = job->settings.ranks};
    enum keel_status status = written
                                  ? keel_find_build(build, why)
                                  : keel_fail(why, KEEL_ERR_NO_MEMORY, "too little memory to start a job");
    if (!status)
        status = keel_store_create(given.record ? given.record : given.store, &description, build,
                                   &job->store, why);
    if (!status && given.record)
        keel_store_want_record(job->store);
    keel_settings_free_lasting(&lasting);
    return status;
}

static void on_undo_requests(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)loop, (void)events;
    keel_undo_serve(watcher->data);
}

static void on_undo_warning(void *context, const char *text)
{
    keel_news_warning(context, KEEL_ALL_RANKS, text);
}

static void on_undo_wants_checkpoint(void *context)
{
    keel_steps_submit(context, (struct keel_event){.kind = KEEL_EVENT_CHECKPOINT_WANTED});
}

static void on_undo_note(void *context, int host, const void *bytes, size_t size)
{
    keel_fleet_tell_relay(((struct keel_coordinator *)context)->fleet, host, bytes, size);
}

static enum keel_status open_undo(struct keel_coordinator *job, struct keel_error *why)
{
    const struct keel_store_info *info = keel_store_info(job->store);
    const uint64_t limit_bytes = job->settings.undo_limit_bytes;
    struct keel_undo_config config = {.ranks = job->settings.ranks,
                                      .checkpoint = info->checkpoint,
                                      .limit_bytes = limit_bytes == KEEL_AUTOMATIC ? KEEL_UNDO_DEFAULT_LIMIT
                                                                                   : limit_bytes,
                                      .durable = info->named,
                                      .replay = job->settings.protection == KEEL_PROTECT_REPLAY,
                                      .context = job,
                                      .warn = on_undo_warning,
                                      .want_checkpoint = on_undo_wants_checkpoint,
                                      .to_host = on_undo_note};
    enum keel_status status = keel_store_undo_folder(job->store, &config.folder, why);
    if (!status)
        status = keel_undo_open(&config, &job->undo, why);
    if (status)
        return status;
    ev_io_init(&job->undo_requests, on_undo_requests, keel_undo_fd(job->undo), EV_READ);
    job->undo_requests.data = job->undo;
    ev_io_start(job->loop, &job->undo_requests);
    return KEEL_OK;
}

/* A resumed job gets the surroundings of the one that wrote the store. */
static enum keel_status open_store(struct keel_coordinator *job, char *const *command, struct keel_error *why)
{
    const struct keel_store_job *stored = job->store ? &keel_store_info(job->store)->job : NULL;
    const enum keel_status status =
        stored ? keel_environment_enter(stored->folder, stored->environment, NULL, why)
               : create_store(job, command, why);
    if (status)
        return status;
    job->input.folder = keel_store_info(job->store)->path;
    return open_undo(job, why);
}

static enum keel_status set_up(struct keel_coordinator *job, char *const *command, struct keel_error *why)
{
    const int ranks = job->settings.ranks;
    const bool protect = job->settings.protection != KEEL_PROTECT_NONE;
    job->incarnations = calloc((size_t)ranks, sizeof *job->incarnations);
    if (!job->incarnations)
        return keel_fail(why, KEEL_ERR_NO_MEMORY, "too little memory for %d ranks", ranks);
    enum keel_status status = protect ? open_store(job, command, why) : KEEL_OK;
    if (!status)
        status = keel_output_init(&job->output, &job->console, ranks, protect, why);
    job->output.tag = job->settings.tag;
    if (!status)
        status = job->crew->enlist(job, command, why);
    if (!status)
        status = keel_checkpoint_load_state(job, why);
    return status ? status : keel_clients_listen(job, why);
}

static enum keel_status check_aggregators(const struct keel_coordinator *job, struct keel_error *why)
{
    const int ranks = job->store ? keel_store_info(job->store)->job.ranks : job->settings.ranks;
    if (ranks == job->settings.ranks)
        return KEEL_OK;
    return keel_fail(why, KEEL_ERR_ARGUMENT,
                     "--aggregators names %d, but the job had %d, and keeps that number when it is resumed",
                     job->settings.aggregators, ranks - keel_program_ranks(&job->settings));
}

/* Returns 0, or the status to exit with. */
static int prepare(struct keel_coordinator *job, char *const *command, struct keel_error *why)
{
    if (keel_roster_init(&job->roster, &job->settings, why) || check_aggregators(job, why) ||
        keel_settings_check_drills(&job->settings, why))
        return why->status == KEEL_ERR_ARGUMENT ? USAGE : FAILURE;
    if (job->roster.list.count)
        job->crew = &keel_far_crew;
    const int status = job->crew->muster(job, command, why);
    return status ? status : set_up(job, command, why) ? FAILURE : 0;
}

static bool is_worth_keeping(const struct keel_coordinator *job)
{
    const struct keel_store_info *info = keel_store_info(job->store);
    const enum keel_outcome outcome = job->recovery.outcome;
    if (!job->any_started)
        return job->settings.resuming;
    if (outcome == KEEL_OUTCOME_COMPLETED)
        return false;
    if (info->named)
        return info->checkpoint || outcome == KEEL_OUTCOME_SUSPENDED || job->recovery.interruption;
    return info->checkpoint && outcome != KEEL_OUTCOME_ENDED;
}

/* Gives the status that the job ends with: a failure, too, if its last output could not be written. */
static int finish_output(struct keel_coordinator *job, int status)
{
    const bool suspended = job->recovery.outcome == KEEL_OUTCOME_SUSPENDED;
    job->crew->dismiss(job, job->any_started && job->recovery.outcome == KEEL_OUTCOME_COMPLETED);
    if (job->recovery.outcome == KEEL_OUTCOME_COMPLETED)
        keel_output_check_complete(&job->output);
    /* A suspended job's unfinished lines are in its checkpoint. */
    if (!suspended)
        keel_output_finish(&job->output);
    keel_user_close(job);
    keel_console_flush(&job->console, job->recovery.interruption ? LAST_OUTPUT_PATIENCE_MS : -1);
    const int error = job->console.of[KEEL_STDOUT]->error;
    if (status || !error || error == EPIPE)
        return status;
    keel_console_say(&job->console, "cannot write to standard output: %s", strerror(error));
    return FAILURE;
}

static int take_down(struct keel_coordinator *job, int status)
{
    char path[PATH_MAX];
    keel_news_note_peak(job);
    keel_gauges_end(job);
    keel_clients_stop_listening(job);
    ev_prepare_stop(job->loop, &job->before_sleep);
    const bool recorded = keel_record_keep(job);
    status = finish_output(job, status);
    const bool keep = job->store && is_worth_keeping(job);
    if (keep || recorded)
        snprintf(path, sizeof path, "%s", keel_store_info(job->store)->path);
    ev_io_stop(job->loop, &job->undo_requests);
    keel_undo_close(job->undo);
    keel_store_close(job->store,
                     keep       ? KEEL_STORE_KEPT
                     : recorded ? KEEL_STORE_RECORDED
                                : KEEL_STORE_FINISHED,
                     status);
    if (recorded)
        keel_record_announce(job, path);
    keel_news_finish(job, status, keep ? path : NULL);
    keel_console_flush(&job->console, LAST_OUTPUT_PATIENCE_MS);

    /* Only now, so that keel resume can follow keel suspend at once. */
    if (keep && job->recovery.outcome == KEEL_OUTCOME_SUSPENDED)
        keel_clients_answer(job,
                            json_pack("{sIso}", "number", (json_int_t)job->recovery.checkpoint, "store",
                                      keel_json_text(path)),
                            true);
    keel_clients_fail(job, "the job ended before it could take the checkpoint");

    keel_input_fini(&job->input);
    keel_output_fini(&job->output);
    keel_console_fini(&job->console);
    keel_recovery_fini(&job->recovery);
    keel_fleet_destroy(job->fleet);
    keel_roster_fini(&job->roster);
    keel_stalls_fini(&job->stalls);
    free(job->incarnations);
    keel_buffer_free(&job->pending);
    ev_loop_destroy(job->loop);
    return status;
}

/* Otherwise the next file to be opened would be taken for a standard stream. */
static void fill_standard_streams(void)
{
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            _exit(FAILURE);
}

static int coordinate(const struct keel_settings *settings, char *const *command, struct keel_store *store)
{
    struct keel_coordinator job = {.settings = *settings,
                                   .crew = &keel_own_crew,
                                   .store = store,
                                   .began_ns = keel_now_ns(),
                                   .events_fd = -1};
    struct keel_error why;
    fill_standard_streams();
    job.loop = ev_loop_new(EVFLAG_NOENV);
    if (!job.loop) {
        fprintf(stderr, "keel: cannot make an event loop: %s\n", strerror(errno));
        keel_store_close(store, KEEL_STORE_KEPT, 0);
        return FAILURE;
    }
    gethostname(job.host, sizeof job.host - 1);
    keel_list_init(&job.clients);
    keel_console_init(&job.console, job.loop,
                      settings->quiet     ? KEEL_VOICE_QUIET
                      : settings->verbose ? KEEL_VOICE_VERBOSE
                                          : KEEL_VOICE_NORMAL);
    keel_input_init(&job.input, job.loop, NULL);
    keel_user_listen(&job);
    const int status = keel_news_open(&job, &why) ? FAILURE : prepare(&job, command, &why);
    if (status) {
        keel_console_say(&job.console, "%s", why.text);
        return take_down(&job, status);
    }
    keel_news_begin(&job);
    keel_gauges_begin(&job, command);
    if (store)
        keel_store_drop_record(store); /* the files and the logs are about to change */
    keel_steps_begin(&job);
    while (job.recovery.phase != KEEL_JOB_OVER)
        ev_run(job.loop, EVRUN_ONCE);
    return take_down(&job, job.recovery.status);
}

int keel_job_run(const struct keel_settings *settings, char *const *command)
{
    return coordinate(settings, command, NULL);
}

int keel_job_resume(const struct keel_settings *settings, struct keel_store *store)
{
    return coordinate(settings, keel_store_info(store)->job.command, store);
}
