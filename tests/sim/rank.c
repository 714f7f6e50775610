/* Stands in for src/rank: wait.c, checkpoint.c, network.c, reading.c and join.c. */
#include "rank.h"

#include <signal.h>

#include "program.h"

#define FIRST_SLEEP_NS (50 * KEEL_US)
#define LONGEST_SLEEP_NS (256 * KEEL_MS)
enum { INPUTS_PER_TEST = 6, PUMPS_PER_LINGER = 3, SOURCE_CLOCK = 1 };

static struct process *self(void)
{
    return own_seat()->process;
}

static void post(struct note note)
{
    note.rank = note.event.rank = own_seat()->rank;
    mailbox_post(&own_seat()->host->links, note, draw_delay(world.scenario.link_ns));
    sim_point();
}

static void say(enum keel_event_kind kind, int status, const char *text)
{
    post((struct note){.event = {.kind = kind, .status = status, .text = text}});
}

static _Noreturn void await_end(void)
{
    own_seat()->doing = "waiting to be killed";
    for (;;)
        sim_nap(KEEL_NEVER);
}

/* An image is taken, and goes on, in this nap: ANSWER_NONE says that this is now a restored process. */
static enum answer await_answer(void)
{
    struct seat *seat = own_seat();
    while (!seat->answer && !seat->restored)
        sim_nap(KEEL_NEVER);
    const enum answer answer = seat->answer;
    seat->answer = ANSWER_NONE;
    seat->restored = false;
    return answer;
}

static bool attention_is(enum keel_attention what)
{
    return atomic_load(&self()->engine.log.bell->attention) & what;
}

static void settle(void)
{
    struct process *process = self();
    const struct keel_error *failure = &process->engine.failure;
    const enum keel_engine_state state = keel_engine_settle(&process->engine);
    if (state == KEEL_ENGINE_BROKEN) {
        const bool diverged = failure->status == KEEL_ERR_DIVERGED && !process->caught_up;
        say(diverged ? KEEL_EVENT_DIVERGED : KEEL_EVENT_ABORTED, 1, world_keep(failure->text));
        await_end();
    }
    if (state == KEEL_ENGINE_LIVE && !process->caught_up) {
        process->caught_up = true;
        say(KEEL_EVENT_CAUGHT_UP, 0, NULL);
    }
}

static void greet(void)
{
    struct seat *seat = own_seat();
    say(KEEL_EVENT_JOINED, 0, NULL);
    await_answer();
    seat->process->arena = seat->host->arena;
    seat->process->caught_up = seat->process->told_parked = false;
    seat->process->networked = seat->host->ranks < world.scenario.ranks;
}

static void rewind_engine(void)
{
    const struct vector *spill = &own_seat()->host->spill;
    keel_engine_rewind(&self()->engine, spill->bytes, spill->size);
    settle();
}

static void stop(void)
{
    struct seat *seat = own_seat();
    const char *doing = seat->doing;
    seat->seal = 0;
    keel_engine_pause(&self()->engine);
    seat->doing = "stopped for a checkpoint";
    say(KEEL_EVENT_STOPPED, 0, self()->sharing ? "it shares memory with other ranks" : NULL);
    enum answer answer;
    while ((answer = await_answer()) == ANSWER_SAVE) {
        sim_pause(draw_delay(world.scenario.disk_ns));
        const bool failed = faults_befall(world.scenario.disk_odds);
        seat->images[seat->set].round = failed ? 0 : seat->round;
        say(KEEL_EVENT_SAVED, failed, failed ? "the disk is full" : NULL);
    }
    seat->doing = doing;
    if (answer == ANSWER_GO_ON)
        return;
    greet();
    if (self()->may_exit)
        say(KEEL_EVENT_MAY_EXIT, 1, NULL);
    rewind_engine();
}

static void stop_if_asked(void)
{
    if (attention_is(KEEL_ATTENTION_STOP) && self()->caught_up)
        stop();
}

static uint64_t clock_now(void)
{
    return sim_now_ns;
}

static void go_online(void)
{
    struct keel_engine *engine = &self()->engine;
    if (engine->wire.transport) {
        engine->wire.transport->restored = true;
        keel_wire_disconnect(engine);
    }
    if (!self()->networked)
        return;
    struct note address = {.kind = NOTE_ADDRESS};
    struct keel_transport *transport = network_open(&address.number);
    post(address);
    keel_wire_connect(engine, transport, clock_now);
}

static void attend(void)
{
    const struct process *process = self();
    if (process->engine.unsettled)
        settle();
    stop_if_asked();
    if (process->caught_up && !process->engine.wire.online)
        go_online();
}

static void idle(uint64_t *sleep_ns)
{
    struct keel_engine *engine = &self()->engine;
    if (!*sleep_ns && self()->caught_up)
        keel_log_prepare(&engine->log);
    if (!atomic_load(&engine->log.bell->asleep)) {
        atomic_store(&engine->log.bell->asleep, KEEL_ASLEEP_ON_BELL);
        *sleep_ns = FIRST_SLEEP_NS;
        return;
    }
    uint64_t until_ns = sim_now_ns + *sleep_ns + 1;
    if (engine->wire.online) {
        keel_wire_check(engine);
        /* Packets that wait for room in the journal must not stop the clock. */
        until_ns =
            keel_min(until_ns, keel_max(network_due_ns(engine->wire.transport), sim_now_ns + *sleep_ns / 64));
    }
    if (engine->log.bell->asleep)
        sim_nap(keel_max(until_ns, sim_now_ns + 1));
    *sleep_ns = keel_min(keel_max(4 * *sleep_ns, FIRST_SLEEP_NS), LONGEST_SLEEP_NS);
}

