/* The timeline: a row for each rank. With many ranks the rows merge, and what befell one is drawn thicker
 * than its row, on top. */
#include <math.h>
#include <string.h>

#include "cli/report/page.h"

enum { TOP = 30, TALLEST_ROW = 26, TALLEST_PLOT = 500, LABEL_HEIGHT = 14, MOST_NAMED_DEATHS = 12 };

#define THINNEST_MARK 4.0
#define NARROWEST_MARK 1.5

struct layout {
    const struct keel_page *page;
    double row, gap, bottom;
};

static double y_of(const struct layout *layout, double rank)
{
    return TOP + rank * layout->row;
}

/* Leaves the element open, for a title. */
static void begin_box(const struct layout *layout, const char *class, double from, double to, double y,
                      double height)
{
    const double x = keel_page_x(layout->page, from);
    KEEL_PUT(layout->page, "<rect class=\"%s\" x=\"%.1f\" y=\"%.2f\" width=\"%.1f\" height=\"%.2f\"><title>",
             class, x, y,
             fmax(keel_page_x(layout->page, to) - x,
                  strcmp(class, "replaying") == 0 ? THINNEST_MARK : NARROWEST_MARK),
             height);
}

static void draw_span(const struct layout *layout, const struct keel_span *span, const char *class)
{
    static const char *const meanings[KEEL_SPAN_KINDS] = {[KEEL_SPAN_RUNNING] = "running",
                                                          [KEEL_SPAN_DOWN] = "down",
                                                          [KEEL_SPAN_REPLAYING] = "replaying",
                                                          [KEEL_SPAN_UNDONE] = "work that was lost",
                                                          [KEEL_SPAN_UNCOVERED] = "no cover"};
    const struct keel_page *page = layout->page;
    const double height =
        fmax(layout->row - layout->gap, span->kind == KEEL_SPAN_RUNNING ? 0 : THINNEST_MARK);
    if (span->kind == KEEL_SPAN_UNCOVERED)
        begin_box(layout, class, span->from, span->to, TOP - 9, 5);
    else if (span->rank == KEEL_NO_RANK)
        begin_box(layout, class, span->from, span->to, TOP, layout->bottom - TOP);
    else
        begin_box(layout, class, span->from, span->to, y_of(layout, span->rank + 0.5) - height / 2, height);
    KEEL_PUT(page, "%s: %s%s",
             span->rank == KEEL_NO_RANK ? "all ranks" : keel_page_rank(page, span->rank).text,
             meanings[span->kind], *span->host ? " on " : "");
    keel_page_text(page, span->host, 80);
    KEEL_PUT(page, ", %s to %s</title></rect>\n", keel_page_seconds(span->from).text,
             keel_page_seconds(span->to).text);
}

/* A run of neighbouring ranks that ended on one host. */
struct band {
    const char *host;
    int first, end;
};

static void name_band(const struct layout *layout, struct band band)
{
    const double top = y_of(layout, band.first), bottom = y_of(layout, band.end);
    if (!*band.host || bottom - top < LABEL_HEIGHT - 3)
        return;
    KEEL_PUT(layout->page, "<path class=\"grid\" d=\"M%d %.1fh4V%.1fh-4\"/><text x=\"%d\" y=\"%.1f\">",
             KEEL_PLOT_RIGHT + 4, top + 1, bottom - 1, KEEL_PLOT_RIGHT + 13, (top + bottom) / 2 + 4);
    keel_page_text(layout->page, band.host, 11);
    KEEL_PUT(layout->page, "<title>");
    keel_page_text(layout->page, band.host, 255);
    KEEL_PUT(layout->page, "</title></text>\n");
}

/* Rows share the places of `hosts` if there are more of them. */
enum { HOST_PLACES = 2 * TALLEST_PLOT };

static int place_of(const struct keel_story *story, int rank)
{
    return story->rows <= HOST_PLACES ? rank : (int)((long long)rank * HOST_PLACES / story->rows);
}

