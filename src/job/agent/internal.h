/* What the parts of the agent share. */
#ifndef KEEL_JOB_AGENT_INTERNAL_H
#define KEEL_JOB_AGENT_INTERNAL_H

#include <net/if.h>

#include "base/list.h"
#include "job/agent/agent.h"
#include "job/agent/binding.h"
#include "job/agent/process.h"
#include "job/loader.h"
#include "job/local_socket.h"
#include "rank/link.h"
#include "transport/shm.h"

/* Set to the agent's address. Unlike KEEL_ENV_AGENT, it is inherited by all that a rank starts. */
#define KEEL_ENV_JOB "KEEL_JOB"

struct keel_connection {
    struct keel_link in_agent; /* among the strangers, until its HELLO */
    struct keel_agent *agent;
    struct keel_seat *seat;
    ev_io readable;
    pid_t pid;
};

/* Where a rank's standard stream leads, which a wrapper or the program may have changed. */
enum keel_stream_route {
    KEEL_ROUTE_USUAL,
    KEEL_ROUTE_STDOUT,
    KEEL_ROUTE_STDERR,
    KEEL_ROUTE_NULL,
    KEEL_ROUTE_ELSEWHERE
};

/* How to start a process that can become the rank's image. */
struct keel_origin {
    char *executable, *folder, *library_path;
    bool wrapped; /* it was not the process that the agent started */
    enum keel_stream_route routes[3];
    struct keel_limits limits;
};

/* Both ends stay here, so that a wrapper and all incarnations write to the same pipe. */
struct keel_pipe {
    struct keel_seat *seat;
    ev_io readable;
    int write_end;
};

/* One rank's place. Every rank of the job has one, but only those that are `here` are used. */
struct keel_seat {
    struct keel_agent *agent;
    int rank, incarnation;
    bool here;
    int local_rank;
    bool occupied;  /* from a start until its end has been reported */
    bool announced; /* by the `started` hook */
    ev_timer announcement;
    int announcement_tries;
    struct keel_origin origin;
    struct keel_pipe pipes[KEEL_STREAMS];
    int input;

    struct keel_process child;   /* the command, or a restored rank */
    struct keel_process inner;   /* the MPI program's process, if that is not `child`; later the stand-in */
    struct keel_process wrapper; /* the command, once it waits for a stand-in */
    struct keel_connection *link, *stand_in;
    int inner_signal; /* of which `inner` was seen to die */

    bool restored, joined, by_keel;
    bool unholdable;      /* it has something that a restore would lose */
    bool waiting, saving; /* for GO_ON; between SAVE and SAVED */
    int parked_status;
    bool wants_spill;
};

struct keel_agent {
    struct ev_loop *loop;
    struct keel_agent_config config;
    struct keel_seat *seats;
    int seat_count; /* that have been set up */
    int local_ranks, local_aggregators, first_neighbour;
    char interface[IF_NAMESIZE];
    struct keel_loader loader;
    struct keel_binding binding;
    int null_fd;
    ev_signal children;
    bool output_paused, released;

    char address[KEEL_SOCKET_NAME_BYTES];
    ev_io listener;
    struct keel_link strangers;

    struct keel_shm shm;
    struct keel_keeper keeper;
    int commons;
    bool *replaying; /* as keel_keeper_spill wants it */
    ev_timer spiller;
    int next_to_spill;
    ev_timer traffic;

    bool stop_now, stopping;
    ev_timer nudge;
    int frozen_checks; /* in a row, at which a saving rank was found stopped */
};

static inline void keel_agent_report(const struct keel_agent *agent, struct keel_event event)
{
    agent->config.hooks.event(agent->config.hooks.context, &event);
}

static inline bool keel_seat_aggregates(const struct keel_seat *seat)
{
    return seat->rank >= seat->agent->config.ranks - seat->agent->config.aggregators;
}

static inline void keel_seat_warn(const struct keel_seat *seat, const char *text)
{
    seat->agent->config.hooks.warning(seat->agent->config.hooks.context, seat->rank, text);
}

/* seat.c: the lives of ranks. */
void keel_seat_init(struct keel_seat *seat, struct keel_agent *agent, int rank);
void keel_seat_fini(struct keel_seat *seat);
void keel_seat_joined(struct keel_seat *seat, pid_t pid);
void keel_seat_announce(struct keel_seat *seat);
void keel_seat_hung_up(struct keel_seat *seat, bool stand_in);
enum keel_status keel_seats_assign(struct keel_agent *agent, const struct keel_agent_plan *plan,
                                   struct keel_error *why);
void keel_seats_signal(struct keel_agent *agent, int signal);
void keel_seats_release(struct keel_agent *agent);
void keel_seats_reap(struct keel_agent *agent);

/* launch.c: starting processes. */
enum keel_status keel_launch(struct keel_seat *seat, const char *image, struct keel_error *why);
void keel_origin_note_program(struct keel_seat *seat, pid_t pid);
void keel_origin_note_surroundings(struct keel_seat *seat, pid_t pid);
void keel_origin_load(struct keel_origin *origin, struct keel_reader *from);
void keel_origin_fini(struct keel_origin *origin);

/* pipes.c */
enum keel_status keel_pipes_open(struct keel_seat *seat, struct keel_error *why);
void keel_pipes_close(struct keel_seat *seat);
void keel_pipes_drain(struct keel_seat *seat);
void keel_pipes_pause(struct keel_agent *agent, bool paused);
void keel_pipes_await_writers(struct keel_agent *agent);

/* links.c: talking with ranks. */
enum keel_status keel_links_listen(struct keel_agent *agent, struct keel_error *why);
void keel_links_close(struct keel_agent *agent);
/* Handles what is waiting, from strangers and from this seat; from all, if it is NULL. */
void keel_links_drain(struct keel_agent *agent, struct keel_seat *seat);
void keel_link_tell(const struct keel_connection *connection, const struct keel_link_message *message,
                    const int *fds, size_t fd_count);
void keel_link_close(struct keel_connection **connection);

/* pause.c: the ranks' side of a checkpoint. */
void keel_pause_init(struct keel_agent *agent);
void keel_pause_stop(struct keel_agent *agent);
void keel_pause_go_on(struct keel_agent *agent);
void keel_pause_heard(struct keel_seat *seat, struct keel_event event);

/* traffic.c */
void keel_traffic_start(struct keel_agent *agent);
void keel_traffic_stop(struct keel_agent *agent); /* and tell the rest */

/* logs.c */
void keel_logs_init(struct keel_agent *agent);
/* Sets the attention of all this host's ranks. */
void keel_logs_call(struct keel_agent *agent, uint32_t attention);
void keel_logs_spill(struct keel_agent *agent, int rank);
void keel_logs_cancel_spills(struct keel_agent *agent);
void keel_logs_close(struct keel_agent *agent);

#endif
