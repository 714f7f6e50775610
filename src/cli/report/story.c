/* The parser of events files. */
#include "cli/report/story.h"

#include <stdlib.h>
#include <string.h>

#include "log/arena.h"

struct reader {
    struct keel_story *story;
    double growth_seconds; /* of the present logs: a rollback makes new ones */
};

static double bounded(const json_t *value, double most)
{
    const double number = json_number_value(value);
    return number < 0 ? 0 : number > most ? most : number;
}

static double seconds_at(const json_t *event, const char *key)
{
    return bounded(json_object_get(event, key), KEEL_STORY_MOST_SECONDS);
}

static double amount_at(const json_t *event, const char *key)
{
    return bounded(json_object_get(event, key), KEEL_STORY_MOST_BYTES);
}

static const char *text_at(const json_t *event, const char *key)
{
    const char *text = json_string_value(json_object_get(event, key));
    return text ? text : "";
}

/* Gives the story a row for it. */
static int take_rank(struct keel_story *story, const json_t *value)
{
    const json_int_t rank = json_integer_value(value);
    if (!json_is_integer(value) || rank < 0 || rank >= KEEL_MAX_RANKS)
        return KEEL_NO_RANK;
    if (rank >= story->rows)
        story->rows = (int)rank + 1;
    return (int)rank;
}

static void take_job(struct keel_story *story, json_t *event)
{
    json_t *command = json_object_get(event, "command");
    const int ranks = (int)bounded(json_object_get(event, "ranks"), KEEL_MAX_RANKS);
    story->aggregators =
        ranks ? (int)bounded(json_object_get(event, "aggregators"), KEEL_MAX_RANKS - ranks) : 0;
    if (ranks + story->aggregators > story->rows)
        story->rows = ranks + story->aggregators;
    story->command = json_array_size(command) ? command : NULL;
    story->protect = text_at(event, "protect");
    story->resumed = json_is_true(json_object_get(event, "resumed"));
}

static void take_fill(struct reader *reader, const json_t *event)
{
    struct keel_story *story = reader->story;
    const double growth = seconds_at(event, "growth_seconds"), before = reader->growth_seconds;
    const struct keel_fill fill = {story->end, amount_at(event, "bytes"), amount_at(event, "mean_bytes"),
                                   amount_at(event, "spilt_bytes"),
                                   growth < before ? growth : growth - before};
    keel_buffer_append(&story->fills, &fill, sizeof fill);
    story->log_limit_bytes = amount_at(event, "limit_bytes");
    reader->growth_seconds = growth;
}

static void take_traffic(struct keel_story *story, const json_t *event)
{
    const json_t *flows = json_object_get(event, "flows");
    for (size_t i = 0; i < json_array_size(flows); i++) {
        const json_t *flow = json_array_get(flows, i);
        const struct keel_route_total route = {take_rank(story, json_array_get(flow, 0)),
                                               take_rank(story, json_array_get(flow, 1)),
                                               bounded(json_array_get(flow, 2), KEEL_STORY_MOST_BYTES)};
        if (route.from != KEEL_NO_RANK && route.to != KEEL_NO_RANK && route.bytes >= 1)
            keel_buffer_append(&story->routes, &route, sizeof route);
    }
}

static void take_end(struct keel_story *story, const json_t *event)
{
    story->finished = true;
    story->suspended = json_is_true(json_object_get(event, "suspended"));
    story->status = amount_at(event, "status");
    story->cover = bounded(json_object_get(event, "replay_cover"), 1);
    story->offloaded = amount_at(event, "offloaded");
}

/* Gives the event a cause, from the first of its waits. */
static void explain_deadlock(json_t *event)
{
    enum { MOST_WAITS = 4 };
    const json_t *waits = json_object_get(event, "waits");
    for (size_t i = 0; i < json_array_size(waits) && i <= MOST_WAITS; i++) {
        const json_t *wait = json_array_get(waits, i);
        const char *before = text_at(event, "cause"), *detail = text_at(wait, "detail");
        const bool waiting = strcmp(text_at(wait, "for"), "nothing") != 0;
        json_object_set_new(
            event, "cause",
            i == MOST_WAITS
                ? json_sprintf("%s; and %zu more", before, json_array_size(waits) - i)
                : json_sprintf("%s%srank %.0f %s%s%s%s%s", before, i ? "; " : "", amount_at(wait, "rank"),
                               waiting ? "waits in " : "has finished", waiting ? text_at(wait, "call") : "",
                               *detail ? " (" : "", detail, *detail ? ")" : ""));
    }
}

