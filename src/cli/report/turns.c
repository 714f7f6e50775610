/* The table of what happened, but for the routine: starts and checkpoints are in the timeline. */
#include <string.h>

#include "cli/report/page.h"

enum { OPEN_ROWS = 20, MOST_ROWS = 2000, MOST_CHARACTERS = 600 };

static bool is_listed(const struct keel_turn *turn)
{
    return turn->kind != KEEL_TURN_STARTED && turn->kind != KEEL_TURN_CHECKPOINT;
}

/* How many turns from this one on say the same of one rank after another, as the deaths on a lost host do. */
static size_t run_length(const struct keel_turn *turn, size_t left)
{
    size_t length = 1;
    while (length < left && turn->kind == KEEL_TURN_DIED && turn[length].kind == turn->kind &&
           turn[length].rank == turn->rank + (int)length && turn[length].time - turn->time < 0.1 &&
           strcmp(turn[length].cause, turn->cause) == 0)
        length++;
    return length;
}

static void write_row(const struct keel_page *page, const struct keel_turn *turn, size_t length)
{
    static const char *const swatches[KEEL_TURN_OTHER + 1] = {[KEEL_TURN_DIED] = "death",
                                                              [KEEL_TURN_RECOVERED] = "replaying",
                                                              [KEEL_TURN_ROLLBACK] = "undone",
                                                              [KEEL_TURN_COVER_LOST] = "uncovered"};
    char name[64];
    snprintf(name, sizeof name, "%s", strlen(turn->name) < sizeof name ? turn->name : "other");
    for (char *underscore; (underscore = strchr(name, '_'));)
        *underscore = ' ';
    KEEL_PUT(page, "<tr><td class=\"number\">%s</td><td><i class=\"%s\"></i>",
             keel_page_seconds(turn->time).text, swatches[turn->kind] ? swatches[turn->kind] : "quiet");
    keel_page_text(page, name, 24);
    KEEL_PUT(page, "</td><td>");
    if (length > 1)
        KEEL_PUT(page, "ranks %d to %d", turn->rank, turn[length - 1].rank);
    else if (turn->rank != KEEL_NO_RANK)
        KEEL_PUT(page, "%s", keel_page_rank(page, turn->rank).text);
    else
        keel_page_text(page, turn->host, 40);
    KEEL_PUT(page, "</td><td class=\"long\">");
    if (turn->kind == KEEL_TURN_RECOVERED)
        KEEL_PUT(page, "caught up %s after its death", keel_page_seconds(turn->seconds).text);
    if (*turn->new_host)
        KEEL_PUT(page, "its ranks go on on ");
    keel_page_text(page, *turn->new_host ? turn->new_host : turn->cause, MOST_CHARACTERS);
    KEEL_PUT(page, "</td></tr>\n");
}

void keel_page_turns(const struct keel_page *page)
{
    const struct keel_turn *turns = KEEL_ITEMS(struct keel_turn, page->story->turns);
    const size_t count = KEEL_ITEM_COUNT(struct keel_turn, page->story->turns);
    size_t rows = 0;
    for (size_t at = 0, length; at < count; at += length) {
        length = run_length(&turns[at], count - at);
        if (!is_listed(&turns[at]))
            continue;
        if (rows == 0 || rows == OPEN_ROWS)
            KEEL_PUT(page,
                     "%s<table><tr><th class=\"number\">time</th><th>event</th><th>of</th><th></th></tr>\n",
                     rows ? "</table><details><summary>Later events</summary>" : "");
        if (rows++ < MOST_ROWS)
            write_row(page, &turns[at], length);
    }
    if (!rows)
        KEEL_PUT(page, "<p>No deaths, errors or warnings.</p>\n");
    else
        KEEL_PUT(page, "</table>%s\n", rows > OPEN_ROWS ? "</details>" : "");
    if (rows > MOST_ROWS)
        KEEL_PUT(page, "<p class=\"note\">%zu more are in the events file.</p>\n", rows - MOST_ROWS);
}
