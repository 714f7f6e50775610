/* What protection cost and saved: this run's time beside that of one which starts again after each failure.
 */
#include <math.h>
#include <string.h>

#include "cli/report/page.h"

enum { BAR_LEFT = 170, BAR_HEIGHT = 24, BAR_STEP = 34 };

struct part {
    const char *class, *meaning;
    double seconds;
};

static void draw_bar(const struct keel_page *page, int place, const char *name, const struct part *parts,
                     int count, double scale)
{
    const int y = place * BAR_STEP + 2;
    double seconds = 0;
    KEEL_PUT(page, "<text class=\"end\" x=\"%d\" y=\"%d\">%s</text>", BAR_LEFT - 10, y + 16, name);
    for (int i = 0; i < count; i++) {
        if (parts[i].seconds > 0)
            KEEL_PUT(page,
                     "<rect class=\"%s\" x=\"%.1f\" y=\"%d\" width=\"%.1f\" height=\"%d\"><title>%s: "
                     "%s</title></rect>\n",
                     parts[i].class, BAR_LEFT + seconds * scale, y, fmax(parts[i].seconds * scale, 1),
                     BAR_HEIGHT, parts[i].meaning, keel_page_seconds(parts[i].seconds).text);
        seconds += parts[i].seconds;
    }
    KEEL_PUT(page, "<text class=\"strong\" x=\"%.1f\" y=\"%d\">%s</text>\n", BAR_LEFT + seconds * scale + 8,
             y + 16, keel_page_seconds(seconds).text);
}

static void give_verdict(const struct keel_page *page)
{
    const struct keel_course *course = &page->course;
    const struct keel_account *account = &course->account;
    const double price = account->checkpoints + account->log_memory,
                 repair = account->recovery + account->undone;
    KEEL_PUT(page, "<p>Protection cost <b>%s</b>, %.1f%% of the run. ", keel_page_seconds(price).text,
             page->story->end > 0 ? 100 * price / page->story->end : 0);
    if (!course->survived) {
        KEEL_PUT(page, "%s</p>\n",
                 course->deaths ? "No recovery was completed." : "Nothing failed, so it saved nothing.");
        return;
    }
    const double saved = course->at_risk_seconds - price - repair;
    KEEL_PUT(page,
             "Getting over %d failure%s took <b>%s</b>, where starting again would have lost %s of work. ",
             course->survived, keel_page_plural(course->survived), keel_page_seconds(repair).text,
             keel_page_seconds(course->at_risk_seconds).text);
    KEEL_PUT(page,
             saved >= 0 ? "On balance it saved <b>%s</b>.</p>\n"
                        : "On balance it cost <b>%s</b> more than it saved.</p>\n",
             keel_page_seconds(fabs(saved)).text);
}

void keel_page_cost(const struct keel_page *page)
{
    const struct keel_course *course = &page->course;
    const struct keel_account *account = &course->account;
    if (strcmp(page->story->protect, "none") == 0) {
        KEEL_PUT(page, "<p>The job ran with no protection, which cost nothing and saved nothing.</p>\n");
        return;
    }
    const struct part run[] = {{"running", "work", account->work},
                               {"pause", "checkpoints", account->checkpoints},
                               {"blue", "getting memory for logs", account->log_memory},
                               {"replaying", "recovery", account->recovery},
                               {"down", "work lost", account->undone}};
    const struct part bare[] = {run[0], {"down", "work lost", course->at_risk_seconds}};
    enum { PARTS = sizeof run / sizeof *run };
    const double longest = fmax(fmax(page->story->end, account->work + course->at_risk_seconds), 1e-3);
    const double scale = (KEEL_PLOT_RIGHT - BAR_LEFT) / longest;
    give_verdict(page);
    keel_page_begin_chart(page, "Where the time went", KEEL_CHART_WIDTH, 2 * BAR_STEP - 4);
    draw_bar(page, 0, "this run", run, PARTS, scale);
    draw_bar(page, 1, "unprotected, estimated", bare, 2, scale);
    KEEL_PUT(page, "</svg>\n<p class=\"legend\">");
    for (int i = 0; i < PARTS; i++) {
        char meaning[64];
        snprintf(meaning, sizeof meaning, "%s <b>%s</b>", run[i].meaning,
                 keel_page_seconds(run[i].seconds).text);
        if (run[i].seconds > 0)
            keel_page_key(page, run[i].class, meaning);
        else if (i == PARTS - 1 && course->survived)
            keel_page_key(page, run[i].class, run[i].meaning);
    }
    KEEL_PUT(page,
             "</p>\n<p class=\"note\">The estimate has each failure strike at the same point of the work, "
             "and the job "
             "start again at once from %s. Recovery counts in full, though other ranks may have worked on. "
             "Writing "
             "messages to the logs is not timed, and counts as work.</p>\n",
             page->story->resumed ? "where it was resumed" : "its beginning");
}
