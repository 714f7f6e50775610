/* Filling a checkpoint while the ranks are stopped, and the coordinator's own part of it. */
#include <stdlib.h>

#include "base/clock.h"
#include "job/coordinator/coordinator.h"
#include "job/descriptor.h"

static void report_failure(struct keel_coordinator *job, const struct keel_error *why)
{
    keel_steps_submit(
        job,
        (struct keel_event){.kind = KEEL_EVENT_CHECKPOINT_FAILED, .rank = KEEL_ALL_RANKS, .text = why->text});
}

static enum keel_status save_shared(struct keel_coordinator *job, struct keel_error *why)
{
    enum keel_status status = keel_store_save_commons(job->store, keel_agent_commons(job->agent), why);
    for (int rank = 0; rank < job->settings.ranks && !status; rank++)
        status = keel_keeper_save(keel_agent_keeper(job->agent), rank,
                                  keel_store_frames_sink(job->store, rank), why);
    return status ? status : keel_undo_flush(job->undo, why);
}

void keel_checkpoint_save(struct keel_coordinator *job)
{
    struct keel_error why;
    enum keel_status status = keel_store_begin(job->store, &why);
    int rank = 0;
    job->saving = true;
    for (int fd = -1; rank < job->settings.ranks && !status; keel_close(&fd)) {
        status = keel_store_image_file(job->store, rank, &fd, &why);
        if (status)
            break;
        keel_agent_save(job->agent, rank++, fd);
    }
    if (status || save_shared(job, &why))
        report_failure(job, &why);
    for (; rank < job->settings.ranks; rank++)
        keel_steps_submit(job, (struct keel_event){.kind = KEEL_EVENT_SAVED, .rank = rank, .text = why.text});
}

static enum keel_status save_state(struct keel_coordinator *job, struct keel_error *why)
{
    struct keel_buffer state = {0};
    keel_buffer_put_number(&state, job->recovery.round_coverable);
    keel_agent_save_state(job->agent, &state);
    keel_output_save(&job->output, &state);
    keel_input_save(&job->input, &state);
    const enum keel_status status =
        state.failed ? keel_fail(why, KEEL_ERR_NO_MEMORY, "the coordinator is out of memory")
                     : keel_store_save_state(job->store, state.bytes, state.size, why);
    keel_buffer_free(&state);
    return status;
}

static enum keel_status read_state(struct keel_coordinator *job, struct keel_reader *state,
                                   struct keel_error *why)
{
    keel_agent_load_state(job->agent, state);
    keel_output_load(&job->output, state);
    const enum keel_status status = keel_input_load(&job->input, state, why);
    if (!status && (state->failed || state->size))
        return keel_fail(why, KEEL_ERR_CORRUPT, "the coordinator's state in %s is not what this Keel writes",
                         keel_store_info(job->store)->path);
    return status;
}

enum keel_status keel_checkpoint_load_state(struct keel_coordinator *job, struct keel_error *why)
{
    const struct keel_settings *settings = &job->settings;
    struct keel_recovery_config config = {
        .ranks = settings->ranks,
        .protection = (enum keel_protection)settings->protection,
        .interval_ns = settings->interval_ns == KEEL_AUTOMATIC ? 0 : settings->interval_ns,
        .checkpoint = job->store ? keel_store_info(job->store)->checkpoint : 0};
    if (!config.checkpoint)
        return keel_recovery_init(&job->recovery, &config, why);
    void *bytes;
    struct keel_reader state = {0};
    enum keel_status status = keel_store_load_state(job->store, &bytes, &state.size, why);
    if (status)
        return status;
    state.bytes = bytes;
    config.coverable = keel_reader_number(&state);
    status = keel_recovery_init(&job->recovery, &config, why);
    if (!status)
        status = read_state(job, &state, why);
    free(bytes);
    return status;
}

void keel_checkpoint_commit(struct keel_coordinator *job)
{
    struct keel_error why;
    keel_agent_drain_output(job->agent);
    if (save_state(job, &why) || keel_store_commit(job->store, &why)) {
        report_failure(job, &why);
        return;
    }
    const struct keel_store_info *info = keel_store_info(job->store);
    job->saving = false;
    keel_undo_committed(job->undo, info->checkpoint);
    keel_output_commit(&job->output);
    keel_input_commit(&job->input);
    keel_steps_submit(job, (struct keel_event){.kind = KEEL_EVENT_COMMITTED, .bytes = info->bytes});
}

void keel_checkpoint_trim(struct keel_coordinator *job, const struct keel_action *action)
{
    struct keel_keeper *keeper = keel_agent_keeper(job->agent);
    keel_keeper_trim(keeper);
    keel_keeper_set_logging(keeper, action->logging);
    job->checkpoints++;
    json_t *facts =
        json_pack("{sIsIsf}", "number", (json_int_t)job->recovery.checkpoint, "bytes",
                  (json_int_t)action->bytes, "seconds", (double)action->duration_ns / KEEL_SECOND);
    keel_news_event(job, "checkpoint", json_incref(facts));
    keel_clients_answer(job, facts, false);
    if (job->recovery.phase == KEEL_JOB_RUNNING)
        keel_restart_unwrapped(job);
}

void keel_checkpoint_abandon(struct keel_coordinator *job, const struct keel_action *action)
{
    if (job->saving)
        keel_store_abandon(job->store);
    job->saving = false;
    if (*action->text)
        keel_news_checkpoint_failed(job, action->rank, action->text);
}
