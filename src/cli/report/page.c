/* The frame of the page, and the figures at its top. */
#include "cli/report/page.h"

#include <math.h>
#include <string.h>

enum { MOST_WORDS = 24, MOST_WORD_CHARACTERS = 120 };

static void write_command(const struct keel_page *page, size_t most_words)
{
    const json_t *command = page->story->command;
    if (!command)
        KEEL_PUT(page, "A job");
    for (size_t i = 0; i < json_array_size(command) && i <= most_words; i++) {
        const char *word = json_string_value(json_array_get(command, i));
        const char *slash = word && i == 0 ? strrchr(word, '/') : NULL;
        KEEL_PUT(page, "%s", i ? " " : "");
        keel_page_text(page,
                       i == most_words ? "…"
                       : slash         ? slash + 1
                       : word          ? word
                                       : "",
                       MOST_WORD_CHARACTERS);
    }
}

static void write_heading(const struct keel_page *page)
{
    const struct keel_story *story = page->story;
    const int ranks = story->rows - story->aggregators;
    KEEL_PUT(page, "<header><p>Keel report</p><h1>");
    write_command(page, MOST_WORDS);
    KEEL_PUT(page, "</h1>\n<p>");
    if (story->events)
        KEEL_PUT(page, "%d rank%s", ranks, keel_page_plural(ranks));
    if (story->aggregators)
        KEEL_PUT(page, " and %d aggregator%s", story->aggregators, keel_page_plural(story->aggregators));
    if (*story->protect)
        KEEL_PUT(page, " · protection: ");
    keel_page_text(page, story->protect, 20);
    if (story->resumed)
        KEEL_PUT(page, " · resumed from a store");
    if (story->offloaded > 0)
        KEEL_PUT(page, " · %.0f collective calls offloaded", story->offloaded);
    KEEL_PUT(page, "</p></header>\n");
    if (!story->finished)
        KEEL_PUT(page,
                 "<p class=\"notice\">The events end after %s, before the job did: it is still running, or "
                 "the file was "
                 "cut off. This is what they tell so far.</p>\n",
                 keel_page_seconds(story->end).text);
    if (story->bad_lines)
        KEEL_PUT(page, "<p class=\"notice\">%zu line%s of the file could not be read.</p>\n",
                 story->bad_lines, keel_page_plural((double)story->bad_lines));
}

static void write_figures(const struct keel_page *page)
{
    const struct keel_story *story = page->story;
    const struct keel_course *course = &page->course;
    const bool failed = story->finished && story->status > 0 && !story->suspended;
    KEEL_PUT(page, "<dl><div><dt>Outcome</dt><dd class=\"%s\">%s",
             failed                                 ? "bad"
             : story->finished && !story->suspended ? "good"
                                                    : "",
             !story->finished   ? "Unfinished"
             : story->suspended ? "Suspended"
             : failed           ? "Failed"
                                : "Finished");
    if (story->finished)
        KEEL_PUT(page, "<small>status %.0f</small>", story->status);
    KEEL_PUT(page, "</dd></div>\n<div><dt>Time</dt><dd>%s<small>%s of work</small></dd></div>\n",
             keel_page_seconds(story->end).text, keel_page_seconds(course->account.work).text);
    KEEL_PUT(page, "<div><dt>Deaths</dt><dd>%d<small>%d replay%s, %d rollback%s</small></dd></div>\n",
             course->deaths, course->replays, keel_page_plural(course->replays), course->rollbacks,
             keel_page_plural(course->rollbacks));
    KEEL_PUT(page, "<div><dt>Checkpoints</dt><dd>%d<small>%s of pauses</small></dd></div>\n",
             course->checkpoints, keel_page_seconds(course->account.checkpoints).text);
    if (story->finished) /* rounded down, as in the summary of keel run */
        KEEL_PUT(page, "<div><dt>Replay cover</dt><dd>%g%%<small>of the time</small></dd></div>\n",
                 floor(story->cover * 1000) / 10);
    KEEL_PUT(page, "</dl>\n");
}

static void begin_section(const struct keel_page *page, const char *id, const char *heading)
{
    KEEL_PUT(page, "<section id=\"%s\"><h2>%s</h2>\n", id, heading);
}

static void write_section(const struct keel_page *page, const char *id, const char *heading,
                          void (*write_content)(const struct keel_page *page))
{
    begin_section(page, id, heading);
    write_content(page);
    KEEL_PUT(page, "</section>\n");
}

static bool write_all(const struct keel_page *page)
{
    KEEL_PUT(
        page,
        "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
        "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src "
        "'unsafe-inline'\">\n"
        "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n<title>Keel report: ");
    write_command(page, 4);
    KEEL_PUT(page, "</title>\n<style>\n%s</style></head><body>\n", keel_page_style);
    write_heading(page);
    write_figures(page);
    write_section(page, "timeline", "Timeline", keel_page_timeline);
    write_section(page, "fill", "Log fill", keel_page_fill);
    write_section(page, "cost", "What protection cost and saved", keel_page_cost);
    begin_section(page, "traffic", "Who sent how much to whom");
    const bool whole = keel_page_traffic(page);
    KEEL_PUT(page, "</section>\n");
    write_section(page, "events", "What happened", keel_page_turns);
    KEEL_PUT(page, "</body></html>\n");
    return whole;
}

bool keel_page_write(FILE *out, const struct keel_story *story)
{
    struct keel_page page = {.out = out, .story = story};
    const bool whole = keel_course_follow(&page.course, story) && write_all(&page);
    keel_buffer_free(&page.course.spans);
    return whole;
}
