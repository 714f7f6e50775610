#include "job/undo/records.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/bits.h"
#include "job/store/files.h"
#include "job/undo/spans.h"

enum { VERSION = 1, BLOCK_BYTES = 4096, HEAD_BYTES = offsetof(struct keel_undo_record, paths) };

#define LIVE 0x2020204556494c20U    /* " LIVE   " */
#define RETIRED 0x4445524954455220U /* " RETIRED" */

static const char magic[8] = "KEELUNDO";
static const char kept_prefix[] = "kept-";

_Static_assert(sizeof(struct keel_records_state) == 512, "the state is one sector, written all or nothing");

const char *keel_other_path(const char *paths)
{
    return paths + strlen(paths) + 1;
}

static uint64_t state_checksum(const struct keel_records_state *state)
{
    const size_t skipped = offsetof(struct keel_records_state, checkpoint);
    return XXH3_64bits((const char *)state + skipped, sizeof *state - skipped);
}

static bool sync_file(const struct keel_records *records, int fd)
{
    return !records->durable || fdatasync(fd) == 0;
}

static bool write_state(struct keel_records *records)
{
    records->state.checksum = state_checksum(&records->state);
    return keel_write_at(records->state_fd, &records->state, sizeof records->state, 0);
}

static uint64_t record_checksum(const struct keel_records *records, uint64_t number,
                                const struct keel_undo_record *record)
{
    const size_t skipped = offsetof(struct keel_undo_record, kind);
    return XXH3_64bits_withSeed((const char *)record + skipped, HEAD_BYTES - skipped + record->paths_bytes,
                                keel_scramble(records->state.series) + number);
}

static bool has_two_paths(const struct keel_undo_record *record)
{
    const size_t first = strnlen(record->paths, record->paths_bytes) + 1;
    return first < record->paths_bytes && first <= PATH_MAX && record->paths_bytes - first <= PATH_MAX &&
           !record->paths[record->paths_bytes - 1];
}

static bool is_sound(const struct keel_undo_record *record)
{
    return (record->standing == LIVE || record->standing == RETIRED) &&
           record->kind >= KEEL_UNDO_RECORD_ABSENT && record->kind <= KEEL_UNDO_RECORD_ZEROS &&
           record->start <= record->end && record->end <= KEEL_FILE_END && has_two_paths(record);
}

static bool read_record(const struct keel_records *records, uint64_t number, uint64_t offset,
                        struct keel_undo_record *record)
{
    if (!keel_read_at(records->records_fd, record, HEAD_BYTES, offset))
        return false;
    if (record->paths_bytes <= sizeof record->paths &&
        keel_read_at(records->records_fd, record->paths, record->paths_bytes, offset + HEAD_BYTES) &&
        record->checksum == record_checksum(records, number, record) && is_sound(record))
        return true;
    errno = EIO;
    return false;
}

bool keel_records_read(const struct keel_records *records, uint64_t number, struct keel_undo_record *record)
{
    return read_record(records, number, records->places[number].offset, record);
}

static void add_place(struct keel_records *records, const struct keel_undo_record *record)
{
    records->places = keel_undo_grow(records->places, records->count, sizeof *records->places);
    records->places[records->count++] = (struct keel_undo_record_place){
        .offset = records->records_bytes, .rank = record->rank, .live = record->standing == LIVE};
    records->records_bytes += keel_round_up(HEAD_BYTES + record->paths_bytes, sizeof record->standing);
}

static bool copy_checksum(const struct keel_records *records, const struct keel_undo_record *record,
                          uint64_t *checksum)
{
    char buffer[1 << 16];
    const uint64_t bytes = record->end - record->start;
    *checksum = 0;
    for (uint64_t done = 0; done < bytes; done += sizeof buffer) {
        const size_t step = keel_min(sizeof buffer, bytes - done);
        if (!keel_read_at(records->copies_fd, buffer, step, record->copy_offset + done))
            return false;
        *checksum = keel_scramble(*checksum) ^ XXH3_64bits(buffer, step);
    }
    return true;
}

bool keel_records_copy_intact(const struct keel_records *records, const struct keel_undo_record *record)
{
    uint64_t checksum;
    if (record->kind == KEEL_UNDO_RECORD_KEPT)
        return faccessat(records->folder, keel_other_path(record->paths), F_OK, 0) == 0;
    return record->kind != KEEL_UNDO_RECORD_BYTES ||
           (copy_checksum(records, record, &checksum) && checksum == record->copy_checksum);
}

