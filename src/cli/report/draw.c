/* Texts, numbers and axes. */
#include <math.h>

#include "base/bits.h"
#include "cli/report/page.h"

void keel_page_text(const struct keel_page *page, const char *text, size_t most)
{
    for (size_t characters = 0; *text; text++) {
        const unsigned char byte = (unsigned char)*text;
        if ((byte & 0xc0) != 0x80 && characters++ == most) {
            KEEL_PUT(page, "…");
            return;
        }
        if (byte == '<' || byte == '>' || byte == '&' || byte == '"' || byte == '\'')
            KEEL_PUT(page, "&#%d;", byte);
        else if (byte < ' ' || byte == 0x7f)
            KEEL_PUT(page, "&#x%x;", byte == 0x7f ? 0x2421 : 0x2400 + byte); /* its picture */
        else
            putc(byte, page->out);
    }
}

/* Three digits, where a line of a log has two: the parts of a sum should be seen to add up. */
struct keel_phrase keel_page_seconds(double seconds)
{
    static const struct {
        double from, size;
        const char *name;
    } units[] = {{7200, 3600, "h"}, {600, 60, "min"}, {0.9995, 1, "s"}, {0, 1e-3, "ms"}};
    size_t unit = 0;
    while (unit + 1 < KEEL_COUNT_OF(units) && seconds < units[unit].from)
        unit++;
    const double number = fmin(seconds / units[unit].size, 1e12);
    struct keel_phrase phrase;
    const int decimals = number >= 100 || number == 0 ? 0 : number >= 10 || seconds < 1 ? 1 : 2;
    snprintf(phrase.text, sizeof phrase.text, "%.*f %s", decimals, number, units[unit].name);
    return phrase;
}

struct keel_phrase keel_page_bytes(double bytes)
{
    return keel_size_phrase((uint64_t)fmin(bytes, KEEL_STORY_MOST_BYTES));
}

struct keel_phrase keel_page_rank(const struct keel_page *page, int rank)
{
    struct keel_phrase phrase;
    snprintf(phrase.text, sizeof phrase.text, "%s %d",
             rank < page->story->rows - page->story->aggregators ? "rank" : "aggregator", rank);
    return phrase;
}

const char *keel_page_plural(double count)
{
    return count == 1 ? "" : "s";
}

double keel_page_step(double range, int most)
{
    const double least = range / most, power = pow(10, floor(log10(least)));
    return power * (least <= power ? 1 : least <= 2 * power ? 2 : least <= 5 * power ? 5 : 10);
}

void keel_page_begin_chart(const struct keel_page *page, const char *label, double width, double height)
{
    KEEL_PUT(page, "<svg role=\"img\" aria-label=\"%s\" viewBox=\"0 0 %.0f %.0f\">\n", label, width, height);
}

static double time_shown(const struct keel_page *page)
{
    return fmax(page->story->end, 1e-3);
}

double keel_page_x(const struct keel_page *page, double time)
{
    return KEEL_PLOT_LEFT + (KEEL_PLOT_RIGHT - KEEL_PLOT_LEFT) * fmax(time, 0) / time_shown(page);
}

void keel_page_time_axis(const struct keel_page *page, double top, double bottom)
{
    const double shown = time_shown(page);
    const double unit = shown >= 5 * 3600 ? 3600 : shown >= 5 * 60 ? 60 : shown >= 1 ? 1 : 1e-3;
    const char *name = unit == 3600 ? "h" : unit == 60 ? "min" : unit == 1 ? "s" : "ms";
    const double step = keel_page_step(shown / unit, 10);
    for (int tick = 0; tick * step * unit <= shown; tick++) {
        const double x = keel_page_x(page, tick * step * unit);
        KEEL_PUT(page, "<path class=\"grid\" d=\"M%.1f %.1fV%.1f\"/>", x, top, bottom + 4);
        KEEL_PUT(page, "<text class=\"middle\" x=\"%.1f\" y=\"%.1f\">%g %s</text>\n", x, bottom + 18,
                 tick * step, name);
    }
}

void keel_page_key(const struct keel_page *page, const char *swatch, const char *meaning)
{
    KEEL_PUT(page, "<span><i class=\"%s\"></i>%s</span>", swatch, meaning);
}
