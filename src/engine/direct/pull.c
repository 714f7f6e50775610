/* A transfer at its destination. The receive for the frames is always posted first, so that whatever goes
 * wrong with a loan, the source can send them. */
#include "engine/direct/state.h"

static void end(struct keel_pull *pull, keel_result result)
{
    keel_roll_remove(&pull->direct->pulls, pull->ticket);
    pull->on_end(pull->direct, pull, result);
    keel_direct_give_back(pull);
}

/* Frames between hosts may themselves have come by RDMA, from the source's log. */
static keel_counter path_of_frames(const struct keel_pull *pull)
{
    const struct keel_transport *transport = keel_direct_lender(pull->direct, pull->peer);
    if (pull->attached)
        return KEEL_CMA_TRANSFERS;
    return transport && transport->fetched > pull->fetched && pull->from.bytes >= KEEL_LEAST_FETCHED_BYTES
               ? KEEL_RDMA_TRANSFERS
               : KEEL_FRAME_TRANSFERS;
}

static void on_frames(struct keel_request *receive)
{
    struct keel_pull *pull = KEEL_CONTAINER_OF(receive, struct keel_pull, receive);
    pull->direct->activity.ended++;
    keel_path_count(pull->direct, pull, path_of_frames(pull));
    end(pull, KEEL_SUCCESS);
}

/* The frames have not begun to arrive, so this never completes at once. */
static void expect_frames(struct keel_pull *pull, size_t kept_bytes)
{
    const struct keel_envelope pattern = {KEEL_CONTEXT_DATA, pull->peer, (int32_t)pull->ticket};
    const struct keel_data data = keel_data_bytes(pull->to, kept_bytes);
    pull->receive.on_done = on_frames;
    keel_engine_recv(pull->direct->engine, &pull->receive, pattern, &data);
}

void keel_pull_start(struct keel_direct *direct, const struct keel_pull *wanted)
{
    struct keel_pull *pull = keel_direct_need(direct, sizeof *pull);
    if (!pull)
        return;
    *pull = *wanted;
    pull->direct = direct;
    if (!(pull->ticket = keel_roll_add(direct, &direct->pulls, pull)))
        return;
    if (pull->peer == direct->rank && direct->config.path != KEEL_DIRECT_FRAMES) {
        const keel_result result = keel_serve_copy(direct, pull->from, pull->to);
        if (!result)
            keel_path_count(direct, pull, KEEL_COPY_TRANSFERS);
        end(pull, result);
        return;
    }
    const struct keel_transport *transport = keel_direct_lender(direct, pull->peer);
    pull->fetched = transport ? transport->fetched : 0;
    pull->want = keel_path_choose(direct, pull);
    const struct keel_letter_pull letter = {.from = pull->from, .ticket = pull->ticket, .want = pull->want};
    keel_letter_send(direct, pull->peer, KEEL_LETTER_PULL, &letter, sizeof letter);
    expect_frames(pull, pull->from.bytes);
}

void keel_pull_refused(struct keel_pull *pull, keel_result result)
{
    keel_engine_cancel(pull->direct->engine, &pull->receive);
    end(pull, result);
}

static bool attach(struct keel_pull *pull, const struct keel_hint *hint)
{
    struct keel_direct *direct = pull->direct;
    if (hint->kind != KEEL_HINT_NEAR || !direct->config.ops.read || direct->engine->peers[pull->peer].far)
        return false;
    const enum keel_attach_outcome outcome = direct->config.ops.read(
        direct->config.context, &hint->signature, hint->address, pull->to, pull->from.bytes);
    direct->partners[pull->peer].unattachable = outcome == KEEL_ATTACH_FORBIDDEN;
    return outcome == KEEL_ATTACH_READ;
}

/* What this does to the engine and the peer is the same whether the read works or not, and a replay, which
 * does not try, takes the same bytes from the frames. */
static void attach_beside_frames(struct keel_pull *pull, const struct keel_letter_loan *loan)
{
    struct keel_engine *engine = pull->direct->engine;
    pull->attached = !engine->journal.replaying && attach(pull, &loan->hint) &&
                     keel_path_sum(pull->to, pull->from.bytes) == loan->sum;
    keel_engine_cancel(engine, &pull->receive);
    expect_frames(pull, pull->attached ? 0 : pull->from.bytes);
    keel_letter_answer(pull->direct, pull->peer, KEEL_LETTER_RETURN, loan->ticket, KEEL_SUCCESS);
}

static void return_loan(struct keel_pull *pull, bool read, keel_counter path)
{
    keel_letter_answer(pull->direct, pull->peer, KEEL_LETTER_RETURN, pull->loan_ticket,
                       read ? KEEL_SUCCESS : KEEL_AGAIN);
    if (!read) {
        pull->started_ns = 0;
        return;
    }
    keel_engine_cancel(pull->direct->engine, &pull->receive);
    keel_path_count(pull->direct, pull, path);
    end(pull, KEEL_SUCCESS);
}

/* This runs inside the transport. A letter to the rank itself turns it into an input. */
static void on_borrowed(struct keel_borrowing *borrowing, bool succeeded)
{
    struct keel_pull *pull = KEEL_CONTAINER_OF(borrowing, struct keel_pull, borrowing);
    struct keel_direct *direct = pull->direct;
    keel_letter_answer(direct, direct->rank, KEEL_LETTER_LANDED, pull->ticket,
                       succeeded ? KEEL_SUCCESS : KEEL_AGAIN);
    direct->activity.ended++;
}

void keel_pull_landed(struct keel_pull *pull, keel_result result)
{
    return_loan(pull, result == KEEL_SUCCESS && !keel_direct_covered(pull->direct), KEEL_RDMA_TRANSFERS);
}

static bool borrow(struct keel_pull *pull, const struct keel_hint *hint)
{
    struct keel_transport *transport = keel_direct_lender(pull->direct, pull->peer);
    pull->borrowing = (struct keel_borrowing){
        .on_end = on_borrowed, .peer = pull->peer, .to = pull->to, .bytes = pull->from.bytes};
    if (hint->kind != KEEL_HINT_FAR || !transport ||
        !transport->ops->borrow(transport, &hint->key, &pull->borrowing))
        return false;
    pull->direct->activity.begun++;
    return true;
}

void keel_pull_take_loan(struct keel_pull *pull, const struct keel_letter_loan *loan)
{
    pull->loan_ticket = loan->ticket;
    if (pull->want == KEEL_WANT_BOTH) {
        attach_beside_frames(pull, loan);
    } else if (loan->hint.kind <= KEEL_HINT_WITHHELD) {
        pull->direct->counts[KEEL_TURNED_TRANSFERS] += loan->hint.kind == KEEL_HINT_WITHHELD;
        pull->started_ns = 0;
    } else if (keel_direct_covered(pull->direct)) { /* a checkpoint has brought the cover back since */
        return_loan(pull, false, KEEL_FRAME_TRANSFERS);
    } else if (!borrow(pull, &loan->hint)) {
        return_loan(pull, attach(pull, &loan->hint), KEEL_CMA_TRANSFERS);
    }
}
