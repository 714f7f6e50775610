/* Sizes and times, as users write and read them. */
#ifndef KEEL_JOB_UNITS_H
#define KEEL_JOB_UNITS_H

#include <stdbool.h>
#include <stdint.h>

/* "4096", "256M", "1.5GiB": units are powers of 1024. */
bool keel_parse_size(const char *text, uint64_t *bytes);

/* "500ms", "10s", "5m", "1h", or seconds with no unit. */
bool keel_parse_time(const char *text, uint64_t *ns);

/* Digits alone, up to INT_MAX. */
bool keel_parse_count(const char *text, int *count);

/* Returned by value, so that several can stand in one printf. */
struct keel_phrase {
    char text[24];
};

struct keel_phrase keel_size_phrase(uint64_t bytes);
struct keel_phrase keel_time_phrase(uint64_t ns);

#endif
