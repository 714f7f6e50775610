/* Reductions: the predefined operations on every kind of value, and the program's own. */
#ifndef KEEL_DATATYPE_REDUCE_H
#define KEEL_DATATYPE_REDUCE_H

#include "datatype/layout.h"

/* The kinds of value that there are kernels for. The numbers may be sent to other ranks. */
enum keel_element {
    KEEL_OPAQUE, /* bytes that can only be replaced or kept */
    KEEL_INT8,
    KEEL_INT16,
    KEEL_INT32,
    KEEL_INT64,
    KEEL_INT128,
    KEEL_UINT8,
    KEEL_UINT16,
    KEEL_UINT32,
    KEEL_UINT64,
    KEEL_HALF,
    KEEL_BFLOAT, /* the upper half of a float */
    KEEL_FLOAT,
    KEEL_DOUBLE,
    KEEL_LONG_DOUBLE,
    KEEL_QUAD,
    KEEL_COMPLEX_HALF,
    KEEL_COMPLEX_FLOAT,
    KEEL_COMPLEX_DOUBLE,
    KEEL_COMPLEX_LONG_DOUBLE,
    KEEL_COMPLEX_QUAD,
    /* A value and its index, packed: nothing lies between or after them. */
    KEEL_INT16_INT,
    KEEL_INT32_INT,
    KEEL_INT64_INT,
    KEEL_FLOAT_INT,
    KEEL_DOUBLE_INT,
    KEEL_LONG_DOUBLE_INT,
    KEEL_FLOAT_FLOAT,
    KEEL_DOUBLE_DOUBLE,
    KEEL_ELEMENTS
};

/* Packed; 1 for KEEL_OPAQUE. */
size_t keel_element_bytes(enum keel_element element);

enum keel_operation {
    KEEL_MAX,
    KEEL_MIN,
    KEEL_SUM,
    KEEL_PROD,
    KEEL_LAND,
    KEEL_LOR,
    KEEL_LXOR,
    KEEL_BAND,
    KEEL_BOR,
    KEEL_BXOR,
    KEEL_MAXLOC,
    KEEL_MINLOC,
    KEEL_REPLACE, /* gives the left operand */
    KEEL_NO_OP,   /* gives the right one */
    KEEL_OPERATIONS
};

/* out[i] = left[i] o right[i], on packed elements at any alignment. `out` is one of the operands or
 * overlaps neither. Results are the same bits on every processor of an architecture, and their padding
 * is zero. Integers wrap. */
typedef void keel_kernel_fn(void *out, const void *left, const void *right, size_t count);

/* A plain value, which may be copied. */
struct keel_reduction {
    size_t element_bytes;   /* packed; never 0 */
    keel_kernel_fn *kernel; /* NULL if the operation is the program's */
    uint8_t operation;      /* enum keel_operation, of a kernel */
    uint8_t element;        /* enum keel_element, of a kernel */
    bool commutes;

    struct {
        /* inout[i] = in[i] o inout[i], on elements that lie as `layout` says. */
        void (*call)(const struct keel_reduction *reduction, void *in, void *inout, size_t count);
        void (*function)(void);           /* for `call` */
        uintptr_t type;                   /* for `call` */
        void *state;                      /* for `call` */
        const struct keel_layout *layout; /* borrowed */
    } user;
};

/* False if there is no such kernel. Any numbers may be given. */
bool keel_reduction_init(struct keel_reduction *reduction, enum keel_operation operation,
                         enum keel_element element);

/* As a kernel, for any reduction. It takes `void *` so as to be a collective's combiner. The program's
 * operations may need scratch memory for two elements, and the process ends if there is none. */
void keel_reduction_apply(const void *reduction, void *out, const void *left, const void *right,
                          size_t count);

/* target = in o target, for packed bytes [offset, offset + bytes) of `target`, which are whole elements
 * of a reduction that has a kernel. `in` is packed. */
void keel_reduction_accumulate(const struct keel_reduction *reduction, const struct keel_data *target,
                               size_t offset, const void *in, size_t bytes);

#endif
