/* The constructors of derived datatypes: their checks, and what each remembers of its arguments. */
#include <stdlib.h>

#include "mpi/bodies.h"
#include "mpi/datatype/type.h"

enum { MOST_ARGUMENTS = 8 };

/* One call of a constructor, which collects its arguments in order. */
struct construction {
    struct keel_call call;
    bool large; /* it is the _c form */
    int count;
    struct keel_argument arguments[MOST_ARGUMENTS];
    MPI_Count scalars[MOST_ARGUMENTS];
};

/* What an argument means, which decides its sort and whether it may be negative. */
enum role { PLAIN, LENGTH, INDEX, BYTES };

/* `name` is that of the _c form if the constructor was called by it. */
static void begin(struct construction *self, const char *name)
{
    self->call = keel_call_begin(name);
    self->large = strcmp(name + strlen(name) - 2, "_c") == 0;
    self->count = 0;
}

static enum keel_sort sort_of(const struct construction *self, enum role role)
{
    if (role != PLAIN && self->large)
        return KEEL_SORT_LARGE;
    return role == BYTES ? KEEL_SORT_ADDRESS : KEEL_SORT_INTEGER;
}

static void add_number(struct construction *self, enum role role, MPI_Count value)
{
    MPI_Count *kept = &self->scalars[self->count];
    *kept = value;
    self->arguments[self->count++] = (struct keel_argument){KEEL_NUMBERS(kept), 1, sort_of(self, role)};
}

static void add_count(struct construction *self, MPI_Count count)
{
    keel_arg_count(&self->call, count, "count");
    add_number(self, LENGTH, count);
}

static void add_block_length(struct construction *self, MPI_Count length)
{
    if (length < 0)
        keel_call_fail(&self->call, MPI_ERR_ARG, "blocklength is negative (%lld)", (long long)length);
    add_number(self, LENGTH, length);
}

static void add_array(struct construction *self, enum role role, struct keel_numbers numbers,
                      MPI_Count length, const char *argument)
{
    self->arguments[self->count++] = (struct keel_argument){numbers, length, sort_of(self, role)};
    if (!keel_arg_array(&self->call, numbers.values, length, argument) || role != LENGTH)
        return;
    for (MPI_Count i = 0; i < length && keel_call_ok(&self->call); i++) {
        long long value = keel_number(numbers, (size_t)i);
        if (value < 0)
            keel_call_fail(&self->call, MPI_ERR_ARG, "%s[%lld] is negative (%lld)", argument, (long long)i,
                           value);
    }
}

static void make(struct construction *self, int combiner, struct keel_type *const *types,
                 MPI_Count type_count, MPI_Datatype *newtype)
{
    if (!keel_arg_pointer(&self->call, newtype, "newtype"))
        return;
    struct keel_recipe recipe = {combiner, self->count, self->arguments, type_count, types};
    const struct keel_type *type = keel_type_create(&self->call, &recipe);
    if (type)
        *newtype = keel_type_handle(type);
}

static int finish(struct construction *self, int combiner, MPI_Datatype oldtype, MPI_Datatype *newtype)
{
    struct keel_type *old = keel_arg_type(&self->call, oldtype, "oldtype");
    make(self, combiner, &old, 1, newtype);
    return keel_call_end(&self->call);
}

static int contiguous(const char *name, MPI_Count count, MPI_Datatype oldtype, MPI_Datatype *newtype)
{
    struct construction self;
    begin(&self, name);
    add_count(&self, count);
    return finish(&self, MPI_COMBINER_CONTIGUOUS, oldtype, newtype);
}

int keel_mpi_type_contiguous(int count, MPI_Datatype oldtype, MPI_Datatype *newtype)
{
    return contiguous("MPI_Type_contiguous", count, oldtype, newtype);
}

int keel_mpi_type_contiguous_c(MPI_Count count, MPI_Datatype oldtype, MPI_Datatype *newtype)
{
    return contiguous("MPI_Type_contiguous_c", count, oldtype, newtype);
}

static int vector(const char *name, enum role unit, MPI_Count count, MPI_Count length, MPI_Count stride,
                  MPI_Datatype oldtype, MPI_Datatype *newtype)
{
    struct construction self;
    begin(&self, name);
    add_count(&self, count);
    add_block_length(&self, length);
    add_number(&self, unit, stride);
    return finish(&self, unit == BYTES ? MPI_COMBINER_HVECTOR : MPI_COMBINER_VECTOR, oldtype, newtype);
}

int keel_mpi_type_vector(int count, int blocklength, int stride, MPI_Datatype oldtype, MPI_Datatype *newtype)
{
    return vector("MPI_Type_vector", INDEX, count, blocklength, stride, oldtype, newtype);
}

