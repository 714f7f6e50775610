/* This host's logs, for the record of a job that is over. */
#include "job/store/record.h"

#include "job/descriptor.h"
#include "job/outpost/internal.h"

/* By way of a file, which the courier reads only as fast as the connection takes it. */
static enum keel_status send_log(struct keel_outpost *outpost, int rank, struct keel_error *why)
{
    int fd = -1;
    if (keel_outpost_make_file(outpost, &fd, why) ||
        keel_agent_archive(outpost->agent, rank, keel_record_sink(&fd), why)) {
        keel_close(&fd);
        return why->status;
    }
    const uint64_t bytes = (uint64_t)lseek(fd, 0, SEEK_END);
    keel_courier_send_file(&outpost->courier, (struct keel_note){KEEL_NOTE_LOG, rank, 0}, fd, bytes, false);
    keel_courier_send(&outpost->courier, (struct keel_note){KEEL_NOTE_LOG, rank, bytes}, NULL, 0);
    keel_close(&fd);
    return KEEL_OK;
}

void keel_outpost_send_logs(struct keel_outpost *outpost)
{
    struct keel_error why;
    for (int rank = 0; rank < outpost->setup.ranks; rank++)
        if (keel_outpost_has(outpost, rank) && send_log(outpost, rank, &why)) {
            keel_courier_send_text(&outpost->courier, (struct keel_note){KEEL_NOTE_SPOILT, rank, 0},
                                   why.text);
            return;
        }
}
