/* Who sent how much to whom: a matrix, and a table of the heaviest pairs. */
#include <math.h>
#include <stdlib.h>

#include "base/bits.h"
#include "cli/report/page.h"

enum {
    LEFT = 58,
    TOP = 42,
    MOST_CELLS = 256, /* on a side: beyond that, neighbouring ranks share a cell */
    MOST_TITLED_CELLS = 4096,
    MOST_LETTERED_CELLS = 8, /* on a side */
    SHADES = 8,
    WIDEST_RANGE = 1000000, /* of the shades; a cell with less still gets the palest */
};

struct matrix {
    const struct keel_page *page;
    int ranks_per_cell, cells;
    double side, cell; /* in pixels */
    double *bytes;
    double least, most;
    size_t used;
};

static int shade_of(const struct matrix *matrix, double bytes)
{
    if (bytes <= 0)
        return -1;
    const double range = log(matrix->most / matrix->least);
    return range > 0 ? (int)fmax(0, fmin(SHADES - 1, SHADES * log(bytes / matrix->least) / range))
                     : SHADES - 1;
}

/* A pale speck would not be seen. */
static double opacity_of(const struct matrix *matrix, int shade)
{
    const double palest = matrix->cell < 6 ? 0.35 : 0.2;
    return palest + (1 - palest) * shade / (SHADES - 1);
}

static void add_up(struct matrix *matrix)
{
    KEEL_EACH_ITEM(struct keel_route_total, route, matrix->page->story->routes)
        matrix->bytes[route->from / matrix->ranks_per_cell * matrix->cells +
                      route->to / matrix->ranks_per_cell] += route->bytes;
    matrix->least = INFINITY;
    for (int i = 0; i < matrix->cells * matrix->cells; i++) {
        if (matrix->bytes[i] > 0) {
            matrix->least = fmin(matrix->least, matrix->bytes[i]);
            matrix->most = fmax(matrix->most, matrix->bytes[i]);
            matrix->used++;
        }
    }
    matrix->least = fmax(matrix->least, matrix->most / WIDEST_RANGE);
}

static void draw_titled_cell(const struct matrix *matrix, int row, int column)
{
    const struct keel_page *page = matrix->page;
    const double bytes = matrix->bytes[row * matrix->cells + column];
    const double x = LEFT + column * matrix->cell, y = TOP + row * matrix->cell, gap = matrix->cell >= 12;
    const int shade = shade_of(matrix, bytes);
    if (shade < 0)
        return;
    KEEL_PUT(page,
             "<rect class=\"blue\" opacity=\"%.2f\" x=\"%.2f\" y=\"%.2f\" width=\"%.2f\" height=\"%.2f\">"
             "<title>%s to %s: %s</title></rect>\n",
             opacity_of(matrix, shade), x + gap, y + gap, matrix->cell - 2 * gap, matrix->cell - 2 * gap,
             keel_page_rank(page, row).text, keel_page_rank(page, column).text, keel_page_bytes(bytes).text);
    if (matrix->cells <= MOST_LETTERED_CELLS)
        KEEL_PUT(page, "<text class=\"middle\" style=\"fill:var(--%s)\" x=\"%.1f\" y=\"%.1f\">%s</text>\n",
                 shade >= SHADES - 3 ? "card" : "ink", x + matrix->cell / 2, y + matrix->cell / 2 + 4,
                 keel_page_bytes(bytes).text);
}

/* One path for each shade, of runs of cells, keeps a dense matrix small. */
static void draw_runs(const struct matrix *matrix, int shade)
{
    KEEL_PUT(matrix->page,
             "<path class=\"area blue\" shape-rendering=\"crispEdges\" opacity=\"%.2f\" "
             "transform=\"translate(%d %d) scale(%.4f)\" d=\"M0 0",
             opacity_of(matrix, shade), LEFT, TOP, matrix->cell);
    for (int row = 0; row < matrix->cells; row++) {
        const double *bytes = &matrix->bytes[row * matrix->cells];
        for (int column = 0, end; column < matrix->cells; column = end + 1) {
            for (end = column; end < matrix->cells && shade_of(matrix, bytes[end]) == shade;)
                end++;
            if (end > column)
                KEEL_PUT(matrix->page, "M%d %dH%dv1H%dz", column, row, end, column);
        }
    }
    KEEL_PUT(matrix->page, "\"/>\n");
}

static void draw_axes(const struct matrix *matrix)
{
    const struct keel_page *page = matrix->page;
    const int ranks = page->story->rows, step = ranks <= 16 ? 1 : (int)ceil(keel_page_step(ranks, 10));
    KEEL_PUT(page, "<rect class=\"quiet\" x=\"%d\" y=\"%d\" width=\"%.0f\" height=\"%.0f\"/>", LEFT, TOP,
             matrix->side, matrix->side);
    KEEL_PUT(page, "<text class=\"middle\" x=\"%.0f\" y=\"12\">to rank</text>", LEFT + matrix->side / 2);
    KEEL_PUT(page, "<text class=\"middle\" transform=\"translate(12 %.0f) rotate(-90)\">from rank</text>\n",
             TOP + matrix->side / 2);
    for (int rank = 0; rank < ranks; rank += step) {
        const double at = (rank + 0.5) / matrix->ranks_per_cell * matrix->cell;
        KEEL_PUT(page, "<text class=\"middle\" x=\"%.1f\" y=\"%d\">%d</text>", LEFT + at, TOP - 8, rank);
        KEEL_PUT(page, "<text class=\"end\" x=\"%d\" y=\"%.1f\">%d</text>\n", LEFT - 8, TOP + at + 4, rank);
    }
}

