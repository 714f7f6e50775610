/* Inside a plan: one member's part in a collective, as a list of steps.
 *
 * Steps begin in order. Copies and combinations finish at once; sends and receives are in flight until
 * the next fence, or the end. All of a plan's messages have one tag, so two members must list the
 * messages between them in the same order. */
#ifndef KEEL_COLLECTIVE_PLAN_H
#define KEEL_COLLECTIVE_PLAN_H

#include "collective/provider.h"

enum keel_step_kind {
    KEEL_STEP_SEND,
    KEEL_STEP_RECV,
    KEEL_STEP_FOLD, /* a receive and a combination, whose NULL operand is the message */
    KEEL_STEP_FENCE,
    KEEL_STEP_COPY,
    KEEL_STEP_COMBINE,
    KEEL_STEP_VERIFY,
};

struct keel_step {
    enum keel_step_kind kind;
    int peer;              /* local members come first, then remote ones */
    int job_rank, source;  /* of a message: see keel_plan_route */
    struct keel_data data; /* what is sent, or where the result goes */
    union {
        bool spread; /* a send's: see KEEL_SEND_SPREAD */
        struct keel_data from;
        struct {
            const void *left, *right;
            size_t count;
        };
    };
};

enum { KEEL_MOST_FOLDED_ELEMENT_BYTES = 32 };

/* A send or receive in flight. */
struct keel_flight {
    struct keel_request request;
    struct keel_plan *plan;
    const struct keel_step *step;
    char ragged[KEEL_MOST_FOLDED_ELEMENT_BYTES]; /* in a fold: an element of which only a part has come */
};

/* The layout of a fold's receive, whose base is its flight. */
extern const struct keel_layout keel_folding;

struct keel_scratch {
    char *memory;
    size_t bytes;
};

/* Makes it at least so large, and loses what it holds. False if memory ran out. */
bool keel_scratch_reserve(struct keel_scratch *scratch, size_t bytes);

enum { KEEL_PLAN_SCRATCHES = 8 }; /* the most that any algorithm asks for */

struct keel_plan {
    /* The steps are a function of these alone, if `reusable`. */
    struct keel_collective collective;
    int rank, size, remote_size;
    uint64_t placement; /* the team's key */
    bool reusable;
    bool oversized; /* too large to be kept once released */

    /* Each message is one block that is not passed on, so a receive may have room to spare, and one of
     * the wrong size spoils no other. */
    bool tolerant;

    struct keel_team *team;
    int32_t tag;
    bool offered; /* to providers: see the last fields */

    /* The run. */
    bool running, mismatched;
    size_t next_step;
    size_t in_flight;
    keel_plan_fn *on_done;
    void *argument;
    struct keel_mismatch mismatch;
    size_t announced_bytes; /* see keel_plan_announce_size */

    /* Memory, which is kept when the plan is made anew. */
    struct keel_step *steps;
    size_t step_count, step_room;
    struct keel_flight *flights;
    size_t flight_room;
    struct keel_scratch scratches[KEEL_PLAN_SCRATCHES];

    /* While it is made. */
    bool out_of_memory;
    int scratch_count;
    size_t unfenced, most_unfenced;

    /* If `offered`. The first `decliners` of the site's providers gave `verdicts`; the next, if there is
     * one, has `offload`. */
    int decliners;
    enum keel_verdict verdicts[KEEL_PROVIDERS];
    struct keel_offload offload;
    struct keel_scratch packed;
    bool starting;
};

/* A persistent plan keeps its tag for life, so those have a range that the others never wrap into. The
 * ranges after those two are the side teams'. */
enum { KEEL_TAGS_OF_A_SORT = 1 << 29 };

/* For a plan that is not persistent. */
static inline uint32_t keel_team_next_tag(struct keel_team *team)
{
    const uint32_t sort = team->aside ? 1 + team->aside : 0;
    return sort * KEEL_TAGS_OF_A_SORT + team->single_plans++ % KEEL_TAGS_OF_A_SORT;
}

/* Tells the steps where their messages go on the plan's team. */
void keel_plan_route(struct keel_plan *plan);

