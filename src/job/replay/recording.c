/* Opening a record, and putting one rank's part of it back into an arena. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "job/descriptor.h"
#include "job/environment.h"
#include "job/replay/replay.h"
#include "job/store/manifest.h"
#include "job/store/record.h"
#include "job/units.h"
#include "log/journal.h"
#include "recovery/recovery.h"

static bool decode(struct keel_recording *recording)
{
    json_int_t log_limit;
    json_t *hosts;
    if (json_unpack(recording->facts, "{si sI so si}", "aggregators", &recording->aggregators, "log_limit",
                    &log_limit, "hosts", &hosts, "culprit", &recording->rank) ||
        log_limit < (json_int_t)KEEL_LOG_LEAST_BYTES || log_limit > INT64_MAX / KEEL_MAX_RANKS / 2 ||
        json_array_size(hosts) != (size_t)recording->ranks || recording->aggregators < 0 ||
        recording->aggregators >= recording->ranks || recording->rank < KEEL_ALL_RANKS ||
        recording->rank >= recording->ranks ||
        !(recording->hosts = calloc((size_t)recording->ranks, sizeof *recording->hosts)))
        return false;
    recording->log_limit_bytes = (uint64_t)log_limit;
    for (int rank = 0; rank < recording->ranks; rank++)
        recording->hosts[rank] = (int)json_integer_value(json_array_get(hosts, (size_t)rank));
    return true;
}

enum keel_status keel_recording_open(struct keel_recording *recording, const char *path, const char *rank,
                                     struct keel_error *why)
{
    *recording = (struct keel_recording){0};
    if (keel_store_inspect(path, &recording->store, why) ||
        keel_store_read_record(recording->store, &recording->facts, why))
        return why->status;
    recording->ranks = keel_store_info(recording->store)->job.ranks;
    if (!decode(recording))
        return keel_fail(why, KEEL_ERR_CORRUPT, "the record in %s is corrupt: it does not describe this job",
                         path);
    const int last = recording->ranks - 1;
    if (rank && (!keel_parse_count(rank, &recording->rank) || recording->rank > last))
        return keel_fail(why, KEEL_ERR_ARGUMENT, "--rank takes a number from 0 to %d for this job, not '%s'",
                         last, rank);
    if (recording->rank == KEEL_ALL_RANKS && last)
        return keel_fail(why, KEEL_ERR_ARGUMENT, "no rank ended this job, so choose one: give --rank 0 to %d",
                         last);
    recording->rank = last ? recording->rank : 0;
    return KEEL_OK;
}

void keel_recording_close(struct keel_recording *recording)
{
    json_decref(recording->facts);
    free(recording->hosts);
    keel_store_leave(recording->store);
}

static void unmap_spill(struct keel_shelf *shelf)
{
    if (shelf->spill)
        munmap((void *)shelf->spill, shelf->spill_bytes);
    shelf->spill = NULL;
    shelf->spill_bytes = 0;
}

/* An empty file gives NULL. */
static enum keel_status map(int fd, const char **bytes, size_t *size, struct keel_error *why)
{
    const off_t end = lseek(fd, 0, SEEK_END);
    void *mapped = end > 0 ? mmap(NULL, (size_t)end, PROT_READ, MAP_SHARED, fd, 0) : NULL;
    if (mapped == MAP_FAILED)
        return keel_fail(why, KEEL_ERR_NO_MEMORY, "cannot map a recorded log: %s", strerror(errno));
    *bytes = mapped;
    *size = mapped ? (size_t)end : 0;
    return KEEL_OK;
}

static enum keel_status load(struct keel_stage *stage, const struct keel_recording *recording, int owner,
                             int stream, struct keel_error *why)
{
    const char *archive = NULL;
    size_t size = 0;
    int fd;
    unmap_spill(&stage->shelf);
    const bool failed = keel_store_open_record_file(recording->store, recording->facts, owner, &fd, why) ||
                        map(fd, &archive, &size, why) ||
                        keel_archive_load(&stage->keeper, owner, stream, archive ? archive : "", size, why) ||
                        map(stage->spill_fd, &stage->shelf.spill, &stage->shelf.spill_bytes, why);
    if (archive)
        munmap((void *)archive, size);
    keel_close(&fd);
    return failed ? why->status : KEEL_OK;
}

static enum keel_status load_senders(struct keel_stage *stage, const struct keel_recording *recording,
                                     struct keel_error *why)
{
    const int ranks = recording->ranks, own = recording->rank;
    bool *needed = calloc((size_t)ranks, sizeof *needed);
    if (!needed)
        return keel_fail(why, KEEL_ERR_NO_MEMORY, "too little memory for %d ranks", ranks);
    struct keel_cursor inputs = keel_archive_start(&stage->shelf, own, ranks + KEEL_JOURNAL_INPUTS);
    for (const struct keel_record *entry; (entry = keel_cursor_peek(&inputs, &stage->shelf));
         keel_cursor_skip(&inputs, KEEL_JOURNAL_UNIT))
        if (entry->kind == KEEL_INPUT_TAKE && entry->stamp < (uint32_t)ranks)
            needed[entry->stamp] = true;
    enum keel_status status = KEEL_OK;
    for (int rank = 0; rank < ranks && !status; rank++)
        if (needed[rank] && rank != own)
            status = load(stage, recording, rank, own, why);
    free(needed);
    return status;
}

enum keel_status keel_stage_set_up(struct keel_stage *stage, const struct keel_recording *recording,
                                   struct keel_error *why)
{
    struct keel_arena *arena = &stage->shm.arena;
    *stage = (struct keel_stage){.shelf.arena = arena};
    stage->spill_fd = open(keel_temporary_folder(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (stage->spill_fd < 0)
        stage->spill_fd = memfd_create("keel-spill", MFD_CLOEXEC);
    if (keel_shm_create(&stage->shm, recording->ranks, recording->log_limit_bytes, why))
        return why->status;
    keel_keeper_init(&stage->keeper, arena, keel_record_sink(&stage->spill_fd), UINT64_MAX);
    keel_keeper_place(&stage->keeper, recording->hosts, recording->hosts[recording->rank], 0);
    if (load(stage, recording, recording->rank, KEEL_ALL_STREAMS, why) || load_senders(stage, recording, why))
        return why->status;
    keel_keeper_set_logging(&stage->keeper, true);
    /* It is to take what its journal names, and to find nothing else. When it parks, it may go at once. */
    memset((void *)keel_arena_callers(arena, recording->rank), 0, ((size_t)recording->ranks + 7) / 8);
    keel_keeper_call(&stage->keeper, recording->rank, KEEL_ATTENTION_EXIT);
    return KEEL_OK;
}

void keel_stage_take_down(struct keel_stage *stage)
{
    unmap_spill(&stage->shelf);
    keel_close(&stage->spill_fd);
    keel_shm_close(&stage->shm);
}
