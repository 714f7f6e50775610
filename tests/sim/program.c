#include "program.h"

#include <inttypes.h>

enum { CONTENTS = 1 << 13, WORDS = CONTENTS + MOST_MESSAGE_BYTES / 8 + 1 };

static struct step steps[MOST_STEPS];
static size_t step_count;
static uint64_t words[WORDS];

size_t program_size(uint64_t *seed, size_t most_bytes)
{
    const uint64_t kind = draw_from(seed, 4);
    return kind == 0 ? draw_from(seed, keel_min(most_bytes, 40) + 1)
                     : most_bytes - draw_from(seed, (kind == 1 ? most_bytes : keel_min(most_bytes, 80)) + 1);
}

const uint64_t *program_words(struct program *program)
{
    see(program, 1);
    return &words[program->digest % CONTENTS];
}

bool program_words_are_whole(const void *some, size_t bytes)
{
    uint64_t first;
    if (bytes < sizeof first)
        return true;
    memcpy(&first, some, sizeof first);
    return !memcmp(some, &words[first % CONTENTS], bytes);
}

uint64_t program_first_word(const void *bytes, size_t size)
{
    uint64_t word = 0;
    memcpy(&word, bytes, keel_min(size, sizeof word));
    return word;
}

void program_await(struct program *program, ready_fn *ready, void *argument)
{
    if (choose(program, 4)) {
        rank_wait(ready, argument);
        return;
    }
    for (uint64_t work_ns = KEEL_US; !rank_test(ready, argument); work_ns += work_ns / 2) {
        work_ns = keel_min(work_ns, 100 * KEEL_MS);
        see(program, work_ns);
        rank_compute(work_ns);
    }
}

static uint64_t prepare_nothing(struct step *step)
{
    (void)step;
    return 0;
}

static void work(struct program *program, const struct step *step)
{
    (void)step;
    for (uint64_t readings = choose(program, 20) ? choose(program, 3) : 140; readings; readings--)
        see(program, rank_read_clock());
    rank_compute(choose(program, choose(program, 8) ? 50 * KEEL_US : 3 * KEEL_MS));
    see(program, rank_read_clock());
}

/* As a cycle counter would: a replay takes another turn. */
static void read_wildly(struct program *program, const struct step *step)
{
    if (program->rank != step->root)
        return;
    own_seat()->replayed_wildly |= program->engine->journal.replaying;
    see(program, draw(UINT64_MAX));
}

/* As threads would, which Keel knows about. */
static void race(struct program *program, const struct step *step)
{
    if (program->rank != step->root)
        return;
    rank_lose_cover("several of its threads call MPI at once");
    see(program, draw(UINT64_MAX));
}

/* Maps a shared window, or unmaps it. */
static void share(struct program *program, const struct step *step)
{
    struct process *process = own_seat()->process;
    if (program->rank != step->root % 2)
        return;
    if (!process->sharing)
        rank_lose_cover("it shares memory with other ranks");
    see(program, draw(UINT64_MAX));
    process->sharing = !process->sharing;
}

static void crash(struct program *program, const struct step *step)
{
    if (program->rank == step->root)
        rank_crash();
}

static const struct step_kind work_step = {"working", prepare_nothing, work},
                              wild_step = {"reading what no journal holds", prepare_nothing, read_wildly},
                              race_step = {"racing with a thread", prepare_nothing, race},
                              share_step = {"sharing memory", prepare_nothing, share},
                              crash_step = {"crashing", prepare_nothing, crash};

static const struct step_kind *choose_kind(void)
{
    static const struct {
        const struct step_kind *kind;
        unsigned weight;
    } kinds[] = {{&exchange_step, 380},   {&transfer_step, 150}, {&farm_step, 120},
                 {&collective_step, 220}, {&work_step, 160},     {&wild_step, 25},
                 {&race_step, 10},        {&share_step, 14},     {&crash_step, 1}};
    uint64_t total = 0;
    for (size_t i = 0; i < KEEL_COUNT_OF(kinds); i++)
        total += kinds[i].weight;
    size_t i = 0;
    for (uint64_t lot = draw(total); lot >= kinds[i].weight; i++)
        lot -= kinds[i].weight;
    return kinds[i].kind;
}

uint64_t program_choose(void)
{
    /* Each is just past a size at which the engine or the log does something else. */
    static const size_t scales[] = {40,
                                    600,
                                    4100,
                                    KEEL_PIECE_BYTES + 40,
                                    3 * KEEL_PIECE_BYTES,
                                    KEEL_EAGER_BYTES + 40,
                                    MOST_MESSAGE_BYTES};
    if (!words[1])
        for (uint64_t i = 0; i < WORDS; i++)
            words[i] = keel_scramble(i + 1) * CONTENTS + i % CONTENTS;
    const uint64_t scale_count = world.scenario.heavy ? KEEL_COUNT_OF(scales) - draw(3) : 2 + draw(3);
    uint64_t calls = 0;
    messages_reset();
    transfers_reset();
    step_count = 2 + draw(world.scenario.heavy || one_in(4) ? MOST_STEPS - 1 : 5);
    for (size_t i = 0; i < step_count; i++) {
        struct step *step = &steps[i];
        *step = (struct step){.kind = choose_kind(), .number = i + 1};
        step->seed = draw(UINT64_MAX);
        step->most_bytes = scales[one_in(2) ? scale_count - 1 : draw(scale_count)];
        step->root = (int)draw((uint64_t)world.scenario.members);
        calls += step->kind->prepare(step);
    }
    return calls;
}

void program_run(struct keel_engine *engine)
{
    struct program program = {.engine = engine, .rank = own_seat()->rank, .ranks = world.scenario.members};
    program.digest = (uint64_t)program.rank + 1;
    collectives_open(&program);
    for (const struct step *step = steps; step < steps + step_count; step++) {
        program.seed = keel_scramble(step->seed + (uint64_t)program.rank);
        own_seat()->doing = step->kind->name;
        TRACE("%s step %" PRIu64 ": %s", engine->journal.replaying ? "repeats" : "begins", step->number,
              step->kind->name);
        step->kind->run(&program, step);
    }
    collectives_close(&program);
}
