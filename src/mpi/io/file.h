/* Open files, and the frames of calls made on them. Every system call on a file is announced to
 * rank/files.h first, which is what takes the file back in a recovery. */
#ifndef KEEL_MPI_IO_FILE_H
#define KEEL_MPI_IO_FILE_H

#include "mpi/io/shared.h"
#include "mpi/io/view.h"

/* What a process tells the others in a collective access. */
struct keel_share {
    struct keel_reach reach;
    int64_t buffer_bytes; /* its hint; 0 if it does not want writes gathered */
};

struct keel_file {
    struct keel_subject subject;
    struct keel_comm *comm; /* a clone, for this file alone */
    char *path;             /* absolute, as the program may change its directory */
    int fd, amode;
    bool atomic;
    bool unsynced;

    bool gathers_writes; /* the hint collective_buffering */
    size_t buffer_bytes; /* the hint cb_buffer_size */

    struct keel_view view;
    MPI_Offset pointer; /* the individual one, in etypes */
    struct keel_shared_state shared;
    struct keel_share *shares; /* room for one from each process */

    unsigned split_access; /* the split collective that has begun, or 0 */
    size_t split_bytes;
};

/* `*file` is NULL only if the call has failed. */
struct keel_call keel_call_on_file(const char *name, MPI_File handle, struct keel_file **file);

/* Fails the call with the class that fits errno. `deed` completes "cannot ...". */
void keel_io_fail(struct keel_call *call, const char *deed, const char *path) __attribute__((cold));

/* Fails if the file was opened with MPI_MODE_SEQUENTIAL; returns whether the call is free of errors. */
bool keel_file_check_seekable(struct keel_call *call, const struct keel_file *file);
bool keel_file_check_writable(struct keel_call *call, const struct keel_file *file);

/* 0 after an error. */
MPI_Offset keel_file_size(struct keel_call *call, const struct keel_file *file);

/* Takes the hints that Keel uses from `info`, and ignores values that make no sense. */
void keel_file_take_hints(struct keel_call *call, struct keel_file *file, MPI_Info info);

/* These are collective, and a process whose call has failed takes part too, so that none is left waiting. */

void keel_io_run(struct keel_call *call, struct keel_comm *comm, struct keel_collective collective);

/* Fails the call on all processes if it has failed on any, or if `value` differs between them.
 * `argument` names it, and is NULL if there is nothing to compare. Returns whether all is well. */
bool keel_io_agree(struct keel_call *call, struct keel_comm *comm, int64_t value, const char *argument);

/* Gives every process the first one's `value`. */
int64_t keel_io_share(struct keel_call *call, struct keel_comm *comm, int64_t value);

#endif
