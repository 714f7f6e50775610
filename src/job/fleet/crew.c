/* The fleet as the coordinator's crew: orders go out as notes, and notes come back as events. */
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "job/fleet/internal.h"

enum { INPUT_PIECE_BYTES = 64 << 10 };

void keel_fleet_tell_all(struct keel_fleet *fleet, struct keel_note note, const void *body, size_t size)
{
    KEEL_EACH_HOST(host, fleet)
        if (host->ranks)
            keel_courier_send(&host->courier, note, body, size);
}

void keel_fleet_tell_relay(struct keel_fleet *fleet, int host, const void *bytes, size_t size)
{
    keel_host_tell(&fleet->hosts[host], KEEL_NOTE_FILES, 0, 0, bytes, size);
}

static void give_order(struct keel_coordinator *job, struct keel_order order)
{
    struct keel_fleet *fleet = job->fleet;
    if (!job->begun)
        return;
    fleet->era += order.kind == KEEL_ORDER_STOP || order.kind == KEEL_ORDER_TRIM;
    for (int rank = 0; order.kind == KEEL_ORDER_TRIM && rank < job->settings.ranks; rank++)
        fleet->berths[rank].has_image = true;
    if (order.rank != KEEL_ALL_RANKS) {
        keel_host_tell(keel_host_of(fleet, order.rank), KEEL_NOTE_ORDER, 0, fleet->era, &order, sizeof order);
        return;
    }
    KEEL_EACH_HOST(host, fleet)
        if (host->ranks || order.kind == KEEL_ORDER_PAUSE_OUTPUT)
            keel_host_tell(host, KEEL_NOTE_ORDER, 0, fleet->era, &order, sizeof order);
}

static bool kill_rank(struct keel_coordinator *job, int rank)
{
    struct keel_berth *berth = &job->fleet->berths[rank];
    if (berth->doomed || job->recovery.ranks[rank].state == KEEL_RANK_GONE)
        return false;
    berth->doomed = true;
    keel_give_order(job, KEEL_ORDER_KILL, rank, 0);
    return true;
}

static struct keel_rank_facts describe(const struct keel_coordinator *job, int rank)
{
    const struct keel_berth *berth = &job->fleet->berths[rank];
    return (struct keel_rank_facts){
        .host = keel_host_of(job->fleet, rank)->name, .pid = berth->pid, .log = berth->log};
}

static void unwrap(struct keel_coordinator *job)
{
    keel_fleet_tell_all(job->fleet, (struct keel_note){.kind = KEEL_NOTE_UNWRAP}, NULL, 0);
}

static void on_input(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)events;
    struct keel_fleet *fleet = KEEL_CONTAINER_OF(watcher, struct keel_fleet, input);
    char piece[INPUT_PIECE_BYTES];
    const ssize_t got = read(watcher->fd, piece, sizeof piece);
    if (got < 0)
        return;
    ev_io_stop(loop, watcher);
    fleet->forwarded_bytes += (size_t)got;
    keel_host_tell(keel_host_of(fleet, 0), KEEL_NOTE_INPUT, 0, (uint64_t)fleet->job->incarnations[0], piece,
                   (size_t)got);
}

static void forward_input(struct keel_fleet *fleet, uint64_t incarnation)
{
    struct keel_coordinator *job = fleet->job;
    if (incarnation != (uint64_t)job->incarnations[0] || ev_is_active(&fleet->input) ||
        job->input.read_end < 0)
        return;
    ev_io_init(&fleet->input, on_input, job->input.read_end, EV_READ);
    ev_io_start(job->loop, &fleet->input);
}

/* The protocol asks again for what these said, if it still matters. */
static bool goes_stale(enum keel_event_kind kind)
{
    return kind == KEEL_EVENT_STOPPED || kind == KEEL_EVENT_CHECKPOINT_FAILED || kind == KEEL_EVENT_LOG ||
           kind == KEEL_EVENT_SPILT;
}

static void publish(const struct keel_host *source, struct keel_note note, const struct keel_reader *body)
{
    KEEL_EACH_HOST(host, source->fleet)
        if (host != source && host->ranks)
            keel_courier_send(&host->courier, note, body->bytes, body->size);
}

static void hear_event(struct keel_host *host, struct keel_note note, struct keel_reader *body)
{
    struct keel_fleet *fleet = host->fleet;
    struct keel_event event;
    char text[KEEL_HOST_NAME_BYTES + 3 * KEEL_ERROR_TEXT_BYTES];
    keel_reader_copy(body, &event, sizeof event);
    event.text = body->size ? keel_note_text(body) : NULL;
    if (event.rank == KEEL_ALL_RANKS && event.text) {
        snprintf(text, sizeof text, "host %s: %s", host->name, event.text);
        event.text = text;
    }
    if (event.log.capacity_bytes)
        fleet->berths[event.rank].log = event.log;
    if (event.kind == KEEL_EVENT_KILLED || event.kind == KEEL_EVENT_EXITED)
        fleet->berths[event.rank].pid = 0;
    if (event.kind == KEEL_EVENT_MAY_EXIT)
        publish(host, (struct keel_note){KEEL_NOTE_MAY_EXIT, event.rank, (uint64_t)event.status},
                &(struct keel_reader){0});
    if (note.number == fleet->era || !goes_stale(event.kind))
        keel_steps_hear(fleet->job, &event);
}

