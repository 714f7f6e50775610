#include "rank/files/ask.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/clock.h"
#include "rank/files.h"
#include "rank/link.h"

enum standing { UNREAD, UNPROTECTED, NAMED, ATTACHED };

static struct {
    _Atomic enum standing standing;
    struct sockaddr_un address; /* of the same length wherever and whenever the job runs */
    socklen_t address_bytes;
    int rank;
    bool restoring;
    struct keel_ledger *_Atomic ledger;
} job;

/* Runs no later than the library's constructor, so before the program can change its environment. */
static enum standing read_environment(void)
{
    const char *name = getenv(KEEL_ENV_FILES);
    const char *rank = getenv(KEEL_ENV_RANK);
    if (!name || !*name || !rank || strlen(name) >= KEEL_FILES_ADDRESS_BYTES)
        return UNPROTECTED;
    const int saved_errno = errno;
    job.rank = (int)strtol(rank, NULL, 10);
    errno = saved_errno;
    job.restoring = getenv(KEEL_ENV_IMAGE) != NULL;
    job.address.sun_family = AF_UNIX;
    memcpy(job.address.sun_path + 1, name, strlen(name));
    job.address_bytes = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + strlen(name));
    return NAMED;
}

bool keel_files_protected(void)
{
    if (KEEL_UNLIKELY(job.standing == UNREAD))
        job.standing = read_environment();
    return job.standing != UNPROTECTED;
}

bool keel_files_restoring(void)
{
    return keel_files_protected() && job.restoring;
}

void keel_files_write_address(char address[KEEL_FILES_ADDRESS_BYTES])
{
    keel_files_protected();
    memcpy(address, job.address.sun_path + 1, KEEL_FILES_ADDRESS_BYTES);
}

void keel_files_take_address(const char address[KEEL_FILES_ADDRESS_BYTES])
{
    char *inherited = getenv(KEEL_ENV_FILES);
    if (!*address) /* under keel replay, where no change lasts */
        job.standing = UNPROTECTED;
    if (inherited && strcmp(inherited, address) != 0 && strlen(inherited) == strlen(address))
        stpcpy(inherited, address);
    memcpy(job.address.sun_path + 1, address, KEEL_FILES_ADDRESS_BYTES);
}

static void die(void)
{
    syscall(SYS_kill, syscall(SYS_getpid), SIGKILL);
}

void keel_files_await_leave(const struct keel_ledger *ledger)
{
    while (ledger->relayed) {
        struct timespec time;
        syscall(SYS_clock_gettime, CLOCK_BOOTTIME, &time);
        if (keel_timespec_ns(time) >= ledger->lease_ns)
            die();
        if (!(keel_ledger_alarms(ledger) & ~ledger->alarms_heard))
            return;
        time = keel_ns_timespec(KEEL_MS);
        syscall(SYS_nanosleep, &time, NULL);
    }
}

static bool call(long line)
{
    while (syscall(SYS_connect, line, &job.address, job.address_bytes) < 0)
        if (errno != EINTR)
            return false;
    struct ucred peer;
    socklen_t bytes = sizeof peer;
    return syscall(SYS_getsockopt, line, SOL_SOCKET, SO_PEERCRED, &peer, &bytes) == 0 &&
           (peer.uid == geteuid() || peer.uid == 0);
}

static bool send_question(long line, const struct keel_file_question *question)
{
    const size_t first = strlen(question->paths) + 1;
    const size_t bytes =
        offsetof(struct keel_file_question, paths) + first + strlen(question->paths + first) + 1;
    while (syscall(SYS_sendto, line, question, bytes, MSG_NOSIGNAL, NULL, 0) < 0)
        if (errno != EINTR)
            return false;
    return true;
}

static bool receive_answer(long line, struct keel_file_answer *answer, int *fd)
{
    alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof *fd)];
    struct iovec part = {answer, sizeof *answer};
    struct msghdr message = {
        .msg_iov = &part, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
    long got;
    do
        got = syscall(SYS_recvmsg, line, &message, MSG_CMSG_CLOEXEC);
    while (got < 0 && errno == EINTR);
    if (got != sizeof *answer)
        return false;
    if (CMSG_FIRSTHDR(&message))
        memcpy(fd, CMSG_DATA(CMSG_FIRSTHDR(&message)), sizeof *fd);
    return true;
}

static bool converse(struct keel_file_question *question, struct keel_file_answer *answer, int *fd)
{
    const long line = syscall(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (line < 0)
        return false;
    question->rank = job.rank;
    const bool answered = call(line) && send_question(line, question) && receive_answer(line, answer, fd);
    syscall(SYS_close, line);
    if (answered)
        return true;
    if (job.standing == ATTACHED)
        die();
    /* The variables were inherited from a job that is over, as by a batch script that it submitted. */
    job.standing = UNPROTECTED;
    return false;
}

bool keel_files_ask(struct keel_file_question *question, struct keel_file_answer *answer)
{
    int none = -1;
    while (converse(question, answer, &none))
        if (!answer->unfinished)
            return true;
    return false;
}

static __attribute__((noinline)) void attach(void)
{
    struct keel_file_question hello = {.deed = KEEL_FILE_HELLO};
    struct keel_file_answer answer;
    int fd = -1;
    if (!converse(&hello, &answer, &fd) || fd < 0)
        return;
    struct keel_ledger *none = NULL;
    struct keel_ledger *ledger = (struct keel_ledger *)syscall(
        SYS_mmap, NULL, sizeof *ledger, PROT_READ | PROT_WRITE, MAP_SHARED, fd, job.rank * sizeof *ledger);
    syscall(SYS_close, fd);
    if (ledger == MAP_FAILED)
        return;
    if (!atomic_compare_exchange_strong(&job.ledger, &none, ledger))
        syscall(SYS_munmap, ledger, sizeof *ledger);
    job.standing = ATTACHED;
}

struct keel_ledger *keel_files_ledger(void)
{
    if (KEEL_LIKELY(job.ledger) || !keel_files_protected())
        return job.ledger;
    attach();
    /* Without its ledger it could neither announce a change nor say that it had not. */
    if (job.standing == ATTACHED && !job.ledger)
        die();
    return job.ledger;
}

void keel_files_drop_ledger(void)
{
    if (job.ledger)
        syscall(SYS_munmap, job.ledger, sizeof *job.ledger);
    job.ledger = NULL;
}

/* Attaching now tells a coordinator that dies later from one that was never this process's. */
__attribute__((constructor)) static void attach_early(void)
{
    const int saved_errno = errno;
    if (!keel_files_restoring())
        keel_files_ledger();
    errno = saved_errno;
}
