/* Stands in for src/job/agent: one host's processes and the keeper of their logs. It runs as a task, so the
 * keeper's steps interleave with the ranks'. */
#include <inttypes.h>
#include <signal.h>

#include "world.h"

#define NUDGE_NS (100 * KEEL_US)
#define SPILL_FILE_BYTES (4 * KEEL_GIB)

#define EACH_OWN_SEAT(seat, host) \
    EACH_SEAT(seat)               \
        if (world.coordinator.places[(seat)->rank] == (host)->number)

/* Every other host has its cores far apart. */
static bool comes_slowly(void *context, const _Atomic uint64_t *word)
{
    (void)word;
    return ((const struct host *)context)->number % 2 == 0;
}

static bool back(void *context, char *start, size_t bytes)
{
    struct host *host = context;
    const char *segments = keel_arena_segment(&host->arena, 0, 0);
    if (faults_befall(world.scenario.memory_odds)) {
        TRACE("gets no more memory from its host");
        excuses.short_of_memory = true;
        return false;
    }
    if (start < segments)
        return true;
    const size_t rank = (size_t)(start - segments) / host->arena.segments_bytes;
    const size_t end = (size_t)(start - segments) % host->arena.segments_bytes + bytes;
    if (end > world.scenario.log_limit_bytes)
        sim_fail(PROMISE_BOUNDED, "the log of rank %zu reaches to %zu bytes, past its limit", rank, end);
    keel_arena_ledger(&host->arena, (int)rank)->growth_ns += draw(world.scenario.growth_ns);
    return true;
}

static void wake(void *context, struct keel_bell *bell, enum keel_sleep sleep)
{
    (void)sleep;
    const struct host *host = context;
    struct seat *seat = &world.seats[bell - keel_arena_bell(&host->arena, 0)];
    if (!seat->computing)
        task_wake(&seat->task, sim_now_ns + draw_delay(KEEL_US));
}

static enum keel_status write_spill(void *context, uint64_t offset, const void *bytes, size_t size,
                                    struct keel_error *why)
{
    struct host *host = context;
    const bool fails = faults_befall(8 * world.scenario.disk_odds);
    if (offset + size > (uint64_t)host->ranks * world.scenario.spill_limit_bytes + KEEL_KIB)
        sim_fail(PROMISE_BOUNDED, "the spill of host %d grows to %" PRIu64 " bytes", host->number,
                 offset + size);
    size = fails ? size / 2 : size;
    memcpy(host->spill.bytes + offset, bytes, size);
    host->spill.size = keel_max(host->spill.size, offset + size);
    sim_point();
    return fails ? keel_fail(why, KEEL_ERR_NO_SPACE, "the disk is full") : KEEL_OK;
}

static enum keel_status write_frames(void *context, uint64_t offset, const void *bytes, size_t size,
                                     struct keel_error *why)
{
    struct vector *frames = context;
    if (faults_befall(16 * world.scenario.disk_odds))
        return keel_fail(why, KEEL_ERR_NO_SPACE, "the disk is full");
    frames->size = offset;
    memcpy(vector_extend(frames, size), bytes, size);
    return KEEL_OK;
}

static void send_up(struct host *host, struct note note)
{
    note.era = host->era;
    if (world.scenario.fleet)
        mailbox_post(&host->reports, note, draw_delay(world.scenario.network_ns));
    else
        coordinator_hear(host, note);
}

static void report(struct host *host, struct keel_event event)
{
    send_up(host, (struct note){.event = event});
}

static void report_log(struct host *host, struct keel_event event)
{
    const struct scenario *scenario = &world.scenario;
    event.log = keel_keeper_usage(&host->keeper, event.rank);
    if (event.log.peak_bytes > scenario->log_limit_bytes ||
        event.log.spilt_bytes > scenario->spill_limit_bytes)
        sim_fail(PROMISE_BOUNDED, "rank %d has %" PRIu64 " bytes of log and %" PRIu64 " of spill", event.rank,
                 event.log.peak_bytes, event.log.spilt_bytes);
    event.log.held_bytes *= scenario->magnification;
    event.log.capacity_bytes *= scenario->magnification;
    event.log.peak_bytes *= scenario->magnification;
    event.log.large_bytes *= scenario->magnification;
    report(host, event);
}

