/* How values are represented in a file: as in memory, as external32, or as the program has registered.
 * The functions that take a call may run the program's callbacks, and do nothing once it has failed. */
#ifndef KEEL_MPI_IO_DATAREP_H
#define KEEL_MPI_IO_DATAREP_H

#include "mpi/datatype/type.h"

/* Lives for as long as the process. */
struct keel_datarep {
    char name[MPI_MAX_DATAREP_STRING];
    enum { KEEL_DATAREP_NATIVE, KEEL_DATAREP_EXTERNAL32, KEEL_DATAREP_REGISTERED } kind;
    const struct keel_datarep *next;

    /* Of a registered one. A conversion that is NULL copies the bytes. */
    keel_callback *read, *write;
    bool large; /* they are of the _c type */
    MPI_Datarep_extent_function *extent;
    void *state;
};

extern const struct keel_datarep keel_datarep_native;

/* NULL and an error if there is none of that name. */
const struct keel_datarep *keel_arg_datarep(struct keel_call *call, const char *name);

/* A reference to the layout that the type has in a file; NULL after an error. */
const struct keel_layout *keel_datarep_layout(struct keel_call *call, const struct keel_datarep *datarep,
                                              const struct keel_type *type);

/* The bytes of one element in a file. */
size_t keel_datarep_size(struct keel_call *call, const struct keel_datarep *datarep,
                         const struct keel_type *type);

/* The program's side of a read or a write, and the same values in the file's representation. */
struct keel_staging {
    void *buffer;
    MPI_Count count;
    struct keel_type *type;
    struct keel_data data; /* what the three above describe */

    const struct keel_datarep *datarep;
    struct keel_data stored; /* `data` itself, unless it must be converted */
    void *converted;
};

/* Sets `stored`, given the members before it; for a write, its contents too. */
void keel_staging_open(struct keel_call *call, struct keel_staging *staging, bool writing);

/* Follows every open. `moved` bytes of `stored` were written or read; returns what they are in memory. */
size_t keel_staging_close(struct keel_call *call, struct keel_staging *staging, bool writing, size_t moved);

#endif
