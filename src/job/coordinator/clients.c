/* Serves keel status, checkpoint, suspend and evacuate (job/control.h). */
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "job/control.h"
#include "job/coordinator/coordinator.h"
#include "job/fleet/fleet.h"
#include "job/text.h"

struct client {
    struct keel_link in_job;
    struct keel_coordinator *job;
    ev_io readable;
    char request;                    /* 0 until it has come */
    char host[KEEL_HOST_NAME_BYTES]; /* to evacuate */
};

static void dismiss(struct client *client, const json_t *answer)
{
    /* A client that does not read holds the job up no longer than this. */
    const struct timeval patience = {.tv_sec = 1};
    char *text = answer ? json_dumps(answer, JSON_COMPACT) : NULL;
    if (text && !setsockopt(client->readable.fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience))
        send(client->readable.fd, text, strlen(text), MSG_NOSIGNAL);
    free(text);
    ev_io_stop(client->job->loop, &client->readable);
    close(client->readable.fd);
    keel_list_remove(&client->in_job);
    free(client);
}

static json_t *describe_rank(struct keel_coordinator *job, int rank)
{
    static const char *const states[KEEL_RANK_STATES] = {
        [KEEL_RANK_GONE] = "ended",          [KEEL_RANK_STARTING] = "starting",
        [KEEL_RANK_RESTORING] = "restoring", [KEEL_RANK_REPLAYING] = "replaying",
        [KEEL_RANK_RUNNING] = "running",     [KEEL_RANK_PARKED] = "finished",
    };
    const struct keel_rank_facts facts = job->crew->describe(job, rank);
    const struct keel_log_usage log = facts.log;
    const enum keel_rank_state state = job->recovery.ranks[rank].state;
    const bool serves = rank >= keel_program_ranks(&job->settings) && state >= KEEL_RANK_RUNNING;
    return json_pack("{sisosisisssIsIsI}", "rank", rank, "host", keel_json_text(facts.host), "pid", facts.pid,
                     "incarnation", job->incarnations[rank], "state", serves ? "serving" : states[state],
                     "log_bytes", (json_int_t)log.held_bytes, "log_capacity_bytes",
                     (json_int_t)log.capacity_bytes, "spilt_bytes", (json_int_t)log.spilt_bytes);
}

static json_t *describe(struct keel_coordinator *job)
{
    const struct keel_recovery *recovery = &job->recovery;
    keel_steps_submit(job, (struct keel_event){.kind = KEEL_EVENT_TICK});
    json_t *ranks = json_array();
    for (int rank = 0; rank < job->settings.ranks; rank++)
        json_array_append_new(ranks, describe_rank(job, rank));
    const double age = (double)(recovery->now_ns - recovery->committed_ns) / KEEL_SECOND;
    return json_pack("{sisfsosbsfsIsosisisosiso}", "pid", getpid(), "seconds",
                     (double)recovery->now_ns / KEEL_SECOND, "store",
                     job->store ? keel_json_text(keel_store_info(job->store)->path) : json_null(), "covered",
                     keel_recovery_is_covered(recovery), "replay_cover", keel_recovery_cover(recovery),
                     "checkpoint", (json_int_t)recovery->checkpoint, "checkpoint_age_seconds",
                     recovery->checkpoint ? json_real(age) : json_null(), "replays", recovery->replays,
                     "rollbacks", recovery->rollbacks, "spares", keel_fleet_spares(job->fleet), "aggregators",
                     job->settings.aggregators, "ranks", ranks);
}

static json_t *make_error(const char *text)
{
    return json_pack("{so}", "error", keel_json_text(text));
}

static void evacuate(struct client *client)
{
    struct keel_coordinator *job = client->job;
    struct keel_error why;
    ev_io_stop(job->loop, &client->readable);
    recv(client->readable.fd, client->host, sizeof client->host - 1, MSG_DONTWAIT);
    client->request = KEEL_REQUEST_EVACUATE;
    if (!job->fleet)
        keel_fail(&why, KEEL_ERR_ARGUMENT,
                  "the job runs on this host alone; use keel suspend, and resume it elsewhere");
    else if (!keel_fleet_evacuate(job->fleet, client->host, &why))
        return;
    json_t *answer = make_error(why.text);
    dismiss(client, answer);
    json_decref(answer);
}

