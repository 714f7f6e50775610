/* A job's record, as keel log reads it. The parts are its facts, as JSON, and each rank's archive. */
#include <unistd.h>

#include "job/replay/replay.h"
#include "job/store/record.h"
#include "log/archive.h"
#include "pair.h"

enum { ROUNDS = 70 };

static struct fuzz_part facts_text, archives[RANKS];

/* The store around the record has a target of its own. */
enum keel_status __wrap_keel_store_inspect(const char *path, struct keel_store **store,
                                           struct keel_error *why)
{
    return KEEL_OK;
}

const struct keel_store_info *__wrap_keel_store_info(const struct keel_store *store)
{
    static const struct keel_store_info info = {.job.ranks = RANKS};
    return &info;
}

enum keel_status __wrap_keel_store_read_record(const struct keel_store *store, json_t **facts,
                                               struct keel_error *why)
{
    *facts = json_loadb(facts_text.bytes, facts_text.size, 0, NULL);
    return *facts ? KEEL_OK : keel_fail(why, KEEL_ERR_CORRUPT, "it is not JSON");
}

enum keel_status __wrap_keel_store_open_record_file(const struct keel_store *store, json_t *facts, int rank,
                                                    int *fd, struct keel_error *why)
{
    REQUIRE(rank >= 0 && rank < RANKS);
    *fd = memfd_create("archive", 0);
    REQUIRE(write(*fd, archives[rank].bytes, archives[rank].size) == (ssize_t)archives[rank].size);
    return KEEL_OK;
}

/* As log/archive.c lays it out. */
static void mark_archive(struct fuzz_part archive)
{
    struct keel_reader in = {.bytes = archive.bytes, .size = archive.size};
    keel_reader_number(&in);
    for (uint64_t streams = keel_reader_number(&in); streams && !in.failed; streams--) {
        const uint64_t stream = keel_reader_number(&in), first = keel_reader_number(&in);
        uint64_t offset = keel_reader_number(&in);
        for (uint64_t i = 0, segments = keel_reader_number(&in); i < segments && !in.failed;
             i++, offset = 0) {
            size_t used;
            char *segment = (char *)keel_reader_bytes(&in, &used);
            if (offset < used)
                mark_stretch(segment + offset, used - offset, stream, first + i, offset);
        }
    }
    mark_frames_in_flight((char *)in.bytes, in.size);
}

bool fuzz_one(const char *bytes, size_t size)
{
    struct keel_reader input = {.bytes = bytes, .size = size};
    struct keel_recording recording;
    struct keel_error why;
    fuzz_next_part(&input, &facts_text);
    for (int rank = 0; rank < RANKS; rank++)
        if (fuzz_next_part(&input, &archives[rank]))
            mark_archive(archives[rank]);
    FILE *out = fopen("listing", "w");
    REQUIRE(out);
    const bool accepted = fuzz_accepted(keel_recording_open(&recording, ".", NULL, &why), &why) &&
                          fuzz_accepted(keel_replay_list(&recording, size % 2, out, &why), &why);
    keel_recording_close(&recording);
    fclose(out);
    return accepted;
}

static void converse(struct side *sides)
{
    for (int round = 0; round < ROUNDS; round++)
        for (int rank = 0; rank < RANKS; rank++) {
            post_send(&sides[!rank], 0, 1, 8, KEEL_SEND_STANDARD);
            post_receive(&sides[rank], 1, 1);
            REQUIRE(run_side(&sides[rank]) && sides[rank].requests[1].done);
        }
}

void fuzz_make_seeds(void)
{
    static const char facts[] =
        "{\"aggregators\": 0, \"log_limit\": 2097152, \"hosts\": [0, 0], \"culprit\": 1}";
    struct keel_arena arena;
    struct keel_keeper keeper;
    struct keel_buffer seed = {0};
    struct side sides[RANKS];
    open_arena(&arena, &keeper, (struct keel_sink){0});
    keel_keeper_set_logging(&keeper, true);
    for (int rank = 0; rank < RANKS; rank++)
        start_side(&sides[rank], &arena, rank, NULL);
    converse(sides);
    fuzz_put_part(&seed, facts, strlen(facts), NULL, 0);
    for (int rank = 0; rank < RANKS; rank++) {
        struct keel_buffer archive = {0};
        REQUIRE(!keel_archive_write(&keeper, (struct keel_shelf){.arena = &arena}, rank,
                                    (struct keel_sink){write_to_buffer, &archive}, NULL));
        fuzz_put_part(&seed, archive.bytes, archive.size, NULL, 0);
        keel_buffer_free(&archive);
        keel_engine_fini(&sides[rank].engine);
    }
    close_arena(&arena);
    fuzz_seed(&seed);
}
