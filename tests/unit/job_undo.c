/* The coordinator's side of files, driven through its socket as a rank would. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "job/store/files.h"
#include "job/undo/apply.h"
#include "job/undo/undo.h"
#include "rank/files/ledger.h"
#include "rank/files/protocol.h"
#include "unit.h"

static struct {
    char root[PATH_MAX / 2];
    struct keel_undo_config config;
    struct keel_undo *undo;
    struct keel_error why;
    int warnings, checkpoints_wanted;
} rig;

static void warn(void *context, const char *text)
{
    (void)context;
    (void)text;
    rig.warnings++;
}

static void want_checkpoint(void *context)
{
    (void)context;
    rig.checkpoints_wanted++;
}

/* As keel resume does after the coordinator has died. */
static enum keel_status reopen(uint64_t checkpoint)
{
    keel_undo_close(rig.undo);
    rig.config.checkpoint = checkpoint;
    return keel_undo_open(&rig.config, &rig.undo, &rig.why);
}

static int set_up(void **state)
{
    (void)state;
    memset(&rig, 0, sizeof rig);
    char pattern[] = "/tmp/keel-undo-XXXXXX";
    assert_true(mkdtemp(pattern) && chdir(pattern) == 0 && getcwd(rig.root, sizeof rig.root));
    assert_int_equal(mkdir("undo", 0700), 0);
    rig.config = (struct keel_undo_config){.folder = open("undo", O_RDONLY),
                                           .ranks = 3,
                                           .limit_bytes = KEEL_MIB,
                                           .replay = true,
                                           .warn = warn,
                                           .want_checkpoint = want_checkpoint};
    assert_int_equal(reopen(0), KEEL_OK);
    keel_undo_committed(rig.undo, 1);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    keel_undo_close(rig.undo);
    close(rig.config.folder);
    keel_remove_tree(AT_FDCWD, rig.root);
    return 0;
}

static void put(const char *name, uint64_t offset, const char *text)
{
    const int fd = open(name, O_WRONLY | O_CREAT, 0644);
    assert_true(keel_write_at(fd, text, strlen(text), offset));
    close(fd);
}

static void assert_holds(const char *name, const char *text, size_t bytes)
{
    char found[64];
    const int fd = open(name, O_RDONLY);
    assert_int_equal(read(fd, found, sizeof found), bytes);
    assert_memory_equal(found, text, bytes);
    close(fd);
}

static int send_bytes(const void *message, size_t bytes)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    const char *end = stpcpy(address.sun_path + 1, keel_undo_address(rig.undo));
    const int line = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0);
    assert_int_equal(connect(line, (struct sockaddr *)&address, (socklen_t)(end - (char *)&address)), 0);
    assert_int_equal(send(line, message, bytes, 0), bytes);
    keel_undo_serve(rig.undo);
    return line;
}

static int pose(struct keel_file_question question, const char *name, const char *other)
{
    struct statx status;
    if (keel_inspect(AT_FDCWD, name, &status))
        question.inode = keel_inode_key(&status);
    const int length = snprintf(question.paths, PATH_MAX, "%s/%s", rig.root, name);
    if (other)
        snprintf(question.paths + length + 1, PATH_MAX, "%s/%s", rig.root, other);
    return send_bytes(&question, sizeof question);
}

static bool answered(int line)
{
    struct keel_file_answer answer;
    return recv(line, &answer, sizeof answer, 0) == sizeof answer && close(line) == 0;
}

static void ask(int rank, enum keel_file_deed deed, const char *name, const char *other)
{
    assert_true(answered(
        pose((struct keel_file_question){.deed = deed, .rank = rank, .end = KEEL_FILE_END}, name, other)));
}

static struct keel_file_question range(int rank, enum keel_file_deed deed, uint64_t start, uint64_t end)
{
    return (struct keel_file_question){.deed = deed, .rank = rank, .start = start, .end = end, .exact = true};
}

static void write_range(int rank, uint64_t offset, const char *text)
{
    assert_true(answered(pose(range(rank, KEEL_FILE_WRITE, offset, offset + strlen(text)), "f", NULL)));
    put("f", offset, text);
}

static uint64_t size_of(const char *name)
{
    struct statx status = {0};
    assert_true(keel_inspect(AT_FDCWD, name, &status));
    return status.stx_size;
}

