/* The hosts' logs on their way to the store's record, once the job is over. */
#include "job/store/record.h"

#include <errno.h>
#include <string.h>

#include "job/descriptor.h"
#include "job/fleet/internal.h"

void keel_fleet_take_log(struct keel_host *host, struct keel_note note, const struct keel_reader *body)
{
    struct keel_fleet *fleet = host->fleet;
    struct keel_error *failure = &fleet->failure;
    int fd = -1;
    if (!fleet->logs_awaited || failure->status)
        return;
    if (note.kind != KEEL_NOTE_LOG)
        keel_fail(failure, KEEL_ERR_SYSTEM, "host %s: %s", host->name, keel_note_text(body));
    else if (!keel_store_record_file(fleet->job->store, note.rank, &fd, failure) &&
             !keel_piece_write(fd, note, body))
        keel_fail(failure, KEEL_ERR_NO_SPACE, "cannot write a log: %s", strerror(errno));
    fleet->logs_awaited -= !body->size;
    keel_close(&fd);
}

/* A host that falls silent is lost in time, so the wait ends. */
enum keel_status keel_fleet_record(struct keel_coordinator *job, json_t *hosts, struct keel_error *why)
{
    struct keel_fleet *fleet = job->fleet;
    for (int rank = 0; rank < job->settings.ranks; rank++)
        json_array_append_new(hosts, json_integer(fleet->places[rank]));
    fleet->failure.status = KEEL_OK;
    fleet->logs_awaited = job->settings.ranks;
    keel_fleet_tell_all(fleet, (struct keel_note){.kind = KEEL_NOTE_RECORD}, NULL, 0);
    for (;; ev_run(job->loop, EVRUN_ONCE)) {
        KEEL_EACH_HOST(host, fleet)
            if (host->ranks && host->state != KEEL_HOST_READY && fleet->logs_awaited)
                keel_fail(&fleet->failure, KEEL_ERR_SYSTEM, "host %s was lost, with its logs", host->name);
        if (!fleet->logs_awaited || fleet->failure.status)
            break;
    }
    fleet->logs_awaited = 0;
    *why = fleet->failure;
    return why->status;
}
