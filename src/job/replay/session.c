/* keel replay: starts the rank and the user's tool, and stands in for the rank's agent.
 *
 * A restore replaces all of a process's memory, which a debugger that has started the process does not
 * notice. So debuggers attach instead: the rank is restored first, and gets its welcome only once it is
 * traced. */
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/signals.h"
#include "image/image.h"
#include "job/agent/internal.h"
#include "job/descriptor.h"
#include "job/program.h"
#include "job/replay/replay.h"

#define PID_WORD "{pid}"
enum { TRACE_POLL_MS = 5, MOST_OWN_WORDS = 8 };

enum manner {
    WRAPPED,  /* the tool, if any, gets a command that becomes the rank */
    ATTACHED, /* it gets the id of a rank that waits for it */
    GDB,      /* it asks for such a rank at each `run` */
};

struct session {
    const struct keel_recording *recording;
    char *const *wrapper;
    enum manner manner;
    char keel[PATH_MAX], program[PATH_MAX], rank[16], address[KEEL_SOCKET_NAME_BYTES];
    char *alone[6]; /* the command that becomes the rank */
    int listener, signals;
    sigset_t usual_mask;
    pid_t tool;
    struct keel_process held;
    int link;                                    /* of a rank that waits for its welcome, or -1 */
    int asks[2], answers[2], script, attachment; /* see write_script */
    bool asked, over;
    int status;
    struct keel_error *why;
};

static enum keel_status start_tool(struct session *session, char *const *words)
{
    const pid_t parent = getpid();
    fflush(NULL);
    session->tool = fork();
    if (session->tool < 0)
        return keel_fail(session->why, KEEL_ERR_SYSTEM, "cannot start %s: %s", words[0], strerror(errno));
    if (session->tool)
        return KEEL_OK;
    sigprocmask(SIG_SETMASK, &session->usual_mask, NULL);
    if (!prctl(PR_SET_PDEATHSIG, SIGKILL) && getppid() == parent)
        execvp(words[0], words);
    const int error = errno;
    fprintf(stderr, "keel: cannot run %s: %s\n", words[0], strerror(error));
    _exit(error == ENOENT ? KEEL_EXIT_NOT_FOUND : KEEL_EXIT_NOT_EXECUTABLE);
}

/* Runs the wrapper's words, with `second` after the first of them and `last` after all. */
static enum keel_status start_wrapper(struct session *session, char *const *second, char *const *last)
{
    char pid[16];
    size_t count = 0;
    while (session->wrapper[count])
        count++;
    char **words = calloc(count + 2 * (size_t)MOST_OWN_WORDS, sizeof *words), **next = words;
    if (!words)
        return keel_fail(session->why, KEEL_ERR_NO_MEMORY, "too little memory to start the replay");
    snprintf(pid, sizeof pid, "%d", session->held.pid);
    for (size_t i = 0; i < count; i++) {
        *next++ = strcmp(session->wrapper[i], PID_WORD) ? session->wrapper[i] : pid;
        while (second && *second)
            *next++ = *second++;
    }
    while (last && *last)
        *next++ = *last++;
    const enum keel_status status = *words ? start_tool(session, words) : KEEL_OK;
    free(words);
    return status;
}

static enum keel_status hold_rank(struct session *session)
{
    keel_close(&session->link);
    keel_process_bury(&session->held);
    return keel_process_spawn(&session->held,
                              &(struct keel_spawn){.executable = session->keel,
                                                   .arguments = session->alone,
                                                   .environment = environ,
                                                   .streams = {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}},
                              session->why);
}

/* gdb's `start` writes a line to one pipe, and waits for a line on the other. By then `attachment` holds the
 * command that attaches. All are reached through /proc, so nothing is left on a disk. */
static bool write_script(struct session *session)
{
    const int pid = getpid();
    session->script = memfd_create("keel-replay.gdb", MFD_CLOEXEC);
    session->attachment = memfd_create("keel-attach.gdb", MFD_CLOEXEC);
    return !pipe2(session->asks, O_CLOEXEC) && !pipe2(session->answers, O_CLOEXEC) &&
           session->attachment >= 0 &&
           dprintf(session->script,
                   "set sysroot /\n"
                   "set breakpoint pending on\n"
                   "define start\n"
                   "  if $_thread\n"
                   "    with confirm off -- kill\n"
                   "  end\n"
                   "  shell echo >/proc/%d/fd/%d; head -c 1 /proc/%d/fd/%d >/dev/null\n"
                   "  source /proc/%d/fd/%d\n"
                   "end\n"
                   "document start\n"
                   "Take the rank back to its checkpoint, and stop there.\n"
                   "end\n"
                   "define run\n"
                   "  start\n"
                   "  continue\n"
                   "end\n"
                   "document run\n"
                   "Run the rank from its checkpoint.\n"
                   "end\n",
                   pid, session->asks[1], pid, session->answers[0], pid, session->attachment) > 0;
}

