/* Virtual time, chance, and the tasks that take turns in one thread: ranks, agents and the coordinator. */
#ifndef KEEL_SIM_TASK_H
#define KEEL_SIM_TASK_H

#include <stdbool.h>
#include <stdlib.h>

#include "base/clock.h"
#include "recovery/recovery.h"

extern uint64_t sim_now_ns, sim_chance;

/* The next number below `bound` in the sequence that `seed` began. */
static inline uint64_t draw_from(uint64_t *seed, uint64_t bound)
{
    return (uint64_t)(((unsigned __int128)keel_scramble(++*seed) * bound) >> 64);
}

static inline uint64_t draw(uint64_t bound)
{
    return draw_from(&sim_chance, bound);
}

static inline bool one_in(uint64_t odds)
{
    return odds && !draw(odds);
}

/* At least 1; often far below `usual_ns`, and now and then far above. */
static inline uint64_t draw_delay(uint64_t usual_ns)
{
    return 1 + draw(one_in(64) ? 32 * usual_ns : 2 * usual_ns >> draw(4));
}

/* Where a task that is not running goes on. */
struct continuation {
    void *registers[5];
    char *stack; /* nothing below this is in use */
};

struct task {
    struct continuation next, origin;
    void (*body)(void *argument);
    void *argument;
    struct heap *heap; /* or NULL for the C library's */
    uint64_t pace_ns;  /* how long it usually stays away once it has given way */
    uint64_t due_ns, frozen_until_ns;
    size_t place; /* in the queue, from 1; 0 unless it waits for its turn */
    bool napping;
};

extern struct task *sim_current; /* NULL between turns */

enum { STACK_BYTES = 256 * 1024 };

/* Zeroed address space that is never given back. */
char *sim_reserve(size_t bytes);

/* Once for each task, which then serves every job. */
void task_create(struct task *task, char *stack);

/* Forgets all tasks' turns. A turn lasts for up to 2 ^ `turn_bits` points. */
void tasks_reset(unsigned turn_bits);

/* Gives the next task its turn, and returns it; NULL if none will ever want one. */
struct task *tasks_turn(void);

/* These four are for a task that is not running. */
void task_start(struct task *task, void (*body)(void *argument), void *argument, uint64_t delay_ns);
void task_continue(struct task *task, struct continuation from, uint64_t delay_ns);
void task_end(struct task *task);
void task_freeze(struct task *task, uint64_t duration_ns);

/* Ends a nap at this time, unless it is to end sooner. */
void task_wake(struct task *task, uint64_t at_ns);

/* For the running task. */
void sim_pause(uint64_t duration_ns);
void sim_nap(uint64_t until_ns);

void *__libc_realloc(void *memory, size_t bytes);

/* A growing array in the C library's heap, which is kept from job to job. */
struct vector {
    char *bytes;
    size_t size, capacity;
};

void *vector_extend(struct vector *vector, size_t bytes);

enum note_kind {
    NOTE_EVENT,
    NOTE_ACTION, /* for an agent: `action`, `rank`, and a `number` that it needs */
    NOTE_ADDRESS,
    NOTE_FINISHED, /* that rank, on another host, may exit */
    NOTE_UNWRAP,
};

struct note {
    enum note_kind kind;
    enum keel_action_kind action;
    int rank;
    bool logging, stop_now;
    uint64_t number, era, due_ns;
    struct keel_event event;
};

/* Notes arrive late, and in order. */
struct mailbox {
    struct task *reader;
    struct vector notes;
    size_t taken;
    uint64_t blocked_until_ns;
};

void mailbox_reset(struct mailbox *mailbox, struct task *reader);
void mailbox_post(struct mailbox *mailbox, struct note note, uint64_t delay_ns);
uint64_t mailbox_due_ns(const struct mailbox *mailbox);
bool mailbox_take(struct mailbox *mailbox, struct note *note);

#endif
