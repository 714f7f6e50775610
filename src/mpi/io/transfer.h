/* Moves bytes between memory and the places of a view. Each function does nothing once the call has
 * failed, and returns how many bytes it moved: fewer than asked for at the end of the file or an error. */
#ifndef KEEL_MPI_IO_TRANSFER_H
#define KEEL_MPI_IO_TRANSFER_H

#include "mpi/io/file.h"

struct keel_transfer {
    struct keel_file *file;
    MPI_Offset position;
    struct keel_data data;   /* in the file's representation */
    struct keel_reach reach; /* of the two above */
};

size_t keel_transfer_read(struct keel_call *call, const struct keel_transfer *transfer);
size_t keel_transfer_write(struct keel_call *call, const struct keel_transfer *transfer);

/* Collective, also for a process whose call has failed. Every process has entered before any writes, and
 * has written before any returns. Short runs of different processes that adjoin are written as one. */
size_t keel_transfer_write_all(struct keel_call *call, const struct keel_transfer *transfer);

/* One run, which has been announced. */
size_t keel_file_write_run(struct keel_call *call, struct keel_file *file, MPI_Offset place,
                           const char *bytes, size_t count);

#endif
