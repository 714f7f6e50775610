/* What all of MPI's reads and writes have in common. They differ in where they begin, in whether they
 * are collective, and in how they hand over the result; each does its work before it returns. */
#ifndef KEEL_MPI_IO_ACCESS_H
#define KEEL_MPI_IO_ACCESS_H

#include <mpi.h>

enum keel_access_flag {
    KEEL_READ = 1,
    KEEL_WRITE = 2,
    KEEL_AT = 4,     /* at `offset`; without this or the next, at the individual pointer */
    KEEL_SHARED = 8, /* at the shared pointer */
    KEEL_ALL = 16,   /* every process makes the call, and it may wait for the others */
    KEEL_ORDERED = KEEL_SHARED | KEEL_ALL,
};

struct keel_access {
    const char *name;
    unsigned flags;
    MPI_File fh;
    MPI_Offset offset;
    const void *buffer;
    MPI_Count count;
    MPI_Datatype datatype;
};

/* Each is a whole call. */
int keel_access_now(struct keel_access access, MPI_Status *status);
int keel_access_start(struct keel_access access, MPI_Request *request);
int keel_access_begin(struct keel_access access);
int keel_access_end(const char *name, unsigned flags, MPI_File fh, MPI_Status *status);

#endif
