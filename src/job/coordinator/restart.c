/* Taking ranks back to the last checkpoint, with their files and their standard streams. */
#include "job/coordinator/coordinator.h"
#include "job/program.h"

/* The protocol waits for the end of every rank that it has asked to be started. */
static void report_absent(struct keel_coordinator *job, int rank)
{
    keel_steps_submit(job, (struct keel_event){.kind = KEEL_EVENT_EXITED, .rank = rank});
}

void keel_restart_fail(struct keel_coordinator *job, int rank, const struct keel_error *why)
{
    keel_steps_fail(job, KEEL_ALL_RANKS, 1, why->text);
    report_absent(job, rank);
}

static enum keel_status start(struct keel_coordinator *job, int rank, struct keel_error *why)
{
    keel_output_rewind(&job->output, rank);
    enum keel_status status = rank ? KEEL_OK : keel_input_rewind(&job->input, why);
    job->incarnations[rank]++;
    if (!status)
        status = job->crew->start(job, rank, why);
    job->any_started |= !status;
    return status;
}

void keel_restart_all(struct keel_coordinator *job, const struct keel_action *action)
{
    struct keel_error why;
    keel_news_note_peak(job);
    enum keel_status status = job->crew->renew(job, action->stop_now, &why);
    if (!status && job->undo)
        status = keel_undo_all(job->undo, &why);
    if (!status)
        keel_give_order(job, KEEL_ORDER_SET_LOGGING, KEEL_ALL_RANKS, action->logging);
    const bool launching = !status && !job->recovery.checkpoint;
    int rank = 0;
    while (!status && rank < job->settings.ranks && !(status = start(job, rank, &why)))
        rank++;
    if (status)
        keel_steps_fail(job, KEEL_ALL_RANKS,
                        launching && status == KEEL_ERR_ARGUMENT ? KEEL_EXIT_NOT_EXECUTABLE : 1, why.text);
    for (; rank < job->settings.ranks; rank++)
        report_absent(job, rank);
}

void keel_restart_rank(struct keel_coordinator *job, int rank)
{
    struct keel_error why;
    if (keel_undo_rank(job->undo, rank, &why)) {
        keel_steps_submit(job,
                          (struct keel_event){.kind = KEEL_EVENT_DIVERGED, .rank = rank, .text = why.text});
        report_absent(job, rank);
    } else if (start(job, rank, &why)) {
        keel_restart_fail(job, rank, &why);
    }
}
