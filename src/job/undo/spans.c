#include "job/undo/spans.h"

#include <stdlib.h>
#include <string.h>

#include "base/bits.h"
#include "job/memory.h"

void *keel_undo_grow(void *items, size_t count, size_t item_bytes)
{
    if (count & (count - 1))
        return items;
    return keel_needed(reallocarray(items, count ? 2 * count : 1, item_bytes));
}

void keel_spans_clear(struct keel_spans *set)
{
    free(set->items);
    *set = (struct keel_spans){0};
}

/* The first item that ends after `offset`. */
static size_t find(const struct keel_spans *set, uint64_t offset)
{
    size_t low = 0, high = set->count;
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (set->items[middle].end > offset)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

/* Puts one span in the place of the items from `first` to `end`, which may be none. */
static void replace(struct keel_spans *set, size_t first, size_t end, struct keel_span span)
{
    if (first == end)
        set->items = keel_undo_grow(set->items, set->count, sizeof span);
    memmove(set->items + first + 1, set->items + end, (set->count - end) * sizeof span);
    set->items[first] = span;
    set->count = set->count + 1 - (end - first);
}

void keel_spans_add(struct keel_spans *set, struct keel_span span)
{
    if (span.start >= span.end)
        return;
    const size_t first = span.start ? find(set, span.start - 1) : 0;
    size_t end = first;
    for (; end < set->count && set->items[end].start <= span.end; end++) {
        span.start = keel_min(span.start, set->items[end].start);
        span.end = keel_max(span.end, set->items[end].end);
    }
    replace(set, first, end, span);
}

void keel_spans_remove(struct keel_spans *set, struct keel_span span)
{
    while (keel_spans_touch(set, span)) {
        const size_t at = find(set, span.start);
        const struct keel_span old = set->items[at];
        set->count--;
        memmove(set->items + at, set->items + at + 1, (set->count - at) * sizeof span);
        keel_spans_add(set, (struct keel_span){old.start, span.start});
        keel_spans_add(set, (struct keel_span){span.end, old.end});
    }
}

bool keel_spans_touch(const struct keel_spans *set, struct keel_span span)
{
    const size_t at = find(set, span.start);
    return span.start < span.end && at < set->count && set->items[at].start < span.end;
}

bool keel_spans_overlap(const struct keel_spans *a, const struct keel_spans *b)
{
    for (size_t i = 0; i < a->count; i++)
        if (keel_spans_touch(b, a->items[i]))
            return true;
    return false;
}

struct keel_span keel_spans_gap(const struct keel_spans *set, struct keel_span span)
{
    size_t at = find(set, span.start);
    if (at < set->count && set->items[at].start <= span.start)
        span.start = set->items[at++].end;
    if (at < set->count)
        span.end = keel_min(span.end, set->items[at].start);
    return span.start < span.end ? span : (struct keel_span){0};
}
