/* A log through checkpoints, deaths at any instruction, and a lack of memory. Rank 0 writes numbered
 * records, and rank 1 reads them. */
#include "unit.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "log/journal.h"
#include "log/keeper.h"

enum { RANKS = 2, CHANNEL = 1, JOURNAL = RANKS + KEEL_JOURNAL_INPUTS };
enum { KIND = 1, BODY_BYTES = 1900 }; /* two records fill a small segment */

static struct keel_arena arena;
static struct keel_keeper keeper;
static struct keel_log writer;
static struct keel_cursor reader;
static bool memory_is_out;
static size_t backed_table_bytes;

static struct file {
    alignas(struct keel_spilt) char bytes[4 * KEEL_MIB];
    size_t size;
} saved, spill;

static bool back(void *context, char *start, size_t bytes)
{
    (void)context;
    backed_table_bytes += start < arena.base + arena.segments_offset ? bytes : 0;
    return !memory_is_out;
}

static void ignore_alarm(void *context)
{
    (void)context;
}

static enum keel_status write_file(void *context, uint64_t offset, const void *bytes, size_t size,
                                   struct keel_error *why)
{
    struct file *file = context;
    if (!file)
        return keel_fail(why, KEEL_ERR_NO_SPACE, "the disk is full");
    assert_true(offset + size <= sizeof file->bytes);
    memcpy(file->bytes + offset, bytes, size);
    file->size = keel_max(file->size, offset + size);
    return KEEL_OK;
}