static void rouse(uint64_t *sleep_ns)
{
    if (*sleep_ns)
        atomic_store(&self()->engine.log.bell->asleep, KEEL_AWAKE);
    *sleep_ns = 0;
}

void rank_leave(void)
{
    struct keel_engine *engine = &self()->engine;
    attend();
    for (int pumps = 0; pumps < PUMPS_PER_LINGER && engine->wire.wrote; pumps++)
        if (engine->wire.online && engine->wire.backlog && !engine->unsettled)
            keel_wire_pump(engine);
    engine->wire.wrote = false;
    faults_note_call();
}

void rank_wait(ready_fn *ready, void *argument)
{
    struct keel_engine *engine = &self()->engine;
    uint64_t sleep_ns = 0;
    keel_engine_begin(engine);
    while (!ready(argument)) {
        if (keel_engine_progress(engine, true)) {
            rouse(&sleep_ns);
            if (ready(argument))
                break;
        } else if (!engine->unsettled) {
            idle(&sleep_ns);
        }
        attend();
    }
    rouse(&sleep_ns);
    rank_leave();
}

bool rank_test(ready_fn *ready, void *argument)
{
    struct keel_engine *engine = &self()->engine;
    bool holds;
    keel_engine_begin(engine);
    for (int inputs = 0; !(holds = ready(argument)); inputs++)
        if (inputs == INPUTS_PER_TEST || !keel_engine_progress(engine, false))
            break;
    /* A real program polls so often that the wire looks for quiet lines by itself. */
    if (engine->wire.online && !engine->unsettled)
        keel_wire_check(engine);
    rank_leave();
    return holds;
}

void rank_compute(uint64_t duration_ns)
{
    struct seat *seat = own_seat();
    for (const uint64_t end_ns = sim_now_ns + duration_ns; sim_now_ns < end_ns;) {
        stop_if_asked();
        seat->computing = true;
        sim_nap(end_ns);
        seat->computing = false;
    }
}

uint64_t rank_read_clock(void)
{
    struct keel_engine *engine = &self()->engine;
    uint64_t sleep_ns = 0, value = sim_now_ns;
    if (world.scenario.protection == KEEL_PROTECT_NONE)
        return value;
    while (!engine->journal.replaying &&
           !keel_journal_note_reading(&engine->journal, SOURCE_CLOCK, &value, sizeof value)) {
        keel_engine_check_log(engine);
        idle(&sleep_ns);
        attend();
        value = sim_now_ns;
    }
    rouse(&sleep_ns);
    if (engine->journal.replaying)
        keel_journal_recall_reading(&engine->journal, SOURCE_CLOCK, &value, sizeof value);
    rank_leave();
    return value;
}

void rank_lose_cover(const char *reason)
{
    if (world.scenario.protection != KEEL_PROTECT_NONE)
        say(KEEL_EVENT_UNCOVERED, 0, reason);
}

void rank_crash(void)
{
    TRACE("crashes");
    excuses.crashed = true;
    process_kill(own_seat(), SIGSEGV);
    await_end();
}

/* As keel_network_deliver: it applies no input. */
static void deliver(void)
{
    struct keel_engine *engine = &self()->engine;
    uint64_t sleep_ns = 0;
    own_seat()->doing = "waiting for its last frames to arrive";
    for (attend(); engine->wire.online && !keel_wire_delivered(engine); attend()) {
        keel_wire_pump(engine);
        idle(&sleep_ns);
    }
    rouse(&sleep_ns);
}

static bool released(void *unused)
{
    (void)unused;
    struct process *process = self();
    if (process->caught_up && !process->told_parked) {
        process->told_parked = true;
        say(KEEL_EVENT_PARKED, 0, NULL);
    }
    return process->told_parked && attention_is(KEEL_ATTENTION_EXIT);
}

static void sound_alarm(void *unused)
{
    (void)unused;
    say(KEEL_EVENT_LOG, 0, NULL);
}

void rank_main(void *argument)
{
    struct seat *seat = argument;
    struct process *process = seat->process;
    greet();
    if (keel_engine_init(&process->engine, &process->arena, seat->rank, sound_alarm, NULL, NULL))
        sim_give_up("an engine cannot be made");
    rewind_engine();
    if (seat->stop_now)
        stop();
    rank_leave();
    if (seat->rank < world.scenario.members)
        program_run(&process->engine);
    else
        keel_aggregator_create(&process->engine, seat->rank, world.scenario.quotas);
    process->may_exit = true;
    say(KEEL_EVENT_MAY_EXIT, 1, NULL);
    if (seat->rank < world.scenario.members)
        deliver();
    seat->doing = "parked";
    rank_wait(released, NULL);
    process_kill(seat, 0);
}
