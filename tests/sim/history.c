#include "history.h"

#include <inttypes.h>

static struct vector histories[MOST_RANKS], sends, receives, collectives;

void history_reset(void)
{
    for (int rank = 0; rank < world.scenario.ranks; rank++)
        histories[rank].size = 0;
}

size_t history_reserve(void)
{
    struct seat *seat = own_seat();
    const size_t place = seat->process->deeds++;
    if (place * sizeof(struct deed) == histories[seat->rank].size)
        vector_extend(&histories[seat->rank], sizeof(struct deed));
    history_write(place, (struct deed){0});
    return place;
}

void history_write(size_t place, struct deed deed)
{
    deed.order = place;
    ((struct deed *)histories[own_seat()->rank].bytes)[place] = deed;
    world.advanced_ns = sim_now_ns;
}

#define ORDER_BY(field)              \
    if (left->field != right->field) \
    return left->field < right->field ? -1 : 1

/* In this order, the n-th send is the one that the n-th receive must have got. */
static int compare(const void *a, const void *b)
{
    const struct deed *left = *(struct deed *const *)a, *right = *(struct deed *const *)b;
    ORDER_BY(context);
    ORDER_BY(from);
    ORDER_BY(to);
    ORDER_BY(tag);
    ORDER_BY(order);
    return 0;
}

static struct deed **sorted(struct vector *deeds, size_t *count)
{
    *count = deeds->size / sizeof(struct deed *);
    if (*count)
        qsort(deeds->bytes, *count, sizeof(struct deed *), compare);
    return (struct deed **)deeds->bytes;
}

static bool same_route(const struct deed *a, const struct deed *b)
{
    return a->context == b->context && a->from == b->from && a->to == b->to;
}

static _Noreturn void fail_at(const struct deed *deed, const char *what)
{
    sim_fail(PROMISE_RIGHT,
             "in step %" PRIu64 ", a message of %zu bytes from rank %d to rank %d with tag %d %s",
             deed->context, deed->bytes, deed->from, deed->to, deed->tag, what);
}

static void check_messages(void)
{
    size_t sent, received;
    struct deed **send = sorted(&sends, &sent), **receive = sorted(&receives, &received);
    for (size_t i = 0; i < keel_max(sent, received); i++) {
        const bool paired =
            i < sent && i < received && same_route(send[i], receive[i]) && send[i]->tag == receive[i]->tag;
        if (!paired && (i == received || (i < sent && compare(&send[i], &receive[i]) < 0)))
            fail_at(send[i], "was never received");
        if (!paired)
            fail_at(receive[i], "was received, but never sent");
        if (send[i]->bytes != receive[i]->bytes || send[i]->given != receive[i]->got)
            fail_at(receive[i], "is not the one that was sent");
        for (size_t j = i; receive[i]->any_tag && j-- > 0 && same_route(send[j], send[i]);)
            if ((send[j]->order < send[i]->order) != (receive[j]->order < receive[i]->order))
                fail_at(receive[i], "was received out of order");
    }
    world.tally.messages += sent;
}

static void check_collective(struct deed *const *members)
{
    uint64_t given = 0, got = 0, so_far = 0;
    for (int rank = 0; rank < world.scenario.members; rank++) {
        given += members[rank]->given;
        got += members[rank]->got;
    }
    for (int rank = 0; rank < world.scenario.members; rank++) {
        const struct deed *deed = members[rank];
        so_far += deed->given;
        if (deed->kind == DEED_SUM_SHARED_OUT ? got != given
                                              : deed->got != (deed->kind == DEED_SUM_SO_FAR ? so_far : given))
            sim_fail(PROMISE_RIGHT, "the collective of step %" PRIu64 " gave a wrong result", deed->context);
    }
    world.tally.collectives++;
}

void history_check(void)
{
    sends.size = receives.size = collectives.size = 0;
    EACH_SEAT(seat) {
        if (!seat->process->may_exit)
            sim_fail(PROMISE_RIGHT, "the job succeeds, but rank %d has not come to its end", seat->rank);
        struct deed *deed = (struct deed *)histories[seat->rank].bytes;
        for (size_t left = seat->process->deeds; left; left--, deed++) {
            struct vector *sort = deed->kind == DEED_SEND      ? &sends
                                  : deed->kind == DEED_RECEIVE ? &receives
                                                               : &collectives;
            if (deed->kind != DEED_VOID)
                *(struct deed **)vector_extend(sort, sizeof deed) = deed;
        }
    }
    check_messages();
    size_t count;
    struct deed **members = sorted(&collectives, &count);
    if (count % (size_t)world.scenario.members)
        sim_fail(PROMISE_RIGHT, "a rank has left out a collective");
    for (size_t first = 0; first < count; first += (size_t)world.scenario.members)
        check_collective(members + first);
}
