/* The processes, such as ssh, through which agents are started. They matter only until the agent has called,
 * when what they write explains a failure. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "base/signals.h"
#include "job/descriptor.h"
#include "job/fleet/internal.h"
#include "job/hosts/launcher.h"
#include "job/program.h"

enum { LAST_WORDS_BYTES = 300 };

/* Returns whether there may be more to read now. */
static bool read_output(struct keel_host *host)
{
    char piece[4096];
    const ssize_t got = read(host->launcher_output.fd, piece, sizeof piece);
    if (!got || (got < 0 && errno != EAGAIN && errno != EINTR))
        ev_io_stop(host->fleet->job->loop, &host->launcher_output);
    if (got <= 0)
        return false;
    keel_buffer_append(&host->said, piece, (size_t)got);
    if (host->said.size > LAST_WORDS_BYTES)
        keel_buffer_drop_front(&host->said, host->said.size - LAST_WORDS_BYTES);
    return got == sizeof piece;
}

static void on_output(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)loop, (void)events;
    read_output(KEEL_CONTAINER_OF(watcher, struct keel_host, launcher_output));
}

const char *keel_host_last_words(struct keel_host *host)
{
    struct keel_buffer *said = &host->said;
    for (int pieces = 0; pieces < 16 && ev_is_active(&host->launcher_output) && read_output(host); pieces++)
        continue;
    while (said->size && (unsigned char)said->bytes[said->size - 1] <= ' ')
        said->size--;
    for (size_t i = 0; i < said->size; i++)
        if ((unsigned char)said->bytes[i] < ' ')
            said->bytes[i] = ' ';
    if (!keel_buffer_append(said, "", 1))
        return "";
    said->size--;
    return said->bytes + (strncmp(said->bytes, "keel: ", strlen("keel: ")) ? 0 : strlen("keel: "));
}

static void explain_end(struct keel_host *host, const siginfo_t *ended)
{
    char cause[KEEL_ERROR_TEXT_BYTES], signal[KEEL_SIGNAL_NAME_BYTES];
    const char *words = keel_host_last_words(host);
    const bool exited = ended->si_code == CLD_EXITED;
    keel_signal_name(ended->si_status, signal);
    if (exited && (ended->si_status == KEEL_EXIT_NOT_FOUND || ended->si_status == KEEL_EXIT_NOT_EXECUTABLE))
        snprintf(cause, sizeof cause, "%s (is Keel installed there, in the same place as here?)", words);
    else if (*words)
        snprintf(cause, sizeof cause, "%s", words);
    else if (exited)
        snprintf(cause, sizeof cause, "its launcher exited with status %d", ended->si_status);
    else
        snprintf(cause, sizeof cause, "its launcher was killed by %s", signal);
    keel_muster_fail(host, 1, cause);
}

static void on_children(struct ev_loop *loop, ev_signal *watcher, int events)
{
    (void)loop, (void)events;
    KEEL_EACH_HOST(host, KEEL_CONTAINER_OF(watcher, struct keel_fleet, children)) {
        siginfo_t ended = {0};
        if (!host->launcher.pid || waitid(P_PID, (id_t)host->launcher.pid, &ended, WEXITED | WNOHANG) ||
            !ended.si_pid)
            continue;
        host->launcher.pid = 0;
        /* One that exits quietly with 0 may have left the agent running. */
        if (host->state == KEEL_HOST_CALLED && (ended.si_status || *keel_host_last_words(host)))
            explain_end(host, &ended);
    }
}

void keel_fleet_watch_launchers(struct keel_fleet *fleet)
{
    ev_signal_init(&fleet->children, on_children, SIGCHLD);
    ev_signal_start(fleet->job->loop, &fleet->children);
}

static enum keel_status spawn(struct keel_host *host, char *const *words, struct keel_error *why)
{
    char path[PATH_MAX], key[KEEL_KEY_TEXT_BYTES];
    int input[2] = {-1, -1}, output[2] = {-1, -1};
    if (keel_program_find(words[0], path, why))
        return why->status;
    keel_key_write(&host->fleet->key, key);
    key[sizeof key - 1] = '\n';
    enum keel_status status = KEEL_OK;
    if (pipe2(input, O_CLOEXEC) || pipe2(output, O_CLOEXEC) || write(input[1], key, sizeof key) != sizeof key)
        status = keel_fail(why, KEEL_ERR_SYSTEM, "cannot make a pipe: %s", strerror(errno));
    explicit_bzero(key, sizeof key);
    const struct keel_spawn launcher = {
        .executable = path,
        .arguments = words,
        .environment = environ,
        .streams = {input[0], output[1], output[1]},
        .limits = {.changed = 1 << RLIMIT_NOFILE,
                   .values[RLIMIT_NOFILE] = host->fleet->job->open_files.rlim_cur}};
    if (!status)
        status = keel_process_spawn(&host->launcher, &launcher, why);
    keel_close(&input[0]);
    keel_close(&input[1]);
    keel_close(&output[1]);
    if (status) {
        keel_close(&output[0]);
        return status;
    }
    fcntl(output[0], F_SETFL, O_NONBLOCK);
    ev_io_init(&host->launcher_output, on_output, output[0], EV_READ);
    ev_io_start(host->fleet->job->loop, &host->launcher_output);
    return KEEL_OK;
}

enum keel_status keel_host_launch(struct keel_host *host, const char *build_name, struct keel_error *why)
{
    const struct keel_coordinator *job = host->fleet->job;
    char keel[PATH_MAX], number[16];
    if (keel_find_self(keel, why))
        return why->status;
    snprintf(number, sizeof number, "%d", host->number);
    char *const command[] = {
        keel,   "agent", (char *)build_name, (char *)keel_listener_contact(host->fleet->listener),
        number, NULL};
    if (keel_is_this_host(host->name))
        return spawn(host, command, why);
    char **words;
    enum keel_status status =
        keel_launcher_words(job->settings.launcher, job->roster.in_slurm, host->name, command, &words, why);
    if (status)
        return status;
    status = spawn(host, words, why);
    free(words);
    return status;
}

void keel_host_end_launcher(struct keel_host *host)
{
    keel_process_bury(&host->launcher);
    ev_io_stop(host->fleet->job->loop, &host->launcher_output);
    keel_close(&host->launcher_output.fd);
    keel_buffer_free(&host->said);
}
