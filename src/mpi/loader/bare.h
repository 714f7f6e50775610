/* The little that the audit library needs of a C library. It has none: the dynamic loader would load a second
 * copy for it, into every process of a job and into every image. */
#ifndef KEEL_MPI_LOADER_BARE_H
#define KEEL_MPI_LOADER_BARE_H

#include <stdbool.h>
#include <stddef.h>

/* What follows `prefix` in `text`, or NULL if `text` does not begin with it. */
static inline const char *keel_bare_after(const char *text, const char *prefix)
{
    while (*prefix && *text == *prefix)
        text++, prefix++;
    return *prefix ? NULL : text;
}

/* Appends as much of `more` as fits in a string of `size` bytes, and returns the new length. */
static inline size_t keel_bare_append(char *text, size_t size, const char *more)
{
    size_t length = 0;

    while (text[length])
        length++;
    while (*more && length + 1 < size)
        text[length++] = *more++;
    text[length] = '\0';
    return length;
}

/* Ends this process, and its job if it has one, with `reason` said once. `agent` and `rank` are the values of
 * KEEL_ENV_AGENT and KEEL_ENV_RANK. */
_Noreturn void keel_bare_abort(const char *agent, const char *rank, const char *reason);

#endif
