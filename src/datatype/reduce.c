#include "datatype/reduce.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/bits.h"
#include "datatype/kernels.h"

enum { BATCH_BYTES = 8192 };

static void give_left(void *out, const void *left, const void *right, size_t count)
{
    (void)right;
    if (out != left && count > 0)
        memcpy(out, left, count);
}

static void give_right(void *out, const void *left, const void *right, size_t count)
{
    give_left(out, right, left, count); // NOLINT(readability-suspicious-call-argument)
}

bool keel_reduction_init(struct keel_reduction *reduction, enum keel_operation operation,
                         enum keel_element element)
{
    if ((unsigned)operation >= KEEL_OPERATIONS || (unsigned)element >= KEEL_ELEMENTS)
        return false;
    *reduction = (struct keel_reduction){.operation = (uint8_t)operation, .element = (uint8_t)element};
    if (operation == KEEL_REPLACE || operation == KEEL_NO_OP) {
        reduction->element_bytes = 1;
        reduction->kernel = operation == KEEL_REPLACE ? give_left : give_right;
    } else {
        reduction->element_bytes = keel_element_bytes(element);
        reduction->kernel = keel_kernel(operation, element, keel_widest());
        reduction->commutes = true;
    }
    return reduction->kernel != NULL;
}

/* Room for the two operands of some elements, laid out as the program expects them. */
struct scratch {
    _Alignas(KEEL_LINE_BYTES) char small[2 * BATCH_BYTES];
    char *large;
    size_t elements;
    void *in, *inout;
};

/* The program's function may copy whole structures, so the padding of the last is given room too. */
static void scratch_init(struct scratch *scratch, const struct keel_layout *layout, size_t count)
{
    size_t step = layout->extent < 0 ? -(size_t)layout->extent : (size_t)layout->extent;
    size_t span = (size_t)(layout->true_ub - layout->true_lb);
    /* Elements that interleave or overlap are taken one by one. */
    scratch->elements = step < span ? 1 : keel_min(count, keel_max(BATCH_BYTES / 2 / step, 1));
    ptrdiff_t low;
    ptrdiff_t high;
    keel_layout_span(layout, scratch->elements, &low, &high);
    size_t margin = step > span ? keel_round_up(step - span, KEEL_LINE_BYTES) : 0;
    size_t before = margin + (size_t)low % KEEL_LINE_BYTES;
    size_t half = keel_round_up(before + (size_t)(high - low) + margin, KEEL_LINE_BYTES);

    scratch->large = half > BATCH_BYTES ? calloc(2, half) : NULL;
    if (half > BATCH_BYTES && !scratch->large) {
        fprintf(stderr,
                "keel: no memory is left for the operands of a user-defined reduction (2 x %zu bytes)\n",
                half);
        abort();
    }
    char *memory = scratch->large ? scratch->large : memset(scratch->small, 0, 2 * half);
    scratch->in = keel_displace(memory + before, -low);
    scratch->inout = keel_displace(scratch->in, (ptrdiff_t)half);
}

static void apply_through_scratch(const struct keel_reduction *reduction, char *out, const char *left,
                                  const char *right, size_t count)
{
    const struct keel_layout *layout = reduction->user.layout;
    struct scratch scratch;
    scratch_init(&scratch, layout, count);
    for (size_t done = 0; done < count; done += scratch.elements) {
        size_t now = keel_min(scratch.elements, count - done);
        size_t offset = done * layout->size;
        struct keel_data in = keel_layout_data(layout, scratch.in, now);
        struct keel_data inout = keel_layout_data(layout, scratch.inout, now);
        keel_data_unpack(&in, 0, left + offset, in.bytes);
        keel_data_unpack(&inout, 0, right + offset, inout.bytes);
        reduction->user.call(reduction, scratch.in, scratch.inout, now);
        keel_data_pack(&inout, 0, out + offset, inout.bytes);
    }
    free(scratch.large);
}

/* Whether the program's function can work on packed elements where they are. */
static bool usable_as_packed(const struct keel_layout *layout, const void *out, const void *left)
{
    size_t alignment = keel_min(layout->size & -layout->size, _Alignof(max_align_t));
    return keel_layout_is_run(layout, SIZE_MAX) && out != left &&
           ((uintptr_t)out | (uintptr_t)left) % alignment == 0;
}

void keel_reduction_apply(const void *reduction, void *out, const void *left, const void *right, size_t count)
{
    const struct keel_reduction *self = reduction;
    const struct keel_layout *layout = self->user.layout;
    if (self->kernel) {
        self->kernel(out, left, right, count);
    } else if (count == 0 || layout->size == 0) {
        return;
    } else if (usable_as_packed(layout, out, left)) {
        give_right(out, left, right, count * layout->size);
        self->user.call(self, keel_displace(left, -layout->true_lb), keel_displace(out, -layout->true_lb),
                        count);
    } else {
        apply_through_scratch(self, out, left, right, count);
    }
}

static void accumulate_in_batches(const struct keel_reduction *reduction, const struct keel_data *target,
                                  size_t offset, const char *in, size_t bytes)
{
    _Alignas(KEEL_LINE_BYTES) char batch[BATCH_BYTES];
    size_t most = sizeof batch - sizeof batch % reduction->element_bytes;
    for (size_t done = 0; done < bytes; done += most) {
        size_t now = keel_min(most, bytes - done);
        keel_data_pack(target, offset + done, batch, now);
        reduction->kernel(batch, in + done, batch, now / reduction->element_bytes);
        keel_data_unpack(target, offset + done, batch, now);
    }
}

void keel_reduction_accumulate(const struct keel_reduction *reduction, const struct keel_data *target,
                               size_t offset, const void *in, size_t bytes)
{
    if (reduction->operation == KEEL_NO_OP || bytes == 0)
        return;
    if (reduction->operation == KEEL_REPLACE) {
        keel_data_unpack(target, offset, in, bytes);
    } else if (target->layout) {
        accumulate_in_batches(reduction, target, offset, in, bytes);
    } else {
        char *values = (char *)target->base + offset;
        reduction->kernel(values, in, values, bytes / reduction->element_bytes);
    }
}
