/* A transfer at its source: sending the frames, lending the memory, or both. */
#include "engine/direct/state.h"

enum { HINT_READING = UINT16_MAX };

struct serve {
    struct keel_direct *direct;
    struct keel_use use;  /* of a get; a part is its operation's to acknowledge */
    struct keel_pin *pin; /* of the memory, if known */
    struct keel_pin *lent_pin;
    struct keel_data data;
    int peer;
    uint32_t ticket, pull;
    unsigned awaited; /* the frames' being logged, and the loan's return */
    bool owes_frames; /* however the loan ends */
    struct keel_request send;
};

static keel_result open_source(struct keel_direct *direct, struct keel_extent from, struct serve *serve)
{
    if (from.key) {
        const keel_result result = keel_buffer_open(direct, from, KEEL_AT_SOURCE, serve->peer, &serve->use);
        if (result)
            return result;
        serve->data = keel_data_bytes(keel_use_memory(&serve->use), from.bytes);
        serve->pin = serve->use.buffer->pin;
        return KEEL_SUCCESS;
    }
    const struct keel_outgoing *outgoing = keel_roll_find(&direct->outgoings, from.slot);
    if (!outgoing || from.part >= outgoing->part_count || outgoing->parts[from.part].iov_len != from.bytes)
        return KEEL_E_DESCRIPTOR;
    serve->data = keel_data_bytes(outgoing->parts[from.part].iov_base, from.bytes);
    serve->pin = outgoing->use.buffer ? outgoing->use.buffer->pin : NULL;
    return KEEL_SUCCESS;
}

keel_result keel_serve_copy(struct keel_direct *direct, struct keel_extent from, void *to)
{
    struct serve serve = {.peer = direct->rank};
    const keel_result result = open_source(direct, from, &serve);
    if (result)
        return result;
    if (to && serve.data.base) /* an empty buffer may have no address */
        memmove(to, serve.data.base, from.bytes);
    keel_use_end(direct, serve.use, KEEL_SUCCESS);
    return KEEL_SUCCESS;
}

static void step(struct serve *serve)
{
    if (--serve->awaited)
        return;
    if (serve->lent_pin)
        keel_pin_drop(serve->direct, serve->lent_pin);
    keel_use_end(serve->direct, serve->use, KEEL_SUCCESS);
    keel_direct_give_back(serve);
}

static void on_logged(struct keel_request *send)
{
    step(KEEL_CONTAINER_OF(send, struct serve, send));
}

static void send_frames(struct serve *serve)
{
    struct keel_direct *direct = serve->direct;
    const struct keel_envelope envelope = {KEEL_CONTEXT_DATA, direct->rank, (int32_t)serve->pull};
    direct->activity.begun++;
    serve->send.on_done = on_logged;
    serve->awaited += keel_engine_send(direct->engine, &serve->send, serve->peer, envelope, &serve->data,
                                       KEEL_SEND_READY) == KEEL_POST_STARTED;
}

/* An attached buffer that lies in no registered memory is registered for this transfer. */
static enum keel_hint_kind expose(struct serve *serve, struct keel_transport *transport,
                                  struct keel_loan_key *key)
{
    struct keel_direct *direct = serve->direct;
    struct keel_pin *pin =
        serve->pin ? serve->pin : keel_pin_find(direct, serve->data.base, serve->data.bytes);
    if (pin && pin->forbidden)
        return KEEL_HINT_WITHHELD;
    if (pin)
        pin->holds++;
    else if (!(pin = keel_pin_create(direct, serve->data.base, serve->data.bytes)))
        return KEEL_HINT_NONE;
    serve->lent_pin = pin;
    const bool exposed = pin->exposure;
    if (!transport->ops->lend(transport, serve->peer, (struct iovec){pin->base, pin->bytes}, &pin->exposure,
                              (size_t)((char *)serve->data.base - pin->base), key))
        return KEEL_HINT_NONE;
    direct->counts[KEEL_NETWORK_REGISTRATIONS] += !exposed;
    return KEEL_HINT_FAR;
}

/* Addresses, process ids and keys differ in a replay, so the hint is a reading: the replay sends what the
 * journal has, which its reader has used already or will find stale. */
static void make_hint(struct serve *serve, struct keel_hint *hint)
{
    struct keel_direct *direct = serve->direct;
    struct keel_journal *journal = &direct->engine->journal;
    struct keel_transport *transport = keel_direct_lender(direct, serve->peer);
    keel_engine_tick(direct->engine);
    if (journal->replaying) {
        keel_journal_recall_reading(journal, HINT_READING, hint, sizeof *hint);
        return;
    }
    if (transport) {
        hint->kind = expose(serve, transport, &hint->key);
    } else if (!direct->engine->peers[serve->peer].far && direct->config.ops.sign) {
        hint->kind = KEEL_HINT_NEAR;
        hint->address = (uintptr_t)serve->data.base;
        hint->signature = direct->config.ops.sign(direct->config.context);
    }
    if (!keel_journal_note_reading(journal, HINT_READING, hint, sizeof *hint))
        memset(hint, 0, sizeof *hint);
}

/* Returns whether the frames are to follow at once. With KEEL_WANT_BOTH the reader may have the bytes before
 * they are logged; the sum is how a replay of this rank shows that it has the same ones. */
static bool lend(struct serve *serve, enum keel_want want)
{
    struct keel_direct *direct = serve->direct;
    struct keel_letter_loan loan;
    memset(&loan, 0, sizeof loan);
    loan.pull = serve->pull;
    make_hint(serve, &loan.hint);
    if (want == KEEL_WANT_BOTH)
        loan.sum = keel_path_sum(serve->data.base, serve->data.bytes);
    if (want == KEEL_WANT_BOTH || loan.hint.kind > KEEL_HINT_WITHHELD) {
        loan.ticket = serve->ticket = keel_roll_add(direct, &direct->serves, serve);
        serve->awaited++;
    }
    keel_letter_send(direct, serve->peer, KEEL_LETTER_LOAN, &loan, keel_loan_bytes(&loan));
    serve->owes_frames = want == KEEL_WANT_BOTH && direct->config.defers_log_copy;
    return want == KEEL_WANT_BOTH ? !serve->owes_frames : !loan.ticket;
}

void keel_serve_take(struct keel_direct *direct, int rank, const struct keel_letter_pull *letter)
{
    struct serve *serve = keel_direct_need(direct, sizeof *serve);
    if (!serve)
        return;
    *serve = (struct serve){.direct = direct, .peer = rank, .pull = letter->ticket, .awaited = 1};
    const keel_result result = open_source(direct, letter->from, serve);
    if (result) {
        keel_letter_answer(direct, rank, KEEL_LETTER_REFUSAL, letter->ticket, result);
        keel_direct_give_back(serve);
        return;
    }
    if (letter->want == KEEL_WANT_FRAMES || lend(serve, letter->want))
        send_frames(serve);
    step(serve);
}

void keel_serve_returned(void *serve, keel_result result)
{
    struct serve *returned = serve;
    keel_roll_remove(&returned->direct->serves, returned->ticket);
    if (result == KEEL_AGAIN || returned->owes_frames)
        send_frames(returned);
    step(returned);
}
