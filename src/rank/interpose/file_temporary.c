/* Temporary files and folders. The C library creates one in the same breath as it chooses the name, too late
 * to announce it, so in a protected job the name is chosen here. It comes from getrandom, which is
 * journalled, so a replay chooses the same one. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "base/bits.h"
#include "base/clock.h"
#include "rank/files/ask.h"
#include "rank/interpose/next.h"

enum { FOLDER = -1, LETTERS = 6, MOST_TRIES = 1 << 16 };

static void choose(char name[LETTERS])
{
    static const char alphabet[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
    uint64_t chance;
    if (getrandom(&chance, sizeof chance, GRND_NONBLOCK) != sizeof chance)
        chance = keel_scramble(keel_now_ns());
    for (int i = 0; i < LETTERS; i++, chance /= sizeof alphabet - 1)
        name[i] = alphabet[chance % (sizeof alphabet - 1)];
}

static int make(char *pattern, int suffix, int flags)
{
    const size_t length = strlen(pattern);
    if (suffix < 0 || length < LETTERS + (size_t)suffix ||
        strncmp(pattern + length - suffix - LETTERS, "XXXXXX", LETTERS) != 0) {
        errno = EINVAL;
        return -1;
    }
    const int saved_errno = errno;
    for (int tries = 0; tries < MOST_TRIES; tries++) {
        choose(pattern + length - suffix - LETTERS);
        errno = saved_errno;
        const int made = flags == FOLDER
                             ? mkdir(pattern, 0700)
                             : open(pattern, (flags & ~O_ACCMODE) | O_RDWR | O_CREAT | O_EXCL, 0600);
        if (made >= 0 || errno != EEXIST)
            return made;
    }
    return -1;
}

static int make_file(char *pattern, int suffix, int flags)
{
    return keel_files_protected() ? make(pattern, suffix, flags & ~O_ACCMODE)
                                  : KEEL_NEXT(mkostemps)(pattern, suffix, flags);
}

int mkstemp(char *pattern)
{
    return make_file(pattern, 0, 0);
}

int mkstemp64(char *pattern)
{
    return make_file(pattern, 0, O_LARGEFILE);
}

int mkostemp(char *pattern, int flags)
{
    return make_file(pattern, 0, flags);
}

int mkostemp64(char *pattern, int flags)
{
    return make_file(pattern, 0, flags | O_LARGEFILE);
}

int mkstemps(char *pattern, int suffix)
{
    return make_file(pattern, suffix, 0);
}

int mkstemps64(char *pattern, int suffix)
{
    return make_file(pattern, suffix, O_LARGEFILE);
}

int mkostemps(char *pattern, int suffix, int flags)
{
    return make_file(pattern, suffix, flags);
}

int mkostemps64(char *pattern, int suffix, int flags)
{
    return make_file(pattern, suffix, flags | O_LARGEFILE);
}

char *mkdtemp(char *pattern)
{
    if (!keel_files_protected())
        return KEEL_NEXT(mkdtemp)(pattern);
    return make(pattern, 0, FOLDER) == 0 ? pattern : NULL;
}
