/* A job's story: what its events file says, checked and put in order for a report. */
#ifndef KEEL_CLI_REPORT_STORY_H
#define KEEL_CLI_REPORT_STORY_H

#include <jansson.h>
#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"
#include "job/buffer.h"

/* Every number of a story is finite, and from 0 up to these. */
#define KEEL_STORY_MOST_SECONDS 1e9
#define KEEL_STORY_MOST_BYTES 1e18

enum { KEEL_NO_RANK = -1 };

enum keel_turn_kind {
    KEEL_TURN_STARTED,    /* rank, host */
    KEEL_TURN_DIED,       /* rank, cause */
    KEEL_TURN_RECOVERED,  /* rank, seconds */
    KEEL_TURN_ROLLBACK,   /* cause */
    KEEL_TURN_CHECKPOINT, /* number, bytes, seconds; its time is its end */
    KEEL_TURN_COVER_LOST, /* cause */
    KEEL_TURN_COVER_REGAINED,
    KEEL_TURN_OTHER, /* only listed: `name` says what */
};

/* Something that happened. Its texts are valid UTF-8, and "" where the event has none. */
struct keel_turn {
    enum keel_turn_kind kind;
    double time; /* never less than that of the turn before */
    int rank;    /* below the story's `rows`, or KEEL_NO_RANK */
    const char *name, *cause, *host, *new_host;
    double number, bytes, seconds;
};

/* The logs at one time: the fullest, the mean, and the largest spill. */
struct keel_fill {
    double time, bytes, mean_bytes, spilt_bytes;
    double growth_seconds; /* since the reading before, on getting memory, by the rank that has spent most */
};

struct keel_route_total {
    int from, to; /* below `rows` */
    double bytes;
};

/* A buffer as an array of `type`. */
#define KEEL_ITEMS(type, buffer) ((const type *)(const void *)(buffer).bytes)
#define KEEL_ITEM_COUNT(type, buffer) ((buffer).size / sizeof(type))
#define KEEL_EACH_ITEM(type, item, buffer)              \
    for (const type *(item) = KEEL_ITEMS(type, buffer); \
         (item) && (size_t)((item)-KEEL_ITEMS(type, buffer)) < KEEL_ITEM_COUNT(type, buffer); (item)++)

struct keel_story {
    int rows;        /* ranks and aggregators; at least 1 */
    int aggregators; /* the last rows; fewer than all */
    json_t *command; /* an array, or NULL */
    const char *protect;
    bool resumed;

    struct keel_buffer turns;  /* struct keel_turn */
    struct keel_buffer fills;  /* struct keel_fill, in order of time */
    struct keel_buffer routes; /* struct keel_route_total, each pair once, the heaviest first */
    double log_limit_bytes;

    double end; /* the latest time */
    bool finished, suspended;
    double status, cover, offloaded;

    size_t events, bad_lines; /* a last line that is cut off is neither */
    json_t *kept;             /* owns the texts */
};

/* Trusts nothing in `bytes`, which need not end with a NUL. It passes over lines that are no events, and
 * fails only for want of memory, or with KEEL_ERR_CORRUPT if there are whole lines and none is an event. Free
 * the story either way. */
enum keel_status keel_story_read(struct keel_story *story, const char *bytes, size_t size,
                                 struct keel_error *why);
void keel_story_fini(struct keel_story *story);

#endif
