/* Windows, and what the files of one-sided communication call in each other. */
#ifndef KEEL_MPI_WINDOW_WINDOW_H
#define KEEL_MPI_WINDOW_WINDOW_H

#include "mpi/comm/comm.h"
#include "mpi/request/task.h"
#include "mpi/window/order.h"

/* What a member tells the others when the window is made. */
struct keel_window_share {
    int64_t bytes, unit;
};

/* This rank's lock on a target. */
enum keel_lock {
    KEEL_UNLOCKED,
    KEEL_LOCK_PROMISED, /* by MPI_Win_lock_all; asked for with the first order */
    KEEL_LOCK_ASKED,
    KEEL_LOCK_WAIVED, /* by MPI_MODE_NOCHECK */
};

/* Another member, or this one. */
struct keel_window_peer {
    /* As a target. */
    size_t pending;   /* orders not complete here */
    uint8_t lock;     /* enum keel_lock */
    bool unconfirmed; /* it has been sent changes that it may not have made yet */
    bool accessed;    /* it is in the group of MPI_Win_start */
    int posts;        /* KEEL_ORDER_POSTED that no MPI_Win_start has used */
    char *base;       /* of its part of a shared window */

    /* As an origin. */
    struct keel_link errands; /* its orders that are not done, the first being carried out */
    struct keel_link locker;  /* in the window's `lockers` while that one waits for the lock */
    bool holds_exclusive;
    bool strayed; /* see KEEL_ORDER_LOCK_SHARED */
};

struct keel_region {
    uintptr_t start, end;
};

struct keel_window {
    struct keel_subject subject;
    struct keel_comm *comm; /* a clone */
    char *base;
    MPI_Aint bytes;
    int unit, flavor, model;
    struct keel_window_share *shares;
    struct keel_window_peer *peers;

    void *allocated; /* for free(), or NULL */
    void *mapped;    /* all parts of a shared window, or NULL */
    uint64_t mapped_key, mapped_bytes;
    struct keel_region *regions; /* attached to a dynamic window, in order */
    size_t region_count, region_room;

    /* As an origin. */
    size_t pending;
    bool fenced;       /* a fence allows access */
    bool fence_in_use; /* and there has been some */
    bool started, locked_all;
    int locks;      /* by MPI_Win_lock */
    int strayed_at; /* 1 + a target at which an order fell outside the window, or 0 */

    /* As a target. */
    struct keel_request listener;
    struct keel_order_message inbox;
    size_t errands;
    int lock_holders; /* -1 for an exclusive one */
    struct keel_link lockers;
    bool exposed;
    int completions_due;

    struct keel_info *hints;
    struct keel_attrs attrs;
    char name[MPI_MAX_OBJECT_NAME];
};

/* Begins a call; `*window` is NULL only if it has failed. */
static inline struct keel_call keel_call_on_window(const char *name, MPI_Win handle,
                                                   struct keel_window **window)
{
    struct keel_call call = keel_call_begin(name);
    *window = keel_arg_object(&call, KEEL_KIND_WIN, KEEL_BITS(handle), "win");
    call.subject = (struct keel_subject *)*window;
    return call;
}

/* Whether `rank` is a member or MPI_PROC_NULL, and the call still free of errors. */
static inline bool keel_arg_target(struct keel_call *call, const struct keel_window *window, int rank,
                                   const char *argument)
{
    if (keel_call_ok(call) && rank != MPI_PROC_NULL && (rank < 0 || rank >= window->comm->size))
        keel_call_fail(call, MPI_ERR_RANK, "%s is %d, and the window has ranks 0 to %d", argument, rank,
                       window->comm->size - 1);
    return keel_call_ok(call);
}

/* Messages of the window's own, to and from a member. */
static inline struct keel_envelope keel_window_envelope(const struct keel_window *window, int source,
                                                        enum keel_window_tag tag)
{
    return (struct keel_envelope){.context = window->comm->context, .source = source, .tag = tag};
}

static inline enum keel_post keel_window_send(const struct keel_window *window, struct keel_request *request,
                                              int member, enum keel_window_tag tag,
                                              const struct keel_data *data)
{
    return keel_engine_send(keel_self.engine, request, keel_member(&window->comm->partners, member),
                            keel_window_envelope(window, window->comm->rank, tag), data, KEEL_SEND_CHANGING);
}

static inline enum keel_post keel_window_recv(const struct keel_window *window, struct keel_request *request,
                                              int member, enum keel_window_tag tag,
                                              const struct keel_data *data)
{
    return keel_engine_recv(keel_self.engine, request, keel_window_envelope(window, member, tag), data);
}

/* origin.c */
struct keel_window_access {
    int target;
    struct keel_window_order order;   /* `layout_bytes` and `operand_bytes` are filled in */
    const struct keel_layout *layout; /* at the target, or NULL */
    struct keel_data operand;         /* copied at once if the order is whole */
    struct keel_data result;          /* of an order that is replied to with data */
    struct keel_task *task;           /* to complete once the buffers are free, or NULL */
};

void keel_origin_issue(struct keel_call *call, struct keel_window *window,
                       const struct keel_window_access *access);
void keel_origin_signal(struct keel_call *call, struct keel_window *window, int target,
                        enum keel_order_kind kind, bool confirm);

/* target.c */
void keel_target_open(struct keel_window *window);
void keel_target_close(struct keel_window *window);

/* regions.c: whether these packed bytes lie in memory attached to a dynamic window. */
bool keel_regions_hold(const struct keel_window *window, const struct keel_data *data);

/* epoch.c: whether `target` may be accessed now. It asks for a promised lock. */
bool keel_epoch_admits(struct keel_call *call, struct keel_window *window, int target);
bool keel_epoch_all_closed(struct keel_call *call, const struct keel_window *window);
void keel_epoch_drain(struct keel_call *call, struct keel_window *window);

/* properties.c */
void keel_window_take_hints(struct keel_call *call, struct keel_window *window,
                            const struct keel_info *hints);

/* The whole of MPI_Win_set_attr and MPI_Win_get_attr, for any language. */
int keel_win_attr_set(const char *name, MPI_Win win, int keyval, enum keel_language language, void *value);
int keel_win_attr_get(const char *name, MPI_Win win, int keyval, enum keel_language language, void *value,
                      int *flag);

#endif