static enum keel_status damaged(struct keel_error *why, const char *what)
{
    return keel_fail(why, KEEL_ERR_CORRUPT,
                     "the store's undo records are damaged (%s), so the job's files cannot be put back; "
                     "start the job afresh",
                     what);
}

/* What follows the last sound record is one that was being written, for a change that was never made. */
static enum keel_status load_records(struct keel_records *records, struct keel_error *why)
{
    struct keel_undo_record record;
    while (read_record(records, records->count, records->records_bytes, &record)) {
        if (record.standing == LIVE && !keel_records_copy_intact(records, &record))
            return damaged(why, "a saved copy is missing or has changed");
        add_place(records, &record);
    }
    if (records->count < records->state.count)
        return damaged(why, "a record is missing or has changed");
    return KEEL_OK;
}

static void begin_series(struct keel_records *records, uint64_t checkpoint)
{
    /* A rollback does not wait to hear that the other hosts have done their part. */
    if (records->state.checkpoint != checkpoint)
        records->state.scattered = 0;
    records->state.checkpoint = checkpoint;
    records->state.series++;
    records->state.count = 0;
    memset(records->state.lost, 0, sizeof records->state.lost);
    records->count = records->records_bytes = records->copies_bytes = 0;
    records->stale = true;
}

static enum keel_status load(struct keel_records *records, uint64_t checkpoint, struct keel_error *why)
{
    struct keel_records_state *state = &records->state;
    if (!keel_read_at(records->state_fd, state, sizeof *state, 0) ||
        memcmp(state->magic, magic, sizeof magic) != 0)
        return damaged(why, "their state is cut short or not Keel's");
    if (state->version != VERSION)
        return keel_fail(why, KEEL_ERR_UNSUPPORTED,
                         "the store's undo records have format %" PRIu32 ", and this Keel reads format %d",
                         state->version, VERSION);
    if (state->checksum != state_checksum(state) || !memchr(state->address, 0, sizeof state->address) ||
        !memchr(state->lost, 0, sizeof state->lost))
        return damaged(why, "their state has changed");
    if (state->checkpoint > checkpoint)
        return damaged(why, "they belong to a later checkpoint");
    if (state->checkpoint == checkpoint && state->scattered)
        return keel_fail(
            why, KEEL_ERR_UNSUPPORTED,
            "since its last checkpoint the job has changed files that only one of its hosts has, "
            "and those cannot be put back now; start the job afresh");
    if (state->checkpoint == checkpoint)
        return load_records(records, why);
    begin_series(records, checkpoint);
    return KEEL_OK;
}

static bool create(struct keel_records *records)
{
    uint64_t chance[2];
    if (getrandom(chance, sizeof chance, 0) != sizeof chance)
        return false;
    records->state = (struct keel_records_state){.version = VERSION};
    memcpy(records->state.magic, magic, sizeof magic);
    snprintf(records->state.address, sizeof records->state.address, "keel-files-%016" PRIx64 "%016" PRIx64,
             chance[0], chance[1]);
    return write_state(records) && sync_file(records, records->state_fd) &&
           sync_file(records, records->folder);
}

enum keel_status keel_records_init(struct keel_records *records, int folder, uint64_t checkpoint,
                                   bool durable, struct keel_error *why)
{
    struct stat status;
    const bool fresh = checkpoint == 0 && (fstatat(folder, "state", &status, 0) < 0 || status.st_size == 0);
    const int flags = O_RDWR | O_CLOEXEC | O_NOFOLLOW | (fresh ? O_CREAT : 0);
    *records = (struct keel_records){.folder = folder, .durable = durable};
    records->records_fd = openat(folder, "records", flags, KEEL_PRIVATE_FILE);
    records->copies_fd = openat(folder, "copies", flags, KEEL_PRIVATE_FILE);
    records->state_fd = openat(folder, "state", flags, KEEL_PRIVATE_FILE);
    const bool opened = records->records_fd >= 0 && records->copies_fd >= 0 && records->state_fd >= 0;
    if (!fresh)
        return opened ? load(records, checkpoint, why) : damaged(why, strerror(errno));
    if (opened && create(records))
        return KEEL_OK;
    return keel_fail(why, KEEL_ERR_SYSTEM,
                     "cannot write undo records to the store: %s; choose another --store", strerror(errno));
}

