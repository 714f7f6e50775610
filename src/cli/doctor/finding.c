/* Findings, and the processes in which they are made. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/signals.h"
#include "cli/doctor/doctor.h"
#include "job/program.h"
#include "job/text.h"

enum { PATIENCE_SECONDS = 90 };

static const char *const statuses[] = {
    [KEEL_HEALTHY] = "ok", [KEEL_LACKING] = "lacking", [KEEL_FAILED] = "failed"};

json_t *keel_finding(enum keel_health health, const char *remedy, const char *format, ...)
{
    char text[PATH_MAX + KEEL_ERROR_TEXT_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    keel_make_printable(text);
    return json_pack("{sssoso*}", "status", statuses[health], "finding", keel_json_text(text), "remedy",
                     health == KEEL_HEALTHY ? NULL : keel_json_text(remedy));
}

json_t *keel_finding_with(json_t *finding, json_t *facts)
{
    json_object_update_new(finding, facts);
    return finding;
}

enum keel_health keel_finding_health(const json_t *finding)
{
    const char *status = json_string_value(json_object_get(finding, "status"));
    enum keel_health health = KEEL_HEALTHY;
    while (health < KEEL_FAILED && !(status && !strcmp(status, statuses[health])))
        health++;
    return health;
}

/* As fork. The child writes to `output`, and does not outlive this process. */
static pid_t start_child(int output)
{
    const pid_t parent = getpid();
    fflush(stdout);
    const pid_t child = fork();
    if (child)
        return child;
    const int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != parent)
        _exit(EXIT_FAILURE);
    dup2(output < 0 ? nothing : output, STDOUT_FILENO);
    dup2(STDOUT_FILENO, STDERR_FILENO);
    dup2(nothing, STDIN_FILENO);
    return 0;
}

/* Returns the status of waitpid, or -1 if the child had to be killed. */
static int await(pid_t child)
{
    const uint64_t deadline_ns = keel_now_ns() + PATIENCE_SECONDS * KEEL_SECOND;
    int status = -1;
    while (!waitpid(child, &status, WNOHANG)) {
        if (keel_now_ns() > deadline_ns) {
            kill(child, SIGKILL);
            waitpid(child, NULL, 0);
            return -1;
        }
        usleep(2000);
    }
    return status;
}

static json_t *explain_silence(int status, enum keel_health health)
{
    const char *const remedy = "run keel doctor again, and report this if it stays";
    char signal[KEEL_SIGNAL_NAME_BYTES];
    if (status < 0)
        return keel_finding(health, remedy, "the trial did not end within %d s", PATIENCE_SECONDS);
    if (WIFSIGNALED(status))
        return keel_finding(health, remedy, "the trial was killed by %s",
                            keel_signal_name(WTERMSIG(status), signal));
    return keel_finding(health, remedy, "the trial ended with status %d, and no result", WEXITSTATUS(status));
}

json_t *keel_doctor_examine(keel_check_fn *check, const struct keel_patient *patient,
                            enum keel_health at_worst)
{
    enum { ROOM_BYTES = 1 << 20 };
    char *answer = mmap(NULL, ROOM_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    const pid_t child = answer == MAP_FAILED ? -1 : start_child(-1);
    if (!child) {
        signal(SIGXFSZ, SIG_IGN);
        json_dumpb(check(patient), answer, ROOM_BYTES - 1, 0);
        _exit(0);
    }
    json_t *finding = NULL;
    if (child < 0) {
        finding = keel_finding(at_worst, "raise ulimit -u and ulimit -v", "cannot start a process: %s",
                               strerror(errno));
    } else {
        const int status = await(child);
        if (!(finding = json_loads(answer, 0, NULL)))
            finding = explain_silence(status, at_worst);
    }
    if (answer != MAP_FAILED)
        munmap(answer, ROOM_BYTES);
    return finding;
}

int keel_doctor_capture(const char *const *command, char *const *variables, const char **said)
{
    int ends[2], status = 0;
    const pid_t child = pipe2(ends, O_CLOEXEC) ? -1 : start_child(ends[1]);
    if (child < 0) {
        *said = strerror(errno);
        return KEEL_EXIT_NOT_EXECUTABLE;
    }
    if (!child) {
        for (; variables && *variables; variables++)
            putenv(*variables);
        execv(command[0], (char *const *)command);
        fprintf(stderr, "cannot run %s: %s\n", command[0], strerror(errno));
        _exit(KEEL_EXIT_NOT_FOUND);
    }
    struct keel_buffer output = {0};
    char piece[4096];
    close(ends[1]);
    for (ssize_t got; (got = read(ends[0], piece, sizeof piece)) > 0;)
        keel_buffer_append(&output, piece, (size_t)got);
    close(ends[0]);
    waitpid(child, &status, 0);
    *said = keel_buffer_append(&output, "", 1) ? output.bytes : "";
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}
