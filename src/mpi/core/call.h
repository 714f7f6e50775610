/* The frame of one MPI call: the way into Keel and out, the first error, and who hears of it.
 *
 *     struct keel_call call = keel_call_on_comm("MPI_Send", comm);
 *     struct keel_data data = keel_arg_data(&call, buf, count, type);
 *     struct keel_route to = keel_arg_dest(&call, dest, tag);
 *     if (keel_call_ok(&call))
 *         ...
 *     return keel_call_end(&call);
 *
 * Every keel_arg_ function may be called after another has failed; its result then means nothing. */
#ifndef KEEL_MPI_CORE_CALL_H
#define KEEL_MPI_CORE_CALL_H

#include "mpi/core/handle.h"
#include "rank/gate.h"
#include "rank/stall.h"

struct keel_comm;

struct keel_call {
    const char *name;
    struct keel_subject *subject; /* whose error handler is run; NULL for that of MPI_COMM_SELF */
    struct keel_comm *comm;       /* set by keel_call_on_comm; NULL if the handle was bad */
    int err;                      /* an MPI error code */
    bool entered;                 /* false in a query */
    bool holds_subject;           /* see keel_call_blame */
};

/* The world model, if it is initialised and not finalised, and each open session count one. */
extern _Atomic int keel_open_models;

static inline bool keel_is_open(void)
{
    return atomic_load_explicit(&keel_open_models, memory_order_relaxed) != 0;
}

/* Records an error unless the call has one already. The text names the argument and
 * its value; the call's name is put before it. */
void keel_call_fail(struct keel_call *call, int error_class, const char *format, ...)
    __attribute__((format(printf, 3, 4), cold));

/* The same for a code that exists already, such as a callback's result. MPI_SUCCESS is no error. */
static inline void keel_call_adopt(struct keel_call *call, int code)
{
    if (call->err == MPI_SUCCESS)
        call->err = code;
}

/* For a call that has just failed: raises the error on `subject`, which is kept alive until then. */
void keel_call_blame(struct keel_call *call, struct keel_subject *subject) __attribute__((cold));

void keel_call_fail_closed(struct keel_call *call) __attribute__((cold));
struct keel_call keel_frame_closed(const char *name, bool entered) __attribute__((cold));
int keel_call_raise(struct keel_call *call) __attribute__((cold));

static inline bool keel_call_ok(const struct keel_call *call)
{
    return KEEL_LIKELY(call->err == MPI_SUCCESS);
}

static inline void keel_call_enter(const char *name)
{
    keel_gate_enter();
    keel_calling = name;
}

/* For the few calls that are legal before initialisation and after finalisation. */
static inline struct keel_call keel_call_anytime(const char *name)
{
    keel_call_enter(name);
    return (struct keel_call){.name = name, .entered = true};
}

static inline struct keel_call keel_call_begin(const char *name)
{
    keel_call_enter(name);
    if (KEEL_UNLIKELY(!keel_is_open()))
        return keel_frame_closed(name, true);
    return (struct keel_call){.name = name, .entered = true};
}

/* A query only reads, and does not enter Keel unless it fails: other threads may make one at any time
 * without costing the cover. It must not allocate, retain, or use the engine. */
static inline struct keel_call keel_query_anytime(const char *name)
{
    return (struct keel_call){.name = name};
}

static inline struct keel_call keel_query_begin(const char *name)
{
    return keel_is_open() ? keel_query_anytime(name) : keel_frame_closed(name, false);
}

/* Leaves Keel, runs the error handler if the call failed, and gives the call's result. */
static inline int keel_call_end(struct keel_call *call)
{
    if (!keel_call_ok(call))
        return keel_call_raise(call);
    if (call->entered)
        keel_gate_leave();
    return MPI_SUCCESS;
}

/* Bracket a callback of the program's that runs directly under a call (not from the engine), so that its
 * files, clocks and MPI calls are treated as the program's. Anything may change in between. */
static inline void keel_callback_begin(void)
{
    keel_rank_leave();
}

static inline void keel_callback_end(void)
{
    keel_rank_enter();
}

/* These return whether the call is still free of errors. */

static inline bool keel_arg_pointer(struct keel_call *call, const void *pointer, const char *argument)
{
    if (KEEL_UNLIKELY(!pointer)) {
        keel_call_fail(call, MPI_ERR_ARG, "%s is a null pointer", argument);
        return false;
    }
    return keel_call_ok(call);
}

static inline bool keel_arg_count(struct keel_call *call, MPI_Count count, const char *argument)
{
    if (KEEL_UNLIKELY(count < 0)) {
        keel_call_fail(call, MPI_ERR_COUNT, "%s is negative (%lld)", argument, (long long)count);
        return false;
    }
    return keel_call_ok(call);
}

/* An array of `length` elements, which may be NULL if there are none. */
static inline bool keel_arg_array(struct keel_call *call, const void *array, MPI_Count length,
                                  const char *argument)
{
    return length > 0 ? keel_arg_pointer(call, array, argument) : keel_call_ok(call);
}

/* Fails with the kind's error class, for a handle that names no object. */
void keel_call_fail_handle(struct keel_call *call, enum keel_kind kind, uintptr_t bits, const char *argument)
    __attribute__((cold));

/* The object that a handle of the table names, or NULL and an error. */
static inline void *keel_arg_object(struct keel_call *call, enum keel_kind kind, uintptr_t bits,
                                    const char *argument)
{
    void *object = keel_handle_find(kind, bits);
    if (KEEL_UNLIKELY(!object))
        keel_call_fail_handle(call, kind, bits, argument);
    return object;
}

/* Zeroed memory for free(), or NULL and MPI_ERR_NO_MEM. It is not NULL for a count of 0. */
void *keel_call_alloc(struct keel_call *call, size_t count, size_t bytes);

/* A copy for free(), or NULL and MPI_ERR_NO_MEM. */
char *keel_call_copy_text(struct keel_call *call, const char *text);

/* keel_handle_add, with an error in place of 0. */
static inline uint32_t keel_call_add_handle(struct keel_call *call, enum keel_kind kind, void *object)
{
    uint32_t handle = keel_handle_add(kind, object);
    if (KEEL_UNLIKELY(!handle))
        keel_call_fail(call, MPI_ERR_NO_MEM,
                       "no memory or no handle is left: a rank can hold %d requests, communicators, "
                       "datatypes and other objects; free those not in use",
                       KEEL_MOST_HANDLES);
    return handle;
}

/* Zeroed memory that begins with a keel_object, which has a handle and one reference; or NULL and an
 * error. `destroy` ends by calling free(). */
void *keel_object_create(struct keel_call *call, enum keel_kind kind, size_t bytes,
                         void (*destroy)(struct keel_object *object));

/* Gives a program a string: at most `capacity` bytes with the terminator. Returns the length copied. */
int keel_copy_string(char *to, size_t capacity, const char *from);

/* The body of every function that Keel does not have. */
int keel_mpi_unsupported(const char *name);

#endif
