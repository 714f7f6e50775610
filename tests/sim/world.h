/* The simulated job: what a seed has chosen, the machines, the store, and what the parts call in each other.
 *
 * The layers under test are the real ones. What stands in for src/rank and src/job follows those closely,
 * and each file says which. */
#ifndef KEEL_SIM_WORLD_H
#define KEEL_SIM_WORLD_H

#include "collective/aggregation/quotas.h"
#include "engine/direct/direct.h"
#include "engine/progress.h"
#include "heap.h"
#include "task.h"
#include "trace.h"

enum { MOST_HOSTS = 5, MOST_RANKS = 4096 };

/* Odds are "one in so many", or 0 for never. */
struct scenario {
    int ranks, hosts;
    int members; /* the program's ranks; the rest are aggregators */
    struct keel_quotas quotas;
    enum keel_direct_path direct_path;
    bool crowded;
    bool fleet; /* agents are apart from the coordinator, as with --hosts */
    bool heavy; /* its messages are long enough to fill the logs */
    bool wrapped, reuses_addresses;
    enum keel_protection protection;
    uint64_t log_limit_bytes, spill_limit_bytes, slice_bytes, interval_ns;
    uint64_t magnification; /* of the logs, as the protocol is told of them: it heeds only large ones */
    uint64_t growth_ns;
    uint64_t link_ns, network_ns, disk_ns, restart_ns; /* usual delays */
    unsigned turn_bits, faults;
    unsigned break_odds, loss_odds, refusal_odds, disk_odds, memory_odds;
};

/* All of a rank that an image holds, but for its stack just below and its heap just above. */
struct process {
    struct keel_arena arena;
    struct keel_engine engine;
    bool caught_up, may_exit, networked, sharing, told_parked;
    size_t deeds; /* its length of history */
};

struct image {
    struct vector memory, frames;
    struct continuation continuation;
    uint64_t round, frames_round; /* in which each was written whole, or 0 */
    bool sharing;
};

enum answer { ANSWER_NONE, ANSWER_WELCOME, ANSWER_SAVE, ANSWER_GO_ON };

/* A rank's place in the job. */
struct seat {
    int rank;
    struct task task;
    struct process *process;
    struct image images[2];

    struct host *host;
    bool alive, restored, computing;
    enum answer answer; /* from its agent, and not yet read */
    bool stop_now;      /* with WELCOME */
    uint64_t round;     /* with SAVE, as is the set of images */
    int set;
    uint64_t launches, seal; /* the second is of its signatures, as in src/rank/attach.c */
    const char *doing;
    bool replayed_wildly; /* this incarnation has read in a replay what no journal holds */

    /* The agent's. */
    bool linked, waiting, by_keel, wants_spill, unwrapped;
};

struct host {
    int number;
    struct task task;
    struct mailbox links, orders, reports; /* from its ranks; from and to the coordinator */
    struct keel_arena arena;
    struct keel_keeper keeper;
    struct vector spill;
    bool replaying[MOST_RANKS];
    int ranks; /* that the coordinator has placed here */
    bool stopping, stop_now;
    uint64_t era, spill_ns;
    int next_to_spill;

    uint64_t cut_until_ns, lost_ns; /* the second is when the coordinator gives it up */
    bool gone, evacuating;
};

struct store {
    uint64_t checkpoint, round; /* the committed one */
    int set;
    bool coverable;
};

struct coordinator {
    struct task task;
    struct keel_recovery recovery;
    struct mailbox requests, pending;
    bool stepping, finished;
    uint64_t began_ns, era, round;
    int places[MOST_RANKS];
};

/* clang-format off */
#define SIM_TALLIES(X) \
    X(kills, "ranks killed") \
    X(kills_in_replay, "  in a replay") \
    X(kills_in_checkpoint, "  in a checkpoint") \
    X(hosts_lost, "hosts lost") \
    X(replays, "replays") \
    X(divergences, "  that diverged") \
    X(rollbacks, "rollbacks") \
    X(resumptions, "jobs resumed") \
    X(checkpoints, "checkpoints") \
    X(failed_checkpoints, "checkpoints given up") \
    X(spills, "spills") \
    X(full_logs, "losses of cover to full logs") \
    X(breaks, "connections broken") \
    X(messages, "messages checked") \
    X(attached, "  read by cross-memory attach") \
    X(borrowed, "  read by RDMA") \
    X(collectives, "collectives checked") \
    X(offloaded, "  done by aggregators")
/* clang-format on */

struct tally {
#define X(name, label) uint64_t name;
    SIM_TALLIES(X)
#undef X
};

struct world {
    struct scenario scenario;
    struct seat *seats;
    struct host hosts[MOST_HOSTS];
    struct coordinator coordinator;
    struct store store;
    uint64_t advanced_ns; /* when a program last got on, or something was done to the job */
    struct tally tally;   /* of all jobs */
};

extern struct world world;

#define EACH_SEAT(seat) \
    for (struct seat * (seat) = world.seats; (seat) < world.seats + world.scenario.ranks; (seat)++)
#define EACH_HOST(each) \
    for (struct host * (each) = world.hosts; (each) < world.hosts + world.scenario.hosts; (each)++)

static inline struct seat *own_seat(void)
{
    return KEEL_CONTAINER_OF(sim_current, struct seat, task);
}

/* world.c */
/* Runs the job of one seed to its end, or fails. `ranks` is 0 for the seed's choice. */
void world_run(uint64_t seed, int ranks);
const char *world_keep(const char *text); /* until the job's end */
char *world_arena_memory(const struct keel_arena *arena);

/* process.c */
void process_create(struct seat *seat, int rank);
void process_launch(struct seat *seat, struct host *host, const struct image *image);
void process_save(struct seat *seat, struct image *image);
void process_end(struct seat *seat); /* without a word to its agent */
void process_kill(struct seat *seat, int signal);

/* rank.c */
void rank_main(void *seat);

/* agent.c */
void agent_start(struct host *host);
void agent_obey(struct host *host, const struct note *order);
void agent_die(struct host *host); /* with its ranks */

/* coordinator.c */
void coordinator_start(void); /* from the store's checkpoint, if it has one */
void coordinator_hear(struct host *host, struct note note);
void coordinator_request(enum keel_event_kind kind);
uint64_t coordinator_due_ns(void);
void coordinator_serve(void); /* does one thing that is due */

/* network.c */
void network_reset(void);
struct keel_transport *network_open(uint64_t *address);
void network_forget(int rank);                                   /* whose process has ended */
uint64_t network_due_ns(const struct keel_transport *transport); /* of the running rank */

/* faults.c */
void faults_reset(uint64_t expected_calls);
void faults_note_call(void);
void faults_note_action(const struct keel_action *action);
void faults_after_turn(struct task *task);
/* For the faults that come by chance. Each job has a few only, so that it can end. */
bool faults_befall(unsigned odds);

/* judge.c: all promises but the first, which is history.h's. */
struct excuses {
    bool crashed, short_of_memory;
};
extern struct excuses excuses;
void judge_reset(void);
void judge_event(const struct keel_event *event);
void judge_action(const struct keel_event *cause, const struct keel_action *action);
_Noreturn void judge_stuck(const char *how);

#endif
