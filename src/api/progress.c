/* Running the program's callbacks.
 *
 * They run outside Keel, like the rest of the program: so their clocks are journalled, their files go back, a
 * checkpoint need not wait for them, and they may wait in MPI. Inputs are taken only until a callback is due,
 * so a slow handler holds its senders back. */
#include "api/call.h"
#include "base/bits.h"
#include "rank/collectives.h"
#include "rank/rank.h"

/* So that a call ends under a flood, or when each callback makes another due. */
enum { CALLBACKS_PER_CALL = 256 };

static _Thread_local __attribute__((tls_model("initial-exec"))) bool in_callback;

struct tally {
    int ran;
    keel_ack failure; /* the first that had no callback */
};

bool keel_api_in_callback(void)
{
    return in_callback;
}

static void run(struct keel_direct *direct, const struct keel_callback *callback)
{
    in_callback = true;
    keel_rank_leave();
    if (callback->delivery)
        callback->handler(callback->delivery, callback->context);
    else
        callback->on_ack(&callback->ack, callback->context);
    keel_rank_enter();
    in_callback = false;
    if (callback->delivery)
        keel_direct_ran(direct, callback->delivery);
}

/* Returns false if it stopped with more to do. */
static bool run_due(struct keel_direct *direct, struct tally *tally)
{
    struct keel_callback callback;
    while (keel_direct_next(direct, &callback)) {
        if (callback.delivery || callback.on_ack) {
            run(direct, &callback);
            if (++tally->ran == CALLBACKS_PER_CALL)
                return false;
        } else if (!tally->failure.result) {
            tally->failure = callback.ack;
        }
    }
    return true;
}

static keel_result report(const keel_ack *failure)
{
    if (failure->peer < 0)
        return keel_api_fail(failure->result, "an earlier operation on several ranks failed: %s",
                             keel_result_text(failure->result));
    return keel_api_fail(failure->result, "rank %d refused an earlier operation: %s", failure->peer,
                         keel_result_text(failure->result));
}

static int leave_with(const struct tally *tally)
{
    const keel_result result = keel_api_leave(tally->failure.result ? report(&tally->failure) : KEEL_SUCCESS);
    return result ? result : tally->ran;
}

/* It looks for inputs at least once, so that callbacks which keep falling due cannot starve them. */
static void make_progress(struct keel_direct *direct, struct tally *tally)
{
    if (keel_direct_due(direct) && !run_due(direct, tally))
        keel_rank_test(NULL, NULL);
    for (int turn = 0; turn < CALLBACKS_PER_CALL && tally->ran < CALLBACKS_PER_CALL; turn++)
        if (!keel_rank_test(keel_direct_due, direct) || !run_due(direct, tally))
            break;
}

int keel_progress(void)
{
    struct keel_direct *direct = keel_api_enter();
    struct tally tally = {0};
    if (!direct)
        return keel_api_leave(KEEL_E_STATE);
    if (in_callback) {
        keel_rank_test(NULL, NULL);
        return leave_with(&tally);
    }
    make_progress(direct, &tally);
    return leave_with(&tally);
}

static keel_result refuse_in_callback(void)
{
    return keel_api_fail(KEEL_E_STATE, "a callback cannot wait for other callbacks");
}

int keel_wait(void)
{
    struct keel_direct *direct = keel_api_enter();
    struct tally tally = {0};
    if (!direct || in_callback)
        return keel_api_leave(direct ? refuse_in_callback() : KEEL_E_STATE);
    keel_calling = __func__;
    if (keel_direct_due(direct)) {
        make_progress(direct, &tally);
    } else {
        keel_rank_wait(keel_direct_due, direct);
        run_due(direct, &tally);
    }
    return leave_with(&tally);
}

static void add(const void *state, void *out, const void *left, const void *right, size_t count)
{
    (void)state;
    for (size_t i = 0; i < count; i++)
        ((uint64_t *)out)[i] = ((const uint64_t *)left)[i] + ((const uint64_t *)right)[i];
}

static bool summed_or_due(void *plan)
{
    return keel_plan_done(plan) || keel_direct_due(keel_api_direct);
}

static void run_all_due(struct tally *tally)
{
    for (tally->ran = 0; !run_due(keel_api_direct, tally); tally->ran = 0)
        keel_rank_test(NULL, NULL);
}

static bool fulfilled_or_due(void *direct)
{
    return !keel_direct_expects(direct) || keel_direct_due(direct);
}

/* If a member never starts one, all then sleep and the deadlock is seen. They would sum for ever otherwise.
 */
static void finish_collectives(struct tally *tally)
{
    for (run_all_due(tally); keel_direct_expects(keel_api_direct); run_all_due(tally))
        keel_rank_wait(fulfilled_or_due, keel_api_direct);
}

static struct keel_plan *start(struct keel_team *team, struct keel_collective collective)
{
    collective.flags |= KEEL_INTERNAL;
    struct keel_plan *plan = keel_plan_make(team, &collective);
    if (!plan)
        keel_rank_abort(1, "no memory for keel_drain");
    keel_plan_start(plan, NULL, NULL);
    return plan;
}

static struct keel_activity sum_activity(struct keel_team *team, struct tally *tally)
{
    /* A lone rank's sum needs no wait, so this is where it takes its inputs, and stops for a checkpoint. */
    keel_rank_test(keel_direct_due, keel_api_direct);
    keel_rank_leave();
    keel_rank_enter();
    finish_collectives(tally);
    struct keel_activity sum = keel_direct_activity(keel_api_direct);
    const struct keel_combiner adder = {.apply = add, .element_bytes = sizeof(uint64_t)};
    struct keel_plan *plan = start(team, keel_allreduce(&sum, &sum, sizeof sum / sizeof(uint64_t), adder));
    while (!keel_plan_done(plan)) {
        keel_rank_wait(summed_or_due, plan);
        run_all_due(tally);
    }
    keel_plan_release(plan);
    return sum;
}

static struct keel_team everyone(void)
{
    struct keel_team team =
        keel_rank_team((struct keel_members){.size = keel_self.ranks, .stride = 1}, keel_self.rank);
    team.context = KEEL_CONTEXT_DRAIN;
    return team;
}

keel_result keel_api_quiesce(bool declining)
{
    struct keel_team team = everyone();
    struct tally tally = {0};
    for (struct keel_activity before = sum_activity(&team, &tally), now;; before = now) {
        now = sum_activity(&team, &tally);
        if (before.begun != before.ended || now.begun != before.begun || now.ended != before.ended)
            continue;
        if (!declining || !now.open_offers)
            break;
        keel_direct_decline_all(keel_api_direct);
    }
    keel_team_leave(&team);
    return tally.failure.result ? report(&tally.failure) : KEEL_SUCCESS;
}

void keel_api_meet(void)
{
    struct keel_team team = everyone();
    struct keel_plan *plan = start(&team, keel_barrier());
    keel_rank_wait(keel_plan_done, plan);
    keel_plan_release(plan);
    keel_team_leave(&team);
}

keel_result keel_drain(void)
{
    const struct keel_direct *direct = keel_api_enter();
    if (!direct || in_callback)
        return keel_api_leave(direct ? refuse_in_callback() : KEEL_E_STATE);
    keel_calling = __func__;
    const keel_result result = keel_api_quiesce(false);
    keel_api_meet();
    return keel_api_leave(result);
}
