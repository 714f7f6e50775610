/* stdio's writes never pass through an interposed symbol, but all of them, whichever call filled the buffer,
 * go through one entry in the C library's tables of stream operations. That entry is replaced. */
#undef _FORTIFY_SOURCE /* its inline wrappers have the names that are defined here */

#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "rank/files/ask.h"
#include "rank/files/deed.h"
#include "rank/interpose/next.h"

enum { TABLE_ENTRIES = 21 };

static ssize_t (*stream_write)(FILE *stream, const void *data, ssize_t bytes);

static ssize_t announced_write(FILE *stream, const void *data, ssize_t bytes)
{
    return KEEL_DO(keel_deed_write(KEEL_BY_STDIO, fileno_unlocked(stream), KEEL_AT_POSITION, (uint64_t)bytes),
                   stream_write(stream, data, bytes));
}

/* The tables are read-only once the library has been relocated. The page stays writable, since in some
 * versions it has always been, and holds variables too. */
static bool replace(void **entry)
{
    const uintptr_t page_bytes = (uintptr_t)getpagesize();
    void *page = (char *)entry - (uintptr_t)entry % page_bytes;
    if (mprotect(page, page_bytes, PROT_READ | PROT_WRITE) < 0)
        return false;
    *entry = (void *)announced_write;
    return true;
}

static bool patch(const char *table_name)
{
    void **table = dlsym(RTLD_NEXT, table_name);
    for (int i = 0; table && stream_write && i < TABLE_ENTRIES; i++)
        if (table[i] == (void *)stream_write)
            return replace(&table[i]);
    return false;
}

__attribute__((constructor)) static void watch_streams(void)
{
    if (!keel_files_protected())
        return;
    stream_write = dlsym(RTLD_NEXT, "_IO_file_write");
    if (!patch("_IO_file_jumps") || !patch("_IO_wfile_jumps"))
        keel_deed_streams_unwatched();
}

/* From version 2.37 on, dprintf does without a stream. Its length is not known beforehand. */
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
int __vasprintf_chk(char **text, int checks, const char *format, va_list rest);
int __vdprintf_chk(int fd, int checks, const char *format, va_list rest);
int __dprintf_chk(int fd, int checks, const char *format, ...);

int __vdprintf_chk(int fd, int checks, const char *format, va_list rest)
{
    if (!keel_files_protected())
        return KEEL_NEXT(__vdprintf_chk)(fd, checks, format, rest);
    char *text;
    const int length = __vasprintf_chk(&text, checks, format, rest);
    if (length < 0)
        return length;
    ssize_t done = 0;
    for (ssize_t step = 0; done < length && step >= 0; done += step > 0 ? step : 0)
        step = write(fd, text + done, (size_t)(length - done));
    free(text);
    return done == length ? length : -1;
}

int __dprintf_chk(int fd, int checks, const char *format, ...)
{
    va_list rest;
    va_start(rest, format);
    const int length = __vdprintf_chk(fd, checks, format, rest);
    va_end(rest);
    return length;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

int vdprintf(int fd, const char *format, va_list rest)
{
    return __vdprintf_chk(fd, 0, format, rest);
}

int dprintf(int fd, const char *format, ...)
{
    va_list rest;
    va_start(rest, format);
    const int length = __vdprintf_chk(fd, 0, format, rest);
    va_end(rest);
    return length;
}
