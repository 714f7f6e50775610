/* The report: one page of HTML with inline SVG, and no script. Only keel_page_text writes what a user named.
 */
#ifndef KEEL_CLI_REPORT_PAGE_H
#define KEEL_CLI_REPORT_PAGE_H

#include <stdio.h>

#include "cli/report/course.h"
#include "job/units.h"

/* False if memory ran out. Errors of writing stay in `out`. */
bool keel_page_write(FILE *out, const struct keel_story *story);

/* The rest is what the page's parts share. */

struct keel_page {
    FILE *out;
    const struct keel_story *story;
    struct keel_course course;
};

/* Charts over time have these margins, so that their axes line up. */
enum { KEEL_CHART_WIDTH = 1000, KEEL_PLOT_LEFT = 64, KEEL_PLOT_RIGHT = 900, KEEL_AXIS_HEIGHT = 26 };

#define KEEL_PUT(page, ...) ((void)fprintf((page)->out, __VA_ARGS__))

/* draw.c */
/* As text, between tags or in double quotes. Beyond `most` characters it is cut, with an ellipsis. */
void keel_page_text(const struct keel_page *page, const char *text, size_t most);
struct keel_phrase keel_page_seconds(double seconds);
struct keel_phrase keel_page_bytes(double bytes);
struct keel_phrase keel_page_rank(const struct keel_page *page, int rank); /* "rank 2", "aggregator 5" */
const char *keel_page_plural(double count);
/* 1, 2 or 5 times a power of ten, so that `range` has at most `most` steps. */
double keel_page_step(double range, int most);
void keel_page_begin_chart(const struct keel_page *page, const char *label, double width, double height);
double keel_page_x(const struct keel_page *page, double time);
/* Labels below `bottom`, and lines up to `top`. */
void keel_page_time_axis(const struct keel_page *page, double top, double bottom);
/* An entry of a legend: `swatch` is a class of the style. */
void keel_page_key(const struct keel_page *page, const char *swatch, const char *meaning);

/* style.c */
extern const char keel_page_style[];

/* Each of these writes the content of a section. */
void keel_page_timeline(const struct keel_page *page);
void keel_page_cost(const struct keel_page *page);
void keel_page_fill(const struct keel_page *page);
bool keel_page_traffic(const struct keel_page *page); /* false if memory ran out */
void keel_page_turns(const struct keel_page *page);

#endif
