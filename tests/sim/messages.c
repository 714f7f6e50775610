/* Steps of point-to-point messages: wildcards, probes, cancels, callbacks and synchronous sends. */
#include "program.h"

enum { MOST_POSTED = 16, MOST_POSTED_BYTES = 160 * 1024, TAG_END = 1 };

struct letter {
    int from, to, tag;
    size_t bytes;
    bool repeats; /* it is sent from the words of the one before, so that the two may make a fan */
};

static struct vector letters; /* of all exchanges */

struct transfer {
    struct keel_request request;
    struct program *program;
    struct deed deed;
    size_t place;
    char *buffer; /* NULL for a send straight from the words */
    bool open;
};

void messages_reset(void)
{
    letters.size = 0;
}

static void note_completion(struct keel_request *request)
{
    struct transfer *transfer = KEEL_CONTAINER_OF(request, struct transfer, request);
    see(transfer->program, transfer->place);
}

static void open_transfer(struct program *program, struct transfer *transfer, struct deed deed)
{
    *transfer = (struct transfer){.program = program, .deed = deed, .place = history_reserve(), .open = true};
    transfer->request.on_done = choose(program, 3) ? NULL : note_completion;
}

static void post_send(struct program *program, struct transfer *send, uint64_t context, struct letter letter)
{
    const struct keel_envelope envelope = {context, letter.from, letter.tag};
    struct keel_data data =
        keel_data_bytes(letter.repeats ? program->last_words : program_words(program), letter.bytes);
    program->last_words = data.base;
    open_transfer(program, send,
                  (struct deed){DEED_SEND, letter.from, letter.to, letter.tag, context, .bytes = letter.bytes,
                                .given = program_first_word(data.base, letter.bytes)});
    if (!choose(program, 4) && !letter.repeats)
        data.base = send->buffer = memcpy(malloc(letter.bytes + 1), data.base, letter.bytes);
    const uint64_t way = choose(program, 6);
    if (way < 2 && keel_engine_send_now(program->engine, letter.to, envelope, &data))
        send->request.done = true;
    else
        keel_engine_send(program->engine, &send->request, letter.to, envelope, &data,
                         way == 5                ? KEEL_SEND_SYNCHRONOUS
                         : letter.repeats && way ? KEEL_SEND_SPREAD
                                                 : KEEL_SEND_STANDARD);
    rank_leave();
}

struct search {
    struct keel_engine *engine;
    struct keel_envelope pattern;
};

static bool is_there(void *argument)
{
    const struct search *search = argument;
    return keel_engine_probe(search->engine, search->pattern);
}

enum approach { BLINDLY, AFTER_PROBE, AFTER_CLAIM };

static void post_receive(struct program *program, struct transfer *receive, struct keel_envelope pattern,
                         size_t bytes, enum approach approach)
{
    struct keel_engine *engine = program->engine;
    struct keel_message *message = NULL;
    open_transfer(program, receive,
                  (struct deed){DEED_RECEIVE, pattern.source, program->rank, pattern.tag, pattern.context,
                                .any_tag = pattern.tag == KEEL_ANY});
    if (approach != BLINDLY) {
        program_await(program, is_there, &(struct search){engine, pattern});
        message = keel_engine_probe(engine, pattern);
        bytes = message->bytes;
        pattern = message->envelope;
    }
    receive->buffer = malloc(bytes + 1);
    const struct keel_data data = keel_data_bytes(receive->buffer, bytes);
    if (approach == AFTER_CLAIM) {
        keel_engine_claim(engine, message);
        rank_leave();
        keel_engine_recv_claimed(engine, &receive->request, message, &data);
    } else {
        keel_engine_recv(engine, &receive->request, pattern, &data);
    }
    rank_leave();
}

