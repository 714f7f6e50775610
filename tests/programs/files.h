/* For the programs whose files are to survive recoveries (tests/job/test_files.py). */
#ifndef KEEL_TESTS_PROGRAMS_FILES_H
#define KEEL_TESTS_PROGRAMS_FILES_H

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "check.h"

/* Marks are files in $FILES_MARKS that are made behind the C library's back, so no recovery removes them. */
static inline bool touch_mark(const char *name, int flags)
{
    char path[4096];
    if (!getenv("FILES_MARKS"))
        return false;
    snprintf(path, sizeof path, "%s/%s", getenv("FILES_MARKS"), name);
    const long fd = syscall(SYS_openat, AT_FDCWD, path, flags, 0600);
    return fd >= 0 && syscall(SYS_close, fd) == 0;
}

static inline bool first_time(const char *name)
{
    return touch_mark(name, O_CREAT | O_EXCL);
}

static inline void await_mark(const char *name)
{
    while (getenv("FILES_MARKS") && !touch_mark(name, O_RDONLY))
        usleep(1000);
}

/* The first process to come here dies, or with $FILES_LINGER waits for the test to stop the whole job. */
static inline void die_once(const char *name)
{
    if (!first_time(name))
        return;
    if (getenv("FILES_LINGER"))
        await_mark("go-on");
    else
        raise(SIGKILL);
}

static inline uint64_t fold(uint64_t hash, const void *data, size_t bytes)
{
    for (size_t i = 0; i < bytes; i++)
        hash = (hash ^ ((const unsigned char *)data)[i]) * 0x100000001b3U;
    return hash;
}

static uint64_t tree_sum;

static inline int fold_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)kind;
    (void)place;
    static uint64_t words[8192];
    uint64_t hash = fold(status->st_mode, path, strlen(path));
    const long target = syscall(SYS_readlinkat, AT_FDCWD, path, words, sizeof words);
    if (target > 0)
        hash = fold(hash, words, (size_t)target);
    const long fd = S_ISREG(status->st_mode) ? syscall(SYS_openat, AT_FDCWD, path, O_RDONLY) : -1;
    for (long got; fd >= 0 && (got = syscall(SYS_read, fd, words, sizeof words)) > 0;) {
        for (long i = 0; i < got / 8; i++)
            hash = (hash ^ words[i] ^ (hash >> 32)) * 0x9e3779b97f4a7c15U + 1;
        hash = fold(hash + (uint64_t)got, words + got / 8, (size_t)got % 8);
    }
    if (fd >= 0)
        syscall(SYS_close, fd);
    tree_sum += hash;
    return 0;
}

/* Of the names, modes and contents below a folder. Keel does not see this as a use of them. */
static inline uint64_t tree_hash(const char *folder)
{
    tree_sum = 0;
    CHECK(nftw(folder, fold_entry, 16, FTW_PHYS) == 0);
    return tree_sum;
}

static inline void put_file(const char *path, const char *text)
{
    FILE *file = fopen(path, "w");
    CHECK(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

#endif
