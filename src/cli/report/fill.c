/* How full the logs were. */
#include <math.h>
#include <string.h>

#include "cli/report/page.h"

enum { TOP = 12, BOTTOM = 172 };
enum series { FULLEST, MEAN, SPILT };

static double value_of(const struct keel_fill *fill, enum series series)
{
    return series == FULLEST ? fill->bytes : series == MEAN ? fill->mean_bytes : fill->spilt_bytes;
}

static double y_of(double bytes, double ceiling)
{
    return BOTTOM - (BOTTOM - TOP) * bytes / ceiling;
}

/* A checkpoint or a rollback empties the logs, but for what is in flight: the line drops there at once. */
static void trace(const struct keel_page *page, const char *class, enum series series, double ceiling)
{
    const struct keel_turn *turns = KEEL_ITEMS(struct keel_turn, page->story->turns);
    const size_t turn_count = KEEL_ITEM_COUNT(struct keel_turn, page->story->turns);
    size_t next = 0;
    KEEL_PUT(page, "<path class=\"%s\" d=\"M%d %d", class, KEEL_PLOT_LEFT, BOTTOM);
    KEEL_EACH_ITEM(struct keel_fill, fill, page->story->fills) {
        for (; next < turn_count && turns[next].time < fill->time; next++)
            if (turns[next].kind == KEEL_TURN_CHECKPOINT || turns[next].kind == KEEL_TURN_ROLLBACK)
                KEEL_PUT(page, "H%.1fV%d", keel_page_x(page, turns[next].time), BOTTOM);
        KEEL_PUT(page, "L%.1f %.1f", keel_page_x(page, fill->time), y_of(value_of(fill, series), ceiling));
    }
    if (series == MEAN)
        KEEL_PUT(page, "V%dz", BOTTOM);
    KEEL_PUT(page, "\"/>\n");
}

/* Returns the top of the scale. */
static double draw_scale(const struct keel_page *page, double most_bytes)
{
    const double step = exp2(ceil(log2(fmax(most_bytes, 4096) / 5)));
    const int steps = (int)fmax(ceil(most_bytes / step), 1);
    for (int i = 0; i <= steps; i++) {
        const double y = y_of(i, steps);
        KEEL_PUT(
            page,
            "<path class=\"grid\" d=\"M%d %.1fH%d\"/><text class=\"end\" x=\"%d\" y=\"%.1f\">%s</text>\n",
            KEEL_PLOT_LEFT, y, KEEL_PLOT_RIGHT, KEEL_PLOT_LEFT - 6, y + 4,
            i ? keel_page_bytes(i * step).text : "0");
    }
    return steps * step;
}

void keel_page_fill(const struct keel_page *page)
{
    const struct keel_story *story = page->story;
    if (!story->fills.size) {
        const bool kept = !*story->protect || strcmp(story->protect, "replay") == 0;
        KEEL_PUT(page, "<p>%s</p>\n",
                 kept ? "The file has no readings of the logs." : "The job kept no logs.");
        return;
    }
    double fullest = 0, mean = 0, spilt = 0;
    KEEL_EACH_ITEM(struct keel_fill, fill, story->fills) {
        fullest = fmax(fullest, fill->bytes);
        mean = fmax(mean, fill->mean_bytes);
        spilt = fmax(spilt, fill->spilt_bytes);
    }
    const double limit = story->log_limit_bytes;
    KEEL_PUT(page, "<p>The fullest log reached <b>%s</b> of the %s that each may take. ",
             keel_page_bytes(fullest).text, keel_page_bytes(limit).text);
    if (spilt > 0)
        KEEL_PUT(page, "Up to <b>%s</b> of one was spilt to disk.", keel_page_bytes(spilt).text);
    KEEL_PUT(page, "</p>\n");

    keel_page_begin_chart(page, "Fill of the logs over time", KEEL_CHART_WIDTH, BOTTOM + KEEL_AXIS_HEIGHT);
    keel_page_time_axis(page, TOP, BOTTOM);
    const double ceiling =
        draw_scale(page, fmax(fmax(fullest, mean), fmax(spilt, limit <= 2 * fullest ? limit : 0)));
    trace(page, "area running", MEAN, ceiling);
    if (spilt > 0)
        trace(page, "line uncovered", SPILT, ceiling);
    trace(page, "line blue", FULLEST, ceiling);
    if (limit > 0 && limit <= ceiling)
        KEEL_PUT(page,
                 "<path class=\"line limit\" d=\"M%d %.1fH%d\"/><text x=\"%d\" y=\"%.1f\">limit</text>\n",
                 KEEL_PLOT_LEFT, y_of(limit, ceiling), KEEL_PLOT_RIGHT, KEEL_PLOT_RIGHT + 8,
                 y_of(limit, ceiling) + 4);
    KEEL_PUT(page, "</svg>\n<p class=\"legend\">");
    keel_page_key(page, "blue", "the fullest log");
    keel_page_key(page, "running", "the mean of all");
    if (spilt > 0)
        keel_page_key(page, "uncovered", "the largest spill");
    KEEL_PUT(page, "</p>\n");
}
