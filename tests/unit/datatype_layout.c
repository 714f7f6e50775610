/* Layouts against a model that lists the place of every packed byte. */
#include <stdlib.h>

#include "datatype/layout.h"
#include "unit.h"

enum { MOST_BYTES = 20000, MOST_BLOCKS = 12, CASES = 1500 };

struct model {
    const struct keel_layout *layout;
    ptrdiff_t extent;
    size_t size;
    ptrdiff_t *places;
};

static const struct model one_byte = {.extent = 1, .size = 1, .places = (ptrdiff_t[]){0}};

static void model_free(struct model model)
{
    keel_layout_release(model.layout);
    if (model.places != one_byte.places)
        free(model.places);
}

static void model_add(struct model *model, const struct model *part, ptrdiff_t place, size_t count)
{
    model->places = realloc(model->places, (model->size + count * part->size + 1) * sizeof(ptrdiff_t));
    assert_non_null(model->places);
    for (size_t i = 0; i < count; i++)
        for (size_t j = 0; j < part->size; j++)
            model->places[model->size++] = place + (ptrdiff_t)i * part->extent + part->places[j];
}

/* Often the value that would let two loops fold into one. */
static ptrdiff_t draw_step(uint64_t *seed, ptrdiff_t snug)
{
    switch (draw(seed, 6)) {
    case 0:
        return -snug - (ptrdiff_t)draw(seed, 9);
    case 1:
    case 2:
        return snug + (ptrdiff_t)draw(seed, 9);
    case 3:
        return 2 * snug;
    default:
        return snug;
    }
}

static size_t draw_count(uint64_t *seed, const struct model *part, size_t copies)
{
    size_t count = draw(seed, 3) ? 1 + draw(seed, 3) : draw(seed, part->layout ? 12 : 90);
    return copies * count * part->size > MOST_BYTES ? 0 : count;
}

static struct model draw_model(uint64_t *seed, int depth);

static struct model draw_repeat(uint64_t *seed, int depth)
{
    struct model part = draw_model(seed, depth - 1);
    struct model model = {0};
    size_t copies = draw(seed, 2) ? 1 + draw(seed, 3) : draw(seed, 20);
    struct keel_block block = {(ptrdiff_t)draw(seed, 3) * 4, draw_count(seed, &part, copies), part.layout};
    ptrdiff_t stride = draw_step(seed, (ptrdiff_t)block.count * part.extent);
    for (size_t i = 0; i < copies; i++)
        model_add(&model, &part, block.place + (ptrdiff_t)i * stride, block.count);
    model.extent = draw_step(seed, (ptrdiff_t)copies * stride);
    assert_int_equal(keel_layout_repeat(block, copies, stride, model.extent, &model.layout, NULL), KEEL_OK);
    model_free(part);
    return model;
}

static struct model draw_list(uint64_t *seed, int depth)
{
    struct model parts[] = {draw_model(seed, depth - 1), draw_model(seed, depth - 1)};
    struct model model = {0};
    struct keel_block blocks[MOST_BLOCKS];
    size_t count = draw(seed, MOST_BLOCKS);
    size_t kinds = 1 + draw(seed, 2);
    size_t same_count = draw(seed, 2) ? draw_count(seed, parts, count * keel_max(parts[1].size, 1)) : 0;
    ptrdiff_t place = 0;
    for (size_t i = 0; i < count; i++) {
        const struct model *part = &parts[draw(seed, kinds)];
        blocks[i] =
            (struct keel_block){place, same_count ? same_count : draw_count(seed, part, count), part->layout};
        model_add(&model, part, place, blocks[i].count);
        place += draw_step(seed, (ptrdiff_t)blocks[i].count * part->extent);
    }
    model.extent = draw_step(seed, place);
    assert_int_equal(keel_layout_list(blocks, count, model.extent, &model.layout, NULL), KEEL_OK);
    model_free(parts[0]);
    model_free(parts[1]);
    return model;
}

static struct model draw_model(uint64_t *seed, int depth)
{
    if (depth == 0)
        return one_byte;
    return draw(seed, 2) ? draw_repeat(seed, depth) : draw_list(seed, depth);
}

/* Some elements of a random layout, in memory that holds exactly them. */
struct sample {
    struct model element, all;
    ptrdiff_t low, high;
    unsigned char *memory, *base;
    bool overlapping;
};