static void check_receive(struct program *program, struct transfer *receive)
{
    const struct keel_request *request = &receive->request;
    struct deed *deed = &receive->deed;
    if (!keel_matches((struct keel_envelope){deed->context, deed->from, deed->tag}, request->envelope) ||
        request->peer != request->envelope.source || request->message_bytes > request->data.bytes ||
        !program_words_are_whole(receive->buffer, request->message_bytes))
        sim_fail(PROMISE_RIGHT, "rank %d has received a damaged message of %zu bytes from rank %d",
                 program->rank, request->message_bytes, request->peer);
    deed->from = request->peer;
    deed->tag = request->envelope.tag;
    deed->bytes = request->message_bytes;
    deed->got = program_first_word(receive->buffer, deed->bytes);
    see(program, deed->got + (uint64_t)deed->from);
}

static bool is_done(void *transfer)
{
    return ((const struct transfer *)transfer)->request.done;
}

/* Returns false if it was cancelled. */
static bool complete(struct program *program, struct transfer *transfer)
{
    if (!is_done(transfer))
        program_await(program, is_done, transfer);
    const bool sends = transfer->deed.kind == DEED_SEND, cancelled = transfer->request.cancelled;
    if (!cancelled && !sends)
        check_receive(program, transfer);
    TRACE("%s %zu bytes %s rank %d, tag %d",
          cancelled ? "has cancelled"
          : sends   ? "has sent"
                    : "has received",
          transfer->deed.bytes, sends ? "to" : "from", sends ? transfer->deed.to : transfer->deed.from,
          transfer->deed.tag);
    history_write(transfer->place, cancelled ? (struct deed){0} : transfer->deed);
    free(transfer->buffer);
    transfer->open = false;
    return !cancelled;
}

/* Now and then. Returns whether the transfer has to be posted again. */
static bool withdraw(struct program *program, struct transfer *transfer)
{
    if (choose(program, 12) || (choose(program, 2) ? is_done(transfer) : rank_test(is_done, transfer)))
        return false;
    keel_engine_cancel(program->engine, &transfer->request);
    rank_leave();
    return !complete(program, transfer);
}

static uint64_t prepare_exchange(struct step *step)
{
    enum { SCATTERED, FAN_IN, FAN_OUT, RING, STREAM, COPIES, SHAPES };
    const uint64_t ranks = (uint64_t)world.scenario.members, shape = draw(SHAPES), tags = 1 + draw(3);
    const int partner = (int)draw(ranks);
    size_t bytes = 0;
    const uint64_t most = shape != STREAM ? 3 * ranks : one_in(4) ? 150 : 24;
    step->first = letters.size / sizeof(struct letter);
    step->count =
        1 + draw(shape == COPIES ? most : keel_min(most, keel_max(ranks, STEP_BYTES / step->most_bytes)));
    for (size_t i = 0; i < step->count; i++) {
        struct letter letter = {
            .from = shape == FAN_OUT || shape == STREAM || shape == COPIES ? step->root : (int)draw(ranks)};
        letter.to = shape == FAN_IN   ? step->root
                    : shape == STREAM ? partner
                    : shape == RING   ? (letter.from + 1) % (int)ranks
                                      : (int)draw(ranks);
        letter.tag = (int)draw(tags);
        letter.repeats = shape == COPIES && i && !one_in(8);
        letter.bytes = bytes = letter.repeats ? bytes : program_size(&sim_chance, step->most_bytes);
        *(struct letter *)vector_extend(&letters, sizeof letter) = letter;
    }
    return 3 * step->count;
}

/* One rank's receives in an exchange. All have wildcards in the same places, so each finds a message. */
struct inbox {
    const struct step *step;
    struct transfer receives[MOST_POSTED];
    size_t window, open, next;
    bool any_source, any_tag, backwards;
    enum approach approach;
};

static const struct letter *letter_of(const struct step *step, size_t index)
{
    return (const struct letter *)letters.bytes + step->first + index;
}

