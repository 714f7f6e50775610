/* Opening files, through descriptors and through stdio. */
#undef _FORTIFY_SOURCE /* its inline wrappers have the names that are defined here */

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>

#include "rank/files/ask.h"
#include "rank/files/deed.h"
#include "rank/hold.h"
#include "rank/interpose/next.h"
#include "rank/pid.h"

static const char nowhere[] = "/dev/null";

/* See keel_files_restoring. */
static bool leads_nowhere(int flags)
{
    return (flags & (O_ACCMODE | O_CREAT | O_TRUNC)) && keel_files_restoring() && !keel_inside();
}

/* What fortified programs call when the flags are not constant. */
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
int __open_2(const char *name, int flags);
int __open64_2(const char *name, int flags);
int __openat_2(int folder, const char *name, int flags);
int __openat64_2(int folder, const char *name, int flags);

#define OPEN(folder, name, flags, call)                      \
    (leads_nowhere(flags) ? KEEL_NEXT(open)(nowhere, O_RDWR) \
                          : KEEL_DO(keel_deed_open(KEEL_BY_PROGRAM, folder, name, flags), call))

int __open_2(const char *name, int flags)
{
    return OPEN(AT_FDCWD, name, flags, KEEL_NEXT(__open_2)(KEEL_HOST_PATH(name), flags));
}

int __open64_2(const char *name, int flags)
{
    return OPEN(AT_FDCWD, name, flags, KEEL_NEXT(__open64_2)(KEEL_HOST_PATH(name), flags));
}

int __openat_2(int folder, const char *name, int flags)
{
    return OPEN(folder, name, flags, KEEL_NEXT(__openat_2)(folder, KEEL_HOST_PATH(name), flags));
}

int __openat64_2(int folder, const char *name, int flags)
{
    return OPEN(folder, name, flags, KEEL_NEXT(__openat64_2)(folder, KEEL_HOST_PATH(name), flags));
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

/* The argument after `flags`, if they call for one. */
#define MODE_AFTER(flags)                                            \
    __extension__({                                                  \
        mode_t given = 0;                                            \
        if (((flags)&O_CREAT) || ((flags)&O_TMPFILE) == O_TMPFILE) { \
            va_list rest;                                            \
            va_start(rest, flags);                                   \
            given = va_arg(rest, mode_t);                            \
            va_end(rest);                                            \
        }                                                            \
        given;                                                       \
    })

int open(const char *name, int flags, ...)
{
    return OPEN(AT_FDCWD, name, flags, KEEL_NEXT(open)(KEEL_HOST_PATH(name), flags, MODE_AFTER(flags)));
}

int open64(const char *name, int flags, ...)
{
    return OPEN(AT_FDCWD, name, flags, KEEL_NEXT(open64)(KEEL_HOST_PATH(name), flags, MODE_AFTER(flags)));
}

int openat(int folder, const char *name, int flags, ...)
{
    return OPEN(folder, name, flags,
                KEEL_NEXT(openat)(folder, KEEL_HOST_PATH(name), flags, MODE_AFTER(flags)));
}

int openat64(int folder, const char *name, int flags, ...)
{
    return OPEN(folder, name, flags,
                KEEL_NEXT(openat64)(folder, KEEL_HOST_PATH(name), flags, MODE_AFTER(flags)));
}

int creat(const char *name, mode_t mode)
{
    return OPEN(AT_FDCWD, name, O_WRONLY | O_CREAT | O_TRUNC, KEEL_NEXT(creat)(KEEL_HOST_PATH(name), mode));
}

int creat64(const char *name, mode_t mode)
{
    return OPEN(AT_FDCWD, name, O_WRONLY | O_CREAT | O_TRUNC, KEEL_NEXT(creat64)(KEEL_HOST_PATH(name), mode));
}

static int flags_of(const char *mode)
{
    int flags = *mode == 'w' ? O_WRONLY | O_CREAT | O_TRUNC : *mode == 'a' ? O_WRONLY | O_CREAT : O_RDONLY;
    for (; *mode && *mode != ','; mode++) {
        if (*mode == '+')
            flags = (flags & ~O_ACCMODE) | O_RDWR;
        if (*mode == 'x')
            flags |= O_EXCL;
    }
    return flags;
}

static FILE *open_stream(FILE *(*next)(const char *, const char *), const char *name, const char *mode)
{
    if (leads_nowhere(flags_of(mode)))
        return next(nowhere, "r+");
    struct keel_deed deed = keel_deed_open(KEEL_BY_PROGRAM, AT_FDCWD, name, flags_of(mode));
    FILE *stream = next(KEEL_HOST_PATH(name), mode);
    keel_deed_end(&deed, !stream);
    return stream;
}

FILE *fopen(const char *name, const char *mode)
{
    return open_stream(KEEL_NEXT(fopen), name, mode);
}

FILE *fopen64(const char *name, const char *mode)
{
    return open_stream(KEEL_NEXT(fopen64), name, mode);
}

static FILE *reopen_stream(FILE *(*next)(const char *, const char *, FILE *), const char *name,
                           const char *mode, FILE *stream)
{
    if (leads_nowhere(flags_of(mode)))
        return next(nowhere, "r+", stream);
    char same[40];
    snprintf(same, sizeof same, "/proc/thread-self/fd/%d", name ? 0 : fileno(stream));
    /* Waiting for the stream's lock, or for a pipe to take its buffer, must not hold checkpoints up. */
    flockfile(stream);
    fflush(stream);
    struct keel_deed deed = keel_deed_open(KEEL_BY_PROGRAM, AT_FDCWD, name ? name : same, flags_of(mode));
    FILE *reopened = next(KEEL_HOST_PATH(name), mode, stream);
    keel_deed_end(&deed, !reopened);
    funlockfile(stream);
    return reopened;
}

FILE *freopen(const char *name, const char *mode, FILE *stream)
{
    return reopen_stream(KEEL_NEXT(freopen), name, mode, stream);
}

FILE *freopen64(const char *name, const char *mode, FILE *stream)
{
    return reopen_stream(KEEL_NEXT(freopen64), name, mode, stream);
}
