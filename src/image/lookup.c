#include "image/lookup.h"

#include "base/bits.h"

enum { FIRST_SLOTS = 256 };

/* Of an open hash table, which is at most half full. */
struct slot {
    uint64_t key;
    uint32_t index;
    bool used;
};

static size_t slot_count(const struct keel_lookup *lookup)
{
    return KEEL_TABLE_COUNT(&lookup->slots, struct slot);
}

static struct slot *slot_at(const struct keel_lookup *lookup, uint64_t place)
{
    return (struct slot *)lookup->slots.items + (place & (slot_count(lookup) - 1));
}

static void put(const struct keel_lookup *lookup, struct slot slot)
{
    uint64_t place = keel_scramble(slot.key);
    while (slot_at(lookup, place)->used)
        place++;
    *slot_at(lookup, place) = slot;
}

static bool grow(struct keel_lookup *lookup)
{
    const size_t count = slot_count(lookup), bytes = keel_max(4 * count, FIRST_SLOTS) * sizeof(struct slot);
    struct keel_lookup wider = {.count = lookup->count};
    if (!keel_table_reserve(&wider.slots, bytes))
        return false;
    wider.slots.bytes = bytes;
    /* From an empty slot on, so that the items of a key keep their order. */
    size_t first = 0;
    while (count && slot_at(lookup, first)->used)
        first++;
    for (size_t place = first; place < first + count; place++)
        if (slot_at(lookup, place)->used)
            put(&wider, *slot_at(lookup, place));
    keel_lookup_fini(lookup);
    *lookup = wider;
    return true;
}

void keel_lookup_add(struct keel_lookup *lookup, uint64_t key, uint32_t index)
{
    if (lookup->slots.failed || (2 * lookup->count == slot_count(lookup) && !grow(lookup))) {
        lookup->slots.failed = true;
        return;
    }
    put(lookup, (struct slot){key, index, true});
    lookup->count++;
}

bool keel_lookup_next(struct keel_lookup_search *search)
{
    while (search->lookup->count) {
        const struct slot *slot = slot_at(search->lookup, keel_scramble(search->key) + search->probes++);
        search->index = slot->index;
        if (!slot->used || slot->key == search->key)
            return slot->used;
    }
    return false;
}

void keel_lookup_fini(struct keel_lookup *lookup)
{
    keel_table_fini(&lookup->slots);
    lookup->count = 0;
}