static enum keel_status start_gdb(struct session *session)
{
    char source[96];
    if (!write_script(session))
        return keel_fail(session->why, KEEL_ERR_SYSTEM, "cannot prepare gdb's commands: %s", strerror(errno));
    snprintf(source, sizeof source, "with confirm off -- source /proc/%d/fd/%d", getpid(), session->script);
    return start_wrapper(session, (char *const[]){"-iex", source, NULL},
                         (char *const[]){session->program, NULL});
}

/* With no rank, after a failure that has been told, gdb's `continue` says that nothing is running. */
static void answer_gdb(struct session *session)
{
    if (!session->asked)
        return;
    session->asked = false;
    if (!ftruncate(session->attachment, 0) && !lseek(session->attachment, 0, SEEK_SET) && session->held.pid)
        dprintf(session->attachment, "attach %d\n", session->held.pid);
    dprintf(session->answers[1], "\n");
}

/* Each rank gets logs of its own, since one that has caught up writes to them. */
static enum keel_status welcome(struct session *session)
{
    const struct keel_recording *recording = session->recording;
    struct keel_stage stage;
    int commons = memfd_create("keel-commons", MFD_CLOEXEC);
    const bool failed = keel_stage_set_up(&stage, recording, session->why) ||
                        keel_store_load_commons(recording->store, commons, session->why);
    const int fds[] = {
        [KEEL_FD_ARENA] = stage.shm.fd, [KEEL_FD_COMMONS] = commons, [KEEL_FD_SPILL] = stage.spill_fd};
    const struct keel_link_message message = {.kind = KEEL_LINK_WELCOME,
                                              .rank = recording->rank,
                                              .aggregators = recording->aggregators,
                                              .ranks_per_core = 1,
                                              .protect = true,
                                              .alone = true};
    if (!failed)
        keel_link_tell(&(struct keel_connection){.readable.fd = session->link}, &message, fds,
                       KEEL_COUNT_OF(fds));
    keel_stage_take_down(&stage);
    keel_close(&commons);
    keel_close(&session->link);
    return failed ? session->why->status : KEEL_OK;
}

static enum keel_status hear_rank(struct session *session)
{
    struct keel_link_message message = {0};
    pid_t pid;
    const int link = keel_local_accept(session->listener, &pid);
    if (link < 0)
        return KEEL_OK;
    keel_close(&session->link);
    session->link = link;
    if (recv(link, &message, sizeof message, 0) <= 0) {
        keel_close(&session->link);
        return KEEL_OK;
    }
    message.text[sizeof message.text - 1] = '\0';
    if (message.kind != KEEL_LINK_HELLO)
        return keel_fail(session->why, KEEL_ERR_SYSTEM, "rank %s cannot be restored: %s", session->rank,
                         message.text);
    answer_gdb(session);
    return session->manner == WRAPPED ? welcome(session)
           : session->tool            ? KEEL_OK
                                      : start_wrapper(session, NULL, NULL);
}

static void note_end(struct session *session, int status)
{
    char name[KEEL_SIGNAL_NAME_BYTES];
    session->over = true;
    session->status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    if (WIFSIGNALED(status) && !*session->wrapper)
        fprintf(stderr, "keel: rank %s was killed by %s\n", session->rank,
                keel_signal_name(WTERMSIG(status), name));
}

/* The terminal gives its signals to the tool as well, which knows best what they mean. */
static void hear_signal(struct session *session)
{
    struct signalfd_siginfo signal = {0};
    int status;
    if (read(session->signals, &signal, sizeof signal) != sizeof signal)
        return;
    if (signal.ssi_signo != SIGCHLD && !session->tool) {
        session->over = true;
        session->status = 128 + (int)signal.ssi_signo;
    } else if (signal.ssi_signo != SIGCHLD && signal.ssi_code != SI_KERNEL) {
        kill(session->tool, (int)signal.ssi_signo);
    }
    if (session->held.pid && waitpid(session->held.pid, &status, WNOHANG) > 0) {
        session->held.pid = 0;
        keel_close(&session->link);
        answer_gdb(session);
        if (!session->tool)
            note_end(session, status);
    }
    if (session->tool && waitpid(session->tool, &status, WNOHANG) > 0) {
        session->tool = 0;
        note_end(session, status);
    }
}

