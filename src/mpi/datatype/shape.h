/* From the arguments of a datatype's constructor to its layout and bounds. */
#ifndef KEEL_MPI_DATATYPE_SHAPE_H
#define KEEL_MPI_DATATYPE_SHAPE_H

#include "datatype/layout.h"
#include "mpi/core/call.h"
#include "mpi/numbers.h"

struct keel_type;

/* Where MPI_Type_get_contents puts an argument. A large-count constructor has only the first and last. */
enum keel_sort { KEEL_SORT_INTEGER, KEEL_SORT_ADDRESS, KEEL_SORT_LARGE, KEEL_SORTS };

/* A number, or an array of them. */
struct keel_argument {
    struct keel_numbers numbers;
    MPI_Count length;
    enum keel_sort sort;
};

/* What a constructor was given. The numbers are in the order of its parameters. */
struct keel_recipe {
    int combiner;
    int argument_count;
    const struct keel_argument *arguments;
    MPI_Count type_count;
    struct keel_type *const *types;
};

static inline MPI_Count keel_recipe_number(const struct keel_recipe *recipe, int argument, MPI_Count index)
{
    return keel_number(recipe->arguments[argument].numbers, (size_t)index);
}

enum keel_bounds {
    KEEL_BOUNDS_NATURAL, /* they follow from the data */
    KEEL_BOUNDS_SET,     /* by the program, here or in the parts */
    KEEL_BOUNDS_LB,      /* the type is MPI_LB */
    KEEL_BOUNDS_UB,
};

/* The geometry of a datatype, in memory or in a file. The size and the extent are the layout's. */
struct keel_shape {
    const struct keel_layout *layout; /* a reference */
    MPI_Count lb;
    uint8_t alignment;
    uint8_t bounds; /* enum keel_bounds */
};

/* `parts` are the shapes of the recipe's types, and its numbers have been checked. If the call fails,
 * the result has no layout. */
struct keel_shape keel_shape_build(struct keel_call *call, const struct keel_recipe *recipe,
                                   const struct keel_shape *parts);

#endif
