/* The spill, as a replay reads it: a journal, the frames that the rank took, and those that it sent. Each
 * part is a 16-bit offset, in words, and bytes to put there in the spill of a real run; one with no bytes
 * cuts the spill there. The replay must get what the run got, or break. If the input has an odd length, the
 * checksums are put right, so it may get anything, but must still keep to its memory. */
#include "log/inspect.h"
#include "pair.h"

enum { ROUNDS = 200, WORD = 8 };

static struct keel_arena arena;
static struct keel_buffer spill;
static char *arena_after_run;
static bool forged;

/* One round of rank 0, with rank 1's part too unless this is the replay. Returns whether it got its message.
 */
static bool play_round(struct side *first, struct side *second, uint64_t round)
{
    uint64_t got = 0, sent = keel_scramble(round);
    const struct keel_data in = keel_data_bytes(&got, sizeof got), out = keel_data_bytes(&sent, sizeof sent);
    if (second)
        REQUIRE(keel_engine_send_now(&second->engine, 0, (struct keel_envelope){.source = 1}, &out));
    keel_engine_send_now(&first->engine, 1, (struct keel_envelope){0}, &out);
    keel_engine_recv(&first->engine, &first->requests[0], (struct keel_envelope){.source = 1}, &in);
    if (!run_side(first) || !first->requests[0].done)
        return false;
    REQUIRE(got == sent || forged);
    return !second || run_side(second);
}

static void run_once(void)
{
    struct keel_keeper keeper;
    struct side first, second;
    uint64_t moved;
    open_arena(&arena, &keeper, (struct keel_sink){write_to_buffer, &spill});
    keel_keeper_set_logging(&keeper, true);
    start_side(&first, &arena, 0, NULL);
    start_side(&second, &arena, 1, NULL);
    for (uint64_t round = 1; round <= ROUNDS; round++)
        REQUIRE(play_round(&first, &second, round));
    for (int rank = 0; rank < RANKS; rank++)
        REQUIRE(!keel_keeper_spill(&keeper, rank, (bool[RANKS]){0}, KEEL_GIB, &moved, NULL) && moved);
    keel_engine_fini(&first.engine);
    keel_engine_fini(&second.engine);
    REQUIRE(arena_after_run = malloc(arena.segments_offset));
    memcpy(arena_after_run, arena.base, arena.tables_offset + RANKS * arena.tables_bytes);
}

static void damage(struct keel_buffer *copy, struct keel_reader input)
{
    for (struct fuzz_part part = {0}; fuzz_next_part(&input, &part);) {
        uint16_t words;
        if (part.size < sizeof words)
            continue;
        memcpy(&words, part.bytes, sizeof words);
        const size_t at = keel_min((size_t)words * WORD, copy->size);
        if (part.size == sizeof words)
            copy->size = at;
        memcpy(copy->bytes + at, part.bytes + sizeof words,
               keel_min(part.size - sizeof words, copy->size - at));
    }
}

static void forge_checksums(struct keel_buffer *copy)
{
    for (size_t at = sizeof(struct keel_spilt); at + sizeof(struct keel_spilt) <= copy->size;) {
        struct keel_spilt *label = (struct keel_spilt *)(copy->bytes + at);
        at += sizeof *label;
        if (label->used_bytes > copy->size - at)
            return;
        label->checksum = keel_spilt_checksum(label + 1, label->used_bytes);
        at += keel_round_up(label->used_bytes, sizeof *label);
    }
}

bool fuzz_one(const char *bytes, size_t size)
{
    if (!arena.base)
        run_once();
    struct keel_buffer copy = {.bytes =
                                   aligned_alloc(KEEL_LINE_BYTES, keel_round_up(spill.size, KEEL_LINE_BYTES)),
                               .size = spill.size};
    struct side side;
    REQUIRE(copy.bytes);
    memcpy(copy.bytes, spill.bytes, spill.size);
    damage(&copy, (struct keel_reader){.bytes = bytes, .size = size});
    forged = size % 2;
    if (forged)
        forge_checksums(&copy);
    memcpy(arena.base, arena_after_run, arena.tables_offset + RANKS * arena.tables_bytes);
    start_side(&side, &arena, 0, &copy);
    uint64_t round = 1;
    while (round <= ROUNDS && side.engine.journal.replaying && play_round(&side, NULL, round))
        round++;
    keel_engine_fini(&side.engine);
    free(copy.bytes);
    return round > ROUNDS;
}

/* These change nothing, and show the fuzzer where the labels and the records are. */
void fuzz_make_seeds(void)
{
    if (!arena.base)
        run_once();
    for (uint16_t words = WORD; (size_t)(words + 32) * WORD < spill.size; words += 520) {
        struct keel_buffer seed = {0};
        fuzz_put_part(&seed, &words, sizeof words, spill.bytes + words * WORD, 32 * WORD);
        fuzz_seed(&seed);
    }
}
