/* The store by itself, with made-up images. tests/job/test_store.py has real ones. */
#include "unit.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "image/image.h"
#include "job/store/files.h"
#include "job/store/store.h"

enum { RANKS = 2, MOST_BYTES = 20000, HOUR = 3600, DAY = 24 * HOUR };
enum filling { IMAGE, FRAMES, STATE, COMMONS };

static const struct keel_store_job job = {
    .command = (char *[]){"./simulate", "caf\xc3\xa9 \xff\xfe", "100%41", "", "\"\\\n", NULL},
    .environment = (char *[]){"NAME=\x80", NULL},
    .settings = (char *[]){NULL},
    .folder = "/some/\xe9",
    .ranks = RANKS,
};

static char scratch[PATH_MAX];
static struct keel_error why;

#define MUST(call)                    \
    do {                              \
        if ((call) != KEEL_OK)        \
            fail_msg("%s", why.text); \
    } while (0)

/* In place of the image layer's, which would refuse the made-up images. */
enum keel_status keel_image_check(const char *path, const char *stand_ins, char *executable,
                                  size_t executable_bytes, struct keel_error *error)
{
    assert_string_equal(stand_ins, "keel/lib");
    snprintf(executable, executable_bytes, "simulate");
    return access(path, R_OK) == 0 ? KEEL_OK : keel_fail(error, KEEL_ERR_CORRUPT, "no image at %s", path);
}

static void put(const char *path, const char *text)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0755);
    assert_true(keel_write_at(fd, text, strlen(text), 0));
    close(fd);
}

static bool exists(const char *path)
{
    return access(path, F_OK) == 0;
}

/* Enters a new folder with a Keel installed in keel/, beside other software. */
static int set_up(void **state)
{
    (void)state;
    const char *parent = getenv("TMPDIR");
    snprintf(scratch, sizeof scratch, "%s/keel-unit-XXXXXX", parent && parent[0] == '/' ? parent : "/tmp");
    if (!mkdtemp(scratch) || chdir(scratch) != 0)
        return -1;
    const char *folders[] = {"keel", "keel/bin", "keel/lib", "keel/lib/keel", "tmp"};
    for (size_t i = 0; i < KEEL_COUNT_OF(folders); i++)
        mkdir(folders[i], 0755);
    put("keel/bin/keel", "the command");
    put("keel/lib/libkeel.so", "the library");
    put("keel/lib/libother.so", "not Keel's");
    setenv("TMPDIR", "tmp", 1);
    return symlink("../libkeel.so", "keel/lib/keel/alias.so");
}

static int tear_down(void **state)
{
    (void)state;
    keel_remove_tree(AT_FDCWD, scratch);
    *strrchr(scratch, '/') = 0;
    return setenv("TMPDIR", scratch, 1);
}

/* What a part of a checkpoint holds. Sizes go up and down, and some parts are empty. */
static size_t contents(uint64_t checkpoint, enum filling part, int rank, char bytes[MOST_BYTES])
{
    uint64_t seed = (checkpoint << 32) + ((uint64_t)part << 24) + ((uint64_t)rank << 20);
    size_t size = part != IMAGE && (checkpoint + part + rank) % 3 == 0 ? 0 : 1 + draw(&seed, MOST_BYTES);
    for (size_t i = 0; i < size; i++)
        bytes[i] = (char)draw(&seed, 256);
    return size;
}

static uint64_t commons_offset(uint64_t checkpoint)
{
    return checkpoint * KEEL_GIB;
}

static enum keel_status save_rank(struct keel_store *store, uint64_t checkpoint, int rank)
{
    char bytes[MOST_BYTES];
    int fd;
    enum keel_status status = keel_store_image_file(store, rank, &fd, &why);
    if (status != KEEL_OK)
        return status;
    size_t size = contents(checkpoint, IMAGE, rank, bytes);
    bool saved = keel_write_at(fd, bytes, size, 0) && ftruncate(fd, (off_t)size) == 0;
    close(fd);
    if (!saved)
        return KEEL_ERR_NO_SPACE;

    struct keel_sink sink = keel_store_frames_sink(store, rank);
    size = contents(checkpoint, FRAMES, rank, bytes);
    status = sink.write(sink.context, 0, bytes, size / 2, &why);
    return status != KEEL_OK ? status
                             : sink.write(sink.context, size / 2, bytes + size / 2, size - size / 2, &why);
}

