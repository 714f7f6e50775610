#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "job/memory.h"
#include "job/store/files.h"
#include "job/undo/apply.h"
#include "job/undo/private.h"

static size_t ledgers_bytes(const struct keel_undo *undo)
{
    return (size_t)undo->config.ranks * sizeof *undo->ledgers;
}

/* On other hosts each new name costs a round trip, and programs look for thousands as they start. That is too
 * much to pay for the chance that the first checkpoint fails. */
static bool knows_reads(const struct keel_undo *undo)
{
    return undo->config.replay && (undo->config.checkpoint > 0 || !(undo->intercept || undo->host_count));
}

static const char reads_unknown[] = "which files the ranks have read is not known";

/* Everything that was known about the time since a checkpoint is dropped, and every answer given is void. */
static void begin_anew(struct keel_undo *undo)
{
    keel_undo_forget_uses(undo);
    undo->freshness++;
    undo->folder_moved = undo->checkpoint_asked = false;
    undo->replaying = 0;
    for (int rank = 0; rank < undo->config.ranks; rank++) {
        struct keel_ledger *ledger = &undo->ledgers[rank];
        if (ledger->used && madvise((void *)ledger->keys, sizeof ledger->keys, MADV_REMOVE) < 0)
            memset((void *)ledger->keys, 0, sizeof ledger->keys);
        ledger->used = ledger->full = ledger->replaying = undo->ranks[rank].replaying = false;
        ledger->unannounced = ledger->alarms_heard = 0;
        undo->ranks[rank].stalled = false;
        ledger->wanted = knows_reads(undo);
        ledger->epoch++;
    }
}

static enum keel_status make_ledgers(struct keel_undo *undo, struct keel_error *why)
{
    undo->ledgers_fd = memfd_create("keel-ledgers", MFD_CLOEXEC);
    void *ledgers = MAP_FAILED;
    if (undo->ledgers_fd >= 0 && ftruncate(undo->ledgers_fd, (off_t)ledgers_bytes(undo)) == 0)
        ledgers = mmap(NULL, ledgers_bytes(undo), PROT_READ | PROT_WRITE, MAP_SHARED, undo->ledgers_fd, 0);
    if (ledgers == MAP_FAILED)
        return keel_fail(why, KEEL_ERR_NO_MEMORY, "cannot get memory to keep track of the job's files: %s",
                         strerror(errno));
    undo->ledgers = ledgers;
    begin_anew(undo);
    return KEEL_OK;
}

enum keel_status keel_undo_open(const struct keel_undo_config *config, struct keel_undo **opened,
                                struct keel_error *why)
{
    struct keel_undo *undo = keel_needed(malloc(sizeof *undo));
    *undo = (struct keel_undo){.config = *config, .ledgers_fd = -1, .listener = -1, .poller = -1};
    undo->ranks = keel_needed(calloc((size_t)config->ranks, sizeof *undo->ranks));
    undo->kernel = keel_kernel_identity();
    keel_list_init(&undo->names.list);
    keel_list_init(&undo->files.list);
    keel_list_init(&undo->callers);
    enum keel_status status =
        keel_records_init(&undo->records, config->folder, config->checkpoint, config->durable, why);
    if (status == KEEL_OK)
        status = make_ledgers(undo, why);
    if (status == KEEL_OK)
        status = keel_undo_listen(undo, why);
    if (status != KEEL_OK)
        keel_undo_close(undo);
    *opened = status == KEEL_OK ? undo : NULL;
    return status;
}

void keel_undo_read_ledgers(struct keel_undo *undo)
{
    for (int rank = 0; undo->ledgers && rank < undo->config.ranks; rank++) {
        const struct keel_ledger *ledger = &undo->ledgers[rank];
        if (!ledger->unannounced && !ledger->streams_unwatched)
            continue;
        struct keel_error text;
        keel_fail(&text, KEEL_ERR_SYSTEM, "rank %d's changes to files cannot be undone (%s)", rank,
                  ledger->streams_unwatched ? "Keel cannot see what this C library's streams write"
                                            : "it had no descriptor to spare, or a path was too long");
        /* Any other rank may have read what it changed. */
        keel_undo_lose(undo, KEEL_UNDO_EVERY_RANK, text.text);
    }
}

