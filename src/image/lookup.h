/* Finds the items of a table that have a key, without malloc, so that ten thousand descriptors or mappings do
 * not each look at all the others. */
#ifndef KEEL_IMAGE_LOOKUP_H
#define KEEL_IMAGE_LOOKUP_H

#include "image/table.h"

/* Starts zeroed. Without memory it drops items, and its table is `failed`. */
struct keel_lookup {
    struct keel_table slots;
    size_t count;
};

/* Items are added in the order of their indices. */
void keel_lookup_add(struct keel_lookup *lookup, uint64_t key, uint32_t index);

struct keel_lookup_search {
    const struct keel_lookup *lookup;
    uint64_t key;
    size_t probes;
    uint32_t index; /* what was found */
};

/* Finds the next item with the key, in the order in which they were added. */
bool keel_lookup_next(struct keel_lookup_search *search);

#define KEEL_LOOKUP_EACH(found, in, with_key) \
    for (struct keel_lookup_search found = {.lookup = (in), .key = (with_key)}; keel_lookup_next(&(found));)

void keel_lookup_fini(struct keel_lookup *lookup);

#endif
