/* Stalls: a rank that has waited for long, and that only a frame can wake, tells the coordinator what it
 * waits for. When all have, and no frame is on its way, the program is deadlocked (docs/deadlocks.md). This
 * is what the bindings contribute. */
#ifndef KEEL_RANK_STALL_H
#define KEEL_RANK_STALL_H

#include "rank/rank.h"

/* The program's call that this thread is in. A binding sets it in every call that can wait. */
extern _Thread_local const char *keel_calling __attribute__((tls_model("initial-exec")));

/* What the threads of a rank wait for. It is written between two inputs, by whichever thread has its turn and
 * at no time that a replay would repeat: so whoever adds to it changes nothing else, and does not allocate.
 */
struct keel_grievance;

/* The letters are those of KEEL_LINK_STALLED. */
enum keel_need_kind {
    KEEL_NEED_UNKNOWN = '?',
    KEEL_NEED_MESSAGE = 'm',    /* from the peer */
    KEEL_NEED_RECEIVE = 'r',    /* by the peer, of this rank's message */
    KEEL_NEED_COLLECTIVE = 'c', /* the peer's part in one */
    KEEL_NEED_ANSWER = 'a',     /* anything else of the peer's */
    KEEL_NEED_NOTHING = '-',    /* the rank has finished */
};

struct keel_need {
    enum keel_need_kind kind;
    int peer; /* a rank of the job, or KEEL_ANY */
    uint64_t context;
    int32_t tag; /* of a message; KEEL_ANY is any */
};

void keel_grievance_add(struct keel_grievance *grievance, struct keel_need need);

/* For a receive's pattern. */
void keel_grievance_add_pattern(struct keel_grievance *grievance, struct keel_envelope pattern);

/* For a request that is waited for. If it is not an unmatched one of the engine's, it stands for work of
 * several, and all that the engine has are added. */
void keel_grievance_add_request(struct keel_grievance *grievance, const struct keel_request *request);

/* A binding's knowledge of its own waits and contexts. */
struct keel_witness {
    /* Adds the needs of a wait, if it knows that condition. */
    bool (*explain)(struct keel_grievance *grievance, keel_ready_fn *ready, void *argument);
    /* The rank of the job that a pattern's source stands for, or KEEL_ANY if that is no longer known. */
    int (*find_source)(struct keel_envelope pattern);
    /* What the program calls the group that has this context, or NULL. */
    const char *(*name_group)(uint64_t context);
    /* Whether the program has promised that no other thread calls while one waits. */
    bool (*calls_alone)(void);
};

void keel_stall_hear_from(const struct keel_witness *witness);

/* Counts the requests that only the program can complete, which it might do from any thread or handler. */
void keel_stall_count_own_requests(int change);

#endif