/* The running spans, shaded alternately by where their ranks ended up, and the names of those hosts. */
static void draw_ranks(const struct layout *layout)
{
    const struct keel_story *story = layout->page->story;
    const char *hosts[HOST_PLACES] = {0};
    bool odd[HOST_PLACES] = {0};
    KEEL_EACH_ITEM(struct keel_span, span, layout->page->course.spans)
        if (*span->host)
            hosts[place_of(story, span->rank)] = span->host;
    struct band band = {.host = ""};
    bool shade = true;
    for (int rank = 0; rank < story->rows; band.end = ++rank) {
        const char *host = hosts[place_of(story, rank)];
        if (host && host != band.host && strcmp(host, band.host) != 0) {
            name_band(layout, band);
            band = (struct band){.host = host, .first = rank};
            shade = !shade;
        }
        odd[place_of(story, rank)] = shade;
    }
    name_band(layout, band);
    KEEL_EACH_ITEM(struct keel_span, span, layout->page->course.spans)
        if (span->kind == KEEL_SPAN_RUNNING)
            draw_span(layout, span, odd[place_of(story, span->rank)] ? "running odd" : "running");
}

static void label_rows(const struct layout *layout)
{
    const struct keel_story *story = layout->page->story;
    const int step = layout->row >= LABEL_HEIGHT ? 1 : (int)ceil(keel_page_step(story->rows, 16));
    for (int rank = 0; rank < story->rows; rank += step)
        KEEL_PUT(layout->page, "<text class=\"end\" x=\"%d\" y=\"%.1f\">%d</text>", KEEL_PLOT_LEFT - 8,
                 y_of(layout, rank + 0.5) + 4, rank);
    KEEL_PUT(layout->page,
             "<text class=\"middle\" transform=\"translate(12 %.0f) rotate(-90)\">rank</text>\n",
             (TOP + layout->bottom) / 2);
}

/* Where they crowd, they are drawn above the rows alone, which they would otherwise hide. */
static void draw_checkpoints(const struct layout *layout)
{
    const struct keel_page *page = layout->page;
    const bool crowded = page->course.checkpoints > (KEEL_PLOT_RIGHT - KEEL_PLOT_LEFT) / 12;
    double drawn_x = -KEEL_CHART_WIDTH, named_x = -KEEL_CHART_WIDTH;
    KEEL_EACH_ITEM(struct keel_turn, turn, page->story->turns) {
        const double x = keel_page_x(page, turn->time);
        if (turn->kind != KEEL_TURN_CHECKPOINT || x - drawn_x < 2 * NARROWEST_MARK)
            continue;
        drawn_x = x;
        begin_box(layout, "pause faint", turn->time - turn->seconds, turn->time, TOP - 12,
                  crowded ? 9 : layout->bottom - TOP + 12);
        KEEL_PUT(page, "checkpoint %.0f at %s: %s in %s</title></rect>\n", turn->number,
                 keel_page_seconds(turn->time).text, keel_page_bytes(turn->bytes).text,
                 keel_page_seconds(turn->seconds).text);
        const double middle = (keel_page_x(page, turn->time - turn->seconds) + x) / 2;
        if (middle - named_x >= (crowded ? 80 : 28)) {
            KEEL_PUT(page, "<text class=\"middle\" x=\"%.1f\" y=\"%d\">%.0f</text>", middle, TOP - 17,
                     turn->number);
            named_x = middle;
        }
    }
    if (page->course.checkpoints)
        KEEL_PUT(page, "<text x=\"%d\" y=\"%d\">checkpoint</text>\n", KEEL_PLOT_RIGHT + 24, TOP - 17);
}

/* Where ranks' numbers stand beside their deaths. */
struct names {
    int count;
    double x[MOST_NAMED_DEATHS], y[MOST_NAMED_DEATHS];
};

