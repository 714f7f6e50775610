/* Starting an agent on every host, before any rank; and seeing them all end. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/signals.h"
#include "job/descriptor.h"
#include "job/fleet/internal.h"
#include "job/hosts/identity.h"
#include "job/resources.h"
#include "job/undo/sight.h"
#include "job/units.h"

#define DEFAULT_TIMEOUT_NS (4 * KEEL_SECOND)
/* For the next host to answer: longer than ssh and an agent each take to give up, so that they can say why.
 */
#define LEAST_MUSTER_PATIENCE_NS (12 * KEEL_SECOND)
#define AGENT_END_PATIENCE_NS (60 * KEEL_SECOND)
#define LAUNCHER_END_PATIENCE_NS (2 * KEEL_SECOND)

void keel_muster_fail(struct keel_host *host, int status, const char *cause)
{
    struct keel_fleet *fleet = host->fleet;
    if (fleet->failure_status)
        return;
    fleet->failure_status = status;
    keel_fail(&fleet->failure, KEEL_ERR_SYSTEM, "cannot start on host %s: %s", host->name, cause);
}

void keel_muster_hear(struct keel_host *host, struct keel_note note, struct keel_reader *body)
{
    struct keel_fleet *fleet = host->fleet;
    struct keel_settings *settings = &fleet->job->settings;
    fleet->progress_ns = keel_now_ns();
    if (note.kind == KEEL_NOTE_READY) {
        uint64_t kernel = 0;
        keel_reader_copy(body, &host->machine, sizeof host->machine);
        keel_reader_copy(body, &kernel, sizeof kernel);
        host->same_kernel = kernel && kernel == keel_kernel_identity();
        settings->log_limit_bytes = keel_min(settings->log_limit_bytes, note.number);
        keel_watch_begin(fleet->watch, host->number);
        host->state = KEEL_HOST_READY;
    } else {
        keel_muster_fail(host, note.kind == KEEL_NOTE_UNFIT ? (int)note.number : 1, keel_note_text(body));
    }
}

static void on_hello(void *context, struct keel_channel *channel, const char *bytes, size_t size)
{
    struct keel_fleet *fleet = context;
    struct keel_note note;
    struct keel_reader body;
    if (!keel_note_read(bytes, size, &note, &body) || note.kind != KEEL_NOTE_HELLO ||
        note.number >= (uint64_t)fleet->host_count || fleet->hosts[note.number].state != KEEL_HOST_CALLED) {
        keel_channel_destroy(channel);
        return;
    }
    struct keel_host *host = &fleet->hosts[note.number];
    host->state = KEEL_HOST_GREETED;
    fleet->progress_ns = keel_now_ns();
    keel_courier_open(&host->courier, channel, keel_host_hooks(host));
    keel_host_tell(host, KEEL_NOTE_SETUP, 0, 0, fleet->setup.bytes, fleet->setup.size);
}

static void on_caller(void *context, struct keel_channel *channel)
{
    keel_channel_rehook(
        channel,
        (struct keel_channel_hooks){.context = context, .message = on_hello, .closed = keel_channel_discard});
}

static void put_list(struct keel_buffer *to, char *const *list)
{
    size_t count = 0;
    while (list[count])
        count++;
    keel_buffer_put_number(to, count);
    for (; *list; list++)
        keel_buffer_put_text(to, *list);
}

