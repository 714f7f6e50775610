/* The C library's sources of randomness, journalled. */
#include <errno.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/bits.h"
#include "rank/reading.h"

/* The kernel gives this much in one go, whatever signals come. */
enum { WHOLE_BYTES = 256 };

struct draw {
    size_t bytes;
    unsigned flags;
};

static bool draw_bytes(const void *what, void *value)
{
    const struct draw *draw = what;
    return syscall(SYS_getrandom, value, draw->bytes, draw->flags) == (long)draw->bytes;
}

ssize_t getrandom(void *buffer, size_t length, unsigned int flags)
{
    if (!length || flags & GRND_RANDOM) /* may come short */
        return syscall(SYS_getrandom, buffer, length, flags);
    size_t done = 0;
    while (done < length) {
        const struct draw draw = {keel_min(length - done, WHOLE_BYTES), flags};
        if (keel_read(KEEL_SOURCE_RANDOM, draw_bytes, &draw, (char *)buffer + done, draw.bytes) ==
            KEEL_READING_FAILED)
            return done ? (ssize_t)done : -1;
        done += draw.bytes;
    }
    return (ssize_t)done;
}

int getentropy(void *buffer, size_t length)
{
    if (length > WHOLE_BYTES) {
        errno = EIO;
        return -1;
    }
    ssize_t got;
    do
        got = getrandom(buffer, length, 0);
    while (got < 0 && errno == EINTR);
    return got < 0 ? -1 : 0;
}