/* Each rank makes the automatic choice by itself, from the libraries of its host. */
static void check_transport(struct keel_fleet *fleet, struct keel_note address)
{
    const struct keel_note *first = &fleet->first_address;
    char text[KEEL_ERROR_TEXT_BYTES];
    if (!first->number)
        fleet->first_address = address;
    if (address.number == first->number)
        return;
    snprintf(text, sizeof text, "chose the transport %.8s, but rank %d on %s chose %.8s; give --transport",
             (const char *)&address.number, first->rank, keel_host_of(fleet, first->rank)->name,
             (const char *)&first->number);
    keel_steps_fail(fleet->job, address.rank, 1, text);
}

static void hear_usage(struct keel_fleet *fleet, struct keel_note note, struct keel_reader *body)
{
    struct keel_hearing hearing;
    keel_reader_copy(body, &fleet->berths[note.rank].log, sizeof(struct keel_log_usage));
    if (keel_reader_copy(body, &hearing, sizeof hearing) && note.number >= fleet->first_era)
        keel_rifts_hear(fleet, note.rank, hearing);
}

static void hear(struct keel_host *host, struct keel_note note, struct keel_reader *body)
{
    struct keel_fleet *fleet = host->fleet;
    struct keel_coordinator *job = fleet->job;
    switch (note.kind) {
    case KEEL_NOTE_EVENT:
        hear_event(host, note, body);
        break;
    case KEEL_NOTE_STARTED:
        fleet->berths[note.rank].pid = (pid_t)note.number;
        keel_news_started(job, note.rank, (pid_t)note.number);
        break;
    case KEEL_NOTE_WARNING:
        keel_news_warning(job, note.rank, keel_note_text(body));
        break;
    case KEEL_NOTE_USAGE:
        hear_usage(fleet, note, body);
        break;
    case KEEL_NOTE_PULSE:
        break;
    case KEEL_NOTE_INPUT_WANTED:
        forward_input(fleet, note.number);
        break;
    case KEEL_NOTE_INPUT_READ:
        fleet->read_bytes = note.number;
        break;
    case KEEL_NOTE_ADDRESS:
        check_transport(fleet, note);
        publish(host, note, body);
        break;
    case KEEL_NOTE_FILES:
        keel_undo_from_host(job->undo, host->number, body->bytes, body->size);
        break;
    default:
        if (note.kind == KEEL_NOTE_LOG || (note.kind == KEEL_NOTE_SPOILT && fleet->logs_awaited))
            keel_fleet_take_log(host, note, body);
        else
            keel_fleet_take_piece(host, note, body);
    }
}

static void refuse_note(const struct keel_host *host, struct keel_note note)
{
    char text[KEEL_ERROR_TEXT_BYTES];
    snprintf(text, sizeof text, "host %s: its agent sent a note (of kind %u) that makes no sense", host->name,
             note.kind);
    if (host->fleet->job->begun)
        keel_steps_fail(host->fleet->job, KEEL_ALL_RANKS, 1, text);
}

static void on_note(void *context, struct keel_note note, struct keel_reader *body)
{
    struct keel_host *host = context;
    if (host->state == KEEL_HOST_GREETED) {
        keel_muster_hear(host, note, body);
    } else if (!keel_fleet_expects(host->fleet, note, body)) {
        refuse_note(host, note);
    } else if (note.kind == KEEL_NOTE_GOODBYE) {
        keel_host_lose(host, keel_note_text(body));
    } else if (note.kind == KEEL_NOTE_TRAFFIC) { /* the last comes after the host's release */
        keel_gauges_traffic(host->fleet->job, body->bytes, body->size / sizeof(struct keel_flow));
    } else if (note.kind == KEEL_NOTE_OUTPUT) {
        /* Not from a host that the rank has left. */
        if (keel_host_of(host->fleet, note.rank) == host)
            keel_output_take(&host->fleet->job->output, note.rank, (enum keel_stream)note.number, body->bytes,
                             body->size);
    } else if (host->state == KEEL_HOST_READY && host->fleet->job->begun) {
        hear(host, note, body);
    }
}

static void on_broken(void *context, const char *cause)
{
    keel_host_broke(context, cause);
}

struct keel_courier_hooks keel_host_hooks(struct keel_host *host)
{
    return (struct keel_courier_hooks){.context = host, .note = on_note, .broken = on_broken};
}

static enum keel_status enlist(struct keel_coordinator *job, char *const *command, struct keel_error *why)
{
    (void)command, (void)why;
    KEEL_EACH_HOST(host, job->fleet)
        if (job->undo)
            keel_undo_add_host(job->undo, host->number, host->name);
    return KEEL_OK;
}

const struct keel_crew keel_far_crew = {
    .muster = keel_fleet_muster,
    .enlist = enlist,
    .dismiss = keel_fleet_dismiss,
    .order = give_order,
    .kill = kill_rank,
    .describe = describe,
    .renew = keel_fleet_renew,
    .start = keel_fleet_start,
    .save = keel_fleet_save,
    .gather = keel_fleet_gather,
    .unwrap = unwrap,
    .record = keel_fleet_record,
    .save_ranks = keel_fleet_save_ranks,
    .load_ranks = keel_fleet_load_ranks,
};
