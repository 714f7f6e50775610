/* Deadlocks: the ranks' reports of their stalls, the verdict, and its wording. It does no I/O. */
#ifndef KEEL_JOB_DEADLOCK_DEADLOCK_H
#define KEEL_JOB_DEADLOCK_DEADLOCK_H

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

/* Zeroed, with `ranks` and `aggregators` set, it has no reports. */
struct keel_stalls {
    int ranks, aggregators; /* as in struct keel_settings */
    int count;
    uint64_t balance; /* the reports' sum */
    struct keel_stall {
        char *text; /* NULL if the rank has made no report */
        uint64_t balance;
    } * reports;
};

void keel_stalls_fini(struct keel_stalls *stalls);

/* Keeps a KEEL_LINK_STALLED in place of the rank's last, unless memory runs out. A report needs no withdrawal
 * when its rank goes on: see keel_engine_balance. */
void keel_stalls_note(struct keel_stalls *stalls, int rank, uint64_t balance, const char *text);

/* For a rank that has died, since its next process may be further back. */
void keel_stalls_forget(struct keel_stalls *stalls, int rank);

static inline bool keel_stalls_are_deadlock(const struct keel_stalls *stalls)
{
    return stalls->count == stalls->ranks && !stalls->balance;
}

/* Says who waits for whom in a few lines, however many ranks there are, and returns a list with each rank's
 * waits, or NULL. */
json_t *keel_deadlock_explain(const struct keel_stalls *stalls, void (*say)(void *context, const char *line),
                              void *context);

#endif