static void answer(struct seat *seat, enum answer answer)
{
    if (seat->answer && seat->alive)
        sim_fail(PROMISE_RIGHT, "rank %d gets an answer that it has not asked for", seat->rank);
    seat->answer = answer;
    task_wake(&seat->task, sim_now_ns + draw_delay(world.scenario.link_ns));
}

static void let_go(struct seat *seat)
{
    if (seat->linked && seat->waiting)
        answer(seat, ANSWER_GO_ON);
    seat->waiting = false;
}

static void call_all(struct host *host, uint32_t attention)
{
    EACH_OWN_SEAT(seat, host) {
        keel_keeper_call(&host->keeper, seat->rank, attention);
        if (seat->computing)
            task_wake(&seat->task, sim_now_ns + draw_delay(NUDGE_NS));
    }
}

static void cancel_spills(struct host *host)
{
    EACH_OWN_SEAT(seat, host)
        seat->wants_spill = false;
    host->spill_ns = KEEL_NEVER;
}

static void spill_slice(struct host *host)
{
    host->spill_ns = KEEL_NEVER;
    for (int tried = 0; tried < world.scenario.ranks; tried++) {
        struct seat *seat = &world.seats[host->next_to_spill++ % world.scenario.ranks];
        if (seat->host != host || !seat->wants_spill)
            continue;
        struct keel_error why;
        struct keel_event event = {.kind = KEEL_EVENT_SPILT, .rank = seat->rank, .text = "there is no spill"};
        seat->wants_spill = false;
        host->spill_ns = sim_now_ns + draw_delay(world.scenario.disk_ns);
        if (world.scenario.spill_limit_bytes)
            event.text = keel_keeper_spill(&host->keeper, seat->rank, host->replaying,
                                           world.scenario.slice_bytes, &event.bytes, &why)
                             ? world_keep(why.text)
                             : NULL;
        world.tally.spills += event.bytes > 0;
        report_log(host, event);
        return;
    }
}

/* `set` is that of the committed images, plus one; or 0 for the program's start. */
static void launch(struct host *host, struct seat *seat, uint64_t set)
{
    seat->linked = seat->waiting = seat->by_keel = false;
    seat->unwrapped = set || !world.scenario.wrapped;
    host->replaying[seat->rank] = true;
    process_launch(seat, host, set ? &seat->images[set - 1] : NULL);
}

static enum keel_status renew(struct host *host, const struct note *order, struct keel_error *why)
{
    static const struct keel_arena_ops ops = {.back = back, .wake = wake, .comes_slowly = comes_slowly};
    const struct keel_shape shape = {.ranks = (uint64_t)world.scenario.ranks,
                                     .log_limit_bytes = world.scenario.log_limit_bytes};
    host->stopping = host->stop_now = order->stop_now;
    cancel_spills(host);
    host->arena = (struct keel_arena){.ops = &ops, .context = host};
    keel_arena_measure(&host->arena, shape);
    host->arena.base = world_arena_memory(&host->arena);
    *keel_arena_shape(&host->arena) = shape;
    keel_keeper_init(&host->keeper, &host->arena, (struct keel_sink){write_spill, host},
                     world.scenario.spill_limit_bytes);
    if (world.scenario.fleet)
        keel_keeper_place(&host->keeper, world.coordinator.places, host->number, order->era);
    EACH_OWN_SEAT(seat, host) {
        const struct vector *frames = order->number ? &seat->images[order->number - 1].frames : NULL;
        if (frames && keel_keeper_load(&host->keeper, seat->rank, frames->bytes, frames->size, why))
            return why->status;
    }
    keel_keeper_set_logging(&host->keeper, order->logging);
    return KEEL_OK;
}

