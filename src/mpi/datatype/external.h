/* The portable representation, external32: big-endian values of fixed sizes, with no gaps. */
#ifndef KEEL_MPI_DATATYPE_EXTERNAL_H
#define KEEL_MPI_DATATYPE_EXTERNAL_H

#include "mpi/datatype/type.h"

/* Both take whole elements, each of type->external_bytes in `external`. Integers that are narrower there
 * lose their high bytes. Unpacking stops at the last whole value in `bytes`, and returns the packed size
 * in memory of what it stored. */
void keel_external_pack(const struct keel_type *type, const struct keel_data *data, void *external);
size_t keel_external_unpack(const struct keel_type *type, const struct keel_data *data, const void *external,
                            size_t bytes);

#endif
