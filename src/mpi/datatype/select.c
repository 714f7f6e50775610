/* The calls that choose a predefined datatype: by Fortran's precision and range, by size, by members. */
#include <float.h>
#include <stdlib.h>

#include "mpi/bodies.h"
#include "mpi/datatype/type.h"

/* gfortran's kinds, in the order in which selected_int_kind and selected_real_kind prefer them. */
static const struct kind {
    int combiner, precision, range;
    MPI_Datatype named;
} kinds[] = {
    {MPI_COMBINER_F90_INTEGER, 0, 2, MPI_INTEGER1},
    {MPI_COMBINER_F90_INTEGER, 0, 4, MPI_INTEGER2},
    {MPI_COMBINER_F90_INTEGER, 0, 9, MPI_INTEGER4},
    {MPI_COMBINER_F90_INTEGER, 0, 18, MPI_INTEGER8},
    {MPI_COMBINER_F90_INTEGER, 0, 38, MPI_INTEGER16},
    {MPI_COMBINER_F90_REAL, 6, 37, MPI_REAL4},
    {MPI_COMBINER_F90_REAL, 15, 307, MPI_REAL8},
    {MPI_COMBINER_F90_REAL, LDBL_DIG, -LDBL_MIN_10_EXP, MPI_LONG_DOUBLE},
    {MPI_COMBINER_F90_REAL, 33, 4931, MPI_REAL16},
    {MPI_COMBINER_F90_COMPLEX, 6, 37, MPI_COMPLEX8},
    {MPI_COMBINER_F90_COMPLEX, 15, 307, MPI_COMPLEX16},
    {MPI_COMBINER_F90_COMPLEX, LDBL_DIG, -LDBL_MIN_10_EXP, MPI_C_LONG_DOUBLE_COMPLEX},
    {MPI_COMBINER_F90_COMPLEX, 33, 4931, MPI_COMPLEX32},
};

/* The same request must give the same handle, and nobody frees it. */
static struct selected {
    struct selected *next;
    int precision, range;
    struct keel_type *type;
} * selected;

static struct keel_type *named_for(struct keel_call *call, int combiner, int precision, int range)
{
    if (precision == MPI_UNDEFINED && range == MPI_UNDEFINED) {
        keel_call_fail(call, MPI_ERR_ARG, "neither a precision p nor a range r is given");
        return NULL;
    }
    for (const struct kind *kind = kinds; kind < kinds + KEEL_COUNT_OF(kinds); kind++)
        if (kind->combiner == combiner && precision <= kind->precision && range <= kind->range)
            return keel_type_find(kind->named);
    if (precision == MPI_UNDEFINED)
        keel_call_fail(call, MPI_ERR_ARG, "no kind has a range r of %d", range);
    else
        keel_call_fail(call, MPI_ERR_ARG, "no kind has a precision p of %d and a range r of %d", precision,
                       range);
    return NULL;
}

static struct keel_type *select_kind(struct keel_call *call, int combiner, int precision, int range)
{
    for (const struct selected *old = selected; old; old = old->next)
        if (old->type->recipe.combiner == combiner && old->precision == precision && old->range == range)
            return old->type;

    struct keel_type *named = named_for(call, combiner, precision, range);
    struct selected *entry = named ? keel_call_alloc(call, 1, sizeof *entry) : NULL;
    if (!entry)
        return NULL;
    struct keel_argument arguments[] = {{KEEL_NUMBERS(&precision), 1, KEEL_SORT_INTEGER},
                                        {KEEL_NUMBERS(&range), 1, KEEL_SORT_INTEGER}};
    int skipped = combiner == MPI_COMBINER_F90_INTEGER;
    struct keel_recipe recipe = {combiner, 2 - skipped, arguments + skipped, 1, &named};
    struct keel_type *type = keel_type_create(call, &recipe);
    if (!type) {
        free(entry);
        return NULL;
    }
    type->committed = type->predefined = true;
    *entry = (struct selected){selected, precision, range, type};
    selected = entry;
    return type;
}

