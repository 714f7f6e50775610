/* Ranks tell each other how much disk and memory is free, and die once some of it has been taken. */
#include <errno.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <sys/sysinfo.h>

#include "scenarios.h"

/* By raw calls, so that the space stays taken in a replay. */
static void take_space(void)
{
    const long file = syscall(SYS_openat, AT_FDCWD, "ballast", O_WRONLY | O_CREAT | O_APPEND, 0600);
    static const char ballast[1 << 16];
    CHECK_EQ(syscall(SYS_write, file, ballast, sizeof ballast), sizeof ballast);
    syscall(SYS_close, file);
}

static void free_space(void)
{
    struct statfs disk;
    struct statvfs portable;
    struct sysinfo memory;
    CHECK(statfs("missing", &disk) == -1 && errno == ENOENT);
    CHECK(!statfs(".", &disk) && !statvfs(".", &portable) && !sysinfo(&memory));
    CHECK_EQ(disk.f_blocks, portable.f_blocks);
    unsigned long room[] = {disk.f_bavail, portable.f_bavail, memory.freeram};
    MPI_Allreduce(MPI_IN_PLACE, room, COUNT_OF(room), MPI_UNSIGNED_LONG, MPI_MIN, MPI_COMM_WORLD);
    CHECK(room[2] > 0);
    take_space();
    crash_point();
}

SCENARIOS(free_space)
