/* Guesses that make writing a log faster: how far away a channel's reader is, and which memory will be
 * written next. They choose instructions and never what is written, so a replay need not repeat them. */
#ifndef KEEL_LOG_FORECAST_H
#define KEEL_LOG_FORECAST_H

#include "log/log.h"

enum {
    KEEL_LEAST_UNCACHED_BYTES = 4096, /* for less, waiting for memory costs more than it saves */
    KEEL_MOST_DISTANCE = 7,
};

/* Takes a sample, if the reader has credited a segment since the last. It is truest when the writer has not
 * looked at the stream's head since. */
void keel_forecast_distance(struct keel_log *log, int channel);

/* Whether a payload should go straight to memory. A reader that shares no cache with the writer, on another
 * die or socket, gets it from there several times faster than from the writer's cache. */
static inline bool keel_forecast_uncached(const struct keel_stream *channel, size_t bytes)
{
    return bytes >= KEEL_LEAST_UNCACHED_BYTES && channel->distance > KEEL_MOST_DISTANCE / 2;
}

/* For the start of a wait: sets the log's `cold` to what will be written next, if the rank goes on as it has
 * since it last waited. The line that the reader is polling is left out. */
void keel_forecast_writes(struct keel_log *log);

/* Once the span of `cold` has been fetched, and there are more bytes. */
void keel_forecast_next_slot(struct keel_log *log);

#endif
