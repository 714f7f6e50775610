/* System calls without the C library, whose functions may be interposed, take locks or set errno. */
#ifndef KEEL_IMAGE_SYS_H
#define KEEL_IMAGE_SYS_H

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/page.h"

#define KEEL_ADDRESS_END ((uint64_t)0x7ffffffff000)
#define KEEL_SIGNAL_BIT(signal) ((uint64_t)1 << ((signal)-1))

/* Static, so that a signal handler's first use allocates nothing. */
#define KEEL_STATIC_TLS _Thread_local __attribute__((tls_model("initial-exec")))

/* KEEL_SYS(close, fd) makes that call, and returns its result or a negated error number. */
#define KEEL_SYS(...) KEEL_SYS_PADDED(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#define KEEL_SYS_PADDED(name, a, b, c, d, e, f, ...) \
    keel_sys(SYS_##name, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))

static inline long keel_sys(long number, long a, long b, long c, long d, long e, long f)
{
    register long r10 __asm__("r10") = d;
    register long r8 __asm__("r8") = e;
    register long r9 __asm__("r9") = f;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
}

static inline int keel_sys_open(const char *path, int flags)
{
    return (int)KEEL_SYS(openat, AT_FDCWD, path, flags | O_CLOEXEC, 0600);
}

/* What a failed call's result means. Unlike strerror, it takes no lock. */
static inline const char *keel_sys_error(long result)
{
    const char *text = strerrordesc_np((int)-result);
    return text ? text : "unknown error";
}

static inline void *keel_pointer(uint64_t address)
{
    return (void *)address; /* NOLINT(performance-no-int-to-ptr): addresses come from the kernel */
}

/* Repeats SYS_pread64 or SYS_pwrite64 until all is moved. Returns 0, or -ENODATA at the file's end. */
static inline long keel_sys_transfer(long call, int fd, const void *data, uint64_t bytes, uint64_t offset)
{
    for (uint64_t done = 0; done < bytes;) {
        long moved =
            keel_sys(call, fd, (long)data + (long)done, (long)(bytes - done), (long)(offset + done), 0, 0);
        if (moved == -EINTR)
            continue;
        if (moved <= 0)
            return moved ? moved : -ENODATA;
        done += (uint64_t)moved;
    }
    return 0;
}

#endif
