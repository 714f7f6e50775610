/* Turns the coordinator's notes into calls of the agent, and what the agent reports into notes. */
#include <string.h>

#include "job/outpost/internal.h"
#include "job/program.h"

static void tell(struct keel_outpost *outpost, enum keel_note_kind kind, int rank, uint64_t number,
                 const void *body, size_t size)
{
    keel_courier_send(&outpost->courier, (struct keel_note){kind, rank, number}, body, size);
}

void keel_outpost_report(struct keel_outpost *outpost, struct keel_event event)
{
    struct {
        struct keel_event event;
        char text[2 * KEEL_ERROR_TEXT_BYTES];
    } body = {.event = event};
    snprintf(body.text, sizeof body.text, "%s", event.text ? event.text : "");
    tell(outpost, KEEL_NOTE_EVENT, event.rank, outpost->era, &body,
         sizeof body.event + (event.text ? strlen(body.text) + 1 : 0));
}

static void on_event(void *context, const struct keel_event *event)
{
    struct keel_outpost *outpost = context;
    struct keel_event told = *event;
    struct keel_error why;
    /* A commit, and the job's end, must find the rank's output at the coordinator, whatever becomes of this
     * host. */
    if (event->kind == KEEL_EVENT_SAVED || event->kind == KEEL_EVENT_PARKED)
        keel_agent_drain_output(outpost->agent, event->rank);
    if (event->kind == KEEL_EVENT_SAVED && outpost->saving && !event->text &&
        keel_parts_hand_over(outpost, event->rank, event->bytes, &why))
        told.text = why.text;
    if (event->kind == KEEL_EVENT_KILLED && outpost->relay)
        keel_relay_rank_died(outpost->relay, event->rank);
    keel_outpost_report(outpost, told);
}

static void on_started(void *context, int rank, pid_t pid)
{
    tell(context, KEEL_NOTE_STARTED, rank, (uint64_t)pid, NULL, 0);
}

static void on_output(void *context, int rank, enum keel_stream stream, const char *bytes, size_t size)
{
    tell(context, KEEL_NOTE_OUTPUT, rank, stream, bytes, size);
}

static void on_warning(void *context, int rank, const char *text)
{
    tell(context, KEEL_NOTE_WARNING, rank, 0, text, strlen(text) + 1);
}

static void on_address(void *context, int rank, const char *transport, const void *address, size_t size)
{
    uint64_t name = 0;
    memcpy(&name, transport, strnlen(transport, sizeof name));
    tell(context, KEEL_NOTE_ADDRESS, rank, name, address, size);
}

static void on_traffic(void *context, const struct keel_flow *flows, size_t count)
{
    tell(context, KEEL_NOTE_TRAFFIC, 0, 0, flows, count * sizeof *flows);
}

struct keel_agent_hooks keel_outpost_hooks(struct keel_outpost *outpost)
{
    return (struct keel_agent_hooks){.context = outpost,
                                     .event = on_event,
                                     .started = on_started,
                                     .output = on_output,
                                     .warning = on_warning,
                                     .address = on_address,
                                     .traffic = outpost->setup.tell_traffic ? on_traffic : NULL};
}

void keel_outpost_tell_usage(struct keel_outpost *outpost)
{
    const struct keel_keeper *keeper = outpost->agent ? keel_agent_keeper(outpost->agent) : NULL;
    for (int rank = 0; keeper && rank < outpost->setup.ranks; rank++) {
        if (!keel_outpost_has(outpost, rank))
            continue;
        const struct keel_bell *bell = keel_arena_bell(keeper->arena, rank);
        const struct {
            struct keel_log_usage log;
            struct keel_hearing hearing;
        } usage = {keel_keeper_usage(keeper, rank), {bell->listened_ms, bell->silent_peer}};
        tell(outpost, KEEL_NOTE_USAGE, rank, outpost->era, &usage, sizeof usage);
    }
    tell(outpost, KEEL_NOTE_PULSE, 0, 0, NULL, 0);
}

static void fail(struct keel_outpost *outpost, int rank, int status, const struct keel_error *why)
{
    char text[2 * KEEL_ERROR_TEXT_BYTES];
    snprintf(text, sizeof text, "%s%s", rank == KEEL_ALL_RANKS ? "" : "cannot start: ", why->text);
    keel_outpost_report(
        outpost,
        (struct keel_event){.kind = KEEL_EVENT_FAILED, .rank = rank, .status = status, .text = text});
}

/* The protocol waits for the end of every rank that it has asked to be started. */
static void fail_to_start(struct keel_outpost *outpost, int rank, int status, const struct keel_error *why)
{
    fail(outpost, rank, status, why);
    keel_outpost_report(outpost, (struct keel_event){.kind = KEEL_EVENT_EXITED, .rank = rank});
}

