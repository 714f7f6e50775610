/* The buffers of mpi_f08, which may be array sections such as a(1:n:2, :). MPI sees a section's elements as
 * if they lay side by side. A blocking call gets a copy in which they do. A call that uses its buffer after
 * it has returned gets a datatype that says where they really are, if its own count and datatype can be
 * replaced so. */
#ifndef KEEL_MPI_FORTRAN_SECTION_H
#define KEEL_MPI_FORTRAN_SECTION_H

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>

/* What gfortran, since version 8, passes for TYPE(*), DIMENSION(..) to a procedure without BIND(C). */
struct keel_array_descriptor {
    void *base;
    size_t offset;
    size_t element_bytes;
    int version;
    signed char rank, type;
    short attribute;
    ptrdiff_t span; /* the unit of the strides, in bytes */
    struct {
        ptrdiff_t stride, lower, upper;
    } dimensions[];
};

struct keel_section {
    const struct keel_array_descriptor *array;
    bool scattered;    /* if not, the section is ready, and needs no closing */
    void *address;     /* for C */
    MPI_Datatype type; /* unless it is null, one of these replaces the call's count and datatype */
    void *copy;
    int error_class;
    const char *fault;
};

struct keel_section keel_section_open(const struct keel_array_descriptor *array);

/* One of these is applied to a scattered section. If it returns false, keel_section_raise says why. */
bool keel_section_gather(struct keel_section *section);
bool keel_section_describe(struct keel_section *section, MPI_Count count, MPI_Datatype datatype);
bool keel_section_refuse(struct keel_section *section);

int keel_section_raise(const struct keel_section *section, const char *name, const char *argument,
                       MPI_Comm comm);

/* Puts a copy's elements back, if they may have been `written`. */
void keel_section_close(struct keel_section *section, bool written);

#endif
