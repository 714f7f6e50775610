/* Combining a message as it arrives, straight from the sender's log, which saves a copy. */
#include "base/bits.h"
#include "collective/plan.h"

static void combine(const struct keel_flight *flight, size_t offset, const char *theirs, size_t bytes)
{
    const struct keel_combiner *combiner = &flight->plan->collective.combiner;
    const struct keel_step *step = flight->step;
    const char *left = step->left ? (const char *)step->left + offset : theirs;
    const char *right = step->right ? (const char *)step->right + offset : theirs;
    combiner->apply(combiner->state, (char *)step->data.base + offset, left, right,
                    bytes / combiner->element_bytes);
}

/* Pieces come in order, but may end within an element. */
static void fold(void *base, size_t offset, const void *in, size_t bytes)
{
    struct keel_flight *flight = base;
    const size_t element_bytes = flight->plan->collective.combiner.element_bytes;
    const size_t begun = offset % element_bytes;
    const size_t head = begun ? keel_min(bytes, element_bytes - begun) : 0;
    const size_t tail = (bytes - head) % element_bytes;
    if (head) {
        memcpy(flight->ragged + begun, in, head);
        if (begun + head == element_bytes)
            combine(flight, offset - begun, flight->ragged, element_bytes);
    }
    combine(flight, offset + head, (const char *)in + head, bytes - head - tail);
    if (tail)
        memcpy(flight->ragged, (const char *)in + bytes - tail, tail);
}

const struct keel_layout keel_folding = {.sink = fold};
