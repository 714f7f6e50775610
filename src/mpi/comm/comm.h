/* Communicators, and the frames of calls made on them. */
#ifndef KEEL_MPI_COMM_COMM_H
#define KEEL_MPI_COMM_COMM_H

#include "collective/collective.h"
#include "mpi/attr/attr.h"
#include "mpi/core/call.h"
#include "mpi/group/group.h"

/* A communicator's context has its low bits clear. Adding one of these keeps kinds of traffic apart. */
enum keel_lane {
    KEEL_LANE_P2P,
    KEEL_LANE_COLLECTIVE,
    KEEL_LANE_WHOLE,       /* the team of both sides of an intercommunicator */
    KEEL_LANE_TAGGED,      /* constructors that only some members call */
    KEEL_LANE_LEADERS,     /* between the leaders who make an intercommunicator */
    KEEL_LANE_FOLLOWERS,   /* from those leaders to their groups */
    KEEL_LANE_PARTITIONED, /* the pairing of partitioned requests */
    KEEL_LANES = 8,
};

struct keel_comm {
    struct keel_subject subject;
    uint64_t context;
    int rank, size;               /* in the local group */
    struct keel_members partners; /* whom a source or destination names: the remote group if there is one */

    struct keel_group *local, *remote; /* references; `remote` is NULL in an intracommunicator */
    struct keel_team team;             /* for the program's collectives */
    struct keel_topology *topology;    /* a reference, or NULL */

    /* An intercommunicator's two groups as one, that with the lower first member first. */
    struct keel_group *both;
    struct keel_team whole;

    struct keel_send_buffer *buffer; /* for buffered sends, or NULL */
    unsigned assertions;             /* a bit for each hint that the program has set to true */
    struct keel_attrs attrs;
    char name[MPI_MAX_OBJECT_NAME];
};

/* NULL unless the world model is initialised and not finalised. */
extern struct keel_comm *keel_comm_world, *keel_comm_self;

/* NULL if the handle is bad. */
static inline struct keel_comm *keel_comm_find(MPI_Comm handle)
{
    if (handle == MPI_COMM_WORLD)
        return keel_comm_world;
    if (handle == MPI_COMM_SELF)
        return keel_comm_self;
    if (KEEL_UNLIKELY(!keel_is_open()))
        return NULL;
    return keel_handle_find(KEEL_KIND_COMM, KEEL_BITS(handle));
}

struct keel_comm *keel_arg_comm(struct keel_call *call, MPI_Comm handle, const char *argument);

struct keel_call keel_frame_on_bad_comm(const char *name, MPI_Comm handle, bool entered)
    __attribute__((cold));

/* No frame's address is taken here, so that the result is built in place and not copied. */
static inline struct keel_call keel_frame_on_comm(const char *name, MPI_Comm handle, bool entered)
{
    struct keel_comm *comm = keel_comm_find(handle);
    if (KEEL_UNLIKELY(!comm))
        return keel_frame_on_bad_comm(name, handle, entered);
    return (struct keel_call){.name = name, .subject = &comm->subject, .comm = comm, .entered = entered};
}

static inline struct keel_call keel_query_on_comm(const char *name, MPI_Comm handle)
{
    return keel_frame_on_comm(name, handle, false);
}

static inline struct keel_call keel_call_on_comm(const char *name, MPI_Comm handle)
{
    keel_call_enter(name);
    return keel_frame_on_comm(name, handle, true);
}

/* Require call->comm to be of one sort, and return whether the call is still free of errors. */
bool keel_arg_intracomm(struct keel_call *call);
bool keel_arg_intercomm(struct keel_call *call);

static inline bool keel_arg_tag(struct keel_call *call, int tag, const char *argument)
{
    if (KEEL_UNLIKELY(tag < 0))
        keel_call_fail(call, MPI_ERR_TAG, "%s is negative (%d)", argument, tag);
    return keel_call_ok(call);
}

static inline MPI_Comm keel_comm_handle(const struct keel_comm *comm)
{
    return comm ? KEEL_HANDLE(MPI_Comm, comm->subject.object.handle) : MPI_COMM_NULL;
}

static inline void keel_comm_retain(struct keel_comm *comm)
{
    keel_retain(&comm->subject.object);
}

static inline void keel_comm_release(struct keel_comm *comm)
{
    keel_release(&comm->subject.object);
}

/* Runs one collective to its end. */
void keel_team_run(struct keel_call *call, struct keel_team *team, struct keel_collective collective);

/* Collective over `parent`. The result has a handle and the parent's error handler, and no attributes or
 * topology. It goes to the program, or with keel_object_free. NULL means an error, or a colour of
 * MPI_UNDEFINED. Windows and files take a clone, and may use its contexts as they like. */
struct keel_comm *keel_comm_clone(struct keel_call *call, struct keel_comm *parent);
struct keel_comm *keel_comm_divide(struct keel_call *call, struct keel_comm *parent, int colour, int key);

#endif