/* Takes steps up to a fence that must wait, and says whether the run is over. */
bool keel_plan_advance(struct keel_plan *plan);

/* The same from this step on, for a caller that has taken those before it to their end. */
bool keel_plan_resume(struct keel_plan *plan, size_t step);

static inline struct keel_envelope keel_step_envelope(const struct keel_plan *plan,
                                                      const struct keel_step *step)
{
    return (struct keel_envelope){plan->team->context, step->source, plan->tag};
}

static inline void keel_step_combine(const struct keel_plan *plan, const struct keel_step *step)
{
    const struct keel_combiner *combiner = &plan->collective.combiner;
    combiner->apply(combiner->state, step->data.base, step->left, step->right, step->count);
}

/* Asks the site's providers, and joins the one that takes the plan. False if memory ran out. */
bool keel_plan_offer(struct keel_plan *plan, bool persistent);

/* Begins a run of an offered plan, and says whether it is over. */
bool keel_plan_start_offered(struct keel_plan *plan);

/* Fills in the team's placement. False if memory ran out. */
bool keel_team_place(struct keel_team *team);

/* Writes the steps for `collective` on `team`. False if memory ran out. */
bool keel_plan_build(struct keel_plan *plan);

bool keel_plan_is_oversized(const struct keel_plan *plan);
void keel_plan_destroy(struct keel_plan *plan);

/* The team of the plan that has this request in flight, and its peer; NULL for any other request. */
const struct keel_team *keel_plan_awaiting(const struct keel_request *request, int *job_rank);

/* What algorithms are written with. If memory runs out, keel_plan_build says so in the end. */

void keel_plan_send(struct keel_plan *plan, int peer, struct keel_data data);
void keel_plan_recv(struct keel_plan *plan, int peer, struct keel_data data);
void keel_plan_fence(struct keel_plan *plan);
void keel_plan_copy(struct keel_plan *plan, struct keel_data to, struct keel_data from);
void keel_plan_combine(struct keel_plan *plan, void *out, const void *left, const void *right, size_t bytes);

/* A send of data that goes to this many members of this host in a row, with no fence between them. */
void keel_plan_spread(struct keel_plan *plan, int peer, struct keel_data data, int receivers);

/* Receives a peer's value, fences, and combines it with `own`, on the side that the peer's rank says. `out`
 * may be `own`, and the message then passes through `spare`. `is_sent` says that a send of `own` is in
 * flight. */
void keel_plan_absorb(struct keel_plan *plan, int peer, struct keel_data out, const char *own, char *spare,
                      bool is_sent);

/* Pieces of operands that differ in size may well be alike, so members compare the whole's size round
 * the ring. There is a fence between the two. */
void keel_plan_announce_size(struct keel_plan *plan);
void keel_plan_verify_size(struct keel_plan *plan);

/* Ends turn 0, 1, ... of a loop over peers, with a fence now and then to bound what is in flight. */
void keel_plan_pace(struct keel_plan *plan, int turn);

/* Memory that lasts as long as the steps. NULL only if it ran out. */
char *keel_plan_scratch(struct keel_plan *plan, size_t bytes);

/* Where `data` is, if it is contiguous; else scratch of its size. */
char *keel_plan_staging(struct keel_plan *plan, struct keel_data data);

/* Fill `data`'s staging from it, and it from its staging, unless they are the same. */
void keel_plan_stage(struct keel_plan *plan, char *staging, struct keel_data data);
void keel_plan_unstage(struct keel_plan *plan, struct keel_data data, const char *staging);

static inline bool keel_plan_has(const struct keel_plan *plan, enum keel_collective_flag flag)
{
    return plan->collective.flags & flag;
}

/* The local member `distance` places on in the ring; -size <= distance <= size. */
static inline int keel_plan_around(const struct keel_plan *plan, int distance)
{
    return (plan->rank + plan->size + distance) % plan->size;
}

static inline int keel_plan_remote(const struct keel_plan *plan, int index)
{
    return plan->size + index;
}

#endif