static enum keel_status serve(struct session *session)
{
    enum keel_status status = KEEL_OK;
    while (!status && !session->over) {
        struct pollfd waits[] = {{.fd = session->signals, .events = POLLIN},
                                 {.fd = session->listener, .events = POLLIN},
                                 {.fd = session->asks[0], .events = POLLIN}};
        char line;
        poll(waits, KEEL_COUNT_OF(waits), session->link >= 0 ? TRACE_POLL_MS : -1);
        if (waits[0].revents) {
            hear_signal(session);
        } else if (waits[1].revents) {
            status = hear_rank(session);
        } else if (waits[2].revents) {
            session->asked = read(session->asks[0], &line, 1) == 1;
            status = hold_rank(session);
        } else if (session->link >= 0 && keel_process_is_traced(session->held.pid)) {
            status = welcome(session);
        }
    }
    return status;
}

static enum manner manner_of(char *const *wrapper)
{
    for (char *const *word = wrapper; *word; word++)
        if (!strcmp(*word, PID_WORD))
            return ATTACHED;
    const bool gdb = *wrapper && !fnmatch("?(*-|roc)gdb?(-*|.*)", basename(*wrapper), FNM_EXTMATCH);
    return gdb ? GDB : WRAPPED;
}

/* All that can be known to fail does so before the user's tool starts. */
static enum keel_status prepare(struct session *session)
{
    const struct keel_recording *recording = session->recording;
    struct keel_error *why = session->why;
    char build[PATH_MAX], image[PATH_MAX], libraries[PATH_MAX + sizeof "/lib"];
    struct keel_stage stage;
    const enum keel_status status = keel_stage_set_up(&stage, recording, why);
    keel_stage_take_down(&stage);
    if (status || keel_find_self(session->keel, why) || keel_find_build(build, why))
        return why->status;
    snprintf(libraries, sizeof libraries, "%s/lib", build);
    keel_store_image_path(recording->store, recording->rank, image);
    if (keel_image_check(image, libraries, session->program, sizeof session->program, why) ||
        keel_local_listen(SOCK_SEQPACKET, "keel-replay-", session->address, &session->listener, why))
        return why->status;
    sigset_t taken;
    sigemptyset(&taken);
    for (const int *number = (const int[]){SIGCHLD, SIGINT, SIGQUIT, SIGTERM, SIGHUP, 0}; *number; number++)
        sigaddset(&taken, *number);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &taken, &session->usual_mask);
    session->signals = signalfd(-1, &taken, SFD_CLOEXEC);
    if (session->signals < 0)
        return keel_fail(why, KEEL_ERR_SYSTEM, "cannot start the replay: %s", strerror(errno));
    snprintf(session->rank, sizeof session->rank, "%d", recording->rank);
    char *const alone[] = {session->keel, KEEL_ALONE_COMMAND, (char *)keel_store_info(recording->store)->path,
                           session->rank, session->address};
    memcpy(session->alone, alone, sizeof alone);
    return KEEL_OK;
}

enum keel_status keel_replay_run(const struct keel_recording *recording, char *const *wrapper, int *status,
                                 struct keel_error *why)
{
    struct session session = {.recording = recording,
                              .wrapper = wrapper,
                              .manner = manner_of(wrapper),
                              .held = KEEL_NO_PROCESS,
                              .link = -1,
                              .asks = {-1, -1},
                              .why = why};
    enum keel_status result = prepare(&session);
    if (!result)
        result = session.manner == WRAPPED ? start_wrapper(&session, NULL, session.alone)
                 : session.manner == GDB   ? start_gdb(&session)
                                           : hold_rank(&session);
    if (!result)
        result = serve(&session);
    /* After a failure. A debugger gives the terminal back when it is asked to end. */
    if (session.tool > 0) {
        keel_process_kill(&session.held);
        keel_close(&session.link);
        answer_gdb(&session);
        kill(session.tool, SIGTERM);
        waitpid(session.tool, NULL, 0);
    }
    keel_process_bury(&session.held);
    *status = session.status;
    return result;
}
