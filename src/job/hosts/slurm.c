/* The hosts of a Slurm allocation, from the variables that Slurm sets in it. */
#include <ctype.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "job/hosts/list.h"

struct expansion {
    struct keel_host_list *list;
    struct keel_error *why;
    char name[KEEL_HOST_NAME_BYTES];
};

static enum keel_status malformed(struct keel_error *why)
{
    return keel_fail(why, KEEL_ERR_ARGUMENT, "it is not in Slurm's form");
}

static bool read_number(const char **text, unsigned long *number)
{
    char *end;
    if (!isdigit((unsigned char)**text))
        return false;
    *number = strtoul(*text, &end, 10);
    *text = end;
    return *number <= INT_MAX;
}

static enum keel_status expand(struct expansion *expansion, size_t length, const char *pattern,
                               const char *end);

/* "01-04,7]", and then the rest of the pattern for each of those numbers. */
static enum keel_status expand_ranges(struct expansion *expansion, size_t length, const char *ranges,
                                      const char *end)
{
    const char *close = memchr(ranges, ']', (size_t)(end - ranges));
    enum keel_status status = close ? KEEL_OK : malformed(expansion->why);
    for (const char *at = ranges; !status && at <= close; at++) {
        const char *first = at;
        unsigned long low, high;
        if (!read_number(&at, &low))
            return malformed(expansion->why);
        const int width = (int)(at - first);
        high = low;
        if ((*at == '-' && (at++, !read_number(&at, &high))) || high < low || (*at != ',' && at != close))
            return malformed(expansion->why);
        for (unsigned long number = low; number <= high && !status; number++) {
            const size_t room = sizeof expansion->name - length;
            const size_t added = (size_t)snprintf(expansion->name + length, room, "%0*lu", width, number);
            status =
                added < room ? expand(expansion, length + added, close + 1, end) : malformed(expansion->why);
        }
    }
    return status;
}

/* Adds the hosts that begin with `length` characters of the name so far, and go on as the pattern says. */
static enum keel_status expand(struct expansion *expansion, size_t length, const char *pattern,
                               const char *end)
{
    for (; pattern < end && *pattern != '['; pattern++) {
        if (length + 1 >= sizeof expansion->name)
            return malformed(expansion->why);
        expansion->name[length++] = *pattern;
    }
    return pattern < end ? expand_ranges(expansion, length, pattern + 1, end)
                         : keel_host_list_add(expansion->list, expansion->name, length, 1, expansion->why);
}

/* "a[1-3,7],b,rack[1-2]-n[01-16]". */
static enum keel_status read_nodes(struct keel_host_list *list, const char *text, struct keel_error *why)
{
    struct expansion expansion = {.list = list, .why = why};
    enum keel_status status = KEEL_OK;
    for (const char *end = text; *text && !status; text = end = *end ? end + 1 : end) {
        for (bool inside = false; *end && (inside || *end != ','); end++)
            inside = *end == '[' || (inside && *end != ']');
        status = expand(&expansion, 0, text, end);
    }
    return status;
}

/* "4(x2),3": a count for each host from `first` on. */
static enum keel_status read_counts(struct keel_host_list *list, size_t first, const char *text,
                                    struct keel_error *why)
{
    size_t host = first;
    do {
        unsigned long slots, hosts = 1;
        if (!read_number(&text, &slots) || !slots)
            return malformed(why);
        if (!strncmp(text, "(x", 2) && (text += 2, !read_number(&text, &hosts) || *text++ != ')'))
            return malformed(why);
        for (; hosts && host < list->count; hosts--)
            list->entries[host++].slots = (int)slots;
    } while (*text++ == ',');
    return text[-1] ? malformed(why) : KEEL_OK;
}

enum keel_status keel_host_list_from_slurm(struct keel_host_list *list, struct keel_error *why)
{
    const char *nodes = getenv("SLURM_JOB_NODELIST");
    const char *counts_name =
        getenv("SLURM_TASKS_PER_NODE") ? "SLURM_TASKS_PER_NODE" : "SLURM_JOB_CPUS_PER_NODE";
    const char *counts = getenv(counts_name);
    const size_t first = list->count;
    if (!nodes || !getenv("SLURM_JOB_ID"))
        return KEEL_OK;
    if (read_nodes(list, nodes, why))
        return keel_fail(why, why->status, "cannot use SLURM_JOB_NODELIST: %s; give --hosts", why->text);
    if (counts && read_counts(list, first, counts, why))
        return keel_fail(why, why->status, "cannot use %s: %s; give --hosts", counts_name, why->text);
    return KEEL_OK;
}