int keel_mpi_type_vector_c(MPI_Count count, MPI_Count blocklength, MPI_Count stride, MPI_Datatype oldtype,
                           MPI_Datatype *newtype)
{
    return vector("MPI_Type_vector_c", INDEX, count, blocklength, stride, oldtype, newtype);
}

int keel_mpi_type_create_hvector(int count, int blocklength, MPI_Aint stride, MPI_Datatype oldtype,
                                 MPI_Datatype *newtype)
{
    return vector("MPI_Type_create_hvector", BYTES, count, blocklength, stride, oldtype, newtype);
}

int keel_mpi_type_create_hvector_c(MPI_Count count, MPI_Count blocklength, MPI_Count stride,
                                   MPI_Datatype oldtype, MPI_Datatype *newtype)
{
    return vector("MPI_Type_create_hvector_c", BYTES, count, blocklength, stride, oldtype, newtype);
}

static void add_blocks(struct construction *self, enum role unit, MPI_Count count,
                       struct keel_numbers lengths, struct keel_numbers displacements)
{
    add_count(self, count);
    add_array(self, LENGTH, lengths, count, "array_of_blocklengths");
    add_array(self, unit, displacements, count, "array_of_displacements");
}

static int indexed(const char *name, enum role unit, MPI_Count count, struct keel_numbers lengths,
                   struct keel_numbers displacements, MPI_Datatype oldtype, MPI_Datatype *newtype)
{
    struct construction self;
    begin(&self, name);
    add_blocks(&self, unit, count, lengths, displacements);
    return finish(&self, unit == BYTES ? MPI_COMBINER_HINDEXED : MPI_COMBINER_INDEXED, oldtype, newtype);
}

int keel_mpi_type_indexed(int count, const int *lengths, const int *displacements, MPI_Datatype oldtype,
                          MPI_Datatype *newtype)
{
    return indexed("MPI_Type_indexed", INDEX, count, KEEL_NUMBERS(lengths), KEEL_NUMBERS(displacements),
                   oldtype, newtype);
}

int keel_mpi_type_indexed_c(MPI_Count count, const MPI_Count *lengths, const MPI_Count *displacements,
                            MPI_Datatype oldtype, MPI_Datatype *newtype)
{
    return indexed("MPI_Type_indexed_c", INDEX, count, KEEL_NUMBERS(lengths), KEEL_NUMBERS(displacements),
                   oldtype, newtype);
}

int keel_mpi_type_create_hindexed(int count, const int *lengths, const MPI_Aint *displacements,
                                  MPI_Datatype oldtype, MPI_Datatype *newtype)
{
    return indexed("MPI_Type_create_hindexed", BYTES, count, KEEL_NUMBERS(lengths),
                   KEEL_NUMBERS(displacements), oldtype, newtype);
}

int keel_mpi_type_create_hindexed_c(MPI_Count count, const MPI_Count *lengths, const MPI_Count *displacements,
                                    MPI_Datatype oldtype, MPI_Datatype *newtype)
{
    return indexed("MPI_Type_create_hindexed_c", BYTES, count, KEEL_NUMBERS(lengths),
                   KEEL_NUMBERS(displacements), oldtype, newtype);
}

static int indexed_block(const char *name, enum role unit, MPI_Count count, MPI_Count length,
                         struct keel_numbers displacements, MPI_Datatype oldtype, MPI_Datatype *newtype)
{
    struct construction self;
    begin(&self, name);
    add_count(&self, count);
    add_block_length(&self, length);
    add_array(&self, unit, displacements, count, "array_of_displacements");
    return finish(&self, unit == BYTES ? MPI_COMBINER_HINDEXED_BLOCK : MPI_COMBINER_INDEXED_BLOCK, oldtype,
                  newtype);
}

int keel_mpi_type_create_indexed_block(int count, int blocklength, const int *displacements,
                                       MPI_Datatype oldtype, MPI_Datatype *newtype)
{
    return indexed_block("MPI_Type_create_indexed_block", INDEX, count, blocklength,
                         KEEL_NUMBERS(displacements), oldtype, newtype);
}

int keel_mpi_type_create_indexed_block_c(MPI_Count count, MPI_Count blocklength,
                                         const MPI_Count *displacements, MPI_Datatype oldtype,
                                         MPI_Datatype *newtype)
{
    return indexed_block("MPI_Type_create_indexed_block_c", INDEX, count, blocklength,
                         KEEL_NUMBERS(displacements), oldtype, newtype);
}

int keel_mpi_type_create_hindexed_block(int count, int blocklength, const MPI_Aint *displacements,
                                        MPI_Datatype oldtype, MPI_Datatype *newtype)
{
    return indexed_block("MPI_Type_create_hindexed_block", BYTES, count, blocklength,
                         KEEL_NUMBERS(displacements), oldtype, newtype);
}

