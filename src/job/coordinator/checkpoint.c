/* Filling a checkpoint while the ranks are stopped, and the coordinator's own part of it. */
#include <stdlib.h>

#include "base/clock.h"
#include "job/coordinator/coordinator.h"
#include "job/fleet/fleet.h"

void keel_checkpoint_fail(struct keel_coordinator *job, int rank, const char *cause)
{
    keel_steps_submit(job,
                      (struct keel_event){.kind = KEEL_EVENT_CHECKPOINT_FAILED, .rank = rank, .text = cause});
}

void keel_checkpoint_save(struct keel_coordinator *job)
{
    struct keel_error why;
    int asked = 0;
    job->saving = true;
    if (keel_store_begin(job->store, &why) || job->crew->save(job, &asked, &why))
        keel_checkpoint_fail(job, KEEL_ALL_RANKS, why.text);
    for (int rank = asked; rank < job->settings.ranks; rank++)
        keel_steps_submit(job, (struct keel_event){.kind = KEEL_EVENT_SAVED, .rank = rank, .text = why.text});
}

static enum keel_status save_state(struct keel_coordinator *job, struct keel_error *why)
{
    struct keel_buffer state = {0};
    keel_buffer_put_number(&state, job->recovery.round_coverable);
    job->crew->save_ranks(job, &state);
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
    job->crew->load_ranks(job, state);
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
        .aggregators = settings->aggregators,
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
    if (job->crew->gather(job, &why) || save_state(job, &why) || keel_store_commit(job->store, &why)) {
        keel_checkpoint_fail(job, KEEL_ALL_RANKS, why.text);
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
    keel_gauges_read_logs(job);
    keel_give_order(job, KEEL_ORDER_TRIM, KEEL_ALL_RANKS, 0);
    keel_give_order(job, KEEL_ORDER_SET_LOGGING, KEEL_ALL_RANKS, action->logging);
    job->checkpoints++;
    json_t *facts =
        json_pack("{sIsIsf}", "number", (json_int_t)job->recovery.checkpoint, "bytes",
                  (json_int_t)action->bytes, "seconds", (double)action->duration_ns / KEEL_SECOND);
    keel_news_event(job, "checkpoint", json_incref(facts));
    keel_clients_answer(job, facts, false);
    if (job->recovery.phase == KEEL_JOB_RUNNING)
        job->crew->unwrap(job);
}

void keel_checkpoint_abandon(struct keel_coordinator *job, const struct keel_action *action)
{
    if (job->saving)
        keel_store_abandon(job->store);
    job->saving = false;
    if (*action->text && job->fleet)
        keel_fleet_cancel_evacuations(job->fleet);
    if (*action->text)
        keel_news_checkpoint_failed(job, action->rank, action->text);
}