static void start_all(struct host *host, const struct note *order)
{
    struct keel_error why;
    const bool failed = renew(host, order, &why);
    if (failed)
        report(host, (struct keel_event){.kind = KEEL_EVENT_FAILED,
                                         .rank = KEEL_ALL_RANKS,
                                         .status = 1,
                                         .text = world_keep(why.text)});
    EACH_OWN_SEAT(seat, host) {
        if (failed)
            report(host, (struct keel_event){.kind = KEEL_EVENT_EXITED, .rank = seat->rank});
        else
            launch(host, seat, order->number);
    }
}

/* A rank that is stopped changes no more, so its memory is copied here. The image counts once the rank has
 * taken its time over it. */
static void save_all(struct host *host, const struct note *order)
{
    const int set = (int)(order->number % 2);
    struct keel_error why = {0};
    EACH_OWN_SEAT(seat, host) {
        struct image *image = &seat->images[set];
        image->round = image->frames_round = image->frames.size = 0;
        if (!why.status && !keel_keeper_save(&host->keeper, seat->rank,
                                             (struct keel_sink){write_frames, &image->frames}, &why))
            image->frames_round = order->number / 2;
        while (seat->alive && seat->waiting && !seat->task.napping)
            sim_pause(keel_max(seat->task.due_ns, sim_now_ns) - sim_now_ns + 1);
        if (why.status) {
            report(host, (struct keel_event){
                             .kind = KEEL_EVENT_SAVED, .rank = seat->rank, .text = world_keep(why.text)});
        } else if (seat->linked && seat->alive) {
            if (!seat->waiting)
                sim_fail(PROMISE_RIGHT, "rank %d is to save its image, but has not stopped", seat->rank);
            process_save(seat, image);
            seat->waiting = false;
            seat->set = set;
            seat->round = order->number / 2;
            answer(seat, ANSWER_SAVE);
        }
    }
}

static void unwrap(struct host *host, uint64_t set)
{
    EACH_OWN_SEAT(seat, host)
        if (seat->alive && seat->linked && !seat->unwrapped) {
            process_end(seat);
            report(host, (struct keel_event){.kind = KEEL_EVENT_MOVED, .rank = seat->rank});
            launch(host, seat, set);
        }
}

static void kill_all(struct host *host)
{
    cancel_spills(host);
    EACH_OWN_SEAT(seat, host) {
        seat->by_keel = true;
        process_kill(seat, SIGKILL);
        sim_point();
    }
}

static void act(struct host *host, const struct note *order)
{
    switch (order->action) {
    case KEEL_ACTION_START:
        start_all(host, order);
        break;
    case KEEL_ACTION_REPLAY:
        launch(host, &world.seats[order->rank], order->number);
        break;
    case KEEL_ACTION_SIGNAL:
        EACH_OWN_SEAT(seat, host)
            process_kill(seat, SIGTERM);
        break;
    case KEEL_ACTION_KILL:
        kill_all(host);
        break;
    case KEEL_ACTION_RELEASE:
        call_all(host, KEEL_ATTENTION_EXIT);
        break;
    case KEEL_ACTION_STOP:
        host->stopping = true;
        cancel_spills(host);
        call_all(host, KEEL_ATTENTION_STOP);
        break;
    case KEEL_ACTION_SAVE:
        save_all(host, order);
        break;
    case KEEL_ACTION_TRIM:
        keel_keeper_trim(&host->keeper);
        keel_keeper_set_logging(&host->keeper, order->logging);
        break;
    case KEEL_ACTION_GO_ON:
        host->stopping = host->stop_now = false;
        call_all(host, 0);
        EACH_OWN_SEAT(seat, host)
            let_go(seat);
        break;
    case KEEL_ACTION_READ_LOGS:
        EACH_OWN_SEAT(seat, host)
            report_log(host, (struct keel_event){.kind = KEEL_EVENT_LOG, .rank = seat->rank});
        break;
    case KEEL_ACTION_ARM:
        keel_keeper_arm(&host->keeper, order->rank,
                        order->number == UINT64_MAX ? UINT64_MAX
                                                    : (order->number - 1) / world.scenario.magnification + 1);
        break;
    case KEEL_ACTION_SPILL:
        world.seats[order->rank].wants_spill = true;
        host->spill_ns = keel_min(host->spill_ns, sim_now_ns + draw_delay(world.scenario.disk_ns));
        break;
    case KEEL_ACTION_END_LOGGING:
        keel_keeper_set_logging(&host->keeper, false);
        break;
    default:
        break;
    }
}