static void fill(uint64_t *seed, unsigned char *bytes, size_t count)
{
    uint64_t salt = draw(seed, UINT64_MAX) | 1;
    for (size_t i = 0; i < count; i++)
        bytes[i] = (unsigned char)((i + 1) * salt >> 56);
}

static struct sample draw_sample(uint64_t *seed)
{
    struct sample sample = {.element = draw_model(seed, 1 + (int)draw(seed, 4))};
    size_t count = 1 + draw(seed, sample.element.size < 200 ? 150 : 3);
    model_add(&sample.all, &sample.element, 0, count);
    for (size_t i = 0; i < sample.all.size; i++) {
        ptrdiff_t place = sample.all.places[i];
        sample.low = i == 0 || place < sample.low ? place : sample.low;
        sample.high = i == 0 || place >= sample.high ? place + 1 : sample.high;
    }
    ptrdiff_t low;
    ptrdiff_t high;
    assert_true(keel_layout_span(sample.element.layout, count, &low, &high));
    assert_int_equal(low, sample.low);
    assert_int_equal(high, sample.high);
    assert_int_equal(sample.element.layout->size, sample.element.size);

    sample.memory = calloc(1, (size_t)(high - low) + 1);
    assert_non_null(sample.memory);
    sample.base = keel_displace(sample.memory, -low);
    for (size_t i = 0; i < sample.all.size; i++) {
        sample.overlapping |= sample.memory[sample.all.places[i] - low];
        sample.memory[sample.all.places[i] - low] = 1;
    }
    return sample;
}

static void sample_free(struct sample sample)
{
    model_free(sample.element);
    model_free(sample.all);
    free(sample.memory);
}

static size_t draw_piece(uint64_t *seed, size_t left)
{
    return keel_min(left, 1 + draw(seed, draw(seed, 2) ? 40 : 2 * left));
}

static void check_packing(uint64_t *seed, const struct sample *sample, const struct keel_layout *layout)
{
    size_t bytes = sample->all.size;
    unsigned char *packed = malloc(bytes + 1);
    unsigned char *expected = malloc(bytes + 1);
    assert_true(packed && expected);
    fill(seed, expected, bytes);
    for (size_t i = 0; i < bytes; i++)
        sample->memory[sample->all.places[i] - sample->low] = expected[i];
    for (size_t i = 0; i < bytes; i++)
        expected[i] = sample->memory[sample->all.places[i] - sample->low];
    /* Backwards, so that a piece which writes too much spoils one that is done. */
    for (size_t end = bytes, now; end > 0; end -= now) {
        now = draw_piece(seed, end);
        keel_layout_pack(layout, sample->base, end - now, packed + end - now, now);
    }
    assert_memory_equal(packed, expected, bytes);
    free(packed);
    free(expected);
}

static void packs_any_range(void **state)
{
    (void)state;
    for (uint64_t seed = 1, i = 0; i < CASES; i++) {
        struct sample sample = draw_sample(&seed);
        check_packing(&seed, &sample, sample.element.layout);
        sample_free(sample);
    }
}

static void check_unpacking(uint64_t *seed, const struct sample *sample)
{
    size_t bytes = sample->all.size;
    size_t span = (size_t)(sample->high - sample->low);
    unsigned char *packed = malloc(bytes + 1);
    unsigned char *expected = calloc(1, span + 1);
    assert_true(packed && expected);
    fill(seed, packed, bytes);
    for (size_t i = 0; i < bytes; i++)
        expected[sample->all.places[i] - sample->low] = packed[i];
    for (size_t done = 0, now; done < bytes; done += now) {
        now = draw_piece(seed, bytes - done);
        keel_layout_unpack(sample->element.layout, sample->base, done, packed + done, now);
    }
    assert_int_equal(memcmp(sample->memory, expected, span + 1), 0);
    free(packed);
    free(expected);
}

static void unpacks_any_range_and_leaves_gaps_alone(void **state)
{
    (void)state;
    for (uint64_t seed = 1U << 24, checked = 0; checked < CASES;) {
        struct sample sample = draw_sample(&seed);
        if (!sample.overlapping) {
            check_unpacking(&seed, &sample);
            checked++;
        }
        sample_free(sample);
    }
}

struct tracker {
    const ptrdiff_t *next, *first;
};

static bool track(void *argument, ptrdiff_t place, size_t bytes)
{
    struct tracker *tracker = argument;
    assert_true(bytes > 0);
    assert_true(tracker->next == tracker->first || tracker->next[-1] + 1 != place);
    for (size_t i = 0; i < bytes; i++)
        assert_true(*tracker->next++ == place + (ptrdiff_t)i);
    return true;
}