static int make_commons(uint64_t checkpoint)
{
    char bytes[MOST_BYTES];
    size_t size = contents(checkpoint, COMMONS, 0, bytes);
    int fd = memfd_create("commons", 0);
    if (size) {
        assert_true(keel_write_at(fd, bytes, size, 0));
        assert_true(keel_write_at(fd, bytes, size, commons_offset(checkpoint)));
        assert_int_equal(ftruncate(fd, 2 * commons_offset(checkpoint)), 0);
    }
    return fd;
}

static enum keel_status take_with(struct keel_store *store, int commons)
{
    char bytes[MOST_BYTES];
    uint64_t checkpoint = keel_store_info(store)->checkpoint + 1;
    enum keel_status status = keel_store_begin(store, &why);
    for (int rank = 0; rank < RANKS && status == KEEL_OK; rank++)
        status = save_rank(store, checkpoint, rank);
    if (status == KEEL_OK)
        status = keel_store_save_commons(store, commons, &why);
    if (status == KEEL_OK)
        status = keel_store_save_state(store, bytes, contents(checkpoint, STATE, 0, bytes), &why);
    if (status == KEEL_OK)
        status = keel_store_commit(store, &why);
    if (status != KEEL_OK)
        keel_store_abandon(store);
    return status;
}

static enum keel_status take(struct keel_store *store)
{
    int commons = make_commons(keel_store_info(store)->checkpoint + 1);
    enum keel_status status = take_with(store, commons);
    close(commons);
    return status;
}

static void expect_bytes(uint64_t checkpoint, enum filling part, int rank, void *bytes, size_t size)
{
    char wanted[MOST_BYTES];
    assert_int_equal(size, contents(checkpoint, part, rank, wanted));
    assert_memory_equal(bytes, wanted, size);
    free(bytes);
}

static void expect_file(uint64_t checkpoint, enum filling part, int rank, int fd, uint64_t offset)
{
    char wanted[MOST_BYTES];
    char found[MOST_BYTES];
    size_t size = contents(checkpoint, part, rank, wanted);
    assert_true(keel_read_at(fd, found, size, offset));
    assert_memory_equal(found, wanted, size);
}

static void expect_commons(const struct keel_store *store, uint64_t checkpoint)
{
    int original = make_commons(checkpoint);
    int loaded = make_commons(checkpoint + 1);
    struct stat wanted;
    struct stat found;
    MUST(keel_store_load_commons(store, loaded, &why));
    assert_int_equal(fstat(original, &wanted) | fstat(loaded, &found), 0);
    assert_int_equal(found.st_size, wanted.st_size);
    assert_int_equal(found.st_blocks, wanted.st_blocks);
    expect_file(checkpoint, COMMONS, 0, loaded, 0);
    expect_file(checkpoint, COMMONS, 0, loaded, commons_offset(checkpoint));
    close(original);
    close(loaded);
}

static void expect_checkpoint(const struct keel_store *store, uint64_t checkpoint)
{
    void *bytes;
    size_t size;
    assert_int_equal(keel_store_info(store)->checkpoint, checkpoint);
    for (int rank = 0; rank < RANKS; rank++) {
        char path[PATH_MAX];
        keel_store_image_path(store, rank, path);
        int fd = open(path, O_RDONLY);
        expect_file(checkpoint, IMAGE, rank, fd, 0);
        close(fd);
        MUST(keel_store_load_frames(store, rank, &bytes, &size, &why));
        expect_bytes(checkpoint, FRAMES, rank, bytes, size);
    }
    MUST(keel_store_load_state(store, &bytes, &size, &why));
    expect_bytes(checkpoint, STATE, 0, bytes, size);
    expect_commons(store, checkpoint);
}

static struct keel_store *create(const char *path, int checkpoints)
{
    struct keel_store *store;
    MUST(keel_store_create(path, &job, "keel", &store, &why));
    for (int i = 0; i < checkpoints; i++)
        MUST(take(store));
    return store;
}

static struct keel_store *reopen(const char *path)
{
    struct keel_store *store;
    MUST(keel_store_open(path, "keel", &store, &why));
    return store;
}

static void keep(struct keel_store *store)
{
    keel_store_close(store, KEEL_STORE_KEPT, 0);
}

