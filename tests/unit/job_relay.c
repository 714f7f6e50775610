/* A relay and the coordinator, joined by a wire that can make them seem to be on unlike hosts. */
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "job/environment.h"
#include "job/local_socket.h"
#include "job/store/files.h"
#include "job/undo/apply.h"
#include "job/undo/message.h"
#include "job/undo/relay.h"
#include "job/undo/undo.h"
#include "rank/files/ledger.h"
#include "unit.h"

enum { RANKS = 2, HOST = 3, MOST_IN_FLIGHT = 16 };

static struct {
    char root[PATH_MAX / 2];
    struct ev_loop *loop;
    struct keel_undo_config config;
    struct keel_undo *undo;
    struct keel_relay *relay;
    struct keel_error why, warning;

    bool other_kernel; /* with other numbers for its inodes */
    bool other_disk;   /* so the coordinator finds no probe */
    bool networked;
    int probes;
    struct parcel {
        bool upward;
        struct keel_undo_message message;
    } wire[MOST_IN_FLIGHT];
    size_t sent, delivered;
} rig;

static void post(bool upward, const void *bytes, size_t size)
{
    assert_true(rig.sent - rig.delivered < MOST_IN_FLIGHT);
    struct parcel *parcel = &rig.wire[rig.sent++ % MOST_IN_FLIGHT];
    parcel->upward = upward;
    assert_true(keel_undo_message_unpack(&parcel->message, bytes, size, RANKS));
}

static void send_up(void *context, const void *bytes, size_t size)
{
    (void)context;
    post(true, bytes, size);
}

static void send_down(void *context, int host, const void *bytes, size_t size)
{
    (void)context;
    assert_int_equal(host, HOST);
    post(false, bytes, size);
}

static void estrange(struct keel_undo_message *message)
{
    rig.probes += message->probed;
    message->sight.own_disk = !rig.networked;
    message->kernel += rig.other_kernel;
    if (message->question.inode)
        message->question.inode += rig.other_kernel;
    for (int depth = 0; depth < KEEL_SIGHT_DEPTH; depth++)
        message->sight.keys[depth] += rig.other_kernel || rig.other_disk;
    if (rig.other_disk && message->probed)
        *strrchr(message->text, '-') = '+';
}

static void settle(void)
{
    ev_run(rig.loop, EVRUN_NOWAIT);
    while (rig.delivered < rig.sent) {
        struct parcel parcel = rig.wire[rig.delivered++ % MOST_IN_FLIGHT];
        if (parcel.message.kind == KEEL_UNDO_QUESTION)
            estrange(&parcel.message);
        const size_t size = keel_undo_message_pack(&parcel.message);
        if (parcel.upward)
            keel_undo_from_host(rig.undo, HOST, &parcel.message, size);
        else
            assert_int_equal(keel_relay_take(rig.relay, &parcel.message, size, &rig.why), KEEL_OK);
    }
}

static void keep_warning(void *context, const char *text)
{
    (void)context;
    keel_fail(&rig.warning, KEEL_ERR_BUSY, "%s", text);
}