void keel_undo_close(struct keel_undo *undo)
{
    if (!undo)
        return;
    keel_undo_read_ledgers(undo);
    keel_undo_hang_up(undo, KEEL_UNDO_EVERY_RANK);
    keel_undo_forget_uses(undo);
    keel_undo_forget_hosts(undo);
    keel_records_fini(&undo->records);
    if (undo->ledgers)
        munmap(undo->ledgers, ledgers_bytes(undo));
    keel_close_quietly(undo->ledgers_fd);
    keel_close_quietly(undo->listener);
    keel_close_quietly(undo->poller);
    free(undo->ranks);
    free(undo);
}

const char *keel_undo_address(const struct keel_undo *undo)
{
    return undo->records.state.address;
}

enum keel_status keel_undo_sync_paths(struct keel_undo_table *table, bool whole_file_system,
                                      struct keel_error *why)
{
    KEEL_LIST_EACH(link, &table->list) {
        const char *path = KEEL_CONTAINER_OF(link, struct keel_undo_entry, link)->path;
        if (!keel_sync_path(path, whole_file_system))
            return keel_fail(why, KEEL_ERR_SYSTEM, "cannot sync %s: %s", path, strerror(errno));
    }
    return KEEL_OK;
}

enum keel_status keel_undo_flush(struct keel_undo *undo, struct keel_error *why)
{
    if (!undo->config.durable)
        return KEEL_OK;
    const enum keel_status status = keel_undo_sync_paths(&undo->files, false, why);
    /* Files in a folder that has moved are no longer where they were written. */
    return status == KEEL_OK ? keel_undo_sync_paths(&undo->names, undo->folder_moved, why) : status;
}

static void start_series(struct keel_undo *undo, enum keel_undo_message_kind occasion)
{
    keel_undo_tell_hosts(undo, occasion, 0);
    keel_records_clear(&undo->records, undo->config.checkpoint);
    begin_anew(undo);
    keel_undo_read_ledgers(undo);
    keel_undo_release(undo);
}

void keel_undo_committed(struct keel_undo *undo, uint64_t checkpoint)
{
    undo->config.checkpoint = checkpoint;
    start_series(undo, KEEL_UNDO_COMMITTED);
}

static void set_replaying(struct keel_undo *undo, int rank, bool replaying)
{
    undo->replaying += (int)replaying - (int)undo->ranks[rank].replaying;
    undo->ranks[rank].replaying = replaying;
    for (int other = 0; other < undo->config.ranks; other++)
        undo->ledgers[other].replaying = undo->replaying > (int)undo->ranks[other].replaying;
}

bool keel_undo_may_replay(struct keel_undo *undo, int rank, struct keel_error *why)
{
    keel_undo_hang_up(undo, rank);
    set_replaying(undo, rank, true);
    keel_undo_read_ledgers(undo);
    const char *reason = undo->ranks[rank].no_replay;
    if (!knows_reads(undo))
        reason = reads_unknown;
    if (reason)
        keel_fail(why, KEEL_ERR_BUSY, "%s", reason);
    return !reason && keel_undo_alone(undo, rank, why);
}

bool keel_undo_has_changes(const struct keel_undo *undo)
{
    return undo->records.count > 0 || undo->records.state.scattered;
}

bool keel_undo_exposed(struct keel_undo *undo, struct keel_error *why)
{
    keel_undo_read_ledgers(undo);
    const char *reason = knows_reads(undo) ? undo->exposed_afar : reads_unknown;
    for (int rank = 0; !reason && rank < undo->config.ranks; rank++)
        reason = undo->ranks[rank].no_replay;
    if (reason)
        keel_fail(why, KEEL_ERR_BUSY, "%s", reason);
    return reason || !keel_undo_alone(undo, KEEL_UNDO_EVERY_RANK, why);
}

void keel_undo_caught_up(struct keel_undo *undo, int rank)
{
    keel_undo_tell_hosts(undo, KEEL_UNDO_CAUGHT_UP, rank);
    if (!undo->ranks[rank].replaying)
        return;
    set_replaying(undo, rank, false);
    keel_undo_release(undo);
}

static enum keel_status fail_put_back(struct keel_error *why, const char *path)
{
    return keel_fail(why, KEEL_ERR_SYSTEM, "cannot put %s back as it was at the checkpoint: %s", path,
                     strerror(errno));
}

