/* A damaged image is never run, and a failed save harms nothing. */
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>

#include "image/format.h"
#include "image_rig.h"

static void copy_file(const char *from, const char *to)
{
    unlink(to);
    int source = open(from, O_RDONLY);
    int copy = open(to, O_WRONLY | O_CREAT, 0755);
    EXPECT(sendfile(copy, source, NULL, KEEL_GIB) > 0);
    close(source);
    close(copy);
}

static void flip(const char *path, off_t offset)
{
    char byte = 0;
    int fd = open(path, O_RDWR);
    assert_int_equal(pread(fd, &byte, 1, offset), 1);
    byte ^= 0x10;
    assert_int_equal(pwrite(fd, &byte, 1, offset), 1);
    close(fd);
}

static void assert_refused(enum keel_status expected, const char *words)
{
    struct keel_error why;
    assert_int_equal(keel_image_check("image", NULL, NULL, 0, &why), expected);
    assert_non_null(strstr(why.text, words));
    assert_int_equal(run_subject("restore", 1, NULL), REFUSED);
    assert_non_null(strstr(said, words));
}

static void plain(void)
{
    checkpoint();
}

static void any_changed_byte_is_noticed(void **state)
{
    assert_int_equal(run_scenario(*state), 0);
    char executable[PATH_MAX];
    struct stat status;
    assert_int_equal(keel_image_check("image", NULL, executable, sizeof executable, NULL), KEEL_OK);
    assert_string_equal(executable, program);
    assert_int_equal(stat("image", &status), 0);
    uint64_t seed = 1;
    for (int i = 0; i < 200; i++) {
        off_t within_an_end = (off_t)draw(&seed, 4096);
        off_t offsets[] = {within_an_end, status.st_size - 1 - within_an_end,
                           (off_t)draw(&seed, status.st_size)};
        flip("image", offsets[i % 3]);
        assert_int_not_equal(keel_image_check("image", NULL, NULL, 0, NULL), KEEL_OK);
        flip("image", offsets[i % 3]);
    }
    flip("image", status.st_size / 2);
    assert_refused(KEEL_ERR_CORRUPT, "checksum of its memory");
    flip("image", offsetof(struct keel_image_header, version));
    assert_refused(KEEL_ERR_UNSUPPORTED, "format version 17");
    flip("image", offsetof(struct keel_image_header, version));
    assert_int_equal(truncate("image", status.st_size - 1), 0);
    assert_refused(KEEL_ERR_CORRUPT, "truncated");
    assert_int_equal(truncate("image", 0), 0);
    assert_refused(KEEL_ERR_CORRUPT, "truncated");
    unlink("image");
    assert_refused(KEEL_ERR_SYSTEM, "No such file");
}

static void with_a_library(void)
{
    Dl_info library = {0};
    EXPECT(dladdr(dlsym(dlopen("libm.so.6", RTLD_NOW), "cbrt"), &library));
    copy_file(library.dli_fname, "late.so");
    double (*root)(double) = (double (*)(double))dlsym(dlopen("./late.so", RTLD_NOW), "cbrt");
    checkpoint();
    EXPECT(root(8) == 2);
}

static void a_library_is_known_by_its_contents(void **state)
{
    assert_int_equal(run_scenario(*state), 0);
    assert_int_equal(mkdir("kept", 0755), 0);
    copy_file("late.so", "kept/late.so");
    copy_file("kept/late.so", "late.so");
    assert_int_equal(run_subject("restore", 1, NULL), 0);

    flip("late.so", 100000);
    assert_refused(KEEL_ERR_CORRUPT, "late.so has changed");
    unlink("late.so");
    assert_refused(KEEL_ERR_SYSTEM, "late.so");
    flip("kept/late.so", 100000);
    assert_int_equal(keel_image_check("image", "kept", NULL, 0, NULL), KEEL_ERR_SYSTEM);
    flip("kept/late.so", 100000);
    assert_int_equal(keel_image_check("image", "kept", NULL, 0, NULL), KEEL_OK);
    assert_int_equal(run_subject("restore", 2, "kept"), 0);
}

static void with_the_clock(void)
{
    time_t before = time(NULL);
    checkpoint();
    struct timespec now;
    struct timeval day;
    EXPECT(clock_gettime(CLOCK_REALTIME, &now) == 0 && gettimeofday(&day, NULL) == 0);
    EXPECT(before <= now.tv_sec && now.tv_sec <= day.tv_sec && day.tv_sec <= time(NULL) + 1 &&
           day.tv_sec < before + 1000);
}

/* Changes a fact in the header, and its checksum to match. */
static void pretend(size_t field_offset)
{
    struct keel_image_header header;
    flip("image", (off_t)field_offset);
    int fd = open("image", O_RDWR);
    assert_int_equal(pread(fd, &header, sizeof header, 0), sizeof header);
    header.header_hash = keel_image_header_hash(&header);
    assert_int_equal(pwrite(fd, &header, sizeof header, 0), sizeof header);
    close(fd);
}

static void another_kernel_will_do_but_not_another_processor(void **state)
{
    assert_int_equal(run_scenario(*state), 0);
    for (int i = 1; i <= 4; i++) {
        if (i != 3)
            pretend(offsetof(struct keel_image_header, vdso_hash));
        assert_int_equal(run_subject("restore", i, NULL), 0);
    }
    pretend(offsetof(struct keel_image_header, vdso_hash));
    pretend(offsetof(struct keel_image_header, inside_vdso));
    assert_refused(KEEL_ERR_UNSUPPORTED, "another kernel");
    pretend(offsetof(struct keel_image_header, register_layout));
    assert_refused(KEEL_ERR_UNSUPPORTED, "other registers");
}

static void with_a_file(void)
{
    EXPECT(open("needed", O_WRONLY | O_CREAT, 0600) >= 0);
    checkpoint();
}

static void a_missing_file_is_not_made(void **state)
{
    assert_int_equal(run_scenario(*state), 0);
    unlink("needed");
    assert_int_equal(keel_image_check("image", NULL, NULL, 0, NULL), KEEL_OK);
    assert_int_equal(run_subject("restore", 1, NULL), REFUSED);
    assert_int_equal(access("needed", F_OK), -1);
}

static void expect_failed_save(enum keel_status expected, const char *words)
{
    struct keel_error why;
    EXPECT(save_once(&why) == expected && strstr(why.text, words));
}

static void too_large(void)
{
    struct rlimit limit;
    getrlimit(RLIMIT_FSIZE, &limit);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){10000, limit.rlim_max});
    expect_failed_save(KEEL_ERR_NO_SPACE, "File too large");
    setrlimit(RLIMIT_FSIZE, &limit);
    EXPECT(keel_image_check("image", NULL, NULL, 0, NULL) == KEEL_ERR_CORRUPT);
    checkpoint();
}

static void failing_disk(void)
{
    checkpoint();
    forbid(SYS_pwrite64, generation % 2 ? EIO : ENOSPC);
    expect_failed_save(generation % 2 ? KEEL_ERR_SYSTEM : KEEL_ERR_NO_SPACE, "cannot write the image");
}

int main(int count, char **arguments)
{
    (void)count;
    static const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(any_changed_byte_is_noticed, plain),
        cmocka_unit_test_prestate(a_library_is_known_by_its_contents, with_a_library),
        cmocka_unit_test_prestate(another_kernel_will_do_but_not_another_processor, with_the_clock),
        cmocka_unit_test_prestate(a_missing_file_is_not_made, with_a_file),
        SCENARIO(too_large),
        SCENARIO(failing_disk),
    };
    return run_rig(arguments, tests, KEEL_COUNT_OF(tests));
}
