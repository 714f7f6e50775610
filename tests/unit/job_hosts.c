/* Host lists, host files, Slurm's variables and launchers. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "job/hosts/launcher.h"
#include "job/hosts/list.h"
#include "unit.h"

static struct keel_host_list list;
static struct keel_error why;

/* The list as "a:4 b:1 ", or the error. */
static const char *outcome(enum keel_status status)
{
    static char text[1024];
    size_t length = 0;
    *text = '\0';
    for (size_t i = 0; i < list.count && !status; i++)
        length += (size_t)snprintf(text + length, sizeof text - length, "%s:%d ", list.entries[i].name,
                                   list.entries[i].slots);
    keel_host_list_free(&list);
    return status ? why.text : text;
}

static const char *from_bytes(const char *bytes, size_t size)
{
    char path[64];
    const int fd = memfd_create("hosts", 0);
    assert_int_equal(write(fd, bytes, size), size);
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    const char *result = outcome(keel_host_list_read(&list, path, &why));
    close(fd);
    return result;
}

#define FROM_FILE(text) from_bytes(text, sizeof(text) - 1)

static void expect_within(const char *text, const char *part)
{
    if (!strstr(text, part))
        fail_msg("\"%s\" lacks \"%s\"", text, part);
}

static void host_files_read_as_users_write_them(void **state)
{
    (void)state;
    assert_string_equal(FROM_FILE("a slots=4\nb:2\nc\nc\nA\n"), "a:5 b:2 c:2 ");
    assert_string_equal(FROM_FILE("\xef\xbb\xbf# mine\r\n\r\n\ta\tslots = 4  max_slots=8 # big\r\n b : 2"),
                        "a:4 b:2 ");
    assert_string_equal(FROM_FILE("me@a.example max-slots=3\r10.0.0.2\xc2\xa0slots=2\r"),
                        "me@a.example:3 10.0.0.2:2 ");
    assert_string_equal(FROM_FILE("\xff\xfe"
                                  "a\0:\0"
                                  "4\0\r\0\n\0"),
                        "a:4 ");
}

static void a_bad_line_is_named(void **state)
{
    (void)state;
    expect_within(FROM_FILE("a\r\n\r\nb slots=x\r\n"), "line 3: \"x\" is not a number of slots");
    expect_within(FROM_FILE("a:0"), "line 1");
    expect_within(FROM_FILE("a\nb 4\n"), "line 2: \"4\" follows");
    expect_within(FROM_FILE("a:2 slots=2"), "twice");
    expect_within(FROM_FILE("a color=red"), "color=");
    expect_within(FROM_FILE("-oProxyCommand\n"), "not a host's name");
    expect_within(FROM_FILE("a;reboot\n"), "not a host's name");
    expect_within(FROM_FILE("a\nb\0c\n"), "line 2: this is not text");
    expect_within(FROM_FILE("# nothing\n"), "names no host");
    expect_within(outcome(keel_host_list_read(&list, "/", &why)), "cannot read the host file");
}

static void lists_on_the_command_line(void **state)
{
    (void)state;
    assert_string_equal(outcome(keel_host_list_parse(&list, "a:4, b,a", "--hosts", &why)), "a:5 b:1 ");
    assert_string_equal(outcome(keel_host_list_parse(&list, "a,,b", "--spare", &why)),
                        "--spare: a host's name is missing");
}

static const char *from_slurm(const char *nodes, const char *tasks)
{
    setenv("SLURM_JOB_ID", "1", 1);
    setenv("SLURM_JOB_NODELIST", nodes, 1);
    setenv("SLURM_TASKS_PER_NODE", tasks, 1);
    return outcome(keel_host_list_from_slurm(&list, &why));
}

static void slurm_names_its_hosts(void **state)
{
    (void)state;
    assert_string_equal(from_slurm("n[09-10,7],big", "4(x2),3,8"), "n09:4 n10:4 n7:3 big:8 ");
    assert_string_equal(from_slurm("r[1-2]n[0-1]", "2(x4)"), "r1n0:2 r1n1:2 r2n0:2 r2n1:2 ");
    expect_within(from_slurm("n[3-1]", "1"), "SLURM_JOB_NODELIST");
    expect_within(from_slurm("n[1-2", "1"), "SLURM_JOB_NODELIST");
    expect_within(from_slurm("n[1-999999999]", "1"), "too many hosts");
    expect_within(from_slurm("n", "2(x"), "SLURM_TASKS_PER_NODE");
    unsetenv("SLURM_JOB_ID");
    assert_string_equal(outcome(keel_host_list_from_slurm(&list, &why)), "");
}

static void a_command_reaches_the_far_shell_word_for_word(void **state)
{
    (void)state;
    char *const command[] = {"printf", "[%s]", "a b", "it's", "$HOME", "", NULL};
    char **words, printed[64] = "";
    assert_int_equal(keel_launcher_words("'my ssh' -p 22", false, "far", command, &words, &why), KEEL_OK);
    assert_string_equal(words[0], "my ssh");
    assert_string_equal(words[3], "far");
    assert_null(words[5]);
    FILE *shell = popen(words[4], "r"); // NOLINT(cert-env33-c): the shell is what is being tested
    assert_non_null(fgets(printed, sizeof printed, shell));
    pclose(shell);
    assert_string_equal(printed, "[a b][it's][$HOME][]");
    free(words);
    assert_int_equal(keel_launcher_words("ssh $(id)", false, "far", command, &words, &why),
                     KEEL_ERR_ARGUMENT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(host_files_read_as_users_write_them),
        cmocka_unit_test(a_bad_line_is_named),
        cmocka_unit_test(lists_on_the_command_line),
        cmocka_unit_test(slurm_names_its_hosts),
        cmocka_unit_test(a_command_reaches_the_far_shell_word_for_word),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
