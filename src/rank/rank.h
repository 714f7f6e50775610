/* This process as a rank of a job: the one engine, its waits, and the way in and out of Keel.
 * Bindings are written against this header and the layers below it. */
#ifndef KEEL_RANK_RANK_H
#define KEEL_RANK_RANK_H

#include <stdbool.h>

#include "base/error.h"
#include "engine/engine.h"

struct keel_place {
    int rank, ranks;            /* the latter are the program's */
    int aggregators;            /* the ranks after those, which the program does not see */
    struct keel_engine *engine; /* NULL until keel_rank_join */
};

/* Written by keel_rank_join alone. */
extern struct keel_place keel_self;

/* Bracket every call of the program that uses the engine or changes a binding's state. They nest.
 * In between, no other thread is inside, no checkpoint is taken except in a wait or a test, and the
 * interposed functions (clocks, files) act as the C library's own. Any thread may call. It costs the cover
 * only if one comes while another waits. */
void keel_rank_enter(void);
void keel_rank_leave(void);

/* Everything below is called between those two, unless it says otherwise. */

/* Joins the job, or makes a job of one rank if no launcher started this process, and takes the first
 * checkpoint. Later calls do nothing. The rank stays in the job until the process exits. */
enum keel_status keel_rank_join(struct keel_error *why);

/* A number that the ranks on one host have in common, and no others. A rollback may change it. */
int keel_rank_host(int rank);

/* Each interface that the program uses says false when it is initialised, and true after its last
 * finalisation. An exit while any is open ends the job with an error. */
void keel_rank_may_exit(bool may);

/* A call's exit condition. It is tested before the first input and after each, and must be a function
 * of the program's and the engine's state alone. It may probe, but not post. */
typedef bool keel_ready_fn(void *argument);

/* Make progress until the condition holds. Other threads may be inside meanwhile. */
void keel_rank_wait(keel_ready_fn *ready, void *argument);
void keel_rank_wait_request(struct keel_request *request);

/* Posts a receive of plain bytes and waits for it, in less time than those two take. */
void keel_rank_recv(struct keel_request *request, struct keel_envelope pattern, void *buffer,
                    size_t room_bytes);

/* Makes what progress there is to make without waiting, stopping early once the condition holds, and
 * returns whether it does. `ready` may be NULL, for a condition that never holds. */
bool keel_rank_test(keel_ready_fn *ready, void *argument);

/* For a rank whose work is all in the engine's callbacks: parks, with its libraries and their threads intact,
 * and ends the process when all others have parked too. */
_Noreturn void keel_rank_serve(void);

/* Ends the whole job with this exit status. `reason` is one line, shown after the rank's name.
 * Callable at any time, also outside Keel and before keel_rank_join. */
_Noreturn void keel_rank_abort(int status, const char *reason);

/* Seconds on a clock that never runs backwards, journalled like the program's other clock reads.
 * Called outside keel_rank_enter, at any time. */
double keel_rank_time(void);

/* Memory shared between the ranks of a host. One rank reserves it and tells the others `key`; each,
 * that one too, then maps it. Checkpoints hold it, but what ranks do in it cannot be logged, so there
 * is no cover while any is mapped. The rank that reserved it releases it once all have unmapped. */
enum keel_status keel_shared_reserve(size_t bytes, uint64_t *key, struct keel_error *why);
enum keel_status keel_shared_map(uint64_t key, size_t bytes, void **address, struct keel_error *why);
void keel_shared_unmap(void *address);
void keel_shared_release(uint64_t key, size_t bytes);

#endif
