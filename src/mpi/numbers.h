/* An array of counts or displacements, as either form of an MPI call passes it. */
#ifndef KEEL_MPI_NUMBERS_H
#define KEEL_MPI_NUMBERS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* A view of the caller's array, which is neither copied nor checked: `values` may be null or garbage. */
struct keel_numbers {
    const void *values;
    bool wide; /* 64 bits each, else int */
};

/* The view of an array of int, MPI_Aint or MPI_Count. */
#define KEEL_NUMBERS(array) ((struct keel_numbers){(array), sizeof *(array) == sizeof(int64_t)})

static inline int64_t keel_number(struct keel_numbers numbers, size_t index)
{
    int64_t value;

    if (!numbers.wide)
        return ((const int *)numbers.values)[index];
    /* The elements may be long or long long, which must not be read as each other. */
    memcpy(&value, (const char *)numbers.values + index * sizeof value, sizeof value);
    return value;
}

#endif