int keel_mpi_type_create_hindexed_block_c(MPI_Count count, MPI_Count blocklength,
                                          const MPI_Count *displacements, MPI_Datatype oldtype,
                                          MPI_Datatype *newtype)
{
    return indexed_block("MPI_Type_create_hindexed_block_c", BYTES, count, blocklength,
                         KEEL_NUMBERS(displacements), oldtype, newtype);
}

static int structure(const char *name, MPI_Count count, struct keel_numbers lengths,
                     struct keel_numbers displacements, const MPI_Datatype *handles, MPI_Datatype *newtype)
{
    struct construction self;
    begin(&self, name);
    add_blocks(&self, BYTES, count, lengths, displacements);
    struct keel_type **types = NULL;
    if (keel_arg_array(&self.call, handles, count, "array_of_types"))
        types = keel_call_alloc(&self.call, (size_t)count, sizeof(void *));
    for (MPI_Count i = 0; types && i < count && keel_call_ok(&self.call); i++)
        types[i] = keel_arg_type(&self.call, handles[i], "an element of array_of_types");
    make(&self, MPI_COMBINER_STRUCT, types, count, newtype);
    free((void *)types);
    return keel_call_end(&self.call);
}

int keel_mpi_type_create_struct(int count, const int *lengths, const MPI_Aint *displacements,
                                const MPI_Datatype *types, MPI_Datatype *newtype)
{
    return structure("MPI_Type_create_struct", count, KEEL_NUMBERS(lengths), KEEL_NUMBERS(displacements),
                     types, newtype);
}

int keel_mpi_type_create_struct_c(MPI_Count count, const MPI_Count *lengths, const MPI_Count *displacements,
                                  const MPI_Datatype *types, MPI_Datatype *newtype)
{
    return structure("MPI_Type_create_struct_c", count, KEEL_NUMBERS(lengths), KEEL_NUMBERS(displacements),
                     types, newtype);
}

static int resized(const char *name, MPI_Datatype oldtype, MPI_Count lb, MPI_Count extent,
                   MPI_Datatype *newtype)
{
    struct construction self;
    begin(&self, name);
    add_number(&self, BYTES, lb);
    add_number(&self, BYTES, extent);
    return finish(&self, MPI_COMBINER_RESIZED, oldtype, newtype);
}

int keel_mpi_type_create_resized(MPI_Datatype oldtype, MPI_Aint lb, MPI_Aint extent, MPI_Datatype *newtype)
{
    return resized("MPI_Type_create_resized", oldtype, lb, extent, newtype);
}

int keel_mpi_type_create_resized_c(MPI_Datatype oldtype, MPI_Count lb, MPI_Count extent,
                                   MPI_Datatype *newtype)
{
    return resized("MPI_Type_create_resized_c", oldtype, lb, extent, newtype);
}

static void add_dimensions(struct construction *self, int ndims)
{
    if (ndims < 1)
        keel_call_fail(&self->call, MPI_ERR_ARG, "ndims is not positive (%d)", ndims);
    add_number(self, PLAIN, ndims);
}

static void add_order(struct construction *self, int order)
{
    if (order != MPI_ORDER_C && order != MPI_ORDER_FORTRAN)
        keel_call_fail(&self->call, MPI_ERR_ARG, "order is %d, neither MPI_ORDER_C nor MPI_ORDER_FORTRAN",
                       order);
    add_number(self, PLAIN, order);
}

/* Empty subarrays are allowed, as elsewhere: a process may have no share of an array. */
static int subarray(const char *name, int ndims, struct keel_numbers sizes, struct keel_numbers subsizes,
                    struct keel_numbers starts, int order, MPI_Datatype oldtype, MPI_Datatype *newtype)
{
    struct construction self;
    begin(&self, name);
    add_dimensions(&self, ndims);
    add_array(&self, LENGTH, sizes, ndims, "array_of_sizes");
    add_array(&self, LENGTH, subsizes, ndims, "array_of_subsizes");
    add_array(&self, LENGTH, starts, ndims, "array_of_starts");
    add_order(&self, order);
    for (int i = 0; i < ndims && keel_call_ok(&self.call); i++) {
        long long size = keel_number(sizes, (size_t)i);
        long long subsize = keel_number(subsizes, (size_t)i);
        long long start = keel_number(starts, (size_t)i);
        if (subsize > size - start)
            keel_call_fail(&self.call, MPI_ERR_ARG,
                           "array_of_starts[%d] (%lld) plus array_of_subsizes[%d] (%lld) exceeds "
                           "array_of_sizes[%d] (%lld)",
                           i, start, i, subsize, i, size);
    }
    return finish(&self, MPI_COMBINER_SUBARRAY, oldtype, newtype);
}

