/* What the constructors of communicators share.
 *
 * A context is never used twice, so it needs no agreement: one member mints it from its rank in the job
 * and a counter, and tells the others. Groups that have no member in common may share one. */
#ifndef KEEL_MPI_COMM_MAKE_H
#define KEEL_MPI_COMM_MAKE_H

#include "mpi/comm/comm.h"
#include "mpi/info/info.h"

uint64_t keel_context_mint(void);

/* Sets keel_comm_world and keel_comm_self. */
void keel_comms_open_world(struct keel_call *call);

/* A communicator with a handle, which takes its own references; NULL once the call has failed. This process
 * is in `local`. `remote` is NULL for an intracommunicator. */
struct keel_comm *keel_comm_make(struct keel_call *call, struct keel_group *local, struct keel_group *remote,
                                 uint64_t context, struct keel_errhandler *errhandler);

/* For a communicator that was made before its context was known. */
void keel_comm_set_context(struct keel_comm *comm, uint64_t context);

/* All the processes of a communicator, on both sides if it has two. */
static inline struct keel_team *keel_comm_everyone(struct keel_comm *comm)
{
    return comm->remote ? &comm->whole : &comm->team;
}

/* Collective over `comm`: a new context, the same on all. */
uint64_t keel_comm_share_context(struct keel_call *call, struct keel_comm *comm);

/* Notes the hints that Keel knows. `comm` and `info` may be NULL. */
void keel_comm_take_hints(struct keel_comm *comm, const struct keel_info *info);

/* Ends a constructor: gives the program `comm`, or MPI_COMM_NULL if that is NULL. */
int keel_comm_give_and_end(struct keel_call *call, struct keel_comm *comm, MPI_Comm *handle);

/* A line between processes that have no communicator of their own yet. */
struct keel_line {
    uint64_t context;
    int tag;
};

/* The line of the constructors that are told apart by a string. */
struct keel_line keel_arg_stringtag(struct keel_call *call, const char *stringtag);

/* Sends to a rank of the job, and receives from it, at once. */
void keel_line_swap(struct keel_line line, int place, struct keel_data mine, struct keel_data theirs);

/* Collective over `group`: all get the data of its member `root`. */
void keel_line_spread(struct keel_line line, const struct keel_group *group, int root, struct keel_data data);

#endif
