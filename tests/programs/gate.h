/* A place where a rank waits for the test: see tests/job/steering.py. */
#ifndef KEEL_TESTS_PROGRAMS_GATE_H
#define KEEL_TESTS_PROGRAMS_GATE_H

#include <fcntl.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* Notes the arrival in PLACE.RANK, and waits until the file PLACE.open exists. By raw system calls, so that
 * Keel neither records them nor takes them back. */
static inline void gate_wait(const char *place, int rank)
{
    char path[64];
    snprintf(path, sizeof path, "%s.%d", place, rank);
    const long fd = syscall(SYS_openat, AT_FDCWD, path, O_WRONLY | O_CREAT | O_APPEND, 0600);
    syscall(SYS_write, fd, ".", 1);
    syscall(SYS_close, fd);
    snprintf(path, sizeof path, "%s.open", place);
    while (syscall(SYS_faccessat, AT_FDCWD, path, F_OK))
        syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = 2000000}, NULL);
}

#endif