void agent_obey(struct host *host, const struct note *order)
{
    if (order->kind == NOTE_ADDRESS) {
        keel_keeper_publish(&host->keeper, order->rank, &order->number, sizeof order->number);
    } else if (order->kind == NOTE_FINISHED) {
        atomic_store(&keel_arena_bell(&host->arena, order->rank)->finished, true);
    } else if (order->kind == NOTE_UNWRAP) {
        unwrap(host, order->number);
    } else {
        host->era = order->era;
        act(host, order);
    }
}

static void hear(struct host *host, struct keel_event event)
{
    struct seat *seat = &world.seats[event.rank];
    switch (event.kind) {
    case KEEL_EVENT_JOINED:
        seat->linked = true;
        seat->stop_now = host->stop_now;
        answer(seat, ANSWER_WELCOME);
        break;
    case KEEL_EVENT_STOPPED:
    case KEEL_EVENT_SAVED:
        event.bytes = seat->images[seat->set].memory.size * (event.kind == KEEL_EVENT_SAVED);
        seat->waiting = true;
        if (!host->stopping)
            let_go(seat);
        break;
    case KEEL_EVENT_KILLED:
    case KEEL_EVENT_EXITED:
        seat->linked = seat->waiting = false;
        host->replaying[seat->rank] |= event.signal != 0;
        event.by_keel = seat->by_keel;
        report_log(host, event);
        return;
    case KEEL_EVENT_CAUGHT_UP:
    case KEEL_EVENT_LOG:
        host->replaying[seat->rank] &= event.kind == KEEL_EVENT_LOG;
        report_log(host, event);
        return;
    default:
        break;
    }
    report(host, event);
}

static void serve(void *argument)
{
    struct host *host = argument;
    for (struct note note;; sim_point()) {
        const uint64_t links_ns = mailbox_due_ns(&host->links);
        const uint64_t orders_ns =
            world.scenario.fleet ? mailbox_due_ns(&host->orders) : coordinator_due_ns();
        const uint64_t due_ns = keel_min(keel_min(links_ns, orders_ns), host->spill_ns);
        if (due_ns > sim_now_ns) {
            sim_nap(due_ns);
        } else if (host->spill_ns <= sim_now_ns && (due_ns == host->spill_ns || one_in(4))) {
            spill_slice(host);
        } else if ((orders_ns > sim_now_ns || one_in(2)) && mailbox_take(&host->links, &note)) {
            if (note.kind == NOTE_ADDRESS)
                send_up(host, note);
            else
                hear(host, note.event);
        } else if (!world.scenario.fleet) {
            coordinator_serve();
        } else if (mailbox_take(&host->orders, &note)) {
            agent_obey(host, &note);
        }
    }
}

void agent_start(struct host *host)
{
    if (!host->spill.bytes)
        host->spill.bytes = sim_reserve(SPILL_FILE_BYTES);
    mailbox_reset(&host->links, &host->task);
    mailbox_reset(&host->orders, &host->task);
    mailbox_reset(&host->reports, &world.coordinator.task);
    memset(host->replaying, 0, (size_t)world.scenario.ranks);
    host->spill.size = host->cut_until_ns = 0;
    host->ranks = host->next_to_spill = 0;
    host->spill_ns = host->lost_ns = KEEL_NEVER;
    host->gone = host->evacuating = false;
    host->task.pace_ns = KEEL_US;
    task_start(&host->task, serve, host, 0);
}

void agent_die(struct host *host)
{
    task_end(&host->task);
    EACH_SEAT(seat)
        if (seat->host == host)
            process_end(seat);
}
