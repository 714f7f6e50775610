/* Replay: inputs come from the journal, and frames are compared with the logged ones instead of sent. */
#include "engine/progress.h"

void keel_engine_rewind(struct keel_engine *engine, const void *spill, size_t spill_bytes)
{
    engine->log.shelf.spill = spill;
    engine->log.shelf.spill_bytes = spill_bytes;
    keel_log_rewind(&engine->log);
    keel_journal_rewind(&engine->journal);
    keel_fans_forget(&engine->fans);
    /* After a rollback, ranks may be on other hosts than they were. */
    for (int rank = 0; rank < engine->log.shelf.arena->ranks; rank++) {
        struct keel_peer *peer = &engine->peers[rank];
        keel_cursor_unpin(&peer->in);
        peer->polled = false;
        peer->bell = keel_arena_bell(engine->log.shelf.arena, rank);
        peer->far = peer->bell->far;
    }
    engine->polled_count = engine->next_polled = 0;
    engine->wire.online = false;
    engine->unsettled = true;
}

static void go_live(struct keel_engine *engine)
{
    /* Step past the seals of segments that an earlier incarnation gave back: once the keeper hears that
     * the replay is over, those may be reused. And a sender that was far may not have had its last credit. */
    keel_engine_find_callers(engine);
    for (int i = 0; i < engine->polled_count; i++) {
        struct keel_cursor *in = &engine->peers[engine->polled[i]].in;
        keel_cursor_peek(in, &engine->log.shelf);
        keel_cursor_credit(in, engine->log.shelf.arena);
    }
    if (engine->failure.status || keel_journal_go_live(&engine->journal, &engine->failure))
        return;
    engine->log.shelf.spill = NULL;
    engine->log.shelf.spill_bytes = 0;
}

enum keel_engine_state keel_engine_settle(struct keel_engine *engine)
{
    if (engine->journal.replaying && keel_journal_exhausted(&engine->journal))
        go_live(engine);
    if (engine->failure.status)
        return KEEL_ENGINE_BROKEN;
    engine->unsettled = engine->journal.replaying;
    return engine->journal.replaying ? KEEL_ENGINE_REPLAYING : KEEL_ENGINE_LIVE;
}

void keel_engine_replay_tick(struct keel_engine *engine)
{
    struct keel_journal *journal = &engine->journal;
    if (journal->tick >= journal->last_tick)
        go_live(engine);
    if (journal->replaying)
        journal->tick++;
    else
        keel_journal_tick(journal);
}

static struct keel_cursor *logged(struct keel_engine *engine, int rank)
{
    return &engine->log.streams[rank].repeat;
}

/* NULL if no frame was written at this tick: the send stalled. If instead the program has diverged, that
 * shows when the logged frame is never repeated, or the journal does not resume the send. */
struct keel_record *keel_engine_repeat_open(struct keel_engine *engine, int rank)
{
    struct keel_cursor *cursor = logged(engine, rank);
    return keel_cursor_peek(cursor, &engine->log.shelf) &&
                   keel_cursor_stamp(cursor) == (uint32_t)engine->journal.tick
               ? engine->repeat
               : NULL;
}

void keel_engine_repeat_close(struct keel_engine *engine, int rank, size_t body_bytes,
                              enum keel_frame_kind kind)
{
    const struct keel_record *frame = logged(engine, rank)->at;
    if (frame->kind != kind || frame->size != body_bytes ||
        memcmp(frame->body, engine->repeat->body, body_bytes) != 0)
        KEEL_ENGINE_BREAK(engine, KEEL_ERR_DIVERGED,
                          "a message to rank %d differs from the one that it sent before", rank);
    keel_cursor_skip(logged(engine, rank), KEEL_CHANNEL_UNIT);
}

static bool applies(struct keel_engine *engine, struct keel_input *input)
{
    if (input->peer < 0 || input->peer >= engine->log.shelf.arena->ranks)
        return false;
    struct keel_peer *peer = &engine->peers[input->peer];
    if (input->kind == KEEL_INPUT_TAKE)
        input->frame = keel_cursor_peek(&peer->in, &engine->log.shelf);
    return input->kind == KEEL_INPUT_RESUME ? peer->stalled : input->frame != NULL;
}

bool keel_engine_recall(struct keel_engine *engine, bool waiting, struct keel_input *input)
{
    struct keel_journal *journal = &engine->journal;
    const enum keel_recall recall = keel_journal_recall(journal, input);
    if (recall == KEEL_RECALL_FOUND && applies(engine, input)) {
        keel_journal_drop(journal);
        return true;
    }
    if (recall == KEEL_RECALL_NONE && !waiting)
        return false;
    if (recall == KEEL_RECALL_NONE && journal->tick >= journal->last_tick)
        go_live(engine); /* this is the wait that it died in */
    else if (engine->log.shelf.missing)
        KEEL_ENGINE_BREAK(engine, KEEL_ERR_DIVERGED, "a part of the logs is missing");
    else
        KEEL_ENGINE_BREAK(engine, KEEL_ERR_DIVERGED, "its calls do not fit its journal");
    return false;
}