static void fill_window(struct program *program, struct inbox *inbox)
{
    const struct step *step = inbox->step;
    for (; inbox->open < inbox->window && inbox->next < step->count; inbox->next++) {
        const struct letter *letter =
            letter_of(step, inbox->backwards ? step->count - 1 - inbox->next : inbox->next);
        if (letter->to != program->rank)
            continue;
        const struct keel_envelope pattern = {step->number, inbox->any_source ? KEEL_ANY : letter->from,
                                              inbox->any_tag ? KEEL_ANY : letter->tag};
        struct transfer *receive = inbox->receives;
        while (receive->open)
            receive++;
        do
            post_receive(program, receive, pattern, step->most_bytes, inbox->approach);
        while (withdraw(program, receive));
        inbox->open += receive->open;
    }
}

static struct transfer *first_done(struct inbox *inbox)
{
    for (struct transfer *receive = inbox->receives; receive < inbox->receives + inbox->window; receive++)
        if (receive->open && is_done(receive))
            return receive;
    return NULL;
}

static bool any_is_done(void *inbox)
{
    return first_done(inbox);
}

static void exchange(struct program *program, const struct step *step)
{
    const uint64_t style = choose(program, 32);
    struct inbox inbox = {
        .step = step, .any_source = style & 1, .any_tag = style & 2, .backwards = style & 4};
    inbox.approach = choose(program, 3) ? BLINDLY : AFTER_PROBE + choose(program, 2);
    inbox.window = style & 8 ? 1 : keel_min(MOST_POSTED, MOST_POSTED_BYTES / step->most_bytes + 1);
    size_t count = 0;
    for (size_t i = 0; i < step->count; i++)
        count += letter_of(step, i)->from == program->rank;
    struct transfer *const sends = malloc(count * sizeof *sends + 1), *send = sends;

    if (style & 16 && inbox.approach == BLINDLY)
        fill_window(program, &inbox);
    for (size_t i = 0; i < step->count; i++) {
        if (letter_of(step, i)->from != program->rank)
            continue;
        do
            post_send(program, send, step->number, *letter_of(step, i));
        while (withdraw(program, send));
        send++;
    }
    for (fill_window(program, &inbox); inbox.open; fill_window(program, &inbox)) {
        program_await(program, any_is_done, &inbox);
        complete(program, first_done(&inbox));
        inbox.open--;
    }
    while (send-- > sends)
        if (send->open)
            complete(program, send);
    free(sends);
}

const struct step_kind exchange_step = {"exchanging messages", prepare_exchange, exchange};

static uint64_t prepare_farm(struct step *step)
{
    const uint64_t ranks = (uint64_t)world.scenario.members;
    step->count = draw(keel_min(2 * ranks, STEP_BYTES / step->most_bytes));
    return 6 * (step->count + ranks - 1);
}

static void send_and_wait(struct program *program, const struct step *step, int to, int tag)
{
    struct transfer send;
    const size_t bytes = tag == TAG_END ? 0 : program_size(&program->seed, step->most_bytes);
    post_send(program, &send, step->number, (struct letter){program->rank, to, tag, bytes, false});
    complete(program, &send);
}

static struct deed receive_and_wait(struct program *program, const struct step *step, int from)
{
    struct transfer receive;
    post_receive(program, &receive, (struct keel_envelope){step->number, from, KEEL_ANY}, step->most_bytes,
                 (enum approach)choose(program, 3));
    complete(program, &receive);
    return receive.deed;
}

/* Who gets how many tasks depends on the order in which the requests arrive. */
static void farm(struct program *program, const struct step *step)
{
    if (program->rank != step->root) {
        do
            send_and_wait(program, step, step->root, 0);
        while (receive_and_wait(program, step, step->root).tag != TAG_END);
        return;
    }
    for (size_t served = 0; program->ranks > 1 && served < step->count + (size_t)program->ranks - 1; served++)
        send_and_wait(program, step, receive_and_wait(program, step, KEEL_ANY).from,
                      served < step->count ? 0 : TAG_END);
}

const struct step_kind farm_step = {"farming out tasks", prepare_farm, farm};
