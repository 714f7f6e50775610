/* Made-up programs: a list of steps that all ranks go through, none of which can deadlock. */
#ifndef KEEL_SIM_PROGRAM_H
#define KEEL_SIM_PROGRAM_H

#include "collective/aggregation/aggregation.h"
#include "history.h"
#include "rank.h"

/* Makes up the job's program, and returns about how many calls its ranks will make. */
uint64_t program_choose(void);
void program_run(struct keel_engine *engine);

/* The rest is for the steps. */

struct step {
    const struct step_kind *kind;
    uint64_t number; /* from 1; also the context of its messages */
    uint64_t seed;
    size_t most_bytes; /* of a message */
    int root;
    size_t first, count; /* the kind's own */
};

/* One rank's state, on its stack. */
struct program {
    struct keel_engine *engine;
    int rank, ranks;
    uint64_t digest;        /* of all that it has seen */
    const void *last_words; /* that were sent */
    uint64_t seed;          /* for its choices in this step */
    struct keel_plan_cache cache;
    struct keel_reduction sum;
    struct keel_site site;
    struct keel_aggregation aggregation;
    struct keel_team team;
    struct dealer *dealer;       /* of direct transfers, or NULL */
    struct gathering *gathering; /* a collective that is still running, or NULL */
};

struct step_kind {
    const char *name;
    uint64_t (*prepare)(struct step *step); /* returns about how many calls it makes */
    void (*run)(struct program *program, const struct step *step);
};

extern const struct step_kind exchange_step, farm_step, collective_step, transfer_step;

static inline void see(struct program *program, uint64_t value)
{
    program->digest = keel_scramble(program->digest ^ value);
}

static inline uint64_t choose(struct program *program, uint64_t bound)
{
    return draw_from(&program->seed, bound);
}

enum {
    MOST_STEPS = 12,
    MOST_MESSAGE_BYTES = 2 * KEEL_EAGER_BYTES + KEEL_LEAST_SHARED_BYTES,
    STEP_BYTES = 400 * 1024
};

/* Up to `most_bytes`, and often near that. */
size_t program_size(uint64_t *seed, size_t most_bytes);

/* MOST_MESSAGE_BYTES that follow from the digest. Their first word tells which they are. */
const uint64_t *program_words(struct program *program);
bool program_words_are_whole(const void *words, size_t bytes);
uint64_t program_first_word(const void *bytes, size_t size);

/* Waits, or polls between bits of work. */
void program_await(struct program *program, ready_fn *ready, void *argument);

void messages_reset(void);
void transfers_reset(void);
void collectives_open(struct program *program);
void collectives_close(struct program *program);

#endif
