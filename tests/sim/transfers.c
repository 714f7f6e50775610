/* Steps of the protocol behind keel.h: active messages, gets, puts, attached buffers and broadcasts. Each
 * source spoils its memory as soon as it is told that it may. */
#include "engine/direct/direct.h"
#include "program.h"

enum way { BY_GET, BY_PUT, IN_PAYLOAD, ATTACHED, OFFERED, BROADCAST, WAYS };
enum { ON_INVITATION, ON_PAYLOAD, ON_BUFFERS, ON_OFFERED_BUFFERS };
enum { CONTEXT = 1000 }; /* in the history */

/* Bytes that are to go from one rank to another, or to all. */
struct errand {
    enum way way;
    int from, to;
    size_t bytes;
    uint64_t step;
};

static struct vector errands; /* of all steps */

struct invitation {
    uint64_t errand;
    keel_descriptor descriptor;
};

/* One rank's side of an errand. */
struct side {
    struct keel_link link; /* among those to start */
    struct dealer *dealer;
    struct invitation invitation;
    keel_descriptor own;
    bool gives, registered;
    char memory[];
};

struct dealer {
    struct program *program;
    struct keel_direct *direct;
    struct keel_link to_start;
    size_t ended[MOST_STEPS + 1]; /* sides, by step: a rank may be asked for one before it gets there */
    size_t next_payload[];        /* for each rank, where to look for the errand of its next */
};

void transfers_reset(void)
{
    errands.size = 0;
}

static const struct errand *errand_of(uint64_t index)
{
    if (index >= errands.size / sizeof(struct errand))
        sim_fail(PROMISE_RIGHT, "rank %d has got an active message that nobody has sent", own_seat()->rank);
    return (const struct errand *)errands.bytes + index;
}

static void expect_success(const struct dealer *dealer, keel_result result)
{
    if (result != KEEL_SUCCESS)
        sim_fail(PROMISE_RIGHT, "a transfer of rank %d fails with %d: %s", dealer->program->rank, result,
                 keel_direct_why(dealer->direct));
}

static struct deed deed_of(enum deed_kind kind, uint64_t index, int to, const void *bytes, size_t size)
{
    const uint64_t word = program_first_word(bytes, size);
    return (struct deed){kind,          errand_of(index)->from, to,         (int)index, CONTEXT,
                         .bytes = size, .given = word,          .got = word};
}

static void take(struct dealer *dealer, uint64_t index, const void *bytes, size_t size)
{
    const struct deed deed = deed_of(DEED_RECEIVE, index, dealer->program->rank, bytes, size);
    if (!program_words_are_whole(bytes, size))
        sim_fail(PROMISE_RIGHT, "rank %d has got damaged bytes in transfer %d", deed.to, deed.tag);
    TRACE("has got the %zu bytes of transfer %d, from rank %d", size, deed.tag, deed.from);
    history_write(history_reserve(), deed);
    see(dealer->program, deed.got);
    dealer->ended[errand_of(index)->step]++;
}

static void on_ack(const keel_ack *ack, void *context)
{
    struct side *side = context;
    struct dealer *dealer = side->dealer;
    const struct errand *errand = errand_of(side->invitation.errand);
    expect_success(dealer, ack->result);
    if (side->gives)
        dealer->ended[errand->step]++;
    else
        take(dealer, side->invitation.errand, side->memory, errand->bytes);
    if (side->registered)
        expect_success(dealer, keel_direct_deregister(dealer->direct, &side->own));
    see(dealer->program, side->invitation.errand);
    for (size_t at = 0; at < errand->bytes; at += 509)
        side->memory[at] ^= 1;
    free(side);
}

static void give(struct dealer *dealer, struct side *side, const struct errand *errand)
{
    const bool to_all = errand->way == BROADCAST;
    memcpy(side->memory, program_words(dealer->program), errand->bytes);
    for (int to = to_all ? 0 : errand->to; to < (to_all ? dealer->program->ranks : errand->to + 1); to++)
        history_write(history_reserve(),
                      deed_of(DEED_SEND, side->invitation.errand, to, side->memory, errand->bytes));
}

