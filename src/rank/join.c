/* A rank's life in the job: joining it, catching up, parking at the end, and ending it early. */
#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "rank/audit.h"
#include "rank/collectives.h"
#include "rank/hold.h"
#include "rank/process.h"

#define LONE_LOG_BYTES (16 * KEEL_MIB)
#define PREFAULT_RANK_BYTES (48 * KEEL_MIB)
#define PREFAULT_CORE_BYTES (64 * KEEL_MIB)
#define PREFAULT_NS (40 * KEEL_MS)

static const _Atomic uint32_t no_attention;

struct keel_place keel_self;
struct keel_gate keel_gate = {.unsettled = &keel_process.engine.unsettled, .attention = &no_attention};
struct keel_process keel_process = {.link_fd = -1, .commons_fd = -1, .shm = {.fd = -1, .doorbell_fd = -1}};

static void sound_alarm(void *context)
{
    (void)context;
    keel_agent_send((struct keel_link_message){.kind = KEEL_LINK_LOG_ALARM}, NULL);
    sched_yield(); /* the agent may be waiting for this core, while the log runs out */
}

/* If this fails, the frames in it count as missing. */
static void map_spill(int fd)
{
    const long bytes = syscall(SYS_lseek, fd, 0, SEEK_END);
    /* Out of the way, so that the program's own mappings get the addresses that they got the first time. */
    void *const aside = (void *)((uintptr_t)1 << 45); /* NOLINT(performance-no-int-to-ptr) */
    void *spill = bytes > 0 ? mmap(aside, (size_t)bytes, PROT_READ, MAP_SHARED, fd, 0) : MAP_FAILED;
    if (spill != MAP_FAILED) {
        keel_process.spill = spill;
        keel_process.spill_bytes = (size_t)bytes;
    }
    syscall(SYS_close, fd);
}

enum keel_status keel_process_greet(const struct keel_papers *papers, bool *stop_now, struct keel_error *why)
{
    const enum keel_status status = keel_agent_connect(papers, why);
    if (status)
        return status;
    struct keel_link_message message = {
        .kind = KEEL_LINK_HELLO, .rank = papers->rank, .incarnation = papers->incarnation};
    int fds[KEEL_LINK_MAX_FDS];
    keel_agent_send(message, KEEL_VERSION);
    keel_agent_receive(&message, fds);
    if (message.kind != KEEL_LINK_WELCOME) {
        syscall(SYS_close, keel_process.link_fd);
        keel_process.link_fd = -1;
        return keel_fail(why, KEEL_ERR_BUSY, "%s", message.text);
    }
    if (fds[KEEL_FD_COMMONS] < 0)
        return keel_fail(why, KEEL_ERR_SYSTEM, "too many open files to join the job; raise ulimit -n");

    *stop_now = message.stop_now;
    keel_self.aggregators = message.aggregators;
    keel_process.protect = message.protect;
    keel_process.crowded = message.ranks_per_core > 1;
    keel_process.shm.backing.ranks_per_core = message.ranks_per_core;
    keel_process.homing = keel_process.crowded && message.bind;
    keel_home_reset();
    keel_process.caught_up = false;
    keel_process.networked = message.networked;
    keel_gate.uses_network |= message.networked;
    memcpy(keel_process.transport_name, message.text, sizeof keel_process.transport_name - 1);
    memcpy(keel_process.interface, message.interface, sizeof keel_process.interface - 1);
    keel_process.commons_fd = fds[KEEL_FD_COMMONS];
    keel_process.alone = message.alone;
    if (message.alone) {
        syscall(SYS_close, keel_process.link_fd);
        keel_process.link_fd = -1;
    }
    if (fds[KEEL_FD_SPILL] >= 0)
        map_spill(fds[KEEL_FD_SPILL]);
    return keel_shm_attach(&keel_process.shm, fds[KEEL_FD_ARENA], papers->rank, why);
}

void keel_process_settle(void)
{
    const struct keel_error *failure = &keel_process.engine.failure;
    const enum keel_engine_state state = keel_engine_settle(&keel_process.engine);
    if (state == KEEL_ENGINE_BROKEN && keel_process.alone && !keel_process.caught_up)
        keel_alone_halt(EXIT_FAILURE, "has diverged from its record: ", failure->text);
    if (state == KEEL_ENGINE_BROKEN && failure->status == KEEL_ERR_DIVERGED && !keel_process.caught_up)
        keel_agent_last_words((struct keel_link_message){.kind = KEEL_LINK_DIVERGED}, failure->text);
    if (state == KEEL_ENGINE_BROKEN)
        keel_rank_abort(EXIT_FAILURE, failure->text);
    if (state != KEEL_ENGINE_LIVE || keel_process.caught_up)
        return;
    if (keel_process.spill)
        syscall(SYS_munmap, keel_process.spill, keel_process.spill_bytes);
    keel_process.spill = NULL;
    keel_process.spill_bytes = 0;
    keel_process.caught_up = true;
    keel_agent_send((struct keel_link_message){.kind = KEEL_LINK_CAUGHT_UP}, NULL);
}