void keel_records_fini(struct keel_records *records)
{
    keel_close_quietly(records->state_fd);
    keel_close_quietly(records->records_fd);
    keel_close_quietly(records->copies_fd);
    free(records->places);
}

static bool drop_kept(void *context, int folder, const char *name)
{
    (void)context;
    if (strncmp(name, kept_prefix, strlen(kept_prefix)) == 0)
        unlinkat(folder, name, 0);
    return true;
}

/* The state goes first, which makes whatever else is in the folder void. */
static bool freshen(struct keel_records *records)
{
    if (!records->stale)
        return true;
    if (!write_state(records) || !sync_file(records, records->state_fd))
        return false;
    records->stale = false;
    keel_each_entry(records->folder, drop_kept, NULL);
    return ftruncate(records->records_fd, 0) == 0 && ftruncate(records->copies_fd, 0) == 0;
}

void keel_records_clear(struct keel_records *records, uint64_t checkpoint)
{
    const bool used = records->count || records->copies_bytes;
    begin_series(records, checkpoint);
    /* With nothing to give back, it can wait for the first record. */
    if (used)
        freshen(records);
}

bool keel_records_copy(struct keel_records *records, int fd, struct keel_undo_record *record)
{
    /* At the same place within a block, so that a file system which can share blocks does. */
    const uint64_t bytes = record->end - record->start;
    record->copy_offset = records->copies_bytes;
    if (bytes >= BLOCK_BYTES)
        record->copy_offset = keel_round_up(records->copies_bytes, BLOCK_BYTES) + record->start % BLOCK_BYTES;
    if (!freshen(records))
        return false;
    if (!keel_copy_range(fd, record->start, records->copies_fd, record->copy_offset, bytes) ||
        !copy_checksum(records, record, &record->copy_checksum)) {
        /* A full disk needs the room back for the checkpoint that will restore protection. */
        const int cause = errno;
        errno = ftruncate(records->copies_fd, (off_t)records->copies_bytes) == 0 ? cause : errno;
        return false;
    }
    records->copies_bytes = record->copy_offset + bytes;
    return sync_file(records, records->copies_fd);
}

bool keel_records_keep(struct keel_records *records, const char *path, char name[KEEL_KEPT_NAME_BYTES])
{
    snprintf(name, KEEL_KEPT_NAME_BYTES, "%s%" PRIu64, kept_prefix, records->count);
    if (freshen(records) && linkat(AT_FDCWD, path, records->folder, name, 0) == 0 &&
        sync_file(records, records->folder))
        return true;
    name[0] = '\0';
    return false;
}

bool keel_records_add(struct keel_records *records, struct keel_undo_record *record, const char *path,
                      const char *other)
{
    const char *end = stpcpy(stpcpy(record->paths, path) + 1, other) + 1;
    record->paths_bytes = (uint32_t)(end - record->paths);
    record->standing = LIVE;
    record->checksum = record_checksum(records, records->count, record);
    if (!freshen(records) ||
        !keel_write_at(records->records_fd, record, HEAD_BYTES + record->paths_bytes, records->records_bytes))
        return false;
    add_place(records, record);
    return true;
}

bool keel_records_settle(struct keel_records *records)
{
    if (records->state.count == records->count)
        return true;
    records->state.count = records->count;
    return sync_file(records, records->records_fd) && write_state(records);
}

bool keel_records_retire(struct keel_records *records, uint64_t number)
{
    const uint64_t standing = RETIRED;
    records->places[number].live = false;
    return keel_write_at(records->records_fd, &standing, sizeof standing, records->places[number].offset) &&
           sync_file(records, records->records_fd);
}

bool keel_records_scatter(struct keel_records *records)
{
    if (records->state.scattered)
        return true;
    records->state.scattered = 1;
    return records->stale ? freshen(records) : write_state(records) && sync_file(records, records->state_fd);
}

bool keel_records_lose(struct keel_records *records, const char *text, bool made_already)
{
    if (records->state.lost[0])
        return true;
    snprintf(records->state.lost, sizeof records->state.lost, "%s", text);
    if (records->stale ? freshen(records) : write_state(records) && sync_file(records, records->state_fd))
        return true;
    const int cause = errno;
    memset(records->state.lost, 0, sizeof records->state.lost);
    if (made_already)
        unlinkat(records->folder, "state", 0); /* without it, no resume starts */
    else
        write_state(records); /* the note may have got as far as the cache */
    errno = cause;
    return false;
}
