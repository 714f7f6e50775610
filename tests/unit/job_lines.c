/* Output is shown once, by whole lines, in bounded memory. */
#include "unit.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "job/stdio/lines.h"

struct stream {
    struct keel_lines lines;
    struct keel_buffer shown;
};

static int set_up(void **state)
{
    *state = calloc(1, sizeof(struct stream));
    return !*state;
}

static int tear_down(void **state)
{
    struct stream *stream = *state;
    keel_lines_fini(&stream->lines);
    keel_buffer_free(&stream->shown);
    free(stream);
    return 0;
}

static bool feed(struct stream *stream, const char *text)
{
    return keel_lines_feed(&stream->lines, text, strlen(text), &stream->shown);
}

static void expect(struct stream *stream, const char *text)
{
    assert_int_equal(stream->shown.size, strlen(text));
    if (*text)
        assert_memory_equal(stream->shown.bytes, text, strlen(text));
    stream->shown.size = 0;
}

static void a_checkpoint_may_cut_a_line(void **state)
{
    struct stream *stream = *state;
    feed(stream, "one\ntw");
    expect(stream, "one\n");
    keel_lines_commit(&stream->lines);
    feed(stream, "o\nthree\nfo");
    expect(stream, "two\nthree\n");
    keel_lines_rewind(&stream->lines);
    assert_false(feed(stream, "o\nthree\nfour\n"));
    expect(stream, "four\n");
}

static void nothing_is_dropped_after_a_difference(void **state)
{
    struct stream *stream = *state;
    feed(stream, "a\nb\nc\n");
    expect(stream, "a\nb\nc\n");
    keel_lines_rewind(&stream->lines);
    assert_true(feed(stream, "a\nB\nc\n"));
    expect(stream, "B\nc\n");
    keel_lines_rewind(&stream->lines);
    assert_false(feed(stream, "a\nB\nc\nd\n"));
    expect(stream, "d\n");
}

static void a_prompt_is_not_shown_twice(void **state)
{
    struct stream *stream = *state;
    feed(stream, "hello\nsize? ");
    keel_lines_show_partial(&stream->lines, &stream->shown);
    expect(stream, "hello\nsize? ");
    keel_lines_rewind(&stream->lines);
    feed(stream, "hel");
    keel_lines_show_partial(&stream->lines, &stream->shown);
    feed(stream, "lo\nsize? thanks\n");
    expect(stream, "thanks\n");
}

static void random_recoveries_change_nothing(void **state)
{
    struct stream *stream = *state;
    static char text[20000];
    uint64_t seed = 1;
    for (size_t i = 0; i < sizeof text - 1; i++)
        text[i] = "abcdef\n"[i == sizeof text - 2 ? 6 : draw(&seed, 7)];
    for (size_t at = 0, checkpoint = 0; text[at];) {
        const size_t piece = keel_min(draw(&seed, 30), sizeof text - 1 - at);
        assert_false(keel_lines_feed(&stream->lines, text + at, piece, &stream->shown));
        at += piece;
        if (!draw(&seed, 10)) {
            keel_lines_commit(&stream->lines);
            checkpoint = at;
        } else if (!draw(&seed, 10)) {
            keel_lines_rewind(&stream->lines);
            at = checkpoint;
        }
    }
    expect(stream, text);
}

static int feed_numbers(struct stream *stream, int count, int odd_one)
{
    int differences = 0;
    for (int i = 0; i < count; i++) {
        char line[16];
        snprintf(line, sizeof line, "%d\n", i == odd_one ? -1 : i);
        differences += feed(stream, line);
    }
    return differences;
}

static void the_record_is_bounded_and_still_sees_a_difference(void **state)
{
    struct stream *stream = *state;
    const int count = 5 * KEEL_MOST_LINE_MARKS + 3;
    feed_numbers(stream, count, -1);
    assert_true(stream->lines.marks.size <= KEEL_MOST_LINE_MARKS * sizeof(struct keel_line_mark));
    stream->shown.size = 0;
    keel_lines_rewind(&stream->lines);
    assert_int_equal(feed_numbers(stream, count, -1), 0);
    expect(stream, "");
    keel_lines_rewind(&stream->lines);
    assert_int_equal(feed_numbers(stream, count, count - 2), 1);
}

static void an_endless_line_comes_in_pieces(void **state)
{
    struct stream *stream = *state;
    static const char zeros[KEEL_LONGEST_LINE / 64 + 1];
    for (int life = 0; life < 2; life++) {
        for (int i = 0; i < 130; i++)
            assert_false(keel_lines_feed(&stream->lines, zeros, sizeof zeros, &stream->shown));
        assert_int_equal(stream->shown.size, 2 * KEEL_LONGEST_LINE);
        keel_lines_rewind(&stream->lines);
    }
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(a_checkpoint_may_cut_a_line),
        TEST(nothing_is_dropped_after_a_difference),
        TEST(a_prompt_is_not_shown_twice),
        TEST(random_recoveries_change_nothing),
        TEST(the_record_is_bounded_and_still_sees_a_difference),
        TEST(an_endless_line_comes_in_pieces),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
