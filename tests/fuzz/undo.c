/* Undo records in a store, and the messages about files between hosts. The first part is the records' state,
 * the second their copies, and each of the others is tried as a record and as a message. Nothing is applied.
 */
#include <fcntl.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "fuzz.h"
#include "job/store/files.h"
#include "job/undo/private.h"

enum { RANKS = 4, HEAD_BYTES = offsetof(struct keel_undo_record, paths) };

/* A kept file's name could lead anywhere. */
int __wrap_faccessat(int folder, const char *name, int mode, int flags)
{
    return strlen(name) ? 0 : -1;
}

static void write_state(struct fuzz_part part, struct keel_records_state *state)
{
    const size_t skipped = offsetof(struct keel_records_state, checkpoint);
    if (part.size)
        memcpy(state, part.bytes, keel_min(part.size, sizeof *state));
    state->checksum = XXH3_64bits((char *)state + skipped, sizeof *state - skipped);
    fuzz_write_file("state", state, sizeof *state);
}

static void put_record(struct keel_buffer *file, struct fuzz_part part, uint64_t seed)
{
    const size_t skipped = offsetof(struct keel_undo_record, kind);
    struct keel_undo_record record = {0};
    memcpy(&record, part.bytes, keel_min(part.size, sizeof record));
    const size_t bytes = HEAD_BYTES + keel_min(record.paths_bytes, sizeof record.paths);
    record.checksum = XXH3_64bits_withSeed((char *)&record + skipped, bytes - skipped, seed);
    keel_buffer_append(file, &record, keel_round_up(bytes, sizeof record.standing));
}

static void require_paths(const char *paths, size_t bytes)
{
    const size_t first = strnlen(paths, bytes);
    REQUIRE(first < PATH_MAX && first + 1 < bytes);
    REQUIRE(strnlen(paths + first + 1, bytes - first - 1) < keel_min(bytes - first - 1, PATH_MAX));
}

static bool read_message(struct fuzz_part part)
{
    static const struct keel_undo undo = {.config.ranks = RANKS};
    struct keel_undo_message message;
    if (!keel_undo_message_unpack(&message, part.bytes, part.size, RANKS))
        return false;
    require_paths(message.question.paths, sizeof message.question.paths);
    const bool well_formed = keel_undo_well_formed(&undo, &message.question);
    REQUIRE(keel_undo_message_pack(&message) == part.size && !memcmp(&message, part.bytes, part.size));
    return well_formed;
}

static bool read_records(void)
{
    struct keel_records records;
    struct keel_undo_record record;
    struct keel_error why;
    const int folder = open(".", O_RDONLY | O_DIRECTORY);
    const bool accepted = fuzz_accepted(keel_records_init(&records, folder, 1, false, &why), &why);
    if (accepted)
        REQUIRE(memchr(records.state.address, 0, sizeof records.state.address) &&
                memchr(records.state.lost, 0, sizeof records.state.lost));
    for (uint64_t number = 0; accepted && number < records.count; number++) {
        REQUIRE(keel_records_read(&records, number, &record));
        REQUIRE(record.kind >= KEEL_UNDO_RECORD_ABSENT && record.kind <= KEEL_UNDO_RECORD_ZEROS);
        REQUIRE(record.start <= record.end && record.end <= KEEL_FILE_END);
        require_paths(record.paths, record.paths_bytes);
    }
    const bool any = accepted && records.count;
    keel_records_fini(&records);
    close(folder);
    return any;
}

bool fuzz_one(const char *bytes, size_t size)
{
    struct keel_reader input = {.bytes = bytes, .size = size};
    struct keel_records_state state = {0};
    struct keel_buffer records = {0};
    struct fuzz_part part = {0};
    bool any_message = false;
    fuzz_next_part(&input, &part);
    write_state(part, &state);
    fuzz_next_part(&input, &part);
    fuzz_write_file("copies", part.bytes, part.size);
    for (uint64_t number = 0; fuzz_next_part(&input, &part); number++) {
        put_record(&records, part, keel_scramble(state.series) + number);
        any_message |= read_message(part);
    }
    fuzz_write_file("records", records.bytes, records.size);
    keel_buffer_free(&records);
    return read_records() || any_message;
}

static void seed_records(void)
{
    struct keel_records records;
    struct keel_buffer seed = {0};
    struct keel_undo_record made[] = {{.kind = KEEL_UNDO_RECORD_BYTES, .end = 3},
                                      {.kind = KEEL_UNDO_RECORD_MOVED, .rank = 1},
                                      {.kind = KEEL_UNDO_RECORD_KEPT, .rank = 3}};
    fuzz_write_file("old", "old", 3);
    const int folder = open(".", O_RDONLY | O_DIRECTORY), old = open("old", O_RDONLY);
    REQUIRE(!keel_records_init(&records, folder, 0, false, NULL));
    keel_records_clear(&records, 1);
    REQUIRE(keel_records_copy(&records, old, &made[0]));
    for (size_t i = 0; i < KEEL_COUNT_OF(made); i++)
        REQUIRE(keel_records_add(&records, &made[i], "/a", "/b") && keel_records_settle(&records));
    fuzz_put_part(&seed, &records.state, sizeof records.state, NULL, 0);
    fuzz_put_part(&seed, "old", 3, NULL, 0);
    for (size_t i = 0; i < KEEL_COUNT_OF(made); i++)
        fuzz_put_part(&seed, &made[i], HEAD_BYTES + made[i].paths_bytes, NULL, 0);
    keel_records_fini(&records);
    close(folder);
    close(old);
    fuzz_seed(&seed);
}

void fuzz_make_seeds(void)
{
    struct keel_buffer seed = {0};
    struct keel_undo_message message = {.kind = KEEL_UNDO_QUESTION,
                                        .question = {.deed = KEEL_FILE_RENAME, .paths = "/a\0/b"},
                                        .text = "/probe"};
    seed_records();
    fuzz_put_part(&seed, NULL, 0, NULL, 0);
    fuzz_put_part(&seed, NULL, 0, NULL, 0);
    fuzz_put_part(&seed, &message, keel_undo_message_pack(&message), NULL, 0);
    fuzz_seed(&seed);
}
