/* Sets of bytes, as sorted ranges that neither overlap nor touch. A zeroed set is empty. */
#ifndef KEEL_JOB_UNDO_SPANS_H
#define KEEL_JOB_UNDO_SPANS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct keel_span {
    uint64_t start, end;
};

struct keel_spans {
    struct keel_span *items;
    size_t count;
};

void keel_spans_clear(struct keel_spans *set);
void keel_spans_add(struct keel_spans *set, struct keel_span span);
void keel_spans_remove(struct keel_spans *set, struct keel_span span);
bool keel_spans_touch(const struct keel_spans *set, struct keel_span span);
bool keel_spans_overlap(const struct keel_spans *a, const struct keel_spans *b);

/* The first part of `span` that is not in the set; empty if there is none. */
struct keel_span keel_spans_gap(const struct keel_spans *set, struct keel_span span);

/* Makes room for one more item at the end of an array that holds `count`. The process ends if memory has
 * run out, which leaves the store fit to be resumed. */
void *keel_undo_grow(void *items, size_t count, size_t item_bytes);

#endif