/* Undoing these twice over, with no note of what has been undone, would spoil "b". */
static void make_changes(void)
{
    put("a", 0, "old a");
    put("b", 0, "old b");
    ask(0, KEEL_FILE_RENAME, "a", "b");
    assert_int_equal(rename("a", "b"), 0);
    ask(1, KEEL_FILE_WRITE, "b", NULL);
    put("b", 2, "changed");
    ask(0, KEEL_FILE_CREATE, "a", NULL);
    put("a", 0, "new");
}

static void a_resume_undoes_once_however_often_it_is_tried(void **state)
{
    (void)state;
    rig.config.durable = true;
    make_changes();
    for (int i = 0; i < 2; i++) {
        assert_int_equal(reopen(1), KEEL_OK);
        assert_int_equal(keel_undo_all(rig.undo, &rig.why), KEEL_OK);
        assert_holds("a", "old a", 5);
        assert_holds("b", "old b", 5);
    }
}

static void an_undo_that_fails_goes_on_where_it_left_off(void **state)
{
    (void)state;
    put("c", 0, "old c");
    ask(0, KEEL_FILE_WRITE, "c", NULL);
    put("c", 0, "new");
    make_changes();
    assert_int_equal(rename("c", "hidden"), 0);
    assert_int_equal(keel_undo_all(rig.undo, &rig.why), KEEL_ERR_SYSTEM);
    assert_non_null(strstr(rig.why.text, "/c back"));
    assert_int_equal(rename("hidden", "c"), 0);
    assert_int_equal(reopen(1), KEEL_OK);
    assert_int_equal(keel_undo_all(rig.undo, &rig.why), KEEL_OK);
    assert_holds("a", "old a", 5);
    assert_holds("b", "old b", 5);
    assert_holds("c", "old c", 5);
}

static void records_of_changes_never_made_do_no_harm(void **state)
{
    (void)state;
    put("a", 0, "old a");
    put("b", 0, "old b");
    ask(0, KEEL_FILE_RENAME, "a", "b");
    ask(1, KEEL_FILE_REMOVE, "a", NULL);
    ask(2, KEEL_FILE_CREATE, "c", NULL);
    assert_int_equal(keel_undo_all(rig.undo, &rig.why), KEEL_OK);
    assert_holds("a", "old a", 5);
    assert_holds("b", "old b", 5);
}

static void a_commit_voids_the_records_though_the_coordinator_dies_in_it(void **state)
{
    (void)state;
    make_changes();
    assert_int_equal(reopen(0), KEEL_ERR_CORRUPT);
    assert_int_equal(reopen(2), KEEL_OK);
    assert_int_equal(keel_undo_all(rig.undo, &rig.why), KEEL_OK);
    assert_holds("a", "new", 3);
    assert_holds("b", "olchanged", 9);
}

static void damage_is_refused(void **state)
{
    (void)state;
    make_changes();
    const struct {
        const char *name;
        uint64_t offset;
    } places[] = {{"undo/state", 0},   {"undo/state", 8},    {"undo/state", 40},
                  {"undo/records", 0}, {"undo/records", 90}, {"undo/records", size_of("undo/records") - 3},
                  {"undo/copies", 1}};
    for (size_t i = 0; i < KEEL_COUNT_OF(places); i++) {
        const int fd = open(places[i].name, O_RDWR);
        char byte;
        assert_true(keel_read_at(fd, &byte, 1, places[i].offset));
        assert_true(keel_write_at(fd, &(char){(char)(byte ^ 2)}, 1, places[i].offset));
        assert_int_not_equal(reopen(1), KEEL_OK);
        assert_true(keel_write_at(fd, &byte, 1, places[i].offset));
        close(fd);
    }
    put("undo/records", size_of("undo/records"), "the start of a record that was being written");
    assert_int_equal(reopen(1), KEEL_OK);
    assert_int_equal(truncate("undo/records", 100), 0);
    assert_int_equal(reopen(1), KEEL_ERR_CORRUPT);
    assert_holds("a", "new", 3);
}

