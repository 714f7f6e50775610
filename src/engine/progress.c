/* Choosing the next input, and the engine's life cycle. */
#include "engine/progress.h"

#include <stdlib.h>

enum keel_status keel_engine_init(struct keel_engine *engine, const struct keel_arena *arena, int rank,
                                  void (*alarm)(void *context), void *context, struct keel_error *why)
{
    *engine = (struct keel_engine){.unsettled = true};
    const enum keel_status status = keel_log_init(&engine->log, arena, rank, alarm, context, why);
    if (status)
        return status;
    keel_journal_init(&engine->journal, &engine->log);
    keel_matcher_init(&engine->matcher);
    keel_list_init(&engine->finished);
    keel_list_init(&engine->stalled);
    keel_list_init(&engine->fans);
    keel_list_init(&engine->spare_messages);
    engine->peers = calloc((size_t)arena->ranks, sizeof *engine->peers);
    engine->polled = calloc((size_t)arena->ranks, sizeof *engine->polled);
    engine->repeat = malloc(sizeof *engine->repeat + KEEL_FRAME_MAX_BODY);
    if (!engine->peers || !engine->polled || !engine->repeat) {
        keel_engine_fini(engine);
        return keel_fail(why, KEEL_ERR_NO_MEMORY, "no memory for the channels from %d ranks", arena->ranks);
    }
    for (int other = 0; other < arena->ranks; other++) {
        struct keel_peer *peer = &engine->peers[other];
        keel_cursor_init(&peer->in, other, rank, true);
        keel_list_init(&peer->accepted);
        keel_list_init(&peer->notices);
        keel_list_init(&peer->sends);
        keel_list_init(&peer->line.packets);
        peer->bell = keel_arena_bell(arena, other);
        peer->far = peer->bell->far;
    }
    keel_wire_init(engine);
    return KEEL_OK;
}

void keel_engine_fini(struct keel_engine *engine)
{
    if (engine->wire.transport)
        keel_wire_disconnect(engine);
    KEEL_LIST_EACH(link, &engine->stalled)
        keel_engine_drop_notices(KEEL_CONTAINER_OF(link, struct keel_peer, stalled_link));
    KEEL_LIST_EACH(link, &engine->spare_messages)
        free(KEEL_CONTAINER_OF(link, struct keel_message, link));
    keel_fans_free(&engine->fans);
    keel_matcher_fini(&engine->matcher);
    keel_log_fini(&engine->log);
    free(engine->tickets.slots);
    free(engine->peers);
    free(engine->polled);
    free(engine->repeat);
}

void keel_engine_pause(struct keel_engine *engine)
{
    keel_log_pause(&engine->log);
    for (int i = 0; i < engine->polled_count; i++) {
        const struct keel_cursor *in = &engine->peers[engine->polled[i]].in;
        keel_arena_head(engine->log.shelf.arena, in->owner, in->stream)->read_offset =
            (uint32_t)keel_cursor_offset(in);
    }
}

void keel_engine_find_callers(struct keel_engine *engine)
{
    const struct keel_arena *arena = engine->log.shelf.arena;
    const _Atomic uint64_t *callers = keel_arena_callers(arena, engine->log.rank);
    engine->calls_seen = atomic_load(&engine->log.bell->calls);
    for (int first = 0; first < arena->ranks; first += 64)
        for (uint64_t bits = atomic_load(&callers[first / 64]); bits; bits &= bits - 1) {
            const int rank = first + __builtin_ctzll(bits);
            if (!engine->peers[rank].polled)
                engine->polled[engine->polled_count++] = rank;
            engine->peers[rank].polled = true;
        }
}

/* Gets a long frame under way while it is journalled and matched: its first lines, and enough of each further
 * page for the processor to go on by itself. */
KEEL_INLINE void fetch_start(const char *frame, size_t bytes)
{
    enum { FIRST_BYTES = 17 * KEEL_LINE_BYTES };
    for (size_t at = KEEL_LINE_BYTES; at < keel_min(bytes, FIRST_BYTES); at += KEEL_LINE_BYTES)
        __builtin_prefetch(frame + at);
    for (size_t at = KEEL_PAGE_BYTES - (uintptr_t)frame % KEEL_PAGE_BYTES; at + KEEL_LINE_BYTES < bytes;
         at += KEEL_PAGE_BYTES) {
        __builtin_prefetch(frame + at, 0, 2);
        __builtin_prefetch(frame + at + KEEL_LINE_BYTES, 0, 2);
    }
}