void keel_clients_evacuated(struct keel_coordinator *job, const char *host, const char *target,
                            const char *error)
{
    json_t *answer = error ? make_error(error)
                           : json_pack("{sososs?}", "host", keel_json_text(host), "number",
                                       json_integer((json_int_t)job->recovery.checkpoint), "to", target);
    KEEL_LIST_EACH(link, &job->clients) {
        struct client *client = KEEL_CONTAINER_OF(link, struct client, in_job);
        if (client->request == KEEL_REQUEST_EVACUATE && !strcmp(client->host, host))
            dismiss(client, answer);
    }
    json_decref(answer);
}

static void on_request(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)events;
    struct client *client = KEEL_CONTAINER_OF(watcher, struct client, readable);
    struct keel_coordinator *job = client->job;
    char request = 0;
    recv(watcher->fd, &request, 1, MSG_DONTWAIT);
    if (request == KEEL_REQUEST_EVACUATE) {
        evacuate(client);
        return;
    }
    const bool waits = request == KEEL_REQUEST_CHECKPOINT || request == KEEL_REQUEST_SUSPEND;
    if (waits && job->store) {
        ev_io_stop(loop, watcher);
        client->request = request;
        keel_steps_submit(job, (struct keel_event){.kind = request == KEEL_REQUEST_SUSPEND
                                                               ? KEEL_EVENT_SUSPEND_WANTED
                                                               : KEEL_EVENT_CHECKPOINT_WANTED});
        return;
    }
    json_t *answer = request == KEEL_REQUEST_STATUS ? describe(job)
                     : waits ? make_error("the job has --protect none, so it takes no checkpoints")
                             : make_error("the job's Keel does not know this request");
    dismiss(client, answer);
    json_decref(answer);
}

static void on_control(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)events;
    struct keel_coordinator *job = watcher->data;
    pid_t pid;
    for (int fd; (fd = keel_local_accept(watcher->fd, &pid)) >= 0;) {
        struct client *client = calloc(1, sizeof *client);
        if (!client) {
            close(fd);
            continue;
        }
        client->job = job;
        keel_list_append(&job->clients, &client->in_job);
        ev_io_init(&client->readable, on_request, fd, EV_READ);
        ev_io_start(loop, &client->readable);
    }
}

enum keel_status keel_clients_listen(struct keel_coordinator *job, struct keel_error *why)
{
    char prefix[KEEL_SOCKET_NAME_BYTES], name[KEEL_SOCKET_NAME_BYTES];
    int fd;
    keel_control_prefix(job->store ? keel_store_info(job->store)->path : NULL, prefix);
    const enum keel_status status = keel_local_listen(SOCK_STREAM, prefix, name, &fd, why);
    if (!status) {
        ev_io_init(&job->control, on_control, fd, EV_READ);
        job->control.data = job;
        ev_io_start(job->loop, &job->control);
    }
    return status;
}

void keel_clients_answer(struct keel_coordinator *job, json_t *answer, bool suspenders)
{
    KEEL_LIST_EACH(link, &job->clients) {
        struct client *client = KEEL_CONTAINER_OF(link, struct client, in_job);
        if (client->request == KEEL_REQUEST_CHECKPOINT ||
            (client->request == KEEL_REQUEST_SUSPEND && suspenders) ||
            (client->request && json_object_get(answer, "error")))
            dismiss(client, answer);
    }
    json_decref(answer);
}

void keel_clients_fail(struct keel_coordinator *job, const char *error)
{
    keel_clients_answer(job, make_error(error), true);
}

void keel_clients_stop_listening(struct keel_coordinator *job)
{
    if (ev_is_active(&job->control)) {
        ev_io_stop(job->loop, &job->control);
        close(job->control.fd);
    }
    KEEL_LIST_EACH(link, &job->clients) {
        struct client *client = KEEL_CONTAINER_OF(link, struct client, in_job);
        if (!client->request)
            dismiss(client, NULL);
    }
}