static void appends_and_holes_are_not_copied(void **state)
{
    (void)state;
    put("f", 64 * KEEL_MIB, "end");
    const struct keel_file_question append = {
        .deed = KEEL_FILE_WRITE, .start = size_of("f"), .end = size_of("f") + 4};
    assert_true(answered(pose(append, "f", NULL)));
    assert_int_equal(size_of("undo/copies"), 0);
    ask(0, KEEL_FILE_WRITE, "f", NULL);
    put("f", 0, "filled");
    assert_int_equal(keel_undo_all(rig.undo, &rig.why), KEEL_OK);
    assert_int_equal(size_of("f"), 64 * KEEL_MIB + 3);
    assert_int_equal(truncate("f", 3), 0);
    assert_holds("f", "\0\0\0", 3);
}

static void past_the_limit_there_is_no_going_back_until_a_checkpoint(void **state)
{
    (void)state;
    rig.config.limit_bytes = 4;
    assert_int_equal(reopen(0), KEEL_OK);
    keel_undo_committed(rig.undo, 1);
    put("f", 0, "too long");
    ask(1, KEEL_FILE_WRITE, "f", NULL);
    assert_true(rig.warnings == 1 && rig.checkpoints_wanted == 1);
    assert_true(keel_undo_may_replay(rig.undo, 0, &rig.why));
    assert_false(keel_undo_may_replay(rig.undo, 1, &rig.why));
    assert_int_equal(reopen(1), KEEL_OK);
    assert_int_equal(keel_undo_all(rig.undo, &rig.why), KEEL_ERR_NO_SPACE);
    assert_non_null(strstr(rig.why.text, "--undo-limit"));
    keel_undo_committed(rig.undo, 2);
    assert_int_equal(keel_undo_all(rig.undo, &rig.why), KEEL_OK);
}

/* Returns how often it had to ask. No question may have cost more than a slice. */
static int ask_to_the_end(enum keel_file_deed deed, const char *name)
{
    struct keel_file_answer answer = {.unfinished = true};
    int questions = 0;
    for (; answer.unfinished; questions++) {
        struct stat before, after;
        assert_int_equal(fstatat(rig.config.folder, "copies", &before, 0), 0);
        const int line = pose((struct keel_file_question){.deed = deed, .end = KEEL_FILE_END}, name, NULL);
        assert_int_equal(recv(line, &answer, sizeof answer, 0), sizeof answer);
        close(line);
        assert_int_equal(fstatat(rig.config.folder, "copies", &after, 0), 0);
        assert_true(after.st_size - before.st_size <= (off_t)(17 * KEEL_MIB));
    }
    return questions;
}

static void long_copies_are_made_in_slices(void **state)
{
    (void)state;
    enum { WORDS = 5 << 20 };
    uint64_t *words = malloc(WORDS * sizeof *words);
    for (size_t i = 0; i < WORDS; i++)
        words[i] = i;
    const int made = open("f", O_WRONLY | O_CREAT, 0644);
    assert_true(keel_write_at(made, words, WORDS * sizeof *words, 0));
    close(made);
    rig.config.limit_bytes = KEEL_GIB;
    assert_int_equal(reopen(1), KEEL_OK);
    for (int removal = 0; removal < 2; removal++) {
        /* With the name of the link taken, a removed file has to be copied. */
        if (removal)
            put("undo/kept-0", 0, "");
        assert_int_equal(ask_to_the_end(removal ? KEEL_FILE_REMOVE : KEEL_FILE_WRITE, "f"), 3);
        assert_int_equal(removal ? unlink("f") : truncate("f", 0), 0);
        assert_int_equal(keel_undo_all(rig.undo, &rig.why), KEEL_OK);
        const int fd = open("f", O_RDONLY);
        memset(words, 1, WORDS * sizeof *words);
        assert_true(keel_read_at(fd, words, WORDS * sizeof *words, 0));
        for (size_t i = 0; i < WORDS; i++)
            assert_true(words[i] == i);
        close(fd);
    }
    free(words);
}

static void a_folder_that_another_has_filled_stays(void **state)
{
    (void)state;
    ask(0, KEEL_FILE_CREATE, "d", NULL);
    assert_int_equal(mkdir("d", 0700), 0);
    put("d/theirs", 0, "mine");
    assert_int_equal(keel_undo_all(rig.undo, &rig.why), KEEL_OK);
    assert_holds("d/theirs", "mine", 4);
    assert_int_equal(rig.warnings, 1);
}