/* One that has been peeked at. */
KEEL_INLINE struct keel_input next_frame_of(struct keel_engine *engine, int rank)
{
    const struct keel_record *frame = engine->peers[rank].in.at;
    if (sizeof *frame + frame->size <= KEEL_LINE_BYTES)
        keel_engine_expect_answer(engine, rank);
    else
        fetch_start((const char *)frame, sizeof *frame + frame->size);
    return (struct keel_input){.kind = KEEL_INPUT_TAKE, .peer = rank, .frame = frame};
}

/* Each channel in turn, starting after the last that had something, so that none is starved. */
KEEL_INLINE bool find_frame(struct keel_engine *engine, struct keel_input *input)
{
    if (KEEL_UNLIKELY(keel_engine_has_new_callers(engine)))
        keel_engine_find_callers(engine);
    int at = engine->next_polled;
    for (int left = engine->polled_count; left > 0; left--) {
        const int rank = engine->polled[at];
        at = at + 1 == engine->polled_count ? 0 : at + 1;
        if (keel_cursor_peek(&engine->peers[rank].in, &engine->log.shelf)) {
            engine->next_polled = at;
            *input = next_frame_of(engine, rank);
            return true;
        }
    }
    return false;
}

static bool find_room(struct keel_engine *engine, struct keel_input *input)
{
    KEEL_LIST_EACH(link, &engine->stalled) {
        const struct keel_peer *peer = KEEL_CONTAINER_OF(link, struct keel_peer, stalled_link);
        const int rank = (int)(peer - engine->peers);
        if (keel_engine_may_resume(engine, rank)) {
            *input = (struct keel_input){.kind = KEEL_INPUT_RESUME, .peer = rank};
            return true;
        }
    }
    return false;
}

/* A poll of the network costs as much as many of this host's frames, so it comes first only now and then. */
static bool find_near_or_far(struct keel_engine *engine, struct keel_input *input)
{
    enum { NEAR_TURNS = 32 };
    if (++engine->wire.turns % NEAR_TURNS == 0 && keel_wire_find(engine, input))
        return true;
    return find_frame(engine, input) || keel_wire_find(engine, input);
}

KEEL_INLINE bool admit(struct keel_engine *engine, bool found, const struct keel_input *input)
{
    if (found && keel_journal_note(&engine->journal, input))
        return true;
    keel_engine_check_log(engine);
    return false;
}

KEEL_INLINE void apply(struct keel_engine *engine, const struct keel_input *input)
{
    if (KEEL_LIKELY(input->kind == KEEL_INPUT_TAKE)) {
        /* The frame stays valid until the next peek. */
        keel_cursor_skip(&engine->peers[input->peer].in, KEEL_CHANNEL_UNIT);
        keel_engine_take(engine, input->peer, input->frame);
    } else if (input->kind == KEEL_INPUT_FETCH) {
        keel_wire_take(engine, input);
    } else {
        keel_engine_resume(engine, input->peer);
    }
    while (!keel_list_empty(&engine->finished)) {
        struct keel_request *request = KEEL_CONTAINER_OF(engine->finished.next, struct keel_request, link);
        keel_list_remove(&request->link);
        request->done = true;
        request->on_done(request);
    }
}

bool keel_engine_progress_in_general(struct keel_engine *engine, bool waiting)
{
    struct keel_input input;
    if (engine->failure.status)
        return false;
    if (engine->journal.replaying) {
        if (!keel_engine_recall(engine, waiting, &input))
            return false;
    } else {
        const bool found =
            find_room(engine, &input) ||
            (engine->wire.online ? find_near_or_far(engine, &input) : find_frame(engine, &input));
        if (!admit(engine, found, &input))
            return false;
    }
    apply(engine, &input);
    return true;
}

bool keel_engine_take_next(struct keel_engine *engine, int rank)
{
    const struct keel_input input = next_frame_of(engine, rank);
    if (!admit(engine, true, &input))
        return false;
    apply(engine, &input);
    return true;
}
