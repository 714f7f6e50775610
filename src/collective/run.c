/* Running a plan's steps on the engine. */
#include <assert.h>
#include <stdlib.h>

#include "base/bits.h"
#include "collective/plan.h"

/* A message's source is the number by which the receiver's steps know the sender. */
void keel_plan_route(struct keel_plan *plan)
{
    const struct keel_team *team = plan->team;
    for (struct keel_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        if (step->kind > KEEL_STEP_FOLD)
            continue;
        const bool remote = step->peer >= plan->size;
        const int me = remote ? plan->remote_size + plan->rank : plan->rank;
        step->job_rank = remote ? keel_member(&team->remote, step->peer - plan->size)
                                : keel_member(&team->local, step->peer);
        step->source = step->kind == KEEL_STEP_SEND ? me : step->peer;
    }
}

static inline enum keel_post post(const struct keel_plan *plan, const struct keel_step *step,
                                  struct keel_request *request, const struct keel_data *data)
{
    struct keel_engine *engine = plan->team->engine;
    if (step->kind != KEEL_STEP_SEND)
        return keel_engine_recv(engine, request, keel_step_envelope(plan, step), data);
    return keel_engine_send(engine, request, step->job_rank, keel_step_envelope(plan, step), data,
                            step->spread ? KEEL_SEND_SPREAD : KEEL_SEND_STANDARD);
}

static inline void check_size(struct keel_plan *plan, const struct keel_step *step, size_t bytes)
{
    if (KEEL_LIKELY(bytes == step->data.bytes) || plan->mismatched ||
        (plan->tolerant && bytes < step->data.bytes))
        return;
    plan->mismatched = true;
    plan->mismatch = (struct keel_mismatch){.member = step->peer - (step->peer < plan->size ? 0 : plan->size),
                                            .bytes = bytes,
                                            .expected_bytes = step->data.bytes};
}

static void free_request(struct keel_request *request)
{
    free(request);
}

/* After a mismatch this member has nothing right to pass on, and the others may even follow another
 * algorithm. So it sends its remaining messages empty, which tells their receivers, takes what is still
 * meant for it, so that no sender is stuck, and waits for none of that. */
__attribute__((cold)) static void abandon(struct keel_plan *plan)
{
    for (; plan->next_step < plan->step_count; plan->next_step++) {
        const struct keel_step *step = &plan->steps[plan->next_step];
        if (step->kind > KEEL_STEP_FOLD)
            continue;
        struct keel_request *request = malloc(sizeof *request);
        if (!request)
            continue;
        request->on_done = free_request;
        if (post(plan, step, request, &KEEL_NO_DATA) == KEEL_POST_DONE)
            free(request);
    }
}

static void land(struct keel_request *request);

static inline void fly(struct keel_plan *plan, const struct keel_step *step)
{
    struct keel_flight *flight = &plan->flights[plan->in_flight];
    flight->request.on_done = land;
    flight->plan = plan;
    flight->step = step;
    const struct keel_data *data = step->kind == KEEL_STEP_FOLD
                                       ? &(struct keel_data){flight, &keel_folding, step->data.bytes}
                                       : &step->data;
    if (post(plan, step, &flight->request, data) == KEEL_POST_STARTED)
        plan->in_flight++;
    else if (step->kind != KEEL_STEP_SEND)
        check_size(plan, step, flight->request.message_bytes);
}

/* Nothing is in flight when it is called, so the flights are used from the first. The kinds are tested in
 * the order in which a short allreduce is waiting for them. */
bool keel_plan_advance(struct keel_plan *plan)
{
    while (plan->next_step < plan->step_count) {
        if (KEEL_UNLIKELY(plan->mismatched) && !plan->tolerant) {
            abandon(plan);
            break;
        }
        const struct keel_step *step = &plan->steps[plan->next_step++];
        if (step->kind == KEEL_STEP_SEND && keel_engine_send_now(plan->team->engine, step->job_rank,
                                                                 keel_step_envelope(plan, step), &step->data))
            continue;
        if (step->kind == KEEL_STEP_COMBINE) {
            keel_step_combine(plan, step);
        } else if (step->kind <= KEEL_STEP_FOLD) {
            fly(plan, step);
        } else if (step->kind == KEEL_STEP_FENCE) {
            if (plan->in_flight)
                return false;
        } else if (step->kind == KEEL_STEP_COPY) {
            keel_data_copy(&step->data, &step->from);
            check_size(plan, step, step->from.bytes);
        } else {
            check_size(plan, step, plan->announced_bytes);
        }
    }
    plan->running = plan->in_flight > 0;
    return !plan->running;
}

static void land(struct keel_request *request)
{
    const struct keel_flight *flight = KEEL_CONTAINER_OF(request, struct keel_flight, request);
    struct keel_plan *plan = flight->plan;
    if (flight->step->kind != KEEL_STEP_SEND)
        check_size(plan, flight->step, request->message_bytes);
    if (--plan->in_flight || (plan->next_step < plan->step_count && !keel_plan_advance(plan)))
        return;
    plan->running = false;
    if (plan->on_done)
        plan->on_done(plan, plan->argument);
}

const struct keel_team *keel_plan_awaiting(const struct keel_request *request, int *job_rank)
{
    if (request->on_done != land)
        return NULL;
    const struct keel_flight *flight = KEEL_CONTAINER_OF(request, struct keel_flight, request);
    *job_rank = flight->step->job_rank;
    return flight->plan->team;
}

enum keel_post keel_plan_start(struct keel_plan *plan, keel_plan_fn *on_done, void *argument)
{
    assert(!plan->running);
    plan->running = true;
    plan->mismatched = false;
    plan->next_step = 0;
    plan->on_done = on_done;
    plan->argument = argument;
    bool over = KEEL_UNLIKELY(plan->offered) ? keel_plan_start_offered(plan) : keel_plan_advance(plan);
    return over ? KEEL_POST_DONE : KEEL_POST_STARTED;
}

bool keel_plan_resume(struct keel_plan *plan, size_t step)
{
    plan->running = true;
    plan->mismatched = false;
    plan->next_step = step;
    return keel_plan_advance(plan);
}

bool keel_plan_done(void *plan)
{
    return !((const struct keel_plan *)plan)->running;
}

const struct keel_mismatch *keel_plan_mismatch(const struct keel_plan *plan)
{
    return plan->mismatched ? &plan->mismatch : NULL;
}
