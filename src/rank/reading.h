/* Readings: what the program gets from outside by other ways than messages, journalled so that a replay
 * gets the same. Only the thread that called Keel last is journalled, and only outside Keel. */
#ifndef KEEL_RANK_READING_H
#define KEEL_RANK_READING_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum keel_source {
    KEEL_SOURCE_RANDOM = 1,
    KEEL_SOURCE_SPACE,                         /* plus 0 to 4 for the calls that tell free disk and memory */
    KEEL_SOURCE_USAGE = KEEL_SOURCE_SPACE + 5, /* plus 0 to 2 for children, self and thread */
    KEEL_SOURCE_CLOCK = KEEL_SOURCE_USAGE + 3, /* plus the clock's id */
    KEEL_SOURCE_TIMEOUT = UINT16_MAX - 2,      /* a wait gave up: see deadline.c */
    KEEL_SOURCE_COUNT = UINT16_MAX - 1,        /* UINT16_MAX is the engine's, for a loan's hint */
};

enum keel_reading {
    KEEL_READING_FAILED,   /* `read` did; errno is as it left it */
    KEEL_READING_FRESH,    /* from `read` */
    KEEL_READING_RECALLED, /* from the journal */
    KEEL_READING_SURPLUS,  /* from `read`, in a replay whose journal has no such entry here */
};

/* `read` fills `value`, and returns whether it could. `bytes` is at most KEEL_READING_MAX_BYTES. */
enum keel_reading keel_read(uint16_t source, bool (*read)(const void *what, void *value), const void *what,
                            void *value, size_t bytes);

#endif
