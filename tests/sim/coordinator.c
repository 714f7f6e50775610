/* Stands in for src/job/coordinator and src/job/fleet: it drives the real recovery protocol. On one host it
 * runs in the agent's task, and orders are plain calls. */
#include <signal.h>

#include "world.h"

static struct coordinator *const job = &world.coordinator;

static void submit(struct keel_event event);

static void send_down(struct host *host, struct note note)
{
    note.era = job->era;
    if (world.scenario.fleet)
        mailbox_post(&host->orders, note, draw_delay(world.scenario.network_ns));
    else
        agent_obey(host, &note);
}

static void give_order(struct note note)
{
    if (note.rank != KEEL_ALL_RANKS) {
        send_down(&world.hosts[job->places[note.rank]], note);
        return;
    }
    EACH_HOST(host)
        if (host->ranks)
            send_down(host, note);
}

static uint64_t committed_set(void)
{
    return world.store.checkpoint ? (uint64_t)world.store.set + 1 : 0;
}

static void move_ranks(struct host *from)
{
    struct host *refuge = NULL;
    EACH_HOST(host)
        if (host != from && !host->gone && (!refuge || host->ranks < refuge->ranks))
            refuge = host;
    from->evacuating = false;
    if (!refuge)
        return;
    TRACE("moves the ranks of host %d to host %d", from->number, refuge->number);
    for (int rank = 0; rank < world.scenario.ranks; rank++)
        if (job->places[rank] == from->number)
            job->places[rank] = refuge->number;
    refuge->ranks += from->ranks;
    from->ranks = 0;
}

/* Checkpoints with no step of the program in between take longer and longer, so that a long wait is cheap. */
static void commit(void)
{
    const int set = !world.store.set;
    sim_pause(keel_min(draw_delay(world.scenario.disk_ns) + sim_now_ns - world.advanced_ns, KEEL_SECOND));
    if (faults_befall(world.scenario.disk_odds)) {
        submit((struct keel_event){
            .kind = KEEL_EVENT_CHECKPOINT_FAILED, .rank = KEEL_ALL_RANKS, .text = "the disk is full"});
        return;
    }
    EACH_SEAT(seat)
        if (seat->images[set].round != job->round || seat->images[set].frames_round != job->round)
            sim_fail(PROMISE_RIGHT, "a checkpoint is committed without the part of rank %d", seat->rank);
    world.store = (struct store){.checkpoint = world.store.checkpoint + 1,
                                 .round = job->round,
                                 .set = set,
                                 .coverable = job->recovery.round_coverable};
    sim_pause(draw_delay(world.scenario.disk_ns));
    submit((struct keel_event){.kind = KEEL_EVENT_COMMITTED, .rank = KEEL_ALL_RANKS, .bytes = KEEL_MIB});
}

static void perform(const struct keel_action *action)
{
    struct note order = {.kind = NOTE_ACTION,
                         .action = action->kind,
                         .rank = action->rank,
                         .logging = action->logging,
                         .stop_now = action->stop_now,
                         .number = action->kind == KEEL_ACTION_ARM ? action->bytes : committed_set()};
    switch (action->kind) {
    case KEEL_ACTION_START:
        EACH_HOST(host)
            if (host->ranks && (host->gone || host->evacuating))
                move_ranks(host);
        job->era++;
        break;
    case KEEL_ACTION_STOP:
    case KEEL_ACTION_TRIM:
        job->era++;
        break;
    case KEEL_ACTION_SAVE:
        order.number = 2 * ++job->round + !world.store.set;
        break;
    case KEEL_ACTION_COMMIT:
        commit();
        return;
    case KEEL_ACTION_FINISH:
        job->finished = true;
        sim_pause(1);
        return;
    case KEEL_ACTION_ABANDON:
        return;
    default:
        if (action->kind >= KEEL_ACTION_DIED ||
            (action->kind == KEEL_ACTION_READ_LOGS && !job->recovery.logging))
            return;
    }
    give_order(order);
    if (action->kind == KEEL_ACTION_TRIM && world.scenario.wrapped && job->recovery.phase == KEEL_JOB_RUNNING)
        give_order((struct note){.kind = NOTE_UNWRAP, .rank = KEEL_ALL_RANKS, .number = committed_set()});
}

static void step(struct keel_event event)
{
    struct keel_actions actions;
    if (event.kind == KEEL_EVENT_KILLED && job->recovery.covered && !event.by_keel && one_in(30))
        event.text = "another rank has written to one of its files";
    event.now_ns = sim_now_ns - job->began_ns;
    if (sim_trace_lines)
        trace_event(&event);
    judge_event(&event);
    keel_recovery_step(&job->recovery, &event, &actions);
    for (const struct keel_action *action = actions.items; action < actions.items + actions.count; action++) {
        if (sim_trace_lines)
            trace_action(action);
        judge_action(&event, action);
        faults_note_action(action);
        perform(action);
        sim_point();
    }
}

static void submit(struct keel_event event)
{
    mailbox_post(&job->pending, (struct note){.event = event}, 0);
    if (job->stepping)
        return;
    job->stepping = true;
    for (struct note note; mailbox_take(&job->pending, &note);)
        step(note.event);
    job->stepping = false;
}

