#include "job/units.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/bits.h"
#include "base/clock.h"

#define DIGITS "0123456789"

/* Leaves room to add times and sizes without overflow. */
#define MOST_QUANTITY 0x1p62

struct unit {
    const char *name;
    uint64_t factor;
};

static const struct unit size_units[] = {
    {"", 1},
    {"B", 1},
    {"K", KEEL_KIB},
    {"KB", KEEL_KIB},
    {"KiB", KEEL_KIB},
    {"M", KEEL_MIB},
    {"MB", KEEL_MIB},
    {"MiB", KEEL_MIB},
    {"G", KEEL_GIB},
    {"GB", KEEL_GIB},
    {"GiB", KEEL_GIB},
    {"T", 1024 * KEEL_GIB},
    {"TB", 1024 * KEEL_GIB},
    {"TiB", 1024 * KEEL_GIB},
    {NULL, 0},
};

static const struct unit time_units[] = {
    {"", KEEL_SECOND},
    {"us", KEEL_US},
    {"ms", KEEL_MS},
    {"s", KEEL_SECOND},
    {"m", 60 * KEEL_SECOND},
    {"min", 60 * KEEL_SECOND},
    {"h", 3600 * KEEL_SECOND},
    {"d", 86400 * KEEL_SECOND},
    {NULL, 0},
};

static bool parse_quantity(const char *text, const struct unit *units,
                           int (*compare)(const char *, const char *), uint64_t *quantity)
{
    const char *name = text + strspn(text, DIGITS ".");
    char *end;
    const long double number = strtold(text, &end);
    if (end == text || end != name)
        return false;
    while (units->name && compare(units->name, name) != 0)
        units++;
    if (!units->name || number * units->factor > MOST_QUANTITY)
        return false;
    *quantity = (uint64_t)(number * units->factor + 0.5L);
    return true;
}

bool keel_parse_size(const char *text, uint64_t *bytes)
{
    return parse_quantity(text, size_units, strcasecmp, bytes);
}

bool keel_parse_time(const char *text, uint64_t *ns)
{
    return parse_quantity(text, time_units, strcmp, ns);
}

bool keel_parse_count(const char *text, int *count)
{
    const unsigned long long number = strtoull(text, NULL, 10);
    if (!*text || text[strspn(text, DIGITS)] || number > INT_MAX)
        return false;
    *count = (int)number;
    return true;
}

struct keel_phrase keel_size_phrase(uint64_t bytes)
{
    static const char *const names[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    struct keel_phrase phrase;
    double number = (double)bytes;
    size_t unit = 0;
    for (; number >= 1024; unit++)
        number /= 1024;
    snprintf(phrase.text, sizeof phrase.text, "%.*f %s", unit && number < 100, number, names[unit]);
    return phrase;
}

struct keel_phrase keel_time_phrase(uint64_t ns)
{
    struct keel_phrase phrase;
    const double seconds = (double)ns / KEEL_SECOND;
    if (seconds < 1)
        snprintf(phrase.text, sizeof phrase.text, "%.0f ms", seconds * 1000);
    else if (seconds < 600)
        snprintf(phrase.text, sizeof phrase.text, "%.1f s", seconds);
    else if (seconds < 7200)
        snprintf(phrase.text, sizeof phrase.text, "%.0f min", seconds / 60);
    else
        snprintf(phrase.text, sizeof phrase.text, "%.1f h", seconds / 3600);
    return phrase;
}