static bool make_room_for_name(struct names *names, double x, double y)
{
    enum { NAME_WIDTH = 64 };
    if (names->count == MOST_NAMED_DEATHS || x < KEEL_PLOT_LEFT + NAME_WIDTH)
        return false;
    for (int i = 0; i < names->count; i++)
        if (fabs(names->x[i] - x) < NAME_WIDTH && fabs(names->y[i] - y) < 4 * LABEL_HEIGHT)
            return false;
    names->x[names->count] = x;
    names->y[names->count++] = y;
    return true;
}

/* A mark points at the moment, so that it hides no short replay. */
static void draw_deaths(const struct layout *layout)
{
    const struct keel_page *page = layout->page;
    const bool named = layout->row < LABEL_HEIGHT;
    double last_x = -KEEL_CHART_WIDTH, last_y = 0;
    struct names names = {0};
    KEEL_EACH_ITEM(struct keel_turn, turn, page->story->turns) {
        if (turn->kind != KEEL_TURN_DIED)
            continue;
        const double x = keel_page_x(page, turn->time), y = y_of(layout, turn->rank + 0.5);
        if (hypot(x - last_x, y - last_y) < 10) /* those of a lost host make a chain */
            continue;
        KEEL_PUT(page, "<path class=\"death\" d=\"M%.1f %.1fl-11 -6.5v13z\"><title>%s died at %s: ", x, y,
                 keel_page_rank(page, turn->rank).text, keel_page_seconds(turn->time).text);
        keel_page_text(page, turn->cause, 200);
        KEEL_PUT(page, "</title></path>\n");
        if (named && make_room_for_name(&names, x, y))
            KEEL_PUT(page, "<text class=\"strong halo end\" x=\"%.1f\" y=\"%.1f\">%d</text>", x - 14, y + 4,
                     turn->rank);
        last_x = x;
        last_y = y;
    }
}

void keel_page_timeline(const struct keel_page *page)
{
    static const struct {
        enum keel_span_kind kind;
        const char *class, *meaning;
    } layers[] = {{KEEL_SPAN_UNDONE, "undone", "work lost"},
                  {KEEL_SPAN_DOWN, "down", "down"},
                  {KEEL_SPAN_REPLAYING, "replaying", "replaying"},
                  {KEEL_SPAN_UNCOVERED, "uncovered", "no cover: a death means rollback"}};
    enum { LAYERS = sizeof layers / sizeof *layers };
    const double row = fmin(TALLEST_ROW, (double)TALLEST_PLOT / page->story->rows);
    const struct layout layout = {page, row, row >= 6 ? row / 5 : 0, TOP + row * page->story->rows};
    keel_page_begin_chart(page, "Timeline of the ranks", KEEL_CHART_WIDTH, layout.bottom + KEEL_AXIS_HEIGHT);
    KEEL_PUT(page, "<pattern id=\"hatch\" width=\"5\" height=\"5\" patternUnits=\"userSpaceOnUse\" "
                   "patternTransform=\"rotate(45)\"><path class=\"area down\" opacity=\".6\" d=\"M0 "
                   "0h1v5H0z\"/></pattern>\n");
    keel_page_time_axis(page, TOP, layout.bottom);
    label_rows(&layout);
    draw_ranks(&layout);
    draw_checkpoints(&layout);
    bool shown[LAYERS] = {0};
    for (int layer = 0; layer < LAYERS; layer++) {
        KEEL_EACH_ITEM(struct keel_span, span, page->course.spans) {
            if (span->kind == layers[layer].kind) {
                draw_span(&layout, span, layers[layer].class);
                shown[layer] = true;
            }
        }
    }
    draw_deaths(&layout);
    KEEL_PUT(page, "</svg>\n<p class=\"legend\">");
    keel_page_key(page, "running", "running");
    if (page->course.rollbacks)
        keel_page_key(page, "blank", "being restored");
    if (page->course.checkpoints)
        keel_page_key(page, "pause", "checkpoint");
    if (page->course.deaths)
        keel_page_key(page, "death", "death");
    for (int layer = 0; layer < LAYERS; layer++)
        if (shown[layer])
            keel_page_key(page, layers[layer].class, layers[layer].meaning);
    KEEL_PUT(page, "</p>\n");
}
