/* What the parts of an outpost share. */
#ifndef KEEL_JOB_OUTPOST_INTERNAL_H
#define KEEL_JOB_OUTPOST_INTERNAL_H

#include <limits.h>

#include "job/agent/agent.h"
#include "job/net/courier.h"
#include "job/net/heartbeat.h"
#include "job/undo/relay.h"

/* Rank 0's standard input. */
struct keel_inlet {
    int read_end, write_end;
    ev_io writable;
    struct keel_buffer waiting;
    uint64_t incarnation, written;
};

struct keel_outpost_image {
    int fd;      /* -1 until needed */
    bool stored; /* it is the store's, and not one of this host's own */
};

struct keel_outpost {
    struct ev_loop *loop;
    struct keel_key key;
    int host;
    struct keel_courier courier;
    struct keel_lease *lease;
    ev_async lease_ending;
    const char *leaving; /* why, once it is to end */
    bool patient;

    struct keel_setup setup;
    char **command, *transport;
    char interface[IF_NAMESIZE];
    char scratch[PATH_MAX]; /* a folder for files without names */
    int spill_fd;
    struct keel_relay *relay;
    struct keel_agent *agent;

    uint64_t era;
    bool restore, output_paused;
    struct keel_error fault; /* if its status is set, no rank can start here */
    int *hosts;              /* of each rank */

    /* Each rank has two files for images, which take turns as the committed one. */
    struct keel_outpost_image (*images)[2];
    int committed;
    bool saving;
    struct keel_buffer frames; /* of one rank, on their way in */

    struct keel_inlet inlet;
};

static inline bool keel_outpost_has(const struct keel_outpost *outpost, int rank)
{
    return outpost->hosts[rank] == outpost->host;
}

/* setup.c */
void keel_outpost_set_up(struct keel_outpost *outpost, struct keel_reader *body);
void keel_outpost_take_down(struct keel_outpost *outpost);
enum keel_status keel_outpost_make_file(const struct keel_outpost *outpost, int *fd, struct keel_error *why);

/* vet.c */
bool keel_setup_is_sound(const struct keel_setup *setup);
bool keel_outpost_expects(struct keel_outpost *outpost, struct keel_note note,
                          const struct keel_reader *body);

/* exchange.c: between the coordinator's notes and the agent. */
struct keel_agent_hooks keel_outpost_hooks(struct keel_outpost *outpost);
void keel_outpost_hear(struct keel_outpost *outpost, struct keel_note note, struct keel_reader *body);
void keel_outpost_report(struct keel_outpost *outpost, struct keel_event event);
void keel_outpost_tell_usage(struct keel_outpost *outpost);

/* parts.c: this host's parts of a checkpoint. */
void keel_parts_save(struct keel_outpost *outpost, uint64_t token, struct keel_reader *paths);
/* The rank has saved its image. */
enum keel_status keel_parts_hand_over(struct keel_outpost *outpost, int rank, uint64_t bytes,
                                      struct keel_error *why);
void keel_parts_end(struct keel_outpost *outpost);
enum keel_status keel_parts_take(struct keel_outpost *outpost, struct keel_note note,
                                 const struct keel_reader *body, struct keel_error *why);
void keel_parts_image_path(const struct keel_outpost *outpost, int rank, char path[PATH_MAX]);

/* record.c */
void keel_outpost_send_logs(struct keel_outpost *outpost);

/* inlet.c */
enum keel_status keel_inlet_open(struct keel_outpost *outpost, uint64_t incarnation, struct keel_error *why);
void keel_inlet_take(struct keel_outpost *outpost, uint64_t incarnation, const struct keel_reader *body);
uint64_t keel_inlet_read_bytes(const struct keel_inlet *inlet);
void keel_inlet_close(struct keel_outpost *outpost);

#endif