int keel_mpi_type_create_subarray(int ndims, const int *sizes, const int *subsizes, const int *starts,
                                  int order, MPI_Datatype oldtype, MPI_Datatype *newtype)
{
    return subarray("MPI_Type_create_subarray", ndims, KEEL_NUMBERS(sizes), KEEL_NUMBERS(subsizes),
                    KEEL_NUMBERS(starts), order, oldtype, newtype);
}

int keel_mpi_type_create_subarray_c(int ndims, const MPI_Count *sizes, const MPI_Count *subsizes,
                                    const MPI_Count *starts, int order, MPI_Datatype oldtype,
                                    MPI_Datatype *newtype)
{
    return subarray("MPI_Type_create_subarray_c", ndims, KEEL_NUMBERS(sizes), KEEL_NUMBERS(subsizes),
                    KEEL_NUMBERS(starts), order, oldtype, newtype);
}

/* How an array is dealt out to a grid of processes. */
struct distribution {
    int size, rank, ndims;
    struct keel_numbers gsizes;
    const int *distribs, *dargs, *psizes;
    int order;
};

static void check_dimension(struct keel_call *call, const struct distribution *array, int i)
{
    int distrib = array->distribs[i];
    int darg = array->dargs[i];
    int psize = array->psizes[i];
    if (distrib != MPI_DISTRIBUTE_NONE && distrib != MPI_DISTRIBUTE_BLOCK && distrib != MPI_DISTRIBUTE_CYCLIC)
        keel_call_fail(call, MPI_ERR_ARG, "array_of_distribs[%d] is no distribution (%d)", i, distrib);
    if (psize < 1 || (distrib == MPI_DISTRIBUTE_NONE && psize != 1))
        keel_call_fail(call, MPI_ERR_ARG,
                       "array_of_psizes[%d] is %d; it must be positive, and 1 with MPI_DISTRIBUTE_NONE", i,
                       psize);
    if (distrib == MPI_DISTRIBUTE_NONE || darg == MPI_DISTRIBUTE_DFLT_DARG)
        return;
    if (darg < 1)
        keel_call_fail(call, MPI_ERR_ARG, "array_of_dargs[%d] is not positive (%d)", i, darg);
    if (distrib == MPI_DISTRIBUTE_BLOCK && (MPI_Count)darg * psize < keel_number(array->gsizes, (size_t)i))
        keel_call_fail(call, MPI_ERR_ARG,
                       "array_of_dargs[%d] (%d) is too small for %d blocks to cover the array", i, darg,
                       psize);
}

static void check_grid(struct keel_call *call, const struct distribution *array)
{
    long long processes = 1;
    for (int i = 0; i < array->ndims && keel_call_ok(call); i++) {
        check_dimension(call, array, i);
        if (processes <= array->size)
            processes *= array->psizes[i];
    }
    if (processes != array->size)
        keel_call_fail(call, MPI_ERR_ARG, "size (%d) is not the product of array_of_psizes", array->size);
    if (array->rank < 0 || array->rank >= array->size)
        keel_call_fail(call, MPI_ERR_RANK, "rank is %d, but size is %d", array->rank, array->size);
}

static int darray(const char *name, struct distribution array, MPI_Datatype oldtype, MPI_Datatype *newtype)
{
    struct construction self;
    begin(&self, name);
    add_number(&self, PLAIN, array.size);
    add_number(&self, PLAIN, array.rank);
    add_dimensions(&self, array.ndims);
    add_array(&self, LENGTH, array.gsizes, array.ndims, "array_of_gsizes");
    add_array(&self, PLAIN, KEEL_NUMBERS(array.distribs), array.ndims, "array_of_distribs");
    add_array(&self, PLAIN, KEEL_NUMBERS(array.dargs), array.ndims, "array_of_dargs");
    add_array(&self, PLAIN, KEEL_NUMBERS(array.psizes), array.ndims, "array_of_psizes");
    add_order(&self, array.order);
    check_grid(&self.call, &array);
    return finish(&self, MPI_COMBINER_DARRAY, oldtype, newtype);
}

int keel_mpi_type_create_darray(int size, int rank, int ndims, const int *gsizes, const int *distribs,
                                const int *dargs, const int *psizes, int order, MPI_Datatype oldtype,
                                MPI_Datatype *newtype)
{
    struct distribution array = {size, rank, ndims, KEEL_NUMBERS(gsizes), distribs, dargs, psizes, order};
    return darray("MPI_Type_create_darray", array, oldtype, newtype);
}

int keel_mpi_type_create_darray_c(int size, int rank, int ndims, const MPI_Count *gsizes, const int *distribs,
                                  const int *dargs, const int *psizes, int order, MPI_Datatype oldtype,
                                  MPI_Datatype *newtype)
{
    struct distribution array = {size, rank, ndims, KEEL_NUMBERS(gsizes), distribs, dargs, psizes, order};
    return darray("MPI_Type_create_darray_c", array, oldtype, newtype);
}