static enum keel_status write_setup(struct keel_fleet *fleet, char *const *command, struct keel_error *why)
{
    const struct keel_coordinator *job = fleet->job;
    const struct keel_settings *settings = &job->settings;
    const struct keel_store_job *stored = job->store ? &keel_store_info(job->store)->job : NULL;
    struct keel_setup setup = {.ranks = settings->ranks,
                               .aggregators = settings->aggregators,
                               .protection = (enum keel_protection)settings->protection,
                               .bind = settings->binding == KEEL_BIND_CORE,
                               .resuming = settings->resuming,
                               .tell_traffic = settings->events,
                               .durable = job->store && keel_store_info(job->store)->named,
                               .umask = umask(0),
                               .log_limit_bytes = settings->log_limit_bytes,
                               .spill_limit_bytes = settings->spill_limit_bytes,
                               .timeout_ns = fleet->timeout_ns};
    char folder[PATH_MAX];
    umask(setup.umask);
    if (!stored && !getcwd(folder, sizeof folder))
        return keel_fail(why, KEEL_ERR_SYSTEM, "cannot find the working directory: %s", strerror(errno));
    KEEL_EACH_HOST(host, fleet)
        setup.share = keel_max(setup.share, host->ranks);
    keel_buffer_append(&fleet->setup, &setup, sizeof setup);
    keel_buffer_put_text(&fleet->setup, keel_watch_contact(fleet->watch));
    keel_buffer_put_text(&fleet->setup, strcmp(settings->transport, "auto") ? settings->transport : NULL);
    keel_buffer_put_text(&fleet->setup, stored ? stored->folder : folder);
    put_list(&fleet->setup, command);
    put_list(&fleet->setup, stored ? stored->environment : environ);
    return fleet->setup.failed ? keel_fail(why, KEEL_ERR_NO_MEMORY, "the coordinator is out of memory")
                               : KEEL_OK;
}

static enum keel_status create(struct keel_coordinator *job, struct keel_error *why)
{
    const struct keel_host_list *list = &job->roster.list;
    const size_t ranks = (size_t)job->settings.ranks;
    const uint64_t timeout_ns = job->settings.host_timeout_ns;
    struct keel_fleet *fleet = job->fleet = malloc(sizeof *fleet);
    if (fleet)
        *fleet =
            (struct keel_fleet){.job = job,
                                .timeout_ns = timeout_ns == KEEL_AUTOMATIC ? DEFAULT_TIMEOUT_NS : timeout_ns,
                                .hosts = calloc(list->count, sizeof *fleet->hosts),
                                .places = calloc(ranks, sizeof *fleet->places),
                                .berths = calloc(ranks, sizeof *fleet->berths),
                                .commons = -1};
    if (!fleet || !fleet->hosts || !fleet->places || !fleet->berths)
        return keel_fail(why, KEEL_ERR_NO_MEMORY, "too little memory for %zu ranks", ranks);
    for (int i = 0; i < (int)list->count; i++)
        fleet->hosts[fleet->host_count++] = (struct keel_host){.fleet = fleet,
                                                               .name = list->entries[i].name,
                                                               .number = i,
                                                               .slots = list->entries[i].slots,
                                                               .state = KEEL_HOST_GONE,
                                                               .launcher = KEEL_NO_PROCESS,
                                                               .launcher_output.fd = -1};
    keel_roster_place(&job->roster, job->settings.ranks, fleet->places);
    for (int rank = 0; rank < job->settings.ranks; rank++)
        keel_host_of(fleet, rank)->ranks++;
    /* Here a host takes about as many descriptors as a rank takes of its agent, and a rank two. */
    return keel_resources_raise_files(fleet->host_count + job->settings.ranks / 4, &job->open_files, why);
}

static enum keel_status call_hosts(struct keel_fleet *fleet, char *const *command, struct keel_error *why)
{
    const char *interface = fleet->job->settings.interface;
    char build[KEEL_BUILD_NAME_BYTES];
    interface = interface && *interface ? interface : NULL;
    if (keel_build_name(build, why) || keel_key_make(&fleet->key, why) ||
        keel_listener_create(fleet->job->loop, &fleet->key, interface, on_caller, fleet, &fleet->listener,
                             why) ||
        keel_watch_create(&fleet->key, interface, fleet->host_count, &fleet->watch, why) ||
        write_setup(fleet, command, why))
        return why->status;
    keel_fleet_watch_launchers(fleet);
    keel_fleet_begin_rounds(fleet);
    KEEL_EACH_HOST(host, fleet) {
        if (keel_host_launch(host, build, why)) {
            keel_muster_fail(host, 1, why->text);
            break;
        }
        host->state = KEEL_HOST_CALLED;
    }
    return KEEL_OK;
}

static struct keel_host *first_unready(const struct keel_fleet *fleet)
{
    KEEL_EACH_HOST(host, fleet)
        if (host->state != KEEL_HOST_READY)
            return host;
    return NULL;
}