static void walks_the_longest_runs(void **state)
{
    (void)state;
    for (uint64_t seed = 2U << 24, i = 0; i < CASES; i++) {
        struct sample sample = draw_sample(&seed);
        size_t offset = draw(&seed, sample.all.size + 1);
        size_t bytes = draw(&seed, sample.all.size - offset + 1);
        struct tracker tracker = {sample.all.places + offset, sample.all.places + offset};
        assert_true(keel_layout_walk(sample.element.layout, offset, bytes, track, &tracker));
        assert_int_equal(tracker.next - tracker.first, bytes);
        sample_free(sample);
    }
}

static void decode_damaged(uint64_t *seed, uint64_t *words, size_t bytes)
{
    static const uint64_t values[] = {0, 1, 2, 3, 1000, INT64_MAX, INT64_MAX / 3, UINT64_MAX, 1ULL << 63};
    const struct keel_layout *layout = NULL;
    assert_int_equal(keel_layout_decode(words, bytes - 1 - draw(seed, 16), &layout, NULL), KEEL_ERR_CORRUPT);
    words[draw(seed, bytes / 8)] = values[draw(seed, KEEL_COUNT_OF(values))];
    enum keel_status status = keel_layout_decode(words, bytes, &layout, NULL);
    assert_true(status == KEEL_ERR_CORRUPT || (status == KEEL_OK && layout->true_lb <= layout->true_ub));
    keel_layout_release(layout);
}

static void survives_encoding(void **state)
{
    (void)state;
    for (uint64_t seed = 3U << 24, i = 0; i < CASES; i++) {
        uint64_t same_seed = seed;
        struct sample sample = draw_sample(&seed);
        struct sample twin = draw_sample(&same_seed);
        void *encoded[2];
        size_t bytes[2];
        assert_int_equal(keel_layout_encode(sample.element.layout, &encoded[0], &bytes[0], NULL), KEEL_OK);
        assert_int_equal(keel_layout_encode(twin.element.layout, &encoded[1], &bytes[1], NULL), KEEL_OK);
        assert_int_equal(bytes[0], bytes[1]);
        assert_memory_equal(encoded[0], encoded[1], bytes[0]);

        const struct keel_layout *decoded;
        assert_int_equal(keel_layout_decode(encoded[0], bytes[0], &decoded, NULL), KEEL_OK);
        check_packing(&seed, &sample, decoded);
        decode_damaged(&seed, encoded[0], bytes[0]);
        keel_layout_release(decoded);
        free(encoded[0]);
        free(encoded[1]);
        sample_free(sample);
        sample_free(twin);
    }
}

static const struct keel_layout *repeat(struct keel_block block, size_t count, ptrdiff_t stride,
                                        ptrdiff_t extent)
{
    const struct keel_layout *layout;
    assert_int_equal(keel_layout_repeat(block, count, stride, extent, &layout, NULL), KEEL_OK);
    return layout;
}

static void folds_common_shapes_into_one_loop(void **state)
{
    (void)state;
    const struct keel_layout *row = repeat((struct keel_block){.count = 8}, 1000, 16, 16000);
    const struct keel_layout *plane = repeat((struct keel_block){0, 1, row}, 1U << 30, 16000, 0);
    assert_int_equal(plane->depth, 0);
    assert_int_equal(plane->count, 1000ULL << 30);

    struct keel_block even[] = {{4, 2, NULL}, {14, 2, NULL}, {24, 2, NULL}};
    const struct keel_layout *listed;
    assert_int_equal(keel_layout_list(even, 3, 30, &listed, NULL), KEEL_OK);
    assert_null(listed->places);
    assert_int_equal(listed->stride, 10);
    keel_layout_release(listed);
    keel_layout_release(plane);
    keel_layout_release(row);
}

static void packs_far_beyond_four_gibibytes(void **state)
{
    (void)state;
    const char text[] = "abcdef";
    const struct keel_layout *same = repeat((struct keel_block){.count = 6}, 1ULL << 40, 0, 0);
    char out[8];
    keel_layout_pack(same, text, (6ULL << 39) + 4, out, sizeof out);
    assert_memory_equal(out, "efabcdef", sizeof out);
    keel_layout_release(same);
}

