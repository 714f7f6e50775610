/* A rank's part in a checkpoint, and its way back from one. Once the threads are frozen, any of them may be
 * inside malloc or stdio, so nothing here uses those. */
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "rank/attach.h"
#include "rank/clocks.h"
#include "rank/files.h"
#include "rank/hold.h"
#include "rank/pid.h"
#include "rank/process.h"

_Static_assert(sizeof(struct keel_papers) + KEEL_FILES_ADDRESS_BYTES <= KEEL_IMAGE_NOTE_BYTES,
               "the papers and the address travel in the note");

#define CHILD_PATIENCE_NS (500 * KEEL_MS)

static atomic_bool stopping;
static _Atomic unsigned uncovered_until_stop;

void keel_lose_cover(const char *reason)
{
    const unsigned next_stop = atomic_load(&keel_process.stops) + 1;
    if (!keel_process.protect || atomic_load(&uncovered_until_stop) == next_stop)
        return;
    keel_agent_send((struct keel_link_message){.kind = KEEL_LINK_UNCOVERED}, reason);
    atomic_store(&uncovered_until_stop, next_stop);
}

static void warn(const char *what)
{
    keel_agent_send((struct keel_link_message){.kind = KEEL_LINK_WARNING}, what);
}

/* Runs in a new process that has become the image, with the other threads still frozen. */
static void rejoin(const char *note)
{
    struct keel_papers papers;
    struct keel_error why;
    bool stop_now;
    memcpy(&papers, note, sizeof papers);
    keel_files_take_address(note + sizeof papers);
    keel_process.link_fd = -1;
    keel_process.restores++;
    keel_clocks_after_restore();
    keel_pid_note();
    if (keel_process_greet(&papers, &stop_now, &why) || keel_shared_remap(&why)) {
        if (keel_process.link_fd >= 0)
            keel_agent_last_words((struct keel_link_message){.kind = KEEL_LINK_ABORT, .status = EXIT_FAILURE},
                                  why.text);
        syscall(SYS_exit_group, EXIT_FAILURE); /* the job has gone on without this incarnation */
    }
    if (keel_process.may_exit)
        keel_rank_may_exit(true);
    keel_engine_rewind(&keel_process.engine, keel_process.spill, keel_process.spill_bytes);
    keel_process_settle();
}

/* Returns whether this is now a restored process. */
static bool save(int fd, struct keel_error *why)
{
    static struct keel_range ranges[1 + KEEL_SHARED_MOST_MAPPINGS];
    const int fds[] = {keel_process.link_fd, keel_process.commons_fd, keel_process.shm.fd,
                       keel_process.shm.doorbell_fd};
    ranges[0] = (struct keel_range){keel_process.shm.arena.base, keel_process.shm.arena.bytes};
    struct keel_image_save image = {.fd = fd,
                                    .foreign_ranges = ranges,
                                    .foreign_range_count = 1 + keel_shared_ranges(ranges + 1),
                                    .foreign_fds = fds,
                                    .foreign_fd_count = KEEL_COUNT_OF(fds),
                                    .is_expendable = keel_network_owns,
                                    .warn = warn};
    if (fd < 0)
        keel_fail(why, KEEL_ERR_SYSTEM, "it has too many open files; raise ulimit -n");
    if (!why->status) {
        keel_clocks_before_save();
        keel_pid_note();
        keel_files_before_save();
        why->status = keel_image_save(&image, why);
    }
    if (image.restored) {
        rejoin(image.note);
        return true;
    }
    if (fd >= 0)
        syscall(SYS_close, fd);
    keel_agent_send(
        (struct keel_link_message){.kind = KEEL_LINK_SAVED, .status = why->status, .bytes = image.bytes},
        why->status ? why->text : NULL);
    return false;
}

/* `why` says if the threads could not be frozen: the checkpoint then fails when the agent asks for the image.
 */