static enum keel_status apply(struct keel_undo *undo, uint64_t number, struct keel_error *why)
{
    struct keel_undo_record record;
    if (!keel_records_read(&undo->records, number, &record) ||
        !keel_records_copy_intact(&undo->records, &record))
        return keel_fail(why, KEEL_ERR_CORRUPT,
                         "the store's undo records are damaged, so the job's files cannot be put back");
    if (!keel_undo_record_apply(&undo->records, &record)) {
        if (record.kind != KEEL_UNDO_RECORD_ABSENT || errno != ENOTEMPTY)
            return fail_put_back(why, record.paths);
        struct keel_error warning;
        keel_fail(&warning, KEEL_ERR_BUSY,
                  "the folder %s was made after the checkpoint, but stays: Keel did not see the job make all "
                  "that is in it",
                  record.paths);
        keel_undo_warn(undo, warning.text);
    }
    keel_undo_tell_put_back(undo, record.paths);
    if (record.kind == KEEL_UNDO_RECORD_MOVED)
        keel_undo_tell_put_back(undo, keel_other_path(record.paths));
    if (!keel_records_retire(&undo->records, number))
        return keel_fail(why, KEEL_ERR_SYSTEM, "cannot write to the store's undo records: %s",
                         strerror(errno));
    return KEEL_OK;
}

static enum keel_status apply_newest_first(struct keel_undo *undo, int rank, struct keel_error *why)
{
    enum keel_status status = KEEL_OK;
    for (uint64_t number = undo->records.count; status == KEEL_OK && number-- > 0;) {
        const struct keel_undo_record_place *place = &undo->records.places[number];
        if (place->live && (rank == KEEL_UNDO_EVERY_RANK || place->rank == rank))
            status = apply(undo, number, why);
    }
    return status;
}

/* Where the writes of the others end; 0 if there are none. */
static uint64_t written_by_others(const struct keel_undo_file *file, int rank)
{
    uint64_t end = 0;
    for (size_t i = 0; i < file->use_count; i++) {
        const struct keel_spans *written = &file->uses[i].written;
        if (file->uses[i].rank != rank && written->count)
            end = keel_max(end, written->items[written->count - 1].end);
    }
    return end;
}

/* Makes what is known of a file fit the undoing of this rank's records, which follows. */
static bool rewind_file(struct keel_undo *undo, struct keel_undo_file *file, int rank)
{
    const struct keel_undo_use *use = keel_undo_find_use(file, rank);
    file->copied_to = 0;
    if (file->fresh && file->maker == rank)
        keel_undo_drop_file(undo, file);
    if (!use || !use->written.count)
        return true;
    for (size_t i = 0; i < use->written.count; i++)
        keel_spans_remove(&file->saved, use->written.items[i]);
    const uint64_t others_end = written_by_others(file, rank);
    if (!others_end) {
        file->sized = false;
        return true;
    }
    /* The old size is for a rollback alone now. */
    if (file->size_record < undo->records.count)
        undo->records.places[file->size_record].rank = KEEL_UNDO_EVERY_RANK;
    if (!keel_withdraw_writes(file->entry.path, &use->written, file->size, others_end))
        return false;
    keel_undo_tell_put_back(undo, file->entry.path);
    return true;
}

enum keel_status keel_undo_rank(struct keel_undo *undo, int rank, struct keel_error *why)
{
    KEEL_LIST_EACH(link, &undo->files.list) {
        struct keel_undo_file *file = KEEL_CONTAINER_OF(link, struct keel_undo_file, entry.link);
        if (!rewind_file(undo, file, rank))
            return fail_put_back(why, file->entry.path);
    }
    KEEL_LIST_EACH(link, &undo->names.list) {
        struct keel_undo_name *name = KEEL_CONTAINER_OF(link, struct keel_undo_name, entry.link);
        if (name->changers.count && name->changers.ranks[0] == rank)
            name->fresh = 0;
    }
    for (int other = 0; other < undo->config.ranks; other++)
        undo->ledgers[other].epoch++;
    const enum keel_status status = apply_newest_first(undo, rank, why);
    if (status == KEEL_OK)
        keel_undo_tell_hosts(undo, KEEL_UNDO_RANK, rank);
    return status;
}

enum keel_status keel_undo_all(struct keel_undo *undo, struct keel_error *why)
{
    keel_undo_hang_up(undo, KEEL_UNDO_EVERY_RANK);
    keel_undo_read_ledgers(undo);
    if (undo->stranded)
        return keel_fail(why, KEEL_ERR_BUSY, "%s", undo->stranded);
    if (undo->records.state.lost[0])
        return keel_fail(why, KEEL_ERR_NO_SPACE, "the job cannot go back to its last checkpoint: %s",
                         undo->records.state.lost);
    const enum keel_status status = apply_newest_first(undo, KEEL_UNDO_EVERY_RANK, why);
    if (status == KEEL_OK)
        start_series(undo, KEEL_UNDO_ALL);
    return status;
}
