/* A rank that keel replay runs alone. It has no agent, and nothing beyond its journal will ever arrive. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "rank/process.h"

/* Only a debugger sees an ignored signal, and so stops here with the program's calls on the stack. */
void keel_alone_halt(int status, const char *what, const char *detail)
{
    char line[2 * KEEL_ERROR_TEXT_BYTES];
    const int length = snprintf(line, sizeof line, "keel: rank %d %s%s\n", keel_self.rank, what, detail);
    syscall(SYS_write, STDERR_FILENO, line, keel_min((size_t)length, sizeof line - 1));
    signal(SIGTRAP, SIG_IGN);
    syscall(SYS_tgkill, syscall(SYS_getpid), syscall(SYS_gettid), SIGTRAP);
    _exit(status);
}

void keel_alone_idle(void)
{
    if (!keel_process.caught_up || keel_process.may_exit)
        return;
    fflush(stdout);
    keel_alone_halt(EXIT_SUCCESS, "has come to the end of its record, and would now wait for other ranks",
                    "");
}