static void write_file(const char *name, const char *text)
{
    FILE *file = fopen(name, "w");
    assert_true(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

static bool holds(const char *name, const char *text)
{
    char found[16] = "";
    const int fd = open(name, O_RDONLY);
    const bool same = read(fd, found, sizeof found - 1) >= 0 && strcmp(found, text) == 0;
    keel_close_quietly(fd);
    return same;
}

static int set_up(void **state)
{
    (void)state;
    memset(&rig, 0, sizeof rig);
    char pattern[] = "/tmp/keel-relay-XXXXXX";
    assert_true(mkdtemp(pattern) && chdir(pattern) == 0 && mkdir("undo", 0700) == 0);
    assert_non_null(getcwd(rig.root, sizeof rig.root));
    write_file("f", "old");
    rig.loop = ev_loop_new(0);
    rig.config = (struct keel_undo_config){.folder = open("undo", O_RDONLY),
                                           .ranks = RANKS,
                                           .limit_bytes = KEEL_MIB,
                                           .replay = true,
                                           .warn = keep_warning,
                                           .to_host = send_down};
    const struct keel_relay_config far = {
        .loop = rig.loop, .ranks = RANKS, .scratch = keel_temporary_folder(), .send = send_up};
    assert_int_equal(keel_undo_open(&rig.config, &rig.undo, &rig.why), KEEL_OK);
    assert_int_equal(keel_relay_open(&far, &rig.relay, &rig.why), KEEL_OK);
    keel_undo_add_host(rig.undo, HOST, "yonder");
    assert_true(keel_undo_exposed(rig.undo, &rig.why));
    keel_undo_committed(rig.undo, 1);
    assert_false(keel_undo_exposed(rig.undo, &rig.why));
    settle();
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    glob_t probes;
    const int found = glob(".keel-probe*", 0, NULL, &probes);
    globfree(&probes);
    keel_relay_close(rig.relay);
    keel_undo_close(rig.undo);
    ev_loop_destroy(rig.loop);
    close(rig.config.folder);
    keel_remove_tree(AT_FDCWD, rig.root);
    return found == GLOB_NOMATCH ? 0 : -1;
}

/* Asks the relay, and returns the line. */
static int pose(int rank, enum keel_file_deed deed, const char *name)
{
    struct keel_file_question question = {.deed = deed, .rank = rank, .end = KEEL_FILE_END};
    struct statx status;
    question.inode = keel_inspect(AT_FDCWD, name, &status) ? keel_inode_key(&status) : 0;
    snprintf(question.paths, PATH_MAX, "%s/%s", rig.root, name);
    const int line = keel_local_connect(SOCK_SEQPACKET, keel_relay_address(rig.relay));
    assert_int_equal(send(line, &question, sizeof question, 0), sizeof question);
    settle();
    return line;
}

enum outcome { WAITING, GRANTED, AGAIN };

static enum outcome outcome_of(int line)
{
    struct keel_file_answer answer;
    if (recv(line, &answer, sizeof answer, MSG_DONTWAIT) != sizeof answer)
        return WAITING;
    close(line);
    return answer.again ? AGAIN : GRANTED;
}

static void change_files(int rank)
{
    assert_int_equal(outcome_of(pose(rank, KEEL_FILE_WRITE, "f")), GRANTED);
    write_file("f", "changed");
    assert_int_equal(outcome_of(pose(rank, KEEL_FILE_CREATE, "g")), GRANTED);
    write_file("g", "new");
}

static bool may_replay(int rank)
{
    keel_relay_rank_died(rig.relay, rank);
    settle();
    return keel_undo_may_replay(rig.undo, rank, &rig.why);
}

static void assert_replay_and_rollback_undo(void)
{
    for (int rollback = 0; rollback < 2; rollback++) {
        change_files(1);
        assert_true(may_replay(1));
        assert_int_equal(rollback ? keel_undo_all(rig.undo, &rig.why) : keel_undo_rank(rig.undo, 1, &rig.why),
                         KEEL_OK);
        settle();
        assert_true(holds("f", "old") && access("g", F_OK) < 0);
    }
}

static void commit(uint64_t checkpoint)
{
    assert_int_equal(keel_relay_flush(rig.relay, &rig.why), KEEL_OK);
    settle();
    keel_undo_committed(rig.undo, checkpoint);
    settle();
}

static void shared_files_go_back_with_one_kernel(void **state)
{
    (void)state;
    assert_replay_and_rollback_undo();
    assert_true(rig.probes == 0 && !rig.warning.status);
}

static void shared_files_go_back_whatever_their_numbers(void **state)
{
    (void)state;
    rig.other_kernel = rig.networked = true;
    assert_replay_and_rollback_undo();
    assert_true(rig.probes == 1 && !rig.warning.status);
}

static void a_far_reader_bars_the_writers_replay_or_waits_for_it(void **state)
{
    (void)state;
    rig.other_kernel = rig.networked = true;
    change_files(1);
    assert_true(may_replay(1));
    const int reader = pose(0, KEEL_FILE_LOOK, "f");
    assert_int_equal(outcome_of(reader), WAITING);
    keel_undo_caught_up(rig.undo, 1);
    settle();
    assert_int_equal(outcome_of(reader), AGAIN);
    assert_false(may_replay(1));
}

static void a_hosts_own_files_are_its_relays_to_undo(void **state)
{
    (void)state;
    rig.other_disk = true;
    for (int kernels = 0; kernels < 2; kernels++) {
        rig.other_kernel = kernels;
        assert_replay_and_rollback_undo();
    }
    assert_non_null(strstr(rig.warning.text, "/f, which only yonder has"));

    /* The coordinator's files of the same names are not touched for a host that is gone. */
    change_files(1);
    keel_undo_drop_host(rig.undo, HOST);
    assert_int_equal(keel_undo_all(rig.undo, &rig.why), KEEL_OK);
    settle();
    assert_true(holds("f", "changed") && holds("g", "new"));
}

static void ranks_stay_with_the_files_that_their_checkpoint_needs(void **state)
{
    (void)state;
    rig.other_disk = true;
    change_files(0);
    commit(2);
    commit(3);
    assert_false(keel_undo_may_leave_host(rig.undo, HOST, &rig.why));
    assert_true(unlink("f") == 0 && unlink("g") == 0);
    commit(4);
    assert_true(keel_undo_may_leave_host(rig.undo, HOST, &rig.why));

    write_file("f", "old");
    change_files(0);
    commit(5);
    keel_undo_drop_host(rig.undo, HOST);
    assert_int_not_equal(keel_undo_all(rig.undo, &rig.why), KEEL_OK);
    assert_non_null(strstr(rig.why.text, rig.root));
}

static void a_resume_is_refused_if_a_relay_held_records(void **state)
{
    (void)state;
    rig.other_disk = true;
    change_files(0);
    keel_undo_close(rig.undo);
    rig.config.checkpoint = 1;
    assert_int_equal(keel_undo_open(&rig.config, &rig.undo, &rig.why), KEEL_ERR_UNSUPPORTED);
    rig.config.checkpoint = 2;
    assert_int_equal(keel_undo_open(&rig.config, &rig.undo, &rig.why), KEEL_OK);
}

static void nobody_undoes_what_other_hosts_alone_may_share(void **state)
{
    (void)state;
    rig.other_kernel = rig.other_disk = rig.networked = true;
    assert_int_equal(outcome_of(pose(0, KEEL_FILE_LOOK, "f")), GRANTED);
    change_files(1);
    assert_non_null(strstr(rig.warning.text, "/f cannot be undone"));
    assert_false(may_replay(0) || may_replay(1));
    assert_int_not_equal(keel_undo_all(rig.undo, &rig.why), KEEL_OK);
    assert_true(holds("f", "changed"));
}

static void a_message_cut_short_is_refused(void **state)
{
    (void)state;
    struct keel_undo_message message = {.question.paths = "/a\0/b", .text = "text"}, copy;
    const size_t size = keel_undo_message_pack(&message);
    for (size_t cut = 0; cut < size; cut++)
        assert_false(keel_undo_message_unpack(&copy, &message, cut, RANKS));
    assert_true(keel_undo_message_unpack(&copy, &message, size, RANKS));
    assert_string_equal(copy.text, "text");
    message.rank = RANKS;
    assert_false(keel_undo_message_unpack(&copy, &message, size, RANKS));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(shared_files_go_back_with_one_kernel),
        TEST(shared_files_go_back_whatever_their_numbers),
        TEST(a_far_reader_bars_the_writers_replay_or_waits_for_it),
        TEST(a_hosts_own_files_are_its_relays_to_undo),
        TEST(ranks_stay_with_the_files_that_their_checkpoint_needs),
        TEST(a_resume_is_refused_if_a_relay_held_records),
        TEST(nobody_undoes_what_other_hosts_alone_may_share),
        cmocka_unit_test(a_message_cut_short_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
