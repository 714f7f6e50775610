/* What the parts of the fleet share. */
#ifndef KEEL_JOB_FLEET_INTERNAL_H
#define KEEL_JOB_FLEET_INTERNAL_H

#include "job/agent/process.h"
#include "job/coordinator/coordinator.h"
#include "job/fleet/fleet.h"
#include "job/net/courier.h"
#include "job/net/heartbeat.h"
#include "job/net/listener.h"

enum keel_host_state {
    KEEL_HOST_CALLED,  /* its launcher has been started */
    KEEL_HOST_GREETED, /* its agent has been told of the job */
    KEEL_HOST_READY,
    KEEL_HOST_CUT_OFF,  /* its connection broke, and its ranks may live until its lease has run out */
    KEEL_HOST_RELEASED, /* its ranks are dead, and its agent has been told to end */
    KEEL_HOST_GONE,
};

struct keel_host {
    struct keel_fleet *fleet;
    const char *name;
    int number, slots, ranks;
    enum keel_host_state state;
    bool evacuating;
    int rifts;            /* that it has been on one side of */
    const char *breakage; /* why it is cut off */
    uint64_t machine;
    bool same_kernel;         /* as the coordinator */
    struct keel_buffer paths; /* of its parts in the store, while a checkpoint is begun */
    struct keel_courier courier;

    struct keel_process launcher;
    ev_io launcher_output;
    struct keel_buffer said; /* the end of that output */
};

/* A rank's wait for a silent peer. */
struct keel_vigil {
    struct keel_hearing hearing; /* its latest */
    unsigned rounds;
    uint32_t own_ms, peers_ms; /* how long each had listened at the last round */
};

/* What is known here of a rank. */
struct keel_berth {
    pid_t pid;
    bool doomed;    /* a drill has killed this incarnation */
    bool has_image; /* its host has the committed one */
    struct keel_log_usage log;
    struct keel_vigil vigil;
    struct keel_buffer origin;
};

struct keel_fleet {
    struct keel_coordinator *job;
    struct keel_key key;
    struct keel_listener *listener; /* until all agents have called */
    struct keel_watch *watch;
    uint64_t timeout_ns;
    ev_timer rounds;
    ev_signal children;

    struct keel_host *hosts;
    int host_count;
    int *places; /* each rank's host */
    struct keel_berth *berths;
    uint64_t era, first_era; /* the second, since all ranks were started */
    int rifts;
    struct keel_note first_address; /* since all ranks were started; its number is 0 if there is none */

    /* While the hosts are being started. */
    struct keel_buffer setup;
    uint64_t progress_ns;
    int failure_status;
    struct keel_error failure;

    int commons;      /* all hosts' in one, while a checkpoint is saved */
    int logs_awaited; /* for the record; `failure` then says what has gone wrong */
    ev_io input;
    uint64_t forwarded_bytes, read_bytes; /* of the input of rank 0's present incarnation */
};

#define KEEL_EACH_HOST(host, fleet) \
    for (struct keel_host * (host) = (fleet)->hosts; (host) < (fleet)->hosts + (fleet)->host_count; (host)++)

static inline struct keel_host *keel_host_of(const struct keel_fleet *fleet, int rank)
{
    return &fleet->hosts[fleet->places[rank]];
}

static inline void keel_host_tell(struct keel_host *host, enum keel_note_kind kind, int rank, uint64_t number,
                                  const void *body, size_t size)
{
    keel_courier_send(&host->courier, (struct keel_note){kind, rank, number}, body, size);
}

/* launch.c: the launchers' processes. */
enum keel_status keel_host_launch(struct keel_host *host, const char *build_name, struct keel_error *why);
void keel_fleet_watch_launchers(struct keel_fleet *fleet);
void keel_host_end_launcher(struct keel_host *host);
/* The last that its launcher wrote, as one line. */
const char *keel_host_last_words(struct keel_host *host);

/* muster.c: starting the hosts, and ending them. */
int keel_fleet_muster(struct keel_coordinator *job, char *const *command, struct keel_error *why);
void keel_fleet_dismiss(struct keel_coordinator *job, bool patient);
void keel_muster_hear(struct keel_host *host, struct keel_note note, struct keel_reader *body);
void keel_muster_fail(struct keel_host *host, int status, const char *cause);

/* vet.c */
bool keel_fleet_expects(const struct keel_fleet *fleet, struct keel_note note,
                        const struct keel_reader *body);

/* crew.c: orders, and the notes that come back. */
struct keel_courier_hooks keel_host_hooks(struct keel_host *host);
/* To every host that has ranks. */
void keel_fleet_tell_all(struct keel_fleet *fleet, struct keel_note note, const void *body, size_t size);

/* parts.c: checkpoints on their way to the store and back. */
enum keel_status keel_fleet_save(struct keel_coordinator *job, int *asked, struct keel_error *why);
void keel_fleet_take_piece(struct keel_host *host, struct keel_note note, const struct keel_reader *body);
enum keel_status keel_fleet_gather(struct keel_coordinator *job, struct keel_error *why);
enum keel_status keel_fleet_renew(struct keel_coordinator *job, bool stop_now, struct keel_error *why);
enum keel_status keel_fleet_start(struct keel_coordinator *job, int rank, struct keel_error *why);
void keel_fleet_save_ranks(const struct keel_coordinator *job, struct keel_buffer *to);
void keel_fleet_load_ranks(struct keel_coordinator *job, struct keel_reader *from);

/* record.c */
enum keel_status keel_fleet_record(struct keel_coordinator *job, json_t *hosts, struct keel_error *why);
void keel_fleet_take_log(struct keel_host *host, struct keel_note note, const struct keel_reader *body);

/* loss.c: hosts that go, and where their ranks go. */
void keel_fleet_begin_rounds(struct keel_fleet *fleet);
void keel_host_broke(struct keel_host *host, const char *cause);
/* Its ranks are known to be dead. */
void keel_host_lose(struct keel_host *host, const char *cause);
void keel_host_release(struct keel_host *host, bool patient);
void keel_host_forget(struct keel_host *host);
enum keel_status keel_host_may_evacuate(const struct keel_host *host, struct keel_error *why);
void keel_host_evacuate(struct keel_host *host);
/* The best host for more ranks, other than `but`; or NULL. */
struct keel_host *keel_fleet_refuge(const struct keel_fleet *fleet, const struct keel_host *but);
/* While no rank lives: moves the ranks off the hosts that are lost or to be evacuated. */
enum keel_status keel_fleet_move_ranks(struct keel_fleet *fleet, struct keel_error *why);

/* rift.c: hosts that cannot reach each other. */
void keel_rifts_hear(struct keel_fleet *fleet, int rank, struct keel_hearing hearing);
void keel_rifts_forget(struct keel_fleet *fleet);

#endif
