/* Taking ranks back to the last checkpoint, with their files and their standard streams. */
#include <stdlib.h>

#include "job/coordinator/coordinator.h"
#include "job/program.h"

/* The protocol waits for the end of every rank that it has asked to be started. */
static void report_absent(struct keel_coordinator *job, int rank)
{
    keel_steps_submit(job, (struct keel_event){.kind = KEEL_EVENT_EXITED, .rank = rank});
}

static void report_failure(struct keel_coordinator *job, const struct keel_error *why)
{
    const bool unrunnable =
        why->status == KEEL_ERR_ARGUMENT && !job->recovery.checkpoint && keel_agent_keeper(job->agent);
    keel_steps_fail(job, KEEL_ALL_RANKS, unrunnable ? KEEL_EXIT_NOT_EXECUTABLE : 1, why->text);
}

static enum keel_status start(struct keel_coordinator *job, int rank, struct keel_error *why)
{
    char image[PATH_MAX];
    const bool restore = job->recovery.checkpoint > 0;
    if (restore)
        keel_store_image_path(job->store, rank, image);
    keel_output_rewind(&job->output, rank);
    enum keel_status status = rank ? KEEL_OK : keel_input_rewind(&job->input, why);
    if (!status)
        status =
            keel_agent_start(job->agent, rank, restore ? image : NULL, rank ? -1 : job->input.read_end, why);
    job->any_started |= !status;
    return status;
}

static enum keel_status load_shared(struct keel_coordinator *job, struct keel_error *why)
{
    enum keel_status status = keel_store_load_commons(job->store, keel_agent_commons(job->agent), why);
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

void keel_restart_all(struct keel_coordinator *job, const struct keel_action *action)
{
    struct keel_error why;
    keel_news_note_peak(job);
    enum keel_status status = keel_agent_renew(job->agent, action->stop_now, &why);
    if (!status && job->recovery.checkpoint)
        status = load_shared(job, &why);
    if (!status && job->undo)
        status = keel_undo_all(job->undo, &why);
    if (!status)
        keel_keeper_set_logging(keel_agent_keeper(job->agent), action->logging);
    int rank = 0;
    while (!status && rank < job->settings.ranks && !(status = start(job, rank, &why)))
        rank++;
    if (status)
        report_failure(job, &why);
    for (; rank < job->settings.ranks; rank++)
        report_absent(job, rank);
}

void keel_restart_rank(struct keel_coordinator *job, int rank)
{
    struct keel_error why;
    if (keel_undo_rank(job->undo, rank, &why))
        keel_steps_submit(job,
                          (struct keel_event){.kind = KEEL_EVENT_DIVERGED, .rank = rank, .text = why.text});
    else if (start(job, rank, &why))
        report_failure(job, &why);
    else
        return;
    report_absent(job, rank);
}

void keel_restart_unwrapped(struct keel_coordinator *job)
{
    for (int rank = 0; rank < job->settings.ranks; rank++) {
        char image[PATH_MAX];
        struct keel_error why;
        keel_store_image_path(job->store, rank, image);
        if (keel_agent_unwrap(job->agent, rank, image, &why)) {
            report_failure(job, &why);
            report_absent(job, rank);
        }
    }
}