static bool goes_stale(enum keel_event_kind kind)
{
    return kind == KEEL_EVENT_STOPPED || kind == KEEL_EVENT_LOG || kind == KEEL_EVENT_SPILT;
}

static void publish(const struct host *source, struct note note)
{
    EACH_HOST(host)
        if (host != source && host->ranks)
            send_down(host, note);
}

void coordinator_hear(struct host *host, struct note note)
{
    if (note.event.kind == KEEL_EVENT_MAY_EXIT)
        publish(host, (struct note){.kind = NOTE_FINISHED, .rank = note.event.rank});
    if (note.kind == NOTE_ADDRESS) {
        publish(host, note);
    } else if (!world.scenario.fleet || note.era == job->era || !goes_stale(note.event.kind)) {
        submit(note.event);
    }
}

static bool lives_on(const struct host *host, int rank)
{
    return job->places[rank] == host->number && job->recovery.ranks[rank].state != KEEL_RANK_GONE;
}

/* Its lease has run out by now, so its ranks are dead. */
static void lose(struct host *host)
{
    int first = 0, count = 0;
    TRACE("gives up host %d", host->number);
    agent_die(host);
    host->gone = true;
    host->lost_ns = host->reports.blocked_until_ns = KEEL_NEVER;
    for (int rank = world.scenario.ranks - 1; rank >= 0; rank--)
        if (lives_on(host, rank)) {
            first = rank;
            count++;
        }
    if (count)
        submit((struct keel_event){.kind = KEEL_EVENT_HOST_LOST, .rank = first, .text = "no heartbeat"});
    for (int rank = first; count; rank++)
        if (lives_on(host, rank)) {
            count--;
            submit((struct keel_event){
                .kind = KEEL_EVENT_KILLED, .rank = rank, .signal = SIGKILL, .by_keel = true});
        }
}

void coordinator_request(enum keel_event_kind kind)
{
    const struct keel_event event = {.kind = kind, .rank = KEEL_ALL_RANKS, .signal = SIGTERM};
    mailbox_post(&job->requests, (struct note){.event = event}, 0);
}

static uint64_t deadline_ns(void)
{
    const uint64_t due_ns = keel_recovery_deadline(&job->recovery);
    return due_ns == KEEL_NEVER ? due_ns : job->began_ns + due_ns;
}

uint64_t coordinator_due_ns(void)
{
    uint64_t due_ns = keel_min(mailbox_due_ns(&job->requests), deadline_ns());
    EACH_HOST(host)
        due_ns = keel_min(due_ns, keel_min(mailbox_due_ns(&host->reports), host->lost_ns));
    return due_ns;
}

void coordinator_serve(void)
{
    struct note note;
    if (mailbox_take(&job->requests, &note)) {
        submit(note.event);
        return;
    }
    const int first = (int)draw((uint64_t)world.scenario.hosts);
    for (int i = 0; i < world.scenario.hosts; i++) {
        struct host *host = &world.hosts[(first + i) % world.scenario.hosts];
        if (host->lost_ns <= sim_now_ns) {
            lose(host);
            return;
        }
        if (mailbox_take(&host->reports, &note)) {
            coordinator_hear(host, note);
            return;
        }
    }
    if (deadline_ns() > sim_now_ns)
        return;
    /* Timers fire later and later while no program gets on, for the same reason. */
    sim_pause(1 + keel_min((sim_now_ns - world.advanced_ns) / 4, 200 * KEEL_MS));
    submit((struct keel_event){.kind = KEEL_EVENT_TICK, .rank = KEEL_ALL_RANKS});
}

static void serve(void *unused)
{
    (void)unused;
    for (;; sim_point()) {
        const uint64_t due_ns = coordinator_due_ns();
        if (due_ns > sim_now_ns)
            sim_nap(due_ns);
        else
            coordinator_serve();
    }
}

void coordinator_start(void)
{
    const struct scenario *scenario = &world.scenario;
    const struct keel_recovery_config config = {.ranks = scenario->ranks,
                                                .aggregators = scenario->ranks - scenario->members,
                                                .protection = scenario->protection,
                                                .interval_ns = scenario->interval_ns,
                                                .checkpoint = world.store.checkpoint,
                                                .coverable = world.store.coverable};
    keel_recovery_fini(&job->recovery);
    if (keel_recovery_init(&job->recovery, &config, NULL))
        sim_give_up("too little memory");
    job->stepping = job->finished = false;
    job->began_ns = sim_now_ns;
    EACH_HOST(host)
        agent_start(host);
    const uint64_t used_hosts = (uint64_t)scenario->hosts - (scenario->hosts > 2 && one_in(2));
    EACH_SEAT(seat) {
        job->places[seat->rank] = (int)draw(used_hosts);
        world.hosts[job->places[seat->rank]].ranks++;
        seat->host = NULL;
        seat->wants_spill = false;
    }
    job->task.pace_ns = KEEL_US;
    mailbox_reset(&job->pending, NULL);
    mailbox_reset(&job->requests, scenario->fleet ? &job->task : &world.hosts[0].task);
    coordinator_request(KEEL_EVENT_BEGIN);
    if (scenario->fleet)
        task_start(&job->task, serve, NULL, 0);
}
