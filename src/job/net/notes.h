/* What a coordinator and the agents of other hosts say to each other. Both are the same build of Keel, so
 * structures travel as they are. Notes arrive in the order in which they were sent, files among them. */
#ifndef KEEL_JOB_NET_NOTES_H
#define KEEL_JOB_NET_NOTES_H

#include <net/if.h>
#include <stdint.h>

#include "base/clock.h"
#include "job/settings.h"

#define KEEL_USAGE_INTERVAL_NS KEEL_SECOND

/* A kind's comment gives `number`, and after a semicolon the body. */
enum keel_note_kind {
    /* From the agent. */
    KEEL_NOTE_HELLO,   /* the host's number */
    KEEL_NOTE_READY,   /* the log limit that the host can afford; its keel_machine_id and keel_kernel_identity
                        */
    KEEL_NOTE_UNFIT,   /* in place of READY. The job's exit status; why */
    KEEL_NOTE_EVENT,   /* the era; a struct keel_event, and its text with the NUL if it has one */
    KEEL_NOTE_STARTED, /* the pid */
    KEEL_NOTE_OUTPUT,  /* the stream; bytes */
    KEEL_NOTE_WARNING, /* ; text */
    KEEL_NOTE_USAGE,   /* the era; a struct keel_log_usage, and a struct keel_hearing */
    KEEL_NOTE_TRAFFIC, /* ; an array of struct keel_flow */
    KEEL_NOTE_PULSE,   /* says nothing, so that a connection which carries nothing any more shows */
    KEEL_NOTE_INPUT_WANTED,  /* rank 0's incarnation */
    KEEL_NOTE_INPUT_READ,    /* how much that incarnation had read when it saved its image */
    KEEL_NOTE_IMAGE_STORED,  /* in place of all pieces, if it has been written to the store: the size */
    KEEL_NOTE_FRAMES_STORED, /* the same */
    KEEL_NOTE_GOODBYE,       /* ; why. Its ranks are dead */
    KEEL_NOTE_LOG,           /* a piece, as below, of a rank's archive */

    /* From the coordinator. */
    KEEL_NOTE_SETUP, /* ; a struct keel_setup, then as texts the contact for heartbeats, the transport and the
                        working directory, then the command and the environment, each as a count and texts */
    KEEL_NOTE_RENEW, /* the era; a struct keel_renewal, and each rank's host as an int */
    KEEL_NOTE_START, /* the incarnation */
    KEEL_NOTE_ORDER, /* the era; a struct keel_order */
    KEEL_NOTE_SAVE,  /* the token; for each of the host's ranks, as texts, keel_store_next_paths */
    KEEL_NOTE_UNWRAP,
    KEEL_NOTE_MAY_EXIT, /* 1 or 0, of a rank on another host */
    KEEL_NOTE_INPUT,    /* rank 0's incarnation; bytes, or none at the end */
    KEEL_NOTE_RECORD,   /* the job is over: send the logs */
    KEEL_NOTE_FINISH,   /* whether to wait for the last output */

    /* Both ways. */
    KEEL_NOTE_ADDRESS, /* the transport's name, cut to fit; for keel_keeper_publish */
    KEEL_NOTE_FILES,   /* ; see job/undo/relay.h */
    KEEL_NOTE_ORIGIN,  /* ; see keel_agent_save_origin */
    /* Pieces of a checkpoint's parts: the offset; bytes. An empty piece ends the part, and gives its size. */
    KEEL_NOTE_IMAGE,
    KEEL_NOTE_FRAMES,
    KEEL_NOTE_COMMONS,
    KEEL_NOTE_SPOILT, /* in place of the rest of a part; why it could not be read, if it was not dropped */
};

/* An era lasts until the coordinator starts all ranks, stops them or trims their logs. An agent marks events
 * with the last that it has heard of, so that one which has crossed such an order shows as out of date. */
struct keel_note {
    uint32_t kind;
    int32_t rank;
    uint64_t number;
};

struct keel_setup {
    int ranks, aggregators; /* as in struct keel_settings */
    int share;              /* the most ranks that a host has to begin with */
    enum keel_protection protection;
    bool bind, resuming;
    bool tell_traffic;
    bool durable; /* the store is synced */
    uint32_t umask;
    uint64_t log_limit_bytes, spill_limit_bytes; /* or KEEL_AUTOMATIC */
    uint64_t timeout_ns;
};

struct keel_renewal {
    bool stop_now, restore;
    int neighbours, first_neighbour; /* as in struct keel_agent_plan */
    uint64_t log_limit_bytes, password;
    char interface[IF_NAMESIZE]; /* empty: the one that leads to the coordinator */
};

#endif