static void take_turn(struct keel_story *story, json_t *event, const char *name)
{
    static const char *const names[KEEL_TURN_OTHER] = {[KEEL_TURN_STARTED] = "started",
                                                       [KEEL_TURN_DIED] = "died",
                                                       [KEEL_TURN_RECOVERED] = "recovered",
                                                       [KEEL_TURN_ROLLBACK] = "rollback",
                                                       [KEEL_TURN_CHECKPOINT] = "checkpoint",
                                                       [KEEL_TURN_COVER_LOST] = "cover_lost",
                                                       [KEEL_TURN_COVER_REGAINED] = "cover_regained"};
    if (strcmp(name, "deadlock") == 0)
        explain_deadlock(event);
    struct keel_turn turn = {.time = story->end,
                             .rank = take_rank(story, json_object_get(event, "rank")),
                             .name = name,
                             .cause = text_at(event, "cause"),
                             .host = text_at(event, json_object_get(event, "host") ? "host" : "from"),
                             .new_host = text_at(event, "to"),
                             .number = amount_at(event, "number"),
                             .bytes = amount_at(event, "bytes"),
                             .seconds = seconds_at(event, "seconds")};
    while (turn.kind < KEEL_TURN_OTHER && strcmp(names[turn.kind], name) != 0)
        turn.kind++;
    if (turn.kind <= KEEL_TURN_RECOVERED && turn.rank == KEEL_NO_RANK)
        turn.kind = KEEL_TURN_OTHER;
    keel_buffer_append(&story->turns, &turn, sizeof turn);
}

/* Returns false if it is no event. */
static bool take_event(struct reader *reader, json_t *event)
{
    struct keel_story *story = reader->story;
    const char *name = text_at(event, "event");
    if (!*name || !json_is_number(json_object_get(event, "time")))
        return false;
    const double time = seconds_at(event, "time");
    story->end = time > story->end ? time : story->end;
    if (strcmp(name, "log") == 0)
        take_fill(reader, event);
    else if (strcmp(name, "traffic") == 0)
        take_traffic(story, event);
    else if (strcmp(name, "finished") == 0)
        take_end(story, event);
    else if (json_array_append(story->kept, event) != 0)
        story->turns.failed = true;
    else if (strcmp(name, "job") == 0)
        take_job(story, event);
    else if (strcmp(name, "collectives") != 0) /* `finished` has the total */
        take_turn(story, event, name);
    return true;
}

static int by_pair(const void *left, const void *right)
{
    const struct keel_route_total *a = left, *b = right;
    return a->from != b->from ? a->from - b->from : a->to - b->to;
}

static int by_weight(const void *left, const void *right)
{
    const struct keel_route_total *a = left, *b = right;
    return a->bytes != b->bytes ? (a->bytes < b->bytes) - (a->bytes > b->bytes) : by_pair(a, b);
}

static void add_up_routes(struct keel_buffer *buffer)
{
    struct keel_route_total *routes = (void *)buffer->bytes;
    const size_t count = buffer->size / sizeof *routes;
    if (!count)
        return;
    qsort(routes, count, sizeof *routes, by_pair);
    size_t kept = 1;
    for (size_t i = 1; i < count; i++) {
        if (by_pair(&routes[i], &routes[kept - 1]) == 0)
            routes[kept - 1].bytes += routes[i].bytes;
        else
            routes[kept++] = routes[i];
    }
    qsort(routes, kept, sizeof *routes, by_weight);
    buffer->size = kept * sizeof *routes;
}

enum keel_status keel_story_read(struct keel_story *story, const char *bytes, size_t size,
                                 struct keel_error *why)
{
    *story = (struct keel_story){.rows = 1, .protect = "", .kept = json_array()};
    struct reader reader = {.story = story};
    for (size_t at = 0, length; at < size; at += length + 1) {
        const char *newline = memchr(bytes + at, '\n', size - at);
        length = newline ? (size_t)(newline - bytes) - at : size - at;
        json_t *event = json_loadb(bytes + at, length, 0, NULL);
        if (take_event(&reader, event))
            story->events++;
        else if (length && (newline || bytes[at] != '{'))
            story->bad_lines++;
        json_decref(event);
    }
    if (story->turns.failed || story->fills.failed || story->routes.failed)
        return keel_fail(why, KEEL_ERR_NO_MEMORY, "there is too little memory for its events");
    if (story->bad_lines && !story->events)
        return keel_fail(why, KEEL_ERR_CORRUPT,
                         "it holds no events; give the file that keel run --events wrote");
    add_up_routes(&story->routes);
    return KEEL_OK;
}

void keel_story_fini(struct keel_story *story)
{
    keel_buffer_free(&story->turns);
    keel_buffer_free(&story->fills);
    keel_buffer_free(&story->routes);
    json_decref(story->kept);
}
