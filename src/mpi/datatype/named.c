/* The named datatypes. Fortran's are those of gfortran with its default kinds. */
#include <wchar.h>

#include "datatype/reduce.h"
#include "mpi/datatype/type.h"

_Static_assert(sizeof(int) == 4 && sizeof(long) == 8 && sizeof(wchar_t) == 4, "Keel is written for LP64");

#define SLOT(constant) KEEL_TYPE_SLOT((uint32_t)(uintptr_t)(constant))

#define RUN(bytes, its_extent)                                                                          \
    &(const struct keel_layout)                                                                         \
    {                                                                                                   \
        .size = (bytes), .extent = (its_extent), .true_ub = (bytes), .count = 1, .block_bytes = (bytes) \
    }

#define COMMON(self, constant, text, its_family, its_element)                                   \
    .object = KEEL_PREDEFINED(KEEL_KIND_TYPE, constant), .committed = true, .predefined = true, \
    .family = KEEL_FAMILY_##its_family, .element = KEEL_##its_element, .basic = &(self),        \
    .recipe.combiner = MPI_COMBINER_NAMED, .standard_name = (text)

/* Name, family, element, size, alignment, size in external32. */
#define SINGLES(X)                                                       \
    X(CHAR, INTEGER, INT8, 1, 1, 1)                                      \
    X(SIGNED_CHAR, INTEGER, INT8, 1, 1, 1)                               \
    X(UNSIGNED_CHAR, INTEGER, UINT8, 1, 1, 1)                            \
    X(SHORT, INTEGER, INT16, 2, 2, 2)                                    \
    X(UNSIGNED_SHORT, INTEGER, UINT16, 2, 2, 2)                          \
    X(INT, INTEGER, INT32, 4, 4, 4)                                      \
    X(UNSIGNED, INTEGER, UINT32, 4, 4, 4)                                \
    X(LONG, INTEGER, INT64, 8, 8, 4)                                     \
    X(UNSIGNED_LONG, INTEGER, UINT64, 8, 8, 4)                           \
    X(LONG_LONG_INT, INTEGER, INT64, 8, 8, 8)                            \
    X(UNSIGNED_LONG_LONG, INTEGER, UINT64, 8, 8, 8)                      \
    X(INT8_T, INTEGER, INT8, 1, 1, 1)                                    \
    X(INT16_T, INTEGER, INT16, 2, 2, 2)                                  \
    X(INT32_T, INTEGER, INT32, 4, 4, 4)                                  \
    X(INT64_T, INTEGER, INT64, 8, 8, 8)                                  \
    X(UINT8_T, INTEGER, UINT8, 1, 1, 1)                                  \
    X(UINT16_T, INTEGER, UINT16, 2, 2, 2)                                \
    X(UINT32_T, INTEGER, UINT32, 4, 4, 4)                                \
    X(UINT64_T, INTEGER, UINT64, 8, 8, 8)                                \
    X(AINT, INTEGER, INT64, 8, 8, 8)                                     \
    X(OFFSET, INTEGER, INT64, 8, 8, 8)                                   \
    X(COUNT, INTEGER, INT64, 8, 8, 8)                                    \
    X(WCHAR, NONE, UINT32, 4, 4, 2)                                      \
    X(BYTE, BYTE, UINT8, 1, 1, 1)                                        \
    X(PACKED, NONE, UINT8, 1, 1, 1)                                      \
    X(C_BOOL, LOGICAL, UINT8, 1, 1, 1)                                   \
    X(CXX_BOOL, LOGICAL, UINT8, 1, 1, 1)                                 \
    X(FLOAT, REAL, FLOAT, 4, 4, 4)                                       \
    X(DOUBLE, REAL, DOUBLE, 8, 8, 8)                                     \
    X(LONG_DOUBLE, REAL, LONG_DOUBLE, 16, 16, 16)                        \
    X(C_COMPLEX, COMPLEX, COMPLEX_FLOAT, 8, 4, 8)                        \
    X(C_DOUBLE_COMPLEX, COMPLEX, COMPLEX_DOUBLE, 16, 8, 16)              \
    X(C_LONG_DOUBLE_COMPLEX, COMPLEX, COMPLEX_LONG_DOUBLE, 32, 16, 32)   \
    X(CXX_FLOAT_COMPLEX, COMPLEX, COMPLEX_FLOAT, 8, 4, 8)                \
    X(CXX_DOUBLE_COMPLEX, COMPLEX, COMPLEX_DOUBLE, 16, 8, 16)            \
    X(CXX_LONG_DOUBLE_COMPLEX, COMPLEX, COMPLEX_LONG_DOUBLE, 32, 16, 32) \
    X(CHARACTER, INTEGER, UINT8, 1, 1, 1)                                \
    X(INTEGER, INTEGER, INT32, 4, 4, 4)                                  \
    X(INTEGER1, INTEGER, INT8, 1, 1, 1)                                  \
    X(INTEGER2, INTEGER, INT16, 2, 2, 2)                                 \
    X(INTEGER4, INTEGER, INT32, 4, 4, 4)                                 \
    X(INTEGER8, INTEGER, INT64, 8, 8, 8)                                 \
    X(INTEGER16, INTEGER, INT128, 16, 16, 16)                            \
    X(LOGICAL, LOGICAL, INT32, 4, 4, 4)                                  \
    X(LOGICAL1, LOGICAL, INT8, 1, 1, 1)                                  \
    X(LOGICAL2, LOGICAL, INT16, 2, 2, 2)                                 \
    X(LOGICAL4, LOGICAL, INT32, 4, 4, 4)                                 \
    X(LOGICAL8, LOGICAL, INT64, 8, 8, 8)                                 \
    X(LOGICAL16, LOGICAL, INT128, 16, 16, 16)                            \
    X(REAL, REAL, FLOAT, 4, 4, 4)                                        \
    X(DOUBLE_PRECISION, REAL, DOUBLE, 8, 8, 8)                           \
    X(REAL2, REAL, HALF, 2, 2, 2)                                        \
    X(REAL4, REAL, FLOAT, 4, 4, 4)                                       \
    X(REAL8, REAL, DOUBLE, 8, 8, 8)                                      \
    X(REAL16, REAL, QUAD, 16, 16, 16)                                    \
    X(COMPLEX, COMPLEX, COMPLEX_FLOAT, 8, 4, 8)                          \
    X(DOUBLE_COMPLEX, COMPLEX, COMPLEX_DOUBLE, 16, 8, 16)                \
    X(COMPLEX4, COMPLEX, COMPLEX_HALF, 4, 2, 4)                          \
    X(COMPLEX8, COMPLEX, COMPLEX_FLOAT, 8, 4, 8)                         \
    X(COMPLEX16, COMPLEX, COMPLEX_DOUBLE, 16, 8, 16)                     \
    X(COMPLEX32, COMPLEX, COMPLEX_QUAD, 32, 16, 32)

