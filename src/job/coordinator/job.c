/* A job from its set-up to its end. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "job/control.h"
#include "job/coordinator/coordinator.h"
#include "job/program.h"
#include "job/resources.h"

enum { FAILURE = 1, LAST_OUTPUT_PATIENCE_MS = 1000 };

enum keel_status keel_find_build(char build[PATH_MAX], struct keel_error *why)
{
    if (!realpath("/proc/self/exe", build))
        return keel_fail(why, KEEL_ERR_SYSTEM, "cannot find where keel is installed: %s", strerror(errno));
    for (int up = 0; up < 2; up++) {
        char *slash = strrchr(build, '/');
        if (slash)
            slash[slash == build] = '\0';
    }
    return KEEL_OK;
}

static enum keel_status create_store(struct keel_coordinator *job, char *const *command,
                                     struct keel_error *why)
{
    char build[PATH_MAX], folder[PATH_MAX];
    struct keel_lasting_settings lasting;
    if (!getcwd(folder, sizeof folder))
        return keel_fail(why, KEEL_ERR_SYSTEM, "cannot find the working directory: %s", strerror(errno));
    keel_settings_write_lasting(&job->settings, &lasting);
    const struct keel_store_job description = {.command = command,
                                               .environment = environ,
                                               .settings = lasting.options,
                                               .folder = folder,
                                               .ranks = job->settings.ranks};
    const enum keel_status status = keel_find_build(build, why);
    return status ? status : keel_store_create(job->settings.store, &description, build, &job->store, why);
}

/* A resumed job gets the surroundings of the one that wrote the store. */
static enum keel_status enter_stored_job(const struct keel_store_job *stored, struct keel_error *why)
{
    if (chdir(stored->folder))
        return keel_fail(why, KEEL_ERR_SYSTEM, "cannot enter the job's working directory, %s: %s",
                         stored->folder, strerror(errno));
    clearenv();
    for (char *const *variable = stored->environment; *variable; variable++) {
        const size_t length = strcspn(*variable, "=");
        char *name = strndup(*variable, length);
        const bool failed =
            !name || (length && (*variable)[length] && setenv(name, *variable + length + 1, 0));
        free(name);
        if (failed)
            return keel_fail(why, KEEL_ERR_NO_MEMORY, "too little memory for the job's environment");
    }
    return KEEL_OK;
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
                                      .want_checkpoint = on_undo_wants_checkpoint};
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

static enum keel_status create_agent(struct keel_coordinator *job, char *const *command,
                                     struct rlimit open_files, struct keel_error *why)
{
    const struct keel_settings *settings = &job->settings;
    struct keel_agent_config config = {.ranks = settings->ranks,
                                       .command = command,
                                       .files_address = job->undo ? keel_undo_address(job->undo) : NULL,
                                       .open_files = open_files,
                                       .bind = settings->binding == KEEL_BIND_CORE,
                                       .protect = job->store,
                                       .log_limit_bytes = settings->log_limit_bytes,
                                       .spill_limit_bytes = settings->spill_limit_bytes,
                                       .spill_fd = -1,
                                       .hooks = keel_steps_hooks(job)};
    if (settings->protection == KEEL_PROTECT_REPLAY && config.spill_limit_bytes) {
        if (config.spill_limit_bytes == KEEL_AUTOMATIC)
            config.spill_limit_bytes =
                keel_resources_spill_limit(settings->ranks, keel_store_info(job->store)->path);
        const enum keel_status status = keel_store_spill(job->store, &config.spill_fd, &config.spill, why);
        if (status)
            return status;
    }
    return keel_agent_create(job->loop, &config, &job->agent, why);
}

static enum keel_status set_up(struct keel_coordinator *job, char *const *command, struct keel_error *why)
{
    struct keel_settings *settings = &job->settings;
    const bool protect = settings->protection != KEEL_PROTECT_NONE;
    struct rlimit open_files;
    enum keel_status status = keel_news_open(job, why);
    if (!status)
        status = keel_resources_log_limit(settings->ranks, &settings->log_limit_bytes, why);
    if (!status)
        status = keel_resources_raise_files(settings->ranks, &open_files, why);
    if (!status && job->store)
        status = enter_stored_job(&keel_store_info(job->store)->job, why);
    else if (!status && protect)
        status = create_store(job, command, why);
    if (!status && protect) {
        job->input.folder = keel_store_info(job->store)->path;
        status = open_undo(job, why);
    }
    if (!status)
        status = keel_output_init(&job->output, &job->console, settings->ranks, protect, why);
    if (!status)
        status = create_agent(job, command, open_files, why);
    if (!status)
        status = keel_checkpoint_load_state(job, why);
    return status ? status : keel_clients_listen(job, why);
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
    keel_agent_destroy(job->agent, job->any_started && job->recovery.outcome == KEEL_OUTCOME_COMPLETED);
    job->agent = NULL;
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
    keel_clients_stop_listening(job);
    status = finish_output(job, status);
    const bool keep = job->store && is_worth_keeping(job);
    if (keep)
        snprintf(path, sizeof path, "%s", keel_store_info(job->store)->path);
    ev_io_stop(job->loop, &job->undo_requests);
    keel_undo_close(job->undo);
    keel_store_close(job->store, keep ? KEEL_STORE_KEPT : KEEL_STORE_FINISHED, status);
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
    struct keel_coordinator job = {
        .settings = *settings, .store = store, .began_ns = keel_now_ns(), .events_fd = -1};
    struct keel_error why;
    char path[PATH_MAX];
    fill_standard_streams();
    job.loop = ev_loop_new(EVFLAG_NOENV);
    if (!job.loop) {
        fprintf(stderr, "keel: cannot make an event loop: %s\n", strerror(errno));
        keel_store_close(store, KEEL_STORE_KEPT, 0);
        return FAILURE;
    }
    gethostname(job.host, sizeof job.host - 1);
    keel_list_init(&job.clients);
    keel_console_init(&job.console, job.loop);
    keel_input_init(&job.input, job.loop, NULL);
    keel_user_listen(&job);
    int status = store ? 0 : keel_program_find(command[0], path, &why);
    if (!status && set_up(&job, command, &why))
        status = FAILURE;
    if (status) {
        keel_console_say(&job.console, "%s", why.text);
        return take_down(&job, status);
    }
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
