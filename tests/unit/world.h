/* Many ranks in one process: an arena in ordinary memory, its keeper, and an engine for each rank. */
#ifndef KEEL_TESTS_WORLD_H
#define KEEL_TESTS_WORLD_H

#include <stdlib.h>
#include <sys/mman.h>

#include "engine/progress.h"
#include "log/keeper.h"
#include "unit.h"

struct world {
    int ranks;
    struct keel_arena arena;
    struct keel_keeper keeper;
    struct keel_engine *engines;
    char *spill;
    size_t spill_bytes;
    unsigned alarms;
};

static inline bool world_back(void *context, char *start, size_t bytes)
{
    (void)context, (void)start, (void)bytes;
    return true;
}

static inline void world_wake(void *context, struct keel_bell *bell, enum keel_sleep sleep)
{
    (void)context, (void)bell, (void)sleep;
}

static inline void world_alarm(void *context)
{
    ((struct world *)context)->alarms++;
}

static inline enum keel_status world_spill(void *context, uint64_t offset, const void *bytes, size_t size,
                                           struct keel_error *why)
{
    struct world *world = context;
    if (offset + size > world->spill_bytes)
        return keel_fail(why, KEEL_ERR_NO_SPACE, "the spill is full");
    memcpy(world->spill + offset, bytes, size);
    return KEEL_OK;
}

static inline char *world_memory(size_t bytes)
{
    char *memory =
        mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    assert_true(memory != MAP_FAILED);
    return memory;
}

/* Starts a rank from the beginning. If its log holds anything, it replays. */
static inline void world_start(struct world *world, int rank)
{
    struct keel_engine *engine = &world->engines[rank];
    assert_int_equal(keel_engine_init(engine, &world->arena, rank, world_alarm, world, NULL), KEEL_OK);
    keel_engine_rewind(engine, world->spill, world->spill_bytes);
    assert_int_not_equal(keel_engine_settle(engine), KEEL_ENGINE_BROKEN);
}

/* The ranks run without logging until keel_keeper_set_logging. */
static inline void world_init(struct world *world, int ranks, uint64_t log_limit_bytes)
{
    static const struct keel_arena_ops ops = {.back = world_back, .wake = world_wake};
    *world = (struct world){.ranks = ranks, .arena.ops = &ops, .spill_bytes = KEEL_GIB};
    keel_arena_measure(&world->arena,
                       (struct keel_shape){.ranks = (uint64_t)ranks, .log_limit_bytes = log_limit_bytes});
    world->arena.base = world_memory(world->arena.bytes);
    world->spill = world_memory(world->spill_bytes);
    keel_keeper_init(&world->keeper, &world->arena, (struct keel_sink){world_spill, world},
                     world->spill_bytes);
    world->engines = calloc((size_t)ranks, sizeof *world->engines);
    assert_non_null(world->engines);
    for (int rank = 0; rank < ranks; rank++)
        world_start(world, rank);
}

static inline void world_fini(struct world *world)
{
    for (int rank = 0; rank < world->ranks; rank++)
        keel_engine_fini(&world->engines[rank]);
    free(world->engines);
    munmap(world->arena.base, world->arena.bytes);
    munmap(world->spill, world->spill_bytes);
}

/* One test by one rank, of one input at most. Returns whether there was one. */
static inline bool world_step(struct world *world, int rank)
{
    struct keel_engine *engine = &world->engines[rank];
    keel_engine_begin(engine);
    const bool applied = keel_engine_progress(engine, false);
    if (keel_engine_settle(engine) == KEEL_ENGINE_BROKEN)
        fail_msg("rank %d: %s", rank, engine->failure.text);
    return applied;
}

/* Steps all ranks until none has anything to do. A round with no input may still pass a seal, which gives
 * a sender room, so a few more are made. */
static inline void world_run(struct world *world)
{
    for (int idle_rounds = 0; idle_rounds < 3; idle_rounds++)
        for (int rank = 0; rank < world->ranks; rank++)
            if (world_step(world, rank))
                idle_rounds = -1;
}

#endif