/* In a get or a put, the side that is `passive` invites the other. */
static void open_side(struct dealer *dealer, struct invitation invitation, bool gives)
{
    const struct errand *errand = errand_of(invitation.errand);
    struct side *side = malloc(sizeof *side + errand->bytes);
    *side = (struct side){.dealer = dealer, .invitation = invitation, .gives = gives};
    if (gives)
        give(dealer, side, errand);
    if (errand->way <= BY_PUT) {
        const bool passive = gives == (errand->way == BY_GET), once = invitation.errand % 3 == 0;
        side->registered = !once;
        expect_success(dealer,
                       keel_direct_register(dealer->direct, (struct iovec){side->memory, errand->bytes},
                                            once ? KEEL_BUFFER_ONCE : 0,
                                            (struct keel_hook){passive ? on_ack : NULL, side}, &side->own));
    }
    keel_list_append(&dealer->to_start, &side->link);
}

static keel_result start(struct keel_direct *direct, struct side *side)
{
    const struct errand *errand = errand_of(side->invitation.errand);
    const struct keel_hook hook = {on_ack, side};
    const struct iovec buffer = {side->memory, errand->bytes};
    const struct invitation invitation = {side->invitation.errand, side->own};
    const keel_descriptor *theirs = &side->invitation.descriptor;
    keel_delivery message = {
        .handler = ON_INVITATION, .payload = &invitation, .payload_bytes = sizeof invitation};
    if (errand->way == BY_GET && !side->gives)
        return keel_direct_get(direct,
                               &(struct keel_direct_copy){&side->own, theirs, 0, 0, errand->bytes, hook});
    if (errand->way == BY_PUT && side->gives)
        return keel_direct_put(direct,
                               &(struct keel_direct_copy){theirs, &side->own, 0, 0, errand->bytes, hook});
    if (errand->way <= BY_PUT)
        return keel_direct_send(direct, side->gives ? errand->to : errand->from, &message,
                                (struct keel_hook){0});
    if (errand->way == IN_PAYLOAD) {
        message =
            (keel_delivery){.handler = ON_PAYLOAD, .payload = side->memory, .payload_bytes = errand->bytes};
    } else {
        message.handler = errand->way == OFFERED ? ON_OFFERED_BUFFERS : ON_BUFFERS;
        message.buffers = &buffer;
        message.buffer_count = 1;
    }
    return errand->way == BROADCAST ? keel_direct_broadcast(direct, KEEL_EVERY_RANK, &message, hook)
                                    : keel_direct_send(direct, errand->to, &message, hook);
}

static void on_message(const keel_delivery *delivery, void *context)
{
    struct dealer *dealer = context;
    struct invitation invitation;
    if (delivery->handler == ON_PAYLOAD) {
        size_t *next = &dealer->next_payload[delivery->source];
        while (errand_of(*next)->way != IN_PAYLOAD || errand_of(*next)->from != delivery->source ||
               errand_of(*next)->to != dealer->program->rank)
            ++*next;
        take(dealer, (*next)++, delivery->payload, delivery->payload_bytes);
        return;
    }
    memcpy(&invitation, delivery->payload, sizeof invitation);
    if (delivery->handler == ON_INVITATION)
        open_side(dealer, invitation, errand_of(invitation.errand)->way == BY_PUT);
    else
        take(dealer, invitation.errand, delivery->buffers->iov_base, delivery->buffers->iov_len);
}

static void on_offer(const keel_delivery *offer, void *context)
{
    struct dealer *dealer = context;
    expect_success(dealer, keel_direct_accept(dealer->direct, offer, NULL));
}

static struct keel_signature sign(void *unused)
{
    (void)unused;
    struct seat *seat = own_seat();
    seat->seal = seat->seal ? seat->seal : draw(UINT64_MAX) | 1;
    return (struct keel_signature){{(uint64_t)seat->rank, seat->seal}};
}

