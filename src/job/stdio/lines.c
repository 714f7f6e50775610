#include "job/stdio/lines.h"

#include <assert.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/bits.h"
#include "job/memory.h"

void keel_lines_fini(struct keel_lines *lines)
{
    keel_buffer_free(&lines->partial);
    keel_buffer_free(&lines->checkpoint_partial);
    keel_buffer_free(&lines->marks);
}

static struct keel_line_mark *marks_of(const struct keel_lines *lines)
{
    return (struct keel_line_mark *)(void *)lines->marks.bytes;
}

static size_t mark_count(const struct keel_lines *lines)
{
    return lines->marks.size / sizeof(struct keel_line_mark);
}

static void thin_out(struct keel_lines *lines)
{
    struct keel_line_mark *marks = marks_of(lines);
    size_t kept = 0;
    lines->skip = 2 * lines->skip + 1;
    for (size_t i = 0; i < mark_count(lines); i++)
        if (!(marks[i].lines & lines->skip))
            marks[kept++] = marks[i];
    lines->marks.size = kept * sizeof *marks;
}

static void remember(struct keel_lines *lines)
{
    lines->shown = lines->at;
    if (mark_count(lines) >= KEEL_MOST_LINE_MARKS)
        thin_out(lines);
    if (!(lines->at.lines & lines->skip))
        keel_buffer_append(&lines->marks, &lines->at, sizeof lines->at);
    lines->marks_passed = mark_count(lines);
}

/* A line without a mark is taken on trust; a mark's hash covers it later. */
static bool is_as_shown(struct keel_lines *lines)
{
    const bool marked = lines->marks_passed < mark_count(lines) &&
                        marks_of(lines)[lines->marks_passed].lines == lines->at.lines;
    if (!marked)
        return lines->at.lines < lines->shown.lines || lines->at.hash == lines->shown.hash;
    const bool same = marks_of(lines)[lines->marks_passed].hash == lines->at.hash;
    lines->marks_passed += same;
    return same;
}

static bool take_line(struct keel_lines *lines, const char *line, size_t size, struct keel_buffer *show)
{
    assert(line && size);
    lines->at = (struct keel_line_mark){lines->at.lines + 1, XXH64(line, size, lines->at.hash)};
    const bool repeated = lines->at.lines <= lines->shown.lines;
    if (repeated && is_as_shown(lines))
        return false;
    const size_t early = repeated ? 0 : keel_min(lines->shown_early, size - 1);
    keel_buffer_append(show, line + early, size - early);
    lines->shown_early = 0;
    lines->marks.size = lines->marks_passed * sizeof(struct keel_line_mark);
    remember(lines);
    return repeated;
}

bool keel_lines_feed(struct keel_lines *lines, const char *bytes, size_t size, struct keel_buffer *show)
{
    struct keel_buffer *partial = &lines->partial;
    bool differed = false;
    while (size) {
        const size_t room = keel_min(size, KEEL_LONGEST_LINE - partial->size);
        const char *end = memchr(bytes, '\n', room);
        const size_t piece = end ? (size_t)(end + 1 - bytes) : room;
        if (end && !partial->size) {
            differed |= take_line(lines, bytes, piece, show);
        } else if (!keel_buffer_append(partial, bytes, piece)) {
            show->failed = true;
        } else if (end || partial->size == KEEL_LONGEST_LINE) {
            differed |= take_line(lines, partial->bytes, partial->size, show);
            partial->size = 0;
        }
        bytes += piece;
        size -= piece;
    }
    return differed;
}

void keel_lines_show_partial(struct keel_lines *lines, struct keel_buffer *show)
{
    if (lines->at.lines < lines->shown.lines || lines->partial.size <= lines->shown_early)
        return;
    keel_buffer_append(show, lines->partial.bytes + lines->shown_early,
                       lines->partial.size - lines->shown_early);
    lines->shown_early = lines->partial.size;
}

bool keel_lines_fall_short(struct keel_lines *lines)
{
    if (lines->at.lines >= lines->shown.lines)
        return false;
    lines->shown = lines->at;
    lines->shown_early = 0;
    return true;
}

static void copy(struct keel_buffer *to, const struct keel_buffer *from)
{
    to->size = 0;
    keel_buffer_append(to, from->bytes, from->size);
}

void keel_lines_commit(struct keel_lines *lines)
{
    lines->checkpoint = lines->at;
    copy(&lines->checkpoint_partial, &lines->partial);
    keel_buffer_drop_front(&lines->marks, lines->marks_passed * sizeof(struct keel_line_mark));
    lines->marks_passed = 0;
    if (!lines->marks.size)
        lines->skip = 0;
}

void keel_lines_rewind(struct keel_lines *lines)
{
    lines->at = lines->checkpoint;
    copy(&lines->partial, &lines->checkpoint_partial);
    lines->marks_passed = 0;
}

void keel_lines_save(const struct keel_lines *lines, struct keel_buffer *to)
{
    keel_buffer_put_bytes(to, lines->partial.bytes, lines->partial.size);
}

void keel_lines_load(struct keel_lines *lines, struct keel_reader *from)
{
    size_t size;
    const char *bytes = keel_reader_bytes(from, &size);
    from->failed |= size >= KEEL_LONGEST_LINE;
    if (size && !from->failed)
        memcpy(keel_needed(keel_buffer_extend(&lines->checkpoint_partial, size)), bytes, size);
}
