/* Runs a scenario in a process of its own, and then again from each image that it took, in new processes with
 * other addresses and ids. The test program is its own subject: it starts itself with a scenario's number. */
#ifndef KEEL_TESTS_IMAGE_RIG_H
#define KEEL_TESTS_IMAGE_RIG_H

#include <fcntl.h>
#include <ftw.h>
#include <grp.h>
#include <limits.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "image/image.h"
#include "unit.h"

#define EXPECT(condition) expect((condition), #condition, __LINE__)
#define SCENARIO(function)                                                                \
    {                                                                                     \
        .name = #function, .test_func = run_through_restores, .initial_state = (function) \
    }

enum { NOBODY = 65534, GENERATIONS = 3, PATIENCE_SECONDS = 60, REFUSED = 100 };

static char program[PATH_MAX];
static char folder[PATH_MAX];
static char warnings[4096];
static char said[4096]; /* by the last subject */
static struct keel_image_save saving;
static const struct CMUnitTest *all_tests;
static int generation; /* 0 in the first process, then 1 and up */

static inline void expect(bool holds, const char *text, int line)
{
    if (holds)
        return;
    dprintf(STDERR_FILENO, "line %d, generation %d: %s does not hold\n", line, generation, text);
    _exit(1);
}

static inline void note_warning(const char *what)
{
    size_t used = strlen(warnings);
    (void)snprintf(warnings + used, sizeof warnings - used, "%s\n", what);
}

static inline enum keel_status save_once(struct keel_error *why)
{
    warnings[0] = '\0';
    saving.warn = note_warning;
    saving.fd = open("image", O_RDWR | O_CREAT, 0600);
    enum keel_status status = keel_image_freeze(why);
    if (status != KEEL_OK)
        return status;
    status = keel_image_save(&saving, why);
    if (saving.restored)
        generation = (unsigned char)saving.note[0];
    else
        close(saving.fd);
    keel_image_thaw();
    return status;
}

/* Takes an image. A restored process takes another, so that each generation starts from the one before. */
static inline void checkpoint(void)
{
    do {
        struct keel_error why = {0};
        enum keel_status status = save_once(&why);
        expect(status == KEEL_OK, why.text, __LINE__);
    } while (saving.restored);
}

/* Makes a system call fail in this process from now on, as an old kernel or a container would. */
static inline void forbid(unsigned call, unsigned error)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {KEEL_COUNT_OF(code), code};
    EXPECT(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
}

/* Images need no privileges, so root gives them up if the program stays within reach. */
static inline void become_ordinary(void)
{
    if (geteuid() != 0 || seteuid(NOBODY) != 0)
        return;
    bool reachable = eaccess(program, X_OK) == 0;
    EXPECT(seteuid(0) == 0);
    if (reachable)
        EXPECT(setgroups(0, NULL) == 0 && setgid(NOBODY) == 0 && setuid(NOBODY) == 0);
}

/* Returns the exit status, or 128 and the signal. */
static inline int run_subject(const char *mode, int number, const char *stand_ins)
{
    char text[16];
    (void)snprintf(text, sizeof text, "%d", number);
    int output[2]; /* were its streams regular files, a restore would go back in them */
    assert_int_equal(pipe2(output, O_NONBLOCK), 0);
    pid_t child = fork();
    if (child == 0) {
        dup2(open("/dev/null", O_RDONLY), STDIN_FILENO);
        dup2(output[1], STDOUT_FILENO);
        dup2(output[1], STDERR_FILENO);
        closefrom(3);
        become_ordinary();
        if (strcmp(mode, "restore") == 0)
            keel_image_prepare_exec("image");
        execl(program, program, mode, text, stand_ins, NULL);
        _exit(127);
    }
    int status = 0;
    for (int waited_ms = 0; waitpid(child, &status, WNOHANG) == 0; waited_ms++) {
        if (waited_ms == PATIENCE_SECONDS * 1000)
            kill(child, SIGKILL);
        usleep(1000);
    }
    ssize_t bytes = read(output[0], said, sizeof said - 1);
    said[bytes < 0 ? 0 : bytes] = '\0';
    close(output[0]);
    close(output[1]);
    if (status != 0 && WEXITSTATUS(status) != REFUSED)
        print_error("%s", said);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

static inline int run_scenario(void *scenario)
{
    int number = 0;
    while (all_tests[number].initial_state != scenario)
        number++;
    return run_subject("run", number, NULL);
}

static inline void run_through_restores(void **state)
{
    assert_int_equal(run_scenario(*state), 0);
    for (int i = 1; i <= GENERATIONS; i++)
        if (run_subject("restore", i, NULL) != 0)
            fail_msg("restore %d failed: %s", i, said);
}

static inline int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

static inline int be_subject(char **arguments)
{
    int number = (int)strtol(arguments[2], NULL, 10);
    if (strcmp(arguments[1], "run") == 0) {
        keel_image_listen(NULL);
        ((void (*)(void))all_tests[number].initial_state)();
        return 0;
    }
    struct keel_error why;
    char note[KEEL_IMAGE_NOTE_BYTES] = {(char)number};
    keel_image_restore("image", arguments[3], note, &why);
    dprintf(STDERR_FILENO, "refused: %s\n", why.text);
    return REFUSED;
}

/* The whole of main. The tests run in a folder of their own. */
static inline int run_rig(char **arguments, const struct CMUnitTest *tests, size_t count)
{
    all_tests = tests;
    if (!realpath("/proc/self/exe", program))
        return 1;
    if (arguments[1])
        return be_subject(arguments);
#ifndef __x86_64__
    puts("skipped: this processor has no images");
    return 0;
#endif
    strcpy(folder, "/tmp/keel-image-XXXXXX"); /* NOLINT(clang-analyzer-security.insecureAPI.strcpy): fits */
    if (!mkdtemp(folder) || chdir(folder) != 0 || (geteuid() == 0 && chown(folder, NOBODY, NOBODY) != 0))
        return 1;
    int failures = _cmocka_run_group_tests("images", tests, count, NULL, NULL);
    nftw(folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    return failures;
}

#endif
