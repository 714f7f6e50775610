/* Catching a short message: a blocking call takes it straight from its channel, with no receive posted.
 *
 * That is only a faster way to the same inputs at the same ticks. Whenever anything else turns up, the
 * receive is posted before that is taken, and the wait goes on as any other; a replay does so from the start.
 */
#include "collective/plan.h"
#include "engine/short.h"
#include "rank/collectives.h"
#include "rank/spin.h"

/* Whether a receive would be posted now, and would then wait in the first stage. */
KEEL_INLINE bool may_catch(const struct keel_engine *engine)
{
    return !keel_spin_is_disturbed() && !keel_match_has_messages(&engine->matcher);
}

/* The rank whose next frame is a short message that matches, if that is the first to come; else NULL. */
KEEL_INLINE struct keel_peer *spin_for(struct keel_engine *engine, struct keel_envelope pattern,
                                       struct keel_envelope *envelope, size_t *bytes)
{
    struct keel_peer *sender;
    enum keel_poll found;
    for (unsigned polls = 0; (found = keel_short_poll(engine, &sender)) == KEEL_POLL_EMPTY; polls++) {
        if (KEEL_UNLIKELY(polls == KEEL_SPIN_POLLS))
            return NULL;
        keel_spin(polls);
    }
    const bool matches = found == KEEL_POLL_FRAME && keel_short_read(sender, envelope, bytes) &&
                         keel_matches(pattern, *envelope);
    return KEEL_LIKELY(matches) ? sender : NULL;
}

void keel_rank_recv(struct keel_request *request, struct keel_envelope pattern, void *buffer,
                    size_t room_bytes)
{
    struct keel_engine *engine = &keel_process.engine;
    request->on_done = NULL;
    request->cancelled = false;
    request->data = keel_data_bytes(buffer, room_bytes);
    if (room_bytes > KEEL_SHORT_BYTES || !may_catch(engine) || keel_match_has_receives(&engine->matcher)) {
        if (keel_engine_recv(engine, request, pattern, &request->data) == KEEL_POST_STARTED)
            keel_rank_wait_request(request);
        return;
    }
    struct keel_envelope envelope;
    size_t bytes;
    keel_engine_begin(engine);
    struct keel_peer *sender = spin_for(engine, pattern, &envelope, &bytes);
    if (KEEL_LIKELY(sender && bytes <= room_bytes && keel_short_take(engine, sender, buffer, bytes))) {
        keel_short_complete(request, sender, envelope, bytes);
        return;
    }
    keel_engine_recv(engine, request, pattern, &request->data);
    keel_wait_on(keel_request_is_done, request);
}

/* No other receive can match a message of the plan's, since that has a tag of its own. */
KEEL_INLINE bool catch_step(struct keel_engine *engine, const struct keel_plan *plan,
                            const struct keel_step *step)
{
    struct keel_envelope envelope;
    size_t bytes;
    struct keel_peer *sender = spin_for(engine, keel_step_envelope(plan, step), &envelope, &bytes);
    return sender && bytes == step->data.bytes && keel_short_take(engine, sender, step->data.base, bytes);
}

/* Whether nothing else would be posted before the plan waits for this receive. */
KEEL_INLINE bool is_lone_short_receive(const struct keel_step *step, const struct keel_step *end)
{
    return step->kind == KEEL_STEP_RECV && step->data.bytes <= KEEL_SHORT_BYTES && !step->data.layout &&
           (step + 1 == end || step[1].kind == KEEL_STEP_FENCE);
}

/* Takes steps for as long as they are short. Returns the first that it has not taken. */
KEEL_INLINE const struct keel_step *take_short_steps(struct keel_engine *engine, const struct keel_plan *plan,
                                                     bool *waiting)
{
    const struct keel_step *step = plan->steps, *const end = step + plan->step_count;
    for (; step < end; step++) {
        if (step->kind == KEEL_STEP_SEND) {
            if (!keel_short_send(engine, step->job_rank, keel_step_envelope(plan, step), &step->data))
                break;
            keel_arena_ring(engine->log.shelf.arena, engine->peers[step->job_rank].bell);
        } else if (step->kind == KEEL_STEP_COMBINE) {
            keel_step_combine(plan, step);
        } else if (is_lone_short_receive(step, end)) {
            if (!*waiting)
                keel_engine_begin(engine);
            *waiting = true;
            if (!catch_step(engine, plan, step))
                break;
        } else if (step->kind != KEEL_STEP_FENCE) {
            break;
        }
    }
    return step;
}

const struct keel_mismatch *keel_rank_repeat(struct keel_plan *plan)
{
    struct keel_engine *engine = &keel_process.engine;
    bool waiting = false;
    plan->tag = (int32_t)keel_team_next_tag(plan->team);
    const size_t taken =
        may_catch(engine) ? (size_t)(take_short_steps(engine, plan, &waiting) - plan->steps) : 0;
    if (KEEL_LIKELY(taken == plan->step_count))
        return NULL;
    if (!keel_plan_resume(plan, taken))
        (waiting ? keel_wait_on : keel_rank_wait)(keel_plan_done, plan);
    return keel_plan_mismatch(plan);
}
