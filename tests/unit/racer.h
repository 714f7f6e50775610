/* A racy program, run one round at a time. Every message carries a digest of all that its sender has seen,
 * so a replay that took any other turn would not repeat its frames. */
#ifndef KEEL_TESTS_RACER_H
#define KEEL_TESTS_RACER_H

#include "engine/progress.h"
#include "unit.h"

enum { RANKS = 4, MESSAGES = 60, SLOTS = 3, MOST_BYTES = 200 * 1024 };

struct program {
    uint64_t digest, calls;
    int sent, received, receives_posted;
    struct keel_request sends[SLOTS], receives[SLOTS];
    bool sending[SLOTS], receiving[SLOTS];
    uint64_t out[SLOTS][MOST_BYTES / 8], in[SLOTS][MOST_BYTES / 8];
};

static inline void see(struct program *program, uint64_t value)
{
    program->digest = keel_scramble(program->digest ^ value);
}

static inline void post_send(struct program *program, struct keel_engine *engine, int slot)
{
    static const size_t scales[] = {8, 100, 5000, 40000, MOST_BYTES - 8};
    const int rank = engine->log.rank;
    uint64_t seed = program->digest;
    const size_t words = 1 + draw(&seed, scales[draw(&seed, KEEL_COUNT_OF(scales))] / 8);
    for (size_t i = 0; i < words; i++)
        program->out[slot][i] = program->digest + i;
    const struct keel_data data = keel_data_bytes(program->out[slot], words * 8);
    keel_engine_send(engine, &program->sends[slot], (rank + program->sent++) % RANKS,
                     (struct keel_envelope){.source = rank}, &data,
                     draw(&seed, 4) ? KEEL_SEND_STANDARD : KEEL_SEND_SYNCHRONOUS);
    program->sending[slot] = true;
}

static inline void check_receive(struct program *program, int slot)
{
    const struct keel_request *receive = &program->receives[slot];
    size_t wrong = 0;
    for (size_t i = 0; i < receive->message_bytes / 8; i++)
        wrong += program->in[slot][i] != program->in[slot][0] + i;
    assert_int_equal(wrong, 0);
    see(program, program->in[slot][0] + (uint64_t)receive->peer + program->calls);
    program->receiving[slot] = false;
    program->received++;
}

static inline void start_program(struct program *program, int rank)
{
    memset(program, 0, offsetof(struct program, out));
    program->digest = (uint64_t)rank + 1;
}

/* It posts what it can, tests, and looks at what has completed. */
static inline enum keel_engine_state run_round(struct program *program, struct keel_engine *engine)
{
    const int slot = (int)(program->calls++ % SLOTS);
    if (!program->sending[slot] && program->sent < MESSAGES)
        post_send(program, engine, slot);
    if (!program->receiving[slot] && program->receives_posted < MESSAGES) {
        const struct keel_data data = keel_data_bytes(program->in[slot], MOST_BYTES);
        keel_engine_recv(engine, &program->receives[slot], (struct keel_envelope){.source = KEEL_ANY}, &data);
        program->receiving[slot] = true;
        program->receives_posted++;
    }
    keel_engine_begin(engine);
    for (int inputs = 0; inputs < 4 && keel_engine_progress(engine, false); inputs++)
        continue;
    if (program->sending[slot] && program->sends[slot].done) {
        program->sending[slot] = false;
        see(program, program->calls);
    }
    if (program->receiving[slot] && program->receives[slot].done)
        check_receive(program, slot);
    return keel_engine_settle(engine);
}

#endif