static void refuses_what_does_not_fit(void **state)
{
    (void)state;
    const struct keel_layout *layout = repeat((struct keel_block){.count = 1}, 5, 2, 10);
    const struct keel_layout *next;
    struct keel_error why;
    assert_int_equal(keel_layout_repeat((struct keel_block){0, 1, layout}, 1ULL << 62, 0, 0, &next, &why),
                     KEEL_ERR_ARGUMENT);
    assert_int_equal(keel_layout_repeat((struct keel_block){0, 1, layout}, 3, INT64_MAX / 2, 0, &next, &why),
                     KEEL_ERR_ARGUMENT);
    for (int depth = 1; depth <= KEEL_LAYOUT_MAX_DEPTH + 1; depth++) {
        struct keel_block blocks[] = {{-3, 1, NULL}, {0, 1, layout}, {-9, 2, NULL}, {-20, 3, NULL}};
        enum keel_status status = keel_layout_list(blocks, 4, 0, &next, &why);
        assert_int_equal(status, depth <= KEEL_LAYOUT_MAX_DEPTH ? KEEL_OK : KEEL_ERR_UNSUPPORTED);
        keel_layout_release(layout);
        layout = next;
    }
    assert_non_null(strstr(why.text, "levels of nesting"));
}

static void encodes_a_shared_child_once(void **state)
{
    (void)state;
    const struct keel_layout *layout = repeat((struct keel_block){.count = 1}, 5, 2, 10);
    for (int depth = 0; depth < 30; depth++) {
        struct keel_block blocks[] = {{0, 1, layout}, {1, 1, layout}, {3, 1, layout}};
        const struct keel_layout *next;
        assert_int_equal(keel_layout_list(blocks, 3, 0, &next, NULL), KEEL_OK);
        keel_layout_release(layout);
        layout = next;
    }
    void *encoded;
    size_t bytes;
    assert_int_equal(keel_layout_encode(layout, &encoded, &bytes, NULL), KEEL_OK);
    assert_in_range(bytes, 1, 4096);
    free(encoded);
    keel_layout_release(layout);
}

static void copies_between_two_layouts(void **state)
{
    (void)state;
    enum { COUNT = 30000 };
    static uint8_t from[2 * COUNT];
    static uint8_t to[3 * COUNT];
    uint64_t seed = 5;
    fill(&seed, from, sizeof from);
    const struct keel_layout *second = repeat((struct keel_block){.count = 1}, 1, 0, 2);
    const struct keel_layout *third = repeat((struct keel_block){.count = 1}, 1, 0, 3);
    struct keel_data source = keel_layout_data(second, from, COUNT - 1);
    struct keel_data target = keel_layout_data(third, to, COUNT);
    keel_data_copy(&target, &source);
    for (size_t i = 0; i < sizeof to; i++)
        assert_int_equal(to[i], i % 3 == 0 && i / 3 < COUNT - 1 ? from[i / 3 * 2] : 0);
    keel_layout_release(second);
    keel_layout_release(third);
}

/* These are moved a group at a time. */
static void moves_runs_that_reach_far(void **state)
{
    (void)state;
    enum { RUNS = 301, STEP = 1000 };
    static uint8_t spread[RUNS * STEP], packed[RUNS * STEP], again[RUNS * STEP];
    uint64_t seed = 6;
    fill(&seed, spread, sizeof spread);
    for (size_t run = 1; run < 600; run += 37) {
        const struct keel_layout *layout = repeat((struct keel_block){.count = run}, RUNS, STEP, RUNS * STEP);
        memset(again, 0, sizeof again);
        keel_layout_pack(layout, spread, 0, packed, RUNS * run);
        keel_layout_unpack(layout, again, 0, packed, RUNS * run);
        for (size_t i = 0; i < RUNS; i++)
            assert_memory_equal(packed + i * run, spread + i * STEP, run);
        for (size_t at = 0; at < sizeof again; at++)
            assert_int_equal(again[at], at % STEP < run ? spread[at] : 0);
        keel_layout_release(layout);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(packs_any_range),
        cmocka_unit_test(unpacks_any_range_and_leaves_gaps_alone),
        cmocka_unit_test(walks_the_longest_runs),
        cmocka_unit_test(survives_encoding),
        cmocka_unit_test(folds_common_shapes_into_one_loop),
        cmocka_unit_test(packs_far_beyond_four_gibibytes),
        cmocka_unit_test(refuses_what_does_not_fit),
        cmocka_unit_test(encodes_a_shared_child_once),
        cmocka_unit_test(moves_runs_that_reach_far),
        cmocka_unit_test(copies_between_two_layouts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