#define DEFINE(self, constant, text, family, element, bytes, its_alignment, external) \
    static struct keel_type self = {                                                  \
        COMMON(self, constant, text, family, element),                                \
        .plain_handle = (uint32_t)(uintptr_t)(constant),                              \
        .size = (bytes),                                                              \
        .shape = {.layout = RUN(bytes, bytes), .alignment = (its_alignment)},         \
        .external_bytes = (external),                                                 \
        .values = 1,                                                                  \
    };
#define DEFINE_SINGLE(name, ...) DEFINE(type_##name, MPI_##name, "MPI_" #name, __VA_ARGS__)
SINGLES(DEFINE_SINGLE)

#define EXTERNAL_SIZE(name, family, element, bytes, alignment, external) EXTERNAL_##name = (external),
enum { SINGLES(EXTERNAL_SIZE) };

/* The one pair with a gap before its index. */
static const struct keel_layout short_int = {
    .size = 6,
    .extent = 8,
    .true_ub = 8,
    .count = 2,
    .places = (const ptrdiff_t[]){0, 4},
    .starts = (const size_t[]){0, 2, 6},
};

/* Name, element, value, index, size, alignment, layout. */
#define PAIRS(X)                                                               \
    X(SHORT_INT, INT16_INT, SHORT, INT, 6, 4, &short_int)                      \
    X(2INT, INT32_INT, INT, INT, 8, 4, RUN(8, 8))                              \
    X(LONG_INT, INT64_INT, LONG, INT, 12, 8, RUN(12, 16))                      \
    X(FLOAT_INT, FLOAT_INT, FLOAT, INT, 8, 4, RUN(8, 8))                       \
    X(DOUBLE_INT, DOUBLE_INT, DOUBLE, INT, 12, 8, RUN(12, 16))                 \
    X(LONG_DOUBLE_INT, LONG_DOUBLE_INT, LONG_DOUBLE, INT, 20, 16, RUN(20, 32)) \
    X(2INTEGER, INT32_INT, INTEGER, INTEGER, 8, 4, RUN(8, 8))                  \
    X(2REAL, FLOAT_FLOAT, REAL, REAL, 8, 4, RUN(8, 8))                         \
    X(2DOUBLE_PRECISION, DOUBLE_DOUBLE, DOUBLE_PRECISION, DOUBLE_PRECISION, 16, 8, RUN(16, 16))

