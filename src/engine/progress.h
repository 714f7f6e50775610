/* Driving an engine: for whoever owns one, a rank's process or a simulator.
 *
 *     keel_engine_begin(engine);
 *     while (!condition && (keel_engine_progress(engine, waiting) || waiting))
 *         ...
 *     keel_engine_settle(engine);
 */
#ifndef KEEL_ENGINE_PROGRESS_H
#define KEEL_ENGINE_PROGRESS_H

#include "engine/state.h"

/* The engine starts by replaying whatever the rank's log already holds. It must stay in place, as must the
 * arena. `alarm` is called when the log wants its keeper. */
enum keel_status keel_engine_init(struct keel_engine *engine, const struct keel_arena *arena, int rank,
                                  void (*alarm)(void *context), void *context, struct keel_error *why);
void keel_engine_fini(struct keel_engine *engine);

/* Before a checkpoint, which is taken between calls or between two inputs of a wait, and never in a replay.
 */
void keel_engine_pause(struct keel_engine *engine);

/* In a process restored from that checkpoint, once the arena is mapped: starts the replay. `spill` stays
 * readable until it ends. Neither this nor keel_engine_settle allocates. */
void keel_engine_rewind(struct keel_engine *engine, const void *spill, size_t spill_bytes);

/* Starts a test or a wait. */
static inline void keel_engine_begin(struct keel_engine *engine)
{
    keel_engine_tick(engine);
}

/* Applies one input, if there is one, and runs the callbacks that it makes due. `waiting` says that the
 * caller cannot go on without one. */
bool keel_engine_progress(struct keel_engine *engine, bool waiting);

/* After finding no input, or no room in the journal: breaks the engine if waiting would not help. */
static inline void keel_engine_check_log(struct keel_engine *engine)
{
    if (KEEL_UNLIKELY(engine->log.out_of_memory))
        KEEL_ENGINE_BREAK(engine, KEEL_ERR_NO_MEMORY, "the host has too little memory left for its log");
    if (KEEL_UNLIKELY(engine->log.shelf.missing))
        KEEL_ENGINE_BREAK(engine, KEEL_ERR_CORRUPT, "the job's shared memory has been overwritten");
}

enum keel_engine_state {
    KEEL_ENGINE_LIVE,
    KEEL_ENGINE_REPLAYING,
    KEEL_ENGINE_BROKEN, /* `failure` says why: KEEL_ERR_DIVERGED, or something that ends the job */
};

/* Ends a replay that has nothing left to repeat, and says how things stand. Call it whenever `unsettled`
 * is set: before the program sees the result of a call, and when a wait finds no input; never within a test.
 */
enum keel_engine_state keel_engine_settle(struct keel_engine *engine);

#endif
