/* Sending letters and tails, and handing each letter that comes to the file that understands it. */
#include "engine/direct/state.h"

/* A send that could not be logged at once. */
struct waiting {
    struct keel_request send;
    struct keel_direct *direct;
    struct keel_outgoing *owner;
    char copy[];
};

static void on_sent(struct keel_request *send)
{
    struct waiting *waiting = KEEL_CONTAINER_OF(send, struct waiting, send);
    keel_window_leave(waiting->direct, &waiting->direct->partners[send->peer].traffic);
    if (waiting->owner)
        keel_outgoing_step(waiting->direct, waiting->owner, KEEL_SUCCESS);
    keel_direct_give_back(waiting);
}

static void send_later(struct keel_direct *direct, int rank, struct keel_envelope envelope,
                       struct keel_data data, struct keel_outgoing *owner)
{
    struct waiting *waiting = keel_direct_need(direct, sizeof *waiting + (owner ? 0 : data.bytes));
    if (!waiting)
        return;
    *waiting = (struct waiting){.send.on_done = on_sent, .direct = direct, .owner = owner};
    if (owner) {
        owner->awaited++;
    } else {
        keel_data_pack(&data, 0, waiting->copy, data.bytes);
        data.base = waiting->copy;
    }
    direct->partners[rank].traffic.open++;
    if (keel_engine_send(direct->engine, &waiting->send, rank, envelope, &data, KEEL_SEND_STANDARD) ==
        KEEL_POST_DONE)
        on_sent(&waiting->send);
}

void keel_letter_send(struct keel_direct *direct, int rank, int tag, const void *letter, size_t bytes)
{
    const struct keel_envelope envelope = {KEEL_CONTEXT_LETTERS, direct->rank, tag};
    const struct keel_data data = keel_data_bytes(letter, bytes);
    direct->activity.begun++;
    if (!keel_engine_send_now(direct->engine, rank, envelope, &data))
        send_later(direct, rank, envelope, data, NULL);
}

void keel_letter_answer(struct keel_direct *direct, int rank, enum keel_letter_kind kind, uint32_t ticket,
                        keel_result result)
{
    const struct keel_answer answer = {ticket, result};
    keel_letter_send(direct, rank, (int)kind, &answer, sizeof answer);
}

void keel_tail_send(struct keel_direct *direct, int rank, const void *tail, size_t bytes,
                    struct keel_outgoing *owner)
{
    direct->activity.begun++;
    send_later(direct, rank, (struct keel_envelope){KEEL_CONTEXT_TAILS, direct->rank, 0},
               keel_data_bytes(tail, bytes), owner);
}

/* Only a replay that has taken another turn gets an answer to what it has not asked. */
static void *asked(struct keel_direct *direct, const struct keel_roll *roll, uint32_t ticket, int rank)
{
    void *item = keel_roll_find(roll, ticket);
    if (!item)
        KEEL_ENGINE_BREAK(direct->engine, KEEL_ERR_DIVERGED,
                          "rank %d answered a transfer that is not under way", rank);
    return item;
}

static void take_answer(struct keel_direct *direct, int rank, int kind, struct keel_answer answer)
{
    const struct keel_roll *roll = kind == KEEL_LETTER_DONE     ? &direct->outgoings
                                   : kind == KEEL_LETTER_RETURN ? &direct->serves
                                                                : &direct->pulls;
    void *item = asked(direct, roll, answer.ticket, rank);
    if (!item)
        return;
    if (kind == KEEL_LETTER_DONE)
        keel_outgoing_step(direct, item, answer.result);
    else if (kind == KEEL_LETTER_RETURN)
        keel_serve_returned(item, answer.result);
    else if (kind == KEEL_LETTER_REFUSAL)
        keel_pull_refused(item, answer.result);
    else
        keel_pull_landed(item, answer.result);
}

static void take_loan(struct keel_direct *direct, int rank, const struct keel_letter_loan *loan)
{
    struct keel_pull *pull = asked(direct, &direct->pulls, loan->pull, rank);
    if (pull)
        keel_pull_take_loan(pull, loan);
}

static void take_letter(struct keel_direct *direct)
{
    const int rank = direct->inbox.peer, tag = direct->inbox.envelope.tag;
    const void *letter = direct->letter;
    direct->activity.ended++;
    if (rank >= direct->config.ranks ||
        !keel_letter_is_sound(tag, letter, direct->inbox.message_bytes, direct->config.ranks))
        KEEL_ENGINE_BREAK(direct->engine, KEEL_ERR_CORRUPT, "a message from rank %d is damaged", rank);
    else if (tag >= KEEL_LETTER_SHORT)
        keel_arrival_take_short(direct, rank, (unsigned)tag - KEEL_LETTER_SHORT, letter,
                                direct->inbox.message_bytes);
    else if (tag == KEEL_LETTER_MESSAGE)
        keel_arrival_take(direct, rank, letter);
    else if (tag == KEEL_LETTER_PUT)
        keel_put_take(direct, rank, letter);
    else if (tag == KEEL_LETTER_PULL)
        keel_serve_take(direct, rank, letter);
    else if (tag == KEEL_LETTER_LOAN)
        take_loan(direct, rank, letter);
    else if (tag == KEEL_LETTER_NO_HANDLER)
        keel_use_end(direct, (struct keel_use){.ack.peer = rank}, KEEL_E_HANDLER);
    else
        take_answer(direct, rank, tag, *(const struct keel_answer *)letter);
}

static void on_letter(struct keel_request *inbox)
{
    struct keel_direct *direct = KEEL_CONTAINER_OF(inbox, struct keel_direct, inbox);
    take_letter(direct);
    keel_inbox_open(direct);
}

void keel_inbox_open(struct keel_direct *direct)
{
    const struct keel_envelope pattern = {KEEL_CONTEXT_LETTERS, KEEL_ANY, KEEL_ANY};
    const struct keel_data room = keel_data_bytes(direct->letter, sizeof direct->letter);
    direct->inbox.on_done = on_letter;
    while (keel_engine_recv(direct->engine, &direct->inbox, pattern, &room) == KEEL_POST_DONE)
        take_letter(direct);
}