/* Only the calling thread lives on in a child, and the logs do not. */
static void become_child(void)
{
    const int fds[] = {keel_process.link_fd, keel_process.commons_fd, keel_process.shm.fd};
    for (size_t i = 0; i < KEEL_COUNT_OF(fds); i++)
        if (fds[i] >= 0)
            syscall(SYS_close, fds[i]);
    keel_process.link_fd = keel_process.commons_fd = keel_process.shm.fd = -1;
    keel_gate.attention = &no_attention;
    keel_gate.uses_network = keel_process.engine.wire.wrote = false;
    keel_process.engine.unsettled = keel_process.joined = keel_process.protect = false;
    keel_process.forked = true;
    keel_gate_after_fork();
}

/* Output that goes to the agent should show as it would on a terminal. */
static void show_lines_at_once(void)
{
    struct stat out;
    if (!fstat(STDOUT_FILENO, &out) && S_ISFIFO(out.st_mode) && !(stdout->_flags & 2 /* unbuffered */)) {
        fflush(stdout);
        setvbuf(stdout, NULL, _IOLBF, 0);
    }
}

/* For dl_iterate_phdr: stops at the first of this library (1) and the C library (-1). */
static int find_first(struct dl_phdr_info *object, size_t size, void *unused)
{
    (void)size, (void)unused;
    const char *slash = strrchr(object->dlpi_name, '/');
    const char *base = slash ? slash + 1 : object->dlpi_name;
    if (strcmp(base, KEEL_RANK_LIBRARY) == 0)
        return 1;
    return strcmp(base, "libc.so.6") == 0 ? -1 : 0;
}

/* Behind the C library, Keel would not see the program's files, and could not take them back. */
static enum keel_status check_interposed(struct keel_error *why)
{
    if (!keel_process.protect || dl_iterate_phdr(find_first, NULL) > 0)
        return KEEL_OK;
    return keel_fail(why, KEEL_ERR_ARGUMENT,
                     "LD_PRELOAD has lost " KEEL_RANK_LIBRARY
                     ", so the program cannot be protected; make the script "
                     "that starts it add to LD_PRELOAD and not replace it, or use --protect none");
}

/* Fresh memory costs more than the messages in it, so a log's first part is got before the first message.
 * Ranks that share a core share what can be spent on that. */
static void prefault_log(void)
{
    const size_t sharers = keel_max(keel_process.shm.backing.ranks_per_core, 1);
    const size_t bytes = keel_min(keel_min(PREFAULT_RANK_BYTES, PREFAULT_CORE_BYTES / sharers),
                                  keel_process.shm.arena.segments_bytes / 4);
    if (keel_log_logging(&keel_process.engine.log) && keel_self.ranks > 1)
        keel_shm_prefault(&keel_process.shm, keel_self.rank, bytes, PREFAULT_NS * keel_min(sharers, 2));
}

/* Each of that launcher's processes would do the whole work, and write over the others' files. */
static void warn_of_other_launcher(void)
{
    static const char *const sizes[] = {"PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"};
    for (size_t i = 0; i < KEEL_COUNT_OF(sizes) && !getenv(KEEL_ENV_RANK); i++) {
        const char *size = getenv(sizes[i]);
        if (size && strtol(size, NULL, 10) > 1) {
            fputs(
                "keel: warning: another launcher started this program, so each process is a job of one rank; "
                "start it with keel run\n",
                stderr);
            return;
        }
    }
}

enum keel_status keel_rank_join(struct keel_error *why)
{
    if (keel_process.joined)
        return KEEL_OK;
    struct keel_papers papers;
    bool stop_now = false;
    const bool launched = keel_papers_read(&papers);
    const int rank = launched ? papers.rank : 0;
    enum keel_status status = launched ? keel_process_greet(&papers, &stop_now, why)
                                       : keel_shm_create(&keel_process.shm, 1, LONE_LOG_BYTES, why);
    if (!status)
        status = check_interposed(why);
    if (!status)
        status =
            keel_engine_init(&keel_process.engine, &keel_process.shm.arena, rank, sound_alarm, NULL, why);
    if (status)
        return status;

