/* What the processes of a file share: the shared pointer, and the lock of atomic mode.
 *
 * The first process keeps both in its memory, and its engine answers the others' messages. So they replay
 * and roll back with everything else, and a death leaves no lock behind. */
#ifndef KEEL_MPI_IO_SHARED_H
#define KEEL_MPI_IO_SHARED_H

#include "mpi/comm/comm.h"

/* Wide fields, so that a message has no padding. */
struct keel_shared_message {
    int64_t kind, value;
    int64_t reply_tag;
};

struct keel_shared_state {
    struct keel_comm *comm; /* borrowed */
    int32_t last_tag;

    /* On the first process only. */
    MPI_Offset pointer;
    bool locked;
    struct keel_link waiting; /* for the lock, oldest first */
    struct keel_request listener;
    struct keel_shared_message heard;
};

/* Both are local. All processes have stopped using the state before any calls the second. */
void keel_shared_state_init(struct keel_shared_state *shared, struct keel_comm *comm, MPI_Offset pointer);
void keel_shared_state_fini(struct keel_shared_state *shared);

/* These wait for the first process to be inside an MPI call. */

/* Moves the pointer on, and returns where it was. */
MPI_Offset keel_shared_advance(struct keel_shared_state *shared, MPI_Offset etypes);
void keel_shared_lock(struct keel_shared_state *shared);
void keel_shared_unlock(struct keel_shared_state *shared);

#endif
