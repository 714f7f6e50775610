/* A signature is a process id, and the place and value of a random word in that process. Each read fetches
 * the word in the same system call as the bytes, and so from the same process. If the word is wrong, the id
 * has passed to another process, or means another in this namespace. */
#include "rank/attach.h"

#include <errno.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "rank/process.h"

/* The kernel moves less than 2 GiB in a call. */
#define MOST_READ_BYTES KEEL_GIB

enum { PID, SEAL_ADDRESS, SEAL };

static uint64_t seal; /* 0 while no signature is valid */
static pid_t own_pid;

static struct iovec elsewhere(uint64_t address, size_t bytes)
{
    return (struct iovec){(void *)(uintptr_t)address, bytes}; /* NOLINT(performance-no-int-to-ptr) */
}

static enum keel_attach_outcome read_once(const struct keel_signature *owner, uint64_t address, void *to,
                                          size_t bytes)
{
    uint64_t found = 0;
    const struct iovec local[] = {{&found, sizeof found}, {to, bytes}};
    const struct iovec remote[] = {elsewhere(owner->words[SEAL_ADDRESS], sizeof found),
                                   elsewhere(address, bytes)};
    const long moved = syscall(SYS_process_vm_readv, (pid_t)owner->words[PID], local, KEEL_COUNT_OF(local),
                               remote, KEEL_COUNT_OF(remote), 0);
    if (moved < 0 && (errno == EPERM || errno == EACCES || errno == ENOSYS))
        return KEEL_ATTACH_FORBIDDEN;
    return moved == (long)(sizeof found + bytes) && found && found == owner->words[SEAL] ? KEEL_ATTACH_READ
                                                                                         : KEEL_ATTACH_FAILED;
}

enum keel_attach_outcome keel_attach_read(void *context, const struct keel_signature *owner, uint64_t address,
                                          void *to, size_t bytes)
{
    (void)context;
    const int kept_errno = errno;
    enum keel_attach_outcome outcome = KEEL_ATTACH_READ;
    for (size_t at = 0; at < bytes && outcome == KEEL_ATTACH_READ; at += MOST_READ_BYTES)
        outcome = read_once(owner, address + at, (char *)to + at, keel_min(bytes - at, MOST_READ_BYTES));
    errno = kept_errno;
    return outcome;
}

/* Under Yama a process may be read only by its ancestors, and by the descendants of one that it names. */
static void admit_other_ranks(void)
{
    struct ucred agent;
    socklen_t bytes = sizeof agent;
    if (!syscall(SYS_getsockopt, keel_process.link_fd, SOL_SOCKET, SO_PEERCRED, &agent, &bytes))
        syscall(SYS_prctl, PR_SET_PTRACER, (unsigned long)agent.pid, 0, 0, 0);
}

struct keel_signature keel_attach_sign(void *context)
{
    (void)context;
    if (!seal) {
        const int kept_errno = errno;
        own_pid = (pid_t)syscall(SYS_getpid);
        syscall(SYS_getrandom, &seal, sizeof seal, 0);
        admit_other_ranks();
        errno = kept_errno;
    }
    return (struct keel_signature){
        {[PID] = (uint64_t)own_pid, [SEAL_ADDRESS] = (uintptr_t)&seal, [SEAL] = seal}};
}

void keel_attach_revoke(void)
{
    seal = 0;
}

bool keel_attach_probe(void)
{
    const uint64_t word = 1;
    const struct keel_signature self = {
        {[PID] = (uint64_t)syscall(SYS_getpid), [SEAL_ADDRESS] = (uintptr_t)&word, [SEAL] = word}};
    uint64_t copy;
    return keel_attach_read(NULL, &self, (uintptr_t)&word, &copy, sizeof copy) == KEEL_ATTACH_READ;
}
