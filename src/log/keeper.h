/* The agent's side of a host's logs: spilling, trimming, saving and loading them.
 *
 * While the job has cover, only the keeper lets a segment be reused. Since the same thread decides on
 * recovery, a replay never races with recycling, and reads logs and spill in place. */
#ifndef KEEL_LOG_KEEPER_H
#define KEEL_LOG_KEEPER_H

#include <stdbool.h>

#include "base/error.h"
#include "log/alias.h"

/* Somewhere to write: the spill, or a checkpoint's file of frames. */
struct keel_sink {
    enum keel_status (*write)(void *context, uint64_t offset, const void *bytes, size_t size,
                              struct keel_error *why);
    void *context;
};

enum { KEEL_NOTED_ORIGINALS = 2048 };

struct keel_keeper {
    struct keel_arena *arena;
    struct keel_sink spill;
    uint64_t spill_limit_bytes; /* for each rank */
    uint64_t spill_end;
    /* Where the frames of shared segments have been spilt. One that is forgotten is spilt again. */
    struct keel_spilt_original {
        uint64_t identity, at;
        int rank;
    } originals[KEEL_NOTED_ORIGINALS];
    struct keel_segment_copy unfolded;
};

void keel_keeper_init(struct keel_keeper *keeper, struct keel_arena *arena, struct keel_sink spill,
                      uint64_t spill_limit_bytes);

/* For a job on several hosts, before any rank starts: `hosts` gives each rank of the job its host's number,
 * `here` is this host's, and `password` is as in struct keel_shape. The other functions take this host's
 * ranks only. A rank's journal holds the frames that it took from other hosts, so a replay needs nothing of
 * their keepers, and the flags for far ranks in keel_keeper_spill stay false. */
void keel_keeper_place(struct keel_keeper *keeper, const int *hosts, int here, uint64_t password);

/* Gives this host's ranks the address that a far rank has sent in KEEL_LINK_ADDRESS. They connect anew, and
 * send again whatever it has not acknowledged. */
void keel_keeper_publish(struct keel_keeper *keeper, int rank, const void *address, size_t bytes);

/* Without logging, as in a new arena, ranks journal nothing and reuse a segment once it is read. Turn it
 * on only before any rank has started, or after keel_keeper_trim while all are still stopped. Never turn
 * it off during a replay. */
void keel_keeper_set_logging(struct keel_keeper *keeper, bool logging);

/* The rank raises one alarm when its log holds `alarm_bytes` or more, or is starved, and no more until it
 * is armed again. UINT64_MAX asks for starvation alone. A new arena is not armed. A rank that dies may take
 * an alarm with it, so arm its successor. */
void keel_keeper_arm(struct keel_keeper *keeper, int rank, uint64_t alarm_bytes);

struct keel_log_usage {
    uint64_t held_bytes;     /* memory that the rank cannot reuse yet */
    uint64_t capacity_bytes; /* the most that held_bytes can reach */
    uint64_t peak_bytes;     /* memory that the log has ever taken */
    uint64_t large_bytes;    /* the part of that in large slots */
    uint64_t growth_ns;      /* that the job has lost to getting that memory */
    uint64_t spilt_bytes;    /* since the last trim */
    uint64_t records;        /* grows with each new frame or input of the rank, not with a replayed one */
    bool starved;            /* the rank waits for a spill, a trim or the end of logging */
};

struct keel_log_usage keel_keeper_usage(const struct keel_keeper *keeper, int rank);

/* Frames from one rank to another, with their headers and padding. */
struct keel_flow {
    int32_t from, to;
    uint64_t bytes;
};

/* Tells what this host's ranks have sent since the last call, for each channel that has carried anything. It
 * may be called while they run. The ranks count only as they seal a segment; the open ones are measured here.
 */
void keel_keeper_traffic(struct keel_keeper *keeper, void (*tell)(void *context, struct keel_flow flow),
                         void *context);

/* Moves read segments of the rank's log to the spill, about `most_bytes` at most, and wakes the rank.
 * `replaying` has a flag for each rank that has not said KEEL_LINK_CAUGHT_UP since it was started or died:
 * frames from and to those stay where they are. Fails with KEEL_ERR_NO_SPACE at the spill's limit, or as
 * the sink does; what was moved before that stays valid. */
enum keel_status keel_keeper_spill(struct keel_keeper *keeper, int rank, const bool *replaying,
                                   uint64_t most_bytes, uint64_t *moved_bytes, struct keel_error *why);

/* Puts a copy of the stream's oldest segment that is not released into the spill, and releases it. */
enum keel_status keel_keeper_shelve(struct keel_keeper *keeper, int rank, int stream, const char *segment,
                                    size_t used, struct keel_error *why);

/* While all ranks are stopped: writes the rank's frames in flight, in order from offset 0. */
enum keel_status keel_keeper_save(struct keel_keeper *keeper, int rank, struct keel_sink file,
                                  struct keel_error *why);

/* After a commit, while all ranks are still stopped: gives up all that was read, and the spill. */
void keel_keeper_trim(struct keel_keeper *keeper);

/* For a rollback or a resume: puts what keel_keeper_save wrote into a new arena of the same shape.
 * Load every rank before starting any. */
enum keel_status keel_keeper_load(struct keel_keeper *keeper, int rank, const void *saved, size_t size,
                                  struct keel_error *why);

/* Sets the rank's attention (enum keel_attention, or 0) and wakes it. */
void keel_keeper_call(struct keel_keeper *keeper, int rank, uint32_t attention);

/* For the keeper's own files. */
void keel_keeper_empty_spill(struct keel_keeper *keeper);
/* Wakes the rank, which says again that it is starved if what was just done is not enough. */
void keel_keeper_relieve(const struct keel_keeper *keeper, int rank);

#endif