static int create_f90(const char *name, int combiner, int precision, int range, MPI_Datatype *newtype)
{
    struct keel_call call = keel_call_begin(name);
    if (keel_arg_pointer(&call, newtype, "newtype")) {
        const struct keel_type *type = select_kind(&call, combiner, precision, range);
        *newtype = type ? keel_type_handle(type) : MPI_DATATYPE_NULL;
    }
    return keel_call_end(&call);
}

int keel_mpi_type_create_f90_integer(int r, MPI_Datatype *newtype)
{
    return create_f90("MPI_Type_create_f90_integer", MPI_COMBINER_F90_INTEGER, MPI_UNDEFINED, r, newtype);
}

int keel_mpi_type_create_f90_real(int p, int r, MPI_Datatype *newtype)
{
    return create_f90("MPI_Type_create_f90_real", MPI_COMBINER_F90_REAL, p, r, newtype);
}

int keel_mpi_type_create_f90_complex(int p, int r, MPI_Datatype *newtype)
{
    return create_f90("MPI_Type_create_f90_complex", MPI_COMBINER_F90_COMPLEX, p, r, newtype);
}

static MPI_Datatype match_size(struct keel_call *call, int typeclass, int size)
{
    static const struct {
        int typeclass;
        MPI_Datatype sized[5];
    } classes[] = {
        {MPI_TYPECLASS_INTEGER, {MPI_INTEGER1, MPI_INTEGER2, MPI_INTEGER4, MPI_INTEGER8, MPI_INTEGER16}},
        {MPI_TYPECLASS_REAL, {MPI_REAL2, MPI_REAL4, MPI_REAL8, MPI_REAL16, MPI_DATATYPE_NULL}},
        {MPI_TYPECLASS_COMPLEX,
         {MPI_COMPLEX4, MPI_COMPLEX8, MPI_COMPLEX16, MPI_COMPLEX32, MPI_DATATYPE_NULL}},
    };
    for (size_t i = 0; i < KEEL_COUNT_OF(classes); i++) {
        if (classes[i].typeclass != typeclass)
            continue;
        for (size_t j = 0; j < KEEL_COUNT_OF(classes[i].sized); j++) {
            const struct keel_type *type = keel_type_find(classes[i].sized[j]);
            if (type && type->size == (size_t)size)
                return classes[i].sized[j];
        }
        keel_call_fail(call, MPI_ERR_ARG, "no datatype of that typeclass has a size of %d", size);
    }
    keel_call_fail(call, MPI_ERR_ARG, "typeclass is %d, which is no MPI_TYPECLASS_ constant", typeclass);
    return MPI_DATATYPE_NULL;
}

int keel_mpi_type_match_size(int typeclass, int size, MPI_Datatype *datatype)
{
    struct keel_call call = keel_query_begin("MPI_Type_match_size");
    if (keel_arg_pointer(&call, datatype, "datatype"))
        *datatype = match_size(&call, typeclass, size);
    return keel_call_end(&call);
}

static MPI_Datatype pair_of(const struct keel_type *value, const struct keel_type *index)
{
    for (size_t i = 0; i < KEEL_COUNT_OF(keel_named_types); i++) {
        const struct keel_type *pair = keel_named_types[i];
        if (pair && pair->family == KEEL_FAMILY_PAIR && pair->recipe.types[0] == value &&
            pair->recipe.types[1] == index)
            return keel_type_handle(pair);
    }
    return MPI_DATATYPE_NULL;
}

int keel_mpi_type_get_value_index(MPI_Datatype value_type, MPI_Datatype index_type, MPI_Datatype *pair_type)
{
    struct keel_call call = keel_query_begin("MPI_Type_get_value_index");
    const struct keel_type *value = keel_arg_type(&call, value_type, "value_type");
    const struct keel_type *index = keel_arg_type(&call, index_type, "index_type");
    if (keel_arg_pointer(&call, pair_type, "pair_type"))
        *pair_type = pair_of(value, index);
    return keel_call_end(&call);
}