#define DEFINE_PAIR(name, element, value, index, bytes, its_alignment, its_layout)       \
    static struct keel_type type_##name = {                                              \
        COMMON(type_##name, MPI_##name, "MPI_" #name, PAIR, element),                    \
        .plain_handle = (bytes) % (its_alignment) ? 0 : (uint32_t)(uintptr_t)MPI_##name, \
        .size = (bytes),                                                                 \
        .shape = {.layout = (its_layout), .alignment = (its_alignment)},                 \
        .external_bytes = EXTERNAL_##value + EXTERNAL_##index,                           \
        .values = 2,                                                                     \
        .recipe.type_count = 2,                                                          \
        .recipe.types = (struct keel_type *const[]){&type_##value, &type_##index},       \
    };
PAIRS(DEFINE_PAIR)

#ifdef MPI_LB
static const struct keel_layout nothing;
static struct keel_type type_LB = {COMMON(type_LB, MPI_LB, "MPI_LB", NONE, OPAQUE),
                                   .shape = {.layout = &nothing, .alignment = 1, .bounds = KEEL_BOUNDS_LB}};
static struct keel_type type_UB = {COMMON(type_UB, MPI_UB, "MPI_UB", NONE, OPAQUE),
                                   .shape = {.layout = &nothing, .alignment = 1, .bounds = KEEL_BOUNDS_UB}};
#define MARKERS(X) X(LB, ) X(UB, )
#else
#define MARKERS(X)
#endif

/* MPICH's own, which mpi4py uses for NumPy's and PyTorch's 16-bit numbers. */
#ifdef MPIX_C_FLOAT16
DEFINE(type_float16, MPIX_C_FLOAT16, "MPIX_C_FLOAT16", REAL, HALF, 2, 2, 2)
DEFINE(type_bfloat16, MPIX_BFLOAT16, "MPIX_BFLOAT16", REAL, BFLOAT, 2, 2, 2)
#define EXTENSIONS [SLOT(MPIX_C_FLOAT16)] = &type_float16, [SLOT(MPIX_BFLOAT16)] = &type_bfloat16,
#else
#define EXTENSIONS
#endif

/* The compiler warns if two handles want one slot. */
#define ENTRY(name, ...) [SLOT(MPI_##name)] = &type_##name,
struct keel_type *const keel_named_types[256] = {SINGLES(ENTRY) PAIRS(ENTRY) MARKERS(ENTRY) EXTENSIONS};