/* The fleet's rounds keep the loop turning. */
static void await_hosts(struct keel_fleet *fleet)
{
    const uint64_t patience_ns = keel_max(LEAST_MUSTER_PATIENCE_NS, fleet->timeout_ns);
    fleet->progress_ns = keel_now_ns();
    for (struct keel_host *host;
         !fleet->failure_status && !fleet->job->early_signal && (host = first_unready(fleet));) {
        if (keel_now_ns() - fleet->progress_ns < patience_ns) {
            ev_run(fleet->job->loop, EVRUN_ONCE);
            continue;
        }
        char cause[KEEL_ERROR_TEXT_BYTES];
        const char *words = keel_host_last_words(host);
        snprintf(cause, sizeof cause, "no answer after %s (--host-timeout can give it longer)%s%s",
                 keel_time_phrase(patience_ns).text, *words ? ": " : "", words);
        keel_muster_fail(host, 1, cause);
    }
}

int keel_fleet_muster(struct keel_coordinator *job, char *const *command, struct keel_error *why)
{
    if (create(job, why) || call_hosts(job->fleet, command, why))
        return 1;
    struct keel_fleet *fleet = job->fleet;
    await_hosts(fleet);
    keel_listener_destroy(fleet->listener);
    fleet->listener = NULL;
    if (job->early_signal) {
        char name[KEEL_SIGNAL_NAME_BYTES];
        keel_signal_name(job->early_signal, name);
        keel_fail(why, KEEL_ERR_SYSTEM, "%s came before the hosts were ready; ending the job", name);
        return 128 + job->early_signal;
    }
    *why = fleet->failure;
    return fleet->failure_status;
}

static bool any_agent_left(const struct keel_fleet *fleet)
{
    KEEL_EACH_HOST(host, fleet)
        if (host->state != KEEL_HOST_GONE)
            return true;
    return false;
}

static bool any_launcher_left(const struct keel_fleet *fleet)
{
    KEEL_EACH_HOST(host, fleet)
        if (host->launcher.pid)
            return true;
    return false;
}

static void wait_while(const struct keel_fleet *fleet, bool (*holds)(const struct keel_fleet *),
                       uint64_t patience_ns)
{
    const uint64_t end_ns = keel_now_ns() + patience_ns;
    while (holds(fleet) && keel_now_ns() < end_ns)
        ev_run(fleet->job->loop, EVRUN_ONCE);
}

void keel_fleet_dismiss(struct keel_coordinator *job, bool patient)
{
    struct keel_fleet *fleet = job->fleet;
    if (!fleet)
        return;
    ev_io_stop(job->loop, &fleet->input);
    KEEL_EACH_HOST(host, fleet) {
        if (host->state == KEEL_HOST_READY) {
            keel_host_release(host, patient);
        } else if (host->state != KEEL_HOST_RELEASED) {
            /* An agent ends when its connection does. */
            if (host->state != KEEL_HOST_GREETED && host->state != KEEL_HOST_GONE)
                keel_host_end_launcher(host);
            keel_host_forget(host);
        }
    }
    wait_while(fleet, any_agent_left, AGENT_END_PATIENCE_NS);
    KEEL_EACH_HOST(host, fleet)
        keel_host_forget(host);
    wait_while(fleet, any_launcher_left, LAUNCHER_END_PATIENCE_NS);
    KEEL_EACH_HOST(host, fleet)
        keel_host_end_launcher(host);
    ev_timer_stop(job->loop, &fleet->rounds);
    ev_signal_stop(job->loop, &fleet->children);
}

void keel_fleet_destroy(struct keel_fleet *fleet)
{
    if (!fleet)
        return;
    keel_listener_destroy(fleet->listener);
    keel_watch_destroy(fleet->watch);
    for (int rank = 0; fleet->berths && rank < fleet->job->settings.ranks; rank++)
        keel_buffer_free(&fleet->berths[rank].origin);
    keel_close(&fleet->commons);
    keel_buffer_free(&fleet->setup);
    free(fleet->berths);
    free(fleet->places);
    free(fleet->hosts);
    explicit_bzero(fleet, sizeof *fleet);
    free(fleet);
}
