#include <stdlib.h>

#include "datatype/kernels.h"
#include "unit.h"

enum { COUNT = 203, ROOM = 32 * COUNT + 8 };

/* Many bytes are 0 or 0xff, which makes zeros, ties and NaNs common. */
static void fill(uint64_t *seed, unsigned char *bytes)
{
    for (size_t i = 0; i < ROOM; i++)
        bytes[i] = (unsigned char)(draw(seed, 2) ? draw(seed, 256) : 0xff * draw(seed, 2));
}

static void check_widths(uint64_t *seed, enum keel_operation operation, enum keel_element element)
{
    static unsigned char left[ROOM];
    static unsigned char right[ROOM];
    static unsigned char expected[ROOM];
    static unsigned char out[ROOM];
    size_t size = keel_element_bytes(element);
    fill(seed, left);
    fill(seed, right);
    for (size_t i = 0; i < COUNT; i++)
        keel_kernel(operation, element, KEEL_WIDTH_BASE)(expected + i * size, left + 1 + i * size,
                                                         right + 3 + i * size, 1);
    for (enum keel_width width = KEEL_WIDTH_BASE; width <= keel_widest(); width++) {
        keel_kernel_fn *kernel = keel_kernel(operation, element, width);
        fill(seed, out);
        kernel(out, left + 1, right + 3, COUNT);
        assert_memory_equal(out, expected, COUNT * size);
        kernel(memcpy(out, left + 1, COUNT * size), out, right + 3, COUNT);
        assert_memory_equal(out, expected, COUNT * size);
        kernel(memcpy(out, right + 3, COUNT * size), left + 1, out, COUNT);
        assert_memory_equal(out, expected, COUNT * size);
    }
}

static void results_do_not_depend_on_width_place_or_old_bytes(void **state)
{
    (void)state;
    uint64_t seed = 1;
    int kernels = 0;
    for (enum keel_operation operation = 0; operation < KEEL_OPERATIONS; operation++) {
        for (enum keel_element element = 0; element < KEEL_ELEMENTS; element++) {
            if (keel_kernel(operation, element, KEEL_WIDTH_BASE)) {
                check_widths(&seed, operation, element);
                kernels++;
            }
        }
    }
    assert_true(kernels >= 130);
}

static struct keel_reduction predefined(enum keel_operation operation, enum keel_element element)
{
    struct keel_reduction reduction;
    assert_true(keel_reduction_init(&reduction, operation, element));
    return reduction;
}

static void integers_follow_their_sign(void **state)
{
    (void)state;
    static const struct {
        enum keel_operation operation;
        enum keel_element element;
        int16_t results[3];
    } cases[] = {
        {KEEL_MAX, KEEL_INT16, {6, 5, 300}},      {KEEL_MAX, KEEL_UINT16, {-3, 5, 300}},
        {KEEL_MIN, KEEL_INT16, {-3, 0, 300}},     {KEEL_MIN, KEEL_UINT16, {6, 0, 300}},
        {KEEL_SUM, KEEL_INT16, {3, 5, 600}},      {KEEL_PROD, KEEL_INT16, {-18, 0, 90000 - 65536}},
        {KEEL_LAND, KEEL_INT16, {1, 0, 1}},       {KEEL_LOR, KEEL_INT16, {1, 1, 1}},
        {KEEL_LXOR, KEEL_INT16, {0, 1, 0}},       {KEEL_BAND, KEEL_INT16, {4, 0, 300}},
        {KEEL_BOR, KEEL_INT16, {-1, 5, 300}},     {KEEL_BXOR, KEEL_INT16, {-5, 5, 0}},
        {KEEL_REPLACE, KEEL_INT16, {-3, 0, 300}}, {KEEL_NO_OP, KEEL_INT16, {6, 5, 300}},
    };
    for (size_t i = 0; i < KEEL_COUNT_OF(cases); i++) {
        struct keel_reduction reduction = predefined(cases[i].operation, cases[i].element);
        int16_t out[3];
        keel_reduction_apply(&reduction, out, (int16_t[]){-3, 0, 300}, (int16_t[]){6, 5, 300},
                             sizeof out / reduction.element_bytes);
        assert_memory_equal(out, cases[i].results, sizeof out);
    }
}

static void refuses_kernels_that_do_not_exist(void **state)
{
    (void)state;
    struct keel_reduction reduction;
    assert_false(keel_reduction_init(&reduction, KEEL_BAND, KEEL_DOUBLE));
    assert_false(keel_reduction_init(&reduction, KEEL_SUM, KEEL_OPAQUE));
    assert_false(keel_reduction_init(&reduction, KEEL_OPERATIONS, KEEL_INT32));
    assert_false(keel_reduction_init(&reduction, KEEL_SUM, KEEL_ELEMENTS));
}

/* Elements are a long at offset 8 and another at offset 24, in 32 bytes. */
static void subtract(const struct keel_reduction *reduction, void *in, void *inout, size_t count)
{
    (void)reduction;
    assert_int_equal(((uintptr_t)in | (uintptr_t)inout) % sizeof(long), 0);
    for (size_t i = 1; i < 4 * count; i += 2)
        ((long *)inout)[i] = ((long *)in)[i] - ((long *)inout)[i];
}

static const struct keel_layout *odd_longs(void)
{
    const struct keel_layout *layout;
    assert_int_equal(keel_layout_repeat((struct keel_block){8, 8, NULL}, 2, 16, 32, &layout, NULL), KEEL_OK);
    return layout;
}

static void the_programs_function_sees_elements_laid_out_and_in_order(void **state)
{
    (void)state;
    enum { VALUES = 3000 };
    static long operands[3][VALUES];
    struct keel_reduction reduction = {.element_bytes = 16,
                                       .user = {.call = subtract, .layout = odd_longs()}};
    for (int out = 0; out < 3; out++) {
        for (long i = 0; i < VALUES; i++) {
            operands[0][i] = 7 * i;
            operands[1][i] = 2 * i;
        }
        keel_reduction_apply(&reduction, operands[out], operands[0], operands[1], VALUES / 2);
        for (long i = 0; i < VALUES; i++)
            assert_int_equal(operands[out][i], 5 * i);
    }
    keel_layout_release(reduction.user.layout);
}

static void accumulates_into_a_range_of_a_layout(void **state)
{
    (void)state;
    enum { VALUES = 3000, SKIPPED = 3 };
    static long target[2 * VALUES];
    static long in[VALUES];
    for (long i = 0; i < 2L * VALUES; i++) {
        target[i] = i;
        in[i / 2] = 1000 * (i / 2);
    }
    struct keel_data data = keel_layout_data(odd_longs(), target, VALUES / 2);
    struct keel_reduction sum = predefined(KEEL_SUM, KEEL_INT64);
    keel_reduction_accumulate(&sum, &data, SKIPPED * sizeof(long), in, (VALUES - SKIPPED) * sizeof(long));
    for (long i = 0; i < 2L * VALUES; i++)
        assert_int_equal(target[i], i % 2 == 1 && i / 2 >= SKIPPED ? i + 1000 * (i / 2 - SKIPPED) : i);
    keel_layout_release(data.layout);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(results_do_not_depend_on_width_place_or_old_bytes),
        cmocka_unit_test(integers_follow_their_sign),
        cmocka_unit_test(refuses_kernels_that_do_not_exist),
        cmocka_unit_test(the_programs_function_sees_elements_laid_out_and_in_order),
        cmocka_unit_test(accumulates_into_a_range_of_a_layout),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
