/* Reduction operations. */
#ifndef KEEL_MPI_DATATYPE_OP_H
#define KEEL_MPI_DATATYPE_OP_H

#include "datatype/reduce.h"
#include "mpi/datatype/type.h"

/* An operation on a type. It may be copied. The number of elements to reduce is the packed size over
 * reduction.element_bytes, which need not be the call's count. */
struct keel_reducer {
    struct keel_reduction reduction;
    struct keel_object *op, *type; /* borrowed; both NULL if the operation is predefined */
};

/* For collectives: a predefined operation on a predefined type, or the program's on any. */
void keel_arg_reducer(struct keel_call *call, MPI_Op op, MPI_Datatype datatype, struct keel_reducer *reducer);

/* For one-sided calls: a predefined operation, MPI_REPLACE and MPI_NO_OP included, on a type whose data
 * is all of one predefined type (its `basic`). `type` is NULL only if the call has failed. */
struct keel_reduction keel_arg_accumulation(struct keel_call *call, MPI_Op op, const struct keel_type *type);

/* How a program's own operation is called, for a binding to change; NULL for any other handle. */
struct keel_reduction *keel_op_reduction(MPI_Op op);

/* Keep the operation and the type alive while a reduction is pending. */
static inline void keel_reducer_retain(const struct keel_reducer *reducer)
{
    if (reducer->op) {
        keel_retain(reducer->op);
        keel_retain(reducer->type);
    }
}

static inline void keel_reducer_release(const struct keel_reducer *reducer)
{
    if (reducer->op) {
        keel_release(reducer->op);
        keel_release(reducer->type);
    }
}

#endif