static void renew_arena(void)
{
    static const struct keel_arena_ops ops = {.back = back};
    if (arena.base)
        munmap(arena.base, arena.bytes);
    arena.ops = &ops;
    keel_arena_measure(&arena, (struct keel_shape){.ranks = RANKS, .log_limit_bytes = KEEL_LOG_LEAST_BYTES});
    arena.base = mmap(NULL, arena.bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_true(arena.base != MAP_FAILED);
    spill.size = 0;
    keel_keeper_init(&keeper, &arena, (struct keel_sink){write_file, &spill}, sizeof spill.bytes / 2);
    keel_keeper_set_logging(&keeper, true);
}

/* Takes records until there are none or `end` is reached, and returns the next number. */
static uint32_t take(struct keel_cursor *cursor, uint32_t next, uint32_t end)
{
    struct keel_shelf shelf = {.arena = &arena, .spill = spill.bytes, .spill_bytes = spill.size};
    for (const struct keel_record *record; next < end && (record = keel_cursor_peek(cursor, &shelf));
         next++) {
        assert_int_equal(record->stamp, next);
        assert_int_equal(record->size, BODY_BYTES);
        assert_int_equal(record->body[BODY_BYTES - 1], (char)next);
        keel_cursor_skip(cursor, keel_arena_unit(&arena, cursor->stream));
    }
    assert_false(shelf.missing);
    return next;
}

/* Appends records until there is no room or `end` is reached, and returns the next number. */
static uint32_t append(int stream, uint32_t next, uint32_t end)
{
    const size_t unit = keel_arena_unit(&arena, stream);
    for (struct keel_record *record;
         next < end && (record = keel_log_reserve(&writer, stream, BODY_BYTES, unit)); next++) {
        record->body[BODY_BYTES - 1] = (char)next;
        keel_log_commit(&writer, stream, BODY_BYTES, unit, KIND, next);
    }
    return next;
}

static void go_live(void)
{
    struct keel_journal journal;
    keel_journal_init(&journal, &writer);
    assert_int_equal(keel_journal_go_live(&journal, NULL), KEEL_OK);
}

static void start_writer(void)
{
    keel_log_fini(&writer);
    assert_int_equal(keel_log_init(&writer, &arena, 0, ignore_alarm, NULL, NULL), KEEL_OK);
}

static int set_up(void **state)
{
    (void)state;
    memory_is_out = false;
    renew_arena();
    start_writer();
    go_live();
    keel_cursor_init(&reader, 0, CHANNEL, true);
    return 0;
}

static void take_checkpoint(void)
{
    keel_log_pause(&writer);
    keel_arena_head(&arena, 0, CHANNEL)->read_offset = (uint32_t)keel_cursor_offset(&reader);
    saved.size = 0;
    assert_int_equal(keel_keeper_save(&keeper, 0, (struct keel_sink){write_file, &saved}, NULL), KEEL_OK);
    keel_keeper_trim(&keeper);
}

static enum keel_status load(size_t size)
{
    renew_arena();
    return keel_keeper_load(&keeper, 0, saved.bytes, size, NULL);
}

/* The writer and the reader stand for their images. */
static void roll_back(void)
{
    assert_int_equal(load(saved.size), KEEL_OK);
    keel_log_rewind(&writer);
    go_live();
    keel_cursor_unpin(&reader);
}

static void frames_in_flight_survive_rollbacks(void **state)
{
    (void)state;
    uint64_t seed = 1;
    uint32_t written = 0, taken = 0, journalled = 0;
    for (int round = 0; round < 300; round++) {
        written = append(CHANNEL, written, written + (uint32_t)draw(&seed, round < 20 ? 3 : 100));
        journalled = append(JOURNAL, journalled, journalled + (uint32_t)draw(&seed, 5));
        taken = take(&reader, taken, taken + (uint32_t)draw(&seed, round < 20 ? 3 : 120));
        take_checkpoint();
        /* Only what is unread is saved, with a few headers. */
        assert_in_range(saved.size, (written - taken) * BODY_BYTES,
                        (written - taken + 1) * (BODY_BYTES + 100));
        if (draw(&seed, 2))
            roll_back();
    }
    assert_int_equal(take(&reader, taken, UINT32_MAX), written);
    assert_true((uint64_t)written * BODY_BYTES > 10 * KEEL_LOG_LEAST_BYTES);
}

static void a_trim_frees_what_was_read_and_empties_the_spill(void **state)
{
    (void)state;
    const bool replaying[RANKS] = {0};
    uint32_t written = 0;
    uint64_t moved_bytes;
    while (!keel_keeper_usage(&keeper, 0).starved)
        written = take(&reader, written, append(CHANNEL, written, written + 1) + 1);
    assert_int_equal(keel_keeper_spill(&keeper, 0, replaying, 256 * KEEL_KIB, &moved_bytes, NULL), KEEL_OK);
    assert_true(keel_keeper_usage(&keeper, 0).spilt_bytes > 0);
    written = take(&reader, written, append(CHANNEL, written, written + 100));
    keel_cursor_init(&reader, 0, CHANNEL, true);
    assert_int_equal(take(&reader, 0, UINT32_MAX), written);

    take_checkpoint();
    const struct keel_log_usage usage = keel_keeper_usage(&keeper, 0);
    assert_true(!usage.spilt_bytes && !usage.starved && usage.held_bytes <= keel_slot_bytes(KEEL_SLOT_LARGE));
    struct keel_shelf shelf = {.arena = &arena, .spill = spill.bytes, .spill_bytes = spill.size};
    keel_cursor_init(&reader, 0, CHANNEL, true);
    assert_true(!keel_cursor_peek(&reader, &shelf) && shelf.missing);
}

static void damaged_frames_are_refused(void **state)
{
    (void)state;
    take(&reader, 0, append(CHANNEL, 0, 3) - 2);
    take_checkpoint();
    for (size_t size = 1; size < saved.size; size += size < 64 ? 1 : 13)
        assert_int_equal(load(size), KEEL_ERR_CORRUPT);
    /* The stream's number and counts; then the first segment's size, start and end. */
    for (size_t word = 0; word < 9; word++) {
        saved.bytes[4 * word + 3] ^= 0x40;
        assert_int_equal(load(saved.size), KEEL_ERR_CORRUPT);
        saved.bytes[4 * word + 3] ^= 0x40;
    }
    roll_back();
    assert_int_equal(take(&reader, 1, UINT32_MAX), 3);
}

static void a_failed_save_is_reported(void **state)
{
    (void)state;
    append(CHANNEL, 0, 3);
    assert_int_equal(keel_keeper_save(&keeper, 0, (struct keel_sink){write_file, NULL}, NULL),
                     KEEL_ERR_NO_SPACE);
    assert_int_equal(take(&reader, 0, UINT32_MAX), 3);
}

static void no_memory_is_an_error_and_not_a_fault(void **state)
{
    (void)state;
    backed_table_bytes = 0;
    append(CHANNEL, 0, 3);
    assert_int_equal(backed_table_bytes, writer.ledger->backed[KEEL_SLOT_SMALL] * sizeof(struct keel_slot));
    take_checkpoint();
    memory_is_out = true;
    assert_int_equal(load(saved.size), KEEL_ERR_NO_MEMORY);

    start_writer();
    go_live();
    assert_int_equal(append(CHANNEL, 0, 1), 0);
    assert_true(writer.out_of_memory);
    assert_int_equal(keel_keeper_usage(&keeper, 0).peak_bytes, 0);
}

/* The states that a death can leave are found by stepping through the writer, one instruction at a time. */
enum { TRAP_FLAG = 0x100, MOST_STATES = 64, PART_BYTES = 32 * 1024 };

static struct state {
    char tables[PART_BYTES], segments[PART_BYTES];
} states[MOST_STATES];
static volatile sig_atomic_t stepping, state_count;

static char *small_segments(void)
{
    return keel_arena_segment(&arena, 0, keel_arena_first_slot(&arena, KEEL_SLOT_SMALL));
}

static void on_step(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info;
    greg_t *flags = &((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL];
    *flags = stepping ? *flags | TRAP_FLAG : *flags & ~TRAP_FLAG;
    if (state_count == MOST_STATES ||
        (state_count && !memcmp(states[state_count - 1].tables, arena.base, PART_BYTES) &&
         !memcmp(states[state_count - 1].segments, small_segments(), PART_BYTES)))
        return;
    memcpy(states[state_count].tables, arena.base, PART_BYTES);
    memcpy(states[state_count].segments, small_segments(), PART_BYTES);
    state_count++;
}

static void die_at_every_store(int stream)
{
    enum { BEFORE = 3, AFTER = 10 }; /* records: the third opens the second segment */
    assert_true(arena.tables_offset + RANKS * arena.tables_bytes <= PART_BYTES);
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_step, .sa_flags = SA_SIGINFO}, NULL);
    state_count = 0;
    stepping = true;
    raise(SIGTRAP);
    append(stream, 0, BEFORE);
    stepping = false;
    assert_in_range(state_count, 20, MOST_STATES - 1);

    for (int i = 0; i < state_count; i++) {
        renew_arena();
        memcpy(arena.base, states[i].tables, PART_BYTES);
        memcpy(small_segments(), states[i].segments, PART_BYTES);
        keel_cursor_init(&reader, 0, stream, stream == CHANNEL);
        const uint32_t taken = take(&reader, 0, UINT32_MAX);

        start_writer();
        assert_int_equal(take(&writer.streams[stream].repeat, 0, UINT32_MAX), taken);
        go_live();
        for (uint32_t next = taken; next < AFTER; next++) {
            assert_int_equal(append(stream, next, next + 1), next + 1);
            assert_int_equal(take(&reader, next, UINT32_MAX), next + 1);
        }
        assert_int_equal(*keel_arena_callers(&arena, CHANNEL), stream == CHANNEL);
        assert_int_equal(keel_arena_head(&arena, 0, stream)->read, writer.streams[stream].opened - 1);
        assert_int_equal(keel_keeper_usage(&keeper, 0).held_bytes, writer.held_bytes);
    }
}

static void a_channel_survives_a_death_at_every_store(void **state)
{
    (void)state;
    die_at_every_store(CHANNEL);
}

static void a_journal_survives_a_death_at_every_store(void **state)
{
    (void)state;
    die_at_every_store(JOURNAL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(frames_in_flight_survive_rollbacks, set_up),
        cmocka_unit_test_setup(a_trim_frees_what_was_read_and_empties_the_spill, set_up),
        cmocka_unit_test_setup(damaged_frames_are_refused, set_up),
        cmocka_unit_test_setup(a_failed_save_is_reported, set_up),
        cmocka_unit_test_setup(no_memory_is_an_error_and_not_a_fault, set_up),
        cmocka_unit_test_setup(a_channel_survives_a_death_at_every_store, set_up),
        cmocka_unit_test_setup(a_journal_survives_a_death_at_every_store, set_up),
    };
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    keel_log_fini(&writer);
    return failures;
}
