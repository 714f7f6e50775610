/* A file's view: which of its bytes a process sees, and how values are represented in them.
 * A position counts the visible bytes; a place counts all the bytes of the file. */
#ifndef KEEL_MPI_IO_VIEW_H
#define KEEL_MPI_IO_VIEW_H

#include "mpi/io/datarep.h"

struct keel_view {
    MPI_Offset displacement;
    struct keel_type *etype, *filetype; /* references */
    const struct keel_datarep *datarep;
    MPI_Offset etype_bytes;           /* in the file; at least 1 */
    const struct keel_layout *layout; /* of the filetype in the file; a reference */
};

/* An etype or a filetype. */
struct keel_type *keel_arg_view_type(struct keel_call *call, MPI_Datatype handle, bool writable,
                                     const char *argument);

/* Checks the types against each other. If the call fails, the result holds nothing. */
struct keel_view keel_view_make(struct keel_call *call, MPI_Offset displacement, struct keel_type *etype,
                                struct keel_type *filetype, const struct keel_datarep *datarep);
void keel_view_fini(struct keel_view *view);

/* The places that a range of positions touches. */
struct keel_reach {
    int64_t low, high;
    int64_t bytes, runs;
    int64_t ascending; /* whether each run begins after the one before has ended */
};

/* Fails if any of them lies outside what a file can hold. */
struct keel_reach keel_view_reach(struct keel_call *call, const struct keel_view *view, MPI_Offset position,
                                  size_t bytes);

/* The position of an offset in etypes, and the place of a position. Both give 0 after an error. */
MPI_Offset keel_view_position(struct keel_call *call, const struct keel_view *view, MPI_Offset offset);
MPI_Offset keel_view_place(struct keel_call *call, const struct keel_view *view, MPI_Offset position);

/* The offset of the first etype that begins at or after the end of a file of this size. */
MPI_Offset keel_view_end(const struct keel_view *view, MPI_Offset file_bytes);

#endif