static void converse(struct keel_error *why)
{
    struct keel_link_message answer;
    int fds[KEEL_LINK_MAX_FDS];
    keel_process.stops++;
    keel_attach_revoke();
    if (!why->status)
        keel_engine_pause(&keel_process.engine);
    keel_agent_send((struct keel_link_message){.kind = KEEL_LINK_STOPPED},
                    keel_shared_ranges(NULL) ? KEEL_SHARED_REASON : NULL);
    do
        keel_agent_receive(&answer, fds);
    while (answer.kind == KEEL_LINK_SAVE && !save(fds[0], why));
    if (answer.kind == KEEL_LINK_EXIT)
        syscall(SYS_exit_group, answer.status);
    keel_files_go_on();
}

/* Returns false if another thread was busy inside Keel. That one stops when it gets out, or the agent
 * signals again. */
static bool try_to_stop(void)
{
    if (atomic_exchange(&stopping, true))
        return false;
    const int kept_errno = errno;
    struct keel_error why = {0};
    why.status = keel_image_freeze(&why);
    const bool frozen = !why.status, still = !frozen || keel_gate_still();
    if (still)
        converse(&why);
    if (frozen)
        keel_image_thaw();
    atomic_store(&stopping, false);
    errno = kept_errno;
    return still;
}

/* No image holds a child, so one such as system() starts gets a moment to end, while the rank runs on. One
 * that has outlasted that is not waited for again. */
static bool waits_for_child(uint64_t patience_ns)
{
    static _Atomic uint64_t began_ns, asked_ns;
    static atomic_bool outlasted;
    const int kept_errno = errno;
    siginfo_t child;
    const bool any = !syscall(SYS_waitid, P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT, NULL);
    errno = kept_errno;
    const uint64_t now_ns = keel_now_ns();
    if (!asked_ns || now_ns - asked_ns > CHILD_PATIENCE_NS) /* the earlier checkpoint is over */
        began_ns = now_ns;
    asked_ns = any ? now_ns : 0;
    outlasted = any && (outlasted || now_ns - began_ns >= patience_ns);
    return any && !outlasted;
}

void keel_checkpoint_first(void)
{
    waits_for_child(0);
    while (!try_to_stop())
        sched_yield();
}

void keel_checkpoint_stop(void)
{
    if (keel_process.caught_up && keel_attention_is(KEEL_ATTENTION_STOP) &&
        !waits_for_child(CHILD_PATIENCE_NS))
        try_to_stop();
}

bool keel_checkpoint_end_other_threads(bool *any)
{
    keel_gate_close();
    if (atomic_exchange(&stopping, true))
        return false;
    const bool frozen = !keel_image_freeze(NULL);
    const bool busy = frozen && (!keel_gate_still() || keel_gate_contended());
    if (busy)
        keel_image_thaw();
    else if (frozen)
        *any = keel_image_end_others();
    atomic_store(&stopping, false);
    return !busy;
}

/* Where this library is. In a store's copy of the build, that is where an image finds the Keel it needs. */
static const char *own_folder(char folder[PATH_MAX])
{
    Dl_info library;
    if (!dladdr(&stopping, &library) || !realpath(library.dli_fname, folder))
        return NULL;
    *strrchr(folder, '/') = '\0';
    return folder;
}

void keel_checkpoint_restore_if_asked(void)
{
    const char *path = getenv(KEEL_ENV_IMAGE);
    struct keel_papers papers;
    if (!path || !keel_papers_read(&papers))
        return;
    char note[KEEL_IMAGE_NOTE_BYTES] = {0};
    struct keel_error why;
    memcpy(note, &papers, sizeof papers);
    keel_files_write_address(note + sizeof papers);
    keel_hold();
    char folder[PATH_MAX];
    keel_image_restore(path, own_folder(folder), note, &why);
    if (!keel_agent_connect(&papers, NULL))
        keel_agent_last_words((struct keel_link_message){.kind = KEEL_LINK_UNRESTORABLE,
                                                         .rank = papers.rank,
                                                         .incarnation = papers.incarnation},
                              why.text);
    _exit(EXIT_FAILURE);
}