static void draw_scale(const struct matrix *matrix)
{
    enum { SWATCH = 18 };
    const double left = LEFT + (matrix->side - SHADES * SWATCH) / 2, y = TOP + matrix->side + 12;
    for (int shade = 0; shade < SHADES; shade++)
        KEEL_PUT(matrix->page,
                 "<rect class=\"blue\" opacity=\"%.2f\" x=\"%.0f\" y=\"%.0f\" width=\"%d\" height=\"10\"/>",
                 opacity_of(matrix, shade), left + shade * SWATCH, y, SWATCH);
    KEEL_PUT(matrix->page,
             "<text class=\"end\" x=\"%.0f\" y=\"%.0f\">%s</text><text x=\"%.0f\" y=\"%.0f\">%s</text>\n",
             left - 8, y + 9, keel_page_bytes(matrix->least).text, left + SHADES * SWATCH + 8, y + 9,
             keel_page_bytes(matrix->most).text);
}

static void draw(const struct matrix *matrix)
{
    const double width = LEFT + matrix->side + 14;
    KEEL_PUT(matrix->page, "<div class=\"beside\" style=\"--width:%.0fpx\">", width);
    keel_page_begin_chart(matrix->page, "Traffic between ranks", width, TOP + matrix->side + 28);
    draw_axes(matrix);
    if (matrix->used <= MOST_TITLED_CELLS && matrix->ranks_per_cell == 1)
        for (int i = 0; i < matrix->cells * matrix->cells; i++)
            draw_titled_cell(matrix, i / matrix->cells, i % matrix->cells);
    else
        for (int shade = 0; shade < SHADES; shade++)
            draw_runs(matrix, shade);
    if (matrix->most > matrix->least)
        draw_scale(matrix);
    KEEL_PUT(matrix->page, "</svg>\n");
}

static void list_heaviest(const struct keel_page *page, size_t most, double total)
{
    const struct keel_route_total *routes = KEEL_ITEMS(struct keel_route_total, page->story->routes);
    const size_t count = keel_min(most, KEEL_ITEM_COUNT(struct keel_route_total, page->story->routes));
    KEEL_PUT(page, "<div><table><tr><th>The heaviest, from</th><th>to</th><th class=\"number\">sent</th>"
                   "<th class=\"number\">share</th></tr>\n");
    for (size_t i = 0; i < count; i++)
        KEEL_PUT(
            page,
            "<tr><td>%s</td><td>%s</td><td class=\"number\">%s</td><td class=\"number\">%.2f%%</td></tr>\n",
            keel_page_rank(page, routes[i].from).text, keel_page_rank(page, routes[i].to).text,
            keel_page_bytes(routes[i].bytes).text, 100 * routes[i].bytes / total);
    KEEL_PUT(page, "</table></div></div>\n");
}

bool keel_page_traffic(const struct keel_page *page)
{
    const struct keel_story *story = page->story;
    const size_t pairs = KEEL_ITEM_COUNT(struct keel_route_total, story->routes);
    if (!pairs) {
        KEEL_PUT(page, "<p>The file tells of no traffic.</p>\n");
        return true;
    }
    struct matrix matrix = {.page = page, .ranks_per_cell = (story->rows + MOST_CELLS - 1) / MOST_CELLS};
    matrix.cells = (story->rows + matrix.ranks_per_cell - 1) / matrix.ranks_per_cell;
    matrix.cell =
        fmin(72, floor(2.0 * MOST_CELLS / matrix.cells)); /* whole pixels, or there would be stripes */
    matrix.side = fmax(matrix.cell * matrix.cells, 288);
    matrix.cell = matrix.side / matrix.cells;
    matrix.bytes = calloc((size_t)matrix.cells * (size_t)matrix.cells, sizeof *matrix.bytes);
    if (!matrix.bytes)
        return false;
    add_up(&matrix);
    double total = 0;
    KEEL_EACH_ITEM(struct keel_route_total, route, story->routes)
        total += route->bytes;
    KEEL_PUT(page, "<p>The ranks sent <b>%s</b> over <b>%zu</b> channel%s.</p>\n",
             keel_page_bytes(total).text, pairs, keel_page_plural((double)pairs));
    draw(&matrix);
    list_heaviest(page, (size_t)(matrix.side / 28), total);
    KEEL_PUT(page,
             "<p class=\"note\">Shades are on a logarithmic scale. Sizes include the frames' headers, so the "
             "shortest message counts as 64 B.");
    if (matrix.ranks_per_cell > 1)
        KEEL_PUT(page, " A cell is the sum for %d ranks by %d.", matrix.ranks_per_cell,
                 matrix.ranks_per_cell);
    KEEL_PUT(page, "</p>\n");
    free(matrix.bytes);
    return true;
}
