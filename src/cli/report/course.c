#include "cli/report/course.h"

#include <math.h>
#include <stdlib.h>

/* A span's number is its index plus 1, so that 0 is none. */
struct seat {
    size_t span;
    int down_in_era; /* the era in which it died, if it has not caught up since; or 0 */
};

struct follower {
    struct keel_course *course;
    const struct keel_story *story;
    struct seat *seats;
    size_t uncovered; /* a span's number */
    size_t next_fill;
    double now;

    int era;           /* from 1; each rollback begins one */
    size_t era_span;   /* the first that may be open, as an index */
    int down, awaited; /* ranks that have yet to catch up; starts that a rollback has yet to make */
    double checkpoint_time, checkpoint_work;
    double stake; /* the work done when the present recovery began */
};

static struct keel_span *span_of(const struct follower *follower, size_t number)
{
    return (struct keel_span *)(void *)follower->course->spans.bytes + (number - 1);
}

/* It lasts until the story's end, unless it is ended. */
static size_t begin_span(struct follower *follower, enum keel_span_kind kind, int rank, const char *host)
{
    struct keel_buffer *spans = &follower->course->spans;
    const struct keel_span span = {kind, rank, follower->now, follower->story->end, host};
    return keel_buffer_append(spans, &span, sizeof span) ? spans->size / sizeof span : 0;
}

static void end_span(struct follower *follower, size_t number)
{
    if (number)
        span_of(follower, number)->to = fmin(span_of(follower, number)->to, follower->now);
}

static void change(struct follower *follower, int rank, enum keel_span_kind kind, const char *host)
{
    end_span(follower, follower->seats[rank].span);
    follower->seats[rank].span = begin_span(follower, kind, rank, host);
}

static void undo_since_checkpoint(struct follower *follower, int rank)
{
    const size_t number = begin_span(follower, KEEL_SPAN_UNDONE, rank, "");
    end_span(follower, number);
    if (number)
        span_of(follower, number)->from = follower->checkpoint_time;
}

static bool is_recovering(const struct follower *follower)
{
    return follower->down || follower->awaited;
}

static bool is_down(const struct follower *follower, int rank)
{
    return follower->seats[rank].down_in_era == follower->era;
}

static void start(struct follower *follower, const struct keel_turn *turn)
{
    const bool replays = is_down(follower, turn->rank) && !follower->awaited;
    if (!replays && is_down(follower, turn->rank)) { /* it died again within a rollback */
        follower->seats[turn->rank].down_in_era = 0;
        follower->down--;
    }
    change(follower, turn->rank, replays ? KEEL_SPAN_REPLAYING : KEEL_SPAN_RUNNING, turn->host);
    follower->awaited -= follower->awaited > 0;
}

static void die(struct follower *follower, int rank)
{
    follower->course->deaths++;
    if (!is_down(follower, rank)) {
        undo_since_checkpoint(follower, rank);
        follower->seats[rank].down_in_era = follower->era;
        follower->down++;
    }
    change(follower, rank, KEEL_SPAN_DOWN, "");
}

static void catch_up(struct follower *follower, int rank)
{
    struct seat *seat = &follower->seats[rank];
    follower->course->replays++;
    follower->down -= is_down(follower, rank);
    seat->down_in_era = 0;
    change(follower, rank, KEEL_SPAN_RUNNING, seat->span ? span_of(follower, seat->span)->host : "");
}

static void roll_back(struct follower *follower)
{
    struct keel_course *course = follower->course;
    const size_t count = KEEL_ITEM_COUNT(struct keel_span, course->spans);
    for (; follower->era_span < count; follower->era_span++) {
        const enum keel_span_kind kind = span_of(follower, follower->era_span + 1)->kind;
        if (kind == KEEL_SPAN_RUNNING || kind == KEEL_SPAN_REPLAYING)
            end_span(follower, follower->era_span + 1);
    }
    undo_since_checkpoint(follower, KEEL_NO_RANK);
    course->rollbacks++;
    course->account.undone += course->account.work - follower->checkpoint_work;
    course->account.work = follower->checkpoint_work;
    follower->era++;
    follower->down = 0;
    follower->awaited = follower->story->rows;
}

static void commit(struct follower *follower, double seconds)
{
    struct keel_account *account = &follower->course->account;
    const double pause = fmin(seconds, account->work - follower->checkpoint_work);
    follower->course->checkpoints++;
    account->checkpoints += pause;
    account->work -= pause;
    follower->checkpoint_work = account->work;
    follower->checkpoint_time = follower->now;
    follower->awaited = 0; /* all must have been there for it */
}

static void pass_time(struct follower *follower, double until)
{
    struct keel_account *account = &follower->course->account;
    *(is_recovering(follower) ? &account->recovery : &account->work) += until - follower->now;
    follower->now = until;

    /* What the logs' growth took is known only afterwards, and was counted as work until then. */
    const struct keel_fill *fills = KEEL_ITEMS(struct keel_fill, follower->story->fills);
    const size_t count = KEEL_ITEM_COUNT(struct keel_fill, follower->story->fills);
    for (; follower->next_fill < count && fills[follower->next_fill].time <= until; follower->next_fill++) {
        const double growth =
            fmin(fills[follower->next_fill].growth_seconds, account->work - follower->checkpoint_work);
        account->log_memory += growth;
        account->work -= growth;
    }
}

static void take(struct follower *follower, const struct keel_turn *turn)
{
    switch (turn->kind) {
    case KEEL_TURN_STARTED:
        start(follower, turn);
        break;
    case KEEL_TURN_DIED:
        die(follower, turn->rank);
        break;
    case KEEL_TURN_RECOVERED:
        catch_up(follower, turn->rank);
        break;
    case KEEL_TURN_ROLLBACK:
        roll_back(follower);
        break;
    case KEEL_TURN_CHECKPOINT:
        commit(follower, turn->seconds);
        break;
    case KEEL_TURN_COVER_LOST:
        if (!follower->uncovered)
            follower->uncovered = begin_span(follower, KEEL_SPAN_UNCOVERED, KEEL_NO_RANK, "");
        break;
    case KEEL_TURN_COVER_REGAINED:
        end_span(follower, follower->uncovered);
        follower->uncovered = 0;
        break;
    case KEEL_TURN_OTHER:
        break;
    }
}

bool keel_course_follow(struct keel_course *course, const struct keel_story *story)
{
    *course = (struct keel_course){0};
    struct follower follower = {.course = course,
                                .story = story,
                                .seats = calloc((size_t)story->rows, sizeof(struct seat)),
                                .era = 1};
    if (!follower.seats)
        return false;
    KEEL_EACH_ITEM(struct keel_turn, turn, story->turns) {
        pass_time(&follower, turn->time);
        const bool was_recovering = is_recovering(&follower);
        if (!was_recovering)
            follower.stake = course->account.work;
        take(&follower, turn);
        if (was_recovering && !is_recovering(&follower)) {
            course->survived++;
            course->at_risk_seconds += follower.stake;
        }
    }
    pass_time(&follower, story->end);
    free(follower.seats);
    return !course->spans.failed;
}
