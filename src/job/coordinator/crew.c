/* The crew of a job on this host alone: an agent inside the coordinator, which works straight on the store.
 */
#include <stdlib.h>

#include "job/coordinator/coordinator.h"
#include "job/descriptor.h"
#include "job/program.h"
#include "job/resources.h"
#include "job/store/record.h"

static int muster(struct keel_coordinator *job, char *const *command, struct keel_error *why)
{
    struct keel_settings *settings = &job->settings;
    char path[PATH_MAX];
    const int missing = settings->resuming ? 0 : keel_program_find(command[0], path, why);
    if (missing)
        return missing;
    return keel_resources_log_limit(settings->ranks, &settings->log_limit_bytes, why) ||
           keel_resources_raise_files(settings->ranks, &job->open_files, why);
}

static void on_event(void *context, const struct keel_event *event)
{
    keel_steps_hear(context, event);
}

static void on_started(void *context, int rank, pid_t pid)
{
    keel_news_started(context, rank, pid);
}

static void on_output(void *context, int rank, enum keel_stream stream, const char *bytes, size_t size)
{
    keel_output_take(&((struct keel_coordinator *)context)->output, rank, stream, bytes, size);
}

static void on_warning(void *context, int rank, const char *text)
{
    keel_news_warning(context, rank, text);
}

static void on_traffic(void *context, const struct keel_flow *flows, size_t count)
{
    keel_gauges_traffic(context, flows, count);
}

static enum keel_status enlist(struct keel_coordinator *job, char *const *command, struct keel_error *why)
{
    const struct keel_settings *settings = &job->settings;
    struct keel_agent_config config = {.ranks = settings->ranks,
                                       .aggregators = settings->aggregators,
                                       .command = command,
                                       .files_address = job->undo ? keel_undo_address(job->undo) : NULL,
                                       .open_files = job->open_files,
                                       .bind = settings->binding == KEEL_BIND_CORE,
                                       .protect = job->store,
                                       .spill_limit_bytes = settings->spill_limit_bytes,
                                       .spill_fd = -1,
                                       .hooks = {.context = job,
                                                 .event = on_event,
                                                 .started = on_started,
                                                 .output = on_output,
                                                 .warning = on_warning,
                                                 .traffic = settings->events ? on_traffic : NULL}};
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

static void dismiss(struct keel_coordinator *job, bool patient)
{
    keel_agent_destroy(job->agent, patient);
    job->agent = NULL;
}

static void give_order(struct keel_coordinator *job, struct keel_order order)
{
    keel_agent_obey(job->agent, order);
}

static bool kill_rank(struct keel_coordinator *job, int rank)
{
    return keel_agent_kill(job->agent, rank);
}

static struct keel_rank_facts describe(const struct keel_coordinator *job, int rank)
{
    const struct keel_keeper *keeper = job->agent ? keel_agent_keeper(job->agent) : NULL;
    if (!keeper)
        return (struct keel_rank_facts){.host = job->host};
    return (struct keel_rank_facts){
        .host = job->host, .pid = keel_agent_pid(job->agent, rank), .log = keel_keeper_usage(keeper, rank)};
}

static enum keel_status renew(struct keel_coordinator *job, bool stop_now, struct keel_error *why)
{
    const struct keel_agent_plan plan = {.stop_now = stop_now,
                                         .log_limit_bytes = job->settings.log_limit_bytes};
    enum keel_status status = keel_agent_renew(job->agent, &plan, why);
    if (status || !job->recovery.checkpoint)
        return status;
    status = keel_store_load_commons(job->store, keel_agent_commons(job->agent), why);
    for (int rank = 0; rank < job->settings.ranks && !status; rank++) {
        void *frames = NULL;
        size_t size;
        status = keel_store_load_frames(job->store, rank, &frames, &size, why);
        if (!status)
            status = keel_keeper_load(keel_agent_keeper(job->agent), rank, frames, size, why);
        free(frames);
    }
    return status;
}

static enum keel_status start(struct keel_coordinator *job, int rank, struct keel_error *why)
{
    char image[PATH_MAX];
    const bool restore = job->recovery.checkpoint > 0;
    if (restore)
        keel_store_image_path(job->store, rank, image);
    return keel_agent_start(job->agent, rank, job->incarnations[rank], restore ? image : NULL,
                            rank ? -1 : job->input.read_end, why);
}

static enum keel_status save(struct keel_coordinator *job, int *asked, struct keel_error *why)
{
    for (int fd = -1; *asked < job->settings.ranks; keel_close(&fd)) {
        if (keel_store_image_file(job->store, *asked, &fd, why))
            return why->status;
        keel_agent_save(job->agent, (*asked)++, fd);
    }
    enum keel_status status = keel_store_save_commons(job->store, keel_agent_commons(job->agent), why);
    for (int rank = 0; rank < job->settings.ranks && !status; rank++)
        status = keel_keeper_save(keel_agent_keeper(job->agent), rank,
                                  keel_store_frames_sink(job->store, rank), why);
    return status ? status : keel_undo_flush(job->undo, why);
}

static enum keel_status gather(struct keel_coordinator *job, struct keel_error *why)
{
    (void)why;
    for (int rank = 0; rank < job->settings.ranks; rank++)
        keel_agent_drain_output(job->agent, rank);
    return KEEL_OK;
}

static void unwrap(struct keel_coordinator *job)
{
    for (int rank = 0; rank < job->settings.ranks; rank++) {
        char image[PATH_MAX];
        struct keel_error why;
        keel_store_image_path(job->store, rank, image);
        if (keel_agent_unwrap(job->agent, rank, image, &why))
            keel_restart_fail(job, rank, &why);
    }
}

static enum keel_status record(struct keel_coordinator *job, json_t *hosts, struct keel_error *why)
{
    enum keel_status status = KEEL_OK;
    for (int rank = 0, fd = -1; rank < job->settings.ranks && !status; rank++, keel_close(&fd)) {
        json_array_append_new(hosts, json_integer(0));
        status = keel_store_record_file(job->store, rank, &fd, why);
        if (!status)
            status = keel_agent_archive(job->agent, rank, keel_record_sink(&fd), why);
    }
    return status;
}

static void save_ranks(const struct keel_coordinator *job, struct keel_buffer *to)
{
    for (int rank = 0; rank < job->settings.ranks; rank++) {
        struct keel_buffer origin = {0};
        keel_agent_save_origin(job->agent, rank, &origin);
        keel_buffer_put_number(to, 0);
        keel_buffer_put_bytes(to, origin.bytes, origin.size);
        to->failed |= origin.failed;
        keel_buffer_free(&origin);
    }
}

static void load_ranks(struct keel_coordinator *job, struct keel_reader *from)
{
    for (int rank = 0; rank < job->settings.ranks; rank++) {
        struct keel_reader origin = {0};
        keel_reader_number(from);
        origin.bytes = keel_reader_bytes(from, &origin.size);
        keel_agent_load_origin(job->agent, rank, &origin);
        from->failed |= origin.failed;
    }
}

const struct keel_crew keel_own_crew = {
    .muster = muster,
    .enlist = enlist,
    .dismiss = dismiss,
    .order = give_order,
    .kill = kill_rank,
    .describe = describe,
    .renew = renew,
    .start = start,
    .save = save,
    .gather = gather,
    .unwrap = unwrap,
    .record = record,
    .save_ranks = save_ranks,
    .load_ranks = load_ranks,
};
