#include "mpi/loader/bare.h"

#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include "rank/link.h"

enum { CANNOT_RUN = 126 }; /* as a shell has it */

static long system_call(long number, long first, const void *second, long third)
{
    long result;

    __asm__ volatile("syscall"
                     : "=a"(result)
                     : "a"(number), "D"(first), "S"(second), "d"(third)
                     : "rcx", "r11", "memory");
    return result;
}

/* Returns whether the agent has been told. If so, it is expected to have killed this process. */
static bool tell_agent(const char *agent, const char *rank, const char *reason)
{
    static struct sockaddr_un address = {.sun_family = AF_UNIX};
    static struct keel_link_message message = {.kind = KEEL_LINK_ABORT, .status = CANNOT_RUN};
    size_t length = keel_bare_append(address.sun_path + 1, sizeof address.sun_path - 1, agent);
    long fd = system_call(SYS_socket, AF_UNIX, (void *)SOCK_SEQPACKET, 0);

    while (*rank)
        message.rank = message.rank * 10 + (*rank++ - '0');
    keel_bare_append(message.text, sizeof message.text, reason);
    if (system_call(SYS_connect, fd, &address, (long)(offsetof(struct sockaddr_un, sun_path) + 1 + length)) <
            0 ||
        system_call(SYS_write, fd, &message, sizeof message) < 0)
        return false;
    system_call(SYS_read, fd, &message, sizeof message);
    return true;
}

void keel_bare_abort(const char *agent, const char *rank, const char *reason)
{
    static char line[KEEL_ERROR_TEXT_BYTES + sizeof "keel: \n"] = "keel: ";

    if (!tell_agent(agent, rank, reason)) {
        keel_bare_append(line, sizeof line, reason);
        system_call(SYS_write, 2, line, (long)keel_bare_append(line, sizeof line, "\n"));
    }
    for (;;)
        system_call(SYS_exit_group, CANNOT_RUN, NULL, 0);
}
