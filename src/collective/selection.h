/* The value of --collectives, which the launcher checks and the ranks act on. */
#ifndef KEEL_COLLECTIVE_SELECTION_H
#define KEEL_COLLECTIVE_SELECTION_H

#include <stdbool.h>
#include <string.h>

#include "collective/tally.h"

#define KEEL_ENV_COLLECTIVES "KEEL_COLLECTIVES"

static inline const char *keel_provider_name(enum keel_provider_id id)
{
    static const char *const names[KEEL_PROVIDERS] = {"aggregators", "ucc", "ofi"};
    return names[id];
}

/* Such a library keeps state that no image can hold. */
static inline bool keel_provider_is_outside(enum keel_provider_id id)
{
    return id != KEEL_PROVIDER_AGGREGATORS;
}

struct keel_selection {
    int count;
    enum keel_provider_id providers[KEEL_PROVIDERS]; /* in the order in which they are asked */
};

/* "auto" (or NULL), "software", or names with commas between them, each once. False for anything else. */
static inline bool keel_selection_parse(const char *text, bool has_aggregators,
                                        struct keel_selection *selection)
{
    *selection = (struct keel_selection){0};
    if (!text || !*text || !strcmp(text, "auto"))
        text = has_aggregators ? keel_provider_name(KEEL_PROVIDER_AGGREGATORS) : "software";
    if (!strcmp(text, "software"))
        return true;
    for (unsigned seen = 0;; text++) {
        const size_t length = strcspn(text, ",");
        int id = 0;
        while (id < KEEL_PROVIDERS && (strlen(keel_provider_name(id)) != length ||
                                       strncmp(keel_provider_name(id), text, length) != 0))
            id++;
        if (id == KEEL_PROVIDERS || seen & 1U << id)
            return false;
        seen |= 1U << id;
        selection->providers[selection->count++] = id;
        text += length;
        if (!*text)
            return true;
    }
}

#endif