static enum keel_status renew(struct keel_outpost *outpost, struct keel_reader *body, struct keel_error *why)
{
    struct keel_renewal renewal;
    keel_reader_copy(body, &renewal, sizeof renewal);
    keel_reader_copy(body, outpost->hosts, (size_t)outpost->setup.ranks * sizeof *outpost->hosts);
    outpost->restore = renewal.restore;
    const struct keel_agent_plan plan = {.stop_now = renewal.stop_now,
                                         .log_limit_bytes = renewal.log_limit_bytes,
                                         .hosts = outpost->hosts,
                                         .here = outpost->host,
                                         .password = renewal.password,
                                         .interface =
                                             *renewal.interface ? renewal.interface : outpost->interface,
                                         .neighbours = renewal.neighbours,
                                         .first_neighbour = renewal.first_neighbour};
    return keel_agent_renew(outpost->agent, &plan, why);
}

static void start(struct keel_outpost *outpost, int rank, uint64_t incarnation)
{
    char image[PATH_MAX];
    struct keel_error why = outpost->fault;
    keel_parts_image_path(outpost, rank, image);
    if (why.status || (!rank && keel_inlet_open(outpost, incarnation, &why)))
        fail_to_start(outpost, rank, 1, &why);
    else if (keel_agent_start(outpost->agent, rank, (int)incarnation, outpost->restore ? image : NULL,
                              rank ? -1 : outpost->inlet.read_end, &why))
        fail_to_start(outpost, rank,
                      why.status == KEEL_ERR_ARGUMENT && !outpost->restore ? KEEL_EXIT_NOT_EXECUTABLE : 1,
                      &why);
}

static void unwrap(struct keel_outpost *outpost)
{
    for (int rank = 0; rank < outpost->setup.ranks; rank++) {
        char image[PATH_MAX];
        struct keel_error why;
        if (!keel_outpost_has(outpost, rank))
            continue;
        keel_parts_image_path(outpost, rank, image);
        if (keel_agent_unwrap(outpost->agent, rank, image, &why))
            fail_to_start(outpost, rank, 1, &why);
    }
}

static void obey(struct keel_outpost *outpost, struct keel_reader *body)
{
    struct keel_order order;
    keel_reader_copy(body, &order, sizeof order);
    if (order.kind == KEEL_ORDER_TRIM) {
        outpost->committed = !outpost->committed;
        outpost->restore = true;
    } else if (order.kind == KEEL_ORDER_GO_ON ||
               (order.kind == KEEL_ORDER_KILL && order.rank == KEEL_ALL_RANKS)) {
        /* The checkpoint is over, one way or the other. */
        keel_parts_end(outpost);
    }
    if (order.kind == KEEL_ORDER_PAUSE_OUTPUT)
        outpost->output_paused = order.value;
    else
        keel_agent_obey(outpost->agent, order);
}

/* What the next ranks to start depend on. */
static enum keel_status prepare(struct keel_outpost *outpost, struct keel_note note, struct keel_reader *body,
                                struct keel_error *why)
{
    if (note.kind == KEEL_NOTE_RENEW)
        return renew(outpost, body, why);
    if (note.kind == KEEL_NOTE_FILES)
        return keel_relay_take(outpost->relay, body->bytes, body->size, why);
    return keel_parts_take(outpost, note, body, why);
}

void keel_outpost_hear(struct keel_outpost *outpost, struct keel_note note, struct keel_reader *body)
{
    struct keel_error why;
    if (!keel_outpost_expects(outpost, note, body)) {
        outpost->leaving = "its agent got a note that makes no sense";
        return;
    }
    if (note.kind == KEEL_NOTE_RENEW || note.kind == KEEL_NOTE_ORDER)
        outpost->era = note.number;
    switch (note.kind) {
    case KEEL_NOTE_START:
        start(outpost, note.rank, note.number);
        break;
    case KEEL_NOTE_ORDER:
        obey(outpost, body);
        break;
    case KEEL_NOTE_SAVE:
        keel_parts_save(outpost, note.number, body);
        break;
    case KEEL_NOTE_RECORD:
        keel_outpost_send_logs(outpost);
        break;
    case KEEL_NOTE_UNWRAP:
        unwrap(outpost);
        break;
    case KEEL_NOTE_INPUT:
        keel_inlet_take(outpost, note.number, body);
        break;
    case KEEL_NOTE_ADDRESS:
        if (keel_agent_keeper(outpost->agent))
            keel_keeper_publish(keel_agent_keeper(outpost->agent), note.rank, body->bytes, body->size);
        break;
    case KEEL_NOTE_MAY_EXIT:
        if (keel_agent_keeper(outpost->agent))
            keel_arena_bell(keel_agent_keeper(outpost->agent)->arena, note.rank)->finished = note.number;
        break;
    case KEEL_NOTE_ORIGIN:
        keel_agent_load_origin(outpost->agent, note.rank, body);
        break;
    default:
        if (!outpost->fault.status && prepare(outpost, note, body, &why)) {
            outpost->fault = why;
            fail(outpost, KEEL_ALL_RANKS, 1, &why);
        }
    }
}