static void expect_list(char *const *found, char *const *wanted)
{
    for (; *wanted; wanted++, found++)
        assert_string_equal(*found, *wanted);
    assert_null(*found);
}

static void the_job_comes_back_byte_for_byte(void **state)
{
    (void)state;
    keep(create("new/parents/store", 0));
    struct keel_store *store = reopen("new/parents/store");
    const struct keel_store_info *info = keel_store_info(store);
    expect_list(info->job.command, job.command);
    expect_list(info->job.environment, job.environment);
    expect_list(info->job.settings, job.settings);
    assert_string_equal(info->job.folder, job.folder);
    assert_int_equal(info->job.ranks, RANKS);
    assert_true(info->named && !info->finished && info->checkpoint == 0);
    keep(store);
}

static void each_checkpoint_comes_back_although_files_are_reused(void **state)
{
    (void)state;
    struct keel_store *store = create("store", 0);
    for (uint64_t checkpoint = 1; checkpoint <= 16; checkpoint++) {
        MUST(take(store));
        expect_checkpoint(store, checkpoint);
        if (checkpoint % 7 == 0) {
            uint64_t bytes = keel_store_info(store)->bytes;
            keep(store);
            store = reopen("store");
            expect_checkpoint(store, checkpoint);
            assert_int_equal(keel_store_info(store)->bytes, bytes);
        }
    }
    keep(store);
}

/* Takes a third checkpoint in a child, which is killed before its `calls`-th system call of that. Says
 * whether it ended first. */
static bool take_until_killed(int calls)
{
    pid_t child = fork();
    if (child == 0) {
        struct keel_store *store = create("store", 2);
        if (ptrace(PTRACE_TRACEME, 0, 0, 0) != 0)
            _exit(2);
        raise(SIGSTOP);
        _exit(take(store));
    }
    int status;
    waitpid(child, &status, 0);
    if (WIFEXITED(status) && WEXITSTATUS(status) == 2)
        skip(); /* tracing is forbidden here */
    for (int stops = 0; stops < 2 * calls && WIFSTOPPED(status); stops++) {
        ptrace(PTRACE_SYSCALL, child, 0, 0);
        waitpid(child, &status, 0);
    }
    if (!WIFSTOPPED(status)) {
        assert_int_equal(status, 0);
        return true;
    }
    kill(child, SIGKILL);
    waitpid(child, &status, 0);
    return false;
}

static void a_death_at_any_system_call_leaves_the_old_checkpoint_or_the_new(void **state)
{
    (void)state;
    uint64_t reached = 2;
    int calls = 0;
    for (bool ended = false; !ended; calls++) {
        ended = take_until_killed(calls);
        struct keel_store *store = reopen("store");
        assert_in_range(keel_store_info(store)->checkpoint, reached, 3);
        reached = keel_store_info(store)->checkpoint;
        expect_checkpoint(store, reached);
        keep(store);
        keel_remove_tree(AT_FDCWD, "store");
    }
    assert_int_equal(reached, 3);
    assert_true(calls > 30);
}

static void a_full_disk_fails_that_checkpoint_alone(void **state)
{
    (void)state;
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, SIG_IGN);
    struct keel_store *store = create("store", 3);
    int commons = make_commons(4);
    int failures = 0;
    for (enum keel_status status = KEEL_ERR_NO_SPACE; status != KEEL_OK; failures++) {
        assert_int_equal(status, KEEL_ERR_NO_SPACE);
        expect_checkpoint(store, 3);
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){(rlim_t)failures * 3000, usual.rlim_max});
        status = take_with(store, commons);
        setrlimit(RLIMIT_FSIZE, &usual);
        assert_true(exists("store/b.image.0") == (status == KEEL_OK));
    }
    assert_true(failures > 2);
    expect_checkpoint(store, 4);
    close(commons);
    keep(store);
}

static void a_rank_that_writes_on_cannot_spoil_a_later_checkpoint(void **state)
{
    (void)state;
    struct keel_store *store = create("store", 2);
    int straggler;
    MUST(keel_store_begin(store, &why));
    MUST(keel_store_image_file(store, 0, &straggler, &why));
    keel_store_abandon(store);
    MUST(take(store));
    assert_true(keel_write_at(straggler, "late", 4, 0));
    close(straggler);
    expect_checkpoint(store, 3);
    keep(store);
}