static void ranks_that_keep_to_their_bytes_go_back_alone(void **state)
{
    (void)state;
    put("f", 0, "abcd");
    write_range(0, 0, "0");
    write_range(0, 4, "0");
    write_range(1, 1, "1");
    write_range(1, 5, "1");
    write_range(0, 6, "0");
    assert_true(keel_undo_may_replay(rig.undo, 0, &rig.why));
    assert_int_equal(keel_undo_rank(rig.undo, 0, &rig.why), KEEL_OK);
    assert_holds("f", "a1cd\0001", 6);

    const int reader = pose(range(2, KEEL_FILE_READ, 0, 1), "f", NULL);
    assert_false(answered(reader));
    assert_true(answered(pose(range(2, KEEL_FILE_READ, 2, 4), "f", NULL)));
    write_range(0, 0, "0");
    keel_undo_caught_up(rig.undo, 0);
    assert_true(answered(reader));

    assert_true(keel_undo_may_replay(rig.undo, 1, &rig.why));
    assert_false(keel_undo_may_replay(rig.undo, 2, &rig.why));
    assert_int_equal(keel_undo_all(rig.undo, &rig.why), KEEL_OK);
    assert_holds("f", "abcd", 4);
}

static void replaying_ranks_do_not_wait_for_each_other_for_ever(void **state)
{
    (void)state;
    ask(0, KEEL_FILE_CREATE, "a", NULL);
    ask(1, KEEL_FILE_CREATE, "b", NULL);
    assert_true(keel_undo_may_replay(rig.undo, 0, &rig.why) && keel_undo_may_replay(rig.undo, 1, &rig.why));
    const int first = pose((struct keel_file_question){.deed = KEEL_FILE_LOOK, .rank = 0}, "b", NULL);
    assert_false(answered(first));
    ask(1, KEEL_FILE_LOOK, "a", NULL);
    assert_true(answered(first));
}

static void nonsense_gets_no_answer(void **state)
{
    (void)state;
    const int lines[] = {
        send_bytes("x", 1),
        send_bytes(&(struct keel_file_question){.deed = KEEL_FILE_CREATE, .paths = "relative"}, 100),
        pose((struct keel_file_question){.deed = KEEL_FILE_CREATE, .rank = 3}, "a", NULL),
        pose((struct keel_file_question){.deed = KEEL_FILE_RENAME}, "a", NULL)};
    for (size_t i = 0; i < KEEL_COUNT_OF(lines); i++) {
        assert_int_equal(recv(lines[i], &rig.why, 1, 0), 0);
        close(lines[i]);
    }
    ask(0, KEEL_FILE_CREATE, "a", NULL);
}

static void spans_agree_with_a_bitmap(void **state)
{
    (void)state;
    struct keel_spans set = {0};
    uint64_t seed = 1, model = 0;
    for (int step = 0; step < 20000; step++) {
        const uint64_t start = draw(&seed, 55), end = start + draw(&seed, 9);
        const struct keel_span span = {start, end};
        const uint64_t bits = (((uint64_t)1 << (end - start)) - 1) << start, missing = bits & ~model;
        assert_int_equal(keel_spans_touch(&set, span), (model & bits) != 0);
        const struct keel_span gap = keel_spans_gap(&set, span);
        const int first = missing ? __builtin_ctzll(missing) : 0;
        assert_int_equal(gap.start, first);
        assert_int_equal(gap.end - gap.start, __builtin_ctzll(~(missing >> first)));
        const bool add = draw(&seed, 2);
        (add ? keel_spans_add : keel_spans_remove)(&set, span);
        model = add ? model | bits : model & ~bits;
    }
    keel_spans_clear(&set);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_resume_undoes_once_however_often_it_is_tried),
        TEST(an_undo_that_fails_goes_on_where_it_left_off),
        TEST(records_of_changes_never_made_do_no_harm),
        TEST(a_commit_voids_the_records_though_the_coordinator_dies_in_it),
        TEST(damage_is_refused),
        TEST(appends_and_holes_are_not_copied),
        TEST(past_the_limit_there_is_no_going_back_until_a_checkpoint),
        TEST(long_copies_are_made_in_slices),
        TEST(a_folder_that_another_has_filled_stays),
        TEST(ranks_that_keep_to_their_bytes_go_back_alone),
        TEST(replaying_ranks_do_not_wait_for_each_other_for_ever),
        TEST(nonsense_gets_no_answer),
        cmocka_unit_test(spans_agree_with_a_bitmap),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
