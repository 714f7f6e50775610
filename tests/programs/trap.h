/* A death in the middle of a call, at the moment when Keel touches a chosen part of a buffer. */
#ifndef KEEL_TESTS_PROGRAMS_TRAP_H
#define KEEL_TESTS_PROGRAMS_TRAP_H

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "plain_check.h"

static const char *trap_marker;
static char *trap_page;
static size_t trap_bytes;

/* By raw system calls, since Keel would undo the folder and translate the process id. */
static inline void trap_spring(int signal)
{
    (void)signal;
    if (syscall(SYS_mkdirat, AT_FDCWD, trap_marker, 0700) == 0)
        syscall(SYS_kill, syscall(SYS_getpid), SIGKILL);
    syscall(SYS_mprotect, trap_page, trap_bytes, PROT_READ | PROT_WRITE);
}

/* Closes the page of `address`. The process that touches it makes the folder `marker` and kills itself;
 * its successor finds the folder, and opens the page. */
static inline void trap_set(const void *address, const char *marker)
{
    trap_marker = marker;
    trap_bytes = (size_t)sysconf(_SC_PAGESIZE);
    trap_page = (char *)address - (uintptr_t)address % trap_bytes;
    CHECK(sigaction(SIGSEGV, &(struct sigaction){.sa_handler = trap_spring}, NULL) == 0);
    CHECK(mprotect(trap_page, trap_bytes, PROT_NONE) == 0);
}

#endif