    keel_engine_rewind(&keel_process.engine, keel_process.spill, keel_process.spill_bytes);
    keel_self.rank = rank;
    keel_self.ranks = keel_process.shm.arena.ranks - keel_self.aggregators;
    keel_self.engine = &keel_process.engine;
    if ((status = keel_collectives_open(why)))
        return status;
    keel_gate.attention = &keel_process.engine.log.bell->attention;
    keel_process.joined = true;
    pthread_atfork(NULL, NULL, become_child);
    if (launched) {
        unsetenv(KEEL_ENV_AGENT); /* an MPI program that this one starts is a job of its own */
        show_lines_at_once();
    } else {
        warn_of_other_launcher();
    }
    if (keel_process.protect)
        keel_image_listen(keel_gate_stop_if_asked);
    keel_process_settle();
    if (stop_now) {
        /* Every image then holds the network's library. A replay that ends after the program's destructors
         * could not load it any more. */
        keel_network_attend();
        prefault_log();
        keel_checkpoint_first();
    }
    keel_collectives_connect();
    return KEEL_OK;
}

int keel_rank_host(int rank)
{
    return keel_arena_bell(&keel_process.shm.arena, rank)->host;
}

void keel_rank_may_exit(bool may)
{
    const unsigned open = keel_process.open_interfaces;
    const bool closes_last = may && open == 1;
    keel_process.open_interfaces = may ? open - (open > 0) : open + 1;
    keel_process.may_exit = !keel_process.open_interfaces;
    keel_agent_send((struct keel_link_message){.kind = KEEL_LINK_MAY_EXIT, .status = keel_process.may_exit},
                    NULL);
    if (closes_last && keel_process.networked)
        keel_network_deliver();
}

void keel_rank_abort(int status, const char *reason)
{
    struct keel_papers papers;
    struct keel_link_message message = {.kind = KEEL_LINK_ABORT, .status = status, .rank = keel_self.rank};
    fflush(stdout);
    fflush(stderr);
    keel_gate.attention = &no_attention;
    if (keel_process.link_fd < 0 && !keel_process.forked && keel_papers_read(&papers) &&
        !keel_agent_connect(&papers, NULL)) {
        message.rank = papers.rank;
        message.incarnation = papers.incarnation;
    }
    if (keel_process.link_fd >= 0)
        keel_agent_last_words(message, reason);
    status = status && !(status & 0xff) ? EXIT_FAILURE : status;
    if (keel_process.alone)
        keel_alone_halt(status, "aborted the job: ", reason);
    fprintf(stderr, "keel: rank %d: %s\n", keel_self.rank, reason);
    _exit(status);
}

struct parking {
    int status;
    bool alone, ended_threads;
    bool told;
    unsigned told_in_restore;
};

/* Unlike other conditions this one looks outside the engine, which is safe because nothing follows it. */
static bool released(void *argument)
{
    struct parking *parking = argument;
    if (!parking->alone && !(parking->alone = keel_checkpoint_end_other_threads(&parking->ended_threads)))
        return false;
    if (keel_process.caught_up && (!parking->told || parking->told_in_restore != keel_process.restores)) {
        keel_agent_send((struct keel_link_message){.kind = KEEL_LINK_PARKED, .status = parking->status},
                        keel_collectives_tally());
        parking->told = keel_process.parked = true;
        parking->told_in_restore = keel_process.restores;
    }
    return parking->told && keel_attention_is(KEEL_ATTENTION_EXIT);
}

static void ignore_timers_and_user_signals(void)
{
    static const int numbers[] = {SIGALRM, SIGVTALRM, SIGPROF, SIGUSR1, SIGUSR2, SIGIO};
    for (size_t i = 0; i < KEEL_COUNT_OF(numbers); i++)
        signal(numbers[i], SIG_IGN);
    for (int number = SIGRTMIN; number <= SIGRTMAX; number++)
        signal(number, SIG_IGN);
}

/* A rank that has finished stays until all have: another may yet die, and then all may have to go back. The
 * program is over, though, and its destructors have run, so none of its threads or timers may go on. */
static void park(int status, void *unused)
{
    (void)unused;
    if (keel_process.link_fd < 0 || !keel_process.may_exit)
        return;
    struct parking parking = {.status = status & 0xff};
    ignore_timers_and_user_signals();
    fcloseall(); /* flushes as exit() does; fflush(NULL) would wait for a thread that reads standard input */
    keel_rank_enter();
    keel_rank_wait(released, &parking);
    if (parking.ended_threads) /* one of them may have held a lock that the rest of exit() needs */
        _exit(status);
    keel_rank_leave();
}

void keel_rank_serve(void)
{
    keel_rank_may_exit(true);
    keel_rank_wait(released, &(struct parking){.alone = true});
    _exit(EXIT_SUCCESS);
}

/* Exit handlers run last in, first out, and the one that runs all destructors is added after the
 * constructors of the libraries that a program starts with. So `park` comes after everything else. */
__attribute__((constructor)) static void start(void)
{
    keel_checkpoint_restore_if_asked();
    on_exit(park, NULL);
}