/* All processes are in one address space. The owner may run, or die, between the halves. */
static enum keel_attach_outcome attach(void *unused, const struct keel_signature *signature, uint64_t address,
                                       void *to, size_t bytes)
{
    (void)unused;
    const struct seat *owner = &world.seats[signature->words[0]];
    const char *from = (const char *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr) */
    if (faults_befall(30))
        return KEEL_ATTACH_FORBIDDEN;
    const bool valid = owner->alive && owner->host == own_seat()->host && owner->seal == signature->words[1];
    const uint64_t launches = owner->launches;
    memcpy(to, from, bytes / 2);
    sim_pause(draw_delay(4 * KEEL_US));
    if (!valid || !owner->alive || owner->launches != launches)
        return KEEL_ATTACH_FAILED;
    memcpy((char *)to + bytes / 2, from + bytes / 2, bytes - bytes / 2);
    world.tally.attached++;
    return KEEL_ATTACH_READ;
}

static uint64_t now_ns(void *unused)
{
    (void)unused;
    return sim_now_ns;
}

static struct dealer *create_dealer(struct program *program)
{
    struct dealer *dealer = calloc(1, sizeof *dealer + (size_t)program->ranks * sizeof *dealer->next_payload);
    dealer->program = program;
    keel_list_init(&dealer->to_start);
    dealer->direct = keel_direct_create(&(struct keel_direct_config){.engine = program->engine,
                                                                     .ranks = program->ranks,
                                                                     .seed = program->digest,
                                                                     .path = world.scenario.direct_path,
                                                                     .ops = {sign, attach, now_ns}});
    for (unsigned handler = ON_INVITATION; handler <= ON_OFFERED_BUFFERS; handler++)
        expect_success(dealer,
                       keel_direct_set_handler(dealer->direct, handler, on_message,
                                               handler == ON_OFFERED_BUFFERS ? on_offer : NULL, dealer));
    return dealer;
}

static uint64_t prepare(struct step *step)
{
    const uint64_t ranks = (uint64_t)world.scenario.members;
    step->first = errands.size / sizeof(struct errand);
    step->count = 1 + draw(keel_min(2 * ranks, keel_max(ranks / 2, STEP_BYTES / step->most_bytes)));
    for (size_t i = 0; i < step->count; i++) {
        struct errand *errand = vector_extend(&errands, sizeof *errand);
        *errand = (struct errand){.way = (enum way)draw(i ? BROADCAST : WAYS), .step = step->number};
        errand->from = (int)draw(ranks);
        errand->to = (int)draw(ranks);
        errand->bytes = program_size(&sim_chance, step->most_bytes);
    }
    return 6 * step->count;
}

/* Starts what back-pressure allows, and runs what is due. Returns whether anything happened. */
static bool serve(struct dealer *dealer)
{
    struct keel_callback callback;
    if (!keel_list_empty(&dealer->to_start)) {
        struct side *side = KEEL_CONTAINER_OF(dealer->to_start.next, struct side, link);
        const keel_result result = start(dealer->direct, side);
        if (result != KEEL_AGAIN) {
            expect_success(dealer, result);
            keel_list_remove(&side->link);
            return true;
        }
    }
    if (!keel_direct_next(dealer->direct, &callback))
        return false;
    rank_leave();
    if (callback.delivery) {
        callback.handler(callback.delivery, callback.context);
        keel_direct_ran(dealer->direct, callback.delivery);
    } else if (callback.on_ack) {
        callback.on_ack(&callback.ack, callback.context);
    } else {
        expect_success(dealer, callback.ack.result);
    }
    return true;
}

static void run(struct program *program, const struct step *step)
{
    struct dealer *dealer = program->dealer = program->dealer ? program->dealer : create_dealer(program);
    size_t sides = 0;
    for (uint64_t index = step->first; index < step->first + step->count; index++) {
        const struct errand *errand = errand_of(index);
        const bool gives = errand->from == program->rank;
        const bool gets = errand->to == program->rank || errand->way == BROADCAST;
        sides += gives + gets;
        if (errand->way == BY_PUT ? gets : gives)
            open_side(dealer, (struct invitation){.errand = index}, errand->way != BY_PUT);
    }
    while (dealer->ended[step->number] < sides)
        if (serve(dealer))
            rank_leave();
        else
            program_await(program, keel_direct_due, dealer->direct);
}

const struct step_kind transfer_step = {"in direct transfers", prepare, run};
