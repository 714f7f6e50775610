/* The rank's process-wide state, and what this layer's files call in each other. */
#ifndef KEEL_RANK_PROCESS_H
#define KEEL_RANK_PROCESS_H

#include "engine/progress.h"
#include "image/image.h"
#include "rank/gate.h"
#include "rank/link.h"
#include "rank/rank.h"
#include "transport/shm.h"

#pragma GCC visibility push(hidden)

/* Who the agent started. It fits an image's note. */
struct keel_papers {
    int rank, incarnation;
    char agent[108];
};

struct keel_process {
    struct keel_engine engine;
    struct keel_shm shm;
    int link_fd; /* -1 without an agent */
    int commons_fd;
    void *spill;
    size_t spill_bytes;

    bool joined, forked;
    bool alone; /* under keel replay */
    bool protect, crowded;
    bool homing;    /* see home.c */
    bool caught_up; /* and the agent has been told */
    bool may_exit, parked;
    unsigned open_interfaces;
    bool networked; /* some rank is on another host */
    bool opening_transport;
    bool polls_providers; /* see keel_collectives_poll */
    char transport_name[16], interface[16];
    _Atomic unsigned stops, restores;
};

extern struct keel_process keel_process;

static inline bool keel_attention_is(enum keel_attention what)
{
    return atomic_load_explicit(keel_gate.attention, memory_order_relaxed) & what;
}

/* agent.c: the link. Raw system calls only. If the agent has gone, these end the process. */
bool keel_papers_read(struct keel_papers *papers);
enum keel_status keel_agent_connect(const struct keel_papers *papers, struct keel_error *why);
void keel_agent_send_bytes(const void *bytes, size_t size);
void keel_agent_send(struct keel_link_message message, const char *text);
void keel_agent_receive(struct keel_link_message *message, int fds[KEEL_LINK_MAX_FDS]);
_Noreturn void keel_agent_last_words(struct keel_link_message message, const char *text);

/* alone.c */
_Noreturn void keel_alone_halt(int status, const char *what, const char *detail);
void keel_alone_idle(void); /* a wait or a test has found nothing */

/* join.c */
enum keel_status keel_process_greet(const struct keel_papers *papers, bool *stop_now, struct keel_error *why);
void keel_process_settle(void);

/* gate.c */
/* keel_rank_enter, for the thread that called last, if that need not wait. */
bool keel_gate_enter_as_caller(void);
bool keel_gate_contended(void);
/* Whether a second thread has ever called. */
static inline bool keel_gate_is_shared(void)
{
    return atomic_load(&keel_gate.shared);
}

bool keel_gate_queues_on(uintptr_t futex);
void keel_gate_let_others_in(void);
bool keel_gate_still(void); /* while frozen: whether no other thread was in the middle of a call or a hold */
void keel_gate_close(void); /* the program is over: other threads wait before each hold, so as to be ended */
void keel_gate_after_fork(void);
void keel_gate_stop_if_asked(void); /* for a thread outside Keel; one inside gets to a checkpoint by itself */

/* wait.c */
struct keel_idleness {
    unsigned polls;
    uint64_t since_ns, sleep_ns;
};
void keel_idle(struct keel_idleness *idleness);
void keel_rouse(struct keel_idleness *idleness);

/* home.c */
void keel_home_reset(void);
void keel_home_return(uint64_t now_ns); /* for a rank that waits on a crowded host */

/* stall/. A wait with no timeout calls the first each time round once it has begun to sleep, with `ready`
 * NULL if `argument` is a request. */
void keel_stall_sleep(keel_ready_fn *ready, void *argument);
void keel_stall_wake(void);
void keel_stall_ignore_thread(void); /* the calling one is a transport's */

/* checkpoint.c */
void keel_checkpoint_first(void);
void keel_checkpoint_stop(void);
void keel_checkpoint_restore_if_asked(void);
/* Inside Keel: ends all other threads, and says if there were `any`. False: one is busy, so try again. */
bool keel_checkpoint_end_other_threads(bool *any);

/* network.c */
void keel_network_attend(void);
bool keel_network_owns(int fd); /* whether a transport's library made this socket; raw system calls only */
void keel_network_claim(int fd);
void keel_network_linger(void);
void keel_network_deliver(void);
void keel_network_sleep(uint64_t timeout_ns);

/* shared.c */
#define KEEL_SHARED_REASON "it shares memory with other ranks"
enum { KEEL_SHARED_MOST_MAPPINGS = 4096 };
size_t keel_shared_ranges(struct keel_range *ranges); /* how many; `ranges` may be NULL */
enum keel_status keel_shared_remap(struct keel_error *why);

/* Inside Keel, between two inputs: does what the engine's state or the agent asks for. */
static inline void keel_process_attend(void)
{
    if (KEEL_UNLIKELY(keel_process.engine.unsettled))
        keel_process_settle();
    if (KEEL_UNLIKELY(keel_attention_is(KEEL_ATTENTION_STOP)))
        keel_checkpoint_stop();
    if (keel_gate.uses_network && !keel_process.engine.wire.online)
        keel_network_attend();
}

#pragma GCC visibility pop

#endif