static void a_change_to_any_byte_of_the_manifest_is_noticed(void **state)
{
    (void)state;
    keep(create("store", 1));
    int fd = open("store/manifest.json", O_RDWR);
    char byte;
    for (uint64_t at = 0; keel_read_at(fd, &byte, 1, at); at++) {
        struct keel_store *store;
        assert_true(keel_write_at(fd, &(char){(char)(byte ^ 1)}, 1, at));
        assert_int_equal(keel_store_open("store", "keel", &store, &why), KEEL_ERR_CORRUPT);
        assert_true(keel_write_at(fd, &byte, 1, at));
    }
    close(fd);
    keep(reopen("store"));
}

static void another_build_hands_over_to_the_copy(void **state)
{
    (void)state;
    char command[PATH_MAX];
    keep(create("store", 1));
    assert_true(exists("store/build/lib/keel/alias.so"));
    assert_false(exists("store/build/lib/libother.so"));
    MUST(keel_store_delegate("store", "keel", command, &why));
    assert_string_equal(command, "");

    put("keel/lib/libkeel.so", "the LIBRARY");
    MUST(keel_store_delegate("store", "keel", command, &why));
    assert_non_null(strstr(command, "/store/build/bin/keel"));
    assert_int_equal(access(command, X_OK), 0);
    MUST(keel_store_delegate("store", "store/build", command, &why));
    assert_string_equal(command, "");

    put("store/build/bin/keel", "the COMMAND");
    assert_int_equal(keel_store_delegate("store", "store/build", command, &why), KEEL_ERR_CORRUPT);
    assert_non_null(strstr(why.text, "build/bin/keel is corrupt"));
}

static void make_old(const char *path, time_t age)
{
    struct timespec then = {.tv_sec = time(NULL) - age};
    assert_int_equal(utimensat(AT_FDCWD, path, (struct timespec[]){then, then}, 0), 0);
}

/* Whether a default store that a job left with so many checkpoints outlives the next job. A child runs that
 * one, since a process does not see its own locks. */
static bool survives_a_sweep(int checkpoints, time_t age, bool in_use)
{
    char path[PATH_MAX];
    char manifest[PATH_MAX + 16];
    struct keel_store *store = create(NULL, checkpoints ? checkpoints : 1);
    snprintf(path, sizeof path, "%s", keel_store_info(store)->path);
    snprintf(manifest, sizeof manifest, "%s/manifest.json", path);
    if (!in_use)
        keep(store);
    if (checkpoints == 0)
        unlink(manifest);
    make_old(path, age);

    pid_t child = fork();
    if (child == 0) {
        keel_store_close(create(NULL, 1), KEEL_STORE_FINISHED, 0);
        _exit(0);
    }
    waitpid(child, NULL, 0);
    bool survived = exists(path);
    if (in_use)
        keep(store);
    keel_remove_tree(AT_FDCWD, path);
    return survived;
}

static void default_stores_do_not_pile_up(void **state)
{
    (void)state;
    assert_true(survives_a_sweep(0, 0, false));
    assert_false(survives_a_sweep(0, 120, false));
    assert_true(survives_a_sweep(1, HOUR / 2, false));
    assert_false(survives_a_sweep(1, 2 * (time_t)HOUR, false));
    assert_true(survives_a_sweep(2, 6 * (time_t)DAY, false));
    assert_false(survives_a_sweep(2, 8 * (time_t)DAY, false));
    assert_true(survives_a_sweep(2, 8 * (time_t)DAY, true));
    assert_int_equal(rmdir("tmp"), 0);
}

#define SCENARIO(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCENARIO(the_job_comes_back_byte_for_byte),
        SCENARIO(each_checkpoint_comes_back_although_files_are_reused),
        SCENARIO(a_death_at_any_system_call_leaves_the_old_checkpoint_or_the_new),
        SCENARIO(a_full_disk_fails_that_checkpoint_alone),
        SCENARIO(a_rank_that_writes_on_cannot_spoil_a_later_checkpoint),
        SCENARIO(a_change_to_any_byte_of_the_manifest_is_noticed),
        SCENARIO(another_build_hands_over_to_the_copy),
        SCENARIO(default_stores_do_not_pile_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
