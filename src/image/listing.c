/* The list of mappings for an image.
 *
 * Only smaps has a mapping's flags, and it looks at every page to give them, in the logs too: that can take
 * longer than writing a small image. So the flags are remembered for as long as the mappings stay the same.
 */
#include <stdatomic.h>

#include "image/hash.h"
#include "image/saver.h"
#include "image/sys.h"

enum { MOST_REMEMBERED = 1024 };

static atomic_bool flags_changed;

static struct {
    uint64_t hash; /* of the headings; 0 if nothing is remembered */
    struct {
        uint64_t copied_bytes;
        uint32_t flags;
        bool device;
    } mappings[MOST_REMEMBERED];
} last;

void keel_image_note_remapping(void)
{
    atomic_store_explicit(&flags_changed, true, memory_order_relaxed);
}

/* The same for the texts of maps and smaps. */
static uint64_t hash_headings(const char *text)
{
    uint64_t hash = 0;
    for (const char *end; (end = strchr(text, '\n')); text = end + 1)
        if (*text < 'A' || *text > 'Z')
            hash = keel_image_hash(hash, text, (size_t)(end - text));
    return hash;
}

long keel_listing_read(struct keel_listing *listing, struct keel_table *text)
{
    *listing = (struct keel_listing){0};
    if (!atomic_exchange(&flags_changed, false) && last.hash)
        listing->remembered =
            keel_table_read(text, "/proc/thread-self/maps") >= 0 && hash_headings(text->items) == last.hash;
    last.hash = 0;
    const long result = listing->remembered ? 0 : keel_table_read(text, "/proc/thread-self/smaps");
    if (result == 0) {
        listing->hash = hash_headings(text->items);
        listing->rest = text->items;
    }
    return result;
}

bool keel_listing_next(struct keel_listing *listing, struct keel_mapping *mapping)
{
    if (!keel_maps_next(&listing->rest, mapping))
        return false;
    const size_t index = listing->count++;
    if (listing->remembered) {
        mapping->flags = last.mappings[index].flags;
        mapping->device = last.mappings[index].device;
        mapping->copied_bytes = keel_max(last.mappings[index].copied_bytes, 1);
    } else if (index < MOST_REMEMBERED) {
        last.mappings[index].copied_bytes = mapping->copied_bytes;
        last.mappings[index].flags = mapping->flags;
        last.mappings[index].device = mapping->device;
    }
    return true;
}

void keel_listing_remember(const struct keel_listing *listing)
{
    if (listing->count <= MOST_REMEMBERED)
        last.hash = listing->hash;
}
